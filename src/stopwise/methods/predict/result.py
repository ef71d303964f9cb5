"""The result of `predict`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from stopwise.methods.result import VerbResult
from stopwise.methods.summary import Table, counted

Mark = Literal["measured", "sampled", "predicted"]

_SETTINGS = {
    "missing": "a task is missing",
    "sampled": "each task is sampled",
    "unscored": "responses, no scores",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Cell:
    """A model's mean score over all of a task's items.

    Attributes
    ----------
    model, task
        Their names.
    estimate, low, high
        The score and its interval, in the user's units.
    mark
        What the estimate rests on.

        - ``"measured"``: every item is scored. It is the exact mean of this one run, with no
          allowance for reruns.
        - ``"sampled"``: some are. It combines them, and how hard they were, with everything else.
        - ``"predicted"``: none is. It comes from the model's other tasks, its responses and its
          family.
    scored, items, responses
        How many items are scored, how many the task has, and how many responses are recorded.
    sample_mean
        The plain mean of the scored items, or None if there is none.
    """

    model: str
    task: str
    estimate: float
    low: float
    high: float
    mark: Mark
    scored: int
    items: int
    responses: int
    sample_mean: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Neighbour:
    """A model that is near another.

    Attributes
    ----------
    model, distance
        Its name, and how far it is from the other in the result's `space`.
    """

    model: str
    distance: float


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelPlace:
    """Where a model stands among the others.

    Attributes
    ----------
    model, family
        Its name and its lineage.
    mean
        The mean of its estimates over the tasks, without the task ``model-written``.
    coordinates
        Its place in the result's `space`, in up to eight dimensions.
    neighbours
        A `Neighbour` for each of the five nearest models, the nearest first.
    """

    model: str
    family: str
    mean: float
    coordinates: tuple[float, ...]
    neighbours: tuple[Neighbour, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Validation:
    """Mean absolute errors on known cells, predicted with the model's family held out.

    Attributes
    ----------
    setting
        What was hidden: the cell (``"missing"``), all but `sample_size` items of each of the
        model's tasks (``"sampled"``), or all its scores (``"unscored"``).
    cells, against
        How many cells were judged, and whether against ``"measured"`` cells or, for want of them,
        all ``"scored"`` ones, whose sampling noise adds to every error.
    error, error_without_responses
        The method's error, and its error when it is given no responses. If the first is not lower,
        the responses add nothing.
    task_mean_error, sample_mean_error
        The errors of the other families' mean on the task, and of the sample's own mean. The method
        helps only where `error` is lower.
    sample_size
        The items of each task that were kept, in the setting ``"sampled"``.
    """

    setting: str
    cells: int
    against: str
    error: float
    error_without_responses: float | None
    task_mean_error: float
    sample_mean_error: float | None
    sample_size: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class NextCell:
    """A cell that is worth finishing.

    Attributes
    ----------
    model, task
        Their names.
    calls
        The calls that it takes.
    variance_removed
        The share of all the estimates' variance that it removes.
    """

    model: str
    task: str
    calls: int
    variance_removed: float


@dataclass(frozen=True, kw_only=True, repr=False)
class PredictResult(VerbResult):
    """Every model's score on every task.

    Attributes
    ----------
    cells
        One for each model and task, in the order of `models` and then of `tasks`.
    models, tasks
        The models, best first, and the names of the tasks.
    space
        What the coordinates reflect: ``"scores"``, ``"responses"`` or both.
    validation
        Cross-validated errors, for each setting that the data allow.
    run_next
        A `NextCell` for up to ten cells, the most worth finishing first.
    embedder
        What embedded the responses, if there were any.
    fit
        The weights or the bandwidth that the method chose from the data.
    """

    cells: tuple[Cell, ...]
    models: tuple[ModelPlace, ...]
    tasks: tuple[str, ...]
    space: str
    validation: tuple[Validation, ...]
    run_next: tuple[NextCell, ...]
    embedder: str | None
    fit: Mapping[str, float | None]

    def _headline(self) -> str:
        marks = Counter(cell.mark for cell in self.cells)
        return (
            f"{counted(len(self.models), 'model')} on {counted(len(self.tasks), 'task')}: "
            f"{marks['measured']:,} cells measured, {marks['sampled']:,} sampled "
            f"and {marks['predicted']:,} predicted."
        )

    def _facts(self) -> list[tuple[str, str]]:
        families = len({model.family for model in self.models})
        facts = [("Families", f"{families:,}")]
        if self.method != "default":
            facts.insert(0, ("Method", self.method))
        if self.embedder is None:
            return facts
        return [*facts, ("Responses", f"embedded by {self.embedder}{self._use_of_responses()}")]

    def _use_of_responses(self) -> str:
        for check in self.validation:
            if check.setting == "unscored" and check.task_mean_error > 0:
                ratio = check.error / check.task_mean_error
                verdict = ", so they add little or nothing" if ratio > 0.95 else ""
                return f"; from them alone, the error is {ratio:.0%} of the task mean's{verdict}"
        return ""

    def _tables(self) -> list[Table]:
        return [
            self._cell_table(),
            self._validation_table(),
            self._next_table(),
            self._neighbours(),
        ]

    def _cell_table(self) -> Table:
        rows = [
            (
                cell.model,
                cell.task,
                self._scale.show(cell.estimate),
                "exact" if cell.mark == "measured" else self._show_ends(cell.low, cell.high),
                cell.mark,
                f"{cell.scored:,} of {cell.items:,}",
            )
            for cell in sorted(self.cells, key=lambda cell: cell.mark == "measured")
        ]
        columns = ("model", "task", "score", "interval", "mark", "scored")
        return Table("Scores, measured ones last", columns, rows)

    def _validation_table(self) -> Table:
        def size(error: float | None) -> str | None:
            return None if error is None else self._show_size(error)

        rows = []
        for check in self.validation:
            sample = f" ({check.sample_size:,} items)" if check.sample_size else ""
            rows.append(
                {
                    "when": _SETTINGS[check.setting] + sample,
                    "cells": f"{check.cells:,} {check.against}",
                    "error": size(check.error),
                    "task mean": size(check.task_mean_error),
                    "sample mean": size(check.sample_mean_error) or "",
                    "without responses": size(check.error_without_responses),
                }
            )
        return Table.of("Mean absolute error with families held out", rows)

    def _next_table(self) -> Table:
        rows = [
            (cell.model, cell.task, f"{cell.calls:,}", f"{cell.variance_removed:.1%}")
            for cell in self.run_next
        ]
        return Table(
            "Most worth running next", ("model", "task", "calls", "variance removed"), rows
        )

    def _neighbours(self) -> Table:
        rows = [
            (m.model, self._scale.show(m.mean), ", ".join(n.model for n in m.neighbours[:3]))
            for m in self.models
        ]
        return Table(f"Nearest models by {self.space}", ("model", "mean", "nearest"), rows)
