import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.sequential import ever_missed, sampling
from support.simulation import World, as_results, assert_rate_within, lookup, make_items

import stopwise as sw

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

RUNS = 120
ITEMS = make_items(60)
CHANCES = np.linspace(0.2, 0.9, 60)


def replay(scores, items=ITEMS, name="old"):
    return sw.Replay(as_results(scores, items, [name]), items)


def one_run(seed):
    return (np.random.default_rng([seed, 2]).random(60) < CHANCES) * 1.0


@pytest.mark.parametrize(("over", "kind"), [("run", "flipped"), ("reruns", "shuffled")])
def test_gate_rarely_errs_just_under_the_threshold_and_its_interval_holds(over, kind):
    world = World(size=200)
    truth, history = world.scores(1), world.history_of_kind(kind)
    options = {"history": history, "over": over, "budget": 70, "confidence": 0.8}
    results = [
        sw.gate(
            lookup(truth, world.items),
            world.items,
            threshold=truth.mean() + 1e-6,
            rng=seed,
            **options,
        )
        for seed in range(RUNS)
    ]
    assert_rate_within(sum(r.verdict == "pass" for r in results), RUNS, 0.2)
    assert_rate_within(sum(ever_missed(r, truth.mean()) for r in results), RUNS, 0.2)


def test_gate_does_not_take_sampling_noise_for_a_verdict():
    options = {"threshold": CHANCES.mean() - 1e-6, "confidence": 0.8, "budget": 60}
    results = [sw.gate(sampling(CHANCES, ITEMS, s), ITEMS, rng=s, **options) for s in range(RUNS)]
    assert_rate_within(sum(r.verdict == "fail" for r in results), RUNS, 0.2)
    assert {r.calls for r in results if r.verdict == "undecided"} == {60}


@pytest.mark.parametrize("recorded_sides", [0, 1, 2])
def test_a_sampling_model_is_not_told_from_itself(recorded_sides):
    def verdict(seed):
        new, old = (
            replay(one_run(s)) if side < recorded_sides else sampling(CHANCES, ITEMS, s)
            for side, s in enumerate((seed, seed + RUNS))
        )
        return sw.compare(new, old, ITEMS, confidence=0.8, rng=seed).verdict

    assert_rate_within(sum(verdict(seed) != "undecided" for seed in range(RUNS)), RUNS, 0.2)


def test_a_loss_just_over_the_margin_rarely_passes_even_if_failures_hide_it():
    old = np.ones(60)
    new = np.where(np.arange(60) < 6, [np.nan, 0] * 30, 1)
    options = {"margin": 0.099, "confidence": 0.8}
    verdicts = [
        sw.compare(lookup(new, ITEMS), lookup(old, ITEMS), ITEMS, rng=seed, **options).verdict
        for seed in range(RUNS)
    ]
    assert_rate_within(verdicts.count("not_worse"), RUNS, 0.2)


@given(
    st.lists(st.sampled_from([1.0, 2.2, 7.0, np.nan]), min_size=1, max_size=25),
    st.floats(1, 7),
    st.sampled_from(["run", "reruns", "population"]),
    st.booleans(),
    st.integers(1, 6),
)
def test_a_gates_interval_never_contradicts_its_verdict(scores, threshold, over, lower, lag):
    items = make_items(len(scores))
    result = sw.gate(
        lookup(scores, items), items, threshold=threshold, over=over, lower_is_better=lower,
        score_range=(1, 7), confidence=0.6, lag=lag, rng=0,
    )  # fmt: skip
    assert result.low <= result.estimate <= result.high
    if result.verdict == "undecided":
        assert result.low <= threshold + 1e-9
        assert result.high >= threshold - 1e-9
    elif (result.verdict == "pass") != lower:
        assert result.low >= threshold
    else:
        assert result.high <= threshold


@given(
    st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=25),
    st.sampled_from([0, 0.3]),
    st.sampled_from(["run", "reruns", "population"]),
    st.booleans(),
    st.integers(0, 2),
)
def test_a_comparisons_interval_never_contradicts_its_verdict(pairs, margin, over, lower, recorded):
    items = make_items(len(pairs))
    new, old = (
        replay(np.array(scores), items) if side < recorded else lookup(scores, items)
        for side, scores in enumerate(zip(*pairs, strict=True))
    )
    options = {"margin": margin, "over": over, "lower_is_better": lower, "confidence": 0.6}
    result = sw.compare(new, old, items, rng=0, **options)
    worst, best = (-result.high, -result.low) if lower else (result.low, result.high)
    assert result.low <= result.estimate <= result.high
    assert {
        "better": worst >= 0,
        "not_worse": worst >= -margin,
        "worse": best <= -margin,
        "undecided": worst - 1e-9 <= -margin <= best + 1e-9,
    }[result.verdict]


def test_a_score_exactly_on_the_threshold_passes():
    score = lookup(np.arange(60) % 10 < 7, ITEMS)
    assert sw.gate(score, ITEMS, threshold=0.7, over="run", rng=0).verdict == "pass"


def test_compare_stops_early_and_lists_what_regressed():
    items = make_items(2000)
    new, old = np.arange(2000) % 10 > 2, np.arange(2000) % 20 != 5
    result = sw.compare(lookup(new, items), lookup(old, items), items, rng=0)
    assert (result.verdict, result.stop_reason, result.full_run) == ("worse", "decided", 4000)
    assert result.calls == 2 * len(result.trace) < 300
    assert result.regressions
    assert all(
        int(r.item.id[1:]) % 10 <= 2 and (r.new, r.old) == (0, 1) for r in result.regressions
    )


def test_a_margin_lets_an_equal_model_pass():
    items = make_items(2000)
    score = lookup(np.arange(2000) % 2, items)
    assert sw.compare(score, score, items, margin=0.05, rng=0).verdict == "not_worse"


def test_an_odd_budget_buys_whole_pairs():
    score = lookup(np.ones(60), ITEMS)
    result = sw.compare(score, score, ITEMS, budget=7, rng=0)
    assert (result.calls, result.stop_reason) == (6, "budget")


@pytest.mark.parametrize("over", ["run", "reruns"])
def test_a_recorded_side_costs_no_calls(over):
    asked = []
    old = one_run(0)
    result = sw.compare(lambda item: asked.append(item) or 1, replay(old), ITEMS, over=over, rng=0)
    assert (result.verdict, result.calls, result.full_run) == ("better", len(set(asked)), 60)
    assert result.low <= 1 - old.mean() <= result.high


def test_two_recorded_sides_are_compared_on_the_items_that_they_share():
    new = sw.Replay(as_results(np.arange(50) > 0, ITEMS[:50], ["new"]), ITEMS)
    old = sw.Replay(as_results(np.arange(50) % 2, ITEMS[10:], ["old"]), ITEMS)
    with pytest.warns(sw.StopwiseWarning, match="20 items have no recorded result"):
        result = sw.compare(new, old, ITEMS, over="run")
    assert (result.verdict, result.calls, result.compared) == ("better", 0, 40)
    assert result.low == result.high == 0.5
    assert sw.compare(new, old, ITEMS, rng=1).low == sw.compare(new, old, ITEMS, rng=2).low < 0.5


@pytest.mark.parametrize(
    ("arguments", "verdict", "status"),
    [
        (["gate", "--threshold", 0.5], "pass", 0),
        (["gate", "--threshold", 0.99], "fail", 1),
        (["gate", "--threshold", 0.8, "--budget", 10], "undecided", 3),
        (["compare", "--against", "replay:past.csv#weak"], "better", 0),
        (["compare", "--against", "replay:past.csv#weak", "--lower-is-better"], "worse", 1),
        (["compare", "--against", "replay:past.csv#strong", "--margin", 0.2], "not_worse", 0),
        (["compare", "--against", "replay:past.csv#strong"], "undecided", 3),
    ],
)
def test_exit_statuses(cli, arguments, verdict, status):
    items, place = make_items(200), np.arange(200) % 5
    as_results([place > 0, place > 2], items, ["strong", "weak"]).table.write_csv("past.csv")
    model = ["--model", "replay:past.csv#strong", "--seed", 0, "--json"]
    ran = cli(arguments[0], "past.csv", *model, *arguments[1:])
    assert (json.loads(ran.out)["verdict"], ran.status) == (verdict, status)


@pytest.mark.parametrize("over", ["run", "reruns"])
@pytest.mark.parametrize("failure_score", [None, 0])
@pytest.mark.parametrize("both_recorded", [False, True])
def test_wrong_answers_that_failed_in_a_recording_do_not_flatter_it(
    over, failure_score, both_recorded
):
    items, scores = make_items(300), (np.arange(300) % 2) * 1.0
    new = replay(np.where(scores, 1, np.nan), items, "new")
    old = replay(scores, items) if both_recorded else lookup(scores, items)
    result = sw.compare(new, old, items, over=over, failure_score=failure_score, rng=0)
    assert result.verdict == "undecided"
    assert result.low <= 0 <= result.high
    assert "150 of the recorded calls have no score" in result.warnings[0]


@pytest.mark.parametrize(("over", "meant"), [(None, "run"), ("reruns", "population")])
def test_a_replay_is_never_taken_for_reruns(over, meant):
    assert sw.gate(replay(one_run(0)), ITEMS, threshold=0.1, over=over).over == meant


def test_a_threshold_that_rounding_would_swallow_is_refused():
    with pytest.raises(sw.InputError, match="Narrow the range"):
        sw.gate(pytest.fail, ITEMS, threshold=50, score_range=(0, 1e12))


def test_two_files_of_one_name_are_two_models(cli, tmp_path):
    for folder, score in (("new", 0), ("old", 1)):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "twin.py").write_text(f"def score(item): return {score}")
    (tmp_path / "items.csv").write_text("id\n" + "\n".join(map(str, range(50))))
    sides = ["--model", "python:new/twin.py:score", "--against", "python:old/twin.py:score"]
    assert cli("compare", "items.csv", *sides, "--margin", 0.3).status == 1


@pytest.mark.parametrize("over", ["run", "reruns", "population"])
def test_a_gate_at_the_top_fails_on_the_first_wrong_answer(over):
    scores = np.arange(60) % 15 > 0
    result = sw.gate(lookup(scores, ITEMS), ITEMS, threshold=1.0, over=over, rng=0)
    assert result.verdict == "fail"
    assert [seen.score for seen in result.observed] == [1] * (result.calls - 1) + [0]


def test_an_expected_score_brings_a_flawless_model_near_the_exact_test():
    world = World(size=1000)
    options = {"threshold": 0.99, "expect": 1.0, "history": world.history, "rng": 0}
    assert 299 <= sw.gate(lambda item: 1, world.items, **options).calls <= 320
    assert sw.gate(lambda item: int(item.id[1:]) % 4 > 0, world.items, **options).verdict == "fail"


def test_a_recorded_side_says_what_one_run_would_save():
    items = make_items(400)
    old = replay(np.arange(400) % 2 * 1.0, items)
    result = sw.compare(lambda item: int(item.id[1:]) % 10 > 0, old, items, rng=0)
    assert 0 < result.calls_over_run < result.calls
    assert "--over run" not in repr(result)
