"""Charts of how scores move with the wording."""

from collections import defaultdict
from statistics import fmean

from stopwise.data.items import ORIGINAL
from stopwise.report.charts import drawing
from stopwise.report.charts.drawing import AMBER, BLUE, SOFT, Chart, Values

_FEWEST_CALLS = 3


def by_phrasing(values: Values) -> Chart | None:
    scores = defaultdict(list)
    for call in values["scores"]:
        if call["score"] is not None:
            scores[call["variant"]].append(call["score"])
    names = sorted(scores, key=lambda name: -len(scores[name]))[: drawing.MOST_ROWS]
    names = [name for name in names if len(scores[name]) >= _FEWEST_CALLS]
    if len(names) < 2:
        return None
    names.sort(key=lambda name: -fmean(scores[name]))
    axes = drawing.axes_with_rows(
        [f"{drawing.label(name, 30)} ({len(scores[name]):,})" for name in names]
    )
    interval = f"all phrasings, {drawing.level(values)} interval"
    axes.axvspan(values["low"], values["high"], color=BLUE, alpha=0.15, lw=0, label=interval)
    colours = [AMBER if name == ORIGINAL else BLUE for name in names]
    axes.scatter([fmean(scores[name]) for name in names], range(len(names)), c=colours)
    drawing.mark_scores(axes.xaxis, values)
    drawing.add_legend(axes)
    caption = (
        "A dot is the plain mean of one phrasing's calls, whose number is in brackets. Phrasings "
        "met different items, so part of the spread is chance."
    )
    caption += drawing.first_of(len(names), len(scores), "phrasings")
    return drawing.finished(axes, "The spread across phrasings", caption)


def abilities(values: Values) -> Chart | None:
    cells = sorted(values["cells"], key=lambda cell: (cell["task"], -cell["estimate"]))
    if not (cells := cells[: drawing.MOST_ROWS]):
        return None
    axes = drawing.axes_with_rows(_names(cells))
    drawing.draw_intervals(axes, cells, f"over phrasings, {drawing.level(values)} interval")
    if any(cell["original"] is not None for cell in cells):
        originals = [cell["original"] for cell in cells]
        axes.plot(originals, range(len(cells)), "D", color=AMBER, ms=5, label="original wording")
    drawing.mark_scores(axes.xaxis, values)
    drawing.add_legend(axes)
    caption = "Each interval stands alone: they do not all hold at once."
    caption += drawing.first_of(len(cells), len(values["cells"]), "model-task pairs")
    return drawing.finished(axes, "Scores across phrasings", caption)


def biases(values: Values) -> Chart | None:
    biased = [cell for cell in values["cells"] if cell["bias"] is not None]
    largest = sorted(biased, key=lambda cell: -abs(cell["bias"]["estimate"]))[: drawing.MOST_ROWS]
    if not (cells := sorted(largest, key=lambda cell: -cell["bias"]["estimate"])):
        return None
    axes = drawing.axes_with_rows(_names(cells))
    axes.axvline(0, color=SOFT, linewidth=1)
    drawing.draw_intervals(axes, [cell["bias"] for cell in cells])
    drawing.mark_differences(axes.xaxis, values, "original minus rephrased")
    caption = f"A {drawing.level(values)} interval that misses zero shows a bias."
    caption += drawing.first_of(len(cells), len(biased), "model-task pairs")
    return drawing.finished(axes, "The bias of the original wording", caption)


def _names(cells: list[Values]) -> list[str]:
    if len({cell["task"] for cell in cells}) == 1:
        return [cell["model"] for cell in cells]
    return [f"{drawing.label(c['model'], 24)} · {drawing.label(c['task'], 16)}" for c in cells]
