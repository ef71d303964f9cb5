"""A verdict on a mean and its tasks: the means that it needs, and what they have found."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from stopwise.data.arrays import Floats, Indices
from stopwise.data.errors import listed, warn
from stopwise.data.pool import Pool
from stopwise.stats.beliefs.forecast import Forecast
from stopwise.stats.bets import PARAMETERS
from stopwise.stats.certified.designs import Guided, Randomness
from stopwise.stats.certified.goals import Limit, Limits, Standing, joint_standing
from stopwise.stats.certified.mean import CertifiedMean, Goal
from stopwise.stats.certified.prospects import chances_of_a_verdict
from stopwise.stats.certified.sampling import Sampling
from stopwise.stats.certified.suite import (
    FreshSuite,
    GuidedSuite,
    Means,
    OneMean,
    SamplingOf,
    Suite,
)

# Plain averages of the drawn scores by task, which describe a run and certify nothing.


class TaskAverages(NamedTuple):
    """Each task's mean of the unit scores, NaN if it has none, and how many items gave them.

    `centre` and `error` make a normal interval. Like Agresti and Coull's, they add one score at
    each end of the range, so that a few equal scores do not look certain.
    """

    mean: Floats
    centre: Floats
    error: Floats
    scored: Indices


def task_averages(
    pool: Pool,
    draws: Sequence[tuple[int, float]],
    scores: Floats,
    clusters: Indices | None,
    *,
    of_run: bool,
) -> TaskAverages:
    """Average the `scores` of the first `draws`, each a position and its sampling weight.

    A failed call's score is NaN, and is left out. Given each item's cluster in `clusters`, the
    errors count a cluster's scores as one.
    """
    kept = ~np.isnan(scores)
    positions, weights = np.reshape(draws, (-1, 2))[: len(kept)][kept].T
    at, scores = positions.astype(np.intp), scores[kept]
    tasks, count = pool.tasks[at], len(pool.items.tasks)

    def by_task(values: Floats) -> Floats:
        return np.bincount(tasks, values, count).astype(float)

    def summing_to_one(values: Floats) -> Floats:
        return np.asarray(values / by_task(values)[tasks])

    scored = np.bincount(pool.tasks[np.unique(at)], minlength=count)
    seen = scored / np.bincount(pool.tasks) * of_run
    # The more of a run is seen, the less it matters which items were likelier to be drawn.
    shares = (1 - seen[tasks]) * summing_to_one(weights)
    shares += seen[tasks] * summing_to_one(pool.weights[at])
    if clusters is not None:
        keys, groups = np.unique(clusters[at] * count + tasks, return_inverse=True)
        tasks, totals = keys % count, np.bincount(groups, shares).astype(float)
        scores, shares = np.bincount(groups, shares * scores) / totals, totals
    mean, square = by_task(shares * scores), by_task(shares * scores**2)
    size = np.divide(1, by_task(shares**2), out=np.zeros(count), where=scored > 0)
    centre = (size * mean + 1) / (size + 2)
    variance = ((size * square + 1) / (size + 2) - centre**2) / (size + 2) * (1 - seen)
    centre += seen * (mean - centre)
    return TaskAverages(np.where(scored > 0, mean, np.nan), centre, np.sqrt(variance), scored)


# A verdict on a mean and its tasks: the means that it needs, and what they have found.


class Finding(NamedTuple):
    """One part's interval on the unit scale, and its standing if it has a limit."""

    estimate: float
    low: float
    high: float
    standing: Standing | None = None


class Decision:
    def __init__(
        self,
        pool: Pool,
        limits: Limits,
        sampling_of: SamplingOf,
        forecast: Callable[[], Forecast],
        randomness: Randomness,
        mean_of: Callable[[Sampling, Callable[[], Forecast], Goal], CertifiedMean] = CertifiedMean,
    ) -> None:
        self._pool, self.limits = pool, limits
        sampling = sampling_of(None, None)
        self.means: Means
        if not limits.tasks:
            self.means = OneMean(mean_of(sampling, forecast, limits.overall.goal), limits.guards)
        else:
            suite = GuidedSuite if isinstance(sampling.design, Guided) else FreshSuite
            self.means = suite(pool.tasks, limits, sampling_of, forecast, randomness)

    @property
    def standing(self) -> Standing:
        overall = self.limits.overall.standing(self.means.overall)
        return joint_standing([overall, *self._task_standings, *self.means.guards.standings])

    @property
    def parts(self) -> list[tuple[CertifiedMean, Limit]]:
        """Every mean that has a limit. A pass needs them all, and any one of them can fail."""
        tasks = zip(self.means.tasks, self.limits.tasks, strict=True)
        limited = ((mean, own) for mean, own in tasks if own)
        return [(self.means.overall, self.limits.overall), *limited, *self.means.guards.parts]

    def chance_of_a_verdict(self, draws: float) -> float:
        """Forecast it hopefully, as if each undecided part had all of the `draws` that are left."""
        chances = [
            chances_of_a_verdict(mean, draws)
            for mean, limit in self.parts
            if limit.standing(mean) == "undecided"
        ]
        passes, fails = zip(*chances, (1.0, 0.0), strict=True)
        return float(min(passes) + sum(fails))

    @property
    def may_hide_a_loss(self) -> bool:
        """Whether calls have failed, or a task or a guard looks broken on its few scores."""
        _, *others = parts = self.parts
        return any(mean.lost_to_failures for mean, _ in parts) or any(
            mean.observed and mean.signal_mean < limit.goal.pivot for mean, limit in others
        )

    def watch_failures(self) -> None:
        for mean, _ in self.parts:
            mean.watches_failures = True

    @property
    def fails_at_worst(self) -> bool:
        """Whether a part would have failed, had the failed calls been wrong answers."""
        return any(mean.is_below_at_worst(limit.goal.pivot) for mean, limit in self.parts)

    def overall(self) -> Finding:
        mean = self.means.overall
        return Finding(self.means.estimate, *mean.interval, self.limits.overall.standing(mean))

    def guards(self) -> list[Finding]:
        parts = self.means.guards.parts
        return [Finding(m.estimate, *m.interval, limit.standing(m)) for m, limit in parts]

    def tasks(self, averages: TaskAverages) -> list[Finding]:
        """Return each task's finding. One that bet on few of its scores has their plain average."""
        findings = []
        for at, mean in enumerate(self.means.tasks):
            estimate, scored = mean.estimate, averages.scored[at]
            if scored and (not mean.information or 2 * len(mean.evidence) < scored):
                estimate = float(np.clip(averages.mean[at], *mean.interval))
            findings.append(Finding(estimate, *mean.interval, self._task_standings[at]))
        return findings

    def warn_of_small_tasks(self, units: Indices, draws: float, *, limit_name: str) -> None:
        """Name the tasks that could not pass even at their best, given `units` for each."""
        if not self.limits.tasks or (overall := self.means.overall).design.settles:
            return
        needs = np.array([_fewest_to_pass(limit, overall.alpha) for limit in self.limits.tasks])
        if overall.design.replaces and needs.sum() <= draws:
            return
        names = self._pool.items.tasks
        small = np.flatnonzero(needs > units).tolist()
        remedy = f"loosen their {limit_name}, merge them with other tasks, or use --over run"
        if not small:
            return
        most = needs[small].max()
        need = f"up to {most:,.0f}" if math.isfinite(most) else "endless"
        more = "Raise the budget" if overall.design.replaces else "Add items"
        warn(
            f"{len(small):,} of the tasks ({listed((names[at] for at in small), most=12)}) are too "
            f"small to pass: even at its best such a task needs {need} independent scores. "
            f"{more}, {remedy}, which is exact for a model that answers the same each time."
        )

    @property
    def _task_standings(self) -> Sequence[Standing | None]:
        return self.means.standings if isinstance(self.means, Suite) else ()


def _fewest_to_pass(limit: Limit | None, alpha: float) -> float:
    """Count the draws to pass with no item lost: all scores perfect, or all differences zero."""
    if limit is None:
        return 0
    growth = PARAMETERS.usual_loss * (limit.goal.unit / max(limit.goal.pivot, 1e-9) - 1)
    return math.ceil(-math.log(alpha) / math.log1p(growth)) if growth > 0 else math.inf
