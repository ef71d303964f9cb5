"""Spaces of question templates, for ``hunt``.

A `Space` names its parameters, and a `Config` is one point of it. Build one in Python, read one
from a file with `stopwise.read_space`, or take one from `stopwise.tasks`.

======================== ======================= =========================
Values                   Parameter               Shorthand
======================== ======================= =========================
Unordered                ``Choice(["a", "b"])``  a list
Ordered                  ``Levels([1, 10])``     a ``range`` with a step
Whole numbers            ``Integer(1, 9)``       ``range(1, 10)``
Real numbers             ``Float(0.1, 0.9)``     ``(0.1, 0.9)``
======================== ======================= =========================

A *condition* maps names to a value, a list of values, or ``{"min": ..., "max": ...}`` with either
or both ends. It holds when all its entries do.

Configurations that differ only by floats in the same quarter of their ranges are near-copies, and
``hunt`` certifies only one of them. Its certificate holds for the exact values that it lists.
"""

from stopwise.spaces.config import Config
from stopwise.spaces.parameters import Choice, Float, Integer, Levels
from stopwise.spaces.space import Space

__all__ = ["Choice", "Config", "Float", "Integer", "Levels", "Space"]
