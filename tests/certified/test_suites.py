import json

import numpy as np
import pytest
from support.recorded import recorded
from support.sequential import drive
from support.simulation import as_results, assert_rate_within, lookup, make_items

import stopwise as sw

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

ITEMS = make_items(800, tasks=4)
TASK, PLACE = np.arange(800) % 4, np.arange(800) // 4
OLD = (PLACE < 120) * 1.0
GOOD = (PLACE < 180) * 1.0
BROKEN = np.where(TASK == 2, PLACE < 20, GOOD) * 1.0


def compare(new, recorded_new=False, **options):
    old = sw.Replay(as_results(OLD, ITEMS, ["old"]), ITEMS)
    new = sw.Replay(as_results(new, ITEMS), ITEMS) if recorded_new else lookup(new, ITEMS)
    return sw.compare(new, old, ITEMS, rng=0, **options)


@pytest.mark.parametrize("recorded_new", [False, True])
@pytest.mark.parametrize("over", ["run", "population"])
def test_a_broken_task_fails_a_release_that_is_better_on_average(over, recorded_new):
    result = compare(BROKEN, recorded_new, task_margin=0.05, over=over)
    worst = result.tasks[0]
    assert (result.verdict, worst.task, worst.verdict, worst.old) == (
        "worse",
        "task2",
        "worse",
        0.6,
    )
    assert worst.low <= -0.5 <= worst.high <= -0.05 + 1e-9
    assert "'task2'" in repr(result).splitlines()[0]
    assert result.regressions[0].item.task == "task2"
    assert result.calls < 150

    result = compare(GOOD, recorded_new, task_margin=0.05, over=over)
    assert result.verdict == "better"
    assert [row.verdict for row in result.tasks] == ["not_worse"] * 4
    assert result.calls < 300


def test_better_on_average_is_not_met_by_an_equal_model():
    assert compare(OLD, task_margin=0.1, over="run").verdict == "undecided"
    assert compare(OLD, margin=0.05, task_margin=0.1, over="run").verdict == "not_worse"


def test_a_collapse_is_warned_of_without_task_margins():
    result = compare(BROKEN, over="run")
    assert result.verdict == "better"
    assert [(row.verdict, row.promise) for row in result.tasks] == [(None, "observed")] * 4
    assert [note for note in result.warnings if "'task2' seems to have collapsed" in note]
    assert not compare(GOOD, over="run").warnings


def test_each_side_has_its_score_and_every_compared_item_is_listed():
    result = compare(GOOD, True, over="run")
    assert (result.new_score, result.old_score) == pytest.approx((0.9, 0.6))
    assert [(row.new, row.old) for row in result.items] == list(zip(GOOD, OLD, strict=True))


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_a_gate_holds_some_tasks_to_their_own_thresholds(lower_is_better):
    def on_scale(value):
        return 10 - 10 * value if lower_is_better else 10 * value

    def gate(limits):
        return sw.gate(
            lookup(on_scale(BROKEN), ITEMS), ITEMS, threshold=on_scale(0.5), rng=0,
            task_threshold={task: on_scale(limit) for task, limit in limits.items()},
            score_range=(0, 10), lower_is_better=lower_is_better,
        )  # fmt: skip

    passed = gate({"task0": 0.7})
    assert passed
    assert {row.task for row in passed.tasks if row.verdict} == {"task0"}
    failed = gate({"task0": 0.7, "task2": 0.4})
    assert (failed.verdict, failed.tasks[0].task) == ("fail", "task2")


def test_limits_for_tasks_that_do_not_exist_are_refused():
    with pytest.raises(sw.InputError, match="names 'maths'"):
        sw.Gate(ITEMS, threshold=0.5, task_threshold={"maths": 0.5})
    with pytest.raises(sw.InputError, match=r"--task-margin .* needs tasks.* named 'task'"):
        sw.Compare(make_items(10), task_margin=0.1)
    with pytest.raises(sw.InputError, match=r"--task-threshold .* needs tasks.* named 'task'"):
        sw.Gate(make_items(10), threshold=0.5, task_threshold=0.1)


def test_a_task_too_small_to_pass_is_named_before_any_call():
    items = [*ITEMS, *(sw.Item(str(n), task="tiny") for n in range(20))]
    with pytest.warns(sw.StopwiseWarning, match=r"1 of the tasks \('tiny'\).*--over run"):
        sw.Compare(items, task_margin=0.05, recorded={"against": [1.0] * len(items)})


@pytest.mark.parametrize("over", ["run", "population"])
def test_false_verdicts_are_rare_with_every_task_on_its_threshold(over):
    items, runs = make_items(90, tasks=3), 90
    history = as_results(np.arange(90) >= 45, items)

    def verdict(seed):
        truth = (
            np.arange(90) < 45 if over == "run" else np.random.default_rng(seed).random(90) < 0.5
        )
        gate = sw.Gate(
            items, threshold=0.5, task_threshold=0.5, history=history, over=over, confidence=0.8,
            budget=45, lag=4, rng=seed,
        )  # fmt: skip
        return drive(gate, lookup(truth, items)).verdict

    assert_rate_within([verdict(seed) for seed in range(runs)].count("fail"), runs, 0.2)


@pytest.mark.parametrize("over", ["run", "reruns", "population"])
def test_a_suite_resumes_to_the_uninterrupted_result(over, tmp_path):
    options = {"threshold": 0.7, "task_threshold": 0.7, "over": over, "lag": 3, "rng": 1}
    score = lookup(GOOD, ITEMS)
    sw.gate(score, ITEMS, budget=40, run=tmp_path, **options)
    resumed = sw.gate(score, ITEMS, budget=800, run=tmp_path, **options)
    stepwise = sw.Gate(ITEMS, budget=40, **options)
    drive(stepwise, score)
    stepwise.extend(800)
    assert resumed.tasks == drive(stepwise, score).tasks
    assert resumed.verdict == "pass"


def test_the_flags_take_one_limit_or_one_for_each_task(cli, tmp_path):
    rows = [f"{item.id},{item.task},{score:g},1" for item, score in zip(ITEMS, BROKEN, strict=True)]
    (tmp_path / "items.csv").write_text("\n".join(["id,task,mark,answer", *rows]))
    gate = ["gate", "items.csv", "--model", "column:mark", "--threshold", 0.5, "--seed", 0]
    assert cli(*gate, "--task-threshold", 0.4, "--report", "report.html").status == 1
    assert "The tasks, worst first" in (tmp_path / "report.html").read_text(encoding="utf-8")
    ran = cli(*gate, "--task-threshold", "task0=0.4,task1=0.5", "--json")
    assert json.loads(ran.out)["verdict"] == "pass"


def test_the_suite_catches_a_real_collapse():
    scores = recorded("data", "helm_lite", "scores.parquet")
    results, items = sw.read_results(scores), sw.read_items(scores.with_name("items.parquet"))
    names = "anthropic_claude-3-sonnet-20240229", "anthropic_claude-2.1"
    new, old = (sw.Replay(results, items, model=name) for name in names)
    result = sw.compare(new, old, items, margin=0.02, task_margin=0.05)
    assert (result.verdict, result.tasks[0].task) == ("worse", "math")


@pytest.mark.parametrize("lower_is_better", [False, True])
def test_no_rows_interval_is_rounded_across_its_verdict(lower_is_better):
    options, sign = {"lower_is_better": lower_is_better, "rng": 0}, 1 if lower_is_better else -1
    rows = sw.compare(lambda _: 1, lambda _: 1, ITEMS, margin=0.3, task_margin=0.3, **options).tasks
    assert all(max(sign * row.low, sign * row.high) <= 0.3 for row in rows)
    score = 0.5 - sign / 2
    rows = sw.gate(lambda _: score, ITEMS, threshold=0.3, task_threshold=0.3, **options).tasks
    assert all(row.high <= 0.3 if lower_is_better else row.low >= 0.3 for row in rows)


def test_a_task_without_a_limit_is_estimated_from_the_scores_that_it_has():
    items = [sw.Item(str(n), task=f"t{n // 400}", fields={"p": n // 20}) for n in range(1200)]
    options = {"threshold": 0.5, "task_threshold": {"t0": 0.3}, "cluster": "p", "rng": 0}
    rows = sw.gate(lambda _: 1, items, **options).tasks
    assert [row.estimate for row in rows] == pytest.approx([1, 1, 1])


def test_a_task_that_is_left_out_is_named():
    with pytest.warns(sw.StopwiseWarning, match="says nothing of 'task2'"):
        sw.Gate(ITEMS, threshold=0.5, task_threshold=0.3, weights=TASK != 2)


def test_every_task_cannot_be_held_to_a_margin_if_one_was_not_recorded():
    recorded = {"model": np.where(TASK == 2, None, GOOD)}
    with pytest.raises(sw.InputError, match=r"no results on 'task2'.*task0=0.3,task1=0.3"):
        sw.Compare(ITEMS, task_margin=0.3, recorded=recorded)
    sw.Compare(ITEMS, task_margin={"task0": 0.3, "task1": 0.3}, recorded=recorded)


def test_a_mean_that_is_reopened_by_less_wealth_can_be_decided_again():
    run = sw.Compare(ITEMS, margin=0.3, task_margin=0.01, over="run", rng=0)
    start = run.state()["mean"]
    for _ in range(300):
        run.tell(run.ask(), 1.0)
    assert run.result().low >= -0.3
    run.restore(run.state() | {"mean": start})
    assert run.result().low < -0.3
    result = drive(run, {"model": lambda _: 1.0, "against": lambda _: 1.0})
    assert (result.verdict, result.estimate) == ("not_worse", pytest.approx(0, abs=0.05))
