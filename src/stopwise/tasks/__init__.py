"""Built-in benchmarks whose questions are generated, and solved exactly.

`get` returns one by name. ``hunt`` searches its space, and `Benchmark.items` or ``stopwise
questions`` gives items for the other verbs. Keep all their columns, because the graders read them.
A response scores 1 or 0, and one in which no answer is found is wrong. In each benchmark the
simplest configuration has a complexity of 1.

.. rubric:: Computation graphs

These are in the manner of DyVal (Zhu et al., arXiv:2309.17167), with our own generators and
wording, so scores are not comparable with published ones. ``dyval`` is all five, chosen by the
parameter ``kind``.

``arithmetic``
    The value of a node built with +, −, × and exact division: a whole number, exactly.
``linear-equations``
    *x* in two equations, where the graph gives a coefficient: a fraction, to one part in a million.
``boolean``
    The value of a circuit: True or False, equally often.
``deductive``
    What follows from one-way rules: Unknown about half the time, else True or False.
``abductive``
    One input of a circuit, given its result: True, False or Unknown, equally often.

Their parameters are:

- ``depth``, 2 to 10: levels of the tree, leaves included.
- ``children``, 2 to 4: inputs of each node. At most 3 at depth 7, and 2 from depth 8.
- ``links``, 0 to 3: further inputs from deeper nodes. At most 1 from depth 8; no effect at depth 2.
- ``distractors``, 0 to 3: nodes that lead nowhere.
- ``order`` of the statements: ``topological``, ``reversed`` or ``random``.

Complexity is depth × log₂(children) / 2. The largest graphs have over a thousand statements, so
hold ``depth`` down for a model with a short context.

.. rubric:: Grids

``grid`` is both of these, chosen by ``kind``. Each has ``rows`` and ``columns`` from 5 to 25.
Complexity rises with the area from 1 to 2: it is 1 / (1 − ½ log₂₅(area / 25)).

``shortest-path``
    Any shortest list of moves, or ``infeasible``. ``blocked``, 0.1 to 0.9, is the chance that a
    cell is blocked. One route is kept open however dense the grid, and one grid in ten has every
    route cut.
``largest-island``
    The size of the largest island. There are ``islands``, 1 to 10, as far as there is room. The
    answer is spread evenly from 1 to ``island_size``, which is 5 to 20.

.. rubric:: Microeconomics

``economics`` has templates in the manner of STEER-ME (arXiv:2502.13119), written for stopwise. An
answer within 1% of the closed form is right. The parameters are ``domain`` (six goods),
``perspective`` (first, second or third person), ``decimals`` (0 to 2, in the given numbers) and
``element``, which sets the complexity:

1. A formula: ``consumer-surplus``, ``price-elasticity``, ``marginal-product``, ``present-value``,
   ``certainty-equivalent``.
2. An optimum or equilibrium: ``equilibrium-price``, ``monopoly-price``, ``monopoly-markup``,
   ``labour-demand``, ``cobb-douglas-demand``, ``complements-demand``, ``quasilinear-demand``.
3. Something worked out from one: ``total-surplus``, ``deadweight-loss``, ``cournot-output``,
   ``competitive-profit``, ``least-expenditure``.

.. rubric:: reasoning-gym

With the ``reasoning-gym`` extra, ``reasoning-gym:NAME`` is one of that library's generators.

- Each attribute of its curriculum is a parameter, ``ATTRIBUTE_level``, counted from 0. Complexity
  runs from 1 to 2 with the mean level. High levels of some generators are slow or very long.
- Answers are asked for between ``<answer>`` tags, and graded by the library. Partial credit counts
  as wrong. Grade with the version that wrote the items.
- A configuration on which the generator fails is skipped with a warning.
- No response is ever run as Python. The library's graders would do that for ``countdown``,
  ``intermediate_integration``, ``n_queens``, ``polynomial_multiplication``, ``puzzle24`` and
  ``simple_integration``, so those are refused. ``codeio`` and ``composite`` are not offered.
- ``binary_matrix``, ``spiral_matrix``, ``string_insertion``, ``game_of_life_halting``,
  ``isomorphic_strings`` and ``ransom_note`` are graded by comparing text. The last two repeat for a
  seed only under a fixed ``PYTHONHASHSEED``.
"""

from stopwise.tasks import catalogue
from stopwise.tasks.benchmark import Benchmark
from stopwise.tasks.catalogue import get, grade, is_generated

__all__ = ["NAMES", "Benchmark", "get", "grade", "is_generated"]

NAMES = catalogue.NAMES
"""The names that `get` takes, besides ``reasoning-gym:NAME``."""
