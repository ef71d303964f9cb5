"""What autodoc lacks for the Python reference: keywords behind ``**options``, fields, and links."""

import dataclasses
import inspect
import pkgutil
import re
import typing
from functools import cache
from importlib import import_module
from textwrap import indent
from types import ModuleType

from docstring_parser import numpydoc
from sphinx.util.docutils import SphinxDirective

import stopwise
from stopwise import methods
from stopwise.api import options
from stopwise.api.backtest.result import BacktestResult
from stopwise.formats import proeval
from stopwise.formats.logs import READERS
from stopwise.report.runs import Overview

_OPTION_GROUPS = ("VerbOptions", "RunOptions", "PoolOptions")
_ATTRIBUTES = re.compile(r"^Attributes\n-+\n(?:(?!\w[\w ]*\n-{3}).*\n?)*", re.MULTILINE)


@cache
def _public():
    """Return each public object, by the name that users import it by."""
    found = {}
    for name in stopwise.__all__:
        thing = getattr(stopwise, name)
        if isinstance(thing, ModuleType):
            found |= {f"stopwise.{name}.{own}": getattr(thing, own) for own in thing.__all__}
        else:
            found[f"stopwise.{name}"] = thing
    return found


@cache
def _result_classes():
    """Return the classes that the verbs' annotations name, and import only for type checkers."""
    modules = pkgutil.walk_packages(methods.__path__, f"{methods.__name__}.")
    found = {"BacktestResult": BacktestResult, "Overview": Overview}
    for module in (import_module(one.name) for one in modules):
        found |= {name: kind for name, kind in vars(module).items() if name.endswith("Result")}
    return found


def _records_in(kind):
    """Yield a result class, and the classes of the records in its fields."""
    if dataclasses.is_dataclass(kind) and kind not in _public().values():
        yield kind
        for name, hint in typing.get_type_hints(kind).items():
            if not name.startswith("_"):
                yield from _records_in(hint)
    for inner in typing.get_args(kind):
        yield from _records_in(inner)


@cache
def _links():
    """Return the target of each name that a docstring can mean only one thing by."""
    records = (kind for result in _result_classes().values() for kind in _records_in(result))
    links = {kind.__name__: f":class:`~{_path(kind)}`" for kind in records}
    for path, thing in _public().items():
        name = path.rpartition(".")[2]
        links[path] = f":obj:`{path}`"
        if inspect.isclass(thing) or name.startswith("read_"):
            links[name] = f":obj:`~{path}`"
    links["Endpoint"] = ":class:`~stopwise.scorers.Endpoint`"
    return links | dict.fromkeys(_OPTION_GROUPS, ":ref:`shared options <python-shared-options>`")


def _path(kind):
    return f"{kind.__module__}.{kind.__name__}"


def _linked(text):
    text = re.sub(r"\b(docs/[\w/]+)\.md\b", r":doc:`/\1`", text)
    text = re.sub(r"(?<=[Aa]s )(in|for) `(\w+)`", _link_verb, text)
    return re.sub(r"(?<![`:])`([\w.]+)`(?![`_])", lambda m: _links().get(m[1], m[0]), text)


def _link_verb(match):
    path = f"stopwise.{match[2]}"
    return f"{match[1]} :obj:`~{path}`" if path in _public() else match[0]


def _keywords_of(function):
    """Return the keywords that a function's ``**options: Unpack[Group]`` stands for."""
    slot = inspect.signature(function).parameters.get("options")
    group = slot and re.fullmatch(r"Unpack\[(\w+)\]", str(slot.annotation))
    return list(getattr(options, group[1]).__annotations__) if group else []


def _type_of(hint):
    if typing.get_origin(hint) is typing.Literal:
        return " | ".join(f'"{value}"' for value in typing.get_args(hint))
    if typing.get_origin(hint) is typing.Union:
        return " | ".join(map(_type_of, typing.get_args(hint))).replace("NoneType", "None")
    text = hint.__name__ if inspect.isclass(hint) and not typing.get_args(hint) else str(hint)
    return re.sub(r"\b(?:[a-z_]+\.)+(?=\w)", "", text)


def _attributes(owner):
    """Return the entries of a docstring's Attributes section: their names, and their text."""
    section = _ATTRIBUTES.search(inspect.cleandoc(vars(owner).get("__doc__") or ""))
    entries = numpydoc.parse(section[0]).params if section else []
    return {tuple(re.findall(r"\w+", one.arg_name)): one.description or "" for one in entries}


def _fields(kind):
    """Write a class's fields as a definition list. A record lists even the undescribed ones."""
    described, hints = _attributes(kind), {}
    if dataclasses.is_dataclass(kind) and kind not in _public().values():
        hints = typing.get_type_hints(kind)
        named = {name for names in described for name in names}
        own = (name for name in inspect.get_annotations(kind) if not name.startswith("_"))
        described |= {(name,): "" for name in own if name not in named}
    for names, text in described.items():
        types = [_type_of(hints[name]) for name in names if name in hints]
        terms = ", ".join(f"**{name}**" for name in names)
        words = [f"{terms} ({_typed(types)})" if types else terms, text]
        yield f"- {indent(' – '.join(filter(None, words)), '  ').lstrip()}\n"


def _typed(types):
    """Write the types of an entry's fields, once if they are alike, with records as links."""
    text = "; ".join(types if len(set(types)) > 1 else types[:1]).replace("|", r"\|")
    return re.sub(r"\b[A-Z]\w+", lambda m: rf"\ `{m[0]}`\ " if m[0] in _links() else m[0], text)


def _rewrite(app, what, name, thing, settings, lines):
    text = "\n".join(lines) + "\n"
    if what == "class":
        if text.startswith(f"{thing.__name__}("):  # What a dataclass has for no docstring.
            text = ""
        text = _ATTRIBUTES.sub("", text)
        if fields := "\n".join(_fields(thing)):
            summary, _, rest = text.partition("\nExamples\n")
            text = f"{summary}\n\n:Fields:\n{indent(fields, '    ')}\n"
            text += f"\nExamples\n{rest}" if rest else ""
    elif what == "data":  # Its docstring is its type's.
        text = ""
    elif what == "function" and (keywords := _keywords_of(thing)):
        listed = ", ".join(word for word in keywords if f"but ``{word}``" not in text)
        entry = f"Other Parameters\n----------------\n{listed}\n    See the `VerbOptions`.\n"
        text = re.sub(r"^(?=(Returns|Examples)\n-)", f"{entry}\n", text, count=1, flags=re.M)
    # Each docstring numbers its citations from 1, and here many share a page.
    text = re.sub(r"^\.\. \[\d+\] ", "", re.sub(r" \[\d+\]_", "", text), flags=re.M)
    lines[:] = [*_linked(text).splitlines(), ""]


def _polish(app, what, name, thing, settings, lines):
    """Mend what napoleon wrote: link what is returned and raised, and set its dashes."""
    for place, line in enumerate(lines):
        line = re.sub(r"(?<=^:returns: )\*(\w+)\*", lambda m: _links().get(m[1], m[0]), line)
        line = re.sub(r"^:raises (\w+):", r":Raises: :exc:`~stopwise.\1` –", line)
        lines[place] = re.sub(r"(?<=[*`]) --( |$)", " – ", line)


def _signature(app, what, name, thing, settings, signature, returned):
    """Leave out private parameters, and the constructor of a result, which nobody calls."""
    if what == "class" and thing not in _public().values():
        return "", None
    return (re.sub(r", _\w+=[^,)]*", "", signature), returned) if signature else None


class _Rst(SphinxDirective):
    """A directive, for use within ``eval-rst``, that stands for the blocks that it yields."""

    def run(self):
        return self.parse_text_to_nodes("\n\n".join(self.blocks()))


class Names(_Rst):
    """Document public names. ``Class: a b`` documents those members of the class too."""

    required_arguments = 1
    has_content = True

    def blocks(self):
        yield f".. currentmodule:: {self.arguments[0]}"
        for line in self.content:
            names, _, members = line.partition(":")
            for name in names.split():
                thing = _public()[f"{self.arguments[0]}.{name}"]
                if inspect.isclass(thing):
                    kind = "exception" if issubclass(thing, BaseException) else "class"
                else:
                    kind = "function" if callable(thing) else "data"
                option = f"\n   :members: {', '.join(members.split())}" if members else ""
                yield f".. auto{kind}:: {name}{option}"


class Results(_Rst):
    """Document result classes, and the records in them that the page does not have yet."""

    has_content = True

    def blocks(self):
        shown = self.env.current_document.setdefault("stopwise_records", set())
        for name in " ".join(self.content).split():
            for kind in _records_in(_result_classes()[name]):
                yield from self._with_bases(kind, shown)

    def _with_bases(self, kind, shown):
        if kind in shown:
            return
        shown.add(kind)
        bases = [base for base in kind.__bases__ if dataclasses.is_dataclass(base)]
        public = (name for name in vars(kind) if not name.startswith("_"))
        members = [name for name in public if name == "to_dict" or _is_property(kind, name)]
        yield f".. currentmodule:: {kind.__module__}"
        option = f"\n   :members: {', '.join(members)}" if members else ""
        yield f".. autoclass:: {kind.__name__}{option}"
        for base in bases:
            yield f"   It also has the fields of :class:`~{_path(base)}`."
        for base in bases:
            yield from self._with_bases(base, shown)


def _is_property(kind, name):
    return isinstance(member := vars(kind)[name], property) and member.__doc__


class LogFormats(_Rst):
    """Give each log reader's docstring, under its first line."""

    def blocks(self):
        for module in sorted((*READERS, proeval), key=lambda one: one.__doc__.lower()):
            title, _, text = inspect.getdoc(module).partition("\n")
            yield f".. rubric:: {title.rstrip('.')}"
            yield _linked(text)


class SharedOptions(_Rst):
    def blocks(self):
        yield ".. _python-shared-options:"
        groups = [kind for kind in vars(options).values() if typing.is_typeddict(kind)]
        for group in sorted(groups, key=lambda kind: len(kind.__annotations__)):
            yield f".. rubric:: {group.__doc__.splitlines()[0].rstrip('.')}"
            yield from map(_linked, _fields(group))


def setup(app):
    app.add_directive("stopwise-names", Names)
    app.add_directive("stopwise-results", Results)
    app.add_directive("stopwise-log-formats", LogFormats)
    app.add_directive("stopwise-shared-options", SharedOptions)
    # Napoleon's priority is 500.
    app.connect("autodoc-process-docstring", _rewrite, priority=400)
    app.connect("autodoc-process-docstring", _polish, priority=600)
    app.connect("autodoc-process-signature", _signature)
