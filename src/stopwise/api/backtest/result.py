"""The verbs that `backtest` can replay, and what it returns."""

from dataclasses import dataclass
from typing import Any

from stopwise.api.backtest import means, searches
from stopwise.api.backtest.trials import Trials
from stopwise.methods.result import MEANS, VerbResult
from stopwise.methods.summary import Table

TRIALS: dict[str, type[Trials[Any, Any]]] = {
    "estimate": means.EstimateTrials,
    "certify": means.CertifyTrials,
    "gate": means.GateTrials,
    "compare": means.CompareTrials,
    "discover": searches.DiscoverTrials,
    "select": searches.SelectTrials,
}

Row = means.BacktestRow | means.VerdictRow | searches.DiscoveryRow | searches.SelectionRow


@dataclass(frozen=True, kw_only=True, repr=False)
class BacktestResult(VerbResult):
    """What a verb did on held-out models.

    Attributes
    ----------
    tested
        The verb that was replayed.
    models
        The names of the models that were held out.
    rows
        One for each way of holding out, and each budget or width. Their class depends on the verb.
    tested_over
        The mean that the verb was asked for, if it takes one.
    """

    tested: str
    models: tuple[str, ...]
    rows: tuple[Row, ...]
    tested_over: str | None = None

    def _headline(self) -> str:
        way = self.rows[0].hold_out
        finding = TRIALS[self.tested].finding([row for row in self.rows if row.hold_out == way])
        held_out = f"the {way}" if way in ("strongest", "benchmark") else way
        return f"With {held_out} held out, {self.tested} {finding}."

    def _facts(self) -> list[tuple[str, str]]:
        runs = sum(row.runs for row in self.rows)
        facts = [("Replayed", f"{runs:,} runs of {len(self.models):,} held-out models")]
        if self.tested_over is not None:
            like = ", as for a live model" if self.tested_over == "reruns" else ""
            facts.append(("Mean of", MEANS[self.tested_over] + like))
            facts.append(("Scores", "as recorded, so a model that samples may need more calls"))
        return facts + TRIALS[self.tested].facts(self.rows[0], self._scale)

    def _tables(self) -> list[Table]:
        trials, scale = TRIALS[self.tested], self._scale
        rows = [{"held out": _held_out(row), **trials.cells(row, scale)} for row in self.rows]
        return [Table.of(trials.title(scale), rows)]


def _held_out(row: Row) -> str:
    return row.hold_out if row.task is None else f"task {row.task}"
