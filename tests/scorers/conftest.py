import json
import sys

import pytest

from stopwise.scorers import connection


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    """No real key or server leaks in, retries are quick, and users' modules are forgotten."""
    for variable in ("OPENAI_API_KEY", "OPENAI_BASE_URL"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(connection, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("user_code", None)


@pytest.fixture
def sums(tmp_path):
    """Write items.jsonl: sums, with a better and a worse recorded response to each."""
    rows = (
        {
            "id": f"q{n}",
            "text": f"{n} + 1",
            "answer": str(n + 1),
            "response": f"It is {n + bool(n % 5)}.",
            "earlier": f"It is {n + (n % 5 > 2)}.",
        }
        for n in range(200)
    )
    path = tmp_path / "items.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    return path
