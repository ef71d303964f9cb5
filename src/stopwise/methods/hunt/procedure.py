"""`Hunt`, the ask/tell form of `hunt`."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from stopwise.data.errors import InputError, check_between, check_choice, check_count, check_switch
from stopwise.data.jsonable import jsonable
from stopwise.data.outcome import Outcome
from stopwise.data.scale import Scale
from stopwise.methods.hunt.arms import (
    Arm,
    ArmRecord,
    Arms,
    RisingThreshold,
    Search,
    Utility,
    UtilityFunction,
)
from stopwise.methods.hunt.baselines import CoupSearch, UniformSearch
from stopwise.methods.hunt.guided import GuidedSearch, Proposals
from stopwise.methods.hunt.parameters import PARAMETERS
from stopwise.methods.hunt.result import (
    ConfigurationRow,
    Example,
    Explored,
    HuntResult,
    Reevaluation,
)
from stopwise.methods.hunt.rules import describe_regions
from stopwise.methods.procedure import Draw, Procedure, Rng
from stopwise.spaces.config import Config, config_label
from stopwise.spaces.groups import Groups
from stopwise.spaces.space import Space, as_space, new_seed
from stopwise.stats.independent import lower_bound, upper_bound

# Asking the top of the list again, on questions that had no part in choosing it.


def default_calls(budget: int) -> int:
    return min(PARAMETERS.most_fresh_calls, budget // 10)


class Reevaluator:
    """Plans fresh draws and counts them. The search never sees their outcomes."""

    def __init__(self) -> None:
        self.planned: deque[Arm] = deque()
        self.tallies: defaultdict[Arm, ArmRecord] = defaultdict(ArmRecord)

    def plan(self, ranked: list[Arm], calls: int) -> None:
        most = min(PARAMETERS.most_reevaluated, calls // PARAMETERS.fewest_fresh_draws)
        top = ranked[: max(1, most)]
        self.planned = deque(top[at % len(top)] for at in range(calls if top else 0))

    def rows(self, ranked: list[Arm], confidence: float) -> tuple[Reevaluation, ...]:
        surprise = math.log(2 / (1 - confidence))
        return tuple(
            _row(rank, arm, self.tallies[arm], surprise)
            for rank, arm in enumerate(ranked, 1)
            if arm in self.tallies
        )


def _row(rank: int, arm: Arm, tally: ArmRecord, surprise: float) -> Reevaluation:
    at_best = (tally.total + tally.failed) / tally.draws
    return Reevaluation(
        rank=rank,
        config=dict(arm.values),
        certified=arm.proved is not None,
        calls=tally.draws,
        failed=tally.failed,
        error=tally.error,
        utility=arm.ceiling * tally.mean,
        low=arm.ceiling * lower_bound(tally.mean, tally.draws, surprise),
        high=arm.ceiling * upper_bound(at_best, tally.draws, surprise),
    )


# `Hunt`, the ask/tell form of `hunt`.

Method = Literal["default", "coup", "uniform"]

_SURPRISE_BEYOND_ALPHA = {"default": 2.5, "coup": 22.0, "uniform": 0.0}
"""About how many nats more than ln(1 / alpha) one certificate takes."""
_EXAMPLES = 3
_UNCERTIFIED = 10
_EXPLORED = 2000


class Hunt(Procedure[HuntResult]):
    """Certify configurations whose mean utility is above a threshold, in a loop of your own.

    Each draw's `item` is a `Config`. Make a fresh question from it and its `seed`, and tell the
    model's score. An outcome's ``item``, ``question`` and ``answer`` metrics appear in the
    examples.
    `hunt` states the promise.

    Parameters
    ----------
    space
        A `Space`, or the mapping that one is built from.
    min_error, budget, batch, method, utility, max_utility, adaptive, repulsion, reevaluate
        As in `stopwise.hunt`.
    failure_score
        A score for failed calls, which otherwise have utility 0.

    Examples
    --------
    >>> hunt = Hunt({"digits": range(1, 9)}, min_error=0.7, budget=300, rng=0)
    >>> while draw := hunt.ask():
    ...     hunt.tell(draw, draw.item["digits"] < 7)
    >>> sorted(found.config["digits"] for found in hunt.result().certified)
    [7, 8]
    """

    verb = "hunt"
    _is_repeatable = False
    _searches_again = True

    def __init__(
        self,
        space: Space | Mapping[str, Any],
        *,
        min_error: float = 0.8,
        budget: int = 2000,
        batch: int = 20,
        method: Method = "default",
        utility: str | UtilityFunction = "error",
        max_utility: float | None = None,
        adaptive: bool = False,
        repulsion: float = 0.1,
        reevaluate: int | None = None,
        confidence: float = 0.95,
        rng: Rng = None,
        score_range: Sequence[float] = (0, 1),
        lower_is_better: bool = False,
        failure_score: float | None = None,
    ) -> None:
        super().__init__(
            budget=check_count("budget", budget),
            confidence=confidence,
            rng=rng,
            scale=Scale.declared(score_range, lower_is_better),
            lag=check_count("batch", batch),
            failure_score=failure_score,
        )
        check_choice("method", method, _SURPRISE_BEYOND_ALPHA)
        if adaptive and method == "uniform":
            raise InputError("The uniform method has a fixed threshold. Drop adaptive.")
        if reevaluate is not None and check_count("reevaluate", reevaluate, least=0) >= budget:
            raise InputError(
                f"reevaluate is {reevaluate:,}, which leaves nothing of the budget of {budget:,} "
                "for the search. Lower it."
            )
        self._space = as_space(space)
        self._method, self._reevaluate = method, reevaluate
        self._adaptive = check_switch("adaptive", adaptive)
        self._min_error = check_between("min_error", min_error, 0)
        self._repulsion = check_between("repulsion", repulsion, 0, ends=True)
        self._utility = Utility(utility, max_utility, self._space)
        self._arms = Arms(self._space, self._utility)
        surprise = _SURPRISE_BEYOND_ALPHA[method] - math.log(1 - self._confidence)
        self._threshold = RisingThreshold(
            self._min_error, adaptive=self._adaptive, surprise=surprise
        )
        # The search must not see the seeds of questions, so they have a stream of their own.
        (self._seeds,) = self._rng.spawn(1)
        self._search = self._new_search()
        self._again = Reevaluator()
        self._searched_with: int | None = None
        """The budget under which the search last ended."""
        self._awaited: deque[Arm] = deque()

    def result(self) -> HuntResult:
        """Return the findings from the outcomes applied so far."""
        ranked, count = self._ranked(), len(self._arms.certified)
        findings = [_finding(arm, self._space) for arm in ranked[: count + _UNCERTIFIED]]
        search = self._search
        return HuntResult(
            **self._common_fields(),
            method=self._method,
            promise="certified",
            certified=tuple(findings[:count]),
            uncertified=tuple(findings[count:]),
            rules=describe_regions(self._arms, self._min_error),
            reevaluation=self._again.rows(ranked, self._confidence),
            explored=_explored(self._arms.all),
            optimality=search.optimality() if isinstance(search, CoupSearch) else None,
            min_error=self._min_error,
            adaptive=self._adaptive,
            threshold=self._threshold.value,
            utility=self._utility.name,
            parameters=self._space.described(),
            tried=int(np.count_nonzero(self._arms.draws)),
            search_calls=self._arms.calls,
            warnings=self._warnings(),
        )

    def _new_search(self) -> Search:
        arms, threshold, rng, alpha = self._arms, self._threshold, self._rng, 1 - self._confidence
        anchors = self._utility.within_reach(self._min_error, rng)
        if self._method == "uniform":
            calls = int(self._remaining) - self._reserve
            return UniformSearch(arms, self._min_error, calls, alpha, rng)
        if self._method == "coup":
            return CoupSearch(
                arms, threshold, batch=self.lag, alpha=alpha, repulsion=self._repulsion, rng=rng
            )
        proposals = Proposals(arms, threshold, anchors, self._repulsion, rng)
        return GuidedSearch(arms, threshold, proposals, alpha)

    @property
    def _reserve(self) -> int:
        return (
            default_calls(self.draw_budget or 0) if self._reevaluate is None else self._reevaluate
        )

    def _propose(self) -> list[Draw]:
        if self._searched_with != self.draw_budget:
            spare = int(self._remaining) - self._reserve
            if spare > 0 and (arms := self._search.propose(spare)):
                return [self._draw(arm, "search") for arm in arms]
            if self._open:
                return []
            self._searched_with = self.draw_budget
            self._again.plan(self._ranked(), min(self._reserve, int(self._remaining)))
        planned = self._again.planned
        return [self._draw(planned.popleft(), "reevaluation")] if planned else []

    def _draw(self, arm: Arm, stage: str) -> Draw:
        self._awaited.append(arm)
        return Draw(Config(arm.values, seed=new_seed(self._seeds)), notes={"stage": stage})

    def _apply(self, draw: Draw, outcome: Outcome, score: float | None) -> None:
        arm, share, error = self._awaited.popleft(), 0.0, None
        if score is not None:
            if outcome.failure is not None:
                outcome = replace(outcome, score=self._failure_score, failure=None)
            error = 1 - score
            share = self._utility.share(draw.item, outcome, error)
        if draw.notes["stage"] == "reevaluation":
            self._again.tallies[arm].add(share, error)
            return
        if share * arm.ceiling > self._min_error and len(arm.examples) < _EXAMPLES:
            arm.examples.append(_example(draw.item, outcome))
        self._arms.record(arm, share, error)
        self._search.apply(arm, share)

    def _ranked(self) -> list[Arm]:
        """List the certified arms by what was proved, then the best arm of each other cell."""
        arms = self._arms
        order = np.argsort(-arms.cautious_utilities(), kind="stable").tolist()
        best: dict[bytes, Arm] = {}
        for arm in map(arms.all.__getitem__, order):
            if arm.tally.total and arms.certified.get(arm.cell, arm) is arm:
                best.setdefault(arm.cell, arm)
        return sorted(best.values(), key=lambda arm: -(arm.proved or 0.0))

    def _warnings(self) -> tuple[str, ...]:
        if not self.failed or self._failure_score is not None:
            return ()
        return (
            f"{self.failed:,} of {self.calls:,} calls failed and counted as utility 0, "
            "so configurations on which calls fail are harder to certify.",
        )

    def settings(self) -> dict[str, Any]:
        return super().settings() | {
            "method": self._method,
            "min_error": self._min_error,
            "adaptive": self._adaptive,
            "utility": self._utility.name,
            "max_utility": self._utility.most,
            "repulsion": self._repulsion,
            "reevaluate": self._reevaluate,
        }

    def beyond_rows(self) -> dict[str, str]:
        return self._space.items.beyond_rows if isinstance(self._space, Groups) else {}

    def fingerprints(self) -> dict[str, str]:
        return {"space": self._space.fingerprint()}

    def state(self) -> dict[str, Any]:
        certified = self._arms.certified.values()
        state = {"certificates": [{"config": a.values, "threshold": a.proved} for a in certified]}
        if isinstance(self._search, GuidedSearch | UniformSearch):
            return state | self._search.state()
        return state

    def restore(self, state: Mapping[str, Any]) -> None:
        # Other stakes on the same outcomes would be a second chance of error.
        if jsonable(self.state()["certificates"]) != state["certificates"] or not math.isclose(
            self.state().get("alpha_wealth", 0), state.get("alpha_wealth", 0), rel_tol=1e-6
        ):
            raise InputError(
                "This hunt's tests differ from its journal's, so it cannot resume here. "
                "Resume it with the library versions that started it."
            )

    def status(self) -> str:
        return f"{len(self._arms.certified):,} certified, {len(self._arms.all):,} tried"

    def _describe(self, item: Config) -> dict[str, Any]:
        return {"config": dict(item), "seed": item.seed}

    def label(self, item: Config) -> str:
        return config_label(item)


def _example(config: Config, outcome: Outcome) -> Example:
    given = {name: outcome.metrics.get(name) for name in ("item", "question", "answer")}
    asked = {name: None if value is None else str(value) for name, value in given.items()}
    assert outcome.score is not None
    return Example(seed=config.seed, score=outcome.score, response=outcome.response, **asked)


def _explored(arms: list[Arm]) -> tuple[Explored, ...]:
    answered = [
        Explored(config=dict(arm.values), error=arm.first_error, certified=arm.proved is not None)
        for arm in arms
        if arm.first_error is not None
    ]
    count = min(len(answered), _EXPLORED)
    return tuple(answered[at * len(answered) // count] for at in range(count))


def _finding(arm: Arm, space: Space) -> ConfigurationRow:
    return ConfigurationRow(
        config=dict(arm.values),
        threshold=arm.proved,
        found_at=arm.found_at,
        error=arm.tally.error,
        utility=arm.tally.mean * arm.ceiling,
        calls=arm.tally.draws,
        errors=arm.tally.errors,
        failed=arm.tally.failed,
        items=space.size_of(arm.values),
        examples=tuple(arm.examples),
    )
