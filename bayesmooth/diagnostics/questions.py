"""Questions about a curve, answered from its bands and draws, so for every method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.diagnostics.differences import runs
from bayesmooth.diagnostics.slices import fine_grid, main_column, one_curve
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Axis, Numbers, positions
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.tables import as_mapping
from bayesmooth.numerics.arrays import Floats, extent
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.posterior.grids import along

DRAWS = 4_000


@dataclass(frozen=True)
class Test:
    """The outcome of a test."""

    __test__ = False  # not for pytest to collect

    null: str
    statistic: float
    p_value: float
    method: str


def features(fit: Fitted, level: float, term: str | None, wrt: str | None) -> pd.DataFrame:
    """Find where the derivative's simultaneous band excludes zero, and the turns between."""
    needs = fit.core.needs(term)
    if not needs.xs:
        raise InputError("The model has no numeric x, so it neither rises nor falls.")
    x = main_column(fit, term, wrt)
    at = pd.DataFrame(fit.core.locate(fine_grid(fit, term, x), term=term).shown)
    band = fit.band(at, level, "simultaneous", derivative=1, wrt=x, term=term)
    heights = fit.predict(at, term=term)
    by = [name for name in needs.by if name in at and name != x]
    # A baseline's band ignores that its smoothing was chosen from y, so its test must agree.
    believed = fit.core.smoother.interval == "credible" or fit.test().p_value < 1 - level
    least = 1e-9 * np.abs(heights).max() / np.ptp(extent(fit.core.data.frame.values[x]))
    signs = 1 * (band["lower"] > least).to_numpy() - (band["upper"] < -least).to_numpy()
    signs *= believed & ~band["extrapolated"].to_numpy()
    slopes, found = band["estimate"].to_numpy(), []
    for rows in at.groupby(by, sort=False, observed=True).indices.values() if by else [at.index]:
        start, own = rows[0], signs[rows]
        stretches = sorted((start + a, start + b, s) for s in (1, -1) for a, b in runs(own == s))
        for i, (first, last, sign) in enumerate(stretches):
            steepest = first + np.argmax(sign * slopes[first : last + 1])
            found.append(("rising" if sign > 0 else "falling", steepest, first, last))
            if i + 1 < len(stretches) and stretches[i + 1][2] != sign:
                end = stretches[i + 1][0]
                turn = last + np.argmax(sign * heights[last : end + 1])
                found.append(("peak" if sign > 0 else "trough", turn, last, end))
    names, *places = ([row[j] for row in found] for j in range(4))
    columns = {name: at[name].array[places[0]] for name in by} | {
        "feature": pd.array(names, dtype=str)
    }
    return pd.DataFrame(
        columns | {n: at[x].array[p] for n, p in zip(("x", "lower", "upper"), places, strict=True)}
    )


def derive(
    fit: Fitted, func: Callable[[Floats], Any], at: Any, level: float, seed: Any, which: Any
) -> pd.Series | pd.DataFrame:
    """Apply a function to the curve and to each of its draws."""
    if not callable(func):
        raise InputError("func must be a function of the curve's values, such as numpy.max.")
    tail = (1 - checks.probability("level", level)) / 2
    estimate = np.asarray(
        func(fit.predict(fit.core.locate(at, **which).shown, **which)), dtype=float
    )
    values = np.array(
        [func(draw) for draw in fit.draws(DRAWS, at, seed=seed, **which)], dtype=float
    )
    lower, upper = np.quantile(values.reshape(DRAWS, -1), [tail, 1 - tail], axis=0)
    table = pd.DataFrame({"estimate": estimate.ravel(), "lower": lower, "upper": upper})
    return table if estimate.ndim else table.iloc[0].rename(None)


def area(fit: Fitted, a: Any, b: Any, at: Any, level: float, seed: Any, which: Any) -> pd.Series:
    """Integrate by Simpson's rule."""
    x, axis, others = _line(fit, at, which)
    ends = positions("The limits", [a, b], axis)
    if not np.isfinite(ends).all():
        raise InputError("area needs two limits that are not missing.")
    count, (low, high) = int(np.clip(4 * fit.edf, 200, 1000)) + 1, np.sort(ends)
    own = axis.encode(x, along(fit.core.data, x, count))
    edges = np.union1d(np.linspace(low, high, count // 2), own[(low < own) & (own < high)])
    sixths = np.sign(ends[1] - ends[0]) * np.diff(edges) / 6
    places = np.concatenate([edges, (edges[1:] + edges[:-1]) / 2])
    weights = np.concatenate([np.append(sixths, 0) + np.append(0, sixths), 4 * sixths])
    return derive(fit, weights.dot, others | {x: axis.decode(places)}, level, seed, which)


def invert(
    fit: Fitted, y: Any, at: Any, level: float, weight: Callable[[Any], Any], seed: Any, which: Any
) -> pd.Series:
    """Find, within the data, where draws of the curve plus a reading's noise cross ``y``."""
    x, axis, others = _line(fit, at, which)
    target, tail = positions("y", y, Numbers()), (1 - checks.probability("level", level)) / 2
    if (
        len(target) != 1
        or not np.isfinite(target[0])
        or which.get("term")
        or which.get("derivative")
    ):
        raise InputError("invert takes one reading of y, and no term or derivative.")
    grid = along(fit.core.data, x, 400)
    at, rng = others | {x: grid}, checks.generator(seed)
    places = fit.core.locate(at, **which | {"new_groups": True})  # a reading belongs to some group
    noise = fit.core.smoother.noise(places.query, conditional=False).weighted(weight(places))
    curves = fit.draws(DRAWS, at, seed=rng, **which | {"new_groups": True}) + noise.one_reading(
        DRAWS, rng
    )
    numbers = axis.encode(x, grid)

    def crossings(gaps: Floats) -> tuple[Floats, Floats]:
        row, left = np.nonzero((gaps[:, :-1] > 0) != (gaps[:, 1:] > 0))
        share = gaps[row, left] / (gaps[row, left] - gaps[row, left + 1])
        return numbers[left] + share * np.diff(numbers)[left], np.bincount(row, minlength=len(gaps))

    spots, counts = crossings(curves - target)
    ends = (
        np.quantile(spots, [tail, 0.5, 1 - tail], method="nearest")
        if len(spots)
        else np.full(3, np.nan)
    )
    best = crossings(fit.predict(at, **which)[None] - target)[0]
    estimate = best[np.argmin(np.abs(best - ends[1]))] if len(best) else np.nan
    found = dict(
        zip(
            ("estimate", "lower", "upper"),
            axis.decode(np.array([estimate, *ends[::2]])),
            strict=True,
        )
    )
    return pd.Series(found | {"p_none": np.mean(counts == 0), "p_several": np.mean(counts > 1)})


def _line(fit: Fitted, at: Any, which: Any) -> tuple[str, Axis, dict[str, Any]]:
    """Settle the column to run along, and one value for each of the others."""
    needs, given = fit.core.needs(which.get("term")), as_mapping({} if at is None else at)
    x = main_column(fit, which.get("term"), which.get("wrt"))
    axis = fit.core.data.schema.axes[x]
    if given is None or axis is None:
        raise InputError(
            "This needs a numeric x, and at as a dict of values for the other columns."
        )
    for name in needs.by:
        if name not in given and name not in dict(needs.held):
            raise InputError(
                f"There is a curve for each {name}: say which, as at={{{name!r}: ...}}."
            )
    return x, axis, one_curve(fit, x, None, which.get("term")) | given
