"""Gather the tables behind the plots of groups and contrasts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.diagnostics.differences import pairs
from bayesmooth.diagnostics.slices import (
    along_x,
    curve_name,
    main_column,
    one_curve,
    partial_residuals,
)
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Ints
from bayesmooth.posterior.bands import Kind
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.posterior.grids import GRID, along, strays
from bayesmooth.reporting import canvas, plots, surface_views

POINTS = 60  # along each group's curve


def group_curves(fit: Fitted, x: str, shown: list[str], most: int) -> tuple[pd.DataFrame, Ints]:
    """Lay out some of the innermost groups, each over its own range of x.

    Returns the places, and for each row of the data the place of its group among them, or −1.
    """
    data, needs = fit.core.data, fit.core.needs()
    path = max(needs.paths, key=len)
    keys = pd.DataFrame({name: data.used_columns[name] for name in path})
    codes = keys.groupby(list(path), observed=True).ngroup().to_numpy()
    picked = np.unique(np.linspace(0, codes.max(), min(most, codes.max() + 1)).astype(np.intp))
    axis = data.schema.axes[x]
    assert axis is not None
    whole, ranks = axis.encode(x, along(data, x, GRID)), np.arange(GRID)
    places = pd.Series(np.interp(data.frame.values[x], whole, ranks)).mask(strays(data, x))
    ends = places.groupby(codes).agg(["min", "max"]).fillna(0).to_numpy()[picked]
    first = np.unique(codes, return_index=True)[1][picked].repeat(POINTS)
    steps = np.linspace(ends[:, 0], ends[:, 1], POINTS, axis=1).ravel()
    grid = axis.decode(np.interp(steps, ranks, whole))
    at = {c: v if c == x else v.repeat(len(grid)) for c, v in one_curve(fit, x, grid).items()}
    at |= {name: data.used_columns[name][first] for name in (*path, *shown) if name != x}
    return pd.DataFrame(at), np.where(places.isna(), -1, pd.Index(picked).get_indexer(codes))


def groups(
    fit: Fitted, ax: Any, *, band: Kind = "pointwise", level: float = 0.95, most: int = 24
) -> Any:
    """One panel a group: its readings, its own curve and band, and the population's curve."""
    needs, x = fit.core.needs(), main_column(fit)
    if not needs.paths or not needs.xs:
        raise InputError("The groups plot needs groups along an x: s(x, group=g), or x + re(g).")
    path = max(needs.paths, key=len)
    at, place = group_curves(fit, x, list(needs.by), checks.whole("most", most, 1, 120))
    axes = along_x(fit, canvas.panels(ax, len(at) // POINTS, shared=True), x)
    for i, panel in enumerate(axes):
        own = at.iloc[i * POINTS : (i + 1) * POINTS]
        points = partial_residuals(fit, [x, *needs.by, *path], None, np.flatnonzero(place == i))
        table = fit.band(own, level, band)
        plots.curves(panel, table, x, [], points, curve_name(fit))
        name = ", ".join(f"{column} {own[column].iloc[0]}" for column in path)
        plots.as_group(panel, own[x], fit.predict(own[list(needs.columns)]), name)
    if ax is None or hasattr(ax, "subplots"):
        canvas.headline(axes, f"{plots.caption(table)}; dashed: the population")
    return axes


def contrast(
    fit: Fitted,
    ax: Any,
    *,
    a: Mapping[str, Any] | None = None,
    b: Mapping[str, Any] | None = None,
    band: Kind = "simultaneous",
    level: float = 0.95,
    at: Any = None,
) -> Any:
    """A difference of two curves, with the stretches where it is clear marked."""
    if a is None or b is None:
        if len(found := pairs(fit)) != 1:
            raise InputError("Name the two curves, as in a={'g': 'treated'}, b={'g': 'control'}.")
        a, b = found[0]
    needs = fit.core.needs()
    if at is None and needs.surface and not set(needs.surface) & set(a):
        return surface_views.difference(fit, ax, a, b, level, band)
    table = fit.contrast(a, b, at, level, band)
    x = next((name for name in needs.xs if name not in a), main_column(fit))
    by = [name for name in fit.core.needs().by if name not in a]
    names = (", ".join(map(str, side.values())) for side in (a, b))
    (axes,) = along_x(fit, canvas.panels(ax, 1), x)
    plots.curves(axes, table, x, by, None, f"{curve_name(fit)}: " + " − ".join(names), zero=True)
    return axes
