"""Options as the flags of a command line, or as the flags that follow a model's name."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, reduce
from inspect import Parameter as Slot
from inspect import Signature
from operator import or_
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, get_args, get_origin

from cyclopts import App, CycloptsError, Group, Parameter

from stopwise.cli.model_options import EndpointOptions
from stopwise.cli.options import Option, flag_of
from stopwise.data.errors import InputError, listed

MAIN = "Main options"
_SECTIONS = {
    MAIN: "",
    "More options": "",
    "Model": "",
    "Endpoints": (
        "For one model alone, quote flags after its name: `'openai:NAME --base-url URL'`."
    ),
    "Grading": "",
    "Inspect and lm-eval": (
        "For one model alone, quote its arguments after its name: `'lm-eval:hf pretrained=NAME'`."
    ),
    "Running": "",
    "Scores and history": "",
    "Embeddings": "",
    "Reading files": "",
    "Output": "",
}
GROUPS = {
    title: Group(title, help=help, sort_key=place)
    for place, (title, help) in enumerate(_SECTIONS.items())
}
PLAIN = Parameter(negative=(), json_dict=False, json_list=False, group=GROUPS["More options"])

# What the help calls a value whose option gives it no word: by the option's name, or by its type.
_METAVARS: dict[Any, str] = {
    "failure_score": "SCORE",
    "generator": "FUNCTION",
    "items": "FILE",
    "score_range": "LOW HIGH",
    int: "N",
    str: "NAME",
    Path: "PATH",
}


def slots_of(options: Iterable[Option]) -> Iterator[Slot]:
    """Yield a parameter for each option. None is required, since a file may give it instead."""
    for option in options:
        if option.form == "file":
            continue
        kind, default, help = _without_tables(option.kind), option.default, option.help
        if option.is_required:
            kind, default, help = kind | None, None, f"{help} [required]"
        is_positional = option.form == "positional"
        flag = Parameter(
            help=help,
            metavar=None if is_positional else option.metavar or _metavar(option.name, kind),
            group=GROUPS[option.section],
            show_default=not (default is False or default in (None, ())),
            consume_multiple=None if is_positional else False,
            allow_leading_hyphen=option.name in ("score_range", "threshold"),
            negative=flag_of(f"no_{option.name}") if default is True else (),
        )
        yield Slot(
            option.name,
            Slot.POSITIONAL_ONLY if is_positional else Slot.KEYWORD_ONLY,
            default=default,
            annotation=Annotated[kind, flag],
        )


def main_first(slots: Iterable[Slot], main: str) -> list[Slot]:
    """Move the parameters that `main` names to the top of the help, in its order."""
    others = {slot.name: slot for slot in slots}
    first = [others.pop(name) for name in main.split()]
    at_top = Parameter(group=GROUPS[MAIN])
    moved = [slot.replace(annotation=Annotated[slot.annotation, at_top]) for slot in first]
    return [*moved, *others.values()]


def with_slots(function: Callable[..., Any], slots: list[Slot]) -> Callable[..., Any]:
    """Show the parser these parameters in place of a function's own. It passes what was typed."""
    slots = sorted(slots, key=lambda slot: slot.kind)
    function.__signature__ = Signature(slots)  # type: ignore[attr-defined]
    function.__annotations__ = {slot.name: slot.annotation for slot in slots}
    return function


def own_options(label: str, words: list[str]) -> EndpointOptions:
    """Parse the flags that follow a model's name. `label` names the model in messages."""
    if not words:
        return EndpointOptions()
    try:
        _, bound, _ = _endpoint_parser().parse_args(words, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        names = listed(map(flag_of, EndpointOptions.names()), most=20)
        raise InputError(f"{label}: {error} After the name may come {names}.") from None
    return EndpointOptions(**bound.arguments)


@cache
def _endpoint_parser() -> App:
    take = with_slots(lambda **_: None, list(slots_of(EndpointOptions.declared().values())))
    return App(default_command=take, default_parameter=PLAIN, help_flags=(), version_flags=())


def _metavar(name: str, kind: Any) -> str | None:
    if name in _METAVARS:
        return _METAVARS[name]
    return _metavar(name, get_args(kind)[0]) if get_args(kind) else _METAVARS.get(kind)


def _without_tables(kind: Any) -> Any:
    if not isinstance(kind, UnionType):
        return kind
    return reduce(or_, (part for part in get_args(kind) if get_origin(part) is not dict))
