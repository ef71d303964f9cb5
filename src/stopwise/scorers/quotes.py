"""What one call of a scorer would cost, from its prices and the text that it would be sent."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from stopwise.scorers.prices import Bill, Pricing

CHARACTERS_PER_TOKEN = 4
USUAL_REPLY = 500
"""The tokens that a reply is taken to have when nothing caps it."""


@dataclass(frozen=True, kw_only=True)
class Quote:
    """One model's part in an average call.

    In a suite, a judge that serves only some tasks is quoted at a share of its tokens.

    Attributes
    ----------
    model
        The model's name.
    prompt_tokens
        The mean over the real requests for about 100 items, at four characters a token. Images are
        not counted, and the writer in `generate` is priced as if it read one item.
    reply_tokens, capped
        The request's own limit if `capped`, and otherwise a guess of 500.
    cost
        In dollars, or None without prices.
    list_prices
        Which list prices the cost rests on, if any.
    """

    model: str
    prompt_tokens: int
    reply_tokens: int
    capped: bool
    cost: float | None
    list_prices: str | None = None


def quote(
    model: str,
    prices: Pricing | tuple[float, float] | None,
    lengths: Iterable[int],
    cap: object = None,
) -> Quote:
    """Quote prompts of these `lengths` in characters, with any `cap` on the reply's tokens."""
    prompt = math.ceil(fmean(lengths) / CHARACTERS_PER_TOKEN)
    reply, capped = USUAL_REPLY, False
    if isinstance(cap, int) and cap > 0:
        reply, capped = cap, True
    if isinstance(prices, Pricing):
        cost, basis = prices.cost(Bill(prompt, reply)).amount, prices.basis
    else:
        cost = None if prices is None else (prompt * prices[0] + reply * prices[1]) / 1e6
        basis = None
    return Quote(
        model=model,
        prompt_tokens=prompt,
        reply_tokens=reply,
        capped=capped,
        cost=cost,
        list_prices=basis,
    )


def mean_quotes(weighted: Iterable[tuple[float, Quote]]) -> list[Quote]:
    """Average each model's quotes, each of which comes with its share of the calls."""
    by_model = defaultdict(list)
    for share, own in weighted:
        by_model[own.model, own.cost is None, own.list_prices].append((share, own))
    return [
        Quote(
            model=model,
            prompt_tokens=round(sum(share * own.prompt_tokens for share, own in shares)),
            reply_tokens=round(sum(share * own.reply_tokens for share, own in shares)),
            capped=all(own.capped for _, own in shares),
            cost=None if is_unpriced else sum(share * (own.cost or 0) for share, own in shares),
            list_prices=basis,
        )
        for (model, is_unpriced, basis), shares in by_model.items()
    ]
