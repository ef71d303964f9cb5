"""When failing calls should pause a run."""

from collections import Counter

from scipy.special import bdtrc

_LONGEST_STREAK = 10
_FEWEST_FOR_A_MAJORITY = 20
_SURPRISE = 1e-6


class FailureWatch:
    """Trips when a role's calls mostly fail, or clearly fail more often than is tolerable.

    Attributes
    ----------
    tolerable
        The share of failed calls above which the run cannot reach its goal, if there is one.
    """

    def __init__(self) -> None:
        self.tolerable: float | None = None
        self.reset()

    def reset(self) -> None:
        """Forget the past, for a run that goes on after the cause was mended."""
        self.tripped = False
        self._calls: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()
        self._streak: Counter[str] = Counter()

    def note(self, role: str, *, failed: bool) -> None:
        self._calls[role] += 1
        if not failed:
            self._streak[role] = 0
            return
        self._streak[role] += 1
        self._failures[role] += 1
        calls, failures = self._calls[role], self._failures[role]
        self.tripped |= bool(
            self._streak[role] >= _LONGEST_STREAK
            or (calls >= _FEWEST_FOR_A_MAJORITY and failures > calls / 2)
            or (
                self.tolerable is not None
                and role == "model"
                and bdtrc(failures - 1, calls, self.tolerable) < _SURPRISE
            )
        )
