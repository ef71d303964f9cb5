"""How grading time grows with the reply, and the check of the items with the candidates.

All replies and items are simulated. Ten times the reply should take about ten times as long.
"""

import argparse
import time

from common import print_table

import stopwise as sw
from stopwise.scorers import Endpoint, Graded, Label, choice, contains, exact, literal, math, number

OPTIONS = {"choices": ["red", "green", "no colour"]}
GRADERS = {
    "number": (number, sw.Item("q", text="How many are 3 and 4?", answer="7")),
    "choice": (choice, sw.Item("q", text="Which?", answer="B", fields=OPTIONS)),
    "label": (Label(["yes", "no"]), sw.Item("q", answer="yes")),
    "exact": (exact, sw.Item("q", answer="Oslo")),
    "contains": (contains, sw.Item("q", text="Oslo or Bern?", answer="Oslo")),
    "literal": (literal, sw.Item("q", answer="[1]")),
    "math": (math, sw.Item("q", answer="7")),
}
ORDINARY = "Option (A) gives 3 + 4 = 7, which is **not** red.\nSo we go on to Oslo. "
REPEATED = [
    *" \n\t1a*#_-.,({[`$\\\"'<é字",
    *(
        "1 ",
        "1,",
        "1.",
        "A ",
        "a.",
        "\n ",
        "\n#",
        "A)\n",
        "####1",
        "Answer:",
        "Answer:\n",
        "answer ",
    ),
    *("The answer is ", "\\boxed{", "\\boxed{7}", "\\(", "\\text{", "<answer>", "<answer> "),
    *(
        '"answer": "',
        '"answer": [\n',
        "'answer': '",
        "<think>",
        "</think>",
        "\nQuestion: 1",
        "not ",
    ),
]
OPENINGS = ("", "It is 7. <answer>", "Answer", '{"answer": ')


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def growth(grader, item, opening, piece, size):
    """Return the seconds for the longer reply, and their ratio to those for a tenth of it."""
    graded = Graded(lambda item: item.fields["reply"], grader)

    def timed(length):
        fields = {**item.fields, "reply": f"{opening}{piece * (length // len(piece))} hm"}
        asked = sw.Item("q", text=item.text, answer=item.answer, fields=fields)
        return seconds(graded, asked)

    short, long = timed(size // 10), timed(size)
    if long > 10 * short:  # Timings this short are noisy, so a high ratio is measured again.
        short, long = min(short, timed(size // 10)), min(long, timed(size), timed(size))
    return long, long / short


def start_select(candidates):
    items = [sw.Item(str(n), text=f"{n} + 3?", answer=f"So\n#### {n + 3}") for n in range(3000)]
    models = {f"m{n}": Endpoint(f"m{n}", base_url="http://127.0.0.1/v1") for n in range(candidates)}
    sw.select.prepare(models, items, budget=40, rng=0).procedure()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=20_000, help="the longer reply's characters")
    parser.add_argument("--graders", nargs="*", default=list(GRADERS))
    options, table = parser.parse_args(), []
    for name in options.graders:
        grader, item = GRADERS[name]
        took, ratio = growth(grader, item, "", ORDINARY, options.size)
        replies = [("", piece) for piece in REPEATED]
        replies += [(opening, piece) for opening in OPENINGS[1:] for piece in " \n*1"]
        odd = {reply: growth(grader, item, *reply, options.size) for reply in replies}
        worst = max(odd, key=lambda reply: odd[reply][1])
        slowest = max(took for took, _ in odd.values())
        figures = f"{took:.3f}", f"{ratio:.1f}", f"{slowest:.3f}", f"{odd[worst][1]:.1f}"
        table.append((name, *figures, repr("".join(worst))))
    columns = ["Ordinary, seconds", "Ratio", "Degenerate, most seconds", "Highest ratio", "For"]
    print_table(["Grader", *columns], table)
    start_select(2)
    rows = [(count, f"{seconds(start_select, count):.2f}") for count in (2, 20)]
    print_table(["Candidates", "Seconds to the first call, 3,000 items"], rows)


if __name__ == "__main__":
    main()
