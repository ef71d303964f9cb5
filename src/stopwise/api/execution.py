"""Preparing a run and carrying it out: what the one-call verbs share.

`prepare_run` loads and checks everything, and writes nothing. A dry run previews what it returns.
`PreparedRun.carry_out` opens the journal, builds the verb's procedure, which chooses the draws and
bets on their outcomes, and hands it to the runner, which pays for them.
"""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from stopwise.api.grading import no_answer_warnings, with_graders
from stopwise.api.history import history_for, with_known_and_embedder
from stopwise.api.judging import Judges, judges_of, with_judges_compared
from stopwise.api.metric import (
    check_metric_was_reported,
    every_name,
    metric_names,
    sole_names,
    with_metric,
)
from stopwise.api.naming import date_of, named_as_recorded, run_naming
from stopwise.api.quantity import (
    check_budget_for_repeats,
    names_with_reducer,
    repeats_for,
    with_attempts_counted,
    with_mean_settled,
    with_repeats,
)
from stopwise.api.result_warnings import with_warnings_so_far
from stopwise.data.errors import check_between, check_count, check_path
from stopwise.data.items import Items
from stopwise.data.metrics import SCORE
from stopwise.data.options import Folder
from stopwise.data.repeats import Repeats
from stopwise.formats.journal import Journal
from stopwise.methods.lag import check_rounds_or_lag
from stopwise.methods.procedure import Procedure, R_co, Rng
from stopwise.methods.result import VerbResult
from stopwise.methods.rounds import DEFAULT_ROUNDS
from stopwise.running.earlier_releases.settings import (
    ASKS,
    began_judging_twice,
    with_first_history,
    with_first_prompts,
)
from stopwise.running.executors import DaemonThreads, InlineExecutor, awaited
from stopwise.running.jobs import Exchange, Jobs, job_scorers
from stopwise.running.recordings import JUDGES
from stopwise.running.runner import Caps, Progress, Runner
from stopwise.running.session import Session, open_journal
from stopwise.running.verdicts import SharedVerdicts, Sharing
from stopwise.scorers.base import Score, Scorer, as_scorer
from stopwise.scorers.direction import with_direction
from stopwise.scorers.identity import closure_digest
from stopwise.scorers.metric import MetricNames
from stopwise.scorers.preflight import check_cost_cap, left_out_of_cost

R = TypeVar("R", bound=VerbResult)


@dataclass(frozen=True)
class SpecifiedRun:
    """A run folder, with the record of the specification that `stopwise resume` carries out.

    `exchange` is where the command meets the run's jobs.
    """

    folder: Path
    spec: Mapping[str, Any]
    exchange: Exchange | None = None

    def __fspath__(self) -> str:
        return str(self.folder)


@dataclass(frozen=True, kw_only=True)
class PreparedRun(Generic[R_co]):
    """A run with everything loaded and checked. No call has been made, and nothing written.

    Attributes
    ----------
    make, settings
        The procedure's constructor with its inputs, and its keywords as far as they are known
        without the journal. A stored run keeps its own budget, seed, lag and mean.
    scorers, tested
        The scorer of each role, and those of the models under test before any repeats.
    spec
        The specification that the journal keeps for ``stopwise resume``.
    naming
        The fields that name the run, in its journal and its result.
    metric
        The metrics that are taken for each task's score, if the run names any.
    asks_for_answer
        Whether the default prompts ask for a last line with the answer.
    judges, sharing
        Each live role's judges, for the journal, and what a comparison's models can share.
    notes
        Warnings about the preparation that belong in the result.
    export
        Writes the result to the file that the user asked for.
    """

    make: Callable[..., Procedure[R_co]]
    settings: dict[str, Any]
    scorers: Mapping[str, Scorer]
    tested: tuple[Scorer, ...]
    repeats: Repeats | None
    budget: int | None
    rng: Rng
    lag: int | None
    caps: Caps
    folder: Path | None
    spec: Mapping[str, Any] | None
    exchange: Exchange
    executor: Executor | None
    progress: Callable[[Progress], object] | None
    naming: Mapping[str, Any]
    metric: MetricNames | None
    asks_for_answer: bool
    judges: Mapping[str, Judges]
    sharing: Sharing | None
    notes: tuple[str, ...]
    export: Callable[[R_co], object] | None

    def procedure(self, began: Mapping[str, Any] | None = None) -> Procedure[R_co]:
        """Build the procedure of a new run, or of the stored run whose header is `began`."""
        began = began or {}
        draws_again = bool(self.tested) and _class_of(self.make).draws_again
        settings = with_mean_settled(self.settings, self.tested, began, draws_again=draws_again)
        budget = None if began.get("budget_is_default") else began.get("budget", self.budget)
        if self.repeats:
            check_budget_for_repeats(budget, self.repeats, self.tested)
            settings = settings | {"repeats": self.repeats}
        # A batch leaves no slot idle, and a rater's sheet must keep its size.
        in_batches = any(s.takes_batches or s.defers for s in self.scorers.values())
        if self.lag is None and began.get("lag_widens", not (began or in_batches)):
            settings = settings | {"lag_widens": True}
        return with_first_history(
            self.make,
            began,
            budget=budget,
            # A generator has moved on since it gave the journal's seed.
            rng=self.rng if isinstance(self.rng, int) else began.get("seed", self.rng),
            lag=began.get("lag", self.caps.concurrency) if self.lag is None else self.lag,
            **settings,
        )

    def carry_out(self) -> R_co:
        """Make the calls, or those that a stored run still lacks, and return the result."""
        deferring = job_scorers(self.scorers, self.folder, self.exchange)
        with ExitStack() as stack:
            session, earlier = self._open_session(stack)
            replayed = [scorer.read_from for scorer in self.scorers.values() if scorer.read_from]
            jobs = Jobs(session, deferring, self.folder, self.exchange, replayed)
            for scorer in self.scorers.values():
                stack.callback(_close, scorer)
            is_same_budget = earlier is None or self.budget == earlier.first_budget
            result = session.resume(None if is_same_budget else self.budget)
            if result is None:
                executor = self.executor or stack.enter_context(self._own_executor())
                # A run that began before verdicts were shared goes on so.
                sharing = self.sharing if earlier is None or JUDGES in earlier.header else None
                verdicts = SharedVerdicts(sharing, earlier)
                runner = Runner(
                    session, self.scorers, jobs, verdicts, executor, self.caps, self.progress
                )
                result = self._completed(runner.run(), session, earlier)
                result = replace(result, model_names=jobs.model_names(result.model_names))
                result = named_as_recorded(result, self.scorers)
                session.store(with_warnings_so_far(result))
            else:
                jobs.read_told()  # Nothing is open, but a file may contradict what was told.
                result = named_as_recorded(result, self.scorers)
        check_metric_was_reported(result)
        if self.export is not None:
            self.export(result)
        return result

    def _open_session(self, stack: ExitStack) -> tuple[Session[R_co], Journal | None]:
        """Tie the procedure to its journal, if it has one. Also return what that held before."""
        if self.folder is None:
            return Session(self.procedure(), None, {}, self.scorers), None
        file = stack.enter_context(open_journal(self.folder))
        about = self._about()
        file.restart_if_unused(about["scorers"])
        procedure = self.procedure(file.earlier.header if file.earlier else None)
        return Session(procedure, file, about, self.scorers), file.earlier

    def _about(self) -> dict[str, Any]:
        """Give the part of the journal's header that the procedure does not know."""
        about = {
            "stopwise": version("stopwise"),
            "scorers": {
                role: {"name": s.name, "fingerprint": s.fingerprint, "closure": closure_digest(s)}
                for role, s in self.scorers.items()
            },
            "spec": self.spec,
            **self.naming,
            "budget_is_default": self.budget is None,
        }
        about["metric"] = self.metric
        about[JUDGES] = self.judges
        if self.asks_for_answer:
            about[ASKS] = True
        return about

    def _own_executor(self) -> Executor:
        concurrency = self.caps.concurrency
        # Neither a harness's batch nor a rater's sheet has steps that threads would speed up.
        is_serial = (s.takes_batches or (s.defers and s.is_fixed) for s in self.scorers.values())
        if concurrency == 1 or all(is_serial):
            return InlineExecutor()
        return DaemonThreads(concurrency)

    def _completed(self, result: R, session: Session[R], earlier: Journal | None) -> R:
        """Add to a procedure's result what only the run knows: names, scorers and the date."""
        procedure, began = session.procedure, earlier.header if earlier else {}
        result = with_attempts_counted(result, self.repeats, procedure.items)
        digests = {role: scorer.fingerprint for role, scorer in self.scorers.items()}
        notes = (*self.notes, *no_answer_warnings(result), *procedure.attempts.warnings())
        if result.at_list_prices:
            notes += tuple(left_out_of_cost(self.scorers.values()))
        return replace(
            result,
            # A run keeps the names that it began with, which history knows it by.
            **{key: began.get(key, value) for key, value in self.naming.items()},
            date=date_of(result, earlier),
            metric=result.metric or sole_names(self.metric),
            fingerprints={**result.fingerprints, **digests},
            warnings=(*result.warnings, *notes, *session.warnings),
        )


def prepare_run(
    make: Callable[..., Procedure[R_co]],
    scores: Mapping[str, Score | None],
    *inputs: Any,
    budget: int | None,
    rng: Rng,
    lag: int | None = None,
    concurrency: int | None = None,
    run: Folder | None = None,
    executor: Executor | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    timeout: float | None = None,
    progress: Callable[[Progress], object] | None = None,
    metric: Any = None,
    repeats: int | None = None,
    reduce: str | None = None,
    name: str | Mapping[str, str] | None = None,
    benchmark: str | None = None,
    step: int | None = None,
    export: Callable[[R_co], object] | None = None,
    **settings: Any,
) -> PreparedRun[R_co]:
    """Load and check all that ``make(*inputs, budget=, rng=, lag=, **settings)`` needs to run.

    `scores` names a scorer for each role. A `history` setting may be anything that
    `read_results` takes, and a `known` one a run folder.
    """
    scorers = {
        role: as_scorer(score, role)  # type: ignore[arg-type]
        for role, score in scores.items()
        if score is not None or role == "model"
    }
    naming = run_naming(scorers, inputs[0], name, benchmark, step, settings.get("candidates", ()))
    caps = _caps(scorers, concurrency, max_tokens, max_cost, timeout)
    folder = None if run is None else check_path("run", run)

    # A list of items is graded and may be repeated. A search through a space sees to its own.
    questions = inputs[0]
    tested_roles: list[str] = []
    measured_roles = list(scorers)
    notes: list[str] = []
    if isinstance(questions, Items):
        kind = _class_of(make)
        scoring = {role: scorer for role, scorer in scorers.items() if kind.is_scored(role)}
        graded, notes = with_graders(scoring, questions, folder)
        scorers |= graded
        tested_roles = [role for role in scorers if kind.is_tested(role)]
        measured_roles = [role for role in scorers if kind.is_measured(role)]
    scorers, asks_for_answer = with_first_prompts(scorers, folder, settings.get("known"))

    if metrics := metric_names(metric, questions, scorers.values(), folder):
        measured = {role: scorers[role] for role in measured_roles}
        scorers |= with_metric(measured, metrics, settings, folder)
    if "history" in settings:
        wanted = every_name(metrics) if metrics else (SCORE,)
        settings["history"] = history_for(settings["history"], questions, scorers.values(), wanted)
    settings = _with_rounds(with_direction(settings, scorers.values()), scorers.values(), lag)

    tested = {role: scorers[role] for role in tested_roles}
    repeated = repeats_for(tested.values(), questions, repeats, reduce, folder)
    scorers |= with_repeats(tested, repeated, settings)
    naming["model_names"] = names_with_reducer(naming["model_names"], tested, repeated)
    if (repeated or metrics) and (roles := settings.get("recorded")):  # Their scores have changed.
        settings["recorded"] = {r: list(map(scorers[r].recorded, questions)) for r in roles}

    live = {role: scorers[role] for role in measured_roles if not scorers[role].is_recorded}
    is_listed = isinstance(questions, Items)
    judges = {role: judges_of(scorer, questions) for role, scorer in live.items() if is_listed}
    sharing = None
    # The verbs that take recorded sides are those that compare models on one order of items.
    if "recorded" in settings and not began_judging_twice(folder):
        settings, sharing = with_judges_compared(
            scorers, questions, settings, metrics, is_repeated=repeated is not None
        )

    return PreparedRun(
        make=partial(make, *inputs),
        settings=with_known_and_embedder(settings, scorers),
        scorers=scorers,
        tested=tuple(tested.values()),
        repeats=repeated,
        budget=budget,
        rng=rng,
        lag=lag,
        caps=caps,
        folder=folder,
        spec=run.spec if isinstance(run, SpecifiedRun) else None,
        exchange=(run.exchange if isinstance(run, SpecifiedRun) else None) or Exchange(),
        executor=executor,
        progress=progress,
        naming=naming,
        metric=metrics,
        asks_for_answer=asks_for_answer,
        judges=judges,
        sharing=sharing,
        notes=tuple(notes),
        export=export,
    )


def _with_rounds(
    settings: dict[str, Any], scorers: Iterable[Scorer], lag: int | None
) -> dict[str, Any]:
    """Give a verb that can go in rounds the default number, if a model runs as a batch."""
    if "rounds" not in settings:
        return settings
    rounds = settings["rounds"]
    check_rounds_or_lag(rounds, lag)
    is_batch = any(part.takes_rounds for scorer in scorers for part in scorer.all_parts())
    if rounds is None and lag is None and is_batch:
        rounds = DEFAULT_ROUNDS
    return settings | {"rounds": rounds}


def _class_of(make: Callable[..., Procedure[Any]]) -> type[Procedure[Any]]:
    """Return the class that `make` is, or is a partial of."""
    return cast("type[Procedure[Any]]", make.func if isinstance(make, partial) else make)


def _caps(
    scorers: Mapping[str, Scorer],
    concurrency: int | None,
    max_tokens: int | None,
    max_cost: float | None,
    timeout: float | None,
) -> Caps:
    # Unless the user says so, a bare function is not called twice at once, whatever is beside it.
    by_role = {
        role: scorer.concurrency if concurrency is None else check_count("concurrency", concurrency)
        for role, scorer in scorers.items()
    }
    caps = Caps(
        concurrency=max(by_role.values()),
        by_role=by_role,
        max_tokens=None if max_tokens is None else check_count("max_tokens", max_tokens),
        max_cost=None if max_cost is None else check_between("max_cost", max_cost, 0),
        timeout=None if timeout is None else check_between("timeout", timeout, 0),
    )
    if max_cost is not None:
        check_cost_cap(scorers.values())
    return caps


def _close(scorer: Scorer) -> None:
    awaited(scorer.close())
