"""Each command's help opens with examples that work when they are pasted."""

import csv
import re
import shlex
import shutil
from pathlib import Path

import pytest

from stopwise.cli.app import build_app, spec_of
from stopwise.cli.demo.files import write_inputs
from stopwise.cli.examples import OPENINGS
from stopwise.cli.signatures import VERBS, options_of

COMMANDS = [name for name in build_app() if not name.startswith("-")]
AWAITING_RATINGS = 3


def commands_in(lines):
    return [words[1:] for line in lines if (words := shlex.split(line, comments=True))]


@pytest.mark.parametrize("command", COMMANDS)
def test_help_opens_with_whole_examples_and_then_the_main_flags(cli, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "70")
    page = cli(command, "--help").out
    top, _, panels = page.partition("╭")
    opening = OPENINGS[command]
    examples = commands_in([*opening.on_demo, *opening.on_own])
    assert commands_in(re.findall(r"^  (stopwise .*)", top, re.MULTILINE)) == examples
    assert examples[-1][0] == command
    for words in examples:
        if words[0] in VERBS:
            spec_of(words)  # This also refuses a line that lacks a required option.
        else:
            build_app().parse_args(words, print_error=False, exit_on_error=False)
    if opening.main:
        assert panels.startswith("─ Main options")
    assert not re.search(r"\b(FLOAT|INT|STR|None|False)\b", page)


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    write_inputs(folder := tmp_path_factory.mktemp("demo"))
    return folder


@pytest.mark.parametrize("command", [name for name in COMMANDS if OPENINGS[name].on_demo])
def test_the_example_runs_on_the_files_of_the_demo(cli, demo_folder, command):
    shutil.copytree(demo_folder, ".", dirs_exist_ok=True)
    for words in commands_in(OPENINGS[command].on_demo):
        if words[0] == "tell":
            rate_as_right(Path("sheet.csv"))
        is_random = words[0] in VERBS and "seed" in options_of(words[0])
        ran = cli(*words, *(["--seed", 1] if is_random else []))
        assert ran.status == (AWAITING_RATINGS if "manual" in words else 0), ran.err


def rate_as_right(sheet):
    with sheet.open(newline="", encoding="utf-8-sig") as file:
        rows = [row | {"rating": "1"} for row in csv.DictReader(file)]
    with sheet.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def test_the_example_of_questions_writes_them(cli):
    (words,) = commands_in(OPENINGS["questions"].on_own)
    assert cli(*words).status == 0
    assert len(Path("sums.jsonl").read_text().splitlines()) == 200
