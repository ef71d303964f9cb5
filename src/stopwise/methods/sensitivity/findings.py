"""What `ability` and `sensitivity` report about wording. Figures are in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from stopwise.data.items import item_label
from stopwise.data.scale import Scale
from stopwise.methods.summary import Table

# The constants of `sensitivity`.


@dataclass(frozen=True)
class SensitivityParameters:
    few_templates: int = 20
    """With fewer shared templates, the result explains why its intervals are wide."""
    standard_errors: int = 2
    """Templates are ranked by the size of their effect less this many."""


PARAMETERS = SensitivityParameters()


# What `ability` and `sensitivity` report about wording. Figures are in the user's units.


@dataclass(frozen=True, slots=True, kw_only=True)
class Difference:
    """A difference of mean scores.

    Attributes
    ----------
    estimate, low, high
        The difference and its interval, in the user's units.
    """

    estimate: float
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class FragileItem:
    """An item whose score moves with its wording.

    Attributes
    ----------
    task, item
        Its task and id.
    sensitivity
        The mean distance of a phrasing's score from the item's mean, averaged over models. It
        includes a model's own sampling noise.
    mean, phrasings
        The item's mean score, and how many scores of phrasings that is the mean of.
    """

    task: str
    item: str
    sensitivity: float
    mean: float
    phrasings: int


@dataclass(frozen=True, slots=True, kw_only=True)
class FragileTemplate:
    """A template under which items score otherwise than under their other phrasings.

    Attributes
    ----------
    task, variant
        The task, and the template's name.
    effect
        The mean of its score minus the same model's mean on the item's other phrasings.
    items
        How many items that was measured on.
    """

    task: str
    variant: str
    effect: float
    items: int


def show_difference(difference: Difference | None, scale: Scale) -> str:
    """Write a difference and its interval, naming the unit once."""
    if difference is None:
        return ""
    low, high = (
        scale.show_difference(end).removesuffix(" points")
        for end in (difference.low, difference.high)
    )
    return f"{scale.show_difference(difference.estimate)} ({low} to {high})"


def fragility_tables(
    items: Sequence[FragileItem], templates: Sequence[FragileTemplate], scale: Scale
) -> list[Table]:
    return [
        Table(
            "Most fragile items",
            ("item", "sensitivity", "mean", "scores"),
            [
                (
                    item_label(item.task, item.item),
                    scale.show_difference(item.sensitivity).removeprefix("+"),
                    scale.show(item.mean),
                    f"{item.phrasings:,}",
                )
                for item in items
            ],
        ),
        Table(
            "Templates that move scores most",
            ("template", "effect", "items"),
            [
                (item_label(t.task, t.variant), scale.show_difference(t.effect), f"{t.items:,}")
                for t in templates
            ],
        ),
    ]


# The items and templates whose scores move most with the wording.
#
# Each function takes one row for each model, task, item and variant, with its mean `score`.

_ITEM = ("model", "task", "item")
_SCORE = pl.col("score")


def _item_sensitivities(phrasings: pl.DataFrame) -> pl.DataFrame:
    """Return each model's mean absolute deviation on every item that has several scores."""
    return (
        phrasings.drop_nulls("score")
        .group_by(_ITEM, maintain_order=True)
        .agg(
            sensitivity=(_SCORE - _SCORE.mean()).abs().mean(),
            mean=_SCORE.mean(),
            phrasings=pl.len(),
        )
        .filter(pl.col("phrasings") > 1)
    )


def mean_sensitivity(phrasings: pl.DataFrame) -> float | None:
    """Average the items' deviations, or return None if no item has several scores."""
    mean: float | None = _item_sensitivities(phrasings).select(pl.col("sensitivity").mean()).item()
    return mean


def fragile_items(phrasings: pl.DataFrame, top: int) -> tuple[FragileItem, ...]:
    ranked = (
        _item_sensitivities(phrasings)
        .group_by("task", "item")
        .agg(pl.col("sensitivity", "mean").mean().round(12), pl.col("phrasings").sum())
        .filter(pl.col("sensitivity") > 0)
        .sort(-pl.col("sensitivity"), "task", "item")
    )
    return tuple(FragileItem(**row) for row in ranked.head(top).iter_rows(named=True))


def fragile_templates(phrasings: pl.DataFrame, top: int) -> tuple[FragileTemplate, ...]:
    """Rank shared templates by effect less two standard errors, so that rare ones do not lead."""
    count, effect = pl.len().over(_ITEM), pl.col("effect")
    on_items = (
        phrasings.drop_nulls("score")
        .filter(count > 1)
        .with_columns(effect=(_SCORE - _SCORE.mean().over(_ITEM)) * count / (count - 1))
        .group_by("task", "variant", "item")
        .agg(effect.mean())
        .with_columns(spread=effect.std())
    )
    doubt = PARAMETERS.standard_errors * pl.col("spread") / pl.col("items").sqrt()
    ranked = (
        on_items.group_by("task", "variant")
        .agg(effect.mean().round(12), pl.col("spread").first(), items=pl.len())
        .filter(pl.col("items") > 1, effect != 0)
        .sort((doubt - effect.abs()).round(9), "task", "variant")
        .drop("spread")
    )
    return tuple(FragileTemplate(**row) for row in ranked.head(top).iter_rows(named=True))
