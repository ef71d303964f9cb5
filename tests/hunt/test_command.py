import csv
import json
import sys
from pathlib import Path

import pytest
from support.server import FakeServer

SPACE = '[parameters.digits]\nkind = "integer"\nlow = 1\nhigh = 6\n'
PARTS = """
import stopwise as sw

def on_config(config):
    return float(config["digits"] < 5)

def question(config):
    return sw.Item("q", text=f"{config['digits']} digits", answer="7", fields=dict(config))

def on_item(item):
    return float(int(item.fields["digits"]) < 5)

def odd_errors(config, outcome):
    return (1 - outcome.score) * (config["digits"] % 2)
"""


@pytest.fixture
def hunt(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "hunt_parts", raising=False)
    Path("space.toml").write_text(SPACE)
    Path("hunt_parts.py").write_text(PARTS)
    usual = ("--min-error", 0.5, "--budget", 120, "--seed", 0, "--run", "run", "--json")
    return lambda space, model, *flags: cli("hunt", space, "--model", model, *usual, *flags)


def certified(ran):
    assert ran.status == 0, ran.err
    return sorted(int(found["config"]["digits"]) for found in json.loads(ran.out)["certified"])


def test_a_space_file_is_hunted_and_resumed(hunt, cli):
    assert certified(hunt("space.toml", "python:hunt_parts:on_config", "--batch", 5)) == [5, 6]
    assert json.loads(cli("resume", "run", "--budget", 200, "--json").out)["calls"] == 200


def test_generator_and_utility_are_replaceable(hunt):
    parts = ("--generator", "python:hunt_parts:question")
    parts += ("--utility", "python:hunt_parts:odd_errors")
    assert certified(hunt("space.toml", "python:hunt_parts:on_item", *parts)) == [5]


def test_an_items_file_is_hunted_by_a_column(hunt):
    Path("items.csv").write_text("id,digits\n" + "".join(f"q{n},{n % 6 + 1}\n" for n in range(30)))
    ran = hunt("items.csv", "python:hunt_parts:on_item", "--group", "digits")
    assert certified(ran) == [5, 6]
    examples = [example for c in json.loads(ran.out)["certified"] for example in c["examples"]]
    assert {int(example["item"][1:]) % 6 + 1 for example in examples} == {5, 6}


def test_a_built_in_grades_an_endpoint_itself(hunt):
    with FakeServer(lambda request: "Answer: 0.123") as server:
        ran = hunt("arithmetic", "openai:fake", "--base-url", server.url)
    example = json.loads(ran.out)["certified"][0]["examples"][0]
    assert example["response"] == "Answer: 0.123"
    assert example["question"] in [request.prompt for request in server.requests]


def test_raters_see_generated_questions(hunt, cli):
    ran = hunt("space.toml", "manual", "--generator", "python:hunt_parts:question")
    assert ran.status == 3
    assert cli("ask", "run", "--out", "sheet.csv").status == 0
    with Path("sheet.csv").open(encoding="utf-8-sig") as sheet:
        assert sum(" digits" in "".join(row) for row in csv.reader(sheet)) == 20


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("space.toml", "replay:old.csv#m"), "fresh answers"),
        (("absent.toml", "python:hunt_parts:on_config"), "absent.toml: No such file"),
        (("space.toml", "python:hunt_parts:on_config", "--utility", "errors"), "'complexity'"),
        (("space.toml", "python:hunt_parts:on_item", "--generator", "boolean"), "'digits'"),
        (("space.toml", "python:hunt_parts:on_config", "--threshold", 0.5), "--min-error"),
    ],
)
def test_bad_input_is_refused(hunt, arguments, message):
    ran = hunt(*arguments)
    assert (ran.status, message in ran.err) == (2, True), ran.err
