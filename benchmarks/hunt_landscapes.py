"""Simulated models for `hunt`: a space, each configuration's error rate, and its region."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from scipy.special import expit

from stopwise.spaces import Choice, Float, Integer, Levels, Space


@dataclass(frozen=True)
class Landscape:
    space: Space
    error: Callable
    threshold: float
    region: Callable = lambda config: 0
    regions: int = 1


SHARP_SPACE = Space(
    {
        "kind": Choice(["sums", "equations", "logic", "paths"]),
        "depth": Integer(1, 12),
        "distractors": Integer(0, 8),
        "wording": Levels(["plain", "formal", "terse", "cryptic"]),
        "language": Choice(["en", "de", "sw", "ja", "es"]),
        "noise": Float(0.001, 1, log=True),
        "digits": Integer(1, 30, log=True, when={"kind": ["sums", "equations"]}),
        "unknowns": Integer(1, 6, when={"kind": "equations"}),
        "negations": Integer(0, 5, when={"kind": "logic"}),
        "nested": Choice([False, True], when={"negations": {"min": 2}}),
        "side": Integer(4, 25, when={"kind": "paths"}),
        "blocked": Float(0.1, 0.9, when={"kind": "paths"}),
    },
    forbidden=[{"depth": {"min": 11}, "distractors": {"min": 7}}],
)


def sharp_region(c):
    """Name the box that a configuration is in. Each of the three fills about 1% of the space."""
    if c["kind"] == "equations" and c["unknowns"] >= 5 and c["digits"] >= 8 and c["depth"] >= 8:
        return "equations"
    if c.get("nested") and c["wording"] == "cryptic" and c["language"] in ("sw", "ja"):
        return "logic"
    if (
        c["kind"] == "paths"
        and c["side"] >= 18
        and 0.3 <= c["blocked"] <= 0.5
        and c["noise"] > 0.03
    ):
        return "paths"
    return None


def sharp(c):
    if sharp_region(c):
        return 0.98
    # A wide plateau just under the threshold is a decoy.
    return 0.77 if c["kind"] == "sums" and c["depth"] >= 7 else 0.15


def wide_box(c):
    """Three of 40 parameters matter, and 1.2% of the space is hard."""
    return 0.97 if c["x3"] > 0.8 and c["n5"] <= 3 and c["c2"] == "b" else 0.2


def wide_slope(c):
    """Twelve of 40 parameters add up, and one configuration in 10,000 is hard."""
    return expit(3 * (sum(c[f"x{at}"] for at in range(12)) - 9))


def mild(c):
    """No configuration is much harder than the threshold."""
    return 0.3 + 0.52 * expit(c["depth"] - 8 + c["distractors"] / 2 - 2)


def groups(c):
    """Five of 60 unrelated groups are hard, by different margins."""
    hard = {7: 0.99, 19: 0.95, 31: 0.9, 43: 0.85, 55: 0.8}
    return hard.get(c["group"], 0.35 + 0.33 * math.sin(c["group"] ** 2))


WIDE_SPACE = Space(
    {f"x{at}": (0.0, 1.0) for at in range(20)}
    | {f"n{at}": range(1, 11) for at in range(10)}
    | {f"c{at}": list("abcde") for at in range(10)}
)

LANDSCAPES = {
    "sharp, 12 parameters": Landscape(SHARP_SPACE, sharp, 0.8, sharp_region, 3),
    "box, 40 parameters": Landscape(WIDE_SPACE, wide_box, 0.8),
    "slope, 40 parameters": Landscape(WIDE_SPACE, wide_slope, 0.8),
    "mild, 12 parameters": Landscape(SHARP_SPACE, mild, 0.7),
    "60 groups": Landscape(Space({"group": list(range(60))}), groups, 0.7, lambda c: c["group"], 5),
}
