import base64
import json
import pickle
import random
import re
import shlex
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

from stopwise import Item, read_items
from stopwise.data.errors import InputError, StopwiseWarning
from stopwise.data.templates import Template, expected_answers, options_of, right_letter
from stopwise.formats.writing import write_items
from stopwise.methods.ability.phrasings import Change, Parts
from stopwise.scorers import choice, exact, messages_of
from stopwise.scorers.messages import check_messages, templated_messages

QUESTIONS = [
    ("Which is a gas at noon?", ["Neon", "Slate", "Milk", "Clay"], 0),
    ("Which is a prime number?", ["1", "4", "2", "0"], 2),
    ("Which of them has gills?", ["Owl", "Bat", "Yak", "Cod"], 3),
    ("Which river is in Egypt?", ["Po", "Nile", "Ob", "Don"], 1),
]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def labelled(form, options, between=None):
    parts = [form.format(a, a.lower(), text) for a, text in zip("ABCD", options, strict=True)]
    return parts if between is None else between.join(parts)


def others(options, right):
    return [text for at, text in enumerate(options) if at != right]


LAYOUTS = {
    "positions": lambda q, o, r: {"question": q, "choices": o, "answer": r},
    "positions from 1": lambda q, o, r: {"question": q, "options": o, "answer": r + 1},
    "texts": lambda q, o, r: {"question": q, "options": o, "target": o[r]},
    "letter and text": lambda q, o, r: {"input": q, "options": o, "gold": f"{'ABCD'[r]}. {o[r]}"},
    "own labels": lambda q, o, r: {
        "question": q,
        "choices": {"text": o, "label": list("1234" if r % 2 else "ABCD")},
        "answerKey": ("1234" if r % 2 else "ABCD")[r],
    },
    "labels inside": lambda q, o, r: {
        "question": q,
        "options": labelled("({0}){2}", o),
        "label": ["ABCD"[r]],
    },
    "by letter": lambda q, o, r: {
        "question": q,
        "options": dict(zip("ABCD", o, strict=True)),
        "answer_idx": "ABCD"[r],
    },
    "string": lambda q, o, r: {
        "Problem": q,
        "options": labelled("{1} ) {2}", o, " , "),
        "correct": "abcd"[r],
    },
    "lines": lambda q, o, r: {
        "text": q,
        "choices": labelled("{0}. {2}", o, "\n"),
        "key": "ABCD"[r],
    },
    "numpy": lambda q, o, r: {"question": q, "choices": str(o).replace(",", ""), "answer": r},
    "nested": lambda q, o, r: {
        "question": {
            "stem": q,
            "choices": [{"label": a, "text": t} for a, t in zip("ABCD", o, strict=True)],
        },
        "answerKey": "ABCD"[r],
    },
    "endings": lambda q, o, r: {"ctx": q, "ctx_a": q[:9], "endings": o, "label": str(r)},
    "letters": lambda q, o, r: {"Question": q, **dict(zip("ABCD", o, strict=True)), "Answer": o[r]},
    "prefixed": lambda q, o, r: {
        "question": q,
        **{f"op{a}": t for a, t in zip("abcd", o, strict=True)},
        "cop": r + 1,
    },
    "numbered": lambda q, o, r: {
        "id": q[-5:],
        "goal": q,
        **{f"sol{n}": t for n, t in enumerate(o, 1)},
        "label": r,
    },
    "named by column": lambda q, o, r: {
        "question": q,
        **{f"Option {n}": t for n, t in enumerate(o, 1)},
        "answer": f"option{r + 1}",
    },
    "separated": lambda q, o, r: {"question": q, "options": " | ".join(o), "answer": o[r]},
    "answers and a text": lambda q, o, r: {"question": q, "answers": o, "correct_answer": o[r]},
    "answers and a key": lambda q, o, r: {"question": q, "answers": o, "correct_answer_id": r},
    "right and wrong": lambda q, o, r: {
        "Question": q,
        "Pre-Revision Question": f"An earlier draft of this question, number {r}",
        "Correct Answer": o[r],
        **{f"Incorrect Answer {n}": t for n, t in enumerate(others(o, r), 1)},
    },
    "list of wrong": lambda q, o, r: {"question": q, "answer": o[r], "distractors": others(o, r)},
    "scores": lambda q, o, r: {"input": q, "target_scores": {t: int(t == o[r]) for t in o}},
    "paired scores": lambda q, o, r: {
        "question": q,
        "mc1_targets": {"choices": [o[r], *others(o, r)], "labels": [1, 0, 0, 0]},
        "mc2_targets": {"choices": ["Quite another set of options"], "labels": [1]},
    },
}


def prompt_of(item):
    return messages_of(item)[-1]["content"]


def assert_asked_and_graded(items):
    assert len(items) == len(QUESTIONS)
    for item, (question, options, right) in zip(items, QUESTIONS, strict=True):
        lines = prompt_of(item).splitlines()
        shown = dict(line.split(". ")[::-1] for line in lines[-4:])
        assert (lines[0], sorted(shown)) == (question, sorted(options))
        scores = [choice(item, f"Answer: {shown[text]}") for text in options]
        assert scores == [at == right for at in range(4)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_options_are_sent_and_only_the_right_one_scores(layout, saved, tmp_path):
    rows = [LAYOUTS[layout](*question) for question in QUESTIONS]
    items = read_items(saved("\n".join(map(json.dumps, rows)), "items.jsonl"))
    assert_asked_and_graded(items)
    assert_asked_and_graded(pickle.loads(pickle.dumps(list(items))))
    write_items(items, tmp_path / "export.csv")
    assert_asked_and_graded(read_items(tmp_path / "export.csv"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reordered_options_keep_their_key(layout):
    items = read_items([LAYOUTS[layout](*question) for question in QUESTIONS])
    assert_asked_and_graded([Change((2, 0, 3, 1)).applied(Parts.of(item)) for item in items])


@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_file_without_a_header(separator, saved):
    rows = [separator.join([q, *o, "ABCD"[r]]) for q, o, r in QUESTIONS]
    assert_asked_and_graded(read_items(saved("\n".join(rows))))


def test_options_that_spell_a_header_are_no_header(saved):
    text = "What is it called?,x,x,y,z,C\nWhich of them is right?,input,target,model,id,A\n"
    assert [options_of(item)[0] for item in read_items(saved(text))] == ["x", "input"]
    [item] = read_items(saved("Wie viel ist 1, 2, 3 und 4?\t10\n", "sums.tsv"))
    assert (item.text, item.answer) == ("Wie viel ist 1, 2, 3 und 4?", "10")


def test_understanding_a_file_leaves_its_rows_and_fingerprint_alone():
    row = {"id": "q", "body": "A short story.", "question": "Who?", "A": "I", "B": "You"}
    items = read_items([row | {"answerKey": "B"}])
    fields = {"body": "A short story.", "A": "I", "B": "You", "answerKey": "B"}
    assert items.fingerprint == read_items([Item("q", text="Who?", fields=fields)]).fingerprint
    assert prompt_of(items[0]) == "A short story.\n\nWho?\n\nA. I\nB. You"


def test_the_right_answer_has_no_favoured_place():
    rows = [
        {"question": f"Q{n}?", "answer": "yes", "distractors": ["None of the above", "no", "so"]}
        for n in range(300)
    ]
    items = read_items(rows)
    places = Counter(right_letter(item, options_of(item)) for item in items)
    assert set(places) == set("ABC")
    assert min(places.values()) > 70  # Binomial(300, 1/3) is lower once in 10,000.
    assert options_of(read_items(rows[7:8])[0]) == options_of(items[7])


def test_a_key_is_read_rightly_or_refused_whatever_the_numbers():
    rng, read = random.Random(0), 0
    for _ in range(150):
        style = rng.choice([lambda o, r: r, lambda o, r: r + 1, lambda o, r: o[r]])
        rows = [(rng.sample("012345", 3), rng.randrange(3)) for _ in range(rng.randint(1, 8))]
        items = read_items(
            [
                {"question": f"Q{n}", **dict(zip("ABC", o, strict=True)), "answer": style(o, r)}
                for n, (o, r) in enumerate(rows)
            ]
        )
        try:
            letters = [right_letter(item, options_of(item)) for item in items]
        except InputError:
            continue
        assert letters == ["ABC"[r] for _, r in rows]
        read += 1
    assert read > 75


@pytest.mark.parametrize(
    ("keys", "cause"),
    [([1, 2], "could be the position from 0 or the position from 1"), (["A", "AC"], "several")],
)
def test_unclear_keys_are_refused(keys, cause):
    rows = [{"text": f"Q{key}", "A": "x", "B": "y", "C": "z", "answer": key} for key in keys]
    with pytest.raises(InputError, match=cause):
        choice(read_items(rows)[1], "A")


@pytest.mark.parametrize(
    ("row", "answers"),
    [
        ({"ideal": ["cat", "puss"]}, ["cat", "puss"]),
        ({"answer": "['cat', 'puss']"}, ["cat", "puss"]),
        ({"answers": {"text": ["cat", "puss"], "answer_start": [1, 5]}}, ["cat", "puss"]),
        ({"answer": {"value": "cat", "aliases": ["puss"]}}, ["cat", "puss"]),
        ({"answer": "cat", "answer_aliases": ["puss"]}, ["cat", "puss"]),
        ({"answer": "cat", "answers": ["cat", "puss"]}, ["cat", "puss"]),
        ({"answer": ["pet", "small"]}, ['["pet", "small"]']),
        ({"answer": [1, 2]}, ["[1, 2]"]),
    ],
)
def test_several_acceptable_answers(row, answers):
    [item] = read_items([{"question": "Which small pet?", **row}])
    assert expected_answers(item) == answers
    assert exact(item, answers[-1]) == 1


@pytest.mark.parametrize(
    ("row", "prompt"),
    [
        ({"question": "Who?", "contexts": ["One did.", "Two"]}, "One did.\n\nTwo\n\nWho?"),
        ({"instruction": "Add 5.", "input": "5"}, "Add 5.\n\n5"),
        ({"text": "One did.", "question": "Who?"}, "One did.\n\nWho?"),
        ({"question": "Who?", "scenario": "quiz", "system": "v2"}, "Who?"),
        ({"question": "1 + 2 + 4?", "a": "1", "b": "2", "c": "4", "answer": "7"}, "1 + 2 + 4?"),
    ],
)
def test_what_stands_beside_the_question(row, prompt):
    assert messages_of(read_items([row])[0]) == [{"role": "user", "content": prompt}]


def test_the_instruction_at_the_top_of_a_file_is_sent(saved):
    task = {"task_prefix": "Translate.\n", "examples": [{"input": "chat", "target": "cat"}]}
    assert prompt_of(read_items(saved(json.dumps(task), "task.json"))[0]) == "Translate.\n\nchat"


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("hypothesis", ["It rains.", "It snows."]),
        ("options", ["red or blue", "up or down"]),
        ("context", [{"title": ["A tale"]}, {"title": ["A saga"]}]),
        ("document", ["first.pdf", "second.pdf"]),
        ("vignette", ["A man of forty has a cough.", "A girl of nine has a rash."]),
        ("image", ["lost.png", "gone.png"]),
        ("audio", [{"bytes": b"x"}, {"bytes": b"y"}]),
        ("word", ["level", "lever"]),
    ],
)
def test_a_part_that_would_not_be_sent_is_refused_without_a_prompt(column, values):
    texts = ["Is it so?", "Is it so?" if column == "word" else "Is it not?"]
    rows = zip(texts, values, ["yes", "no"], strict=True)
    items = read_items([{"question": q, column: v, "answer": a} for q, v, a in rows])
    with pytest.raises(InputError, match=f"'{column}'.*--prompt"):
        check_messages(items, None, None)
    check_messages(items, None, Template("{full_question}", "prompt"))


@pytest.mark.parametrize(
    ("question", "cause"),
    [
        ("What is in <image 1>?", "no column holds an image"),
        ({"stem": "Who?", "choices": ["I", "You"], "para": "One of us has done it."}, "'para'"),
    ],
)
def test_a_question_that_lacks_a_part_is_refused(question, cause):
    with pytest.raises(InputError, match=cause):
        messages_of(read_items([{"question": question, "answer": "A"}])[0])


def test_a_prompt_that_drops_a_passage_gets_a_warning():
    items = read_items([{"passage": "One did.", "question": "Who?", "option1": 1, "option2": 2}])
    with pytest.warns(StopwiseWarning, match="leaves out 'passage', which"):
        check_messages(items, None, Template("{text} {choices}", "prompt"))
    check_messages(items, None, whole := Template("{passage} {text} {choices}", "prompt"))
    assert whole.fill(items[0]) == "One did. Who? A. 1\nB. 2"


def test_chat_messages_are_sent_as_messages_without_their_answer():
    turns = [("system", "Be brief."), ("user", "1?"), ("assistant", "1"), ("user", "2?")]
    chat = [{"role": role, "content": content} for role, content in turns]
    [item] = read_items([{"input": chat, "ideal": "2"}])
    assert messages_of(item) == chat
    assert templated_messages(item, None, Template("Q: {text}", "prompt"))[-1]["content"] == "Q: 2?"
    [item] = read_items([{"messages": [*chat, {"role": "assistant", "content": "2"}]}])
    assert (messages_of(item), expected_answers(item)) == (chat, ["2"])
    with pytest.raises(InputError, match="neither a text nor messages"):
        messages_of(read_items([{"id": 1, "turns": ["First?", "Second?"]}])[0])


def test_images_are_sent_as_images(saved, tmp_path):
    encoded = base64.b64encode(PNG).decode()
    url = f"data:image/png;base64,{encoded}"
    saved(PNG, "set/pictures/a.png")
    lines = [
        {"question": f"{n}?", "image": v} for n, v in enumerate(["pictures/a.png", encoded, url])
    ]
    frame = pl.DataFrame([{"question": "0?", "image_1": {"bytes": PNG, "path": "a.png"}}])
    frame.write_parquet(tmp_path / "hub.parquet")
    for source in (saved(json.dumps(lines), "set/items.json"), tmp_path / "hub.parquet"):
        for n, item in enumerate(read_items(source)):
            assert prompt_of(item) == [
                {"type": "image_url", "image_url": {"url": url}},
                {"type": "text", "text": f"{n}?"},
            ]


def test_a_file_that_is_no_image_is_not_sent(saved):
    saved("private", "notes.png")
    [item] = read_items(saved("question,image\nWhat?,notes.png\n"))
    with pytest.raises(InputError, match="not a PNG"):
        messages_of(item)
    assert templated_messages(item, None, Template("{text}", "prompt"))[0]["content"] == "What?"


def test_a_context_is_the_question_only_beside_endings():
    [item] = read_items([{"context": "A man sits. He", "endings": ["eats.", "melts."], "label": 0}])
    assert prompt_of(item).startswith("A man sits. He\n")
    assert [choice(item, letter) for letter in "AB"] == [1, 0]
    with pytest.raises(InputError, match="--column text=NAME"):
        read_items([{"context": "A man sits.", "title": "Who?", "answer": "A man"}])


@pytest.mark.parametrize(
    ("question", "column"),
    [("Add number0 and number1.", "Numbers"), ("Halve {amount}.", "amount"), ("{{age}}?", "age")],
)
def test_a_question_with_a_gap_for_a_column_is_refused(question, column):
    with pytest.raises(InputError, match=f"'{column}'.*--prompt"):
        messages_of(read_items([{"question": question, column: "7 2", "answer": 9}])[0])


def test_braces_of_latex_are_no_gap():
    [item] = read_items([{"question": r"What is \text{area}?", "area": "geometry", "answer": 9}])
    assert prompt_of(item) == item.text


@pytest.mark.parametrize(
    ("options", "scores"),
    [(["7", "8", "7", "9"], [1, 0, 1, 0]), (["<picture>"] * 4, [1, 0, 0, 0])],
)
def test_a_copy_of_the_right_option_is_right(options, scores):
    [item] = read_items([{"question": "Which?", "choices": options, "answer": "A"}])
    assert [choice(item, f"Answer: {letter}") for letter in "ABCD"] == scores


def test_the_remedy_for_a_list_of_turns_asks_the_first(cli):
    rows = [{"question_id": n, "turns": [f"Ask {n}?", "Again?"], "answer": "4"} for n in range(3)]
    Path("turns.jsonl").write_text("\n".join(map(json.dumps, rows)))
    model = ["--model", "openai:m", "--api-key-env", "", "--dry-run"]
    remedy = re.search(r"first turn with (.*')\.", cli("estimate", "turns.jsonl", *model).err)[1]
    pasted = cli("estimate", "turns.jsonl", *model, *shlex.split(remedy))
    assert pasted.status == 0
    assert "Ask 0?" in pasted.out
