"""Conditions on parameters, for ``when`` and ``forbidden``."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stopwise.data.arrays import Floats
from stopwise.data.errors import InputError, listed
from stopwise.spaces.parameters import Levels, Parameter


@dataclass(frozen=True)
class Clause:
    """A column's code is one of `codes` or, if there are none, from `low` to `high`."""

    column: int
    codes: tuple[float, ...] = ()
    low: float = -math.inf
    high: float = math.inf

    def holds(self, points: Floats) -> NDArray[np.bool_]:
        """Test each row. A clause on an inactive parameter does not hold."""
        codes = points[:, self.column]
        if self.codes:
            return np.isin(codes, self.codes)
        return (codes >= self.low) & (codes <= self.high)


def all_hold(clauses: tuple[Clause, ...], points: Floats) -> NDArray[np.bool_]:
    holds = np.ones(len(points), dtype=bool)
    for clause in clauses:
        holds &= clause.holds(points)
    return holds


def clauses_of(
    condition: Mapping[str, Any], parameters: Mapping[str, Parameter]
) -> tuple[Clause, ...]:
    """Read a mapping from names to a value, a list or range of values, or a min and a max."""
    names = list(parameters)
    clauses = []
    for name, wanted in condition.items():
        if name not in parameters:
            known = f"one of {listed(names, most=20)}" if names else "one"
            raise InputError(f"{name!r} is not a parameter declared before this; name {known}.")
        try:
            clauses.append(_clause(names.index(name), parameters[name], wanted))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    return tuple(clauses)


def _clause(column: int, parameter: Parameter, wanted: Any) -> Clause:
    if isinstance(wanted, tuple) and len(wanted) == 2:
        wanted = {"min": wanted[0], "max": wanted[1]}
    if not isinstance(wanted, Mapping):
        values = wanted if isinstance(wanted, list | range) else [wanted]
        if not values:
            raise InputError("the list is empty; give at least one value.")
        return Clause(column, codes=tuple(map(parameter._code, values)))
    if not parameter.ordered:
        raise InputError("choices have no order; give a list of values, or make them levels.")
    if not wanted or wanted.keys() - {"min", "max"}:
        raise InputError(f"{dict(wanted)!r:.60} is not a range; give min, max or both.")
    ends = {end: _end(parameter, value) for end, value in wanted.items()}
    clause = Clause(column, low=ends.get("min", -math.inf), high=ends.get("max", math.inf))
    if clause.low > clause.high:
        raise InputError("min is above max; swap them.")
    return clause


def _end(parameter: Parameter, value: Any) -> float:
    if isinstance(value, Real) and not isinstance(parameter, Levels) and not math.isnan(value):
        return float(value)
    return parameter._code(value)
