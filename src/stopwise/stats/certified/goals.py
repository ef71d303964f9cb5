"""What a certified mean's bets are tuned to, and how the tests behind one verdict share alpha."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtri

from stopwise.data.arrays import Floats
from stopwise.data.errors import InputError, listed, warn
from stopwise.data.pool import Pool
from stopwise.data.population import Population
from stopwise.stats.bets import Bets, DeadlineBets, ExpectedBets, MixtureBets, RoundBets
from stopwise.stats.betting import TOLERANCE, ConfidenceSequence, Grid, leaning_to
from stopwise.stats.certified.mean import CertifiedMean, Deadline, Goal
from stopwise.stats.certified.parameters import PARAMETERS
from stopwise.stats.certified.sampling import Sampling
from stopwise.stats.failure_watch import FailureWatch
from stopwise.stats.independent import hoeffding_radius

# What a certified mean's bets can be tuned to: a test, a width or a budget.


@dataclass(frozen=True)
class PastPivot(Goal):
    """To show soon on which side of `pivot` the mean lies.

    The bets are spread over gaps that halve from the widest down to about the least that one
    full run can show. The score range is `unit` long. With `one_sided`, each of the two verdicts
    may err with probability alpha, since only one of them can be wrong.

    Attributes
    ----------
    expected
        The mean that the user expects, which most of the wealth then bets on.
    below_share, above_share
        For one of several tests behind a verdict, the most of alpha that may go to a false claim
        that the mean is below the pivot, and to one that it is above one half.
    seeks_a_loss
        Whether a mean that is not shown below the pivot is let through. Some bets are then bold
        enough to show a collapse on a dozen items.
    rounds, round_ends
        For a run in rounds, how many of them end in a test, and the draws after which those that
        are not yet over do.
    """

    pivot: float
    one_sided: bool = True
    unit: float = 1.0
    expected: float | None = None
    below_share: float = 1.0
    above_share: float = 1.0
    seeks_a_loss: bool = False
    rounds: int = 0
    round_ends: Callable[[], Sequence[int]] = tuple

    def sequence(self, sampling: Sampling) -> ConfidenceSequence:
        (design, alpha, widening, _), pivot, unit = sampling, self.pivot, self.unit
        if any(0 < abs(pivot - landmark) < 1e-8 for landmark in (0, 0.5 if unit < 1 else 0, 1)):
            raise InputError(
                "The threshold or margin is lost in so wide a score range. Narrow the range."
            )
        widest, units = PARAMETERS.widest_gap, design.units
        smaller_gaps = max(2, math.ceil(math.log2(widest * math.sqrt(units) / 0.7)))
        gaps = unit * widest / 2.0 ** np.arange(smaller_gaps + 1)
        bets: list[Bets] = [MixtureBets(gaps), MixtureBets(gaps)]
        if self.seeks_a_loss:
            bets[1] = MixtureBets(np.append(unit * np.array(PARAMETERS.gaps_of_a_collapse), gaps))
        if self.expected is not None and self.expected > pivot:
            bets[0] = ExpectedBets(gaps, self.expected)
        elif self.expected is not None and self.expected < pivot:
            bets[1] = ExpectedBets(gaps, 1 - self.expected)
        if self.rounds:
            bets = [RoundBets(self.rounds, ordinary) for ordinary in bets]
        grid = Grid(PARAMETERS.cells_in_a_test, [pivot - widening, pivot + widening])
        shares = self.shares(grid.candidates(), one_sided=self.one_sided and not widening)
        return ConfidenceSequence(grid, alpha, bets, shares=shares)

    def plan(self, mean: CertifiedMean) -> Deadline:
        ahead = tuple(_information_until(end, mean) for end in self.round_ends())
        return Deadline(is_final=bool(ahead), rounds=ahead)

    def shares(self, candidates: Floats, *, one_sided: bool) -> Floats:
        """Return each cell's shares of alpha for the lower end and for the upper."""
        shares = np.full((2, len(candidates) - 1), 0.5)
        if one_sided:
            shares = leaning_to(self.pivot, candidates, reach=0.1 * self.unit)
        # A claim about a value needs that very candidate rejected, so one cell's share bounds it.
        under_half = np.abs(candidates[1:] - 0.5) < TOLERANCE
        over_pivot = np.abs(candidates[:-1] - self.pivot) < TOLERANCE
        shares[0, under_half] = np.minimum(shares[0, under_half], self.above_share)
        shares[1, over_pivot] = np.minimum(shares[1, over_pivot], self.below_share)
        return shares

    def information_needed(self, mean: CertifiedMean) -> float:
        """Guess low, since a test may end suddenly and the draws then open are wasted."""
        if not mean.information:
            return 0.0
        wealth = max(float(held.sum()) for _, held in mean.sequence.tests_of(self.pivot))
        gap = max(abs(mean.signal_mean - self.pivot) - mean.widening, 0.0)
        gap += PARAMETERS.hoped_for_errors / math.sqrt(mean.information)
        # Log wealth grows by gap² / 2 for each unit of information.
        return -2 * math.log(min(max(wealth, 1e-9), 1)) / gap**2


@dataclass(frozen=True)
class ToWidth(Goal):
    """To bring the interval's ends within `width` of each other, on the unit scale.

    `last_draw` gives the number of draws at which the run ends for good, if it does. While the
    width seems out of reach by then, the bets aim for the narrowest interval at that draw.
    """

    width: float
    bets: Callable[[], Bets] = DeadlineBets
    last_draw: Callable[[], int | None] = lambda: None

    def sequence(self, sampling: Sampling) -> ConfidenceSequence:
        grid = _even_grid(self.width - 2 * sampling.widening)
        return ConfidenceSequence(grid, sampling.alpha, [self.bets(), self.bets()])

    def calls_planned(self, alpha: float) -> float:
        """Guess the calls to reach the width before any score is known."""
        return float(ndtri(alpha / 2) / self.width) ** 2

    def plan(self, mean: CertifiedMean) -> Deadline:
        # The ends are apart by what failed calls hide, besides what the bets can close.
        width = self._for_bets(mean) / PARAMETERS.aim_under
        open_to_bets = max(width - mean.lost_to_failures, width / 4)
        ahead = mean.sequence.information_to_reach(width) * (width / open_to_bets) ** 2
        if (last := self.last_draw()) and (final := _at_draw(last, mean)).ahead < ahead:
            return Deadline(max(final.half_width, open_to_bets / 2), final.ahead, is_final=True)
        return Deadline(open_to_bets / 2, ahead)

    def information_needed(self, mean: CertifiedMean) -> float:
        return self.plan(mean).ahead

    def tolerable_failures(self, mean: CertifiedMean) -> float:
        """Return the share of failed calls above which the width cannot be reached."""
        return self._for_bets(mean) * (1 if mean.design.settles else PARAMETERS.tolerable_loss)

    def review(
        self, mean: CertifiedMean, watch: FailureWatch
    ) -> Literal["width", "failures"] | None:
        """Return why to stop for good, if so, and let `watch` pause a run that failures stall."""
        (low, high), width = mean.interval, self._for_bets(mean)
        if high - low <= self.width * (1 - 1e-12):  # A change of units must not round it over.
            return "width"
        if mean.lost_for_good > width + TOLERANCE:
            return "failures"
        if not mean.design.settles and mean.lost_to_failures > self.tolerable_failures(mean):
            # Guided draws can make failures rare among the calls and yet heavy in the mean.
            watch.trip_after(4 * math.log(2 / mean.alpha) / width**2)
        return None

    def check_population(self, pool: Pool, population: Population, sampling: Sampling) -> None:
        """Refuse a width that no scores could reach with so few items; warn if few could."""
        influence, span = population.influence(pool.weights), pool.scale.span
        units = f"{len(influence):,} {'items' if len(influence) == len(pool) else 'clusters'}"
        # Scores that are all perfect narrow the interval fastest.
        perfect = 1 - (sampling.alpha / 2) ** float(influence.max())
        narrowest = 2 * sampling.widening or perfect
        if self.width <= narrowest:
            raise InputError(
                f"{pool.items.source}: {units} cannot certify their population to a width of "
                f"{self.width * span:g}. Ask for a width above {narrowest * span:.3g}, use more "
                "of them, or ask for the mean over one run."
            )
        totals = np.bincount(population.units, pool.weights).astype(float)
        if self.width < (usual := 1.6 * hoeffding_radius(totals, sampling.alpha)):
            warn(
                f"{units} give their population a width of {self.width * span:g} only if the "
                f"scores vary little. At a score near 50%, they give about {usual * span:.2g}."
            )

    def _for_bets(self, mean: CertifiedMean) -> float:
        return self.width - 2 * mean.widening


class AtBudget(Goal):
    """To be narrowest when the `budget`, which may be raised, is spent."""

    def __init__(self, budget: Callable[[], int], bets: Callable[[], Bets]) -> None:
        self._budget, self._bets, self._aimed_at = budget, bets, budget()

    def sequence(self, sampling: Sampling) -> ConfidenceSequence:
        grid = _even_grid(1 / math.sqrt(self._budget()))
        return ConfidenceSequence(grid, sampling.alpha, [self._bets(), self._bets()])

    def calls_planned(self, alpha: float) -> float:
        return self._budget()

    def plan(self, mean: CertifiedMean) -> Deadline:
        if self._aimed_at != self._budget():
            self._aimed_at = self._budget()
            mean.sequence.pool_accounts()
        return _at_draw(self._budget(), mean)

    def information_needed(self, mean: CertifiedMean) -> float:
        return _information_until(self._budget(), mean)


def _at_draw(last: int, mean: CertifiedMean) -> Deadline:
    """Plan for the width of a one-look interval after `last` draws."""
    ahead = _information_until(last, mean)
    half_width = float(-ndtri(mean.alpha / 2)) / math.sqrt(max(mean.information + ahead, 1e-12))
    return Deadline(half_width, ahead)


def _information_until(last: int, mean: CertifiedMean) -> float:
    return mean.worth_until(last) / mean.variance


def _even_grid(width: float) -> Grid:
    cells = min(PARAMETERS.cells_in_a_width / width, max(20_000, 10 / width), 1_000_000)
    return Grid(math.ceil(cells))


# What a verdict asks of the mean, each task and each guard, and how its tests share alpha.
#
# A pass claims that every part meets its limit, so it is false only if one given part does not:
# each part's test may use all of alpha. A fail claims that some part misses its limit, so those
# tests divide alpha, together with the test that the mean is above one half ("better").

TaskLimit = float | Mapping[str, float]
Standing = Literal["pass", "fail", "undecided"]


class Limit(NamedTuple):
    """One part's test. If `strict`, it passes only above its pivot, and not on it."""

    goal: PastPivot
    strict: bool = False

    def standing(self, mean: CertifiedMean) -> Standing:
        pivot = self.goal.pivot
        if mean.is_above(pivot) if self.strict else mean.is_at_least(pivot):
            return "pass"
        return "fail" if mean.is_below(pivot) else "undecided"


@dataclass(frozen=True)
class Limits:
    """The mean's limit, in a suite each task's or None, and each guard's."""

    overall: Limit
    tasks: Sequence[Limit | None] = ()
    guards: Sequence[Limit] = ()

    @classmethod
    def sharing_alpha(
        cls,
        overall: Limit,
        task_pivots: Sequence[float | None],
        guard_pivots: Sequence[float] = (),
        *,
        claims_better: bool,
    ) -> "Limits":
        # A strict test that is one-sided looks for a loss, and could err both ways on a tie.
        leans = overall.strict and overall.goal.one_sided
        if not (task_pivots or guard_pivots or leans):
            return cls(overall)
        better = 0.0
        if claims_better:
            better = 0.5 if overall.strict and not leans else PARAMETERS.better_in_a_suite
        parts = 1 + sum(pivot is not None for pivot in task_pivots) + len(guard_pivots)
        below = (1 - better) / parts
        goal = replace(overall.goal, below_share=below, above_share=better or 1.0)
        tasks = [
            None if pivot is None else Limit(PastPivot(pivot, unit=goal.unit, below_share=below))
            for pivot in task_pivots
        ]
        guards = [
            Limit(PastPivot(pivot, expected=_expected_of_a_guard(pivot), below_share=below))
            for pivot in guard_pivots
        ]
        return cls(overall._replace(goal=goal), tasks, guards)

    def seeking_losses(self) -> "Limits":
        """Return these limits with their bets tuned for a policy that blocks only a proved loss."""

        def tuned(limit: Limit) -> Limit:
            return limit._replace(goal=replace(limit.goal, seeks_a_loss=True))

        tasks, guards = [own and tuned(own) for own in self.tasks], list(map(tuned, self.guards))
        return replace(self, overall=tuned(self.overall), tasks=tasks, guards=guards)


TIGHT_GUARD = 0.75
"""From this pivot up, a guard is on a rare event."""


def _expected_of_a_guard(pivot: float) -> float | None:
    """Bet that a healthy model has a rare event a fifth as often as its guard allows."""
    return 1 - (1 - pivot) / 5 if pivot >= TIGHT_GUARD else None


def by_task(
    name: str, limit: TaskLimit | None, tasks: Sequence[str], check: Callable[[str, float], float]
) -> list[float | None]:
    """Give each task its value of the option `name`. A mapping may leave tasks without one."""
    if limit is None:
        return []
    if tuple(tasks) == ("",):
        raise InputError(
            f"--{name.replace('_', '-')} ({name}=) needs tasks, and these items have none. Give "
            "the items a column named 'task', or give each file a [tasks.NAME] table in --config."
        )
    if not isinstance(limit, Mapping):
        return [check(name, limit)] * len(tasks)
    unknown = [str(task) for task in limit if task not in tasks]
    if unknown or not limit:
        named = listed(unknown) if unknown else "no task"
        raise InputError(f"{name} names {named}. The tasks are {listed(tasks, most=30)}.")
    return [check(f"{name} for {t!r}", limit[t]) if t in limit else None for t in tasks]


def joint_standing(standings: Sequence[Standing | None]) -> Standing:
    if "fail" in standings:
        return "fail"
    return "undecided" if "undecided" in standings else "pass"
