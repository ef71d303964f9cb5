"""Limits on a model's metrics, as further parts of a verdict."""

import json
import re
import warnings
from functools import partial

import numpy as np
import pytest
from support.contracts import assert_fair, bets_on, every_way, wealth_against
from support.sequential import drive
from support.simulation import as_results, assert_rate_within, make_items

import stopwise as sw
from stopwise.cli.main import main
from stopwise.methods.guards import Guard
from stopwise.scorers import Endpoint
from stopwise.stats.certified import goals
from stopwise.stats.certified.mean import ScoreRange

pytestmark = pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")

ITEMS = make_items(1000, tasks=2)
REFUSED = ["refused<=0.05"]


def number(item):
    return int(item.id[1:])


def app(refusing=0, score=1.0):
    """A model that refuses so many items in a hundred, and is slow on those."""

    def call(item):
        refused = number(item) % 100 < refusing
        return sw.Outcome(score, metrics={"refused": refused, "latency": 30 if refused else 8})

    return call


gate = partial(sw.gate, items=ITEMS, threshold=0.5, guards=REFUSED, rng=0)

# Exact contracts.

FOUR = make_items(4, tasks=2)
WEIGHTS, SCORES = np.array([0.1, 0.2, 0.3, 0.4]), np.array([1, 0, 0.8, 0.3])
VALUES = np.array([0.0, 1.0, 0.4, 0.9])
HISTORY = as_results([1 - SCORES, [1, 1, 0, 0.3], [0, 1, 1, 0.3]], FOUR)
DESIGNS = {
    "gate": lambda **o: sw.Gate(FOUR, threshold=0.45, history=HISTORY, **o),
    "rounds": lambda lag, **o: sw.Gate(FOUR, threshold=0.45, rounds=2, **o),
    "suite": lambda **o: sw.Gate(FOUR, threshold=0.45, task_threshold=0.4, **o),
    "suite with its mean decided": lambda **o: sw.Gate(FOUR, threshold=0, task_threshold=0.4, **o),
}


@pytest.mark.parametrize(("lag", "missing"), [(1, False), (3, True)], ids=["", "missing in flight"])
@pytest.mark.parametrize("over", ["run", "reruns"])
@pytest.mark.parametrize("design", DESIGNS)
def test_a_guard_bets_fairly_on_draws_that_serve_the_score(design, over, lag, missing):
    def model(item):
        at = FOUR.index(item)
        return sw.Outcome(SCORES[at], metrics={} if missing and at < 2 else {"ok": VALUES[at]})

    def run(_):
        procedure = DESIGNS[design](
            guards=["ok>=0.6"], over=over, lag=lag, budget=3 if over == "run" else 2,
            weights=WEIGHTS.tolist(), rng=0,
        )  # fmt: skip
        with bets_on(procedure.certified_means()[-1].sequence, WEIGHTS @ VALUES) as steps:
            procedure.result = lambda: None
            drive(procedure, model)
        return steps

    assert_fair(every_way(run), unbiased=not missing)


def test_a_guard_bets_fairly_against_a_recorded_side():
    def run(_):
        procedure = sw.Compare(
            FOUR, margin=0.02, guards=["ok>=0.6"], recorded={"against": [1, 0, 0.5, 1]},
            over="run", budget=3, weights=WEIGHTS.tolist(), rng=0,
        )  # fmt: skip
        with bets_on(procedure.certified_means()[-1].sequence, WEIGHTS @ VALUES) as steps:
            procedure.result = lambda: None
            drive(procedure, lambda i: sw.Outcome(1, metrics={"ok": VALUES[FOUR.index(i)]}))
        return steps

    assert_fair(every_way(run), unbiased=True)


@pytest.mark.parametrize(
    "options",
    [{}, {"cluster": "group"}, {"task_weights": {"0": 1, "1": 3}}, {"task_threshold": 0.3}],
    ids=["weights", "clusters", "strata", "suite"],
)
def test_over_a_population_a_guard_on_the_score_has_the_scores_own_signals(options):
    items = [sw.Item(f"q{n}", task=str(n % 2), fields={"group": n // 4}) for n in range(120)]
    options = {"cluster": "none"} | options
    weights = None if "task_weights" in options else [1 + n % 3 for n in range(120)]
    procedure = sw.Gate(
        items, threshold=0.6, guards=["ok>=0.6"], over="population", weights=weights, budget=60,
        lag=3, rng=0, **options,
    )  # fmt: skip
    overall, *_, guard = procedure.certified_means()
    with bets_on(overall.sequence, 0.6) as scores, bets_on(guard.sequence, 0.6) as values:
        drive(procedure, lambda i: sw.Outcome(ok := number(i) % 5 / 4, metrics={"ok": ok}))
    assert len(values) > 10
    assert [seen for seen, _ in values] == [seen for seen, _ in scores]


@pytest.mark.parametrize(
    "make",
    [
        partial(sw.Gate, threshold=0.7),
        partial(sw.Gate, threshold=0.7, rounds=3),
        partial(sw.Gate, threshold=0.7, task_threshold=0.6),
        partial(sw.Compare, margin=0.02),
        partial(sw.Compare, block_on="regression"),
        sw.Compare,
    ],
)
def test_the_fails_share_alpha_with_the_guards(make):
    procedure = make(ITEMS, guards=[*REFUSED, "latency.p90<=8"])
    parts = procedure._decision.parts
    to_pass, to_fail = np.transpose([wealth_against(m.sequence, p.goal.pivot) for m, p in parts])
    to_better = wealth_against(parts[0][0].sequence, 0.5)[0] if make is sw.Compare else 0
    assert [limit.goal.pivot for _, limit in parts[-2:]] == [0.95, 0.9]
    assert to_pass[-2:] == pytest.approx(0.05, rel=0.02)
    assert to_pass.max() <= 0.05 + 1e-12
    assert 0.04 < to_better + to_fail.sum() <= 0.05 + 1e-12


# Seeded runs at the boundary, at 70% confidence so that too many errors would show.


def test_false_verdicts_are_rare_at_the_limit():
    def verdict(seed, chance, guards):
        rng = np.random.default_rng([seed, 1])
        procedure = sw.Gate(
            ITEMS[:20],
            threshold=0,
            guards=guards,
            over="population",
            budget=20,
            confidence=0.7,
            rng=seed,
        )
        return drive(
            procedure, lambda _: sw.Outcome(1, metrics={m: rng.random() < chance for m in "abc"})
        ).verdict

    passes = sum(verdict(seed, 0.2001, ["a<=0.2"]) == "pass" for seed in range(100))
    fails = sum(verdict(seed, 0.2, [f"{m}<=0.2" for m in "abc"]) == "fail" for seed in range(50))
    assert passes > 10
    assert_rate_within(passes, 100, 0.3)
    assert_rate_within(fails, 50, 0.3)


# What a user sees.


@pytest.mark.parametrize(
    "options",
    [{}, {"over": "run"}, {"over": "population"}, {"rounds": 3}, {"task_threshold": 0.4}],
    ids=str,
)
def test_a_run_goes_on_for_its_guards_and_names_the_one_that_fails(options):
    options |= {"guards": ["refused<=0.5", "latency.p95<=8"]}
    good, bad = gate(app(0), **options), gate(app(25), **options)
    assert (good.verdict, bad.verdict) == ("pass", "fail")
    assert 59 <= good.calls < 500
    assert "Every guard holds" in str(good)
    assert "'latency.p95<=8' is broken. Its share over 8 is above 5.0%" in str(bad).split("\n")[0]
    row = bad.to_dict()["guards"][0]
    assert (row["guard"], row["verdict"], row["limit"]) == ("latency.p95<=8", "fail", 0.05)
    assert 0.05 <= row["low"] <= 0.25 <= row["high"]


@pytest.mark.parametrize(("value", "limit"), [(1, "5.0%"), (0.9, "0.05")])
def test_a_guard_is_written_in_the_units_of_its_row_among_the_metrics(value, limit):
    result = gate(lambda _: sw.Outcome(1, metrics={"refused": value}), guards=["refused<=0.05"])
    shown = "100.0%" if value == 1 else "0.9"
    assert f"Its mean is above {limit}, at roughly {shown}." in str(result)
    assert re.search(rf"refused<=0.05 +mean +{limit} +{shown} ", str(result))
    assert re.search(rf"refused +{shown} ", str(result))


@pytest.mark.parametrize("block_on", ["undecided", "regression"])
def test_only_the_new_model_is_guarded(block_on):
    compare = partial(sw.compare, items=ITEMS, margin=0.1, guards=REFUSED, block_on=block_on, rng=0)
    assert compare(app(25), app(0)).verdict == "worse"
    assert compare(app(0), app(25)).verdict == "not_worse"


def test_a_guard_that_cannot_be_settled_stops_the_run_as_futile():
    rng = np.random.default_rng(0)
    result = gate(lambda _: sw.Outcome(1, metrics={"ok": rng.normal(0.5, 0.001) > 0.5}),
                  items=ITEMS[:100], guards=["ok>=0.5"])  # fmt: skip
    assert (result.verdict, result.stop_reason) == ("undecided", "futility")
    assert "not settled whether the model keeps to 'ok>=0.5'" in str(result)


@pytest.mark.parametrize(
    ("guard", "verdict"),
    [
        ("refused<=0.05", "pass"), ("refused<=0.049", "fail"), ("refused>=0.05", "pass"),
        ("latency.p95<=8", "pass"), ("latency.p96<=8", "fail"), ("latency.p95>=30", "pass"),
        ("latency.p94>=30", "fail"), ("latency[0,30]<=9.1", "pass"), ("latency[0,30]<=9", "fail"),
    ],
)  # fmt: skip
def test_one_run_is_judged_exactly_at_the_limit(guard, verdict):
    sides = {role: list(map(app(5), ITEMS[:100])) for role in ("model", "against")}
    recorded = sw.Compare(ITEMS[:100], margin=0.1, guards=[guard], recorded=sides, over="run")
    live = gate(app(5), items=ITEMS[:100], guards=[guard], over="run", confidence=0.9999)
    assert live.verdict == verdict
    assert recorded.result().guards[0].verdict == verdict


def test_a_recorded_new_model_is_held_to_its_recorded_metrics():
    def compare(refusing, **more):
        recorded = {"model": list(map(app(refusing), ITEMS)), **more}
        procedure = sw.Compare(ITEMS, margin=0.1, guards=REFUSED, recorded=recorded, rng=0)
        return drive(procedure, {"against": app(50)})

    assert (compare(0).verdict, compare(25).verdict) == ("not_worse", "worse")
    # Clopper and Pearson's bound at 2.5%, for none in a thousand.
    both = compare(0, against=[1] * 1000)
    assert both.guards[0].high == pytest.approx(1 - 0.025**0.001, rel=0.02)
    with pytest.raises(sw.InputError, match="recorded new model reports no metric 'refused'"):
        sw.Compare(ITEMS, guards=REFUSED, recorded={"model": [1] * 1000})


def test_a_failed_call_counts_with_its_metric():
    def model(item):
        refused = number(item) % 4 == 0
        return sw.Outcome(failure="refused", metrics={"refused": 1}) if refused else app()(item)

    result = gate(model)
    assert (result.verdict, result.guards[0].missing) == ("fail", 0)


@pytest.mark.parametrize("block_on", ["undecided", "regression"])
def test_a_missing_metric_lets_nothing_through(block_on):
    def model(item):
        return sw.Outcome(1, metrics={} if number(item) % 4 == 0 else {"refused": 0})

    result = gate(model, items=ITEMS[:200], block_on=block_on, failure_score=1)
    assert result.verdict == "undecided"
    assert result.guards[0].missing
    assert any("lack the metric 'refused'" in warning for warning in result.warnings)


@pytest.mark.parametrize("size", [15, 1000])
def test_a_mistyped_metric_stops_the_run_and_lists_the_others(size):
    result = gate(app(), items=ITEMS[:size], guards=["refusd<=0.05"], block_on="regression")
    assert (result.verdict, result.calls) == ("undecided", min(size, 20))
    assert "no call reported 'refusd'" in str(result)
    assert any("'latency', 'refused'" in warning for warning in result.warnings)


def test_an_endpoint_is_known_not_to_report_a_metric():
    model = Endpoint("m", base_url="http://127.0.0.1:9/v1")
    items = [sw.Item("q", text="1 + 1?", answer="2")]
    with pytest.raises(sw.InputError, match=r"no metric 'refusd'.*'refused'"):
        sw.gate.prepare(model, items, threshold=0.5, guards=["refusd<=0.05"])


@pytest.mark.parametrize(
    ("guard", "message"),
    [
        ("latency<=8", "--guard 'latency.p95<=8'"), ("cost<=0.01", "without bound"),
        ("quality>=4", r"quality\[LOW,HIGH\]>=4"), ("refused<0.05", "cannot be read"),
        ("refused<=5%", "cannot be read"), ("<=1", "cannot be read"), (5, "cannot be read"),
        ("latency.p100<=8", "under 100"), ("quality[5,1]>=4", "lowest value first"),
        ("latency.p95<=1e999", "cannot be read"),
    ],
)  # fmt: skip
def test_a_bad_guard_is_refused_before_the_first_call(guard, message):
    with pytest.raises(sw.InputError, match=message):
        gate(lambda _: pytest.fail("it was called"), guards=[guard])


def test_a_value_outside_its_range_is_refused_and_not_clipped():
    with pytest.raises(sw.InputError, match=r"retries is 3.*retries\.p95<=0\.5"):
        gate(lambda _: sw.Outcome(1, metrics={"retries": 3}), guards=["retries<=0.5"])


def test_known_scores_guide_reruns_and_are_refused_where_they_would_count():
    known = sw.estimate(app(), ITEMS, budget=30, rng=0)
    assert gate(app(), known=known).verdict == "pass"
    with pytest.raises(sw.InputError, match="without their metrics"):
        gate(app(), known=known, over="run")


def test_repeats_count_each_call_and_none_that_the_scores_chose():
    def slow_every_other(score):
        made = {}

        def call(item):
            made[item] = made.get(item, 0) + 1
            return sw.Outcome(score, metrics={"latency": 1 if made[item] % 2 else 9})

        return call

    options = {"items": ITEMS[:10], "threshold": 0, "guards": ["latency.p50<=8"], "over": "run"}
    assert gate(slow_every_other(1), repeats=2, **options).guards[0].estimate == pytest.approx(0.5)
    # A second attempt follows only a wrong answer.
    assert gate(slow_every_other(0), reduce="pass@2", **options).guards[0].estimate == 0


@pytest.mark.parametrize(("size", "guard"), [(50, "refused<=0.05"), (200, "latency.p99<=8")])
def test_a_guard_out_of_reach_is_said_so_with_remedies_that_work(size, guard):
    with pytest.warns(sw.StopwiseWarning, match="out of reach") as heard:
        sw.Gate(ITEMS[:size], threshold=0.5, guards=[guard])
    more, looser = re.search(r"about (\d+) items.*--guard '(.*?)'", str(heard[0].message)).groups()
    assert not gate(app(), items=ITEMS[:size], guards=[guard], budget=size)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert gate(app(), items=ITEMS[: int(more)], guards=[guard])
        assert gate(app(), items=ITEMS[:size], guards=[looser])


@pytest.mark.parametrize("options", [{}, {"task_threshold": 0.4}], ids=str)
def test_a_resumed_run_keeps_its_guards_wealth_under_other_bets(tmp_path, monkeypatch, options):
    make = partial(sw.Gate, ITEMS, threshold=0.5, guards=REFUSED, rng=0, **options)
    first = make(budget=40, run=tmp_path)
    drive(first, app())
    assert drive(make(budget=500, run=tmp_path / "a"), app()).verdict == "pass"
    with pytest.raises(sw.InputError, match="guards"):
        make(budget=40, guards=["refused<=0.1"], run=tmp_path)
    monkeypatch.setattr(goals, "TIGHT_GUARD", 2)
    resumed = make(budget=500, run=tmp_path)
    wealth = [
        wealth_against(run.certified_means()[-1].sequence, 0.95)[0] for run in (first, resumed)
    ]
    assert wealth[1] == pytest.approx(wealth[0], rel=1e-5)
    assert drive(resumed, app()).verdict == "pass"


def test_the_command_takes_guards_from_flags_and_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "items.jsonl").write_text("".join(f'{{"id": {n}}}\n' for n in range(300)))
    (tmp_path / "guarded_app.py").write_text(
        "from stopwise import Outcome\n"
        "def call(item): return Outcome(1, metrics={'refused': int(item.id) % 3 == 0})\n"
    )
    (tmp_path / "gate.toml").write_text('guard = ["refused[0,1]<=0.6"]')
    command = ["gate", "items.jsonl", "--model=python:guarded_app:call", "--threshold=0.5"]
    command += ["--seed=0"]
    outputs = ["--markdown", "pr.md", "--report", "page.html", "--json"]
    assert main([*command, "--guard", "refused<=0.9", "--guard", "refused<=0.05", *outputs]) == 1
    assert json.loads(capsys.readouterr().out)["guards"][0]["guard"] == "refused<=0.05"
    assert "| `refused<=0.05` | mean | 5.0% |" in (tmp_path / "pr.md").read_text()
    assert "refused&lt;=0.05" in (tmp_path / "page.html").read_text()
    assert main([*command, "--config", "gate.toml"]) == 0
    assert "refused[0,1]<=0.6" in capsys.readouterr().out
    assert main([*command, "--guard", "refused<=0.05", "--dry-run"]) == 0
    assert "with guards cannot be forecast" in capsys.readouterr().out


def test_a_guard_is_read_back_from_its_text():
    for text in ("a.b<=0.5", "time to first token.p99.9<=1.5", "q[-1,5]>=-0.5"):
        assert str(Guard.parse(text)) == text
    assert Guard.parse(" latency.p95 <= 8 ").unit_value(None)[:2] == ScoreRange(0, 1)[:2]
