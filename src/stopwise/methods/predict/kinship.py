"""How alike models answer, and the Gaussian process over abilities that follows from it."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import polars as pl
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.special import softmax

from stopwise.data.answers.extraction import normalised, stated_answers
from stopwise.data.answers.reasoning import without_reasoning
from stopwise.data.arrays import Floats, Indices
from stopwise.methods.predict.board import PARAMETERS, Board
from stopwise.methods.predict.joint import Blocks, Normal, noisy_inverse

# How often a model's final answers are those that other models were given credit for.


def agreement(board: Board, family: Indices) -> Floats:
    """Return each model's standing by matched answers, in deviations, shrunk for its noise.

    A response counts if another family has a well-scored response to the same item. It gets the
    mean score of those families' responses with the same final answer, or 0, less their mean
    score on the item. Where that fails to predict the scores we know, as with essays, all are 0.
    """
    nothing = np.zeros(len(board.models))
    rows = _matched(board, family)
    checks = rows.drop_nulls("score").select("score", "matched").to_numpy()
    if len(checks) < PARAMETERS.least_checks or not np.ptp(checks, axis=0).all():
        return nothing
    if np.corrcoef(checks.T)[0, 1] < PARAMETERS.least_correlation:
        return nothing
    model, item = (rows[name].to_numpy() for name in ("model", "item"))
    task = board.task_of[item]
    lead = rows["matched"].to_numpy() - _ease(board, family, item, family[model])
    lead = lead - np.bincount(task, lead)[task] / np.bincount(task)[task]
    counts = np.bincount(model, minlength=len(nothing))
    means = np.bincount(model, lead, len(nothing)) / np.maximum(counts, 1)
    within = np.sum((lead - means[model]) ** 2) / max(len(lead) - np.count_nonzero(counts), 1)
    between = (counts @ means**2 - np.count_nonzero(counts) * within) / len(lead)
    if between <= 0:
        return nothing
    reliability = counts * between / np.maximum(counts * between + within, 1e-12)
    return np.asarray(reliability * means / np.sqrt(between))


def final_answer(response: str) -> str:
    """Return what a response marks as its answer, or else its last line."""
    # Without its quotes, a JSON field "answer" reads like a stated answer.
    ending = without_reasoning(response)[-PARAMETERS.ending :].replace('"', "").strip()
    stated = stated_answers(ending) or [ending.rpartition("\n")[2]]
    return normalised(stated[0].rstrip(" ,}"))


def _matched(board: Board, family: Indices) -> pl.DataFrame:
    responses = board.responses
    rows = pl.DataFrame(
        {
            "model": responses.model,
            "family": family[responses.model],
            "item": responses.item,
            "score": pl.Series(responses.score).fill_nan(None),
            "response": responses.text,
        }
    )
    score = pl.col("score")
    rows = rows.with_columns(comparable=_of_others(score >= PARAMETERS.good_score, "item") > 0)
    rows = rows.filter(pl.col("comparable").any().over("item"))
    answers = pl.Series([final_answer(text) for text in rows["response"]], dtype=pl.String)
    rows = rows.drop("response").with_columns(answer=answers)
    alike = _of_others(score, "item", "answer") / _of_others(score.is_not_null(), "item", "answer")
    rows = rows.with_columns(matched=pl.when(alike.is_finite()).then(alike).otherwise(0.0))
    return rows.filter("comparable")


def _of_others(value: pl.Expr, *keys: str) -> pl.Expr:
    """Sum `value` over the rows of other families that share `keys`."""
    return value.sum().over(keys) - value.sum().over(*keys, "family")


def _ease(board: Board, family: Indices, item: Indices, own: Indices) -> Floats:
    """Return the mean score on each item outside the family `own`."""
    scores = board.scores
    at, shape = (scores.item, family[scores.model]), (len(board.items), family.max() + 1)
    total, count = (
        np.bincount(scores.item, values, shape[0])[item]
        # Older SciPy cannot take a read-only index.
        - sparse.csr_array((values, at), shape)[item.copy(), own]
        for values in (scores.value, np.ones(len(scores.value)))
    )
    return np.asarray(total / count)


# The Gaussian process over abilities: models that answer alike, or are related, score alike.


@dataclass(frozen=True, eq=False)
class Kinship:
    """A kernel over models.

    `shares` weigh agreement, likeness and family, and the rest of a model's variance is its own.
    `noise` is the part of the diagonal of `likeness` that comes from having few responses.
    """

    agreement: Floats
    likeness: Floats
    noise: Floats
    family: Indices
    shares: tuple[float, ...] = (0.0, 0.0, 0.0)

    @property
    def reads_responses(self) -> bool:
        return bool(self.agreement.any() or self.likeness.any())

    def without_responses(self) -> "Kinship":
        return replace(self, shares=(0.0, 0.0, self.shares[2]))

    def abilities(self, targets: Indices, seen: Indices, scores: Blocks) -> Normal:
        """Return the belief about `targets`, given the scores of the models in `seen`."""
        kernel = self._kernel()
        cross = kernel[np.ix_(targets, seen)]
        gain = cross @ noisy_inverse(kernel[np.ix_(seen, seen)], scores.precision)
        value = scores.shift / np.maximum(scores.precision, 1e-300)
        variance = np.diag(kernel)[targets] - (gain * cross).sum(axis=1)
        # The noise in a few responses lies mostly in directions that say nothing of ability.
        noise = np.minimum(self.noise, np.maximum(np.diag(self.likeness) - 1, 0))[targets]
        idle = PARAMETERS.idle_noise * self.shares[1] * noise * ~np.isin(targets, seen)
        variance = np.maximum(variance - idle, np.minimum(variance, 1 - sum(self.shares)))
        return Normal(gain @ value, np.maximum(variance, 1e-9))

    def reweighed(self, seen: Indices, scores: Blocks) -> "Kinship":
        """Set the shares to their posterior means over a grid, which is steadier than the mode."""
        fractions = product(
            PARAMETERS.agreement_fractions if self.agreement.any() else (0.0,),
            PARAMETERS.likeness_fractions if self.likeness.any() else (0.0,),
            PARAMETERS.family_fractions,
        )
        grid = [(a, (1 - a) * b, (1 - a) * (1 - b) * c) for a, b, c in fractions]
        among = (
            self.agreement[seen],
            self.likeness[np.ix_(seen, seen)],
            self.noise[seen],
            self.family[seen],
        )
        fits = [_log_evidence(Kinship(*among, shares)._kernel(), scores) for shares in grid]
        return replace(self, shares=tuple(map(float, softmax(fits) @ np.array(grid))))

    def _kernel(self) -> Floats:
        agreement, likeness, family = self.shares
        kernel = agreement * np.outer(self.agreement, self.agreement) + likeness * self.likeness
        kernel += family * (self.family[:, None] == self.family)
        # Few responses, or none, leave a model as uncertain as a typical one.
        beyond = agreement * np.maximum(self.agreement**2 - 1, 0)
        np.fill_diagonal(kernel, 1 + beyond + likeness * np.maximum(np.diag(self.likeness) - 1, 0))
        return kernel


def _log_evidence(kernel: Floats, scores: Blocks) -> float:
    root = np.sqrt(scores.precision)
    factor = np.linalg.cholesky(np.eye(len(root)) + np.outer(root, root) * kernel)
    solved = solve_triangular(factor, scores.shift / np.maximum(root, 1e-150), lower=True)
    return float(-solved @ solved / 2 - np.log(np.diag(factor)).sum())
