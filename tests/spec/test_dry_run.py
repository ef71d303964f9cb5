import json
from pathlib import Path

import pytest

COMMANDS = {
    "estimate": [],
    "certify": ["--width", 0.9],
    "gate": ["--threshold", 0.5],
    "compare": ["--against", "openai:weak --system Careful."],
    "discover": [],
    "generate": ["--writer", "openai:writer", "--warm-up", 3],
    "ability": ["--templates", "t.txt"],
    "hunt": [],
}


@pytest.mark.parametrize("verb", COMMANDS)
def test_it_shows_what_a_run_then_sends_and_leaves_nothing(cli, server, verb):
    server.answer = lambda request: "1"
    Path("t.txt").write_text("One: {text}\nTwo: {text}\n")
    model = ["--model", "openai:a", "--base-url", server.url, "--reply-tokens", 9]
    command = [verb, "arithmetic" if verb == "hunt" else "items.jsonl", *model, *COMMANDS[verb]]
    command += ["--budget", 12, "--run", "run", "--markdown", "a.md"]
    before = set(Path().iterdir())
    shown = json.loads(cli(*command, "--dry-run", "--json").out)
    assert (server.requests, set(Path().iterdir())) == ([], before)

    drawn = [request for request in shown["requests"] if request["drawn"]]
    assert drawn
    assert all(request["grader"] and request["expected"] for request in drawn)
    ran = json.loads(cli(*command, "--seed", shown["seed"], "--json").out)
    assert ran["calls"] <= shown["forecast"]["calls"]["most"] <= 12
    assert ran["full_run"] == shown["forecast"]["full_run"]
    sent = [request.body for request in server.requests]
    assert all(request["sent"]["body"] in sent for request in drawn)


def test_the_text_has_the_prompt_the_letter_and_the_coverage_but_no_key(cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdef")
    rows = [{"id": n, "question": f"{n}?\x1b", "choices": ["x", "y"], "answer": "y"} for n in "ab"]
    Path("choices.json").write_text(json.dumps(rows))
    Path("past.csv").write_text("model,item,score\nm,a,1\nn,a,0\n")
    model = ["--model", "openai:a", "--base-url", server.url]
    ran = cli("certify", "choices.json", *model, "--history", "past.csv", "--dry-run")
    for part in ("| a?\\x1b", "| B. y", "Grader: choice", "Expected: B", "1 of them (50.0%)"):
        assert part in ran.out
    assert (ran.status, "sk-01" in ran.out + ran.err) == (0, False)


def test_no_judge_surrogate_function_or_embedder_is_called(cli, server):
    models = ["--model", "python:own_models:interrupted", "--surrogate", "openai:cheap"]
    judge = ["--grader", "judge:openai:j", "--rubric", "Be fair.", "--base-url", server.url]
    embedder = ["--embedder", "openai:e", "--embedder-url", server.url]
    ran = cli("certify", "items.jsonl", *models, *judge, *embedder, "--dry-run")
    assert (ran.status, server.requests) == (0, [])
    assert "Be fair." in ran.out
    assert "\nAn example call to " in ran.out
    assert "Call 1 to cheap (surrogate): " in ran.out


@pytest.mark.parametrize(
    ("grader", "answer", "expected"),
    [
        ("number", "6 * 100 = <<6*100=600>>600, and 1,450 more.\n#### 2,050", "2050"),
        ("number", "Half of 25 is left.\n#### -12.50", "-12.5"),
        ("number", "1/3", "1/3"),
        ("number", "25%", "25%"),
        ("number", "1.5 million", "1.5 million"),
        ("math", r"Halving 1 gives $\boxed{\frac{1}{2}}$.", r"\frac{1}{2}"),
        ("contains", "Route 66", "Route 66"),
    ],
)
def test_it_shows_the_answer_that_the_grader_looks_for(cli, server, grader, answer, expected):
    if grader == "math":
        pytest.importorskip("math_verify")
    Path("one.json").write_text(json.dumps([{"question": "How much?", "answer": answer}]))
    model = ["--model", "openai:a", "--base-url", server.url, "--grader", grader]
    shown = json.loads(cli("estimate", "one.json", *model, "--dry-run", "--json").out)
    assert shown["requests"][0]["expected"] == [expected]
