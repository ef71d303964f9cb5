import json

import pytest
from support import logs
from support.logs import inspect_log, inspect_sample, lm_eval_row, lm_eval_run

from stopwise import Item, Outcome, read_items, read_results
from stopwise.data.errors import InputError, StopwiseWarning
from stopwise.formats import journal


def scores(source, **options):
    return read_results(source, **options).table["score"].to_list()


def first_row(source, **options):
    return read_results(source, **options).table.drop("variant").row(0)


class TestInspect:
    @pytest.mark.parametrize("name", ["log.eval", "log.json"])
    def test_epochs_are_repeats_and_errors_are_unscored(self, tmp_path, name):
        samples = [
            inspect_sample(1, match="C"),
            inspect_sample(1, epoch=2, match="N"),
            inspect_sample(2, match="P"),
            inspect_sample(3, match=float("nan")),
            inspect_sample(10, match="I", extra={"error": {"message": "timed out"}}),
        ]
        path = inspect_log(tmp_path / name, samples, mean=0.5)
        assert scores(path) == [1, 0, 0.5, None, None]
        assert first_row(path) == ("mock/a", "sums", "1", 1, "It is 2.", "What is 1 + 1?", "2")

    def test_scorers_are_never_pooled(self, tmp_path):
        sample = inspect_sample(1, match="C", parts={"right": 0.25, "short": False})
        path = inspect_log(tmp_path / "log.eval", [sample])
        for metric in (None, "mtach"):
            with pytest.raises(InputError, match=r"'match', 'parts\.right', 'parts\.short'"):
                scores(path, metric=metric)
        assert scores(path, metric="parts.right") == scores(path, metric="right") == [0.25]

    def test_messages_attachments_and_choices(self, tmp_path):
        turns = [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [{"type": "text", "text": "attachment://ab"}]},
        ]
        extra = {"input": turns, "attachments": {"ab": "Which?"}, "choices": ["x", "y"]}
        path = inspect_log(tmp_path / "log.eval", [inspect_sample(1, extra=extra)])
        assert read_items(path)[0].text == "Which?\n\nA. x\nB. y"

    def test_a_repeat_draw_gets_its_items_id_back(self, tmp_path):
        again = inspect_sample("1#2", match="I", extra={"metadata": {"stopwise_item": "1"}})
        path = inspect_log(tmp_path / "log.json", [inspect_sample(1, match="C"), again])
        assert read_results(path).table["item"].to_list() == ["1", "1"]

    def test_a_retry_does_not_repeat_the_samples_that_it_copied(self, tmp_path):
        kept = inspect_sample(1, match="C", extra={"uuid": "x"})
        inspect_log(tmp_path / "a.eval", [kept])
        inspect_log(tmp_path / "b.eval", [kept, inspect_sample(2, match="I")])
        with pytest.warns(StopwiseWarning, match="another log also holds"):
            assert scores(tmp_path) == [1, 0]

    @pytest.mark.parametrize(
        ("options", "value", "cause"),
        [
            ({"mean": 0.5}, "C", "reports match 0.5, but its rows give 1"),
            ({"finished": False}, "C", "did not finish"),
            ({}, "splendid", "'splendid' are left unscored"),
        ],
    )
    def test_warnings(self, tmp_path, options, value, cause):
        samples = [inspect_sample(1, match="C"), inspect_sample(2, match=value)]
        with pytest.warns(StopwiseWarning, match=cause):
            scores(inspect_log(tmp_path / "log.eval", samples, **options))

    @pytest.mark.parametrize(
        ("samples", "cause"),
        [([], "no samples"), ([inspect_sample(1)], "no sample has a score"), ([7], "not laid out")],
    )
    def test_refusals(self, tmp_path, samples, cause):
        with pytest.raises(InputError, match=cause):
            scores(inspect_log(tmp_path / "log.json", samples))


class TestLmEval:
    @pytest.mark.parametrize("rows_name_filters", [True, False])
    def test_filters_are_never_pooled(self, tmp_path, rows_name_filters):
        rows = [
            lm_eval_row(doc, name if rows_name_filters else None, match=score)
            for name, score in [("strict", 0), ("loose", 1)]
            for doc in range(2)
        ]
        stated = {"match,strict": 0, "match,loose": 1}
        results = lm_eval_run(tmp_path, {"easy_sums": rows}, stated=stated)
        with pytest.raises(InputError, match="'match,strict', 'match,loose'"):
            scores(tmp_path)
        assert scores(tmp_path, metric="match,strict") == [0, 0]
        expected = ("org/a", "easy_sums", "0", 1, "Perhaps 1.", "What is 0 + 1?", "1")
        assert first_row(results, metric="loose") == expected

    def test_runs_in_one_folder_are_told_apart_by_time(self, tmp_path):
        lm_eval_run(tmp_path, {"sums": [lm_eval_row(0, acc=1)]})
        later = {"config": {"model_args": "pretrained=org/a,revision=step9"}}
        rows = {"sums": [lm_eval_row(0, acc=0)]}
        lm_eval_run(tmp_path, rows, time="2025-03-02T10-00-00.000001", extra=later)
        table = read_results(tmp_path, metric="acc,none").table
        assert table.select("model", "score").rows() == [("org/a", 1), ("org/a@step9", 0)]

    def test_the_oldest_layout(self, tmp_path):
        row = lm_eval_row(0, None, acc=True) | {
            "arguments": [["Q", " 7"], ["Q", " 1"]],
            "target": 1,
        }
        logs.write_json(tmp_path / "pretrained__org__a_easy_sums.jsonl", [row])
        results = {"results": {"sums": {}, "easy_sums": {}}, "versions": {}}
        config = {"config": {"model_args": "pretrained=org/a"}}
        logs.write_json(tmp_path / "results.json", results | config)
        text = "What is 0 + 1?\n\nA. 7\nB. 1"
        assert first_row(tmp_path) == ("org/a", "easy_sums", "0", 1, None, text, "B")

    def test_a_documents_options_follow_its_question(self, tmp_path):
        row = lm_eval_row(0, acc=1) | {"doc": {"Question": "Which?", "options": ["x", "y"]}}
        assert read_items(lm_eval_run(tmp_path, {"t": [row]}))[0].text == "Which?\n\nA. x\nB. y"

    def test_without_results_the_folder_names_the_model(self, tmp_path):
        lm_eval_run(tmp_path / "org__b", {"sums": [lm_eval_row(0, None, acc=1)]}).unlink()
        with pytest.warns(StopwiseWarning, match="no results file"):
            assert read_results(tmp_path).models == ("org/b",)

    @pytest.mark.parametrize(
        ("extra", "cause"),
        [
            ({"n-samples": {"sums": {"effective": 9}}}, "reports 9 items, but has rows for 1"),
            ({"higher_is_better": {"sums": {"loss": False}}}, "--lower-is-better"),
        ],
    )
    def test_warnings(self, tmp_path, extra, cause):
        with pytest.warns(StopwiseWarning, match=cause):
            scores(lm_eval_run(tmp_path, {"sums": [lm_eval_row(0, loss=1)]}, extra=extra))

    def test_results_without_samples(self, tmp_path):
        with pytest.raises(InputError, match="no samples lie beside it"):
            scores(lm_eval_run(tmp_path, {}))


def test_helm_reads_one_split_without_perturbations(tmp_path):
    instances = [
        ("a", "test", 1, None),
        ("a", "test", 0, {"name": "typos"}),
        ("b", "valid", 0, None),
    ]
    logs.helm_run(tmp_path, instances)
    with pytest.warns(StopwiseWarning, match="1 perturbed and 1 valid instances"):
        table = read_results(tmp_path).table.drop("variant")
    text = "What is 1 + 1?\n\nA. 1\nB. 2"
    assert table.rows() == [("org/a", "sums:level=1", "a", 1, " B", text, "B")]
    with pytest.warns(StopwiseWarning, match="valid split was read"):
        assert scores(tmp_path / "run_spec.json", split="valid") == [0]
    with pytest.raises(InputError, match="--split from 'test', 'valid'"):
        scores(tmp_path, split="train")


def test_promptfoo_tells_wrong_answers_from_errors(tmp_path):
    rows = [
        logs.promptfoo_row("One?", 1),
        logs.promptfoo_row("Two?", 0),
        logs.promptfoo_row("Two?", 0, prompt="polite", reason=2),
        logs.promptfoo_row("One?", 1, prompt="polite"),
    ]
    table = read_results(logs.promptfoo_log(tmp_path / "out.json", rows)).table
    assert table["model"].to_list() == ["echo [terse]"] * 2 + ["echo [polite]"] * 2
    assert table["score"].to_list() == [1, 0, None, 1]
    assert table["item"].to_list() == table["item"].to_list()[::-1]
    assert read_results(logs.write_lines(tmp_path / "out.jsonl", rows)).table.equals(table)


def test_promptfoo_asks_when_score_and_success_differ(tmp_path):
    path = logs.promptfoo_log(tmp_path / "out.json", [logs.promptfoo_row("One?", 0.4)])
    with pytest.raises(InputError, match="'success', 'score'"):
        scores(path)
    assert scores(path, metric="score") == [0.4]


def test_every_eval_ever(tmp_path):
    rows = [
        logs.every_eval_ever_row(1, 0, filter_name="strict"),
        logs.every_eval_ever_row(1, 1, filter_name="loose"),
        logs.every_eval_ever_row(2, 0, filter_name="loose", error="timed out"),
    ]
    path = logs.write_lines(tmp_path / "run_samples.jsonl", rows)
    with pytest.raises(InputError, match="'sums/strict', 'sums/loose'"):
        scores(path)
    assert scores(path, metric="loose") == [1, None]
    assert first_row(path, metric="loose") == ("org/a", "sums", "1", 1, "3", "What is 1 + 1?", "2")
    stated = {"evaluation_name": "sums/loose", "score_details": {"score": 0.5}}
    logs.write_json(tmp_path / "run.json", {"model_info": {}, "evaluation_results": [stated]})
    with pytest.warns(StopwiseWarning, match="reports sums/loose 0.5"):
        scores(tmp_path, metric="loose")


def test_proevals_labels_are_errors(saved):
    header = "index,question,ground_truth,prediction_gpt_x,label_gpt_x\n"
    path = saved(header + "0,One?,1,7,1.0\n1,Two?,2,2,0.0\n2,Three?,3,,\n", "sums_predictions.csv")
    assert scores(path) == [0, 1, None]
    assert first_row(path) == ("gpt_x", "sums", "0", 0, "7", "One?", "1")
    assert read_items(path)[0] == Item("0", task="sums", text="One?", answer="1")


def write_run(folder, calls, verb="compare"):
    header = dict.fromkeys(["seed", "lag", "budget", "settings", "fingerprints", "command"])
    scorers = {"model": {"name": "new"}, "against": {"name": "old"}}
    lines = [journal.encode("header", header | {"verb": verb, "scorers": scorers})]
    for number, (role, item, outcome) in enumerate(calls):
        draw = {"number": number, "role": role, "item": item, "notes": {}}
        lines.append(journal.encode("draw", draw))
        if outcome is not None:
            lines.append(journal.encode("outcome", journal.outcome_values(number, outcome)))
    folder.mkdir(parents=True)
    (folder / journal.FILE_NAME).write_bytes(b"".join(lines))
    return folder


def test_a_run_folder_is_read_as_its_journal_alone(tmp_path):
    item = {"task": "sums", "id": "1", "text": "One?"}
    calls = [
        ("model", item, Outcome(1.0, response="1", metrics={"length": 3})),
        ("against", item, Outcome(failure="timeout")),
        ("against", item, Outcome(0.0)),
        ("writer", item, Outcome(response="Two?")),
        ("model", item, None),
    ]
    run = write_run(tmp_path / "run", calls)
    inspect_log(run / "inspect" / "log.eval", [inspect_sample(1, match="C")])
    table = read_results(tmp_path).table
    assert table.select("model", "score").rows() == [("new", 1), ("old", None), ("old", 0)]
    assert first_row(run) == ("new", "sums", "1", 1, "1", "One?", None)


def test_a_run_without_items_is_not_history(tmp_path):
    run = write_run(tmp_path / "run", [("model", {"config": {}}, Outcome(1.0))], verb="hunt")
    with pytest.raises(InputError, match="hunt run holds no benchmark scores"):
        read_results(run)


class TestMixedFolders:
    def test_what_is_skipped_is_said(self, tmp_path, saved):
        inspect_log(tmp_path / "a" / "log.eval", [inspect_sample(1, match="C")])
        lm_eval_run(tmp_path / "b", {"other": [lm_eval_row(0, acc=0)]})
        saved("model,item,score\nc,1,0.5\n", "plain.csv")
        strays = {"notes.md": "Notes", "cut.json": '{"a', "sizes.csv": "id,size\n1,700\n"}
        for name, content in strays.items():
            saved(content, name)
        with pytest.warns(StopwiseWarning) as caught:
            assert sorted(scores(tmp_path)) == [0, 0.5, 1]
        assert all(name in str(caught[0].message) for name in strays)

    def test_a_task_takes_the_first_named_metric_that_it_has(self, tmp_path):
        tasks = {"a": [lm_eval_row(0, acc=0, norm=1)], "b": [lm_eval_row(0, acc=0.5, f1=0)]}
        lm_eval_run(tmp_path, tasks)
        assert scores(tmp_path, metric=["norm", "acc"]) == [1, 0.5]
        with pytest.raises(InputError, match="'acc', 'f1'"):
            scores(tmp_path, metric="norm")

    def test_logs_of_one_task_share_a_metric(self, tmp_path):
        inspect_log(tmp_path / "a.eval", [inspect_sample(1, match="C")])
        inspect_log(tmp_path / "b.eval", [inspect_sample(1, judge="I")], model="mock/b")
        with pytest.raises(InputError, match="'match', 'judge'"):
            scores(tmp_path)
        with pytest.warns(StopwiseWarning, match=r"b\.eval.*not 'match'"):
            assert scores(tmp_path, metric="match") == [1]

    def test_one_id_with_two_questions(self, tmp_path):
        def log(name, **extra):
            inspect_log(tmp_path / name, [inspect_sample(1, match="C", extra=extra)], model=name)

        log("a.eval", choices=["x", "y"])
        log("b.eval", choices=["y", "x"])
        assert scores(tmp_path) == [1, 1]
        log("c.eval", input="Name a river.")
        with pytest.warns(StopwiseWarning, match=r"different questions.*'sums/1'.*c\.eval"):
            scores(tmp_path)

    def test_a_file_given_twice_is_read_once(self, tmp_path):
        path = inspect_log(tmp_path / "a.eval", [inspect_sample(1, match="C")])
        assert scores([path, tmp_path]) == [1]

    def test_half_an_emoji_is_no_fault(self, tmp_path):
        sample = inspect_sample(1, match="C", extra={"input": json.loads('"cut \\ud83d"')})
        assert first_row(inspect_log(tmp_path / "a.eval", [sample]))[5] == "cut ?"
