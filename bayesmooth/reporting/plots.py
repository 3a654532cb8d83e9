"""Draw tables and arrays on Matplotlib axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
lazy from matplotlib.ticker import NullFormatter, ScalarFormatter

from bayesmooth.numerics.arrays import Floats, extent
from bayesmooth.reporting import canvas
from bayesmooth.reporting.canvas import GREY, label, legend, plain, style, title

BALLOONED = 3.0  # times the median width of a band


def curves(
    ax: Any,
    band: pd.DataFrame,
    x: str,
    by: Sequence[str],
    points: pd.DataFrame | None,
    y: str,
    *,
    zero: bool = False,
    members: pd.DataFrame | None = None,
    hidden: int = 0,
) -> None:
    """Draw a band table, one colour for each level of ``by``, over ``points`` and ``members``.

    ``hidden`` counts the readings that are left out of ``points`` for lying far along x.
    """
    low, high = _window(band, np.zeros(0) if points is None else points["estimate"].to_numpy())
    if points is not None:
        inside = points["estimate"].between(low, high)
        points, hidden = points[inside], hidden + int((~inside).sum())
    if zero:
        ax.axhline(0, color=GREY, lw=0.6)
    with canvas.heights_within(ax, low, high):
        _levels(ax, band, x, by, points, members)
    label(ax, axis_name(band[named(band, x)], x), y)
    off = f"; {hidden:,} far-off reading{'s' * (hidden > 1)} not shown" if hidden else ""
    canvas.caption(ax, caption(band) + off)


def _window(band: pd.DataFrame, readings: Floats) -> tuple[float, float]:
    """Give the heights to show: those that the data support, and their range again either way.

    A stray reading, or a band that balloons beyond the data or across a gap, would flatten all the
    rest. A height that the curve surely reaches is always shown.
    """
    band = band.dropna(subset="estimate")
    band = band if band["extrapolated"].all() else band[~band["extrapolated"]]
    width = band["upper"] - band["lower"]
    firm = band[width <= BALLOONED * width.median()]
    reached = [firm["lower"].min(), firm["upper"].max(), band["lower"].max(), band["upper"].min()]
    heights = pd.Series([*reached, *(extent(readings) if len(readings) else ())])
    low, high = heights.min(), heights.max()
    return (2 * low - high, 2 * high - low) if low < high else (-np.inf, np.inf)


def _levels(
    ax: Any,
    band: pd.DataFrame,
    x: str,
    by: Sequence[str],
    points: pd.DataFrame | None,
    members: pd.DataFrame | None,
) -> None:
    column, by = named(band, x), [named(band, name) for name in by]
    readings, groups = ({} if table is None else split(table, by) for table in (points, members))
    entries = []
    for i, (name, part) in enumerate(split(band, by).items()):
        look = style(i)
        if points is not None and name in readings:
            scatter(ax, readings[name], x, look["color"] if by else GREY, len(points))
        if name in groups:
            for _, own in groups[name].groupby("curve"):
                ax.plot(
                    drawable(own[column]), own["estimate"], color=look["color"], lw=0.5, alpha=0.3
                )
        if len(part) < 8 or part[column].dtype.kind not in "fiuMm":
            errors = [part["estimate"] - part["lower"], part["upper"] - part["estimate"]]
            line = ax.errorbar(
                drawable(part[column]), part["estimate"], errors, fmt="o", color=look["color"]
            )
        else:
            part = part.sort_values(column)
            along = drawable(part[column])
            ax.fill_between(
                along, part["lower"], part["upper"], color=look["color"], alpha=0.22, lw=0
            )
            (line,) = ax.plot(along, part["estimate"], lw=2, zorder=3, **look)
            if "differs" in part:
                clear = part["estimate"].where(part["differs"])
                ax.plot(along, clear, lw=5, color=look["color"], solid_capstyle="butt")
        entries.append((line, name))
    if by:
        legend(ax, entries, ", ".join(by))


def caption(band: pd.DataFrame) -> str:
    """Say what a band is."""
    kind, interval = band.attrs["kind"], band.attrs["interval"]
    words = kind if kind == "prediction" else f"{kind} {interval}"
    marked = "; thick where it excludes zero" if "differs" in band else ""
    return f"{100 * band.attrs['level']:g}% {words} band{marked}"


def as_group(ax: Any, at: pd.Series[Any], population: Floats, name: str) -> None:
    """Finish one group's panel."""
    ax.plot(drawable(at), population, color=canvas.ink(), lw=1, ls="--")
    title(ax, name)


def scatter(ax: Any, points: pd.DataFrame, x: str, colour: str = GREY, crowd: int = 0) -> None:
    """Draw readings, fainter and smaller the more there are."""
    n = max(crowd, len(points), 1)
    size, alpha = np.clip(250 / n**0.5, 3, 18), np.clip(8 / n**0.5, 0.15, 0.6)
    along = drawable(points[named(points, x)])
    ax.scatter(along, points["estimate"], size, colour, alpha=alpha, lw=0, rasterized=n > 1000)


def lines(ax: Any, at: Any, columns: Floats, x: str, y: str, names: Sequence[str] = ()) -> None:
    """Draw each column against ``at``."""
    at = pd.Series(at)
    drawn = [
        ax.plot(drawable(at), column, lw=1.5 if names else 1.0, color=style(i)["color"])[0]
        for i, column in enumerate(columns.T)
    ]
    legend(ax, list(zip(drawn, names, strict=False)))
    label(ax, axis_name(at, x), y)


def transfer(ax: Any, values: Floats) -> None:
    """Draw a smoother's eigenvalues."""
    ax.plot(np.arange(1, len(values) + 1), values, "o-", ms=4, lw=1, color=style(0)["color"])
    ax.xaxis.get_major_locator().set_params(integer=True)
    label(ax, "component", "share kept")


def criterion(ax: Any, profile: pd.DataFrame, marked: Sequence[float]) -> None:
    """Draw the first criterion against the degrees of freedom, and mark some of them."""
    name = profile.columns[2]
    ax.plot(profile["edf"], profile[name], color=GREY)
    for i, edf in enumerate(marked):
        ax.axvline(edf, lw=1.2, **style(i))
    near = profile[name][profile["edf"] <= 2 * max(marked)]
    if np.isfinite(near).all() and near.max() > near.min():  # leave out the wall at interpolation
        ax.set_ylim(near.min() - np.ptp(near) / 20, near.max() + np.ptp(near) / 20)
    ax.set_xscale("log")
    ax.set_xticks(
        [t for t in (1, 2, 5, 10, 20, 50, 100, 200, 500) if t <= 1.1 * profile["edf"].max()]
    )
    ax.xaxis.set_major_formatter(ScalarFormatter())
    ax.xaxis.set_minor_formatter(NullFormatter())
    label(
        ax,
        "effective degrees of freedom",
        f"{'estimated risk' if name == 'risk' else name.upper()} (lower is better)",
    )


def details(ax: Any, table: pd.DataFrame, x: str) -> None:
    """Draw wavelet coefficients as spikes, each level to its own scale."""
    for level, part in table.groupby("level"):
        scale = 0.45 / (part["raw"].abs().max() or 1.0)
        part = part.loc[part["raw"].abs().nlargest(2000).index]
        raw = ax.vlines(drawable(part["x"]), level, level + scale * part["raw"], "#bbbbbb", lw=1)
        kept = ax.vlines(
            drawable(part["x"]), level, level + scale * part["shrunk"], style(0)["color"], lw=2
        )
        ax.axhline(level, color=GREY, lw=0.3)
    ax.set_yticks(table["level"].unique())
    legend(ax, [(raw, "raw"), (kept, "kept")])
    label(ax, x, "level (1 is the finest), each to its own scale")


def periodogram(ax: Any, table: pd.DataFrame, x: str) -> None:
    """Draw squared coefficients against frequency, without the constant."""
    table = table.iloc[1:]
    kept = table[table["shrunk"] != 0]
    (raw,) = ax.plot(table["frequency"], table["power"], color="#bbbbbb", lw=0.8)
    (shrunk,) = ax.plot(kept["frequency"], kept["shrunk"] ** 2, "o", ms=3, color=style(0)["color"])
    (noise,) = ax.plot(table["frequency"], table["se"] ** 2, lw=1, **style(1))
    ax.set_yscale("log")
    legend(ax, [(raw, "raw"), (shrunk, "shrunk"), (noise, "noise")])
    label(ax, f"cycles for each unit of {x}", "power")


def diagnostics(axes: Any, at: pd.Series[Any], shown: Floats, ordered: Floats, x: str) -> None:
    """Draw four views of standardised residuals; ``ordered`` holds all of them, in order of x."""
    for ax, values, name in ((axes[0], shown, "residual"), (axes[1], np.abs(shown), "|residual|")):
        scatter(ax, pd.DataFrame({"x": at, "estimate": values}), "x")
        ax.axhline(0 if ax is axes[0] else np.sqrt(2 / np.pi), **style(0))
        label(ax, axis_name(at, x), f"standardised {name}")
    n = len(ordered)
    ranks = np.unique(
        np.concatenate(
            [np.linspace(0, n - 1, 500), np.arange(50) % n, -np.arange(1, 51) % n]
        ).astype(int)
    )
    normal = ndtri((ranks + 0.5) / n)
    scatter(axes[2], pd.DataFrame({"x": normal, "estimate": np.sort(ordered)[ranks]}), "x")
    axes[2].plot(normal, normal, **style(0))
    label(axes[2], "normal quantile", "sorted residual")
    lags = np.arange(1, min(n // 2, 25) + 1)
    correlations = [ordered[lag:] @ ordered[:-lag] / (ordered @ ordered or 1.0) for lag in lags]
    axes[3].axhspan(-1.96 / n**0.5, 1.96 / n**0.5, color=style(0)["color"], alpha=0.15, lw=0)
    axes[3].vlines(lags, 0, correlations, GREY)
    axes[3].axhline(0, **style(0))
    label(axes[3], "lag", "autocorrelation")


def named(table: pd.DataFrame, name: str) -> str:
    """Find a user's column, which has an underscore if a result took its name."""
    return f"{name}_" if f"{name}_" in table and name in table else name


def split(table: pd.DataFrame, by: Sequence[str]) -> dict[str, pd.DataFrame]:
    """Part a table by the levels of some columns."""
    if not by:
        return {"": table}
    groups = table.groupby(list(by), sort=False, observed=True)
    return {", ".join(map(str, key)): part for key, part in groups}


def drawable(column: pd.Series[Any]) -> Any:
    """Give a column in a form that Matplotlib can place."""
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return column.dt.tz_localize(None).to_numpy()
    if column.dtype.kind == "m":
        return column.to_numpy() / np.timedelta64(1, "h")
    return column.to_numpy() if column.dtype.kind in "fiuM" else [plain(v) for v in column]


def axis_name(column: pd.Series[Any], name: str) -> str:
    """Name the axis along which a column is drawn."""
    return f"{name} (hours)" if column.dtype.kind == "m" else name
