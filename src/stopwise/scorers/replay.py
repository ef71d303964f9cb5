"""Scores that were recorded earlier."""

import copy
import math
import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from stopwise.data.errors import InputError, listed, warn
from stopwise.data.fingerprint import fingerprint
from stopwise.data.items import ORIGINAL, Item, Items, item_label
from stopwise.data.matching import matched_rows, no_match
from stopwise.data.metrics import ATTEMPT_METRICS, SCORE, averaged
from stopwise.data.outcome import SCORED_MEAN, SCORED_SHARE, Outcome
from stopwise.data.repeats import Repeats, is_settled, reduced
from stopwise.data.results import (
    Results,
    is_on_metric,
    loss_tasks,
    of_models,
    origins_of,
    recorded_metrics,
    what_was_picked,
)
from stopwise.data.retries import are_uneven, depend_on_scores, follow_a_stopping_rule
from stopwise.data.scale import Scale
from stopwise.formats.journal import read_journal
from stopwise.formats.options import Options, is_path
from stopwise.formats.reading import read_items, read_results, results_from
from stopwise.formats.separate_runs import without_run
from stopwise.scorers.base import Scorer
from stopwise.scorers.direction import are_losses
from stopwise.scorers.quotes import Quote

_UNSCORED = Outcome(failure="unscored", message="no score was recorded")
_TOO_ORDERLY = 1e-6


class Replay(Scorer):
    """A model that answers with recorded results, and makes no call.

    Repeated rows are averaged. In a run with ``repeats`` or ``reduce``, an item's rows are its
    attempts, in their order. If items were retried according to their scores, a mean takes each
    one's first row alone. An item with an unscored repeat is a failed call, and a failure score
    stands in for those repeats alone.

    A stopwise run can be replayed only if it asked every item or a plain random sample of them.
    A table is refused if its ``attempt`` column shows that only the best or last attempts were
    kept. So is a side of a comparison that lacks items and has one score on all the rest.

    A table of pass rates holds no attempts, so write a row for each, in random order. Attempts that
    an item lacks count as failed, except for a mean, which takes those that are there.

    Parameters
    ----------
    results
        Anything that `read_results` takes.
    items
        Anything that `read_items` takes.
    model
        The model's name in the results. It may be left out when they hold only one.
    """

    is_fixed = True
    is_recorded = True

    def __init__(self, results: Any, items: Any, *, model: str | None = None) -> None:
        self._path = results if is_path(results) else None
        results, items = read_results(results), read_items(items)
        if model is None and len(results.models) > 1:
            raise InputError(f"{results.source} holds several models. {_choice(results.models)}")
        own = of_models(results, [results.models[0] if model is None else model])
        if len(own.models) > 1:
            own = _only_run(own, items)
        self.name, self._results = own.models[0], own
        self.origins = origins_of(own, self.name)
        _check_not_picked(own)
        matched = matched_rows(own, items, strict=True)
        if not matched["score"].count():
            raise no_match(own, items)
        tasks = set(matched["task"].unique())
        self.lower_is_better = are_losses(tasks, loss_tasks(own), own.source)
        score = pl.col("score")
        self._rows, self._items = matched.select("position", "variant", "score", "response"), items
        self._metrics = _metrics_by_position(matched, own)
        self._retried = _retried_positions(matched, own)
        if self._retried:
            is_first = pl.struct("position", "variant").is_first_distinct()
            matched = matched.filter(is_first | ~pl.col("position").is_in(self._retried))
        rows = (
            matched.group_by("position", "variant")
            .agg(score.mean(), score.is_not_null().mean().alias("share"), pl.first("response"))
            .sort("position", "variant")
        )
        self._recorded = {
            (items[at].task, items[at].id, variant): self._with_metrics(
                _outcome(mean, share, response), at, variant
            )
            for at, variant, mean, share, response in rows.iter_rows()
        }
        self.fingerprint = fingerprint(
            self.name, [(key, o.score and round(o.score, 12)) for key, o in self._recorded.items()]
        )

    def __call__(self, item: Item) -> Outcome:
        return self.recorded(item) or _UNSCORED

    def quotes(self, items: Sequence[Any]) -> list[Quote]:
        return []

    def reading_metric(self, names: Sequence[str]) -> "Replay":
        replay = self
        if self._path is not None:
            options = Options(metrics=tuple(names), is_shared=True, knows_direction=True)
            replay = Replay(results_from(self._path, options), self._items, model=self.name)
        results = replay._results
        if not (SCORE in names or is_on_metric(results, results.models[0], names)):
            raise InputError(
                f"{results.source}: the scores of {self.name} were not read from the metric "
                f"{listed(names)}. Record that model again with the metric, or give a table with "
                "a column of that name. In Python, give Replay the path itself."
            )
        return replay

    def recorded(self, item: Item) -> Outcome | None:
        """Return the item's outcome, which may be a failure, or None if it was never asked."""
        wordings = (None, ORIGINAL) if item.variant in (None, ORIGINAL) else (item.variant,)
        found = (self._recorded.get((item.task, item.id, wording)) for wording in wordings)
        return next(filter(None, found), None)

    def reduced_by(self, repeats: Repeats, scale: Scale) -> "Replay":
        """Return a replay that makes each item's recorded attempts, as a live run would."""
        rows = self._rows.group_by("position", "variant").agg("score", "response")
        most = max(map(len, rows["score"]))
        if _are_sorted([row for row in rows["score"].to_list() if len(row) > repeats.most]):
            raise InputError(
                f"Each item's rows of {self.name} are sorted by score, so the first "
                f"{repeats.most} are no fair sample of its attempts. Shuffle the rows, or use "
                f"them all with --repeats {most}."
            )
        twin = copy.copy(self)
        twin._recorded, twin.fingerprint = {}, fingerprint(self.fingerprint, repeats.fingerprint)
        for at, variant, scores, responses in rows.iter_rows():
            item = self._items[at]
            if item.task not in repeats.by_task:
                continue
            reducer = repeats.of(item)
            if most < (needed := reducer.k if reducer.is_unbiased else reducer.attempts):
                raise InputError(
                    f"{reducer.name} needs {needed} attempts at an item, and {self.name} has at "
                    f"most {most} recorded. Give a row for each attempt, or use a live model."
                )
            # Fewer attempts estimate the same mean. For the others, a record that ends early may
            # have ended because of its scores, so the attempts that it lacks stay unknown.
            fair = 1 if at in self._retried else len(scores)
            had = fair if reducer.kind == "mean" else most
            reducer = replace(reducer, attempts=min(reducer.attempts, had))
            attempts: list[Outcome] = []
            while len(attempts) < reducer.attempts and not is_settled(attempts, reducer, scale):
                made = len(attempts)
                if made >= len(scores) or scores[made] is None:
                    attempts.append(_UNSCORED)
                else:
                    scale.check(scores[made], f"{self.name} on {item_label(item.task, item.id)}")
                    attempts.append(Outcome(scores[made], response=responses[made]))
            twin._recorded[item.task, item.id, variant] = self._with_metrics(
                reduced(attempts, reducer, scale), at, variant
            )
        return twin

    def _with_metrics(self, outcome: Outcome, position: int, variant: str | None) -> Outcome:
        if not (calls := self._metrics.get((position, variant))):
            return outcome
        metrics = {**averaged(calls), **outcome.metrics, ATTEMPT_METRICS: calls}
        return replace(outcome, metrics=metrics)


def _metrics_by_position(
    matched: pl.DataFrame, results: Results
) -> dict[tuple[int, str | None], list[dict[str, float]]]:
    if not (recorded := recorded_metrics(results, results.models[0])):
        return {}
    rows = matched.select("position", "task", "item", "variant").iter_rows()
    return {
        (at, variant): recorded.get((task, item, variant), []) for at, task, item, variant in rows
    }


def _check_not_picked(results: Results) -> None:
    name = results.models[0]
    picked = what_was_picked(results, name)
    if picked == "attempts":
        raise InputError(
            f"{results.source}: some items lack the first attempt of {name}, and score unlike the "
            "rest, as when only the best or last attempt is kept. Give every attempt, or the first."
        )
    if not picked:
        return
    if len(origins := origins_of(results, name)) == 1:
        run = read_journal(origins[0].journal)
        if run.header["verb"] == "record":
            raise InputError(
                f"{run.path.parent}: this recording of {name} is not finished, so it cannot be "
                f"replayed yet. Finish it first: {run.how_to_resume}"
            )
    raise InputError(
        f"{results.source}: the run of {name} picked its items, stopped early or is not finished, "
        "so its scores are not a fair sample and cannot be replayed. They can still serve as "
        "--history. Give the live model, or score it on every item with stopwise record and "
        "replay that run."
    )


def _retried_positions(rows: pl.DataFrame, results: Results) -> set[int]:
    """Find the items of the tasks in which scores decided the retries, and first rows are fair."""
    if not rows.select("position", "variant").is_duplicated().any():
        return set()
    by_item = rows.drop_nulls("score").group_by("task", "position", "variant").agg("score")
    # Tasks may be given different numbers of attempts, whatever their scores.
    by_item = by_item.filter(pl.col("score").list.len().n_unique().over("task") > 1)
    records = by_item["score"].to_list()
    if not are_uneven(records):
        return set()
    if follow_a_stopping_rule(records):
        warn(
            f"{results.source}: {results.models[0]} seems to have been retried depending on its "
            "scores, so only each item's first attempt counts."
        )
        return set(by_item["position"])
    if depend_on_scores(records):
        raise InputError(
            f"{results.source}: the number of rows that {results.models[0]} has for an item "
            "depends on their scores, as when failures are retried, so their average is biased. "
            "Keep only each item's first attempt, or record as many attempts for every item."
        )
    return set()


def _are_sorted(records: list[list[float | None]]) -> bool:
    """Say whether all items' scores rise, or all fall, too often for chance.

    A record whose last score is its first of that kind is no evidence: it may have ended there.
    """
    scored = ([score for score in record if score is not None] for record in records)
    mixed = [row for row in scored if len(set(row)) > 1]
    if not any(all(row == sorted(row, reverse=way) for row in mixed) for way in (False, True)):
        return False
    # Of the orders of n scores that are not all equal, at most one in n rises.
    informative = (row for row in mixed if row[-1] == row[-2] or len(set(row)) > 2)
    return math.prod(1 / len(row) for row in informative) < _TOO_ORDERLY


def _outcome(mean: float | None, share: float, response: str | None) -> Outcome:
    if mean is None:
        return _UNSCORED
    if share == 1:
        return Outcome(mean, response=response)
    message = f"{1 - share:.0%} of the recorded repeats have no score"
    metrics = {SCORED_MEAN: mean, SCORED_SHARE: share}
    return Outcome(failure="unscored", message=message, metrics=metrics)


def _only_run(runs: Results, items: Items) -> Results:
    """Of the runs that share a name, take the one that was asked these items."""
    asked = matched_rows(runs, items)["model"].unique().sort()
    if asked.is_empty():
        raise no_match(runs, items)
    if len(asked) > 1:
        are_alike = len(set(map(without_run, asked))) == 1
        what = (
            "several runs of this model"
            if are_alike
            else "runs of this model with different settings"
        )
        raise InputError(f"{runs.source} holds {what}. {_choice(asked.to_list())}")
    return of_models(runs, asked.to_list())


def _choice(models: Sequence[str]) -> str:
    example = shlex.quote(f"replay:PATH#{models[0]}") if " " in models[0] else "replay:PATH#NAME"
    remedy = f"Name one, as in {example}: {listed(models, most=30)}."
    plain = set(map(without_run, models))
    if len(plain) > 1:
        return remedy
    return f"{remedy} If they are repeats, add --merge {shlex.quote(plain.pop())}."
