"""Charts of the failures that a search found."""

from stopwise.report.charts import drawing
from stopwise.report.charts.drawing import LINE, RED, SOFT, Chart, Values


def by_topic(values: Values) -> Chart | None:
    asked = [topic for topic in values["topics"] if topic["scored"]]
    if not (topics := asked[: drawing.MOST_ROWS]):
        return None
    axes = drawing.axes_with_rows([topic["name"] for topic in topics])
    places, failures = range(len(topics)), [topic["failures"] for topic in topics]
    others = [topic["scored"] - topic["failures"] for topic in topics]
    axes.barh(places, failures, 0.66, color=RED, label="failures")
    bars = axes.barh(places, others, 0.66, left=failures, color=LINE, label="passed")
    counts = [f"{topic['failures']:,} of {topic['scored']:,}" for topic in topics]
    axes.bar_label(bars, counts, padding=5, color=SOFT)
    axes.set_xlim(0, 1.15 * max(topic["scored"] for topic in topics))
    drawing.mark_counts(axes.xaxis, "scored items")
    drawing.add_legend(axes)
    caption = "The search favours failures, so these shares are not error rates."
    caption += drawing.first_of(len(topics), len(asked), "topics")
    return drawing.finished(axes, "Failures by topic", caption)


def found(values: Values) -> Chart | None:
    if not any(counts := values["found"]):
        return None
    axes = drawing.counted_up(range(1, len(counts) + 1), counts, "failures")
    axes.set_xlabel("calls on the model")
    caption = "While the curve still climbs, more calls are likely to find more."
    return drawing.finished(axes, "Failures found, call by call", caption)
