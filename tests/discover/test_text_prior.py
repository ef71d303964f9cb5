import json

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from support.simulation import as_results, assert_rate_within, lookup, make_items

import stopwise as sw
from stopwise.api.backtest.cases import cases_of
from stopwise.data.history import with_questions
from stopwise.data.pool import Pool
from stopwise.embeddings import Hashed
from stopwise.stats.beliefs.text import matern_features

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")


def benchmark(task, size, seed, *, effect=-4.0, models=6):
    """Items of which a fifth say 'prove', and scores on which that word has this effect."""
    rng = np.random.default_rng(seed)
    hard = rng.random(size) < 0.2
    words = rng.integers(40, size=(size, 2))
    items = sw.Items(
        sw.Item(f"{task}{at}", task=task, text=f"{'prove' if h else 'state'} {task}{a} {task}{b}")
        for at, (h, (a, b)) in enumerate(zip(hard, words, strict=True))
    )
    chances = expit(2 + effect * hard + rng.normal(0, 0.5, (models, 1)))
    return items, (rng.random(chances.shape) < chances).astype(float)


def history_of(*benchmarks):
    tables = [with_questions(as_results(s, items), items).table for items, s in benchmarks]
    return sw.read_results(pl.concat(tables))


@pytest.fixture(scope="module")
def old():
    return benchmark("old", 500, 0)


@pytest.fixture(scope="module")
def new():
    return benchmark("new", 300, 1)


def test_what_is_hard_elsewhere_is_asked_first(old, new):
    items, scores = new
    with pytest.warns(sw.StopwiseWarning, match="only through the wording"):
        result = sw.discover(lookup(scores[0], items), items, history=history_of(old), budget=10)
    texts = {item.id: item.text for item in items}
    assert all("prove" in texts[seen.item] for seen in result.observed)
    assert result.guided_by == ("other questions", "text")


def test_text_speaks_only_for_the_tasks_that_the_history_lacks(old, new):
    items = sw.Items([*old[0], *new[0]])
    history = as_results(old[1], old[0])
    wordless = sw.Items(sw.Item(item.id, task=item.task) for item in items)
    plain, with_text = (sw.Certify(i, history=history)._prior for i in (wordless, items))
    assert np.array_equal(plain.offset[:500], with_text.offset[:500])
    hard = np.array(["prove" in item.text for item in new[0]])
    assert with_text.offset[500:][hard].max() < with_text.offset[500:][~hard].min()


@pytest.mark.parametrize(("effect", "most"), [(-4.0, 0.95), (4.0, 1.05)])
def test_an_estimate_holds_whether_the_text_helps_or_misleads(effect, most, new):
    items, scores = new
    history, truth = history_of(benchmark("old", 500, 0, effect=effect)), scores[0]
    errors, plain_errors, misses = [], [], 0
    for seed in range(100):
        result = sw.estimate(lookup(truth, items), items, history=history, budget=40, rng=seed)
        errors.append(result.estimate - truth.mean())
        plain_errors.append(np.mean([seen.score for seen in result.observed]) - truth.mean())
        misses += not result.low <= truth.mean() <= result.high
    assert result.promise == "one look"
    assert_rate_within(misses, 100)
    assert np.abs(errors).mean() <= most * np.abs(plain_errors).mean()


def test_a_certified_interval_holds_when_the_text_misleads(new):
    items, scores = new
    history, truth = history_of(benchmark("old", 500, 0, effect=4.0)), scores[0]
    runs = [
        sw.certify(lookup(truth, items), items, history=history, budget=20, confidence=0.7, rng=s)
        for s in range(60)
    ]
    misses = sum(any(not s.low <= truth.mean() <= s.high for s in run.trace) for run in runs)
    assert_rate_within(misses, 60, 0.3)


def test_history_without_matching_ids_is_refused_unless_it_is_of_other_questions(old, new):
    items = new[0]
    renamed = sw.Items(sw.Item(f"x{item.id}", text=item.text) for item in items)
    for ours, history in [
        (items, as_results(old[1], old[0])),
        (make_items(50), history_of(old)),
    ]:
        with pytest.raises(sw.InputError, match="no ids match"):
            sw.Estimate(ours, history=history)
    # Some of these questions share a text, and only the others can be joined by it.
    texts = [item.text for item in items]
    joined = Pool(items, history=history_of((renamed, new[1]))).covered
    assert joined.tolist() == [texts.count(text) == 1 for text in texts]


def test_a_run_is_not_resumed_with_other_text_or_another_embedder(old, new, tmp_path):
    items, scores = new
    options = {"history": history_of(old), "budget": 5, "run": tmp_path}
    score = lookup(scores[0], items)
    first = sw.certify(score, items, **options)
    assert sw.certify(score, items, **options).trace == first.trace
    with pytest.raises(sw.InputError, match="the embedder"):
        sw.certify(score, items, embedder=Hashed(dimensions=64), **options)
    with pytest.raises(sw.InputError, match="history's questions"):
        sw.certify(score, items, **options | {"history": history_of(benchmark("old", 90, 2))})


def test_scores_and_questions_may_be_in_two_files(cli, old, new, tmp_path):
    for name, (items, scores) in {"old": old, "new": new}.items():
        as_results(scores, items).table.write_parquet(f"{name}.parquet")
        rows = ({"id": i.id, "task": i.task, "text": i.text} for i in items)
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command = ["discover", "new.jsonl", "--model", "replay:new.parquet#past0", "--budget", 5]
    command += ["--history", "old.parquet", "--json"]
    assert "lack their questions' text, add --history-items" in cli(*command).err
    ran = cli(*command, "--history-items", "old.jsonl")
    assert "other questions" in json.loads(ran.out)["guided_by"]


def test_matern_features_give_the_kernel():
    points = np.random.default_rng(0).normal(size=(30, 3))
    r = np.sqrt(5) * np.linalg.norm(points[:, None] - points, axis=2)
    features = matern_features(points)(points)
    assert features @ features.T == pytest.approx((1 + r + r**2 / 3) * np.exp(-r), abs=1e-5)


def test_a_held_out_task_leaves_no_score_in_the_history(old, new):
    history = history_of(old, new)
    names = {f"past{at}": f"family{at % 2}" for at in range(6)}
    cases = list(cases_of(Pool(new[0], history=history), "benchmark", names, 6))
    cases += cases_of(Pool(sw.read_items(history), history=history), "tasks", names, 6)
    assert {case.task for case in cases} == {"old", "new", None}
    for case in cases:
        assert not set(case.history.table["task"]) & set(case.items.tasks)
        assert not set(case.history.models) & set(case.truths)


def test_backtest_measures_discovery_on_a_held_out_benchmark(old, new):
    names = {f"past{at}": f"family{at % 2}" for at in range(6)}
    result = sw.backtest(
        history_of(old, new), new[0], verb="discover", hold_out="benchmark", budgets=[20],
        families=names, most_models=2, rng=0,
    )  # fmt: skip
    plain, diverse = result.rows
    assert (plain.diverse, diverse.diverse, plain.runs) == (False, True, 2)
    assert plain.failures > 2 * plain.random_failures
    assert diverse.topics_covered > plain.topics_covered
    assert "times the failures of a random sample" in repr(result)
