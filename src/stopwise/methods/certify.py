"""A model's score to a given width, with an interval that holds whenever you stop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Unpack, get_args

from stopwise.data.errors import check_between, check_choice
from stopwise.data.items import Item
from stopwise.data.options import Over
from stopwise.data.population import is_plain_sample
from stopwise.data.results import Results
from stopwise.methods.certified import CertifiedProcedure
from stopwise.methods.labels import LabelledModel, Labels, RatioOfLabels
from stopwise.methods.pooled import Known, ProcedureOptions
from stopwise.methods.procedure import Rng
from stopwise.methods.result import NO_SCORE, IntervalResult, Observation, StopReason
from stopwise.methods.rounds import ends_for_a_width
from stopwise.methods.subject import SURROGATE
from stopwise.stats.beliefs.forecast import Forecast
from stopwise.stats.bets import Bets, CeleusBets, DeadlineBets
from stopwise.stats.certified import celeus
from stopwise.stats.certified.designs import Guided, by_deviation
from stopwise.stats.certified.goals import AtBudget, ToWidth
from stopwise.stats.certified.parameters import PARAMETERS
from stopwise.stats.certified.suite import OneMean

CertifyMethod = Literal["default", "celeus"]

_DEFAULT_WIDTH = 0.05


@dataclass(frozen=True, kw_only=True, repr=False)
class CertifyResult(IntervalResult):
    """A certified score.

    Attributes
    ----------
    width
        The width that was asked for, if any. By default it is 5% of the score range, or None if a
        full run's calls did not reach that.
    calls_for_width
        If a full run's calls did not reach the width, a budget that should let a new run reach it.
    observed
        Every score that the result rests on, with those of a `known` run.
    ratio
        With a `positive` label, what the interval is of.
    """

    width: float | None
    observed: tuple[Observation, ...]
    calls_for_width: int | None = None
    ratio: RatioOfLabels | None = None

    def _headline(self) -> str:
        if all(seen.score is None for seen in self.observed) and self.high > self.low:
            return NO_SCORE
        if self.ratio and not self.ratio.is_defined:
            return self.ratio.why_undefined
        if self._is_exact(self.low, self.high):
            return f"The {self.ratio or 'score'} is {self._scale.show(self.estimate)}."
        return f"The {self.ratio or 'score'} is {self._score_and_interval()}."

    def _facts(self) -> list[tuple[str, str]]:
        facts = super()._facts()
        if self.width is not None:
            facts.append(self._width_beside(self.width))
        if self.calls_for_width is not None:
            width = self.width or _DEFAULT_WIDTH * self._scale.span
            remedy = (
                f"start a new run with --width {width:g} --budget {self.calls_for_width}, which "
                "asks items again. Or give --over run, for the exact score of one run"
            )
            facts.append(("To narrow it", remedy))
        return facts


class Certify(CertifiedProcedure[CertifyResult]):
    """The ask/tell form of `stopwise.certify`, which describes the options.

    With ``surrogate=True``, the first draws have the role ``"surrogate"``, one for each item.

    Examples
    --------
    >>> import stopwise as sw
    >>> run = sw.Certify([sw.Item(str(n)) for n in range(500)], width=0.2, rng=0)
    >>> while (draw := run.ask()) is not None:
    ...     run.tell(draw, int(draw.item.id) % 4 > 0)
    >>> run.result().low <= 0.75 <= run.result().high
    True
    """

    verb = "certify"
    _unpaid_roles = frozenset({SURROGATE})

    def __init__(
        self,
        items: Sequence[Item],
        *,
        history: Results | None = None,
        width: float | None = None,
        metric: str | None = None,
        positive: str | None = None,
        budget: int | None = None,
        rounds: int | None = None,
        over: Over | None = None,
        method: CertifyMethod = "default",
        cluster: str | None = None,
        known: Known | None = None,
        surrogate: bool = False,
        confidence: float = 0.95,
        rng: Rng = None,
        **options: Unpack[ProcedureOptions],
    ) -> None:
        check_choice("method", method, get_args(CertifyMethod))
        published = method == "celeus"
        others = {"known": known, "surrogate": surrogate, "method": method if published else None}
        labels = Labels.of(items, metric, positive, {**options, **others})
        keep = labels.items_to_ask(over, options) if labels else None
        super().__init__(
            items, history=history, budget=budget, confidence=confidence, rng=rng, known=known,
            rounds=rounds, keep=keep, **options,
        )  # fmt: skip
        self._method, self._surrogate = method, surrogate
        # With nothing to guide the draws, an item that is asked twice only leaves another unseen.
        is_guided = history is not None or known is not None or surrogate or method == "celeus"
        fits = width is None and (self.draw_budget or math.inf) <= len(self.pool)
        if over is None and fits and not is_guided and is_plain_sample(self.pool):
            over = "population"
        self._stand_for(over, cluster)
        self._width_is_default = width is None and budget is None
        if self._width_is_default:
            width = _DEFAULT_WIDTH * self.scale.span
        # The other means run out of items by themselves.
        self._ends_at_full_run = budget is None and self._over == "reruns"
        if self._ends_at_full_run:
            self._default_budget(len(self.pool))
        self._width = None if width is None else check_between("width", width, 0, self.scale.span)
        model = self._one_model(surrogate=surrogate, population_via_run=published)
        self._subject = LabelledModel(self.pool, labels) if labels else model
        self._goal = goal = self._goal_for(published=published)
        # `sampling_for` picks the design, which over reruns is `WithReplacement`.
        sampling = self._sampling(
            planned=goal.calls_planned(1 - self._confidence),
            population_via_run=published,
            steering=celeus.steering if published else by_deviation,
        )
        # A default width that is out of reach is not refused, if the bets can make do without it.
        must_reach = not self._width_is_default or sampling.widening > 0
        if isinstance(goal, ToWidth) and self._over == "population" and must_reach:
            goal.check_population(self.pool, self._population, sampling)

        def fixed() -> Forecast:
            return celeus.fixed_forecast(self.pool, model.hints, model.uncertainty)

        mean = self._subject.mean(sampling, fixed if published else self._subject.forecast, goal)
        self._use(OneMean(mean))
        if isinstance(goal, ToWidth) and self._failure_score is None:
            self._watch.tolerable = goal.tolerable_failures(mean)

    def result(self) -> CertifyResult:
        fields = self._interval_fields()
        needed = self._calls_for_width() if fields["stop_reason"] == "budget" else None
        # Nobody asked for the default width, so missing it is no failure.
        is_spent = fields["stop_reason"] in ("budget", "exhausted", "rounds")
        width = None if self._width_is_default and is_spent else self._width
        return CertifyResult(
            **fields,
            method=self._method,
            width=width,
            calls_for_width=needed,
            observed=tuple(self._observed),
        )

    def _calls_for_width(self) -> int | None:
        """Guess what a new run would need, if a full run's calls did not reach the width."""
        if not self._ends_at_full_run or self._width is None:
            return None
        mean = self._means.overall
        low, high = mean.interval
        reached, wanted = (
            w - mean.lost_to_failures for w in (high - low, self._width / self.scale.span)
        )
        if wanted <= 0:
            return None
        calls = PARAMETERS.room_for_a_new_run * self.calls * (reached / wanted) ** 2
        return int(float(f"{max(calls, 10):.2g}"))

    def _goal_for(self, *, published: bool) -> ToWidth | AtBudget:
        bets: Callable[[], Bets] = partial(DeadlineBets, raised=self._width is None)
        if published:
            tail = (1 - self._confidence) / (4 if self._over == "population" else 2)
            bets = partial(CeleusBets, tail)
        if self._width is None:
            return AtBudget(lambda: self._calls_and_budget_for_bets()[1] or 1, bets)
        return ToWidth(self._width / self.scale.span, bets, self._last_draw)

    def _last_draw(self) -> int | None:
        """Forecast the draws that a full run's calls pay for, if the run ends with those.

        A budget that the user gave may be raised, so its bets stay tuned to the width.
        """
        made, draw_budget = self._calls_and_budget_for_bets()
        if self._over == "population" and draw_budget is None and not self._known:
            return len(self.pool)
        if not self._ends_at_full_run or draw_budget is None:
            return None
        calls, draws = self.budget, len(self._steps)
        if calls is None or self.attempts.repeats is None:
            return draw_budget
        # Items that are settled early spare attempts, which pay for further draws.
        calls_a_draw = (made + self.attempts.most) / (draws + 1)
        return max(draw_budget, int((calls - self.attempts.most) / calls_a_draw))

    def _round_ends(self, left: int) -> list[int]:
        mean, last = self._means.overall, self.most_draws()
        if isinstance(self._goal, ToWidth):
            needed = mean.draws_needed
            return ends_for_a_width(left, mean.observed, needed, last)
        # Only draws that learn from the scores gain by waiting for some.
        ends = super()._round_ends(left)
        return ends if isinstance(mean.design, Guided) else ends[-1:]

    def _stop(self) -> StopReason | None:
        goal, mean = self._goal, self._means.overall
        return goal.review(mean, self._watch) if isinstance(goal, ToWidth) else None

    def settings(self) -> dict[str, Any]:
        own = {SURROGATE: self._surrogate, "method": self._method, "width": self._width}
        return super().settings() | own
