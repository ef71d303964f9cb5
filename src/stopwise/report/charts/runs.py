"""Charts of several runs: a training curve, the same by task, and a leaderboard."""

import math
from collections.abc import Collection, Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator

from stopwise.report.charts import drawing
from stopwise.report.charts.drawing import AMBER, BLUE, EACH_ALONE, GREEN, RED, SOFT, Chart, Values
from stopwise.report.runs import ComparableRuns, Run

_COLOURS = (BLUE, GREEN, AMBER, "#7b4fb5", "#138a96", SOFT, "#b5487f", "#6b4f2a")
_COLUMNS, _MOST_TASKS = 4, 36


def charts_of_board(board: ComparableRuns, flagged: Collection[Run]) -> list[Chart]:
    with drawing.house_style():
        charts = [_curve(board, flagged), _by_task(board)] if board.curves else []
        return [chart for chart in (*charts, _leaderboard(board)) if chart]


def _curve(board: ComparableRuns, flagged: Collection[Run]) -> Chart:
    axes = drawing.new_axes(3.8)
    for at, (name, curve) in enumerate(board.curves.items()):
        points = {run.step: run.values for run in curve}
        _draw(axes, points, at, drawing.label(name).lstrip("_") or "estimate and interval", size=5)
    if fallen := [run for run in board.runs if run in flagged]:
        places = [run.step for run in fallen], [run.values["estimate"] for run in fallen]
        axes.plot(*places, "o", ms=13, mfc="none", mec=RED, mew=1.8, label="looks like a drop")
    drawing.mark_counts(axes.xaxis, "step")
    drawing.mark_scores(axes.yaxis, board.runs[0].values)
    drawing.add_legend(axes)
    caption = f"{_kinds(board.runs)} {EACH_ALONE} The line only joins the steps that were measured."
    return drawing.finished(axes, f"{board.benchmark}: the score, step by step", caption)


def _by_task(board: ComparableRuns) -> Chart | None:
    points: dict[str, dict[int, dict[int, Values]]] = {}
    for at, curve in enumerate(board.curves.values()):
        for run in curve:
            for row in run.values.get("tasks", ()):
                if row["estimate"] is not None:
                    points.setdefault(row["task"], {}).setdefault(at, {})[run.step] = row
    if len(points) < 2:
        return None
    tasks = sorted(points)[:_MOST_TASKS]
    columns = min(len(tasks), _COLUMNS)
    rows = math.ceil(len(tasks) / columns)
    first = drawing.new_axes(0.5 + 1.6 * rows)
    figure = first.figure
    first.remove()
    for place, task in enumerate(tasks):
        shared = figure.axes[0] if place else None
        axes = figure.add_subplot(rows, columns, place + 1, sharex=shared, sharey=shared)
        for at, own in points[task].items():
            _draw(axes, own, at, None, size=2.5)
        axes.set_title(drawing.label(task, 104 // columns), fontsize=9)
        axes.tick_params(
            labelsize=8, labelleft=not place % columns, labelbottom=place >= len(tasks) - columns
        )
    axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    drawing.mark_scores(figure.axes[0].yaxis, board.runs[0].values)
    caption = f"{EACH_ALONE} A task had only a share of the calls, and is not screened for drops."
    caption += drawing.first_of(len(tasks), len(points), "tasks")
    return drawing.finished(axes, f"{board.benchmark}: each task, step by step", caption)


def _draw(axes: Axes, points: Mapping[int, Values], at: int, name: str | None, size: float) -> None:
    steps, colour = list(points), _COLOURS[at % len(_COLOURS)]
    low, estimate, high = ([p[key] for p in points.values()] for key in ("low", "estimate", "high"))
    axes.vlines(steps, low, high, color=colour, linewidth=size, alpha=0.3)
    axes.plot(steps, estimate, "o-", color=colour, linewidth=1.1, markersize=size, label=name)
    axes.grid(axis="y")


def _leaderboard(board: ComparableRuns) -> Chart | None:
    if not (runs := board.ranked[: drawing.MOST_ROWS]):
        return None
    axes = drawing.axes_with_rows(_row_names(runs))
    drawing.draw_intervals(axes, [run.values for run in runs])
    drawing.mark_scores(axes.xaxis, runs[0].values)
    caption = f"{_kinds(runs)} {EACH_ALONE} Where they overlap, the order is a guess."
    caption += drawing.first_of(len(runs), len(board.ranked), "runs")
    return drawing.finished(axes, f"{board.benchmark}: the models, best first", caption)


def _kinds(runs: Sequence[Run]) -> str:
    kinds = dict.fromkeys(f"{run.values['promise']} at {drawing.level(run.values)}" for run in runs)
    words = f"The intervals are {' or '.join(kinds)}."
    if any("verdict" in run.values for run in runs):
        words += " A gate stops once it can decide, so its estimate is rough."
    return words


def _row_names(runs: Sequence[Run]) -> list[str]:
    names = [run.model for run in runs]
    return [
        run.model if names.count(run.model) == 1 else f"{run.model} ({run.folder.name})"
        for run in runs
    ]
