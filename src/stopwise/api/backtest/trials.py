"""Running a verb on one case's held-out models, beside what a random sample would do."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from stopwise.api.backtest.cases import Case
from stopwise.data.errors import StopwiseWarning
from stopwise.data.history import align
from stopwise.data.pool import Pool
from stopwise.data.verb_result import IntervalResult
from stopwise.procedures.base import Procedure
from stopwise.procedures.certify import Certify
from stopwise.procedures.estimate import Estimate

Verb = Literal["estimate", "certify"]

_POOL_OPTIONS = ("weights", "task_weights", "score_range", "lower_is_better")


@dataclass(frozen=True)
class Plan:
    """What to run: `verb` at each budget or width in `sizes`, `repeats` times for each model."""

    verb: Verb
    sizes: Sequence[float]
    repeats: int
    confidence: float
    options: Mapping[str, Any]


Trial = dict[str, float]


def run_case(case: Case, plan: Plan, seed: int) -> list[tuple[float, Trial]]:
    """Return the size and the measures of each run. This is the unit that an executor carries."""
    rng = np.random.default_rng(seed)
    options = dict(plan.options)
    if isinstance(shares := options.get("task_weights"), Mapping):
        options["task_weights"] = {task: shares[task] for task in case.items.tasks}
    pool = Pool(case.items, **{name: options[name] for name in _POOL_OPTIONS if name in options})
    options |= {"confidence": plan.confidence, "rng": rng}
    if align(case.history, pool.items, pool.scale) is not None:
        options["history"] = case.history
    trials = []
    with warnings.catch_warnings(action="ignore", category=StopwiseWarning):
        for truth in case.truths.values():
            for size in np.repeat(plan.sizes, plan.repeats).tolist():
                procedure: Procedure[IntervalResult] = (
                    Estimate(case.items, budget=size, **options)
                    if plan.verb == "estimate"
                    else Certify(case.items, width=size, **options)
                )
                while (draw := procedure.ask()) is not None:
                    procedure.tell(draw, truth[pool.positions[draw.item.task, draw.item.id]])
                trials.append((size, _measures(procedure.result(), truth, pool.weights)))
    return trials


def _measures(
    result: IntervalResult, truth: NDArray[np.float64], weights: NDArray[np.float64]
) -> Trial:
    mean, size = float(weights @ truth), len(truth)
    variance = float(weights @ (truth - mean) ** 2) * size / (size - 1)
    # A certified interval must hold at every step at which one could have stopped.
    looks = (*result.trace, result) if result.promise == "certified" else (result,)
    rounding = 1e-9 * (result.score_range[1] - result.score_range[0])
    across = 2 * float(ndtri((1 + result.confidence) / 2))
    standard_error = math.sqrt(variance * (1 - result.calls / size) / result.calls)
    width = getattr(result, "width", None)
    endless = (across / width) ** 2 * variance if width else math.nan
    return {
        "error": abs(result.estimate - mean),
        "coverage": all(s.low - rounding <= mean <= s.high + rounding for s in looks),
        "interval_width": result.high - result.low,
        "calls": result.calls,
        "full_run": size,
        "random_error": standard_error * math.sqrt(2 / math.pi),
        "random_width": across * standard_error,
        "random_calls": endless / (1 + endless / size) if width else result.calls,
    }
