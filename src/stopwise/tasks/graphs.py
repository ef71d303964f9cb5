"""Random computation graphs in the manner of DyVal (Zhu et al., arXiv:2309.17167)."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from random import Random
from typing import Any

from stopwise.spaces import Choice, Config, Integer, Space

# Without vowels no name is a word, and x and y are kept for unknowns.
_LETTERS = "bcdfghjkmnpqrstvwz"
_NAMES = [list(map("".join, product(_LETTERS, repeat=length))) for length in (1, 2, 3)]


def graph_space(**more: Any) -> Space:
    """Return the shapes of graph, less those too long to put in a prompt."""
    return Space(
        {
            **more,
            "depth": Integer(2, 10),
            "children": Integer(2, 4),
            "links": Integer(0, 3),
            "distractors": Integer(0, 3),
            "order": Choice(["topological", "reversed", "random"]),
        },
        forbidden=[
            {"depth": 7, "children": 4},
            {"depth": {"min": 8}, "children": [3, 4]},
            {"depth": {"min": 8}, "links": {"min": 2}},
        ],
        complexity=_complexity,
    )


def _complexity(config: Config) -> float:
    return float(config["depth"] * math.log2(config["children"]) / 2)


@dataclass(frozen=True)
class Graph:
    """Each node's inputs, with inputs listed before the nodes that use them."""

    inputs: Mapping[str, Sequence[str]]
    root: str


def random_graph(config: Config, rng: Random) -> Graph:
    """Build a full tree, link some nodes to further deeper ones, and add nodes that lead nowhere.

    A tree of depth 2 has no room for links.
    """
    width, distractors = config["children"], config["distractors"]
    sizes = [width**level for level in reversed(range(config["depth"]))]
    count = sum(sizes) + 2 * distractors
    names = rng.sample(next(pool for pool in _NAMES if len(pool) >= count), count)
    levels = [[names.pop() for _ in range(size)] for size in sizes]
    inputs: dict[str, list[str]] = {leaf: [] for leaf in levels[0]}
    for below, level in pairwise(levels):
        inputs |= {node: below[at * width : (at + 1) * width] for at, node in enumerate(level)}
    for _ in range(config["links"]):
        height = rng.randrange(1, len(levels))
        node = rng.choice(levels[height])
        if deeper := [n for level in levels[:height] for n in level if n not in inputs[node]]:
            inputs[node].append(rng.choice(deeper))
    (root,) = levels[-1]
    below_root = [node for node in inputs if node != root]
    for _ in range(distractors):
        leaf, node = names.pop(), names.pop()
        inputs |= {leaf: [], node: [leaf, rng.choice(below_root)]}
    return Graph(inputs, root)


def in_order(statements: Iterable[str], config: Config, rng: Random) -> str:
    """Lay out statements that are given in topological order."""
    lines = list(statements)
    if config["order"] == "reversed":
        lines.reverse()
    elif config["order"] == "random":
        rng.shuffle(lines)
    return "\n".join(lines)


def joined(parts: Sequence[str], word: str) -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}"
