"""What chat models write, and which grader suits which answers."""

import pytest

import stopwise as sw
from stopwise import InputError, Item
from stopwise.data.answers.expressions import expected_expression, final_expression
from stopwise.scorers import (
    Graded,
    Label,
    choice,
    contains,
    exact,
    grader_for,
    literal,
    math,
    number,
)
from stopwise.scorers.symbolic import MathVerifier

COLOURS = {"choices": ["red", "green", "blue", "B cells"]}


def items_with(*answers, task=""):
    return [Item(str(at), task=task, text="?", answer=a) for at, a in enumerate(answers)]


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("#### Step 1: rows\n7\n#### Step 2: pens\nThere are 42 pens.", "42"),
        ("#### 1. Rows\n7\n\n### Final Answer\n**42**", "42"),
        ("**Final Answer:**\nIn 3 weeks he saves **$45**.", "45"),
        ("So he saves $45 in 3 weeks.", "45"),
        ("Here is the answer:\n\n1. She has 9 left.\n2. She earns $18.", "18"),
        ('```json\n{"why": "the answer is 2 + 7", "answer": 9}\n```\nCheck: 21', "9"),
        ('{"answer": "4 * 3"}\nOr rather {"answer": "4 * 3 = 12"}', "12"),
        ("<answer>\n8\n</answer> of 10", "8"),
        ("[THINK]Answer: 4[/THINK]It is 6.", "6"),
        ("The answer is 6.\n\nQuestion: And 2 + 2?\nThe answer is 4.", "6"),
        ("18\n\nShe sells 9 eggs at 2 each.", "18"),
        ("The area is 24 cm^2.", "24"),
        ("It covers 24 m².", "24"),
        (r"\boxed{90^\circ}", "90"),
        (r"\boxed{\text{\$7\,400}}", "7400"),
        (r"\boxed{2^{10}}", "1024"),
        (r"\boxed{-\dfrac12}", "-0.5"),
        (r"\boxed{2\frac{1}{2} \text{ hours}}", "2.5"),
        ("2½", "2.5"),
        (r"\boxed{4.5 \times 10^{33}}", "4.5e33"),
        ("About 1.5 million people.", "1500000"),
        ("Answer: 25%", "0.25"),
        ("Answer: 1/2 or 0.5", "0.5"),
        ("The answer is twenty-one.", "21"),
        ("Die Antwort ist 70.000 Euro, nach 2 Jahren.", "70000"),
        ("La réponse est 2,5.", "2.5"),
        ("答案是１８元，共9个。", "18"),
        ("الإجابة هي ٤٢", "42"),
        (r"\boxed{3\sqrt{2}}", None),
        (r"\boxed{\frac{\pi}{2}}", None),
        (r"So it is $2\pi$.", None),
        (r"\boxed{(3, 4)}", None),
        (r"\boxed{2x + 3}", None),
        ("Answer: 2 + 3", None),
        ("The answer is 3 or 4.", None),
        ("The answer is 3:4.", None),
        ("<think>It must be 4", None),
    ],
)
def test_a_reply_gives_one_number_or_none(reply, value):
    values = {*map(str, range(11)), value or "0"}
    question = "He saves for 3 weeks."
    right = {v for v in values if number(Item("q", text=question, answer=v), reply)}
    assert right == ({value} if value else set())


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("The correct option is B.", "B"),
        ("### Final Answer\n\nB. green", "B"),
        ("<answer>B</answer>", "B"),
        ('{"reasoning": "Not (A).", "answer": "B"}', "B"),
        ('The answer is "B".', "B"),
        (r"$\boxed{\mathrm{(B)}}$", "B"),
        (r"\[ \text{The answer is } B \]", "B"),
        ("I would go with B, as leaves hold chlorophyll.", "B"),
        ("The answer is B, A is a distractor.", "B"),
        ("A) red does not fit.\nB) green fits.\nSo the correct option is B.", "B"),
        ("A) red: incorrect.\nB) green: correct.\nC) blue: incorrect.", "B"),
        ("B\n\nA) red is for roses.\nC) blue is for the sky.", "B"),
        ("(A) is tempting, but (B) is the correct answer.", "B"),
        ("We get \\boxed{C = 2 F}.\n\n**Answer: B**", "B"),
        ("The answer is A. Wait, no. The answer is B.", "B"),
        ("A leaf is green.", "B"),
        ("Most leaves are B. Green and glossy.", "B"),
        ("The answer is green because of chlorophyll.", "B"),
        ("La respuesta correcta es la B.", "B"),
        ("答案是B选项", "B"),
        ("<thought>Answer: A</thought>B", "B"),
        ("Answer: B cells", "D"),
        ("The answer is (B) and (C).", None),
        ("The answer is not (B).", None),
        ("A) red\nB) green\nC) blue", None),
    ],
)
def test_a_reply_picks_one_option_or_none(reply, letter):
    right = [key for key in "ABCD" if choice(Item("q", answer=key, fields=COLOURS), reply)]
    assert right == ([letter] if letter else [])


@pytest.mark.parametrize(
    ("labels", "reply", "label"),
    [
        (["True", "False"], "Yes, there is no doubt.", "True"),
        (["yes", "no"], "Some say yes.\n\nAnswer: **No**", "no"),
        (["yes", "no"], "It could be yes or no.", None),
        (["good", "bad"], "It is not good but bad.", "bad"),
        (["entailment", "not_entailment"], "This is not entailment.", "not_entailment"),
    ],
)
def test_a_reply_gives_one_label_or_none(labels, reply, label):
    right = [key for key in labels if Label(labels)(Item("q", answer=key), reply)]
    assert right == ([label] if label else [])


@pytest.mark.parametrize("grader", [exact, contains, number])
def test_any_acceptable_answer_is_right(grader):
    item = Item("q", fields={"answers": ["4", "6"]})
    assert [grader(item, reply) for reply in "456"] == [1, 0, 1]


def test_expressions_are_compared_and_never_run(tmp_path):
    pytest.importorskip("math_verify")
    trace = tmp_path / "trace"
    cases = [
        (r"3\sqrt{2}", r"So \boxed{\sqrt{18}}.", 1),
        (r"3\sqrt{2}", "The answer is 3*sqrt(2).", 1),
        (r"3\sqrt{2}", r"\boxed{2}", 0),
        (r"Halve it: $\boxed{\frac{\pi}{2}}$.", "The angle is π/2.", 1),
        ("(3, 4)", r"The point is $\left(4, 3\right)$.", 0),
        ("1, 2", r"The roots are $\boxed{2}$ and $\boxed{1}$.", 1),
        ("x^2 + 2x + 1", r"Answer: $(x+1)^2$, by the rule", 1),
        ("7400", r"\boxed{7\,400}", 1),
        ("1", f"Answer: open('{trace}', 'w').write('x')", 0),
    ]
    assert [math(Item("q", answer=key), reply) for key, reply, _ in cases] == [c[2] for c in cases]
    assert not trace.exists()
    assert MathVerifier(seconds=0.01).are_equal("1", "9^{9^{9}}") is None


@pytest.mark.parametrize(
    ("grader", "answer", "remedy"),
    [
        (exact, "3 * 5 = 15\n#### 15", "--grader number"),
        (contains, r"So $\boxed{\pi}$.", "--grader math"),
        (number, r"3\sqrt{2}", "math compares"),
        (number, r"\frac{\pi}{2}", "math compares"),
        (number, "(3, 4)", "not one number"),
        (number, "2021-03-04", "not one number"),
    ],
)
def test_a_grader_that_rejects_the_items_own_answer_is_refused(grader, answer, remedy):
    with pytest.raises(InputError, match=remedy):
        sw.certify(Graded(pytest.fail, grader), items_with(answer))


@pytest.mark.parametrize(
    ("answers", "grader"),
    [
        (["A", "(C)"], choice),
        (["51.0", "2 + 2 = 4\n#### 4", "$1,200", "5 apples"], number),
        (["4", r"\frac{\pi}{2}", "(1, 2)"], math),
    ],
)
def test_the_grader_follows_from_the_answers(answers, grader):
    assert grader_for(items_with(*answers)) is grader


def test_each_task_gets_its_own_grader():
    items = items_with("4", "9", task="sums") + items_with("Yes", "No", task="facts")
    grader = grader_for(items)
    replies = ["It is 4.", "9 less 2 is 7.", "True, no doubt.", "Yes, no doubt."]
    assert list(map(grader, items, replies)) == [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("answers", "problem"),
    [
        (["0", "1"] * 5, "codes"),
        (["Paris", "Mark Twain", "The Nile", "Oslo", "1984"], "free text"),
        (["word " * 20], "long texts"),
        (["4", "Paris"], "several kinds"),
        (["9 (apples)", "Mrs. Hilt"], "several kinds"),
    ],
)
def test_no_grader_is_guessed(answers, problem):
    with pytest.raises(InputError, match=problem):
        grader_for(items_with(*answers))


@pytest.mark.filterwarnings("ignore::stopwise.StopwiseWarning")
@pytest.mark.parametrize(("silent", "is_warned"), [(1, False), (8, True)])
def test_replies_without_an_answer_are_counted(silent, is_warned):
    model = Graded(lambda item: "Who knows?" if int(item.id) < silent else "It is 5.", number)
    result = sw.certify(model, items_with(*"45" * 20), width=0.001, over="run", rng=0)
    assert (result.no_answer, result.estimate) == (silent, pytest.approx((20 - silent // 2) / 40))
    assert any("no answer in 8 of 40" in warning for warning in result.warnings) == is_warned
    assert not any("tool" in warning or "Answer: X" in warning for warning in result.warnings)


@pytest.mark.parametrize("remark", ["correct", "indeed **verified**", "already in lowest terms"])
def test_a_remark_on_the_answer_does_not_replace_it(remark):
    reply = rf"So $n = \boxed{{44}}$. Then $44 \cdot 17 = 748$, so our answer is {remark}."
    assert final_expression(reply) == "44"
    assert number(Item("q", answer="44"), reply) == 1
    assert final_expression(r"\boxed{44}. No, the answer is undefined.") == "undefined"


@pytest.mark.parametrize("check", ["We may check our answer:", "**Verifying the answer:**"])
def test_a_check_of_the_answer_does_not_replace_it(check):
    reply = f"The answer is 44.\n\n{check} 17 * 44 = 748."
    assert final_expression(reply) == "44"
    assert number(Item("q", answer="44"), reply) == 1


def test_a_worked_solution_is_answered_by_its_last_box():
    assert expected_expression(r"It is $\boxed{44}$. Note that the answer is even.") == "44"


@pytest.mark.parametrize(
    ("answers", "named"),
    [
        (["(A)", "(B)"] * 10 + ["rita, sue"], "'rita, sue'"),
        (["A", "C", "BD", "ACD"], "'BD', 'ACD'"),
        (["(A)", "(B)", "True", "8", "valid", "] ]"], "one at a time"),
        (["] ]", ") >", "}"], "only symbols"),
    ],
)
def test_letters_and_symbols_are_never_graded_as_words(answers, named):
    with pytest.raises(InputError, match=f"{named}.*judge:MODEL"):
        grader_for(items_with(*answers))


def test_a_letter_is_a_fair_reply_to_options_in_the_text():
    item = Item("q", text="Which is least?\nA. -2  B. 0  C. 3", answer="-2")
    with pytest.raises(InputError, match="not one option's letter"):
        grader_for([item])
    assert grader_for([Item("q", text="Join A, B and C. How many lines?", answer="3")]) is number


@pytest.mark.parametrize(
    ("reply", "picked"),
    [
        ("Option B is incorrect. So it must be (A).", ["A"]),
        ("Option B is wrong, so it is A.", ["A"]),
        ("Option (B) fails. So it must be (A).", ["A"]),
        ("(B) fails because it is too small.\n\nSo it must be (A).", ["A"]),
        ("**B** is not right.", []),
        ("B is false, as the question asks.", ["B"]),
    ],
)
def test_an_option_that_a_reply_opens_by_ruling_out_is_not_its_pick(reply, picked):
    assert [key for key in "AB" if choice(Item("q", answer=key), reply)] == picked


def test_an_expression_too_deep_to_parse_is_a_failed_call():
    pytest.importorskip("math_verify")
    reply = "\\boxed{" + "(" * 200 + "\\sqrt{3}" + ")" * 200 + "}"
    assert math(Item("q", answer="\\sqrt{3}"), reply).failure == "unscored"


@pytest.mark.parametrize("blanks", [16, 17, 29, 400])
@pytest.mark.parametrize(
    "form", ["{}", "So.\nAnswer: {}", '{{"answer": "{}"}}', "[ANSWER]assert f(1) == {}[/ANSWER]"]
)
def test_blanks_within_a_literal_count(form, blanks):
    def spaced(count):
        return repr("1" + " " * count + "3")

    reply = form.format(spaced(blanks))
    right = [n for n in (1, 16, 17, 29, 400) if literal(Item("q", answer=spaced(n)), reply)]
    assert right == [blanks]


@pytest.mark.parametrize("padding", [" " * 5000, "\n" * 5000])
def test_padding_does_not_hide_a_literal(padding):
    assert literal(Item("q", answer="[1]"), f"Answer:{padding}[1]\nThat is all.") == 1


def test_a_long_literal_is_read_to_its_end():
    answer = str(list(range(300)))
    assert literal(Item("q", answer=answer), f"Answer: {answer}\nThat is all.") == 1


def test_a_refused_answer_is_shown_with_its_blanks():
    items = items_with(repr("1" + " " * 600 + "3"))
    with pytest.raises(InputError, match="'1<600 spaces>3'"):
        sw.record(Graded(lambda item: "", literal), items)


def test_answers_of_several_kinds_are_shown_with_their_task():
    items = items_with("[1]", "'a'", task="code") + items_with("5", "18", "221_3", task="sums")
    with pytest.raises(InputError) as raised:
        grader_for(items)
    for part in ("task 'sums'", "2 numbers, such as '5'; 1 expression, '221_3'", "--task sums"):
        assert part in str(raised.value)
    assert "give --grader math" in str(raised.value)
    with pytest.raises(InputError, match="1 number, '4'; 1 text, 'Paris'") as raised:
        grader_for(items_with("4", "Paris"))
    assert "give --grader math" not in str(raised.value)
