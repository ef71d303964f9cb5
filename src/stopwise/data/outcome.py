"""What one call returned."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from typing import Any

from stopwise.data.errors import InputError
from stopwise.data.tool_calls import ResponseText, ToolCall

TRANSPORT_FAULTS = frozenset({"timeout", "connection", "rate_limited", "server", "malformed"})
"""Failures in which no answer arrived. The cause may be the service, and not the item."""

NO_ANSWER = "no_answer"
"""The metric that marks a reply in which the grader found no answer."""

GUESSED = "guessed"
"""The metric that marks a grade of a reply that stated no answer, so the grader guessed at one."""

UNCERTAINTY = "uncertainty"
"""The metric in which a surrogate guesses how far its score lies from the model's."""

GRADING_COST = "grading_cost"
"""The metric that holds the part of a call's cost which went to its grader."""

TOOL_CALLS = "reply_tool_calls"
"""The metric that holds a reply's tool calls, each with its name and arguments."""

UNKNOWN = {"tokens": "unknown_tokens", "cost": "unknown_cost"}
"""The metrics that mark an outcome whose tokens or cost leave out a part that is not known."""

LIST_PRICED = "list_priced"
"""The metric that marks an outcome whose cost, or a part of it, comes from a price list."""

SCORED_MEAN, SCORED_SHARE = "scored_mean", "scored_share"
"""The metrics of a failed call that stands for several repeats, of which some have a score."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """One call's result: a score with what came with it, or the kind of failure.

    Attributes
    ----------
    score
        None when the call failed.
    response
        What the model said. A `ResponseText` brings its tool calls, which `metrics` keeps too.
    tokens, cost
        What the call used, even if it failed. Give None or NaN for one that you do not know. It
        reads as 0, and is marked in `metrics`.
    metrics
        Further named values, which must fit in JSON. True and False count as 1 and 0.
    failure
        None, a kind from the table, or a word of your own. An outcome has a score or a failure.
    message
        Details of the failure.

    Notes
    -----
    A failed call is never counted as a wrong answer. Only a request that was turned away is
    retried, since asking again after any other failure would select on the answer.

    ================= ============================================================================
    Kind              What happened
    ================= ============================================================================
    ``rate_limited``  HTTP 429. It is retried.
    ``server``        HTTP 503, 529 or Cloudflare's 521 to 523, which are retried. Or any other 5xx
                      or 409, a 503 that tells of a time-out or of a gateway's fault, or a stream
                      that ends in an error or without a finish reason.
    ``connection``    No connection could be made, which is retried. Or it broke after the request
                      was sent.
    ``timeout``       No reply came in time, or HTTP 408.
    ``malformed``     The body is not a chat completion, or is over 256 MB.
    ``unfinished``    The reply has an unknown finish reason, so it may not be whole.
    ``truncated``     The reply reached its token limit.
    ``filtered``      The provider's filter stopped the prompt or the reply.
    ``refused``       The API marks the reply as a refusal. One in plain words is graded.
    ``empty``         The reply holds no text.
    ``tool_calls``    The reply has tool calls that the grader does not read.
    ``tools_ignored`` ``tool_choice`` demands a call, and none came.
    ``rejected``      The server rejects this one prompt, say as too long, or has cut it.
    ``unreadable``    A judge's verdict is missing, cut off or out of range, or a program printed
                      no score.
    ``error``         A function or a grader raised, or a program's exit status is not 0.
    ``unscored``      A function or a grader returned None or NaN, or a replay has no score.
    ``missing``       A harness or a batch gave no result for the item.
    ``unratable``     A rater marked the row so.
    ``generation``    In ``hunt``, the generator made no question.
    ``ungradable``    In ``generate``, a written question could not be asked or graded.
    ================= ============================================================================

    ``on_reply`` of `stopwise.scorers.Graded` can grade or score the five kinds from ``truncated``
    to ``tool_calls`` instead. A wrong key, model name or option, or a lack of credit, fails no
    call: it stops the run.
    """

    score: float | None = None
    _: KW_ONLY
    response: str | None = None
    tokens: int = 0
    cost: float = 0.0
    metrics: Mapping[str, Any] = field(default_factory=dict, hash=False)
    failure: str | None = None
    message: str | None = None

    def __post_init__(self) -> None:
        if self.failure is not None and self.score is not None:
            raise InputError("An Outcome has a score or a failure, not both. Drop one of them.")
        if isinstance(self.response, ResponseText):
            if calls := [asdict(call) for call in self.response.tool_calls]:
                object.__setattr__(self, "metrics", {**(self.metrics or {}), TOOL_CALLS: calls})
            object.__setattr__(self, "response", str(self.response))
        for name, mark in UNKNOWN.items():
            amount = getattr(self, name)
            if not (isinstance(amount, int | float) and 0 <= amount < math.inf):
                amount = _as_amount(amount)
                if amount is None:
                    object.__setattr__(self, "metrics", {**(self.metrics or {}), mark: True})
                object.__setattr__(self, name, (round if name == "tokens" else float)(amount or 0))

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        """The tools that the model called."""
        return ResponseText("", self.metrics.get(TOOL_CALLS)).tool_calls


def _as_amount(value: Any) -> float | None:
    with suppress(TypeError, ValueError):
        if 0 <= (amount := float(value)) < math.inf:
            return amount
    return None


def counted_score(outcome: Outcome, failure_score: float | None) -> float | None:
    """Return the score, with `failure_score` in place of each repeat that failed."""
    if outcome.failure is None:
        return outcome.score
    if failure_score is None:
        return None
    share, mean = (outcome.metrics.get(name, 0.0) for name in (SCORED_SHARE, SCORED_MEAN))
    return float(failure_score + share * (mean - failure_score))


def as_outcome(value: object, *, text_only: bool = False) -> Outcome:
    """Read a scorer's return value. None and NaN are failed calls, never zeros.

    With `text_only`, the call was made for its response and needs no score.
    """
    if isinstance(value, Outcome):
        outcome = value
    elif text_only and isinstance(value, str):
        outcome = Outcome(response=value)
    elif text_only and value is not None:
        raise InputError(
            f"A model that is asked for text returned {value!r:.80}. "
            "Return a string, or an Outcome with a response."
        )
    else:
        outcome = Outcome(_as_number(value))
    if outcome.failure is not None or (text_only and outcome.response is not None):
        return outcome
    score = _as_number(outcome.score)
    if score is None or text_only:
        wanted = "text" if text_only else "score"
        return replace(outcome, score=None, failure="unscored", message=f"no {wanted} came back")
    return outcome if score is outcome.score else replace(outcome, score=score)


def _as_number(value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, str) and hasattr(value, "__float__"):
        try:
            number = float(value)
        except (TypeError, ValueError):
            pass
        else:
            return None if math.isnan(number) else number
    hint = ", or have its text graded (--grader, or Graded)" if isinstance(value, str) else ""
    raise InputError(f"The scorer returned {value!r:.80}. Return a number or an Outcome{hint}.")
