"""Terminal-Bench.

:Give: A run's folder, or its ``results.json``.
:Model: ``AGENT/MODEL``, from the ``run_metadata.json`` beside it.
:Task: The dataset.
:Item id: ``task_id``.
:Metrics: ``is_resolved``.

A trial whose tests did not finish counts as 0, as on the benchmark. One whose agent never started
is unscored.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stopwise.formats.cells import as_text
from stopwise.formats.files import File
from stopwise.formats.logs.base import Log, Sample, agent_name, dig, has_keys, name_from_path
from stopwise.formats.options import Options

NAME = "Terminal-Bench"


def locate(file: File) -> list[Path] | None:
    trial = dig(file.first, "results", 0)
    return [file.path] if has_keys(trial, "task_id", "is_resolved") else None


def read(file: File, options: Options) -> Iterator[Log]:
    beside = file.path.with_name("run_metadata.json")
    run = File(beside).first if beside.is_file() else {}
    model = run.get("model_name") or dig(run, "agent_kwargs", "model_name")
    faults = sum(map(_met_a_fault, file.first["results"]))
    note = f"{faults:,} trials never ran and are left unscored, where Terminal-Bench counts 0."
    yield Log(
        model=agent_name(run["agent_name"], model) if model else name_from_path(file.path),
        task=run.get("dataset_name") or "",
        samples=[
            Sample(
                str(trial["task_id"]),
                {"is_resolved": None if _met_a_fault(trial) else float(bool(trial["is_resolved"]))},
                text=as_text(trial.get("instruction")),
            )
            for trial in file.first["results"]
        ],
        model_settings=run.get("agent_kwargs") or {},
        task_settings={"version": run.get("dataset_version")} if model else {"file": file.path},
        notes=[note] if faults else [],
    )


def _met_a_fault(trial: Mapping[str, Any]) -> bool:
    """Whether the agent never ran. Tests that time out or break after it ran are its failure."""
    mode = trial.get("failure_mode")
    # The harness files its own exceptions, such as a container that does not build, under this.
    is_unstarted = mode == "unknown_agent_error" and trial["is_resolved"] is None
    return mode == "agent_installation_failed" or (
        is_unstarted and not trial.get("agent_started_at")
    )
