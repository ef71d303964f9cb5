"""The interface of a scorer, and the steps in which it makes a call."""

import asyncio
import functools
import inspect
import secrets
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from stopwise.data.errors import InputError, StopwiseError
from stopwise.data.fingerprint import fingerprint
from stopwise.data.outcome import Outcome
from stopwise.data.repeats import Reducer, Repeats
from stopwise.data.results import Origin
from stopwise.data.scale import Scale
from stopwise.formats.model_names import UNNAMED
from stopwise.methods.procedure import Draw
from stopwise.scorers.faults import failure_from
from stopwise.scorers.identity import bound_names
from stopwise.scorers.quotes import Quote, quote

# A call as a series of steps, so that each paid reply can be kept before the next step uses it.
#
# A scorer's ``steps(item)`` is a generator. It yields a `Step`, is sent that step's reply, and
# returns the outcome, which totals the tokens and cost of the replies. The runner carries each step
# on the executor, and sends a resumed call the replies that the journal holds. So the code between
# two steps must be quick, make no call, and depend only on the item and the replies.

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Step:
    """One piece of work: ``worker(*arguments)``, which may be async.

    Attributes
    ----------
    stage
        A name that no other step of the call has. The journal keeps the reply under it.
    timed
        Whether the run's time-out applies, since the worker has none of its own.
    is_coin
        Whether it only tosses a coin, which a run does itself from its seed.
    is_deferred
        Whether it waits to go out with others, as one job; see `stopwise.scorers.jobs`.
    """

    stage: str
    worker: Callable[..., Any]
    arguments: tuple[Any, ...]
    timed: bool = True
    is_coin: bool = False
    is_deferred: bool = False


Steps = Generator[Step, Any, T]


def coin(stage: str) -> Steps[bool]:
    """Toss a fair coin, afresh for each draw and stage, and alike when the run is resumed."""
    return bool((yield Step(stage, secrets.randbits, (1,), is_coin=True)))


def within(part: str, steps: Steps[T]) -> Steps[T]:
    """Take `steps` as one part of a call, such as a repeat, with stages named ``part/stage``."""
    try:
        step = next(steps)
        while True:
            try:
                reply = yield replace(step, stage=f"{part}/{step.stage}")
            except StopwiseError as error:
                step = steps.throw(error)
            else:
                step = steps.send(reply)
    except StopIteration as end:
        value: T = end.value
        return value


def performed(steps: Steps[T]) -> T | Awaitable[T]:
    """Take the steps here and now, outside a run. The result is awaitable if any step is.

    The model's own error is raised. That of a later step fails the call, and keeps the response.
    """
    value: T | Awaitable[T] = _from(steps, None)
    return value


def _from(steps: Steps[Any], reply: object) -> Any:
    while True:
        try:
            step = steps.throw(reply) if isinstance(reply, Exception) else steps.send(reply)
        except StopIteration as end:
            return end.value
        try:
            reply = step.worker(*step.arguments)
        except Exception as error:
            reply = _failed(step, error)
        if inspect.isawaitable(reply):
            return _later(steps, step, reply)


async def _later(steps: Steps[Any], step: Step, pending: Awaitable[object]) -> Any:
    try:
        reply = await pending
    except Exception as error:
        reply = _failed(step, error)
    # The next step may block, as a judge's request does, and the loop serves every call.
    rest = await asyncio.to_thread(_from, steps, reply)
    return await rest if inspect.isawaitable(rest) else rest


def _failed(step: Step, error: Exception) -> object:
    return (
        error if isinstance(error, StopwiseError) or step.stage == "model" else failure_from(error)
    )


# What the rest of stopwise expects of a scorer.

Reply = float | str | Outcome | None

_JOBS = {
    **dict.fromkeys(("writer", "solver", "paraphraser"), "answers an item's text with text"),
    "checker": "says whether an item's answer is right",
    "grader": "scores an item and a response, such as stopwise.scorers.number",
}


class Scorer(ABC):
    """A source of scores, which describes itself so that no other code asks for its class.

    A new one sets `name` and `fingerprint` and defines ``__call__``. Everything else has the
    default of a live model that is asked one item at a time. Raising `StopwiseError` stops the
    run; other errors fail one call. A scorer that is made of others is a `Wrapper`.

    Attributes
    ----------
    name
        The model's name in journals. Results and history have it as `shown_name` gives it.
    is_named
        False if that name is only of code that may serve many models, as a partial's is.
    fingerprint
        A digest of everything that could change a score. Never made from a key.
    concurrency
        How many calls to keep open when the user does not say.
    parts
        The scorers that it wraps: none for a model, and several only for a suite.
    gives_text
        Whether it answers with text, and so still needs a grader.
    has_default_prompt
        Whether it words an item itself, so that `Graded` may add an instruction on how to answer.
    grader
        What grades its responses, if it does that itself; see `for_item`.
    takes_batches
        Whether `score_batch` is handed all its open draws at once, on the caller's thread.
    takes_rounds
        Whether its calls go out as one long job, so that a run has a few rounds by default.
    asks_ids_once
        Whether such a job can hold an item only once, as a harness's list of ids does. By default
        a run then draws no item twice.
    needs_timeout
        Whether the run must time its calls, since it has no limit of its own.
    is_fixed
        Whether it scores responses that were written beforehand, and so cannot be rerun.
    is_recorded
        Whether the scores too were recorded, so that `recorded` gives them for free.
    read_from
        The file or folder that the command read those scores from, if it holds no other model's.
    origins, has_judge_of_run
        The stopwise runs that recorded those scores, and whether their commands named the judge
        that this one does. That matters for a run whose journal does not name its judge.
    lower_is_better
        Whether its task or log says that its scores are losses.
    why_no_mean
        Why its task's own figure is no mean of its scores, with the remedy.
    prices, temperature
        What a million input and a million output tokens cost, and how the model samples. These
        two and the next two are set on the model itself, which `all_parts` finds.
    why_copies
        Why a live model would give the same reply again, with the remedy. It follows the name.
    response_column
        The column of the items that holds the responses.
    metric_names
        The metrics that its calls report, if that is known before any is made.
    """

    name: str
    is_named: bool = True
    fingerprint: str
    concurrency: int = 1
    parts: tuple["Scorer", ...] = ()
    gives_text: bool = False
    has_default_prompt: bool = False
    grader: Callable[[Any, str], Any] | None = None
    takes_batches: bool = False
    takes_rounds: bool = False
    asks_ids_once: bool = False
    needs_timeout: bool = False
    is_fixed: bool = False
    is_recorded: bool = False
    read_from: Path | None = None
    origins: tuple[Origin, ...] = ()
    has_judge_of_run: bool = False
    lower_is_better: bool = False
    why_no_mean: str | None = None
    prices: tuple[float, float] | None = None
    temperature: float | None = None
    why_copies: str | None = None
    response_column: str | None = None
    metric_names: tuple[str, ...] | None = None

    # Making calls.

    @abstractmethod
    def __call__(self, item: Any) -> Reply | Awaitable[Reply]: ...

    def steps(self, item: Any, stage: str = "model") -> Steps[Reply]:
        """Score an item in steps; see `Step`. `stage` names the first."""
        reply: Reply = yield Step(stage, self, (item,), timed=self.needs_timeout)
        return reply

    def score_batch(self, draws: Sequence[Draw]) -> Iterator[tuple[Draw, Reply]]:
        """If it `takes_batches`, yield outcomes as they come. A draw left out stays open."""
        raise NotImplementedError

    def without_retries(self) -> "Scorer":
        """Return a scorer like this one that sends a single request for each call."""
        return self

    def stop_retrying(self) -> None:  # noqa: B027 - optional hook
        """Let the calls in flight finish their request, but send no other. It must not block."""

    def close(self) -> Awaitable[None] | None:  # noqa: B027 - optional hook
        """Free what a run used. The scorer must still work in a later run."""

    # Before the first call: checks, prices, and what a dry run shows.

    def all_parts(self) -> Iterator["Scorer"]:
        """Yield this scorer and all that it wraps, down to the models. A judge is no part."""
        yield self
        for part in self.parts:
            yield from part.all_parts()

    @property
    def defers(self) -> bool:
        """Whether its calls go out as jobs; see `stopwise.scorers.jobs`."""
        return any(part.defers for part in self.parts)

    def check_items(self, items: Sequence[Any]) -> None:  # noqa: B027 - optional hook
        """Raise `InputError` for an item that could not be asked or graded."""

    def unpriced(self) -> list[str]:
        """Name the models, judges included, whose calls will not report what they cost."""
        return []

    def quotes(self, items: Sequence[Any]) -> list[Quote]:
        """Quote the model, and then any judge, for the mean call on some items."""
        lengths = [len(getattr(item, "text", None) or "") for item in items]
        return [quote(shown_name(self), self.prices, lengths)]

    def request(self, item: Any) -> dict[str, Any] | None:
        """Return what would be sent for an item, without a key, or None if it is the item."""
        return None

    def for_item(self, item: Any) -> tuple["Scorer", Any]:
        """Return the scorer whose `request` and `grader` serve an item, and what it is asked."""
        return self, item

    def shares_of(self, items: Sequence[Any]) -> list[tuple["Scorer", list[Any]]]:
        """Group items by the scorer that serves them. Only a suite gives several groups."""
        return [(self, list(items))]

    def reading_metric(self, names: Sequence[str]) -> "Scorer | None":
        """If its scores come from files or a task, return a scorer that takes the first of `names`.

        Otherwise return None, and the metric is taken from its outcomes.
        """
        return None

    # Repeats.

    def epochs(self, task: str) -> int:
        """Return how many attempts at an item its task asks for, or 0 if it does not say."""
        return 0

    def reducer(self, task: str, attempts: int) -> Reducer:
        """Return how a task that has `epochs` reduces this many attempts."""
        return Reducer(attempts=attempts)

    def recorded(self, item: Any) -> Outcome | None:
        """Return an item's recorded outcome, which may be a failure, or None if it has none."""
        return None

    def reduced_by(self, repeats: Repeats, scale: Scale) -> "Scorer":
        """If it `is_recorded`, return a scorer that takes an item's rows as its attempts."""
        raise NotImplementedError

    # Stored runs, which keep the prompts and graders that they began with.

    def without_asking(self) -> "Scorer":
        """Return this scorer with the prompts of the runs that did not ask for a last line."""
        return self

    def as_released(self) -> "Scorer":
        """Return this scorer without the checks of its grader that version 1 did not make."""
        return self

    def released_fingerprints(self) -> set[str]:
        """Return what a version 1 journal may hold for it, if its grader has changed since."""
        return set()


class StagedScorer(Scorer):
    """A scorer that is defined by its `steps`."""

    @abstractmethod
    def steps(self, item: Any, stage: str = "model") -> Steps[Reply]: ...

    def __call__(self, item: Any) -> Any:
        return performed(self.steps(item))


class Wrapper(StagedScorer):
    """A scorer around another, which is described as that one is unless it says otherwise."""

    def __init__(self, scorer: Scorer) -> None:
        self.parts = (scorer,)
        self.name, self.fingerprint = scorer.name, scorer.fingerprint
        self.concurrency, self.is_fixed = scorer.concurrency, scorer.is_fixed
        self.lower_is_better, self.why_no_mean = scorer.lower_is_better, scorer.why_no_mean

    @property
    def scorer(self) -> Scorer:
        """The one part."""
        return self.parts[0]

    def close(self) -> Awaitable[None] | None:
        return self.scorer.close()

    def check_items(self, items: Sequence[Any]) -> None:
        self.scorer.check_items(items)

    def unpriced(self) -> list[str]:
        return self.scorer.unpriced()

    def quotes(self, items: Sequence[Any]) -> list[Quote]:
        return self.scorer.quotes(items)

    def request(self, item: Any) -> dict[str, Any] | None:
        return self.scorer.request(item)

    def epochs(self, task: str) -> int:
        return self.scorer.epochs(task)

    def reducer(self, task: str, attempts: int) -> Reducer:
        return self.scorer.reducer(task, attempts)


class BatchScorer(Scorer):
    """A scorer that is handed all its open draws at once, on the caller's thread."""

    takes_batches = True

    @abstractmethod
    def score_batch(self, draws: Sequence[Draw]) -> Iterator[tuple[Draw, Reply]]:
        """Yield outcomes as they become known. A draw that is left out stays open."""

    def __call__(self, item: Any) -> Reply:
        return next((reply for _, reply in self.score_batch([Draw(item, number=0)])), None)


Score = Callable[[Any], Reply | Awaitable[Reply]]


class FunctionScorer(Scorer):
    """The user's plain or async function.

    It is known by its name and the strings and paths bound to it, such as a model's. A journal
    also checks what it closes over; see `stopwise.scorers.identity`.
    """

    needs_timeout = True

    def __init__(self, function: Score, name: str | None = None) -> None:
        self.function = function
        target: Any = function
        while isinstance(target, functools.partial):
            target = target.func
        self.name = name or getattr(target, "__qualname__", type(target).__qualname__)
        self.is_named = bool(name) or (inspect.isfunction(function) and "<" not in self.name)
        module = None if name else getattr(target, "__module__", None)
        self.fingerprint = fingerprint(module, self.name, bound_names(function, Scorer))
        if hasattr(function, "cache_info"):  # As `functools.cache` and its kin have.
            self.why_copies = "is cached, and would give the same reply each time. Remove the cache"

    def __call__(self, item: Any) -> Reply | Awaitable[Reply]:
        return self.function(item)


def shown_name(scorer: Scorer, key: str | None = None) -> str:
    """Name a scorer for people. One without a name of its own goes by its `key`, if it has one.

    `Scorer.name` cannot serve, since stored runs are recognised by it.
    """
    if key and any(not part.is_named and part.name == scorer.name for part in scorer.all_parts()):
        return key
    own = scorer.name.rpartition("<locals>.")[2]
    _, is_lambda, settings = own.partition("<lambda>")
    return UNNAMED + settings if is_lambda else own


def as_scorer(score: Score, role: str = "model") -> Scorer:
    if isinstance(score, Scorer):
        return score
    if not callable(score):
        job = _JOBS.get(role, "scores an item")
        raise InputError(f"The {role} is {score!r:.60}. Give a function that {job}.")
    return FunctionScorer(score)
