"""What the user has said about how to read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stopwise.data.errors import check_choice
from stopwise.formats.columns import USUAL_NAMES


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `read_results` and `read_items`, which describe them.

    `is_shared`: the metrics and merges may be meant for another input of the same command.
    `knows_direction`: the run takes lower for better where a log does, so no warning is due.
    `as_begun`: a stored run is read as when it began, and its fingerprints vouch for the reading.
    `as_trials`: a long table's rows are single trials, which keep their tokens and cost.
    `with_first_metrics`: journals are read as before they had the metrics of failed calls and of
    each attempt, for a run that began then.
    """

    metrics: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)
    models: tuple[str, ...] = ()
    split: str = "test"
    sheet: str | None = None
    items: tuple[Any, ...] = ()
    merges: tuple[str, ...] = ()
    is_shared: bool = False
    knows_direction: bool = False
    as_begun: bool = False
    as_trials: bool = False
    with_first_metrics: bool = False

    @classmethod
    def of(
        cls,
        *,
        metric: str | Sequence[str] | None = None,
        columns: Mapping[str, str] | None = None,
        models: str | Sequence[str] | None = None,
        split: str = "test",
        sheet: str | None = None,
        items: Any = None,
        merge: str | Sequence[str] | None = None,
    ) -> "Options":
        # Items call it an id, and results call it the item.
        named = {"item" if role == "id" else role: name for role, name in (columns or {}).items()}
        for role in named:
            check_choice("The role of a column", role, USUAL_NAMES)
        are_paths = isinstance(items, list | tuple) and all(map(is_path, items))
        return cls(
            metrics=as_names(metric),
            columns=named,
            models=as_names(models),
            merges=as_names(merge),
            split=split,
            sheet=sheet,
            items=() if items is None else tuple(items) if are_paths else (items,),
        )


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def as_names(names: str | Sequence[str] | None) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names or ())
