"""The means behind guards, which bet on other values of the overall mean's draws."""

from collections.abc import Sequence

from stopwise.data.arrays import Floats
from stopwise.stats.beliefs.forecast import Forecast
from stopwise.stats.certified.designs import DrawRecord, Frame, Guided
from stopwise.stats.certified.goals import Limit, Standing
from stopwise.stats.certified.mean import CertifiedMean, Goal, ScoreRange
from stopwise.stats.certified.sampling import Sampling


def evenly(forecast: Forecast, _left: float) -> tuple[Floats, float]:
    """Steer by the weights alone. The score's forecast says nothing of where a guard is broken.

    Uneven draws would also widen the signal's range, which limits the bets on a rare event.
    """
    return forecast.variance, 1.0


class GuardMean(CertifiedMean):
    """A mean of values from 0 to 1 that makes no draws: it is told those of the `overall` mean.

    Those must be drawn `evenly`, or be a population's.
    """

    def __init__(self, overall: CertifiedMean, goal: Goal) -> None:
        sampling = Sampling(overall.design, overall.alpha, overall.widening)
        super().__init__(sampling, None, goal, Frame.of_scores(overall.design.frame.weights))

    def follow(
        self, position: int, record: DrawRecord, value: ScoreRange, heaviest: float | None
    ) -> None:
        """Bet on a draw. `heaviest` is the largest importance weight that it might have had."""
        if isinstance(self.design, Guided):
            # The record's forecast and bounds are the score's. This mean's own estimate replaces
            # them, as the forecast of every item.
            weight, centre, left = record.importance_weight, self.signal_mean, self.unseen_weight
            heaviest = heaviest or weight
            record = DrawRecord(
                forecast=centre,
                expected=centre * left,
                importance_weight=weight,
                bound_below=heaviest * centre,
                bound_above=heaviest * (1 - centre),
                variance=heaviest * left / 4,
            )
        self.observe(position, record, value)


class Guards:
    """A mean for each of the `limits`, fed in the order in which the overall mean meets items."""

    def __init__(self, overall: CertifiedMean, limits: Sequence[Limit] = ()) -> None:
        self.parts = [(GuardMean(overall, limit.goal), limit) for limit in limits]
        self.means = [mean for mean, _ in self.parts]
        self._values: dict[int, Sequence[ScoreRange]] = {}

    def note(self, position: int, values: Sequence[ScoreRange]) -> None:
        """Keep each guard's value of an item's latest call, until the overall mean gets to it."""
        self._values[position] = values

    def observe(self, position: int, record: DrawRecord, heaviest: float | None = None) -> None:
        for mean, value in self._on(position):
            mean.follow(position, record, value, heaviest)

    def count(self, position: int) -> None:
        """Count an item that was drawn for its task alone."""
        for mean, value in self._on(position):
            mean.count(position, value)

    @property
    def standings(self) -> list[Standing]:
        return [limit.standing(mean) for mean, limit in self.parts]

    @property
    def undecided(self) -> list[GuardMean]:
        return [mean for mean, limit in self.parts if limit.standing(mean) == "undecided"]

    def _on(self, position: int) -> list[tuple[GuardMean, ScoreRange]]:
        return list(zip(self.means, self._values.pop(position, ()), strict=True))
