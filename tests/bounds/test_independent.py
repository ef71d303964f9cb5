import itertools
from unittest.mock import patch

import numpy as np
import pytest
from scipy.stats import beta, multinomial

from stopwise.stats import independent
from stopwise.stats.independent import lower_end, sample_lower_end


@pytest.mark.parametrize(("size", "right"), [(1, 1), (2, 1), (7, 7), (50, 3), (5000, 4000)])
@pytest.mark.parametrize("tail", [1e-6, 0.025, 0.25])
def test_right_or_wrong_scores_give_clopper_and_pearsons_bound(size, right, tail):
    low = lower_end((np.arange(size) < right) * 1.0, np.full(size, 1 / size), tail)
    assert low == pytest.approx(beta.ppf(tail, right, size - right + 1), abs=1e-6)


def chance_of_outlasting(gains, losses):
    """The chance that exponential waits with the means `losses` outlast those with `gains`."""
    chance = np.zeros((len(gains) + 1, len(losses) + 1))
    chance[-1] = 1
    for i, j in itertools.product(reversed(range(len(gains))), reversed(range(len(losses)))):
        gain, loss = gains[i], losses[j]
        chance[i, j] = (loss * chance[i + 1, j] + gain * chance[i, j + 1]) / (gain + loss)
    return chance[0, 0]


@pytest.mark.parametrize("size", [2, 10, 200])
@pytest.mark.parametrize("spread", [1, 0.001])
def test_the_bound_is_where_a_slow_exact_p_value_meets_the_tail(size, spread):
    rng = np.random.default_rng(size)
    scores, weights = 1 - spread * rng.random(size), rng.dirichlet(np.ones(size))
    low = lower_end(scores, weights, 0.05)
    terms = np.append(weights * (scores - low), -weights.max() * low)
    assert chance_of_outlasting(terms[terms > 0], -terms[terms < 0]) == pytest.approx(0.05, 1e-4)


def test_exact_coverage_of_wins_ties_and_losses_with_sampled_weights():
    scores, weights, size, tail = np.array([0, 0.5, 1]), np.array([2.0, 1, 2]), 12, 0.1
    # The bound assumes that the sample shows the largest weight, which one of ties alone does not.
    counts = itertools.product(range(size + 1), range(size))
    samples = [(lost, tied, size - lost - tied) for lost, tied in counts if lost + tied <= size]
    lows = np.array(
        [lower_end(np.repeat(scores, own), np.repeat(weights, own), tail) for own in samples]
    )
    misses = [
        multinomial.pmf(samples, size, p) @ (lows > np.average(scores, weights=weights * p))
        for p in np.random.default_rng(0).dirichlet(np.ones(3), 300)
    ]
    assert 0.7 * tail < max(misses) <= tail


def test_the_bound_over_strata_is_where_the_average_wealth_reaches_one_over_the_tail():
    scores, strata = np.random.default_rng(0).random(200), np.arange(200) // 150
    weights = 0.5 / np.bincount(strata)[strata]
    low = lower_end(scores, weights, 0.05, strata)
    best = 2 * np.sqrt(2 * np.log(20) / (weights @ weights))
    bets = np.minimum(best * np.array([1, 2, 4, 8]), 0.95 / (low * weights.max()))
    wealth = [np.prod(1 + bet * weights * (scores - low)) for bet in bets]
    assert np.mean(wealth) == pytest.approx(20, 1e-4)


def test_a_samples_bound_holds_exactly_on_every_sequence_of_a_rare_failure():
    size, chance, tail = 8, 0.62, 0.1
    outcomes = (np.arange(2**size)[:, None] >> np.arange(size)) & 1
    lows = np.array([sample_lower_end(row * 1.0, np.ones(size), size, tail) for row in outcomes])
    chances = np.prod(np.where(outcomes, chance, 1 - chance), axis=1)
    assert tail / 10 < chances[lows > chance].sum() <= tail


def test_a_samples_bound_holds_exactly_where_the_heavy_units_are_the_failures():
    size, chance, tail = 8, 0.85, 0.1
    outcomes = (np.arange(2**size)[:, None] >> np.arange(size)) & 1
    lows = [sample_lower_end(row * 1.0, np.where(row, 0.3, 1), size, tail) for row in outcomes]
    chances = np.prod(np.where(outcomes, chance, 1 - chance), axis=1)
    truth = 0.3 * chance / (0.3 * chance + 1 - chance)
    assert chances[np.array(lows) > truth].sum() <= tail
    assert max(lows) > 0.2


def test_a_samples_bets_start_with_the_tail_and_do_not_look_ahead():
    def first_bets(later_stake):
        scores, stakes = np.ones(40), np.repeat([0.5, later_stake], 20)
        with patch.object(independent, "replicating_bet", wraps=independent.replicating_bet) as bet:
            sample_lower_end(scores, stakes, 40, 0.05)
        return np.array([call.args for call in bet.call_args_list[:10]])

    assert (first_bets(0.1) == first_bets(1.0)).all()
    assert (first_bets(0.1)[0, 0] == 0.05).all()
