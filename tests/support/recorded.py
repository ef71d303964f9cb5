"""Real recorded results, for tests that skip without them."""

import os
from pathlib import Path

import pytest


def recorded(*parts):
    """Return a path under the folder that STOPWISE_TEST_DATA names, or skip the test."""
    root = os.environ.get("STOPWISE_TEST_DATA")
    if root is None or not Path(root, *parts).exists():
        pytest.skip("STOPWISE_TEST_DATA does not hold this recorded data")
    return Path(root, *parts).resolve()
