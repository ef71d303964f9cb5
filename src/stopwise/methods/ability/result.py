"""The result of `ability`."""

from dataclasses import dataclass

from stopwise.methods.ability.phrasings import MODEL_WRITTEN
from stopwise.methods.result import NO_SCORE, IntervalResult
from stopwise.methods.sensitivity.findings import (
    Difference,
    FragileItem,
    FragileTemplate,
    fragility_tables,
    show_difference,
)
from stopwise.methods.summary import Table

_SOURCES = {
    "items": "listed with the items",
    MODEL_WRITTEN: "model-written paraphrases",
    "order": "option order",
    "labels": "option labels",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class PhrasingScore:
    """One call on one phrasing of an item.

    Attributes
    ----------
    task, item, variant
        The item's task and id, and the phrasing's name.
    score
        In the user's units, or None if the call failed.
    paraphrase
        The question as a model rewrote it, or None where none did.
    """

    task: str
    item: str
    variant: str
    score: float | None
    paraphrase: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class LatentAbility:
    """An ability under item response theory. Higher is better.

    Attributes
    ----------
    estimate, standard_error
        In standard deviations from the history's average model.
    """

    estimate: float
    standard_error: float


@dataclass(frozen=True, kw_only=True, repr=False)
class AbilityResult(IntervalResult):
    """A model's mean score over items and phrasings.

    Attributes
    ----------
    width
        The width that was asked for, if any.
    phrasings
        Their sources: ``items``, ``model-written``, ``order``, ``labels``, ``layout``,
        ``templates``.
    scores
        Every call on the model, in order.
    original, bias
        With diagnostics: the score in the original wording, and how far it lies above `estimate`.
    sensitivity, fragile_items, fragile_templates
        With diagnostics: the mean distance of a phrasing's score from its item's mean, and where
        the wording matters most.
    latent
        With ``method="laat"``: the ability that `estimate` is predicted from.
    """

    width: float | None
    phrasings: tuple[str, ...]
    scores: tuple[PhrasingScore, ...]
    original: float | None = None
    bias: Difference | None = None
    sensitivity: float | None = None
    fragile_items: tuple[FragileItem, ...] = ()
    fragile_templates: tuple[FragileTemplate, ...] = ()
    latent: LatentAbility | None = None

    def _headline(self) -> str:
        if all(phrasing.score is None for phrasing in self.scores):
            return NO_SCORE
        return f"Averaged over phrasings, the score is {self._score_and_interval()}."

    def _facts(self) -> list[tuple[str, str]]:
        scale, items = self._scale, len({(score.task, score.item) for score in self.scores})
        facts = [
            *super()._facts(),
            ("Phrasings", ", ".join(_SOURCES.get(name, name) for name in self.phrasings)),
            ("Items asked", f"{items:,}"),
        ]
        if self.width is not None:
            facts.append(self._width_beside(self.width))
        if self.original is not None:
            facts.append(("Original wording", scale.show(self.original)))
            facts.append(("Its bias", show_difference(self.bias, scale)))
        if self.sensitivity is not None:
            distance = self._show_size(self.sensitivity)
            facts.append(
                ("Sensitivity", f"rewording moves an item's score by {distance} on average")
            )
        if (latent := self.latent) is not None:
            ability = f"{latent.estimate:+z.2f} (standard error {latent.standard_error:.2f})"
            facts.append(("Latent ability", ability))
        return facts

    def _tables(self) -> list[Table]:
        return fragility_tables(self.fragile_items, self.fragile_templates, self._scale)
