"""Charts of a backtest: what the verb saved, and whether its intervals held."""

from collections.abc import Iterator

from matplotlib.axes import Axes

from stopwise.report.charts import drawing
from stopwise.report.charts.drawing import AMBER, BLUE, GREEN, RED, SOFT, Chart, Values


def saving(values: Values) -> Chart:
    by_budget = values["tested"] == "estimate"
    measure = "error" if by_budget else "calls"
    axes = _axes(values, 3.6)
    for name, colour, places, rows in _curves(values):
        axes.plot(places, [row[measure] for row in rows], "o-", color=colour, label=name)
        baseline = [row[f"random_{measure}"] for row in rows]
        axes.plot(places, baseline, "o--", color=colour, linewidth=1, markerfacecolor="white")
    axes.plot([], [], "o--", color=SOFT, lw=1, markerfacecolor="white", label="random sample")
    axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    if by_budget:
        drawing.mark_differences(axes.yaxis, values, "mean absolute error", signed=False)
    else:
        drawing.mark_counts(axes.yaxis, "mean calls")
    drawing.add_legend(axes)
    title = "Error against the budget" if by_budget else "Calls against the width"
    caption = "Lower is better. The dashed lines are those of a simple random sample with one look."
    return drawing.finished(axes, title, caption)


def coverage(values: Values) -> Chart:
    axes = _axes(values, 2.6)
    for name, colour, places, rows in _curves(values):
        axes.plot(places, [row["coverage"] for row in rows], "o-", color=colour, label=name)
    stated = f"stated {drawing.level(values)}"
    axes.axhline(values["confidence"], color=SOFT, linestyle="--", linewidth=1, label=stated)
    lowest = min(values["confidence"], *(row["coverage"] for row in values["rows"]))
    axes.set(ylim=(lowest - 0.1, 1.02), ylabel="runs covered")
    axes.yaxis.set_major_formatter("{x:.0%}")
    drawing.add_legend(axes)
    caption = "Each point rests on the runs that the table counts, so few runs make it noisy."
    return drawing.finished(axes, "How often the interval held the truth", caption)


def _setting(values: Values) -> str:
    return "budget" if values["tested"] == "estimate" else "width"


def _axes(values: Values, height: float) -> Axes:
    axes, setting = drawing.new_axes(height), _setting(values)
    places = sorted({row[setting] for row in values["rows"]})
    axes.set_xscale("log")
    axes.set_xticks(places, [f"{place:,g}" for place in places])
    axes.minorticks_off()
    axes.set_xlabel(setting)
    axes.grid(axis="y")
    return axes


def _curves(values: Values) -> Iterator[tuple[str, str, list[float], list[Values]]]:
    setting = _setting(values)
    ways = dict.fromkeys(row["hold_out"] for row in values["rows"])
    for way, colour in zip(ways, (BLUE, AMBER, GREEN, RED), strict=False):
        rows = [row for row in values["rows"] if row["hold_out"] == way]
        rows.sort(key=lambda row: row[setting])
        yield f"{way} held out", colour, [row[setting] for row in rows], rows
