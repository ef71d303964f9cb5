"""A space of configurations."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stopwise.data.arrays import Floats
from stopwise.data.errors import InputError, listed
from stopwise.data.fingerprint import fingerprint
from stopwise.data.jsonable import jsonable
from stopwise.spaces.config import Config
from stopwise.spaces.parameters import Float, Integer, Levels, Parameter, as_parameter

# Conditions on parameters, for ``when`` and ``forbidden``.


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
        return Clause(column, codes=tuple(map(parameter.code_of, values)))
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
    return parameter.code_of(value)


# A space of configurations.

Forbidden = Mapping[str, Any] | Callable[[Config], bool]

_MOST_REJECTIONS = 200_000
_PARTS_OF_A_FLOAT = 4


class Space:
    """Named parameters, some of them conditional, less the forbidden combinations.

    Parameters
    ----------
    parameters
        Each name's `Choice`, `Levels`, `Integer` or `Float`. As shorthand, a list is a choice,
        a `range` an integer and a ``(low, high)`` tuple a float. A parameter's ``when`` may name
        only those before it.
    forbidden
        Conditions, or functions of a configuration, that rule it out. A condition maps names to
        a value, a list or range of values, or ``{"min": ..., "max": ...}``, and holds when all
        its entries do.
    complexity
        What the complexity-weighted utility divides the error by: a function of a configuration
        that gives 1 or more, or the names of numeric parameters, for the product of their values
        over their lowest values.

    Examples
    --------
    >>> space = Space(
    ...     {"kind": ["sum", "logic"], "digits": Integer(1, 9, when={"kind": "sum"})},
    ...     forbidden=[{"digits": {"min": 8}}],
    ... )
    >>> {"kind": "sum", "digits": 3} in space, {"kind": "logic"} in space
    (True, True)
    >>> all(config.get("digits", 0) < 8 for config in space.sample(100, rng=0))
    True
    """

    def __init__(
        self,
        parameters: Mapping[str, Any],
        *,
        forbidden: Iterable[Forbidden] = (),
        complexity: Callable[[Config], float] | Sequence[str] | None = None,
    ) -> None:
        if not isinstance(parameters, Mapping) or not parameters:
            raise InputError("A space needs parameters. Map at least one name to its values.")
        self._parameters: dict[str, Parameter] = {}
        self._whens: list[tuple[Clause, ...]] = []
        for name, spec in parameters.items():
            self._declare(name, spec)
        self._banned: list[tuple[Clause, ...]] = []
        self._banned_by: list[Callable[[Config], bool]] = []
        for number, rule in enumerate(_as_list(forbidden), 1):
            self._forbid(number, rule)
        self.complexity_factors = (
            complexity if complexity is None or callable(complexity) else self._factors(complexity)
        )

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """Each parameter by name."""
        return MappingProxyType(self._parameters)

    def sample(self, count: int, *, rng: int | np.random.Generator | None = None) -> list[Config]:
        """Draw allowed configurations at random, each with a seed of its own.

        Parameters
        ----------
        count
            How many. The same values may come twice.
        rng
            A seed or a NumPy generator.
        """
        generator = np.random.default_rng(rng)
        points = self.sample_points(count, generator)
        return [Config(self.values_at(point), seed=new_seed(generator)) for point in points]

    def __contains__(self, config: object) -> bool:
        try:
            return isinstance(config, Mapping) and self.point_of(config) is not None
        except InputError:
            return False

    def __repr__(self) -> str:
        return f"<Space: {', '.join(self._parameters)}>"

    # The search's view, in which a configuration is a row of codes: a point.

    def sample_points(self, count: int, rng: np.random.Generator) -> Floats:
        found = np.empty((0, len(self._parameters)))
        tried = 0
        while len(found) < count:
            size = max(count, min(tried, 4096))
            points = self.from_unit(rng.random((size, len(self._parameters))))
            found = np.concatenate([found, points[self.allowed(points)]])
            tried += size
            if tried > _MOST_REJECTIONS and not len(found):
                raise InputError(
                    f"All of {tried:,} random configurations were forbidden. Forbid less, "
                    "or narrow the parameters to what is allowed."
                )
        return found[:count]

    def from_unit(self, unit: Floats) -> Floats:
        points = np.empty_like(unit)
        for column, parameter in enumerate(self._parameters.values()):
            points[:, column] = parameter.from_unit(unit[:, column])
            if when := self._whens[column]:
                points[~all_hold(when, points), column] = np.nan
        return points

    def to_unit(self, points: Floats) -> Floats:
        columns = zip(self._parameters.values(), points.T, strict=True)
        return np.column_stack([parameter.to_unit(codes) for parameter, codes in columns])

    def allowed(self, points: Floats) -> NDArray[np.bool_]:
        allowed = np.ones(len(points), dtype=bool)
        for clauses in self._banned:
            allowed &= ~all_hold(clauses, points)
        for rule in self._banned_by:
            for row in np.flatnonzero(allowed):
                allowed[row] = not called(rule, "A forbidden rule", self.values_at(points[row]))
        return allowed

    def values_at(self, point: Floats) -> dict[str, Any]:
        columns = zip(self._parameters.items(), point.tolist(), strict=True)
        return {name: p.value_of(code) for (name, p), code in columns if not math.isnan(code)}

    def point_of(self, values: Mapping[str, Any]) -> Floats:
        """Encode a configuration, or say why it is not one of this space."""
        if unknown := values.keys() - self._parameters.keys():
            raise InputError(f"{min(unknown, key=str)!r} is not a parameter of the space.")
        point = np.full((1, len(self._parameters)), np.nan)
        for column, (name, parameter) in enumerate(self._parameters.items()):
            active = all_hold(self._whens[column], point)[0]
            if active != (name in values):
                raise InputError(f"{name} is {'missing' if active else 'inactive here'}.")
            if active:
                point[0, column] = parameter.code_of(values[name])
        if not self.allowed(point)[0]:
            raise InputError("this combination is forbidden.")
        return point.ravel()

    def cells_of(self, points: Floats) -> list[bytes]:
        """Give one key to near-copies: points alike but for floats in the same quarter."""
        coarse = points + 0.0  # Also turns -0.0, which has other bytes, into 0.0.
        for column, parameter in enumerate(self._parameters.values()):
            if isinstance(parameter, Float):
                part = np.floor(parameter.to_unit(points[:, column]) * _PARTS_OF_A_FLOAT)
                coarse[:, column] = np.clip(part, 0, _PARTS_OF_A_FLOAT - 1) + 0.0
        coarse[np.isnan(coarse)] = np.inf
        keys = np.ascontiguousarray(coarse).view(f"V{coarse.itemsize * coarse.shape[1]}")
        cells: list[bytes] = keys.ravel().tolist()
        return cells

    def complexities(self, points: Floats) -> Floats:
        if not callable(self.complexity_factors):
            ratios = [points[:, column] / low for column, low in self.complexity_factors or ()]
            product: Floats = np.nanprod([np.ones(len(points)), *ratios], axis=0)
            return product
        found = [
            called(self.complexity_factors, "The complexity", self.values_at(p)) for p in points
        ]
        for point, value in zip(points, found, strict=True):
            if not (isinstance(value, int | float | np.number) and value >= 1):
                raise InputError(
                    f"The complexity of {self.values_at(point)} is {value!r:.40}. "
                    "Scale it so that the simplest configuration has 1."
                )
        return np.array(found, dtype=float)

    def size_of(self, values: Mapping[str, Any]) -> int | None:
        """Count a configuration's questions, where that is known."""
        return None

    def described(self) -> dict[str, Any]:
        return {name: {"kind": p.kind, **p.arguments()} for name, p in self._parameters.items()}

    def fingerprint(self) -> str:
        factors = None if callable(self.complexity_factors) else self.complexity_factors
        rules = jsonable([self._whens, self._banned, len(self._banned_by), factors])
        return fingerprint(list(self.described().items()), rules)

    def _declare(self, name: str, spec: object) -> None:
        if not isinstance(name, str) or not name:
            raise InputError(f"A parameter is named {name!r}. Name it with text.")
        try:
            parameter = as_parameter(spec)
            self._whens.append(clauses_of(parameter.when, self._parameters))
        except InputError as error:
            raise InputError(f"Parameter {name!r}: {error}") from None
        self._parameters[name] = parameter

    def _forbid(self, number: int, rule: Forbidden) -> None:
        if callable(rule):
            self._banned_by.append(rule)
            return
        try:
            if not isinstance(rule, Mapping) or not rule:
                raise InputError("map the names of parameters to the values to rule out.")
            self._banned.append(clauses_of(rule, self._parameters))
        except InputError as error:
            raise InputError(f"Forbidden combination {number}: {error}") from None

    def _factors(self, names: Sequence[str]) -> list[tuple[int, float]]:
        factors = []
        for name in _as_list(names):
            parameter = self._parameters.get(name) if isinstance(name, str) else None
            if not isinstance(parameter, Integer | Float) or parameter.low <= 0:
                raise InputError(
                    f"The complexity names {name!r}. Name integers or floats that start above 0."
                )
            factors.append((list(self._parameters).index(name), parameter.low))
        return factors


def as_space(space: Space | Mapping[str, Any]) -> Space:
    return space if isinstance(space, Space) else Space(space)


def new_seed(rng: np.random.Generator) -> int:
    """Draw a question's seed, small enough for any library and any JSON reader."""
    return int(rng.random() * 2**31)


def called(function: Callable[[Config], Any], name: str, values: Mapping[str, Any]) -> Any:
    """Call a user's function of a configuration, and say where it broke if it does."""
    try:
        return function(Config(values))
    except Exception as error:
        raise InputError(
            f"{name} raised {error!r:.200} on {dict(values)}. Fix it; note that "
            "a configuration has no key for an inactive parameter."
        ) from error


def _as_list(entries: Any) -> list[Any]:
    single = isinstance(entries, str | Mapping) or not isinstance(entries, Iterable)
    return [entries] if single else list(entries)
