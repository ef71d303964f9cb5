"""Joining steps, any of which may be plain or async."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from stopwise.data.errors import StopwiseError
from stopwise.data.outcome import Outcome
from stopwise.scorers.credentials import redacted

Pending = Outcome | Awaitable[Outcome]


def then(value: Any, step: Callable[[Any], Pending]) -> Pending:
    """Apply `step` to a value now or, if the value is awaitable, once it has arrived."""
    if not inspect.isawaitable(value):
        return step(value)

    async def later() -> Outcome:
        # A step may block, as a judge's request does, and the loop serves every call.
        result = await asyncio.to_thread(step, await value)
        return await result if inspect.isawaitable(result) else result

    return later()


def caught(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a plain or async function, and turn its error into a failed outcome."""

    def failed(error: Exception) -> Outcome:
        if isinstance(error, StopwiseError):
            raise error
        return Outcome(failure="error", message=redacted(f"{type(error).__name__}: {error}")[:500])

    async def later(value: Awaitable[Any]) -> Any:
        try:
            return await value
        except Exception as error:
            return failed(error)

    try:
        value = function(*arguments)
    except Exception as error:
        return failed(error)
    return later(value) if inspect.isawaitable(value) else value
