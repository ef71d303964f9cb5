"""An ask/tell run that is kept in a folder, so that no process need live while its draws are out.

The user's loop takes the runner's place above the `Session`. The folder is locked only during a
step or a ``with`` block, so an object that is forgotten, as in a notebook, blocks nobody.
"""

import inspect
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from importlib.metadata import version
from numbers import Real
from pathlib import Path
from typing import Any, Generic

from stopwise.api.naming import benchmark_of, date_of
from stopwise.data.errors import InputError, StopwiseError, hearing_warnings
from stopwise.formats.journal import ASK_TELL
from stopwise.methods.lag import check_rounds_or_lag
from stopwise.methods.procedure import Draw, Procedure, R_co
from stopwise.running.same_run import check_same_kind
from stopwise.running.session import Session, open_journal
from stopwise.scorers.credentials import public_name, redacted, without_keys


class KeptRun(Generic[R_co]):
    """Begins ``kind(*inputs, **options)`` in `folder`, or goes on with the run that is there.

    Attributes
    ----------
    final
        The stored result, while the run is done.
    """

    def __init__(
        self,
        folder: Path,
        kind: type[Procedure[R_co]],
        inputs: Sequence[Any],
        options: Mapping[str, Any],
        roles: Callable[[Mapping[str, Any]], Sequence[str]],
    ) -> None:
        self._unasked: deque[Draw] = deque()
        self._is_mid_step = False
        # The program may change its working folder while the draws are out.
        with open_journal(folder.absolute()) as file, hearing_warnings(apart=True) as heard:
            self._file, began = file, file.earlier.header if file.earlier else {}
            if file.earlier:
                check_same_kind(file.earlier, kind.verb, is_ask_tell=True)
            else:  # A stored run may have begun with both.
                check_rounds_or_lag(options.get("rounds"), options.get("lag"))
            self.procedure = kind(*inputs, **_as_begun(options, began))
            about = self._about(roles(self.procedure.settings()), _plain_options(kind, options))
            self._naming = {key: began.get(key, about[key]) for key in ("model_names", "benchmark")}
            self._session = Session(self.procedure, file, about, {})
            budget = options.get("budget")
            is_new_budget = file.earlier and budget != file.earlier.first_budget
            # Only `extend` lifts a stop by failing calls, however often the run is opened.
            self.final = self._session.resume(budget if is_new_budget else None, lifts_stop=False)
            self._warnings = [*heard]
            if self.final is None:
                self._move_on()

    def ask(self) -> Draw | None:
        self._check_whole()
        self._file.check_unchanged()
        while self._unasked:
            draw = self._unasked.popleft()
            # One from before a restart may have been told without being asked for again.
            if self.procedure.is_awaited(draw.number):
                return draw
        return None

    def tell(self, draw: Draw | int, value: object) -> None:
        procedure = self.procedure
        with self.locked():
            if self.final is not None:
                raise InputError(f"{self._file.folder}: this run is done, and awaits no outcome.")
            own = procedure.awaited(draw.number if isinstance(draw, Draw) else draw)
            if isinstance(draw, Draw) and self._named(draw) != self._named(own):
                raise InputError(
                    f"{self._file.folder}: draw {own.number} of this run is {self._named(own)}, "
                    f"not {self._named(draw)}. Tell a draw to the run that asked it."
                )
            outcome = without_keys(procedure.checked(own, value))
            with self._step():
                self._session.tell([(own, outcome)])

    def extend(self, budget: int | None) -> None:
        with self.locked():
            self._session.check_extension(budget)
            with self._step():
                self._session.extend(budget)

    def result(self) -> R_co:
        if self.final is not None:
            return self.final
        result = self.procedure.result()
        warnings = map(redacted, [*result.warnings, *self._warnings, *self._session.warnings])
        return replace(
            result,
            **self._naming,
            date=date_of(result, self._file.earlier),
            warnings=tuple(dict.fromkeys(warnings)),
        )

    def locked(self) -> AbstractContextManager[None]:
        self._check_whole()
        return self._file.locked()

    @contextmanager
    def _step(self) -> Iterator[None]:
        self._is_mid_step = True  # It stays so if an interrupt parts the procedure and its journal.
        yield
        self._move_on()
        self._is_mid_step = False

    def _move_on(self) -> None:
        """Write down the new draws before they are offered, and the result once there is one."""
        self._unasked.extend(self._session.ask())
        self.final = None
        if self.procedure.done:
            result = self.result()
            self._session.store(result)
            self.final = result

    def _check_whole(self) -> None:
        if self._is_mid_step:
            raise StopwiseError(
                f"{self._file.folder}: this object's last step was cut short. Make it again with "
                "the same arguments, and it goes on from the journal."
            )

    def _named(self, draw: Draw) -> str:
        return f"the {draw.role} on {self.procedure.label(draw.item)!r}"

    def _about(self, roles: Sequence[str], options: Mapping[str, Any]) -> dict[str, Any]:
        """Give the part of the journal's header that the procedure does not know."""
        # History needs a name for the model, and the folder's is the only one that is known.
        names = {role: self._file.folder.name if role == "model" else role for role in roles}
        return {
            "stopwise": version("stopwise"),
            ASK_TELL: options,
            "scorers": {role: {"name": role, "fingerprint": ""} for role in roles},
            "model_names": names,
            "benchmark": public_name(benchmark_of(self.procedure.items)),
        }


def _plain_options(kind: type[Procedure[Any]], given: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the options that are one number, word or switch. Defaults too, as those may change."""
    defaults = {name: each.default for name, each in inspect.signature(kind).parameters.items()}
    return {name: v for name, v in (defaults | dict(given)).items() if isinstance(v, Real | str)}


def _as_begun(options: Mapping[str, Any], began: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in what was not given from the header of a stored run, if `began` is one."""
    if not began:
        return dict(options)
    # A new budget is an extension, and a generator has moved on since it gave the seed.
    given = {name: v for name, v in options.items() if v is not None and name != "budget"}
    if not isinstance(given.get("rng"), Real):
        given["rng"] = began["seed"]
    return {**began[ASK_TELL], **given}
