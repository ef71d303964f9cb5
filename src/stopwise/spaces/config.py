"""One point of a space."""

from collections.abc import Iterator, Mapping
from typing import Any


class Config(Mapping[str, Any]):
    """The values of a space's active parameters, with the seed of one question.

    Parameters
    ----------
    values
        Each active parameter's value, by name. The configuration is a mapping of these.
    seed
        A whole number below 2³¹, drawn afresh for each call. Make the question from it. It is
        not one of the keys, and configurations that differ only in it are equal.

    Examples
    --------
    >>> config = Config({"depth": 3}, seed=7)
    >>> config["depth"], config.seed, dict(config)
    (3, 7, {'depth': 3})
    """

    __slots__ = ("_values", "seed")

    def __init__(self, values: Mapping[str, Any], *, seed: int = 0) -> None:
        self._values = dict(values)
        self.seed = seed

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(frozenset(self._values.items()))

    def __repr__(self) -> str:
        return f"Config({self._values!r}, seed={self.seed})"


def config_label(values: Mapping[str, Any]) -> str:
    """Name a configuration in a message or a table."""
    return ", ".join(f"{name}={shown(value)}" for name, value in values.items())


def shown(value: Any) -> str:
    """Write a parameter's value briefly."""
    return f"{value:.4g}" if isinstance(value, float) else str(value)
