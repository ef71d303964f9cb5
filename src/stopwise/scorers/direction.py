"""Following a task or a log that says how its scores are to be read."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from stopwise.data.errors import InputError, listed, warn
from stopwise.scorers.base import Scorer


def why_no_mean(scorers: Iterable[Scorer]) -> str | None:
    """Return the first reason why a task's own figure is no mean of its scores."""
    return next((scorer.why_no_mean for scorer in scorers if scorer.why_no_mean), None)


def are_losses(tasks: Collection[str], losses: Collection[str], source: str) -> bool:
    """Whether lower is better in all of `tasks`. A mixture is refused."""
    lower, higher = sorted(set(tasks) & set(losses)), sorted(set(tasks) - set(losses))
    if lower and higher:
        raise InputError(
            f"{source}: lower is better in {listed(lower)} and higher in {listed(higher)}, so "
            "their mean says nothing. Run them apart, or choose other metrics with --metric."
        )
    return bool(lower)


def with_direction(settings: Mapping[str, Any], scorers: Iterable[Scorer]) -> dict[str, Any]:
    """Set `lower_is_better` where a scorer's own task says so."""
    names = [scorer.name for scorer in scorers if scorer.lower_is_better]
    if not names or settings.get("lower_is_better"):
        return dict(settings)
    warn(f"In this run lower is better, because the task or log of {listed(names)} says so.")
    return {**settings, "lower_is_better": True}
