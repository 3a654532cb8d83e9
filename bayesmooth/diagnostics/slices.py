"""Slices through a model, and the readings to show beside them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.errors import InputError
from bayesmooth.likelihoods.links import LINKS
from bayesmooth.model.per_row import TRIALS
from bayesmooth.numerics.arrays import Ints, extent
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.posterior.grids import GRID, default_grid, log_offset, strays, typical
from bayesmooth.posterior.query import Query

MAX_POINTS = 5_000
FEW_TRIALS, BINS = 5, 25  # rows with fewer trials are drawn pooled, in at most so many bins


def main_column(fit: Fitted, term: str | None = None, wrt: str | None = None) -> str:
    """The column along the bottom of a plot."""
    needs = fit.core.needs(term)
    if not needs.columns:
        raise InputError("This model is one number, with no x to run along: see coefficients.")
    return checks.choice(
        "column to plot along", wrt or next(iter(needs.xs + needs.by), None), needs.columns
    )


def curve_name(fit: Fitted) -> str:
    """Say what the curve is a curve of."""
    data, family = fit.core.data, fit.core.smoother.family
    name, roles = data.response_name, dict(data.spec.per_row)
    if family is not None and family.name == "binomial":
        success = data.spec.noise.success
        return f"probability of {name}" + (f" = {success}" if success else "")
    if family is not None and family.curves:
        share = data.spec.noise.quantile or 0.5
        name = f"{'median' if share == 0.5 else f'{share:g} quantile'} of {name}"
    if "exposure" in roles:
        return f"{name} for each unit of {str(roles['exposure']).removesuffix('=')}"
    return name + " (at an offset of 0)" * ("offset" in roles)


def curve_label(
    fit: Fitted,
    term: str | None,
    shown: Sequence[str] | None,
    derivative: int = 0,
    wrt: str = "",
    scale: str = "response",
) -> str:
    """Name the heights in a plot along the columns ``shown``."""
    label, needs = term or curve_name(fit), fit.core.needs(term)
    if scale == "original":
        label = label.replace(fit.core.data.response_name, fit.core.data.spec.response.columns[0])
    if (
        (term or scale == "link")
        and (family := fit.core.smoother.family)
        and family.link != "identity"
    ):
        label += f" ({family.link} scale)"
    if derivative:
        per = "day" if fit.core.data.columns[wrt].dtype.kind in "Mm" else wrt
        return f"{label} per {per}" + ("", "²", "³")[derivative - 1]
    if term is None and shown is not None and set(needs.columns) - {*shown, *needs.by}:
        label += ("\n" if len(label) > 20 else " ") + "(adjusted for the other terms)"
    return label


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
    frame, observed = data.frame[rows], data.y[rows]
    if (family := fit.core.smoother.family) is None:
        y = fit.predict(at, term=term) + observed - fit.core.scaled(Query(frame)).predict()
        return fit.core.locate(at, term=term).table({"estimate": y})
    link, trials = LINKS[family.link], frame.values.get(TRIALS, 1.0)
    own, there = (
        link.within(eta)
        for eta in (
            fit.core.scaled(Query(frame, scale="link")).predict(),
            fit.predict(at, term=term, scale="link"),
        )
    )
    # A residual in η, which is carried to the response's scale at the plotted curve.
    slope, errors = link.slope(own, mu := family.mean(own)), observed / trials - mu
    carried = 1.0 if term else link.slope(there, family.mean(there))
    table = fit.core.locate(at, term=term).table({"estimate": fit.predict(at, term=term)})
    if (
        family.name != "binomial"
        or np.median(trials) >= FEW_TRIALS
        or not isinstance(frame.values[shown[0]], np.ndarray)
    ):
        return table.assign(estimate=table["estimate"] + carried * errors / slope)
    table = table.assign(
        **{"errors=": trials * errors, "slope=": trials * slope, "carried=": carried}
    )
    pooled = _binned(table, shown, ["estimate", "errors=", "slope=", "carried="])
    shares = pooled["estimate"] + pooled["carried="] * pooled["errors="] / pooled["slope="]
    return pooled.assign(estimate=shares if term else shares.clip(0, 1))


def _binned(table: pd.DataFrame, shown: list[str], averaged: list[str]) -> pd.DataFrame:
    """Pool rows that are in order of x into bins, since single zeros and ones show little."""
    x, *by = (f"{name}_" if name == "estimate" else name for name in shown)
    levels = table.groupby(by or np.zeros(len(table)), observed=True)
    size = levels[x].transform("size")
    bins = levels.cumcount() * np.clip(np.sqrt(size).round(), 1, BINS) // size
    keys = levels.ngroup().to_numpy() * BINS + bins.to_numpy()
    pooled = table.groupby(keys).first()
    pooled[x] = table.groupby(keys)[x].median()
    pooled[averaged] = table.groupby(keys)[averaged].mean()
    return pooled


def fine_grid(fit: Fitted, term: str | None, x: str) -> dict[str, Any]:
    """The default grid along x, with enough points to show every turn of the curve."""
    needs = replace(fit.core.needs(term), surface=())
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
