"""Finding the names and the date that let a result be read by someone who did not run it."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypeVar

from stopwise.data.errors import InputError, check_choice, check_count
from stopwise.data.items import Items
from stopwise.data.results import Results
from stopwise.formats.frames import IN_MEMORY
from stopwise.formats.journal import Journal
from stopwise.methods.naming import some_of
from stopwise.methods.result import VerbResult, with_shown_names
from stopwise.running.recordings import Recording
from stopwise.scorers.base import Scorer, shown_name
from stopwise.scorers.credentials import public_name

R = TypeVar("R", bound=VerbResult)

_NAMELESS = (IN_MEMORY, "the items", "the Inspect task")


def run_naming(
    scorers: Mapping[str, Scorer],
    questions: object,
    name: str | Mapping[str, str] | None,
    benchmark: str | None,
    step: int | None,
    candidates: Collection[str],
) -> dict[str, Any]:
    """Return the fields that name a run, for its journal's header and its result."""
    given = name if isinstance(name, Mapping) else {} if name is None else {"model": name}
    for role in given:
        check_choice("A role in name", role, scorers)
    for text in (*given.values(), benchmark):
        if not isinstance(text, str | None):
            raise InputError(f"A name is {text!r:.60}. Give it as a string.")
    own = {role: shown_name(s, role if role in candidates else None) for role, s in scorers.items()}
    return {
        "model_names": {role: public_name(given.get(role) or own[role]) for role in scorers},
        "benchmark": public_name(benchmark or benchmark_of(questions)),
        "step": None if step is None else check_count("step", step, least=0),
    }


def named_as_recorded(result: R, scorers: Mapping[str, Scorer]) -> R:
    """Show a replayed run's model as that run did, which may have learned the name from logs."""
    names = {
        role: Recording(scorer.origins[0]).shown_name(result.model_names[role])
        for role, scorer in scorers.items()
        if len(scorer.origins) == 1 and role in result.model_names
    }
    return with_shown_names(result, names)


def date_of(result: VerbResult, earlier: Journal | None) -> str | None:
    """Give today's date, unless the result rests on no call since the one that was stored."""
    stored = earlier.stored_result().values if earlier and earlier.result else None
    is_old = stored is not None and stored["calls_by_role"] == result.calls_by_role
    return stored["date"] if stored and is_old else today()


def named_after(result: R, results: Results, items: Items | None = None) -> R:
    """Name an analysis of recorded results."""
    return replace(
        result,
        model_names={name: name for name in map(public_name, results.models)},
        benchmark=public_name(benchmark_of(results if items is None else items)),
        date=today(),
    )


def today() -> str:
    return datetime.now(UTC).date().isoformat()


def benchmark_of(questions: object) -> str:
    if not isinstance(questions, Items | Results):
        return "an unnamed space"
    if questions.source not in _NAMELESS:
        return questions.source
    if isinstance(questions, Items):
        tasks, unnamed = list(questions.tasks), f"{len(questions):,} unnamed items"
    else:
        tasks, unnamed = questions.table["task"].unique().sort().to_list(), "unnamed results"
    return some_of([task for task in tasks if task]) or unnamed
