"""Lines of output that could be read as something that they do not mean."""

import json
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support import harness

import stopwise as sw
from stopwise.cli.main import main
from stopwise.methods.result import summarise
from stopwise.report.charts.intervals import difference

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

LAUNCHED = "batch:" + shlex.join([sys.executable, "-S", harness.__file__]) + " {ids} {out}"
ITEMS = [{"id": f"t{n}"} for n in range(100)]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("items.jsonl").write_text("".join(json.dumps(item) + "\n" for item in ITEMS))

    def run(*words):
        return main(list(words)), *capsys.readouterr()

    return run


def fact(result, label):
    return dict(summarise(result).facts)[label]


def test_a_harness_that_crashes_is_named_with_its_log(run):
    Path("plan.json").write_text(json.dumps([{"after": 0}] * 2))
    status, out, _ = run("estimate", "items.jsonl", "--model", LAUNCHED, "--budget", "20")
    opening, log = out.splitlines()[0].removesuffix(".").split(" See ")
    assert (status, opening) == (
        3,
        "The harness failed or brought no result, so 20 calls are open.",
    )
    assert "the sandbox is gone" in Path(log).read_text()


def test_a_run_by_hand_opens_with_what_it_waits_for(run):
    options = ("--threshold", "0.75", "--rounds", "3", "--seed", "0", "--run", "r")
    status, out, _ = run("gate", "items.jsonl", "--model", "batch", *options)
    ids = Path(run("ask", "r")[1].strip()).read_text().split()
    assert (status, out.splitlines()[0]) == (3, f"Waiting for results: {len(ids)} calls are open.")
    assert "ratings" not in out
    Path("log.csv").write_text("model,item,score\n" + "".join(f"m,{i},1\n" for i in ids[:2]))
    out = run("tell", "r", "log.csv")[1]
    assert out.startswith(f"Waiting for results: {len(ids) - 2} calls are open. Undecided: ")


def test_a_replayed_agent_keeps_the_name_that_its_recording_showed(run):
    run("record", "items.jsonl", "--model", f"{LAUNCHED} old-agent", "--run", "base")
    (read_as,) = sw.read_results("base").models
    command = ("compare", "items.jsonl", "--model", LAUNCHED, "--against", "replay:base")
    for _ in ("new", "finished"):
        assert "Old model:     old-agent\n" in run(*command, "--run", "r", "--seed", "0")[1]
    assert json.loads(run("resume", "r", "--json")[1])["model_names"]["against"] == read_as


def test_the_forecast_of_too_few_items_states_its_assumption_and_is_said_once(run):
    run("record", "items.jsonl", "--model", LAUNCHED, "--run", "base")
    models = ("--model", "batch", "--against", "replay:base")
    _, _, err = run("compare", "items.jsonl", *models, "--margin", "0.02", "--run", "r")
    assert "before the first call: 100 independent items are probably too few" in err
    assert "assumes two equally good models, whose scores differ by chance on 5%" in err
    assert "too few" not in run("tell", "r", "--give-up")[2] + run("ask", "r")[2]


@pytest.fixture(scope="module")
def worse():
    return sw.compare(lambda _: 0, lambda _: 1, ITEMS, margin=0.02, rng=0)


@pytest.mark.parametrize("lower_is_better", [False, True])
@pytest.mark.parametrize(
    ("verdict", "margin", "gains", "proved"),
    [
        ("worse", 0.02, (-0.3, -0.02), "more than 2.0 points behind"),
        ("worse", 0.02, (-0.3, -0.0201), "more than 2.0 points behind"),
        ("worse", 0.02, (-0.3, -0.05), "at least 5.0 points behind"),
        ("worse", 0, (-0.3, 0), "behind"),
        ("not_worse", 0.02, (-0.02, 0.3), "at most 2.0 points behind"),
        ("not_worse", 0.02, (0, 0.3), "not behind"),
        ("better", 0, (0, 0.3), "ahead"),
        ("better", 0.02, (0.01, 0.3), "at least 1.0 points ahead"),
    ],
)
def test_what_is_proved_says_who_is_behind(worse, lower_is_better, verdict, margin, gains, proved):
    low, high = (-gains[1], -gains[0]) if lower_is_better else gains
    fields = {"verdict": verdict, "margin": margin, "lower_is_better": lower_is_better}
    result = replace(worse, low=low, high=high, **fields)
    assert fact(result, "New minus old").endswith(f"(proved: {proved})")


def test_the_facts_say_why_it_stopped_and_who_guessed(worse):
    assert fact(worse, "Stopped") == "the answer was proved"
    assert fact(replace(worse, guessed=13), "Grader's guesses").startswith("13, where a reply")


@pytest.mark.parametrize(
    ("opening", "shown"),
    [("Answer with one letter, and nothing else.\n", "...Question "), ("Say: ", "Say: Question ")],
)
def test_regressions_leave_out_a_long_opening_that_they_share(opening, shown):
    items = [{"id": f"{n}", "question": f"{opening}Question{n} "} for n in range(30)]
    table = summarise(sw.compare(lambda _: 0, lambda _: 1, items, rng=0)).tables[0]
    assert len(table.rows) > 1
    assert all(row[-1].strip() == shown.strip() + row[0] for row in table.rows)


def test_help_opens_with_the_verbs_and_offers_benchmarks(run):
    page = run("--help")[1]
    assert page.index("Ask a model") < page.index("--version")
    assert "gsm8k" in run("gate", "--help")[1].partition("│ ITEMS")[2].partition("--model")[0]


def test_a_hunt_that_found_nothing_says_why_its_budget_is_not_spent():
    result = sw.hunt(lambda _: 1, {"size": list(range(500))}, min_error=0.5, budget=100, rng=0)
    assert result.calls == 90
    assert fact(result, "Stopped").endswith("found no configuration to re-evaluate")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"tasks": [{"task": "sql", "verdict": "worse"}]}, "The task 'sql' decided"),
        ({"guards": [{"guard": "slow<=0.1", "verdict": "fail"}]}, "The guard 'slow<=0.1' decided"),
    ],
)
def test_the_chart_of_the_difference_says_what_else_decided(worse, rows, cause):
    values = worse.to_dict() | rows
    assert difference(values | {"low": -0.1, "high": 0.1}).caption.startswith(cause)
    assert difference(values).caption.startswith("A verdict needs")
