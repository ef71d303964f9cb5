import json
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from types import SimpleNamespace

import numpy as np
import pytest
from support.simulation import World, as_results, make_items

import stopwise as sw
from stopwise.api.backtest.cases import cases_of
from stopwise.api.backtest.means import CompareTrials
from stopwise.data.pool import Pool

NAMES = [f"{family}-{size}b" for family in ("ash", "elm", "oak") for size in (1, 2, 3, 4)]


@pytest.fixture(scope="module")
def world():
    world = World(size=300, models=12, tasks=2)
    world.history = as_results(world.past, world.items, NAMES)
    return world


def cases(world, hold_out):
    return list(cases_of(Pool(world.items, history=world.history), hold_out, None, 40))


def test_no_relative_of_a_held_out_model_is_in_its_history(world):
    found = cases(world, "families")
    assert sorted(name for case in found for name in case.truths) == NAMES
    for case in found:
        assert not {n[:3] for n in case.truths} & {n[:3] for n in case.history.models}


def test_the_strongest_are_judged_with_the_weaker_half_as_history(world):
    (case,) = cases(world, "strongest")
    ranked = [NAMES[at] for at in np.argsort(world.past.mean(axis=1))]
    assert set(case.truths) == set(ranked[-4:])
    assert set(case.history.models) == set(ranked[:6])


def test_history_beats_a_random_sample_whose_figures_match_simulation(world):
    seen = []
    result = sw.backtest(
        world.history, budgets=[30], hold_out="families", repeats=3, rng=0,
        progress=lambda *count: seen.append(count),
    )  # fmt: skip
    (row,) = result.rows
    samples = np.array([world.rng.permutation(world.past, axis=1)[:, :30] for _ in range(500)])
    simulated = np.abs(samples.mean(axis=2) - world.past.mean(axis=1)).mean()
    assert row.random_error == pytest.approx(simulated, rel=0.08)
    assert row.error < row.random_error
    assert (row.runs, row.calls, seen[-1]) == (36, 30, (12, 12))


def test_a_model_with_gaps_is_judged_on_the_items_that_it_scored(world):
    past = world.past.copy()
    past[0, 100:] = np.nan
    past[1, 10:] = np.nan
    result = sw.backtest(as_results(past[:3], world.items), hold_out="models", budgets=[300], rng=0)
    assert result.models == ("past0", "past2")
    assert (result.rows[0].error, result.rows[0].full_run) == (pytest.approx(0), 200)


def test_other_processes_give_the_same_result(world):
    options = {"verb": "certify", "widths": [0.3], "most_models": 2, "rng": 1}
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as executor:
        spread = sw.backtest(world.history, executor=executor, **options)
    assert spread.rows == sw.backtest(world.history, **options).rows


def test_the_command_prints_rows_and_progress(world, cli):
    world.history.table.write_parquet("past.parquet")
    ran = cli("backtest", "past.parquet", "--budget", 10, "--most-models", 2, "--json")
    assert [row["hold_out"] for row in json.loads(ran.out)["rows"]] == ["families", "strongest"]
    assert "0 of 4 models" in ran.err


def test_one_model_is_refused(world):
    with pytest.raises(sw.InputError, match="nothing can be held out"):
        sw.backtest(as_results(world.past[:1], world.items))


def test_families_may_be_a_table(world):
    rows = [{"model": name, "family": name[-2:]} for name in NAMES]
    options = {"hold_out": "families", "budgets": [10], "most_models": 2, "rng": 0}
    by_table = sw.backtest(world.history, families=rows, **options)
    by_name = sw.backtest(world.history, families={name: name[-2:] for name in NAMES}, **options)
    assert by_table.rows == by_name.rows != sw.backtest(world.history, **options).rows


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"budgets": 20}, sw.InputError, "are lists"),
        ({"budget": 20}, TypeError, "backtest has no option 'budget'"),
        ({"widths": [0.1]}, sw.InputError, "choose the verb certify"),
        ({"verb": "certify", "budgets": [20]}, sw.InputError, "Give widths"),
        ({"verb": "select", "top": 2}, TypeError, "backtest has no option 'top'"),
        ({"verb": "gate", "method": "celeus"}, sw.InputError, "gate has no method"),
        ({"verb": "gate", "margin": 0.1}, sw.InputError, "only with compare"),
        ({"verb": "compare", "threshold": 0.5}, sw.InputError, "only with discover or gate"),
    ],
)
def test_a_misplaced_size_is_explained(world, options, error, message):
    with pytest.raises(error, match=message):
        sw.backtest(world.history, **options)


def steady(means, size=200):
    """Make the results of models that give every item the same score."""
    return as_results(np.repeat(np.array(means)[:, None], size, axis=1), make_items(size))


def test_gates_are_grouped_by_their_distance_from_the_median_model():
    history = steady([0.1, 0.43, 0.5, 0.8, 0.95])
    result = sw.backtest(history, verb="gate", hold_out="models", rng=0)
    found = [(row.limit, row.distance, row.runs, row.wrong) for row in result.rows]
    assert found == [(0.5, (0, 0.02), 1, 0), (0.5, (0.05, 0.1), 1, 0), (0.5, (0.1, 1), 3, 0)]
    assert result.rows[-1].decided == 1
    assert result.rows[-1].calls < result.rows[1].calls <= result.rows[0].calls <= 200


def test_the_command_compares_held_out_models_and_counts_both_sides(world, cli):
    world.history.table.write_parquet("past.parquet")
    options = ["--hold-out", "strongest", "--margin", 0.3, "--seed", 0, "--report", "a.html"]
    ran = cli("backtest", "past.parquet", "--verb", "compare", *options, "--json")
    (row,) = json.loads(ran.out)["rows"]
    assert (row["runs"], row["limit"], row["full_run"], row["wrong"]) == (4, 0.3, 600, 0)
    assert row["calls"] < 300


@pytest.mark.parametrize(
    ("lower_is_better", "verdict", "gain", "wrong"),
    [
        (False, "better", 0.1, False), (False, "better", 0, True), (True, "better", 0.1, True),
        (False, "not_worse", -0.05, False), (False, "not_worse", -0.06, True),
        (False, "worse", -0.05, True), (True, "worse", 0.06, False), (False, "undecided", 1, False),
    ],
)  # fmt: skip
def test_a_verdict_is_judged_by_the_truth_and_the_margin(lower_is_better, verdict, gain, wrong):
    result = SimpleNamespace(
        promise="certified", verdict=verdict, margin=0.05, confidence=0.95, trace=(), low=-1,
        high=1, calls=2, full_run=8,
    )  # fmt: skip
    pool = Pool(make_items(4), lower_is_better=lower_is_better)
    truths = {"model": np.full(4, gain), "against": np.zeros(4)}
    assert CompareTrials(pool, {}).measure(result, truths, [])["wrong"] == wrong


def test_an_option_of_the_verb_reaches_it(world):
    options = {"verb": "gate", "hold_out": "strongest", "most_models": 2, "rng": 0}
    with pytest.raises(sw.InputError, match="expect is 7"):
        sw.backtest(world.history, expect=7, **options)


def test_the_result_says_which_mean_was_replayed():
    rows = [
        {"model": f"m{m}", "item": f"q{q}", "score": float(q % 10 < 3 + m)}
        for m in range(4)
        for q in range(30)
    ]
    result = sw.backtest(rows, hold_out="models", budgets=[30], most_models=1, rng=0)
    assert "reruns of these items, allowing for run-to-run noise, as for a live model" in repr(
        result
    )
    assert min(result.rows[0].interval_width, result.rows[0].random_width) > 0
