"""Each answer is checked by a slow solver that sees only the question's text."""

import operator
import re
from collections import Counter
from fractions import Fraction
from functools import reduce
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopwise import tasks
from stopwise.spaces import Config

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
SHAPE = {"depth": 3, "children": 2, "links": 0, "distractors": 0, "order": "topological"}


def configs(shapes, most_distractors=3):
    return st.builds(
        lambda shape, seed, **rest: Config(
            {"depth": shape[0], "children": shape[1], **rest}, seed=seed
        ),
        shape=st.sampled_from(shapes),
        seed=st.integers(0, 2**31 - 1),
        links=st.integers(0, 3),
        distractors=st.integers(0, most_distractors),
        order=st.sampled_from(["topological", "reversed", "random"]),
    )


ANY_SIZE = configs([(2, 2), (2, 4), (3, 3), (4, 2), (4, 4), (7, 2)])
FEW_NODES = configs([(2, 2), (2, 4), (3, 2), (3, 3), (4, 2)], most_distractors=1)


def value_of(name, text):
    words = re.search(rf"^{name} is (.*)\.$", text, re.MULTILINE)[1].split()
    if len(words) == 1:
        return Fraction(words[0])
    return reduce(OPERATIONS[words[1]], (value_of(word, text) for word in words[::2]))


@given(ANY_SIZE)
def test_arithmetic_matches_the_text(config):
    item = tasks.get("arithmetic").generate(config)
    assert value_of(re.search(r"What is (\w+)", item.text)[1], item.text) == int(item.answer)


@given(ANY_SIZE)
def test_linear_equations_have_this_one_solution(config):
    item = tasks.get("linear-equations").generate(config)
    (name, *first), second = re.findall(r"(\w+) \* x \+ (\d) \* y = (\d)", item.text)
    a, (b, c), (d, e, f) = value_of(name, item.text), map(int, first), map(int, second)
    x = Fraction(item.answer)
    assert d * x + e * (c - a * x) / b == f
    assert a * e != b * d
    assert x != 0


def possible_values(text):
    """Try every assignment of truth values, and return what the asked node can be."""
    names = sorted(set(re.findall(r"(\w+) is (?:true|false)", text)))
    worlds = np.arange(2 ** len(names))
    truth = {name: (worlds >> at) & 1 == 1 for at, name in enumerate(names)}

    def holds(claims):
        parts = [truth[n] == (v == "true") for n, v in re.findall(r"(\w+) is (true|false)", claims)]
        return np.any(parts, axis=0) if " or " in claims else np.all(parts, axis=0)

    statements, question = text.split("\n\n")
    allowed = np.ones(len(worlds), dtype=bool)
    for line in statements.splitlines() + re.findall(r"observed that (.*?)\.", question):
        if " exactly when " in line:
            allowed &= np.equal(*map(holds, line.split(" exactly when ")))
        elif line.startswith("If "):
            condition, conclusion = map(holds, line.split(", then "))
            allowed &= ~condition | conclusion
        else:
            allowed &= holds(line)
    return set(truth[re.search(r"Is (\w+) true", question)[1]][allowed].tolist())


@pytest.mark.parametrize("name", ["boolean", "deductive", "abductive"])
@given(config=FEW_NODES)
def test_logic_matches_a_truth_table(name, config):
    item = tasks.get(name).generate(config)
    wanted = {"True": {True}, "False": {False}, "Unknown": {True, False}}[item.answer]
    assert possible_values(item.text) == wanted


@pytest.mark.parametrize("name", ["boolean", "deductive", "abductive"])
def test_the_last_gate_does_not_give_the_answer_away(name):
    shape = SHAPE | {"children": 4, "links": 1}
    answers = {True: Counter(), False: Counter()}
    for seed in range(400):
        item = tasks.get(name).generate(Config(shape, seed=seed))
        answers[" and " in item.text.split("\n\n")[0].splitlines()[-1]][item.answer] += 1
    for count in answers.values():
        assert max(count.values()) < 0.68 * count.total()


def test_the_parameters_shape_the_text():
    def lines(**changes):
        item = tasks.get("arithmetic").generate(Config(SHAPE | changes, seed=1))
        return item.text.split("\n\n")[0].splitlines()

    assert len(lines()) == 7
    assert len(lines(depth=4, children=3)) == 40
    assert len(lines(distractors=2)) == 11
    assert (
        len(" ".join(lines(depth=5, links=2)).split()) == len(" ".join(lines(depth=5)).split()) + 4
    )
    assert lines(order="reversed") == lines()[::-1]
    assert sorted(lines(order="random")) == sorted(lines())


def test_the_space_has_the_published_size():
    space = tasks.get("arithmetic").space
    shapes = product(range(2, 11), range(2, 5), range(4))
    allowed = sum(SHAPE | {"depth": d, "children": c, "links": k} in space for d, c, k in shapes)
    assert allowed * 4 * 3 * 5 == 4440


@pytest.mark.parametrize(("depth", "children"), [(6, 4), (7, 3), (10, 2)])
def test_the_largest_graphs_have_short_answers(depth, children):
    config = Config(SHAPE | {"depth": depth, "children": children, "distractors": 3}, seed=0)
    assert len(tasks.get("arithmetic").generate(config).answer) <= 8
    assert tasks.get("abductive").generate(config).answer in ("True", "False", "Unknown")
