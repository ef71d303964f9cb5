"""The ask/tell form of a race: it carries draws and scores between the callers and the field."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Literal, Unpack

import numpy as np

from stopwise.data.errors import (
    InputError,
    check_between,
    check_choice,
    check_count,
    listed,
)
from stopwise.data.items import Item
from stopwise.data.options import Over
from stopwise.data.outcome import UNKNOWN, Outcome
from stopwise.data.population import stand_for
from stopwise.data.results import Results
from stopwise.methods.compare.pair import Recorded, RecordedSides
from stopwise.methods.pooled import PooledProcedure, ProcedureOptions
from stopwise.methods.procedure import Draw, Rng
from stopwise.methods.result import StopReason
from stopwise.methods.rounds import whole_and_rising
from stopwise.methods.select.cheapest import Bills, Cheapest
from stopwise.methods.select.checks import check_costs, check_names, check_reference, check_top
from stopwise.methods.select.order import PARAMETERS, Field, Order, Turn
from stopwise.methods.select.prospects import chance_of_a_choice, outlook_of, rounded_up
from stopwise.methods.select.race import Best, Duel, Race, Stakes, Terms
from stopwise.methods.select.reference import AgainstReference, Budget
from stopwise.methods.select.result import Candidate, SelectResult, estimated_means, gap_path
from stopwise.methods.select.round_plan import RoundPlan
from stopwise.stats.certified.designs import Design, Frame, Randomness, Steering
from stopwise.stats.certified.sampling import sampling_for
from stopwise.stats.independent import lower_end
from stopwise.stats.wager import WagerParameters

_USUAL_TOLERANCE = 0.02


class Select(PooledProcedure[SelectResult]):
    """The ask/tell form of `stopwise.select`, which describes the options.

    `candidates` are names, and a draw's role is the name of the one that should answer. `recorded`
    maps a name to its scores in item order, None where it was not asked, and that candidate gets
    no draws. `free` names those whose calls are known to cost nothing.
    """

    verb = "select"
    spends_savings = True
    _may_be_futile = True

    def __init__(
        self,
        items: Sequence[Item],
        candidates: Iterable[str],
        *,
        history: Results | None = None,
        within: float | None = None,
        top: int = 1,
        cheapest: bool = False,
        reference: str | None = None,
        costs: Mapping[str, float] | None = None,
        free: Collection[str] = (),
        budget: int | None = None,
        rounds: int | None = None,
        over: Over | None = None,
        cluster: str | None = None,
        recorded: Recorded | None = None,
        confidence: float = 0.95,
        rng: Rng = None,
        **options: Unpack[ProcedureOptions],
    ) -> None:
        self._names = names = check_names(candidates)
        self._numbers = {name: number for number, name in enumerate(names)}
        self._top = check_top(top, len(names), cheapest=cheapest)
        self._reference = check_reference(reference, names, cheapest=cheapest)
        self._recorded = RecordedSides(recorded or {}, items, names)
        self._costs = check_costs(costs, names, recorded or (), cheapest=cheapest)
        super().__init__(
            items, history=history, budget=budget, confidence=confidence, rng=rng, rounds=rounds,
            keep=self._recorded.cover if recorded else None, **options,
        )  # fmt: skip
        span = self.scale.span
        within = _USUAL_TOLERANCE * span if within is None else within
        self._within = check_between("within", within, 0, span, ends=True)
        scores = self._recorded.unit_scores(self.pool, self._failure_score)
        self._live = len(names) - len(scores)
        self.step_cost = min(max(self._live, 1), 2)
        if over is None:
            over = "reruns" if self._live else "run"
        # A recorded score is one sample, so drawing it again would take its noise for a gap.
        over = "population" if over == "reruns" and scores else over
        self._over, self._cluster, self._population = stand_for(self.pool, over, cluster)
        if self.draw_budget is not None:
            check_count(
                "budget, which is for all the candidates,", self.draw_budget, least=self._live
            )
        elif self._over == "reruns":
            self._default_budget(self._live * len(self.pool))
        order = Order(self._design, lambda: self._prior, self._is_guessing)
        self._field = Field(len(names), order, {self._numbers[n]: s for n, s in scores.items()})
        if self.rounds:
            self._field.turns_to_bet_on = 0
        self._planned: tuple[tuple[int, int, float], RoundPlan] | None = None
        terms = (self._field, self._within / span, 1 - self._confidence, self._recorded_lower_end)
        self._bills: Bills | None = None
        if cheapest and self._costs is None:
            for name in free:
                check_choice("a name in free", name, names)
            self._bills = Bills(self._field, {self._numbers[name] for name in free})
        costs_or_bills = self._bills or self._costs
        self._unbilled: list[tuple[int, float | None]] = []
        self._race: Race
        if not costs_or_bills:
            self._race = Best(*terms, top)
        elif reference is None:
            self._race = Cheapest(*terms, costs_or_bills)
        else:
            self._race = AgainstReference(
                *terms, costs_or_bills, self._numbers[reference], self._budget_now
            )
        self._decide()

    def result(self) -> SelectResult:
        field, race, names = self._field, self._race, self._names
        estimates = estimated_means(field, lambda: self._prior)
        scored = [sheet.scored > 0 for sheet in field.sheets]
        estimates = [e if has else -1 for e, has in zip(estimates, scored, strict=True)]
        chosen = race.choice(estimates)
        costs = race.costs if isinstance(race, Cheapest) else None
        ranked = sorted(
            range(len(names)),
            key=lambda at: (at not in chosen, costs[at] if costs else 0, -estimates[at]),
        )
        unit = -self.scale.span if self.scale.lower_is_better else self.scale.span
        statuses = race.statuses()
        anchor = chosen[0] if self._reference is None else self._numbers[self._reference]
        candidates = tuple(
            Candidate(
                name=names[at],
                status=statuses[at],
                estimate=self.scale.from_unit(estimates[at]) if scored[at] else None,
                calls=self.tally.calls_by_role[names[at]],
                recorded=at in field.recorded,
                cost=costs[at] if costs else None,
                path=tuple((n, round(unit * gap, 9) + 0) for n, gap in gap_path(field, at, anchor)),
            )
            for at in ranked
        )
        budget_needed, within_reach = self._what_would_help()
        fields = self._common_fields()
        fields |= self._full_run(len(self.pool), roles=self._live)
        return SelectResult(
            **fields,
            method="default",
            promise="certified" if self._live or self._over == "run" else "one look",
            verdict="selected" if race.decided else "undecided",
            chosen=tuple(names[at] for at in chosen),
            best_guess=not race.decided,
            in_race=tuple(c.name for c in candidates if c.status == "racing"),
            candidates=candidates,
            within=self._within,
            top=self._top,
            cheapest=isinstance(race, Cheapest),
            over=self._over,
            left_out=self._recorded.lacking,
            costs_observed=self._bills is not None,
            waits_on_costs=isinstance(race, Cheapest) and race.is_cleared and not race.decided,
            budget_needed=budget_needed,
            within_reach=within_reach,
            reference=self._reference,
            behind_at_most=self._most_behind(chosen),
            warnings=tuple(self._warnings()),
        )

    @property
    def calls_are_fixed(self) -> bool:
        return False

    @property
    def stop_reason(self) -> StopReason:
        reason = super().stop_reason
        if reason == "exhausted" and self._race.decided:  # Cheaper ones were left undecided.
            return "futility" if self.stops_if_futile else "budget"
        return reason

    def resumes(self) -> Literal["yes", "with a higher budget", "no"]:
        resumes = super().resumes()
        is_chosen = resumes == "yes" and self.done and self._race.decided
        return "with a higher budget" if is_chosen else resumes

    def _has_more_to_ask(self) -> bool:
        return bool(self._duels_left_open()) or super()._has_more_to_ask()

    def _duels_left_open(self) -> list[Duel]:
        """Return those of the cheaper candidates that a higher budget would take up again."""
        race = self._race
        return race.duels_left_open if isinstance(race, AgainstReference) and race.decided else []

    def _budget_now(self) -> Budget:
        return Budget(self.draw_budget or math.inf, is_default=self.stops_if_futile)

    def _on_extension(self) -> None:
        race = self._race
        if isinstance(race, AgainstReference) and not (self.finished or self._is_out_of_rounds):
            self._enter_bills()
            race.take_up_again()
            self._decide()

    def _chance_of_an_answer(self) -> float:
        race = self._race
        # A whole run makes the means exact, and a reference is always an answer.
        if self._over == "run" or self._reference is not None:
            return 1.0
        if isinstance(race, Cheapest) and (race.costs is None or race.is_cleared):
            return 1.0
        applied = self._paid_drawn - len(self._open)
        return chance_of_a_choice(race, (self.draw_budget or math.inf) - applied)

    def _most_behind(self, chosen: Sequence[int]) -> float | None:
        if self._race.decided:
            return None
        most = self._race.most_behind(chosen, 1 - self._confidence)
        return most * self.scale.span if self._race.within < most < 1 else None

    def _draws_in_the_items(self) -> int | None:
        return None if self._over == "reruns" else self._live * len(self.pool)

    def _what_would_help(self) -> tuple[int | None, float | None]:
        """Forecast a budget that would settle the race, and a tolerance that is in its reach."""
        if isinstance(self._race, Cheapest) and self._race.costs is None:
            return None, None
        calls, within = outlook_of(self._race)
        if isinstance(self._race, AgainstReference):
            calls = self._race.calls_to_go_on()
        budget = None
        if calls is not None and self.stop_reason in ("budget", "rounds", "futility"):
            budget = int(rounded_up((self._paid_drawn + calls + 1) * self.attempts.most))
        if budget and self.stop_reason == "futility":
            budget = max(budget, self.budget or 0)  # A budget can only be raised.
        return budget, within and rounded_up(within * self.scale.span)

    def _design(self, steering: Steering) -> Design:
        frame, alpha = Frame.of_scores(self.pool.weights), 1 - self._confidence
        seed = self.seed if self._over == "population" else self._draw_seed
        sampling = sampling_for(
            self._over, frame, self._population, alpha, Randomness(seed), steering=steering
        )
        return sampling.design

    @property
    def _has_small_budget(self) -> bool:
        each: float = PARAMETERS.small_budget
        if (
            self._over == "reruns"
        ):  # More draws than this would ask the informative items over again.
            each = min(each, PARAMETERS.small_share * len(self.pool))
        return self.draw_budget is not None and self.draw_budget <= each * self._live

    def _is_guessing(self) -> bool:
        if self.draw_budget is None or not self._has_small_budget:
            return False
        if self.rounds and self.rounds.asked > 1 and not self.applied:
            return False  # A whole round would go on items for the history's level, not theirs.
        # Not `_remaining`: a replay asks this once the turn's first call has been counted.
        drawn = self._field.drawn.sum() - len(self._field.recorded) * len(self._field.turns)
        return bool(self._race.calls_needed > self.draw_budget - drawn)

    def _calls_to_come(self) -> float:
        # A guess rests on where each of its few calls goes, so it cannot afford stale news.
        return 0.0 if self._has_small_budget else self._race.calls_needed

    def _recorded_outcomes(self) -> Mapping[str, Mapping[Item, Outcome]]:
        return self._recorded.outcomes

    def _recorded_lower_end(self, first: int, second: int, error_rate: float) -> float:
        ours, theirs = (self._field.recorded[candidate] for candidate in (first, second))
        least = np.nan_to_num(ours, nan=0) - np.nan_to_num(theirs, nan=1)
        if self._over == "run":
            return float(self.pool.weights @ least)
        means, weights = self._population.unit_means(self.pool.weights, (1 + least) / 2)
        return 2 * lower_end(means, weights, error_rate, self._population.unit_strata) - 1

    def _round_ends(self, left: int) -> list[int]:
        """Plan the next round. The later ones rest on its scores, so they share what is left."""
        end, last = self._paid_drawn + self._plan().calls, self.most_draws()
        assert last is not None
        if left <= 1:
            return [end]
        return whole_and_rising(np.linspace(end, last, left).tolist(), last)

    def _plan(self) -> RoundPlan:
        """Return the plan of the round that is forming, or else of the next one."""
        assert self.rounds is not None
        key = self.applied, max(self.rounds.left, 1), self._remaining
        if self._planned is None or not (
            self.rounds.is_forming(self.applied) or self._planned[0] == key
        ):
            self._planned = key, RoundPlan(self._race, *key[1:])
        return self._planned[1]

    def _propose(self) -> Sequence[Draw]:
        field = self._field
        if self._race.decided:
            return ()
        if (pair := (self._plan() if self.rounds else self._race).next_pair()) is None:
            return ()
        at = int(min(field.drawn[pair[0]], field.drawn[pair[1]]))
        is_new = at == len(field.turns)
        turn = field.order.propose(pair) if is_new else field.turns[at]
        asked = [
            candidate
            for candidate in dict.fromkeys(turn.pair if is_new else pair)
            if field.drawn[candidate] == at and candidate not in field.recorded
        ]
        notes: list[dict[str, Any]] = [{"turn": at} for _ in asked]
        notes[0] |= (turn.as_notes() if is_new else {}) | {"calls": len(asked)}
        item = self.pool.items[turn.position]
        return [
            Draw(item, role=self._names[candidate], notes=note)
            for candidate, note in zip(asked, notes, strict=True)
        ]

    def ends_proposal(self, record: Mapping[str, Any]) -> bool:
        return bool(record["notes"].get("calls", 1) == 1)

    def _on_draw(self, draw: Draw) -> None:
        if "pair" in draw.notes:
            self._field.open(Turn.from_notes(self._position(draw), draw.notes))
        self._field.drawn[self._numbers[draw.role]] += 1

    def _apply(self, draw: Draw, outcome: Outcome, score: float | None) -> None:
        race, candidate = self._race, self._numbers[draw.role]
        was_decided = race.decided
        self._field.enter(candidate, score)
        if self._bills:
            is_known = UNKNOWN["cost"] not in outcome.metrics
            cost = self.attempts.model_cost_in(outcome) if is_known else None
            self._unbilled.append((candidate, cost))
        # Calls that were in flight at the stop leave the choice as it is.
        if not was_decided:
            self._enter_bills()
            if not self.rounds:
                race.review()
            elif not self._open:
                has_calls = self._remaining >= self.step_cost or self._reference is not None
                race.close_round(is_last=self._is_out_of_rounds and has_calls)
        self._decide()

    def _enter_bills(self) -> None:
        while self._bills and self._unbilled:
            self._bills.enter(*self._unbilled.pop(0))

    def _decide(self) -> None:
        if not self._live:
            self._finish("complete")
        elif self._race.decided and not self._duels_left_open():
            self._finish("decided")

    def state(self) -> dict[str, Any]:
        race = self._race
        return {
            "design": self._field.order.design.name,
            "terms": asdict(race.terms),
            "wealth": [[*d.claim[:2], d.length, d.wealth] for d in race.duels if d.length],
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        """Keep the stored terms. With the turns and scores they give every duel's wealth again."""
        if state["design"] != self._field.order.design.name:
            raise InputError(
                f"This run drew its items in another way ({state['design']}), and cannot be "
                "resumed with these settings. Start a new run, with this one as history."
            )
        stored = state["terms"]
        ruling_out = stored["ruling_out"] and Stakes(**stored["ruling_out"])
        terms = Terms(Stakes(**stored["clearing"]), ruling_out, WagerParameters(**stored["bets"]))
        if terms != self._race.terms:
            self._race.adopt(terms)
            self._finished = None
            self._decide()

    def settings(self) -> dict[str, Any]:
        return super().settings() | {
            "candidates": self._names,
            "within": self._within,
            "top": self._top,
            "cheapest": isinstance(self._race, Cheapest),
            "reference": self._reference,
            "costs": self._costs,
            "over": self._over,
            "cluster": self._cluster,
        }

    def status(self) -> str:
        race = self._race
        if isinstance(race, Cheapest) and race.costs is None:
            return "measuring costs"
        leaders = listed([self._names[leader] for leader in race.leaders], most=3)
        if self._reference is not None:
            return f"trying {leaders} against {self._reference!r}"
        doing = "trying" if isinstance(race, Cheapest) else "leading:"
        return f"{doing} {leaders}, rivals left: {race.rivals_left}"

    def _warnings(self) -> list[str]:
        race, failed = self._race, self.failed
        notes = self._recorded.warnings(self.pool, self._failure_score)
        if failed and self._failure_score is not None:
            notes.append(f"{failed:,} of the calls failed. Each counts as {self._failure_score:g}.")
        elif failed:
            notes.append(
                f"{failed:,} of the calls failed. A choice is certified only if it holds for any "
                "score that they might have had, and the estimates leave them out. To count each "
                "as a fixed score, start a new run with --failure-score (failure_score=)."
            )
        if isinstance(race, Cheapest) and race.unpriced:
            notes.append(
                f"No call of {listed([self._names[at] for at in race.unpriced])} reported a cost, "
                "so the cheapest is not known. Start a new run with each candidate's cost, 0 for "
                "one that is free: --cost NAME=COST, or costs={NAME: COST}."
            )
        elif self._bills and (unknown := self._bills.unknown):
            notes.append(
                f"The cost of {unknown:,} calls is not known. Candidates are compared on the items "
                "where both costs are."
            )
        return notes
