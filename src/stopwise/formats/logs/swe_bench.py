"""SWE-bench.

:Give: A run's report, or its folder of ``report.json`` files.
:Model: The file's name.
:Task: None.
:Item id: The instance.
:Metrics: ``resolved``.

An empty or broken patch is unresolved. Instances that were not submitted are left out. A fault that
the report puts down to the infrastructure is unscored, and so is a container that did not start, if
``logs/`` lies beside the report. The run's report, where it lies there, is read in place of the
instances' own. It cannot tell an empty patch from an agent that never got an answer from its model.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stopwise.data.errors import InputError
from stopwise.formats.files import File
from stopwise.formats.logs.base import Log, Sample, dig, has_keys, name_from_path, number
from stopwise.formats.options import Options

NAME = "SWE-bench"

_METRIC = "resolved"
_SUBMITTED = ("resolved_ids", "unresolved_ids", "empty_patch_ids", "error_ids")
# The harness writes MODEL.RUN.json, and beside it logs/run_evaluation/RUN/MODEL/INSTANCE/.
_LOGS = "logs/run_evaluation"
_NO_CONTAINER = b"Error creating container for"


def locate(file: File) -> list[Path] | None:
    document = file.first
    if has_keys(document, "resolved", "no_generation"):
        raise InputError(
            f"{file}: this SWE-bench summary does not list the unresolved instances. "
            "Give the run's report, or its folder of logs."
        )
    first = next(iter(document.values()), None) if isinstance(document, dict) else None
    if has_keys(first, "resolved", "patch_exists"):
        return [_report_of_its_run(file) or file.path]
    is_run = has_keys(document, "resolved_ids", "unresolved_ids", "total_instances")
    return [file.path] if is_run else None


def read(file: File, options: Options) -> Iterator[Log]:
    yield (_of_run if "resolved_ids" in file.first else _of_instances)(file.path, file.first)


def _report_of_its_run(instance: File) -> Path | None:
    """Find the report that lists this instance, and also those that have no file of their own."""
    path = instance.path.resolve()
    if not path.match(f"{_LOGS}/*/*/*/report.json"):
        return None
    name, model, run = (folder.name for folder in path.parents[:3])
    report = path.parents[5] / f"{model}.{run}.json"
    is_listed = report.is_file() and name in (dig(File(report).first, "completed_ids") or ())
    return report if is_listed else None


def _logs_of(report: Path) -> Path | None:
    folders = report.resolve().parent.glob(f"{_LOGS}/*/*/")
    return next((f for f in folders if f"{f.name}.{f.parent.name}.json" == report.name), None)


def _never_started(instance: Path) -> bool:
    log = instance / "run_instance.log"
    return log.is_file() and _NO_CONTAINER in log.read_bytes()


def _of_run(path: Path, report: Mapping[str, Any]) -> Log:
    # The predictions, and so `submitted_ids`, may hold instances that the run was not asked for.
    submitted = sorted({name for key in _SUBMITTED for name in report.get(key, ())})
    resolved, broken = set(report["resolved_ids"]), set(report.get("infra_failure_ids", ()))
    logs = _logs_of(path)
    if logs:  # The report itself files most of Docker's faults with the patches that do not apply.
        broken |= {name for name in report.get("error_ids", ()) if _never_started(logs / name)}
    notes = []
    if broken:
        notes.append(
            f"{len(broken):,} instances met a fault of the infrastructure and are left unscored. "
            f"SWE-bench counts them as unresolved, for {len(resolved):,} of {len(submitted):,}."
        )
    absent = report["total_instances"] - len(submitted)
    return Log(
        model=name_from_path(path),
        task="",
        samples=[
            Sample(name, {_METRIC: None if name in broken else float(name in resolved)})
            for name in submitted
        ],
        task_settings={"file": logs or path},
        notes=notes,
        run=logs,
        left_out=f"{absent:,} instances that were not submitted." if absent > 0 else None,
    )


def _of_instances(path: Path, reports: Mapping[str, Any]) -> Log:
    folder = path.resolve().parent
    is_single = list(reports) == [folder.name]
    run = folder.parent
    note = "an instance with an empty or broken patch has no report. Prefer the run's own report."
    return Log(
        model=f"{run.name}.{run.parent.name}" if is_single else name_from_path(path),
        task="",
        samples=[
            Sample(name, {_METRIC: None if own.get("infra_failure") else number(own["resolved"])})
            for name, own in reports.items()
        ],
        task_settings={"file": run if is_single else path},
        notes=[note] if is_single else [],
        run=run if is_single else None,
    )
