"""Flags for tasks that another harness runs."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class HarnessFlags:
    pass
