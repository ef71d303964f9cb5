"""What the process's exit status says."""

from enum import IntEnum

from stopwise.methods.result import VerbResult, tone_of


class Status(IntEnum):
    """The exit statuses.

    Attributes
    ----------
    DONE
        Done. If there is a verdict, it is pass, better, not worse, not blocked or selected.
    FAIL
        The verdict is fail or worse, which includes a broken guard.
    BAD_INPUT
        Bad input, or a journal or a result that cannot be written.
    UNDECIDED
        Undecided, short of the width, stopped by a cap on tokens or cost, or waiting for ratings
        or a batch's results.
    FAILING_CALLS
        Stopped by failing calls, or so many failed that they may hide a loss.
    INTERNAL_ERROR
        A fault in stopwise. The calls in the run's journal are safe.
    INTERRUPTED
        Interrupted by Ctrl-C. After SIGTERM the status is 143.
    """

    DONE = 0
    FAIL = 1
    BAD_INPUT = 2
    UNDECIDED = 3
    FAILING_CALLS = 4
    INTERNAL_ERROR = 70
    INTERRUPTED = 130


def status_of(result: VerbResult) -> Status:
    tone = tone_of(result)
    if tone in ("good", "bad"):
        return Status.DONE if tone == "good" else Status.FAIL
    if result.stop_reason == "failures" or result.failed > sum(result.calls_by_role.values()) / 2:
        return Status.FAILING_CALLS
    cut_short = result.stop_reason in ("tokens", "cost", "waiting")
    too_wide = getattr(result, "width", None) is not None and result.stop_reason != "width"
    return Status.UNDECIDED if tone == "open" or cut_short or too_wide else Status.DONE
