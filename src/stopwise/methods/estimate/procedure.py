"""The ask/tell form of `estimate`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Unpack, get_args

import numpy as np
import polars as pl
from scipy.special import expit

from stopwise.data.errors import InputError, check_choice, check_count, listed
from stopwise.data.history import History
from stopwise.data.items import Item, Items
from stopwise.data.matching import matched_rows
from stopwise.data.options import Over
from stopwise.data.outcome import Outcome
from stopwise.data.pool import Pool
from stopwise.data.population import stand_for
from stopwise.data.results import Results
from stopwise.methods.estimate.cluster_sample import ClusterSample
from stopwise.methods.estimate.estimator import AllowingForFailures, Estimator, Interval
from stopwise.methods.estimate.model_based import LogisticQuadrature, ProEvalQuadrature, Quadrature
from stopwise.methods.estimate.random_sample import RandomSample
from stopwise.methods.estimate.result import EstimateResult, TaskEstimate
from stopwise.methods.pooled import Known, PooledProcedure, ProcedureOptions
from stopwise.methods.procedure import Draw, Rng
from stopwise.methods.result import TracePoint
from stopwise.methods.rounds import whole_and_rising
from stopwise.stats.beliefs.averaging import Component, Mixture
from stopwise.stats.beliefs.quadrature import cluster_mates, score_features
from stopwise.stats.beliefs.text import prompt_process
from stopwise.stats.failure_watch import failure_warnings

# Which past models serve as ProEval's sources.

_FEWEST_MATES = 3


def choose_sources(
    history: History | None, items: Items, reference: Results | None, name: str | None
) -> tuple[str, ...]:
    """Return every past model or, given `reference`, those in the cluster of model `name`."""
    if history is None or len(history.models) < 2:
        raise InputError(
            "ProEval needs a history of two models or more. Give one, or use the default method."
        )
    if reference is None:
        return history.models
    if not isinstance(reference, Results):
        raise InputError("reference is not a Results table. Read it with read_results.")
    # This benchmark's own scores would tell the clustering the answer.
    elsewhere = reference.table.drop_nulls("score").join(
        matched_rows(reference, items), on=["task", "item"], how="anti"
    )
    models = elsewhere["model"].unique().sort().to_list()
    if name not in models:
        raise InputError(
            f"{reference.source}: model {name!r} has no scores on other items than "
            f"{items.source}. Set reference_name to this model's name there: one of "
            f"{listed(models, most=30)}."
        )
    cells = elsewhere.group_by("model", "task", "item").agg(pl.col("score").mean())
    wide = cells.pivot("model", index=["task", "item"], values="score").sort("task", "item")
    mates = cluster_mates(np.asarray(wide.select(models).to_numpy().T), models.index(name))
    sources = tuple(models[at] for at in mates if models[at] in history.models)
    if len(sources) < _FEWEST_MATES:
        raise InputError(
            f"ProEval abstains: {len(sources)} past models share the cluster of {name!r} in "
            f"{reference.source}, and it needs {_FEWEST_MATES}. Leave out reference to use "
            "every past model, or use the default method."
        )
    return sources


# What the scores say about how a model stands to its history.

_NO_PATTERN = "its scores do not follow the past models' pattern"


@dataclass(frozen=True)
class SurpriseParameters:
    chance: float = 0.75
    """The posterior chance at which something is said."""
    stretch: float = 1.5
    lapse_rate: float = 0.07
    slack: float = 0.2
    """Of the interval's width: about one deviation, so that noise alone seldom warns."""


PARAMETERS = SurpriseParameters()


def outside_the_past(overall: Interval, history: History, pool: Pool) -> str | None:
    """Say if the estimate lies beyond every past mean, each over the items that its model has."""
    means = [
        float(np.average(row[scored], weights=pool.weights[scored]))
        for row in history.scores
        if (scored := ~np.isnan(row)).any()
    ]
    nearest = min(max(overall.estimate, min(means)), max(means))
    if abs(overall.estimate - nearest) <= PARAMETERS.slack * (overall.high - overall.low):
        return None
    side = "better" if overall.estimate > nearest else "worse"
    shown = pool.scale.show(pool.scale.from_unit(nearest))
    return f"it seems {side} than every past model (nearest: {shown})"


def departure(estimator: Quadrature, tasks: Sequence[str]) -> str | None:
    """Say how the scores break with the past models' pattern, if they probably do."""
    if isinstance(estimator, ProEvalQuadrature):
        return _NO_PATTERN if estimator.stretch() > PARAMETERS.stretch else None
    assert isinstance(estimator, LogisticQuadrature)
    chances: defaultdict[str, float] = defaultdict(float)
    for component in estimator.belief().components:
        if words := _in_words(component, tasks):
            chances[words] += component.chance
    if sum(chances.values()) < PARAMETERS.chance:
        return None
    return max(chances, key=chances.__getitem__)


def parent_of(belief: Mixture, history: History) -> str | None:
    """Return the past model of which this one is probably nearly a copy."""
    chances = np.zeros(len(history.models))
    for component in belief.components:
        parent = component.hypothesis.parent
        if parent is not None and parent.model is not None and component.is_near_copy:
            chances[parent.model] += component.chance
    return history.models[chances.argmax()] if chances.max() > PARAMETERS.chance else None


def _in_words(component: Component, tasks: Sequence[str]) -> str | None:
    hypothesis, lapse = component.hypothesis, component.hypothesis.lapse
    if lapse and lapse.task is not None:
        does = "solve" if lapse.score else "fail"
        return f"it seems to {does} nearly all of task {tasks[lapse.task]!r}"
    if lapse and expit(component.rate_logits[1]) > PARAMETERS.lapse_rate:
        if lapse.score:
            return "it solves items that should be too hard for it, as if by memory or luck"
        return "it fails items that should be easy for it, as if some answers were garbled"
    stretched = hypothesis.parent is None and component.stretch > PARAMETERS.stretch
    return _NO_PATTERN if stretched or hypothesis.is_unrelated else None


# The ask/tell form of `estimate`.

Method = Literal["default", "proeval"]

_LEAST_COVERED = 0.25
_PROEVAL_MOST_DEVIATION = 0.05
_FIRST_ROUND = 0.2
"""Its share of the budget. A few scores tell the model's level, which most choices rest on."""
_NOTES = {"rules": 2}
"""Marks each draw. A stored run whose draws lack it keeps the design that it began with."""
_USE_CERTIFY = "For an interval that holds whatever the history, use certify."


class Estimate(PooledProcedure[EstimateResult]):
    """Estimate a mean score from a small budget, in a loop of your own.

    The options, the assumptions and the promise are those of `stopwise.estimate`.

    Examples
    --------
    >>> import stopwise as sw
    >>> run = sw.Estimate([sw.Item(str(number)) for number in range(4)], budget=4, rng=0)
    >>> while draw := run.ask():
    ...     run.tell(draw, float(draw.item.id != "0"))
    >>> run.result().estimate
    0.75
    """

    verb = "estimate"
    draws_again = False

    def __init__(
        self,
        items: Sequence[Item],
        *,
        history: Results | None = None,
        budget: int = 50,
        rounds: int | None = None,
        confidence: float = 0.95,
        over: Over = "reruns",
        cluster: str | None = None,
        method: Method = "default",
        known: Known | None = None,
        reference: Results | None = None,
        reference_name: str | None = None,
        rng: Rng = None,
        **options: Unpack[ProcedureOptions],
    ) -> None:
        check_choice("method", method, get_args(Method))
        budget = check_count("budget", budget)
        if (reference is None) != (reference_name is None) or (reference and method != "proeval"):
            raise InputError(
                "reference and reference_name choose ProEval's sources. "
                "Give both, with method 'proeval', or neither."
            )
        super().__init__(
            items, history=history, budget=budget, confidence=confidence, rng=rng, known=known,
            rounds=rounds, **options,
        )  # fmt: skip
        self._over, self._cluster, self._population = stand_for(self.pool, over, cluster)
        if self._cluster is not None and method == "proeval":
            raise InputError(
                "ProEval knows no clusters. Leave out method 'proeval', or give cluster='none'."
            )
        self._method = method
        self._sources: tuple[str, ...] = ()
        pool = self.pool
        self._history_is_thin = bool(pool.weights @ pool.covered < _LEAST_COVERED)
        if method == "proeval" and (reference or not self._history_is_thin or not self._wording):
            self._sources = choose_sources(pool.history, pool.items, reference, reference_name)
        self._first_budget, self._has_first_rules = budget // self.attempts.most, False
        self._trace: list[TracePoint] = []
        self._seen = Counter(
            self.pool.items[at].task for at, score in self._known.items() if score is not None
        )

    @cached_property
    def _estimator(self) -> AllowingForFailures:
        """Made at first use, when the run's journal is known."""
        if self._method == "proeval" or self._has_first_rules:
            self.attempts.check_history(self.pool.history, is_stored=self._has_first_rules)
        return AllowingForFailures(self._new_estimator, self._known)

    @cached_property
    def _doubt_of_history(self) -> str | None:
        """Say why the history cannot carry the interval."""
        if self._cluster is not None:
            return "The history cannot say how a model's luck is shared within a cluster"
        if self._history_is_thin:
            return (
                f"The history scores under {_LEAST_COVERED:.0%} of these items, too few to "
                "predict the rest"
            )
        return None if self._has_first_rules else self.attempts.mismatch(self.pool.history)

    def _new_estimator(self, known: Mapping[int, float | None]) -> Estimator:
        pool, history = self.pool, self.pool.history
        shared: dict[str, Any] = {"over": self._over, "confidence": self._confidence}
        if history is not None and self._sources:
            process = history.fitted(
                ("score features", self._sources),
                lambda: score_features(history.scores[np.isin(history.models, self._sources)]),
            )
            return ProEvalQuadrature(process, pool.weights, known, **shared)
        if self._method == "proeval" and (wording := self._wording):
            process = prompt_process(wording.vectors, wording.tuned(pool.examples))
            return ProEvalQuadrature(process, pool.weights, known, **shared)
        if self._cluster is not None and not (known or pool.has_task_weights):
            return ClusterSample(
                pool.weights, self._population.units, budget=self._first_budget,
                confidence=self._confidence,
            )  # fmt: skip
        if history is None or self._doubt_of_history:
            return RandomSample(
                pool.weights, known, budget=self._first_budget, population=self._population,
                prior=None if history is None and self._wording is None else self._prior,
                always_replacing=self._has_first_rules, each_once=self.rounds is not None, **shared,
            )  # fmt: skip
        depth = np.count_nonzero(~np.isnan(history.scores)) / np.count_nonzero(pool.covered)
        return LogisticQuadrature(
            self._prior, pool.weights, known, past_models=float(depth),
            in_rounds=self.rounds is not None, **shared,
        )  # fmt: skip

    def result(self) -> EstimateResult:
        """Return the estimate from the outcomes applied so far."""
        names, estimator = self.pool.items.tasks, self._estimator.scored
        groups = np.split(
            np.argsort(self.pool.tasks, kind="stable"), np.bincount(self.pool.tasks).cumsum()[:-1]
        )
        overall, by_task = self._estimator.conclude(groups if len(names) > 1 else [])
        answer = self._in_user_units(overall)
        # Between fits the trace follows a linear approximation, so end it on the answer itself.
        last = [TracePoint(step.calls, answer["low"], answer["high"]) for step in self._trace[-1:]]
        unlike = self._unlike_history(overall)
        abstained = (
            isinstance(estimator, ProEvalQuadrature)
            and estimator.deviation() > _PROEVAL_MOST_DEVIATION
        )
        return EstimateResult(
            **self._common_fields(),
            **answer,
            method=self._method,
            promise="model-based" if isinstance(estimator, Quadrature) else "one look",
            over=self._over,
            trace=(*self._trace[:-1], *last),
            tasks=tuple(
                TaskEstimate(
                    task=name,
                    items=len(group),
                    seen=self._seen[name],
                    **self._in_user_units(mean),
                )
                for name, group, mean in zip(names, groups, by_task, strict=False)
            ),
            unlike_history=unlike is not None,
            parent=self._parent(),
            failures_are_open=self._estimator.has_failures,
            sources=self._sources,
            abstained=abstained,
            observed=tuple(self._observed),
            warnings=self._warnings(unlike, abstained=abstained),
        )

    def _propose(self) -> Sequence[Draw]:
        position = self._estimator.choose(self._rng_of_draw())
        notes = {} if self._has_first_rules else _NOTES
        return [] if position is None else [Draw(self.pool.items[position], notes=notes)]

    def _round_ends(self, left: int) -> list[int]:
        """Grow the draws by one factor in each round, or make one if no score would guide them."""
        last = self.most_draws()
        assert self.rounds is not None
        assert last is not None
        if not isinstance(self._estimator.scored, LogisticQuadrature):
            return [last]
        shares = np.geomspace(_FIRST_ROUND, 1, self.rounds.asked)[:-1]
        return whole_and_rising((last * shares).tolist(), last)

    def _rng_of_draw(self) -> np.random.Generator:
        seed = self._draw_seed if self._may_share_draws else self.seed
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(self.drawn,)))

    @cached_property
    def _may_share_draws(self) -> bool:
        """Whether earlier results hold only some items, which this seed may have chosen."""
        history = self.pool.history
        return bool(self._known) or (history is not None and bool(np.isnan(history.scores).any()))

    def _follow(self, records: Iterable[Mapping[str, Any]]) -> None:
        self._has_first_rules = any(not record["notes"] for record in records)

    def _on_draw(self, draw: Draw) -> None:
        self._estimator.drawn(self._position(draw))

    def _apply(self, draw: Draw, outcome: Outcome, score: float | None) -> None:
        self._keep_observation(draw, outcome)
        self._seen[draw.item.task] += score is not None
        self._estimator.observe(self._position(draw), score)
        _, low, high = self._estimator.running()
        self._trace.append(TracePoint(self._paid_applied, *self.scale.interval(low, high)))

    def settings(self) -> dict[str, Any]:
        settings = {"over": self._over, "method": self._method, "sources": self._sources}
        return super().settings() | settings | {"cluster": self._cluster}

    def status(self) -> str:
        show = self.scale.show
        return "".join(f"{show(step.low)} to {show(step.high)}" for step in self._trace[-1:])

    def _draws_in_the_items(self) -> int:
        return len(self.pool) - len(self._known)

    def _check_new_draw_budget(self, draws: int) -> None:
        if not isinstance(self._estimator.scored, Quadrature):
            raise InputError(
                "A random sample's promise holds only for the budget that it started "
                "with. To go further, run certify, which this run can guide as known."
            )
        super()._check_new_draw_budget(draws)

    def _in_user_units(self, interval: Interval) -> dict[str, Any]:
        low, high = self.scale.interval(interval.low, interval.high)
        return {"estimate": self.scale.from_unit(interval.estimate), "low": low, "high": high}

    def _unlike_history(self, overall: Interval) -> str | None:
        """Say how the model differs from past ones, if any of the answer is modelled."""
        history, estimator = self.pool.history, self._estimator.scored
        if history is None or self._history_is_thin or not isinstance(estimator, Quadrature):
            return None
        if not 0 < self._seen.total() < len(self.pool):
            return None
        outside = outside_the_past(overall, history, self.pool)
        how = departure(estimator, self.pool.items.tasks)
        return ", and ".join(filter(None, (outside, how))) or None

    def _parent(self) -> str | None:
        history, estimator = self.pool.history, self._estimator.scored
        if history is None or not isinstance(estimator, LogisticQuadrature):
            return None
        return parent_of(estimator.belief(), history)

    def _warnings(self, unlike: str | None, *, abstained: bool) -> tuple[str, ...]:
        warnings = []
        if unlike:
            warnings.append(
                f"This model is unlike its history: {unlike}. The interval may be too narrow. "
                + _USE_CERTIFY
            )
        if self.pool.history is not None and not isinstance(self._estimator.scored, Quadrature):
            warnings.append(f"{self._doubt_of_history}, so this is a random sample.")
        if abstained:
            warnings.append(
                "ProEval abstains: its posterior deviation is over 5% of the score range. "
                f"Raise the budget. {_USE_CERTIFY}"
            )
        failed = self.failed + list(self._known.values()).count(None)
        return (*warnings, *failure_warnings(failed, self._failure_score))
