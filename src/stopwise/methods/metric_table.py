"""Each model's metrics as a result holds them, and their table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stopwise.methods.summary import Table, dollars

TITLE = "Metrics, as observed"
MOST_NAMES = 8
"""How many metrics a table shows."""

_LABELS = {"latency": "latency (s)", "own_score": "own score"}


@dataclass(frozen=True, slots=True, kw_only=True)
class ObservedMetric:
    """What one model's calls reported for one metric. It is observed, and has no interval.

    Attributes
    ----------
    role, name
        Whose calls, by role or candidate, and the metric's name.
    mean
        The mean of the reported values.
    median, p95
        None for a metric that is only ever 0 or 1. `p95` is also None below 20 values.
    reported, calls
        How many of the model's calls gave a number for it, and how many there were.
    """

    role: str
    name: str
    mean: float
    median: float | None
    p95: float | None
    reported: int
    calls: int


def metric_table(
    rows: Sequence[tuple[str | None, ObservedMetric]], *, whose: str = "model", of: str = ""
) -> Table:
    """Tabulate metrics, each with the label of its model, or None if there is only one."""
    names = list(dict.fromkeys(metric.name for _, metric in rows))
    title = f"{TITLE}{of}"
    if len(names) > MOST_NAMES:
        title += f"; the JSON has {len(names) - MOST_NAMES:,} more"
    cells = [
        {
            "metric": _LABELS.get(name, name),
            whose: label,
            "mean": _shown(metric, metric.mean),
            "median": _shown(metric, metric.median),
            "p95": _shown(metric, metric.p95),
            "reported by": f"{metric.reported:,} of {metric.calls:,} calls",
        }
        for name in names[:MOST_NAMES]
        for label, metric in rows
        if metric.name == name
    ]
    return Table.of(title, cells)


def as_columns(metrics: Iterable[Mapping[str, Any]]) -> dict[str, float | None]:
    """Spread one model's metrics, given as JSON values, over columns such as ``latency.p95``."""
    figures = ("mean", "median", "p95", "reported")
    return {
        f"{metric['name']}.{figure}": metric[figure]
        for metric in metrics
        for figure in figures
        if metric[figure] is not None
    }


def _shown(metric: ObservedMetric, value: float | None) -> str | None:
    if value is None:
        return None
    if metric.median is None:
        return f"{value:z.1%}"
    if metric.name == "cost" and value >= 0:
        return dollars(value)
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:z.3g}"
