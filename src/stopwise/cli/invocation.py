"""A parsed command line, whose flags can be changed before it runs."""

from collections.abc import Callable, Sequence
from contextlib import chdir
from dataclasses import dataclass, replace
from inspect import BoundArguments
from pathlib import Path
from typing import Any

from stopwise.cli.app import build_app
from stopwise.cli.flags import RunFlags
from stopwise.cli.read_flags import ReadFlags
from stopwise.data.errors import InputError


@dataclass(frozen=True)
class Invocation:
    function: Callable[..., Any]
    bound: BoundArguments

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "Invocation":
        function, bound, _ = build_app().parse_args(
            list(arguments), print_error=False, exit_on_error=False
        )
        bound.apply_defaults()
        invocation = cls(function, bound)
        invocation.change(RunFlags, arguments=tuple(arguments))
        return invocation

    def change(self, group: type, **changes: Any) -> None:
        """Change flags in the argument that holds this group of them."""
        for name, value in self.bound.arguments.items():
            if isinstance(value, group):
                self.bound.arguments[name] = replace(value, **changes)  # type: ignore[type-var]

    def run(self) -> int:
        for flags in list(self.bound.arguments.values()):
            if isinstance(flags, RunFlags):
                self.change(ReadFlags, own_run=flags.run)
        return int(self.function(*self.bound.args, **self.bound.kwargs) or 0)


def rerun(folder: Path, changes: dict[type, dict[str, Any]]) -> int:
    """Repeat the command that started a run, from where it was typed, with some flags changed.

    Paths among the `changes` must be absolute.
    """
    from stopwise.formats.journal import read_journal

    journal = read_journal(folder)
    command, folder = journal.header["command"], journal.path.parent.resolve()
    if command is None:
        raise InputError(
            f"{folder}: this run was started from Python. Call {journal.header['verb']} again "
            "with the same arguments and this folder as run."
        )
    directory = (folder / command["directory"]).resolve()
    if not directory.is_dir():
        raise InputError(
            f"{folder}: the run was started in {directory}, which is gone. Repeat the original "
            "command where its files are now, with --run and this folder."
        )
    # Messages name the folder as the user typed it, where that still leads to it.
    typed = journal.path.parent if directory == Path.cwd() else folder
    with chdir(directory):
        invocation = Invocation.parse(command["arguments"])
        invocation.change(RunFlags, run=typed)
        for group, flags in changes.items():
            invocation.change(group, **flags)
        return invocation.run()
