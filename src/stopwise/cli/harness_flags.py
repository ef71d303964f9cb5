"""Flags for tasks that another harness runs."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

HARNESS = Group(
    "Inspect and lm-eval",
    sort_key=0.8,
    help="One model can have its own arguments: `--against 'lm-eval:hf pretrained=old'`.",
)


def _pairs(metavar: str) -> Parameter:
    return Parameter(group=HARNESS, metavar=metavar, show_default=False, consume_multiple=False)


@dataclass(frozen=True, kw_only=True)
class HarnessFlags:
    task_arg: Annotated[tuple[str, ...], _pairs("NAME=VALUE")] = ()
    """An argument of the task, such as num_fewshot=5. May be repeated."""
    model_arg: Annotated[tuple[str, ...], _pairs("NAME=VALUE")] = ()
    """An argument of every model that the harness runs, such as device=cuda. May be repeated."""
    model_role: Annotated[tuple[str, ...], _pairs("ROLE=MODEL")] = ()
    """The model for a role in an Inspect task, such as grader=openai/gpt-4o. May be repeated."""
