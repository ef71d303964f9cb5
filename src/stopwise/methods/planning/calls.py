"""How many calls a run will take, forecast before its first one.

The calls follow from the mean and the variance of one draw's signal. Past models suggest those
(`Candidates`), and a formula for each goal turns them into a distribution of draws
(`draws_to_width`, `draws_to_verdict`). A forecast is a range of the mixture over the candidates.
Nothing here bears on a run or on its promise.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from stopwise.data.arrays import Floats
from stopwise.data.errors import check_between
from stopwise.methods.compare.pair import EQUAL
from stopwise.methods.lag import widened
from stopwise.methods.planning.formulas import (
    PARAMETERS,
    Candidates,
    Signals,
    draws_to_verdict,
    draws_to_width,
    draws_worth,
    mixture,
    narrowest_range,
)
from stopwise.methods.procedure import Procedure
from stopwise.stats.certified.designs import Guided
from stopwise.stats.certified.goals import PastPivot, ToWidth

Basis = Literal["budget", "expect", "history", "assumption", "limit"]


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """The calls that a run would make at one true score.

    Attributes
    ----------
    value, label
        The score, or new minus old, as a number and in words.
    low, high
        The likely range of the calls.
    unfinished
        The chance of using up the calls without an answer.
    """

    value: float
    label: str
    low: int
    high: int
    unfinished: float


@dataclass(frozen=True, kw_only=True)
class CallRange:
    """The calls that a run is likely to make.

    Attributes
    ----------
    low, high, chance
        The range, and the chance that it holds the calls. Without a chance, the ends are the least
        and most that are possible, and `high` is None if there is no most.
    most, unfinished
        The most calls that the run can make, and the chance that it ends there short of its goal.
    basis, rests_on
        What the range rests on, in a word and in a sentence.

        - ``"budget"``: the budget or the number of items fixes the calls.
        - ``"history"``: a formula, with the past models' means and variances.
        - ``"expect"``: a formula, at the mean that `expect` gives.
        - ``"assumption"``: a formula, for right-or-wrong scores from 10% to 90%.
        - ``"limit"``: only the upper limit is known.
    measure, scenarios
        What the calls depend on, the score or the difference, and the calls at some values of it.
    """

    low: int
    high: int | None
    chance: float | None = None
    most: int | None
    unfinished: float | None = None
    basis: Basis
    rests_on: str
    measure: str = "score"
    scenarios: tuple[Scenario, ...] = ()

    @property
    def is_wide(self) -> bool:
        return self.high is None or self.high > PARAMETERS.useful_ratio * self.low


def forecast_calls(
    procedure: Procedure[Any], expect: float | None = None, *, scenarios: bool = True
) -> CallRange:
    """Forecast a procedure that has been told no outcome. `expect` is in the user's units."""
    found, repeats = _in_draws(procedure, expect, scenarios=scenarios), procedure.attempts.repeats
    if repeats is None or found.most == 0:
        return found
    fewest = min(reducer.fewest_attempts(procedure.scale) for reducer in repeats.reducers)
    budget = procedure.budget

    def at_most(draws: int) -> int:
        # Attempts that settled items spare may go to further draws.
        has_savings = procedure.spends_savings and fewest < repeats.most
        return (
            budget
            if budget and has_savings and draws == procedure.draw_budget
            else draws * repeats.most
        )

    attempts = f"{fewest} to {repeats.most}" if fewest < repeats.most else f"{repeats.most}"
    note = f" An item takes {attempts} attempts"
    if found.chance:
        note += ", whose score is taken to vary as much as one's"
    return replace(
        found,
        low=fewest * found.low,
        high=found.high and at_most(found.high),
        most=found.most and at_most(found.most),
        rests_on=f"{found.rests_on}{note}.",
        scenarios=tuple(
            replace(s, low=fewest * s.low, high=at_most(s.high)) for s in found.scenarios
        ),
    )


def _in_draws(procedure: Procedure[Any], expect: float | None, *, scenarios: bool) -> CallRange:
    if procedure.done:
        return CallRange(low=0, high=0, most=0, basis="budget", rests_on="No call is needed.")
    most = procedure.most_draws()
    if procedure.calls_are_fixed:
        assert most is not None
        fixes = "The budget fixes" if most == procedure.draw_budget else "The items fix"
        return CallRange(
            low=most, high=most, most=most, basis="budget", rests_on=f"{fixes} the calls."
        )
    if cause := _beyond_formulas(procedure):
        bound = "the budget" if most == procedure.draw_budget else "a full run"
        if most is None:
            bound = "nothing until you give --budget"
        return _up_to(most, f"The calls of {cause} cannot be forecast, and are bounded by {bound}.")
    planner = _Planner(procedure)
    found = planner.forecast(expect)
    return planner.with_scenarios(found) if scenarios else found


def _beyond_formulas(procedure: Procedure[Any]) -> str | None:
    means, settings = procedure.certified_means(), procedure.settings()
    causes = {
        "this kind of run": not means,
        "a run with guards": settings.get("guards"),
        "F1, precision or recall": settings.get("ratio"),
        "a run with limits on its tasks": len(means) > 1,
        "a run over clusters": settings.get("cluster"),
        "the published method": settings.get("method") == "celeus",
        "a population with known scores": means and means[0].widening,
    }
    return next((cause for cause, applies in causes.items() if applies), None)


def _up_to(most: int | None, rests_on: str) -> CallRange:
    return CallRange(low=1, high=most, most=most, basis="limit", rests_on=rests_on)


class _Planner:
    """Forecasts a procedure that stops when its one certified mean has reached a goal."""

    def __init__(self, procedure: Procedure[Any]) -> None:
        [mean], pool = procedure.certified_means(), procedure.pool
        assert pool is not None
        self._procedure, self._mean, self._scale = procedure, mean, pool.scale
        self._most = procedure.most_draws()
        self._test = mean.goal if isinstance(mean.goal, PastPivot) else None
        # A difference spans two score ranges, so one of them is half of its unit scale.
        self._is_pair = self._test is not None and self._test.unit < 1
        self._guided = isinstance(mean.design, Guided) and pool.history is not None
        self._candidates = Candidates(
            pool, mean.design.frame, is_pair=self._is_pair, guided=self._guided
        )

    def forecast(self, expect: float | None) -> CallRange:
        candidates, past = self._candidates, self._candidates.past_models
        what = "difference" if self._is_pair else "score"
        like = "right-or-wrong scores" if past else "right-or-wrong scores (there is no history)"
        if candidates.from_history:
            like = f"the {past:,} past models in the history" if past > 1 else "the one past model"
        rests_on = f"A formula, with the variance of {like}"
        if expect is not None and candidates.is_possible(expected := self._to_unit(expect)):
            rests_on += f", at the {what} that you expect, {self._show(expect)}."
            found = self._range([candidates.with_mean(expected)], "expect", rests_on)
        elif past >= PARAMETERS.fewest_models:
            rests_on += f". It holds if the {what} is like one of theirs"
            rests_on += ", or near the limit." if self._test else "."
            # A limit is set with the new model in mind, so half of the mixture lies near it.
            near = [candidates.with_mean(mean) for mean in self._near_the_limit()]
            parts = [candidates.signals, mixture(near)] if near else [candidates.signals]
            found = self._range(parts, "history", rests_on)
        elif self._test:
            rests_on = f"The calls depend on the unknown {what}. The table assumes {like}."
            found = _up_to(self._most, rests_on)
        else:
            parts = [candidates.with_mean(mean) for mean in np.linspace(0.1, 0.9, 9)]
            ends = " to ".join(map(self._show, self._scale.interval(0.1, 0.9)))
            found = self._range(parts, "assumption", f"{rests_on}, for any score from {ends}.")
        return replace(found, measure=what)

    def with_scenarios(self, found: CallRange) -> CallRange:
        means = self._near_the_limit()
        if not self._test and (found.is_wide or found.basis == "assumption"):
            means = list(PARAMETERS.scores)
        scenarios = sorted(map(self._scenario, means), key=lambda scenario: scenario.value)
        return replace(found, scenarios=tuple(scenarios))

    def _near_the_limit(self) -> list[float]:
        if self._test is None:
            return []
        means = (self._test.pivot + self._test.unit * gap for gap in PARAMETERS.gaps)
        return [mean for mean in means if self._candidates.is_possible(mean)]

    def _scenario(self, mean: float) -> Scenario:
        found = self._range([self._candidates.with_mean(mean)], "expect", "")
        assert found.high is not None
        value = round(self._from_unit(mean), 12) + 0  # Adding 0 drops the sign of a negative zero.
        return Scenario(
            value=value,
            label=self._show(value),
            low=found.low,
            high=found.high,
            unfinished=found.unfinished or 0,
        )

    def _range(self, parts: list[Signals], basis: Basis, rests_on: str) -> CallRange:
        mean, signals, rng = self._mean, mixture(parts), np.random.default_rng(0)
        if self._test:
            fresh = draws_to_verdict(mean, self._test, signals, rng, guided=self._guided)
        else:
            assert isinstance(mean.goal, ToWidth)
            fresh = draws_to_width(mean, mean.goal, signals, rng)
        needed = self._procedure.step_cost * np.ceil(draws_worth(fresh, mean))
        most = math.inf if self._most is None else self._most
        calls = np.minimum(self._with_open_calls(needed, rng), most)
        for chance in (*PARAMETERS.chances, PARAMETERS.chance_if_wide):
            low, high = narrowest_range(calls, chance)
            if high <= PARAMETERS.useful_ratio * low:
                break
        return CallRange(
            low=low,
            high=high,
            chance=chance,
            most=self._most,
            unfinished=round(float(np.mean(needed > most)), 2),
            basis=basis,
            rests_on=rests_on,
        )

    def _with_open_calls(self, calls: Floats, rng: np.random.Generator) -> Floats:
        """Add the calls that are open at the stop. A verdict often comes before it was due."""
        if ends := self._procedure.planned_rounds():
            return self._in_rounds(calls, ends)
        lag = self._procedure.lag
        if not (self._procedure.lag_widens and self._test):
            return calls + lag - 1
        to_come = calls * rng.exponential(PARAMETERS.surprise, len(calls))
        lags = [widened(lag, made, left) - 1 for made, left in zip(calls, to_come, strict=True)]
        return np.asarray(calls + lags)

    def _in_rounds(self, calls: Floats, ends: list[int]) -> Floats:
        """Go on to a round's end. The later rounds of a width follow the stop closely."""
        if self._test is None and len(ends) > 2:
            return np.asarray(np.maximum(PARAMETERS.rounds_to_a_width * calls, ends[0]))
        due = np.searchsorted(ends, PARAMETERS.bets_on_a_round * calls)
        return np.asarray(np.take(ends, due, mode="clip"), dtype=float)

    def _to_unit(self, value: float) -> float:
        scale = self._scale
        if self._is_pair:
            return EQUAL + (-value if scale.lower_is_better else value) / scale.span / 2
        return float(
            scale.to_unit(check_between("expect", value, scale.low, scale.high, ends=True))
        )

    def _from_unit(self, mean: float) -> float:
        scale = self._scale
        if self._is_pair:
            return 2 * scale.span * (EQUAL - mean if scale.lower_is_better else mean - EQUAL)
        return float(scale.from_unit(mean))

    def _show(self, value: float) -> str:
        return self._scale.show_difference(value) if self._is_pair else self._scale.show(value)
