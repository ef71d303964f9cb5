import json
import sys
from pathlib import Path

import pytest
from support.server import FakeServer, chat, error
from support.sums import answer_sum

from stopwise.formats.journal import read_journal

KEY, OTHER_KEY = "not-a-real-key-123", "another-unreal-key"


@pytest.fixture
def server():
    with FakeServer(answer_sum) as running:
        yield running


@pytest.fixture
def certify(cli, sums):
    return lambda *flags: cli("certify", sums, "--run", "run", "--seed", 0, "--json", *flags)


@pytest.fixture
def live(certify, server):
    usual = ("--model", "openai:good", "--base-url", server.url, "--concurrency", 2)
    return lambda *flags: certify(*usual, *flags)


def stored_text():
    return "".join(path.read_text() for path in Path("run").iterdir())


def test_a_run_is_capped_by_cost_and_resumed(cli, live, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    ran = live("--grader", "number", "--width", 0.3, "--price", 1000, 2000, "--max-cost", 0.19)
    capped = json.loads(ran.out)
    assert (ran.status, capped["stop_reason"]) == (3, "cost")
    assert capped["calls"] in (10, 11)  # One call may be in flight when the cap is met.
    assert capped["cost"] == pytest.approx(0.02 * capped["calls"])
    result = json.loads(cli("resume", "run", "--max-cost", 100, "--json").out)
    assert result["low"] <= 0.8 <= result["high"] <= result["low"] + 0.3
    assert (result["calls"], result["tokens"]) == (len(server.requests), 15 * result["calls"])
    assert KEY not in stored_text()


def test_a_grader_is_chosen_and_named(live):
    ran = live("--width", 0.3)
    result = json.loads(ran.out)
    assert result["low"] <= 0.8 <= result["high"]
    assert "The grader is number" in ran.err


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (("--grader", "numbr"), "give exact, contains"),
        (("--grader", "regex:("), "not a regular expression"),
        (("--grader", "judge:openai:j"), "no rubric"),
        (("--grader", "judge:openai:j --colour", "--rubric", "a"), "--colour"),
        (("--grader", "judge:openai:j", "--rubric", "{gold}"), "rubric uses {gold}"),
        (("--grader", "number", "--rubric", "a"), "Only a judge"),
        (("--grader", "choice"), "names no option"),
        (("--grader", "number", "--prompt", "{context} {text}"), "uses {context}"),
        (("--grader", "number", "--prompt", "@absent.txt"), "absent.txt"),
        (("--grader", "number", "--sampling", "top_p"), "give a pair"),
        (("--grader", "number", "--on-reply", "long=grade"), "truncated"),
        (("--grader", "number", "--on-reply", "empty=7"), "outside the range"),
        (("--grader", "number", "--max-cost", 1), "prices of 'good'"),
        (("--grader", "judge:openai:j", "--rubric", "a", "--max-cost", 1, "--price", 1, 1), "'j'"),
    ],
)
def test_bad_flags_are_refused_before_any_call(live, server, flags, problem):
    ran = live(*flags)
    assert (ran.status, server.requests) == (2, [])
    assert problem in ran.err


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (("--model", "manual", "--threshold", "70%"), "such as 0.7 for 70%"),
        (("--model", "manual"), "--threshold is missing. See: stopwise gate --help"),
        (("--model", "manual", "--threshold"), "--threshold requires an argument"),
        (("--model", "manual", "--treshold", 0.7), "Did you mean --threshold"),
        (("--model", "some-model", "--threshold", 0.7), "as in openai:NAME"),
    ],
)
def test_a_mistyped_command_line_gets_a_remedy(cli, sums, flags, remedy):
    ran = cli("gate", sums, *flags)
    assert ran.status == 2
    assert remedy in ran.err


def test_flags_that_no_model_reads_are_named(certify):
    ran = certify("--model", "manual", "--temperature", 0, "--grader", "number")
    assert "--temperature is ignored" in ran.err
    assert "--grader is ignored" in ran.err
    assert "--price" not in ran.err


def test_a_run_stopped_by_failures_explains_the_commonest(live, server):
    server.answer = lambda request: chat("The answer", finish="length")
    ran = live("--grader", "number", "--temperature", 0)
    assert ran.status == 4
    assert "The commonest failure is 'truncated'" in ran.err
    assert "--reply-tokens" in ran.err
    assert "is ignored" not in ran.err


def test_credentials_are_refused_even_where_no_model_would_use_them(certify):
    url = f"http://me:{KEY}@127.0.0.1/v1"
    ran = certify("--model", "column:response", "--grader", "number", "--base-url", url)
    assert ran.status == 2
    assert KEY not in ran.err
    assert not Path("run").exists()


def test_a_fixed_key_lets_the_run_resume(cli, live, server, monkeypatch):
    server.key = KEY
    monkeypatch.setenv("OPENAI_API_KEY", OTHER_KEY)
    ran = live("--grader", "number", "--budget", 10)
    assert ran.status == 2
    assert "refused the key in OPENAI_API_KEY" in ran.err
    assert OTHER_KEY not in ran.err + stored_text()
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    result = json.loads(cli("resume", "run", "--json").out)
    assert (result["calls"], result["failed"]) == (10, 0)


def test_an_outage_stops_the_run_and_costs_it_nothing(cli, certify, server):
    server.answer = lambda request: error(500)
    flags = ("--model", "openai:good", "--base-url", server.url, "--grader", "number")
    assert certify(*flags, "--attempts", 2, "--width", 0.4).status == 4
    server.answer = answer_sum
    ran = cli("resume", "run", "--json")
    assert (ran.status, json.loads(ran.out)["failed"]) == (0, 0)


def test_each_side_and_the_judge_have_their_own_settings(cli, sums, server, monkeypatch):
    def verdict(request):
        expected = request.prompt.split("<expected_answer>\n")[1].split()[0]
        return chat(f"SCORE: {5 if f'is {expected}.' in request.prompt else 1}")

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("JUDGE_KEY", OTHER_KEY)
    Path("prompt.txt").write_text("Add: {text}\n")
    with FakeServer(answer_sum) as old, FakeServer(verdict, key=OTHER_KEY) as judge:
        ran = cli(
            *("compare", sums, "--model", "openai:good", "--base-url", server.url, "--seed", 0),
            *("--against", f"openai:weak --base-url {old.url} --prompt 'Old: {{text}}'"),
            *("--grader", f"judge:openai:j --base-url {judge.url} --api-key-env JUDGE_KEY"),
            *("--rubric", "5 if right", "--score-range", 1, 5, "--prompt", "@prompt.txt"),
            *("--temperature", 0.5, "--reply-tokens", 9, "--concurrency", 4, "--json"),
        )
    assert json.loads(ran.out)["verdict"] == "better"
    firsts = [running.requests[0] for running in (server, old, judge)]
    assert [request.key for request in firsts] == [KEY, None, OTHER_KEY]
    assert [request.prompt[:4] for request in firsts] == ["Add:", "Old:", "Grad"]
    assert [request.body.get("max_tokens") for request in firsts] == [9, 9, None]


@pytest.mark.parametrize(
    "flags",
    [
        ("--model", "python:user_code:score"),
        ("--model", "python:user_code.py:score"),
        ("--model", "python:user_code:built"),
        ("--model", "python:user_code:answer", "--grader", "python:user_code:grade"),
        ("--model", "column:response", "--grader", "number"),
        ("--model", f"command:'{sys.executable}' -S program.py", "--grader", "contains"),
    ],
)
def test_every_kind_of_model_gives_its_scores(certify, flags):
    Path("user_code.py").write_text(
        "from stopwise.scorers import Graded, number\n"
        "def score(item): return int(item.id[1:]) % 5 > 0\n"
        "async def answer(item): return item.fields['response']\n"
        "def grade(item, response): return response == f'It is {item.answer}.'\n"
        "built = Graded(answer, number)\n"
    )
    Path("program.py").write_text("import json; print(json.loads(input())['fields']['response'])")
    result = json.loads(certify(*flags, "--budget", 8, "--name", "mine").out)
    scores = {seen["item"]: seen["score"] for seen in result["observed"]}
    assert scores == {item: int(item[1:]) % 5 > 0 for item in scores}
    assert set(scores.values()) == {0, 1}
    assert read_journal(Path("run")).header["scorers"]["model"]["name"] == "mine"


@pytest.mark.parametrize(
    ("code", "spec", "problem"),
    [
        ("", "user_code", "python:MODULE:FUNCTION"),
        ("", "absent.inner:score", "no module 'absent.inner'"),
        ("def scores(item): ...", "user_code:score", "It has: 'scores'"),
        ("\nimport absent_library", "user_code:score", "user_code.py, line 2"),
        ("def score(:", "user_code:score", "SyntaxError"),
        ("raise SystemExit(0)", "user_code:score", "SystemExit"),
    ],
)
def test_a_function_that_cannot_be_imported_is_explained(certify, code, spec, problem):
    Path("user_code.py").write_text(code)
    ran = certify("--model", f"python:{spec}")
    assert ran.status == 2
    assert problem in ran.err


def test_a_run_that_begins_anew_is_not_said_to_resume(certify, server):
    server.answer = lambda r: answer_sum(r) if r.body["model"] == "good" else error(404, "No model")
    flags = ("--base-url", server.url, "--grader", "number", "--budget", 5)
    mistyped = certify("--model", "openai:goof", *flags)
    assert (mistyped.status, "To resume" in mistyped.err) == (2, False)
    corrected = certify("--model", "openai:good", *flags)
    assert json.loads(corrected.out)["calls"] == 5
    assert "Resuming" not in corrected.err
    assert "Resuming the run in run." in certify("--model", "openai:good", *flags).err


def test_an_unfinished_recording_is_refused_with_the_command_that_finishes_it(cli, sums, server):
    model = ("--model", "openai:good", "--base-url", server.url, "--concurrency", 1)
    assert cli("record", sums, *model, "--run", "old", "--max-tokens", 1).status == 3
    ran = cli("certify", sums, "--model", "replay:old", "--budget", 5)
    assert ran.status == 2
    assert "this recording of good is not finished" in ran.err
    assert ran.err.endswith(f"Finish it first: stopwise resume {Path('old').resolve()}\n")


def test_a_stated_direction_is_not_warned_of(cli, sums, server):
    model = ("--model", "openai:good", "--base-url", server.url)
    assert cli("record", sums, *model, "--run", "old").status == 0
    flags = ("--metric", "tokens", "--score-range", 0, 1000, "--budget", 10, "--over", "run")
    compare = ("compare", sums, *model, "--against", "replay:old", *flags)
    stated = cli(*compare, "--lower-is-better")
    assert stated.status in (0, 1, 3), stated.err
    assert "lower is better" not in stated.err
    assert "--lower-is-better" in cli(*compare).err
