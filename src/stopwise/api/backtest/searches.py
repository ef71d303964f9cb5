"""Backtests of the verbs that search: `discover` for failures, `select` for the best model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from stopwise.api.backtest.trials import MODEL, Setting, Trials, Truths, points, ratio
from stopwise.data.scale import Scale
from stopwise.methods.discover import Discover, DiscoverResult
from stopwise.methods.pooled import topics_of
from stopwise.methods.procedure import Procedure
from stopwise.methods.select.procedure import Select
from stopwise.methods.select.result import SelectResult
from stopwise.stats.betting import TOLERANCE

_EVEN_SPLITS = 50


@dataclass(frozen=True, kw_only=True)
class DiscoveryRow:
    """Means over the runs of `discover` for one way to hold out, with or without diversity.

    Attributes
    ----------
    hold_out, task
        The way of holding out, and the task if each is held out in turn.
    budget, diverse
        The budget, and whether the failures were spread over topics.
    runs, calls
        How many runs the means are of, and the calls of one.
    failures, topics_covered, topics, topic_entropy
        The failures found, how many of how many topics they lie in, and how evenly.
    random_failures, random_topics_covered
        What a simple random sample of as many calls is expected to find.
    """

    hold_out: str
    task: str | None
    budget: int
    diverse: bool
    runs: int
    calls: float
    failures: float
    topics_covered: float
    topics: float
    topic_entropy: float
    random_failures: float
    random_topics_covered: float


class DiscoverTrials(Trials[DiscoverResult, DiscoveryRow]):
    """`discover` at each budget, and again with diversity where there are several topics."""

    procedure = Discover
    row = DiscoveryRow
    yardstick = "a random sample"
    usual_budgets = (100,)
    over = None
    withheld = Trials.withheld | {"diverse", "topics"}

    def settings(self, sizes: Sequence[Setting]) -> Sequence[Setting]:
        ways = (False, True) if len(topics_of(self.pool, None)) > 1 else (False,)
        return [size | {"diverse": diverse} for size in sizes for diverse in ways]

    def measure(
        self, result: DiscoverResult, truths: Truths, asked: Sequence[int]
    ) -> dict[str, float]:
        from scipy.stats import hypergeom

        pool, topics = self.pool, topics_of(self.pool, None)
        failing = pool.scale.to_unit(truths[MODEL]) < pool.scale.to_unit(result.threshold)
        by_topic = np.bincount(topics.labels[failing], minlength=len(topics))
        # For each topic, the chance that a random sample holds at least one of its failures.
        chances = hypergeom.sf(0, len(pool), by_topic, result.calls)
        return {
            "calls": result.calls,
            "failures": len(result.failures),
            "topics_covered": result.topics_covered,
            "topics": len(topics),
            "topic_entropy": result.topic_entropy or 0.0,
            "random_failures": result.calls * float(failing.mean()),
            "random_topics_covered": float(chances.sum()),
        }

    @classmethod
    def finding(cls, rows: Sequence[DiscoveryRow]) -> str:
        plain = [row for row in rows if not row.diverse]
        times = ratio([row.failures for row in plain], [row.random_failures for row in plain])
        return f"found {times} the failures of {cls.yardstick}"

    @classmethod
    def title(cls, scale: Scale) -> str:
        return f"Means over runs ({cls.yardstick}'s in brackets)"

    @classmethod
    def cells(cls, row: DiscoveryRow, scale: Scale) -> dict[str, str | None]:
        return {
            "budget": f"{row.budget:,}",
            "diverse": "yes" if row.diverse else "no",
            "runs": f"{row.runs:,}",
            "failures": f"{row.failures:.1f} ({row.random_failures:.1f})",
            "topics covered": f"{row.topics_covered:.1f} ({row.random_topics_covered:.1f})",
            "of": f"{row.topics:.0f}",
            "entropy": f"{row.topic_entropy:.2f}",
        }


@dataclass(frozen=True, kw_only=True)
class SelectionRow:
    """Means over the runs of `select` for one way to hold out, at one budget or with none.

    The models that are held out together race over one run.

    Attributes
    ----------
    hold_out, task
        The way of holding out, and the task if each is held out in turn.
    budget, within, runs
        The budget, or None for the verb's own; the tolerance; and how many runs the means are of.
    candidates, calls, full_run
        The size of a race, its calls, and those of asking everyone everything.
    selected, right
        The shares of runs whose choice was certified, and whose choice or guess was `within`.
    loss, random_loss
        How far the choice was behind the best, in the units of the scores, and how far it would
        be if the same calls were split evenly over shared random items.
    """

    hold_out: str
    task: str | None
    budget: int | None
    within: float
    runs: int
    candidates: float
    selected: float
    right: float
    loss: float
    calls: float
    full_run: float
    random_loss: float


class SelectTrials(Trials[SelectResult, SelectionRow]):
    """`select` among the models that are held out together, beside an even split of its calls."""

    procedure = Select
    row = SelectionRow
    over = "run"
    yardstick = "an even split"
    fewest_models = 2
    withheld = Trials.withheld | {"top", "cheapest", "reference", "costs", "free"}

    def assign_roles(self, truths: Truths, repeats: int) -> Iterator[Truths]:
        for _ in range(repeats):
            yield truths

    def start(self, setting: Setting, truths: Truths) -> Procedure[Any]:
        return Select(self.pool.items, truths, over="run", **setting, **self.options)

    def measure(
        self, result: SelectResult, truths: Truths, asked: Sequence[int]
    ) -> dict[str, float]:
        pool, rng = self.pool, self.options["rng"]
        scores = pool.scale.to_unit(np.array(list(truths.values())))
        means = scores @ pool.weights
        losses = pool.scale.span * (means.max() - means)
        loss = float(losses[list(truths).index(result.chosen[0])])
        each, picks = max(result.calls // len(truths), 1), []
        for _ in range(_EVEN_SPLITS):
            shared = rng.choice(len(pool), each, replace=False)
            tie_breaks = 1e-12 * rng.random(len(truths))
            picks.append((scores[:, shared] @ pool.weights[shared] + tie_breaks).argmax())
        return {
            "within": result.within,
            "candidates": len(truths),
            "selected": bool(result),
            "right": loss <= result.within + TOLERANCE,
            "loss": loss,
            "calls": result.calls,
            "full_run": scores.size,
            "random_loss": float(losses[picks].mean()),
        }

    @classmethod
    def finding(cls, rows: Sequence[SelectionRow]) -> str:
        times = ratio([row.calls for row in rows], [row.full_run for row in rows])
        return (
            f"took {times} the calls of a full run, and its choice was "
            f"within the tolerance in {fmean(row.right for row in rows):.0%} of runs"
        )

    @classmethod
    def cells(cls, row: SelectionRow, scale: Scale) -> dict[str, str | None]:
        return {
            "budget": f"{row.budget:,}" if row.budget else "none",
            "runs": f"{row.runs:,}",
            "candidates": f"{row.candidates:.3g}",
            "certified": f"{row.selected:.0%}",
            "right": f"{row.right:.0%}",
            "loss": f"{points(row.loss, scale)} ({points(row.random_loss, scale)})",
            "calls": f"{row.calls:,.0f}",
            "full run": f"{row.full_run:,.0f}",
        }
