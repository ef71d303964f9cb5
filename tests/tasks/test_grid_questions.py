"""Each answer is checked by SciPy, on the grid as the question's text shows it."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import stopwise as sw
from stopwise import tasks
from stopwise.spaces import Config

SEEDS = st.integers(0, 2**31 - 1)


def generated(name, seed):
    benchmark = tasks.get(name)
    item = benchmark.generate(benchmark.space.sample(1, rng=seed)[0])
    grid = np.array([row.split() for row in item.text.split("\n\n")[1].splitlines()])
    assert grid.shape == (item.fields["rows"], item.fields["columns"])
    return item, grid


@given(SEEDS)
def test_the_path_is_as_short_as_a_spreading_front_says(seed):
    item, grid = generated("shortest-path", seed)
    reached, steps = grid == "S", 0
    while not reached[grid == "G"].item() and steps <= grid.size:
        reached, steps = ndimage.binary_dilation(reached, mask=grid != "X"), steps + 1
    if steps > grid.size:
        assert item.answer == "infeasible"
    else:
        assert len(item.answer.split()) == steps
    assert tasks.grade(item, f"Answer: {item.answer}") == 1


@given(SEEDS)
def test_the_largest_island_matches_labelled_components(seed):
    item, grid = generated("largest-island", seed)
    labels, count = ndimage.label(grid == "1")
    assert int(item.answer) == np.bincount(labels.ravel())[1:].max()
    assert count <= item.fields["islands"]


@pytest.mark.parametrize("side", [5, 15])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("shortest-path", {"blocked": 0.1}),
        ("shortest-path", {"blocked": 0.9}),
        ("largest-island", {"islands": 10, "island_size": 5}),
        ("largest-island", {"islands": 10, "island_size": 20}),
    ],
)
def test_no_answer_is_right_much_of_the_time(name, values, side):
    values = {"rows": side, "columns": side, **values}
    answers = Counter(tasks.get(name).generate(Config(values, seed=s)).answer for s in range(200))
    assert max(answers.values()) <= 0.3 * 200
    assert name != "shortest-path" or answers["infeasible"] > 0


@pytest.mark.parametrize(
    ("response", "score"),
    [
        ("Answer: right right down", 1),
        ("First I go left.\n**Answer:** Right, Down, Right.", 1),
        ("Answer:\nright -> down -> right", 1),
        ("Answer: down right right", 0),
        ("Answer: right down up down right", 0),
        ("Answer: up right right", 0),
        ("Answer: right right", 0),
        ("Answer: infeasible", 0),
        ("", 0),
    ],
)
def test_any_shortest_path_is_accepted(response, score):
    item = sw.Item("q", answer="right right down", fields={"grid": "SOO/XOG"})
    assert tasks.get("shortest-path").grade(item, response) == score
