"""A bet is fixed before its signal: nothing that tells of a score may change that score's bet."""

from unittest.mock import patch

import numpy as np
import pytest
from support.contracts import wealth_against

import stopwise as sw
from stopwise.stats.betting import ConfidenceSequence

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")


def outlooks(score, items, **options):
    """Return all that each bet of a run was sized by."""
    update = ConfidenceSequence.update
    with patch.object(ConfidenceSequence, "update", autospec=True, side_effect=update) as spy:
        sw.certify(score, items, rng=0, **options)
    return [call.args[1][1] for call in spy.call_args_list]


@pytest.mark.parametrize("goal", [{"budget": 120}, {"width": 0.05}], ids=["budget", "width"])
def test_the_attempts_that_an_item_took_do_not_change_its_own_bet(goal):
    def run(passes):
        calls = iter(range(10**6))
        items = [sw.Item(str(n)) for n in range(30)]
        # Eleven items pass at their second attempt. The next takes one attempt, or four.
        return outlooks(
            lambda _: n % 2 if (n := next(calls)) < 22 else passes,
            items, reduce="pass@4", over="reruns", **goal,
        )  # fmt: skip

    quick, slow = run(1), run(0)
    assert quick[:12] == slow[:12]
    assert quick[12] != slow[12]


@pytest.mark.parametrize("ratio", [{}, {"metric": "f1", "positive": "yes"}], ids=["mean", "f1"])
def test_a_clusters_size_does_not_change_its_own_bet(ratio):
    def first_bet(sizes):
        asked = []

        def score(item):
            asked.append(item.fields["passage"])
            return sw.Outcome(1, metrics={"label": "yes"})

        items = [
            sw.Item(f"{passage}-{n}", answer="yes", fields={"passage": passage})
            for passage, size in enumerate(sizes)
            for n in range(size)
        ]
        bets = outlooks(score, items, cluster="passage", budget=len(items), **ratio)
        return sizes[asked[0]], bets[0]

    (one, its_bet), (other, other_bet) = first_bet([3, 4] * 10), first_bet([4, 3] * 10)
    assert one != other
    assert its_bet == other_bet


def told(run, score):
    """Return the items that an ask/tell run asked, and all that each of its bets was sized by."""
    asked, update = [], ConfidenceSequence.update
    with patch.object(ConfidenceSequence, "update", autospec=True, side_effect=update) as spy:
        while draw := run.ask():
            asked.append(draw.item)
            run.tell(draw, score(draw.item))
    return asked, np.array([call.args[1][1]._replace(rounds=0) for call in spy.call_args_list])


@pytest.mark.parametrize("goal", [{}, {"budget": 400}, {"width": 0.5}])
def test_a_clusters_size_does_not_reach_its_bet_through_the_number_of_items(goal):
    def run(sizes):
        items = [
            sw.Item(f"{passage}-{n}", fields={"passage": passage, "weight": 1 / size})
            for passage, size in enumerate(sizes)
            for n in range(size)
        ]
        certify = sw.Certify(items, cluster="passage", weights="weight", rng=0, **goal)
        return told(certify, lambda item: item.fields["passage"] % 2)

    sizes = [1, 4] * 6
    asked, bets = run(sizes)
    last = asked[-1].fields["passage"]
    sizes[last] = 5 - sizes[last]
    assert np.allclose(run(sizes)[1], bets)


def test_a_recorded_score_does_not_change_its_own_bet():
    items, old = [sw.Item(str(n)) for n in range(20)], [n % 2 for n in range(20)]
    asked, bets = told(sw.Compare(items, recorded={"against": old}, rng=0), lambda _: 1)
    old[int(asked[3].id)] ^= 1
    _, others = told(sw.Compare(items, recorded={"against": old}, rng=0), lambda _: 1)
    assert np.allclose(others[:4], bets[:4])
    assert not np.allclose(others[4], bets[4])


def test_a_recorded_call_that_failed_does_not_change_earlier_bets():
    items, old = [sw.Item(str(n)) for n in range(20)], [n % 2 for n in range(20)]
    asked, bets = told(sw.Compare(items, recorded={"against": old}, budget=20, rng=0), lambda _: 1)
    old[int(asked[6].id)] = sw.Outcome(failure="error")
    again = sw.Compare(items, recorded={"against": old}, budget=20, rng=0)
    assert np.allclose(told(again, lambda _: 1)[1][:7], bets[:7])


def test_the_sizes_of_the_clusters_do_not_set_a_tests_first_bet():
    def wealth(size):
        items = [
            sw.Item(f"{passage}-{n}", fields={"passage": passage})
            for passage in range(12)
            for n in range(size)
        ]
        gate = sw.Gate(items, threshold=0.5, cluster="passage", budget=len(items), rng=0)
        for _ in range(size):
            gate.tell(gate.ask(), 1)
        return wealth_against(gate.certified_means()[0].sequence, 0.5)

    assert wealth(2) == pytest.approx(wealth(40))


def test_over_a_population_a_label_does_not_change_its_own_bet():
    def run(positives):
        items = [sw.Item(str(n), answer="yes" if n in positives else "no") for n in range(20)]
        certify = sw.Certify(items, metric="f1", positive="yes", over="population", rng=0)
        return told(certify, lambda _: sw.Outcome(1, metrics={"label": "yes"}))

    asked, bets = run({0, 5, 10, 15})
    assert np.allclose(run({0, 5, 10, 15} ^ {int(asked[0].id)})[1][0], bets[0])
