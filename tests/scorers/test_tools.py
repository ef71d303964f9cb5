"""Tools in requests, and tool calls in replies. The models are simulated."""

import csv
import itertools
import json
import random
import shlex
from pathlib import Path

import polars as pl
import pytest

import stopwise as sw
from stopwise.data.errors import InputError
from stopwise.formats.journal import outcome_from, read_journal
from stopwise.running.executors import awaited
from stopwise.scorers import (
    Endpoint,
    Graded,
    Judge,
    ResponseText,
    contains,
    grader_for,
    literal,
    messages_of,
    tool_call,
    tools_of,
)
from tests.support.server import FakeServer, Request, chat

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
BARE = {"name": "weather", "description": "The weather.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": BARE}]
OSLO = {"name": "weather", "arguments": {"city": "Oslo"}}
ASK = {"role": "user", "content": "Oslo"}
NOWHERE = "http://127.0.0.1:1/v1"


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def call(name="weather", arguments='{"city": "Oslo"}'):
    return {"id": "c1", "type": "function", "function": {"name": name, "arguments": arguments}}


def calling(request, text=None):
    city = json.dumps({"city": request.prompt})
    return chat(text, "tool_calls", tool_calls=[call(arguments=city)])


def item_of(**row):
    return sw.read_items([row if "messages" in row else {"text": "Oslo"} | row])[0]


def score(item, *calls):
    return tool_call(item, ResponseText("", calls))


def save(rows):
    Path("items.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return "items.jsonl"


def cities(count=20):
    keys = ([{"name": "weather", "arguments": {"city": f"c{n}"}}] for n in range(count))
    return [{"id": n, "query": f"c{n}", "tools": TOOLS, "answers": k} for n, k in enumerate(keys)]


def estimate(cli, server, *options):
    model = ("--model", "openai:m", "--base-url", server.url)
    return cli("estimate", "items.jsonl", *model, "--budget", 6, "--seed", 0, "--json", *options)


@pytest.mark.parametrize(
    "tools",
    [
        TOOLS,
        json.dumps(TOOLS),
        repr(TOOLS),
        BARE,
        [json.dumps(BARE)],
        [{"type": "function", **BARE}],
        [{"name": "weather", "description": "The weather.", "input_schema": SCHEMA}],
        [BARE | {"parameters": SCHEMA | {"type": "dict"}}],
        [BARE | {"parameters": {"city": {"type": "str"}}}],
        [BARE | {"parameters": json.dumps(SCHEMA)}],
    ],
)
def test_each_way_to_store_tools_gives_the_same_request(tools):
    model, item = Endpoint("m", base_url=NOWHERE), item_of(tools=tools)
    model.check_items([item])
    body = model.request(item)["body"]
    assert (body["messages"], body["tools"]) == ([ASK], TOOLS)


def test_python_types_become_a_schema():
    listed = {
        "type": {"type": "List[List[int]]"},
        "unit": {"type": "str, optional"},
        "f": {"type": "Callable[[float], float]", "default": "sin"},
    }
    [tool] = tools_of(item_of(tools=[{"name": "f", "parameters": listed}]))["tools"]
    rows = {"type": "array", "items": {"type": "array", "items": {"type": "integer"}}}
    assert tool["function"]["parameters"] == {
        "type": "object",
        "properties": {"type": rows, "unit": {"type": "string"}, "f": {"default": "sin"}},
        "required": ["type"],
    }


def test_a_spreadsheet_gives_tools_choice_and_keys():
    with Path("a.csv").open("w", newline="") as file:
        header = "question tools tool_choice parallel_tool_calls expected_tool expected_arguments"
        csv.writer(file).writerows([
            header.split(),
            ["Oslo", json.dumps(TOOLS), "weather", "FALSE", "weather", '{"city": "Oslo"}'],
            ["Hello", json.dumps(TOOLS), "", "", "none", ""],
        ])  # fmt: skip
    items = sw.read_items("a.csv")
    Graded(Endpoint("m", base_url=NOWHERE), grader_for(items)).check_items(items)
    forced = {"type": "function", "function": {"name": "weather"}}
    assert tools_of(items[0]) == {
        "tools": TOOLS,
        "tool_choice": forced,
        "parallel_tool_calls": False,
    }
    assert tools_of(items[1]) == {"tools": TOOLS}
    assert [score(items[0], OSLO), score(items[0], call(arguments="{}"))] == [1, 0]
    assert [score(items[1]), score(items[1], OSLO)] == [1, 0]


def test_the_nulls_that_parquet_adds_change_nothing():
    clock = {"name": "clock", "parameters": {"type": "object", "properties": {"tz": {"type": "x"}}}}
    utc = {"name": "clock", "arguments": {"tz": "UTC"}}
    rows = [{"query": "a", "tools": [BARE], "answers": [OSLO]}]
    rows += [{"query": "b", "tools": [clock], "answers": [utc]}]
    pl.read_ndjson(save(rows)).write_parquet("a.parquet")
    item = sw.read_items("a.parquet")[0]
    assert tools_of(item) == {"tools": TOOLS}
    assert score(item, OSLO) == 1


@pytest.mark.parametrize(
    "turns",
    [
        [{"role": "assistant", "tool_calls": [call()]}, {"role": "tool", "content": '{"c": 3}'}],
        [{"role": "assistant", "function_call": OSLO}, {"role": "function", "content": {"c": 3}}],
        [
            {"from": "function_call", "value": json.dumps(OSLO)},
            {"from": "observation", "value": '{"c": 3}'},
        ],
    ],
)
def test_a_conversation_may_end_with_a_tools_result(turns):
    item = item_of(messages=[ASK, *turns, {"role": "assistant", "content": "3"}], tools=TOOLS)
    question, calls, result = messages_of(item)
    [made] = calls["tool_calls"]
    assert (question, made["function"]) == (ASK, call()["function"])
    assert result == {"role": "tool", "content": '{"c": 3}', "tool_call_id": made["id"]}
    assert grader_for([item]).__name__ == "number"


@pytest.mark.parametrize(
    "row",
    [
        {"answer": OSLO},
        {"answers": json.dumps([OSLO])},
        {"expected_tool_calls": [call()], "answer": "It rains."},
        {"expected": "weather(city='Oslo')"},
        {"ground_truth": [{"weather": {"city": "Oslo"}}]},
        {"ground_truth": [{"weather": {"city": ["Christiania", "oslo"], "unit": ["C", ""]}}]},
        {"messages": [ASK, {"role": "assistant", "tool_calls": [call()]}]},
    ],
)
def test_each_form_of_key_chooses_the_grader_and_is_not_sent(row):
    item = item_of(tools=TOOLS, **row)
    model = Graded(Endpoint("m", base_url=NOWHERE), grader_for([item]))
    model.check_items([item])
    assert model.request(item)["body"]["messages"] == [ASK]
    assert model.grader is tool_call
    wrong = [[], [OSLO, OSLO], [call("clock")], [call(arguments='{"city": "Bern"}')]]
    assert [score(item, *calls) for calls in [[OSLO], *wrong]] == [1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('{"b": [true, {"c": "x"}], "a": 1.0}', 1),
        ('{"a": true, "b": [true, {"c": "x"}]}', 0),
        ('{"a": 1, "b": [1, {"c": "x"}]}', 0),
        ('{"a": "1", "b": [true, {"c": "x"}]}', 0),
        ('{"a": 1, "b": [{"c": "x"}, true]}', 0),
        ('{"a": 1, "b": [true, {"c": "X"}]}', 0),
        ('{"a": 1, "b": [true, {"c": "x"}], "d": 2}', 0),
        ("{'a': 1, 'b': [True, {'c': 'x'}]}", 0),
        ('{"a": 1, "b": [true, {"c": "x"}]', 0),
        pytest.param("[" * 100_000, 0, id="deep"),
    ],
)
def test_arguments_are_compared_as_json(written, expected):
    item = item_of(answer={"name": "f", "arguments": {"a": 1, "b": [True, {"c": "x"}]}})
    assert score(item, call("f", written)) == expected


def test_a_list_is_one_value_where_the_tool_takes_a_list():
    tools = [{"name": "add", "parameters": {"xs": {"type": "List[int]"}}}]
    for key in ([1, 2], [[1, 2], [2, 1]]):
        item = item_of(tools=tools, answer={"add": {"xs": key}})
        assert [score(item, call("add", f'{{"xs": {xs}}}')) for xs in ([1, 2], 1)] == [1, 0]


def test_calls_are_paired_as_by_trying_every_order():
    dice, tools = random.Random(0), [{"name": "f", "parameters": {"x": {"type": "int"}}}]
    seen = set()
    for _ in range(100):
        allowed = [dice.sample(range(4), 2) for _ in range(3)]
        given = dice.choices(range(4), k=3)
        key = [{"f": {"x": values}} for values in allowed]
        item = sw.Item("q", fields={"tools": tools, "expected_calls": key})
        orders = itertools.permutations(given)
        right = any(all(x in xs for x, xs in zip(o, allowed, strict=True)) for o in orders)
        assert score(item, *(call("f", json.dumps({"x": x})) for x in given)) == right
        seen.add(right)
    assert seen == {True, False}


@pytest.mark.parametrize(
    ("rows", "options", "grader", "said"),
    [
        ([{"tools": "calculator", "answer": "4"}], {}, contains, "not a list of tools"),
        ([{"tools": TOOLS}, {"tools": "[{"}], {"prompt": "{text}"}, contains, "as other items"),
        ([{"tools": TOOLS}], {"sampling": {"tools": TOOLS}}, contains, "in one place"),
        ([{"tools": TOOLS, "tool_choice": "clock"}], {}, contains, "one of its tools"),
        ([{"tools": [BARE | {"name": n} for n in ("a.b", "a_b")]}], {}, contains, "Rename one"),
        ([{"tools": TOOLS, "answer": "weather"}], {}, contains, "--grader tool-call"),
        ([{"answer": OSLO}], {"sampling": {"tools": TOOLS}}, literal, "--grader tool-call"),
        ([{"answer": OSLO}], {}, tool_call, "would not be told"),
        ([{"tools": TOOLS, "answer": "clock()"}], {}, tool_call, "no such tool"),
        ([{"tools": TOOLS, "answer": "weather(city=input())"}], {}, tool_call, "cannot be read"),
        ([{"tools": TOOLS, "answer": OSLO}, {"tools": TOOLS}], {}, tool_call, "no expected tool"),
    ],
)
def test_what_would_be_misasked_or_misgraded_is_refused(rows, options, grader, said):
    items = sw.read_items([{"text": f"Question {n}"} | row for n, row in enumerate(rows)])
    with pytest.raises(InputError, match=said):
        Graded(Endpoint("m", base_url=NOWHERE, **options), grader).check_items(items)


def test_the_remedy_for_a_file_without_keys_works(cli):
    save({"id": n, "question": [[ASK]], "function": [BARE]} for n in range(20))
    with FakeServer(lambda request: "I cannot.") as server:
        refused = estimate(cli, server)
        assert (refused.status, server.requests) == (2, [])
        remedy = shlex.split(refused.err[refused.err.rindex("--column") :])
        assert json.loads(estimate(cli, server, *remedy).out)["estimate"] == 1
    assert server.requests[0].body["messages"] == [ASK]


def test_calls_are_read_from_text_only_where_no_tools_were_sent():
    item, written = item_of(tools=TOOLS, answer=OSLO), f"<tool_call>{json.dumps(OSLO)}</tool_call>"
    with FakeServer(lambda request: written) as server:
        native = Graded(Endpoint("m", base_url=server.url), tool_call)(item)
        told = Graded(Endpoint("m", base_url=server.url, prompt="{tools} {text}"), tool_call)(item)
    assert (native.score, native.metrics["no_answer"], told.score) == (0, True, 1)
    assert ["tools" in request.body for request in server.requests] == [True, False]


def test_graders_get_the_files_name_for_a_tool_with_a_dot():
    item = item_of(tools=[BARE | {"name": "sky.now"}], answer="sky.now(city='Oslo')")

    def answer(request):
        assert request.body["tools"][0]["function"]["name"] == "sky_now"
        return chat(None, "tool_calls", tool_calls=[call("sky_now")])

    with FakeServer(answer) as server:
        outcome = Graded(Endpoint("m", base_url=server.url), tool_call)(item)
    assert (outcome.score, outcome.tool_calls[0].name) == (1, "sky.now")


@pytest.mark.parametrize(
    ("finish", "tokens", "expected"),
    [("length", 5, "truncated"), ("tool_calls", 8, "truncated"), ("tool_calls", 5, None)],
)
def test_a_call_that_was_cut_off_is_not_graded(finish, tokens, expected):
    reply = chat(None, finish, (10, tokens), tool_calls=[call(arguments='{"city": "Os')])
    with FakeServer(lambda request: reply) as server:
        model = Endpoint("m", base_url=server.url, sampling={"max_tokens": 8})
        outcome = Graded(model, tool_call)(item_of(tools=TOOLS, answer=OSLO))
    assert (outcome.failure, outcome.score) == (expected, None if expected else 0)


@pytest.mark.parametrize(("choice", "failure"), [("auto", None), ("required", "tools_ignored")])
def test_a_server_that_ignores_tool_choice_gives_no_grade(choice, failure):
    item = item_of(tools=TOOLS, tool_choice=choice, answer=OSLO)
    with FakeServer(lambda request: "It is mild.") as server:
        outcome = Graded(Endpoint("m", base_url=server.url), tool_call)(item)
    assert (outcome.failure, outcome.score) == (failure, None if failure else 0)


async def reads_text_later(item, response):
    return "check" in response


@pytest.mark.parametrize("grader", [contains, lambda item, text: "check" in text, reads_text_later])
def test_a_grade_that_ignored_the_calls_needs_a_rule(grader):
    def outcome(rule):
        model = Graded(
            lambda item: ResponseText("Let me check.", [OSLO]),
            grader,
            on_reply={"tool_calls": rule},
        )
        return awaited(model(sw.Item("q", text="Oslo", answer="check")))

    assert outcome("fail").failure == "tool_calls"
    assert [outcome(rule).score for rule in ("fail", "grade", 0.25)] == [None, 1, 0.25]


def test_a_judge_sees_tools_results_key_and_calls():
    turns = [{"role": "assistant", "tool_calls": [call()]}, {"role": "tool", "content": "Busy."}]
    item = item_of(messages=[ASK, *turns, turns[0]], tools=TOOLS)
    shown = []
    judge = Judge(lambda asked: shown.append(asked.text) or "SCORE: 1", rubric="Right?")
    with FakeServer(lambda request: calling(request, "<think>Again")) as server:
        assert Graded(Endpoint("m", base_url=server.url), judge)(item).score == 1
    assert "The weather." in shown[0]
    assert "<question>\nOslo\n" in shown[0]
    assert "[tool]\nBusy." in shown[0]
    assert '<expected_answer>\na call of weather {"city": "Oslo"}' in shown[0]
    assert '<response>\n[{"name": "weather", "arguments": {"city": "Busy."}}]' in shown[0]


@pytest.mark.parametrize("options", [(), ("--repeats", 2)])
def test_a_resumed_run_grades_the_calls_that_it_paid_for(cli, options):
    save(cities())
    with FakeServer(calling) as server:
        first = estimate(cli, server, "--run", "r", *options)
        assert json.loads(first.out)["estimate"] == 1
        paid, path = len(server.requests), Path("r/journal.jsonl")
        lines = path.read_text().splitlines(keepends=True)
        last = max(at for at, line in enumerate(lines) if json.loads(line)["type"] == "reply")
        path.write_text("".join(lines[: last + 1]))
        assert json.loads(cli("resume", "r", "--json").out)["estimate"] == 1
        assert len(server.requests) == paid
        save([row | {"tools": [BARE | {"description": "Other."}]} for row in cities()])
        assert "changed since it began" in estimate(cli, server, "--run", "r", *options).err
    outcomes = list(map(outcome_from, read_journal(Path("r")).of_type("outcome")))
    assert {made.name for outcome in outcomes for made in outcome.tool_calls} == {"weather"}
    responses = sw.read_results("r").table["response"]
    assert all(json.loads(text)[0]["name"] == "weather" for text in responses)


def test_a_key_in_the_arguments_stays_off_the_disk(cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-made-up-0123456789abcdef")
    save(cities())
    reply = chat(None, "tool_calls", tool_calls=[call(arguments=json.dumps({"city": key}))])
    with FakeServer(lambda request: reply) as server:
        estimate(cli, server, "--run", "r")
    journal = Path("r/journal.jsonl").read_text()
    assert "[hidden]" in journal
    assert key not in journal


def test_a_dry_run_and_a_batch_have_the_tools(cli):
    begin = ("estimate", save(cities()), "--model", "openai:m", "--batch", "--budget", 6)
    shown = cli(*begin, "--dry-run").out
    assert "description: The weather." in shown
    assert "Expected: a call of weather" in shown
    ran = cli(*begin, "--run", "r")
    while paths := cli("ask", "r").out.splitlines():
        results = []
        for request in map(json.loads, Path(paths[0]).read_text().splitlines()):
            assert request["body"]["tools"] == TOOLS
            reply = {"status_code": 200, "body": calling(Request("", request["body"], None, 0))}
            results.append(json.dumps({"custom_id": request["custom_id"], "response": reply}))
        Path("out.jsonl").write_text("\n".join(results))
        ran = cli("tell", "r", "out.jsonl", "--json")
    assert json.loads(ran.out)["estimate"] == 1
