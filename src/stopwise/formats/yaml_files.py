"""Files that people write by hand, in YAML and its kin: prompt templates and spaces."""

import json
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml

from stopwise.data.errors import InputError, check_choice, listed
from stopwise.formats.files import File
from stopwise.spaces.parameters import Choice, Float, Integer, Levels, Parameter
from stopwise.spaces.space import Space

# YAML in which words stay words.

# PyYAML follows YAML 1.1, in which no is false, 010 is 8, 1:30 is 90 and 1e-3 is text.
_NOT_TEXT = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [
            (f"tag:yaml.org,2002:{kind}", re.compile(rf"({pattern})\Z"))
            for kind, pattern in _NOT_TEXT.items()
        ]
    }

    def compose_node(self, parent: Any, index: Any) -> Any:
        # Nested aliases can make a small file stand for a vast value.
        if self.check_event(yaml.AliasEvent):
            raise InputError(f"line {self.line + 1} has an alias. Write its value out.")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            line = node.start_mark.line + 1
            raise InputError(f"the table at line {line} repeats a name. Give each once.")
        return mapping


def parse_yaml(text: str) -> Any:
    """Parse a document, refusing aliases and repeated keys.

    Examples
    --------
    >>> parse_yaml("[no, 010, 1:30, 2024-01-01, true, -7, 1e-3, null]")
    ['no', '010', '1:30', '2024-01-01', True, -7, 0.001, None]
    """
    return yaml.load(text, _Loader)


# A file of prompt templates.


def read_templates(path: Path) -> Any:
    """Read a JSON or YAML list or mapping, or from any other file one template on each line."""
    ending, text = path.suffix.lower(), File(path).text
    try:
        if ending in (".json", ".yaml", ".yml"):
            templates = json.loads(text) if ending == ".json" else parse_yaml(text)
        else:
            templates = [line for line in text.splitlines() if line.strip()]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(
            f"{path}: {' '.join(str(error).split())}. Put each template in quotes."
        ) from error
    if not isinstance(templates, list | dict) or not templates:
        raise InputError(f"{path}: it holds no list of templates. Give at least one.")
    texts = templates.values() if isinstance(templates, dict) else templates
    for number, template in enumerate(texts, 1):
        if not isinstance(template, str):
            raise InputError(f"{path}: template {number} is not text. Put it in quotes.")
    return templates


# Spaces written in TOML or YAML.

SUFFIXES = (".toml", ".yaml", ".yml")
VERSION = 1

_LARGEST_FILE = 1_000_000
_KINDS: dict[str, Any] = {kind.kind: kind for kind in (Choice, Levels, Integer, Float)}


def read_space(path: str | os.PathLike[str]) -> Space:
    """Read a space of question templates from a TOML or YAML file.

    Each parameter has a ``kind``: ``choice`` or ``levels`` with ``values``, or ``integer`` or
    ``float`` with ``low``, ``high`` and optionally ``log``. Any may have a ``when``. That,
    ``forbidden`` and ``complexity`` are as in `stopwise.spaces.Space`::

        complexity = ["depth"]

        [parameters]
        kind = { kind = "choice", values = ["sums", "logic"] }
        depth = { kind = "integer", low = 2, high = 10 }
        digits = { kind = "integer", low = 1, high = 30, log = true, when = { kind = "sums" } }
        noise = { kind = "float", low = 0.0, high = 1.0 }

        [[forbidden]]
        depth = { min = 8 }
        digits = { min = 10 }

    A YAML file has the same shape, and in it ``no``, ``010`` and ``1:30`` are text. Either file may
    state its format with ``version = 1``.

    Parameters
    ----------
    path
        A file that ends in ``.toml``, ``.yaml`` or ``.yml``.
    """
    try:
        return _space(_document(Path(path)))
    except InputError as error:
        raise InputError(f"{os.fspath(path)}: {error}") from None


def _document(path: Path) -> Any:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"a space file's name ends in one of {listed(SUFFIXES)}. Rename it.")
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise InputError("this is too large for a space. Give a file of parameters.")
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text) if path.suffix.lower() == ".toml" else parse_yaml(text)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the path.") from None
    except UnicodeError:
        raise InputError("this is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{' '.join(str(error).split())}. Fix the syntax.") from None


def _space(document: Any) -> Space:
    _check_keys(document, ("parameters",), ("forbidden", "complexity", "version"))
    if document.get("version", VERSION) != VERSION:
        raise InputError(
            f"the space has format version {document['version']!r:.20}, and this release reads "
            f"version {VERSION}. Upgrade stopwise."
        )
    if not isinstance(document["parameters"], Mapping):
        raise InputError("parameters must map each name to its kind and values.")
    parameters = {}
    for name, entry in document["parameters"].items():
        try:
            parameters[name] = _parameter(entry)
        except InputError as error:
            raise InputError(f"Parameter {name!r}: {error}") from None
    forbidden, complexity = document.get("forbidden") or (), document.get("complexity")
    return Space(parameters, forbidden=forbidden, complexity=complexity)


def _parameter(entry: Any) -> Parameter:
    if not isinstance(entry, Mapping) or not isinstance(entry.get("kind"), str):
        raise InputError(f"give it a table whose kind is one of {listed(_KINDS)}.")
    check_choice("kind", entry["kind"], _KINDS)
    if entry["kind"] in (Choice.kind, Levels.kind):
        _check_keys(entry, ("kind", "values"), ("when",))
    else:
        _check_keys(entry, ("kind", "low", "high"), ("log", "when"))
    parameter: Parameter = _KINDS[entry["kind"]](**{k: v for k, v in entry.items() if k != "kind"})
    return parameter


def _check_keys(table: Any, needed: Collection[str], optional: Collection[str]) -> None:
    keys = list(table) if isinstance(table, Mapping) else []
    if unknown := [key for key in keys if key not in (*needed, *optional)]:
        raise InputError(f"{unknown[0]!r} is not known here; use {listed([*needed, *optional])}.")
    if missing := [key for key in needed if key not in keys]:
        raise InputError(f"{missing[0]!r} is missing. Add it.")
