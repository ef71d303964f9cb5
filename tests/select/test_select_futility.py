"""A race that is unlikely to end in a selection stops, and says what it found. All simulated."""

from collections import Counter

import numpy as np
import pytest
from support.sequential import drive, sampling
from support.simulation import assert_rate_within, lookup, make_items

import stopwise as sw
from stopwise.methods.select.race import Duel
from stopwise.stats.wager import log_wealth_of_fixed_bets, most_below_zero


def models(chances, items, seed):
    return {
        name: sampling(np.full(len(items), chance), items, 10 * seed + at)
        for at, (name, chance) in enumerate(chances.items())
    }


@pytest.mark.parametrize(
    ("over", "pace"), [("population", {"lag": 4}), ("reruns", {"rounds": 4})], ids=str
)
def test_a_tie_stops_early_and_a_budget_goes_on(tmp_path, over, pace):
    items = make_items(200)
    rows = {"a": np.arange(200) % 2, "b": 1 - np.arange(200) % 2}
    scorers = {name: lookup(row, items) for name, row in rows.items()}
    options = {"over": over, "rng": 1, "run": tmp_path, **pace}
    early = sw.select(scorers, items, **options)
    assert (early.verdict, early.stop_reason) == ("undecided", "futility")
    assert early.calls < 0.8 * early.full_run
    assert "early, as the remaining calls were unlikely to settle it" in repr(early)
    assert sw.select(scorers, items, **options).calls == early.calls
    assert sw.select(scorers, items, budget=400, **options).calls == 400


def test_a_race_over_a_run_goes_on_to_its_selection():
    items = make_items(100)
    scorers = models({"a": 0.5, "b": 0.5}, items, 0)
    assert drive(sw.Select(items, scorers, over="run", within=0, rng=0), scorers)


def test_the_forecast_saves_calls_and_keeps_nearly_every_selection():
    items, found = make_items(50), Counter()
    for seed in range(48):
        chances = {"a": 0.5, "b": 0.3, "c": 0.5 + 0.14 * (seed % 4)}
        short, full = (
            drive(sw.Select(items, chances, budget=budget, rng=seed), models(chances, items, seed))
            for budget in (None, 150)
        )
        found.update(kept=bool(short), selected=bool(full))
        if not full:
            found.update(short=short.calls, full=full.calls)
    assert found["selected"] >= 20
    assert_rate_within(found["selected"] - found["kept"], found["selected"], 0.08)
    assert found["short"] < 0.6 * found["full"]


def test_the_guess_is_seldom_further_behind_than_it_is_said_to_be():
    items, runs, misses, bounds = make_items(30), 80, 0, []
    chances = {"a": 0.42, "b": 0.42, "best": 0.5}
    for seed in range(runs):
        race = sw.Select(items, chances, within=0, budget=90, confidence=0.6, rng=seed)
        result = drive(race, models(chances, items, seed))
        if result.behind_at_most is not None:
            bounds.append(result.behind_at_most)
            misses += result.chosen != ("best",) and result.behind_at_most < 0.08
    assert_rate_within(misses, runs, 0.4)
    assert len(bounds) > runs / 3
    assert np.median(bounds) < 0.3


def test_the_bound_is_where_the_wealth_reaches_its_goal():
    signals = np.random.default_rng(0).choice([-1.0, 0, 1], 300)
    bets = np.column_stack([signals, np.tile([-1, 0.25, 1], (300, 1))])
    most = most_below_zero(bets, 0.01)
    sizes = [1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 0.9]
    assert np.mean([np.prod(1 + size * (signals + most)) for size in sizes]) == pytest.approx(100)
    assert log_wealth_of_fixed_bets(bets, -most) == pytest.approx(np.log(100))


@pytest.mark.parametrize(
    ("options", "pairs"),
    [({}, 4), ({"top": 2}, 6), ({"cheapest": True, "reference": "e"}, 4)],
    ids=str,
)
def test_the_bound_shares_the_error_rate_among_the_pairs(monkeypatch, options, pairs):
    rates, items = [], make_items(50)
    monkeypatch.setattr(Duel, "lower_end", lambda _, rate: rates.append(rate) or -0.5)
    if "reference" in options:
        options = options | {"costs": dict(zip("abcde", range(5), strict=True))}
    race = sw.Select(items, list("abcde"), budget=20, score_range=(0, 10), rng=0, **options)
    assert drive(race, dict.fromkeys("abcde", lambda item: 5)).behind_at_most == 5
    assert rates == pytest.approx([0.05 / pairs] * len(rates))
