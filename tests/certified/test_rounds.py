"""certify, gate and compare in a few rounds."""

import json
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom
from support.contracts import assert_fair, bets_on, every_way
from support.simulation import make_items

import stopwise as sw
from stopwise.methods.rounds import ends_for_a_verdict

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

VERBS = {
    "gate": partial(sw.Gate, threshold=0.6),
    "gate with an expected score": partial(sw.Gate, threshold=0.6, expect=0.8),
    "gate on a suite": partial(sw.Gate, threshold=0.6, task_threshold=0.4),
    "compare": partial(sw.Compare, margin=0.03),
    "certify": partial(sw.Certify, width=0.25),
    "certify to a budget": partial(sw.Certify, budget=40),
}


def play(run, score):
    """Ask for a whole round, tell it last draw first, and return the rounds' sizes."""
    sizes = []
    while batch := list(iter(run.ask, None)):
        sizes.append(len(batch))
        for draw in reversed(batch):
            assert run.ask() is None
            run.tell(draw, score(draw))
    return sizes


def coin(chance, seed):
    rng = np.random.default_rng(seed)
    return lambda draw: float(rng.random() < chance)


@settings(max_examples=60)
@given(
    verb=st.sampled_from(list(VERBS)),
    over=st.sampled_from(["run", "reruns", "population"]),
    rounds=st.integers(1, 6),
    size=st.integers(60, 150),
    chance=st.sampled_from([0.0, 0.6, 0.8, 1.0]),
    seed=st.integers(0, 99),
)
def test_a_run_keeps_to_its_rounds_and_its_budget(verb, over, rounds, size, chance, seed):
    run = VERBS[verb](make_items(size, tasks=2), over=over, rounds=rounds, rng=seed)
    sizes, result = play(run, coin(chance, seed)), run.result()
    assert len(sizes) == result.rounds <= rounds
    assert sum(sizes) == result.calls <= (run.budget or size)
    # Only a width is planned to need less than all that may be asked.
    assert result.stop_reason != "rounds" or verb == "certify"


@pytest.mark.parametrize("rounds", [1, 2, 4])
def test_the_last_round_of_a_run_makes_its_score_exact(rounds):
    run = sw.Gate(make_items(200), threshold=0.5, over="run", rounds=rounds, rng=0)
    play(run, lambda draw: float(draw.item in run.items[:100]))
    result = run.result()
    assert (result.verdict, result.calls, result.estimate) == ("pass", 200, 0.5)


@pytest.mark.parametrize("over", ["run", "reruns", "population"])
def test_bets_stay_fair_when_the_rounds_are_sized_by_the_scores(over):
    items, scores = make_items(4), [1.0, 0.0, 0.8, 0.3]
    truth = 0.3 if over == "population" else np.mean(scores)

    def way(chance):
        def score(draw):
            at = items.index(draw.item)
            return float(chance.flip(truth)) if over == "population" else scores[at]

        run = sw.Gate(items, threshold=0.45, over=over, rounds=2, budget=3, rng=0)
        with bets_on(run.certified_means()[0].sequence, truth) as steps:
            play(run, score)
        return steps

    assert_fair(every_way(way), unbiased=True)


def test_a_model_at_the_threshold_passes_no_more_often_than_the_level_allows():
    items, runs = make_items(60), 250
    history = sw.read_results(
        [
            {"model": f"m{m}", "task": item.task, "item": item.id, "score": float(at % 4 == 0)}
            for m in range(3)
            for at, item in enumerate(items)
        ]
    )
    chances = {item: 0.05 if at % 4 == 0 else 0.85 for at, item in enumerate(items)}
    passes = 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        run = sw.Gate(
            items, threshold=0.65 + 1e-6, history=history, confidence=0.8, rounds=3, rng=seed
        )
        play(run, lambda draw, rng=rng: float(rng.random() < chances[draw.item]))
        passes += run.result().verdict == "pass"
    # The bets use most of the level, so this has power.
    assert 0.05 * runs < passes <= binom.ppf(0.999, runs, 0.2)


def test_bets_on_a_round_decide_more_often_than_ordinary_ones():
    def decided(**options):
        verdicts = []
        for seed in range(30):
            run = sw.Gate(make_items(80), threshold=0.6, rng=seed, **options)
            score = coin(0.71, seed)
            while batch := list(iter(run.ask, None)):
                for draw in batch:
                    run.tell(draw, score(draw))
            verdicts.append(run.result().verdict == "pass")
        return sum(verdicts)

    assert decided(rounds=1) > decided(lag=80) + 3


@pytest.mark.parametrize("rounds", [2, 3, 4])
def test_the_planned_ends_are_the_cheapest_of_all(rounds):
    def undecided(ends):
        return np.exp(-np.outer(np.arange(1, rounds + 1), ends) / 9)

    def cost(ends):
        waiting = [undecided(np.array([end]))[at, 0] for at, end in enumerate(ends)]
        return ends[0] + np.dot(waiting, np.diff([*ends, 12]))

    best = min(combinations_with_replacement(range(3, 13), rounds - 1), key=cost)
    assert ends_for_a_verdict(rounds, 2, 12, undecided) == sorted({*best, 12})


def test_a_raised_budget_adds_one_round():
    run = sw.Gate(make_items(40), threshold=0.5, rounds=2, rng=0)
    assert sum(play(run, lambda draw: draw.number % 2)) == 40
    run.extend(100)
    assert play(run, lambda draw: draw.number % 2) == [60]


def test_a_width_that_the_last_round_misses_says_so_and_can_go_on():
    run = sw.Certify(make_items(3000), width=0.08, rounds=2, rng=0)
    for draw in list(iter(run.ask, None)):  # These vary far less than the later scores.
        run.tell(draw, 0.2 if draw.number % 2 else 0.8)
    play(run, lambda draw: draw.number % 2)
    short = run.result()
    assert (short.stop_reason, short.rounds) == ("rounds", 2)
    run.extend(2000)
    assert len(play(run, lambda draw: draw.number % 2)) == 1
    later = run.result()
    assert later.high - later.low < short.high - short.low - 0.01


@pytest.mark.parametrize("verb", [partial(sw.gate, threshold=0.7), partial(sw.certify, width=0.15)])
@pytest.mark.parametrize("cut", [5, 70, 110])
def test_a_run_that_is_cut_inside_a_round_resumes_to_the_same_end(verb, cut, tmp_path):
    items = make_items(300)

    def score(item):
        return sw.Outcome(float(items.index(item) % 4 > 0), tokens=1)

    verb = partial(verb, score, items, rounds=4, rng=1)
    assert verb(run=tmp_path, max_tokens=cut).stop_reason == "tokens"
    resumed, whole = verb(run=tmp_path), verb()
    assert (resumed.trace, resumed.rounds) == (whole.trace, whole.rounds)


def test_rounds_are_frozen_and_exclude_a_lag(tmp_path):
    gate = partial(sw.gate, lambda item: 1, make_items(50), threshold=0.5, rng=0)
    gate(rounds=3, run=tmp_path)
    with pytest.raises(sw.InputError, match=r"rounds \(was 3, now 4\)"):
        gate(rounds=4, run=tmp_path)
    with pytest.raises(sw.InputError, match="rounds"):
        gate(run=tmp_path)
    with pytest.raises(sw.InputError, match="only one"):
        gate(rounds=3, lag=5)


@pytest.mark.parametrize("is_kept", [False, True])
def test_an_ask_tell_class_refuses_a_lag_with_rounds(tmp_path, is_kept):
    gate = partial(sw.Gate, make_items(50), threshold=0.5, run=tmp_path if is_kept else None)
    with pytest.raises(sw.InputError, match="only one"):
        gate(rounds=3, lag=5)
    assert gate(rounds=3).ask() is not None


def test_an_ask_tell_run_that_began_with_a_lag_and_rounds_resumes(tmp_path, monkeypatch):
    gate = partial(sw.Gate, make_items(50), threshold=0.5, rounds=3, lag=5, rng=0, run=tmp_path)
    with monkeypatch.context() as earlier:
        earlier.setattr("stopwise.api.kept_run.check_rounds_or_lag", lambda *_: None)
        first_round = list(iter(gate().ask, None))
    assert list(iter(gate().ask, None)) == first_round != []


def test_a_dry_run_shows_the_rounds(tmp_path, cli):
    (tmp_path / "items.csv").write_text("id\n" + "".join(f"q{n}\n" for n in range(300)))
    command = "gate items.csv --model batch --threshold 0.7 --seed 0 --dry-run"
    sizes = json.loads(cli(*command.split(), "--json").out)["rounds"]
    run = sw.Gate(sw.read_items(tmp_path / "items.csv"), threshold=0.7, over="population", rounds=4)
    assert (len(sizes), sum(sizes), sizes[0]) == (4, 300, len(list(iter(run.ask, None))))
    assert f"{sizes[0]} calls, then as needed" in cli(*command.split()).out
