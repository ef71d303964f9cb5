"""From logs to rows: one metric for each task, checked against the logs' own totals."""

import json
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from stopwise.data.errors import InputError, listed, warn
from stopwise.data.metrics import OWN_SCORE, SCORE
from stopwise.data.results import METRICS, PICKED, SCHEMA
from stopwise.formats.cells import as_text
from stopwise.formats.logs import runs
from stopwise.formats.logs.base import Log, Sample
from stopwise.formats.metrics import must_choose, named_metric
from stopwise.formats.model_names import distinct_names
from stopwise.formats.options import Options
from stopwise.formats.sources import FoundLog, Part, Sources

_TOLERANCE = 1e-3


def log_parts(sources: Sources, options: Options) -> Iterator[Part]:
    tasks: defaultdict[tuple[str, str], list[FoundLog]] = defaultdict(list)
    names = _names([found.log for found in sources.logs])
    first_tries: dict[str, Path] = {}
    for found, name in zip(sources.logs, names, strict=True):
        run = found.log.run or Path(found.source).resolve()
        if found.log.run_id:
            run = first_tries.setdefault(found.log.run_id, run)
        tasks[found.format, found.log.task].append(
            replace(found, log=replace(found.log, model=name, run=run))
        )
    metrics = choose_metrics(list(tasks.values()), options)
    calls: set[str] = set()
    noted: set[tuple[str, str]] = set()
    for logs, metric in zip(tasks.values(), metrics, strict=True):
        usable = [found for found in logs if metric in found.log.metrics]
        scored_runs = {(found.source, found.log.model) for found in usable}
        scored_models = {found.log.model for found in usable}
        for found in _without_retried(logs, metric or ""):
            log = found.log
            # Where each trial has a file, one without a score is a failed call of its run.
            is_failed = len(log.samples) == 1 and not log.metrics and log.model in scored_models
            if metric is not None and (metric in log.metrics or is_failed):
                for note in log.notes:
                    if (log.model, note) not in noted:
                        warn(f"{_place(found)}: {note}")
                    noted.add((log.model, note))
                with sources.skipping(in_folder=found.in_folder):
                    yield _part(found, metric, calls, sources, options)
            elif (found.source, log.model) not in scored_runs:
                sources.skipped.append(_lacks(found, metric))


def _names(logs: list[Log]) -> list[str]:
    """Name the models. A trial that broke before its settings were known has those of its run."""
    sound = {(log.run, log.model, log.task): log for log in logs if log.run and log.metrics}
    return distinct_names(
        [
            sound.get((log.run, log.model, log.task), log) if log.run and not log.metrics else log
            for log in logs
        ]
    )


def _without_retried(logs: list[FoundLog], metric: str) -> Iterator[FoundLog]:
    """Drop the samples without a score that a retry of their run has scored."""
    samples = (sample for found in logs for sample in found.log.samples)
    scored = {s.slot for s in samples if s.slot and s.scores.get(metric) is not None}
    for found in logs:
        log = found.log
        kept = [s for s in log.samples if s.scores.get(metric) is not None or s.slot not in scored]
        if len(kept) == len(log.samples):
            yield found
        elif kept:
            yield replace(found, log=replace(log, samples=kept, count=None))


def choose_metrics(tasks: list[list[FoundLog]], options: Options) -> list[str | None]:
    """Give all the logs of a task the same metric, or None if they have no scores."""
    wanted = options.metrics
    offers = [list(dict.fromkeys(m for found in logs for m in found.log.metrics)) for logs in tasks]
    places = [_place(logs[0]) for logs in tasks]
    named = [named_metric(o, wanted, place) for o, place in zip(offers, places, strict=True)]
    chosen = []
    for logs, offer, place, metric in zip(tasks, offers, places, named, strict=True):
        obvious = {found.log.obvious for found in logs if found.log.metrics}
        default = offer[0] if len(offer) == 1 else obvious.pop() if len(obvious) == 1 else None
        if logs[0].format == runs.NAME and offer:  # A metric never stands in for a run's score.
            default = SCORE
        # A name that fits no log at all is a slip, unless it was meant for a table or a harness.
        is_slip = bool(wanted) and not any(named) and default != "score"
        has_rivals = bool(wanted) and len(offer) > 1 and default != "score"
        is_open = default is None or is_slip or (has_rivals and not options.as_begun)
        if offer and metric is None and is_open:
            raise must_choose(offer, wanted, place)
        chosen.append(metric or default)
    return chosen


def _part(
    found: FoundLog, metric: str, calls: set[str], sources: Sources, options: Options
) -> Part:
    log = found.log
    model, task = as_text(log.model), as_text(log.task)
    rows = pl.DataFrame(
        [
            (
                model,
                task,
                as_text(s.item),
                s.scores.get(metric, 0.0 if s.forfeit else None),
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
    if log.responses is not None:
        rows = rows.with_columns(response=log.responses)
    if any(any(sample.metrics) for sample in log.samples):
        rows = rows.with_columns(pl.Series(METRICS, [_metrics(s, metric) for s in log.samples]))
    if options.columns.get("text") == "":
        rows = rows.drop("text")
    if problem := _other_total(log, metric, rows):
        if named_metric([metric], options.metrics, found.source) is None:
            raise InputError(
                f"{_place(found)}: {problem} To use that mean all the same, add "
                f"--metric {shlex.quote(metric)}."
            )
        warn(f"{_place(found)}: {problem}")
    for note in _disagreements(log, metric, rows):
        warn(f"{_place(found)}: {note}")
    if metric in log.losses and not options.knows_direction:
        warn(
            f"{_place(found)}: lower is better for {metric}. A replay of this log follows that; "
            "for any other model, say so with --lower-is-better."
        )
    if log.left_out:
        sources.skipped.append(f"{found.source}: {log.left_out}")
    is_new = pl.Series([sample.call not in calls for sample in log.samples])
    calls.update(s.call for s in log.samples if s.call and s.scores.get(metric) is not None)
    if copies := len(rows) - is_new.sum():
        sources.skipped.append(f"{found.source}: {copies:,} samples that another log also holds.")
    if log.is_picked:
        rows = rows.with_columns(pl.lit("items").alias(PICKED))
    is_loss, run = metric in log.losses, log.run or Path(found.source)
    return Part(found.source, found.format, metric, rows.filter(is_new), is_loss, run, log.origin)


def _metrics(sample: Sample, read: str) -> str:
    """Write a sample's metrics as JSON. Its own score is among them only if another is `read`."""
    left_out = OWN_SCORE if read == SCORE else None
    return json.dumps([{n: v for n, v in own.items() if n != left_out} for own in sample.metrics])


def _other_total(log: Log, metric: str, rows: pl.DataFrame) -> str | None:
    """Say so if the task is judged by something else than its mean score, such as F1."""
    if not (totals := log.other_totals.get(metric)) or not rows["score"].count():
        return None
    mean = rows.group_by("item").agg(pl.mean("score")).select(pl.mean("score")).item()
    stated = (total for total in totals.values() if total is not None)
    if any(_agrees(mean, total) or _agrees(100 * mean, total) for total in stated):
        return None
    return f"the task reports {listed(totals)}, which is not the mean of its scores ({mean:.4g})."


def _agrees(mean: float, stated: float) -> bool:
    return abs(mean - stated) <= _TOLERANCE * max(1, abs(stated))


def _disagreements(log: Log, metric: str, rows: pl.DataFrame) -> Iterator[str]:
    by_item = rows.group_by("item").agg(pl.col("score").mean())
    mean, stated = by_item.select(pl.col("score").mean()).item(), log.means.get(metric)
    if isinstance(log.count, int) and log.count != len(by_item):
        yield f"the log reports {log.count:,} items, but has rows for {len(by_item):,}."
    if stated is not None and mean is not None and not _agrees(mean, stated):
        yield (
            f"the log reports {metric} {stated:.4g}, but its rows give {mean:.4g}. Rows may be "
            "missing or unscored, or the log's figure may not be a mean."
        )


def _lacks(found: FoundLog, metric: str | None) -> str:
    if found.log.metrics and metric == SCORE:
        problem = f"it has no score. Choose with --metric from {listed(found.log.metrics)}"
    elif found.log.metrics:
        problem = (
            f"it has {listed(found.log.metrics)}, but not {metric!r} like the task's other logs"
        )
    else:
        problem = "no sample has a score. Score the run first"
    return f"{_place(found)}: {problem}."


def _place(found: FoundLog) -> str:
    is_evident = found.log.task in found.source
    return found.source if is_evident else f"{found.source}, task {found.log.task!r}"
