"""Turning the text of ``--model`` and its kin into scorers."""

import copy
import shlex
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from stopwise.cli.endpoints import named_values, overridden
from stopwise.cli.frontend import Frontend
from stopwise.cli.kinds import LIVE_MODELS, UNKNOWN, Kind, kind_of
from stopwise.cli.model_options import (
    ConnectionOptions,
    EndpointOptions,
    ModelOptions,
    RequestOptions,
)
from stopwise.cli.options import flag_of
from stopwise.data.errors import InputError, warn
from stopwise.data.items import Items
from stopwise.data.results import Results
from stopwise.data.scale import Scale
from stopwise.formats.journal import find_journal
from stopwise.formats.options import Options
from stopwise.formats.reading import read_results
from stopwise.scorers import graders
from stopwise.scorers.base import Scorer
from stopwise.scorers.choosing import RUBRIC, choose_grader
from stopwise.scorers.credentials import check_key_variable, checked_url
from stopwise.scorers.graded import Graded
from stopwise.scorers.graders import Grader
from stopwise.scorers.imported import Imported
from stopwise.scorers.judge import Judge
from stopwise.scorers.pairwise import PairwiseJudge

_USUAL_JUDGE = "openai:gpt-5-mini"
_GRADERS = (
    "exact, contains, number, choice, math, literal, tool-call, regex:PATTERN, "
    "python:MODULE:FUNCTION or judge:MODEL"
)


@dataclass(frozen=True, kw_only=True)
class ModelContext:
    """What a kind's loader may need besides the model's own text.

    Attributes
    ----------
    under_test
        The model of every role under test. It is empty for a helper, such as a judge or a writer.
    read, reading
        Reads recorded results as the run's options say, and those options.
    default_grader
        Grades an endpoint's replies when no ``--grader`` is given.
    table
        The part of a suite that the items are.
    spec, own
        The model's whole text, and the options that its name in ``[models]`` brought. Loading
        fills them in.
    """

    role: str
    options: ModelOptions
    under_test: Mapping[str, str] = field(default_factory=dict)
    frontend: Frontend = field(default_factory=Frontend)
    items: Items | None = None
    read: Callable[[Sequence[Path]], Results] = read_results
    reading: Options = field(default_factory=Options)
    score_range: tuple[float, float] = (0, 1)
    default_grader: Grader | None = None
    table: str | None = None
    spec: str = ""
    own: EndpointOptions = field(default_factory=EndpointOptions)

    @property
    def wants_text(self) -> bool:
        """Whether the model must answer with text, for a grader or as a helper."""
        return not self.under_test or self.options.grader is not None

    @property
    def endpoint_options(self) -> EndpointOptions:
        """The model's options, laid over those that it inherits from the run.

        A helper shares the run's server, but not its prompts, sampling options or prices.
        """
        if self.under_test:
            shared = EndpointOptions.taken_from(self.options).changed(name=None)
        else:
            shared = EndpointOptions(**ConnectionOptions.taken_from(self.options).given())
        return overridden(shared, self.own)

    @property
    def batch_options(self) -> dict[str, Any]:
        """The keywords of a `Batch`: how to read its logs, and how long a launch may take."""
        kinds = (kind_of(self.options.named(model)[0]) for model in self.under_test.values())
        # A limit that is meant for another model's single calls would cut every launch short.
        is_alone = all(kind.takes_ids or kind.is_recorded for kind in kinds)
        timeout = (self.endpoint_options if is_alone else self.own).timeout
        reading = self.reading
        return {"metric": reading.metrics, "columns": reading.columns, "timeout": timeout}


def load_scorer(model: str, context: ModelContext) -> Scorer:
    """Load a model under test, with any grader that it needs to give scores."""
    context = _resolved(model, context)
    kind = kind_of(context.spec)
    scorer = kind.load(context.spec.partition(":")[2], context)
    if kind.graded != "never":
        grader = _given_grader(context)
        if grader is None and kind.graded == "always":
            grader = _default_grader(scorer, context)
        if grader is not None:
            scorer = Graded(scorer, grader, on_reply=_reply_rules(context))
    name = context.own.name or (context.options.name if context.role == "model" else None)
    if name and not kind.is_recorded:
        scorer = copy.copy(scorer)  # It may be the user's own object, serving another role too.
        scorer.name = name
    return scorer


def load_text_model(model: str, options: ModelOptions, *, role: str) -> Scorer:
    """Load a helper, such as a writer or a judge, that answers an item's text with text."""
    context = _resolved(model, ModelContext(role=role, options=options))
    kind = kind_of(context.spec)
    if kind is UNKNOWN or not kind.answers_any_text:
        raise InputError(f"The {role} is {context.spec!r}; give {LIVE_MODELS}.")
    scorer = kind.load(context.spec.partition(":")[2], context)
    if scorer.defers:
        raise InputError(
            f"The {role} cannot be a batch: only a model under test can. Give the {role} without "
            "--batch, and it is called live."
        )
    return scorer


def load_function(spec: str) -> Imported:
    """Load ``python:MODULE:FUNCTION``, with or without the prefix, as a picklable callable."""
    return Imported(spec.removeprefix("python:"))


def warn_of_unused(options: ModelOptions, kinds: Collection[Kind]) -> None:
    """Name the options that no kind of model under test reads, so that nobody relies on them."""
    if EndpointOptions.taken_from(options).batch and not any(kind.is_endpoint for kind in kinds):
        raise InputError(
            "--batch writes the requests of an endpoint, and no model under test is one. "
            "Give --model openai:NAME, or leave --batch out."
        )
    if not any(kind.sends_requests for kind in kinds):
        for name in RequestOptions.taken_from(options).given():
            warn(
                f"{flag_of(name)} is ignored, because no model under test is an "
                "endpoint. A judge or a writer takes it after its name, inside its quotes."
            )
    are_given = all(kind.is_recorded or kind.is_rated or kind.takes_ids for kind in kinds)
    if options.baseline is not None and are_given:
        raise InputError(
            "Recorded scores and ratings are not judged against a --baseline. To judge stored "
            "responses, use --model column:NAME."
        )
    if options.grader is not None and are_given:
        warn(
            "--grader is ignored: recorded scores and ratings are taken as they are. "
            "To grade stored responses, use --model column:NAME."
        )


def split_replay(spec: str) -> tuple[Path, str | None]:
    """Split ``PATH#NAME``. A path or a model's name may itself hold a ``#``."""
    cuts = [at for at, character in enumerate(spec) if character == "#"]
    if not cuts or Path(spec).exists():
        return Path(spec), None
    cut = next((at for at in cuts if Path(spec[:at]).exists()), cuts[0])
    return Path(spec[:cut]), spec[cut + 1 :]


def _resolved(model: str, context: ModelContext) -> ModelContext:
    """Add to the context what a model's name stands for, and check its options."""
    spec, own = context.options.named(model)
    # The journal stores every option, even those that no model uses.
    for source in (context.options, own):
        if source.base_url is not None:
            checked_url(source.base_url, "--base-url")
        if source.api_key_env:
            check_key_variable(source.api_key_env)
    if not kind_of(spec).is_endpoint:
        for name in RequestOptions.taken_from(own).given():
            warn(f"The {name} of {model} is ignored, because that model is not an endpoint.")
    return replace(context, spec=spec, own=own)


def _reply_rules(context: ModelContext) -> dict[str, Any]:
    rules = named_values(context.options.on_reply, "--on-reply", "truncated=grade")
    for kind, rule in rules.items():
        if isinstance(rule, int | float):
            Scale.declared(context.score_range).check(rule, f"--on-reply {kind}")
    return rules


def _given_grader(context: ModelContext) -> Grader | None:
    options = context.options
    kind, _, rest = (options.grader or "").partition(":")
    is_rated = any(kind_of(options.named(m)[0]).is_rated for m in context.under_test.values())
    if options.rubric is not None and kind != "judge" and not is_rated:
        raise InputError("Only a judge or a rater reads a --rubric. Add --grader judge:MODEL.")
    if options.baseline is not None and kind != "judge":
        raise InputError("Only a judge compares with a --baseline. Add --grader judge:MODEL.")
    if options.grader is None:
        return None
    if options.grader in graders.BY_NAME:
        return graders.BY_NAME[options.grader]
    if options.grader == "builtin":
        return _builtin_grader()
    if kind == "regex":
        return graders.Regex(rest)
    if kind == "python":
        function = Imported(rest)
        return function.target if isinstance(function.target, Judge) else function
    if kind == "judge":
        return _judge(rest, context)
    raise InputError(f"--grader is {options.grader!r}; give {_GRADERS}.")


def _judge(spec: str, context: ModelContext) -> Judge:
    options = context.options
    rubric = options.text_of(options.rubric, "--rubric")
    model = load_text_model(spec, options, role="judge")
    if options.baseline is None:
        return Judge(model, rubric=rubric or "", score_range=context.score_range)
    if tuple(context.score_range) != (0, 1):
        raise InputError("A win rate against a --baseline is from 0 to 1. Leave --score-range out.")
    return PairwiseJudge(model, baseline=options.baseline, rubric=rubric)


def _default_grader(model: Scorer, context: ModelContext) -> Grader:
    if grader := context.default_grader or _grader_of_generated(context.items):
        return grader
    if context.items is None:
        kind = context.spec.partition(":")[0]
        raise InputError(f"{kind}:{model.name} needs a --grader: {_GRADERS}.")
    chosen = choose_grader(context.items)
    if chosen.refusal:
        run = getattr(context.options, "run", None)
        if not (run and find_journal(run)):
            raise InputError(f"{chosen.refusal} {_ways_to_grade_text(context)}")
    if context.table is None:
        context.frontend.say(f"{chosen.reason} For another, give --grader.")
    elif context.role == next(iter(context.under_test)):
        context.frontend.say(
            f"[tasks.{context.table}]: {chosen.reason} For another, give it a grader."
        )
    return chosen.grader


def _ways_to_grade_text(context: ModelContext) -> str:
    """Spell out the command that was typed, once with a judge and once with a match."""
    is_endpoint = kind_of(context.spec).is_endpoint
    judge = f"judge:{context.under_test[context.role] if is_endpoint else _USUAL_JUDGE}"
    if context.table is not None:
        return (
            f"In [tasks.{context.table}], set grader = {judge!r} and rubric = {RUBRIC!r}, "
            "or grader = 'contains'."
        )
    is_typed = sys.argv[1:2] == [getattr(context.options, "command", None)]
    typed = ["stopwise", *sys.argv[1:]] if is_typed else []
    return (
        "For a judge, which may be any model:\n"
        f"  {shlex.join([*typed, '--grader', judge, '--rubric', RUBRIC])}\n"
        f"For a text match:\n  {shlex.join([*typed, '--grader', 'contains'])}"
    )


def _builtin_grader() -> Grader:
    from stopwise import tasks

    return tasks.grade


def _grader_of_generated(items: Items | None) -> Grader | None:
    if items is None or "benchmark" not in items[0].fields:
        return None
    from stopwise import tasks

    return _builtin_grader() if all(map(tasks.is_generated, items)) else None
