"""The policy that blocks only proved losses, the stop for futility, and what they say."""

import json
from functools import partial

import numpy as np
import pytest
from scipy.stats import binom
from support.contracts import wealth_against
from support.simulation import make_items

import stopwise as sw

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

ITEMS = [sw.Item(str(number)) for number in range(100)]


def app(chance, seed, failing=0.0):
    rng = np.random.default_rng(seed)
    return lambda item: None if rng.random() < failing else float(rng.random() < chance)


def steady(item):
    return float(int(item.id) % 4 > 0)


def regression(new, old=steady, **options):
    return sw.compare(new, old, ITEMS, block_on="regression", **{"rng": 0} | options)


@pytest.mark.parametrize("task_margin", [None, 0.05])
def test_on_a_tie_all_the_false_verdicts_together_have_alpha(task_margin):
    run = sw.Compare(make_items(200, tasks=2), block_on="regression", task_margin=task_margin)
    overall, *tasks = run.certified_means()
    better, worse = wealth_against(overall.sequence, 0.5)
    worse += sum(wealth_against(task.sequence, task.goal.pivot)[1] for task in tasks)
    assert (better, worse) == pytest.approx((0.005, 0.045))


def test_an_unchanged_app_is_blocked_no_more_often_than_the_level_allows():
    runs, blocked = 200, 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        recorded = {"against": (rng.random(60) < 0.5).astype(float).tolist()}
        run = sw.Compare(
            ITEMS[:60], recorded=recorded, block_on="regression", confidence=0.7, rounds=1, rng=seed
        )
        for draw in iter(run.ask, None):
            run.tell(draw, float(rng.random() < 0.5))
        blocked += not run.result()
    assert 0.15 * runs < blocked <= binom.ppf(0.999, runs, 0.3)


def test_what_is_let_through_says_which_losses_are_ruled_out():
    result = regression(steady)
    assert (result.verdict, bool(result)) == ("not_blocked", True)
    headline = str(result).splitlines()[0]
    assert f"could be up to {-100 * result.low:.1f} points behind" in headline
    assert "worse" not in str(result)


def test_two_items_rule_nothing_out():
    result = sw.compare(steady, steady, ITEMS[:2], rng=0)
    assert "too few scores to rule out even the largest loss" in str(result)


def test_a_proved_loss_is_blocked():
    assert regression(app(0.4, 0)).verdict == "worse"
    gate = partial(sw.gate, steady, ITEMS, block_on="regression", rng=0)
    assert [gate(threshold=t).verdict for t in (0.95, 0.75, 0.4)] == ["fail", "not_blocked", "pass"]


@pytest.mark.parametrize("size", [12, 20, 40])
@pytest.mark.parametrize("reply", [0, None])
def test_a_collapse_is_blocked_on_a_dozen_items(size, reply):
    old, items = (lambda item: 1), ITEMS[:size]
    assert not sw.compare(lambda item: reply, old, items, block_on="regression", rng=0)
    assert not sw.gate(lambda item: reply, items, threshold=0.6, block_on="regression", rng=0)


@pytest.mark.parametrize("options", [{}, {"rounds": 3}, {"over": "run"}, {"over": "population"}])
@pytest.mark.parametrize("every", [1, 2, 4])
def test_failed_calls_do_not_let_a_broken_app_through(every, options):
    def broken(item):
        return None if int(item.id) % every == every - 1 else steady(item)

    result = regression(broken, **options)
    assert (result.verdict, result.stop_reason) == ("undecided", "failures")


def test_a_recorded_side_that_failed_is_not_let_through():
    old = list(map(steady, ITEMS))
    new = [sw.Outcome(failure="error") if at % 4 == 3 else s for at, s in enumerate(old)]
    run = sw.Compare(ITEMS, recorded={"model": new, "against": old}, block_on="regression")
    assert not run.result()


def test_a_stray_failed_call_blocks_nothing():
    result = regression(lambda item: None if item.id == "7" else steady(item), over="population")
    assert (result.verdict, result.failed, result.calls) == ("not_blocked", 1, 200)


def test_a_run_that_a_cap_cut_short_is_not_let_through():
    result = regression(lambda item: sw.Outcome(steady(item), tokens=1), max_tokens=5)
    assert (result.verdict, result.stop_reason) == ("undecided", "tokens")


def test_an_undecided_result_leads_with_the_loss_that_it_proved():
    items = [sw.Item(str(number)) for number in range(400)]
    result = sw.compare(
        lambda item: int(item.id) % 10 > 0, lambda item: 1, items, margin=0.1, budget=800, rng=0
    )
    ends = f"{-100 * result.high:.1f} to {-100 * result.low:.1f} points"
    assert str(result).startswith(f"Undecided: the new model loses {ends}.")


@pytest.mark.parametrize("options", [{}, {"lag": 8}, {"rounds": 4}])
def test_a_hopeless_run_stops_early_and_a_budget_takes_it_to_the_end(tmp_path, options):
    gate = partial(sw.gate, steady, ITEMS, threshold=0.75, over="population", rng=2, **options)
    short = gate(run=tmp_path)
    assert (short.verdict, short.stop_reason) == ("undecided", "futility")
    assert short.calls < 90
    assert "remaining calls were unlikely to settle it" in str(short)
    assert gate(run=tmp_path).calls == short.calls
    resumed = gate(run=tmp_path, budget=100)
    assert resumed.calls == gate(budget=100).calls == 100
    assert resumed.trace[: short.calls] == short.trace


def test_a_run_that_began_before_futility_goes_to_its_end(tmp_path):
    def score(item):
        return sw.Outcome(steady(item), tokens=1)

    gate = partial(sw.gate, score, ITEMS, threshold=0.75, over="population", rng=2, run=tmp_path)
    gate(max_tokens=5)
    journal = tmp_path / "journal.jsonl"
    header, *rest = journal.read_text().splitlines(keepends=True)
    older = {k: v for k, v in json.loads(header).items() if k != "stops_if_futile"}
    journal.write_text("".join([json.dumps(older) + "\n", *rest]))
    assert gate().calls == 100


def test_futility_loses_few_verdicts_that_were_in_reach():
    def verdicts(**budget):
        runs = (sw.gate(app(0.82, s), ITEMS, threshold=0.7, rng=s, **budget) for s in range(40))
        return sum(result.verdict == "pass" for result in runs)

    assert verdicts() >= 0.85 * verdicts(budget=100) > 15


def test_a_tie_without_a_margin_is_advised_no_budget_but_can_be_given_one(cli, tmp_path):
    (tmp_path / "items.csv").write_text("id\n" + "".join(f"{n}\n" for n in range(100)))
    (tmp_path / "steady_app.py").write_text("def run(item): return int(item.id) % 4 > 0\n")
    command = ["compare", "items.csv", "--model", "python:steady_app:run", "--seed", 0]
    command += ["--against", "python:steady_app:run"]
    assert cli(*command, "--block-on", "regression").status == 0
    ran = cli(*command, "--run", "r")
    assert (ran.status, "stopwise resume" in ran.err) == (3, False)
    assert "Without a --margin" in ran.err
    assert json.loads(cli("resume", "r", "--json").out)["stop_reason"] == "futility"
    assert json.loads(cli("resume", "r", "--budget", 200, "--json").out)["calls"] == 200


def test_a_pass_that_is_out_of_reach_is_named_with_remedies_that_work():
    with pytest.warns(sw.StopwiseWarning, match=r"about 300 items, --margin 0\.11, or --block-on"):
        sw.Compare(ITEMS, margin=0.05)
    with pytest.warns(sw.StopwiseWarning, match=r"about 222 items, --threshold 0\.95"):
        sw.Gate(ITEMS, threshold=0.98)
    many = [sw.Item(str(number)) for number in range(300)]
    assert sw.gate(lambda item: 1, ITEMS, threshold=0.95, rng=0)
    assert sw.gate(lambda item: 1, many[:222], threshold=0.98, rng=0)
    for items, margin in ((ITEMS, 0.11), (many, 0.05)):
        runs = [
            sw.compare(app(0.975, s), app(0.975, s + 99), items, margin=margin, rng=s)
            for s in range(10)
        ]
        assert sum(map(bool, runs)) >= 7
        assert not runs[0].warnings


@pytest.mark.parametrize(
    ("items", "options"),
    [
        (ITEMS[:6], {}),
        (ITEMS, {"budget": 8}),
        (
            [sw.Item(str(n), task="ab"[n < 2]) for n in range(100)],
            {"task_weights": "equal", "over": "population"},
        ),
    ],
)
def test_a_run_that_could_not_block_a_collapse_is_refused(items, options):
    compare = partial(sw.compare, lambda item: 0, lambda item: 1, items, block_on="regression")
    with pytest.raises(sw.InputError, match="gets every item wrong"):
        compare(**options)
    assert compare(**options | {"over": "run", "budget": None}, rng=0).verdict == "worse"


def in_two_tasks(small, size=100):
    return [sw.Item(str(n), task="small" if n < small else "large") for n in range(size)]


@pytest.mark.parametrize("new", [{}, {"model": [0] * 4 + [1] * 96}], ids=["live", "recorded"])
def test_a_task_whose_collapse_could_not_be_blocked_is_refused(new):
    compare = partial(
        sw.Compare, in_two_tasks(4), recorded=new | {"against": [1] * 100},
        block_on="regression",
    )  # fmt: skip
    with pytest.raises(sw.InputError, match=r"every item of the task 'small' wrong.*no limit"):
        compare(task_margin=0.1)
    compare(task_margin={"large": 0.1})


def test_a_task_too_weak_to_prove_its_collapse_still_blocks_it():
    old = [1, 0] * 6 + [n % 4 > 0 for n in range(88)]
    compare = partial(sw.Compare, in_two_tasks(12), task_margin=0.1, block_on="regression")

    def is_let_through(seed, *, collapsed):
        with pytest.warns(sw.StopwiseWarning, match="'small' are too few to prove a loss"):
            run = compare(recorded={"against": old}, rng=seed)
        while draw := run.ask():
            is_small = draw.item.task == "small"
            run.tell(draw, old[int(draw.item.id)] * (not collapsed) if is_small else 1)
        return bool(run.result())

    assert not any(is_let_through(seed, collapsed=True) for seed in range(8))
    assert all(is_let_through(seed, collapsed=False) for seed in range(8))
    with pytest.raises(sw.InputError, match="every item of the task 'small' wrong"):
        compare(recorded={"against": old, "model": [0] * 12 + [1] * 88})


def test_a_collapse_is_not_excused_by_a_live_old_models_bad_luck():
    items = [sw.Item(str(n), task="ab"[n % 2]) for n in range(60)]
    compare = partial(sw.compare, items=items, task_margin=0.3, block_on="regression")
    for seed in range(20):
        assert not compare(lambda item: item.task == "a", app(0.4, seed), rng=seed)


def test_a_guard_that_every_call_narrowly_breaks_is_not_let_through():
    result = sw.gate(
        lambda item: sw.Outcome(1, metrics={"help": 2.8}), ITEMS[:20], threshold=0.5,
        guards=["help[1,5]>=3"], block_on="regression", rng=0,
    )  # fmt: skip
    assert result.verdict == "undecided"


def test_a_precision_of_nothing_is_not_let_through_among_three_labels():
    items = [sw.Item(str(n), answer=["spam", "ham", "news"][n % 3]) for n in range(50)]

    def wrong(item):
        label = "spam" if item.id == "1" else "news" if item.answer == "ham" else "ham"
        return sw.Outcome(0, metrics={"label": label})

    gate = partial(sw.gate, wrong, items, metric="precision", positive="spam", threshold=0.6)
    assert not any(gate(block_on="regression", rng=seed) for seed in range(8))


def test_the_tasks_share_the_budget_that_must_show_a_collapse():
    items = [sw.Item(str(n), task=f"t{n % 10}") for n in range(50)]
    compare = partial(sw.Compare, items, task_margin=0.1, block_on="regression")
    with pytest.raises(sw.InputError, match=r"task 't0' wrong.*higher --budget"):
        compare()
    compare(budget=400)


@pytest.mark.parametrize(("right", "margin"), [(1, 0.1), (0, 0)])
def test_a_task_that_cannot_lose_more_than_its_margin_is_no_reason_to_refuse(right, margin):
    scores = [1] * right + [0] * (10 - right) + [1] * 90
    run = sw.Compare(
        in_two_tasks(10), recorded={"model": scores, "against": scores}, task_margin=margin,
        block_on="regression",
    )  # fmt: skip
    assert run.result().verdict == "not_blocked"


def test_a_task_that_collapsed_beside_a_weak_live_model_is_not_let_through():
    def new(item):
        return item.task == "large"

    def old(item):
        return item.task == "large" or int(item.id) % 4 == 0

    compare = partial(sw.compare, items=in_two_tasks(8), task_margin=0.1, block_on="regression")
    results = [compare(new, old, rng=seed) for seed in range(8)]
    assert not any(results)
    undecided = next(result for result in results if result.verdict == "undecided")
    assert "every item of the task 'small' wrong would have given" in undecided.warnings[-1]
    assert all(compare(old, old, rng=seed) for seed in range(8))


def test_a_guard_that_could_not_block_is_refused():
    gate = partial(sw.Gate, threshold=0, guards=["refused<=0.5"], block_on="regression")
    with pytest.raises(sw.InputError, match=r"breaks the guard refused<=0\.5 in every call"):
        gate(ITEMS[:2])
    gate(ITEMS[:30])


def test_futility_does_not_let_a_collapsed_task_through():
    old = [1] * 100
    for seed in range(20):
        run = sw.Compare(
            in_two_tasks(12), recorded={"against": old}, task_margin=0.1, block_on="regression",
            rng=seed,
        )  # fmt: skip
        while draw := run.ask():
            run.tell(draw, old[int(draw.item.id)] if draw.item.task == "large" else 0)
        assert run.result().verdict == "worse"


def test_an_app_that_gets_everything_wrong_is_not_let_through_beside_a_weak_live_one():
    compare = partial(sw.compare, items=ITEMS[:14], block_on="regression")
    results = [compare(lambda _: 0, app(0.4, seed), rng=seed) for seed in range(10)]
    assert not any(results)
    undecided = next(result for result in results if result.verdict == "undecided")
    assert "an app that gets every item wrong would have given the same" in undecided.warnings[-1]
    assert compare(lambda _: 0, lambda _: 0, rng=0).verdict == "not_blocked"


def test_a_gate_or_two_recordings_that_could_not_block_are_refused():
    gate = partial(sw.gate, lambda item: 0, ITEMS[:5], threshold=0.3, block_on="regression", rng=0)
    with pytest.raises(sw.InputError, match="higher --budget"):
        gate()
    assert gate(budget=40).verdict == "fail"
    with pytest.raises(sw.InputError, match="Add items"):
        sw.Compare(
            ITEMS[:4], recorded={"model": [0] * 4, "against": [1] * 4}, block_on="regression"
        )


@pytest.mark.parametrize("failure_score", [None, 0])
def test_a_small_run_whose_calls_mostly_failed_is_not_let_through(failure_score):
    result = sw.compare(
        lambda item: None if int(item.id) % 3 else 1, lambda item: int(item.id) % 3 == 0,
        ITEMS[:15], over="population", block_on="regression", failure_score=failure_score, rng=0,
    )  # fmt: skip
    assert (result.verdict, result.stop_reason) == ("undecided", "failures")


def test_a_small_run_that_mostly_lacks_a_guards_metric_is_not_let_through():
    def model(item):
        return sw.Outcome(1, metrics={} if int(item.id) % 3 else {"cited": 1})

    result = sw.gate(
        model, ITEMS[:15], threshold=0.6, guards=["cited>=0.5"], over="population",
        block_on="regression", rng=0,
    )  # fmt: skip
    assert (result.verdict, result.stop_reason) == ("undecided", "failures")


def test_futility_does_not_end_the_search_for_what_must_never_happen():
    def model(item):
        return sw.Outcome(1, metrics={"leak": int(item.id) % 25 == 0})

    gate = partial(sw.gate, model, ITEMS, threshold=0.5, guards=["leak<=0"], over="population")
    assert {gate(block_on="regression", rng=seed).verdict for seed in range(12)} == {"fail"}


def test_too_few_positives_to_block_a_model_that_finds_none_are_refused():
    items = [sw.Item(str(n), answer="ham" if n % 20 else "spam") for n in range(200)]
    gate = partial(
        sw.gate, lambda item: sw.Outcome(metrics={"label": "ham"}), items, metric="f1",
        positive="spam", threshold=0.7, block_on="regression", rng=0,
    )  # fmt: skip
    with pytest.raises(sw.InputError, match="never answers 'spam'"):
        gate()
    assert gate(budget=600).verdict == gate(over="run").verdict == "fail"


def test_a_model_that_finds_no_positive_is_not_let_through_when_few_were_drawn():
    items = [sw.Item(str(n), answer="spam" if n < 12 else "ham") for n in range(200)]
    gate = partial(
        sw.gate, lambda item: sw.Outcome(metrics={"label": "ham"}), items, metric="f1",
        positive="spam", threshold=0.7, block_on="regression",
    )  # fmt: skip
    assert {gate(rng=seed).verdict for seed in range(10)} == {"fail", "undecided"}
