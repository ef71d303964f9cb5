"""The difference of two models' scores on an item, as the subject of a certified mean."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from stopwise.data.arrays import Floats, Indices
from stopwise.data.errors import InputError, check_choice
from stopwise.data.items import Item, item_label
from stopwise.data.outcome import Outcome, as_outcome, counted_score
from stopwise.data.pool import Pool
from stopwise.data.scale import Numbers
from stopwise.methods.procedure import Draw
from stopwise.methods.subject import Subject
from stopwise.stats.beliefs.forecast import Forecast, Forecaster
from stopwise.stats.beliefs.prior import Prior
from stopwise.stats.betting import TOLERANCE
from stopwise.stats.certified.decision import TaskAverages
from stopwise.stats.certified.designs import Frame
from stopwise.stats.certified.mean import ScoreRange
from stopwise.stats.failure_watch import rule_for

# Sides of a comparison whose scores are already known.

NEW, OLD = ROLES = ("model", "against")

_TOO_MANY_ALIKE = 20

Recorded = Mapping[str, Sequence[float | Outcome | None]]


class RecordedSides:
    """Each recorded role's outcomes. An item that it was never asked is left out.

    One that it was asked and has no score for is a failed call. Leaving that out too would
    flatter a model whose wrong answers are the ones that fail.
    """

    def __init__(
        self, recorded: Recorded, items: Sequence[Item], roles: Sequence[str] = ROLES
    ) -> None:
        self._outcomes: dict[str, dict[Item, Outcome]] = {}
        for role, scores in recorded.items():
            check_choice("a role in recorded", role, roles)
            if len(scores) != len(items):
                raise InputError(
                    f"The {role} has {len(scores)} recorded scores for {len(items)} items. "
                    "Give one for each, None where it was not asked."
                )
            asked = (pair for pair in zip(items, scores, strict=True) if pair[1] is not None)
            self._outcomes[role] = {item: as_outcome(score) for item, score in asked}
            _check_not_filtered(role, self._outcomes[role], items)
        self.lacking = sum(not self.cover(item) for item in items)
        if recorded and self.lacking == len(items):
            raise InputError("The recorded runs share no item. Give runs of the same items.")

    def cover(self, item: Item) -> bool:
        return all(item in side for side in self._outcomes.values())

    @property
    def outcomes(self) -> Mapping[str, Mapping[Item, Outcome]]:
        return self._outcomes

    def on(self, item: Item) -> dict[str, Outcome]:
        return {role: side[item] for role, side in self._outcomes.items()}

    def unit_scores(self, pool: Pool, failure_score: float | None) -> dict[str, Floats]:
        """Return each role's scores; NaN for a failed call, unless a score is fixed for those."""
        scores = {}
        for role, side in self._outcomes.items():
            for item in pool.items:
                if (score := side[item].score) is not None:
                    label = item_label(item.task, item.id)
                    pool.scale.check(score, f"The recorded {role} on {label!r}")
            raw = [counted_score(side[item], failure_score) for item in pool.items]
            scores[role] = pool.scale.to_unit(np.array(raw, dtype=float))
        return scores

    def warnings(self, pool: Pool, failure_score: float | None) -> list[str]:
        notes = []
        if self.lacking:
            notes.append(
                f"{self.lacking:,} items have no recorded result, so the comparison is of the "
                f"other {len(pool):,} alone."
            )
        sides = self._outcomes.values()
        if failed := sum(side[item].score is None for side in sides for item in pool.items):
            notes.append(
                f"{failed:,} of the recorded calls have no score. {rule_for(failure_score)}"
            )
        return notes


def _check_not_filtered(role: str, side: Mapping[Item, Outcome], items: Sequence[Item]) -> None:
    """Refuse what looks like a list of a run's passes alone, or of its failures."""
    scores, tasks = {outcome.score for outcome in side.values()}, {item.task for item in side}
    lacking = sum(item.task in tasks and item not in side for item in items)
    if lacking and len(side) >= _TOO_MANY_ALIKE and len(scores) == 1 and None not in scores:
        raise InputError(
            f"The recorded {role} lacks {lacking:,} items and scores {scores.pop():g} on all the "
            f"other {len(side):,}, as if only its passes or its failures were kept. Add the "
            "missing rows. If those items were never asked, leave them out of the items too."
        )


# The difference of two models' scores on an item, as the subject of a certified mean.

EQUAL = 0.5


def difference(new: Numbers, old: Numbers) -> Numbers:
    """Map the difference of two unit scores onto the unit scale."""
    return (1 + new - old) / 2


class Pair(Subject):
    """Asks each `live` role in turn, and keeps every item's (new, old) `outcomes`."""

    def __init__(
        self,
        pool: Pool,
        prior: Callable[[], Prior],
        recorded: RecordedSides,
        failure_score: float | None,
    ) -> None:
        self._pool, self._prior, self._recorded = pool, prior, recorded
        self._failure_score = failure_score
        self._fixed = recorded.unit_scores(pool, failure_score)
        self.live = [role for role in ROLES if role not in self._fixed]
        new, old = (self._fixed.get(role, np.full(len(pool), np.nan)) for role in ROLES)
        floors = difference(np.nan_to_num(new, nan=0), np.nan_to_num(old, nan=1))
        ceilings = difference(np.nan_to_num(new, nan=1), np.nan_to_num(old, nan=0))
        self.frame = Frame(pool.weights, floors, ceilings)
        self._half_pair: dict[str, Outcome] = {}
        self._old_scores: list[float] = []
        self.outcomes: defaultdict[Item, list[tuple[Outcome, Outcome]]] = defaultdict(list)
        for item in () if self.live else pool.items:
            self._complete(item)

    def forecast(self) -> Forecast:
        sides = {
            role: Forecast(np.nan_to_num(scores, nan=0.5), np.isnan(scores) / 4)
            for role, scores in self._fixed.items()
        }
        sides |= {role: forecaster.forecast() for role, forecaster in self._forecasters.items()}
        new, old = sides[NEW], sides[OLD]
        return Forecast(difference(new.mean, old.mean), (new.variance + old.variance) / 4)

    def calls_on(self, position: int, notes: Mapping[str, Any]) -> Sequence[Draw]:
        item, last = self._pool.items[position], self.live[-1]
        return [Draw(item, role=role, notes=notes if role == last else {}) for role in self.live]

    def apply(
        self, position: int, draw: Draw, outcome: Outcome, score: float | None
    ) -> ScoreRange | None:
        if score is not None:
            self._forecasters[draw.role].observe(position, score)
        if draw.role == OLD:
            self._old_scores.append(np.nan if score is None else score)
        self._half_pair[draw.role] = outcome
        if not draw.notes:
            return None
        new, old = (
            ScoreRange.of(None if side.score is None else self._pool.scale.to_unit(side.score))
            for side in self._complete(draw.item)
        )
        least, most = difference(new.least, old.most), difference(new.most, old.least)
        return ScoreRange(least, most, difference(new.guess, old.guess))

    def best_known_side(self, average: Callable[[Floats], TaskAverages]) -> tuple[str, Floats]:
        """Return a role and its mean on each task: a recorded one, or else the old model."""
        if not self._fixed:
            return OLD, average(np.array(self._old_scores)).mean
        role = OLD if OLD in self._fixed else NEW
        scores, tasks = self._fixed[role], self._pool.tasks
        weights = self._pool.weights * ~np.isnan(scores)
        totals = np.bincount(tasks, weights)
        return role, np.bincount(tasks, weights * np.nan_to_num(scores)) / np.where(
            totals, totals, np.nan
        )

    def in_user_units(self, low: float, high: float) -> tuple[float, float]:
        scale = self._pool.scale
        if scale.lower_is_better:
            low, high = 1 - high, 1 - low
        return (2 * low - 1) * scale.span, (2 * high - 1) * scale.span

    def show(self, low: float, high: float) -> str:
        ends = self.in_user_units(low, high)
        return "difference " + " to ".join(map(self._pool.scale.show_difference, ends))

    @cached_property
    def _forecasters(self) -> dict[str, Forecaster]:
        forecasters = {role: Forecaster(self._prior()) for role in self.live}
        for scores in self._fixed.values():
            forecasters[self.live[0]].consult(scores)
        return forecasters

    def collapse(self) -> tuple[str, Floats]:
        """Take the old model to be right wherever its score is not known."""
        words, _ = super().collapse()
        old = self._fixed.get(OLD, np.ones(len(self._pool)))
        return words, difference(np.zeros_like(old), np.nan_to_num(old, nan=1))

    def fits_a_collapse(self, positions: Indices, scores: Floats) -> bool:
        if OLD in self._fixed:
            return super().fits_a_collapse(positions, scores)
        # Items that a live old model gets wrong too are no loss.
        if (known := scores[~np.isnan(scores)]).size and known.min() >= EQUAL - TOLERANCE:
            return False
        items, to_unit = self._pool.items, self._pool.scale.to_unit
        news = (new.score for at in positions.tolist() for new, _ in self.outcomes[items[at]])
        return not any(score is not None and to_unit(score) > 0 for score in news)

    def _complete(self, item: Item) -> tuple[Outcome, Outcome]:
        sides, self._half_pair = self._recorded.on(item) | self._half_pair, {}
        new, old = (
            replace(side, score=counted_score(side, self._failure_score), failure=None)
            if side.failure
            else side
            for side in (sides[NEW], sides[OLD])
        )
        self.outcomes[item].append((new, old))
        return new, old
