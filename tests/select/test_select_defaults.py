"""With the default options, what `select` says is true of models that sample. All simulated."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.sequential import drive, sampling
from support.simulation import World, assert_rate_within, make_items

import stopwise as sw
from stopwise.methods.select.procedure import Select


def models(chances, items, seed):
    return {
        name: sampling(np.full(len(items), chance), items, 10 * seed + at)
        for at, (name, chance) in enumerate(chances.items())
    }


def test_one_lucky_run_certifies_nobody():
    items, runs, wrong = make_items(30), 60, Counter()
    for seed in range(runs):
        for over in (None, "run"):
            scorers = models({"a": 0.47, "b": 0.47, "best": 0.5}, items, seed)
            result = drive(sw.Select(items, scorers, over=over, rng=seed), scorers)
            wrong[over] += bool(result) and result.chosen != ("best",)
            assert result.calls <= result.full_run
    assert_rate_within(wrong[None], runs)
    assert wrong["run"] > runs / 3


@pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")
@pytest.mark.parametrize("options", [{}, {"repeats": 3}, {"reduce": "pass@3"}], ids=str)
def test_a_tie_costs_one_full_run_at_most(options, monkeypatch):
    items = make_items(40)
    monkeypatch.setattr(Select, "_chance_of_an_answer", lambda _: 1.0)
    result = sw.select(models({"a": 0.3, "b": 0.3}, items, 0), items, rng=0, **options)
    assert (result.over, result.verdict, result.stop_reason) == ("reruns", "undecided", "budget")
    assert 0.9 * result.full_run < result.calls <= result.full_run == 80 * result.repeats


def test_what_is_said_to_help_mostly_does():
    items, helped = make_items(60), Counter()
    for seed in range(10):
        scorers = models({"a": 0.9, "b": 0.9}, items, seed)
        race = sw.Select(items, scorers, within=0.05, rng=seed)
        if result := drive(race, scorers):
            continue
        assert f"resuming with --budget {result.budget_needed}" in repr(result)
        is_above = result.budget_needed > result.full_run
        assert ("calls of a full run); or" in repr(result)) == is_above
        assert f"--within {result.within_reach}" in repr(result)
        race.extend(result.budget_needed)
        wider = sw.Select(items, scorers, within=result.within_reach, rng=100 + seed)
        helped.update(runs=1, budget=bool(drive(race, scorers)), within=bool(drive(wider, scorers)))
    assert min(helped["budget"], helped["within"]) >= 0.7 * helped["runs"] > 4


def test_no_budget_is_advised_where_none_would_help():
    items = make_items(60)
    scorers = models({"a": 0.5, "b": 0.5}, items, 0)
    used_up = drive(sw.Select(items, scorers, over="population", rng=0), scorers)
    assert (used_up.budget_needed, "more items" in repr(used_up)) == (None, True)
    level = dict.fromkeys("ab", lambda item: 1)
    assert drive(sw.Select(items, level, within=0, rng=0), level).budget_needed is None


def test_a_full_runs_budget_is_not_spent_on_a_few_telling_items():
    world, asked = World(size=200, models=30), Counter()
    tied = dict.fromkeys("ab", lambda item: asked.update([item]) or 1)
    race = sw.Select(world.items, tied, history=world.history, within=0, rng=0)
    race.go_to_the_end()
    drive(race, tied)
    assert len(asked) > 110  # Even draws reach 126 of the items.


@pytest.mark.parametrize("over", ["run", "reruns"])
def test_another_history_gives_other_draws_from_the_same_seed(over):
    def first_items(history):
        race = sw.Select(world.items, ["a", "b"], history=history, over=over, lag=60, rng=0)
        return {draw.item for draw in iter(race.ask, None)}

    world = World(size=1000)
    assert len(first_items(world.history) & first_items(None)) < 5


def test_stored_responses_are_never_drawn_twice(cli):
    rows = (f"q{n},{n}+1,{n + 1},{(n + 1) * (n % 2)},{(n + 1) * (1 - n % 2)}\n" for n in range(40))
    Path("items.csv").write_text("id,text,answer,odd,even\n" + "".join(rows))
    Path("coin.py").write_text("def live(item): return '3'\n")
    stored = ["--model", "column:odd", "--model", "column:even"]
    stored += ["--grader", "number"]
    cases = [
        ("", "run"),
        ("--over reruns", "population"),
        ("--model python:coin:live", "population"),
    ]
    for run, (flags, over) in enumerate(cases):
        ran = cli("select", "items.csv", *stored, *flags.split(), "--run", f"r{run}", "--json")
        result = json.loads(ran.out)
        assert result["over"] == over
        assert len(sw.read_results(f"r{run}").table.unique(["model", "item"])) == result["calls"]


@pytest.mark.parametrize("over", ["run", "population"])
def test_recorded_candidates_give_one_result_in_any_order_and_under_any_ids(over):
    rng, found = np.random.default_rng(0), set()
    scores, weights = rng.integers(0, 11, (2, 60)) / 10, np.tile(rng.integers(1, 4, 30), 2)
    table = {"a": scores[0], "tied": np.roll(scores[0], 30), "c": scores[1] / 2}
    for _ in range(12):
        order = rng.permutation(60)
        items = [sw.Item(f"q{row}", task=f"t{at % 2}") for row, at in enumerate(order)]
        recorded = {name: row[order] for name, row in table.items()}
        options = {"weights": weights[order], "task_weights": "equal", "over": over}
        result = sw.Select(items, table, recorded=recorded, **options).result()
        found.add((result.verdict, result.chosen, result.in_race, result.within_reach))
    assert len(found) == 1
