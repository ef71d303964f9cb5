"""Errors and warnings that are the user's to act on."""

import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice


class StopwiseError(Exception):
    """A problem whose message names the cause and the remedy. It stops a run at once."""


class InputError(StopwiseError, ValueError):
    """A file, table or option that cannot be used as given."""


class StopwiseWarning(UserWarning):
    """Something that may change how a result should be read."""


def warn(message: str) -> None:
    """Issue a `StopwiseWarning`."""
    warnings.warn(message, StopwiseWarning, stacklevel=2)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into the command that installs `extra`."""
    try:
        yield
    except ImportError as error:
        raise StopwiseError(
            f"This needs the '{extra}' extra ({error}). "
            f'In a clone of stopwise, run: pip install ".[{extra}]"'
        ) from error


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse an option that is not one of `choices`."""
    if value not in choices:
        raise InputError(f"{name} is {value!r}; choose one of {listed(choices, most=20)}.")


def listed(values: Iterable[object], *, most: int = 5) -> str:
    """Quote the first few values for a message."""
    first = list(islice(values, most + 1))
    return ", ".join(map(repr, first[:most])) + (", ..." if len(first) > most else "")
