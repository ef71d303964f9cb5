"""Carrying calls on a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from stopwise.data.errors import InputError, needs_extra, warn

CONNECT_SECONDS = 15.0


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    """Connect to a running scheduler. The cluster itself is left as it was found."""
    with needs_extra("dask"):
        from distributed import Client
    try:
        if not address.strip():  # Dask would start a cluster of its own.
            raise ValueError("the address is empty")
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False, name="stopwise")
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Start one with "
            "`dask scheduler`, and give the address that it prints, such as tcp://HOST:8786."
        ) from error
    try:
        if not client.nthreads():
            warn(f"The Dask cluster at {address} has no workers. Calls wait until one joins.")
        # Not pure: a model may answer the same item differently, so no result may be reused.
        yield client.get_executor(pure=False)
    finally:
        client.close()
