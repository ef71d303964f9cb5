"""The items that a verb draws from, with their weights, scale and history."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from stopwise.data.declared import declared_weight, with_cluster_columns
from stopwise.data.embedder import Embedder, Hashed
from stopwise.data.errors import InputError, listed, warn
from stopwise.data.fingerprint import fingerprint
from stopwise.data.history import Examples, History, align, find_examples
from stopwise.data.items import ORIGINAL, Item, Items, item_label
from stopwise.data.matching import no_match
from stopwise.data.options import Over, TaskWeights, Weights
from stopwise.data.results import Results
from stopwise.data.scale import Scale

OVER = get_args(Over)

EQUAL = "equal"
"""Given as the weights, this makes every item count alike, whatever its task declares."""
OWN_WEIGHTS = "task's own weights"
"""The fingerprint of a run that follows the weights which its task declares."""

_TEXT_REMEDY = (
    "If the results lack their questions' text, add --history-items FILE (in Python, "
    "read_results(..., items=FILE)), where FILE has the text of the results' ids. The same "
    "questions are then matched by their text, and other questions can guide the run too."
)


class Pool:
    """Items with one wording each and positive weights that sum to one.

    Items of weight 0, and those that `keep` refuses, are left out. The tasks that so lose
    all their items are in `tasks_left_out`.
    """

    def __init__(
        self,
        items: Sequence[Item],
        *,
        history: Results | None = None,
        weights: Weights | None = None,
        task_weights: TaskWeights | None = None,
        score_range: Sequence[float] = (0, 1),
        lower_is_better: bool = False,
        embedder: Embedder | None = None,
        keep: Callable[[Item], bool] | None = None,
    ) -> None:
        if history is not None and not isinstance(history, Results):
            raise InputError("history is not a Results table. Read it with read_results.")
        if embedder is not None and not isinstance(embedder, Embedder):
            raise InputError(
                f"embedder is {embedder!r:.60}. Load it with stopwise.embeddings.load_embedder."
            )
        self.chosen_embedder = embedder
        self.scale = Scale.declared(score_range, lower_is_better)
        self.results, self.has_task_weights = history, task_weights is not None
        items = _one_wording(items if isinstance(items, Items) else Items(items))
        shares = _item_weights(items, weights)
        self._has_own_weights = weights is None and len(set(shares)) > 1
        if self._has_own_weights and _are_even_within_tasks(items, shares):
            self.has_task_weights = True
        if keep is not None:
            shares *= [keep(item) for item in items]
        shares = _shares(items, shares, task_weights)
        given_tasks = items.tasks
        if not shares.all():
            items = Items(
                (items[at] for at in np.flatnonzero(shares).tolist()), source=items.source
            )
        self.items = with_cluster_columns(items)
        self.tasks_left_out = sorted({*given_tasks} - {*items.tasks})
        self.weights: NDArray[np.float64] = shares[shares > 0]

    def __len__(self) -> int:
        return len(self.items)

    @cached_property
    def tasks(self) -> NDArray[np.intp]:
        """Each item's task, as an index into ``items.tasks``."""
        return task_index(self.items)

    @cached_property
    def positions(self) -> dict[tuple[str, str], int]:
        """Each item's index by (task, id)."""
        return {(item.task, item.id): at for at, item in enumerate(self.items)}

    @cached_property
    def history(self) -> History | None:
        """The past results on these items.

        Results that match no item are refused, unless their questions can serve as `examples`.
        """
        if self.results is None:
            return None
        history = align(self.results, self.items, self.scale)
        if history is None:
            if self.examples is None and self.embedder is not None:
                raise InputError(f"{no_match(self.results, self.items)} {_TEXT_REMEDY}")
            if self.examples is None:
                raise no_match(self.results, self.items)
            warn(
                f"{self.results.source}: no ids match those of {self.items.source}, so these "
                "results guide the run only through the wording of their questions."
            )
        return history

    @cached_property
    def covered(self) -> NDArray[np.bool_]:
        """Whether any past model has a score on each item."""
        if (history := self.history) is None:
            return np.zeros(len(self), dtype=bool)
        return history.fitted("covered", lambda: np.asarray(~np.isnan(history.scores).all(axis=0)))

    @cached_property
    def embedder(self) -> Embedder | None:
        """What embeds the items, or None if most have no text and no embedder was chosen."""
        embedder = self.chosen_embedder or Hashed()
        lacking = [item for item in self.items if not embedder.covers(item)]
        if len(lacking) <= (len(self) / 2 if embedder.reads_text else 0):
            return embedder
        if self.chosen_embedder is not None:
            embedder.embed_items(lacking)  # This raises the embedder's own account of the lack.
        return None

    @cached_property
    def examples(self) -> Examples | None:
        """The history's questions, on any benchmark, from which text can be learnt."""
        if self.results is None or self.embedder is None:
            return None
        return find_examples(self.results, self.items, self.embedder, self.scale)

    @property
    def fingerprints(self) -> dict[str, str]:
        """Digests of what a run must find unchanged in order to resume."""
        digests = {"items": self.items.fingerprint, "weights": fingerprint(self.weights.tobytes())}
        if self._has_own_weights:
            digests[OWN_WEIGHTS] = digests["weights"]
        if self.results is not None and (past := align(self.results, self.items, self.scale)):
            digests["history"] = past.fingerprint
        return digests


def _one_wording(items: Items) -> Items:
    if all(item.variant is None for item in items):
        return items
    wordings = Counter((item.task, item.id) for item in items)
    kept = [i for i in items if wordings[i.task, i.id] == 1 or i.variant in (ORIGINAL, None)]
    if len(kept) != len(wordings) or len({(i.task, i.id) for i in kept}) != len(kept):
        raise InputError(
            f"{items.source}: items have several phrasings and no single {ORIGINAL!r} one. "
            "Use ability for the mean over phrasings, or keep one row for each item."
        )
    return Items(kept, source=items.source)


def task_index(items: Items) -> NDArray[np.intp]:
    """Return each item's task, as an index into ``items.tasks``."""
    index = {task: at for at, task in enumerate(items.tasks)}
    return np.array([index[item.task] for item in items], dtype=np.intp)


def _shares(
    items: Items, shares: NDArray[np.float64], task_weights: TaskWeights | None
) -> NDArray[np.float64]:
    if task_weights is not None:
        tasks = task_index(items)
        totals = np.bincount(tasks, shares)
        wanted = _task_weights(items, task_weights)
        if empty := [items.tasks[at] for at in np.flatnonzero((totals == 0) & (wanted > 0))]:
            raise InputError(f"No item of {listed(empty)} can be used. Give that task weight 0.")
        shares = shares * (wanted / np.where(totals > 0, totals, 1))[tasks]
    if not 0 < shares.sum() < math.inf:
        raise InputError("The weights must have a positive, finite sum.")
    return shares / float(shares.sum())


def _are_even_within_tasks(items: Items, weights: NDArray[np.float64]) -> bool:
    return len({*zip(task_index(items), weights, strict=True)}) == len(items.tasks)


def _item_weights(items: Items, weights: Weights | None) -> NDArray[np.float64]:
    if weights is None:
        return np.array([declared_weight(item) for item in items])
    if isinstance(weights, str) and weights == EQUAL:
        return np.ones(len(items))
    values: Sequence[object]
    if isinstance(weights, str):
        values = [item.fields.get(weights) for item in items]
    elif isinstance(weights, Mapping):
        values = [weights.get((item.task, item.id), weights.get(item.id)) for item in items]
    elif len(values := list(weights)) != len(items):
        raise InputError(f"There are {len(values)} weights for {len(items)} items. Give one each.")
    column = f" in column {weights!r}" if isinstance(weights, str) else ""
    return np.array(
        [
            _weight(value, f"{items.source}: item {item_label(item.task, item.id)!r}{column}")
            for item, value in zip(items, values, strict=True)
        ]
    )


def _task_weights(items: Items, task_weights: TaskWeights) -> NDArray[np.float64]:
    if task_weights == "equal":
        return np.ones(len(items.tasks))
    if not isinstance(task_weights, Mapping) or not task_weights.keys() <= set(items.tasks):
        raise InputError(
            f"task_weights is {task_weights!r}; give 'equal', or a weight for each of "
            f"{listed(items.tasks, most=30)}."
        )
    return np.array([_weight(task_weights.get(task), f"The task {task!r}") for task in items.tasks])


def _weight(value: Any, owner: str) -> float:
    try:
        weight = float(value)
    except (TypeError, ValueError):
        weight = math.nan
    if not 0 <= weight < math.inf:
        found = "no weight" if value is None else f"the weight {value!r}"
        raise InputError(f"{owner} has {found}. Give it a number, 0 or more.")
    return weight
