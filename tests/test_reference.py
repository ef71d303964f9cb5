"""The reference leaves out no command and no public name. `docs/build` checks the rest."""

import re
from pathlib import Path
from types import ModuleType

import stopwise as sw
from stopwise.cli.app import build_app
from stopwise.cli.signatures import VERBS

REFERENCE = Path(__file__).parents[1] / "docs" / "reference"


def test_each_command_has_a_heading_to_link_to():
    page = (REFERENCE / "commands.md").read_text()
    shown = re.findall(r"^### (\w+)\n\n```\{stopwise-command\} \1$", page, re.MULTILINE)
    assert shown == [name for name in build_app() if not name.startswith("-")]


def test_each_public_name_is_listed_once():
    text = "".join(page.read_text() for page in REFERENCE.glob("*.md"))
    blocks = re.findall(r"stopwise-names:: (\S+)\n(.*?)```", text, re.DOTALL)
    listed = [f"{at}.{name}" for at, names in blocks for name in re.sub(":.*", "", names).split()]
    public = []
    for name in sw.__all__:
        if isinstance(thing := getattr(sw, name), ModuleType):
            public += [f"stopwise.{name}.{member}" for member in thing.__all__]
        else:
            public.append(f"stopwise.{name}")
    assert sorted(listed) == sorted(public)


def test_each_verb_has_its_result():
    page = (REFERENCE / "results.md").read_text()
    assert {f"{verb.capitalize()}Result" for verb in VERBS} <= set(page.split())
