import json
import math

import numpy as np
import pytest
from scipy.stats import binomtest
from support.simulation import World, as_results, assert_rate_within, lookup, make_items

import stopwise as sw

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

WORLD = World(size=300, tasks=3)
SCORES = WORLD.scores(0.3)
WAYS = [
    pytest.param({}, id="no history"),
    pytest.param({"history": WORLD.history}, id="history"),
    pytest.param({"history": WORLD.history, "method": "proeval"}, id="proeval"),
]


def run(scores=SCORES, **options):
    return sw.estimate(lookup(scores, WORLD.items), WORLD.items, **{"rng": 0, **options})


def missed(result, truth):
    return not result.low - 1e-9 <= truth <= result.high + 1e-9


@pytest.mark.parametrize("way", WAYS)
def test_a_full_budget_gives_the_exact_weighted_means(way):
    weights = np.linspace(1, 5, 300)
    result = run(budget=1000, weights=weights, over="run", **way)
    assert result.calls == 300
    assert result.low == result.estimate == result.high
    assert result.estimate == pytest.approx(np.average(SCORES, weights=weights))
    for at, task in enumerate(result.tasks):
        assert task.estimate == pytest.approx(np.average(SCORES[at::3], weights=weights[at::3]))
        assert (task.seen, task.items, task.low) == (100, 100, task.high)
    assert not result.warnings


@pytest.mark.parametrize("way", WAYS)
def test_the_trace_has_a_step_for_each_call_and_ends_on_the_answer(way):
    result = run(budget=30, **way)
    assert [step.calls for step in result.trace] == list(range(1, 31))
    assert (result.trace[-1].low, result.trace[-1].high) == (result.low, result.high)
    assert result.promise == ("model-based" if way else "one look")


@pytest.mark.parametrize("abilities", [(-1, 1), (2, 3)], ids=["usual", "stronger"])
def test_history_beats_a_random_sample_and_the_interval_covers(abilities):
    errors, chance_errors, misses = [], [], 0
    for seed in range(60):
        scores = WORLD.scores(WORLD.rng.uniform(*abilities))
        result = run(scores, history=WORLD.history, budget=30, rng=seed)
        errors.append(abs(result.estimate - scores.mean()))
        chance_errors.append(scores.std() * math.sqrt(2 / math.pi * 0.9 / 30))
        misses += missed(result, scores.mean())
    # For a stronger model the ratio is about 0.75, and 60 runs measure it to a tenth.
    assert np.mean(errors) < 0.95 * np.mean(chance_errors)
    assert_rate_within(misses, 60)


@pytest.mark.parametrize("history", [None, WORLD.history], ids=["no history", "history"])
@pytest.mark.parametrize("over", ["reruns", "population"])
def test_wider_means_are_covered_even_when_every_item_is_seen(history, over):
    misses = 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        chances = WORLD.chances(0.0)
        chosen = np.arange(12) if over == "reruns" else np.sort(rng.choice(300, 12, replace=False))
        items = sw.Items(WORLD.items[at] for at in chosen.tolist())
        chance = lookup(chances[chosen], items)
        result = sw.estimate(
            lambda item, rng=rng, chance=chance: float(rng.random() < chance(item)),
            items, history=history, over=over, confidence=0.8, rng=seed,
        )  # fmt: skip
        misses += missed(result, chances[chosen].mean() if over == "reruns" else chances.mean())
    assert_rate_within(misses, 60, 0.2)


def test_a_weighted_random_sample_is_centred_and_covers():
    items, scores = make_items(40), np.repeat([1.0, 0.2], [8, 32])
    weights = np.repeat([10.0, 1.0], [8, 32])
    truth = np.average(scores, weights=weights)
    results = [
        sw.estimate(lookup(scores, items), items, weights=weights, budget=12, rng=seed)
        for seed in range(100)
    ]
    assert np.mean([result.estimate for result in results]) == pytest.approx(truth, abs=0.02)
    assert_rate_within(sum(missed(result, truth) for result in results), 100)


@pytest.mark.parametrize("way", WAYS[:2])
@pytest.mark.parametrize("score", [0.0, 1.0])
def test_the_interval_has_width_and_holds_at_the_ends(way, score):
    result = run(np.full(300, score), **way)
    assert not missed(result, score)
    assert 0.01 < result.high - result.low < 0.15


@pytest.mark.parametrize("way", WAYS)
def test_range_and_direction_only_change_the_units(way):
    plain = run(budget=20, **way)
    options = way | {"score_range": (2, 12), "lower_is_better": True}
    if way:
        options["history"] = as_results(12 - 10 * WORLD.past, WORLD.items)
    losses = run(12 - 10 * SCORES, budget=20, **options)
    expected = 12 - 10 * np.array([plain.estimate, plain.high, plain.low])
    np.testing.assert_allclose([losses.estimate, losses.low, losses.high], expected)


@pytest.mark.parametrize("way", WAYS)
def test_neither_completion_order_nor_looking_changes_the_result(way):
    score = lookup(SCORES, WORLD.items)

    def finish(pick, look):
        procedure, awaited = sw.Estimate(WORLD.items, budget=24, lag=6, rng=1, **way), []
        while not procedure.done:
            awaited += iter(procedure.ask, None)
            draw = awaited.pop(pick)
            procedure.tell(draw, score(draw.item))
            if look:
                procedure.result()
        return procedure.result()

    first, last = finish(0, look=False), finish(-1, look=True)
    assert first.to_dict() == last.to_dict()
    assert len({seen.item for seen in first.observed}) == 24


@pytest.mark.parametrize("way", WAYS)
def test_known_scores_count_and_are_not_asked_again(way):
    score = lookup(SCORES, WORLD.items)
    earlier = sw.estimate(score, WORLD.items, budget=100, rng=0, **way)
    later = sw.estimate(score, WORLD.items, budget=300, known=earlier, over="run", rng=0, **way)
    assert later.calls == 200
    assert later.low == later.high == pytest.approx(SCORES.mean())


@pytest.mark.parametrize("way", WAYS)
def test_a_failed_call_is_not_a_wrong_answer(way):
    scores = np.where(np.arange(300) % 10, 1.0, np.nan)
    with pytest.warns(sw.StopwiseWarning, match="30 of the calls failed"):
        result = run(scores, budget=300, over="run", **way)
    assert (result.calls, result.failed) == (300, 30)
    assert (result.low, result.high) == pytest.approx((0.9, 1))
    assert run(scores, budget=300, failure_score=0, **way).estimate == pytest.approx(0.9)


def test_no_scores_give_no_estimate():
    result = run(np.full(300, np.nan))
    assert math.isnan(result.estimate)
    assert (result.low, result.high, result.stop_reason) == (0, 1, "failures")
    assert "No call has given a score" in repr(result)


def test_a_model_unlike_its_history_is_pointed_to_certify():
    assert not run(history=WORLD.history).unlike_history
    with pytest.warns(sw.StopwiseWarning, match="better than every past model.*use certify"):
        assert run(WORLD.scores(4), history=WORLD.history).unlike_history
    with pytest.warns(sw.StopwiseWarning, match="unlike its history"):
        run(history=WORLD.history_of_kind("flipped"))


def test_a_regression_where_all_past_models_passed_is_noticed():
    items = make_items(400, tasks=4)
    rng = np.random.default_rng(0)
    safe = np.arange(400) % 4 > 0
    history = as_results(np.where(safe, 1, rng.random((4, 400)) < 0.5), items)
    scores = np.where(np.arange(400) % 4 == 1, 0, np.where(safe, 1, rng.random(400) < 0.5))
    for seed in range(5):
        result = sw.estimate(lookup(scores, items), items, history=history, rng=seed)
        assert result.tasks[1].estimate < 0.5


def test_a_history_of_few_items_only_assists_a_random_sample():
    history = as_results(WORLD.past[:, :30], WORLD.items[:30])
    with pytest.warns(sw.StopwiseWarning, match="so this is a random sample"):
        assisted = run(history=history)
    scores = [seen.score for seen in assisted.observed]
    exact = binomtest(int(sum(scores)), 50).proportion_ci(0.96)
    assert assisted.promise == "one look"
    assert (assisted.low, assisted.high) == pytest.approx(exact)
    assert assisted.estimate != pytest.approx(np.mean(scores))


def test_only_a_model_based_run_can_be_extended(tmp_path):
    run(history=WORLD.history, budget=10, run=tmp_path / "a")
    extended = run(history=WORLD.history, budget=20, run=tmp_path / "a")
    assert extended.to_dict() == run(history=WORLD.history, budget=20).to_dict()
    run(budget=10, run=tmp_path / "b")
    with pytest.raises(sw.InputError, match="run certify"):
        run(budget=20, run=tmp_path / "b")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget is 0"),
        ({"budget": None}, "budget is None"),
        ({"over": "all"}, "over is 'all'"),
        ({"method": "best"}, "method is 'best'"),
        ({"method": "proeval"}, "two models or more"),
        ({"reference_name": "new"}, "Give both"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(sw.InputError, match=message):
        run(**options)


def test_the_command_line(cli, tmp_path):
    table = as_results([*WORLD.past, SCORES], WORLD.items, [*"abcdefghijkl", "new"]).table
    table.select("model", "task", "item", "score").write_csv(tmp_path / "scores.csv")
    table.select("task", "item").unique(maintain_order=True).write_csv(tmp_path / "items.csv")
    command = ["estimate", "items.csv", "--model", "replay:scores.csv#new", "--seed", 0]
    shown = cli(*command, "--history", "scores.csv")
    assert shown.status == 0
    assert all(part in shown.out for part in ("model-based", "50 of 300", "By task"))
    printed = json.loads(cli(*command, "--budget", 20, "--json").out)
    assert printed["estimate"] == pytest.approx(run(budget=20, over="run").estimate)


def test_items_may_be_a_file(tmp_path):
    path = tmp_path / "items.csv"
    path.write_text("id,task\na,x\nb,y\n")
    result = sw.estimate(lambda item: item.id == "a", path, over="run")
    assert result.estimate == 0.5
    assert repr(result).count("exact") == 2


def test_a_model_without_a_score_is_given_no_number():
    result = sw.estimate(lambda _: None, WORLD.items, history=WORLD.history)
    assert repr(result).splitlines()[0] == "No call has given a score."
    assert "By task" not in repr(result)
