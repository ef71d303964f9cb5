"""The built-in benchmarks by name."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from random import Random

from stopwise.data.errors import InputError, listed
from stopwise.data.items import Item, item_label
from stopwise.scorers.preflight import Checkable
from stopwise.spaces import Choice, Config
from stopwise.tasks.answers import damaged, grade_number, grade_verdict
from stopwise.tasks.arithmetic import arithmetic, linear_equations
from stopwise.tasks.benchmark import Benchmark, Question
from stopwise.tasks.economics import economics, economics_space
from stopwise.tasks.graphs import graph_space
from stopwise.tasks.grids import grade_path, grid_space, largest_island, shortest_path
from stopwise.tasks.gym import PREFIX, gym_benchmark
from stopwise.tasks.logic import abductive, boolean, deductive


def _write_of_kind(config: Config, rng: Random) -> Question:
    return _BENCHMARKS[config["kind"]].write(config, rng)


def _grade_of_kind(item: Item, response: str) -> float:
    if (kind := item.fields.get("kind")) not in (*_GRAPHS, *_GRIDS):
        raise damaged(item, "kind")
    return _BENCHMARKS[str(kind)].grade(item, response)


def _within(tolerance: str) -> Callable[[Item, str], float]:
    return partial(grade_number, tolerance=Fraction(tolerance))


_GRAPHS = ("arithmetic", "linear-equations", "boolean", "deductive", "abductive")
_GRIDS = ("shortest-path", "largest-island")
_BENCHMARKS = {
    benchmark.name: benchmark
    for benchmark in (
        Benchmark("arithmetic", graph_space(), arithmetic, grade_number),
        Benchmark("linear-equations", graph_space(), linear_equations, _within("1e-6")),
        Benchmark("boolean", graph_space(), boolean, grade_verdict),
        Benchmark("deductive", graph_space(), deductive, grade_verdict),
        Benchmark("abductive", graph_space(), abductive, grade_verdict),
        Benchmark("dyval", graph_space(kind=Choice(_GRAPHS)), _write_of_kind, _grade_of_kind),
        Benchmark("shortest-path", grid_space("shortest-path"), shortest_path, grade_path),
        Benchmark("largest-island", grid_space("largest-island"), largest_island, grade_number),
        Benchmark("grid", grid_space(*_GRIDS), _write_of_kind, _grade_of_kind),
        Benchmark("economics", economics_space(), economics, _within("0.01")),
    )
}

NAMES = tuple(_BENCHMARKS)


def get(name: str) -> Benchmark:
    """Return a built-in benchmark.

    Parameters
    ----------
    name
        One of `NAMES`, or ``reasoning-gym:NAME``.

    Examples
    --------
    >>> benchmark = get("arithmetic")
    >>> (item,) = benchmark.items(1, rng=0)
    >>> benchmark.grade(item, f"Answer: {item.answer}")
    1.0
    """
    if not _is_name(name):
        raise InputError(
            f"There is no built-in benchmark {name!r}; choose one of {listed(NAMES, most=20)}, "
            f"or {PREFIX}NAME."
        )
    return _BENCHMARKS.get(name) or gym_benchmark(name.removeprefix(PREFIX))


def is_generated(item: Item) -> bool:
    """Say whether an item comes from a built-in benchmark, so that `grade` can grade it.

    Parameters
    ----------
    item
        Any item. A generated one is known by its columns ``benchmark`` and ``seed``.
    """
    return _is_name(item.fields.get("benchmark")) and "seed" in item.fields


class _AnyBuiltIn(Checkable):
    """``grade(item, response)`` gives 1 or 0 for a response to any built-in benchmark's item.

    The item may have been read back from a file. Any other item raises `InputError`.
    """

    def __call__(self, item: Item, response: str) -> float:
        self.check_items([item])
        return get(item.fields["benchmark"]).grade(item, response)

    def check_items(self, items: Sequence[Item]) -> None:
        for item in items:
            if not is_generated(item):
                raise InputError(
                    f"Item {item_label(item.task, item.id)!r} does not come from a built-in "
                    "benchmark. Choose a grader such as number, or keep the columns that "
                    "stopwise questions wrote."
                )

    def unpriced(self) -> list[str]:
        return []


grade = _AnyBuiltIn()
"""The grader for any built-in benchmark: ``grade(item, response)`` gives 1 or 0."""


def _is_name(name: object) -> bool:
    return isinstance(name, str) and (name in _BENCHMARKS or name.startswith(PREFIX))
