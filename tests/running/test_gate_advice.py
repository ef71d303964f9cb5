"""What a team is told when its gate stops short of a proof."""

import json
import re
import shlex

import pytest

import stopwise as sw
from stopwise.cli.main import main


@pytest.fixture
def unchanged(tmp_path, monkeypatch):
    """Give a command that compares an app with its own recording."""
    monkeypatch.chdir(tmp_path)
    rows = (f"q{n},Question {n}?,yes,{'yes' if n % 10 else 'no'}\n" for n in range(150))
    (tmp_path / "items.csv").write_text("id,question,answer,reply\n" + "".join(rows))
    app = ["items.csv", "--model", "column:reply", "--grader", "exact", "--seed", "1", "--quiet"]
    assert main(["record", *app, "--run", "baseline"]) == 0
    return ["compare", *app, "--against", "replay:baseline", "--over", "population"]


def test_a_run_that_is_let_through_on_a_forecast_shows_how_to_go_on(unchanged, capsys):
    assert main([*unchanged, "--block-on", "regression"]) == 0
    _, command = capsys.readouterr().err.split("To narrow the interval: stopwise ")
    assert main(shlex.split(command)) == 0
    resumed = capsys.readouterr()
    assert "150 compared" in resumed.out
    assert "stopwise resume" not in resumed.err


@pytest.mark.parametrize("flags", [[], ["--budget", "150"], ["--margin", "0.001"]])
def test_an_undecided_comparison_says_what_would_let_an_unchanged_app_by(unchanged, capsys, flags):
    assert main([*unchanged, *flags]) == 3
    said = capsys.readouterr().err
    assert "in later runs, give --block-on regression" in said
    assert ("Without a --margin" in said) == ("--margin" not in flags)


def advised(capsys):
    """Return what was said, and the command to go on with, if there is one."""
    said = capsys.readouterr()
    command = re.search("stopwise (resume .*)", said.err)
    return said.out + said.err, command and shlex.split(command[1])


@pytest.mark.parametrize("flags", [[], ["--budget", "100"]])
def test_items_that_cannot_prove_a_margin_are_not_offered_again(unchanged, capsys, flags):
    assert main([*unchanged, "--margin", "0.005", "--run", "short", *flags]) == 3
    said, command = advised(capsys)
    assert command is None
    assert "on these items are unlikely to settle it" in said
    assert main(["resume", "short", "--budget", "150"]) == 3
    assert "every item was asked" in capsys.readouterr().out
    margin = re.search(r"items, or --margin ([\d.]*\d)", said)[1]
    assert main([*unchanged, "--margin", margin]) == 0


def test_no_limit_is_said_to_pass_by_counting_clustered_items_as_independent(
    tmp_path, monkeypatch, capsys
):
    command = gate_on(tmp_path, monkeypatch, 0, "--threshold", "0.8", "--seed", "1")
    (tmp_path / "items.csv").write_text(
        "id,repo\n" + "".join(f"q{n},{n // 30}\n" for n in range(300))
    )
    assert main([*command, "--cluster", "repo"]) == 3
    assert "should pass" not in capsys.readouterr().err


def test_an_open_task_is_told_to_loosen_its_own_margin(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = (f"{model},{'ab'[n < 30]},{n},1\n" for n in range(400) for model in ("new", "old"))
    (tmp_path / "both.csv").write_text("model,task,item,score\n" + "".join(rows))
    command = ["compare", "both.csv", "--model", "replay:both.csv#new", "--over", "population"]
    command += ["--against", "replay:both.csv#old", "--margin", "0.05", "--task-margin", "0.01"]
    assert main(command) == 3
    assert "more items or a looser --task-margin" in capsys.readouterr().err
    assert main([*command, "--block-on", "regression"]) == 0
    assert "no regression beyond the limits is proved" in capsys.readouterr().out


def test_files_from_a_pattern_are_to_be_given_as_their_folder(tmp_path, monkeypatch, capsys):
    assert main([*gate_on(tmp_path, monkeypatch, 9, "--threshold", "0.8"), "more.csv"]) == 2
    assert "Give several files as their folder" in capsys.readouterr().err


def gate_on(tmp_path, monkeypatch, items, *flags):
    """Give a command that gates an app which gets nine in ten of so many `items` right."""
    monkeypatch.chdir(tmp_path)
    rows = (f"q{n},Question {n}?,yes,{'yes' if n % 10 else 'no'}\n" for n in range(items))
    (tmp_path / "items.csv").write_text("id,question,answer,reply\n" + "".join(rows))
    (tmp_path / "ninety.py").write_text("def app(item): return int(item.id[1:]) % 10 > 0")
    return ["gate", "items.csv", "--model", "python:ninety:app", "--quiet", *flags]


def test_a_futility_stop_over_reruns_is_given_a_budget_that_passes(unchanged, capsys, tmp_path):
    (tmp_path / "steady.py").write_text("def app(item): return int(item.id[1:]) % 10 > 0")
    app = ["--model", "python:steady:app", "--against", "python:steady:app", "--quiet"]
    assert main(["compare", "items.csv", *app, "--margin", "0.01", "--seed", "1"]) == 3
    said, command = advised(capsys)
    assert "unlikely to settle it" in said
    assert "more than the 300 calls of a full run" in said
    assert main(command) == 0


def test_a_futility_stop_shows_how_to_ask_items_that_could_still_pass(
    tmp_path, monkeypatch, capsys
):
    flags = ["--threshold", "0.8", "--over", "population", "--seed", "106"]
    assert main(gate_on(tmp_path, monkeypatch, 150, *flags)) == 3
    said, command = advised(capsys)
    assert "only with luck" in said
    assert main(command) == 0


def test_a_budget_is_not_just_doubled_where_no_score_could_pass_with_that(
    tmp_path, monkeypatch, capsys
):
    flags = ["--threshold", "0.95", "--budget", "4", "--seed", "1", "--json"]
    assert main(gate_on(tmp_path, monkeypatch, 150, *flags)) == 3
    said, command = advised(capsys)
    assert json.JSONDecoder().raw_decode(said)[0]["estimate"] == 1
    assert int(command[-1]) > 8


def test_the_budget_that_is_advised_for_a_width_is_near_what_it_takes(
    tmp_path, monkeypatch, capsys
):
    _, *flags = gate_on(tmp_path, monkeypatch, 150, "--width", "0.08", "--seed", "1")
    assert main(["certify", *flags, "--budget", "40"]) == 3
    advised_budget = int(advised(capsys)[1][-1])
    assert main(["certify", *flags, "--budget", "5000", "--json"]) == 0
    assert 0.5 < advised_budget / json.loads(capsys.readouterr().out)["calls"] < 2


def test_f1_without_a_label_names_the_missing_option():
    items = [sw.Item(str(n), answer="spam") for n in range(40)]
    with pytest.raises(sw.InputError, match="--positive LABEL"):
        sw.gate(lambda item: 1, items, metric="f1", threshold=0.5, rng=0)
