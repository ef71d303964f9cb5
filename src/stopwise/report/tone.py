"""Whether a result is good news."""

from typing import Literal

Tone = Literal["good", "bad", "open", "plain"]

_TONES: dict[str, Tone] = {
    "pass": "good",
    "better": "good",
    "not_worse": "good",
    "fail": "bad",
    "worse": "bad",
    "undecided": "open",
}


def tone_of(verdict: str | None) -> Tone:
    return _TONES.get(verdict or "", "plain")
