"""deepeval.

:Give: A saved test run, or the ``.deepeval`` folder.
:Model: The hyperparameter ``model``, or else the file's name.
:Task: The dataset's alias.
:Item id: A digest of the input.
:Metrics: ``success``, which is the default, and each metric.

A case that failed only because its judge broke is unscored. Lower is better for a metric that
passes below its threshold.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stopwise.data.errors import InputError
from stopwise.formats.cells import as_text
from stopwise.formats.columns import content_id
from stopwise.formats.files import File
from stopwise.formats.logs.base import Log, Sample, dig, has_keys, name_from_path, number
from stopwise.formats.options import Options

NAME = "deepeval"
LATEST_RUN = ".latest_test_run.json"


def locate(file: File) -> list[Path] | None:
    if has_keys(file.first, "testRunLink") and len(file.first) == 1:
        raise InputError(
            f"{file}: deepeval kept only a link to this run, and no scores. Set "
            "DEEPEVAL_RESULTS_FOLDER when you run it, and give that folder."
        )
    return [file.path] if has_keys(_run(file), "testCases", "conversationalTestCases") else None


def read(file: File, options: Options) -> Iterator[Log]:
    run = _run(file)
    cases = [*run["testCases"], *run["conversationalTestCases"]]
    settings = run.get("hyperparameters") or {}
    model = as_text(settings.get("model"))
    graded = (metric for case in cases for metric in case.get("metricsData") or ())
    yield Log(
        model=model or name_from_path(file.path),
        task=run.get("datasetAlias") or "",
        samples=[_sample(case) for case in cases],
        obvious="success",
        losses=sorted({metric["name"] for metric in graded if _shows_a_loss(metric)}),
        task_settings=settings if model else {"file": file.path},
    )


def _run(file: File) -> Any:
    return dig(file.first, "testRunData") or file.first


def _sample(case: Mapping[str, Any]) -> Sample:
    metrics = case.get("metricsData") or ()
    scores = {m["name"]: None if m.get("error") else number(m.get("score")) for m in metrics}
    # deepeval fails a case whose judge broke, which says nothing unless another metric failed it.
    failed = [m for m in metrics if m.get("success") is False or m.get("error")]
    is_unjudged = bool(failed) and all(m.get("error") for m in failed)
    asked = (turn.get("content") for turn in case.get("turns") or () if turn.get("role") == "user")
    text = as_text(case.get("input") or case.get("scenario")) or "\n\n".join(filter(None, asked))
    return Sample(
        # A case's name is its position, or that of a test function with many cases.
        content_id(text) if text else case["name"],
        {"success": None if is_unjudged else number(case.get("success")), **scores},
        text=text or None,
        answer=as_text(case.get("expectedOutput")),
        response=as_text(case.get("actualOutput")),
    )


def _shows_a_loss(metric: Mapping[str, Any]) -> bool:
    """Whether a score passed below its threshold or failed above it, as toxicity may."""
    score, threshold = number(metric.get("score")), number(metric.get("threshold"))
    if score is None or threshold in (None, score) or metric.get("error"):
        return False
    return threshold is not None and metric.get("success") is (score < threshold)
