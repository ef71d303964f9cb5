"""The ask/tell form of `discover`."""

from collections.abc import Sequence
from typing import Any, Literal, Unpack, get_args

import numpy as np

from stopwise.data.errors import InputError, check_between, check_choice, check_count, check_switch
from stopwise.data.items import Item
from stopwise.data.outcome import Outcome
from stopwise.data.results import Results
from stopwise.methods.discover.result import (
    DiscoverResult,
    Failure,
    FailureThreshold,
    failure_fields,
)
from stopwise.methods.discover.rules import (
    LikeliestFailure,
    Novelty,
    Peers,
    SelectionRule,
    SuperlevelSet,
    best_of,
)
from stopwise.methods.pooled import Known, PooledProcedure, ProcedureOptions, topics_of, wording_of
from stopwise.methods.procedure import Draw, Rng
from stopwise.methods.summary import counted
from stopwise.stats.beliefs.quadrature import score_features
from stopwise.stats.beliefs.text import prompt_process

Method = Literal["default", "proeval"]


class Discover(PooledProcedure[DiscoverResult]):
    """Search the items for failures, in a loop of your own.

    The options are those of `stopwise.discover`.

    Examples
    --------
    >>> import stopwise as sw
    >>> run = sw.Discover([sw.Item(str(number)) for number in range(4)], rng=0)
    >>> while draw := run.ask():
    ...     run.tell(draw, float(draw.item.id != "2"))
    >>> [failure.item.id for failure in run.result().failures]
    ['2']
    """

    verb = "discover"
    _takes_a_mean = False
    _learns_from_text = spends_savings = True

    def __init__(
        self,
        items: Sequence[Item],
        *,
        history: Results | None = None,
        budget: int = 100,
        threshold: float | None = None,
        surprising: bool = False,
        solved_by: float = 0.7,
        diverse: bool = False,
        topics: int | str | None = None,
        method: Method = "default",
        known: Known | None = None,
        confidence: float = 0.95,
        rng: Rng = None,
        **options: Unpack[ProcedureOptions],
    ) -> None:
        check_choice("method", method, get_args(Method))
        super().__init__(
            items, history=history, budget=check_count("budget", budget), confidence=confidence,
            rng=rng, known=known, **options,
        )  # fmt: skip
        pool = self.pool
        self._threshold = FailureThreshold.declared(threshold, self.scale)
        self._solved_by = check_between("solved_by", solved_by, 0, 1, ends=True)
        self._method, self._topics_asked = method, topics
        self._surprising = check_switch("surprising", surprising)
        if surprising and pool.history is None:
            raise InputError(
                "A surprising failure is one that comparable models solve, which takes a history "
                "on these items. Give one, or leave that option out."
            )
        self._peers = None if pool.history is None else Peers(pool.history, self._threshold.unit)
        self._text = wording_of(pool)
        self._topics = topics_of(pool, topics)
        self._novelty = self._new_novelty() if check_switch("diverse", diverse) else None
        self._rule = self._new_rule()

        self._tie_breaker = self._rng.permutation(len(pool))
        self._unasked_items = np.ones(len(pool), dtype=bool)
        self._scored: list[int] = []
        self._failures: dict[int, tuple[float, str | None]] = {}
        self._found: list[int] = []
        for (position, score), seen in zip(self._known.items(), self._observed, strict=True):
            self._unasked_items[position] = False
            self._learn(position, score, Outcome(seen.score))

    def _draws_in_the_items(self) -> int:
        return len(self.pool) - len(self._known)

    def _new_rule(self) -> SelectionRule:
        history, threshold = self.pool.history, self._threshold.unit
        if self._method == "default":
            return LikeliestFailure(self._prior, threshold)
        if self._wording is not None:
            tuned = self._wording.tuned(self.pool.examples)
            return SuperlevelSet(prompt_process(self._wording.vectors, tuned), threshold)
        if history is None or len(history.models) < 2:
            raise InputError(
                "ProEval needs a history of two models or more on these items, or else the "
                "items' text and no such history. Give one, or use the default method."
            )
        process = history.fitted(
            ("score features", history.models), lambda: score_features(history.scores)
        )
        return SuperlevelSet(process, threshold)

    def _new_novelty(self) -> Novelty:
        if self._text is not None:
            return Novelty(self._topics, self._text.vectors)
        if len(self._topics) == 1:
            raise InputError(
                f"{self.pool.items.source}: nothing tells these items apart, so failures cannot "
                "be diverse. Give them text or tasks, or bring vectors."
            )
        return Novelty(self._topics, None)

    def result(self) -> DiscoverResult:
        """Return the failures among the outcomes applied so far."""
        pool, topics, (level, _) = self.pool, self._topics, self._rule.level()
        solved = self._peers.solved(level) if self._peers else np.full(len(pool), np.nan)
        failures = [
            Failure(
                item=pool.items[at],
                score=score,
                response=response,
                topic=topics.names[topics.labels[at]],
                solved_by=None if np.isnan(solved[at]) else float(solved[at]),
                surprising=bool(solved[at] >= self._solved_by),
            )
            for at, (score, response) in self._failures.items()
        ]
        vectors = self._text.vectors.take(list(self._failures)) if self._text else None
        models = pool.history.models if pool.history else ()
        peers = self._peers.nearest(level) if self._peers else ()
        return DiscoverResult(
            **self._common_fields(),
            **failure_fields(failures, topics, topics.labels[self._scored].tolist(), vectors),
            method=self._method,
            threshold=self._threshold.value,
            found=tuple(self._found),
            surprising=self._surprising,
            diverse=self._novelty is not None,
            solved_by=self._solved_by,
            comparable_models=tuple(models[at] for at in peers),
            guided_by=self._guides(),
            observed=tuple(self._observed),
            warnings=self._warnings(),
        )

    def _propose(self) -> Sequence[Draw]:
        interest = self._unasked_items.astype(float)
        if self._surprising and self._peers is not None:
            interest *= self._peers.chance_of_surprise(*self._rule.level(), self._solved_by)
        if self._novelty is not None:
            interest *= self._novelty.of_items([self._position(draw) for draw in self._open])
        candidates = interest > 0
        if not candidates.any():
            return []
        worth = self._rule.worth(candidates) * interest
        return [Draw(self.pool.items[best_of(worth, candidates, self._tie_breaker)])]

    def _on_draw(self, draw: Draw) -> None:
        self._unasked_items[self._position(draw)] = False

    def _apply(self, draw: Draw, outcome: Outcome, score: float | None) -> None:
        self._keep_observation(draw, outcome)
        self._learn(self._position(draw), score, outcome)
        self._found.append(len(self._failures))

    def _learn(self, position: int, score: float | None, outcome: Outcome) -> None:
        if score is None:
            return
        self._scored.append(position)
        self._rule.observe(position, score)
        if score < self._threshold.unit:
            given = self.scale.from_unit(score) if outcome.score is None else outcome.score
            self._failures[position] = given, outcome.response
            if self._novelty is not None:
                self._novelty.found(position)

    def _guides(self) -> tuple[str, ...]:
        pool, default = self.pool, self._method == "default"
        guides = {
            "history": pool.history is not None and (default or self._wording is None),
            "other questions": self._wording is not None and pool.examples is not None,
            "text": self._wording is not None,
            "tasks": default and len(pool.items.tasks) > 1,
        }
        return tuple(name for name, used in guides.items() if used)

    def _warnings(self) -> tuple[str, ...]:
        warnings = []
        if self.failed and self._failure_score is None:
            warnings.append(
                f"{counted(self.failed, 'call')} gave no score. Those items are listed as "
                "failed calls, and count as neither failures nor passes."
            )
        if self.stop_reason == "exhausted" and self._unasked_items.any():
            warnings.append(
                f"No item is left that {self._solved_by:.0%} of comparable models solve. "
                "Lower solved_by to search further."
            )
        return tuple(warnings)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {
            "method": self._method,
            "threshold": self._threshold.value,
            "surprising": self._surprising,
            "solved_by": self._solved_by,
            "diverse": self._novelty is not None,
            "topics": self._topics_asked,
        }

    def fingerprints(self) -> dict[str, str]:
        embedder = {"embedder": self._text.embedder.fingerprint} if self._text else {}
        return super().fingerprints() | embedder

    def status(self) -> str:
        return counted(len(self._failures), "failure")
