"""Giving a grader to a model that has none, and saying what the grading should make known."""

from collections.abc import Mapping

from stopwise.data.errors import InputError
from stopwise.data.items import Items
from stopwise.formats.public.store import PublicItems
from stopwise.methods.result import VerbResult
from stopwise.running.earlier_releases.settings import journal_in, with_refused_grader
from stopwise.scorers.base import Scorer
from stopwise.scorers.choosing import IN_PYTHON, choose_grader
from stopwise.scorers.graded import Graded
from stopwise.scorers.preflight import check_items, sharing_checks

_MANY = 0.05


def with_grader(scorer: Scorer, items: Items, run: object = None) -> tuple[Scorer, list[str]]:
    """Return a scorer that gives scores, and a warning that names any grader chosen for it.

    A named benchmark's grader is part of it, and needs no warning.
    """
    if not scorer.gives_text:
        return scorer, []
    chosen = choose_grader(items)
    if chosen.refusal and not journal_in(run):
        raise InputError(f"{chosen.refusal} {IN_PYTHON}")
    is_guess = not isinstance(items, PublicItems)
    said = [f"{chosen.reason} For another, use Graded."] if is_guess else []
    return Graded(scorer, chosen.grader), said


def checked(scorer: Scorer, items: Items, run: object) -> Scorer:
    """Refuse a scorer that does not suit the items, unless `run` has paid for its grades."""
    try:
        check_items(scorer, items)
    except InputError as refusal:
        return with_refused_grader(scorer, items, run, refusal)
    return scorer


def with_graders(
    scorers: Mapping[str, Scorer], items: Items, run: object
) -> tuple[dict[str, Scorer], list[str]]:
    """Give each model a grader if it needs one, and check it. Also say which was chosen."""
    graded: dict[str, Scorer] = {}
    notes: list[str] = []
    with sharing_checks():
        for role, scorer in scorers.items():
            scoring, said = with_grader(scorer, items, run)
            graded[role] = checked(scoring, items, run)
            notes = notes or said  # The items decide the grader, so it is the same for all.
    return graded, notes


def no_answer_warnings(result: VerbResult) -> list[str]:
    """Warn when so many replies held no answer that the score may be about their format."""
    replies = max(result.calls - result.failed, result.no_answer)
    if result.no_answer < max(_MANY * replies, min(2, replies), 1):
        return []
    return [
        f"The grader found no answer in {result.no_answer:,} of {replies:,} replies, which count "
        "as wrong. Read some, to see whether the model, the prompt or the grader is at fault."
    ]
