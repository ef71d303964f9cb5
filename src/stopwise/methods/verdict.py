"""What gate and compare add to a certified mean: limits to hold it to, and so a verdict."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stopwise.data.arrays import Floats
from stopwise.data.errors import InputError, listed, warn
from stopwise.data.items import Item
from stopwise.data.outcome import Outcome
from stopwise.methods.blocking import Collapse, let_through, nothing_to_block_on, shows_a_collapse
from stopwise.methods.certified import CertifiedProcedure
from stopwise.methods.guards import GuardedCalls, parse_guards, warn_if_out_of_reach
from stopwise.methods.procedure import Draw, R_co
from stopwise.methods.rounds import ends_for_a_verdict
from stopwise.methods.subject import MODEL
from stopwise.stats.beliefs.forecast import Forecast
from stopwise.stats.certified.decision import Decision, Finding, TaskAverages, task_averages
from stopwise.stats.certified.designs import Frame, Randomness
from stopwise.stats.certified.goals import Limits, PastPivot
from stopwise.stats.certified.guards import evenly
from stopwise.stats.certified.mean import ScoreRange
from stopwise.stats.certified.prospects import chances_undecided
from stopwise.stats.certified.sampling import sampling_for

_SCORES_TO_FORECAST, _SCORES_TO_LET_THROUGH = 10, 30
"""The fewest on which futility is forecast; and where a stop for it would let an app through."""
_SCORES_TO_SEE_A_COLLAPSE = 10
"""An app that is right half the time gets so many wrong in one run of a thousand."""
_CHOICE_OF_TASK = 11
"""A key of random numbers, apart from those of the designs and of the tasks."""


class VerdictProcedure(CertifiedProcedure[R_co]):
    """Tests the overall mean, each task's and each guard's against their limits.

    A verb reads its guards with `_guard_with`, and sets `_decision` from `_decision_on`.
    """

    _may_be_futile = True
    _decision: Decision
    _blocks_only_losses = False
    _collapses: Sequence[Collapse] = ()
    _guarded: GuardedCalls | None = None

    def _decision_on(
        self, limits: Limits, forecast: Callable[[], Forecast], *, limit_name: str
    ) -> Decision:
        if self._blocks_only_losses:
            limits = limits.seeking_losses()
            self._check_collapses_are_blocked(limits)
        if self.rounds and not limits.tasks:
            overall, *guards = (
                limit._replace(goal=self._test_in_rounds(limit.goal, self.rounds.most))
                for limit in (limits.overall, *limits.guards)
            )
            limits = replace(limits, overall=overall, guards=guards)
        randomness = self._randomness().part(_CHOICE_OF_TASK)
        sampling = partial(self._sampling, steering=evenly) if limits.guards else self._sampling
        decision = Decision(self.pool, limits, sampling, forecast, randomness, self._subject.mean)
        if limits.tasks:
            if left_out := self.pool.tasks_left_out:
                warn(
                    f"The verdict says nothing of {listed(left_out, most=12)}: a task is held to "
                    f"its {limit_name} only if it has weight, and results on each recorded side."
                )
            pairs = np.unique(np.column_stack([self.pool.tasks, self._population.units]), axis=0)
            draws = (self.draw_budget or 0) / self.step_cost
            decision.warn_of_small_tasks(np.bincount(pairs[:, 0]), draws, limit_name=limit_name)
        if self._blocks_only_losses:
            decision.watch_failures()
        self._use(decision.means)
        return decision

    # Where only a proved loss is blocked, a wholly broken app must not get through.

    def _check_collapses_are_blocked(self, limits: Limits) -> None:
        """Refuse a run that is too small to block. A limit that no score can miss needs none."""
        self._collapses = [one for one in self._each_collapse(limits) if one.misses_the_limit]
        unproved = [one for one in self._collapses if not self._blocks(one, limits)]
        for collapse in unproved:
            if not self._is_told_from_chance(collapse):
                is_cut_short = self._draws_for(collapse) < collapse.frame.size
                raise nothing_to_block_on(
                    self.pool.items.source, collapse.words,
                    is_short_of_calls=self._over == "reruns" or is_cut_short,
                    is_of_a_task=collapse.positions is not None,
                )  # fmt: skip
        if firsts := [int(one.positions[0]) for one in unproved if one.positions is not None]:
            tasks = listed((self.pool.items[at].task for at in firsts), most=12)
            warn(
                f"The scores of {tasks} are too few to prove a loss. Such a task's limit blocks "
                "only an app that gets all its items wrong."
            )

    def _is_told_from_chance(self, collapse: Collapse) -> bool:
        """Whether a task can be left to `_possible_collapse`, which then seldom errs."""
        units = len(np.unique(collapse.population.units))
        draws = min(self._draws_for(collapse), math.inf if self._over == "reruns" else units)
        return collapse.positions is not None and draws >= _SCORES_TO_SEE_A_COLLAPSE

    def _each_collapse(self, limits: Limits) -> Iterator[Collapse]:
        frame, population = self._subject.frame, self._population
        words, worst = self._subject.collapse()
        yield Collapse(words, limits.overall, frame, population, worst, mean_of=self._subject.mean)
        for task, limit in enumerate(limits.tasks):
            if limit:
                at = np.flatnonzero(self.pool.tasks == task)
                words = f"gets every item of the task {self.pool.items.tasks[task]!r} wrong"
                yield Collapse(words, limit, frame.part(at), population.part(at), worst[at], at)
        plain = Frame.of_scores(frame.weights)
        guards = self._guarded.guards if self._guarded else ()
        for number, (guard, limit) in enumerate(zip(guards, limits.guards, strict=True)):
            words = f"breaks the guard {guard} in every call"
            yield Collapse(words, limit, plain, population, plain.floors, guard=number)

    def _draws_for(self, collapse: Collapse) -> int:
        """Share out the budget. A task can count on its part of the items, or of the tasks."""
        draws = (self.draw_budget or 0) // self.step_cost + len(self._known)
        if collapse.positions is None:
            return draws
        by_size = draws * len(collapse.positions) // len(self.pool)
        return max(by_size, draws // len(self.pool.items.tasks))

    def _blocks(self, collapse: Collapse, limits: Limits) -> bool:
        """Try the ordinary bets with a forecast that never learns, which errs toward refusing.

        The seed is fixed, so that the same command is always refused or never.
        """
        frame, goal = collapse.frame, collapse.limit.goal
        frame = frame._replace(floors=np.minimum(frame.floors, collapse.scores))
        sampling = sampling_for(
            self._over, frame, collapse.population, 1 - self._confidence, Randomness(0),
            population_via_run=bool(self._known),
        )  # fmt: skip
        flat = Forecast(*np.full((2, frame.size), [[0.5], [goal.unit / 4]]))
        mean = collapse.mean_of(sampling, lambda: flat, goal)
        return shows_a_collapse(mean, collapse.scores, goal.pivot, self._draws_for(collapse))

    def _possible_collapse(self) -> Collapse | None:
        """Return a collapse that would have given every score so far, as any does before one."""
        scores = np.array(self._scores)
        positions = np.array([at for at, _ in self._taken[: len(scores)]], dtype=np.intp)

        def fits(collapse: Collapse) -> bool:
            if collapse.guard is not None:
                evidence = self._means.guards.means[collapse.guard].evidence
                return all(value.least < collapse.limit.goal.pivot for _, _, value in evidence)
            own = positions if collapse.positions is None else collapse.positions
            is_in = np.isin(positions, own)
            return self._subject.fits_a_collapse(positions[is_in], scores[is_in])

        return next(filter(fits, self._collapses), None)

    def _fails_at_worst(self) -> bool:
        return self._decision.fails_at_worst

    def _let_through(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        hides_a_loss = self._is_mostly_unmeasured or self._fails_at_worst()
        return let_through(fields, hides_a_loss=hides_a_loss, collapse=self._possible_collapse())

    def _chance_of_an_answer(self) -> float:
        # The default budget completes a run, whose mean is then known.
        if self.budget is None or self._over == "run":
            return 1.0
        fewest = _SCORES_TO_LET_THROUGH if self._blocks_only_losses else _SCORES_TO_FORECAST
        if len(self._steps) < fewest:
            return 1.0
        if self._blocks_only_losses and (
            self._decision.may_hide_a_loss or self._possible_collapse()
        ):
            return 1.0  # To stop would let the app through.
        calls_a_score = max(self._paid_applied / max(len(self._steps), 1), 1)
        draws = (self.budget - self._paid_applied) / calls_a_score
        return self._decision.chance_of_a_verdict(draws)

    def _independent_scores(self) -> int | None:
        """Count those that a verdict can rest on. None if a whole run would make the mean exact."""
        if self._over == "run":
            return None
        draws = (self.most_draws() or 0) // self.step_cost
        if self._over == "reruns":
            return draws
        return min(draws, self._population.worth(self.pool.weights))

    def _interval_fields(self) -> dict[str, Any]:
        worth = self._population.worth(self.pool.weights)
        is_thinned = self._over == "population" and worth < len(self.pool)
        return super()._interval_fields() | {"_is_thinned": is_thinned}

    def _averages(self, scores: Floats | None = None) -> TaskAverages:
        """Average the settled scores by task, or other `scores` of the same draws."""
        scores = np.array(self._scores) if scores is None else scores
        clusters = None if self._cluster is None else self._population.units
        return task_averages(self.pool, self._taken, scores, clusters, of_run=self._over == "run")

    def settings(self) -> dict[str, Any]:
        return super().settings() | {
            "guards": self._guarded and list(map(str, self._guarded.guards)),
            "block_on": "regression" if self._blocks_only_losses else None,
        }

    # Guards: limits on the model's other metrics.

    @property
    def _is_mostly_unmeasured(self) -> bool:
        """Whether most scores, or a guard's values, are missing. Few items could not prove it."""
        return (
            self._watch.has_a_failing_role
            or bool(np.isnan(self._scores).sum() > len(self._scores) / 2)
            or (self._guarded is not None and self._guarded.mostly_lack_a_metric)
        )

    def _warn_of_tight_guards(self) -> None:
        if self._guarded and not self._blocks_only_losses and (units := self._independent_scores()):
            again = self._over == "reruns"
            for guard in self._guarded.guards:
                warn_if_out_of_reach(guard, units, 1 - self._confidence, can_ask_again=again)

    def _guard_with(self, texts: Sequence[str] | None) -> list[float]:
        """Read the guards, and return their limits on the unit scale."""
        guards = parse_guards(texts)
        if guards and self._known and self._over != "reruns":
            raise InputError(
                "Known scores come without their metrics, so those items could not count for a "
                "guard. Give that run as --history, or give --over reruns (over=)."
            )
        self._guarded = GuardedCalls(guards) if guards else None
        return [guard.pivot for guard in guards]

    def _guard_values(self, item: Item, outcome: Outcome) -> list[ScoreRange]:
        """Read only the attempts that are always made, since the others depend on the scores."""
        assert self._guarded is not None
        repeats = self.attempts.repeats
        always = repeats.of(item).fewest_attempts(self.scale) if repeats else None
        return self._guarded.read(outcome, always)

    def _guard_fields(self, fields: Mapping[str, Any], found: Sequence[Finding]) -> dict[str, Any]:
        if self._guarded is None:
            return {}
        warnings = (*fields["warnings"], *self._guarded.warnings())
        own: dict[str, Any] = {"guards": self._guarded.rows(found), "warnings": warnings}
        # A run that is too short to stop for a mistyped name must not be let through either.
        is_over = fields["stop_reason"] not in ("running", "decided")
        if is_over and self._guarded.lack_a_metric(after=1):
            own["stop_reason"] = "failures"
        return own

    def checked(self, draw: Draw, value: object) -> Outcome:
        outcome = super().checked(draw, value)
        if self._guarded and draw.role == MODEL:
            self._guarded.check(outcome, f"The model on {self.label(draw.item)!r}")
        return outcome

    def _apply(self, draw: Draw, outcome: Outcome, score: float | None) -> None:
        if self._guarded and draw.role == MODEL:
            self._means.guards.note(self._position(draw), self._guard_values(draw.item, outcome))
        super()._apply(draw, outcome, score)

    def _review(self) -> bool:
        if super()._review():
            return True
        if lacks_a_metric := self._guarded is not None and self._guarded.lack_a_metric():
            self._finish("failures")
        return lacks_a_metric

    # Rounds: a test that looks only where each ends.

    def _test_in_rounds(self, test: PastPivot, rounds: int) -> PastPivot:
        """Aim the bets at the rounds' ends, if it is known how many signals each will bring."""
        weights = self.pool.weights
        is_thinned = self._cluster is not None or not np.allclose(weights, weights[0], atol=0)
        if self._over == "population" and is_thinned:
            return test
        assert self.draw_budget is not None
        is_last_exact = self._is_exact_at(self.draw_budget // self.step_cost)
        return replace(test, rounds=rounds - is_last_exact, round_ends=self._tested_ends)

    def _tested_ends(self) -> list[int]:
        """Return the scores after which this round and the later ones end in a test."""
        assert self.rounds is not None
        ends = (end // self.step_cost for end in self.rounds.ends)
        return [end for end in ends if not self._is_exact_at(end)]

    def _is_exact_at(self, scores: int) -> bool:
        """Say whether so many scores complete a run, whose mean then needs no bet."""
        return self._over == "run" and scores >= len(self.pool) - len(self._known)

    def _round_ends(self, left: int) -> list[int]:
        mean, last, cost = self._means.overall, self.most_draws(), self.step_cost
        if not (isinstance(mean.goal, PastPivot) and mean.goal.rounds and last):
            return super()._round_ends(left)
        tests = left - self._is_exact_at(last // cost)
        parts = [m for m, limit in self._decision.parts if limit.standing(m) == "undecided"]

        def undecided(ends: Floats) -> Floats:
            chances = [chances_undecided(part, ends, tests=tests) for part in parts or [mean]]
            return np.asarray(np.max(chances, axis=0))

        ends = ends_for_a_verdict(left, mean.observed, last // cost, undecided)
        return [cost * end for end in ends]
