"""A command's options, read from its verb's signature and docstring.

A parameter of a plain type is an option as it stands. One that takes an object has its text form
in `loaders`, with any further options that say how the object is loaded.
"""

import inspect
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from docstring_parser import numpydoc

import stopwise
from stopwise.api.options import LimitOptions, RunOptions, VerbOptions
from stopwise.cli.file_options import OutputOptions
from stopwise.cli.loaders import Loader, loader_for
from stopwise.cli.options import REQUIRED, Option, flag_of
from stopwise.data.options import Flag, PoolOptions, ScaleOptions, SequenceOptions

VERBS = (
    "estimate", "certify", "gate", "compare", "ability", "select", "discover", "generate", "hunt",
    "record", "backtest", "predict", "sensitivity",
)  # fmt: skip

# Each group follows those that it extends, since it lists their options too.
_SHARED_SECTIONS = {
    ScaleOptions: "Scores and history",
    PoolOptions: "Scores and history",
    SequenceOptions: "Running",
    LimitOptions: "Running",
    RunOptions: "Running",
    VerbOptions: "Grading",
}
_RUNNING = ("budget", "rounds", "confidence", "rng", "executor")
_AS_IN_ANOTHER_VERB = re.compile(r"As (?:in|for) `(\w+)`\.")
_ONLY_THE_COMMAND = "The command "


@dataclass(frozen=True)
class Parameter:
    """A verb's parameter, with the option that gives it and the loader of that option's text."""

    name: str
    option: Option | None
    loader: Loader | None


@cache
def options_of(verb: str) -> dict[str, Option]:
    """Return all the options of a verb's command, by name."""
    options: dict[str, Option] = {}
    for parameter in parameters_of(verb):
        if parameter.option is not None:
            options.setdefault(parameter.option.name, parameter.option)
        for group in parameter.loader.reads if parameter.loader else ():
            options |= group.declared()
    # A verb's own parameter keeps its name, as hunt's batch does beside an endpoint's.
    own = {one.name: one.option for one in parameters_of(verb) if one.option is not None}
    options |= {name: option for name, option in own.items() if option.name == name}
    return options | OutputOptions.declared()


def calls_a_model(verb: str) -> bool:
    return "run" in options_of(verb)


def help_of(verb: str) -> str:
    """Return the docstring's summary, with any paragraph that is about the command."""
    summary, *paragraphs = (inspect.getdoc(getattr(stopwise, verb)) or "").split("\n\n")
    own = [text for text in paragraphs if text.startswith(_ONLY_THE_COMMAND)]
    sentences = [summary, *(text.removeprefix(_ONLY_THE_COMMAND) for text in own)]
    return " ".join(_as_help(text[:1].upper() + text[1:], ()) for text in sentences)


@cache
def parameters_of(verb: str) -> list[Parameter]:
    """Return a verb's parameters, with the shared ones that its ``**options`` stands for."""
    function = inspect.unwrap(getattr(stopwise, verb))
    slots = inspect.signature(function).parameters
    parameters = []
    for slot in slots.values():
        if slot.kind is slot.VAR_KEYWORD:
            (group,) = get_args(_evaluated(slot.annotation, function.__module__))
            parameters += shared_parameters(group)
        else:
            text = _as_help(_description(verb, slot.name), tuple(slots))
            is_own = slot.name not in (*_RUNNING, *ScaleOptions.__annotations__)
            section = "More options" if is_own else _shared().get(slot.name, ("", "Running"))[1]
            parameters.append(_parameter(slot, function.__module__, text, section))
    return parameters


@cache
def shared_parameters(group: type) -> list[Parameter]:
    """Return the parameters that a typed dictionary of options stands for."""
    parameters = []
    for name, reference in group.__annotations__.items():
        annotation = reference.__forward_arg__
        default = False if annotation == "bool" else None
        slot = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
        )
        text, section = _shared()[name]
        parameters.append(
            _parameter(slot, reference.__forward_module__, _as_help(text, ()), section)
        )
    return parameters


def _parameter(slot: inspect.Parameter, module: str, help: str, section: str) -> Parameter:
    default = REQUIRED if slot.default is slot.empty else slot.default
    is_input = default is REQUIRED and slot.kind is not slot.KEYWORD_ONLY
    loader = loader_for(slot.name, slot.annotation, is_input=is_input)
    about = {"name": slot.name, "default": default, "help": help, "section": section}
    if loader is None:
        about |= _plain(_evaluated(slot.annotation, module), default, help)
    elif loader.flag is None:
        return Parameter(slot.name, None, loader)
    else:
        about |= loader.flag
        about["help"] = about["help"].replace("{docstring}", help)
    if about["default"] is None:
        about["kind"] |= None
    return Parameter(slot.name, Option(**about), loader)


def _plain(kind: Any, default: Any, help: str) -> dict[str, Any]:
    """Describe the option of a parameter that takes numbers, text, a choice or a list of them."""
    about: dict[str, Any] = {}
    if get_origin(kind) is Annotated:
        kind, flag = get_args(kind)
        about = {key: value for key, value in Flag._asdict(flag).items() if value is not None}
    for part in (kind, *get_args(kind)):
        if get_origin(part) is Sequence:
            repeated = tuple[get_args(part)[0], ...]  # type: ignore[misc,valid-type]
            return about | {
                "kind": repeated,
                "default": default or (),
                "help": f"{help} May be repeated.",
            }
    return about | {"kind": kind}


def _evaluated(annotation: str, module: str) -> Any:
    """Evaluate one annotation alone, since others name classes that are imported only when used."""
    holder = SimpleNamespace(__annotations__={"it": annotation})
    return get_type_hints(holder, vars(sys.modules[module]), include_extras=True)["it"]


def _description(verb: str, name: str) -> str:
    """Find what a verb says of a parameter, following such words as "As in `certify`."."""
    text = _descriptions(getattr(stopwise, verb)).get(name, "")
    if other := _AS_IN_ANOTHER_VERB.fullmatch(text):
        return _description(other[1], name)
    return text


@cache
def _shared() -> dict[str, tuple[str, str]]:
    """Return the description and the section of each option that the verbs share."""
    found: dict[str, tuple[str, str]] = {}
    for group, section in _SHARED_SECTIONS.items():
        for name in group.__annotations__:
            found.setdefault(name, (_descriptions(group).get(name, ""), section))
    return found


@cache
def _descriptions(owner: Any) -> dict[str, str]:
    """Return the first paragraph on each parameter or attribute in a NumPy docstring."""
    return {
        name.strip(): (entry.description or "").partition("\n\n")[0]
        for entry in numpydoc.parse(owner.__doc__).params
        for name in entry.arg_name.split(",")
    }


def _as_help(text: str, parameters: Sequence[str]) -> str:
    """Write a docstring's words for the shell: parameters as flags, no markup or citations."""
    text = re.sub(r" \[\d+\]_", "", " ".join(text.split()))
    text = text.replace("``", "")
    return re.sub(r"`(\w+)`", lambda m: flag_of(m[1]) if m[1] in parameters else m[1], text)
