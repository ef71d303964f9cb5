"""What every verb's result has in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from stopwise.data.jsonable import jsonable
from stopwise.data.scale import Scale
from stopwise.methods.metric_table import ObservedMetric, metric_table
from stopwise.methods.naming import is_comparison, naming_facts
from stopwise.methods.summary import Summary, Table, counted, dollars

Promise = Literal["certified", "one look", "model-based", "observed", "measured"]
StopReason = Literal[
    "width", "decided", "exhausted", "complete", "budget", "rounds", "futility", "tokens",
    "cost", "failures", "waiting", "running",
]  # fmt: skip

Tone = Literal["good", "bad", "open", "plain"]
TONES: dict[str | None, Tone] = {
    **dict.fromkeys(["pass", "better", "not_worse", "not_blocked", "selected"], "good"),
    **dict.fromkeys(["fail", "worse"], "bad"),
    "undecided": "open",
    None: "plain",
}
"""Every verdict. A result's truth, its colour and its exit status have no other source."""

_PROMISES: dict[Promise, str] = {
    "certified": "holds with {:g}% confidence whenever you look or stop",
    "one look": "holds with {:g}% confidence for a sample size fixed in advance",
    "model-based": "the {:g}% level relies on this model resembling past ones",
    "observed": "what was seen, with no claim about the rest",
    "measured": "replayed on recorded results; new models may differ",
}
_STOPS: dict[StopReason, str] = {
    "width": "the interval is as narrow as asked",
    "decided": "the answer was proved",
    "exhausted": "nothing is left to ask",
    "complete": "the work is complete",
    "budget": "the budget is spent",
    "rounds": "the rounds are used up",
    "futility": "early, as the remaining calls were unlikely to settle it",
    "tokens": "the cap on tokens allows no more calls",
    "cost": "the cap on cost allows no more calls",
    "failures": "too many calls failed",
    "waiting": "for now, with calls still open",
    "running": "not yet",
}
NO_SCORE = "No call has given a score."
MEANS = {
    "run": "one full run of these items",
    "reruns": "reruns of these items, allowing for run-to-run noise",
    "population": "the population that these items were sampled from",
}
_ONE_RUN = "This is about one run, and a rerun may differ."
_SIDES = {"model": "new", "against": "old"}


@dataclass(frozen=True, slots=True)
class TracePoint:
    """The interval at one moment of a run.

    Attributes
    ----------
    calls
        The paid calls so far.
    low, high
        The interval's ends, in the user's units.
    """

    calls: int
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class FailedCall:
    """A call that gave no score. It is not a wrong answer.

    Attributes
    ----------
    role
        Who was asked: ``"model"``, another role of the verb, or a candidate's name.
    item
        The item, with its task if it has one.
    kind
        The kind of failure, such as ``"timeout"``, ``"error"`` or ``"truncated"``.
    message
        What the scorer said of it, if anything.
    """

    role: str
    item: str
    kind: str
    message: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Observation:
    """The outcome of one call on an item.

    Attributes
    ----------
    task, item
        The item's task and id.
    score
        In the user's units, or None if the call gave none.
    failure
        The kind of failure, if the call gave no score.
    """

    task: str
    item: str
    score: float | None
    failure: str | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class VerbResult(ABC):
    """The fields that every result has.

    A result with a ``verdict`` is true only on pass, better, not_worse, not_blocked or selected,
    so ``assert gate(...)`` fails on any other, undecided included. Other results are always true.

    Attributes
    ----------
    verb, method, confidence, seed, score_range, lower_is_better
        What was run. The `seed` is the one that was given, or else the one that was drawn.
    model_names, benchmark, step, date
        The name of each role's or candidate's model, or of those in the results that were analysed;
        the items' file, task or benchmark name; the checkpoint's training step, or None; and the
        day in UTC on which the run last stopped after a call. Ask and tell leaves them empty,
        unless it keeps a journal.
    promise
        What kind of claim the result makes.

        - ``"certified"``: it holds with the stated confidence whenever you look or stop, whatever
          the history.
        - ``"one look"``: it holds with that confidence for a sample size fixed in advance.
        - ``"model-based"``: it relies on this model resembling past ones.
        - ``"observed"``: it says what was seen, and claims nothing about the rest.
        - ``"measured"``: it was replayed on recorded results, and new models may differ.
    stop_reason
        Why the run ended.

        - ``"width"``: the interval is as narrow as asked.
        - ``"decided"``: the verdict is proved.
        - ``"complete"``: an analysis that needs no calls is done.
        - ``"exhausted"``: nothing is left to ask.
        - ``"budget"``, ``"tokens"``, ``"cost"``: that limit is reached.
        - ``"rounds"``: the rounds are used up.
        - ``"futility"``: the remaining calls were unlikely to give an answer. That is a forecast,
          and a run that is given a budget does not stop for it.
        - ``"failures"``: too many calls failed or lacked a guard's metric, or `generate` rejected
          too many questions.
        - ``"waiting"``: ratings or a batch's results are awaited.
        - ``"running"``: it has not ended, and an ask/tell result was read early.
    calls, calls_by_role, full_run
        The calls paid for, with those that were in flight at the stop; every call, by who answered
        it; and the calls of a full run, which asks each model every item once, or as often as
        `repeats` says.
    rounds
        In how many rounds the calls were made, if the run was given a number of them.
    repeats, reduce
        The most attempts at an item, and how they made its score.
    failed, failed_calls
        How many calls gave no score, and a `FailedCall` for each.
    no_answer
        How many replies held no answer that the grader could find. They count as wrong, and from
        5% of the replies the result warns. For ``exact``, they are those that hold the answer among
        other words.
    guessed
        How many grades rest on a guess at the answer, because the reply did not state one.
    verdicts_reused
        How many responses kept the verdict that the judge had given another model's same response.
    tokens, cost
        Totals of what the outcomes reported, without the amounts that are unknown. Costs are in
        dollars.
    unknown_costs
        How many outcomes left some of their cost unknown, so that `cost` is too low.
    at_list_prices
        Whether some of the cost comes from a provider's price list, so that a bill may differ.
    full_run_cost, full_run_cost_is_exact
        What a full run would cost, and whether every item was asked, so that this is no estimate.
        An item that was not asked is priced like similar ones of its task. The cost is None if a
        model reports none, or leaves it unknown on over a tenth of its calls.
    metric
        The metric that was taken for the score, or None.
    metrics
        An `ObservedMetric` for each number that a model's calls reported.
    warnings
        The text of every `StopwiseWarning` that the verb issued, from reading its files onward,
        except in an executor's other processes. Reports show them too.
    fingerprints
        Digests of the inputs and scorers.
    """

    verb: str
    method: str
    promise: Promise
    stop_reason: StopReason
    model_names: Mapping[str, str] = field(default_factory=dict)
    benchmark: str | None = None
    step: int | None = None
    date: str | None = None
    confidence: float = 0.95
    calls: int = 0
    calls_by_role: Mapping[str, int] = field(default_factory=dict)
    full_run: int | None = None
    rounds: int | None = None
    repeats: int = 1
    reduce: str = "mean"
    failed: int = 0
    failed_calls: tuple[FailedCall, ...] = ()
    no_answer: int = 0
    guessed: int = 0
    verdicts_reused: int = 0
    tokens: int = 0
    cost: float = 0.0
    unknown_costs: int = 0
    at_list_prices: bool = False
    full_run_cost: float | None = None
    full_run_cost_is_exact: bool = False
    metric: str | None = None
    metrics: tuple[ObservedMetric, ...] = ()
    seed: int | None = None
    score_range: tuple[float, float] = (0.0, 1.0)
    lower_is_better: bool = False
    warnings: tuple[str, ...] = ()
    fingerprints: Mapping[str, str] = field(default_factory=dict)
    # What only the run can put into words. It is in the summary, and not in the JSON.
    _awaited: str = field(default="Waiting for results.", compare=False)
    _shown_names: Mapping[str, str] = field(default_factory=dict, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, as ``--json`` prints them."""
        values: dict[str, Any] = jsonable(self)
        return values

    def __bool__(self) -> bool:
        return tone_of(self) in ("good", "plain")

    def __repr__(self) -> str:
        # pytest cuts the middle out of a long repr, so the headline, with its verdict, comes first.
        return summarise(self).as_text()

    def _repr_html_(self) -> str:
        return summarise(self).as_html()

    # What each verb's result says of itself. `summarise` adds what all of them say.

    @abstractmethod
    def _headline(self) -> str:
        """Give the answer in one sentence."""

    def _facts(self) -> list[tuple[str, str]]:
        """Give the labelled lines that follow the promise."""
        return []

    def _tables(self) -> list[Table]:
        """Give the tables. Those without rows are left out."""
        return []

    def _tabulates_calls(self) -> bool:
        """Say whether a table already gives each role's calls."""
        return False

    def _why_stopped(self) -> str:
        if self.stop_reason in ("budget", "exhausted") and self._asked_every_item():
            return "every item was asked"
        if self.stop_reason == "budget" and self.calls == self.full_run:
            return "after as many calls as a full run makes"
        return _STOPS[self.stop_reason]

    def _asked_every_item(self) -> bool:
        # Over reruns, some items are asked again before others are asked at all.
        asks_again = getattr(self, "over", None) == "reruns"
        return not asks_again and 0 < (self.full_run or 0) <= self.calls

    # Figures in the user's units.

    @property
    def _scale(self) -> Scale:
        return Scale(*self.score_range, self.lower_is_better)

    @property
    def _level(self) -> str:
        return f"{100 * self.confidence:g}%"

    def _show_ends(self, low: float, high: float) -> str:
        return f"{self._scale.show(low)} to {self._scale.show(high)}"

    def _show_size(self, size: float) -> str:
        """Write a margin, a tolerance or an error: a difference of scores that needs no sign."""
        return self._scale.show_difference(size).removeprefix("+")


@dataclass(frozen=True, kw_only=True, repr=False)
class IntervalResult(VerbResult):
    """A result about one mean.

    Attributes
    ----------
    estimate, low, high
        The mean and its interval, in the user's units.
    over
        Which mean: that of one full ``"run"`` of these items, of endless ``"reruns"`` of them, or
        of the ``"population"`` that they were sampled from.
    trace
        A `TracePoint` after each outcome. In a one-look run only the last has the promise, and the
        interval narrows mostly at the end.
    """

    estimate: float
    low: float
    high: float
    over: str
    trace: tuple[TracePoint, ...]

    def _score_and_interval(self) -> str:
        ends = self._show_ends(self.low, self.high)
        return f"{self._scale.show(self.estimate)} ({self._level} interval {ends})"

    def _width_beside(self, asked: float) -> tuple[str, str]:
        return "Width", f"{self._show_size(self.high - self.low)} (asked: {self._show_size(asked)})"

    def _is_exact(self, low: float, high: float) -> bool:
        """Say whether an interval is a known value. Only the mean of one run can be known."""
        return self.over == "run" and low == high

    def _facts(self) -> list[tuple[str, str]]:
        return [("Mean of", MEANS[self.over])]


R = TypeVar("R", bound=VerbResult)


def with_awaited(result: R, sentence: str) -> R:
    """Give the sentence with which the summary of a waiting run opens."""
    return replace(result, _awaited=sentence)


def with_shown_names(result: R, names: Mapping[str, str]) -> R:
    """Have the summary call some roles' models otherwise than `model_names` does."""
    return replace(result, _shown_names=names)


def tone_of(result: VerbResult) -> Tone:
    """Say whether the verdict is good, bad or open, or plain if the result has none."""
    return TONES[getattr(result, "verdict", None)]


def summarise(result: VerbResult) -> Summary:
    """Put a result into words."""
    promise = _PROMISES[result.promise].format(100 * result.confidence)
    named = vars(result) | {"model_names": {**result.model_names, **result._shown_names}}
    facts = [*naming_facts(named), ("Promise", f"{result.promise}: {promise}")]
    if result.metric:
        facts.append(("Scored by", f"the metric {result.metric}"))
    facts += result._facts()
    if (result.repeats, result.reduce) != (1, "mean"):
        facts.append(("Item score", f"{result.reduce}, from up to {result.repeats:,} attempts"))
    if result.stop_reason != "complete":
        facts += [*_spending(result), ("Stopped", result._why_stopped())]
    tables = [*result._tables(), _metrics(result)]
    if result.failed_calls:
        rows = [(c.item, c.role, c.kind, c.message or "") for c in result.failed_calls]
        tables.append(Table("Failed calls", ("item", "role", "kind", "message"), rows))
    headline = result._headline()
    if getattr(result, "over", None) == "run" and NO_SCORE not in headline:
        headline += f" {_ONE_RUN}"
    if result.stop_reason == "waiting":
        headline = f"{result._awaited} {headline}" if result.calls else result._awaited
    return Summary(
        headline=headline,
        facts=facts,
        tables=[table for table in tables if table.rows],
        warnings=result.warnings,
    )


def _metrics(result: VerbResult) -> Table:
    labels: dict[str, str | None] = {}
    if is_comparison(vars(result)):
        labels = {**_SIDES}
    elif {metric.role for metric in result.metrics} == {"model"}:
        labels = {"model": None}
    return metric_table([(labels.get(one.role, one.role), one) for one in result.metrics])


def _spending(result: VerbResult) -> list[tuple[str, str]]:
    calls = f"{result.calls:,}"
    if result.full_run:
        calls += f" of {result.full_run:,} for a full run ({result.calls / result.full_run:.1%})"
    if result.rounds and result.calls:
        calls += ", in 1 round" if result.rounds == 1 else f", in {result.rounds} rounds"
    facts = [("Calls", calls)]
    if len(result.calls_by_role) > 1 and not result._tabulates_calls():
        names = _SIDES if is_comparison(vars(result)) else {}
        by_role = sorted(f"{names.get(r, r)} {n:,}" for r, n in result.calls_by_role.items())
        facts.append(("Calls by role", ", ".join(by_role)))
    if result.failed:
        kinds = Counter(call.kind for call in result.failed_calls).most_common()
        facts.append(("Failed", ", ".join(f"{count:,} {kind}" for kind, count in kinds)))
    if result.no_answer:
        facts.append(("Replies without an answer", f"{result.no_answer:,}"))
    if result.guessed:
        guesses = f"{result.guessed:,}, where a reply did not state its answer"
        facts.append(("Grader's guesses", guesses))
    if result.verdicts_reused:
        facts.append(("Judge", f"{counted(result.verdicts_reused, 'verdict')} reused"))
    if result.tokens:
        facts.append(("Tokens", f"{result.tokens:,}"))
    if result.cost:
        facts.append(("Cost", cost_in_words([vars(result)])))
    return facts


def beyond_a_full_run(budget: int, result: VerbResult) -> str:
    """Say in brackets that an advised budget exceeds a full run. Only reruns could spend it."""
    if getattr(result, "over", None) == "reruns" and result.full_run and budget > result.full_run:
        return f" (more than the {result.full_run:,} calls of a full run)"
    return ""


def cost_in_words(results: Sequence[Mapping[str, Any]]) -> str:
    """Set what some results, given as their fields, cost in all beside what full runs would."""
    # A result that an earlier release stored has only its `cost`.
    spent = dollars(sum(values["cost"] for values in results))
    if any(values.get("unknown_costs") for values in results):
        spent = f"at least {spent}"
    basis = ", at list prices" if any(values.get("at_list_prices") for values in results) else ""
    if not all(values.get("full_run_cost") for values in results):
        return spent + basis
    amount = sum(values["full_run_cost"] for values in results)
    is_exact = all(values["full_run_cost_is_exact"] for values in results)
    full = dollars(amount) if is_exact else f"about {dollars(amount, rough=True)}"
    return f"{spent} of {full} for {'a full run' if len(results) == 1 else 'full runs'}{basis}"
