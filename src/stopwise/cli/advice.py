"""What to do next with a run that stopped short of its answer. Each command works as printed."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from stopwise.cli.exit_status import Status
from stopwise.cli.kinds import Kind
from stopwise.cli.options import flag_of
from stopwise.cli.spec import Spec
from stopwise.formats.journal import Journal, read_journal
from stopwise.methods.blocking import NOT_BLOCKED
from stopwise.methods.going_on import budget_to_go_on, what_a_pass_would_take
from stopwise.methods.result import VerbResult, beyond_a_full_run
from stopwise.scorers.graded import PARTIAL_REPLIES
from stopwise.scorers.jobs import Job, Usage

_TOLERANCES = ("margin", "within", "width")
_TASK_LIMITS = ("task_margin", "task_threshold")


def command_for(verb: str, folder: Path, *flags: str) -> str:
    name = f"./{folder}" if str(folder).startswith("-") else str(folder)
    return shlex.join(["stopwise", verb, name, *flags])


def needs_advice(result: VerbResult, status: Status) -> bool:
    """Whether the run stopped short. One that is let through on a forecast did, at status 0."""
    is_let_through = getattr(result, "verdict", None) == NOT_BLOCKED
    return status > Status.FAIL or (is_let_through and result.stop_reason == "futility")


def advice(
    result: VerbResult, status: Status, spec: Spec, folder: Path, waiting: Sequence[Job]
) -> Iterator[str]:
    """Say how to go on. `waiting` holds the jobs that are still open."""
    journal = read_journal(folder)
    counts = Counter(call.kind for call in result.failed_calls)
    commonest = max(reversed(result.failed_calls), key=lambda c: counts[c.kind], default=None)
    kind = commonest and commonest.kind
    if commonest is not None:
        # The table of failed calls cuts its messages short.
        yield f"The commonest failure is {kind!r}: {commonest.message or 'no message'}"
    if kind == "unscored" and all(one.is_recorded for one in _kinds_of_model(spec)):
        yield "A replay has no score for those items. Leave them out of the items, or record them."
        return
    if kind in PARTIAL_REPLIES:
        yield _for_partial_replies(str(kind), spec)
    elif kind == "timeout" and not journal.open_draws:
        yield "A call that timed out is not made again. A new run can have a higher --timeout."
    if result.stop_reason == "waiting":
        yield from _for_open_jobs(waiting, spec, journal, folder)
    elif status != Status.FAILING_CALLS or kind not in PARTIAL_REPLIES:
        yield from _next_step(result, status, spec, journal, folder, waiting)


def _for_open_jobs(
    waiting: Sequence[Job], spec: Spec, journal: Journal, folder: Path
) -> Iterator[str]:
    by_hand = [job.scorer.what_goes_out for job in waiting if not job.scorer.launches]
    if by_hand:
        what = " and ".join(dict.fromkeys(by_hand))
        yield f"To get {what}: {command_for('ask', folder, *_changed_caps(spec, journal))}"
    if stalled := [job for job in waiting if job.scorer.launches]:
        yield f"To launch the open calls again: {resume_command(spec, journal, folder)}"
    for job in stalled:
        give_up = " ".join([job.tell_command([]), "--give-up", *_changed_caps(spec, journal)])
        yield f"To count them as failed calls, and go on: {give_up}"


def _next_step(
    result: VerbResult,
    status: Status,
    spec: Spec,
    journal: Journal,
    folder: Path,
    waiting: Sequence[Job],
) -> Iterator[str]:
    resumes = (journal.result or {}).get("resumes")
    if resumes is None and result.promise != "one look":  # Version 1 did not store it.
        resumes = "with a higher budget" if result.stop_reason == "budget" else None
    if status == Status.FAILING_CALLS:
        if result.stop_reason == "failures" and resumes == "yes":
            yield f"Fix the cause, then: {resume_command(spec, journal, folder)}"
        elif resumes == "with a higher budget" and result.promise == "certified":
            budget = getattr(result, "budget_needed", None) or 2 * (journal.budget or 1)
            yield f"Fix the cause, then: {resume_command(spec, journal, folder, budget=budget)}"
        else:
            yield "Failed calls are not made again. Fix the cause, then start a new run."
    elif result.stop_reason in ("tokens", "cost"):
        yield from _for_a_cap(result, spec, journal, folder, waiting)
    elif getattr(result, "calls_for_width", None) or getattr(result, "lacks_costs", False):
        return  # The result names the remedy itself.
    elif getattr(result, "verdict", None) == NOT_BLOCKED:
        budget = journal.budget or 2 * result.calls
        yield f"To narrow the interval: {resume_command(spec, journal, folder, budget=budget)}"
    elif result.stop_reason in ("futility", "rounds") or (
        result.stop_reason == "budget" and resumes == "with a higher budget"
    ):
        yield from _for_more_calls(result, spec, journal, folder)
    elif result.stop_reason in ("budget", "exhausted", "complete"):
        yield f"A higher budget would not take this run further. {_for_a_new_run(result, spec)}"
        yield from _on_the_policy(spec)


def _for_more_calls(
    result: VerbResult, spec: Spec, journal: Journal, folder: Path
) -> Iterator[str]:
    budget, is_futile = budget_to_go_on(result, journal.budget), result.stop_reason == "futility"
    if budget is None:
        yield "Going by the scores so far, more calls on these items are unlikely to settle it."
        yield _for_a_new_run(result, spec)
    elif is_futile and getattr(result, "over", None) == "population":
        command = resume_command(spec, journal, folder, budget=budget)
        yield f"The remaining items would settle it only with luck. To ask them: {command}"
        yield _for_a_new_run(result, spec)
    else:
        lead = "For one more round" if result.stop_reason == "rounds" else "To resume"
        yield f"{lead}: {resume_command(spec, journal, folder, budget=budget)}"
        if beyond := beyond_a_full_run(budget, result):
            yield f"That budget asks items again{beyond}."
    if budget is None or is_futile:
        yield from _on_the_policy(spec)


def _on_the_policy(spec: Spec) -> Iterator[str]:
    if spec.get("block_on") != "undecided":
        return
    if spec.get("margin") == 0:
        yield "Without a --margin, only a better model passes, and an unchanged one does not."
    yield "To block only a proved loss in later runs, give --block-on regression."


def _for_a_cap(
    result: VerbResult, spec: Spec, journal: Journal, folder: Path, waiting: Sequence[Job]
) -> Iterator[str]:
    raised = {}
    caps: dict[Usage, float | None] = {"tokens": spec.max_tokens, "cost": spec.max_cost}
    for what, cap in caps.items():
        if cap is None:
            continue
        coming = sum(job.scorer.expected(job, what) for job in waiting)
        needed = getattr(result, what) + (math.ceil(coming) if coming else 0)
        if needed >= cap or what == result.stop_reason:
            raised[f"max_{what}"] = 2 * max(cap, needed)
            if coming:
                amount = f"{coming:,.0f} tokens" if what == "tokens" else f"${coming:,.2f}"
                yield f"The next calls go out together, and would take about {amount}."
    yield f"To resume: {resume_command(spec, journal, folder, **raised)}"


def resume_command(spec: Spec, journal: Journal, folder: Path, **raised: float) -> str:
    return command_for("resume", folder, *_changed_caps(spec, journal, **raised))


def _changed_caps(spec: Spec, journal: Journal, **raised: float) -> list[str]:
    """Give flags for the caps that differ from the first command's, since no journal keeps them."""
    began = (journal.header.get("spec") or {}).get("options", {})
    caps = {"max_tokens": spec.max_tokens, "max_cost": spec.max_cost}
    limits = {name: cap for name, cap in caps.items() if cap not in (None, began.get(name))}
    return [w for name, n in (limits | raised).items() for w in (flag_of(name), f"{n:.12g}")]


def _kinds_of_model(spec: Spec) -> set[Kind]:
    model = spec.model
    return set(map(spec.kind_of, [model] if isinstance(model, str) else model))


def _for_partial_replies(kind: str, spec: Spec) -> str:
    kinds, remedies = _kinds_of_model(spec), []
    if kind == "truncated" and any(one.sends_requests for one in kinds):
        remedies.append("a higher --reply-tokens")
    is_graded = spec.grader or any(one.graded == "always" for one in kinds)
    remedies.append(f"--on-reply {kind}=grade" if is_graded else "--failure-score, to score them")
    return (
        "A run cannot change its limit or its rule for such replies. "
        f"Start a new one with {', or with '.join(remedies)}."
    )


def _for_a_new_run(result: VerbResult, spec: Spec) -> str:
    if remedies := what_a_pass_would_take(result):
        return f"With the scores seen here, a new run should pass with {', or '.join(remedies)}."
    is_a_task_open = any(
        getattr(row, "verdict", None) == "undecided" for row in getattr(result, "tasks", ())
    )
    looser = [flag_of(name) for name in _TOLERANCES if name in spec.options]
    if is_a_task_open:
        looser = [flag_of(name) for name in _TASK_LIMITS if name in spec.options]
    remedies = ["more items", *(f"a looser {flag}" for flag in looser)]
    return f"A new run may settle it with {' or '.join(remedies)}."
