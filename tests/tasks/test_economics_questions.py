"""Each closed form is checked by numerical search on the numbers in the question's text."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.optimize import brentq, minimize_scalar

from stopwise import tasks
from stopwise.spaces import Config


def argmax(f, high, low=1e-9):
    return minimize_scalar(lambda x: -f(x), bounds=(low, high), options={"xatol": 1e-10}).x


def highest(f, high):
    return f(argmax(f, high))


def root(f):
    return brentq(f, 0, 1e6)


def slope(f, x):
    return (f(x + 1e-5) - f(x - 1e-5)) / 2e-5


def surplus(a, b, c, d, tax=0):
    traded = root(lambda q: a - b * q - (c + d * q) - tax)
    return quad(lambda q: a - b * q - (c + d * q), 0, traded)[0]


def cournot(a, b, *costs):
    def reply(other, cost):
        return argmax(lambda q: (a - b * (q + other) - cost) * q, a / b)

    own = 0
    for _ in range(12):
        own = reply(reply(own, costs[1]), costs[0])
    return own


def demand(utility, own, other, income):
    return argmax(lambda x: utility(x, (income - own * x) / other), income / own)


SOLVERS = {
    "equilibrium-price": lambda a, b, c, d: root(lambda p: (a - p) / b - (p - c) / d),
    "total-surplus": surplus,
    "deadweight-loss": lambda *n: surplus(*n[:4]) - surplus(*n),
    "consumer-surplus": lambda a, b, p: quad(lambda x: (a - x) / b, p, a)[0],
    "price-elasticity": lambda a, b, p: -slope(lambda x: np.log(a - b * np.exp(x)), np.log(p)),
    "monopoly-price": lambda a, b, c: argmax(lambda p: (p - c) * (a - p) / b, a),
    "monopoly-markup": lambda k, e, c: argmax(lambda p: np.log((p - c) * k / p**e), 500, c),
    "cournot-output": cournot,
    "competitive-profit": lambda f, b, c, n, p: highest(lambda q: p * q - f - b * q - c * q**n, 99),
    "marginal-product": lambda k, s, t, x, y: slope(lambda x: k * x**s * y**t, x),
    "labour-demand": lambda k, p, w: argmax(lambda x: p * k * x**0.5 - w * x, 1e5),
    "cobb-douglas-demand": lambda s, t, *n: demand(lambda x, y: x**s * y**t, *n),
    "complements-demand": lambda a, b, *n: demand(lambda x, y: min(a * x, b * y), *n),
    "quasilinear-demand": lambda a, *n: demand(lambda x, y: a * np.log(x) + y, *n),
    "least-expenditure": lambda s, t, p, q, u: (
        -highest(lambda x: -p * x - q * (u / x**s) ** (1 / t), 1e4)
    ),
    "present-value": lambda x, n, r: sum(x / (1 + r / 100) ** (k + 1) for k in range(int(n))),
    "certainty-equivalent": lambda a, p, b: root(lambda w: w**0.5 - p * a**0.5 - (1 - p) * b**0.5),
}


@pytest.mark.parametrize("element", tasks.get("economics").space.parameters["element"].values)
@settings(max_examples=15)
@given(seed=st.integers(0, 2**31 - 1), decimals=st.integers(0, 2))
def test_the_closed_form_matches_a_numerical_solution(element, seed, decimals):
    values = {"element": element, "domain": "energy", "perspective": "first person"}
    item = tasks.get("economics").generate(Config(values | {"decimals": decimals}, seed=seed))
    numbers = map(float, re.findall(r"\d+(?:\.\d+)?", item.text))
    answer = float(item.answer)
    assert answer > 0
    assert answer == pytest.approx(SOLVERS[element](*numbers), rel=1e-4)
    assert tasks.grade(item, f"Answer: {1.009 * answer:f}") == 1
    assert tasks.grade(item, f"Answer: {0.988 * answer:f}") == 0
