"""The runner's view of a procedure: what a journal needs and users of ask/tell do not."""

from collections.abc import Mapping, Sequence
from typing import Any, Generic

from stopwise.data.jsonable import jsonable
from stopwise.data.outcome import Outcome
from stopwise.procedures.base import Draw, Procedure, R_co


class Controls(Generic[R_co]):
    """Keeps the plumbing of journals and progress lines out of a procedure's public names."""

    def __init__(self, procedure: Procedure[R_co]) -> None:
        self.procedure = procedure

    def header(self) -> dict[str, Any]:
        """Describe the run, before its first draw."""
        procedure = self.procedure
        return {
            "verb": procedure._verb,
            "seed": procedure._seed,
            "lag": procedure._lag,
            "budget": procedure._budget,
            "settings": jsonable(procedure._settings()),
            "fingerprints": procedure._fingerprints(),
        }

    def record(self, draw: Draw) -> dict[str, Any]:
        """Describe a draw as it was made."""
        item = self.procedure._describe(draw.item)
        return {"number": draw.number, "role": draw.role, "item": item, "notes": draw.notes}

    def follow(self, records: Sequence[Mapping[str, Any]]) -> None:
        """Make the first draws those of a journal."""
        self.procedure._script = records

    def checked(self, draw: Draw, value: object) -> Outcome:
        """Return the outcome that telling `value` would give, or raise what it would raise."""
        return self.procedure._checked(draw, value)

    def check_extension(self, budget: int | None) -> None:
        self.procedure._check_extension(budget)

    def label(self, draw: Draw) -> str:
        return self.procedure._label(draw.item)

    @property
    def lag(self) -> int:
        return self.procedure._lag

    @property
    def budget(self) -> int | None:
        return self.procedure._budget

    @property
    def paused_by_failures(self) -> bool:
        return self.procedure._stop_reason == "failures"

    @property
    def calls(self) -> int:
        return self.procedure._paid_calls

    @property
    def failed(self) -> int:
        return len(self.procedure._failed)

    @property
    def tokens(self) -> int:
        return self.procedure._tokens

    @property
    def cost(self) -> float:
        return self.procedure._cost

    @property
    def status(self) -> str:
        return self.procedure._status()
