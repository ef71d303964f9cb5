"""The default method: scores, item difficulty and responses in one model."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, betaln, expit, logit, ndtri, stdtrit

from stopwise.data.arrays import Floats, Indices
from stopwise.data.embedder import Embedder
from stopwise.methods.predict.board import PARAMETERS, Board, CellPredictions, Trial, groups
from stopwise.methods.predict.evidence import (
    Difficulty,
    Evidence,
    Sites,
    score_slope,
    to_latent,
    to_score,
)
from stopwise.methods.predict.joint import Blocks, Cells, Normal, Tasks, first_blocks
from stopwise.methods.predict.kinship import Kinship, agreement
from stopwise.methods.predict.perspective import squared_distances
from stopwise.methods.predict.responses import likeness

# What the joint model's own variances leave out.


def widening(
    board: Board, held_out: Mapping[str, Normal], own_share: Floats, confidence: float
) -> Floats:
    """Return the factor, at least 1, on each cell's deviation.

    `own_share` is the part of each estimate that rests on the cell's own sample. Doubt about
    how models resemble each other widens only the rest.
    """
    level = (1 + confidence) / 2
    has_scores = board.scored.any(axis=1, keepdims=True)
    missing, sampled, unscored = (
        _needed(board, held_out[name], confidence) if name in held_out else 1.0
        for name in ("missing", "sampled", "unscored")
    )
    # Variances that are estimated from few models call for Student's quantile.
    student = stdtrit(max(has_scores.sum() - 1, 1), level) / ndtri(level)
    borrowed = np.maximum(np.where(has_scores, missing, unscored), student)
    factor = np.sqrt(own_share + (1 - own_share) * borrowed**2)
    return np.asarray(np.maximum(factor, np.where(has_scores, sampled, 1.0)))


def unasked_variance(board: Board) -> Floats:
    """Return, for each task, the latent variance that comes from items that nobody was asked.

    If those are harder or easier than the rest, every model's score shifts alike, so comparing
    models cannot reveal it. It is infinite for a task without any score.
    """
    scores = board.scores
    counts = np.bincount(scores.item, minlength=len(board.items))
    ease = np.bincount(scores.item, scores.value, len(board.items)) / np.maximum(counts, 1)
    variance = np.full(len(board.tasks), np.inf)
    ease = ease[counts > 0]
    for task, at in groups(board.task_of[counts > 0]):
        asked = ease[at]
        # One imagined coin flip stands in for the spread when there is a single item.
        spread = (len(asked) * asked.var() + 0.25) / len(asked)
        slope = score_slope(to_latent(np.mean(asked, keepdims=True)))[0]
        variance[task] = spread * (1 / len(asked) - 1 / board.sizes[task]) / slope**2
    return variance


def with_extremes(board: Board, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Let a model whose every score is 0, or 1, go on that way, however unlike the others."""
    has_scores = board.scored.any(axis=1, keepdims=True)
    never, always = (
        has_scores & ((board.means == end) | ~board.scored).all(axis=1, keepdims=True)
        for end in (0, 1)
    )
    return np.where(never, 0.0, low), np.where(always, 1.0, high)


def _needed(board: Board, cells: Normal, confidence: float) -> float:
    """Return the factor by which intervals would cover enough held-out measured cells."""
    # A held-out cell too small to be thinned is known exactly, and tests nothing.
    judged = board.measured & (cells.variance > 1e-5)
    if not judged.any():
        return 1.0
    errors = np.abs(to_latent(board.means[judged]) - cells.mean[judged])
    needed = np.quantile(errors / np.sqrt(cells.variance[judged]), confidence)
    return max(float(needed / ndtri((1 + confidence) / 2)), 1.0)


# Sampled cells that the rest of the board says nothing about.
#
# A model may have been trained on one task, or refuse it. So with a small prior chance a cell's
# score is uniform on the range, whatever the model's other cells and the other models show.


@dataclass(frozen=True, eq=False)
class Unusual:
    """Each cell's chance of being unusual, and its score if it is.

    That score is Beta(`right` + 1, `wrong` + 1) less `bias`, the ease of the sampled items.
    """

    chance: Floats
    right: Floats
    wrong: Floats
    bias: Floats

    @classmethod
    def judge(cls, evidence: Evidence, borrowed: Normal) -> "Unusual":
        """Weigh a uniform score against `borrowed`, by each sample's beta-binomial likelihood."""
        expected, slope, misfit, noise = evidence.linearised(borrowed.mean, borrowed.variance)
        expected = np.clip(expected, 0.005, 0.995)
        coin = expected * (1 - expected)
        size = np.maximum(coin / (slope**2 * borrowed.variance + misfit) - 1, 1)
        a, b = size * expected, size * (1 - expected)
        sampled = ~np.isnan(evidence.means) & ~evidence.measured
        mean = np.where(sampled, evidence.means, 0.5)
        draws = sampled * coin / np.maximum(noise, 1e-8)
        right, wrong = draws * mean, draws * (1 - mean)
        log_ratio = betaln(right + 1, wrong + 1) - betaln(right + a, wrong + b) + betaln(a, b)
        chance = sampled * expit(logit(PARAMETERS.unusual) + log_ratio)
        return cls(chance, right, wrong, evidence.sampling.bias_of(mean))

    def discounted(self, sites: Sites) -> Sites:
        """Keep an unusual cell from informing the others."""
        return Sites(sites.value, sites.precision * (1 - self.chance))

    def estimate(self, usual: Floats) -> Floats:
        own = (self.right + 1) / (self.right + self.wrong + 2) - self.bias
        return np.asarray(usual + self.chance * (own - usual))

    def interval(self, low: Floats, high: Floats, confidence: float) -> tuple[Floats, Floats]:
        """Extend the usual interval to the tails of the mixture, or drop it if it is refuted."""
        tail = (1 - confidence) / 2
        at = self.chance > tail
        own_tail = np.where(self.chance > 1 - tail, tail, tail / np.maximum(self.chance, tail))[at]
        shapes, refuted = (self.right[at] + 1, self.wrong[at] + 1), self.chance[at] > 1 - tail
        own_low, own_high = (
            betaincinv(*shapes, q) - self.bias[at] for q in (own_tail, 1 - own_tail)
        )
        low, high = low.copy(), high.copy()
        low[at] = np.where(refuted, own_low, np.minimum(low[at], own_low))
        high[at] = np.where(refuted, own_high, np.maximum(high[at], own_high))
        return low, high


def without_own_site(cells: Normal, sites: Sites) -> Normal:
    """Return what the rest of the board says of each cell: its cavity distribution."""
    # A measured cell's site swamps the difference, and nothing reads its cavity.
    precision = np.maximum(1 / cells.variance - sites.precision, 1e-2)
    return Normal(
        cells.mean + sites.precision * (cells.mean - sites.value) / precision, 1 / precision
    )


def with_own_site(cells: Normal, sites: Sites) -> Normal:
    variance = 1 / (1 / cells.variance + sites.precision)
    return Normal(cells.mean + variance * sites.precision * (sites.value - cells.mean), variance)


# The default method: scores, item difficulty and responses in one model.

_SHARES = ("agreement_share", "likeness_share", "family_share")


@dataclass(frozen=True, eq=False)
class _Fit:
    """What was learned from the models in `seen`."""

    seen: Indices
    kinship: Kinship
    scores: Blocks


def forecast(board: Board, trial: Trial, embedder: Embedder, confidence: float) -> CellPredictions:
    """Fit the joint model, and widen its intervals as far as cross-validation shows is needed."""
    difficulty = Difficulty(board)
    evidence = Evidence.of(board, difficulty.sampling())
    thinned = Evidence.of(
        board.with_rows(trial.sample_rows), difficulty.sampling(trial.sample_rows)
    )
    kinship = Kinship(agreement(board, trial.family), *likeness(board, embedder), trial.family)
    held_out, blind = _cross_validate(evidence, thinned, kinship, trial)
    fit = _fit(evidence, kinship, np.flatnonzero(board.scored.any(axis=1)))
    cells, sites = _all_cells(fit, board.shape)
    borrowed, unusual, usual = _resolved(evidence, cells.marginal, sites)

    own_share = np.where(board.measured, 1, 1 - usual.variance / borrowed.variance)
    factor = widening(board, held_out, own_share, confidence)
    deviation = np.sqrt(factor**2 * usual.variance + unasked_variance(board))
    reach = ndtri((1 + confidence) / 2) * deviation
    ends = unusual.interval(to_score(usual.mean - reach), to_score(usual.mean + reach), confidence)
    low, high = with_extremes(board, *ends)
    slope = factor * score_slope(usual.mean)
    return CellPredictions(
        estimate=np.clip(unusual.estimate(to_score(usual.mean)), low, high),
        low=low,
        high=high,
        borrowed=to_score(borrowed.mean),
        unusual=unusual.chance,
        covariance=lambda model: cells.covariance(model) * np.outer(slope[model], slope[model]),
        distances=_distances(usual.mean, kinship.likeness),
        space="scores and responses" if kinship.likeness.any() else "scores",
        held_out=_as_scores(held_out),
        without_responses=_as_scores(blind),
        fit=dict(zip(_SHARES, fit.kinship.shares, strict=True)),
    )


def _fit(evidence: Evidence, kinship: Kinship, seen: Indices) -> _Fit:
    evidence = evidence.of_models(seen)
    sites = evidence.first_sites()
    tasks, spread = first_blocks(sites)
    for sweep in range(1, PARAMETERS.sweeps + 1):
        scores = Blocks(tasks, sites)
        if sweep % PARAMETERS.reweigh_every == 0:
            kinship = kinship.reweighed(seen, scores)
        ability = kinship.abilities(seen, seen, scores)
        tasks = scores.refitted(ability, spread)
        sites = _next_sites(evidence, scores.cells(ability).marginal, sites)
    return _Fit(seen, kinship, Blocks([block.with_doubt() for block in tasks], sites))


def _next_sites(evidence: Evidence, cells: Normal, sites: Sites) -> Sites:
    unusual = Unusual.judge(evidence, without_own_site(cells, sites))
    return sites.halfway_to(unusual.discounted(evidence.sites(cells.mean, cells.variance)))


def _resolved(evidence: Evidence, cells: Normal, sites: Sites) -> tuple[Normal, Unusual, Normal]:
    """Return each cell without its sample, whether it is unusual, and the cell if it is not."""
    borrowed = without_own_site(cells, sites)
    usual = with_own_site(borrowed, evidence.sites(cells.mean, cells.variance))
    return borrowed, Unusual.judge(evidence, borrowed), usual


def _all_cells(fit: _Fit, shape: tuple[int, int]) -> tuple[Cells, Sites]:
    """Return the cells and the sites of all models, scored or not."""
    sites = Sites(np.zeros(shape), np.zeros(shape))
    sites.value[fit.seen] = fit.scores.sites.value
    sites.precision[fit.seen] = fit.scores.sites.precision
    ability = fit.kinship.abilities(np.arange(shape[0]), fit.seen, fit.scores)
    return Blocks(fit.scores.tasks, sites).cells(ability), sites


def _cross_validate(
    evidence: Evidence, thinned: Evidence, kinship: Kinship, trial: Trial
) -> tuple[dict[str, Normal], dict[str, Normal]]:
    """Predict each held-out model on its own: with its responses, and without them."""
    # Difficulties, matched answers and centring are computed once, from all models. A model's own
    # scores are left out of its difficulties, and its family's out of its matches.

    def unfilled() -> Normal:
        return Normal(*np.full((2, *evidence.means.shape), np.nan))

    informed: dict[str, Normal] = defaultdict(unfilled)
    blind: dict[str, Normal] = defaultdict(unfilled)
    for training, held in trial.folds:
        fit = _fit(evidence, kinship, training)
        priors = [(informed, fit.kinship.abilities(held, training, fit.scores))]
        if kinship.reads_responses:
            unread = fit.kinship.without_responses()
            priors.append((blind, unread.abilities(held, training, fit.scores)))
        for store, prior in priors:
            settings = _settings(
                fit.scores.tasks, prior, evidence.of_models(held), thinned.of_models(held)
            )
            for name, cells in settings.items():
                store[name].mean[held], store[name].variance[held] = cells.mean, cells.variance
    return dict(informed), dict(blind)


def _settings(
    tasks: Sequence[Tasks], prior: Normal, own: Evidence, thinned: Evidence
) -> dict[str, Normal]:
    sampled = _linearised(tasks, prior, thinned)
    cells = sampled.cells(sampled.updated(prior)).marginal
    _, unusual, usual = _resolved(thinned, cells, sampled.sites)
    estimate = np.clip(unusual.estimate(to_score(usual.mean)), 0, 1)
    return {
        "missing": _linearised(tasks, prior, own).cells_left_out(prior),
        "sampled": Normal(to_latent(estimate), usual.variance),
        "unscored": sampled.cells_unobserved(prior),
    }


def _linearised(tasks: Sequence[Tasks], prior: Normal, evidence: Evidence) -> Blocks:
    scores = Blocks(tasks, evidence.first_sites())
    for _ in range(PARAMETERS.linearisations):
        cells = scores.cells(scores.updated(prior)).marginal
        scores = Blocks(tasks, _next_sites(evidence, cells, scores.sites))
    return scores


def _as_scores(settings: Mapping[str, Normal]) -> dict[str, Floats]:
    return {name: np.clip(to_score(cells.mean), 0, 1) for name, cells in settings.items()}


def _distances(latent: Floats, responses: Floats) -> Floats:
    """Give the profile of scores and the likeness of responses an equal say."""
    centred = latent - latent.mean(axis=0)
    gram = centred @ centred.T
    return squared_distances(gram / max(np.diag(gram).mean(), 1e-12) + responses)
