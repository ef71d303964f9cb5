"""A certified procedure about one model, which a cheap second scorer may guide."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from stopwise.beliefs.forecast import Forecast, Forecaster
from stopwise.data.arrays import Floats
from stopwise.data.errors import InputError
from stopwise.data.outcome import Outcome
from stopwise.procedures.base import Draw, R_co
from stopwise.procedures.certified.base import CertifiedProcedure, score_range
from stopwise.procedures.certified.designs import Guided

SURROGATE = "surrogate"


class OneModelProcedure(CertifiedProcedure[R_co]):
    """Certifies one model's mean. With `_use_surrogate`, that role scores every item first."""

    _unpaid_roles = frozenset({SURROGATE})
    _hints: Floats | None = None
    _hints_drawn = 0

    def _use_surrogate(self) -> None:
        if not isinstance(self._design, Guided):
            raise InputError(
                "A surrogate cannot guide draws that stand for a population. "
                "Leave it out, or ask for the mean over a run or over reruns."
            )
        self._hints = np.full(len(self._pool), np.nan)

    @cached_property
    def _forecaster(self) -> Forecaster:
        forecaster = Forecaster(self._prior)
        if self._hints is not None:
            forecaster.consult(self._hints)
        for position, score in self._known.items():
            if score is not None:
                forecaster.observe(position, score)
        return forecaster

    def _forecast(self) -> Forecast:
        return self._forecaster.forecast()

    def _propose(self) -> Sequence[Draw]:
        if self._hints is not None:
            if self._hints_drawn < len(self._pool):
                return [Draw(self._pool.items[self._hints_drawn], role=SURROGATE)]
            if self._open and self._open[-1].role == SURROGATE:
                return ()
        return super()._propose()

    def _on_draw(self, draw: Draw) -> None:
        self._hints_drawn += draw.role == SURROGATE
        super()._on_draw(draw)

    def _apply(self, draw: Draw, outcome: Outcome, score: float | None) -> None:
        if self._hints is not None and draw.role == SURROGATE:
            self._hints[self._position(draw)] = np.nan if score is None else score
            return
        self._observe(draw, outcome)
        if score is not None:
            self._forecaster.observe(self._position(draw), score)
        self._settle(draw, score_range(score))

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | {SURROGATE: self._hints is not None}

    def _status(self) -> str:
        if self._hints is not None and self._calls[SURROGATE] < len(self._pool):
            return f"surrogate {self._calls[SURROGATE]:,} of {len(self._pool):,}"
        return super()._status()
