"""Requests to an OpenAI-compatible server, with retries and a rate limit."""

import atexit
import copy
import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from stopwise.data.errors import StopwiseError, check_between, check_count
from stopwise.formats.retries import (
    DEFAULT_ATTEMPTS,
    FIRST_WAIT,
    Retry,
    Sleep,
    grown_wait,
    retry_after,
    retrying,
)
from stopwise.scorers.access import Access, access_to
from stopwise.scorers.credentials import redacted
from stopwise.scorers.deadlines import cut_at
from stopwise.scorers.faults import (
    NO_STATUS,
    CallError,
    RefusalError,
    Setting,
    SettingError,
    call_error,
    server_words,
    status_inside,
    was_never_connected,
    wrong_setting,
)
from stopwise.scorers.providers import OPENAI, Provider
from stopwise.scorers.streams import Assemble, chat_completion, whole_body

if TYPE_CHECKING:
    from openai import OpenAI

T = TypeVar("T")

DEFAULT_TIMEOUT = 600.0
_CONNECT_TIMEOUT = 10.0
_WAIT_FOR_THE_END = 0.2
LARGEST_REPLY = 256 << 20
"""In bytes. A stream spends a few hundred on each token."""
_PART_OF_A_KEY = re.compile(r"\S*(\*\*|\w\.\.\.\w)\S*|\bsk-\S+|(?<=provided: )\S+")
_UNREADABLE = (LookupError, TypeError, ValueError, AttributeError, RecursionError)

_sharing = threading.Lock()


@dataclass(frozen=True)
class Response:
    """What a server sent back, over the network or in a batch's file of results."""

    status: int
    content: bytes
    headers: Mapping[str, str] = field(default_factory=dict)

    def read(self, read: Callable[[Any], T], sender: str, key: str | None = None) -> T:
        """Return what `read` makes of the JSON, or raise `CallError` or `SettingError`."""
        if self.status >= 300:
            raise self._error(self.status, key)
        try:
            reply = json.loads(self.content)
            if (status := status_inside(reply)) is None:
                return read(reply)
        except _UNREADABLE:
            sent = _excerpt(self.content.decode(errors="replace"), key)
            raise CallError("malformed", f"{sender} sent {sent!r}") from None
        raise self._error(status, key)

    def _error(self, status: int, key: str | None) -> CallError | SettingError:
        body = self.content.decode(errors="replace")
        shown = self.status if status == NO_STATUS else status
        said = f"HTTP {shown}: {_excerpt(server_words(body), key)}"
        setting, wait = wrong_setting(status, body), retry_after(self.headers, body)
        # Credit that is only reserved for the calls in flight comes back by itself.
        if setting is None or (status == 402 and wait is not None):
            return call_error(status, body, said, wait)
        # A server often quotes the ends of a key that it refuses.
        said = _PART_OF_A_KEY.sub("[hidden]", said) if setting == "key" else said
        return SettingError(setting, said)


class Connection:
    """A server and how patiently to call it. It holds no key and no socket, so it can be pickled.

    The parameters are those of `Endpoint`. An empty `api_key_env` sends no key.
    """

    def __init__(
        self,
        *,
        provider: Provider = OPENAI,
        base_url: str | None = None,
        api_key_env: str | None = None,
        timeout: float = DEFAULT_TIMEOUT,
        attempts: int = DEFAULT_ATTEMPTS,
        rate_limit: float | None = None,
    ) -> None:
        self.base_url = provider.address(base_url)
        self._access = access_to(self.base_url, provider, api_key_env)
        self._timeout = check_between("timeout", timeout, 0)
        self._attempts = check_count("attempts", attempts)
        self._rate = None if rate_limit is None else check_between("rate_limit", rate_limit, 0)
        self._closings = 0
        self._access.key()

    def post(
        self,
        path: str,
        body: Mapping[str, Any],
        read: Callable[[Any], T],
        *,
        is_sampled: bool = True,
    ) -> T:
        """Send `body`, and return what `read` makes of the reply's JSON.

        A reply on which `read` raises a lookup, type or value error is malformed. If the reply
        `is_sampled`, only a request that was turned away is sent again: asking until a reply gets
        through would select the quick ones.

        Raises
        ------
        CallError
            This call failed, after any retries.
        StopwiseError
            Every call would fail: the key, the model's name or an option is wrong.
        """
        try:
            return self.send(path, body, read, self.sleeper(), is_sampled=is_sampled)
        except SettingError as error:
            raise self.explained(error, str(body.get("model"))) from None

    def sleeper(self) -> Sleep:
        """Return how a call that begins now waits for each request. `close` makes it raise."""
        return partial(self._sleep, closings=self._closings)

    def send(
        self,
        path: str,
        body: Mapping[str, Any],
        read: Callable[[Any], T],
        sleep: Sleep,
        *,
        is_sampled: bool = True,
        timings: list[float] | None = None,
        assemble: Assemble = chat_completion,
    ) -> T:
        """Do as `post` does, but raise a `SettingError` as it is.

        The seconds that each answered request took are added to `timings`. A streamed reply is
        first put together by `assemble`.
        """
        retry_for = partial(_retry_for, is_sampled=is_sampled)
        attempts = retrying(retry_for, self._attempts, FIRST_WAIT, sleep)
        try:
            answer: T = attempts(self._attempt, path, body, read, sleep, timings, assemble)
        except CallError as error:
            error.requests = attempts.statistics["attempt_number"]
            if error.is_transport_fault:
                error.patience = sum(grown_wait(FIRST_WAIT, n) for n in range(self._attempts - 1))
            raise
        return answer

    def without_retries(self) -> "Connection":
        single = copy.copy(self)
        single._attempts = 1
        return single

    def close(self) -> None:
        """Let the calls that have begun send no further request."""
        self._closings += 1

    def _attempt(
        self,
        path: str,
        body: Mapping[str, Any],
        read: Callable[[Any], T],
        sleep: Sleep,
        timings: list[float] | None,
        assemble: Assemble,
    ) -> T:
        import openai

        key = self._access.key()
        with _sharing:
            client = _client(os.getpid(), self._access, key, self._timeout)
            pacer = self._rate and _pacer(self.base_url, self._access.key_variable, self._rate)
            delay = pacer.reserve() if pacer else 0.0
        sleep(delay)
        headers: dict[str, Any] = {} if key else {"Authorization": openai.omit}
        sent_at = time.perf_counter()
        try:
            # The SDK's own reading of events would hide a plain reply, and the comments that
            # keep a late one open.
            opened = client.post(
                path,
                body=body,
                cast_to=object,
                options={"headers": headers},
                stream=True,
                stream_cls=openai.Stream[object],
            ).response
            content, ended_at = self._received(opened, sent_at + self._timeout, assemble, key)
            response = Response(200, content)
        except openai.APIConnectionError as error:
            unsent = was_never_connected(error)
            if isinstance(error, openai.APITimeoutError) and not unsent:
                raise CallError("timeout", f"{self.base_url} did not answer in time") from None
            cause = _excerpt(str(error.__cause__ or error), key)
            raise CallError("connection", f"{self.base_url}: {cause}", None, unsent) from None
        except openai.APIStatusError as error:
            response = Response(error.status_code, error.response.content, error.response.headers)
            ended_at = time.perf_counter()
        if timings is not None:
            timings.append(ended_at - sent_at)
        return response.read(read, self.base_url, key)

    def _received(
        self, opened: Any, deadline: float, assemble: Assemble, key: str | None
    ) -> tuple[bytes, float]:
        """Read the body of the SDK's open response. Return it with the time at which it ended."""
        pieces = self._pieces(opened, deadline, key)
        with closing(opened):
            with cut_at(deadline, opened):
                try:
                    content = whole_body(pieces, opened.headers.get("content-type", ""), assemble)
                except _UNREADABLE:
                    raise CallError("malformed", f"{self.base_url} sent a garbled stream") from None
            ended_at = time.perf_counter()
            if not opened.is_closed:
                # A connection serves the next request only if it was read to its end.
                with suppress(CallError), cut_at(ended_at + _WAIT_FOR_THE_END, opened):
                    list(pieces)
        return content, ended_at

    def _pieces(self, opened: Any, deadline: float, key: str | None) -> Iterator[bytes]:
        size, fault = 0, None
        try:
            for piece in opened.iter_bytes():
                size += len(piece)
                if size > LARGEST_REPLY or time.perf_counter() >= deadline:
                    break
                yield piece
        except Exception as error:  # Its base depends on the HTTP library that the SDK uses.
            fault = CallError("connection", f"{self.base_url}: {_excerpt(str(error), key)}")
        if time.perf_counter() >= deadline:
            raise CallError("timeout", f"{self.base_url} did not finish its reply in time")
        if size > LARGEST_REPLY:
            raise CallError("malformed", f"{self.base_url} sent over {LARGEST_REPLY >> 20} MB")
        if fault:
            raise fault

    def explained(self, error: SettingError, model: str) -> StopwiseError:
        said, key = error.said, self._access.key()
        key_problem = (
            f"refused the key in {self._access.key_variable} for {model!r} ({said}). Correct "
            "it, or put the right one in another variable"
            if key
            else f"wants a key for {model!r} ({said}). Put it in an environment variable"
        )
        problems: dict[Setting, str] = {
            "key": f"{key_problem}, and {self._access.remedy()}",
            "credit": f"has no credit left for {model!r} ({said}). Add some or raise the "
            "account's limit, then resume the run.",
            "model": f"does not serve the model {model!r} ({said}). Check the name, and the "
            "base URL, which usually ends in /v1.",
            "option": f"refused an option for {model!r}, or any request of this form ({said}). "
            "Correct what it names. These calls are not counted as failed.",
        }
        kind = RefusalError if error.is_of_form else StopwiseError
        return kind(f"{self.base_url} {problems[error.setting]}")

    def _sleep(self, seconds: float, *, closings: int) -> None:
        end = time.monotonic() + seconds
        while self._closings == closings:
            if (left := end - time.monotonic()) <= 0:
                return
            time.sleep(min(left, 0.2))
        raise StopwiseError("The run ended while this call was waiting.")


def is_openai(base_url: str) -> bool:
    return f".{urlsplit(base_url).hostname}".endswith(".api.openai.com")


class _Pacer:
    """Spaces the starts of requests evenly."""

    def __init__(self, per_minute: float) -> None:
        self._gap = 60 / per_minute
        self._next = 0.0

    def reserve(self) -> float:
        """Take the next free moment, and return the seconds until it."""
        now = time.monotonic()
        start = max(now, self._next)
        self._next = start + self._gap
        return start - now


# A worker unpickles a fresh scorer for each call, so what calls share is kept by the process.
@cache
def _pacer(_base_url: str, _key_variable: str, per_minute: float) -> _Pacer:
    return _Pacer(per_minute)


@cache
def _client(_process: int, access: Access, key: str | None, timeout: float) -> "OpenAI":
    import openai

    http = openai.DefaultHttpxClient(event_hooks={"request": [access.header_filter(key)]})
    atexit.register(http.close)  # The SDK closes only the clients that it makes itself.
    # The client's own retries are off: they miss malformed bodies and ignore the rate limit.
    return openai.OpenAI(
        base_url=access.url,
        api_key=key or "unused",
        http_client=http,
        timeout=openai.Timeout(timeout, connect=min(timeout, _CONNECT_TIMEOUT)),
        max_retries=0,
    )


def _retry_for(error: BaseException, *, is_sampled: bool) -> Retry | None:
    if not isinstance(error, CallError):
        return None
    if error.turned_away if is_sampled else error.is_transport_fault:
        return Retry(error.retry_after, is_rate_limit=error.kind == "rate_limited")
    return None


def _excerpt(text: str, key: str | None) -> str:
    return " ".join(redacted(text, key).split())[:300]
