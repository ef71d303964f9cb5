"""A run knows its items, what is sent with them, what it spent, and what would help it on."""

import json
import math
import shlex
from pathlib import Path

import polars as pl
import pytest
from support.sums import sum_items

import stopwise as sw
from stopwise.formats import reading
from stopwise.scorers import Graded, Judge

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

ITEMS = sum_items(60)
PNG = b"\x89PNG\r\n\x1a\n"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def right(item):
    return 1


def write_rows(path, rows):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("\n".join(map(json.dumps, rows)))


def rewrite_journal(folder, change):
    path = Path(folder, "journal.jsonl")
    records = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps(change(record)) + "\n" for record in records))


def test_a_folder_of_runs_does_not_hide_the_benchmark_of_its_name(monkeypatch):
    monkeypatch.setattr(reading, "public_items", lambda benchmark: benchmark.name)
    result = sw.certify(right, ITEMS, budget=5, run="gsm8k/1000")
    Path("gsm8k/1000.json").write_text(json.dumps(result.to_dict()))
    assert sw.read_items("gsm8k") == "gsm8k"
    assert len(sw.read_results("gsm8k/1000").table) == 5
    write_rows("gsm8k/own.jsonl", [{"id": "mine", "text": "1 + 1"}])
    Path("gsm8k/1000.json").unlink()
    assert [item.id for item in sw.read_items("gsm8k")] == ["mine"]


def test_a_run_gives_items_only_if_its_journal_is_named():
    sw.certify(right, ITEMS, budget=5, over="run", run="runs/1")
    for folder in ("runs", "runs/1"):
        with pytest.raises(sw.InputError, match="only the items that it drew"):
            sw.read_items(folder)
    with pytest.warns(sw.StopwiseWarning, match="not its whole benchmark"):
        assert len(sw.read_items("runs/1/journal.jsonl")) == 5


def in_a_chat(name):
    parts = [{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": name}}]
    return {"messages": [{"role": "user", "content": parts}]}


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("a.png", {"text": "What?", "image": "a.png"}),
        ("a", {"text": "What?", "image": {"path": "a"}}),
        ("a.png", in_a_chat("a.png")),
        ("a.wav", {"text": "What?", "audio": "a.wav"}),
    ],
)
def test_a_changed_file_makes_another_run(name, row):
    write_rows("data/items.jsonl", [{"id": n, **row} for n in range(20)])
    Path("data", name).write_bytes(PNG + b"cat")
    first = sw.certify(right, "data/items.jsonl", budget=4, over="run", run="run")
    Path("data").rename("moved")
    assert sw.certify(right, "moved/items.jsonl", budget=5, over="run", run="run").calls == 5
    Path("moved", name).write_bytes(PNG + b"dog")
    with pytest.raises(sw.InputError, match="the files or other contents"):
        sw.certify(right, "moved/items.jsonl", budget=6, over="run", run="run")
    for known in (first, "run"):
        with pytest.raises(sw.InputError, match="other files"):
            sw.certify(right, "moved/items.jsonl", budget=6, over="run", known=known)
    rewrite_journal("run", lambda record: {k: record[k] for k in record.keys() - {"beyond_rows"}})
    assert sw.certify(right, "moved/items.jsonl", budget=6, over="run", run="run").calls == 6


@pytest.mark.parametrize("unknown", [None, math.nan, math.inf])
def test_unknown_usage_is_said_and_counts_toward_a_cap(unknown):
    calls = []

    def model(item):
        calls.append(item)
        used = 2 if len(calls) == 1 else unknown
        return sw.Outcome(1, tokens=used, cost=used)

    result = sw.certify(model, ITEMS, budget=50, max_cost=10, run="run")
    assert (result.stop_reason, result.calls, result.cost, result.tokens) == ("cost", 5, 2, 2)
    assert "4 of the calls left their cost unknown" in " ".join(result.warnings)
    assert sw.certify(model, ITEMS, budget=50, max_tokens=16, run="run").calls == 8


def test_a_cap_that_no_call_counts_toward_stops_the_run():
    judge = Judge(lambda item: sw.Outcome(response="SCORE: 1", cost=None), rubric="1 if right.")
    model = Graded(lambda item: "4", judge)
    with pytest.raises(sw.StopwiseError, match="cap on cost cannot be kept"):
        sw.certify(model, ITEMS, budget=50, max_cost=10, run="run")
    assert sw.certify(model, ITEMS, budget=50, run="run").calls == 50


def test_a_stored_null_cost_resumes():
    sw.certify(right, ITEMS, budget=5, run="run")
    null = {"cost": None, "tokens": None}
    rewrite_journal("run", lambda r: r | null if r["type"] == "outcome" else r)
    result = sw.certify(right, ITEMS, budget=8, run="run")
    assert (result.calls, result.cost) == (8, 0)
    assert "5 of the calls left their tokens unknown" in " ".join(result.warnings)


@pytest.mark.parametrize("content", ["", '{"type":"hea', "not a journal\n"])
def test_one_broken_journal_does_not_block_a_curve(content):
    for step in (1, 2):
        sw.certify(right, ITEMS, budget=5, step=step, run=f"runs/{step}")
    Path("runs/3").mkdir()
    Path("runs/3/journal.jsonl").write_text(content)
    with pytest.warns(sw.StopwiseWarning, match="left out. runs.3"):
        assert len(sw.report_runs("runs", "curve.html").runs) == 2


@pytest.fixture
def unchanged_app():
    rows = [{"id": n, "text": f"Q{n}", "model": "old", "score": n % 2} for n in range(30)]
    pl.DataFrame(rows).write_csv("old.csv")
    Path("same_app.py").write_text(
        "import stopwise\n"
        "def run(item): return stopwise.Outcome(int(item.id) % 2, tokens=1, cost=1)\n"
    )
    models = ("--model", "python:same_app.py:run", "--against", "replay:old.csv")
    return "compare", "old.csv", *models, "--margin", 0.01, "--run", "run"


def test_no_higher_budget_is_advised_when_nothing_is_left_to_ask(cli, unchanged_app):
    assert "on these items are unlikely to settle it" in cli(*unchanged_app, "--budget", 15).err
    ran = cli("resume", "run", "--budget", 30)
    assert ran.status == 3
    assert "stopwise resume" not in ran.err
    assert "A higher budget would not take this run further" in ran.err
    assert "items, or --margin" in ran.err


def test_the_advice_raises_every_cap_that_was_reached(cli, unchanged_app):
    ran = cli(*unchanged_app, "--max-tokens", 5, "--max-cost", 5)
    command = shlex.split(ran.err.partition("To resume: stopwise")[2])
    assert json.loads(cli(*command, "--json").out)["calls"] == 10
