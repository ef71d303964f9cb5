"""The ask/tell form of `generate`."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack, get_args

import numpy as np

from stopwise.data.errors import InputError, check_between, check_choice, check_count
from stopwise.data.items import Item
from stopwise.data.outcome import Outcome, as_outcome
from stopwise.data.results import Results
from stopwise.methods.discover.result import FailureThreshold
from stopwise.methods.discover.rules import Novelty, best_of
from stopwise.methods.generate.guide import PARAMETERS, Guide
from stopwise.methods.generate.result import REJECTIONS, GenerateResult, Status
from stopwise.methods.generate.workshop import DraftQuestion, Workshop, excerpt, writing_prompt
from stopwise.methods.pooled import Known, PooledProcedure, ProcedureOptions, Wording, wording_of
from stopwise.methods.procedure import Draw, Rng
from stopwise.methods.result import StopReason
from stopwise.methods.summary import counted
from stopwise.stats.beliefs.text import with_text

Method = Literal["default", "unguided"]
WRITER, CHECKER, SOLVER, TARGET = "writer", "checker", "solver", "target"


class Generate(PooledProcedure[GenerateResult]):
    """Have new questions written, verified and scored, in a loop of your own.

    The options are those of `stopwise.generate`, except that `checker` only says whether there
    is one, and that `vet` may refuse a written item, free of charge, by raising `InputError`.
    What to tell depends on the draw's role:

    ``model``, ``target``
        The model's score on one of the given items, or on a written one.
    ``writer``
        The writer's reply to ``draw.item.text``.
    ``solver``, ``checker``
        Whether a fresh solution of ``draw.item.text``, or your check, agrees with its answer.

    Examples
    --------
    >>> import stopwise as sw
    >>> run = sw.Generate([sw.Item("1", text="1 + 1?", answer="2")], budget=4, warm_up=0, rng=0)
    >>> replies = {"writer": "Question: 17 * 3?\\nAnswer: 51", "solver": True, "target": 0.0}
    >>> while draw := run.ask():
    ...     run.tell(draw, replies[draw.role])
    >>> [failure.item.text for failure in run.result().failures]
    ['17 * 3?']
    """

    verb = "generate"
    _takes_a_mean = False
    _learns_from_text = True
    _fits_all_text = True  # A stored run replays only on the topics that it was made with.
    _is_repeatable = False
    _unpaid_roles = frozenset({CHECKER})
    # A verdict is not on the user's scale, so like text it must escape the check of the range.
    _text_roles = frozenset({WRITER, CHECKER, SOLVER})

    def __init__(
        self,
        items: Sequence[Item],
        *,
        history: Results | None = None,
        budget: int = 400,
        solutions: int = 2,
        checker: bool = False,
        threshold: float | None = None,
        topics: int | str | None = None,
        warm_up: int | None = None,
        instructions: str | None = None,
        max_similarity: float = 0.9,
        method: Method = "default",
        vet: Callable[[Item], object] | None = None,
        known: Known | None = None,
        confidence: float = 0.95,
        rng: Rng = None,
        **options: Unpack[ProcedureOptions],
    ) -> None:
        check_choice("method", method, get_args(Method))
        solutions = check_count("solutions", solutions, least=0 if checker else 1)
        self._steps = (WRITER, *[CHECKER] * bool(checker), *[SOLVER] * solutions, TARGET)
        self._question_cost = solutions + 2
        if warm_up is None:
            skipped = known is not None or method == "unguided"
            warm_up = 0 if skipped else int(PARAMETERS.warm_up * check_count("budget", budget))
        super().__init__(
            items, history=history, budget=budget, confidence=confidence, rng=rng, known=known,
            **options,
        )  # fmt: skip
        unseen = len(self.pool) - len(self._known)
        self._warm_up_left = min(check_count("warm_up", warm_up, least=0), unseen)
        if budget < (least := self._warm_up_left + self._question_cost):
            raise InputError(
                f"budget is {budget}, and a warm-up of {self._warm_up_left} calls with one "
                f"question takes {least}. Raise the budget, or lower the warm-up."
            )
        if not isinstance(instructions, str | None):
            raise InputError(f"instructions is {instructions!r:.60}; give text.")
        self._threshold = FailureThreshold.declared(threshold, self.scale)
        self._method, self._instructions = method, instructions
        self._options = {
            "topics": topics,
            "warm_up": self._warm_up_left,
            "max_similarity": check_between("max_similarity", max_similarity, 0, 1, ends=True),
        }

        self._text = text = self._readable_wording()
        self._topics = text.topics(topics)
        prior = with_text(self._prior, text.raw, None, np.full(len(text.raw), not self._wording))
        self._guide = Guide(prior, self.pool.items, self._topics, self._threshold.unit)
        self._workshop = Workshop(text, self._topics, max_similarity, vet)
        self._novelty = Novelty(self._topics, None)
        self._tie_breaker = self._rng.permutation(len(self.pool))
        self._unasked_items = np.ones(len(self.pool), dtype=bool)
        self._ready: deque[DraftQuestion] = deque()
        self._awaited: dict[int, DraftQuestion] = {}
        self._found: list[int] = []
        self._failures = self._rejected_in_a_row = 0
        for position, score in self._known.items():
            self._unasked_items[position] = False
            self._learn_of_pool(position, score)

    def _readable_wording(self) -> Wording:
        wording = wording_of(self.pool, whole=self._fits_all_text)
        if wording is None:
            raise InputError(
                f"{self.pool.items.source}: the writer needs examples. Add a text column."
            )
        if not wording.embedder.reads_text:
            wording.embedder.embed([""])  # This raises the embedder's own account of why not.
        return wording

    def result(self) -> GenerateResult:
        """Return the verified failures, and the fate of every question so far."""
        return GenerateResult(
            **self._common_fields(),
            **self._workshop.result_fields(),
            method=self._method,
            threshold=self._threshold.value,
            found=tuple(self._found),
            solutions=self._steps.count(SOLVER),
            checked=CHECKER in self._steps,
            observed=tuple(self._observed),
            warnings=self._warnings(),
        )

    # Asking.

    def _propose(self) -> Sequence[Draw]:
        if self._warm_up_left:
            return [self._pool_draw()]
        if self._ready:
            return [Draw(self._ready[0].item, role=self._ready[0].steps[0])]
        if any(draw.role == "model" for draw in self._open):
            return []
        # A question is begun only if it, and every other that is under way, can be finished.
        promised = sum(step != CHECKER for q in self._awaited.values() for step in q.steps)
        return [self._request()] if self._remaining >= promised + self._question_cost else []

    def _pool_draw(self) -> Draw:
        awaited = [self._position(draw) for draw in self._open]
        # Some spread over topics keeps the first failure found from hiding other weaknesses.
        worth = self._guide.belief.chances() * np.sqrt(self._novelty.of_items(awaited))
        return Draw(self.pool.items[best_of(worth, self._unasked_items, self._tie_breaker)])

    def _request(self) -> Draw:
        if self._method == "unguided":
            topic, name, examples = None, None, self._guide.any_examples(self._rng)
        else:
            topic = self._guide.choose_topic(self._rng)
            name, examples = self._topics.names[topic], self._guide.choose_anchors(topic, self._rng)
        prompt = writing_prompt(examples, name, self._instructions)
        request = Item(f"request-{len(self._workshop.questions) + 1}", text=prompt)
        return Draw(request, role=WRITER, notes={"topic": topic})

    def _draws_from(self, records: Sequence[Mapping[str, Any]]) -> Sequence[Draw]:
        (record,) = records
        if record["role"] == "model":
            return super()._draws_from(records)
        if record["role"] == WRITER:
            # Making the request again uses up the random numbers that it took.
            request = replace(self._request().item, text=record["item"]["text"])
            return [Draw(request, role=WRITER, notes=record["notes"])]
        return self._propose() if self._ready else ()

    @classmethod
    def is_scored(cls, role: str) -> bool:
        return role == "model"

    def _on_draw(self, draw: Draw) -> None:
        if draw.role == "model":
            self._warm_up_left -= 1
            self._unasked_items[self._position(draw)] = False
            return
        if draw.role == WRITER:
            question = DraftQuestion(draw.notes["topic"], deque(self._steps))
            self._workshop.questions.append(question)
        else:
            question = self._ready.popleft()
        question.steps.popleft()
        self._awaited[draw.number] = question

    # Learning.

    def checked(self, draw: Draw, value: object) -> Outcome:
        if draw.role in (CHECKER, SOLVER):
            if isinstance(value, str):
                raise InputError(f"The {draw.role} said {value!r:.60}. Give True or False.")
            verdict = as_outcome(value)
            value = replace(verdict, response=verdict.response or "")
        return super().checked(draw, value)

    def _apply(self, draw: Draw, outcome: Outcome, score: float | None) -> None:
        if draw.role == "model":
            self._keep_observation(draw, outcome)
            self._learn_of_pool(self._position(draw), score)
            return
        question = self._awaited.pop(draw.number)
        if draw.role == WRITER:
            status = self._workshop.read(question, outcome)
        elif draw.role == TARGET:
            status = self._learn_of_written(question, outcome, score)
        else:
            status = _objection(question, outcome)
        if status is None:
            self._ready.append(question)
        else:
            self._settle(question, status)

    def _learn_of_pool(self, position: int, score: float | None) -> None:
        if score is not None:
            self._guide.observe(position, score)
            if score < self._threshold.unit:
                self._novelty.found(position)

    def _learn_of_written(
        self, question: DraftQuestion, outcome: Outcome, score: float | None
    ) -> Status:
        failed = score is not None and score < self._threshold.unit
        self._failures += failed
        self._found.append(self._failures)
        if score is None:
            return "unscored"
        question.score = self.scale.from_unit(score) if outcome.score is None else outcome.score
        question.response = outcome.response
        assert question.topic is not None
        self._guide.observe_written(question.item, question.topic, question.neighbours, score)
        return "failure" if failed else "pass"

    def _settle(self, question: DraftQuestion, status: Status) -> None:
        question.status = status
        if question.asked_topic is not None:
            self._guide.reward(question.asked_topic, found_a_failure=status == "failure")
        self._rejected_in_a_row = self._rejected_in_a_row + 1 if status in REJECTIONS else 0
        # Like failing calls, useless writing pauses the run, and a resumed run tries as long again.
        if (
            self._rejected_in_a_row
            and self._rejected_in_a_row % PARAMETERS.most_rejected_in_a_row == 0
        ):
            self._watch.tripped = True

    # Telling where the run stands.

    @property
    def stop_reason(self) -> StopReason:
        reason = super().stop_reason
        # Writing never runs out: what is left of the budget is too little for another question.
        return "budget" if reason == "exhausted" else reason

    def _common_fields(self) -> dict[str, Any]:
        return super()._common_fields() | self._full_run(None)

    def _warnings(self) -> tuple[str, ...]:
        statuses = [question.status for question in self._workshop.questions]
        rejected = [status for status in statuses if status in REJECTIONS]
        if len(rejected) <= 0.8 * len(statuses):
            return ()
        commonest = max(REJECTIONS, key=rejected.count)
        remedy = "Try a stronger writer, longer replies for it and the solver, or instructions"
        if commonest in ("no reply", "unverified"):
            remedy = "The table of failed calls gives the cause"
        return (
            f"{len(rejected):,} of {counted(len(statuses), 'question')} were rejected, most often "
            f"because {REJECTIONS[commonest]}. {remedy}.",
        )

    def settings(self) -> dict[str, Any]:
        return super().settings() | {
            **self._options,
            "method": self._method,
            "threshold": self._threshold.value,
            "solutions": self._steps.count(SOLVER),
            "checker": CHECKER in self._steps,
            "instructions": self._instructions,
        }

    def fingerprints(self) -> dict[str, str]:
        return super().fingerprints() | {"embedder": self._text.embedder.fingerprint}

    def status(self) -> str:
        return f"{len(self._workshop.questions):,} written, {counted(self._failures, 'failure')}"


def _objection(question: DraftQuestion, verdict: Outcome) -> Status | None:
    """Return why a solver's or a checker's verdict rejects the question, if it does."""
    if verdict.score is not None and verdict.score > 0.5:
        return None
    question.detail = excerpt(verdict.message or verdict.response) or None
    return "unverified" if verdict.score is None else "disputed"
