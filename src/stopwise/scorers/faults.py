"""What an endpoint's error means: try again, fail this call, or stop the run."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Literal

from stopwise.data.outcome import TRANSPORT_FAULTS, Outcome


class CallError(Exception):
    """A request that brought no usable answer. `kind` is a failure as `Outcome` names them."""

    def __init__(self, kind: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(kind, message, retry_after)
        self.kind, self.message, self.retry_after = kind, message, retry_after

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"

    @property
    def is_transport_fault(self) -> bool:
        return self.kind in TRANSPORT_FAULTS

    def as_outcome(self) -> Outcome:
        return Outcome(failure=self.kind, message=self.message)


Setting = Literal["key", "credit", "model", "option"]

# Providers agree on few status codes, so some errors are known only by their words.
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt|moderation|flagged")
_TOO_LONG = re.compile(r"context[_ ](length|size|window)|too long|too large")
_BAD_KEY = re.compile(r"(invalid|incorrect|missing)\W{0,2}api[_ ]?key|api[_ ]?key (is )?not valid")
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance")
_BAD_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|not a valid|no such)[_ ]model"
    r"|model\b.{0,120}(not exist|not found)"
)
_BAD_OPTION = re.compile(r"(unsupported|unknown|unrecognized)[_ ](parameter|value|request arg)")


def wrong_setting(status: int, body: str) -> Setting | None:
    """Name the setting that an error blames, if every other call would meet the same error."""
    body = body.lower()
    if status == 402 or (status in (400, 403, 429) and _NO_CREDIT.search(body)):
        return "credit"
    if status == 401:
        return "key"
    if status in (404, 405):
        return "model"
    if status not in (400, 403, 422) or _FILTERED.search(body) or _TOO_LONG.search(body):
        return None
    if _BAD_MODEL.search(body):
        return "model"
    if status == 403 or _BAD_KEY.search(body):
        return "key"
    return "option" if _BAD_OPTION.search(body) else None


def failure_kind(status: int, body: str) -> str:
    """Name the failure of one call."""
    if status == 429:
        return "rate_limited"
    if status == 408:
        return "timeout"
    if status == 409 or status >= 500:
        return "server"
    return "filtered" if _FILTERED.search(body.lower()) else "rejected"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Read how many seconds the server asks us to wait, given as a duration or a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            seconds = float(headers[name]) * unit
            if math.isfinite(seconds) and seconds >= 0:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None
