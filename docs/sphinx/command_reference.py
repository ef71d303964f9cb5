"""Directives that write the reference of commands from the command line's own parser."""

import re
from collections import Counter, defaultdict
from functools import cache
from typing import NamedTuple, get_args

from docstring_parser import numpydoc
from sphinx.util.docutils import SphinxDirective

from stopwise.cli.app import build_app
from stopwise.cli.examples import OPENINGS
from stopwise.cli.flags import GROUPS, MAIN, PLAIN
from stopwise.cli.signatures import VERBS, calls_a_model

_SHARED_BY = 5
"""A flag that means the same in so many verbs is written once."""
_COLUMNS = 78
_ASKING = frozenset(verb for verb in VERBS if calls_a_model(verb))
_GENERAL = (MAIN, "More options")


class Flag(NamedTuple):
    name: str
    term: str
    meaning: str

    def entry(self, note=""):
        return f"{self.term}\n: {self.meaning} {note}\n"


@cache
def _flags(command):
    """Return each flag and argument of a command, with its section of the help."""
    arguments = build_app()[command].assemble_argument_collection(
        default_parameter=PLAIN, parse_docstring=True
    )
    return {
        _flag(argument): argument.parameter.group[0].name for argument in arguments if argument.show
    }


def _flag(argument):
    about, default = argument.parameter, argument.field_info.default
    words = [*argument.names]
    if argument.name.startswith("-") and bool not in (argument.hint, *get_args(argument.hint)):
        words = [f"{argument.name} {'|'.join(argument.get_choices() or ()) or about.metavar}"]
    meaning = " ".join(about.help.replace(" [required]", " Required.").split())
    if argument.show_default and default not in (None, (), "default", argument.field_info.empty):
        values = default if isinstance(default, tuple) else [default]
        meaning += f" Default: {', '.join(map(str, values))}."
    return Flag(argument.name, ", ".join(f"`{word}`" for word in words), meaning)


@cache
def _shared():
    """Return the verbs that take each shared flag."""
    takers = defaultdict(set)
    for verb in VERBS:
        for flag in _flags(verb):
            takers[flag].add(verb)
    return {flag: frozenset(verbs) for flag, verbs in takers.items() if len(verbs) >= _SHARED_BY}


def _section_of(flag):
    sections = {_flags(verb)[flag] for verb in _shared()[flag]} - set(_GENERAL)
    return min(sections, default="The question")


def _listed(names):
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def _named(verbs):
    """Name a set of verbs briefly."""
    without = [verb for verb in VERBS if verb in _ASKING - verbs]
    beside = [verb for verb in VERBS if verb in verbs - _ASKING]
    if len(verbs) == len(VERBS):
        return "every verb"
    if len(without) > 2:
        return _listed(verb for verb in VERBS if verb in verbs)
    return "".join(
        [
            "the verbs that ask a model",
            f" except {_listed(without)}" if without else "",
            f"; also for {_listed(beside)}" if beside else "",
        ]
    )


def _wrapped(command):
    """Continue a long command on further lines, each of which starts with a flag."""
    lines = []
    for part in re.split(r" (?=--)", command):
        if lines and len(lines[-1]) + len(part) < _COLUMNS:
            lines[-1] += f" {part}"
        else:
            lines.append(part)
    return " \\\n    ".join(lines)


class _Markdown(SphinxDirective):
    """A directive that stands for the blocks of Markdown that it yields."""

    def run(self):
        return self.parse_text_to_nodes("\n\n".join(self.blocks()), allow_section_headings=True)


class Command(_Markdown):
    required_arguments = 1

    def blocks(self):
        (name,) = self.arguments
        command = build_app()[name]
        about = numpydoc.parse(command.help)
        yield from filter(None, [about.short_description, about.long_description])
        for heading, lines in OPENINGS[name].examples().items():
            yield "\n".join([heading, "```sh", *map(_wrapped, lines), "```"])
        shared = [flag for flag in _flags(name) if name in _shared().get(flag, ())]
        if main := [flag.name for flag in shared if _flags(name)[flag] == MAIN]:
            yield f"Of the [shared flags](#shared-flags), the main ones are {_listed(main)}."
            yield "Its own flags are:"
        yield from (flag.entry() for flag in _flags(name) if flag not in shared)


class SharedFlags(_Markdown):
    def blocks(self):
        for section in ("The question", *GROUPS):
            flags = {
                flag: verbs for flag, verbs in _shared().items() if _section_of(flag) == section
            }
            if not flags:
                continue
            ((usual, _),) = Counter(flags.values()).most_common(1)
            yield f"### {section}"
            yield f"For {_named(usual)}. {GROUPS[section].help if section in GROUPS else ''}"
            for flag, verbs in flags.items():
                yield flag.entry("" if verbs == usual else f"*For {_named(verbs)}.*")


def setup(app):
    app.add_directive("stopwise-command", Command)
    app.add_directive("stopwise-shared-flags", SharedFlags)
