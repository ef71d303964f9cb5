"""An endpoint's calls as batch files. The services are simulated."""

import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import stopwise as sw
from stopwise.formats import batch_files
from stopwise.formats.journal import read_journal
from stopwise.scorers import BatchEndpoint, Endpoint, Graded, Judge, PairwiseJudge, number
from tests.support.server import FakeServer, Raw, Request, chat, error
from tests.support.sums import answer_sum, sum_items

GATE = ("gate", "items.jsonl", "--threshold", 0.6, "--seed", 1, "--grader", "number")
BATCH = ("--model", "openai:m", "--batch", "--run", "r")
EXPIRED = {"response": None, "error": {"code": "batch_expired", "message": "It came too late."}}

pytestmark = pytest.mark.usefixtures("sums")


def lines_of(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def save(path, lines):
    Path(path).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def result_of(request, reply=None):
    """Write a line as OpenAI does, for a body, a `Raw` reply, or by default the model's answer."""
    reply = reply or chat(answer_sum(Request("", request["body"], None, 0)))
    reply = reply if isinstance(reply, Raw) else Raw(200, reply)
    response = {"status_code": reply.status, "request_id": "req", "body": reply.body}
    return {"id": "x", "custom_id": request["custom_id"], "response": response, "error": None}


def asked(cli):
    """Return the requests of each file that `ask` writes."""
    ran = cli("ask", "r")
    assert ran.status == 0, ran.err
    return [lines_of(path) for path in ran.out.splitlines()]


def begun(cli, *options):
    assert cli(*GATE, *BATCH, *options).status == 3
    [requests] = asked(cli)
    return requests


def told(cli, lines, *options):
    return cli("tell", "r", save("output.jsonl", lines), *options)


def finished(cli):
    """Answer every file, last line first. Return the result and all the files."""
    every = []
    while files := asked(cli):
        every += files
        ran = told(cli, [result_of(r) for file in files for r in file][::-1], "--json")
    return json.loads(ran.out), every


def ids(requests):
    return [request["custom_id"] for request in requests]


def records(kind):
    return list(read_journal(Path("r")).of_type(kind))


def failures():
    return [record["failure"] for record in records("outcome") if record.get("failure")]


def test_a_batch_sends_what_a_live_run_sends_and_reaches_its_result(cli):
    options = ("--system", "Be brief.", "--temperature", 0.5, "--reply-tokens", 9, "--price", 2, 8)
    with FakeServer(answer_sum) as server:
        command = (*GATE, *options, "--base-url", server.url)
        assert cli(*command, *BATCH).status == 3
        result, files = finished(cli)
        assert not server.requests
        live = json.loads(cli(*command, "--model", "openai:m", "--rounds", 4, "--json").out)
    requests = [request for file in files for request in file]
    assert 1 <= len(files) <= 4
    live_only = {"stream": True, "stream_options": {"include_usage": True}}
    assert all(r.body.pop(name) == v for r in server.requests for name, v in live_only.items())
    assert sorted(json.dumps(r["body"]) for r in requests) == sorted(
        json.dumps(r.body) for r in server.requests
    )
    assert {(r["method"], r["url"]) for r in requests} == {("POST", "/v1/chat/completions")}
    assert len(set(ids(requests))) == len(requests)
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in ids(requests))
    for name in ("verdict", "low", "high", "calls", "tokens", "cost"):
        assert result[name] == live[name]
    assert result["cost"] == pytest.approx(len(requests) * (10 * 2 + 5 * 8) / 1e6)


def test_each_file_has_one_model_and_keeps_the_limits(cli, monkeypatch):
    monkeypatch.setattr(batch_files, "MOST_REQUESTS", 25)
    cli("compare", "items.jsonl", *BATCH, "--against", "openai:weak", "--seed", 1)
    result, files = finished(cli)
    assert result["verdict"] == "better"
    assert max(map(len, files)) == 25
    assert {frozenset(r["body"]["model"] for r in file) for file in files} == {
        frozenset(["m"]),
        frozenset(["weak"]),
    }


def test_a_file_is_filled_up_to_its_size(monkeypatch):
    monkeypatch.setattr(batch_files, "MOST_BYTES", 6)
    parts = batch_files.within_limits([b"ab\n", b"cd\n", b"e\n", b"fghi\n"])
    assert list(parts) == [[b"ab\n", b"cd\n"], [b"e\n"], [b"fghi\n"]]


def as_vllm(status, said):
    return {"response": {"status_code": status, "request_id": "v", "body": None}, "error": said}


def test_each_line_means_what_it_means_live(cli):
    too_long = {"message": "This model's maximum context length is 8 tokens.", "code": 400}
    stay_open = [
        EXPIRED,
        {"response": None, "error": {"code": "batch_cancelled", "message": "Stopped."}},
        error(429, "Slow down."),
        error(429, "No more.", "insufficient_quota"),
        error(503, "Overloaded."),
        error(400, "Unsupported parameter: 'top_k'."),
        as_vllm(404, {"error": {"message": "The model `m` does not exist.", "code": 404}}),
    ]
    fail = [
        (Raw(200, chat("The ans", "length")), "truncated"),
        (Raw(200, chat("", "content_filter")), "filtered"),
        (Raw(200, chat(None, refusal="No.")), "refused"),
        (Raw(200, {"choices": []}), "malformed"),
        (error(500, "Oops."), "server"),
        ({"response": None, "error": {"code": "request_timeout", "message": "Slow."}}, "timeout"),
        (as_vllm(400, {"error": too_long}), "rejected"),
        (as_vllm(400, {"object": "error", **too_long}), "rejected"),
        (as_vllm(400, "Something odd."), "rejected"),
    ]
    requests = begun(cli, "--rounds", 1)
    lines = list(map(result_of, requests))
    for place, reply in enumerate([*stay_open, *(reply for reply, _ in fail)]):
        at = 2 * place
        is_raw = isinstance(reply, Raw)
        lines[at] = result_of(requests[at], reply) if is_raw else lines[at] | reply
    assert "stay open: 7." in told(cli, lines).err
    assert failures() == [kind for _, kind in fail]
    assert asked(cli) == [requests[:14:2]]


@pytest.mark.parametrize("order", [("errors", "output"), ("output", "errors")])
def test_an_outage_stays_open_and_a_lone_fault_fails_in_either_order(cli, order):
    requests = begun(cli, "--rounds", 1)
    broken = [requests[2], *requests[10:25]]
    save("errors", [result_of(request, error(500, "Oops.")) for request in broken[::-1]])
    save("output", [result_of(request) for request in requests if request not in broken])
    for name in order:
        cli("tell", "r", name)
    assert failures() == ["server"]
    assert asked(cli) == [requests[10:25]]
    told(cli, [result_of(requests[10], error(500, "Oops."))])
    assert failures() == ["server", "server"]


@pytest.mark.parametrize(("step", "status"), [(1, 2), (2, 3)])
@pytest.mark.parametrize("words", ["Invalid 'messages'", "max_tokens is too large"])
def test_requests_that_are_refused_for_their_form_give_no_verdict(cli, words, step, status):
    requests = begun(cli, "--failure-score", 0)
    refused = [result_of(request, error(400, words)) for request in requests]
    ran = told(cli, refused[::step])
    assert ran.status == status
    assert words in " ".join(ran.err.split())
    assert not records("outcome")
    assert asked(cli) == [requests]


def test_a_refused_batch_begins_again_in_its_folder_with_the_option_corrected(cli):
    requests = begun(cli, "--reply-tokens", 32000, "--failure-score", 0)
    refusal = error(400, "max_tokens is too large: 32000.")
    assert told(cli, [result_of(request, refusal) for request in requests]).status == 2
    assert {r["body"]["max_completion_tokens"] for r in begun(cli, "--reply-tokens", 99)} == {99}
    assert finished(cli)[0]["verdict"] == "pass"


def test_many_long_prompts_fail_once_the_batch_has_a_reply(cli):
    requests = begun(cli, "--rounds", 1)
    save("errors", [result_of(request, error(400, "Too long.")) for request in requests[1:]])
    save("output", [result_of(requests[0])])
    cli("tell", "r", "errors", "output")
    assert set(failures()) == {"rejected"}
    assert len(failures()) == len(requests) - 1


def test_results_come_in_parts_and_twice_and_the_first_reply_stands(cli):
    requests = begun(cli, "--rounds", 1)
    first = [result_of(request) for request in requests[5:]]
    assert "still have no result: 5." in told(cli, first).err
    kept = records("reply")
    assert f"0 new, {len(first)} told before" in told(cli, first).err
    assert "line 1: this request already has" in told(cli, [result_of(requests[5], chat("9"))]).err
    assert records("reply") == kept
    assert asked(cli) == [requests[:5]]
    Path("none").touch()
    rest = [*map(result_of, requests[:5]), result_of(requests[0], chat("second"))]
    assert told(cli, rest, "none").status == 0
    assert len(records("reply")) == len(requests)
    assert "second" not in [record["response"] for record in records("reply")]
    assert told(cli, first).status == 0


def test_wrong_files_are_refused_with_nothing_lost(cli):
    requests = begun(cli)
    lines = list(map(result_of, requests))
    good = save("good", lines)
    Path("cut").write_bytes(Path(good).read_bytes() + '{"custom_id": "é'.encode()[:-1])
    cli(*GATE, *BATCH[:3], "--run", "other", "--temperature", 1)
    foreign = result_of(lines_of(cli("ask", "other").out.strip())[0])
    for path, words in [
        (save("requests", requests), "requests, line 1: this is a request"),
        ("cut", "cut: the file is cut off"),
        ("items.jsonl", "line 1: this is not a result of a batch"),
        (save("mixed", [*lines, foreign]), f"line {len(lines) + 1}: the run in r made no request"),
    ]:
        ran = cli("tell", "r", good, path)
        assert ran.status == 2
        assert words in " ".join(ran.err.split())
        assert not records("reply")
    assert "1 of other runs" in cli("tell", "r", "mixed", "--only-asked").err
    assert len(records("reply")) == len(lines)


def test_replies_are_kept_while_a_live_judge_cannot_grade(cli):
    with FakeServer(lambda request: "SCORE: 1", models=[]) as server:
        judge = ("--grader", f"judge:openai:j --base-url {server.url}", "--rubric", "1 if right.")
        cli(*GATE[:-2], *BATCH, *judge)
        [requests] = asked(cli)
        assert "does not serve" in told(cli, list(map(result_of, requests))).err
        assert len(records("reply")) == len(requests)
        server.models = ["j"]
        assert cli("resume", "r").status == 0
    assert {request.body["model"] for request in server.requests} == {"j"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--model", "openai:m", "--batch", "--rubric", "1", "--grader", "judge:openai:j --batch"),
         "cannot be a batch"),
        (("--model", "column:response", "--batch"), "no model under test is one"),
    ],
)  # fmt: skip
def test_only_an_endpoint_under_test_is_a_batch(cli, options, words):
    ran = cli(*GATE[:-2], *options)
    assert ran.status == 2
    assert words in " ".join(ran.err.split())


@pytest.mark.parametrize(("cap", "status", "files"), [(0.5, 3, 0), (100, 0, 1)])
def test_no_round_goes_out_that_would_pass_the_cap(cli, cap, status, files):
    cli(*GATE, *BATCH, "--price", 1000, 1000, "--reply-tokens", 100, "--max-cost", cap)
    ran = cli("ask", "r")
    assert (ran.status, len(ran.out.splitlines())) == (status, files)


def test_each_attempt_is_a_request_of_its_own(cli):
    cli(*GATE, *BATCH, "--repeats", 2, "--rounds", 2)
    result, files = finished(cli)
    assert result["verdict"] == "pass"
    assert [r["body"] for r in files[0]] == [r["body"] for r in files[1]]
    assert set(ids(files[0])).isdisjoint(ids(files[1]))


def test_a_hunt_keeps_its_own_batch_option(cli):
    Path("c.toml").write_text('[models.mine]\nmodel = "openai:m"\nbatch = true\n')
    hunt = ("hunt", "arithmetic", "--batch", 7, "--run", "r")
    assert cli(*hunt, "--model", "mine", "--config", "c.toml").status == 3
    assert list(map(len, asked(cli))) == [7]


def test_python_goes_through_the_folders_of_the_run(tmp_path):
    def gate(model, **options):
        return sw.gate(Graded(model, number), sum_items(200), threshold=0.7, rng=2, **options)

    run, sizes = tmp_path / "run", []
    with FakeServer(answer_sum) as server:
        while (result := gate(BatchEndpoint("m"), run=run)).stop_reason == "waiting":
            [file] = (run / "requests").iterdir()
            sizes.append(len(requests := lines_of(file)))
            lines = list(map(result_of, requests))
            save(run / "results" / f"{len(sizes)}.jsonl", lines[3:] if len(sizes) == 1 else lines)
        live = gate(Endpoint("m", base_url=server.url), rounds=4)
    assert sizes[1] == 3
    assert (result.low, result.high, result.calls) == (live.low, live.high, live.calls)
    assert not list((run / "requests").iterdir())


class BatchService(BaseHTTPRequestHandler):
    """The routes of the Batch API that the manual's script uses. One request expires."""

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/v1/files":
            first, *rest = map(json.loads, re.findall(rb'\{"custom_id".*', sent))
            self.server.files = {"out": map(result_of, rest), "err": [result_of(first) | EXPIRED]}
            self.reply({"id": "in"})
        else:
            self.server.created = (self.path, json.loads(sent))
            self.reply({"id": "b", "status": "validating"})

    def do_GET(self):
        if self.path == "/v1/batches/b":
            ended = {"status": "expired", "output_file_id": "out", "error_file_id": "err"}
            self.reply({"id": "b", **ended})
        else:
            self.reply(*self.server.files[self.path.split("/")[3]])

    def reply(self, *lines):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write("\n".join(map(json.dumps, lines)).encode())

    def log_message(self, *_):
        pass


def test_the_manuals_script_uploads_a_file_and_fetches_its_results(cli):
    script = Path(__file__).parents[2] / "examples" / "send_batch.py"
    requests = begun(cli, "--rounds", 1)
    with HTTPServer(("127.0.0.1", 0), BatchService) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        environment = os.environ | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none"}
        command = [sys.executable, script, save("requests.jsonl", requests)]
        fetched = subprocess.check_output(command, env=environment, text=True, timeout=120)
        server.shutdown()
    created = {"input_file_id": "in", "endpoint": requests[0]["url"], "completion_window": "24h"}
    assert server.created == ("/v1/batches", created)
    cli("tell", "r", *fetched.split())
    assert asked(cli) == [requests[:1]]


def test_two_batches_share_verdicts_whichever_is_told_first(cli):
    with FakeServer(lambda request: "SCORE: 1") as server:
        judge = ("--grader", f"judge:openai:j --base-url {server.url}", "--rubric", "1 if right.")
        sides = ("--against", "openai:old", "--budget", 8, "--rounds", 1)
        cli("compare", "items.jsonl", *BATCH, *sides, *judge)
        for requests in reversed(asked(cli)):
            ran = told(cli, list(map(result_of, requests)), "--json")
    assert (json.loads(ran.out)["verdicts_reused"], len(server.requests)) == (4, 4)


def test_a_judge_is_refused_a_batch_when_it_is_made():
    with pytest.raises(sw.InputError, match="cannot be a batch"):
        Judge(BatchEndpoint("j"), rubric="1 if right.")
    with pytest.raises(sw.InputError, match="cannot be a batch"):
        PairwiseJudge(BatchEndpoint("j"), rubric="Which is right?", baseline="old")


def test_only_a_live_model_needs_its_named_key(cli, monkeypatch):
    monkeypatch.delenv("UNSET_KEY", raising=False)
    with FakeServer(lambda request: "SCORE: 1") as server:
        named = ("--base-url", server.url, "--api-key-env", "UNSET_KEY")
        judged = ("--grader", "judge:openai:j", "--rubric", "1 if right.")
        assert "UNSET_KEY is not set" in cli(*GATE, *BATCH[:2], *named).err
        assert "UNSET_KEY is not set" in cli(*GATE[:-2], *BATCH, *named, *judged).err
        assert "never the key itself" in cli(*GATE, *BATCH, "--api-key-env", "sk-pasted").err
        assert cli(*GATE, *BATCH, *named).status == 3
        assert asked(cli)
    assert not server.requests
