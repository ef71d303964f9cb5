"""The kinds of model that ``--model KIND:TEXT`` can name: how each is loaded, and what it can do.

A new kind is a `Scorer` and an entry here. Other code asks `kind_of` what a model can do, and
never compares names. ``--help`` reads this table, so each loader imports what it needs itself.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NoReturn

from stopwise.data.errors import InputError, listed
from stopwise.scorers.providers import PROVIDERS

if TYPE_CHECKING:
    from stopwise.cli.models import ModelContext
    from stopwise.scorers.base import Scorer


@dataclass(frozen=True)
class Kind:
    """One kind of model. The defaults describe a live model, such as a function.

    Attributes
    ----------
    usage
        How it is written, for the help of ``--model``.
    load
        Makes the model, still without a grader, from the text after the colon.
    graded
        Whether its replies go to a grader: "always", with one chosen from the answers by default;
        "if asked" by ``--grader``; or "never".
    is_endpoint
        Whether it is a chat model, which is sent ``--system`` and ``--prompt``.
    is_harness
        Whether it runs a harness's own task; see `stopwise.cli.harnesses`.
    is_fixed
        Whether its responses were written beforehand.
    is_recorded
        Whether its scores too were recorded, in the file that its text names.
    is_rated
        Whether people give the scores.
    takes_ids
        Whether it is given only the items' ids, and its logs give the scores.
    """

    usage: str
    load: Callable[[str, "ModelContext"], "Scorer"]
    graded: Literal["always", "if asked", "never"] = "if asked"
    is_endpoint: bool = False
    is_harness: bool = False
    is_fixed: bool = False
    is_recorded: bool = False
    is_rated: bool = False
    takes_ids: bool = False

    @property
    def sends_requests(self) -> bool:
        """Whether it reads options such as ``--temperature`` and ``--reply-tokens``."""
        return self.is_endpoint or self.is_harness

    @property
    def answers_any_text(self) -> bool:
        """Whether it can be asked a new question, and so be a judge or a writer too."""
        return not (self.is_fixed or self.is_harness or self.takes_ids)


def _replay(text: str, context: "ModelContext") -> "Scorer":
    from stopwise.cli.models import split_replay
    from stopwise.cli.spec import Spec
    from stopwise.cli.stored_judge import names_same_judge
    from stopwise.scorers.replay import Replay

    if context.items is None:
        raise InputError("replay: cannot answer new questions. Give a live model.")
    path, name = split_replay(text)
    results = context.read([path])
    replay = Replay(results, context.items, model=name)
    if len(results.models) == 1:
        replay.read_from = path.resolve()
    if isinstance(spec := context.options, Spec):
        replay.has_judge_of_run = all(names_same_judge(spec, one) for one in replay.origins)
    return replay


def _endpoint(text: str, context: "ModelContext") -> "Scorer":
    from stopwise.cli.endpoints import load_endpoint

    return load_endpoint(text, context)


def _python(text: str, context: "ModelContext") -> "Scorer":
    from stopwise.scorers.imported import Imported

    return Imported(text).as_scorer()


def _command(text: str, context: "ModelContext") -> "Scorer":
    from stopwise.scorers.command import Command
    from stopwise.scorers.connection import DEFAULT_TIMEOUT

    timeout = context.endpoint_options.timeout
    return Command(
        text, text=context.wants_text, timeout=DEFAULT_TIMEOUT if timeout is None else timeout
    )


def _batch(text: str, context: "ModelContext") -> "Scorer":
    from stopwise.scorers.batch import Batch

    return Batch(text, **context.batch_options)


def _harbor(text: str, context: "ModelContext") -> "Scorer":
    from stopwise.scorers.harbor import Harbor

    return Harbor(text, **context.batch_options)


def _without_a_task(text: str, context: "ModelContext") -> NoReturn:
    kind = context.spec.partition(":")[0]
    raise InputError(f"{kind}: works with estimate, certify, gate, compare and discover.")


def _column(name: str, context: "ModelContext") -> "Scorer":
    from stopwise.scorers.column import Column
    from stopwise.scorers.endpoint import Endpoint

    # Reading a column takes no time, so its judge sets the pace.
    grader, _, judge = (context.options.grader or "").partition(":")
    is_remote = grader == "judge" and kind_of(context.options.named(judge)[0]).is_endpoint
    return Column(name, concurrency=Endpoint.concurrency if is_remote else 1)


def _manual(column: str, context: "ModelContext") -> "Scorer":
    from stopwise.scorers.manual import Manual

    options = context.options
    other = options.named(context.under_test.get("model", ""))[0]
    other_column = other.partition(":")[2]
    if context.role == "against" and kind_of(other).is_rated and not (column and other_column):
        raise InputError(
            "Raters need each side's responses. Name the items' columns that hold them, "
            "as in --model manual:NEW --against manual:OLD."
        )
    if not column and any("response" in item.fields for item in context.items or ()):
        column = "response"
    rubric = options.text_of(options.rubric, "--rubric")
    return Manual(column, rubric=rubric)


KINDS = {
    **{name: Kind(f"{name}:NAME", _endpoint, "always", is_endpoint=True) for name in PROVIDERS},
    "replay": Kind("replay:PATH#NAME", _replay, "never", is_fixed=True, is_recorded=True),
    "python": Kind("python:MODULE:FUNCTION", _python),
    "command": Kind("command:PROGRAM ARGS", _command),
    "batch": Kind("batch[:PROGRAM {ids} {out}]", _batch, "never", takes_ids=True),
    "harbor": Kind("harbor:ARGS", _harbor, "never", takes_ids=True),
    "inspect": Kind("inspect:NAME", _without_a_task, "never", is_harness=True),
    "lm-eval": Kind("lm-eval:NAME", _without_a_task, "never", is_harness=True),
    "column": Kind("column:NAME (responses in the items)", _column, "always", is_fixed=True),
    "manual": Kind("manual[:COLUMN]", _manual, "never", is_fixed=True, is_rated=True),
}

_USAGES = ", ".join(kind.usage for kind in KINDS.values())
MODEL_HELP = f"The model: {_USAGES} or a name in --config."

_LIVE = [kind.usage.split()[0] for kind in KINDS.values() if kind.answers_any_text]
LIVE_MODELS = f"{', '.join(_LIVE[:-1])} or {_LIVE[-1]}"
"""How the kinds that answer any text are written, for a message's remedy."""


def _refuse_unknown(text: str, context: "ModelContext") -> NoReturn:
    raise InputError(
        f"--{context.role} is {context.spec!r}; it must start with one of "
        f"{listed(KINDS, most=20)}, as in openai:NAME for an endpoint, "
        "inspect:PROVIDER/NAME for an Inspect task, or replay:PATH#NAME for recorded results. "
        "A bare name needs its [models.NAME] in --config."
    )


UNKNOWN = Kind("", _refuse_unknown)


def kind_of(spec: str) -> Kind:
    """Return the kind of ``KIND`` or ``KIND:TEXT``. An `UNKNOWN` one is refused when it is loaded.

    A name from the options' ``[models]`` must be looked up first.
    """
    return KINDS.get(spec.partition(":")[0], UNKNOWN)
