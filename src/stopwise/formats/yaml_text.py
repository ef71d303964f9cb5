"""YAML in which words stay words."""

import re
from typing import Any, ClassVar

import yaml

from stopwise.data.errors import InputError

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
