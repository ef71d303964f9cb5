import json
from pathlib import Path

import pytest
from support.server import Raw, error

import stopwise as sw
from stopwise.embeddings import load_embedder
from stopwise.scorers import Endpoint, connection

QUESTION = sw.Item("q", text="3 + 4?", answer="7")
GATEWAY = "https://gateway.example/v1"
RUN = ("certify", "items.jsonl", "--budget", 3, "--run", "run", "--json")
AMBIENT = {
    "OPENAI_ORG_ID": "made-up-org",
    "OPENAI_PROJECT_ID": "made-up-project",
    "OPENAI_ADMIN_KEY": "made-up-admin",
    "OPENAI_CUSTOM_HEADERS": "Api-Key: made-up-header",
}
ALL_OF_OPENAIS = {"Bearer made-up-openai", "made-up-org", "made-up-project", "made-up-header"}


@pytest.fixture
def ambient(monkeypatch):
    for name, value in AMBIENT.items():
        monkeypatch.setenv(name, value)
    connection._client.cache_clear()  # A client reads them when it is made.
    yield
    connection._client.cache_clear()


def secrets_in(request):
    return {value for value in request.headers.values() if "made-up" in value}


@pytest.mark.parametrize(
    ("url", "belongs"),
    [
        (None, True),
        ("HTTPS://API.OpenAI.com:443/v1/", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://localhost:8000/v1", True),
        ("http://[::1]:8000/v1", True),
        (GATEWAY, False),
        ("https://api.anthropic.com/v1", False),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com:8443/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://myapi.openai.com/v1", False),
        ("https://gateway.example/api.openai.com/v1", False),
        ("http://localhost.example/v1", False),
        ("http://127.0.0.1.example/v1", False),
        ("http://192.0.2.1/v1", False),
    ],
)
def test_openais_key_and_headers_go_only_where_they_belong(server, ambient, url, belongs):
    Endpoint("m", base_url=url)(QUESTION)
    assert secrets_in(server.sent[0]) == (ALL_OF_OPENAIS if belongs else set())


@pytest.mark.parametrize(
    ("url", "belongs"),
    [
        ("https://Gateway.example:443/v1/", True),
        ("https://gateway.example/anthropic", False),
        ("https://gateway.example:8443/v1", False),
        ("http://gateway.example/v1", False),
    ],
)
def test_the_environments_address_counts_as_openais(server, ambient, monkeypatch, url, belongs):
    monkeypatch.setenv("OPENAI_BASE_URL", GATEWAY)
    Endpoint("m", base_url=url)(QUESTION)
    assert secrets_in(server.sent[0]) == (ALL_OF_OPENAIS if belongs else set())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"Bearer made-up-gemini"}),
        ({"base_url": "http://127.0.0.1:1/v1"}, {"Bearer made-up-gemini"}),
        ({"base_url": GATEWAY}, set()),
        ({"base_url": "https://api.openai.com/v1"}, set()),
        ({"base_url": GATEWAY, "api_key_env": "GEMINI_API_KEY"}, {"Bearer made-up-gemini"}),
    ],
)
def test_another_provider_gets_only_its_own_key(server, ambient, monkeypatch, options, expected):
    monkeypatch.setenv("OPENAI_BASE_URL", GATEWAY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "authorization: Bearer made-up-ambient")
    Endpoint("m", provider="gemini", **options)(QUESTION)
    server.answer = lambda request: {"data": [{"index": 0, "embedding": [1.0, 0.0]}]}
    sw.embeddings.Endpoint("m", provider="gemini", cache=False, **options).embed(["a"])
    assert list(map(secrets_in, server.sent)) == [expected, expected]


def test_naming_openais_key_sends_its_headers_too(server, ambient):
    Endpoint("m", base_url=GATEWAY, api_key_env="OPENAI_API_KEY")(QUESTION)
    assert secrets_in(server.sent[0]) == ALL_OF_OPENAIS


def test_a_user_name_cannot_pass_for_the_host():
    with pytest.raises(sw.InputError, match="user name"):
        Endpoint("m", base_url="https://api.openai.com@gateway.example/v1")


@pytest.mark.parametrize(
    ("target", "expected"),
    [("https://elsewhere.example", set()), ("https://api.openai.com", ALL_OF_OPENAIS)],
)
def test_a_redirect_carries_nothing_to_another_host(server, ambient, target, expected):
    moved = Raw(307, headers={"Location": f"{target}/moved"})
    server.answer = lambda request: "7" if request.path == "/moved" else moved
    assert Endpoint("m")(QUESTION).response == "7"
    assert list(map(secrets_in, server.sent)) == [ALL_OF_OPENAIS, expected]


def test_a_refused_embedder_names_its_own_flag(server):
    server.key = "another"
    with pytest.raises(sw.StopwiseError, match=r"wants a key.*--embedder-key-env"):
        load_embedder("openai:m", base_url=GATEWAY).embed(["a"])
    assert server.keys() == {("gateway.example", None)}


def test_a_run_that_met_a_401_resumes_with_a_named_key(cli, server):
    server.key = "made-up-openai"
    ran = cli(*RUN, "--model", "openai:m", "--base-url", GATEWAY)
    assert ran.status == 2
    assert "--api-key-env gateway.example=VARIABLE" in " ".join(ran.err.split())
    assert ran.err.endswith("\nTo resume: stopwise resume run\n")
    result = json.loads(cli("resume", "run", "--api-key-env", "OPENAI_API_KEY", "--json").out)
    assert (result["calls"], result["failed"]) == (3, 0)
    assert "made-up" not in Path("run/journal.jsonl").read_text()


def test_a_judges_key_is_named_by_its_host_and_no_reply_is_paid_twice(cli, server, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "made-up-judge")
    server.answer = lambda r: "SCORE: 1" if r.key else error(401, "No key")
    judge = ("--grader", f"judge:openai:j --base-url {GATEWAY}", "--rubric", "1 if right")
    assert cli(*RUN, "--model", "anthropic:m", *judge, "--concurrency", 1).status == 2
    server.sent.clear()

    unclear = cli("resume", "run", "--api-key-env", "JUDGE_KEY")
    assert (unclear.status, server.sent) == (2, [])
    assert "HOST=JUDGE_KEY" in unclear.err

    ran = cli("resume", "run", "--api-key-env", "gateway.example=JUDGE_KEY", "--json")
    assert (json.loads(ran.out)["calls"], json.loads(ran.out)["failed"]) == (3, 0)
    assert server.keys() == {
        ("api.anthropic.com", "Bearer made-up-anthropic"),
        ("gateway.example", "Bearer made-up-judge"),
    }
    assert [request.body["model"] for request in server.requests].count("m") == 3


def test_resume_does_not_repeat_a_key_that_was_given_for_its_name(cli):
    ran = cli("resume", "run", "--api-key-env", "sk-made-up-pasted")
    assert ran.status == 2
    assert "never the key itself" in ran.err
    assert "pasted" not in ran.err


def test_a_judge_at_another_provider_takes_neither_the_runs_address_nor_its_key(cli, server):
    model = ("--model", "openai:m", "--base-url", GATEWAY, "--api-key-env", "OLLAMA_API_KEY")
    cli(*RUN, *model, "--grader", "judge:anthropic:j", "--rubric", "1 if right")
    assert server.keys() == {
        ("gateway.example", "Bearer made-up-ollama"),
        ("api.anthropic.com", "Bearer made-up-anthropic"),
    }


@pytest.mark.parametrize("flag", [("--base-url", GATEWAY), ("--api-key-env", "OPENAI_API_KEY")])
def test_one_server_for_two_providers_is_refused(cli, server, flag):
    ran = cli("compare", "items.jsonl", "--model", "openai:a", "--against", "gemini:b", *flag)
    assert (ran.status, server.sent) == (2, [])
    assert "could be meant for openai: or gemini:" in ran.err
