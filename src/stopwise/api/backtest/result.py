"""What `backtest` returns."""

from dataclasses import dataclass
from statistics import fmean

from stopwise.data.summary import Table
from stopwise.data.verb_result import VerbResult


@dataclass(frozen=True, kw_only=True)
class BacktestRow:
    """Means over the runs of one way to hold out, at one budget or width.

    Attributes
    ----------
    error, interval_width
        The absolute error of the estimate, and the interval's width, in the units of the scores.
    coverage
        The share of runs whose interval held the truth; for `certify`, at every step.
    calls, full_run
        The calls made, and those of a full run.
    random_error, random_width
        What a simple random sample of as many calls gives, by the normal approximation.
    random_calls
        The size of a one-look random sample with the asked width, were its variance known.
    """

    hold_out: str
    budget: int | None
    width: float | None
    runs: int
    error: float
    coverage: float
    interval_width: float
    calls: float
    full_run: float
    random_error: float
    random_width: float
    random_calls: float


@dataclass(frozen=True, kw_only=True, repr=False)
class BacktestResult(VerbResult):
    """What the verb `tested` did on the held-out `models`, in `rows`."""

    tested: str
    models: tuple[str, ...]
    rows: tuple[BacktestRow, ...]

    def _headline(self) -> str:
        first = self.rows[0].hold_out
        rows = [row for row in self.rows if row.hold_out == first]
        if self.tested == "estimate":
            ratio = _ratio([r.error for r in rows], [r.random_error for r in rows])
            gain = f"had {ratio} the error of a random sample"
        else:
            ratio = _ratio([r.calls for r in rows], [r.random_calls for r in rows])
            gain = f"took {ratio} the calls of a one-look random sample"
        return (
            f"With {'the ' * (first == 'strongest')}{first} held out, {self.tested} {gain}, and "
            f"its intervals held in {fmean(row.coverage for row in rows):.0%} of runs."
        )

    def _facts(self) -> list[tuple[str, str]]:
        runs = sum(row.runs for row in self.rows)
        return [("Replayed", f"{runs:,} runs of {len(self.models):,} held-out models")]

    def _tables(self) -> list[Table]:
        def points(value: float) -> str:
            return self._scale.show_difference(value).lstrip("+").removesuffix(" points")

        rows = [
            {
                "held out": row.hold_out,
                **({"budget": f"{row.budget:,}"} if row.budget else {"asked": f"{row.width:g}"}),
                "runs": f"{row.runs:,}",
                "covers": f"{row.coverage:.0%}",
                "error": f"{points(row.error)} ({points(row.random_error)})",
                "width": f"{points(row.interval_width)} ({points(row.random_width)})",
                **({} if row.budget else {"calls": f"{row.calls:,.0f} ({row.random_calls:,.0f})"}),
                "full run": f"{row.full_run:,.0f}",
            }
            for row in self.rows
        ]
        unit = "in points; " if self.score_range == (0, 1) else ""
        title = f"Means over runs ({unit}a one-look random sample's in brackets)"
        return [Table(title, list(rows[0]), [list(row.values()) for row in rows])]


def _ratio(ours: list[float], theirs: list[float]) -> str:
    return f"{sum(ours) / sum(theirs):.2f} times" if sum(theirs) > 0 else "no less than"
