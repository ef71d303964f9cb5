"""What a gate or a comparison blocks: anything but a proved pass, or only a proved loss."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, get_args

import numpy as np

from stopwise.data.arrays import Floats, Indices
from stopwise.data.errors import InputError, check_choice, warn
from stopwise.data.options import BlockOn
from stopwise.data.population import Population
from stopwise.data.scale import Scale
from stopwise.methods.result import StopReason
from stopwise.stats.beliefs.forecast import Forecast
from stopwise.stats.bets import PARAMETERS
from stopwise.stats.betting import TOLERANCE
from stopwise.stats.certified.designs import Frame
from stopwise.stats.certified.goals import Limit
from stopwise.stats.certified.mean import CertifiedMean, Goal, ScoreRange
from stopwise.stats.certified.sampling import Sampling

NOT_BLOCKED = "not_blocked"
_ENDS: frozenset[StopReason] = frozenset({"budget", "exhausted", "complete", "futility", "rounds"})
_OTHER_POLICY = "--block-on regression, which blocks only a proved loss"
CHANGED_BY_CHANCE = 0.05
"""The share of the items whose scores an unchanged app is taken to change from run to run."""
_COST_OF_MIXING = 0.7
FORECAST = "A forecast from before the first call"
"""Opens a warning that is of use only as a run begins."""


def blocks_only_losses(block_on: BlockOn) -> bool:
    check_choice("block_on", block_on, get_args(BlockOn))
    return block_on == "regression"


class Collapse(NamedTuple):
    """The `scores` that a broken app would give one mean, and the limit that should stop it.

    Attributes
    ----------
    words
        What that app does.
    positions, guard
        The items of the task, or the number of the guard, if the mean is a task's or a guard's.
    """

    words: str
    limit: Limit
    frame: Frame
    population: Population
    scores: Floats
    positions: Indices | None = None
    guard: int | None = None
    mean_of: Callable[[Sampling, Callable[[], Forecast], Goal], CertifiedMean] = CertifiedMean

    @property
    def misses_the_limit(self) -> bool:
        floors = np.minimum(self.frame.floors, self.scores)
        return bool(self.frame.weights @ floors < self.limit.goal.pivot - TOLERANCE)


def let_through(
    fields: Mapping[str, Any], *, hides_a_loss: bool, collapse: Collapse | None
) -> dict[str, Any]:
    """Change the `fields` of a result that proves nothing, where only a proved loss is blocked.

    A run that was cut short has not had its chance to prove one. Failed calls count at their best
    in a proof, so a run in which they may hide one is not let through either. Nor is a run whose
    every score fits a `collapse`: unlucky draws or a weak old model can leave that unproved.
    """
    if fields["stop_reason"] not in _ENDS:
        return {}
    if hides_a_loss:
        return {"stop_reason": "failures"}
    if collapse is None:
        return {"verdict": NOT_BLOCKED}
    warning = (
        f"This run is not let through, since an app that {collapse.words} would have given the "
        "same scores. They are too few to prove that loss."
    )
    return {"warnings": (*fields["warnings"], warning)}


def shows_a_collapse(mean: CertifiedMean, scores: Floats, pivot: float, draws: int) -> bool:
    """Say whether a new `mean` would be shown below `pivot`, if the items had these `scores`."""
    for _ in range(draws):
        if mean.is_below(pivot) or (draw := mean.propose()) is None:
            break
        mean.take(*draw)
        mean.observe(*draw, ScoreRange.of(float(scores[draw[0]])))
    return mean.is_below(pivot)


def nothing_to_block_on(
    source: str, collapse: str, *, is_short_of_calls: bool, is_of_a_task: bool
) -> InputError:
    remedy = "Add items or give a higher --budget" if is_short_of_calls else "Add items"
    for_a_task = " Or give that task no limit, or merge it with another." if is_of_a_task else ""
    return InputError(
        f"{source}: --block-on regression could not prove the loss even of an app that {collapse}. "
        "That takes more independent scores than this run's items, clusters, weights and budget "
        f"give. {remedy}.{for_a_task} A deterministic app can be judged exactly on one full run: "
        "--over run, with no --budget or --cluster."
    )


def scores_to_prove(gap: float, variance: float, alpha: float, room: float = 1.0) -> float:
    """Count the scores after which half of the runs have shown a mean to be `gap` past its limit.

    The worst score lies `room` short of the limit, which caps the bets.
    """
    if gap <= 0:
        return math.inf
    bet = min(gap / max(variance, 1e-12), PARAMETERS.worst_loss / max(room, 1e-12))
    return (_COST_OF_MIXING - math.log(alpha)) / (bet * gap - bet**2 * variance / 2)


def warn_if_margin_is_out_of_reach(margin: float, units: int, alpha: float, scale: Scale) -> None:
    """Say so if so few independent items would seldom pass an unchanged app."""

    def needed(share: float) -> float:
        return scores_to_prove(share, CHANGED_BY_CHANCE, alpha)

    if needed(margin / scale.span) <= units:
        return
    # With twice those items, most runs pass.
    wider = next((m for m in np.arange(1, 100) / 100 if 2 * needed(m) <= units), None)
    remedies = [f"about {float(f'{2 * needed(margin / scale.span):.2g}'):,.0f} items"]
    if wider is not None:
        remedies.append(f"--margin {wider * scale.span:.3g}")
    warn(
        f"{FORECAST}: {units:,} independent items are probably too few to pass at this margin. "
        "That assumes two equally good models, whose scores differ by chance on "
        f"{CHANGED_BY_CHANCE:.0%} of the items. They would need {', '.join(remedies)}, or "
        f"{_OTHER_POLICY}."
    )


def warn_if_threshold_is_out_of_reach(pivot: float, units: int, alpha: float, scale: Scale) -> None:
    """Say so if no test could pass even a flawless model on so few independent items."""
    if pivot**units <= alpha:
        return
    # The bets take up to half as many items again as the exact binomial test.
    lower = math.floor(100 * alpha ** (1.5 / units)) / 100
    more = f"about {1.5 * math.log(alpha, pivot):,.0f} items" if pivot < 1 else "--over run"
    warn(
        f"On {units:,} independent items, a pass is out of reach even for a flawless model. It "
        f"would take {more}, --threshold {scale.from_unit(lower):.3g}, or {_OTHER_POLICY}."
    )
