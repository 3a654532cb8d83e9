"""Slices through a model, and the readings to show beside them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Ints, extent
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.posterior.grids import GRID, default_grid, log_offset, strays, typical
from bayesmooth.posterior.query import Query

MAX_POINTS = 5_000


def main_column(fit: Fitted, term: str | None = None, wrt: str | None = None) -> str:
    """The column along the bottom of a plot."""
    needs = fit.core.needs(term)
    if not needs.columns:
        raise InputError("This model is one number, with no x to run along: see coefficients.")
    return checks.choice(
        "column to plot along", wrt or next(iter(needs.xs + needs.by), None), needs.columns
    )


def one_curve(fit: Fitted, x: str, at: Any, term: str | None = None) -> dict[str, Any]:
    """Hold every column but x at a typical value."""
    return {c: at if c == x else typical(fit.core.data, c) for c in fit.core.needs(term).columns}


def shown_rows(fit: Fitted, x: str) -> Ints:
    """Choose rows to draw, in order of x: all but any strays, or an even share of too many."""
    order = np.argsort(np.asarray(fit.core.data.frame.values[x]), kind="stable")
    order = order[~strays(fit.core.data, x)[order]]
    places = np.linspace(0, len(order) - 1, min(len(order), MAX_POINTS)).astype(np.intp)
    return np.asarray(order[places])


def partial_residuals(
    fit: Fitted, shown: list[str], term: str | None, rows: Ints | None = None
) -> pd.DataFrame:
    """The residuals added to the plotted curve; for one curve, the data themselves."""
    data, rows = fit.core.data, shown_rows(fit, shown[0]) if rows is None else rows
    needs = fit.core.needs(term)
    for name, value in needs.held:
        rows = rows[np.asarray(data.used_columns[name][rows]) == value[0]]
    named = [*shown, *(column for path in needs.paths for column in path)]
    at = one_curve(fit, "", None, term) | {c: data.used_columns[c][rows] for c in named}
    y = (
        fit.predict(at, term=term)
        + data.y[rows]
        - fit.core.smoother.predict(Query(data.frame[rows]))
    )
    return fit.core.locate(at, term=term).table({"estimate": y})


def fine_grid(fit: Fitted, term: str | None, x: str) -> dict[str, Any]:
    """The default grid along x, with enough points to show every turn of the curve."""
    needs = fit.core.needs(term)
    turns = 0.0 if needs.paths else 8 * fit.edf
    if needs.by and not needs.paths:  # each level shows only its own turns
        estimate = fit.core.smoother.reference().estimate
        turns = 8 * sum(map(estimate.smooth_df, range(len(estimate.model.smooths))))
    if needs.period and not needs.repeats and x == needs.xs[0]:
        turns += 24 * np.ptp(extent(fit.core.data.frame.values[x])) / needs.period
    if fit.core.data.schema.axes[x] is not None and x not in needs.by:
        needs = replace(needs, xs=(x,))
    count = int(np.clip(turns, GRID, 2000))
    return default_grid(fit.core.data, needs, dict(needs.held), count, shared=1.0)


def along_x(fit: Fitted, axes: Any, x: str) -> Any:
    """Put x on the scale that the model takes it on, for a logarithm, and return the axes."""
    offset = (
        log_offset(fit.core.data, x) if isinstance(fit.core.data.schema.axes[x], Numbers) else None
    )
    if offset is None:
        return axes
    low, high = extent(fit.core.data.frame.values[x])
    for ax in np.ravel(axes):
        if not offset:
            ax.set_xscale("log")
        elif high + offset > 10 * (low + offset):  # over less than a decade, a plain axis serves
            # Base 0 spaces the ticks evenly on the page; powers of ten would crowd at zero.
            ax.set_xscale("asinh", linear_width=offset, base=0, subs=None)
            ax.xaxis.get_major_locator().set_params(numticks=7)
            ax.xaxis.set_major_formatter("{x:g}")
            ax.minorticks_off()
    return axes
