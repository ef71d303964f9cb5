"""What `select` returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from stopwise.data.errors import listed
from stopwise.methods.naming import some_of
from stopwise.methods.result import MEANS, NO_SCORE, VerbResult, beyond_a_full_run
from stopwise.methods.select.order import Field, Gap
from stopwise.methods.select.race import Status
from stopwise.methods.summary import Table
from stopwise.stats.beliefs.forecast import Forecaster
from stopwise.stats.beliefs.prior import Prior

# Guesses of the candidates' means and gaps, for the result. None of them is certified.

_POINTS_IN_A_PATH = 24
_FIRST_POINT = 5


def estimated_means(field: Field, prior: Callable[[], Prior]) -> list[float]:
    """Estimate the candidate with the most scores, and the rest by their gaps from it.

    Candidates stop at different turns, so their plain means would differ by the items' difficulty.
    """
    if field.recorded:
        anchor = max(field.recorded, key=lambda at: field.sheets[at].recorded_mean)
        level = field.sheets[anchor].recorded_mean
    else:
        anchor = max(range(len(field)), key=lambda at: field.sheets[at].scored)
        level = _mean_of(field, anchor, prior())
    return [
        min(max(level + gap_path(field, candidate, anchor)[-1][1], 0.0), 1.0)
        for candidate in range(len(field))
    ]


def gap_path(field: Field, candidate: int, reference: int) -> list[tuple[int, float]]:
    """Return the candidate's gap from the reference after ever more of their shared turns."""
    ours, theirs = field.sheets[candidate], field.sheets[reference]
    if candidate in field.recorded and reference in field.recorded:
        return [(len(field.recorded[candidate]), ours.recorded_mean - theirs.recorded_mean)]
    if not (shared := min(len(ours.scores), len(theirs.scores))):
        return [(0, 0.0)]
    gap, path = Gap(field, candidate, reference), []
    points = np.geomspace(min(_FIRST_POINT, shared), shared, _POINTS_IN_A_PATH).round()
    for point in np.unique(points).astype(int).tolist():
        while gap.length < point:
            gap.extend()
        path.append((point, gap.value))
    return path


def _mean_of(field: Field, candidate: int, prior: Prior) -> float:
    """Fill the unseen items in by the belief, since the order favours some of them."""
    forecaster, design = Forecaster(prior), field.order.design
    scores = zip(field.turns, field.sheets[candidate].scores, strict=False)
    seen = [(turn.position, least) for turn, (least, most) in scores if least == most]
    for position, score in seen:
        forecaster.observe(position, score)
    expected = forecaster.forecast().mean.copy()
    for position, score in () if design.replaces else seen:
        expected[position] = score
    return float(design.frame.weights @ expected)


# What `select` returns.

STATUSES: dict[Status, str] = {
    "chosen": "chosen",
    "racing": "undecided",
    "cleared": "dropped",
    "too_far_behind": "too far behind",
    "reference": "the reference",
    "not_needed": "no cheaper",
}


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """Where one candidate stands.

    Attributes
    ----------
    name
        The candidate's name.
    status
        What is claimed of it.

        - ``"chosen"``: it is the proved choice, or part of it.
        - ``"cleared"``: it was dropped. Once a choice is selected, no such candidate beats it by
          more than the tolerance.
        - ``"too_far_behind"``: with `cheapest`, it is cheaper than the choice, but proved more than
          the tolerance behind. Against a reference, the one confidence covers the choice and all of
          these.
        - ``"racing"``: nothing. It is undecided, and may be good enough.
        - ``"reference"``: it is the reference.
        - ``"not_needed"``: nothing. Against a reference, it is no cheaper than the choice.
    estimate
        A guess of its mean, or None if it has no score. It is not certified: it is rough for one
        that was dropped early, and the winner's leans high. Use `certify` for a number to quote.
    calls
        The calls that it answered.
    cost
        What it was ranked by, when the cheapest was asked for: as given, or else its observed mean
        cost of a call, which is not certified.
    path
        Pairs of a number of items and the guess, after so many, of its score minus that of the
        reference, or else of the first in `SelectResult.chosen`.
    recorded
        Whether its scores were recorded, so that it needed no calls.
    """

    name: str
    status: Status
    estimate: float | None
    calls: int
    recorded: bool
    cost: float | None
    path: tuple[tuple[int, float], ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class SelectResult(VerbResult):
    """A choice among candidates. It is true only if the choice is certified.

    Attributes
    ----------
    verdict
        ``"selected"`` if `chosen` is proved within the tolerance of the best, or of the reference.
        ``"undecided"`` if the budget or the items ran out first, or a selection became unlikely.
    chosen, best_guess
        The names of the choice, best first, and whether it is only a guess, as it is whenever the
        verdict is undecided.
    in_race
        The names of those that are undecided, the guess among them. Beside a selection, they are
        cheaper ones that may be good enough.
    candidates
        A `Candidate` for each: the choice first, then by estimate or, with `cheapest`, by cost.
    within, top, cheapest, reference, over
        What was asked for.
    behind_at_most
        How far an undecided run's guess can be behind the best, or behind the reference. It is
        certified, with an error rate of its own. None where nothing useful is known.
    left_out
        How many items are outside the race, because a recorded candidate was not asked them.
    costs_observed
        Whether the costs come from the calls. The promise then covers the scores alone.
    waits_on_costs
        Whether the guess is proved within the tolerance, and only its rank by cost is unclear.
    budget_needed, within_reach
        Forecasts for an undecided race: a budget that should settle it, and a tolerance that should
        be proved with as many calls as were made. None where that would not help. Beside a
        selection against a reference, the budget takes the undecided ones further.
    """

    verdict: Literal["selected", "undecided"]
    chosen: tuple[str, ...]
    best_guess: bool
    in_race: tuple[str, ...]
    candidates: tuple[Candidate, ...]
    within: float
    top: int
    cheapest: bool
    over: str
    left_out: int = 0
    costs_observed: bool = False
    waits_on_costs: bool = False
    budget_needed: int | None = None
    within_reach: float | None = None
    reference: str | None = None
    behind_at_most: float | None = None

    def _headline(self) -> str:
        if self.best_guess and all(candidate.estimate is None for candidate in self.candidates):
            return f"Undecided. {NO_SCORE}"
        if self.best_guess:
            return " ".join(["Undecided.", *self._ruled_out(), self._guess()])
        claim = self._claim()
        if self.left_out:
            claim += f", without the {self.left_out:,} items that a recorded candidate lacks"
        sentences = [f"Selected: {listed(self.chosen, most=10)} {claim}."]
        if self.costs_observed:
            sentences.append(
                "It was the cheapest of those that scored well enough, by costs that are observed "
                "and not certified."
            )
        if self.reference is not None:
            sentences += self._ruled_out()
        if self.in_race:
            sentences.append(f"Cheaper, but undecided: {listed(self.in_race)}.")
        return " ".join(sentences)

    @property
    def _standard(self) -> str:
        """Name what the choice is measured against."""
        if self.reference is not None:
            return repr(self.reference)
        return f"the top {self.top}" if self.top > 1 else "the best"

    def _claim(self) -> str:
        tolerance, count = self._show_size(self.within), len(self.candidates)
        close = f"within {tolerance} of {self._standard}"
        if self.reference in self.chosen:
            return f"is the reference, and no cheaper candidate is proved within {tolerance} of it"
        if self.costs_observed:
            return f"is proved {close}" if self.reference else f"is proved {close} of {count}"
        if self.cheapest:
            return f"is the cheapest of {count} that is proved {close}"
        if self.top > 1:
            return f"are each within {tolerance} of the top {self.top} of {count}"
        return f"is {f'within {tolerance} of ' if self.within else ''}the best of {count}"

    def _ruled_out(self) -> list[str]:
        out = [c.name for c in self.candidates if c.status in ("cleared", "too_far_behind")]
        if not out:
            return []
        names = some_of([repr(name) for name in out])
        if self.reference is not None:
            return [f"Proved too far behind {self._standard}: {names}."]
        # Only the best one's duel is covered by the promise, so no more is claimed of the others.
        return [f"Dropped: {names}."]

    def _guess(self) -> str:
        guess = f"The best guess is {listed(self.chosen, most=10)}"
        if self.waits_on_costs:
            return (
                f"{guess}, which is proved within {self._show_size(self.within)} of "
                f"{self._standard}, but too few costs were seen to call it the cheapest."
            )
        if self.reference in self.chosen:
            return f"{guess}, the reference itself."
        if self.behind_at_most is None:
            return f"{guess}, but that is not proved."
        size = self._show_size(self.behind_at_most)
        return f"{guess}, which could be up to {size} behind {self._standard}."

    def _facts(self) -> list[tuple[str, str]]:
        # Beside a selection, the headline names them.
        names = listed(self.in_race, most=10)
        racing = [("Contenders", names)] if self.in_race and self.best_guess else []
        remedies = [("Would help", "; or ".join(found))] if (found := self._remedies()) else []
        return [("Mean of", MEANS[self.over]), *racing, *remedies]

    def _remedies(self) -> list[str]:
        if not (self.best_guess or (self.reference and self.in_race)):
            return []
        remedies = []
        if self.waits_on_costs:
            remedies += ["a higher --budget", "a new run with each --cost NAME=COST"]
        if (budget := self.budget_needed) is not None:
            remedies.append(f"resuming with --budget {budget}{beyond_a_full_run(budget, self)}")
        if self.within_reach is not None:
            remedies.append(f"a new run with about --within {self.within_reach:g}")
        is_short_of_items = self.stop_reason in ("exhausted", "complete", "futility", "decided")
        if self.over == "population" and is_short_of_items:
            remedies.append("more items")
        return remedies

    @property
    def lacks_costs(self) -> bool:
        """Whether the run ended because the cheapest was asked for and a cost is not known."""
        unknown = any(candidate.cost is None for candidate in self.candidates)
        return self.cheapest and unknown and self.stop_reason == "exhausted"

    def _why_stopped(self) -> str:
        if self.lacks_costs:
            return "a candidate's cost is not known"
        if self and self.stop_reason == "budget":
            return "the budget was too small to settle the cheaper candidates"
        if self and self.stop_reason == "futility":
            return "early, as the cheaper candidates were unlikely to pass soon"
        return super()._why_stopped()

    def _tabulates_calls(self) -> bool:
        return True

    def _cells(self, candidate: Candidate) -> dict[str, str | None]:
        cost = "" if candidate.cost is None else f"{candidate.cost:.4g}"
        return {
            "candidate": candidate.name,
            "estimate": "" if candidate.estimate is None else self._scale.show(candidate.estimate),
            "cost": cost if self.cheapest else None,
            "calls": "recorded" if candidate.recorded else f"{candidate.calls:,}",
            "standing": STATUSES[candidate.status],
        }

    def _tables(self) -> list[Table]:
        rows = [self._cells(candidate) for candidate in self.candidates]
        guesses = "estimates and costs" if self.costs_observed else "estimates"
        note = "none of this is" if self.best_guess else f"the {guesses} are not"
        return [Table.of(f"Candidates ({note} certified)", rows)]
