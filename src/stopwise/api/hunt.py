"""`hunt`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Unpack

from stopwise.api.calling import calling_verb
from stopwise.api.options import Level, RunOptions, passed_on
from stopwise.data.errors import InputError, check_options, listed, warn
from stopwise.data.options import Flag

if TYPE_CHECKING:
    from stopwise import tasks
    from stopwise.api.execution import PreparedRun
    from stopwise.methods.hunt import Hunt, HuntResult
    from stopwise.methods.hunt.arms import UtilityFunction
    from stopwise.methods.procedure import Rng
    from stopwise.scorers.base import Score
    from stopwise.scorers.generated import Generator
    from stopwise.spaces import Space

_PREFLIGHT_QUESTIONS = 5


@calling_verb
def hunt(
    score: Score,
    space: Any,
    *,
    min_error: Annotated[float, Flag("RATE")] = 0.8,
    budget: int = 2000,
    batch: int = 20,
    generator: Generator | None = None,
    group: str | Sequence[str] | None = None,
    utility: str | UtilityFunction = "error",
    max_utility: Annotated[float | None, Flag("UTILITY")] = None,
    adaptive: bool = False,
    repulsion: Annotated[float, Flag("STRENGTH")] = 0.1,
    reevaluate: int | None = None,
    method: Literal["default", "coup", "uniform"] = "default",
    confidence: Level = 0.95,
    rng: Rng = None,
    **options: Unpack[RunOptions],
) -> PreparedRun[HuntResult]:
    """Find kinds of question that a model reliably fails, and prove it.

    The quantity is a configuration's mean utility over fresh questions: by default its error
    rate. With probability `confidence`, *every* certified configuration has a mean above the
    threshold listed for it, whenever you stop and however the search went. This assumes that,
    given its configuration, a call's mean does not depend on the calls before it: the question
    comes from the seed, no answer comes from a cache, and the model does not change. A failed
    call has utility 0.

    Parameters
    ----------
    score
        Scores an `Item` if there is a generator, and otherwise a `Config`: a mapping of
        parameters that has a `seed` for this draw. Higher is better.
    space
        A `Space`; a mapping from names to lists, ranges and ``(low, high)`` tuples; a TOML or
        YAML file; a built-in benchmark or its name; or items, to be split by `group`.
    min_error
        Look for configurations, or kinds of question, whose error rate is above this. With another
        `utility`, it is the mean of that.

        Errors run from 0 to 1, whatever the score range.
    budget
        The most calls to make, including those of `reevaluate`.
    batch
        How many calls may be open at once. It takes the place of `lag`, and caps `concurrency`.
        The result depends on it, and not on `concurrency`.

        The search learns only from finished calls, so allow a budget of at least 20 times this.
    generator
        Makes an `Item` from a configuration and its seed. Built-in benchmarks and items have
        their own.
    group
        The column or columns whose values are the configurations of items; by default ``task``.
    utility
        ``"error"``, ``"complexity"``, or a function of the configuration and the `Outcome`.

        ``"complexity"`` is the error over the configuration's complexity. Configurations that are
        too complex to reach `min_error` are passed over.
    max_utility
        The most that your own utility can be; by default, 1.
    adaptive
        Start at `min_error`, and raise it as configurations are proved to exceed it. Each is listed
        with the highest that was proved for it.
    repulsion
        How strongly to steer away from the configurations already found; 0 for not at all.
    reevaluate
        Calls kept for measuring up to ten of the worst configurations afresh at the end. By default
        a tenth of the budget, up to 200.

        A run that a cap cuts short is re-evaluated once it is resumed to its end.
    method
        ``"coup"`` is QuickScope's method and ``"uniform"`` a baseline, both for comparison.
    confidence
        The confidence level of the whole list.
    rng
        As in `certify`.
    **options
        The `RunOptions` but ``lag``, such as ``run`` and ``max_cost``. A ``failure_score`` takes
        the place of a failed call's utility of 0.

    Returns
    -------
    HuntResult
        With `certified`, `uncertified`, `rules` and `reevaluation`.

    Notes
    -----
    The problem and ``method="coup"`` are QuickScope's. The default tests by betting
    (Waudby-Smith and Ramdas 2024), and gets its stakes back from true claims. The argument is
    in docs/methods/hunt.md.

    Examples
    --------
    >>> def score(config):
    ...     return config["digits"] < 7 or config["sign"] == "+"
    >>> space = {"sign": ["+", "*"], "digits": range(1, 10)}
    >>> result = hunt(score, space, min_error=0.7, budget=400, rng=0)
    >>> len(result.certified), result.rules[0].text
    (3, 'sign = *, digits ≥ 7')
    """
    settings = passed_on(locals(), "score", "space", "batch", "generator", "group")

    from stopwise.api.execution import prepare_run
    from stopwise.api.grading import checked, with_grader
    from stopwise.scorers.base import as_scorer
    from stopwise.scorers.generated import Generated
    from stopwise.scorers.preflight import check_items
    from stopwise.spaces import Space
    from stopwise.spaces.groups import Groups

    if "lag" in options:
        raise InputError("A hunt's lag is its batch. Give batch in place of lag.")
    check_options("hunt", options, RunOptions)
    scorer = as_scorer(score)
    source = load_source(space, group)
    if any(part.asks_ids_once for part in scorer.all_parts()):
        raise InputError(
            "A hunt asks for a few answers at a time, and a harness that is given ids takes "
            "rounds. Give a live model, or use discover."
        )
    # People may try a new question on the model, but would rate an item's one response again.
    if scorer.is_fixed and (isinstance(source, Groups) or not scorer.defers):
        raise InputError("A hunt needs fresh answers, not recorded ones. Give a live model.")
    settings["benchmark"] = options.get("benchmark") or _name_of(space, source)
    searched = source if isinstance(source, Space) else source.space
    if isinstance(source, Groups) and generator is None:
        scorer, chosen = with_grader(scorer, source.items)
        for message in chosen:
            warn(message)
        scorer = checked(scorer, source.items, options.get("run"))
    if generator is None:
        generator = getattr(source, "generate", None)
    if generator is not None:
        scorer = Generated(scorer, generator)
    check_items(scorer, searched.sample(_PREFLIGHT_QUESTIONS, rng=0))
    return prepare_run(_with_batch_as_lag, {"model": scorer}, searched, lag=batch, **settings)


def load_source(
    space: Any, group: str | Sequence[str] | None, **reading: Any
) -> Space | tasks.Benchmark:
    """Read whatever `hunt` takes as a space. `reading` holds options of `read_items`."""
    from stopwise import tasks
    from stopwise.formats.public.store import named_benchmark
    from stopwise.formats.reading import read_items
    from stopwise.formats.yaml_files import SUFFIXES, read_space
    from stopwise.spaces import Space
    from stopwise.spaces.groups import Groups

    if isinstance(space, str | os.PathLike):
        if space in tasks.NAMES or str(space).startswith("reasoning-gym:"):
            space = tasks.get(str(space))
        elif Path(space).suffix.lower() in SUFFIXES:
            space = read_space(space)
        # Path.exists raises on a very long name.
        elif not (os.path.exists(space) or named_benchmark(space)):  # noqa: PTH110
            raise InputError(
                f"{os.fspath(space)} is neither a file nor a built-in benchmark. Give a TOML or "
                f"YAML file, an items file, or one of {listed(tasks.NAMES, most=20)}."
            )
    elif isinstance(space, Mapping):
        space = Space(space)
    if not isinstance(space, Space | tasks.Benchmark):
        return Groups(read_items(space, **reading), group or "task")
    if group:
        raise InputError("group splits a list of items, and this is a space already. Drop it.")
    return space


def _name_of(given: Any, source: Space | tasks.Benchmark) -> str | None:
    from stopwise import tasks
    from stopwise.api.naming import benchmark_of
    from stopwise.spaces.groups import Groups

    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    if isinstance(source, Groups):
        return benchmark_of(source.items)
    return source.name if isinstance(source, tasks.Benchmark) else None


def _with_batch_as_lag(space: Space, *, lag: int, **settings: Any) -> Hunt:
    from stopwise.methods.hunt import Hunt

    return Hunt(space, batch=lag, **settings)
