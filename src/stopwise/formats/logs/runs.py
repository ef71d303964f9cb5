"""A stopwise run.

:Give: A run's folder. Nothing in it is read but the journal.
:Model: The name of each model that was scored.
:Task: The item's.
:Item id: The item's.
:Metrics: ``score``, or any further metric of the outcomes.

Failed calls are unscored. Runs of ``hunt`` hold no benchmark scores, and are skipped. A run chooses
its items, so the mean of its rows is not its estimate. Functions that go by no name of their own
are told apart by a digest.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from stopwise.data.errors import InputError
from stopwise.data.fingerprint import fingerprint
from stopwise.data.metrics import (
    CALL_METRICS,
    OWN_SCORE,
    SCORE,
    SCORED_BY,
    metrics_by_attempt,
    metrics_of,
)
from stopwise.data.outcome import Outcome
from stopwise.data.repeats import ATTEMPTS
from stopwise.data.results import Origin
from stopwise.formats import journal, model_names
from stopwise.formats.cells import as_text
from stopwise.formats.files import File
from stopwise.formats.journal import Journal
from stopwise.formats.logs.base import Log, Sample, dig, number
from stopwise.formats.options import Options

# Whether a run's journal is a fair record of a model, or holds items that the run picked.


def picking_roles(run: Journal, asked: Mapping[str, int]) -> set[str]:
    """Name the roles that were asked neither every item nor a plain random sample.

    `asked` counts each role's distinct items. A guided run favours some items, and one that stops
    on its scores keeps a sample that was lucky or unlucky.
    """
    result = run.result["result"] if run.result else {}
    full_run = result.get("full_run")
    calls_per_item = max(len(asked.keys() - {"surrogate"}), 1) * (result.get("repeats") or 1)
    if full_run and _is_a_random_sample(run, full_run // calls_per_item):
        return set()
    return {
        role
        for role, items in asked.items()
        if items * calls_per_item != full_run and not _weighs_evenly(run, items)
    }


def _is_a_random_sample(run: Journal, items: int) -> bool:
    settings, inputs = run.header["settings"], run.header["fingerprints"]
    if settings.get("width") or settings.get("cluster") or "known" in inputs:
        return False
    if settings.get("method", "default") not in ("default", "cba"):
        return False
    ignores_scores = {
        "estimate": "history" not in inputs,
        "certify": settings.get("over") == "population",
    }
    if "per_item" in settings:  # A sample of phrasings, whose full run does not count the items.
        return not settings["neyman"]
    return ignores_scores.get(run.header["verb"], False) and _weighs_evenly(run, items)


def _weighs_evenly(run: Journal, items: int) -> bool:
    """Whether the run had exactly so many items, all of one weight."""
    digest = fingerprint(np.full(items, 1 / max(items, 1)).tobytes())
    return bool(dig(run.header, "fingerprints", "weights") == digest)


# The journal of a stopwise run.

NAME = "stopwise run"

_VERSION_1_ROLES = {role: {"scored": True} for role in ("model", "against", "surrogate")}
_STAMP = re.compile(rf'\{{[^{{\n]*"format": ?"{journal.FORMAT}"')
_RESPONSES_AT_ONCE = 64


class _Responses:
    """Moves responses into a column as they come, so that each is in memory once."""

    def __init__(self) -> None:
        self._column = pl.Series(dtype=pl.String)
        self._waiting: list[str | None] = []

    def add(self, response: str | None) -> None:
        self._waiting.append(as_text(response))
        if len(self._waiting) == _RESPONSES_AT_ONCE:
            self.column()

    def column(self) -> pl.Series:
        self._column.append(pl.Series(self._waiting, dtype=pl.String))
        self._waiting = []
        return self._column


def locate(file: File) -> list[Path] | None:
    # By its beginning alone, since `file.first` would hold the whole of a long run in memory.
    return [file.path] if _STAMP.match(file.head) else None


def read(file: File, options: Options) -> Iterator[Log]:
    if file.path.name != journal.FILE_NAME:
        raise InputError(f"{file}: a journal is read under its own name, {journal.FILE_NAME}.")
    run = journal.read_journal(file.path)
    scored = {r for r, does in run.header.get("roles", _VERSION_1_ROLES).items() if does["scored"]}
    draws: dict[int, journal.Record] = {}
    samples: defaultdict[tuple[str, str], list[Sample]] = defaultdict(list)
    responses: defaultdict[tuple[str, str], _Responses] = defaultdict(_Responses)
    for _, record in run.events():
        if record["type"] == "draw":
            draws[record["number"]] = record
        if record["type"] != "outcome" or record["number"] not in draws:
            continue
        draw, outcome = draws.pop(record["number"]), journal.outcome_from(record)
        item = draw["item"]
        if draw["role"] not in scored or dig(item, "id") is None:
            continue
        if options.with_first_metrics:
            values = {} if outcome.failure else {**outcome.metrics, SCORE: outcome.score}
        else:
            is_mean = not model_names.reducer_in(run.model_names.get(draw["role"], ""))
            values = _scores(outcome, is_mean=is_mean)
        key = draw["role"], item.get("task", "")
        responses[key].add(outcome.response)
        samples[key].append(
            Sample(
                item["id"],
                {name: number(value) for name, value in values.items()},
                text=as_text(item.get("text")),
                answer=as_text(item.get("answer")),
                variant=item.get("variant"),
                metrics=_with_own_scores(outcome),
            )
        )
    if not samples:
        raise InputError(f"{file}: this {run.header['verb']} run holds no benchmark scores.")
    names = {role: run.model_names.get(role, role) for role, _ in samples}
    # The checkpoints of a training run may share a name, and must not be pooled as repeats.
    step = {"step": run.header.get("step")}
    uses = Counter(names.values())
    asked: Counter[str] = Counter()
    for (role, _), found in samples.items():
        asked[role] += len({sample.item for sample in found})
    picking = picking_roles(run, asked)
    for (role, task), found in samples.items():
        name = names[role] if uses[names[role]] == 1 else f"{names[role]} ({role})"
        said = responses[role, task].column()
        yield Log(
            model=name, task=task, samples=found, obvious="score", responses=said,
            model_settings=step | _unnamed_function(run, role), is_picked=role in picking,
            origin=Origin(file.path.resolve(), role),
            losses=() if options.with_first_metrics else CALL_METRICS,
        )  # fmt: skip


def _unnamed_function(run: Journal, role: str) -> dict[str, str]:
    """Tell apart functions that go by no name of their own, since any other may share theirs."""
    scorer = run.header["scorers"].get(role, {})
    shown, own = (
        name.partition(" [")[0] for name in (run.model_names.get(role, ""), scorer.get("name", ""))
    )
    if not own or shown == own or shown not in (model_names.UNNAMED, role):
        return {}
    return {"function": fingerprint(scorer["fingerprint"], scorer.get("closure"))[:8]}


def _with_own_scores(outcome: Outcome) -> list[dict[str, float]]:
    """Return each attempt's metrics, with the model's own score as if the run were on another."""
    attempts = metrics_by_attempt(outcome)
    if outcome.metrics.get(SCORED_BY, SCORE) != SCORE or not any(attempts):
        return attempts
    scores = outcome.metrics.get(ATTEMPTS, [outcome.score])
    if len(scores) == len(attempts):  # A replayed outcome has one score for several calls.
        for attempt, score in zip(attempts, scores, strict=True):
            if isinstance(score, int | float):
                attempt.setdefault(OWN_SCORE, score)
    return attempts


def _scores(outcome: Outcome, *, is_mean: bool) -> dict[str, float | None]:
    """Return the model's own score and its metrics, whichever of them the run was on."""
    # Attempts were reduced, as by pass@k, only in the metric that the run was on.
    scores: dict[str, float | None] = {**metrics_of(outcome)} if is_mean else {}
    scores[SCORE] = scores.pop(OWN_SCORE, None)
    if outcome.failure is None:
        scores[outcome.metrics.get(SCORED_BY, SCORE)] = outcome.score
    return scores
