"""The procedure that drives a certified mean for certify, gate and compare.

A draw is *chosen* in `CertifiedProcedure._propose`: the means' design (`stats.certified.designs`)
picks an item at random, and the `Subject` says which calls give that item its score. The numbers
that the choice was made with travel in the draw's notes. The runner pays for the calls. The score
is *bet on* in `CertifiedProcedure._apply`, which hands it with those notes to
`CertifiedMean.observe`. That updates the wealth in `stats.betting`, from which the interval is
read, and the verb's `_stop` then says whether the question is answered. What gate and
compare add to reach a verdict is in `stopwise.methods.verdict`.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stopwise.data.arrays import Indices
from stopwise.data.errors import InputError
from stopwise.data.options import Over
from stopwise.data.outcome import Outcome
from stopwise.data.population import StoredCluster, check_clusters_can_prove, stand_for
from stopwise.methods.pooled import PooledProcedure
from stopwise.methods.procedure import Draw, R_co
from stopwise.methods.result import StopReason, TracePoint
from stopwise.methods.subject import OneModel, Subject, mean_fields
from stopwise.stats.certified.designs import Randomness
from stopwise.stats.certified.goals import AtBudget
from stopwise.stats.certified.mean import CertifiedMean, ScoreRange
from stopwise.stats.certified.sampling import Sampling, sampling_for
from stopwise.stats.certified.suite import Means
from stopwise.stats.failure_watch import failure_warnings

_TASKS = 10
"""A key of random numbers, apart from those of the designs."""


class CertifiedProcedure(PooledProcedure[R_co]):
    """Carries draws and scores between a `Subject` and its certified `Means`, and keeps the trace.

    A verb calls `_stand_for`, sets those two, and says when to stop.
    """

    spends_savings = True
    _subject: Subject
    _means: Means

    @abstractmethod
    def _stop(self) -> StopReason | None:
        """Return a reason, if the interval answers the question."""

    def _stand_for(self, over: Over | None, cluster: str | None) -> None:
        self._over, self._cluster, self._population = stand_for(self.pool, over, cluster)
        if self._cluster is not None and not isinstance(cluster, StoredCluster):
            check_clusters_can_prove(self.pool, self._cluster, self._population)
        self._steps: list[TracePoint] = []
        self._taken: list[tuple[int, float]] = []
        """Each drawn position with its sampling weight, known ones first."""
        self._scores: list[float] = []

    def _sampling(
        self, positions: Indices | None = None, key: int | None = None, **options: Any
    ) -> Sampling:
        """Choose the design for all the items, or for those of a task."""
        options["population_via_run"] = options.get("population_via_run") or bool(self._known)
        frame, population = self._subject.frame, self._population
        randomness = self._randomness(population_via_run=options["population_via_run"])
        if positions is not None:
            frame, population = frame.part(positions), population.part(positions)
        if key is not None:
            randomness = randomness.part(_TASKS).part(key)
        return sampling_for(
            self._over, frame, population, 1 - self._confidence, randomness, **options
        )

    def _randomness(self, *, population_via_run: bool = False) -> Randomness:
        is_guided = population_via_run or self._over != "population"
        return Randomness(self._draw_seed if is_guided else self.seed)

    def checked(self, draw: Draw, value: object) -> Outcome:
        return self._subject.checked(draw.item, super().checked(draw, value))

    def _draws_in_the_items(self) -> int | None:
        draws = super()._draws_in_the_items()
        known = len(self._known) if self._means.overall.design.settles else 0
        return None if draws is None else draws - self.step_cost * known

    def _one_model(self, *, surrogate: bool, population_via_run: bool = False) -> OneModel:
        if surrogate and self._over == "population" and not (population_via_run or self._known):
            raise InputError(
                "A surrogate cannot guide draws with --over population, where items must be drawn "
                "by chance alone. Leave it out, or give --over run or --over reruns (over=)."
            )
        return OneModel(self.pool, lambda: self._prior, self._known, surrogate=surrogate)

    def _use(self, means: Means) -> None:
        self._means = means
        for position, score in self._known.items():
            means.know(position, ScoreRange.of(score))
            self._taken.append((position, 1.0))
            self._scores.append(np.nan if score is None else score)

    def _propose(self) -> Sequence[Draw]:
        if not self._steps and self._review():  # Known scores may settle it at once.
            return ()
        if (first := self._subject.calls_first(self._open)) is not None:
            return first
        proposal = self._means.propose()
        return self._subject.calls_on(*proposal) if proposal else ()

    def _on_draw(self, draw: Draw) -> None:
        if draw.notes:
            position = self._position(draw)
            self._taken.append((position, self._means.take(position, draw.notes)))

    def _apply(self, draw: Draw, outcome: Outcome, score: float | None) -> None:
        position = self._position(draw)
        if draw.role not in self._unpaid_roles:
            self._keep_observation(draw, outcome)
        if (item_score := self._subject.apply(position, draw, outcome, score)) is not None:
            # This is the bet. It uses the forecast in the notes, which was fixed at the draw.
            self._means.observe(position, draw.notes, item_score)
            self._scores.append(item_score.least if item_score.least == item_score.most else np.nan)
            self._steps.append(self._step())
            self._review()

    def _review(self) -> bool:
        if reason := self._stop():
            self._finish(reason)
        return reason is not None

    def _calls_to_come(self) -> float:
        if isinstance(self._means.overall.goal, AtBudget):
            return math.inf
        return self.step_cost * self._means.draws_needed

    def ends_proposal(self, record: Mapping[str, Any]) -> bool:
        return bool(record["notes"]) or record["role"] in self._unpaid_roles

    def certified_means(self) -> Sequence[CertifiedMean]:
        return [self._means.overall, *self._means.tasks, *self._means.guards.means]

    def state(self) -> dict[str, Any]:
        return self._means.state()

    def restore(self, state: Mapping[str, Any]) -> None:
        if self._means.restore(state):
            # The intervals so far came from other bets than those that count.
            self._steps[:] = [self._step()]
            self._finished = None
            self._review()

    def _step(self) -> TracePoint:
        return TracePoint(
            self._paid_applied, *self._subject.in_user_units(*self._means.overall.interval)
        )

    def settings(self) -> dict[str, Any]:
        return super().settings() | {
            **self._subject.settings(),
            "over": self._over,
            "cluster": self._cluster,
            "guards": None,
            "block_on": None,
        }

    def status(self) -> str:
        return self._subject.show(*self._means.overall.interval)

    def _interval_fields(self) -> dict[str, Any]:
        """Fill the fields of `IntervalResult`."""
        fields = self._common_fields()
        fields |= {
            **mean_fields(self._means.overall, self._subject),
            "over": self._over,
            "trace": tuple(self._steps),
            "warnings": failure_warnings(fields["failed"], self._failure_score)
            + self._population_warnings(fields["stop_reason"]),
        }
        return fields | self._subject.fields(fields["warnings"])

    def _population_warnings(self, stop_reason: StopReason) -> tuple[str, ...]:
        if self._over != "population":
            return ()
        pool = self.pool
        if stop_reason == "exhausted" and not self._means.tasks and len(self._taken) < len(pool):
            return (
                f"The run ended after {len(self._taken):,} of {len(pool):,} items, since the "
                "others would say little more of the population: its heaviest items, its smallest "
                "task or its clusters are used up. More of those would help, or --over run.",
            )
        return ()
