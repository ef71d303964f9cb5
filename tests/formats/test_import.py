import json

import pytest
from support.logs import inspect_log, inspect_sample

from stopwise import read_results


@pytest.fixture
def folder(tmp_path):
    for model in "ab":
        samples = [inspect_sample(n, match="CI"[n % 4 == 0]) for n in range(40)]
        inspect_log(tmp_path / "logs" / f"{model}.eval", samples, model=model)
    return tmp_path / "logs"


@pytest.mark.parametrize("out", ["all.parquet", "all.csv", "all.jsonl"])
def test_the_written_table_equals_its_sources(cli, folder, out):
    ran = cli("import", folder, "--out", out)
    assert (ran.status, ran.err) == (0, "")
    assert "0.7500" in ran.out
    assert read_results(out).table.equals(read_results(folder).table)


def test_it_says_what_it_found_and_skipped(cli, folder):
    (folder / "notes.md").write_text("Notes")
    assert "notes.md" in cli("import", folder).out
    found = json.loads(cli("import", folder, "--json", "--only", "b", "--model-name", "c").out)
    assert found["totals"] == [{"model": "c", "task": "sums", "items": 40, "mean": 0.75}]
    assert {file["format"] for file in found["files"]} == {"Inspect"}
    assert len(found["skipped"]) == 1


def test_importing_into_the_same_folder_twice_adds_nothing(cli, folder):
    for _ in range(2):
        cli("import", folder, "--out", folder / "all.csv")
    assert len(read_results(folder / "all.csv")) == 80


def test_scores_are_not_rescaled(cli, saved):
    path = saved("who,id,score\na,1,85\n")
    ran = cli("import", path, "--column", "model=who", "--out", "all.csv")
    assert "--score-range" in ran.err
    assert read_results("all.csv").table.select("model", "score").rows() == [("a", 85)]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "at least one"),
        (["absent"], "no such file"),
        (["logs", "--out", "all.txt"], "endings"),
        (["all.csv", "--out", "all.csv"], "also an input"),
        (["logs", "--column", "qid"], "ROLE=NAME"),
        (["logs", "--model-name", "c"], "would merge"),
        (["logs", "--only", "z"], "no model 'z'"),
    ],
)
def test_refusals(cli, folder, arguments, cause):
    ran = cli("import", *arguments)
    assert ran.status == 2
    assert cause in ran.err


def test_logs_serve_as_items_replay_and_history_and_so_does_the_run(cli, folder):
    asked = ["estimate", folder, "--model", f"replay:{folder}#b", "--history", folder]
    ran = cli(*asked, "--budget", 40, "--run", "run", "--json")
    assert json.loads(ran.out)["estimate"] == pytest.approx(0.75)
    assert read_results("run").table["score"].sum() == 30
