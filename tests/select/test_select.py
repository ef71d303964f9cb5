"""What `select` chooses, what it asks, and how it stops."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.sequential import drive
from support.simulation import World, as_results, lookup, make_items

import stopwise as sw
from stopwise.methods.select import race as race_module
from stopwise.scorers import Graded

ITEMS = make_items(400)
RIGHT = {"weak": 160, "best": 360, "fair": 280, "near": 352}
ROWS = {
    name: np.random.default_rng(right).permutation(400) < right for name, right in RIGHT.items()
}
SIX_SCORES = st.lists(st.sampled_from([0, 0.5, 1]), min_size=6, max_size=6)
COSTS = {"weak": 1, "fair": 2, "near": 3, "best": 4}


def candidates(calls=None, cost=None):
    def scorer(name):
        score = lookup(ROWS[name], ITEMS)

        def answer(item):
            if calls is not None:
                calls[name, item.id] += 1
            return sw.Outcome(score(item), cost=cost[name] if cost else 0, tokens=1)

        return answer

    return {name: scorer(name) for name in ROWS}


def replays(*names):
    results = as_results(np.array([ROWS[name] for name in names]), ITEMS, list(names))
    return {name: sw.Replay(results, ITEMS, model=name) for name in names}


def test_losers_are_dropped_early_and_no_call_is_repeated():
    calls = Counter()
    result = sw.select(candidates(calls), ITEMS, within=0.01, over="run", rng=0)
    assert result
    assert (result.verdict, result.chosen, result.best_guess) == ("selected", ("best",), False)
    assert (result.stop_reason, result.in_race, result.full_run) == ("decided", (), 1600)
    assert max(calls.values()) == 1
    assert result.calls == len(calls) == sum(candidate.calls for candidate in result.candidates)
    assert result.calls_by_role["weak"] < 40 < 200 < result.calls_by_role["near"]
    assert result.candidates[0].estimate == pytest.approx(0.9, abs=0.02)


def test_top_picks_several_best_first():
    result = sw.select(candidates(), ITEMS, top=3, rng=0)
    assert set(result.chosen) == {"best", "near", "fair"}
    *chosen, last = result.candidates
    assert result.chosen == tuple(c.name for c in sorted(chosen, key=lambda c: -c.estimate))
    assert (last.name, last.status) == ("weak", "cleared")


@pytest.mark.parametrize(("within", "chosen"), [(0.01, "best"), (0.02, "near"), (0.3, "fair")])
@pytest.mark.parametrize("source", ["given", "reported"])
def test_the_cheapest_within_the_tolerance_is_chosen(within, chosen, source):
    costs = {"costs": COSTS} if source == "given" else {}
    scorers = candidates(cost=None if costs else COSTS)
    result = sw.select(scorers, ITEMS, within=within, cheapest=True, over="run", rng=0, **costs)
    assert (result.verdict, result.chosen) == ("selected", (chosen,))
    for candidate in result.candidates:
        assert candidate.cost == COSTS[candidate.name]
        assert (candidate.status == "too_far_behind") == (candidate.cost < COSTS[chosen])


def test_of_equally_cheap_candidates_the_better_one_is_tried():
    costs = {"weak": 1, "fair": 2, "near": 1, "best": 2}
    result = sw.select(candidates(), ITEMS, within=0.49, cheapest=True, costs=costs, rng=0)
    assert result.chosen == ("near",)
    assert result.calls < 400  # Ruling the weak one out would take nearly all of its items.


def test_calls_that_report_no_cost_name_no_cheapest():
    with pytest.warns(sw.StopwiseWarning, match="reported a cost"):
        result = sw.select(candidates(), ITEMS, cheapest=True, rng=0)
    assert (result.verdict, result.calls) == ("undecided", 80)
    assert "a candidate's cost is not known" in repr(result)


def test_out_of_budget_the_guess_is_marked_and_rivals_are_named():
    result = sw.select(candidates(), ITEMS, within=0.01, budget=300, rng=0)
    assert not result
    assert (result.verdict, result.best_guess, result.stop_reason) == ("undecided", True, "budget")
    assert 299 <= result.calls <= 300
    assert {"best", "near"} <= set(result.in_race) - {"weak"} == set(result.in_race)
    assert result.chosen[0] in ("best", "near")
    assert repr(result).startswith("Undecided. Dropped: 'weak'. The best guess is ")
    assert f"could be up to {100 * result.behind_at_most:.1f} points behind the best" in repr(
        result
    )


def test_recorded_candidates_are_free():
    alone = sw.select(replays(*ROWS), ITEMS, within=0)
    assert (alone.chosen, alone.calls, alone.stop_reason) == (("best",), 0, "complete")
    assert {c.name: round(400 * c.estimate) for c in alone.candidates} == RIGHT
    mixed = sw.select(candidates() | replays("weak", "best", "near"), ITEMS, rng=0)
    assert (mixed.chosen, list(mixed.calls_by_role), mixed.full_run) == (("best",), ["fair"], 400)
    cheap = sw.select(replays(*ROWS), ITEMS, within=0.02, cheapest=True, costs=COSTS)
    assert cheap.chosen == ("near",)


def test_recorded_scores_cannot_be_rerun_so_they_stand_for_a_population():
    close = sw.select(replays("best", "near"), ITEMS, within=0.01, over="reruns")
    assert (close.over, close.promise, close.verdict) == ("population", "one look", "undecided")
    assert sw.select(replays("best", "fair"), ITEMS, over="reruns").verdict == "selected"


def test_a_cheap_one_that_cannot_be_settled_is_passed_over_and_said_to_be():
    options = {"within": 0.03, "cheapest": True, "over": "population"}
    costs = {"near": 1, "twin": 2}
    twin = as_results(ROWS["near"] | ROWS["best"], ITEMS, ["twin"])
    scorers = replays("near") | {"twin": sw.Replay(twin, ITEMS)}
    result = sw.select(scorers, ITEMS, costs=costs, **options | {"within": 0.1})
    assert (result.verdict, result.chosen, result.in_race) == ("selected", ("twin",), ("near",))
    assert "Cheaper, but undecided: 'near'" in repr(result)


def test_a_failed_call_is_neither_wrong_nor_dropped():
    """Dropping the failures would certify the one that hides its wrong answers."""
    hiding = lookup(np.where(ROWS["fair"], 1, np.nan), ITEMS)
    scorers = {"hiding": hiding, "best": candidates()["best"]}
    result = drive(sw.Select(ITEMS, scorers, over="run", rng=0), scorers)
    assert (result.verdict, result.stop_reason, result.failed) == ("undecided", "exhausted", 120)
    assert "any score that they might have had" in result.warnings[0]
    assert drive(sw.Select(ITEMS, scorers, failure_score=0, rng=0), scorers).chosen == ("best",)


def test_lower_scores_can_be_better_in_other_units():
    scorers = {name: lookup(10 * row, ITEMS) for name, row in ROWS.items()}
    result = sw.select(scorers, ITEMS, score_range=(0, 10), lower_is_better=True, rng=0)
    assert (result.chosen, result.within) == (("weak",), 0.2)
    assert all(candidate.path[-1][1] > 0 for candidate in result.candidates[1:])


def test_clusters_are_bet_on_whole():
    """Ten passages cannot show what 400 independent items would."""
    items = sw.Items(replace(item, fields={"passage": at // 40}) for at, item in enumerate(ITEMS))
    scorers = {"a": lambda item: int(item.id[1:]) < 320, "b": lambda item: int(item.id[1:]) < 200}
    assert sw.select(scorers, ITEMS, over="population", rng=0)
    result = sw.select(scorers, items, cluster="passage", rng=0)
    assert result.over == "population"
    assert (result.verdict, result.stop_reason, result.chosen) == ("undecided", "exhausted", ("a",))


def test_on_a_small_budget_history_picks_the_items_that_tell():
    world = World(size=1000, models=30)
    scorers = {str(at): lookup(world.scores(3 + at / 10), world.items) for at in range(6)}
    asked = []
    watched = {n: lambda item, s=s: asked.append(item) or s(item) for n, s in scorers.items()}
    drive(sw.Select(world.items, scorers, history=world.history, budget=240, rng=0), watched)
    difficulty = dict(zip(world.items, world.difficulty, strict=True))
    assert np.mean([difficulty[item] for item in asked]) > 1  # A random item's is 0.


@pytest.mark.parametrize("ability", [-2, 2])
def test_a_guess_follows_candidates_far_from_the_history(ability):
    world = World(size=1000, models=30)
    difficulty, asked = dict(zip(world.items, world.difficulty, strict=True)), []
    scorers = {str(at): lookup(world.scores(ability), world.items) for at in range(6)}
    watched = {n: lambda item, s=s: asked.append(item) or s(item) for n, s in scorers.items()}
    for seed in range(3):
        drive(sw.Select(world.items, scorers, history=world.history, budget=240, rng=seed), watched)
    assert np.mean([difficulty[item] for item in asked]) / ability > 0.55  # The belief: 0.45.


@given(
    table=st.lists(SIX_SCORES, min_size=3, max_size=5),
    within=st.sampled_from([0, 1 / 12, 0.25]),
    goal=st.sampled_from([{}, {"top": 2}, {"cheapest": True}]),
    recorded=st.sets(st.integers(0, 2)),
    lag=st.integers(1, 6),
)  # fmt: skip
def test_a_run_without_a_budget_ends_in_a_right_choice(table, within, goal, recorded, lag):
    items, names = make_items(6), [str(at) for at in range(len(table))]
    scorers = {name: lookup(row, items) for name, row in zip(names, table, strict=True)}
    options = goal | {"within": within, "lag": lag, "confidence": 0.9999, "over": "run", "rng": 0}
    options["recorded"] = {names[at]: table[at] for at in recorded}
    if "cheapest" in goal:
        options["costs"] = {name: int(name) // 2 for name in names}
    result = drive(sw.Select(items, names, **options), scorers)
    backwards = drive(sw.Select(items, names, **options), scorers, order=lambda _: -1)
    assert result.to_dict() == backwards.to_dict()
    means = np.mean(table, axis=1)
    good = np.flatnonzero(means >= np.sort(means)[-goal.get("top", 1)] - within - 1e-9)
    assert result.verdict == "selected"
    assert set(map(int, result.chosen)) <= set(good)
    assert "cheapest" not in goal or int(result.chosen[0]) // 2 == good[0] // 2


@pytest.mark.parametrize(
    "options",
    [{"over": "run"}, {"top": 2}, {"cheapest": True, "over": "population"}, {"budget": 150}],
    ids=str,
)
def test_a_resumed_run_is_the_uninterrupted_one(options, tmp_path):
    options = options | {"within": 0.1, "lag": 3, "rng": 2}
    whole, calls = sw.select(candidates(cost=COSTS), ITEMS, **options), Counter()
    scorers = candidates(calls, COSTS)
    for cap in (7, 50):
        assert (
            sw.select(scorers, ITEMS, run=tmp_path, max_tokens=cap, **options).stop_reason
            == "tokens"
        )
    for _ in range(2):
        resumed = sw.select(scorers, ITEMS, run=tmp_path, **options)
        assert replace(resumed, fingerprints={}) == replace(whole, fingerprints={})
    assert calls.total() == whole.calls
    assert len(sw.read_results(tmp_path).models) == 4


def test_a_raised_budget_turns_a_guess_into_a_choice(tmp_path):
    scorers = candidates(calls := Counter())
    assert not sw.select(scorers, ITEMS, budget=60, over="run", run=tmp_path, rng=0)
    assert sw.select(scorers, ITEMS, budget=1600, run=tmp_path)
    assert max(calls.values()) == 1


def test_a_later_release_keeps_the_terms_that_the_run_began_with(tmp_path, monkeypatch):
    options, scorers = {"within": 0.05, "over": "run", "rng": 0}, candidates()
    whole = sw.select(scorers, ITEMS, **options)
    sw.select(scorers, ITEMS, run=tmp_path, max_tokens=60, **options)
    later = replace(race_module.PARAMETERS, on_the_leader=0.999)
    monkeypatch.setattr(race_module, "PARAMETERS", later)
    assert sw.select(scorers, ITEMS, **options).calls_by_role != whole.calls_by_role
    assert sw.select(scorers, ITEMS, run=tmp_path, **options).calls_by_role == whole.calls_by_role


@pytest.mark.parametrize(
    ("scorers", "options", "said"),
    [
        (list(candidates().values()), {}, "a scorer for each name"),
        ({"one": len}, {}, "from 2 to 1,000 candidates"),
        ({"a": len, 2: len}, {}, "name is 2"),
        ({"a": len, "b": 0.5}, {}, "candidate 'b' is 0.5"),
        (None, {"top": 4}, "leaves none"),
        (None, {"top": 2, "cheapest": True}, "either top or cheapest"),
        (None, {"within": 2}, "such as 0.02"),
        (None, {"budget": 3}, "for all the candidates"),
        (None, {"costs": COSTS}, "Add cheapest=True"),
        (None, {"cheapest": True, "costs": {"weak": 1}}, "No cost is given for 'best'"),
        (None, {"cheapest": True, "costs": COSTS | {"waek": 1}}, "'waek'"),
        (None, {"cheapest": True, "costs": COSTS | {"weak": "$1"}}, "cost of 'weak'"),
        (replays("weak", "best"), {"cheapest": True}, "make no calls"),
    ],
)
def test_bad_options_are_refused_before_any_call(scorers, options, said):
    calls = Counter()
    with pytest.raises(sw.InputError, match=said):
        sw.select(scorers or candidates(calls), ITEMS, **options)
    assert not calls


@pytest.mark.parametrize("seed", range(6))
def test_a_cycle_of_guessed_gaps_does_not_end_on_a_beaten_leader(seed):
    """On four items in ten, the live one leads the best, and the second leads the live one."""
    items, is_odd = make_items(10), np.arange(10) < 4
    second = np.where(is_odd, 1, 0.2)
    recorded = {"best": 1.0 - is_odd, "second": second}
    race = sw.Select(items, [*recorded, "live"], recorded=recorded, over="run", rng=seed)
    result = drive(race, {"live": lookup(second - 0.1, items)})
    assert (result.verdict, result.chosen) == ("selected", ("best",))


@pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")
def test_the_guess_is_never_one_whose_calls_all_failed():
    scorers = {"broken": lambda item: None, "right": lambda item: 1, "wrong": lambda item: 0}
    result = sw.select(scorers, ITEMS, budget=16, rng=0)
    assert (result.verdict, result.chosen) == ("undecided", ("right",))
    assert result.candidates[0].estimate > 0.7 > 0.3 > result.candidates[1].estimate


@pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")
@pytest.mark.parametrize("repeats", [None, 2])
def test_the_cheapest_is_ranked_by_all_its_own_bills_and_none_of_its_graders(repeats):
    def model(reply, cost):
        return lambda item: sw.Outcome(response=reply, cost=cost)

    def cut_off(item):
        if int(item.id[1:]) % 2:
            return sw.Outcome(failure="truncated", cost=100)
        return sw.Outcome(response="1", cost=0.5)

    def grader(item, response):
        return sw.Outcome(1, cost=len(response))

    models = {"dear": model("1", 2), "wordy": model("1" * 50, 1), "cut off": cut_off}
    scorers = {name: Graded(own, grader) for name, own in models.items()}
    result = sw.select(scorers, ITEMS, cheapest=True, within=0.5, repeats=repeats, rng=0)
    assert result.chosen == ("wordy",)
    assert [c.cost for c in result.candidates] == [1, 2, pytest.approx(50, abs=30)]


@pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")
def test_spared_attempts_pay_for_further_items():
    scorers = dict.fromkeys("ab", lambda item: 1)
    result = sw.select(scorers, ITEMS, within=0, reduce="pass@4", budget=100, rng=0)
    assert 100 - 2 * 4 < result.calls <= 100


def test_a_resumed_run_turns_to_guessing_where_an_uninterrupted_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(race_module.Race, "calls_needed", 40)
    world, calls = World(size=60), Counter()

    def scorer(row):
        def answer(item):
            calls["made"] += 1
            if calls["made"] == 3:
                raise KeyboardInterrupt
            return row[int(item.id[1:])]

        answer.fingerprint = "fixed"
        return answer

    scorers = {name: scorer(world.scores(0)) for name in "ab"}
    race = partial(sw.select, scorers, world.items, history=world.history, budget=40, rng=0)
    with pytest.raises(KeyboardInterrupt):
        race(run=tmp_path)
    assert race(run=tmp_path).candidates == race().candidates


@pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")
def test_a_choice_on_part_of_the_items_says_so_in_its_headline():
    recorded = {"a": [1, 0, 0, 0], "b": [0, None, None, 0]}
    result = sw.Select(make_items(4), recorded, recorded=recorded).result()
    assert result.left_out == 2
    assert "without the 2 items" in repr(result).splitlines()[0]
