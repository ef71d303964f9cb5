"""Which cells to run next."""

from collections.abc import Iterator

import numpy as np

from stopwise.analyses.predict.board import Board
from stopwise.analyses.predict.joint import variances
from stopwise.analyses.predict.result import NextCell
from stopwise.data.arrays import Floats

_NEGLIGIBLE = 1e-10


def worth_running(board: Board, covariance: Floats, most: int) -> Iterator[NextCell]:
    """Choose cells one by one, by the variance that finishing each removes for each call.

    Finishing a cell also informs the same model's other tasks, and each choice allows for those
    before it. What it would teach about other models is not counted.
    """
    unknown = ~board.measured
    covariance = covariance * unknown[:, :, None] * unknown[:, None, :]
    total = variances(covariance).sum()
    calls = board.sizes - board.counts
    for _ in range(most):
        own = variances(covariance)
        gain = (covariance**2).sum(axis=2) / np.where(own > _NEGLIGIBLE, own, np.inf)
        if not gain.any():
            return
        model, task = np.unravel_index(np.argmax(gain / np.maximum(calls, 1)), gain.shape)
        yield NextCell(
            model=board.models[model],
            task=board.tasks[task],
            calls=int(calls[model, task]),
            variance_removed=float(gain[model, task] / total),
        )
        column = covariance[model, task]
        covariance[model] -= np.outer(column, column) / column[task]
