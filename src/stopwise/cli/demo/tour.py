"""The demo's commands, with what to notice in each."""

import io
import shlex
import textwrap
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from stopwise.cli.app import run_command
from stopwise.cli.demo import models
from stopwise.cli.demo.files import write_inputs
from stopwise.data.errors import InputError
from stopwise.formats.reading import read_items

_TABLE_LINES = 6
_NEW = "items.jsonl --model python:models:new --history history.csv"


class Stop(NamedTuple):
    question: str
    command: str
    comment: str


EVERYDAY = (
    Stop(
        "Roughly what does the new checkpoint score?",
        f"estimate {_NEW} --budget 50 --seed 1",
        "A full run would give {truth:.1%}. This interval is model-based: it is this narrow "
        "because it trusts the new model to resemble the 20 past ones.",
    ),
    Stop(
        "What does it score, to within 5 points either way?",
        f"certify {_NEW} --width 0.1 --seed 1",
        "This one is certified. History chose the questions and saved calls, but the interval "
        "would hold even if the history were wrong, and at any point on the way.",
    ),
    Stop(
        "Is it above 60%?",
        f"gate {_NEW} --threshold 0.6 --seed 1",
        "It stops as soon as the answer is proved. The exit status is the verdict, for CI.",
    ),
    Stop(
        "Is it better than the last checkpoint, and much worse on no task?",
        f"compare {_NEW} --against python:models:old --task-margin 0.1 --seed 1",
        "Both models answer the same questions. The report shows their answers side by side.",
    ),
    Stop(
        "Which of three candidates is the best, to within 2 points?",
        f"select {_NEW} --model python:models:old --model python:models:quantised "
        "--within 0.02 --seed 1",
        "A candidate is asked no more once it has clearly lost.",
    ),
)
TOUR = (
    *EVERYDAY,
    Stop(
        "Can the last checkpoint be asked once, for all later comparisons?",
        "record items.jsonl --model python:models:old --seed 1",
        "The run's folder can now stand in for that model, as --against replay:FOLDER.",
    ),
    Stop(
        "Which questions does it fail that its peers solve?",
        f"discover {_NEW} --surprising --budget 100 --seed 1",
        "The search was not told of the simulated model's planted weakness: dollars.",
    ),
    Stop(
        "Can new questions be written that it fails?",
        f"generate {_NEW} --writer python:models:writer --solver python:models:solver "
        "--budget 120 --seed 1",
        "A written question counts only if independent solutions agree with its answer.",
    ),
    Stop(
        "Which kinds of question does a model reliably fail?",
        "hunt space.toml --model python:models:on_config --min-error 0.8 --budget 1000 --seed 1",
        "One guarantee covers the whole list of certified configurations.",
    ),
    Stop(
        "What does a model score, however we word the questions?",
        "ability phrasings.jsonl --model python:models:reworded --budget 200 --seed 1",
        "Each call gets a phrasing drawn at random, so the score owes nothing to one house style.",
    ),
    Stop(
        "Did the benchmark's own wording flatter past models?",
        "sensitivity phrasing-results.csv",
        "This reads recorded results, and calls no model. A positive bias means that the original "
        "wording flatters the model.",
    ),
    Stop(
        "What would the gaps in a leaderboard hold?",
        "predict leaderboard.csv --items items.jsonl",
        "Every cell is marked as measured, sampled or predicted.",
    ),
    Stop(
        "What would all this save on your own results?",
        "backtest history.csv --budget 50 --most-models 10 --seed 1",
        "Past models are replayed as if they were new. Try this first on your own logs.",
    ),
)


def run_demo(folder: Path, *, whole: bool) -> None:
    """Write the inputs into an empty folder, run the tour there and explain it."""
    try:
        (folder / "reports").mkdir(parents=True)
        write_inputs(folder)
        (folder / "commands.sh").write_text(_script(), encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write here ({error.strerror}). Name another folder."
        ) from error
    print(f"Every model and score in this demo is simulated. Its files are in {folder}.")
    with chdir(folder):
        truth = fmean(models.new(item).score or 0 for item in read_items("items.jsonl"))
        for number, stop in enumerate(TOUR if whole else EVERYDAY, 1):
            print(f"\n{number}. {stop.question}\n$ stopwise {stop.command}", flush=True)
            print(textwrap.indent(_output_of(stop, whole=whole), "    "))
            print(textwrap.fill(stop.comment.format(truth=truth), 90))
    print(
        f"\nOpen {folder / 'reports' / 'compare.html'} in a browser; each run has a report there."
        f"\nTo change something, go into {folder}, edit models.py and run a line of commands.sh."
    )
    if not whole:
        print("To tour the verbs that find failures and analyse results, run: stopwise demo --all")


def _with_report(stop: Stop) -> str:
    return f"{stop.command} --report reports/{stop.command.split()[0]}.html"


def _output_of(stop: Stop, *, whole: bool) -> str:
    """Run a command, and return its answer: with its calls, or all facts and a table's top."""
    # The other notes name paths within the demo's folder, which would mislead from outside it.
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as notes:
        run_command([*shlex.split(_with_report(stop)), "--quiet"])
    cautions = [line for line in notes.getvalue().splitlines() if line.startswith("warning:")]
    headline, facts, *tables = output.getvalue().rstrip().split("\n\n")
    blocks = [*(textwrap.fill(caution, 86) for caution in cautions), headline]
    if not whole:
        calls = (" ".join(fact.split()) for fact in facts.splitlines() if fact.startswith("Calls:"))
        return "\n".join([*blocks, *calls])
    blocks.append(facts)
    if tables:
        lines = tables[0].splitlines()
        cut = len(tables) > 1 or len(lines) > _TABLE_LINES
        blocks.append("\n".join(lines[:_TABLE_LINES] + ["..."] * cut))
    return "\n\n".join(blocks)


def _script() -> str:
    steps = (f"\n# {stop.question}\nstopwise {_with_report(stop)}\n" for stop in TOUR)
    heading = "# What `stopwise demo --all` runs in this folder. All models are simulated.\n"
    return heading + "".join(steps)
