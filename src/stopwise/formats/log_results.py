"""From logs to rows: one metric for each task, checked against the logs' own totals."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from stopwise.data.errors import listed, warn
from stopwise.data.results import SCHEMA
from stopwise.formats.cells import as_text
from stopwise.formats.found import Part
from stopwise.formats.logs.base import Log
from stopwise.formats.metrics import must_choose, named_metric
from stopwise.formats.sources import FoundLog, Sources

_TOLERANCE = 1e-3


def log_parts(sources: Sources, wanted: Sequence[str]) -> Iterator[Part]:
    tasks: defaultdict[tuple[str, str], list[FoundLog]] = defaultdict(list)
    for found in sources.logs:
        tasks[found.format, found.log.task].append(found)
    metrics = _choose_metrics(list(tasks.values()), wanted)
    calls: set[str] = set()
    for logs, metric in zip(tasks.values(), metrics, strict=True):
        usable = [found for found in logs if metric in found.log.metrics]
        for found in logs:
            if metric is not None and metric in found.log.metrics:
                yield _part(found, metric, calls, sources)
            elif not any(
                (u.source, u.log.model) == (found.source, found.log.model) for u in usable
            ):
                sources.skipped.append(_lacks(found, metric))


def _choose_metrics(tasks: list[list[FoundLog]], wanted: Sequence[str]) -> list[str | None]:
    """Give all the logs of a task the same metric, or None if they have no scores."""
    offers = [list(dict.fromkeys(m for found in logs for m in found.log.metrics)) for logs in tasks]
    places = [_place(logs[0]) for logs in tasks]
    named = [named_metric(o, wanted, place) for o, place in zip(offers, places, strict=True)]
    chosen = []
    for logs, offer, place, metric in zip(tasks, offers, places, named, strict=True):
        obvious = {found.log.obvious for found in logs if found.log.metrics}
        default = offer[0] if len(offer) == 1 else obvious.pop() if len(obvious) == 1 else None
        # A name that fits no log at all is a slip, unless it was meant for a table or a harness.
        is_slip = bool(wanted) and not any(named) and default != "score"
        if offer and metric is None and (default is None or is_slip):
            raise must_choose(offer, wanted, place)
        if wanted and metric is None and default not in (None, "score"):
            warn(f"{place}: there is no metric {listed(wanted)}, so {default!r} was read.")
        chosen.append(metric or default)
    return chosen


def _part(found: FoundLog, metric: str, calls: set[str], sources: Sources) -> Part:
    log = found.log
    model, task = as_text(log.model), as_text(log.task)
    rows = pl.DataFrame(
        [
            (
                model,
                task,
                as_text(s.item),
                s.scores.get(metric),
                s.variant,
                s.response,
                s.text,
                s.answer,
            )
            for s in log.samples
        ],
        schema=SCHEMA,
        orient="row",
    )
    for note in (*log.notes, *_disagreements(log, metric, rows)):
        warn(f"{_place(found)}: {note}")
    if log.left_out:
        sources.skipped.append(f"{found.source}: {log.left_out}")
    is_new = pl.Series([sample.call not in calls for sample in log.samples])
    calls.update(s.call for s in log.samples if s.call and s.scores.get(metric) is not None)
    if copies := len(rows) - is_new.sum():
        sources.skipped.append(f"{found.source}: {copies:,} samples that another log also holds.")
    return Part(found.source, found.format, metric, rows.filter(is_new))


def _disagreements(log: Log, metric: str, rows: pl.DataFrame) -> Iterator[str]:
    by_item = rows.group_by("item").agg(pl.col("score").mean())
    mean, stated = by_item.select(pl.col("score").mean()).item(), log.means.get(metric)
    if isinstance(log.count, int) and log.count != len(by_item):
        yield f"the log reports {log.count:,} items, but has rows for {len(by_item):,}."
    if stated is not None and abs(mean - stated) > _TOLERANCE * max(1, abs(stated)):
        yield (
            f"the log reports {metric} {stated:.4g}, but its rows give {mean:.4g}. Rows may be "
            "missing or unscored, or the log's figure may not be a mean."
        )
    if metric in log.losses:
        yield f"lower is better for {metric}. Say so with --lower-is-better."


def _lacks(found: FoundLog, metric: str | None) -> str:
    if found.log.metrics:
        problem = (
            f"it has {listed(found.log.metrics)}, but not {metric!r} like the task's other logs"
        )
    else:
        problem = "no sample has a score. Score the run first"
    return f"{_place(found)}: {problem}."


def _place(found: FoundLog) -> str:
    is_evident = found.log.task in found.source
    return found.source if is_evident else f"{found.source}, task {found.log.task!r}"
