"""Making one call, wherever it runs."""

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor, Future
from functools import cache
from typing import Any, TypeVar

from stopwise.data.errors import StopwiseError
from stopwise.data.outcome import Outcome
from stopwise.scorers.base import Reply, Scorer
from stopwise.scorers.credentials import redacted

T = TypeVar("T")

_loop_lock = threading.Lock()


def call(scorer: Scorer, item: Any, _ticket: str) -> Reply:
    """Score an item. The ticket is unique, so that no executor serves a repeat from its cache."""
    try:
        return settled(scorer(item))
    except StopwiseError:
        raise
    except Exception as error:
        kind = "error"
        if isinstance(error, TimeoutError | ConnectionError):
            kind = "timeout" if isinstance(error, TimeoutError) else "connection"
        return failure_from(error, kind)


def failure_from(error: BaseException, kind: str) -> Outcome:
    return Outcome(failure=kind, message=redacted(f"{type(error).__name__}: {error}")[:500])


def settled(value: T | Awaitable[T]) -> T:
    """Wait for a value that may be awaitable.

    One background loop serves the whole process. That works inside a notebook's running loop,
    and lets an async client live from one run to the next.
    """
    if not inspect.isawaitable(value):
        return value

    async def wait() -> T:
        result: T = await value
        return result

    with _loop_lock:
        loop = _background_loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(wait(), loop).result()


@cache
def _background_loop(_process: int) -> asyncio.AbstractEventLoop:
    # Cached by process id, because a forked worker does not inherit the loop's thread.
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="stopwise-async", daemon=True).start()
    return loop


class InlineExecutor(Executor):
    """Calls on the caller's thread, where thread-bound objects and debuggers work."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(fn(*args, **kwargs))
        return future
