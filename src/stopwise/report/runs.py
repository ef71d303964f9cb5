"""Several runs side by side: which of them can be compared, and what their report says."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from stopwise.data.errors import InputError, listed, warn
from stopwise.data.items import ATTACHMENTS
from stopwise.data.jsonable import jsonable
from stopwise.data.scale import Scale
from stopwise.formats.journal import FILE_NAME, Journal, read_journal
from stopwise.methods.metric_table import ObservedMetric, as_columns, metric_table
from stopwise.methods.naming import is_comparison, is_over_phrasings, some_of
from stopwise.methods.result import cost_in_words
from stopwise.methods.summary import Summary, Table, counted

# Several runs side by side: which of them can be compared, and in what order.

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run that scored one model, and its result's JSON values."""

    journal: Journal
    values: Mapping[str, Any]

    @property
    def folder(self) -> Path:
        return self.journal.path.parent

    @property
    def model(self) -> str:
        return str(self.values["model_names"]["model"])

    @property
    def step(self) -> int:
        return int(self.values["step"])

    @property
    def scale(self) -> Scale:
        return Scale.declared(self.values["score_range"], self.values["lower_is_better"])

    @property
    def unit(self) -> tuple[float, float, float]:
        """The lower end, the estimate and the upper end, on the scale where higher is better."""
        ends = (self.scale.to_unit(self.values[name]) for name in ("low", "estimate", "high"))
        low, estimate, high = sorted(ends)
        return low, estimate, high


@dataclass(frozen=True)
class ComparableRuns:
    """The runs that measure one quantity: a curve for each training run, and the others ranked."""

    benchmark: str
    curves: Mapping[str, Sequence[Run]]
    ranked: Sequence[Run]

    @property
    def runs(self) -> list[Run]:
        return [*(run for curve in self.curves.values() for run in curve), *self.ranked]


def run_folders(given: Iterable[Path]) -> list[Path]:
    """Take each folder once, and replace one that holds runs by those runs."""
    folders: dict[Path, Path] = {}
    for path in given:
        path = path.parent if path.name == FILE_NAME else path
        below = () if (path / FILE_NAME).exists() else sorted(path.rglob(FILE_NAME))
        for folder in [journal.parent for journal in below] or [path]:
            folders.setdefault(folder.resolve(), folder)
    return list(folders.values())


def read_boards(folders: Sequence[Path]) -> list[ComparableRuns]:
    """Read the runs, and keep apart those whose scores are not of the same thing."""
    if not (runs := list(_scored_runs(folders))):
        raise InputError(
            "None of these folders holds a finished run of estimate, certify, gate, ability. "
            "Give such runs, or report each folder alone."
        )
    _pass_on_warnings(runs)
    groups = [part for group in _grouped(runs, _quantity) for part in _by_attachments(group)]
    names = [_benchmark(group[-1]) for group in groups]
    boards = []
    for at, (name, group) in enumerate(zip(names, groups, strict=True)):
        if names.count(name) > 1:
            name = f"{name} (version {names[: at + 1].count(name)})"
            warn(
                f"{name} is that of {listed((str(run.folder) for run in group), most=3)}. Its "
                "items, weights or scoring differ from those of other runs, so it is shown apart."
            )
        unmarked = [run for run in group if run.values["step"] is None]
        curves = _curves([run for run in group if run.values["step"] is not None])
        boards.append(ComparableRuns(name, curves, sorted(unmarked, key=lambda run: -run.unit[1])))
    return boards


def _scored_runs(folders: Sequence[Path]) -> Iterator[Run]:
    left_out: defaultdict[str, list[str]] = defaultdict(list)
    for folder in folders:
        if folder.exists() and not (folder / FILE_NAME).exists():
            left_out["they hold no run"].append(str(folder))
            continue
        try:
            journal = read_journal(folder)
            if journal.result is None:
                left_out["they have not finished"].append(str(folder))
            elif not _measures_one_model(values := journal.stored_result().values):
                left_out["they do not measure one model's score"].append(str(folder))
            elif _has_a_score(values):
                yield Run(journal, values)
            else:
                left_out["no call gave a score"].append(str(folder))
        except (LookupError, TypeError):
            left_out["their results are damaged"].append(str(folder))
        except InputError as error:
            if not folder.exists():
                raise
            warn(f"A run is left out. {error}")
    for reason, names in left_out.items():
        warn(f"These are left out, because {reason}: {listed(names)}.")


def _pass_on_warnings(runs: Sequence[Run]) -> None:
    """Repeat each kind of warning once. Those of a kind begin alike, and differ in figures."""
    heard = [(run, message) for run in runs for message in run.values["warnings"]]
    for alike in _grouped(heard, lambda one: re.sub(r"[\d.,]+", "", one[1].partition(": ")[0])):
        (first, message), *others = alike
        if also := dict.fromkeys(str(run.folder) for run, _ in others if run is not first):
            message += f" Likewise {listed(also, most=20)}."
        warn(f"{first.folder}: {message}")


def _measures_one_model(values: Mapping[str, Any]) -> bool:
    return "trace" in values and not is_comparison(values)


def _has_a_score(values: Mapping[str, Any]) -> bool:
    seen = values["scores" if is_over_phrasings(values) else "observed"]
    return values["estimate"] is not None and any(one["score"] is not None for one in seen)


def _quantity(run: Run) -> Hashable:
    digests = run.values["fingerprints"]
    kind = is_over_phrasings(run.values), run.values.get("reduce", "mean"), run.values.get("metric")
    return digests.get("items"), digests.get("weights"), run.scale, *kind


def _by_attachments(runs: list[Run]) -> list[list[Run]]:
    """Part runs whose items came with other files. An older run does not say, and may join one."""
    parts = _grouped(runs, lambda run: run.values["fingerprints"].get(ATTACHMENTS))
    stated = [part for part in parts if ATTACHMENTS in part[0].values["fingerprints"]]
    return parts if len(stated) > 1 else [runs]


def _benchmark(run: Run) -> str:
    name = run.values["benchmark"] or "a benchmark that was not recorded"
    if metric := run.values.get("metric"):
        name += f", by {metric}"
    return f"{name}, over phrasings" if is_over_phrasings(run.values) else name


def _curves(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """Tell training runs apart by their models' names or their folders, where those repeat."""
    kept = []
    for again in _grouped(runs, lambda run: (_parent(run), run.model, run.step)):
        kept.append(best := max(again, key=lambda run: run.values["calls"]))
        if len(again) > 1:
            warn(
                f"Step {best.step:,} has several runs. {best.folder} made most calls, and is shown."
            )
    kept.sort(key=lambda run: run.step)
    ways: list[Callable[[Run], str]] = [
        lambda run: run.model,
        lambda run: _parent(run).name,
        lambda run: f"{_parent(run).name}/{run.model}",
    ]
    splits = [{way(curve[0]): curve for curve in _grouped(kept, way)} for way in ways]
    clear = [split for split in splits if len(split) > 1 and min(map(len, split.values())) > 1]
    # Where every checkpoint has a name of its own, names tell no training runs apart.
    uneven = [split for split in splits if len(split) < len(kept) or len(kept) == 2]
    for split in (*clear, {"": kept} if kept else {}, *sorted(uneven, key=len)):
        if all(len({run.step for run in curve}) == len(curve) for curve in split.values()):
            return split
    clash = max(_grouped(kept, lambda run: run.step), key=len)
    raise InputError(
        f"{listed(str(run.folder) for run in clash)} are all of step {clash[0].step:,}. "
        "Keep the runs of each training run in a folder of its own."
    )


def _parent(run: Run) -> Path:
    return run.folder.resolve().parent


def _grouped(entries: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: defaultdict[Hashable, list[T]] = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return list(groups.values())


# Steps of a training run that look like drops. This is a screen, and proves nothing.

_LEAST_DROP = 0.01
"""As a share of the score range. Exact scores have no width, and would flag every wobble."""


def drops(curve: Sequence[Run]) -> Iterator[tuple[Run, Run]]:
    """Yield each run that seems to have dropped, with the earlier run that it fell from.

    Against the step before, the two intervals' facing arms are added in quadrature, as for a
    difference of independent estimates. A slow decline shows only against the best of the steps
    since the last flag. That one was picked for being high, so its interval must not overlap.
    """
    since = 0
    for at, run in enumerate(curve[1:], 1):
        before, peak = curve[at - 1], max(curve[since:at], key=lambda earlier: earlier.unit[0])
        for earlier, combine in ((before, math.hypot), (peak, lambda a, b: a + b)):
            (low, then, _), (_, now, high) = earlier.unit, run.unit
            if then - now > max(combine(then - low, high - now), _LEAST_DROP):
                since = at
                yield run, earlier
                break


# What a report over several runs says.

_SHOWN = ("verb", "promise", "confidence", "over", "estimate", "low", "high", "calls", "date")
_FLAG = (
    "a flag is no verdict. A long run that never gets worse may be flagged by chance, and a drop "
    "that is smaller than the intervals goes unseen"
)


@dataclass(frozen=True, kw_only=True)
class Drop:
    """A step that scored worse than an earlier one, by more than the intervals explain.

    Attributes
    ----------
    benchmark, model
        What was asked, and the model of the later step.
    step, since
        The later step and the earlier one.
    change
        The later estimate minus the earlier, in the user's units.
    command
        The command line that would settle it, or None if the journals do not say how to call both
        checkpoints.
    """

    benchmark: str
    model: str
    step: int
    since: int
    change: float
    command: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class Overview:
    """Several runs side by side.

    Attributes
    ----------
    runs
        A dict for each run that is shown, with its ``benchmark``, ``curve``, ``model``, ``step``,
        ``folder`` and ``tasks``, and its result's score, interval, promise, calls,
        costs and date. Its metrics are under names such as ``latency.p95``.
    drops
        The steps that look like drops. They are flags, not verdicts.
    warnings
        Which runs were left out or kept apart, and why, and what the runs themselves warned of.
    summary
        The same in words, for a terminal or a report.
    """

    runs: tuple[dict[str, Any], ...]
    drops: tuple[Drop, ...]
    warnings: tuple[str, ...]
    summary: Summary

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, as ``--json`` prints them."""
        values: dict[str, Any] = jsonable(
            {"runs": self.runs, "drops": self.drops, "warnings": self.warnings}
        )
        return values

    def __repr__(self) -> str:
        return self.summary.as_text(most_rows=len(self.runs))

    def _repr_html_(self) -> str:
        return self.summary.as_html()


def overview_of(
    boards: Sequence[ComparableRuns],
    drops: Sequence[Drop],
    proofs: Sequence[tuple[str, str]],
    warnings: Sequence[str],
) -> Overview:
    """Put the runs into words. `proofs` has a sentence and a command for each drop."""
    runs = [run for board in boards for run in board.runs]
    dates = sorted({run.values["date"] for run in runs} - {None})
    facts = [
        ("Models", some_of(list(dict.fromkeys(run.model for run in runs)))),
        ("Benchmark", some_of([board.benchmark for board in boards])),
        ("Date", " to ".join(dict.fromkeys(dates[:1] + dates[-1:])) or "not recorded"),
        ("Runs", f"{len(runs):,}, with {sum(run.values['calls'] for run in runs):,} calls in all"),
    ]
    if priced := [run.values for run in runs if run.values["cost"]]:
        which = "" if len(priced) == len(runs) else f", in {counted(len(priced), 'run')} with costs"
        facts.append(("Cost", cost_in_words(priced) + which))
    if any(board.curves for board in boards):
        facts.append(("Drops", _FLAG))
    tables = [table for board in boards for table in _tables(board)]
    tables += [table for table in map(_metrics, boards) if table.rows]
    summary = Summary(
        headline=_headline(boards, drops),
        facts=facts,
        tables=tables,
        warnings=warnings,
        commands=proofs,
    )
    rows = tuple(_row(board, run) for board in boards for run in board.runs)
    return Overview(runs=rows, drops=tuple(drops), warnings=tuple(warnings), summary=summary)


def _headline(boards: Sequence[ComparableRuns], drops: Sequence[Drop]) -> str:
    if steps := [f"{step:,}" for step in sorted({drop.step for drop in drops})]:
        if len(steps) == 1:
            return f"Step {steps[0]} looks like a drop."
        return f"{len(steps):,} steps look like drops, the first at step {steps[0]}."
    if any(len(curve) > 1 for board in boards for curve in board.curves.values()):
        return "No step looks like a drop."
    if len(boards) > 1 or len(boards[0].runs) > len(boards[0].ranked) or len(boards[0].runs) < 2:
        return "Each run's score, with its interval."
    first, *others = boards[0].ranked
    close = sum(run.unit[2] >= first.unit[0] for run in others)
    overlap = f"overlaps {counted(close, 'other')}" if close else "overlaps no other"
    return f"{first.model} has the best estimate, and its interval {overlap}."


def _tables(board: ComparableRuns) -> Iterator[Table]:
    parts = [(name or "the training run", curve) for name, curve in board.curves.items()]
    if board.ranked:
        parts.append(("best first", board.ranked))
    for name, runs in parts:
        rows, title = list(map(_cells, runs)), f"{board.benchmark}: {name}"
        same = {column for column in rows[0] if len({row[column] for row in rows}) == 1}
        if "promise" in same:
            title += f" ({rows[0]['promise']})"
        left_out = same & {"promise", "date"} | ({"step"} if runs is board.ranked else set())
        if not any(row["cost"] for row in rows):
            left_out.add("cost")
        columns = [column for column in rows[0] if column not in left_out]
        yield Table(title, columns, [[row[column] for column in columns] for row in rows])


def _metrics(board: ComparableRuns) -> Table:
    rows = [
        (str(run.folder), ObservedMetric(**metric))
        for run in board.runs
        for metric in run.values.get("metrics", ())
    ]
    return metric_table(rows, whose="run", of=f" on {board.benchmark}")


def _cells(run: Run) -> dict[str, str]:
    values, show = run.values, run.scale.show
    is_exact = values["low"] == values["high"] and values["over"] == "run"
    is_rough = values["stop_reason"] == "decided" and not is_exact
    over = "" if values["over"] == "run" else f", over {values['over']}"
    failed = f" ({values['failed']:,} failed)" if values["failed"] else ""
    score, ends = show(values["estimate"]), f"{show(values['low'])} to {show(values['high'])}"
    if is_rough:
        score = f"roughly {score}"
    return {
        "step": f"{values['step'] or 0:,}",
        "model": run.model,
        "score": score,
        "interval": "exact" if is_exact else ends,
        "promise": f"{values['promise']}, {100 * values['confidence']:g}%{over}",
        "calls": f"{values['calls']:,}{failed}",
        "cost": cost_in_words([values]) if values["cost"] else "",
        "date": values["date"] or "",
        "run": str(run.folder),
    }


def _row(board: ComparableRuns, run: Run) -> dict[str, Any]:
    return {
        "benchmark": board.benchmark,
        "curve": next((name for name, curve in board.curves.items() if run in curve), None),
        "model": run.model,
        "step": run.values["step"],
        "folder": str(run.folder),
        **{name: run.values[name] for name in _SHOWN},
        "cost": run.values["cost"] or None,
        "full_run_cost": run.values.get("full_run_cost"),
        **as_columns(run.values.get("metrics", ())),
        "tasks": run.values.get("tasks", []),
    }
