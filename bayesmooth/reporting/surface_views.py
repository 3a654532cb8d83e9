"""Gather the tables behind the plots of a surface."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.diagnostics.slices import along_x, curve_label, one_curve, shown_rows
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.wording import brief
from bayesmooth.posterior.bands import Kind
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.posterior.grids import along, at_quantiles, log_offset
from bayesmooth.reporting import canvas, maps, plots

SIDE = 48  # points along each side of a map
THIRD = (0.15, 0.5, 0.85)  # the quantiles of a third coordinate at which there is a map
SLICES = (0.1, 0.37, 0.63, 0.9)
MOST_PANELS = 36


def heights(
    fit: Fitted, ax: Any, term: str | None, derivative: int, wrt: str | None, scale: str
) -> Any:
    """A map of the surface, or of one of its derivatives."""
    wrt = wrt or _coordinates(fit, term)[0]
    which: Any = {"term": term, "derivative": derivative, "wrt": wrt, "scale": scale}

    def table(at: Any) -> pd.DataFrame:
        query = fit.core.locate(at, term=term).query
        far = fit.core.smoother.extrapolated(query)
        return pd.DataFrame({"value": fit.predict(at, **which), "extrapolated": far})

    name = curve_label(fit, term, _coordinates(fit, term), derivative, wrt, scale)
    return _maps(fit, ax, term, table, name, "RdBu_r" if term or derivative else "YlGnBu_r")


def errors(fit: Fitted, ax: Any, *, term: str | None = None) -> Any:
    """A map of the surface's standard error."""

    def table(at: Any) -> pd.DataFrame:
        return fit.band(at, term=term).assign(value=lambda band: band["se"])

    name = f"standard error of {curve_label(fit, term, _coordinates(fit, term))}"
    return _maps(fit, ax, term, table, name, "YlOrRd")


def difference(
    fit: Fitted, ax: Any, a: Mapping[str, Any], b: Mapping[str, Any], level: float, kind: Kind
) -> Any:
    """A map of one surface less another, hatched where the difference is clear."""

    def table(at: Any) -> pd.DataFrame:
        band = fit.contrast(a, b, at, level, kind)
        return band.assign(value=band["estimate"])

    name = " − ".join(", ".join(map(str, side.values())) for side in (a, b))
    axes = _maps(fit, ax, None, table, f"{curve_label(fit, None, None)}: {name}", "RdBu_r", a)
    words = f"hatched where the {100 * level:g}% {kind} band excludes zero"
    canvas.caption(np.ravel(axes)[-1], words)
    return axes


def slices(
    fit: Fitted,
    ax: Any,
    *,
    band: Kind = "pointwise",
    level: float = 0.95,
    term: str | None = None,
    wrt: str | None = None,
    at: Any = None,
) -> Any:
    """Curves with bands along one coordinate, at the values ``at`` of the next."""
    names = _coordinates(fit, term)
    x = checks.choice("column to plot along", wrt or names[0], names)
    z, *rest = (name for name in names if name != x)
    cuts = at_quantiles(fit.core.data, z, SLICES) if at is None else pd.Index(np.ravel(at))
    views = _panels(fit, term, rest, ())
    axes, line = (
        along_x(fit, canvas.panels(ax, len(views), shared=True), x),
        along(fit.core.data, x, 150),
    )
    for panel, view in zip(axes, views, strict=True):
        grid = {x: line[np.tile(np.arange(len(line)), len(cuts))], z: cuts.repeat(len(line))}
        table = fit.band(one_curve(fit, "", None, term) | view | grid, level, band, term=term)
        table.loc[table["extrapolated"], ["estimate", "lower", "upper"]] = np.nan
        table[plots.named(table, z)] = np.repeat([brief(cut) for cut in cuts], len(line))
        plots.curves(panel, table, x, [z], None, curve_label(fit, term, names), zero=bool(term))
        if len(views) > 1:
            canvas.title(panel, _title(view))
    return axes if len(axes) > 1 else axes[0]


def panel_count(fit: Fitted, term: str | None) -> int:
    """The number of maps that show a surface."""
    return len(_panels(fit, term, _coordinates(fit, term)[2:], ()))


def _coordinates(fit: Fitted, term: str | None) -> list[str]:
    if not (names := fit.core.needs(term).surface):
        raise InputError("This plot needs a surface, such as te(x, z). Name it with term=.")
    return list(names)


def _panels(fit: Fitted, term: str | None, third: list[str], fixed: Any) -> list[dict[str, Any]]:
    """Give one map to each level of ``by``, and to a few values of any third coordinate."""
    data, needs = fit.core.data, fit.core.needs(term)
    free = [name for name in needs.by if name not in dict(needs.held) and name not in fixed]
    values = {name: data.used_columns[name].unique().sort_values() for name in free}
    values |= {name: at_quantiles(data, name, THIRD) for name in third}
    each = ([own[[i]] for i in range(len(own))] for own in values.values())
    return [dict(zip(values, one, strict=True)) for one in product(*each)][:MOST_PANELS]


def _title(view: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {brief(value[0])}" for name, value in view.items())


def _maps(
    fit: Fitted,
    ax: Any,
    term: str | None,
    table: Callable[[Any], pd.DataFrame],
    name: str,
    colours: str,
    fixed: Any = (),
) -> Any:
    data, (x, z, *third) = fit.core.data, _coordinates(fit, term)
    sides = [pd.Series(along(data, own, SIDE), name=own) for own in (x, z)]
    grid = {x: sides[0].array.repeat(SIDE), z: sides[1].array[np.tile(np.arange(SIDE), SIDE)]}
    views, needs = _panels(fit, term, third, fixed), fit.core.needs(term)
    tables = [table(one_curve(fit, "", None, term) | view | grid) for view in views]
    values = np.array([t["value"].mask(t["extrapolated"]) for t in tables]).reshape(-1, SIDE, SIDE)
    levels = maps.contour_levels(values, signed=colours == "RdBu_r")
    axes, rows = canvas.panels(ax, len(views), shared=True), shown_rows(fit, x)
    for panel, view, own, found in zip(along_x(fit, axes, x), views, values, tables, strict=True):
        filled = maps.contours(panel, sides, own, levels, colours)
        if log_offset(data, z) == 0:
            panel.set_yscale("log")
        if "differs" in found:
            marks = (found["differs"] & ~found["extrapolated"]).to_numpy()
            maps.stipple(panel, sides, marks.reshape(SIDE, SIDE))
        kept = rows
        for column, value in (dict(needs.held) | view).items():
            kept = kept if column in third else kept[data.used_columns[column][kept] == value[0]]
        maps.readings(panel, [pd.Series(data.used_columns[column][kept]) for column in (x, z)])
        if view:
            canvas.title(panel, _title(view))
    maps.scale(axes, filled, name)
    return axes if len(axes) > 1 else axes[0]
