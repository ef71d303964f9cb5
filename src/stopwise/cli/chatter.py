"""Keeping standard output for the result alone."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress

_STDOUT, _STDERR = 1, 2


@contextmanager
def chatter_to_stderr() -> Iterator[None]:
    """Send what models and harnesses print to standard error, their subprocesses' output too."""
    sys.stdout.flush()
    with ExitStack() as stack:
        with suppress(OSError):  # The process may have been started without these streams.
            kept = os.dup(_STDOUT)
            stack.callback(os.close, kept)
            stack.callback(os.dup2, kept, _STDOUT)
            os.dup2(_STDERR, _STDOUT)
        # A library may have kept the stream itself, and written to its buffer.
        stack.callback(sys.stdout.flush)
        stack.enter_context(redirect_stdout(sys.stderr))
        yield
