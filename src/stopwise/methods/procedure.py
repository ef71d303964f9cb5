"""The ask/tell protocol, and the sequential rules that every verb inherits from it.

The life of a draw:

1. It is *chosen* by the verb's `_propose`, which `Procedure._fill` calls while fewer than `lag`
   draws are open, or until a round is full. For a certified mean, the design in
   `stopwise.stats.certified` picks the item.
2. It is counted against the budget in `_add`, and handed out by `ask`.
3. It is *paid for* outside: `stopwise.running.runner`, or the user's own loop, makes the call and
   gives its outcome to `tell`, which adds it to the tally (`stopwise.methods.counting`).
4. It is *used* by the verb's `_apply`, in draw order. For a certified mean, that is where it is
   bet on: see `stopwise.methods.certified`.
"""

import math
import secrets
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np

from stopwise.data.errors import InputError, check_between, check_count
from stopwise.data.items import Item, item_label
from stopwise.data.outcome import Outcome, as_outcome, counted_score
from stopwise.data.repeats import Repeats
from stopwise.data.scale import Scale
from stopwise.methods.counting import Attempts, Tally
from stopwise.methods.lag import widened
from stopwise.methods.metric_table import ObservedMetric
from stopwise.methods.result import StopReason, VerbResult
from stopwise.methods.rounds import Rounds, ends_for_a_budget
from stopwise.stats.certified.goals import AtBudget
from stopwise.stats.failure_watch import FailureWatch

if TYPE_CHECKING:
    from stopwise.data.items import Items
    from stopwise.data.pool import Pool
    from stopwise.stats.certified.mean import CertifiedMean

R_co = TypeVar("R_co", bound=VerbResult, covariant=True)
Rng = int | np.random.Generator | None

_FUTILE_CHANCE = 0.05
_FORECAST_GROWTH = 1.02
"""The chance of an answer is forecast anew whenever the outcomes grow by this factor."""


@dataclass(frozen=True, slots=True)
class Draw:
    """One call that an ask/tell object wants made.

    A draw comes from `ask`. Make the call in any way, and give the draw back to `tell` with the
    outcome.

    Attributes
    ----------
    item
        What to send: an `Item`. In a `Hunt` with no generator of questions, a configuration.
    role
        Who should answer. It is ``"model"`` unless the class names others: ``"against"`` for
        the old model in `Compare`, a candidate's name in `Select`, or ``"surrogate"``.
    number
        The draw's place in the run, from 0. It may be given to `tell` in place of the draw, so it
        is all that a queue or another process needs to keep.
    notes
        The numbers that the draw was made with, kept for audit. Their names may change between
        releases.
    """

    item: Any
    _: KW_ONLY
    role: str = "model"
    number: int = -1
    notes: Mapping[str, Any] = field(default_factory=dict, hash=False)


def seed_from(rng: Rng) -> int:
    """Draw the integer seed that a run is reproduced from."""
    if rng is None:
        return secrets.randbelow(2**32)
    if isinstance(rng, np.random.Generator):
        return int(rng.integers(2**32))
    return check_count("rng (the seed)", rng, least=0)


class Procedure(ABC, Generic[R_co]):
    """A sequential experiment that proposes calls and accepts their outcomes, with no I/O.

    Outcomes may be told in any order. They are applied in draw order, one at a time, and draws
    are made between them until `lag` are open. So the result depends on the seed and the lag,
    never on which call finished first. Draws that are open when the answer becomes known are
    still asked for and applied.

    Users need only `ask`, `tell`, `done`, `extend` and `result`. The other public members serve
    the runner, the journal and the dry run. A subclass implements `_propose`, `_apply` and
    `result`.

    Attributes
    ----------
    draw_budget
        The most paid draws, or None for no limit. `budget` counts calls, of which a draw with
        repeats takes several; `attempts` converts between the two.
    lag, lag_widens
        How many draws may be open at once, and whether more may be while the stop is far.
    rounds
        If the calls are made in a few rounds, their count. They then take the place of the lag.
    stops_if_futile
        Whether the run pauses while an answer is unlikely. It does unless it is given a budget.
    tally
        The calls, failures, tokens, cost and metrics of the outcomes so far.
    drawn
        How many draws have been made.
    """

    verb: ClassVar[str]
    step_cost = 1
    """The paid draws that belong together, such as both models' on one item."""
    spends_savings = False
    """Whether the promise lets attempts that an item did not need pay for further draws."""
    shares_calls_evenly = False
    """Whether the paid roles take turns, so that each gets the same number of calls."""
    draws_again = True
    """Whether the mean over reruns is found by drawing with replacement."""
    _unpaid_roles: frozenset[str] = frozenset()
    """Roles whose calls count toward neither the budget nor `calls`."""
    _text_roles: frozenset[str] = frozenset()
    """Roles that are called for their response, not for a score."""
    _extendable = True
    """Whether the promise survives a raised budget."""
    _may_be_futile = False
    """Whether the verb forecasts `_chance_of_an_answer`."""
    _is_repeatable = True
    """Whether every score is of a given item, and so may be made from several attempts."""
    _searches_again = False
    """Whether a journal is replayed by running the search again, which must then never change."""

    def __init__(
        self,
        *,
        budget: int | None,
        confidence: float,
        rng: Rng,
        scale: Scale,
        lag: int = 1,
        lag_widens: bool = False,
        rounds: int | None = None,
        repeats: Repeats | None = None,
        failure_score: float | None = None,
    ) -> None:
        self.attempts = Attempts(repeats)
        self.budget: int | None = None
        self.draw_budget: int | None = None
        if budget is not None:
            self._set_budget(check_count("budget", budget))
        self.stops_if_futile = budget is None
        self._is_futile, self._next_forecast = False, 0
        self._confidence = check_between("confidence", confidence, 0.01, 1)
        self.seed = seed_from(rng)
        self._rng = np.random.default_rng(self.seed)
        self.lag = check_count("lag", lag)
        self.rounds = None if rounds is None else Rounds(rounds)
        self.lag_widens = lag_widens and self.lag > 1 and rounds is None
        self.scale = scale
        if failure_score is not None:
            check_between("failure_score", failure_score, scale.low, scale.high, ends=True)
        self._failure_score = failure_score
        self._watch = FailureWatch()

        self._open: deque[Draw] = deque()
        self._unasked: deque[Draw] = deque()
        self._told: dict[int, Outcome] = {}
        self._made_after: dict[int, int] = {}
        """For each open draw, how many outcomes had been applied when it was made."""
        self._started = self._replaying = self._mid_step = False
        self._finished: StopReason | None = None
        self.drawn = self._paid_drawn = self._paid_applied = 0
        self._before_applying: tuple[int, int | None] | None = None
        self.tally = Tally(self.attempts)

    def ask(self) -> Draw | None:
        """Return the next call to make, or None if outcomes are awaited or the run is done."""
        self._start()
        return self._unasked.popleft() if self._unasked else None

    def tell(self, draw: Draw, outcome: float | str | Outcome | None) -> None:
        """Accept the outcome of a draw. None and NaN count as failed calls.

        This also applies the outcomes that are due and chooses the next draws, for `ask`.
        """
        checked = self.checked(draw, outcome)
        self._told[draw.number] = checked
        self.tally.add(draw.role, draw.number, self.label(draw.item), checked)
        if self.is_tested(draw.role):
            calls = self.attempts.calls_in(checked)
            self.tally.costs.add(draw.role, draw.number, draw.item, checked, calls)
        self._advance()

    @property
    def done(self) -> bool:
        """Whether nothing more will be asked or awaited."""
        self._start()
        return not self._open

    def extend(self, budget: int | None = None) -> None:
        """Go on after a stop by failing calls or futility, or with a higher `budget`."""
        self._start()
        self.check_extension(budget)
        # After failing calls too, since the forecast would take the failures to go on.
        self.go_to_the_end()
        if budget is not None:
            self._set_budget(budget)
            if self.rounds and not self.rounds.left:  # A raised budget needs a round to spend it.
                self.rounds.most += 1
        self._on_extension()
        self._watch.reset()
        self._advance()

    @abstractmethod
    def result(self) -> R_co:
        """Return the answer from the outcomes applied so far."""

    # What the run is: for the journal's header, the dry run and the forecast of calls.

    @classmethod
    def is_paid(cls, role: str) -> bool:
        """Say whether a role's calls count toward the budget."""
        return role not in cls._unpaid_roles

    @classmethod
    def is_scored(cls, role: str) -> bool:
        """Say whether a role's outcomes are a model's scores on the given items."""
        return role not in cls._text_roles

    @classmethod
    def is_tested(cls, role: str) -> bool:
        """Say whether a role is a model under test, whose attempts at an item may be repeated."""
        return cls._is_repeatable and cls.is_measured(role)

    @classmethod
    def is_measured(cls, role: str) -> bool:
        """Say whether a role is a model whose scores and metrics the run is about."""
        return role not in cls._text_roles and cls.is_paid(role)

    @property
    def pool(self) -> "Pool | None":
        """The items with their weights and history, or None if no list is drawn from."""
        return None

    @property
    def items(self) -> "Items | None":
        return None if self.pool is None else self.pool.items

    def settings(self) -> dict[str, Any]:
        """Name the options that are frozen for the length of a run."""
        return {
            "confidence": self._confidence,
            "score_range": (self.scale.low, self.scale.high),
            "lower_is_better": self.scale.lower_is_better,
            "failure_score": self._failure_score,
            "rounds": self.rounds and self.rounds.asked,
        }

    def fingerprints(self) -> dict[str, str]:
        """Digest the inputs that are frozen for the length of a run."""
        return {}

    def certified_means(self) -> "Sequence[CertifiedMean]":
        """Return every mean in `state`, the overall one first and always in the same order."""
        return ()

    def most_draws(self) -> int | None:
        """Bound a new run's paid draws by the budget and the items. None is no limit."""
        limits = (self.draw_budget, self._draws_in_the_items())
        return min((limit for limit in limits if limit is not None), default=None)

    def planned_rounds(self) -> list[int]:
        """Return the paid draws after which a new run's rounds would end, as now planned."""
        if self.rounds is None or self.done:
            return []
        return self.rounds.ends or self._rounds_ahead(self.rounds.left)

    @property
    def calls_are_fixed(self) -> bool:
        """Whether the run is meant to make `most_draws`, and does not stop on an answer."""
        means = self.certified_means()
        return not means or isinstance(means[0].goal, AtBudget)

    # Where the run stands: for the runner.

    def is_awaited(self, number: int) -> bool:
        """Say whether a draw has been handed out and has no outcome yet."""
        return self.applied <= number < self.drawn - len(self._unasked) and number not in self._told

    def awaited(self, number: int) -> Draw:
        """Return the awaited draw with this number."""
        self._check_awaited(check_count("A draw's number", number, least=0))
        return self._open[int(number) - self.applied]

    def checked(self, draw: Draw, value: object) -> Outcome:
        """Return the outcome that telling `value` would give, or raise what it would raise."""
        self._check_awaited(draw.number)
        outcome = as_outcome(value, text_only=draw.role in self._text_roles)
        if outcome.score is not None and draw.role not in self._text_roles:
            self.scale.check(outcome.score, f"The {draw.role} on {self.label(draw.item)!r}")
        return outcome

    def label(self, item: Any) -> str:
        """Name what was drawn, for messages."""
        return item_label(item.task, item.id, item.variant)

    def status(self) -> str:
        """Say in a few words where the run stands. It is called after every outcome."""
        return ""

    @property
    def calls(self) -> int:
        """The paid calls whose outcomes have been told."""
        return sum(n for role, n in self.tally.calls_by_role.items() if self.is_paid(role))

    @property
    def failed(self) -> int:
        return self.tally.failed

    @property
    def applied(self) -> int:
        """How many outcomes have been used. One that is told early waits for those before it."""
        return self.drawn - len(self._open)

    @property
    def finished(self) -> bool:
        """Whether the question is answered for good. Draws may still be open."""
        return self._finished is not None

    @property
    def stop_reason(self) -> StopReason:
        if self._finished:
            return self._finished
        if not self.done:
            return "running"
        if self._watch.tripped:
            return "failures"
        if self._remaining < self.step_cost:
            return "budget"
        if self._is_futile and not self._is_out_of_rounds and self._has_more_to_ask():
            return "futility"
        return "rounds" if self._is_out_of_rounds and self._has_more_to_ask() else "exhausted"

    def check_extension(self, budget: int | None) -> None:
        """Refuse a budget that `extend` would refuse."""
        if budget is None:
            return
        draws = self._draws_within(check_count("budget", budget))
        if draws != self.draw_budget:
            self._check_new_draw_budget(draws)

    def resumes(self) -> Literal["yes", "with a higher budget", "no"]:
        """Say whether the run would make another call once any pause were lifted."""
        if self._open:
            return "yes"
        if self.finished:
            return "no"
        is_spent = self._remaining < self.step_cost or self._is_out_of_rounds
        try:
            self.check_extension(2 * self.budget if is_spent and self.budget else None)
        except InputError:
            return "no"
        if not self._has_more_to_ask():
            return "no"
        return "with a higher budget" if is_spent else "yes"

    # For the journal and its replay.

    def record(self, draw: Draw) -> dict[str, Any]:
        """Describe an open draw as it was made."""
        return {
            "number": draw.number,
            "role": draw.role,
            "item": self._describe(draw.item),
            "notes": draw.notes,
            "after": self._made_after[draw.number],
        }

    def state(self) -> dict[str, Any]:
        """Return what a certified promise rests on, as JSON values, for a checkpoint."""
        return {}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Continue from the `state` that the same outcomes led to, and decide the stop anew."""

    @property
    def is_mid_step(self) -> bool:
        """Whether an interrupt left `state` half updated."""
        return self._mid_step

    @contextmanager
    def replaying(self, draws: Iterable[Mapping[str, Any]]) -> Iterator[None]:
        """Hold back the lag and the stopping rule while a journal with these `draws` is replayed.

        Meanwhile only `redraw` opens draws, and only it and `apply_up_to` use outcomes. A search
        that runs again holds nothing back: it makes the journal's draws by itself.
        """
        self._replaying = not self._searches_again
        self._follow(draws)
        self._start()
        yield
        self._replaying = False
        self._advance()

    def ends_proposal(self, record: Mapping[str, Any]) -> bool:
        """Say whether a journaled draw is the last of the calls that belong together."""
        return True

    def redraw(self, records: Sequence[Mapping[str, Any]], after: int) -> bool:
        """Open the draws of a journaled proposal that was made `after` so many outcomes.

        Return whether that was possible.
        """
        if not self._replaying:
            return True
        if not self.apply_up_to(after):
            return False
        try:
            while not (draws := self._draws_from(records)):
                if not self._apply_next():
                    return False
        except KeyError:  # The item is not in the pool.
            return False
        self._add(draws)
        return True

    def apply_up_to(self, count: int) -> bool:
        """Use outcomes until `count` are applied, and return whether so many had been told."""
        while self.applied < count:
            if not self._apply_next():
                return False
        return True

    def go_to_the_end(self) -> None:
        """Make the calls that the budget allows, however unlikely an answer is."""
        self.stops_if_futile = self._is_futile = False

    def lift_budget(self) -> None:
        """Drop the default budget, for a stored run that began without one."""
        self.budget = self.draw_budget = None

    # What a subclass supplies.

    @abstractmethod
    def _propose(self) -> Sequence[Draw]:
        """Choose the next call, or calls that belong together, within `_remaining`.

        Return nothing to wait for the next outcome; with none open, that ends the run. State
        that depends on *what* was drawn belongs in `_on_draw`, since a journal may overrule it.
        """

    def _on_draw(self, draw: Draw) -> None:
        """Note that a draw is now open."""

    @abstractmethod
    def _apply(self, draw: Draw, outcome: Outcome, score: float | None) -> None:
        """Use the oldest open draw's outcome. `score` is on the unit scale, None if it failed."""

    def _calls_to_come(self) -> float:
        """Say how many calls after the applied outcomes are likely to be needed, to widen the lag.

        It may depend on nothing but those outcomes. A stop that is fixed in advance is endlessly
        far, since no open draw is wasted on it. With 0 the lag never widens, as suits a search.
        """
        return 0.0

    def _chance_of_an_answer(self) -> float:
        """Forecast whether the calls that are left will settle the question.

        It may depend on nothing but the applied outcomes. To stop without an answer cannot make
        a false one likelier, so the forecast need not be right.
        """
        return 1.0

    def _round_ends(self, left: int) -> list[int]:
        """Plan at most `left` rounds, by the paid draws after which each ends.

        It may depend on nothing but the applied outcomes. By default each doubles the draws.
        """
        last, cost = self.most_draws(), self.step_cost
        assert self.rounds is not None
        assert last is not None
        return [cost * end for end in ends_for_a_budget(self.rounds.most, last // cost)]

    def _draws_in_the_items(self) -> int | None:
        """Count the paid draws after which the items are used up, if they ever are."""
        means = self.certified_means()
        if not means or means[0].design.replaces:
            return None
        return self.step_cost * means[0].design.frame.size

    def _check_new_draw_budget(self, draws: int) -> None:
        """Refuse a change of the budget that the promise would not survive."""
        # A run that ends with its items has no default budget, and needs one to pass a forecast.
        may_pause = self._may_be_futile and self.stops_if_futile and self.draw_budget is None
        if (may_pause or self._is_out_of_rounds) and self._extendable and draws > self._paid_drawn:
            return
        if self.draw_budget is None or draws < self.draw_budget:
            now = "no limit" if self.budget is None else f"{self.budget:,}"
            raise InputError(
                f"A budget can only be raised, and this run's is {now}. "
                "To stop it sooner, cap its tokens or cost."
            )
        if not self._extendable:
            raise InputError(
                "This run's promise holds only for the budget it started with. "
                "Ask for a width (--width, width=) to get a run that can be extended."
            )

    def _on_extension(self) -> None:
        """Note that the run resumes after a stop, perhaps with a higher budget."""

    def _describe(self, item: Any) -> dict[str, Any]:
        """Write what was drawn as JSON, for the journal."""
        assert isinstance(item, Item)
        named = {"variant": item.variant, "text": item.text, "answer": item.answer}
        return {"task": item.task, "id": item.id} | {
            k: v for k, v in named.items() if v is not None
        }

    def _follow(self, records: Iterable[Mapping[str, Any]]) -> None:
        """Look at all of a journal's draws before they are replayed."""

    def _draws_from(self, records: Sequence[Mapping[str, Any]]) -> Sequence[Draw]:
        """Return the draws of one journaled proposal, or none if an outcome must come first."""
        return self._propose()

    # What a subclass may use.

    def _default_budget(self, draws: int) -> int:
        """Limit the run to `draws` unless it was given a budget. Return the draws that it has."""
        if self.draw_budget is not None:
            return self.draw_budget
        repeats = self.attempts.repeats
        if repeats and self.spends_savings:
            # Tasks may differ in their attempts, and a default is no more than one full run.
            self.budget = round(draws * repeats.mean_attempts(self.items or ()))
            draws = max(self.budget // repeats.most, self.step_cost)
        else:
            self.budget = draws * self.attempts.most
        self.draw_budget = draws
        return draws

    @property
    def _remaining(self) -> float:
        return math.inf if self.draw_budget is None else self.draw_budget - self._paid_drawn

    def _rng_of_draw(self) -> np.random.Generator:
        """Return random numbers that belong to the next draw alone, so that none is reused."""
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(self.drawn,)))

    def _finish(self, reason: StopReason) -> None:
        """Make no more draws, for good. The first reason stands."""
        self._finished = self._finished or reason

    def _common_fields(self) -> dict[str, Any]:
        """Fill the fields of `VerbResult` that do not depend on the verb."""
        return {
            "verb": self.verb,
            "stop_reason": self.stop_reason,
            "confidence": self._confidence,
            "calls": self.calls,
            "rounds": self.rounds and self.rounds.with_calls(self.calls),
            **self.tally.fields(),
            "metrics": self._observed_metrics(),
            "seed": self.seed,
            "score_range": (self.scale.low, self.scale.high),
            "lower_is_better": self.scale.lower_is_better,
            "fingerprints": self.fingerprints(),
        }

    def _observed_metrics(self) -> tuple[ObservedMetric, ...]:
        return self.tally.metrics.observed(None, {})

    # The sequential rules.

    def _check_awaited(self, number: int) -> None:
        if not self.is_awaited(number):
            raise InputError(
                f"Draw {number} is not awaited: ask() has not returned it, or it has its outcome "
                "already. Call tell() once for each draw."
            )

    def _set_budget(self, calls: int) -> None:
        self.budget, self.draw_budget = calls, self._draws_within(calls)

    def _draws_within(self, calls: int) -> int:
        return self.attempts.draws_within(calls, with_savings=self.spends_savings)

    def _has_more_to_ask(self) -> bool:
        """Say whether a draw would be made, if the budget allowed it."""
        if self._searches_again:  # A search has no end, and proposing moves it on.
            return True
        budget = self.draw_budget
        if budget is not None:
            self.draw_budget = 2 * budget + self.step_cost
        try:
            return bool(self._propose())
        finally:
            self.draw_budget = budget

    def _start(self) -> None:
        if not self._started:
            self._started = True
            self._advance()

    def _advance(self) -> None:
        """Use the outcomes that are next in draw order, and choose new draws after each."""
        if self._replaying:
            return
        self._mid_step = True  # It stays so if an interrupt leaves the state half updated.
        self._fill()
        while self._apply_next():
            self._fill()
        self._mid_step = False

    def _apply_next(self) -> bool:
        if not self._open or self._open[0].number not in self._told:
            return False
        draw = self._open.popleft()
        outcome = self._told.pop(draw.number)
        del self._made_after[draw.number]
        self._before_applying = self._paid_applied, self.draw_budget
        if draw.role not in self._unpaid_roles:
            self._paid_applied += self.attempts.calls_in(outcome)
            self.attempts.note(outcome)
            if self.spends_savings and self.attempts.repeats and self.budget:
                self.draw_budget = self._draws_within(self.budget)
        if self.is_measured(draw.role):
            self.tally.metrics.add(draw.role, draw.item, outcome)
        self._watch.note(draw.role, failed=outcome.failure is not None)
        score = counted_score(outcome, self._failure_score)
        self._apply(draw, outcome, None if score is None else self.scale.to_unit(score))
        self._before_applying = None
        if self._may_be_futile and self.stops_if_futile and not self._finished:
            self._review_futility()
        return True

    def _calls_and_budget_for_bets(self) -> tuple[int, int | None]:
        """Return the calls applied and the draw budget, without the outcome now being bet on.

        The attempts that an item took tell of its score, so its own bet may not depend on them.
        """
        return self._before_applying or (self._paid_applied, self.draw_budget)

    def _review_futility(self) -> None:
        if self.applied >= self._next_forecast or (self.rounds and not self._open):
            self._next_forecast = math.ceil(_FORECAST_GROWTH * self.applied)
            self._is_futile = self._chance_of_an_answer() < _FUTILE_CHANCE

    def _fill(self) -> None:
        """Choose draws until the lag or round is full, the budget is spent or the run stops."""
        lag: float = self.lag
        round_end = math.inf
        if self.rounds:
            lag, round_end = math.inf, self._end_of_round(self.rounds)
        elif self.lag_widens and not self._finished:
            lag = widened(self.lag, self.applied, self._calls_to_come())
        while (
            len(self._open) < lag
            and self._paid_drawn < round_end
            and self._remaining >= self.step_cost
            and not (self._finished or self._watch.tripped or self._is_futile)
            and (proposals := self._propose())
        ):
            self._add(proposals)
            assert self._remaining >= 0, "a proposal exceeded the budget"

    def _end_of_round(self, rounds: Rounds) -> int:
        """Return the paid draws up to which the run may go before it uses another outcome."""
        if rounds.is_forming(self.applied):
            return rounds.ends[0]
        if self._open or self._finished or not rounds.left:
            return 0
        return self._rounds_ahead(rounds.left)[0]

    def _rounds_ahead(self, left: int) -> list[int]:
        """Return the ends of the next round and the later ones. The next has room for a draw."""
        ends = [end for end in self._round_ends(left) if end > self._paid_drawn]
        return ends[-max(left, 1) :] or [self._paid_drawn + self.step_cost]

    @property
    def _is_out_of_rounds(self) -> bool:
        return self.rounds is not None and not self.rounds.left

    def _add(self, proposals: Sequence[Draw]) -> None:
        rounds = self.rounds
        if rounds and self.is_paid(proposals[0].role) and not rounds.is_forming(self.applied):
            rounds.begin(self.applied, self.calls, self._rounds_ahead(rounds.left))
        for proposal in proposals:
            draw = Draw(proposal.item, role=proposal.role, number=self.drawn, notes=proposal.notes)
            self._made_after[draw.number] = self.applied
            self.drawn += 1
            self._paid_drawn += draw.role not in self._unpaid_roles
            self._open.append(draw)
            self._unasked.append(draw)
            self._on_draw(draw)
