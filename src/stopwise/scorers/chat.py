"""Chat requests in a form that the server takes, and whose fault it is if one is refused.

Servers word their refusals in too many ways, so a trivial request of the same form is the test. If
it is answered, the fault lies with the one prompt. If it is refused too, the same request is put
in other ways, and if none is answered the run stops. Only trivial requests are tried out: a prompt
that was asked until it got through would select on the answer.
"""

import re
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

from stopwise.data.fingerprint import fingerprint
from stopwise.formats.retries import Sleep
from stopwise.scorers.connection import Connection
from stopwise.scorers.faults import CallError, SettingError, names_unknown_model
from stopwise.scorers.responses_api import as_chat_completion, final_response, responses_request

T = TypeVar("T")
Body = Mapping[str, Any]

PATH = "/chat/completions"

_POINTS_TO_RESPONSES = re.compile(
    r"/responses|responses api|\bnot\b.{0,60}/chat/completions"
    r"|chatcompletion operation|operation is unsupported",  # Azure's words.
    re.IGNORECASE,
)
# 64 black pixels square, since some servers refuse a smaller image.
_IMAGE = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAEAAAABACAIAAAAlC+aJAAAAIklEQVR42u3B"
    "AQ0AAADCoPdPbQ8HFAAAAAAAAAAAAAAA8G4wQAAB7OHIlwAAAABJRU5ErkJggg=="
)
_TOOL = {"name": "wait", "description": "Wait.", "parameters": {"type": "object", "properties": {}}}


@dataclass(frozen=True)
class Dialect:
    """How a request is put to a server. None of these changes what the model is asked."""

    uses_responses: bool = False
    renames_limit: bool = False
    omitted: tuple[str, ...] = ()

    def body(self, chat: Body) -> dict[str, Any]:
        body = {name: value for name, value in chat.items() if name not in self.omitted}
        if self.renames_limit:
            body.setdefault("max_completion_tokens", body.pop("max_tokens"))
        return responses_request(body) if self.uses_responses else body

    def after(self, refusal: SettingError, chat: Body) -> "Dialect | None":
        """Return what to try next, if anything.

        Another API or name needs a sign from the server. Else a wrong option might pass only
        because the server ignores it there.
        """
        body, said = self.body(chat), refusal.said
        is_unknown_path = refusal.setting == "model" and not names_unknown_model(said)
        if not self.uses_responses and (is_unknown_path or _POINTS_TO_RESPONSES.search(said)):
            return replace(self, uses_responses=True)
        if refusal.setting == "model":
            return None
        if "max_tokens" in body and "max_completion_tokens" in said:
            return replace(self, renames_limit=True)
        if "stream_options" in body:
            return replace(self, omitted=("stream_options",))
        if "stream" in body:
            return replace(self, omitted=("stream_options", "stream"))
        return None


@dataclass
class _Findings:
    """What is known of one form of request. `refusal` is that of the latest test."""

    dialect: Dialect = Dialect()
    is_answered: bool = False
    tested_at: float = float("-inf")
    refusal: SettingError | CallError | None = None
    testing: threading.Lock = field(default_factory=threading.Lock)


# A worker unpickles a fresh scorer for each call, so what calls share is kept by the process.
@cache
def _findings(_chat: str, _form: str) -> _Findings:
    return _Findings()


_sharing = threading.Lock()


@dataclass(frozen=True)
class Chat:
    """One model's chat requests. Copies of it share what they find out about the server."""

    connection: Connection
    key: str = field(default_factory=secrets.token_hex)

    def complete(
        self, body: Body, read: Callable[[Any], T], *, timings: list[float], tests: list[Any]
    ) -> T:
        """Do as `Connection.post` does. Replies to tests that cost extra are added to `tests`."""
        trivial, sleep = trivial_request(body), self.connection.sleeper()
        with _sharing:
            known = _findings(self.key, fingerprint(trivial))
        while True:
            dialect, sent_at = known.dialect, time.monotonic()
            try:
                answer = self._send(body, dialect, read, sleep, timings)
            except (CallError, SettingError) as error:
                if not _needs_test(error, known.is_answered and known.dialect == dialect):
                    raise self._explained(error, body) from None
                with known.testing:
                    # One test serves all the requests that were in flight when it began.
                    if known.tested_at < sent_at and known.dialect == dialect:
                        self._test(trivial, known, sleep, tests)
                    refusal, is_put_otherwise = known.refusal, known.dialect != dialect
                if refusal is not None or not is_put_otherwise:
                    raise self._explained(_blamed(error, refusal), body) from None
            else:
                known.is_answered = True
                return answer

    def _test(self, trivial: Body, known: _Findings, sleep: Sleep, tests: list[Any]) -> None:
        """Find a dialect in which the trivial request is answered, or else why there is none."""
        began = time.monotonic()
        dialect: Dialect | None = known.dialect
        refusal: SettingError | CallError | None = None
        while dialect is not None:
            try:
                reply = self._send(trivial, dialect, _with_choice, sleep, None)
            except (CallError, SettingError) as error:
                if _is_of_the_service(error, known):
                    refusal = error
                    break
                if latest := _as_refusal(error):
                    # That a server has no Responses API either is not what its user needs to hear.
                    if not (refusal and dialect.uses_responses and latest.setting == "model"):
                        refusal = latest
                    dialect = dialect.after(latest, trivial) if latest.is_of_form else None
                    continue
            else:
                # Before the first answer, a bill would tie the run's folder to a wrong option.
                if known.is_answered:
                    tests.append(reply)
            known.dialect, refusal = dialect, None
            break
        known.tested_at, known.refusal = began, refusal

    def _send(
        self,
        chat: Body,
        dialect: Dialect,
        read: Callable[[Any], T],
        sleep: Sleep,
        timings: list[float] | None,
    ) -> T:
        try:
            body = dialect.body(chat)
        except (LookupError, TypeError, AttributeError) as error:
            said = f"the request does not fit the Responses API ({error!r})"
            raise CallError("rejected", said, may_be_of_form=True) from None
        if not dialect.uses_responses:
            return self.connection.send(PATH, body, read, sleep, timings=timings)
        return self.connection.send(
            "/responses",
            body,
            lambda response: read(as_chat_completion(response, body.get("max_output_tokens"))),
            sleep,
            timings=timings,
            assemble=final_response,
        )

    def _explained(self, error: CallError | SettingError, body: Body) -> Exception:
        if isinstance(error, SettingError):
            return self.connection.explained(error, body["model"])
        return error


def trivial_request(body: Body) -> dict[str, Any]:
    """Return a request with the options of `body` and the same kinds of content, but none of it."""
    messages = body["messages"]
    roles = {message.get("role") for message in messages} & {"system", "developer"}
    content: Any = "Reply with OK."
    if any(map(_holds_image, messages)):
        image = {"type": "image_url", "image_url": {"url": _IMAGE}}
        content = [image, {"type": "text", "text": content}]
    system = [{"role": role, "content": "Be brief."} for role in sorted(roles)]
    trivial = {**body, "messages": [*system, {"role": "user", "content": content}]}
    # A choice of tool by name would be refused without that tool.
    if body.get("tools") and not isinstance(body.get("tool_choice"), dict):
        trivial["tools"] = [{"type": "function", "function": _TOOL}]
    return trivial


def _holds_image(message: Body) -> bool:
    content = message.get("content")
    return isinstance(content, list) and any(part.get("type") == "image_url" for part in content)


def _with_choice(reply: Any) -> Any:
    if not reply["choices"]:
        raise LookupError("no choice")
    return reply


def _needs_test(error: CallError | SettingError, was_answered: bool) -> bool:
    if isinstance(error, SettingError):
        return error.is_of_form
    # A filter, or an error of no known kind, says little of a form that has been answered.
    return error.may_be_of_form and (error.kind == "rejected" or not was_answered)


def _is_of_the_service(error: CallError | SettingError, known: _Findings) -> bool:
    if isinstance(error, SettingError):
        return False
    # If a form that was answered is now refused, the server or the account has changed.
    return known.is_answered if error.may_be_of_form else error.is_transport_fault


def _as_refusal(error: CallError | SettingError) -> SettingError | None:
    if isinstance(error, SettingError):
        return error
    return SettingError("option", error.message) if error.may_be_of_form else None


def _blamed(
    error: CallError | SettingError, of_test: CallError | SettingError | None
) -> CallError | SettingError:
    """Say what a request's error comes to, given what its test met."""
    if isinstance(of_test, SettingError):
        return of_test
    if isinstance(error, SettingError):
        error = CallError("rejected", error.said)
    if of_test is None or error.is_transport_fault:
        return error
    # A test that was cut off shows nothing, which leaves the server's words.
    if of_test.is_transport_fault and not of_test.turned_away and error.names_the_prompt:
        return error
    said = f"{error.message} (a short test request failed too: {of_test.kind})"
    return CallError(of_test.kind, said, of_test.retry_after, turned_away=True)
