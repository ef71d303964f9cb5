"""What lets a result be read by someone who did not run it."""

import csv
import json
import re
from pathlib import Path

import pytest

import stopwise as sw
from stopwise.api import naming
from stopwise.data.jsonable import jsonable
from stopwise.data.scale import Scale

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

NEW, OLD = ("--model", "replay:scores.csv#newer"), ("--against", "replay:scores.csv#older")
ITEMS = [sw.Item(str(n)) for n in range(100)]


@pytest.fixture(autouse=True)
def _inputs(cli, monkeypatch):
    """In the task b, the newer model falls from 100% to 10%."""
    monkeypatch.setattr(naming, "today", lambda: "2031-02-03")
    tasks = ["ab"[n // 30] for n in range(60)]
    questions = (f"{task},{n},=q{n}\n" for n, task in enumerate(tasks))
    Path("quiz.csv").write_text("task,id,text\n" + "".join(questions))
    rows = (
        f"newer,{t},{n},{int(n < 33)}\nolder,{t},{n},{int(n > 2)}\n" for n, t in enumerate(tasks)
    )
    Path("scores.csv").write_text("model,task,item,score\n" + "".join(rows))


@pytest.mark.parametrize(
    ("command", "models"),
    [
        (("certify", "quiz.csv", *NEW, "--budget", 5), ["newer"]),
        (("compare", "quiz.csv", *NEW, *OLD), ["newer", "older"]),
        (("select", "quiz.csv", "--model", "replay:scores.csv"), ["newer", "older"]),
        (("backtest", "scores.csv", "--hold-out", "models", "--budget", 5), ["newer", "older"]),
    ],
)
def test_every_output_names_the_models_the_benchmark_and_the_date(cli, command, models):
    values = json.loads(cli(*command, "--json").out)
    assert list(values["model_names"].values()) == models
    assert (values["benchmark"], values["date"]) == (command[1], "2031-02-03")
    text = cli(*command, "--markdown", "note.md").out
    for output in (text, Path("note.md").read_text()):
        assert all(word in output for word in (*models, command[1], "2031-02-03"))


def test_every_verbs_page_opens_with_them(pages):
    for page in pages.glob("*.html"):
        heading = re.search(r"<header>.*</header>", page.read_text("utf-8"), re.DOTALL)[0]
        assert re.search(r"odels?</dt><dd>\S.*Benchmark.*Date</dt><dd>\d{4}-", heading, re.DOTALL)


def test_a_run_keeps_its_date_until_it_makes_another_call(cli, monkeypatch):
    cli("certify", "quiz.csv", *NEW, "--budget", 5, "--run", "run", "--benchmark", "Quiz")
    monkeypatch.setattr(naming, "today", lambda: "2032-01-01")
    same, more = (json.loads(cli("resume", "run", "--budget", n, "--json").out) for n in (5, 9))
    assert (same["date"], more["date"], more["benchmark"]) == ("2031-02-03", "2032-01-01", "Quiz")


def test_a_name_holds_no_credential():
    name = "ask.sh --api-key abc123 https://me:pw@host/v1?sig=xyz"
    result = sw.estimate(lambda _: 1, ITEMS, budget=2, name=name)
    assert result.model_names == {"model": "ask.sh --api-key [hidden] https://host/v1"}


@pytest.mark.parametrize("options", [{"name": 3}, {"name": {"old": "x"}}, {"step": 1.5}])
def test_a_bad_name_or_step_is_refused_before_any_call(options):
    with pytest.raises(sw.InputError):
        sw.estimate(pytest.fail, ITEMS, **options)


def test_a_verdicts_interval_does_not_read_as_a_measurement():
    result = sw.gate(lambda item: int(item.id) < 10, ITEMS, threshold=0.6, rng=0)
    (line,) = [line for line in repr(result).splitlines() if line.startswith("Score")]
    assert re.match(r"Score: +roughly \d", line)
    assert re.search(r"\(proved: (below|at most) \d", line)
    assert " to " not in line


def test_two_recorded_runs_are_compared_exactly_in_every_output(cli):
    ran = cli("compare", "quiz.csv", *NEW, *OLD, "--over", "run", "--report", "page.html")
    assert "new 55.0%, old 95.0%" in ran.out
    assert "exactly -40.0 points" in ran.out
    assert "from 100.0% to 10.0%" in ran.err
    page = re.sub(r"<style.*?</style>", "", Path("page.html").read_text("utf-8"), flags=re.DOTALL)
    assert not re.findall(
        "about(?! one run)|approximate|roughly|ruled out", ran.out + ran.err + page
    )
    assert "All compared items" in page
    tie = cli("compare", "quiz.csv", *NEW, "--against", NEW[1], "--over", "run")
    assert tie.out.startswith("Undecided: the two runs score exactly the same.")


def test_compare_exports_every_item_the_worst_first_and_report_does_so_later(cli):
    cli("compare", "quiz.csv", *NEW, *OLD, "--run", "run", "--export", "first.csv")
    with Path("first.csv").open(encoding="utf-8-sig") as table:
        rows = list(csv.DictReader(table))
    assert [float(row["change"]) for row in rows] == [-1] * 27 + [0] * 30 + [1] * 3
    assert not any(row["excerpt"].startswith("=") for row in rows)
    cli("report", "run", "--export", "again.csv")
    assert Path("again.csv").read_bytes() == Path("first.csv").read_bytes()
    assert cli("compare", "quiz.csv", *NEW, *OLD, "--export", "scores.csv").status == 2


def test_no_zero_has_a_sign():
    assert json.dumps(jsonable([-0.0])) == "[0.0]"
    assert (Scale().show(-0.0), Scale(-1, 1).show(-1e-9)) == ("0.0%", "0.000")
    shown = map(Scale().show_difference, (-0.0, -1e-9, -0.0002))
    assert list(shown) == ["0 points", "0 points", "-0.02 points"]
