"""Counting a run's calls: the attempts at an item, failures, tokens, cost and metrics."""

from collections import Counter
from typing import Any

from stopwise.data.errors import InputError, warn
from stopwise.data.history import History
from stopwise.data.outcome import GRADING_COST, GUESSED, LIST_PRICED, NO_ANSWER, UNKNOWN, Outcome
from stopwise.data.repeats import ATTEMPTS, GUESSES, NO_ANSWERS, VARIED, Repeats
from stopwise.data.verdicts import reused_in
from stopwise.methods.full_run_cost import CallCosts
from stopwise.methods.metric_tally import MetricTally
from stopwise.methods.result import FailedCall

# Counting calls when a draw may take several attempts.

_LEAST_TO_SUSPECT_COPIES = 10


class Attempts:
    """Converts between draws and calls. Without `repeats` they are the same.

    A procedure's `draw_budget` is in whole draws, at the most attempts each. So its budget of
    calls is never exceeded, and no item is left with only some of the attempts that it needs.
    """

    def __init__(self, repeats: Repeats | None = None) -> None:
        self.repeats = repeats
        self.most = repeats.most if repeats else 1
        self._saved = self._repeated = self._varied = self._partial = 0

    def draws_within(self, budget: int, *, with_savings: bool) -> int:
        """Count the draws that a budget pays for, with the attempts that settled items spared."""
        saved = self._saved if with_savings else 0
        return (budget + saved) // self.most

    def calls_in(self, outcome: Outcome) -> int:
        return len(self._of(outcome)) or 1

    def model_cost_in(self, outcome: Outcome) -> float | None:
        """Return what one attempt cost without its grading, or None if that is not known.

        A model whose misses end its items early would look cheap by the item, and one whose long
        replies are cut off would look cheap without its failed calls.
        """
        if UNKNOWN["cost"] in outcome.metrics:
            return None
        cost = max(outcome.cost - float(outcome.metrics.get(GRADING_COST, 0)), 0.0)
        return cost / self.calls_in(outcome) if cost or outcome.failure is None else None

    def mismatch(self, history: History | None) -> str | None:
        """Say if most past scores are of another kind than this run's, such as pass@4.

        A past model's name ends in its reducer, unless that is the mean.
        """
        kind = self.repeats.name if self.repeats else "mean"
        models = history.models if history else ()
        alike = sum(
            "[reduce=" not in name if kind == "mean" else f"[reduce={kind}]" in name
            for name in models
        )
        if 2 * alike >= len(models):
            return None
        return f"Most of the history's scores are not reduced by {kind}, as this run's are"

    def check_history(self, history: History | None, *, is_stored: bool) -> None:
        """Refuse to rest an interval on past scores of another kind."""
        if not (mismatch := self.mismatch(history)):
            return
        if not is_stored:
            raise InputError(
                f"{mismatch}, so this method's interval could miss. Leave out --method (method=), "
                "or give past runs with the same --reduce as the history."
            )
        warn(f"{mismatch}. This run goes on as it began, but its interval may miss.")

    def failures_in(self, outcome: Outcome) -> list[str]:
        """Return the kind of each failed call, whether or not the item's score was settled."""
        kinds = [attempt for attempt in self._of(outcome) if isinstance(attempt, str)]
        return kinds or ([outcome.failure] if outcome.failure is not None else [])

    def no_answers_in(self, outcome: Outcome) -> int:
        if self._of(outcome):
            return int(outcome.metrics[NO_ANSWERS])
        return outcome.metrics.get(NO_ANSWER) is True

    def guesses_in(self, outcome: Outcome) -> int:
        if self._of(outcome):
            return int(outcome.metrics.get(GUESSES, 0))
        return outcome.metrics.get(GUESSED) is True

    def note(self, outcome: Outcome) -> None:
        """Account for a paid draw, as it is applied."""
        self._saved += self.most - self.calls_in(outcome)
        scores = [attempt for attempt in self._of(outcome) if not isinstance(attempt, str)]
        self._repeated += len(scores) > 1
        self._varied += bool(scores and outcome.metrics[VARIED])
        self._partial += sum(0 < score < 1 for score in scores)

    def warnings(self) -> list[str]:
        notes = []
        if self._repeated >= _LEAST_TO_SUSPECT_COPIES and not self._varied:
            notes.append(
                f"On all {self._repeated:,} items that had several attempts, the attempts were "
                "the same. If a cache or a fixed seed served them, this is the score of a single "
                "attempt. Turn that off, or leave the repeats out."
            )
        reducers = self.repeats.reducers if self.repeats else ()
        if self._partial and all(r.counts_passes and r.pass_mark == 1 for r in reducers):
            notes.append(f"{self._partial:,} attempts had partial credit, which is not a pass.")
        return notes

    def _of(self, outcome: Outcome) -> list[float | str]:
        return outcome.metrics.get(ATTEMPTS, []) if self.repeats else []


# A run's total of tokens or of cost, to which some calls add an unknown amount.


class Usage:
    """Adds up `what` the outcomes report: ``"tokens"`` or ``"cost"``.

    Attributes
    ----------
    listed
        The roles that have had a cost from a price list.
    """

    def __init__(self, what: str) -> None:
        self._what = what
        self.total = self._largest = 0.0
        self.listed: set[str] = set()
        self._marked = 0
        self._without_amount: Counter[str] = Counter()

    @property
    def before_prices(self) -> int:
        """How many calls a role made before it had list prices, as under an earlier release."""
        return sum(self._without_amount[role] for role in self.listed)

    @property
    def unknown(self) -> int:
        """How many outcomes did not report their whole amount."""
        return self._marked + self.before_prices

    def add(self, outcome: Outcome, role: str) -> None:
        amount = getattr(outcome, self._what)
        self.total += amount
        self._largest = max(self._largest, amount)
        marks = outcome.metrics or {}
        if LIST_PRICED in marks:
            self.listed.add(role)
        if UNKNOWN[self._what] in marks:
            self._marked += 1
        elif outcome.tokens and not amount and self._what not in marks:
            self._without_amount[role] += 1

    def allowance(self) -> float:
        """Return what a cap counts for the unknown amounts: each as the largest that is known."""
        return self.unknown * self._largest

    def warning(self) -> str:
        return (
            f"{self.unknown:,} of the calls left their {self._what} unknown, so the total is too "
            "low. A cap counts each as the run's largest call."
        )


# All that a result says of its calls, whichever the verb.


class Tally:
    """Adds up a run's outcomes.

    Attributes
    ----------
    usage
        The totals of ``"tokens"`` and of ``"cost"``.
    costs, metrics
        Each call's own. The procedure fills these, since only some roles count for them.
    """

    def __init__(self, attempts: Attempts) -> None:
        self._attempts = attempts
        self.calls_by_role: Counter[str] = Counter()
        self.usage = {what: Usage(what) for what in UNKNOWN}
        self.costs = CallCosts(attempts.repeats)
        self.metrics = MetricTally()
        self._failed: dict[tuple[int, int], FailedCall] = {}
        self._no_answer = self._guessed = self._verdicts_reused = 0

    @property
    def failed(self) -> int:
        return len(self._failed)

    def add(self, role: str, number: int, label: str, outcome: Outcome) -> None:
        """Count the outcome of draw `number`, whose item has this `label`, in any order."""
        attempts = self._attempts
        self.calls_by_role[role] += attempts.calls_in(outcome)
        for usage in self.usage.values():
            usage.add(outcome, role)
        self._no_answer += attempts.no_answers_in(outcome)
        self._guessed += attempts.guesses_in(outcome)
        self._verdicts_reused += reused_in(outcome)
        for at, kind in enumerate(attempts.failures_in(outcome)):
            self._failed[number, at] = FailedCall(
                role=role, item=label, kind=kind, message=outcome.message
            )

    def fields(self) -> dict[str, Any]:
        """Fill the fields of `VerbResult` that are totals over the calls."""
        cost = self.usage["cost"]
        return {
            "calls_by_role": dict(sorted(self.calls_by_role.items())),
            "failed": self.failed,
            "failed_calls": tuple(self._failed[key] for key in sorted(self._failed)),
            "no_answer": self._no_answer,
            "guessed": self._guessed,
            "verdicts_reused": self._verdicts_reused,
            "tokens": int(self.usage["tokens"].total),
            # Rounding hides the order of the sum, which is the order of completion.
            "cost": round(cost.total, 9),
            "unknown_costs": cost.unknown,
            "at_list_prices": bool(cost.listed),
            "metric": ", ".join(sorted(self.metrics.scored_by)) or None,
        }
