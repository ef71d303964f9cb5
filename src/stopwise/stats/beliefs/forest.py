"""A forest that predicts a mean in [0, 1], renewed one tree at a time at a bounded cost.

Trees suit a space of configurations: they need no smoothness, pass over parameters that do not
matter, and treat "inactive" as one more value.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stopwise.data.arrays import Floats, Indices

_INACTIVE = -1.0


@dataclass(frozen=True)
class ForestParameters:
    trees: int = 8
    most_rows: int = 600
    """The most rows that one tree is grown on."""
    newest_rows: int = 100
    """Those that every new tree sees."""
    most_weight: int = 150
    """The most draws that one row counts for."""
    least_gain: float = 2.5
    """The log-likelihood that a split must gain, so that a plateau stays one leaf."""


PARAMETERS = ForestParameters()


class _Tree:
    def __init__(
        self, rows: Floats, weights: Floats, means: Floats, choices: dict[int, int], seed: int
    ) -> None:
        from sklearn import config_context
        from sklearn.tree import DecisionTreeClassifier

        # Ordering a choice's values by their means lets one split part any number of them.
        self._orders = {
            column: _value_means(rows[:, column], count, means) for column, count in choices.items()
        }
        features = self._features(rows)
        halves = np.concatenate([weights * means, weights * (1 - means)])
        used = np.flatnonzero(halves > 0)
        model = DecisionTreeClassifier(
            criterion="entropy",
            max_features=0.7,
            min_impurity_decrease=PARAMETERS.least_gain / math.log(2) / weights.sum(),
            random_state=seed,
        )
        with config_context(skip_parameter_validation=True):
            model.fit(features[used % len(rows)], used < len(rows), halves[used], check_input=False)
        self._tree: Any = model.tree_
        leaves, size = self._tree.apply(features), self._tree.node_count
        hits, misses = (np.bincount(leaves, half, size) for half in halves.reshape(2, -1))
        self.log_odds = np.log((hits + 0.5) / (misses + 0.5))

    def leaves(self, rows: Floats) -> Indices:
        found: Indices = self._tree.apply(self._features(rows))
        return found

    def _features(self, rows: Floats) -> NDArray[np.float32]:
        features = rows.astype(np.float32, order="C")
        for column, order in self._orders.items():
            features[:, column] = order[_positions(rows[:, column], len(order) - 1)]
        return features


class Forest:
    """Classification trees over rows of positions in [0, 1], where NaN is an inactive column.

    `choices` gives the number of values of each column whose values have no order.
    """

    def __init__(self, choices: dict[int, int], rng: np.random.Generator) -> None:
        self._choices, self._rng = choices, rng
        self._trees: deque[_Tree] = deque(maxlen=PARAMETERS.trees)

    def __len__(self) -> int:
        return len(self._trees)

    def renew(self, rows: Floats, draws: Floats, totals: Floats) -> None:
        """Replace the oldest tree by one grown on a sample of the rows, which come oldest first."""
        seen = np.flatnonzero(draws)
        if not len(seen):
            return
        keys = self._rng.exponential(size=len(seen)) / np.minimum(draws[seen], 20)
        keys[-PARAMETERS.newest_rows :] = 0
        if len(seen) > PARAMETERS.most_rows:
            seen = seen[keys <= np.partition(keys, PARAMETERS.most_rows)[PARAMETERS.most_rows]]
        weights = np.minimum(draws[seen], PARAMETERS.most_weight)
        seed = int(self._rng.integers(2**31))
        means = totals[seen] / draws[seen]
        self._trees.append(_Tree(_filled(rows[seen]), weights, means, self._choices, seed))

    def leaves(self, rows: Floats) -> Indices:
        """Return the leaf of each row in each tree, trees first."""
        filled = _filled(rows)
        leaves = [tree.leaves(filled) for tree in self._trees]
        return np.array(leaves, dtype=np.intp).reshape(len(self), len(rows))

    def log_odds(self, leaves: Indices) -> Floats:
        """Predict the log-odds of the mean of the rows in these leaves."""
        total = np.zeros(leaves.shape[1])
        for tree, found in zip(self._trees, leaves, strict=True):
            total += tree.log_odds[found]
        return total / max(1, len(self))

    def smoothed_log_odds(self, rows: Floats, blur: float) -> Floats:
        """Predict from around each row, which favours the middle of a region over its edges."""
        filled, total = _filled(rows), np.zeros(len(rows))
        for tree in self._trees:
            shift = blur * self._rng.standard_normal(filled.shape[1:])
            shift[list(self._choices)] = 0
            leaves = tree.leaves(np.concatenate([filled + shift, filled - shift]))
            total += tree.log_odds[leaves].reshape(2, -1).mean(axis=0)
        return total / max(1, len(self))

    def company(self, leaves: Indices, others: Indices, weights: Floats) -> Floats:
        """Sum the weights of the `others` that share a row's leaf, on average over the trees."""
        total = np.zeros(leaves.shape[1])
        for tree, found, theirs in zip(self._trees, leaves, others, strict=True):
            total += np.bincount(theirs, weights, len(tree.log_odds))[found]
        return total / max(1, len(self))


def _filled(rows: Floats) -> Floats:
    return np.where(np.isnan(rows), _INACTIVE, rows)


def _positions(column: Floats, count: int) -> Indices:
    return np.where(column < 0, count, column * count).astype(np.intp)


def _value_means(column: Floats, count: int, means: Floats) -> Floats:
    positions = _positions(column, count)
    totals = np.bincount(positions, means, count + 1) + means.mean()
    shrunk: Floats = totals / (np.bincount(positions, minlength=count + 1) + 1)
    return shrunk
