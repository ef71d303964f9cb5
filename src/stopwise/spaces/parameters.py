"""The kinds of parameter.

Inside the search a value is held as a *code*, a float: the position of a choice or a level, or
the number itself. NaN is the code of an inactive parameter.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Set
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from stopwise.data.arrays import Floats
from stopwise.data.errors import InputError, listed

When = Mapping[str, Any]

_LARGEST_EXACT_INTEGER = 2**52


class Parameter(ABC):
    """One dimension of a space, which exists only `when` earlier parameters have given values."""

    kind: ClassVar[str]
    ordered: ClassVar[bool] = True

    def __init__(self, when: When | None) -> None:
        if when is not None and not isinstance(when, Mapping):
            raise InputError(f"when is {when!r:.60}; map the names of parameters to their values.")
        self.when = dict(when or {})

    @property
    @abstractmethod
    def count(self) -> float:
        """How many values there are."""

    @abstractmethod
    def from_unit(self, unit: Floats) -> Floats:
        """Turn positions in [0, 1] into codes. Uniform positions give the sampling law."""

    @abstractmethod
    def to_unit(self, codes: Floats) -> Floats:
        """Turn codes into positions that `_from_unit` turns back."""

    @abstractmethod
    def value_of(self, code: float) -> Any: ...

    @abstractmethod
    def code_of(self, value: Any) -> float: ...

    @abstractmethod
    def arguments(self) -> dict[str, Any]: ...

    def __repr__(self) -> str:
        arguments = self.arguments() | ({"when": self.when} if self.when else {})
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in arguments.items())})"


class _Listed(Parameter):
    def __init__(self, values: Iterable[Any], *, when: When | None = None) -> None:
        super().__init__(when)
        # A set of strings changes order between processes, which a resumed run would not survive.
        if isinstance(values, str | Mapping | Set) or not isinstance(values, Iterable):
            raise InputError(f"values is {values!r:.60}; give a list.")
        self.values = tuple(v.item() if isinstance(v, np.generic) else v for v in values)
        if not self.values:
            raise InputError("values is empty; give at least one.")
        for value in self.values:
            if not _is_plain(value):
                raise InputError(
                    f"the value {value!r:.60} cannot be kept in a journal; give text, finite "
                    "numbers, true, false or None, and look richer things up in the generator."
                )
        self._codes = {value: float(at) for at, value in enumerate(self.values)}
        if len(self._codes) < len(self.values):
            raise InputError(f"the values {listed(self.values)} repeat; give each once.")

    @property
    def count(self) -> int:
        return len(self.values)

    def from_unit(self, unit: Floats) -> Floats:
        return np.minimum(np.floor(unit * self.count), self.count - 1)

    def to_unit(self, codes: Floats) -> Floats:
        return (codes + 0.5) / self.count

    def value_of(self, code: float) -> Any:
        return self.values[int(code)]

    def code_of(self, value: Any) -> float:
        if not _is_plain(value) or value not in self._codes:
            raise InputError(f"{value!r:.60} is not one of {listed(self.values, most=20)}.")
        return self._codes[value]

    def arguments(self) -> dict[str, Any]:
        return {"values": list(self.values)}


class Choice(_Listed):
    """One of several values that have no order, such as ``Choice(["sums", "logic"])``.

    Parameters
    ----------
    values
        Text, finite numbers, True, False or None, each once.
    when
        A condition on earlier parameters. Where it does not hold, a configuration lacks this key.
    """

    kind = "choice"
    ordered = False


class Levels(_Listed):
    """One of several values in order, such as ``Levels(["short", "medium", "long"])``.

    Parameters
    ----------
    values
        Text, finite numbers, True, False or None, each once.
    when
        A condition on earlier parameters. Where it does not hold, a configuration lacks this key.
    """

    kind = "levels"


class _Number(Parameter):
    _half_step: ClassVar[float]

    def __init__(self, low: float, high: float, log: bool, when: When | None) -> None:
        super().__init__(when)
        if not isinstance(log, bool):
            raise InputError(f"log is {log!r}; give true or false.")
        if log and low <= 0:
            raise InputError(f"low is {low!r}; a logarithmic range must start above 0.")
        self.low, self.high, self.log = low, high, log
        ends = np.array([low - self._half_step, high + self._half_step])
        self._start, self._end = np.log(ends) if log else ends

    def from_unit(self, unit: Floats) -> Floats:
        scaled = self._start + unit * (self._end - self._start)
        codes: Floats = np.exp(scaled) if self.log else scaled
        return np.clip(np.round(codes) if self._half_step else codes, self.low, self.high)

    def to_unit(self, codes: Floats) -> Floats:
        scaled = np.log(codes) if self.log else codes
        unit: Floats = (scaled - self._start) / (self._end - self._start)
        return unit

    def code_of(self, value: Any) -> float:
        if not _is_number(value) or not self.low <= value <= self.high:
            raise InputError(f"{value!r:.60} is not a number from {self.low} to {self.high}.")
        if self._half_step and value != int(value):
            raise InputError(f"{value!r} is not a whole number.")
        return float(value)

    def arguments(self) -> dict[str, Any]:
        return {"low": self.low, "high": self.high, "log": self.log}


class Integer(_Number):
    """A whole number in a range.

    Parameters
    ----------
    low, high
        The ends, which are both included.
    log
        Draw on a logarithmic scale, so that small numbers come more often. `low` must be above 0.
    when
        A condition on earlier parameters. Where it does not hold, a configuration lacks this key.
    """

    kind = "integer"
    _half_step = 0.5

    def __init__(self, low: int, high: int, *, log: bool = False, when: When | None = None) -> None:
        whole = all(_is_number(end) and isinstance(end, Integral) for end in (low, high))
        if not (whole and -_LARGEST_EXACT_INTEGER < low <= high < _LARGEST_EXACT_INTEGER):
            raise InputError(
                f"the range is {low!r} to {high!r}; give two whole numbers, low first."
            )
        super().__init__(int(low), int(high), log, when)

    @property
    def count(self) -> float:
        return self.high - self.low + 1

    def value_of(self, code: float) -> int:
        return int(code)


class Float(_Number):
    """A real number in a range.

    Parameters
    ----------
    low, high
        The ends.
    log
        Draw its logarithm uniformly. `low` must be above 0.
    when
        A condition on earlier parameters. Where it does not hold, a configuration lacks this key.
    """

    kind = "float"
    _half_step = 0.0

    def __init__(
        self, low: float, high: float, *, log: bool = False, when: When | None = None
    ) -> None:
        if not (_is_number(low) and _is_number(high) and 0 < high - low < math.inf):
            raise InputError(
                f"the range is {low!r} to {high!r}; give two different finite numbers, low first."
            )
        super().__init__(float(low), float(high), log, when)

    @property
    def count(self) -> float:
        return math.inf

    def value_of(self, code: float) -> float:
        return float(code)


def as_parameter(spec: object) -> Parameter:
    """Read the shorthand: a list of choices, a range of integers or a pair of floats."""
    if isinstance(spec, Parameter):
        return spec
    if isinstance(spec, list):
        return Choice(spec)
    if isinstance(spec, range) and spec:
        return Integer(spec[0], spec[-1]) if spec.step == 1 else Levels(spec)
    if isinstance(spec, tuple) and len(spec) == 2 and all(map(_is_number, spec)):
        return Float(*spec)
    raise InputError(
        f"{spec!r:.60} is not a parameter. Give a list of choices, a range that is not empty, "
        "a (low, high) tuple of numbers, or a Choice, Levels, Integer or Float."
    )


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _is_plain(value: object) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or isinstance(value, str | int)
