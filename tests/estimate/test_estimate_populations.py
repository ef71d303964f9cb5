import json

import numpy as np
import pytest
from support.simulation import World, as_results, assert_rate_within, lookup, make_items

import stopwise as sw

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")


def in_passages(sizes):
    passages = np.repeat(np.arange(len(sizes)), sizes).tolist()
    return sw.Items(sw.Item(str(at), fields={"passage": p}) for at, p in enumerate(passages))


def test_the_margin_of_a_population_rests_on_its_heaviest_item():
    items, weights = make_items(400), np.resize([1.0, 3.0], 400)
    result = sw.estimate(
        lambda _: 0.5, items, weights=weights, over="population", budget=400, rng=0
    )
    assert result.high - 0.5 == pytest.approx(1.5 * np.sqrt(np.log(80) / 800))


@pytest.mark.parametrize("budget", [20, 120])
def test_clusters_of_unequal_size_are_covered(budget):
    misses, widths = 0, []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        large = rng.random(30) < 0.5
        sizes = np.where(large, 8, 4)
        scores = np.repeat(rng.random(30) < np.where(large, 0.4, 0.7), sizes)
        items = in_passages(sizes)
        result = sw.estimate(
            lookup(scores, items), items, cluster="passage", budget=budget, confidence=0.8, rng=seed
        )
        misses += not result.low <= 0.5 <= result.high
        widths.append(result.high - result.low)
    assert (result.over, result.promise) == ("population", "one look")
    assert_rate_within(misses, 100, 0.2)
    # Weights of 8 and 4 make n clusters worth 0.9 n. Hoeffding's interval is the one to beat.
    assert np.mean(widths) < 2 * np.sqrt(np.log(10) / (2 * 0.9 * min(budget, 30)))


def test_a_heavy_cluster_that_was_not_visited_is_allowed_for():
    items, scores = in_passages([100] + [1] * 100), np.repeat([0.0, 1.0], 100)
    result = sw.estimate(lookup(scores, items), items, cluster="passage", budget=20, rng=0)
    assert result.estimate == pytest.approx(1)
    assert result.low < scores.mean()


def test_a_weighted_population_is_covered_with_history():
    misses = 0
    for seed in range(60):
        world = World(size=20, models=8, seed=seed)
        # Half of the population is failed, and weighs 4 times as much as the half that is solved.
        result = sw.estimate(
            lookup(world.difficulty < 0, world.items), world.items, history=world.history,
            weights=np.where(world.difficulty < 0, 1.0, 4.0), over="population", confidence=0.8,
            rng=0,
        )  # fmt: skip
        misses += not result.low <= 1 / (1 + 4) <= result.high
    assert result.promise == "model-based"
    assert_rate_within(misses, 60, 0.2)


def test_calls_are_spread_over_the_clusters_and_all_of_them_give_the_weighted_mean():
    items = in_passages([3, 9, 5, 7])
    scores, weights = np.arange(24) % 3 / 2, np.linspace(1, 2, 24)
    few = sw.estimate(lookup(scores, items), items, cluster="passage", budget=8, rng=0)
    asked = [items[int(seen.item)].fields["passage"] for seen in few.observed]
    assert sorted(asked) == [0, 0, 1, 1, 2, 2, 3, 3]
    every = sw.estimate(lookup(scores, items), items, cluster="passage", weights=weights, rng=0)
    assert every.estimate == pytest.approx(np.average(scores, weights=weights))


def test_clusters_are_suggested_and_set_the_history_aside():
    items = in_passages([5] * 12)
    with pytest.warns(sw.StopwiseWarning, match="--cluster passage"):
        sw.estimate(lambda _: 1, items, over="population", budget=5)
    history = as_results(np.ones((2, 60)), items)
    with pytest.warns(sw.StopwiseWarning, match="within a cluster"):
        result = sw.estimate(lambda _: 1, items, history=history, cluster="passage", budget=5)
    assert result.promise == "one look"
    with pytest.raises(sw.InputError, match="ProEval knows no clusters"):
        sw.estimate(lambda _: 1, items, history=history, cluster="passage", method="proeval")


def test_the_command_line_takes_clusters(cli, tmp_path):
    rows = "".join(f"{at},Question {at},{at // 10}\n" for at in range(60))
    (tmp_path / "items.csv").write_text("id,question,passage\n" + rows, encoding="utf-8")
    (tmp_path / "run.csv").write_text(
        "model,item,score\n" + "".join(f"new,{at},{at // 10 % 2}\n" for at in range(60)),
        encoding="utf-8",
    )
    ran = cli(
        "estimate", "items.csv", "--model", "replay:run.csv", "--cluster", "passage", "--json"
    )
    result = json.loads(ran.out)
    assert (result["over"], result["estimate"]) == ("population", pytest.approx(0.5))
    assert result["high"] - result["low"] > 0.7  # Six coin flips, not fifty.


def test_a_failed_call_in_a_cluster_of_uneven_weights_leaves_a_finite_interval():
    items, weights = in_passages([2] * 30), np.resize([1.0, 20.0], 60)
    result = sw.estimate(
        lambda item: None if int(item.id) % 4 == 0 else int(item.id) % 3 > 0, items,
        cluster="passage", weights=weights, budget=60, rng=0,
    )  # fmt: skip
    assert 0 < result.low < result.estimate < result.high <= 1
