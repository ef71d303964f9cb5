"""Checks on the options that only `select` has."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from stopwise.data.errors import (
    InputError,
    check_between,
    check_choice,
    check_count,
    check_switch,
    listed,
)

_MOST_CANDIDATES = 1000
_MOST_DUELS = 20_000


def check_number(count: int) -> None:
    if not 2 <= count <= _MOST_CANDIDATES:
        raise InputError(
            f"select takes from 2 to {_MOST_CANDIDATES:,} candidates, and was given {count:,}."
            + (" Repeat --model, or use certify to measure one model." if count < 2 else "")
        )


def check_names(candidates: Iterable[str]) -> tuple[str, ...]:
    names = (candidates,) if isinstance(candidates, str) else tuple(candidates)
    check_number(len(names))
    for name in names:
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"A candidate's name is {name!r:.60}; give some text.")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"Several candidates are named {listed(twice)}. Give each its own name, as in "
            "--model NAME=MODEL."
        )
    return names


def check_top(top: int, count: int, *, cheapest: bool) -> int:
    if check_count("top", top) >= count:
        raise InputError(f"top is {top}, which leaves none of the {count} candidates out.")
    if check_switch("cheapest", cheapest) and top > 1:
        raise InputError("cheapest picks one candidate. Leave out either top or cheapest.")
    if top * (count - top) > _MOST_DUELS:
        raise InputError(
            f"The top {top} of {count} takes more than {_MOST_DUELS:,} comparisons. Ask for fewer."
        )
    return top


def check_reference(reference: str | None, names: Sequence[str], *, cheapest: bool) -> str | None:
    if reference is None:
        return None
    if not cheapest:
        raise InputError(
            "A reference serves only to find the cheapest candidate that is nearly as good. "
            "Add cheapest=True, or --cheapest."
        )
    check_choice("reference, which is a candidate's name,", reference, names)
    return reference


def check_costs(
    costs: Mapping[str, float] | None,
    names: Sequence[str],
    recorded: Collection[str],
    *,
    cheapest: bool,
) -> list[float] | None:
    """Return the costs in the candidates' order, or None if they are not given."""
    if costs is None:
        if cheapest and recorded:
            raise InputError(
                f"Recorded candidates ({listed(recorded)}) make no calls that could report a cost. "
                "Give every candidate's: costs={NAME: COST}, or --cost NAME=COST."
            )
        return None
    if not cheapest:
        raise InputError("Costs serve only to find the cheapest. Add cheapest=True, or --cheapest.")
    if not isinstance(costs, Mapping):
        raise InputError(f"costs is {costs!r:.60}; give a mapping from each name to its cost.")
    for name in costs:
        check_choice("a name in costs", name, names)
    if lacking := [name for name in names if name not in costs]:
        raise InputError(
            f"No cost is given for {listed(lacking)}. Give one for every candidate, or for none "
            "to use those that the calls report."
        )
    return [check_between(f"The cost of {name!r}", costs[name], 0, ends=True) for name in names]
