"""What is taken to be independent when items stand for a population."""

import math
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import groupby
from os.path import commonprefix
from typing import NamedTuple

import numpy as np

from stopwise.data.arrays import Floats, Indices
from stopwise.data.declared import declared_cluster
from stopwise.data.errors import InputError, check_choice, listed, warn
from stopwise.data.items import Item, Items, item_label
from stopwise.data.options import Over
from stopwise.data.pool import OVER, Pool

# Finding the groups in which items come, when nobody has named them.

INDEPENDENT = "none"
"""Given in place of a cluster column, this declares that the items are independent."""
DECLARE_INDEPENDENT = f"--cluster {INDEPENDENT} (cluster={INDEPENDENT!r})"

_SHARED_SOURCE = re.compile(
    r"(passage|context|article|story|paragraph|doc(ument)?|repo(sitory)?|conversation|dialogue"
    r"|image|table|db|title|cluster)([_ -]?(id|idx|index|no|number|name|path|text|url))?"
    r"|(group|source|scenario|scene|episode|session|thread|video|audio)[_ -]?(id|idx|index)",
    re.IGNORECASE,
)
_PASSAGE_LENGTH = 200
_QUOTED_LENGTH = 60
_SHARE_WITH_AN_INSTRUCTION = 0.9
_FEWEST_CLUSTERS = 10
_LARGEST_SHARE = 0.2
"""Of the items in one cluster. With more, they count for under five independent scores."""
_LEAST_SIZE = 1.25
"""Of the average item's group. It bounds the factor by which clusters can raise a variance."""


class Grouping(NamedTuple):
    """Items that share the `values` of a column, or with no `column`, their opening words.

    It `is_clear` if the column names or holds a source, for every item, and has enough values of
    like sizes to stand for a population.
    """

    column: str | None
    values: Sequence[str]
    is_clear: bool

    @property
    def finding(self) -> str:
        items, groups = len(self.values), len({*self.values} - {""})
        if self.column is None:
            ((opening, count),) = Counter(filter(None, self.values)).most_common(1)
            return (
                f"The {items:,} questions have only {groups:,} different beginnings ({count:,} "
                f"share {opening[:_QUOTED_LENGTH] + '...'!r})"
            )
        largest = _largest_share(self.values)
        uneven = f", of which one has {largest:.0%} of them" if largest > _LARGEST_SHARE else ""
        return f"The {items:,} items share {groups:,} values of {self.column!r}{uneven}"

    @property
    def remedy(self) -> str:
        if self.column is None:
            return (
                f"If that is only an instruction, add {DECLARE_INDEPENDENT}. If they come in "
                "groups, name each item's group in a column, and give that as --cluster (cluster=)."
            )
        if _largest_share(self.values) > _LARGEST_SHARE:
            return (
                "As clusters they would prove next to nothing. If the items are independent, give "
                f"{DECLARE_INDEPENDENT}."
            )
        option = f"--cluster {shlex.quote(self.column)} (cluster={self.column!r})"
        step = "give" if all(self.values) else "fill in its gaps and give"
        return (
            f"If they come in groups, {step} {option}. If they are independent, give "
            f"{DECLARE_INDEPENDENT}."
        )

    def contains(self, other: "Grouping") -> bool:
        return len({*zip(self.values, other.values, strict=True)}) == len({*other.values})


def find_grouping(items: Items, ignored: frozenset[str] = frozenset()) -> Grouping | None:
    """Return the clusters that a task declares, or else what looks most like the items' clusters.

    Of nested ones, that is the largest.
    """
    if key := declared_cluster(items):
        values = [_as_text(item.fields.get(key)) for item in items]
        if len({*values}) < len(values):
            return Grouping(key, values, is_clear=True)
    found = []
    for column in sorted({column for item in items for column in item.fields} - ignored):
        values = [_as_text(item.fields.get(column)) for item in items]
        is_source = bool(_SHARED_SOURCE.fullmatch(column))
        if _look_clustered(values, items, is_source=is_source):
            is_clear = (is_source or _are_long(values)) and len({*values}) >= _FEWEST_CLUSTERS
            is_clear = is_clear and all(values) and _largest_share(values) <= _LARGEST_SHARE
            found.append((not is_source, Grouping(column, values, is_clear)))
    if not found:
        openings = _openings(items)
        is_shared = _look_clustered(openings, items, is_source=False)
        return Grouping(None, openings, is_clear=False) if is_shared else None
    # A column that is merely sorted yields to one that names or holds a source.
    groupings = [g for is_guess, g in found if g.is_clear or not is_guess] or [g for _, g in found]
    widest = min(groupings, key=lambda grouping: len({*grouping.values}))
    return widest._replace(is_clear=widest.is_clear and all(map(widest.contains, groupings)))


def _largest_share(values: Sequence[str]) -> float:
    return max(Counter(filter(None, values)).values()) / len(values)


def _openings(items: Items) -> list[str]:
    """Return how each question begins after its task's instruction, which tells none apart."""
    by_task = defaultdict(list)
    for item in items:
        by_task[item.task].append(item.text or "")
    instructions = {task: _instruction(texts) for task, texts in by_task.items()}
    openings = []
    for item in items:
        text = item.text or ""
        start = len(_shared_start(text, instructions[item.task]))
        openings.append(text[start : start + _PASSAGE_LENGTH])
    return openings


def _instruction(texts: Sequence[str]) -> str:
    """Return the longest opening that nearly all the texts share."""
    ordered, sharing = sorted(texts), math.ceil(_SHARE_WITH_AN_INSTRUCTION * len(texts))
    # In sorted order, what two texts share is shared by all between them.
    return max(map(_shared_start, ordered, ordered[sharing - 1 :]), key=len)


def _shared_start(one: str, other: str) -> str:
    if one.startswith(other):
        return other
    return commonprefix([one, other])  # noqa: RUF071 - these are texts, not paths


def _as_text(value: object) -> str:
    return "" if value is None else str(value)


def _look_clustered(values: Sequence[str], items: Items, *, is_source: bool) -> bool:
    given = [value for value in values if value]
    sizes = Counter(given).values()
    pairs = sum(size * (size - 1) for size in sizes)
    if len(sizes) <= len(items.tasks) or 1 + pairs / len(values) < _LEAST_SIZE:
        return False
    if is_source or len(sizes) < _FEWEST_CLUSTERS:
        return is_source
    return _are_long(given) or sum(1 for _ in groupby(given)) == len(sizes)


def _are_long(values: Sequence[str]) -> bool:
    """Whether the values that several items share are as long as passages."""
    shared = [len(value) for value, size in Counter(values).items() if size > 1]
    return bool(np.median(shared) >= _PASSAGE_LENGTH)


# What is taken to be independent when items stand for a population.

_THESE_ITEMS = (
    "For a result about these items alone, give --over run (over='run') or, if every model is "
    "live, --over reruns."
)


class Population(NamedTuple):
    """Each item's unit and stratum.

    A unit is a cluster or a single item. Each stratum has a fixed share of the mean, and its
    units, with their weights, are an independent sample.
    """

    units: Indices
    strata: Indices

    @classmethod
    def of(cls, pool: Pool, cluster: str | None = None) -> "Population":
        """Take units from the column `cluster`. Tasks are strata if their shares were given."""
        strata = pool.tasks if pool.has_task_weights else np.zeros(len(pool), dtype=np.intp)
        if cluster is None:
            return cls(np.arange(len(pool)), strata)
        units = _numbered([_cluster_of(item, cluster, pool.items) for item in pool.items])
        if np.unique(np.column_stack([units, strata]), axis=0).shape[0] > units.max() + 1:
            raise InputError(
                f"{pool.items.source}: a value of {cluster!r} occurs in several tasks, so the "
                "tasks are not separate samples. Leave out task_weights, or give each task's "
                f"clusters names of their own. For independent items, give {DECLARE_INDEPENDENT}."
            )
        return cls(units, strata)

    def part(self, positions: Indices) -> "Population":
        """Return one task's population. Its units keep their numbers."""
        return Population(self.units[positions], np.zeros(len(positions), dtype=np.intp))

    @property
    def unit_strata(self) -> Indices | None:
        """Each unit's stratum, or None if there is only one."""
        firsts = np.unique(self.units, return_index=True)[1]
        return self.strata[firsts] if self.strata.any() else None

    def unit_means(self, weights: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Return each unit's mean score and its weight."""
        totals = np.bincount(self.units, weights).astype(float)
        present = totals > 0
        return np.bincount(self.units, weights * scores)[present] / totals[present], totals[present]

    def influence(self, weights: Floats) -> Floats:
        """Return the most that each unit could move the mean: its stratum's largest weight."""
        totals = np.bincount(self.units, weights)
        heaviest = np.zeros(self.strata.max() + 1)
        np.maximum.at(heaviest, self.strata, totals[self.units])
        return np.asarray(heaviest[self.strata[np.unique(self.units, return_index=True)[1]]])

    def worth(self, weights: Floats) -> int:
        """Count the independent scores of equal weight that would prove about as much."""
        return round(1 / float(np.bincount(self.units, weights) @ self.influence(weights)))


class StoredCluster(str):
    """The cluster column of a stored run, or `INDEPENDENT`. Such a run goes on as it began."""


class UnnamedCluster(NamedTuple):
    """No cluster column was given. Those that hold the models' `responses` cannot be it."""

    responses: frozenset[str] = frozenset()


def is_plain_sample(pool: Pool) -> bool:
    """Say whether the items weigh the same and show no sign of clusters."""
    return bool(np.ptp(pool.weights) < 1e-12 * pool.weights[0]) and not find_grouping(pool.items)


def stand_for(
    pool: Pool, over: Over | None, cluster: str | UnnamedCluster | None
) -> tuple[Over, str | None, Population]:
    """Settle which mean is meant, the cluster column if any, and what is independent.

    Clusters matter only to a population, so naming them implies one. A population for which the
    level is known to fail is refused.
    """
    over = "reruns" if over is None else over
    check_choice("over", over, OVER)
    responses: frozenset[str] = frozenset()
    if isinstance(cluster, UnnamedCluster):
        responses, cluster = cluster.responses, None
    column = None if cluster in (None, INDEPENDENT) else str(cluster)
    if column is None and over != "population":
        return over, None, Population.of(pool)
    is_stored, faults = isinstance(cluster, StoredCluster), []
    is_declared = column is not None or (cluster == INDEPENDENT and not is_stored)
    if not is_declared and (grouping := find_grouping(pool.items, responses)):
        if grouping.is_clear and not is_stored:
            column = grouping.column
            warn(
                f"{grouping.finding}, so each is taken as one cluster, as with --cluster "
                f"{column}. If the items are independent, give {DECLARE_INDEPENDENT}."
            )
        else:
            faults.append(
                f"{grouping.finding}, so they may not be an independent sample of a population. "
                f"{grouping.remedy} {_THESE_ITEMS}"
            )
    population = Population.of(pool, column)
    if _has_small_strata(population, pool.weights):
        units = "items" if column is None else f"values of {column!r}"
        faults.append(
            f"The {len(pool.items.tasks):,} tasks have too few {units} each to show how their "
            "weights vary, which would bias a claim about their populations. Merge tasks, or "
            f"leave out --task-weights (task_weights=). {_THESE_ITEMS}"
        )
    for fault in faults:
        if not is_stored:
            raise InputError(f"{pool.items.source}: {fault}")
        warn(f"This run goes on as it began, but its confidence level may not hold. {fault}")
    return "population", column, population


def check_clusters_can_prove(pool: Pool, column: str, population: Population) -> None:
    """Refuse clusters that look like enough, though one of them outweighs the rest."""
    clusters, worth = int(population.units.max()) + 1, population.worth(pool.weights)
    if clusters >= _FEWEST_CLUSTERS and worth < 1 / _LARGEST_SHARE:
        raise InputError(
            f"{pool.items.source}: the {clusters:,} values of {column!r} are so unequal in weight "
            f"that they count for {worth} independent scores, which prove next to nothing of a "
            f"population. Leave out --cluster (cluster=). {_THESE_ITEMS}"
        )


def _has_small_strata(population: Population, weights: Floats) -> bool:
    """Whether the strata have too few units to show how heavy a unit of theirs can be.

    Where the heaviest of n units has no equal, another would outweigh it about once in n + 1.
    That biases each stratum's mean, and many strata do not average a bias away.
    """
    if (strata := population.unit_strata) is None:
        return False
    _, totals = population.unit_means(weights, weights)
    is_heaviest = np.isclose(totals, population.influence(weights), rtol=1e-9, atol=0)
    sizes, shares = np.bincount(strata), np.bincount(strata, totals)
    unseen = (np.bincount(strata, is_heaviest) == 1) @ (shares / (sizes + 1))
    return not is_heaviest.all() and bool(unseen > np.sqrt(shares**2 @ (1 / sizes)) / 2)


def _cluster_of(item: Item, column: str, items: Items) -> str:
    value = item.fields.get(column, item.task if column == "task" else None)
    if value is None or value == "":
        raise InputError(
            f"{items.source}: item {item_label(item.task, item.id)!r} has no value of "
            f"{column!r} to name its cluster. Give one to every item. Its columns are "
            f"{listed(item.fields) or 'only the question and the answer'}."
        )
    return str(value)


def _numbered(values: Sequence[Hashable]) -> Indices:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], dtype=np.intp)
