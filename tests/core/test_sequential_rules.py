import asyncio
import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.sequential import drive
from support.simulation import World, lookup, make_items

import stopwise as sw
from stopwise.scorers.base import FunctionScorer

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

WORLD = World(size=120, tasks=2)
ITEMS = WORLD.items
SCORE = lookup(np.where(np.arange(120) % 17, WORLD.scores(1), np.nan), ITEMS)
SCORERS = {"model": SCORE, "against": lookup(WORLD.scores(-1), ITEMS), "surrogate": SCORE}
PROCEDURES = [
    (sw.Estimate, {"budget": 25}),
    (sw.Certify, {"width": 0.35}),
    (sw.Certify, {"budget": 20, "over": "reruns", "surrogate": True}),
    (sw.Gate, {"threshold": 0.3}),
    (sw.Compare, {"budget": 60}),
    (sw.Discover, {"budget": 25}),
]


@settings(max_examples=6)
@pytest.mark.parametrize(("kind", "options"), PROCEDURES)
@given(lag=st.integers(1, 12), shuffler=st.randoms(use_true_random=False))
def test_the_result_does_not_depend_on_which_call_finishes_first(kind, options, lag, shuffler):
    in_order, shuffled = (
        drive(kind(ITEMS, history=WORLD.history, lag=lag, rng=5, **options), SCORERS, order=order)
        for order in (None, lambda draws: shuffler.randrange(len(draws)))
    )
    assert shuffled.to_dict() == in_order.to_dict()


def test_no_draw_runs_further_than_the_lag_ahead_of_the_oldest_open_call():
    procedure = sw.Certify(ITEMS, lag=3, rng=0)
    first, *others = iter(procedure.ask, None)
    for draw in others:
        procedure.tell(draw, 1)
    assert (len(others), procedure.ask(), procedure.result().trace) == (2, None, ())
    procedure.tell(first, 0)
    assert len(list(iter(procedure.ask, None))) == 3


def test_a_draw_is_told_once_and_a_bad_score_can_be_told_again():
    procedure = sw.Certify(ITEMS, rng=0)
    draw = procedure.ask()
    with pytest.raises(sw.InputError, match=r"'task\d/q\d+': the score 7.0 is outside.*range"):
        procedure.tell(draw, 7)
    with pytest.raises(sw.InputError, match="returned 'yes'"):
        procedure.tell(draw, "yes")
    procedure.tell(draw, 1)
    with pytest.raises(sw.InputError, match="not awaited"):
        procedure.tell(draw, 1)


def test_plain_async_and_concurrent_scorers_agree():
    threads, most_at_once = set(), [0, 0]

    def slow_when_wrong(item):
        threads.add(threading.get_ident())
        time.sleep(0.001 if SCORE(item) == 1 else 0.01)
        return SCORE(item)

    async def later(item):
        most_at_once[0] += 1
        most_at_once[1] = max(most_at_once)
        await asyncio.sleep(0.005)
        most_at_once[0] -= 1
        return SCORE(item)

    async def inside_a_running_loop():
        return sw.certify(later, ITEMS, width=0.3, concurrency=8, lag=8, rng=0)

    plain = sw.certify(SCORE, ITEMS, width=0.3, lag=8, rng=0)
    threaded = sw.certify(slow_when_wrong, ITEMS, width=0.3, concurrency=8, lag=8, rng=0)
    assert plain.trace == threaded.trace == asyncio.run(inside_a_running_loop()).trace
    assert len(threads) > 1
    assert 1 < most_at_once[1] <= 8


def test_a_generator_gives_a_seed_that_reproduces_the_run():
    first = sw.certify(SCORE, ITEMS, budget=10, rng=np.random.default_rng(1))
    assert sw.certify(SCORE, ITEMS, budget=10, rng=first.seed).observed == first.observed


def test_failed_calls_are_reported_and_mostly_failing_stops_the_run():
    def broken(item):
        raise KeyError("typo")

    result = sw.gate(broken, make_items(500), threshold=0.5, rng=0)
    assert (result.stop_reason, result.verdict, result.failed) == ("failures", "undecided", 10)
    assert (result.low, result.high) == (0, 1)
    assert "No call has given a score" in str(result)
    assert (result.failed_calls[0].kind, result.failed_calls[0].message) == (
        "error",
        "KeyError: 'typo'",
    )


@pytest.mark.parametrize(
    ("cap", "reason"), [({"max_tokens": 70}, "tokens"), ({"max_cost": 3.5}, "cost")]
)
def test_caps_stop_the_run(cap, reason):
    result = sw.certify(lambda item: sw.Outcome(1, tokens=10, cost=0.5), ITEMS, rng=0, **cap)
    assert (result.stop_reason, result.calls, result.tokens, result.cost) == (reason, 7, 70, 3.5)


@pytest.mark.parametrize(
    "options",
    [
        {"budget": 0}, {"budget": 2.5}, {"confidence": 95}, {"width": 5}, {"width": 0},
        {"over": "all"}, {"method": "best"}, {"concurrency": 0}, {"rng": -1},
        {"score_range": (1, 0)}, {"failure_score": 2}, {"task_weights": {"nope": 1}},
    ],
)  # fmt: skip
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(sw.InputError, match=next(iter(options))):
        sw.certify(pytest.fail, ITEMS, **options)


def test_a_bare_function_is_not_called_twice_at_once_beside_a_concurrent_scorer():
    busy, endpoint = threading.Lock(), FunctionScorer(lambda item: 1)
    endpoint.concurrency = 8

    def not_thread_safe(item):
        assert busy.acquire(blocking=False)
        time.sleep(0.002)
        busy.release()
        return 1

    assert sw.compare(not_thread_safe, endpoint, ITEMS, budget=40, rng=0).failed == 0
