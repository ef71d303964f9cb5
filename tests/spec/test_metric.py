"""`metric` makes one of a model's metrics the score, on every side of a run."""

import json
import sys
from pathlib import Path

import pytest
from support.server import FakeServer, chat, error

import stopwise as sw
from stopwise.data.metrics import metrics_by_attempt, metrics_of
from stopwise.formats.journal import outcome_from, read_journal
from stopwise.scorers import Endpoint, Graded, Judge, connection, number

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

ITEMS = [sw.Item(f"q{n}", text=f"{n} + 1", answer=str(n + 1)) for n in range(120)]
WHOLE = {"over": "run", "budget": 120}
APPS = """
import stopwise as sw
def right(item): return 1
def app(item): return sw.Outcome(1, metrics={"safe": int(item.id[1:]) % 4 == 0, "tone": "calm"})
def patchy(item): return sw.Outcome(1, metrics={"safe": 0} if int(item.id[1:]) % 2 else {})
"""
APP = "python:own_models:app"


@pytest.fixture(autouse=True)
def _apps(_beside_inputs):
    Path("own_models.py").write_text(APPS)


def app(item):
    return sw.Outcome(1, metrics={"safe": int(item.id[1:]) % 4 == 0})


def whole_run(model=APP, **options):
    return sw.run("estimate", items="items.jsonl", model=model, **WHOLE | options)


def outcomes(folder):
    return [outcome_from(record) for record in read_journal(Path(folder)).of_type("outcome")]


def test_the_metric_is_the_score_of_a_function_and_of_a_command():
    assert sw.estimate(app, ITEMS, metric="safe", **WHOLE).estimate == pytest.approx(0.25)
    assert whole_run(metric="safe").estimate == pytest.approx(0.25)
    assert whole_run(metric="score").estimate == pytest.approx(1)
    Path("app.py").write_text("""print('{"score": 1, "safe": 0.5}')""")
    result = whole_run(f"command:{sys.executable} -S app.py", metric="safe", budget=3)
    assert [seen.score for seen in result.observed] == [0.5] * 3


def test_every_verb_takes_it():
    def other(item):
        return sw.Outcome(0, metrics={"safe": 1})

    options = {"metric": "safe", "rng": 0}
    assert sw.gate(app, ITEMS, threshold=0.9, **options).verdict == "fail"
    assert sw.certify(app, ITEMS, budget=60, **options).high < 0.6
    assert sw.compare(app, other, ITEMS, **options).verdict == "worse"
    assert sw.select({"app": app, "other": other}, ITEMS, **options).chosen == ("other",)
    assert not sw.discover(other, ITEMS, budget=10, **options).failures
    sw.hunt(other, {"size": [1, 2]}, budget=10, run="hunt", **options)
    assert {outcome.score for outcome in outcomes("hunt")} == {1}


def test_a_call_without_it_fails_and_a_name_that_never_comes_stops_the_run():
    def mostly(item):
        return 1 if item.id in ("q1", "q2") else app(item)

    result = sw.estimate(mostly, ITEMS, metric="safe", **WHOLE)
    assert {(c.item, c.kind) for c in result.failed_calls} == {
        ("q1", "no_metric"),
        ("q2", "no_metric"),
    }
    with pytest.raises(sw.InputError, match=r"In 10 calls.*'saef'.*from 'score', 'safe'\."):
        whole_run(metric="saef", failure_score=0)


def test_it_is_part_of_a_runs_identity():
    whole_run(run="plain")
    with pytest.raises(sw.InputError, match="cannot resume"):
        whole_run(run="plain", metric="safe")


@pytest.mark.parametrize("recorded_on", [(), "safe"])
def test_a_recorded_run_is_replayed_on_any_of_its_metrics(recorded_on):
    whole_run(run="old", metric=recorded_on)
    assert whole_run("replay:old").estimate == pytest.approx(1)
    assert whole_run("replay:old", metric="safe").estimate == pytest.approx(0.25)
    for result in (
        sw.run("compare", items="items.jsonl", model=APP, against="replay:old", metric="safe"),
        sw.compare(app, sw.Replay("old", ITEMS), ITEMS, metric="safe"),
    ):
        assert {(item.new, item.old) for item in result.items} == {(0, 0), (1, 1)}


def test_sides_on_different_metrics_are_refused_and_such_history_is_left_out():
    whole_run("python:own_models:right", run="old")
    for model in (APP, "replay:old"):
        with pytest.raises(sw.InputError, match="not read from the metric 'safe'"):
            sw.run("compare", items="items.jsonl", model=model, against="replay:old", metric="safe")
    result = whole_run(metric="safe", history="old")
    assert "history" not in result.fingerprints
    assert any("left out of the history" in warning for warning in result.warnings)


def test_it_still_chooses_the_column_of_a_table():
    Path("old.csv").write_text("id,acc,safe\n" + "".join(f"q{n},0,1\n" for n in range(120)))

    def compared(model):
        return sw.run(
            "compare", items="items.jsonl", model=model, against="replay:old.csv", metric="safe"
        )

    assert compared(APP).verdict == "worse"
    plain = compared("python:own_models:right")
    assert {(item.new, item.old) for item in plain.items} == {(1, 1)}
    assert any("its score is used in its place" in warning for warning in plain.warnings)
    with pytest.raises(sw.InputError, match="'safe' on some calls only"):
        compared("python:own_models:patchy")


def test_each_task_of_a_suite_may_have_its_own():
    Path("suite.toml").write_text(
        '[tasks.a]\nitems = "items.jsonl"\nmetric = "safe"\n[tasks.b]\nitems = "items.jsonl"\n'
    )
    result = sw.run("estimate", "suite.toml", model=APP, over="run", budget=240)
    assert result.estimate == pytest.approx((0.25 + 1) / 2)


def test_a_run_that_began_with_it_ignored_goes_on_so():
    whole_run(run="run", max_tokens=1, budget=120)
    path = Path("run/journal.jsonl")
    header, *rest = path.read_text().splitlines()
    header = json.loads(header)
    del header["metric"]
    header["spec"]["options"]["metric"] = ["safe"]
    path.write_text("\n".join([json.dumps(header), *rest[:20], ""]))
    result = whole_run(run="run", metric="safe")
    assert result.estimate == pytest.approx(1)
    assert any("measured by its own score" in warning for warning in result.warnings)


def test_repeats_reduce_the_metric_and_keep_each_attempts_values():
    calls = iter(range(1000))

    def alternating(item):
        at = next(calls) % 2
        return sw.Outcome(1, tokens=10 + at, metrics={"safe": at} | ({"odd": 1} if at else {}))

    result = sw.estimate(alternating, ITEMS[:5], metric="safe", repeats=2, over="run", run="run")
    assert result.estimate == pytest.approx(0.5)
    first = outcomes("run")[0]
    assert [attempt["tokens"] for attempt in metrics_by_attempt(first)] == [10, 11]
    assert metrics_of(first) == {"tokens": 10.5, "safe": 0.5, "own_score": 1}


def test_an_endpoint_reports_its_own_call_and_not_its_judges():
    def answer(request):
        return chat("SCORE: 1", usage=(500, 500)) if request.body["model"] == "judge" else "2"

    with FakeServer(answer) as server:
        model, judge = (Endpoint(n, base_url=server.url, prices=(1, 2)) for n in ("m", "judge"))
        judged = Judge(judge, rubric="1 if right.")
        metrics = metrics_of(Graded(model, judged)(ITEMS[1]))
        assert metrics.pop("latency") > 0
        assert metrics == {"tokens": 15, "cost": 20e-6, "refused": 0}
        assert metrics_of(Graded(lambda item: "2", judged)(ITEMS[1])) == {}
        given = Graded(lambda item: sw.Outcome(response="2", tokens=7), judged)
        assert metrics_of(given(ITEMS[1])) == {"tokens": 7}
        own = Graded(model, lambda item, response: sw.Outcome(1, metrics={"refused": 1}))
        assert metrics_of(own(ITEMS[1]))["refused"] == 1


def test_latency_leaves_out_waits_and_requests_that_were_turned_away(monkeypatch):
    clock, replies = [0.0], [(5, error(429)), (2, "2")]

    def answer(request):
        seconds, reply = replies.pop(0)
        clock[0] += seconds
        return reply

    def sleep(self, seconds, closings):
        clock[0] += 100

    monkeypatch.setattr(connection.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(connection.Connection, "_sleep", sleep)
    with FakeServer(answer) as server:
        assert Endpoint("m", base_url=server.url)(ITEMS[1]).metrics["latency"] == 2


def test_refusals_can_be_the_score_and_what_cannot_work_is_refused_before_any_call():
    def answer(request):
        return chat(None, refusal="No.") if request.prompt.startswith("1 +") else "Answer: 1"

    with FakeServer(answer) as server:
        model = Graded(Endpoint("m", base_url=server.url), number)
        for metric, remedy in [
            ("refused", r"add --lower-is-better"),
            ("latency", r"add --score-range 0 HIGH --lower-is-better"),
            ("cost", r"from 'score', 'latency', 'tokens', 'refused'\..*--price"),
        ]:
            with pytest.raises(sw.InputError, match=remedy):
                sw.estimate(model, ITEMS, metric=metric)
        assert not server.requests
        result = sw.estimate(model, ITEMS[:10], metric="refused", lower_is_better=True, over="run")
    assert (result.estimate, result.failed) == (pytest.approx(0.1), 0)


def test_a_batch_whose_logs_lack_it_is_not_taken_by_its_plain_score():
    Path("harness.py").write_text(
        "import sys\n"
        "rows = [f'{id},1' for id in open(sys.argv[1]).read().split()]\n"
        "open(sys.argv[2] + '/log.csv', 'w').write('\\n'.join(['id,score', *rows]))\n"
    )
    Path("old.csv").write_text("id,acc,safe\n" + "".join(f"q{n},0,1\n" for n in range(120)))
    model = f"batch:{sys.executable} -S harness.py {{ids}} {{out}}"
    with pytest.raises(sw.StopwiseError, match="no metric 'safe'"):
        whole_run(model, metric="safe", run="a")
    assert whole_run(model, metric="safe", history="old.csv", run="b").estimate == pytest.approx(1)
