"""Draw a reference chart."""

from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.diagnostics.charts import USUAL
from bayesmooth.diagnostics.slices import along_x, fine_grid, main_column, partial_residuals
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.reporting import canvas, plots


def chart(
    fit: Fitted, ax: Any, *, centiles: Any = USUAL, level: float = 0.95, at: Any = None
) -> Any:
    """The centiles with their bands, over the readings; one panel for each level of ``by``."""
    x = main_column(fit)
    by = [name for name in fit.core.needs().by if name != x]
    table = fit.centiles(centiles, fine_grid(fit, None, x) if at is None else at, level)
    points = partial_residuals(fit, [x, *by], None)
    levels, readings = (
        plots.split(own, [plots.named(own, n) for n in by]) for own in (table, points)
    )
    axes = along_x(fit, canvas.panels(ax, len(levels), shared=True), x)
    for panel, (name, own) in zip(axes, levels.items(), strict=True):
        plots.scatter(panel, readings.get(name, points[:0]), x, crowd=len(points))
        _lines(panel, own, plots.named(own, x))
        canvas.label(
            panel, plots.axis_name(own[plots.named(own, x)], x), fit.core.data.response_name
        )
        canvas.caption(panel, f"centiles, each with a {100 * level:g}% pointwise band")
        if by:
            canvas.title(panel, f"{', '.join(by)} = {name}")
    return axes if len(axes) > 1 else axes[0]


def _lines(ax: Any, table: pd.DataFrame, x: str) -> None:
    """Draw each centile, and name it at its right end. Names that would collide are moved apart."""
    colour, last = canvas.style(0)["color"], -np.inf
    gap = np.ptp([*ax.get_ylim(), table["estimate"].min(), table["estimate"].max()]) / 30
    for centile, own in table.dropna(subset="estimate").sort_values(x).groupby("centile"):
        along, heights = plots.drawable(own[x]), own["estimate"].to_numpy()
        ax.fill_between(along, own["lower"], own["upper"], color=colour, alpha=0.15, lw=0)
        ax.plot(along, heights, color=colour, lw=2 if centile == 50 else 1)
        last = max(heights[-1], last + gap)
        place = {"xytext": (3, 0), "textcoords": "offset points", "va": "center"}
        ax.annotate(f"{centile:g}", (along[-1], last), color=colour, size="x-small", **place)
