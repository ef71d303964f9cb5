"""The result of `sensitivity`."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from stopwise.methods.result import VerbResult
from stopwise.methods.sensitivity.findings import (
    Difference,
    FragileItem,
    FragileTemplate,
    fragility_tables,
    show_difference,
)
from stopwise.methods.summary import Table

Standing = Literal["holds", "reversed", "unclear"]


@dataclass(frozen=True, slots=True, kw_only=True)
class AbilityCell:
    """One model's mean over items and phrasings on one task.

    Attributes
    ----------
    model, task
        Their names.
    estimate, low, high
        The mean and its interval, in the user's units.
    original, bias
        The mean score in the original wording, and how far that lies above the mean over phrasings,
        on the items that have both. None without such items.
    sensitivity
        The mean distance of a phrasing's score from its item's mean. None without repeats.
    items, templates, scores, unscored
        How many items, templates and scores the mean is made of, and how many rows had no score.
        `templates` is None where no two items share one.
    """

    model: str
    task: str
    estimate: float
    low: float
    high: float
    original: float | None
    bias: Difference | None
    sensitivity: float | None
    items: int
    templates: int | None
    scores: int
    unscored: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Ranking:
    """Whether one model's lead over another survives rewording.

    Attributes
    ----------
    task
        The task's name.
    ahead, behind
        The order in the original wording; over phrasings where that is a tie or unrecorded.
    original
        The score of `ahead` minus that of `behind` in the original wording, if recorded.
    difference
        The same over phrasings. The intervals of all pairs on a task hold together.
    standing
        ``"holds"`` or ``"reversed"`` where the interval shows it, otherwise ``"unclear"``.
    """

    task: str
    ahead: str
    behind: str
    original: float | None
    difference: Difference
    standing: Standing


@dataclass(frozen=True, kw_only=True, repr=False)
class SensitivityResult(VerbResult):
    """What recorded results say about wording.

    Attributes
    ----------
    cells
        One for each model and task that has rewordings.
    rankings
        One for each pair of models on a task.
    fragile_items, fragile_templates
        The most fragile first. They describe these results and carry no interval.
    fixed_templates
        Whether the intervals are about the recorded templates alone.
    """

    cells: tuple[AbilityCell, ...]
    rankings: tuple[Ranking, ...]
    fragile_items: tuple[FragileItem, ...]
    fragile_templates: tuple[FragileTemplate, ...]
    fixed_templates: bool = False

    def _headline(self) -> str:
        biases = [cell.bias for cell in self.cells if cell.bias is not None]
        if not biases:
            return "Scores over phrasings. There is no original wording to compare them with."
        size = sum(abs(bias.estimate) for bias in biases) / len(biases)
        clear = sum(bias.low > 0 or bias.high < 0 for bias in biases)
        return (
            f"Rewording moves a score by {self._show_size(size)} on average. The original wording "
            f"is clearly biased in {clear:,} of {len(biases):,} model-task pairs."
        )

    def _facts(self) -> list[tuple[str, str]]:
        shared = any(cell.templates is not None for cell in self.cells)
        facts = [
            ("Mean of", "the populations that the items and phrasings were sampled from"),
            ("Clustered by", "item"),
        ]
        if shared and self.fixed_templates:
            facts[0] = ("Mean of", "the population of items, in these templates alone")
        elif shared:
            facts[1] = ("Clustered by", "item and template")
        if self.rankings:
            count = Counter(ranking.standing for ranking in self.rankings)
            standings = f"{count['holds']:,} hold, {count['reversed']:,} reversed"
            facts.append(("Rankings", f"{standings}, {count['unclear']:,} unclear"))
        return facts

    def _tables(self) -> list[Table]:
        scale = self._scale
        abilities = [
            (
                cell.model,
                cell.task,
                f"{scale.show(cell.estimate)} ({self._show_ends(cell.low, cell.high)})",
                show_difference(cell.bias, scale),
            )
            for cell in self.cells
        ]
        upsets = [
            (
                pair.task,
                pair.ahead,
                pair.behind,
                "" if pair.original is None else scale.show_difference(pair.original),
                show_difference(pair.difference, scale),
                pair.standing,
            )
            for standing in ("reversed", "unclear")
            for pair in self.rankings
            if pair.standing == standing
        ]
        return [
            Table("Ability", ("model", "task", "over phrasings", "bias of original"), abilities),
            Table(
                "Leads that are not shown to survive rewording",
                ("task", "ahead", "behind", "original", "over phrasings", "standing"),
                upsets,
            ),
            *fragility_tables(self.fragile_items, self.fragile_templates, scale),
        ]
