"""Reports over several runs: the curve, the leaderboard, and the flags with their commands."""

import csv
import json
import re
import shlex
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom, binomtest
from support.recorded import recorded
from support.reports import HOSTILE
from support.server import FakeServer

import stopwise as sw
from stopwise.report.runs import Run, drops

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

ITEMS = [sw.Item(str(n), task="ab"[n // 20]) for n in range(40)]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def solving(tenths):
    return lambda item: int(item.id) % 10 < tenths


def measure(folder, tenths, items=ITEMS, **options):
    """Score every item, so that the run's score is exactly `tenths` in ten."""
    return sw.estimate(solving(tenths), items, budget=40, run=folder, rng=0, **options)


def flagged(points, lower_is_better=False):
    """Give each flagged step and the one that it fell from, for (low, estimate, high) triples."""
    scale = {"score_range": [0, 1], "lower_is_better": lower_is_better}
    curve = [
        Run(None, {"step": step, "low": low, "estimate": estimate, "high": high, **scale})
        for step, (low, estimate, high) in enumerate(points)
    ]
    return [(run.step, earlier.step) for run, earlier in drops(curve)]


def around(*scores):
    return [(score - 0.05, score, score + 0.05) for score in scores]


def test_a_drop_is_flagged_once_and_only_beyond_the_intervals():
    assert flagged(around(0.6, 0.53)) == []
    assert flagged(around(0.6, 0.52, 0.52, 0.6)) == [(1, 0)]
    assert flagged(around(0.6, 0.56, 0.52, 0.48, 0.46)) == [(3, 0)]
    assert flagged(around(0.6, 0.5, 0.6), lower_is_better=True) == [(2, 1)]
    assert flagged([(0.6,) * 3, (0.595,) * 3]) == []


def test_a_flat_curve_is_seldom_flagged():
    @cache
    def point(right):
        ends = binomtest(right, 100).proportion_ci()
        return ends.low, right / 100, ends.high

    curves = np.random.default_rng(0).binomial(100, 0.6, size=(200, 10)).tolist()
    count = sum(len(flagged(list(map(point, curve)))) for curve in curves)
    assert count <= binom.ppf(0.999, 200 * 9, 0.025)


def test_steps_make_a_curve_by_task_too_with_names_as_text():
    for step, tenths in ((1000, 3), (200, 8), (0, 2)):
        measure(f"runs/{step}", tenths, step=step, name=HOSTILE, benchmark="sums")
    overview = sw.report_runs("runs", "curve.html", markdown="curve.md")
    assert [run["step"] for run in overview.runs] == [0, 200, 1000]
    assert [run["estimate"] for run in overview.runs] == pytest.approx([0.2, 0.8, 0.3])
    (drop,) = overview.drops
    assert (drop.step, drop.since, drop.command) == (1000, 200, None)
    assert drop.change == pytest.approx(-0.5)
    page = Path("curve.html").read_text(encoding="utf-8")
    assert page.count("<svg") == 2
    assert "sums: each task, step by step" in page
    assert "<script" not in page
    assert Path("curve.md").read_text(encoding="utf-8").startswith("### Step 1,000 looks like")


def test_the_python_that_is_printed_for_a_drop_runs(capsys):
    for step, tenths in enumerate((1, 9)):
        measure(f"runs/{step}", tenths, step=step, lower_is_better=True)
    names = {"sw": sw, "new": solving(9), "old": solving(1)}
    names["items"] = [sw.Item(str(n)) for n in range(400)]
    exec(repr(sw.report_runs("runs")).splitlines()[-1].strip(), names)
    assert capsys.readouterr().out.startswith("Worse")


def test_the_command_that_is_printed_for_a_drop_reaches_both_checkpoints(cli, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("OWN_KEY", "sk-not-for-a-report")
    rows = ({"id": f"q{n}", "text": f"Question {n}", "answer": "1"} for n in range(200))
    Path("my items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with FakeServer(lambda _: "1") as old, FakeServer(lambda _: "2") as new:
        for step, server in enumerate((old, new)):
            ran = cli(
                "estimate", "my items.jsonl", "--model", "openai:ckpt", "--base-url", server.url,
                "--api-key-env", "OWN_KEY", "--prompt", "It's {text}; $HOME", "--budget", 8,
                "--step", step, "--run", f"runs/{step}",
            )  # fmt: skip
            assert ran.status == 0
        ran = cli("report", "runs", "--json")
        command = json.loads(ran.out)["drops"][0]["command"]
        assert "sk-not" not in ran.out + Path("runs/report.html").read_text(encoding="utf-8")
        proof = cli(*shlex.split(command)[1:], "--json")
    assert (proof.status, json.loads(proof.out)["verdict"]) == (1, "worse")
    for server in (old, new):
        assert len(server.requests) > 8
        assert {request.key for request in server.requests} == {"sk-not-for-a-report"}
        assert all(re.match(r"It's Question \d+; \$HOME", r.prompt) for r in server.requests)


def test_no_command_compares_a_checkpoint_with_itself(cli):
    Path("items.csv").write_text("id,text\n" + "".join(f"{n},q{n}\n" for n in range(20)))
    for step in (0, 1):
        rows = "".join(f"m,{n},{1 - step}\n" for n in range(20))
        Path("latest.csv").write_text(f"model,item,score\n{rows}")
        cli("estimate", "items.csv", "--model", "replay:latest.csv", "--step", step)
    ran = cli("report", "stopwise-runs")
    assert "under one name and address" in ran.out
    assert "stopwise compare" not in ran.out


def test_runs_without_steps_make_a_leaderboard(cli):
    for name, tenths in (("low", 2), ("high", 8)):
        measure(name, tenths, name=name)
    sw.compare(solving(9), solving(1), ITEMS, run="pair", rng=0)
    ran = cli("report", "low", "high", "pair", "low", "--export", "board.csv")
    assert ran.out.startswith("high has the best estimate, and its interval overlaps no other.")
    assert "left out" in ran.err
    assert "the models, best first" in Path("runs.html").read_text(encoding="utf-8")
    with Path("board.csv").open(encoding="utf-8-sig") as table:
        assert [row["model"] for row in csv.DictReader(table)] == ["high", "low"]


@pytest.mark.parametrize(
    "other",
    [{"items": ITEMS[:30]}, {"task_weights": {"a": 3, "b": 1}}, {"repeats": 2, "reduce": "pass@2"}],
)
def test_scores_of_different_things_are_never_joined(other):
    measure("runs/0", 9, step=0, benchmark="sums")
    measure("runs/1", 1, step=1, benchmark="sums", **other)
    overview = sw.report_runs("runs")
    assert not overview.drops
    assert len({run["benchmark"] for run in overview.runs}) == 2


def test_two_training_runs_get_a_curve_each():
    for name, tenths in (("big", 8), ("small", 2)):
        for step in range(2):
            measure(f"runs/{name}-{step}", tenths, step=2 * step + (name == "small"), name=name)
    overview = sw.report_runs("runs")
    assert [run["curve"] for run in overview.runs] == ["big", "big", "small", "small"]
    assert not overview.drops


def test_the_runs_own_warnings_are_passed_on_once():
    def failing(item):
        return sw.Outcome(failure="error") if int(item.id) % 10 == 0 else 1

    results = [sw.estimate(failing, ITEMS, step=n, run=f"runs/{n}", rng=0) for n in range(3)]
    (warning,) = sw.report_runs("runs").warnings
    assert results[0].warnings[0] in warning
    assert all(str(Path("runs", str(n))) in warning for n in range(3))


def test_a_folder_belongs_to_one_step_and_steps_stay_apart_as_history():
    for step in (1, 2):
        measure(f"runs/{step}", 4 * step, step=step, name="ckpt")
    assert len(sw.read_results("runs").models) == 2
    with pytest.raises(sw.InputError, match="step"):
        measure("runs/1", 4, step=3, name="ckpt")


def test_a_loop_follows_the_olmo_checkpoints():
    folder = recorded("data", "ckpt_olmo_digits")
    items = sw.read_items(folder / "items.parquet")
    scores = pl.read_parquet(folder / "scores.parquet")
    history = sw.read_results(scores.filter(~pl.col("model").str.starts_with("OLMo")))
    for (step,), rows in scores.drop_nulls("step").group_by("step"):
        options = {"history": history, "budget": 100, "rng": step, "name": "OLMo-7B", "step": step}
        sw.estimate(sw.Replay(rows, items), items, run=f"olmo/{step}", **options)
    truth = dict(scores.group_by("step").agg(pl.col("score").mean()).rows())
    runs = sw.report_runs("olmo", "olmo.html").runs
    assert len(runs) == 10
    assert np.mean([abs(run["estimate"] - truth[run["step"]]) for run in runs]) < 0.05
