"""Draw a surface as a map with contours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib import rcParams
lazy from matplotlib.ticker import MaxNLocator

from bayesmooth.numerics.arrays import Floats
from bayesmooth.reporting.canvas import label, plain
from bayesmooth.reporting.plots import axis_name, drawable


def contour_levels(values: Floats, *, signed: bool) -> Floats:
    """Choose round heights that span some values; if they are ``signed``, evenly about zero."""
    values = values[np.isfinite(values)]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
    low, high = (min(low, -high), max(high, -low)) if signed else (low, high)
    if high - low <= 1e-9 * max(abs(low), abs(high)):
        low, high = low - (margin := abs(low) / 10 or 1.0), high + margin
    return np.asarray(MaxNLocator(12, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))


def contours(
    ax: Any, sides: Sequence[pd.Series[Any]], heights: Floats, levels: Floats, colours: str
) -> Any:
    """Fill and label contours. ``heights`` has a row for each x, and is NaN where there is none."""
    x, z = map(drawable, sides)
    masked = np.ma.masked_invalid(heights.T)
    filled = ax.contourf(x, z, masked, levels, cmap=colours)
    if masked.count() and masked.min() < masked.max():
        lines = ax.contour(x, z, masked, levels[::2], colors="black", linewidths=0.4, alpha=0.7)
        ax.clabel(lines, fontsize="x-small")
    label(ax, *(axis_name(side, str(side.name)) for side in sides))
    return filled


def readings(ax: Any, places: Sequence[pd.Series[Any]]) -> None:
    """Mark where the readings lie, unless they are too many to tell anything."""
    if (n := len(places[0])) <= 2000:
        size, alpha = (
            np.clip(60 / max(n, 1) ** 0.5, 1.5, 7),
            np.clip(6 / max(n, 1) ** 0.5, 0.2, 0.7),
        )
        ax.scatter(*map(drawable, places), size, "black", alpha=alpha, lw=0)


def stipple(ax: Any, sides: Sequence[pd.Series[Any]], marks: Floats) -> None:
    """Hatch where a difference is clear."""
    if marks.any():
        hatched = ax.contourf(
            *map(drawable, sides), 1.0 * marks.T, [0.5, 2], colors="none", hatches=["//"]
        )
        hatched.set(edgecolor=rcParams["text.color"], linewidth=0, hatch_linewidth=0.4)


def scale(axes: Any, filled: Any, name: str) -> None:
    """Put one colour bar beside the last of some maps."""
    bar = axes[-1].figure.colorbar(filled, ax=list(axes), fraction=0.05, pad=0.03)
    bar.set_label(plain(name))
    bar.outline.set_visible(False)
