"""Driving ask/tell procedures, and judging their traces."""

import numpy as np


def drive(procedure, score, *, order=None):
    """Run a procedure to its end. `order` picks which open draw is answered next."""
    scorers, open_draws = score if isinstance(score, dict) else {"model": score}, []
    while not procedure.done:
        open_draws += iter(procedure.ask, None)
        draw = open_draws.pop(order(open_draws) if order else 0)
        procedure.tell(draw, scorers[draw.role](draw.item))
    return procedure.result()


def ever_missed(result, truth):
    return any(not s.low - 1e-12 <= truth <= s.high + 1e-12 for s in (*result.trace, result))


def sampling(chances, items, seed):
    """A simulated model that is right on each item with a fixed chance, afresh on every call."""
    rng, by_item = np.random.default_rng([seed, 1]), dict(zip(items, chances, strict=True))
    return lambda item: float(rng.random() < by_item[item])
