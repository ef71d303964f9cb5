"""The ask/tell procedure of `ability`: a plan chooses the items, and this words them."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Unpack, get_args

import polars as pl

from stopwise.data.answers.reasoning import without_reasoning
from stopwise.data.errors import InputError, check_between, check_choice, check_count, check_switch
from stopwise.data.items import ORIGINAL, Item, Items
from stopwise.data.options import Over
from stopwise.data.outcome import Outcome
from stopwise.data.population import stand_for
from stopwise.data.results import Results, derived
from stopwise.methods.ability.laat import AdaptivePlan
from stopwise.methods.ability.one_look import FixedSample, OneLookPlan, visit_cost
from stopwise.methods.ability.phrasings import Phrasings, Recipe, Templates
from stopwise.methods.ability.plan import CertifiedPlan, Plan, Slot
from stopwise.methods.ability.result import AbilityResult, PhrasingScore
from stopwise.methods.pooled import PooledProcedure, ProcedureOptions
from stopwise.methods.procedure import Draw, Rng, seed_from
from stopwise.methods.result import StopReason
from stopwise.methods.sensitivity.findings import (
    fragile_items,
    fragile_templates,
    mean_sensitivity,
)
from stopwise.methods.subject import OneModel
from stopwise.stats.certified.designs import Randomness
from stopwise.stats.certified.goals import ToWidth
from stopwise.stats.certified.mean import CertifiedMean
from stopwise.stats.certified.sampling import sampling_for
from stopwise.stats.failure_watch import failure_warnings

AbilityMethod = Literal["default", "cba", "laat"]
AbilityOver = Literal["reruns", "population"]

PARAPHRASER = "paraphraser"

_SEVERAL = 3
_MOST_FRAGILE = 10


class _Job(NamedTuple):
    """What an open draw is for."""

    slot: Slot
    recipe: Recipe | None = None
    paraphrase: str | None = None


class Ability(PooledProcedure[AbilityResult]):
    """The ask/tell form of `stopwise.ability`, which describes the options.

    With ``paraphraser=True``, some draws have the role ``"paraphraser"``. Their item's text is a
    prompt; tell the text that a model replies.

    Examples
    --------
    >>> import stopwise as sw
    >>> items = [sw.Item(str(n), text=f"{n} + 1?") for n in range(500)]
    >>> run = sw.Ability(items, templates=["Q: {text}", "{text} Be brief."], budget=200, rng=0)
    >>> while (draw := run.ask()) is not None:
    ...     run.tell(draw, draw.item.text.startswith("Q"))
    >>> run.result().low <= 0.5 <= run.result().high
    True
    """

    verb = "ability"
    _unpaid_roles = _text_roles = frozenset({PARAPHRASER})

    def __init__(
        self,
        items: Sequence[Item],
        *,
        budget: int | None = None,
        width: float | None = None,
        templates: Templates | None = None,
        changes: Iterable[str] = (),
        paraphraser: bool = False,
        diagnostics: bool = False,
        per_item: int | None = None,
        over: Over = "reruns",
        cluster: str | None = None,
        method: AbilityMethod = "default",
        neyman: bool = False,
        history: Results | None = None,
        confidence: float = 0.95,
        rng: Rng = None,
        **options: Unpack[ProcedureOptions],
    ) -> None:
        diagnostics = check_switch("diagnostics", diagnostics)
        neyman = check_switch("neyman", neyman)
        _check_design(method, width, per_item, diagnostics=diagnostics, neyman=neyman)
        items = items if isinstance(items, Items) else Items(items)
        self._phrasings = Phrasings(items, templates, changes, paraphraser)
        questions, history = self._phrasings.questions, _over_phrasings(history)
        super().__init__(
            questions, history=history, budget=budget, confidence=confidence, rng=rng, **options
        )
        over, cluster, self._population = stand_for(self.pool, over, cluster)
        if method == "laat" and (diagnostics or over == "population"):
            raise InputError(
                "method 'laat' picks its items, so they give no diagnostics and stand for no "
                "population. Use the default method for those."
            )
        per_item = per_item or (_SEVERAL if diagnostics or method == "cba" else 1)
        self._design: dict[str, Any] = {
            "method": method, "over": over, "width": width, "per_item": per_item,
            "diagnostics": diagnostics, "neyman": neyman, PARAPHRASER: paraphraser,
            "cluster": cluster,
        }  # fmt: skip
        self._extendable = width is not None
        self._plan: Plan
        self._is_stored = False
        if width is not None:
            if full_run := self._phrasings.count(self.pool.items):  # Paraphrases have no end.
                self._default_budget(full_run)
            self._plan = self._certified_plan(width, over)
        elif method == "laat":
            self._plan = AdaptivePlan(self.pool, self.draw_budget, per_item, self._confidence)
        else:
            self._plan = OneLookPlan(self.pool, self._population.units, self._sample(), self._rng)
        self._originals = list(
            map(self._phrasings.original, self.pool.items if diagnostics else ())
        )
        self._jobs: dict[int, _Job] = {}
        self._paraphrased: deque[_Job] = deque()
        self._scores: list[PhrasingScore] = []

    def result(self) -> AbilityResult:
        fields = self._common_fields() | self._plan.fields()
        fields |= self._full_run(self._phrasings.count(self.pool.items))
        warnings = [*self._phrasings.warnings, *fields.pop("warnings", ())]
        warnings += failure_warnings(fields["failed"], self._failure_score)
        return AbilityResult(
            **fields,
            **{name: self._design[name] for name in ("method", "over", "width")},
            **(_fragility(self._scores) if self._design["diagnostics"] else {}),
            phrasings=self._phrasings.sources,
            scores=tuple(self._scores),
            warnings=tuple(warnings),
        )

    def _certified_plan(self, width: float, over: Over) -> CertifiedPlan:
        pool, alpha, seed = self.pool, 1 - self._confidence, seed_from(self._rng)
        is_guided = pool.history is not None and over != "population"
        randomness = Randomness(self._draw_seed if is_guided else seed)
        # One call never settles an item, even of fixed responses: it has other phrasings.
        over = "reruns" if over == "run" else over
        goal = ToWidth(check_between("width", width, 0, pool.scale.span) / pool.scale.span)
        model = OneModel(pool, lambda: self._prior, {})
        population, planned = self._population, goal.calls_planned(alpha)
        sampling = sampling_for(over, model.frame, population, alpha, randomness, planned=planned)
        if over == "population":
            goal.check_population(pool, population, sampling)
        plan = CertifiedPlan(
            pool, model, sampling, goal, budget=lambda: self.draw_budget, lag=self.lag
        )
        if self._failure_score is None:
            plan.watch.tolerable = goal.tolerable_failures(plan.mean)
        return plan

    def _sample(self) -> FixedSample:
        design = self._design
        calls = {"originals": design["diagnostics"], "neyman": design["neyman"]}
        budget = self._default_budget(len(self.pool) * visit_cost(design["per_item"], **calls))
        return FixedSample(
            budget=budget,
            per_item=design["per_item"],
            by_item=design["over"] == "population" or design["method"] == "cba",
            bootstrap=design["method"] == "cba",
            confidence=self._confidence,
            **calls,
        )

    def _follow(self, records: Iterable[Mapping[str, Any]]) -> None:
        opening = PARAPHRASER if self._design[PARAPHRASER] else "model"
        draws = [record for record in records if record["role"] == opening]
        self._is_stored = bool(draws)
        self._plan.follow(draws)

    def _on_extension(self) -> None:
        self._plan.resume()

    def _start(self) -> None:
        if not self._started and self._design["method"] == "laat":
            self.attempts.check_history(self.pool.history, is_stored=self._is_stored)
        super()._start()

    def _draws_from(self, records: Sequence[Mapping[str, Any]]) -> Sequence[Draw]:
        # The plan follows the journal's items, and the seed gives their wording again.
        return self._propose()

    def _propose(self) -> Sequence[Draw]:
        if self._paraphrased:
            job = self._paraphrased.popleft()
        elif (slot := self._plan.propose()) is None:
            return ()
        elif slot.original:
            job = _Job(slot)
        else:
            question = self.pool.items[slot.position]
            job = _Job(slot, self._phrasings.draw(question, self._rng, fresh=self._plan.fresh))
        self._jobs[self.drawn] = job
        slot, recipe, paraphrase = job
        if recipe is None:
            return [Draw(self._originals[slot.position])]
        if recipe.style is not None and paraphrase is None:
            return [Draw(recipe.request(), role=PARAPHRASER, notes=slot.notes)]
        return [Draw(recipe.item(paraphrase), notes=slot.notes)]

    def checked(self, draw: Draw, value: object) -> Outcome:
        outcome = super().checked(draw, value)
        if draw.role == PARAPHRASER and outcome.failure is None and not _paraphrase(outcome):
            return replace(outcome, score=None, failure="empty", message="the reply holds no text")
        return outcome

    def _apply(self, draw: Draw, outcome: Outcome, score: float | None) -> None:
        job, item = self._jobs.pop(draw.number), draw.item
        if draw.role != PARAPHRASER:
            self._scores.append(
                PhrasingScore(
                    task=item.task, item=item.id, variant=item.variant, score=outcome.score,
                    paraphrase=job.paraphrase,
                )
            )  # fmt: skip
        elif outcome.failure is None:
            self._paraphrased.append(job._replace(paraphrase=_paraphrase(outcome)))
            return
        # A failed paraphrase counts as a failed call. Skipping it would drop the very items
        # that are hard to reword.
        self._plan.apply(job.slot, score)

    @property
    def stop_reason(self) -> StopReason:
        reason = super().stop_reason
        return reason if reason in ("running", "failures") else self._plan.stop_reason()

    def settings(self) -> dict[str, Any]:
        return super().settings() | self._design

    def fingerprints(self) -> dict[str, str]:
        # Only a run with a width has a belief, which may rest on an embedder.
        inputs = super().fingerprints() if self._extendable else self.pool.fingerprints
        return inputs | {"phrasings": self._phrasings.fingerprint}

    def state(self) -> dict[str, Any]:
        return self._plan.state()

    def restore(self, state: Mapping[str, Any]) -> None:
        self._plan.restore(state)

    def certified_means(self) -> Sequence[CertifiedMean]:
        return [self._plan.mean] if isinstance(self._plan, CertifiedPlan) else []

    def status(self) -> str:
        return self._plan.status()


def _check_design(
    method: str,
    width: float | None,
    per_item: int | None,
    *,
    diagnostics: bool,
    neyman: bool,
) -> None:
    check_choice("method", method, get_args(AbilityMethod))
    if per_item is not None:
        check_count("per_item", per_item, least=2 if diagnostics or neyman else 1)
    if width is not None and (method != "default" or diagnostics or per_item not in (None, 1)):
        raise InputError(
            "A run with a width asks one phrasing at a time, by the default method. For "
            "diagnostics, per_item or another method, give a budget instead."
        )
    if neyman and method != "cba":
        raise InputError("Neyman allocation belongs to method 'cba'. Choose that method too.")


def _over_phrasings(history: Results | None) -> Results | None:
    """Drop the original wording's rows wherever a past model has rewordings of the item too."""
    if not isinstance(history, Results):
        return history

    def without_originals() -> Results:
        reworded = pl.col("variant").fill_null(ORIGINAL) != ORIGINAL
        if not history.table.select(reworded.any()).item():
            return history
        kept = history.table.filter(reworded | ~reworded.any().over("model", "task", "item"))
        return Results(kept, source=history.source)

    return derived(history, "over phrasings", without_originals)


def _paraphrase(outcome: Outcome) -> str:
    return without_reasoning(outcome.response or "").strip()


def _fragility(scores: Sequence[PhrasingScore]) -> dict[str, Any]:
    rows = pl.DataFrame(
        [("", s.task, s.item, s.variant, s.score) for s in scores if s.variant != ORIGINAL],
        schema={
            **dict.fromkeys(("model", "task", "item", "variant"), pl.String),
            "score": pl.Float64,
        },
        orient="row",
    )
    rows = rows.group_by(pl.exclude("score"), maintain_order=True).mean()
    return {
        "sensitivity": mean_sensitivity(rows),
        "fragile_items": fragile_items(rows, _MOST_FRAGILE),
        "fragile_templates": fragile_templates(rows, _MOST_FRAGILE),
    }
