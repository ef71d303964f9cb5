"""What the procedures that draw from a fixed list of items share."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Protocol, Unpack, runtime_checkable

import numpy as np

from stopwise.data.arrays import Floats
from stopwise.data.embedder import Embedder, Embeddings, Rows
from stopwise.data.errors import InputError, check_count, check_options, warn
from stopwise.data.fingerprint import fingerprint
from stopwise.data.history import Examples
from stopwise.data.items import ATTACHMENTS, PROMPTS, Item, Items, item_label
from stopwise.data.options import Folder, PoolOptions, SequenceOptions
from stopwise.data.outcome import Outcome
from stopwise.data.pool import Pool, task_index
from stopwise.data.repeats import Repeats
from stopwise.data.results import Results
from stopwise.data.written import check_for_a_mean
from stopwise.methods.metric_table import ObservedMetric
from stopwise.methods.procedure import Draw, Procedure, R_co, Rng
from stopwise.methods.result import Observation
from stopwise.methods.topics import Topics, find_topics
from stopwise.stats.beliefs.prior import Prior, fit_prior
from stopwise.stats.beliefs.text import Tuned, raw_features, tune, with_text

# The scores of an earlier run of the same scorer, which need not be paid for again.


@runtime_checkable
class Known(Protocol):
    """A result that lists what its model scored."""

    @property
    def observed(self) -> Sequence[Observation]: ...
    @property
    def fingerprints(self) -> Mapping[str, str]: ...


def known_scores(known: Known, pool: Pool) -> dict[int, Observation]:
    """Return each item's first outcome by position.

    A failed call stays failed, since asking again could select on the answer.
    """
    if not isinstance(known, Known):
        raise InputError(
            "known takes the result or the run folder of an earlier estimate, certify, gate or "
            "discover. Pass other scores as history."
        )
    # A result from before the files and prompts were digested is held to its rows alone.
    theirs, ours = known.fingerprints, pool.items.beyond_rows
    differ = any(theirs[name] != ours.get(name) for name in theirs.keys() & {ATTACHMENTS, PROMPTS})
    if differ or theirs.get("items") != pool.items.fingerprint:
        raise InputError(
            f"The known run was made on other items than {pool.items.source}, or with other "
            "files or prompts for them. Use the same ones, or pass that run as history."
        )
    first: dict[int, Observation] = {}
    for seen in known.observed:
        if seen.score is not None:
            pool.scale.check(seen.score, f"The known run, {item_label(seen.task, seen.item)!r}")
        first.setdefault(pool.positions[seen.task, seen.item], seen)
    return first


# What the wording of a pool's items says about their scores, computed once and reused.

# Beside a unit vector, this lets length count for as much as a few strong words.
_SURFACE_WEIGHT = 0.3
_SAMPLE = 4000


@dataclass(frozen=True)
class Wording:
    """Items seen through an embedder. Two are equal if their `digests` and `sample` are.

    Topics and features are fitted to at most `sample` items, and applied to as many at a time.
    """

    digests: tuple[str, str]
    sample: int
    items: Items = field(compare=False)
    embedder: Embedder = field(compare=False)
    _topics: dict[int | str | None, Topics] = field(default_factory=dict, compare=False)

    @cached_property
    def vectors(self) -> Rows:
        """A row for each item; zeros for the odd item without text."""
        return Rows(self.items, self._embed, self.sample)

    @cached_property
    def raw(self) -> Floats:
        return raw_features(self.vectors)

    def tuned(self, examples: Examples | None) -> Tuned | None:
        if examples is None:
            return None
        past = examples.items
        return examples.history.fitted(
            ("tuned", self.digests),
            lambda: tune(
                np.hstack([self.embedder.embed_items(past), self._surface(past)]),
                examples.history.scores,
                task_index(past),
                self._times,
                task_index(self.items),
            ),
        )

    def topics(self, topics: int | str | None) -> Topics:
        if not isinstance(topics, str | None):
            topics = check_count("topics", topics)  # Before it serves as a key.
        if topics not in self._topics:
            self._topics[topics] = find_topics(self.items, self.vectors, topics)
        return self._topics[topics]

    def _embed(self, items: Sequence[Item]) -> Embeddings:
        if self.embedder.reads_text:
            return self.embedder.embed([item.text or "" for item in items])
        return self.embedder.embed_items(items)

    def _surface(self, items: Items) -> Embeddings:
        """Return length and count of digits, which unit vectors hide and which transfer best."""
        if not self.embedder.reads_text:
            return np.zeros((len(items), 0), np.float32)
        texts = (item.text or "" for item in items)
        surface = [(math.log1p(len(t)), math.log1p(sum(map(str.isdigit, t)))) for t in texts]
        return np.asarray(_SURFACE_WEIGHT * np.array(surface, dtype=np.float32))

    def _times(self, weights: Floats) -> Floats:
        surface = self._surface(self.items)
        on_vectors, on_surface = np.split(weights, [len(weights) - surface.shape[1]])
        return np.asarray(self.vectors @ on_vectors + surface @ on_surface)


def wording_of(pool: Pool, *, whole: bool = False) -> Wording | None:
    """Return the wording of the pool's items, or None if they cannot be embedded.

    With `whole` it is fitted to every item, which takes ten times the memory in a large pool.
    """
    if pool.embedder is None:
        return None
    digests = pool.items.fingerprint, pool.embedder.fingerprint
    sample = len(pool) if whole else min(len(pool), _SAMPLE)
    return _first_equal(Wording(digests, sample, pool.items, pool.embedder))


def topics_of(pool: Pool, topics: int | str | None) -> Topics:
    wording = wording_of(pool)
    return find_topics(pool.items, None, topics) if wording is None else wording.topics(topics)


@lru_cache(maxsize=2)
def _first_equal(wording: Wording) -> Wording:
    """Hand later runs on the same items the vectors and topics of the first."""
    return wording


_LEAST_GAP = 0.05


class ProcedureOptions(PoolOptions, SequenceOptions, total=False):
    """The options of every procedure over a list of items. A one-call verb sees to these three.

    Attributes
    ----------
    repeats
        How each draw's outcome is made from several attempts, every one of which is a call.
    lag_widens
        Whether more than `lag` draws may be open while the stop is far.
    run
        The folder of a journal. The public class, in `stopwise.api.ask_tell`, takes it off.
    """

    repeats: Repeats | None
    lag_widens: bool
    run: Folder | None


class PooledProcedure(Procedure[R_co]):
    """A procedure whose draws are items of a `Pool`.

    All that a draw means must be in its item and its notes, and `_propose` must change no state
    and use only keyed random numbers: a resumed run takes its draws from the journal.
    """

    _takes_a_mean = True
    """Whether the result is a score over the items, which written questions would bias."""
    _learns_from_text = False
    """Whether embedding the items pays even when there is no history and nobody asked for it."""
    _fits_all_text = False
    """Whether topics and text features are fitted to every item, and not to a sample."""

    def __init__(
        self,
        items: Sequence[Item],
        *,
        history: Results | None,
        budget: int | None,
        confidence: float,
        rng: Rng,
        known: Known | None = None,
        keep: Callable[[Item], bool] | None = None,
        lag: int = 1,
        lag_widens: bool = False,
        rounds: int | None = None,
        repeats: Repeats | None = None,
        failure_score: float | None = None,
        run: Folder | None = None,
        **pool_options: Unpack[PoolOptions],
    ) -> None:
        assert run is None, "only the public classes keep a journal"
        check_options(self.verb, pool_options, PoolOptions)
        self._pool = Pool(items, history=history, keep=keep, **pool_options)
        for caution in check_for_a_mean(self.pool.items) if self._takes_a_mean else ():
            warn(caution)
        super().__init__(
            budget=budget,
            confidence=confidence,
            rng=rng,
            scale=self.pool.scale,
            lag=lag,
            lag_widens=lag_widens,
            rounds=rounds,
            repeats=repeats,
            failure_score=failure_score,
        )
        earlier = {} if known is None else known_scores(known, self.pool)
        self._observed: list[Observation] = list(earlier.values())
        self._known_digest = fingerprint(list(map(asdict, self._observed))) if earlier else None
        self._known: dict[int, float | None] = {}
        """Unit scores of an earlier run by position; None where the call failed."""
        for position, seen in earlier.items():
            score = self._failure_score if seen.score is None else seen.score
            self._known[position] = None if score is None else self.scale.to_unit(score)

    @property
    def pool(self) -> Pool:
        return self._pool

    @cached_property
    def _draw_seed(self) -> int:
        """The seed of draws that earlier results guide.

        Those may come from a run with the same seed, whose items this run would then draw again.
        Hashing them into the seed makes the draws independent of the forecast.
        """
        guides = self.pool.fingerprints.get("history"), self._known_digest
        return int(fingerprint(self.seed, guides), 16) if any(guides) else self.seed

    @cached_property
    def _prior(self) -> Prior:
        """The belief about the model before any call, fitted once for each history."""
        pool, history = self.pool, self.pool.history
        if history is None:
            prior = fit_prior(None, pool.tasks)
        else:
            prior = history.fitted("prior", lambda: fit_prior(history.scores, pool.tasks))
        if (wording := self._wording) is None:
            return prior
        tuned = wording.tuned(pool.examples)
        return with_text(prior, wording.raw, tuned, ~pool.covered)

    @cached_property
    def _wording(self) -> Wording | None:
        """The items' wording, if the prior draws on it: where the history leaves a real gap."""
        pool = self.pool
        if pool.results is None and pool.chosen_embedder is None and not self._learns_from_text:
            return None
        lacks_a_task = not np.bincount(pool.tasks, pool.covered).all()
        gap = lacks_a_task or pool.weights[~pool.covered].sum() >= _LEAST_GAP
        return wording_of(pool, whole=self._fits_all_text) if gap else None

    def _position(self, draw: Draw) -> int:
        return self.pool.positions[draw.item.task, draw.item.id]

    def _keep_observation(self, draw: Draw, outcome: Outcome) -> None:
        """Keep an outcome for the result's `observed`, which a later run can take as `known`."""
        self._observed.append(
            Observation(
                task=draw.item.task, item=draw.item.id, score=outcome.score, failure=outcome.failure
            )
        )

    def fingerprints(self) -> dict[str, str]:
        digests = self.pool.fingerprints
        if self._known_digest:
            digests["known"] = self._known_digest
        if self._wording is not None:
            digests["embedder"] = self._wording.embedder.fingerprint
            if self.pool.examples is not None:
                digests["history's questions"] = self.pool.examples.fingerprint
        return digests

    def _common_fields(self) -> dict[str, Any]:
        fields = super()._common_fields()
        digests = fields["fingerprints"] | self.pool.items.beyond_rows
        return fields | self._full_run(len(self.pool)) | {"fingerprints": digests}

    def _observed_metrics(self) -> tuple[ObservedMetric, ...]:
        # A search favours failures on purpose, and its calls stand for no others.
        pool = self.pool if self._takes_a_mean else None
        return self.tally.metrics.observed(pool, self._recorded_outcomes())

    def _recorded_outcomes(self) -> Mapping[str, Mapping[Item, Outcome]]:
        """Return the outcomes of the roles that get no draws, since they were recorded."""
        return {}

    def _full_run(self, draws: int | None, *, roles: int = 1) -> dict[str, Any]:
        """Fill the fields on a full run, which makes so many `draws` for each of `roles`."""
        is_priced = draws and not self.tally.usage["cost"].before_prices
        cost = self.tally.costs.of_full_run(self.pool, roles) if is_priced else None
        each = (draws or 0) / len(self.pool)  # Several, if each item is asked in several wordings.
        return {
            "full_run": draws and roles * draws,
            "full_run_cost": cost and round(each * cost.amount, 9),
            "full_run_cost_is_exact": cost is not None and cost.is_exact and each == 1,
        }

    def _draws_from(self, records: Sequence[Mapping[str, Any]]) -> Sequence[Draw]:
        pool = self.pool
        positions = (pool.positions[r["item"]["task"], r["item"]["id"]] for r in records)
        return [
            Draw(pool.items[at], role=record["role"], notes=record["notes"])
            for at, record in zip(positions, records, strict=True)
        ]
