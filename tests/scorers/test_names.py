"""What people see a function called, and that a shared name never makes two models one."""

from functools import partial

import pytest

import stopwise as sw
from stopwise.scorers import Endpoint, Graded, exact
from stopwise.scorers.base import as_scorer, shown_name

ITEMS = [sw.Item(str(n)) for n in range(6)]
ONE_HALF, OTHER_HALF = ITEMS[:3], ITEMS[3:]


def ask(item, score=1):
    return score


def scoring(score):
    def nested(item):
        return score

    return nested


def always(score):
    return lambda item: score


class Agent:
    def __call__(self, item):
        return 1


@pytest.mark.parametrize(
    ("function", "alone", "as_candidate"),
    [
        (ask, "ask", "ask"),
        ({n: lambda item: 1 for n in "a"}["a"], "unnamed function", "key"),
        (Graded(always("4"), exact), "unnamed function", "key"),
        (scoring(1), "nested", "key"),
        (partial(ask, score=0), "ask", "key"),
        (Agent(), "Agent", "key"),
        (Graded(Endpoint("served", base_url="http://127.0.0.1:1/v1"), exact), "served", "served"),
    ],
)
def test_a_function_without_a_name_goes_by_its_key(function, alone, as_candidate):
    scorer = as_scorer(function)
    assert (shown_name(scorer), shown_name(scorer, "key")) == (alone, as_candidate)


@pytest.mark.parametrize(("other_score", "models"), [(1, 1), (0, 2)])
def test_unnamed_functions_on_other_items_are_one_model_only_if_alike(
    other_score, models, tmp_path
):
    sw.record(always(1), ONE_HALF, run=tmp_path / "first")
    sw.record(always(other_score), OTHER_HALF, run=tmp_path / "second")
    assert len(sw.read_results(tmp_path).models) == models


def test_candidates_go_by_their_keys_and_equal_keys_make_no_one_model(tmp_path):
    for run, items, scores in (("first", ONE_HALF, (0, 1)), ("second", OTHER_HALF, (1, 0))):
        candidates = dict(zip("ab", map(always, scores), strict=True))
        result = sw.select(candidates, items, over="run", rng=0, run=tmp_path / run)
        assert result.model_names == {"a": "a", "b": "b"}
    assert len(sw.read_results(tmp_path).models) == 4


def test_a_run_that_began_under_a_lambdas_own_name_resumes_with_it(tmp_path):
    options = {"width": 0.01, "over": "reruns", "rng": 0, "run": tmp_path}
    sw.certify(always(1), ITEMS, budget=2, name="<lambda>", **options)
    resumed = sw.certify(always(1), ITEMS, budget=4, **options)
    assert (resumed.calls, resumed.model_names) == (4, {"model": "<lambda>"})
    assert list(sw.read_results(tmp_path).models) == ["<lambda>"]
