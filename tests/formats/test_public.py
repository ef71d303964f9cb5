"""Named benchmarks, through a mirror on 127.0.0.1 that holds made-up files."""

import hashlib
import io
import json
import re
import shutil
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from support.server import FakeServer

import stopwise as sw
from stopwise.data.families import guess_family
from stopwise.data.fingerprint import fingerprint
from stopwise.formats.public import catalogue, sources
from stopwise.formats.public.store import table_path
from stopwise.scorers import Endpoint

MODELS = {"alpha": 4, "beta": 6, "gamma": 9}  # How many of the items each gets right.
ITEMS = range(12)
NAMES = list(catalogue.BENCHMARKS)
SOURCES = {s.name: s for entry in catalogue.BENCHMARKS.values() for s in entry.sources}


def zeroeval(question, answer, wrong):
    for model, right in MODELS.items():
        said = (json.dumps({"answer": answer(n) if n < right else wrong}) for n in ITEMS)
        rows = [
            {"id": f"x-#{n}", "question": question(n), "answer": answer(n), "output": [reply]}
            for n, reply in zip(ITEMS, said, strict=True)
        ]
        yield model, json.dumps(rows).encode()


def gsm8k_files():
    rows = [{"question": f"Twice {n}?", "answer": f"{n} + {n}\n#### {2 * n}"} for n in ITEMS]
    yield "o/r/c/test.jsonl", "\n".join(map(json.dumps, rows)).encode()
    for model, content in zeroeval("Twice {}?".format, lambda n: str(2 * n), "99"):
        yield f"o/r/c/result_dirs/gsm/{model}@host.json", content


def cruxeval_files():
    question = "Do it.\n[PYTHON]\nassert f({}) == ??\n[/PYTHON]".format
    for model, content in zeroeval(question, lambda n: f"['a', {n}]", "[]"):
        yield f"o/r/c/result_dirs/crux/{model}.json", content


def mmlu_pro_files():
    for model, right in MODELS.items():
        shared = {"options": ["no", "yes"], "answer": "B", "category": "law"}
        rows = [
            shared
            | {"question_id": n, "question": f"Case {n}?", "pred": "B" if n < right else None}
            for n in ITEMS
        ]
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            archive.writestr("rows.json", json.dumps([*rows, "a stray line"]))
        yield f"o/r/c/model_outputs_{model}_5shots.zip", content.getvalue()


def gaia_files():
    for model, right in MODELS.items():
        rows = {f"task-{n}": {"resolved": n < right, "cost": None} for n in ITEMS}
        yield f"o/r/c/results/{model}/gaia.json", json.dumps(rows).encode()


def matrix_files(column="{}"):
    def cell(n, right):  # Two of the tasks make up one pass together.
        passes = {right - 1: 3, right: 1}.get(n, 4 * (n < right))
        return {"n_trials": 4, "n_success": passes}

    matrix = {
        f"task-{n}": {column.format(model): cell(n, right) for model, right in MODELS.items()}
        for n in ITEMS
    }
    content = json.dumps({"tasks": list(matrix), "matrix": matrix}).encode()
    yield f"o/r/c/{len(column)}/per_task_matrix.json", content


def swe_bench_files():
    entries = [{"folder": "20250101_other_agent"}, {"folder": "20250101_mini-v1.0_total-only"}]
    for model, right in ({"not-listed": 1} | MODELS).items():
        details = {f"task-{n}": {"resolved": n < right, "cost": 0.5} for n in ITEMS}
        if model in ("not-listed", "alpha"):  # Two ids are cut off, and so fall together.
            del details["task-10"]
            details["task"] = details.pop("task-11")
        entries.append({"folder": f"20260213_mini-v2.0a_{model}", "per_instance_details": details})
    yield "o/r/c/leaderboard.json", json.dumps({"entries": entries}).encode()


def osworld_files():
    tasks = [{"task_id": f"task-{n}", "category": "os"} for n in ITEMS]
    yield "o/r/c/tasks.json", json.dumps({"tasks": tasks}).encode()
    for model, right in MODELS.items():
        scores = {f"task-{n}": float(n < right) for n in ITEMS[:-1]} | {"withdrawn": 1.0}
        yield f"o/r/c/_per_task_cache/results_{model}.json", json.dumps(scores).encode()


def livecodebench_files():
    lines = [
        f"0,{model},atcoder.abc{n}_a,{right / len(ITEMS)},12.0"
        for model, right in MODELS.items()
        for n in ITEMS
    ]
    yield "o/r/c/table.csv", "\n".join([",model,example_id,pass1,count", *lines]).encode()


MADE = {
    "gsm8k": gsm8k_files,
    "cruxeval": cruxeval_files,
    "mmlu-pro": mmlu_pro_files,
    "gaia": gaia_files,
    "swe-bench-verified": gaia_files,
    "swe-bench-verified-2": swe_bench_files,
    "swe-bench-multilingual": swe_bench_files,
    "terminal-bench-2": lambda: matrix_files("my_agent__{}"),
    "osworld-verified": osworld_files,
    "toolathlon": matrix_files,
    "livecodebench": livecodebench_files,
}
AGENTS = {
    "swe-bench-verified-2": "mini-swe-agent-2.0a/",
    "swe-bench-multilingual": "mini-swe-agent-2.0a/",
    "terminal-bench-2": "my-agent/",
}


def totals(source):
    """Give each made-up model of a source, with the sum of its scores."""
    return {AGENTS.get(source, "") + model: right for model, right in MODELS.items()}


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        content = self.server.files[self.path[1:]]
        fault = self.server.fault if "gamma" in self.path else None
        if fault and fault.endswith(" once"):
            self.server.fault, fault = None, fault.removesuffix(" once")
        self.send_response({"missing": 404, "limited": 429, "down": 502}.get(fault, 200))
        self.send_header("Retry-After", "0")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write({"cut": content[:9], "altered": content[::-1]}.get(fault, content))

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Mirror)
    server.files, server.asked, server.fault = {}, [], None
    monkeypatch.setattr("stopwise.formats.retries.FIRST_WAIT", 0.0001)
    (tmp_path / "models").mkdir()
    for name, make in MADE.items():
        files = dict(make())
        lines = (f"{hashlib.sha256(content).hexdigest()}  {at}\n" for at, content in files.items())
        (tmp_path / f"{name}.txt").write_text("".join(lines))
        (tmp_path / "models" / f"{name}.txt").write_text("\n".join(totals(name)))
        server.files |= files
    monkeypatch.setattr(sources, "CHECKSUMS", tmp_path)
    monkeypatch.setattr(sources, "MODELS", tmp_path / "models")
    monkeypatch.setenv("STOPWISE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("STOPWISE_MIRROR", f"http://me:secret@127.0.0.1:{server.server_port}/")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def perfect(request):
    assert 'End with a line of the form "Answer: X"' in request.prompt
    n = int(re.search(r"\d+", request.prompt)[0])
    answers = {"Twice": 2 * n, "B. yes": "B", "assert f": f'["a",{n}]'}
    return next(f"So.\nAnswer: {said}" for cue, said in answers.items() if cue in request.prompt)


@pytest.mark.parametrize("name", SOURCES)
def test_files_are_pinned_to_full_commits_and_checksums(name):
    for path, digest in SOURCES[name].files.items():
        assert re.fullmatch(r"[^/]+/[^/]+/[0-9a-f]{40}/\S+ [0-9a-f]{64}", f"{path} {digest}")
    assert len(SOURCES[name].models) >= max(len(SOURCES[name].files) - 1, 1)


@pytest.mark.parametrize(
    ("model", "family"),
    [
        ("terminus-2/kimi-k2.5", "kimi"),
        ("terminus_2__minimax_m2.5", "minimax"),
        ("claude-code/glm-4.7", "glm"),
        ("mini-swe-agent__grok_4", "grok"),
        ("mini-swe-agent-1.13.3/sonnet-4-5-20250929", "claude"),
        ("mini-swe-agent-1.0.0/o4-mini-2025-04-16", "openai"),
        ("opus4p5_single_agent", "claude"),
        ("jedi-7b-o3-50steps", "openai"),
        ("UI-TARS-0717-100step", "doubao"),
        ("uitars15-7b-50step", "doubao"),
        ("Helsinki-NLP/opus-mt-de-en", "opus"),
    ],
)
def test_an_agent_belongs_to_its_models_family(model, family):
    assert guess_family(model) == family


@pytest.mark.parametrize("name", NAMES)
def test_public_results_are_read_and_downloaded_once(mirror, name):
    scores = sw.read_results(f"public:{name}").table.select("model", "score")
    wanted = {m: n for s in catalogue.BENCHMARKS[name].sources for m, n in totals(s.name).items()}
    assert dict(scores.group_by("model").sum().iter_rows()) == pytest.approx(wanted)
    mirror.asked.clear()
    assert (len(sw.read_items(name)), mirror.asked) == (len(ITEMS), [])
    assert not list(table_path(catalogue.BENCHMARKS[name]).parent.glob("*.downloads"))


@pytest.mark.parametrize(
    ("name", "first", "cells"),
    [
        ("terminal-bench-2", "task-0", 36),
        ("toolathlon", "task-0", 36),
        ("livecodebench", "abc0_a", 36),
        ("swe-bench-multilingual", "task-0", 34),
        ("osworld-verified", "task-0", 33),
    ],
)
def test_ids_are_the_harnesses_and_a_missing_result_is_no_failure(mirror, name, first, cells):
    ids, table = [item.id for item in sw.read_items(name)], sw.read_results(name).table
    assert (ids[0], len(table)) == (first, cells)
    by_name = sw.estimate(lambda item: 0.5, name, budget=4, rng=0)
    own = [sw.Item(one, task="my-copy") for one in ids]
    as_history = sw.estimate(lambda item: 0.5, own, history=f"public:{name}", budget=4, rng=0)
    assert by_name.fingerprints["history"] == as_history.fingerprints["history"]


@pytest.mark.parametrize("name", ["gsm8k", "mmlu-pro", "cruxeval"])
def test_a_name_brings_the_prompt_the_grader_and_the_history(mirror, name):
    with FakeServer(perfect) as server:
        result = sw.certify(Endpoint("m", base_url=server.url), name, width=0.01)
    assert result.estimate == 1
    assert "history" in result.fingerprints


@pytest.mark.parametrize(
    ("flags", "promise"),
    [
        ((), "model-based"),
        (("--history", "public:gsm8k"), "model-based"),
        (("--history", "none"), "one look"),
    ],
)
def test_the_one_command(mirror, cli, flags, promise):
    with FakeServer(perfect) as server:
        model = ("--model", "openai:m", "--base-url", server.url)
        ran = cli("estimate", "gsm8k", *model, "--budget", 6, *flags)
    assert (ran.status, len(server.requests)) == (0, 6)
    assert promise in ran.out
    assert re.search("3 models, downloaded", cli("benchmarks").out)


def test_a_hunt_takes_a_name(mirror):
    with FakeServer(lambda request: "Answer: A") as server:
        model = Endpoint("m", base_url=server.url)
        result = sw.hunt(model, "mmlu-pro", min_error=0.5, budget=40, rng=0)
    assert len(result.certified) == 1


def test_ids_alone_are_not_sent_to_an_endpoint(mirror, cli):
    with FakeServer(perfect) as server:
        ran = cli("estimate", "gaia", "--model", "openai:m", "--base-url", server.url)
    assert (ran.status, len(server.requests)) == (2, 0)
    assert "only ids" in ran.err


def test_public_results_are_imported(mirror, cli):
    assert cli("import", "public:gaia", "--out", "all.csv").status == 0
    scores = sw.read_results("all.csv").table.select("model", "score")
    assert dict(scores.group_by("model").sum().iter_rows()) == MODELS


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("missing", "status 404"),
        ("limited", "status 429"),
        ("cut", "broke"),
        ("altered", "checksum"),
    ],
)
def test_a_failed_download_is_explained_and_resumed(mirror, fault, problem):
    mirror.fault = fault
    with pytest.raises(sw.StopwiseError, match=problem) as raised:
        sw.read_items("gsm8k")
    assert "secret" not in str(raised.value)
    mirror.fault, mirror.asked = None, []
    assert len(sw.read_items("gsm8k")) == len(ITEMS)
    assert [path.rpartition("/")[2] for path in mirror.asked] == ["gamma@host.json"]


@pytest.mark.parametrize("fault", ["limited", "down", "cut"])
def test_a_passing_fault_of_a_download_is_waited_out(mirror, fault):
    mirror.fault = f"{fault} once"
    assert len(sw.read_items("gsm8k")) == len(ITEMS)
    assert sum("gamma" in path for path in mirror.asked) == 2


def test_being_offline_is_explained(mirror, cli):
    mirror.shutdown()
    mirror.server_close()
    ran = cli("backtest", "gsm8k")
    assert ran.status == 2
    assert "could not be reached" in ran.err


def test_a_damaged_table_is_built_again(mirror):
    items = sw.read_items("gsm8k")
    table_path(items.benchmark).write_bytes(b"PAR1 and little else")
    with pytest.warns(sw.StopwiseWarning, match="damaged"):
        assert sw.read_items("gsm8k").fingerprint == items.fingerprint


def test_a_local_path_wins(mirror, cli):
    Path("gsm8k").write_text("question,answer\nMine?,1\n")
    assert ([item.text for item in sw.read_items("gsm8k")], mirror.asked) == (["Mine?"], [])
    with pytest.raises(sw.InputError, match="Choose from 'gsm8k'"):
        sw.read_results("public:gsm9k")


# A benchmark that gains sources.

GROWN = "swe-bench-verified"
RELEASED = {
    "gsm8k": "2f4cd101a811",
    "mmlu-pro": "07901547f92e",
    "cruxeval": "f95186334fc6",
    "swe-bench-verified": "f60f0d64bf45",
    "swe-bench-verified-2": "34511fe41dd1",
    "gaia": "0f0f2166705a",
    "swe-bench-multilingual": "2c91c7f6fbee",
    "terminal-bench-2": "1537ea30f259",
    "osworld-verified": "a45b397fae43",
    "toolathlon": "91708ee2015e",
    "livecodebench": "28071dd995c5",
}


def test_a_source_never_changes():
    """Stored runs need it as it was. Add a source to the benchmark, and its digest here."""
    digests = {name: fingerprint(s.files, list(s.models))[:12] for name, s in SOURCES.items()}
    assert list(digests.items()) == list(RELEASED.items())


@pytest.fixture
def with_sources(mirror, monkeypatch, tmp_path):
    """Give a function that leaves the benchmark its first one, two or three sources."""
    entry = catalogue.BENCHMARKS[GROWN]
    three = (*entry.sources[:2], SOURCES["terminal-bench-2"])
    monkeypatch.chdir(tmp_path)
    return lambda count: monkeypatch.setitem(
        catalogue.BENCHMARKS, GROWN, replace(entry, sources=three[:count])
    )


def own_items():
    return [sw.Item(f"task-{n}", task="my-copy") for n in ITEMS[2:]]


def own_results():
    rows = (f"mine,task-{n},{n % 2}\n" for n in ITEMS)
    Path("mine.csv").write_text("model,item,score\n" + "".join(rows))
    return "mine.csv"


def agent(calls, dies_after=None):
    def score(item):
        if len(calls) == dies_after:
            raise KeyboardInterrupt
        calls.append(item.id)
        return float(int(item.id.removeprefix("task-")) < 7)

    score.fingerprint = "agent"
    return score


@pytest.mark.filterwarnings("ignore:This model is unlike")
@pytest.mark.parametrize(
    ("inputs", "then", "now"),
    [
        (lambda: {"items": GROWN}, 1, 2),
        (lambda: {"items": GROWN}, 1, 3),
        (lambda: {"items": GROWN}, 2, 3),
        (lambda: {"items": GROWN, "weights": [n > 2 for n in ITEMS]}, 1, 2),
        (lambda: {"items": own_items(), "history": f"public:{GROWN}"}, 1, 2),
        (lambda: {"items": own_items(), "history": sw.read_results(GROWN)}, 1, 2),
        (lambda: {"items": GROWN, "history": [f"public:{GROWN}", own_results()]}, 1, 2),
    ],
)
def test_a_run_resumes_with_the_history_that_it_began_with(with_sources, inputs, then, now):
    def estimate(score, **options):
        return sw.estimate(score, **inputs(), budget=8, rng=0, **options)

    with_sources(then)
    whole = estimate(agent(wanted := []))
    with pytest.raises(KeyboardInterrupt):
        estimate(agent(calls := [], dies_after=3), run="run")
    with_sources(now)
    resumed = estimate(agent(calls), run="run")
    assert calls == wanted
    assert (resumed.estimate, resumed.low, resumed.high) == (whole.estimate, whole.low, whole.high)
    assert resumed.fingerprints["history"] == whole.fingerprints["history"]
    assert estimate(agent([])).fingerprints["history"] != whole.fingerprints["history"]


def test_another_history_is_still_refused(with_sources):
    with_sources(1)
    sw.certify(agent([]), GROWN, history=[], budget=4, rng=0, run="run")
    with_sources(2)
    with pytest.raises(sw.InputError, match=r"changed since it began.*the history"):
        sw.certify(agent([]), GROWN, budget=4, rng=0, run="run")


@pytest.mark.parametrize(
    "command",
    [
        f"certify {GROWN} --model replay:{GROWN}#beta --history public:{GROWN} --width 0.1",
        f"compare {GROWN} --model replay:{GROWN}#beta --against replay:{GROWN}#gamma",
        f"select {GROWN} --model replay:{GROWN}",
    ],
)
def test_a_command_resumes_with_the_models_that_it_began_with(with_sources, cli, command):
    with_sources(1)
    first = json.loads(cli(*command.split(), "--seed", 0, "--run", "run", "--json").out)
    with_sources(2)
    assert json.loads(cli("resume", "run", "--json").out) == first


def test_an_older_cache_serves_without_a_network(with_sources, mirror):
    with_sources(1)
    first = sw.read_results(GROWN)
    with_sources(2)
    mirror.shutdown()
    mirror.server_close()
    with pytest.warns(sw.StopwiseWarning, match=r"newer public results .* could not be reached"):
        assert sw.read_results(GROWN).table.equals(first.table)


def test_a_cache_that_is_copied_as_the_error_says_needs_no_download(mirror, tmp_path, monkeypatch):
    sw.read_items("gsm8k")
    monkeypatch.setenv("STOPWISE_CACHE", str(tmp_path / "offline"))
    mirror.fault = "missing"
    with pytest.raises(sw.StopwiseError, match="the benchmark's own file") as raised:
        sw.read_items("gsm8k")
    assert "set STOPWISE_MIRROR" not in str(raised.value)
    named = re.search("copy what is in DIR to (.+) here", str(raised.value))[1]
    shutil.copytree(tmp_path / "cache", named, dirs_exist_ok=True)
    mirror.asked.clear()
    assert (len(sw.read_items("gsm8k")), mirror.asked) == (len(ITEMS), [])
