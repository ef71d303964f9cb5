"""Sides of a comparison whose scores are already known."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stopwise.bounds.bets import Floats
from stopwise.data.errors import InputError, check_choice
from stopwise.data.items import Item, item_label
from stopwise.data.outcome import Outcome, as_outcome
from stopwise.data.pool import Pool

NEW, OLD = ROLES = ("model", "against")

Recorded = Mapping[str, Sequence[float | Outcome | None]]


class RecordedSides:
    """For each recorded role, an outcome for each item. Failed and missing ones have no score."""

    def __init__(self, recorded: Recorded, items: Sequence[Item]) -> None:
        self._outcomes: dict[str, dict[Item, Outcome]] = {}
        for role, scores in recorded.items():
            check_choice("a role in recorded", role, ROLES)
            if len(scores) != len(items):
                raise InputError(
                    f"The {role} has {len(scores)} recorded scores for {len(items)} items. "
                    "Give one for each, None where it is unknown."
                )
            self._outcomes[role] = dict(zip(items, map(as_outcome, scores), strict=True))
        self.lacking = sum(not self.cover(item) for item in items)
        if recorded and self.lacking == len(items):
            raise InputError("The two sides share no scored item. Compare runs of the same items.")

    def cover(self, item: Item) -> bool:
        return all(side[item].score is not None for side in self._outcomes.values())

    def on(self, item: Item) -> dict[str, Outcome]:
        return {role: side[item] for role, side in self._outcomes.items()}

    def unit_scores(self, pool: Pool) -> dict[str, Floats]:
        scores: dict[str, Any] = {}
        for role, side in self._outcomes.items():
            scores[role] = [side[item].score for item in pool.items]
            for item, score in zip(pool.items, scores[role], strict=True):
                pool.scale.check(
                    score, f"The recorded {role} on {item_label(item.task, item.id)!r}"
                )
        return {role: pool.scale.to_unit(np.array(values)) for role, values in scores.items()}
