"""Intervals that are tuned to pass one value soon, rather than to reach a width."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from stopwise.bounds.bets import MixtureBets
from stopwise.bounds.betting import ConfidenceSequence, grid, leaning_to
from stopwise.data.errors import InputError

_CELLS = 500
_WIDEST_GAP = 0.16


def sequence_for_test(
    pivot: float, alpha: float, items: int, widening: float, *, one_sided: bool, unit: float = 1.0
) -> ConfidenceSequence:
    """Build the interval for a test of `pivot`.

    The bets are spread over gaps that halve from 16% of the score range, which is `unit` long,
    down to about the least that one full run can show. With `one_sided`, each of the two
    verdicts may err with probability `alpha`, since only one of them can be wrong.
    """
    if any(0 < abs(pivot - landmark) < 1e-8 for landmark in (0, 0.5 if unit < 1 else 0, 1)):
        raise InputError(
            "The threshold or margin is lost in so wide a score range. Narrow the range."
        )
    halvings = max(2, math.ceil(math.log2(_WIDEST_GAP * math.sqrt(items) / 0.7)))
    gaps = unit * _WIDEST_GAP / 2.0 ** np.arange(halvings + 1)
    candidates = grid(_CELLS, [pivot - widening, pivot + widening])
    leaning = (
        leaning_to(pivot, candidates, reach=0.1 * unit) if one_sided and not widening else None
    )
    return ConfidenceSequence(candidates, alpha, partial(MixtureBets, gaps), lower_share=leaning)


def on_side_of(limit: float, fields: Mapping[str, Any], *, above: bool) -> dict[str, float]:
    """Undo the rounding by which a change of units can move an interval across its verdict."""
    keep = max if above else min
    return {name: keep(fields[name], limit) for name in ("low", "estimate", "high")}
