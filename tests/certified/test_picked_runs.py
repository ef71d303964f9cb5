import numpy as np
import pytest
from support.simulation import World, lookup

import stopwise as sw

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

WORLD = World(size=60)
ITEMS, SCORE = WORLD.items, lookup(WORLD.scores(1), WORLD.items)


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        (sw.discover, {"history": WORLD.history, "budget": 20}),
        (sw.estimate, {"history": WORLD.history, "budget": 20}),
        (sw.certify, {"history": WORLD.history, "budget": 20}),
        (sw.certify, {"over": "population", "width": 0.6}),
        (sw.gate, {"over": "population", "threshold": 0.1}),
    ],
)
@pytest.mark.parametrize("table", ["table.csv", "table.parquet"])
def test_a_run_that_picked_its_items_is_history_but_no_replay(verb, options, table, cli, tmp_path):
    verb(SCORE, ITEMS, rng=0, run=tmp_path / "run", **options)
    assert cli("import", "run", "--model-name", "old", "--out", table).status == 0
    results = sw.read_results(tmp_path / "run")
    merged = sw.read_results([results, results], merge=results.models[0])
    for source in (tmp_path / "run", tmp_path / table, merged):
        with pytest.raises(sw.InputError, match="picked its items"):
            sw.Replay(source, sw.read_items(results))
    assert sw.estimate(SCORE, ITEMS, history=tmp_path / table, budget=5).calls == 5


@pytest.mark.parametrize(
    ("verb", "options"),
    [
        (sw.estimate, {"over": "run", "budget": 60}),
        (sw.estimate, {"over": "run", "budget": 60, "weights": np.arange(1, 61)}),
        (sw.discover, {"history": WORLD.history, "budget": 60}),
        (sw.estimate, {"budget": 20}),
        (sw.certify, {"over": "population", "budget": 20}),
    ],
)
def test_a_full_run_or_a_random_sample_is_a_fair_baseline(verb, options, tmp_path):
    run = verb(SCORE, ITEMS, rng=0, run=tmp_path, **options)
    replay = sw.Replay(tmp_path, ITEMS)
    compared = sw.compare(replay, replay, ITEMS).compared
    assert compared == len({seen.item for seen in run.observed})


def test_each_side_of_a_run_is_judged_by_the_items_that_it_was_asked(tmp_path):
    models = {"good": SCORE, "twin": lambda item: SCORE(item), "bad": lambda item: 0}
    sw.select(models, ITEMS, within=0, over="run", rng=0, run=tmp_path)
    good = sw.Replay(tmp_path, ITEMS, model="good")
    assert [good(item).score for item in ITEMS] == list(map(SCORE, ITEMS))
    with pytest.raises(sw.InputError, match="picked its items"):
        sw.Replay(tmp_path, ITEMS, model="bad")


def test_a_table_that_kept_the_best_attempts_is_refused():
    def replay(scores, attempts):
        columns = {"model": ["m"] * 60, "item": [item.id for item in ITEMS]}
        return sw.Replay(columns | {"score": list(scores), "attempt": list(attempts)}, ITEMS)

    rng = np.random.default_rng(0)
    tries = (rng.random((60, 3)) < 0.3) * 1.0
    with pytest.raises(sw.InputError, match="lack the first attempt"):
        replay(tries.max(axis=1).tolist(), (tries.argmax(axis=1) + 1).tolist())
    replay(tries[:, 0].tolist(), rng.integers(1, 4, 60).tolist())
