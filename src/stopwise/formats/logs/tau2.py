"""tau2-bench.

:Give: A run's JSON file, or its folder.
:Model: ``AGENT/MODEL``.
:Task: The domain.
:Item id: ``task_id``.
:Metrics: ``reward``.

Trials are repeats. A simulation that ended in an error of the infrastructure or the simulated user,
or in an unexpected one, is unscored.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from stopwise.formats.files import File
from stopwise.formats.logs.base import (
    Log,
    Sample,
    agent_name,
    dig,
    has_keys,
    name_from_path,
    number,
    total,
)
from stopwise.formats.options import Options

NAME = "tau2-bench"

# The user is a simulator, and so a part of the infrastructure.
_FAULTS = ("infrastructure_error", "unexpected_error", "user_error")
_AGENT_FAILURES = (
    *("max_steps", "timeout", "too_many_errors", "agent_error", "context_window_exceeded"),
)


def locate(file: File) -> list[Path] | None:
    is_described = has_keys(dig(file.first, "info"), "agent_info", "environment_info")
    if is_described or has_keys(dig(file.first, "simulations", 0), "task_id", "reward_info"):
        return [file.path]
    if not has_keys(file.first, "task_id", "termination_reason", "reward_info"):
        return None
    results = file.path.resolve().parent.parent / "results.json"
    return [results] if file.path.parent.name == "simulations" and results.is_file() else None


def read(file: File, options: Options) -> Iterator[Log]:
    run, info = file.first, file.first.get("info") or {}
    beside = sorted(file.path.with_name("simulations").glob("*.json"))
    simulations = (
        run.get("simulations") or run.get("simulation_index") or [File(p).first for p in beside]
    )
    faults = sum(simulation.get("termination_reason") in _FAULTS for simulation in simulations)
    note = f"{faults:,} simulations met a fault that was not the agent's, and are left unscored."
    agent, user = info.get("agent_info") or {}, info.get("user_info") or {}
    yield Log(
        model=agent_name(agent["implementation"], agent.get("llm"))
        if agent
        else name_from_path(file.path),
        task=dig(info, "environment_info", "domain_name") or "",
        samples=list(map(_sample, simulations)),
        task_settings={
            **(agent.get("llm_args") or {}),
            "user": {key: user.get(key) for key in ("implementation", "llm", "llm_args")},
            **{key: info.get(key) for key in ("max_steps", "max_errors", "retrieval_config")},
        },
        notes=[note] if faults else [],
    )


def _sample(simulation: Mapping[str, Any]) -> Sample:
    cost = total(map(simulation.get, ("agent_cost", "user_cost")))
    return Sample(str(simulation["task_id"]), {"reward": _reward(simulation)}, cost=cost)


def _reward(simulation: Mapping[str, Any]) -> float | None:
    ending = simulation.get("termination_reason")
    if ending in _FAULTS:
        return None
    reward = number(simulation.get("reward", dig(simulation, "reward_info", "reward")))
    return 0.0 if reward is None and ending in _AGENT_FAILURES else reward
