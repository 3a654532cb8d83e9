"""Gather the tables behind each kind of plot."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.diagnostics.assumptions import standardised
from bayesmooth.diagnostics.slices import (
    along_x,
    curve_label,
    fine_grid,
    main_column,
    one_curve,
    partial_residuals,
    shown_rows,
)
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.wording import brief
from bayesmooth.numerics.arrays import extent
from bayesmooth.posterior import naming
from bayesmooth.posterior.bands import Kind
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.posterior.grids import GRID, along, strays
from bayesmooth.posterior.query import Query
from bayesmooth.reporting import canvas, chart_views, group_views, plots, surface_views
from bayesmooth.reporting.fonts import make_legible
from bayesmooth.reporting.names import Names

MAX_CURVES = 150
MOST_TICKS = 12


def plot(fit: Fitted, kind: str, ax: Any, options: dict[str, Any]) -> Any:
    """Draw one kind of plot."""
    view = VIEWS[checks.choice("kind of plot", kind, VIEWS)]
    if kind in ("kernels", "residuals", "noise"):
        fit.core.require_rows(f"The {kind} plot")
    names = Names.of(fit.core.data, options.pop("labels", None))
    for name in options:
        checks.choice(
            f"option of the {kind} plot", name, list(inspect.signature(view).parameters)[2:]
        )
    axes = view(fit, ax, **options)
    names.relabel(np.ravel(axes)[0].figure)
    make_legible(np.ravel(axes)[0].figure)
    return axes


def curve(
    fit: Fitted,
    ax: Any,
    *,
    band: Kind = "pointwise",
    level: float = 0.95,
    at: Any = None,
    term: str | None = None,
    derivative: int = 0,
    wrt: str | None = None,
    scale: str = "response",
) -> Any:
    """The curve and its band, over the data; or the map of a surface."""
    needs = fit.core.needs(term)
    if needs.surface and at is None and wrt in (None, *needs.surface):
        return surface_views.heights(fit, ax, term, derivative, wrt, scale)
    x, by = main_column(fit, term, wrt), [c for c in needs.by if c not in dict(needs.held)]
    by = [name for name in by if name != x]
    points = None if derivative else partial_residuals(fit, [x, *by], term)
    if points is not None and scale == "original":
        own = fit.core.scaled(Query(fit.core.data.frame, scale=scale))
        points["estimate"] = own.on_original(points["estimate"].to_numpy())
    elif fit.core.smoother.family and (x not in needs.xs if term else scale == "link"):
        points = None  # on the link's scale, single readings would dwarf the effects
    if at is None:
        at = fine_grid(fit, term, x)
        if (
            needs.repeats
            and x == needs.xs[0]
            and np.ptp(extent(fit.core.data.frame.values[x])) > needs.period
        ):
            at[x] = _folded(fit, x, at[x], needs.period, squeeze=True)
            if points is not None:
                points[x] = _folded(fit, x, pd.Index(points[x]), needs.period)
    table = fit.band(
        at,
        level,
        band,
        term=term,
        derivative=derivative,
        wrt=x if derivative else None,
        scale=scale,
    )
    label = curve_label(fit, term, [x], derivative, x, scale)
    (axes,) = along_x(fit, canvas.panels(ax, 1), x)
    members = None
    if needs.paths and x in needs.xs and term is None:
        places = group_views.group_curves(fit, x, by, MAX_CURVES)[0]
        values = fit.predict(places, derivative=derivative, wrt=x, scale=scale)
        members = fit.core.locate(places).table({"estimate": values})
        members["curve"] = np.arange(len(places)) // group_views.POINTS
    hidden, zero = (
        0 if points is None else int(strays(fit.core.data, x).sum()),
        bool(derivative or term),
    )
    plots.curves(axes, table, x, by, points, label, zero=zero, members=members, hidden=hidden)
    places = table[plots.named(table, x)].unique()
    if x not in needs.xs and places.dtype.kind in "fiu" and len(places) <= MOST_TICKS:
        axes.set_xticks(places)  # the numbers are a factor's labels
    return axes


def terms(fit: Fitted, ax: Any, *, band: Kind = "pointwise", level: float = 0.95) -> Any:
    """One panel for each smooth's and each factor's own effect, over its partial residuals."""
    model = fit.core.smoother.penalised("The terms plot").model
    factors = [term for term in model.parametric if term.factors and term.x is None]
    names = dict.fromkeys(term.name for term in (*model.smooths, *factors))
    if not names:
        raise InputError("The model has no smooth or factor to plot: see coefficients.")
    counts = [surface_views.panel_count(fit, n) if fit.core.needs(n).surface else 1 for n in names]
    axes = canvas.panels(ax, sum(counts))
    for own, name in zip(np.split(axes, np.cumsum(counts)), names, strict=False):
        curve(fit, own, band=band, level=level, term=name)
    return axes


def basis(fit: Fitted, ax: Any, *, term: str | None = None) -> Any:
    """One curve's basis functions."""
    penalised = fit.core.smoother.penalised("The basis plot")
    name = penalised.model.penalties[naming.curve_index(penalised.model, term)].name
    x = main_column(fit, name)
    at = one_curve(fit, x, along(fit.core.data, x, 600), name)
    (axes,) = along_x(fit, canvas.panels(ax, 1), x)
    plots.lines(axes, at[x], fit.basis(at, term=name), x, f"basis functions of {name}")
    return axes


def kernels(fit: Fitted, ax: Any, *, at: Any = None) -> Any:
    """The weights that the estimate at a few points gives to each row."""
    x = main_column(fit)
    if at is None:
        ranks = np.argsort(fit.core.data.frame.values[x])[np.linspace(0, fit.n - 1, 11, dtype=int)]
        at = fit.core.data.used_columns[x][ranks[[1, 5, 9]]]
    at = one_curve(fit, x, at)
    rows = shown_rows(fit, x)
    weights = fit.linear.weights(at)[:, rows].T
    (axes,) = along_x(fit, canvas.panels(ax, 1), x)
    names = [f"at {brief(place)}" for place in fit.core.locate(at).table({})[x]]
    plots.lines(axes, fit.core.data.used_columns[x][rows], weights, x, "weight", names)
    return axes


def spectrum(fit: Fitted, ax: Any) -> Any:
    """The smoother's eigenvalues, and its leading eigenvectors."""
    x, (values, vectors) = main_column(fit), fit.linear.spectrum(5)
    axes, rows = canvas.panels(ax, 2), shown_rows(fit, x)
    plots.transfer(axes[0], values[: int(4 * fit.edf) + 10])
    names = [f"{j + 1}: keeps {value:.0%}" for j, value in enumerate(values[:5])]
    plots.lines(
        along_x(fit, axes[1], x),
        fit.core.data.used_columns[x][rows],
        vectors[rows],
        x,
        "vector",
        names,
    )
    return axes


def profile(fit: Fitted, ax: Any, *, term: str | None = None) -> Any:
    """The criterion, beside fits with less and more smoothing than was chosen."""
    table = fit.profile(term)
    axes = canvas.panels(ax, 2)
    x = main_column(fit, term)
    at = one_curve(fit, x, along(fit.core.data, x, 300), term)
    near = [int(np.argmin(np.abs(table["edf"] - fit.edf * f))) for f in (0.5, 2.5) if len(table)]
    others = [fit.core.smoother.retuned(table.iloc[i, 0], term) for i in near]
    fits = [fit.core, *(replace(fit.core, smoother=other) for other in others)]
    edfs = [each.smoother.edf for each in fits]
    names = [f"edf {edf:.3g}" + " (chosen)" * (i == 0) for i, edf in enumerate(edfs)]
    plots.criterion(axes[0], table, edfs)
    plots.scatter(along_x(fit, axes[1], x), partial_residuals(fit, [x], term), x)
    curves = np.column_stack([each.predict(at, term=term) for each in fits])
    plots.lines(axes[1], at[x], curves, x, term or fit.core.data.response_name, names)
    return axes


def prior(fit: Fitted, ax: Any, *, n: int = 30, seed: Any = 0, priors: Any = None) -> Any:
    """Curves from the prior, over the data."""
    x = main_column(fit)
    at, (axes,) = one_curve(fit, x, along(fit.core.data, x, GRID)), canvas.panels(ax, 1)
    curves = fit.prior_draws(n, at, seed=seed, priors=priors)
    points = partial_residuals(fit, [x], None)
    plots.lines(
        along_x(fit, axes, x),
        at[x],
        curves.T,
        x,
        f"{fit.core.data.response_name} (curves from the prior)",
    )
    plots.scatter(axes, points, x)
    low, high = points["estimate"].min(), points["estimate"].max()
    axes.set_ylim(2 * low - high, 2 * high - low)  # heavy tails would otherwise flatten the rest
    return axes


def transform(fit: Fitted, ax: Any) -> Any:
    """The raw and shrunk coefficients: by level and place, or as a periodogram."""
    table, (axes,) = fit.transform(), canvas.panels(ax, 1)
    (plots.details if "level" in table else plots.periodogram)(axes, table, main_column(fit))
    return axes


def residuals(fit: Fitted, ax: Any) -> Any:
    """The standardised residuals: along x, their size along x, against normal, and lag one."""
    x, axes = main_column(fit), canvas.panels(ax, 4)
    along_x(fit, axes[:2], x)
    rows, standard = shown_rows(fit, x), standardised(fit)
    if (
        fit.core.smoother.interval == "credible"
        and (noise := fit.core.smoother.reference().errors).likelihood.is_heavy
    ):
        standard = fit.residuals[fit.core.data.used] * np.sqrt(noise.precision) / fit.sigma
    elif fit.core.smoother.interval != "credible":
        standard = (
            fit.residuals[fit.core.data.used]
            * np.sqrt(fit.core.data.precision)
            / (fit.sigma or 1.0)
        )
    order = np.argsort(np.asarray(fit.core.data.frame.values[x]), kind="stable")
    plots.diagnostics(
        axes, pd.Series(fit.core.data.used_columns[x][rows]), standard[rows], standard[order], x
    )
    return axes


def noise(fit: Fitted, ax: Any, *, level: float = 0.95) -> Any:
    """The size of the noise along x, over the absolute residuals."""
    x, (axes,) = main_column(fit), canvas.panels(ax, 1)
    rows = shown_rows(fit, x)
    sizes = np.abs(fit.residuals[fit.core.data.used] * np.sqrt(fit.core.data.precision))[rows]
    points = fit.core.locate(one_curve(fit, x, fit.core.data.used_columns[x][rows])).table(
        {"estimate": sizes}
    )
    table = fit.noise(one_curve(fit, x, along(fit.core.data, x, GRID)), level)
    plots.curves(along_x(fit, axes, x), table, x, [], points, "sigma, over the absolute residuals")
    return axes


def side_by_side(
    fits: Mapping[str, Fitted], ax: Any = None, *, shared: bool = True, **options: Any
) -> Any:
    """One panel a fit."""
    axes, captions = canvas.panels(ax, len(fits), shared=shared), []
    for panel, (name, fit) in zip(axes, fits.items(), strict=True):
        fit.plot(ax=panel, **options)
        captions.append(canvas.caption(panel, "").partition(";")[0])
        canvas.title(panel, f"{name} (edf {fit.edf:.3g})")
    if ax is None or hasattr(ax, "subplots"):
        canvas.headline(axes, " or ".join(dict.fromkeys(captions)))
    make_legible(axes[0].figure)
    return axes


def _folded(fit: Fitted, x: str, column: Any, period: Any, *, squeeze: bool = False) -> Any:
    """Bring values into the first cycle: wrap them or, for a grid, squeeze them."""
    axis, start = fit.core.data.schema.axes[x], extent(fit.core.data.frame.values[x])[0]
    assert axis is not None
    past = axis.encode(x, column) - start
    return axis.decode(start + (past * period / past.max() if squeeze else past % period))


VIEWS: dict[str, Callable[..., Any]] = {
    "fit": curve,
    "terms": terms,
    "centiles": chart_views.chart,
    "se": surface_views.errors,
    "slices": surface_views.slices,
    "groups": group_views.groups,
    "contrast": group_views.contrast,
    "basis": basis,
    "kernels": kernels,
    "spectrum": spectrum,
    "profile": profile,
    "prior": prior,
    "residuals": residuals,
    "noise": noise,
    "transform": transform,
}
