"""Any harness as a model: launched for each round, or run by hand."""

import json
import os
import random
import shlex
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from support import harness
from support.logs import inspect_log, inspect_sample

import stopwise as sw
from stopwise.formats.journal import read_journal
from stopwise.running import signals
from stopwise.scorers import Batch
from stopwise.scorers.jobs import JobScorer

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")
posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")

IDS = [f"t{n}" for n in range(60)]
COMMAND = shlex.join([sys.executable, "-S", harness.__file__]) + " {ids} {out}"
LAUNCHED = f"batch:{COMMAND}"


def write_items(ids=IDS, **columns):
    rows = ({"id": name} | {c: v[at] for c, v in columns.items()} for at, name in enumerate(ids))
    return save(rows, "items.jsonl")


def save(rows, name="log.jsonl"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def lines(name):
    return list(map(json.loads, Path(name).read_text().splitlines())) if Path(name).exists() else []


def plan(*troubles):
    Path("plan.json").write_text(json.dumps(troubles))


def log_of(ids, model="new"):
    return [{"model": model, "item": name, "score": harness.score(name, model)} for name in ids]


def told():
    return [record.get("score") for record in read_journal(Path("my run")).of_type("outcome")]


def pasted(cli, text):
    """Run the last command that a message names."""
    return cli(*shlex.split(text.rpartition("stopwise ")[2].splitlines()[0]), "--json")


@pytest.fixture(autouse=True)
def _default_signals():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.fixture
def certify(cli):
    def certify(model, *flags, budget=24, rounds=2):
        if not Path("items.jsonl").exists():
            write_items()
        options = ("--budget", budget, "--rounds", rounds, "--seed", 0, "--run", "my run", "--json")
        # A budget for a population, which is the default, would take only one round.
        over = () if "--over" in flags else ("--over", "run")
        return cli("certify", "items.jsonl", "--model", model, *options, *over, *flags)

    return certify


@pytest.fixture
def ask(cli):
    return lambda: Path(cli("ask", "my run").out.strip()).read_text().splitlines()


def by_function(**options):
    return sw.certify(
        lambda item: harness.score(item.id),
        "items.jsonl",
        **{"budget": 24, "rounds": 2, "rng": 0, "over": "run"} | options,
    )


def is_as_by_function(ran, **options):
    return (
        json.loads(ran.out)["trace"]
        == json.loads(json.dumps(by_function(**options).to_dict()))["trace"]
    )


# Launched


def test_a_launch_for_each_round_gives_the_result_of_a_function(certify):
    ran = certify(LAUNCHED)
    result, launches = json.loads(ran.out), lines("launches.jsonl")
    assert is_as_by_function(ran)
    assert (len(launches), len({name for ids in launches for name in ids})) == (2, 24)
    assert (result["cost"], result["tokens"], result["warnings"]) == (24 * harness.COST, 240, [])
    assert result["model_names"] == {"model": "new"}
    assert Path("my run/launches/002-model/ids.txt").read_text().split() == launches[1]


def test_ids_stay_data(certify):
    ids = ["a b", "*", "$(touch x); y", "{out}", "-i", "ü'\"", "007"]
    write_items(ids)
    assert json.loads(certify(LAUNCHED, budget=7, rounds=1).out)["failed"] == 0
    assert sorted(lines("paid.jsonl")) == sorted(ids)


@pytest.mark.parametrize(
    ("model", "ids", "problem"),
    [
        (LAUNCHED, ["a\nb", "c"], "cannot stand on a line"),
        ("batch:no-such-program {ids} {out}", IDS, "not a program"),
        (LAUNCHED.replace("{out}", "out"), IDS, "needs {ids}"),
    ],
)
def test_what_cannot_work_is_refused_before_a_launch(certify, model, ids, problem):
    write_items(ids)
    ran = certify(model)
    assert (ran.status, problem in ran.err, Path("my run").exists()) == (2, True, False)


def test_tasks_that_share_ids_are_asked_by_task_and_id(certify):
    write_items(["1", "2", "1", "2"], task=["a", "a", "b", "b"])
    assert json.loads(certify(LAUNCHED, budget=4, rounds=1).out)["calls"] == 4
    assert sorted(lines("paid.jsonl")) == ["a/1", "a/2", "b/1", "b/2"]


@pytest.mark.parametrize("torn", [False, True])
def test_only_the_rest_is_asked_after_a_program_dies(certify, torn):
    plan({"after": 5, "torn": torn}, {"after": 0})
    ran = certify(LAUNCHED)
    first, second, third, _ = lines("launches.jsonl")
    assert second == third == first[5:]
    assert is_as_by_function(ran)
    assert max(Counter(lines("paid.jsonl")).values()) == 1


def test_a_program_that_keeps_dying_leaves_its_calls_open(cli, certify):
    plan({"after": 0}, {"after": 0})
    ran = certify(LAUNCHED)
    assert (ran.status, len(lines("launches.jsonl")), told()) == (3, 2, [])
    assert "the sandbox is gone" in ran.out
    assert is_as_by_function(pasted(cli, ran.err.partition("To count")[0]))


def failed_in(ran):
    return sorted((call["item"], call["kind"]) for call in json.loads(ran.out)["failed_calls"])


def test_ids_that_a_program_passes_over_are_asked_again_once_in_a_run(certify):
    plan({"skip": IDS[::5]}, {}, {"skip": IDS[1::5]})
    ran = certify(LAUNCHED, budget=60, rounds=2)
    first, again, second = lines("launches.jsonl")
    assert again == [name for name in first if name in IDS[::5]]
    assert failed_in(ran) == sorted((name, "missing") for name in second if name in IDS[1::5])


def test_second_tries_do_not_count_if_the_program_passes_over_ids_again(certify):
    plan({"skip": IDS[:12]}, {"skip": IDS[:2]})
    ran = certify(LAUNCHED, budget=60, rounds=1)
    assert failed_in(ran) == sorted((name, "missing") for name in IDS[:12])
    assert len(lines("launches.jsonl")) == 2
    assert json.loads(ran.out)["cost"] == 0.5 * len(lines("paid.jsonl"))


@pytest.mark.parametrize("cause", ["status 75", "the end of the list"])
def test_ids_that_were_left_out_for_another_cause_are_asked_again(certify, cause):
    alike = sw.Certify(sw.read_items(write_items()), budget=60, rounds=1, over="run", rng=0)
    order = [draw.item.id for draw in iter(alike.ask, None)]
    plan({"skip": order[:12], "status": 75} if cause == "status 75" else {"skip": order[-12:]})
    assert is_as_by_function(certify(LAUNCHED, budget=60, rounds=1), budget=60, rounds=1)
    assert list(map(len, lines("launches.jsonl"))) == [60, 12]


@pytest.mark.parametrize("gives_up", [False, True])
@pytest.mark.parametrize(
    ("troubles", "left"),
    [([{"skip": IDS[:4], "status": 123}], 4), ([{"skip": IDS[:31]}], 31), ([{"after": 19}] * 3, 3)],
)
def test_the_user_decides_on_gaps_that_may_be_the_agents(cli, certify, troubles, left, gives_up):
    plan(*troubles)
    ran = certify(LAUNCHED, budget=60, rounds=1)
    assert (ran.status, len(lines("launches.jsonl"))) == (3, len(troubles))
    assert "would flatter" in ran.out
    ran = pasted(cli, ran.err if gives_up else ran.err.partition("To count")[0])
    assert json.loads(ran.out)["calls"] == 60
    assert len(failed_in(ran)) == (left if gives_up else 0)


def test_an_errored_trial_is_a_failed_call_but_a_launch_of_errors_is_an_outage(cli, certify):
    plan({"errors": "all"}, {"errors": ["t3"]})
    assert "All 60 trials errored" in certify(LAUNCHED, budget=60, rounds=1).out
    result = json.loads(cli("resume", "my run", "--json").out)
    assert [call["item"] for call in result["failed_calls"]] == ["t3"]
    assert len(lines("launches.jsonl")) == 2


@pytest.mark.parametrize(
    ("trouble", "named"), [({"extra": ["stray"]}, "'stray'"), ({"model": "other"}, "'other'")]
)
def test_a_refused_launch_loses_nothing(cli, certify, trouble, named):
    plan({}, trouble)
    ran = certify(LAUNCHED)
    assert (ran.status, named in ran.err) == (2, True)
    assert cli("resume", "my run").status == 2
    assert is_as_by_function(pasted(cli, ran.err))
    assert len(lines("launches.jsonl")) == 2


@pytest.mark.parametrize("flags", [("--over", "reruns"), ("--repeats", 2)])
def test_no_id_stands_twice_in_a_launch(certify, flags):
    write_items(IDS[:6])
    result = json.loads(certify(LAUNCHED, *flags, budget=12, rounds=1).out)
    launches = lines("launches.jsonl")
    assert all(len(set(ids)) == len(ids) for ids in launches)
    assert result["calls"] == sum(map(len, launches)) == 12


def test_no_launch_starts_that_would_pass_the_cap(cli, certify):
    ran = certify(LAUNCHED, "--max-cost", 8, rounds=1)
    result = json.loads(ran.out)
    assert (result["stop_reason"], result["cost"]) == ("cost", 10 * harness.COST)
    assert is_as_by_function(pasted(cli, ran.err), rounds=1)


def test_under_a_cap_only_ten_ids_are_launched_until_one_reports_its_cost(cli, certify):
    plan({"usage": {}}, {"usage": {}})
    assert "cannot be kept" in certify(LAUNCHED, "--max-cost", 100, rounds=1, budget=50).err
    assert "cannot be kept" in cli("resume", "my run").err
    assert cli("resume", "my run").status == 0
    assert list(map(len, lines("launches.jsonl"))) == [10, 10, 10, 20]


def test_each_side_and_candidate_has_its_own_launches(cli):
    models = ("--model", LAUNCHED, "--against", f"{LAUNCHED} old")
    result = json.loads(cli("compare", write_items(), *models, "--seed", 0, "--json").out)
    assert (result["verdict"], result["model_names"]) == (
        "better",
        {"model": "new", "against": "old"},
    )
    models = ("--model", f"a={LAUNCHED} old", "--model", f"b={LAUNCHED}")
    assert json.loads(cli("select", "items.jsonl", *models, "--seed", 0, "--json").out)[
        "chosen"
    ] == ["b"]


def test_a_dry_run_launches_nothing(certify):
    shown = json.loads(certify(LAUNCHED, "--dry-run").out)
    assert shown["requests"][0]["sent"]["command"][-2:] == ["{ids}", "{out}"]
    assert not lines("launches.jsonl")


@pytest.mark.usefixtures("cli")
def test_a_preset_passes_the_ids_as_arguments():
    class Preset(Batch):
        environment = {"SCORE": "1"}  # noqa: RUF012

        def arguments(self, ids, file, out):
            return [*self.command, str(out / "scores.csv"), *ids]

    code = (
        "import os, sys; rows = (f'{i},' + os.environ['SCORE'] for i in sys.argv[2:]); "
        "print('id,score', *rows, sep='\\n', file=open(sys.argv[1], 'w'))"
    )
    model = Preset([sys.executable, "-S", "-c", code])
    assert sw.gate(model, write_items(), threshold=0.5, rng=0, run="run").verdict == "pass"
    with pytest.raises(sw.InputError, match="run="):
        sw.gate(model, "items.jsonl", threshold=0.5)
    with pytest.raises(sw.InputError, match="words its own questions"):
        sw.ability(model, "items.jsonl", run="other")


@posix
@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_program_and_its_finished_trials_are_kept(stop):
    plan({"after": 5, "signal": stop})
    options = {"budget": 24, "rounds": 2, "rng": 0, "over": "run", "run": "run"}
    with pytest.raises((KeyboardInterrupt, signals.Terminated)):
        sw.certify(Batch(COMMAND), write_items(), **options)
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)
    result = sw.certify(Batch(COMMAND), "items.jsonl", **options)
    assert (result.trace, result.failed) == (by_function().trace, 0)
    assert len(lines("paid.jsonl")) == 24


@posix
@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize("seed", range(int(os.environ.get("STOPWISE_TEST_SCHEDULES", "4"))))
def test_any_schedule_of_deaths_and_signals_ends_like_a_fault_free_run(seed):
    dice = random.Random(seed)
    troubles = [{}, {"torn": True}, {"signal": signal.SIGINT}, {"signal": signal.SIGTERM}]
    plan(*(dice.choice(troubles) | {"after": dice.randint(0, 4)} for _ in range(4)))
    options = {"budget": 30, "rounds": 3, "rng": seed, "over": dice.choice(["run", "reruns"])}
    result = None
    while result is None or result.stop_reason == "waiting":
        with suppress(KeyboardInterrupt, signals.Terminated):
            result = sw.certify(Batch(COMMAND), write_items(), run="run", **options)
    assert (result.trace, result.failed) == (by_function(**options).trace, 0)
    assert len(lines("paid.jsonl")) == result.calls == result.cost / harness.COST


@posix
def test_a_program_that_outlives_a_killed_run_is_waited_for(cli, monkeypatch):
    plan({"after": 5, "signal": signal.SIGKILL})
    flags = ("--budget", "24", "--rounds", "2", "--seed", "0", "--over", "run", "--run", "run")
    command = [sys.executable, "-m", "stopwise", "certify", write_items(), "--model", LAUNCHED]
    assert subprocess.run([*command, *flags], check=False).returncode == -signal.SIGKILL
    monkeypatch.setattr("stopwise.scorers.launch.notices.warning", lambda _: Path("go on").touch())
    assert is_as_by_function(cli("resume", "run", "--json"))
    assert (len(lines("launches.jsonl")), len(lines("paid.jsonl"))) == (2, 24)


@posix
def test_a_launch_is_stopped_at_its_time_limit(certify):
    ran = certify("batch:sh -c 'exec sleep 60' {ids} {out}", "--timeout", 0.05)
    assert (ran.status, "was stopped after 0.05 s" in ran.out) == (3, True)
    assert len(list(Path("my run/launches").iterdir())) == 1


# By hand


def test_logs_by_hand_give_the_result_of_a_function(cli, certify, ask):
    assert "stopwise ask 'my run'" in certify("batch").err
    first = ask()
    save(log_of(first[:4]), "logs/a.jsonl")
    save(log_of(first[4:8]), "logs/b.jsonl")
    assert "8 new, 0 told before" in cli("tell", "my run", "logs").err
    assert ask() == first[8:]
    assert (
        f"{len(first) - 8} new, 8 told before"
        in cli("tell", "my run", "logs", save(log_of(first[8:]))).err
    )
    ran = cli("tell", "my run", save(log_of(first + ask())), "--json")
    assert is_as_by_function(ran)
    assert json.loads(ran.out)["warnings"] == []
    assert "0 new, 24 told before" in cli("tell", "my run", "log.jsonl").err


@pytest.mark.parametrize(
    ("stray", "problem", "flag"),
    [
        (lambda ids: log_of(["stray"]), "not asked for: 'stray'", "--only-asked"),
        (lambda ids: [log_of(ids)[0] | {"score": 0.5}], "another result", "--only-asked"),
        (lambda ids: [log_of(ids)[1] | {"score": 0.5}], "has 2 results", "--only-asked"),
        (lambda ids: [log_of(ids)[3] | {"model": "other"}], "of 'other'", "--same-model"),
        (lambda ids: [log_of(ids)[3] | {"score": 7}], "7", None),
    ],
)
def test_a_bad_log_is_refused_whole(cli, certify, ask, stray, problem, flag):
    certify("batch")
    ids = ask()
    cli("tell", "my run", save(log_of(ids[:1])))
    ran = cli("tell", "my run", save(log_of(ids[1:3]) + stray(ids)))
    assert (ran.status, problem in ran.err, len(told())) == (2, True, 1)
    if flag:
        assert ran.err.strip().endswith(flag)
        pasted(cli, ran.err)
        assert told()[:3] == [row["score"] for row in log_of(ids[:3])]


def test_errors_that_are_told_after_their_lists_scores_are_no_outage(cli, certify, ask):
    certify("batch", budget=60, rounds=1)
    ids = ask()
    errors = [row | {"score": None} for row in log_of(ids) if row["item"] in ids[::6]]
    scored = [row for row in log_of(ids) if row["item"] not in ids[::6]]
    cli("tell", "my run", save(scored))
    assert len(failed_in(cli("tell", "my run", save(scored + errors), "--json"))) == 10


def test_a_harnesss_own_retry_does_not_hide_the_error(cli, certify, ask):
    certify("batch")
    name = ask()[0]
    spec = {"task": "t", "task_id": "one", "model": "m"}
    tries = [{"error": {"message": "crashed"}}, {"scores": {"match": {"value": 1}}}]
    for at, own in enumerate(tries):
        sample = {"id": name, "epoch": 1, "uuid": f"try-{at}", "input": "?", "target": ""} | own
        log = {"version": 2, "status": "success", "eval": spec, "plan": {}, "samples": [sample]}
        save([log], f"logs/{at}.json")
    ran = cli("tell", "my run", "logs")
    assert (ran.status, "has 2 results" in ran.err) == (2, True)
    pasted(cli, ran.err)
    assert told() == [None]


def test_no_list_is_written_that_would_pass_the_cap(cli, certify, ask):
    certify("batch", "--max-cost", 10)
    cli("tell", "my run", save(row | {"cost": 1} for row in log_of(ask())))
    assert cli("ask", "my run").out == ""
    assert cli("ask", "my run", "--max-cost", 30).out.strip().endswith("ids-2.txt")


def harbor_trial(name, trial, **changes):
    agent = {"name": "agent", "version": "1", "model_info": {"name": "m"}}
    trial = {"id": trial, "task_name": name, "trial_name": f"{name}__x", "agent_info": agent}
    return [trial | {"verifier_result": {"rewards": {"reward": 1}}} | changes]


def test_an_old_log_never_answers_a_new_draw(cli, certify, ask):
    write_items(["a"])
    certify("batch", "--over", "reruns", budget=6, rounds=1)

    def counts(*arguments):
        cli("tell", "my run", *arguments)
        return len(told())

    row = {"item": "a", "score": 1}
    assert [counts(save([row], name)) for name in ("log.jsonl", "copy.jsonl")] == [1, 1]
    assert [counts(save([row, row])), counts("log.jsonl")] == [2, 2]
    assert [counts("copy.jsonl", "--rerun") for _ in range(2)] == [3, 3]
    trials = (harbor_trial("a", trial) for trial in ("one", "one", "two"))
    assert [counts(save(trial, "a__x/result.json")) for trial in trials] == [4, 4, 5]


@pytest.mark.parametrize("new_score", [0, 1])
def test_an_overwritten_result_in_an_old_report_is_left_open_whatever_its_score(
    cli, certify, ask, new_score
):
    write_items(["a", "b", "c"])
    certify("batch", "--over", "reruns", budget=9, rounds=1)
    report = {}
    while not (report.keys() - (ids := set(ask()))):
        report |= dict.fromkeys(ids, 1)
        cli("tell", "my run", save({"item": i, "score": 1, "at": len(told())} for i in ids))
    before, report = len(told()), report | dict.fromkeys(ids, new_score)
    ran = cli("tell", "my run", save({"item": i, "score": s} for i, s in report.items()))
    assert (len(told()), "Sampled a second time" in ran.err) == (before, True)


def test_other_settings_are_another_model_and_another_run_id_is_not(cli, certify, ask):
    certify("batch")
    ids = ask()

    def report(name, file):
        lists = {"resolved_ids": [name], "unresolved_ids": [], "total_instances": 1}
        return cli("tell", "my run", save([lists], file)).status

    names = ("agent-4.1.first.json", "agent-4.1.second.json", "agent-5.third.json")
    assert [report(*pair) for pair in zip(ids, names, strict=False)] == [3, 3, 2]
    cli("tell", "my run", save(harbor_trial(ids[3], "x"), "x.json"), "--same-model")
    hotter = harbor_trial(ids[4], "y", config={"agent": {"kwargs": {"temperature": 1}}})
    assert "its temperature is '1'" in cli("tell", "my run", save(hotter, "y.json")).err


def test_a_metric_that_tell_was_given_holds_for_later_rounds(cli, certify, ask):
    def rows(ids):
        return [{"item": name, "f1": 0.25, "exact_match": harness.score(name)} for name in ids]

    certify("batch")
    assert cli("tell", "my run", save(rows(ask()))).status == 2
    cli("tell", "my run", "log.jsonl", "--metric", "exact_match")
    assert is_as_by_function(cli("tell", "my run", save(rows(ask())), "--json"))


def test_two_sides_by_hand_are_told_apart(cli):
    sides = ("--model", "batch", "--against", "batch")
    cli("compare", write_items(), *sides, "--seed", 0, "--run", "my run")

    def logs():
        files = zip(cli("ask", "my run").out.splitlines(), ("new", "old"), strict=True)
        return [save(log_of(Path(f).read_text().split(), m), f"{m}.jsonl") for f, m in files]

    new, old = logs()
    assert "--for" in cli("tell", "my run", new).err
    cli("tell", "my run", new, "--for", "model")
    ran = cli("tell", "my run", old, "--for", "against", "--json")
    while ran.status == 3:
        ran = cli("tell", "my run", *logs()[::-1], "--json")
    assert json.loads(ran.out)["verdict"] == "better"


# Any job


class Answering(JobScorer):
    """Answers every request of a job with text."""

    name = fingerprint = file_name = what_goes_out = "answering"
    takes_rounds = gives_text = launches = True
    write = how_to_answer = read = None

    def launch(self, job):
        return {request.ticket: sw.Outcome(response="yes") for request in job.requests}


def test_a_jobs_replies_and_their_quick_grades_share_writes(tmp_path, monkeypatch):
    syncs, lines_shown = [], []
    monkeypatch.setattr(os, "fsync", syncs.append)
    monkeypatch.setattr("stopwise.running.runner._GATHERING_SECONDS", 1000)
    model = sw.scorers.Graded(Answering(), lambda item, response: response == "yes")
    items = [sw.Item(str(n), text="?") for n in range(300)]
    options = {"budget": 300, "rounds": 1, "over": "run", "progress": lines_shown.append}
    result = sw.certify(model, items, run=tmp_path, **options)
    assert (result.calls, result.estimate) == (300, 1)
    assert len(syncs) <= 4
    assert len(lines_shown) == 1


@pytest.mark.parametrize("flags", [(), ("--only-asked",), ("--only-asked", "--same-model")])
def test_the_replayed_log_is_not_taken_for_the_new_models(cli, ask, flags):
    save(log_of(IDS, "old"), "last-week/log.jsonl")
    sides = ("--model", "batch", "--against", "replay:last-week")
    cli("compare", write_items(), *sides, "--margin", 0.1, "--run", "my run")
    ids = ask()
    ran = cli("tell", "my run", "last-week/log.jsonl", *flags)
    assert (ran.status, "the run replays this log" in ran.err) == (2, True)
    assert json.loads(cli("tell", "my run", save(log_of(ids)), "--json").out)["calls"] == len(ids)


def test_a_log_of_other_items_is_offered_no_flag(cli, certify, ask):
    certify("batch")
    first = ask()[0]
    ran = cli("tell", "my run", save([{"item": "stray", "score": 1}]))
    assert ran.status == 2
    assert f"'stray', are none of the run's, which are like {first!r}" in ran.err
    assert "--only-asked" not in ran.err


def test_a_round_counts_once_it_has_a_call(cli, certify, ask):
    def rounds_after(ids):
        return json.loads(cli("tell", "my run", save(log_of(ids)), "--json").out)["rounds"]

    assert json.loads(certify("batch").out)["rounds"] == 0
    assert rounds_after(ask()) == 1
    assert rounds_after(ask()[:1]) == 2
    assert rounds_after(ask()) == 2
    assert cli("resume", "my run").out in cli("ask", "my run").err


def test_the_usage_in_inspects_logs_is_summed_over_models(cli, certify, ask):
    certify("batch", budget=4, rounds=1)
    usage = {
        "agent": {"input_tokens": 70, "total_tokens": 100, "total_cost": 0.5},
        "grader": {"input_tokens": 15, "total_tokens": 20, "total_cost": 0.25},
    }
    samples = [inspect_sample(name, match="C", extra={"model_usage": usage}) for name in ask()]
    samples[0]["model_usage"] = {"agent": {"total_tokens": 7, "total_cost": None}}
    ran = cli("tell", "my run", inspect_log(Path("log.eval"), samples), "--json")
    result = json.loads(ran.out)
    assert (result["tokens"], result["cost"], result["unknown_costs"]) == (367, 2.25, 1)


def test_a_tau2_simulation_costs_what_its_agent_and_its_user_do(cli, certify, ask):
    certify("batch", budget=4, rounds=1)
    solved = {"reward_info": {"reward": 1}, "agent_cost": 0.5, "user_cost": 0.25}
    simulations = [solved | {"task_id": name} for name in ask()]
    simulations[0] |= {"agent_cost": None, "user_cost": None}
    ran = cli("tell", "my run", save([{"simulations": simulations}], "tau.json"), "--json")
    result = json.loads(ran.out)
    assert (result["tokens"], result["cost"], result["unknown_costs"]) == (0, 2.25, 1)


def test_logs_that_name_no_model_give_a_short_name_of_their_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run.py").write_text(
        "import sys\n"
        "rows = [f'{name},1' for name in open(sys.argv[1]).read().split()]\n"
        "open(sys.argv[2] + '/out.csv', 'w').write('\\n'.join(['item,score', *rows]))\n"
    )
    items, names = [sw.Item(name) for name in IDS[:3]], []
    for model in ("small", "large"):
        command = [sys.executable, "run.py", "{ids}", "{out}", "--model", model]
        names.append(sw.record(Batch(command), items, run=model).model_names["model"])
    assert {name.partition("=")[0] for name in names} == {
        f"{Path(sys.executable).name} run.py [command"
    }
    assert names[0] != names[1]
    assert len(sw.read_results(["small", "large"]).models) == 2
