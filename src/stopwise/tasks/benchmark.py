"""A space of question templates with its generator and grader."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Any

import numpy as np

from stopwise.data.errors import InputError, check_count, listed, warn
from stopwise.data.fingerprint import fingerprint
from stopwise.data.items import Item, Items
from stopwise.methods.procedure import Rng, seed_from
from stopwise.spaces import Config, Space

_BATCH = 256
_MOST_MISSES = 8 * _BATCH


class GenerationError(RuntimeError):
    """Another library's generator failed on one configuration and seed."""


@dataclass(frozen=True)
class Question:
    """A generated question. `fields` holds what its grader needs besides the answer."""

    task: str
    text: str
    answer: str | None
    fields: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Benchmark:
    """A generated benchmark. Get one with `stopwise.tasks.get`.

    Attributes
    ----------
    name
        The name that `get` and the command line know it by.
    space
        Its configurations, with their complexity.
    write
        What `generate` uses: a function from a configuration and a ``random.Random`` to a question.
    grade
        A function of an item and a response: 1 for a right answer, otherwise 0.
    """

    name: str
    space: Space
    write: Callable[[Config, Random], Question]
    grade: Callable[[Item, str], float]

    def __repr__(self) -> str:
        return f"<Benchmark {self.name}: {', '.join(self.space.parameters)}>"

    def generate(self, config: Config) -> Item:
        """Return the `Item` of a configuration. It depends only on that and on its seed.

        Parameters
        ----------
        config
            A configuration of `space`, as ``space.sample`` gives them.
        """
        if not isinstance(config, Config):
            raise InputError("Give a configuration with its seed: Config({...}, seed=N).")
        try:
            self.space.point_of(config)
        except InputError as error:
            raise InputError(f"{self.name} has no configuration {dict(config)}: {error}") from None
        question = self.write(config, Random(config.seed))
        return Item(
            fingerprint(dict(config), config.seed)[:12],
            task=question.task,
            text=question.text,
            answer=question.answer,
            fields={"benchmark": self.name, **config, "seed": config.seed, **question.fields},
        )

    def items(
        self, count: int, *, where: Mapping[str, Any] | None = None, rng: Rng = None
    ) -> Items:
        """Generate questions from random configurations.

        Parameters
        ----------
        count
            How many.
        where
            Holds some parameters to a value, or to one of a list or range of values.
        rng
            A seed or a NumPy generator. The same seed gives the same questions.

        Examples
        --------
        >>> from stopwise import tasks
        >>> items = tasks.get("arithmetic").items(5, where={"depth": [2, 3]}, rng=0)
        >>> {item.fields["depth"] for item in items} <= {2, 3}
        True
        """
        configs = self._configs(self._allowed(where or {}), np.random.default_rng(seed_from(rng)))
        count = check_count("count", count)
        items: list[Item] = []
        errors: list[GenerationError] = []
        while len(items) < count:
            try:
                items.append(self.generate(next(configs)))
            except GenerationError as error:
                errors.append(error)
                if len(errors) > 20 * (len(items) + 1):
                    raise InputError(f"{error}. Hold the parameters to other values.") from error
        if errors:
            warn(f"{len(errors):,} configurations gave no question and were skipped: {errors[0]}.")
        return Items(items, source=self.name)

    def _allowed(self, where: Mapping[str, Any]) -> dict[str, list[Any]]:
        allowed = {}
        for name, wanted in where.items():
            parameter = self.space.parameters.get(name)
            if parameter is None:
                known = listed(self.space.parameters, most=20)
                raise InputError(f"{self.name} has no parameter {name!r}; choose from {known}.")
            values = wanted if isinstance(wanted, list | range) and wanted else [wanted]
            try:
                allowed[name] = [parameter.value_of(parameter.code_of(value)) for value in values]
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
        return allowed

    def _configs(self, where: dict[str, list[Any]], rng: np.random.Generator) -> Iterator[Config]:
        seeds: set[int] = set()
        misses = 0
        while misses < _MOST_MISSES:
            for drawn in self.space.sample(_BATCH, rng=rng):
                held = {name: values[rng.integers(len(values))] for name, values in where.items()}
                config = Config({**drawn, **held}, seed=drawn.seed)
                misses += 1
                if config in self.space and config.seed not in seeds:
                    misses = 0
                    seeds.add(config.seed)
                    yield config
        raise InputError(f"{self.name} has no configuration with {where}. Hold fewer parameters.")
