"""What `compare` returns."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from statistics import fmean
from typing import Any, Literal

from stopwise.data.errors import listed
from stopwise.data.items import Item, item_label
from stopwise.data.metrics import averaged, metrics_of
from stopwise.data.outcome import Outcome
from stopwise.data.scale import Scale
from stopwise.data.verdicts import REASON
from stopwise.methods.summary import Table
from stopwise.methods.task_rows import VerdictResult
from stopwise.stats.betting import TOLERANCE

CompareVerdict = Literal["better", "worse", "not_worse", "not_blocked", "undecided"]

_EXCERPT = 200
_LONG_OPENING = 20


@dataclass(frozen=True, kw_only=True)
class Regression:
    """An item on which the new model did worse.

    Attributes
    ----------
    item
        The `Item`, with its question and expected answer.
    new, old
        Each model's score on it, averaged over repeats.
    new_response, old_response
        Each model's response, if known, from the draw with the largest loss.
    new_reason, old_reason
        What a judge said of that response, if anything.
    """

    item: Item
    new: float
    old: float
    new_response: str | None
    old_response: str | None
    new_reason: str | None = None
    old_reason: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ComparedItem:
    """An item on which both models have a score.

    Attributes
    ----------
    task, item
        Its task and id.
    new, old
        Each model's score on it, averaged over repeats.
    excerpt
        The start of its question.
    new_metrics, old_metrics
        Each model's metrics on it, averaged over repeats.
    """

    task: str
    item: str
    new: float
    old: float
    excerpt: str = ""
    new_metrics: Mapping[str, float] = field(default_factory=dict, hash=False)
    old_metrics: Mapping[str, float] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, kw_only=True, repr=False)
class CompareResult(VerdictResult):
    """A verdict on two models. `estimate`, `low` and `high` are of new minus old.

    Attributes
    ----------
    verdict
        What is proved.

        - ``"better"``: the new model scores better. With a margin, that is said only if it is known
          when the run stops.
        - ``"not_worse"``: it loses at most `margin`.
        - ``"worse"``: it loses more than `margin`, a task loses more than its own margin, or a
          guard is broken. The first two verdicts need every task and guard to pass.
        - ``"undecided"``: none of these could be proved.
        - ``"not_blocked"``: with ``block_on="regression"``, none could be proved, and the run was
          not cut short by a cap or by failed calls.
    new_score, old_score
        Each side's estimated score. Only their difference is certified.
    items
        A `ComparedItem` for each item that has both scores, in the order of drawing.
    calls_over_run
        If a recorded side made the mean a population's, about how many calls the same verdict would
        have taken with ``over="run"``.
    compared, improved
        How many items have both scores, and on how many of them the new model did better.
    regressions
        A `Regression` for each item on which it did worse, worst tasks first. They are observed,
        not certified.
    margin
        The loss that is tolerated, in the user's units.
    """

    verdict: CompareVerdict
    margin: float
    compared: int
    improved: int
    regressions: tuple[Regression, ...]
    new_score: float | None = None
    old_score: float | None = None
    items: tuple[ComparedItem, ...] = ()
    calls_over_run: int | None = None
    _failing_verdict = "Worse"

    def _on_the_score(self) -> str:
        if self.verdict == "undecided" and not self.compared:
            return "Undecided. No item has both models' scores."
        if self.verdict == "undecided" and self._is_exact(self.low, self.high) and self.low == 0:
            return "Undecided: the two runs score exactly the same."
        if failed := self._tasks_that("worse"):
            behind = self._behind("more than", failed[0].limit or 0)
            return f"Worse: on the task {failed[0].task!r} the new model is {behind}."
        if self.verdict in ("undecided", "not_blocked"):
            return self._open_headline(self._established())
        near = self._behind("at most", self.margin) if self.margin else "not behind the old one"
        claim = {
            "better": "Better: the new model beats the old one",
            "worse": f"Worse: the new model is {self._behind('more than', self.margin)}",
            "not_worse": f"Not worse: the new model is {near}",
        }[self.verdict]
        if self and self._is_suite:
            claim += ", and no task loses more than its margin"
        return f"{claim}."

    @property
    def _gains(self) -> tuple[float, float]:
        """The interval's ends as the new model's worst and best gain."""
        return (-self.high, -self.low) if self.lower_is_better else (self.low, self.high)

    def _proved_bound(self) -> str | None:
        size, (worst, best) = self._show_size, self._gains
        if worst >= 0:
            if size(worst) != size(0):
                return f"at least {size(worst)} ahead"
            return "ahead" if self.verdict == "better" else "not behind"
        if worst >= -self.margin:
            return f"at most {size(-worst)} behind"
        if best > -self.margin:
            return None
        if self.verdict == "worse" and size(-best) == size(self.margin):
            return f"more than {size(self.margin)} behind" if self.margin else "behind"
        return f"at least {size(-best)} behind"

    def _established(self) -> str:
        """Say which losses and gains the interval leaves open."""
        size = self._show_size
        worst, best = self._gains
        if worst == best:
            claim = f"the difference is exactly {self._scale.show_difference(self.low)}"
        elif best < 0 or worst > 0:
            least, most = sorted(map(abs, (worst, best)))
            ends = f"{size(least).removesuffix(' points')} to {size(most)}"
            claim = f"the new model {'loses' if best < 0 else 'gains'} {ends}"
        elif worst <= -self._scale.span:
            claim = "there are too few scores to rule out even the largest loss"
        elif worst == 0:
            claim = f"the new model is not behind, and could be up to {size(best)} ahead"
        else:
            gain = f"or up to {size(best)} ahead" if best else "and is not ahead"
            claim = f"the new model could be up to {size(-worst)} behind the old one, {gain}"
        if self.margin and worst < -self.margin:
            claim += f". The margin is {size(self.margin)}"
        if still := self._tasks_that("undecided"):
            claim += f". The task margin is not settled for {listed(row.task for row in still)}"
        return claim

    def _behind(self, relation: str, margin: float) -> str:
        gap = f"{relation} {self._show_size(margin)} " if margin else ""
        return f"{gap}behind the old one"

    def _facts(self) -> list[tuple[str, str]]:
        facts = []
        if self.new_score is not None and self.old_score is not None:
            new, old = map(self._scale.show, (self.new_score, self.old_score))
            about = "" if self.low == self.high else "about "
            facts.append(("Scores", f"new {about}{new}, old {about}{old}"))
        if self.compared:
            facts.append(("New minus old", self._rough(self._scale.show_difference)))
        facts += super()._facts()
        counts = f"{self.improved:,} improved, {len(self.regressions):,} regressed"
        return [*facts, ("Items", f"{self.compared:,} compared, {counts}")]

    def _tables(self) -> list[Table]:
        texts: defaultdict[str, list[str]] = defaultdict(list)
        for r in self.regressions:
            texts[r.item.task].append(r.item.text or "")
        openings = {task: _shared_opening(own) for task, own in texts.items()}
        rows = [
            (
                item_label(r.item.task, r.item.id),
                f"{r.old:z.3g}",
                f"{r.new:z.3g}",
                _after(openings[r.item.task], r.item.text or ""),
            )
            for r in self.regressions
        ]
        regressed = Table("Items that regressed", ("item", "old", "new", "question"), rows)
        tasks = self._task_table("new minus old", self._scale.show_difference)
        return [*super()._tables(), *tasks, regressed]


def _start(item: Item) -> str:
    text = item.text or ""
    return text if len(text) <= _EXCERPT else f"{text[: _EXCERPT - 1]}…"


def _shared_opening(texts: Sequence[str]) -> str:
    """Find the words that all the texts begin with, if they would crowd out what differs."""
    if len(set(texts)) < 2:
        return ""
    columns = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    words = re.match(r".*\s", "".join(letters[0] for letters in columns), re.DOTALL)
    return words[0] if words and len(words[0]) >= _LONG_OPENING else ""


def _after(opening: str, text: str) -> str:
    return f"...{text.removeprefix(opening)}" if opening else text


def _reason_in(outcome: Outcome) -> str | None:
    reason = outcome.metrics.get(REASON)
    return reason if isinstance(reason, str) else None


def item_changes(
    pairs: Mapping[Item, Sequence[tuple[Outcome, Outcome]]],
    scale: Scale,
    worst_first: Sequence[str],
) -> dict[str, Any]:
    """Fill the fields about items from each item's (new, old) outcomes."""
    gains: list[tuple[float, Regression]] = []
    for item, repeats in pairs.items():
        if scored := [(n, o) for n, o in repeats if n.score is not None and o.score is not None]:
            losses = [scale.to_unit(o.score or 0) - scale.to_unit(n.score or 0) for n, o in scored]
            shown_new, shown_old = scored[losses.index(max(losses))]
            change = Regression(
                item=item,
                new=fmean(new.score or 0 for new, _ in scored),
                old=fmean(old.score or 0 for _, old in scored),
                new_response=shown_new.response,
                old_response=shown_old.response,
                new_reason=_reason_in(shown_new),
                old_reason=_reason_in(shown_old),
            )
            gains.append((scale.to_unit(change.new) - scale.to_unit(change.old), change))
    items = tuple(
        ComparedItem(
            task=c.item.task,
            item=c.item.id,
            new=c.new,
            old=c.old,
            excerpt=_start(c.item),
            new_metrics=averaged([metrics_of(new) for new, _ in pairs[c.item]]),
            old_metrics=averaged([metrics_of(old) for _, old in pairs[c.item]]),
        )
        for _, c in gains
    )
    rank = {task: at for at, task in enumerate(worst_first)}
    gains.sort(key=lambda entry: (rank.get(entry[1].item.task, 0), entry[0]))
    return {
        "items": items,
        "compared": len(gains),
        "improved": sum(gain > TOLERANCE for gain, _ in gains),
        "regressions": tuple(change for gain, change in gains if gain < -TOLERANCE),
    }
