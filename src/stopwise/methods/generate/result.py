"""What `generate` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from stopwise.methods.discover.result import FailuresResult
from stopwise.methods.result import Observation
from stopwise.methods.summary import Table, counted

Rejection = Literal["no reply", "unreadable", "ungradable", "duplicate", "disputed", "unverified"]
Status = Rejection | Literal["failure", "pass", "unscored", "unfinished"]

REJECTIONS: dict[Status, str] = {
    "no reply": "the writer's call failed",
    "unreadable": "the reply was not <question>...</question> <answer>...</answer>",
    "ungradable": "the model's prompt or grader cannot use the question",
    "duplicate": "it was too like an item or an earlier question",
    "disputed": "a solution or the checker disagreed with the writer's answer",
    "unverified": "a call to the solver or the checker failed",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Written:
    """What came of one request to the writer.

    Attributes
    ----------
    status
        What became of the question. The last six are rejections.

        - ``"failure"``, ``"pass"``: it was verified, and the model failed or passed it.
        - ``"unscored"``: it was verified, and the model's call failed.
        - ``"unfinished"``: the run stopped first.
        - ``"no reply"``: the writer's call failed.
        - ``"unreadable"``: the reply held no question and answer in the form that was asked for.
        - ``"ungradable"``: the model's prompt or grader cannot use it.
        - ``"duplicate"``: it is too like an item or an earlier question.
        - ``"disputed"``: a solution or the checker disagreed with the writer's answer.
        - ``"unverified"``: a call to the solver or the checker failed.
    text, answer
        The question and the writer's answer. For an unreadable reply, the text is its start.
    topic
        The commonest topic among the most similar items, whichever was asked for.
    detail
        What the solver, the checker or the grader said against it.
    """

    status: Status
    text: str | None
    answer: str | None
    topic: str | None
    detail: str | None


@dataclass(frozen=True, kw_only=True, repr=False)
class GenerateResult(FailuresResult):
    """New questions that a model fails. `failures` holds only verified, model-written ones.

    In `calls_by_role`, the model under test is ``"model"`` on the given items and ``"target"`` on
    the written ones. The other roles are ``"writer"``, ``"solver"`` and ``"checker"``.

    Attributes
    ----------
    written, rejected, scored
        Requests to the writer; those whose question did not count; and the verified questions that
        the model was scored on.
    rejections
        The rejected ones, counted by reason.
    failure_rate
        Failures as a share of `scored`, or None if that is 0. It is no benchmark score.
    questions
        A `Written` for each request, in order.
    solutions, checked
        How many independent solutions had to agree, and whether a checker had to.
    observed
        The outcomes on the given items alone, for a later run's `known`.
    """

    written: int
    rejected: int
    scored: int
    rejections: Mapping[str, int]
    failure_rate: float | None
    questions: tuple[Written, ...]
    solutions: int
    checked: bool
    observed: tuple[Observation, ...]

    def _headline(self) -> str:
        if not self.written:
            return "No question has been written."
        if not self.scored:
            return f"No usable question came of {counted(self.written, 'request')} to the writer."
        return (
            f"The model failed {len(self.failures):,} of "
            f"{counted(self.scored, 'verified, model-written question')}."
        )

    def _facts(self) -> list[tuple[str, str]]:
        verifiers = ["your checker"] if self.checked else []
        if self.solutions:
            verifiers.append(counted(self.solutions, "independent solution"))
        rest = self.written - self.rejected - self.scored
        fates = f"{self.written:,}: {self.rejected:,} rejected, {self.scored:,} scored"
        return [
            ("Written", fates + (f", {rest:,} left without a score" if rest else "")),
            ("Verified by", " and ".join(verifiers)),
            *super()._facts(),
            ("Note", "the questions were written to be failed, so this is no benchmark score"),
        ]

    def _why_stopped(self) -> str:
        if self.stop_reason == "failures" and self.rejected > self.failed:
            return "too many questions were rejected"
        return super()._why_stopped()

    def _tables(self) -> list[Table]:
        rows = [
            (reason, f"{self.rejections[reason]:,}", meaning, self._first_with(reason))
            for reason, meaning in REJECTIONS.items()
            if reason in self.rejections
        ]
        rejected = Table("Rejected", ("reason", "count", "meaning", "first case"), rows)
        return [*super()._tables(), rejected]

    def _first_with(self, status: Status) -> str:
        first = next(question for question in self.questions if question.status == status)
        return (first.detail if status == "ungradable" else first.text) or first.detail or ""
