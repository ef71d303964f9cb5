"""What all charts share: their look, their labels, and the way from a figure to inline SVG."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from rich.cells import cell_len, set_cell_size

from stopwise.data.scale import Scale
from stopwise.methods.summary import printable

Values = Mapping[str, Any]

INK, SOFT, LINE = "#1d2733", "#5b6775", "#dfe4ea"
BLUE, GREEN, RED, AMBER = "#2563b0", "#187a50", "#c0392b", "#c77d00"
MOST_ROWS = 40
EACH_ALONE = "The confidence applies to each interval separately."

_WIDTH = 9.0
_STYLE = {
    # Text stays text: the browser has the glyphs, and a dollar sign starts no formula.
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": SOFT,
    "axes.edgecolor": LINE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#edf0f3",
    "xtick.color": LINE,
    "ytick.color": LINE,
    "xtick.labelcolor": SOFT,
    "ytick.labelcolor": SOFT,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    svg: Markup


@contextmanager
def house_style() -> Iterator[None]:
    """Draw in one style, whatever the user's own Matplotlib settings are."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


def new_axes(height: float) -> Axes:
    return Figure((_WIDTH, height), layout="constrained").add_subplot()


def axes_with_rows(names: Sequence[str]) -> Axes:
    """Start a chart with a labelled row for each name, the first on top."""
    axes = new_axes(1.0 + 0.28 * len(names))
    axes.set_yticks(range(len(names)), [label(name, 44) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0, labelcolor=INK)
    axes.grid(axis="x")
    return axes


def draw_intervals(axes: Axes, rows: Sequence[Values], name: str | None = None) -> None:
    """Draw each row's `low` to `high`, with a dot at its `estimate` if it has one."""
    places = range(len(rows))
    lows, highs = [row["low"] for row in rows], [row["high"] for row in rows]
    axes.hlines(places, lows, highs, color=BLUE, linewidth=5, alpha=0.3)
    axes.plot([row["estimate"] for row in rows], places, "o", color=BLUE, label=name)


def draw_grid(
    shades: NDArray[np.float64],
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    colours: str,
    limits: tuple[float, float],
) -> tuple[Axes, Colorbar]:
    """Draw `shades`, the first row on top. The middle of a cell is at its row and column."""
    names = [label(name, 22) for name in columns]
    is_crowded = max(map(len, names)) * len(names) > 64
    axes = new_axes(max(2.4, 1.0 + 0.3 * len(rows)) + (1 if is_crowded else 0))
    mesh = axes.pcolormesh(
        np.arange(len(columns) + 1) - 0.5,
        np.arange(len(rows) + 1) - 0.5,
        np.ma.masked_invalid(shades),
        cmap=colours,
        vmin=limits[0],
        vmax=limits[1],
        edgecolors="white",
        linewidth=1,
    )
    axes.invert_yaxis()
    axes.set_facecolor(LINE)
    axes.set_yticks(range(len(rows)), [label(name, 32) for name in rows])
    axes.set_xticks(range(len(names)), names)
    if is_crowded:
        axes.set_xticklabels(names, rotation=40, ha="right", rotation_mode="anchor")
    axes.tick_params(length=0, labelcolor=INK)
    axes.spines[:].set_visible(False)
    bar = axes.figure.colorbar(mesh, ax=axes, shrink=min(1, 10 / len(rows)), aspect=16, pad=0.02)
    bar.outline.set_visible(False)
    return axes, bar


def write_in_cell(axes: Axes, row: int, column: int, text: str, depth: float, **font: str) -> None:
    """Write on a cell whose colour is `depth` of the way from light to dark."""
    colour = "white" if depth > 0.6 else INK
    axes.text(column, row, text, font, ha="center", va="center", size=8.5, color=colour)


def add_legend(axes: Axes) -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0.2)


def finished(axes: Axes, title: str, caption: str) -> Chart:
    figure, drawn = axes.figure, io.StringIO()
    assert isinstance(figure, Figure)
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    # With its title as the salt, a chart's ids are its own, and the same each time it is drawn.
    with matplotlib.rc_context({"svg.hashsalt": title}):
        figure.savefig(drawn, format="svg", metadata=no_metadata)
    svg = drawn.getvalue()
    # Every figure numbers its groups from 1, and a page may not repeat an id.
    return Chart(title, caption, Markup(re.sub(r'<g id="[\w.]+"', "<g", svg[svg.index("<svg") :])))


def label(text: object, widest: int = 28) -> str:
    """Fit a user's text on one short line. Names differ at either end, so the middle goes."""
    text = printable(str(text))
    if cell_len(text) <= widest and len(text) <= 2 * widest:
        return text
    half = widest // 2
    start, end = (set_cell_size(part[:widest], half).rstrip() for part in (text, text[::-1]))
    return f"{start}…{end[::-1]}"


def first_of(shown: int, total: int, noun: str) -> str:
    """End a caption by saying what was left out, if anything."""
    return f" Only {shown:,} of the {total:,} {noun} are drawn." if shown < total else ""


def level(values: Values) -> str:
    return f"{100 * values['confidence']:g}%"


def scale_of(values: Values) -> Scale:
    return Scale.declared(values["score_range"], values["lower_is_better"])


def mark_scores(axis: Axis, values: Values, name: str = "score") -> None:
    scale = scale_of(values)
    if (scale.low, scale.high) == (0, 1):
        axis.set_major_formatter(lambda score, _: f"{round(100 * score, 6):zg}%")
    axis.set_label_text(f"{name} (lower is better)" if scale.lower_is_better else name)


def mark_differences(axis: Axis, values: Values, name: str, *, signed: bool = True) -> None:
    in_points = tuple(values["score_range"]) == (0, 1)
    factor, form = 100 if in_points else 1, "+.4g" if signed else ".4g"
    axis.set_major_formatter(lambda gap, _: f"{gap * factor:{form}}" if abs(gap) > 1e-12 else "0")
    axis.set_label_text(f"{name}, in points" if in_points else name)


def mark_counts(axis: Axis, name: str) -> None:
    axis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    axis.set_major_formatter("{x:z,.0f}")
    axis.set_label_text(name)


def thinned(points: Sequence[Any], most: int = 600) -> list[Any]:
    """Keep evenly spaced points of a curve, with its last."""
    return [*points[: -1 : 1 + len(points) // most], *points[-1:]]


def counted_up(calls: Sequence[int], counts: Sequence[int], name: str) -> Axes:
    """Draw a count that rises with the calls."""
    axes = new_axes(2.8)
    calls, counts = thinned([0, *calls]), thinned([0, *counts])
    axes.fill_between(calls, counts, step="post", color=RED, alpha=0.1, linewidth=0)
    axes.step(calls, counts, where="post", color=RED)
    axes.set(xlim=(0, max(calls[-1], 1)), ylim=(0, max(counts[-1], 1) * 1.08))
    axes.grid(axis="y")
    mark_counts(axes.xaxis, "calls")
    mark_counts(axes.yaxis, name)
    return axes
