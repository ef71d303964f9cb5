"""Harbor.

:Give: A job's folder, or its ``result.json``.
:Model: ``AGENT/MODEL``.
:Task: The dataset.
:Item id: The task's name, without its organisation.
:Metrics: Each reward.

A trial is unscored if the model's service, the sandbox or the verifier failed, or ``reward_valid``
is false. An agent that timed out or crashed keeps its reward, and gets 0 if Harbor then ran no
verifier. A job's file cuts the names of tasks to 32 characters, so keep the trials' folders beside
it.
"""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from stopwise.data.errors import InputError
from stopwise.formats.files import File
from stopwise.formats.logs.base import Log, Sample, agent_name, dig, has_keys, number, total
from stopwise.formats.options import Options

NAME = "Harbor"

_NO_DATASET = "adhoc"
_NO_REWARD = (
    "trials without a reward, or with a fault of the infrastructure, are left unscored. "
    "Harbor leaves them out of its mean, or in older releases counts them as 0."
)
_AGENT_FAILURE = re.compile(
    r"AgentTimeout|NonZeroAgentExitCode|AgentSafetyRefusal|ContentPolicyViolation"
    r"|(Context(Window|Length)|Output(Token|Length))Exceeded"
)
# The exceptions of the model's service, the sandbox and the verifier, which void any reward.
_FAULT = re.compile(
    r"Api|API|RateLimit|Network|InternalServer|Service|BadRequest|Unprocessable|Unsupported|Budget"
    r"|Authentication|Permission|^(Model)?NotFound|^Timeout$|Environment|Sandbox|Setup|Healthcheck"
    r"|MemoryLimit|SSH|GKE|Vercel|RuntimeRequest|DspyImport|MissingExtra|Cancelled"
    r"|Verifier|RewardFile|TestsDir|Regrade"
)
# Those of the account, the service and an interrupted job, which say nothing about the task.
# A reply that was cut off or broke the server may, and so is a failed call, as it is live.
_OUTAGE = re.compile(
    r"RateLimit|UsageLimit|BudgetExceeded|Overloaded|ServiceUnavailable|(API|Network)Connection"
    r"|Authentication|PermissionDenied|^(Model|ApiProviderResource)?NotFound|^Cancelled"
)


def locate(file: File) -> list[Path] | None:
    if has_keys(file.first, "task_name", "trial_name", "agent_info"):
        return [file.path]
    if not has_keys(file.first, "n_total_trials", "stats"):
        return None
    if file.path.name != "result.json":
        return [file.path]
    return sorted(file.path.parent.glob("*__*/result.json")) or [file.path]


def read(file: File, options: Options) -> Iterator[Log]:
    path = file.path.resolve()
    job = path.parent if path.name == "result.json" else path
    # A run that reads its own trials does not get those of an outage, and so asks for them again.
    if "trial_name" in file.first:
        if options.as_trials and (outage := _outage_in(file.first)):
            raise InputError(
                f"{file}: the trial ended in {outage}, so its task will be run again. To take the "
                "other trials, give the job's folder."
            )
        yield _of_trial(file.first, job.parent)
    elif trials := file.first.get("trial_results"):
        for trial in trials:
            if not (options.as_trials and _outage_in(trial)):
                yield _of_trial(trial, job)
    else:
        for key, stats in file.first["stats"]["evals"].items():
            yield _of_job(key, stats, job, skips_outages=options.as_trials)


def without_organisation(task: str) -> str:
    """Give a task one name, whether it came from Harbor's registry or from a folder."""
    return task.rpartition("/")[2]


def _steps_of(trial: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [trial, *(trial.get("step_results") or ())]


def _errors_in(trial: Mapping[str, Any]) -> list[str]:
    errors = (dig(step, "exception_info", "exception_type") for step in _steps_of(trial))
    return list(filter(None, errors))


def _outage_in(trial: Mapping[str, Any]) -> str | None:
    if trial.get("reward_valid"):
        return None
    return next(filter(_OUTAGE.search, _errors_in(trial)), None)


def _of_trial(trial: Mapping[str, Any], job: Path) -> Log:
    agent, config = trial["agent_info"], dig(trial, "config", "agent") or {}
    errors = _errors_in(trial)
    is_valid = trial.get("reward_valid", not _has_fault(errors))
    rewards = dig(trial, "verifier_result", "rewards") or {}
    scores = {name: number(value) for name, value in rewards.items() if is_valid}
    forfeit = not rewards and _ended_by_its_agent(trial, errors)
    # A trial of several steps gives what was used for each step, and not for the whole.
    used = [step["agent_result"] for step in _steps_of(trial) if step.get("agent_result")]
    sample = Sample(
        without_organisation(trial["task_name"]),
        scores,
        call=trial.get("id"),
        forfeit=forfeit,
        tokens=total(own.get(key) for own in used for key in ("n_input_tokens", "n_output_tokens")),
        cost=total(own.get("cost_usd") for own in used),
    )
    return Log(
        model=agent_name(agent["name"], dig(agent, "model_info", "name")),
        task=trial.get("source") or "",
        samples=[sample],
        obvious="reward" if "reward" in scores else None,
        model_settings=config.get("kwargs") or {},
        task_settings={
            "agent_version": agent.get("version"),
            "provider": dig(agent, "model_info", "provider"),
            **{key: config.get(key) for key in ("import_path", "model_name", "base_url")},
        },
        notes=[] if scores or forfeit else [_NO_REWARD],
        run=job / (dig(trial, "config", "job_id") or ""),
    )


def _ended_by_its_agent(trial: Mapping[str, Any], errors: Collection[str]) -> bool:
    """Whether the agent's own failure kept the verifier from running, as in older releases."""
    # Only the first exception is kept, so a verifier that ran and gave nothing broke unrecorded.
    if not errors or trial.get("verifier"):
        return False
    return _are_the_agents(errors) or (
        bool(trial.get("agent_execution")) and not _has_fault(errors)
    )


def _of_job(key: str, stats: Mapping[str, Any], job: Path, *, skips_outages: bool) -> Log:
    """Read a job's own lists of trials, whose names are ``TASK__SUFFIX``."""
    agent, *model, dataset = key.split("__")
    rewards: defaultdict[str, dict[str, float | None]] = defaultdict(dict)
    for metric, by_value in stats["reward_stats"].items():
        for value, names in by_value.items():
            for name in names:
                rewards[name][metric] = number(value)
    errors: defaultdict[str, list[str]] = defaultdict(list)
    for error, names in stats.get("exception_stats", {}).items():
        for name in names:
            errors[name].append(error)
    may_forfeit = not _leaves_out_the_unscored(stats, rewards.values())
    samples = [
        Sample(
            name.rpartition("__")[0],
            {} if _has_fault(errors[name]) else rewards[name],
            forfeit=may_forfeit and _are_the_agents(errors[name]),
        )
        for name in sorted({*rewards, *errors})
        if not (skips_outages and any(map(_OUTAGE.search, errors[name])))
    ]
    return Log(
        model=agent_name(agent, "__".join(model)),
        task="" if dataset == _NO_DATASET else dataset,
        samples=samples,
        obvious="reward" if "reward" in stats["reward_stats"] else None,
        notes=[] if all(sample.scores or sample.forfeit for sample in samples) else [_NO_REWARD],
        run=job,
    )


def _leaves_out_the_unscored(
    stats: Mapping[str, Any], rewards: Iterable[Mapping[str, float | None]]
) -> bool:
    """Whether a job's mean is that of its rewards alone.

    A release that takes it so also grades a failed agent's work, so a missing reward is the
    verifier's fault.
    """
    given = [reward for own in rewards for reward in own.values() if reward is not None]
    stated = number(dig(stats, "metrics", 0, "mean"))
    return bool(given) and stated is not None and math.isclose(stated, fmean(given))


def _has_fault(errors: Collection[str]) -> bool:
    return any(map(_FAULT.search, errors))


def _are_the_agents(errors: Collection[str]) -> bool:
    return bool(errors) and all(map(_AGENT_FAILURE.match, errors))
