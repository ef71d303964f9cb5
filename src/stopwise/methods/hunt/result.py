"""What a hunt returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stopwise.methods.result import NO_SCORE, VerbResult
from stopwise.methods.summary import Table
from stopwise.spaces.config import config_label, shown

_MOST_COLUMNS = 8
_EXAMPLES_SHOWN = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class Example:
    """A call that the model did badly on.

    Attributes
    ----------
    seed
        The seed from which the generator makes its question again.
    score
        The model's score, in the user's units.
    item
        The question's id, which finds it in an items file.
    question, answer, response
        What was asked, what was expected and what the model said, as far as the scorer gave them.
    """

    seed: int
    score: float
    item: str | None
    question: str | None
    answer: str | None
    response: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ConfigurationRow:
    """A configuration, with what the search saw of it.

    Attributes
    ----------
    config
        Its active parameters.
    threshold, found_at
        What its mean utility is proved to exceed, and the search's calls until it was first
        certified. Both are None if it is not certified.
    error, utility
        The mean error of answered calls, and the mean utility with failed calls as 0. Both run
        high, because the configuration was picked for them.
    calls, errors, failed
        Its calls, the sum of their errors, and how many gave no score.
    items
        The size of its group, when the space is a list of items.
    examples
        A few of its failures.
    """

    config: Mapping[str, Any]
    threshold: float | None
    found_at: int | None
    error: float | None
    utility: float
    calls: int
    errors: float
    failed: int
    items: int | None
    examples: tuple[Example, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Explored:
    """A configuration that was tried.

    Attributes
    ----------
    config
        Its active parameters.
    error
        The error of its first answer, which is unbiased.
    certified
        Whether it was certified.
    """

    config: Mapping[str, Any]
    error: float
    certified: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Reevaluation:
    """Fresh calls on one of the top configurations. They did not choose it, so they are unbiased.

    Attributes
    ----------
    rank, config, certified
        Its place in the list, its active parameters, and whether the search certified it.
    calls, failed
        The fresh calls, and how many gave no score.
    error, utility
        The mean error of answered calls, or None if there is none, and the mean utility.
    low, high
        The interval of its mean utility at the run's confidence, for this row alone and at one
        look, with failed calls at their worst on each side.
    """

    rank: int
    config: Mapping[str, Any]
    certified: bool
    calls: int
    failed: int
    error: float | None
    utility: float
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """A description of a hard region. It is fitted to what was tried, and proves nothing.

    Attributes
    ----------
    text
        Its conditions, such as ``kind = linear, depth ≥ 7``.
    tried, certified
        How many configurations in the region were tried, and certified.
    error
        The mean error of the first answer of each that was tried.
    share
        About how much of the space the region covers.
    """

    text: str
    tried: int
    certified: int
    error: float
    share: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Optimality:
    """What ``method="coup"`` proves of its best configuration.

    Attributes
    ----------
    config, epsilon, gamma
        The mean utility of `config` is within `epsilon` of that which the top `gamma` of the space
        exceeds.
    random_draws
        How many configurations were drawn at random, which `gamma` rests on.
    """

    config: Mapping[str, Any]
    epsilon: float
    gamma: float
    random_draws: int


@dataclass(frozen=True, kw_only=True, repr=False)
class HuntResult(VerbResult):
    """Configurations that a model reliably fails.

    Attributes
    ----------
    certified
        A `ConfigurationRow` for each one proved above its threshold, best first. With the stated
        confidence, all of them are.
    uncertified
        The same for the ten best of the others, about which nothing is claimed.
    rules
        A `Rule` for each hard region. They describe, and prove nothing.
    reevaluation
        The top of the two lists, asked again on fresh questions.
    explored
        Every configuration that was answered, or an even sample of 2,000, for maps of the space.
    optimality
        With ``method="coup"``, an `Optimality`. Otherwise None.
    min_error, adaptive, threshold
        The threshold asked for, whether it could rise, and where it ended.
    utility, parameters
        The utility's name, and the kind and range of each parameter.
    tried, search_calls
        How many configurations were tried, in how many calls; the others re-evaluated.
    """

    certified: tuple[ConfigurationRow, ...]
    uncertified: tuple[ConfigurationRow, ...]
    rules: tuple[Rule, ...]
    reevaluation: tuple[Reevaluation, ...]
    explored: tuple[Explored, ...]
    optimality: Optimality | None
    min_error: float
    adaptive: bool
    threshold: float
    utility: str
    parameters: Mapping[str, Mapping[str, Any]]
    tried: int
    search_calls: int

    def _headline(self) -> str:
        if self.failed == self.calls:
            return NO_SCORE
        count = len(self.certified)
        subject = f"{count:,} configurations are" if count > 1 else "1 configuration is"
        proved = [finding.threshold or 0.0 for finding in self.certified] or [self.min_error]
        claim = f"certified to have {self._quantity} above {self._show_utility(min(proved))}"
        if max(proved) > min(proved):
            claim += f", the best above {self._show_utility(max(proved))}"
        return f"{subject if count else 'No configuration is'} {claim}."

    def _why_stopped(self) -> str:
        if self.stop_reason == "exhausted" and not (self.certified or self.uncertified):
            return "the search is over, and found no configuration to re-evaluate"
        return super()._why_stopped()

    def _facts(self) -> list[tuple[str, str]]:
        facts = [("Tried", f"{self.tried:,} configurations in {self.search_calls:,} calls")]
        if self.certified:
            risk = f"{100 * (1 - self.confidence):g}%"
            facts.insert(
                0, ("Covers", f"the whole list: the risk of any false entry is at most {risk}")
            )
        if self.utility != "error":
            facts.append(("Utility", self.utility))
        if best := self.optimality:
            claim = f"is within ε = {best.epsilon:.3f} of the top γ = {best.gamma:.1%} of the space"
            facts.append(("Optimality", f"{config_label(best.config)} {claim}"))
        return facts

    def _tables(self) -> list[Table]:
        rules = [
            (r.text, f"{r.certified:,}", f"{r.tried:,}", f"{r.error:.0%}", f"{r.share:.1%}")
            for r in self.rules
        ]
        return [
            self._findings("Certified", self.certified),
            Table(
                "Hard regions (a description, not a proof)",
                ("rule", "certified", "tried", "error", "of the space"),
                rules,
            ),
            self._reevaluated(),
            self._findings("Best of the rest (not certified)", self.uncertified),
            self._examples(),
        ]

    @property
    def _quantity(self) -> str:
        named = {"error": "an error rate", "complexity": "a complexity-weighted error"}
        return named.get(self.utility, "a mean utility")

    def _show_utility(self, value: float) -> str:
        return f"{100 * value:.4g}%" if self.utility == "error" else f"{value:.3g}"

    def _table(
        self,
        title: str,
        entries: Sequence[ConfigurationRow | Reevaluation],
        columns: dict[str, list[str]],
    ) -> Table:
        """Lay out configurations beside the columns that have something to say."""
        columns = {name: cells for name, cells in columns.items() if any(cells)}
        names = [name for name in self.parameters if any(name in e.config for e in entries)]
        configs = [[shown(e.config.get(name, "-")) for name in names] for e in entries]
        if len(names) > _MOST_COLUMNS:
            names, configs = ["configuration"], [[config_label(e.config)] for e in entries]
        rows = [(*config, *rest) for config, *rest in zip(configs, *columns.values(), strict=True)]
        return Table(title, (*names, *columns), rows)

    def _observed(self, entries: Sequence[ConfigurationRow | Reevaluation]) -> dict[str, list[str]]:
        return {
            "error": ["" if e.error is None else f"{e.error:.0%}" for e in entries],
            "utility": ["" if self.utility == "error" else f"{e.utility:.3g}" for e in entries],
            "calls": [f"{e.calls:,}" for e in entries],
            "failed": [f"{e.failed:,}" if e.failed else "" for e in entries],
        }

    def _findings(self, title: str, findings: Sequence[ConfigurationRow]) -> Table:
        proved = ["" if f.threshold is None else self._show_utility(f.threshold) for f in findings]
        sizes = ["" if f.items is None else f"{f.items:,}" for f in findings]
        columns = {"proved above": proved, **self._observed(findings), "items": sizes}
        return self._table(title, findings, columns)

    def _reevaluated(self) -> Table:
        rows = self.reevaluation
        show = "{:.0%} to {:.0%}" if self.utility == "error" else "{:.2f} to {:.2f}"
        columns = {
            "certified": ["yes" if row.certified else "no" for row in rows],
            **self._observed(rows),
            "interval": [show.format(row.low, row.high) for row in rows],
        }
        return self._table("The top of the list again, on fresh questions", rows, columns)

    def _examples(self) -> Table:
        firsts = (f.examples[0] for f in self.certified or self.uncertified if f.examples)
        rows = [(e.question, e.response or "", e.answer or "") for e in firsts if e.question]
        return Table(
            "Example failures", ("question", "response", "expected"), rows[:_EXAMPLES_SHOWN]
        )
