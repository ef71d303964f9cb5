"""How far draws run ahead of the oldest open call.

One slow call holds back every draw that is a lag behind it, so a lag equal to the concurrency
leaves most slots idle when latencies vary. But the draws that are open at the stop are paid for in
vain. So by default the lag is wide while the stop is far, and narrows near it. It is a function of
the outcomes applied so far, and the seed still fixes the result.
"""

import math
from dataclasses import dataclass

from stopwise.data.errors import InputError


@dataclass(frozen=True)
class LagParameters:
    """The constants of the rule. They trade calls for time, and never bear on a promise.

    Attributes
    ----------
    at_first, per_outcome
        An early forecast is unsure, so the lag is at most `at_first` times the concurrency, plus
        `per_outcome` for each outcome applied.
    without_waste
        How many times faster it grows toward a stop that is fixed in advance.
    widest
        The most, in multiples of the concurrency. Draws made far ahead learn nothing meanwhile.
    """

    at_first: float = 2.0
    per_outcome: float = 1.0
    without_waste: float = 2.5
    widest: float = 16.0


PARAMETERS = LagParameters()


def widened(concurrency: int, applied: int, calls_to_come: float) -> int:
    """Return how many draws may be open."""
    earned = PARAMETERS.at_first * concurrency + PARAMETERS.per_outcome * applied
    earned *= PARAMETERS.without_waste if calls_to_come == math.inf else 1
    return int(max(concurrency, min(calls_to_come, earned, PARAMETERS.widest * concurrency)))


def check_rounds_or_lag(rounds: int | None, lag: int | None) -> None:
    """Refuse a lag that the user gave along with rounds, which would take its place."""
    if rounds is not None and lag is not None:
        raise InputError("rounds and lag both say how many calls are open at once. Give only one.")
