"""A labelled grid of coloured cells."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from numpy.typing import NDArray

from stopwise.report.charts import drawing
from stopwise.report.charts.drawing import INK, LINE


def draw_grid(
    shades: NDArray[np.float64],
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    colours: str,
    limits: tuple[float, float],
) -> tuple[Axes, Colorbar]:
    """Draw `shades`, the first row on top. The middle of a cell is at its row and column."""
    names = [drawing.label(name, 22) for name in columns]
    is_crowded = max(map(len, names)) * len(names) > 64
    axes = drawing.new_axes(max(2.4, 1.0 + 0.3 * len(rows)) + is_crowded)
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
    axes.set_yticks(range(len(rows)), [drawing.label(name, 32) for name in rows])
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
