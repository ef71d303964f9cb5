"""Keeping a stored run to the graders, prompts, history and defaults that it began with.

`began` is the header of a stored run. `run` and `known` are the verb's options of those names.
"""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from stopwise.data.errors import InputError, warn
from stopwise.data.items import Items
from stopwise.data.pool import EQUAL, OWN_WEIGHTS
from stopwise.data.population import INDEPENDENT, StoredCluster
from stopwise.formats.journal import Journal, Record, find_journal
from stopwise.formats.public.store import earlier_histories
from stopwise.methods.procedure import Procedure, R_co
from stopwise.running.recordings import JUDGES
from stopwise.scorers.base import Scorer
from stopwise.scorers.direction import why_no_mean
from stopwise.scorers.preflight import check_items

ASKS = "asks_for_answer"
"""In a journal's header, whether its default prompts ask for a last line with the answer."""


def journal_in(run: object) -> Journal | None:
    """Read the journal of `run`, if that is a folder in which a run has begun."""
    return find_journal(Path(run)) if isinstance(run, str | os.PathLike) else None


def with_refused_grader(scorer: Scorer, items: Items, run: object, refusal: InputError) -> Scorer:
    """Let a run that has paid for a grader's grades finish with it, or else raise `refusal`."""
    journal = journal_in(run)
    if not (journal and journal.counts["outcome"]):
        raise refusal
    released = scorer.as_released()
    check_items(released, items)
    warn(
        f"A new run would refuse this grader. {refusal} This run keeps it, so the result is "
        "about its grades, which may be far from the model's accuracy. An item that it cannot "
        "grade is a failed call."
    )
    return released


def with_first_prompts(
    scorers: Mapping[str, Scorer], run: object, known: object
) -> tuple[dict[str, Scorer], bool]:
    """Keep the prompts of a stored run, or of the known run that a new one adds to.

    Also say whether they ask for a last line with the answer.
    """
    plain = {role: scorer.without_asking() for role, scorer in scorers.items()}
    if all(plain[role].fingerprint == scorer.fingerprint for role, scorer in scorers.items()):
        return dict(scorers), False
    stored = journal_in(run)
    earlier = stored or journal_in(known)
    if earlier is None or earlier.header.get(ASKS):
        return dict(scorers), True
    if stored is None:
        warn('The --known run did not ask for a last line "Answer: X", so neither does this.')
    return plain, False


def began_without_repeats(run: object) -> bool:
    """Say whether a stored run has made single attempts, whatever epochs its tasks declare."""
    journal = journal_in(run)
    if not journal or not journal.counts["outcome"]:
        return False
    return "repeats" not in journal.header["fingerprints"]


def began_judging_twice(run: object) -> bool:
    """Say whether a stored run began before verdicts were shared and judges were checked."""
    journal = journal_in(run)
    if not journal or JUDGES in journal.header:
        return False
    return bool(journal.counts["outcome"] or journal.counts["reply"])


def began_ignoring_metric(run: object) -> bool:
    """Say whether a stored run was given ``--metric`` when that did not bear on a live model."""
    journal = journal_in(run)
    if not journal or "metric" in journal.header:
        return False
    options = (journal.header.get("spec") or {}).get("options", {})
    words = (journal.header.get("command") or {}).get("arguments", ())
    return any(table.get("metric") for table in (options, *options.get("tasks", {}).values())) or (
        any(word.startswith(("--metric", "--config")) for word in words)
    )


def with_first_mean(
    settings: Mapping[str, Any], tested: Collection[Scorer], began: Mapping[str, Any]
) -> dict[str, Any]:
    """Keep the weights and clusters of a stored run, and warn of what a new run would refuse."""
    kept, stored = dict(settings), began.get("settings", {})
    if tested and settings.get("weights") is None:
        if "over" in settings and (reason := why_no_mean(tested)):
            warn(f"This run goes on as it began, with a plain mean. {reason}")
        if OWN_WEIGHTS not in began.get("fingerprints", {}):
            kept["weights"] = EQUAL
    if "over" not in settings:
        return kept
    column = stored.get("cluster")
    if "cluster" in settings and settings["cluster"] in (None, column):
        kept["cluster"] = StoredCluster(column or INDEPENDENT)
    stays_over_reruns = stored.get("over") == "reruns" and settings["over"] in (None, "reruns")
    if stays_over_reruns and any(scorer.is_fixed for scorer in tested):
        warn(
            "This run goes on as it began, treating stored responses as fresh ones, so its "
            "confidence level may not hold. Start a new run."
        )
    return kept


def with_first_history(
    make: Callable[..., Procedure[R_co]], began: Mapping[str, Any], /, **settings: Any
) -> Procedure[R_co]:
    """Build a procedure, without the public results that were added since a stored run began."""
    procedure, history = make(**settings), settings.get("history")
    stored = began.get("fingerprints", {}).get("history")
    if not began or history is None or procedure.fingerprints().get("history") == stored:
        return procedure
    for earlier in earlier_histories(history):
        as_begun = make(**settings | {"history": earlier})
        if as_begun.fingerprints().get("history") == stored:
            return as_begun
    return procedure


def first_candidates(models: tuple[str, ...], run: object) -> tuple[str, ...]:
    """Keep a stored run that replays all of a named benchmark's models to those it had then."""
    journal = journal_in(run)
    began = {scorer.get("name") for scorer in journal.header["scorers"].values()} if journal else ()
    return tuple(model for model in models if model in began) or models


def keep_first_budget(procedure: Procedure[Any], began: Record) -> None:
    """Leave a run without a budget, if it began before its verb had a default one.

    One that began before runs stopped for futility goes on to its end.
    """
    if not began.get("stops_if_futile"):
        procedure.go_to_the_end()
    if began["budget"] is None:
        procedure.lift_budget()


def outcomes_before(draw: Record, began: Record) -> int:
    """Count the outcomes that had been applied when a journaled draw was made."""
    # Version 1 did not record it, and made each draw as soon as its fixed lag allowed.
    return int(draw.get("after", draw["number"] + 1 - began["lag"]))
