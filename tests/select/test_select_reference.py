"""The cheapest within the tolerance of a named reference. All scores and costs are simulated."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.sequential import drive, sampling
from support.simulation import World, assert_rate_within, lookup, make_items

import stopwise as sw
from stopwise.stats.independent import lower_end

SIZE = 400
ITEMS = make_items(SIZE)
# By rising cost. With a tolerance of 0.1, "edge" is just outside, and "good" is far from the best.
RIGHT = {"poor": 80, "edge": 239, "good": 280, "full": 280, "best": 400}
ROWS = {name: (np.arange(SIZE) < right).astype(float) for name, right in RIGHT.items()}
COSTS = {name: at + 1 for at, name in enumerate(ROWS)}
OPTIONS = {"cheapest": True, "reference": "full", "within": 0.1, "costs": COSTS, "rng": 0}


def scorers(rows=ROWS):
    return {name: lookup(row, ITEMS) for name, row in rows.items()}


def race(rows=ROWS, **options):
    return drive(sw.Select(ITEMS, rows, **OPTIONS | options), scorers(rows))


def statuses(result):
    return {candidate.name: candidate.status for candidate in result.candidates}


@pytest.mark.parametrize("pace", [{}, {"lag": 16}, {"rounds": 3}], ids=str)
@pytest.mark.parametrize("over", ["run", "reruns", "population"])
def test_the_cheapest_near_the_reference_is_chosen_however_good_the_best_is(over, pace):
    result = race(over=over, **pace)
    assert (result.verdict, result.chosen, result.reference) == ("selected", ("good",), "full")
    found = statuses(result)
    assert found.pop("edge") in ("racing", "too_far_behind")
    assert list(found) == ["good", "poor", "full", "best"]
    assert list(found.values()) == ["chosen", "too_far_behind", "reference", "not_needed"]
    calls = Counter(result.calls_by_role)
    assert calls["best"] == 0
    assert calls["full"] == max(calls["poor"], calls["edge"], calls["good"])


def test_the_headline_tells_those_proved_out_from_those_left_undecided():
    result = race(over="population")
    assert result.in_race == ("edge",)
    assert repr(result).startswith(
        "Selected: 'good' is the cheapest of 5 that is proved within 10.0 points of 'full'. "
        "Proved too far behind 'full': 'poor'. Cheaper, but undecided: 'edge'."
    )


@pytest.mark.parametrize("pace", [{}, {"lag": 16}, {"rounds": 2}], ids=str)
def test_the_reference_is_the_answer_if_nothing_cheaper_passes(pace):
    result = race(reference="best", **pace)
    assert (result.verdict, result.chosen, result.stop_reason) == ("selected", ("best",), "decided")
    assert "'best' is the reference, and no cheaper candidate is proved" in repr(result)
    free = race(costs=COSTS | {"full": 1}, **pace)
    assert (free.chosen, free.calls, free.in_race) == (("full",), 0, ())
    assert repr(free).startswith("Selected")


@pytest.mark.parametrize(
    ("budget", "pace"), [(None, {}), (600, {"lag": 32}), (600, {"rounds": 3}), (6000, {})], ids=str
)
def test_one_near_the_tolerance_leaves_calls_for_the_next(budget, pace):
    result = race(budget=budget, **pace)
    assert (result.verdict, result.chosen, result.in_race) == ("selected", ("good",), ("edge",))
    assert result.calls_by_role["edge"] <= (budget or 5 * SIZE) / 3


def test_one_that_uses_up_most_of_the_tolerance_passes_in_the_end():
    rows = {"close": ROWS["full"] * (np.arange(SIZE) >= 56), "full": ROWS["full"]}
    result = race(rows, within=0.2, costs={"close": 1, "full": 2}, budget=8000)
    assert result.chosen == ("close",)


def test_calls_that_end_before_all_are_tried_select_nobody():
    result = race(budget=50)
    assert (result.verdict, result.stop_reason) == ("undecided", "budget")


@pytest.mark.parametrize("recorded", [["full"], ["poor", "good"], list(ROWS)], ids=str)
def test_recorded_scores_are_free_and_never_drawn_twice(recorded):
    result = race(recorded={name: ROWS[name] for name in recorded}, over="reruns")
    assert (result.chosen, result.over) == (("good",), "population")
    assert not set(result.calls_by_role) & set(recorded)


def test_recorded_candidates_pass_and_fall_at_their_share_of_the_error_rate():
    def status(within):
        return statuses(race(recorded=ROWS, over="population", within=within))["edge"]

    def least(gaps):
        return 2 * lower_end((1 + gaps) / 2, np.full(SIZE, 1 / SIZE), 0.05 / 3) - 1

    passing, falling = -least(ROWS["edge"] - ROWS["full"]), least(ROWS["full"] - ROWS["edge"])
    assert (status(passing + 1e-4), status(passing - 1e-4)) == ("chosen", "racing")
    assert (status(falling - 1e-4), status(falling + 1e-4)) == ("too_far_behind", "racing")


@pytest.mark.parametrize("pace", [{}, {"lag": 8}, {"rounds": 4}], ids=str)
def test_reported_costs_set_the_order(pace):
    billing = {
        name: lambda item, name=name, score=score: sw.Outcome(score(item), cost=COSTS[name])
        for name, score in reversed(scorers().items())
    }
    result = drive(sw.Select(ITEMS, billing, **OPTIONS | {"costs": None}, **pace), billing)
    assert (result.verdict, result.chosen, result.costs_observed) == ("selected", ("good",), True)
    assert "proved within 10.0 points of 'full'. It was the cheapest of those" in repr(result)


def test_weights_and_a_lower_score_being_better_are_honoured():
    flipped = {name: 10 * (1 - row) for name, row in ROWS.items()}
    assert race(flipped, lower_is_better=True, score_range=(0, 10), within=1).chosen == ("good",)
    weights = np.where(ROWS["edge"] < ROWS["full"], 0.05, 1)
    assert race(weights=weights).chosen == ("edge",)


@pytest.mark.parametrize("failing", ["good", "full"])
def test_failed_calls_neither_pass_a_candidate_nor_rule_it_out(failing):
    rows = ROWS | {failing: np.where(np.arange(SIZE) % 5 == 0, np.nan, ROWS[failing])}
    result = race(rows, over="run")
    assert (result.chosen, statuses(result)["good"]) == (("full",), "racing")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"cheapest": False, "costs": None}, "Add cheapest=True"),
        ({"reference": "ful"}, "is 'ful'; choose one of 'poor'"),
    ],
)
def test_mistakes_are_refused(options, said):
    with pytest.raises(sw.InputError, match=said):
        sw.Select(ITEMS, ROWS, **OPTIONS | options)
    with pytest.raises(sw.InputError, match=said):
        sw.select(scorers(), ITEMS, **OPTIONS | options)


@pytest.mark.parametrize(("budget", "pace"), [(None, {"lag": 4}), (500, {"rounds": 3})], ids=str)
def test_the_advised_budget_takes_an_undecided_one_up_again(tmp_path, budget, pace):
    """On the seed's first items it looks hopeless, and on all of them it is just good enough."""
    asked = []
    rows = ROWS | {"edge": ROWS["full"].copy()}
    ahead = sw.Select(ITEMS, rows, **OPTIONS, over="run", lag=SIZE)
    first = [ITEMS.index(draw.item) for draw in iter(ahead.ask, None) if draw.role == "full"]
    rows["edge"][[at for at in first if ROWS["full"][at]][:38]] = 0
    models = {
        name: lambda item, name=name, score=score: asked.append((name, item)) or score(item)
        for name, score in scorers(rows).items()
    }
    options = OPTIONS | pace | {"over": "run", "run": tmp_path, "confidence": 1 - 1e-12}
    early = sw.select(models, ITEMS, budget=budget, **options)
    assert (early.verdict, "edge" in early.in_race) == ("selected", True)
    assert sw.select(models, ITEMS, budget=budget, **options).chosen == early.chosen
    late = sw.select(models, ITEMS, budget=early.budget_needed, **options)
    assert (late.verdict, late.chosen) == ("selected", ("edge",))
    assert late.calls == len(asked) == len(set(asked))


def test_the_command_takes_a_name_from_a_file_and_its_advice_works(cli):
    Path("items.csv").write_text("id\n" + "".join(f"{n}\n" for n in range(SIZE)))
    Path("sizes.py").write_text(
        "def small(item): return int(item.id) % 100 < 66\n"
        "def full(item): return int(item.id) % 100 < 70\n"
    )
    Path("race.toml").write_text('[select]\ncheapest = true\nreference = "full"\nwithin = 0.1\n')
    command = ["select", "items.csv", "--config", "race.toml", "--run", "run", "--seed", 0]
    command += ["--model", "small=python:sizes:small", "--model", "full=python:sizes:full"]
    command += ["--cost", "small=1", "--cost", "full=2"]
    refused = cli(*command, "--reference", "large")
    assert refused.status == 2
    assert "choose one of 'small', 'full'" in " ".join(refused.err.split())
    early = cli(*command, "--budget", 60, "--report", "race.html")
    assert (early.status, "'full' is the reference" in " ".join(early.out.split())) == (0, True)
    assert "minus full" in Path("race.html").read_text(encoding="utf-8")
    advised = early.out.split("resuming with --budget ")[1].split()[0]
    late = cli("resume", "run", "--budget", advised, "--json")
    assert json.loads(late.out)["chosen"] == ["small"]


@pytest.mark.parametrize(
    ("over", "within", "error"), [("run", 0.0499, "chosen"), ("reruns", 0.05, "too_far_behind")]
)
def test_false_claims_are_rare_on_the_boundary_with_hostile_history(over, within, error):
    """Two are 0.05 behind. A low confidence makes errors common enough to count."""
    runs, size, alpha, errors = 100, 40, 0.6, 0
    world, means = World(size), {"a": 0.5, "b": 0.5, "full": 0.55}
    options = OPTIONS | {"costs": {"a": 1, "b": 2, "full": 3}, "within": within, "lag": 2}
    options |= {"history": world.history_of_kind("flipped"), "confidence": 1 - alpha}
    for seed in range(runs):
        rng, models = np.random.default_rng([seed, 2]), {}
        for at, (name, mean) in enumerate(means.items()):
            if over == "run":
                models[name] = lookup(rng.permutation(size) < round(mean * size), world.items)
            else:
                models[name] = sampling(np.full(size, mean), world.items, 10 * seed + at)
        trial = sw.Select(world.items, means, over=over, budget=120, **options | {"rng": seed})
        found = statuses(drive(trial, models))
        errors += error in (found["a"], found["b"])
    assert_rate_within(errors, runs, alpha)
    assert errors >= runs * alpha / 4  # Or else the test could not see a level that is off.
