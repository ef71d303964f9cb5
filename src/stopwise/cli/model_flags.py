"""Flags that say where scores come from."""

from dataclasses import dataclass

from cyclopts import Group, Parameter

from stopwise.cli.harness_flags import HarnessFlags

MODEL = Group("Model", sort_key=0)


@Parameter(name="*", group=MODEL)
@dataclass(frozen=True, kw_only=True)
class ModelFlags(HarnessFlags):
    model: str
    """replay:PATH#NAME, openai:NAME, python:MODULE:FUNCTION, command:PROGRAM ARGS,
    inspect:NAME, lm-eval:NAME or manual."""
