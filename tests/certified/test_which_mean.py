"""By default a claim is about the model, and costs at most one full run."""

import functools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import beta
from support.sequential import ever_missed, sampling
from support.simulation import World, as_results, assert_rate_within, lookup, make_items

import stopwise as sw
from stopwise.scorers import Graded, exact
from stopwise.scorers.base import Scorer
from stopwise.scorers.column import Column

STORED = Path(__file__).parents[1] / "compatibility" / "journals" / "v2_defaults"


class Halves(Scorer):
    """The simulated model of the stored runs, which a cap on tokens stopped after three calls."""

    name = fingerprint = "halves"

    def __call__(self, item):
        return sw.Outcome(int(item.id[1:]) % 2, tokens=1)


@pytest.mark.parametrize("kind", ["true", "flipped"])
def test_a_width_out_of_reach_holds_the_models_score_within_a_full_run(kind):
    world, runs = World(size=20), 150
    chances, history = world.chances(0.5), world.history_of_kind(kind)
    options = {"history": history, "width": 0.1, "confidence": 0.8}
    results = [
        sw.certify(sampling(chances, world.items, seed), world.items, rng=seed, **options)
        for seed in range(runs)
    ]
    assert {(result.calls, result.over) for result in results} == {(20, "reruns")}
    assert_rate_within(sum(ever_missed(result, chances.mean()) for result in results), runs, 0.2)


def test_that_interval_is_about_as_narrow_as_the_exact_binomial_one():
    items, ours, binomial = make_items(30), [], []
    for seed in range(30):
        result = sw.certify(sampling(np.full(30, 0.4), items, seed), items, width=0.05, rng=seed)
        right = sum(seen.score for seen in result.observed)
        ours.append(result.high - result.low)
        binomial.append(beta.ppf(0.975, right + 1, 30 - right) - beta.ppf(0.025, right, 31 - right))
    assert np.mean(ours) < 1.03 * np.mean(binomial)


def test_the_budget_that_is_advised_reaches_the_width():
    items = make_items(30)
    for seed in range(5):
        model = sampling(np.linspace(0.2, 0.9, 30), items, seed)
        short = sw.certify(model, items, width=0.2, rng=seed)
        assert f"--width 0.2 --budget {short.calls_for_width}" in str(short)
        again = sw.certify(model, items, width=0.2, budget=short.calls_for_width, rng=seed)
        assert again.stop_reason == "width"


def test_repeats_count_toward_the_full_run():
    items = make_items(15)
    result = sw.certify(sampling(np.full(15, 0.5), items, 0), items, repeats=3, rng=0)
    assert result.calls == result.full_run == 45
    assert result.high - result.low > 0.2


@pytest.mark.parametrize(("flags", "status"), [((), 0), (("--width", 0.05), 3)])
def test_only_a_width_that_was_asked_for_can_be_missed(cli, flags, status):
    Path("items.jsonl").write_text("".join(f'{{"id": {n}, "text": "Q{n}"}}\n' for n in range(20)))
    Path("halves.py").write_text("def score(item):\n    return int(item.id) % 2\n")
    command = ["certify", "items.jsonl", "--model", "python:halves:score", "--json", "--run", "r"]
    first, again = cli(*command, *flags), cli("resume", "r", "--json")
    assert first.status == again.status == status
    assert json.loads(first.out) == json.loads(again.out)
    assert "stopwise resume" not in first.err


def test_a_run_that_ends_at_a_full_run_resumes_to_the_same_result(tmp_path):
    items = make_items(40)

    def score(item):
        return sw.Outcome(int(item.id[1:]) % 3 > 0, tokens=1)

    whole = sw.certify(score, items, rng=0)
    assert sw.certify(score, items, rng=0, run=tmp_path, max_tokens=25).calls == 25
    resumed = sw.certify(score, items, rng=0, run=tmp_path)
    assert (resumed.low, resumed.high, resumed.calls) == (whole.low, whole.high, 40)


@pytest.mark.parametrize(
    ("name", "options", "over", "calls"),
    [("run", {}, "run", range(6, 7)), ("reruns", {"over": "reruns"}, "reruns", range(7, 200))],
)
@pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")
def test_a_stored_run_keeps_its_mean_and_its_lack_of_a_budget(tmp_path, name, options, over, calls):
    folder, scorer = shutil.copytree(STORED / name, tmp_path / name), Halves()
    result = sw.certify(
        scorer, make_items(6), width=0.1 if over == "run" else 0.4, run=folder, **options
    )
    assert (result.over, result.stop_reason) == (over, "width")
    assert result.calls in calls


VERBS = {
    "certify": lambda score, items, **more: sw.certify(score, items, width=0.9, **more),
    "estimate": lambda score, items, **more: sw.estimate(score, items, budget=10, **more),
    "gate": lambda score, items, **more: sw.gate(score, items, threshold=0.5, **more),
}


@pytest.mark.parametrize("verb", VERBS)
def test_the_summary_says_which_mean_and_the_headline_warns_of_one_run(verb):
    items = [sw.Item(str(n), answer="1", fields={"reply": str(n % 2)}) for n in range(20)]
    stored = Graded(Column("reply"), exact)
    replay = sw.Replay(as_results(np.arange(20) % 2, items), items)
    for score, asked, over, words in [
        (lambda item: int(item.id) % 2, None, "reruns", "reruns of these items"),
        (lambda item: int(item.id) % 2, "run", "run", "one full run"),
        (stored, None, "run", "one full run"),
        (replay, None, "run", "one full run"),
        (stored, "reruns", "population", "the population"),
        (replay, "reruns", "population", "the population"),
    ]:
        result = VERBS[verb](score, items, over=asked, rng=0)
        assert result.over == over
        assert re.search(f"^Mean of: +{words}", str(result), re.MULTILINE)
        assert ("about one run" in str(result).splitlines()[0]) == (over == "run")


@pytest.mark.parametrize("over", ["run", "reruns"])
@pytest.mark.parametrize("earlier_as", ["history", "known"])
def test_an_earlier_run_with_the_same_seed_is_not_drawn_again(tmp_path, earlier_as, over):
    items = make_items(400)
    score, shared = lookup(np.arange(400) % 2, items), 0
    for seed in range(5):
        folder = tmp_path / str(seed)
        first = sw.certify(score, items, budget=40, over=over, run=folder, rng=seed)
        second = sw.certify(score, items, budget=40, over=over, rng=seed, **{earlier_as: folder})
        shared += len({o.item for o in first.observed} & {o.item for o in second.observed[-40:]})
    assert_rate_within(shared, 200, 0.1)


def test_a_model_that_copies_its_replies_is_asked_each_item_once():
    items = make_items(30)
    result = sw.certify(functools.cache(lambda item: int(item.id[1:]) % 2), items, rng=0)
    assert result.over == "population"
    assert len({seen.item for seen in result.observed}) == result.calls == 30


def test_tasks_with_fewer_attempts_lower_the_default_budget():
    class Epochs(Halves):
        def epochs(self, task):
            return {"task0": 4, "task1": 1}[task]

    result = sw.certify(Epochs(), make_items(20, tasks=2), rng=0)
    assert 44 <= result.calls <= result.full_run == 50


def test_a_budget_with_nothing_to_guide_it_asks_no_item_twice():
    items = make_items(40)
    certify = functools.partial(sw.certify, lambda item: 1, items, rng=0)
    plain = certify(budget=40)
    assert (plain.over, len({seen.item for seen in plain.observed})) == ("population", 40)
    history = as_results(np.arange(40) % 2, items)
    for options in ({"budget": 41}, {"history": history}, {"weights": [1, 2] * 20}):
        assert certify(**{"budget": 40} | options).over == "reruns"
