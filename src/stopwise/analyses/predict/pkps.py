"""The published method: neighbours in a perspective space, blended with the plain baselines."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from stopwise.analyses.predict.board import Board, Floats, Indices, Mask
from stopwise.analyses.predict.completion import (
    Standardised,
    complete,
    offsets_from_other_cells,
    residuals,
)
from stopwise.analyses.predict.forecast import Forecast, Trial
from stopwise.analyses.predict.space import Space
from stopwise.analyses.predict.validation import column_means

_BLENDS = np.linspace(0, 1, 21)


@dataclass(frozen=True, eq=False)
class _Parts:
    """Three predictions of each cell, none of which has seen it.

    They come from the neighbours' scores, from the model's offset plus the neighbours'
    residuals, and from the model's offset plus low-rank completion.
    """

    neighbours: Floats
    residual: Floats
    completion: Floats

    def blend(self, weight: Floats | float) -> Floats:
        return weight * self.completion + (1 - weight) * self.residual


def forecast(
    board: Board, trial: Trial, space: Space, confidence: float, rng: np.random.Generator
) -> Forecast:
    """Predict every cell, with intervals from the errors on held-out families."""
    everyone = np.arange(len(board.models))
    parts = _Parts(*_parts(board, space, everyone, everyone, rng))
    held_out = np.full((3, *board.shape), np.nan)
    for training, held in trial.folds:
        held_out[:, held] = _parts(board, space, training, held, rng)
    tried = _Parts(*held_out)

    judged = ~np.isnan(tried.neighbours + board.means)
    paired = judged & (board.scored.sum(axis=1, keepdims=True) > 1)
    losses = np.stack([np.abs(tried.blend(w) - board.means) for w in _BLENDS], axis=-1)
    losses = _outside_family(np.where(paired[..., None], losses, 0).sum(axis=1), trial.family)
    weight = _BLENDS[losses.argmin(axis=1), None]
    # A model without responses has no neighbours, so its own other cells stand in for them.
    placed = ~np.isnan(np.diag(space.apart))[:, None]
    weight = np.where(placed, weight, 1.0)
    guess, tried_guess = (np.where(placed, p.neighbours, p.completion) for p in (parts, tried))

    noise = _sampling_variance(board, board)
    excess = np.where(judged, (tried_guess - board.means) ** 2 - noise, 0).sum(axis=1)
    totals = _outside_family(np.column_stack([excess, judged.sum(axis=1)]), trial.family)
    guess_variance = (np.maximum(totals[:, :1], 0) + 1 / 12) / (totals[:, 1:] + 1)
    sampled, alpha = _with_sample(board.means, noise, guess, guess_variance)
    thinned = board.with_rows(trial.sample_rows)
    thinned_noise = _sampling_variance(thinned, board)
    settings = {
        "missing": tried.blend(weight),
        "sampled": _with_sample(thinned.means, thinned_noise, tried_guess, guess_variance)[0],
        "unscored": tried.neighbours,
    }

    def reach_of(predicted: Floats, cells: Mask) -> float:
        errors = np.abs(predicted - board.means)[cells]
        rank = int(np.ceil(confidence * (len(errors) + 1)))
        return float(np.sort(errors)[rank - 1]) if rank <= len(errors) else 1.0

    quantile = ndtri((1 + confidence) / 2)
    cases = [board.scored, board.scored.any(axis=1, keepdims=True) & ~board.scored]
    estimate = np.select(cases, [sampled, parts.blend(weight)], parts.neighbours)
    sampled_reach = np.hypot(
        alpha * quantile * np.sqrt(noise), (1 - alpha) * reach_of(tried_guess, judged)
    )
    reach = np.select(
        cases,
        [sampled_reach, reach_of(settings["missing"], paired)],
        np.where(placed, reach_of(tried.neighbours, judged), 1.0),
    )
    reach[:, ~board.scored.any(axis=0)] = 1.0
    return Forecast(
        estimate=estimate,
        low=estimate - reach,
        high=estimate + reach,
        covariance=(reach / quantile)[:, :, None] ** 2 * np.eye(len(board.tasks)),
        distances=space.distances,
        space="responses",
        held_out=settings if trial.folds else {},
        without_responses={"missing": tried.completion} if placed.any() else {},
        fit={
            "bandwidth": space.bandwidth,
            "completion_weight": float(weight.mean()),
            "sample_weight": float(alpha[board.sampled].mean()) if board.sampled.any() else None,
        },
    )


def _parts(
    board: Board, space: Space, references: Indices, targets: Indices, rng: np.random.Generator
) -> list[Floats]:
    scores = board.means[references]
    scale = Standardised.fit(scores)
    known, own = scale.values(scores), scale.values(board.means[targets])
    offsets = offsets_from_other_cells(own)
    task_mean = np.nan_to_num(column_means(scores), nan=float(np.nanmean(scores)))
    neighbours = space.from_neighbours(scores, references, targets)
    residual = np.nan_to_num(space.from_neighbours(residuals(known), references, targets))
    return [
        np.where(np.isnan(neighbours), task_mean, neighbours),
        scale.scores(offsets + residual),
        scale.scores(offsets + complete(known, own, rng)),
    ]


def _with_sample(
    sample_mean: Floats, noise: Floats, guess: Floats, guess_variance: Floats
) -> tuple[Floats, Floats]:
    """Blend sample means with guesses, at the weight on the grid with the least squared error."""
    steps = len(_BLENDS) - 1
    alpha = np.round(steps * guess_variance / (guess_variance + noise)) / steps
    return alpha * sample_mean + (1 - alpha) * guess, alpha


def _sampling_variance(sample: Board, whole: Board) -> Floats:
    """The variance of each sample mean, from its task's pooled variance within cells."""
    squares = whole.per_cell(whole.scores, whole.scores.value**2)
    scatter = (squares - whole.counts * np.nan_to_num(whole.means) ** 2).sum(axis=0)
    # One imagined coin flip keeps the variance from being zero or undefined.
    within = (scatter + 0.25) / (np.maximum(whole.counts - 1, 0).sum(axis=0) + 1)
    return np.asarray(within * (1 / np.maximum(sample.counts, 1) - 1 / sample.sizes))


def _outside_family(rows: Floats, family: Indices) -> Floats:
    """For each model, sum the rows of all models of other families."""
    return np.asarray((family[:, None] != family) @ rows)
