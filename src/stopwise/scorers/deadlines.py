"""Ending the wait for a response at its deadline.

The HTTP client's own time-out starts anew at each piece of a body. One thread watches all of a
process's responses, since to start one for each would hold up every call.
"""

import math
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from typing import Any


def cut_at(deadline: float, response: Any) -> AbstractContextManager[None]:
    """Shut the response's socket if the block lasts past `deadline`, a time of `perf_counter`."""
    return _watch(os.getpid()).watching(deadline, response)


class _Watch:
    def __init__(self) -> None:
        self._deadlines: dict[Any, float] = {}
        self._wakes_at = math.inf
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="stopwise-deadlines", daemon=True).start()

    @contextmanager
    def watching(self, deadline: float, response: Any) -> Iterator[None]:
        with self._changed:
            self._deadlines[response] = deadline
            if deadline < self._wakes_at:
                self._wakes_at = deadline
                self._changed.notify()
        try:
            yield
        finally:
            with self._changed:
                self._deadlines.pop(response, None)

    def _run(self) -> None:
        with self._changed:
            while True:
                now = time.perf_counter()
                if self._wakes_at <= now:
                    for response in [r for r, at in self._deadlines.items() if at <= now]:
                        del self._deadlines[response]
                        _cut(response)
                    self._wakes_at = min(self._deadlines.values(), default=math.inf)
                self._changed.wait(min(self._wakes_at - now, threading.TIMEOUT_MAX))


def _cut(response: Any) -> None:
    if not response.is_closed:
        # A transport that has no socket to give must not end the watch on the others.
        with suppress(OSError, LookupError, AttributeError):
            line = response.extensions["network_stream"].get_extra_info("socket")
            line.shutdown(socket.SHUT_RDWR)


@cache
def _watch(_process: int) -> _Watch:
    # Cached by process id, because a forked worker does not inherit the thread.
    return _Watch()
