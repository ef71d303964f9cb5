"""Charts of means with their intervals: call by call, by task, by wording, and as a difference."""

from collections import defaultdict
from statistics import fmean

from stopwise.data.items import ORIGINAL
from stopwise.methods.naming import is_comparison
from stopwise.report.charts import drawing
from stopwise.report.charts.drawing import AMBER, BLUE, GREEN, INK, RED, SOFT, Chart, Values

_FEWEST_CALLS = 3
_HOW_TO_READ = {
    "certified": "The interval is valid at every call at once.",
    "one look": "Only the last interval carries the promise; the earlier ones show progress.",
    "model-based": "The band relies on this model resembling past ones.",
}
_ROUGH = " The run stopped at its verdict, so the estimate is rough."


def narrowing(values: Values) -> Chart | None:
    steps = [step for step in values["trace"] if None not in (step["low"], step["high"])]
    if len({step["calls"] for step in steps}) < 2:
        return None
    # The last interval is drawn a little further, or it would have no width on the page.
    steps = [*drawing.thinned(steps), {**steps[-1], "calls": 1.03 * steps[-1]["calls"]}]
    calls, lows, highs = ([step[key] for step in steps] for key in ("calls", "low", "high"))
    axes = drawing.new_axes(3.6)
    name = _interval_name(values)
    axes.fill_between(calls, lows, highs, step="post", color=BLUE, alpha=0.15, lw=0, label=name)
    for edge in (lows, highs):
        axes.step(calls, edge, where="post", color=BLUE, linewidth=1.2)
    axes.plot([calls[-2]], [values["estimate"]], "o", color=BLUE, label="estimate")
    for name, line, colour in _lines(values):
        axes.axhline(line, color=colour, linestyle="--", linewidth=1.2, label=name)
    # The first intervals span the whole range, and would flatten the rest.
    settled = len(calls) // 12
    shown = [*lows[settled:], *highs[settled:], *(line for _, line, _ in _lines(values))]
    margin = 0.08 * (max(shown) - min(shown)) or 0.02 * drawing.scale_of(values).span
    axes.set(xlim=(0, calls[-1]), ylim=(min(shown) - margin, max(shown) + margin))
    axes.grid(axis="y")
    drawing.mark_counts(axes.xaxis, "calls")
    if is_comparison(values):
        drawing.mark_differences(axes.yaxis, values, "new minus old")
    else:
        drawing.mark_scores(axes.yaxis, values)
    drawing.add_legend(axes)
    caption = _HOW_TO_READ[values["promise"]]
    if _stopped_to_decide(values):
        caption += _ROUGH
    return drawing.finished(axes, "The interval, call by call", caption)


def by_task(values: Values) -> Chart | None:
    if not values["tasks"]:
        return None
    tasks = sorted(values["tasks"], key=lambda task: -task["items"])[: drawing.MOST_ROWS]
    tasks.sort(key=lambda task: -(task["low"] + task["high"]))
    axes = drawing.axes_with_rows([task["task"] for task in tasks])
    drawing.draw_intervals(axes, tasks, f"estimate and {drawing.level(values)} interval")
    if values["estimate"] is not None:
        axes.axvline(values["estimate"], color=SOFT, linestyle="--", lw=1, label="all tasks")
    drawing.mark_scores(axes.xaxis, values)
    drawing.add_legend(axes)
    caption = drawing.EACH_ALONE
    caption += drawing.first_of(len(tasks), len(values["tasks"]), "tasks")
    return drawing.finished(axes, "Scores by task", caption)


def against_limits(values: Values) -> Chart | None:
    """Draw a verdict's tasks, the worst first, each with its threshold or margin."""
    if len(values.get("tasks", ())) < 2:
        return None
    tasks, comparing = values["tasks"][: drawing.MOST_ROWS], is_comparison(values)
    is_exact = values["over"] == "run" and all(task["low"] == task["high"] for task in tasks)
    name = "exact value" if is_exact else f"estimate and {_interval_name(values)}"
    axes = drawing.axes_with_rows([task["task"] for task in tasks])
    drawing.draw_intervals(axes, tasks, name)
    sign = -1 if comparing and not values["lower_is_better"] else 1
    limits = {at: sign * task["limit"] for at, task in enumerate(tasks) if task["verdict"]}
    if limits:
        name = "its margin" if comparing else "its threshold"
        axes.plot(list(limits.values()), list(limits), "|", color=RED, ms=14, mew=2, label=name)
    if comparing:
        axes.axvline(0, color=SOFT, linewidth=1)
        drawing.mark_differences(axes.xaxis, values, "new minus old")
    else:
        drawing.mark_scores(axes.xaxis, values)
    drawing.add_legend(axes)
    caption = drawing.EACH_ALONE
    if is_exact:
        caption = "These are exact for these items."
    elif limits:
        caption += " A task passes once none of its interval is past the red mark."
    else:
        caption = "These are the scores as observed. The intervals are approximate, not certified."
    caption += drawing.first_of(len(tasks), len(values["tasks"]), "tasks")
    return drawing.finished(axes, "The tasks, worst first", caption)


def difference(values: Values) -> Chart:
    low, high, limit = values["low"], values["high"], _tolerated(values)
    reach = 1.25 * max(abs(low), abs(high), abs(limit)) or 0.05 * drawing.scale_of(values).span
    better = -reach if values["lower_is_better"] else reach
    axes = drawing.new_axes(1.7)
    axes.axvspan(limit, -better, color=RED, alpha=0.1, linewidth=0, label="worse")
    if limit:
        axes.axvspan(limit, 0, color=AMBER, alpha=0.14, linewidth=0, label="within the margin")
    axes.axvspan(0, better, color=GREEN, alpha=0.1, linewidth=0, label="better")
    axes.axvline(0, color=SOFT, linewidth=1)
    if low < high:
        name = _interval_name(values)
        axes.plot([low, high], [0, 0], "|-", color=INK, linewidth=2, markersize=12, label=name)
    axes.plot([values["estimate"]], [0], "o", color=INK, markersize=9)
    axes.set(xlim=(-reach, reach), yticks=[])
    axes.spines["left"].set_visible(False)
    drawing.mark_differences(axes.xaxis, values, "new minus old")
    drawing.add_legend(axes)
    caption = "A verdict needs the whole interval on one side of a boundary."
    if low == high:
        caption = "The difference is exact for these items."
    is_worse_overall = low >= limit if values["lower_is_better"] else high <= limit
    if not is_worse_overall and (cause := _what_else_failed(values)):
        caption = f"{cause} decided the verdict, not this overall difference."
    if _stopped_to_decide(values):
        caption += _ROUGH
    return drawing.finished(axes, "The difference between the models", caption)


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
    caption = drawing.EACH_ALONE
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


def _what_else_failed(values: Values) -> str | None:
    """Name the guard or the task that makes a comparison's verdict worse, as its headline does."""
    guards = (row["guard"] for row in values.get("guards", ()) if row["verdict"] == "fail")
    tasks = (row["task"] for row in values.get("tasks", ()) if row["verdict"] == "worse")
    causes = [*(f"The guard {name!r}" for name in guards), *(f"The task {t!r}" for t in tasks)]
    return causes[0] if causes else None


def _stopped_to_decide(values: Values) -> bool:
    return bool(values["stop_reason"] == "decided" and values["low"] != values["high"])


def _interval_name(values: Values) -> str:
    return f"{drawing.level(values)} interval"


def _lines(values: Values) -> list[tuple[str, float, str]]:
    """Give the name, height and colour of each line that a verdict turns on."""
    if "threshold" in values:
        return [("threshold", values["threshold"], RED)]
    if not is_comparison(values):
        return []
    margin = [("margin", _tolerated(values), AMBER)] if values["margin"] else []
    return [("no difference", 0.0, SOFT), *margin]


def _tolerated(values: Values) -> float:
    """Give the difference beyond which the new model is worse."""
    return float(values["margin"] if values["lower_is_better"] else -values["margin"])
