import json
import re
from pathlib import Path

import pytest

import stopwise as sw
from stopwise.cli.signatures import VERBS, options_of
from stopwise.cli.spec import build_spec


def config(text):
    Path("s.toml").write_text(text, encoding="utf-8")
    return Path("s.toml")


def test_flags_override_the_verbs_table_which_overrides_the_top(cli):
    config(
        '\ufeffitems = "items.jsonl"\nmodel = "python:own_models:right"\nseed = 1\nbudget = 9\n'
        "confidence = 0.8\nmargin = 0.1\nlower-is-better = true\n"
        "[gate]\nthreshold = 0.5\nconfidence = 0.9\nseed = 2\n[certify]\nbudget = 1\n"
    )
    ran = cli("gate", "--config", "s.toml", "--seed", 3, "--lower-is-better=false", "--json")
    result = json.loads(ran.out)
    assert (result["seed"], result["confidence"], result["threshold"]) == (3, 0.9, 0.5)
    assert not result["lower_is_better"]


def test_a_flag_at_its_default_still_overrides(cli):
    config('model = "python:own_models:right"\nconfidence = 0.8\nbudget = 2')
    ran = cli("certify", "items.jsonl", "--config", "s.toml", "--confidence", 0.95, "--json")
    assert json.loads(ran.out)["confidence"] == 0.95


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("treshold = 0.5", "s.toml: there is no option 'treshold'. Did you mean threshold?"),
        ("[gat]\nthreshold = 0.5", "Did you mean gate?"),
        ("[certify]\nmargin = 0.1", "s.toml, [certify]: there is no option 'margin'"),
        ("[models.a]\nmodel = 'openai:a'\napi_key = 'sk-secret'", "Did you mean api_key_env?"),
        ("[models.a]\nprice = [1, 2]", "[models.a]: say which model"),
        ("[gate]\nthreshold = '70%'", "[gate]: threshold: should be a valid number"),
        ("budget = true", "budget: should be a valid integer"),
        ("over = 'rerun'", "'run', 'reruns' or 'population'"),
        ("max-cost = 1\nmax_cost = 2", "two spellings"),
        ("budget = \n", "line 1"),
        ("model = 'nobody'", "[models.NAME]"),
    ],
)
def test_a_mistake_in_the_file_is_refused_with_its_place(cli, text, said):
    config(text)
    ran = cli("gate", "items.jsonl", "--config", "s.toml", "--threshold", 0.5)
    assert (ran.status, said in ran.err, "sk-secret" in ran.err) == (2, True, False), ran.err
    assert not Path("stopwise-runs").exists()


def test_named_models_bring_their_own_options_and_only_used_ones_are_kept(cli, server):
    config(
        f'base_url = "{server.url}"\ntemperature = 1\nsampling = {{top_k = 5}}\n'
        '[models.new]\nmodel = "openai:strong"\nreply_tokens = 7\nsampling = {stop = "1"}\n'
        '[models.old]\nmodel = "openai:weak"\ntemperature = 0\nreply_tokens = 8\n'
        '[models.spare]\nmodel = "openai:x"\nbase_url = "http://me:secret@127.0.0.1/v1"\n'
    )
    models = ["--model", "new", "--against", "old", "--reply-tokens", 9]
    cli("compare", "items.jsonl", "--config", "s.toml", *models, "--budget", 2, "--run", "run")
    sent = {r.body.pop("model"): r.body | {"messages": None} for r in server.requests}
    for body in sent.values():
        assert (body.pop("stream"), body.pop("stream_options")) == (True, {"include_usage": True})
    assert sent == {
        "strong": {"messages": None, "temperature": 1, "max_tokens": 9, "top_k": 5, "stop": "1"},
        "weak": {"messages": None, "temperature": 0, "max_tokens": 8, "top_k": 5},
    }
    assert "secret" not in Path("run/journal.jsonl").read_text()


def test_a_flag_that_moves_a_named_model_does_not_take_its_key_along():
    file = config(
        '[models.a]\nmodel = "openai:a"\nbase_url = "http://127.0.0.1:1/v1"\napi_key_env = "A_KEY"'
    )
    given = {"items": "x", "model": "a", "base_url": "http://127.0.0.1:2/v1"}
    assert build_spec("certify", given, file).models["a"].api_key_env == ""


def test_an_analysis_takes_a_file_too():
    file = config('results = "a.csv"\nmodel = "x"\n[backtest]\nbudget = 5\ntask_weights = {a = 2}')
    spec = build_spec("backtest", {}, file)
    assert (spec.results, spec.budget, spec.task_weights) == ((Path("a.csv"),), (5,), {"a": 2})


def test_a_specification_from_python_resumes_from_the_command_line(cli):
    options = {"items": Path("items.jsonl"), "model": "python:own_models:right", "threshold": 0.7}
    assert sw.run("gate", **options, budget=2, run="run").verdict == "undecided"
    assert cli("resume", "run", "--budget", 100).status == 0
    with pytest.raises(sw.InputError, match="Did you mean seed"):
        sw.run("gate", **options, rng=1)


@pytest.mark.parametrize("verb", VERBS)
def test_every_option_has_help_in_the_words_of_the_shell(verb):
    for option in options_of(verb).values():
        assert option.help.endswith("."), option.name
        assert not re.search(r"``|As in |\{docstring\}|\]_", option.help), option.name


def test_a_keyword_and_its_docstring_make_an_option(monkeypatch):
    def toy(*, patience: "int" = 3, shade: "str | None" = None):
        """Wait.

        Parameters
        ----------
        patience
            How long to wait for a `shade`, such as ``"dark"``.

            Only for Python.
        """

    monkeypatch.setattr(sw, "toy", toy, raising=False)
    option = options_of("toy")["patience"]
    assert (option.kind, option.default) == (int, 3)
    assert option.help == 'How long to wait for a --shade, such as "dark".'


def test_a_named_model_keeps_its_own_options_on_resuming(cli, server):
    config(
        f'base_url = "{server.url}"\ntemperature = 1\nmodel = "new"\n'
        '[models.new]\nmodel = "openai:strong"\ntemperature = 0\n'
    )
    cli("certify", "items.jsonl", "--config", "s.toml", "--budget", 2, "--run", "run")
    cli("resume", "run", "--budget", 4)
    assert [request.body["temperature"] for request in server.requests] == [0] * 4


@pytest.mark.parametrize("size", [1, 8])
def test_a_number_for_batch_at_the_top_is_a_hunts_alone(size):
    path = config(f'model = "openai:m"\nbatch = {size}')
    assert build_spec("hunt", {"space": "space.toml"}, path).batch == size
    assert not build_spec("certify", {"items": "items.jsonl"}, path).batch
