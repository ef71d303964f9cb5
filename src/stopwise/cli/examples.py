"""What each command's help opens with: examples to paste, and the few flags that matter most."""

from typing import NamedTuple


class Opening(NamedTuple):
    """The top of a command's help.

    Attributes
    ----------
    main
        The parameters that the help lists first, by name.
    on_demo
        Command lines that run, in this order, on the files of ``stopwise demo``.
    on_own
        Command lines for a user's own files or models.
    """

    main: str
    on_demo: tuple[str, ...] = ()
    on_own: tuple[str, ...] = ()

    def examples(self) -> dict[str, tuple[str, ...]]:
        """Return the command lines under their headings."""
        blocks = {
            "Example, to paste in the folder that `stopwise demo` makes:": self.on_demo,
            "With your own files and models:" if self.on_demo else "Example:": self.on_own,
        }
        return {heading: lines for heading, lines in blocks.items() if lines}


_NEW = "items.jsonl --model python:models:new"
_SERVED = "questions.csv --model openai:my-model --base-url http://localhost:8000/v1"
_HOSTED = "questions.csv --model openai:gpt-4.1-mini"
_TO_RATE = (
    "stopwise gate items.jsonl --model manual --threshold 0.6 --run rated",
    "stopwise ask rated --out sheet.csv",
)

OPENINGS = {
    "estimate": Opening(
        "items model base_url budget history grader dry_run",
        (f"stopwise estimate {_NEW} --history history.csv --budget 50",),
        (f"stopwise estimate {_SERVED} --budget 100",),
    ),
    "certify": Opening(
        "items model base_url width budget history grader dry_run",
        (f"stopwise certify {_NEW} --history history.csv --width 0.1",),
        (f"stopwise certify {_HOSTED} --width 0.05",),
    ),
    "gate": Opening(
        "items model base_url threshold guard budget history grader dry_run",
        (f"stopwise gate {_NEW} --threshold 0.6",),
        (f"stopwise gate {_SERVED} --threshold 0.8 --guard 'latency.p95<=8'",),
    ),
    "compare": Opening(
        "items model against base_url margin block_on budget grader dry_run",
        (f"stopwise compare {_NEW} --against python:models:old",),
        (f"stopwise compare {_HOSTED} --against replay:baseline --margin 0.02",),
    ),
    "ability": Opening(
        "items model base_url templates changes budget width dry_run",
        ("stopwise ability phrasings.jsonl --model python:models:reworded --budget 200",),
        (f"stopwise ability {_HOSTED} --changes order,labels --budget 500",),
    ),
    "select": Opening(
        "items model prompts base_url within cheapest budget dry_run",
        (f"stopwise select {_NEW} --model python:models:old --within 0.05",),
        (f"stopwise select {_HOSTED} --prompts prompts.txt",),
    ),
    "discover": Opening(
        "items model base_url budget history surprising diverse export",
        (f"stopwise discover {_NEW} --history history.csv --budget 50",),
        (f"stopwise discover {_SERVED} --diverse --export failures.csv",),
    ),
    "generate": Opening(
        "items model base_url writer solver budget export",
        (
            f"stopwise generate {_NEW} --writer python:models:writer "
            "--solver python:models:solver --budget 60",
        ),
        (f"stopwise generate {_HOSTED} --writer openai:gpt-4.1 --export harder.jsonl",),
    ),
    "hunt": Opening(
        "space model base_url min_error budget generator dry_run",
        ("stopwise hunt space.toml --model python:models:on_config --budget 500",),
        ("stopwise hunt arithmetic --model openai:gpt-4.1-mini --min-error 0.5",),
    ),
    "record": Opening(
        "items model base_url run grader dry_run",
        ("stopwise record items.jsonl --model python:models:old --run baseline",),
        (f"stopwise record {_SERVED} --run baseline",),
    ),
    "import": Opening(
        "paths out only",
        ("stopwise import history.csv --out history.parquet",),
        ("stopwise import logs --out history.parquet",),
    ),
    "backtest": Opening(
        "results verb budget width hold_out",
        ("stopwise backtest history.csv --budget 50 --most-models 5",),
        ("stopwise backtest logs --verb gate --threshold 0.7",),
    ),
    "predict": Opening(
        "results items out",
        ("stopwise predict leaderboard.csv --items items.jsonl --out filled.csv",),
    ),
    "sensitivity": Opening(
        "results fixed_templates top", ("stopwise sensitivity phrasing-results.csv",)
    ),
    "resume": Opening(
        "folder budget api_key_env",
        (f"stopwise certify {_NEW} --budget 50 --run first", "stopwise resume first --budget 100"),
    ),
    "report": Opening(
        "folder more out markdown",
        (f"stopwise estimate {_NEW} --run scored", "stopwise report scored --out scored.html"),
        ("stopwise report stopwise-runs --out leaderboard.html",),
    ),
    "ask": Opening("folder out", _TO_RATE),
    "tell": Opening(
        "folder files role give_up",
        (*_TO_RATE, "# Fill in the ratings in sheet.csv. Then:", "stopwise tell rated sheet.csv"),
    ),
    "demo": Opening("folder all", on_own=("stopwise demo",)),
    "benchmarks": Opening("", on_own=("stopwise benchmarks",)),
    "questions": Opening(
        "name count out", on_own=("stopwise questions arithmetic --count 200 --out sums.jsonl",)
    ),
}
