"""The commands: one for each verb, and the functions of `stopwise.cli.commands`."""

from collections.abc import Callable
from functools import cache
from inspect import Parameter as Slot
from inspect import isclass, signature
from pathlib import Path
from typing import Annotated, Any, is_typeddict

from cyclopts import App, Group, Parameter
from cyclopts.help import DefaultFormatter
from rich.console import Console, ConsoleOptions

from stopwise.cli import commands
from stopwise.cli.examples import OPENINGS, Opening
from stopwise.cli.flags import GROUPS, PLAIN, main_first, slots_of, with_slots
from stopwise.cli.options import Option, Options
from stopwise.cli.signatures import VERBS, calls_a_model, help_of, options_of, shared_parameters
from stopwise.cli.spec import Spec, build_spec

_COMMANDS = {
    "Ask a model": [verb for verb in VERBS if calls_a_model(verb)],
    "Use recorded results": ["import", *(verb for verb in VERBS if not calls_a_model(verb))],
    "Work with a run": ["resume", "report", "ask", "tell"],
    "Other": ["demo", "benchmarks", "questions"],
}
_CONFIG = Parameter(
    help="A TOML file of options and named models. Flags override it.",
    metavar="FILE",
    group=GROUPS["Running"],
)


class _HelpWithExamples(DefaultFormatter):
    def __init__(self, opening: Opening) -> None:
        super().__init__()
        self._opening = opening

    def render_description(
        self, console: Console, options: ConsoleOptions, description: Any
    ) -> None:
        super().render_description(console, options, description)
        for heading, lines in self._opening.examples().items():
            # Unlike `print`, `out` leaves a long line whole, so that it can be pasted.
            console.out(heading, *(f"  {line}" for line in lines), "", sep="\n", highlight=False)


@cache
def build_app() -> App:
    app = App(
        name="stopwise",
        help="Evaluate language models with the fewest calls, and say how sure the answer is.\n\n"
        "Start with `stopwise demo`, which needs no key. `stopwise COMMAND --help` has examples.",
        help_format="markdown",
        default_parameter=PLAIN,
    )
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(_COMMANDS))
    for order, (title, names) in enumerate(_COMMANDS.items()):
        group = Group(title, sort_key=order)
        for place, name in enumerate(names):
            app.command(
                _verb(name) if name in VERBS else _command(name),
                name=name,
                group=group,
                sort_key=place,
                usage=_usage(name) if name in VERBS else None,
                help_formatter=_HelpWithExamples(OPENINGS[name]),
            )
    return app


def run_command(arguments: list[str]) -> int:
    function, bound, _ = build_app().parse_args(arguments, print_error=False, exit_on_error=False)
    return int(function(*bound.args, **bound.kwargs) or 0)


def _verb(verb: str) -> Callable[..., int]:
    options = options_of(verb).values()
    leading = [option.name for option in options if option.form == "positional"]

    def command(*positional: Any, config: Path | None = None, **given: Any) -> int:
        from stopwise.cli.job import run_spec

        given |= dict(zip(leading, positional, strict=False))
        return run_spec(build_spec(verb, given, config))

    command.__doc__ = help_of(verb)
    kind = Annotated[Path | None, _CONFIG]
    config = Slot("config", Slot.KEYWORD_ONLY, default=None, annotation=kind)
    return with_slots(command, main_first([*slots_of(options), config], OPENINGS[verb].main))


def _usage(verb: str) -> str:
    required = [option for option in options_of(verb).values() if option.is_required]
    words = [option.spelled for option in required if option.form == "positional"]
    words += [f"{option.spelled} {option.metavar}" for option in required if option.form == "flag"]
    return f"Usage: stopwise {verb} {' '.join(words)} [OPTIONS]"


def _command(name: str) -> Callable[..., int]:
    """Offer a function of `commands`, with a flag for each option of the groups that it takes."""
    function = getattr(commands, "import_" if name == "import" else name)
    own = signature(function).parameters
    groups = {key: options for key in own if (options := _options_in(own[key].annotation))}

    def command(*positional: Any, **given: Any) -> int:
        for key, options in groups.items():
            values = {o.name: given.pop(o.name) for o in options if o.name in given}
            given[key] = own[key].annotation(**values)
        return int(function(*positional, **given))

    command.__doc__ = function.__doc__
    flags = [slot for options in groups.values() for slot in slots_of(options)]
    slots = [*(own[key] for key in own if key not in groups), *flags]
    return with_slots(command, main_first(slots, OPENINGS[name].main))


def _options_in(annotation: Any) -> list[Option]:
    if is_typeddict(annotation):
        return [one.option for one in shared_parameters(annotation) if one.option]
    if isclass(annotation) and issubclass(annotation, Options):
        return list(annotation.declared().values())
    return []


def spec_of(arguments: list[str]) -> Spec:
    """Read a verb's command line, as version 1 of the journal stored it."""
    _, bound, _ = build_app().parse_args(arguments, print_error=False, exit_on_error=False)
    return build_spec(arguments[0], bound.arguments)
