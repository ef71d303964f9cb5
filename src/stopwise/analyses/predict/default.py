"""The default method: scores, item difficulty and responses in one model."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from stopwise.analyses.predict.board import Board, Floats, Indices
from stopwise.analyses.predict.difficulty import Difficulty
from stopwise.analyses.predict.evidence import Evidence, score_slope, to_latent, to_score
from stopwise.analyses.predict.forecast import Forecast, Trial
from stopwise.analyses.predict.joint import Conditioned, Normal, Tasks, first_guess, variances
from stopwise.analyses.predict.kinship import Kinship
from stopwise.analyses.predict.perspective import squared_distances
from stopwise.analyses.predict.responses import likeness
from stopwise.data.embedder import Embedder

_SWEEPS = 16
_REWEIGH_EVERY = 4
_LINEARISATIONS = 5


@dataclass(frozen=True, eq=False)
class _Fit:
    """What was learned from the models in `seen`."""

    seen: Indices
    kinship: Kinship
    scores: Conditioned


def forecast(board: Board, trial: Trial, embedder: Embedder, confidence: float) -> Forecast:
    """Fit the joint model, and widen its intervals as far as cross-validation shows is needed."""
    difficulty = Difficulty(board)
    evidence = Evidence.of(board, difficulty.sampling())
    thinned = Evidence.of(
        board.with_rows(trial.sample_rows), difficulty.sampling(trial.sample_rows)
    )
    kinship = Kinship(likeness(board, embedder), trial.family)
    has_responses = bool(kinship.likeness.any())
    has_scores = board.scored.any(axis=1)

    held_out, blind = _cross_validate(evidence, thinned, kinship, trial)
    fit = _fit(evidence, kinship, np.flatnonzero(has_scores))
    mean, covariance = _all_cells(fit, board.shape)

    widening = {name: _widening(board, cells, confidence) for name, cells in held_out.items()}
    with_scores = max(widening.get("missing", 1.0), widening.get("sampled", 1.0))
    factor = np.where(has_scores, with_scores, widening.get("unscored", 1.0))[:, None]
    # With few models the variances are themselves uncertain, and with one they are a guess.
    quantile = stdtrit(max(len(fit.seen) - 1, 1), (1 + confidence) / 2)
    reach = np.maximum(factor * ndtri((1 + confidence) / 2), quantile) * np.sqrt(
        np.maximum(variances(covariance), 0)
    )
    reach[:, ~board.scored.any(axis=0)] = np.inf
    slope = factor * score_slope(mean)
    return Forecast(
        estimate=to_score(mean),
        low=to_score(mean - reach),
        high=to_score(mean + reach),
        covariance=slope[:, :, None] * covariance * slope[:, None, :],
        distances=_distances(mean, kinship.likeness),
        space="scores and responses" if has_responses else "scores",
        held_out=_as_scores(held_out),
        without_responses=_as_scores(blind) if has_responses else {},
        fit={
            "response_share": fit.kinship.response_share,
            "family_share": (1 - fit.kinship.response_share) * fit.kinship.family_share,
            "widening": float(factor.max()),
        },
    )


def _fit(evidence: Evidence, kinship: Kinship, seen: Indices) -> _Fit:
    evidence = evidence.of_models(seen)
    sites = evidence.first_sites()
    tasks, spread = first_guess(sites)
    for sweep in range(1, _SWEEPS + 1):
        scores = Conditioned(tasks, sites)
        if sweep % _REWEIGH_EVERY == 0:
            kinship = kinship.reweighed(seen, scores)
        ability = kinship.abilities(seen, seen, scores)
        mean, covariance = scores.cells(ability)
        tasks = scores.refitted(ability, spread)
        sites = sites.halfway_to(evidence.sites(mean, variances(covariance)))
    return _Fit(seen, kinship, Conditioned(tasks.with_doubt(), sites))


def _all_cells(fit: _Fit, shape: tuple[int, int]) -> tuple[Floats, Floats]:
    value, precision = np.zeros(shape), np.zeros(shape)
    value[fit.seen], precision[fit.seen] = fit.scores.sites.value, fit.scores.sites.precision
    everyone = Conditioned(
        fit.scores.tasks, replace(fit.scores.sites, value=value, precision=precision)
    )
    return everyone.cells(fit.kinship.abilities(np.arange(shape[0]), fit.seen, fit.scores))


def _cross_validate(
    evidence: Evidence, thinned: Evidence, kinship: Kinship, trial: Trial
) -> tuple[dict[str, Normal], dict[str, Normal]]:
    """Predict each held-out model on its own: with its responses, and without them."""

    def unfilled() -> Normal:
        return Normal(*np.full((2, *evidence.means.shape), np.nan))

    informed: dict[str, Normal] = defaultdict(unfilled)
    blind: dict[str, Normal] = defaultdict(unfilled)
    for training, held in trial.folds:
        fit = _fit(evidence, kinship, training)
        priors = [(informed, fit.kinship.abilities(held, training, fit.scores))]
        if kinship.likeness.any():
            unread = replace(fit.kinship, response_share=0.0)
            priors.append((blind, unread.abilities(held, training, fit.scores)))
        for store, prior in priors:
            settings = _settings(
                fit.scores.tasks, prior, evidence.of_models(held), thinned.of_models(held)
            )
            for name, cells in settings.items():
                store[name].mean[held], store[name].variance[held] = cells.mean, cells.variance
    return dict(informed), dict(blind)


def _settings(tasks: Tasks, prior: Normal, own: Evidence, thinned: Evidence) -> dict[str, Normal]:
    sampled = _linearised(tasks, prior, thinned)
    mean, covariance = sampled.cells(sampled.updated(prior))
    return {
        "missing": _linearised(tasks, prior, own).cells_left_out(prior),
        "sampled": Normal(mean, variances(covariance)),
        "unscored": Normal(
            tasks.level + np.outer(prior.mean, tasks.loading),
            variances(tasks.specific) + np.outer(prior.variance, tasks.loading**2),
        ),
    }


def _linearised(tasks: Tasks, prior: Normal, evidence: Evidence) -> Conditioned:
    scores = Conditioned(tasks, evidence.first_sites())
    for _ in range(_LINEARISATIONS):
        mean, covariance = scores.cells(scores.updated(prior))
        sites = evidence.sites(mean, variances(covariance))
        scores = Conditioned(tasks, scores.sites.halfway_to(sites))
    return scores


def _widening(board: Board, cells: Normal, confidence: float) -> float:
    """Return the factor, at least 1, by which intervals cover enough held-out measured cells."""
    judged = board.measured & (cells.variance > 1e-5)
    if not judged.any():
        return 1.0
    errors = np.abs(to_latent(board.means[judged]) - cells.mean[judged])
    needed = np.quantile(errors / np.sqrt(cells.variance[judged]), confidence)
    return max(float(needed / ndtri((1 + confidence) / 2)), 1.0)


def _as_scores(settings: Mapping[str, Normal]) -> dict[str, Floats]:
    return {name: np.clip(to_score(cells.mean), 0, 1) for name, cells in settings.items()}


def _distances(latent: Floats, responses: Floats) -> Floats:
    """Give the profile of scores and the likeness of responses an equal say."""
    centred = latent - latent.mean(axis=0)
    gram = centred @ centred.T
    return squared_distances(gram / max(np.diag(gram).mean(), 1e-12) + responses)
