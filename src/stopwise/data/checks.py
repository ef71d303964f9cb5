"""Checks on options, worded alike for every verb."""

import math
import os
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path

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


def check_switch(name: str, value: object) -> bool:
    """Return `value` as true or false. Words are refused, since "no" would count as true."""
    if value not in (True, False):
        raise InputError(f"{name} is {value!r:.60}; give True or False.")
    return bool(value)


def check_path(name: str, value: object) -> Path:
    """Return `value` as a path."""
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} is a {type(value).__name__}; give a path.")
    return Path(value)


def check_options(verb: str, given: Iterable[str], known: type) -> None:
    """Refuse keywords that the typed dictionary `known` lacks, as Python would."""
    if unknown := set(given) - known.__annotations__.keys():
        hint = ". The seed is rng" if min(unknown) == "seed" else ""
        raise TypeError(f"{verb} has no option {min(unknown)!r}{hint}")
