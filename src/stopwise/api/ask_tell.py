"""The public ask/tell classes: each verb's procedure, which `run=` ties to a journal."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import wraps
from typing import Any, Self, TypeVar

from stopwise.api.kept_run import KeptRun
from stopwise.data.errors import check_path
from stopwise.data.options import Folder
from stopwise.data.outcome import Outcome
from stopwise.methods import ability, certify, discover, estimate, gate, generate, hunt, record
from stopwise.methods.compare import procedure as compare
from stopwise.methods.compare.pair import NEW, OLD
from stopwise.methods.compare.result import CompareResult
from stopwise.methods.generate.procedure import CHECKER, SOLVER, TARGET, WRITER
from stopwise.methods.lag import check_rounds_or_lag
from stopwise.methods.procedure import Draw, Procedure, R_co
from stopwise.methods.result import StopReason
from stopwise.methods.select import procedure as select
from stopwise.methods.select.result import SelectResult


class AskTell(Procedure[R_co]):
    """The members that every ask/tell class has.

    With `run`, `extend` is journaled too. Outside a ``with`` block the folder is locked only during
    `tell` and `extend`, and an object that another has overtaken asks to be made again. Only the
    class can resume the run. Once it is done, its folder serves for reports, replays, history and
    ``known``, with the model named after the folder.
    """

    # With `run=`, each member goes through this. Without it, the procedure's own are used.
    _kept: KeptRun[R_co] | None = None

    def ask(self) -> Draw | None:
        """Return the next call to make.

        Each draw is returned once. Up to `lag` draws, or a whole round, may be open at a time, and
        ``list(iter(run.ask, None))`` takes all that are ready.

        Returns
        -------
        Draw or None
            None if the next draw must wait for outcomes, or the run has ended. `done` says which.
        """
        return super().ask() if self._kept is None else self._kept.ask()

    def tell(self, draw: Draw | int, outcome: float | str | Outcome | None) -> None:
        """Report what a call gave.

        Outcomes may be told in any order. They are used in the order of the draws, so the result
        does not depend on which call finished first.

        Parameters
        ----------
        draw
            A draw that `ask` returned, or its `number`.
        outcome
            The score, or an `Outcome` that adds the response, tokens, cost or metrics. None and
            NaN count as failed calls. A role that writes, as in `Generate`, gives its text.

        Raises
        ------
        InputError
            If the draw is not awaited, or the outcome is not a score within the score range.
            Nothing is then recorded.
        """
        if self._kept is not None:
            self._kept.tell(draw, outcome)
        else:
            super().tell(draw if isinstance(draw, Draw) else self.awaited(draw), outcome)

    @property
    def done(self) -> bool:
        """Whether the run has ended, with no draw left to ask for and no outcome awaited.

        Draws that are open when the answer becomes known must still be told. The result's
        `stop_reason` says why the run ended, and after some reasons `extend` lets it go on.
        """
        return super().done if self._kept is None else self._kept.final is not None

    def extend(self, budget: int | None = None) -> None:
        """Let a run go on that has stopped without its answer.

        This lifts a stop for failing calls. It also lifts one for futility, which is a forecast
        that an answer is unlikely, and the run does not stop for that reason again.

        Parameters
        ----------
        budget
            A higher limit on the run's calls, those already made included. By default the limit
            stays as it is.

        Raises
        ------
        InputError
            If the budget is lower than the run's, or the run's promise holds only for the budget
            that it began with.
        """
        if self._kept is None:
            super().extend(budget)
        else:
            self._kept.extend(budget)

    def result(self) -> R_co:
        """Return the answer from the outcomes that have been used so far.

        It may be called at any time. A certified interval holds whenever it is read, and a
        one-look interval only at the run's planned end.

        Returns
        -------
        VerbResult
            The kind of result that the verb's function returns. Its `stop_reason` is
            ``"running"`` until the run has a reason to stop.
        """
        if self._kept is None:
            return super().result()  # type: ignore[safe-super]  # The verb's class comes next.
        return self._kept.result()

    def __enter__(self) -> Self:
        self._block = ExitStack()
        if self._kept is not None:
            self._block.enter_context(self._kept.locked())
        return self

    def __exit__(self, *error: object) -> None:
        self._block.close()

    # A finished run is not replayed, so its procedure does not know these two.

    @property
    def calls(self) -> int:
        return super().calls if self._final is None else self._final.calls

    @property
    def stop_reason(self) -> StopReason:
        return super().stop_reason if self._final is None else self._final.stop_reason

    @property
    def _final(self) -> R_co | None:
        return None if self._kept is None else self._kept.final


_ON_RUN = """\
Given a folder as `run`, the object keeps a journal there, and may be dropped at any time. One that
is made with the same inputs and folder goes on from there, and offers the open draws again. Inside
a ``with`` block, no other process can use the folder."""

A = TypeVar("A", bound=type[AskTell[Any]])


def _model_and_helpers(settings: Mapping[str, Any]) -> list[str]:
    return ["model", *(role for role in ("surrogate", "paraphraser") if settings.get(role))]


def _taking_run(
    roles: Callable[[Mapping[str, Any]], Sequence[str]] = _model_and_helpers,
) -> Callable[[A], A]:
    """Give a class the constructor and the docstring of its verb's procedure, with `run` added.

    `roles` names those who answer the draws, given the procedure's settings.
    """

    def decorate(public: A) -> A:
        _, plain = public.__bases__
        construct = vars(plain)["__init__"]

        @wraps(construct)
        def init(self: Any, *inputs: Any, run: Folder | None = None, **options: Any) -> None:
            if run is None:
                check_rounds_or_lag(options.get("rounds"), options.get("lag"))
                construct(self, *inputs, **options)
                return
            kept: KeptRun[Any] = KeptRun(check_path("run", run), plain, inputs, options, roles)
            # The session needs the plain `ask` and `tell`, so it has an object of its own. Sharing
            # that one's state keeps every other member of this one true.
            self.__dict__ = vars(kept.procedure)
            self._kept = kept

        declared = inspect.signature(construct)
        run = inspect.Parameter(
            "run", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Folder | None
        )
        parameters = sorted([*declared.parameters.values(), run], key=lambda each: each.kind)
        vars(init)["__signature__"] = declared.replace(parameters=parameters)
        public.__init__ = init  # type: ignore[method-assign]
        summary, _, details = (inspect.getdoc(plain) or "").partition("\n\n")
        public.__doc__ = "\n\n".join([summary, _ON_RUN, details]).rstrip()
        return public

    return decorate


@_taking_run()
class Estimate(AskTell[estimate.EstimateResult], estimate.Estimate):
    pass


@_taking_run()
class Certify(AskTell[certify.CertifyResult], certify.Certify):
    pass


@_taking_run()
class Gate(AskTell[gate.GateResult], gate.Gate):
    pass


@_taking_run(lambda _: (NEW, OLD))
class Compare(AskTell[CompareResult], compare.Compare):
    pass


@_taking_run(lambda settings: settings["candidates"])
class Select(AskTell[SelectResult], select.Select):
    pass


@_taking_run()
class Discover(AskTell[discover.DiscoverResult], discover.Discover):
    pass


@_taking_run(lambda _: ("model", TARGET, WRITER, SOLVER, CHECKER))
class Generate(AskTell[generate.GenerateResult], generate.Generate):
    pass


@_taking_run()
class Hunt(AskTell[hunt.HuntResult], hunt.Hunt):
    pass


@_taking_run()
class Ability(AskTell[ability.AbilityResult], ability.Ability):
    pass


@_taking_run()
class Record(AskTell[record.RecordResult], record.Record):
    pass
