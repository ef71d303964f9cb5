"""Checks on numeric options, worded alike for every verb."""

import math
from numbers import Integral, Real

from stopwise.data.errors import InputError


def check_count(name: str, value: object, *, least: int = 1) -> int:
    """Return `value` as a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; give a whole number, {least} or more.")
    return int(value)


def check_between(
    name: str, value: object, low: float, high: float = math.inf, *, ends: bool = False
) -> float:
    """Return `value` as a number between `low` and `high`, which count only with `ends`."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if low < number < high or (ends and number in (low, high) and math.isfinite(number)):
            return number
    if high == math.inf:
        wanted = f"of {low:g} or more" if ends else f"above {low:g}"
    else:
        wanted = f"from {low:g} to {high:g}" if ends else f"above {low:g} and below {high:g}"
    hint = ""
    if high == 1 and isinstance(value, int | float) and 1 < value < 100:
        hint = f", such as {value / 100:g} for {value:g}%"
    raise InputError(f"{name} is {value!r}; give a number {wanted}{hint}.")
