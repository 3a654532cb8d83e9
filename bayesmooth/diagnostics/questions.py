"""Questions about a curve, answered from its bands and draws, so for every method."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.diagnostics.slices import main_column, one_curve
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Axis, Numbers, positions
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.tables import as_mapping
from bayesmooth.numerics.arrays import Floats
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
    if fit.core.smoother.family is None:
        new = which | {"new_groups": True}  # a reading belongs to some group
        scaled = fit.core.scaled((places := fit.core.locate(at, **new)).query)
        noise = fit.core.smoother.noise(places.query, conditional=False).weighted(weight(places))
        curves = fit.draws(DRAWS, at, seed=rng, **new | {"scale": "link"})
        curves = scaled.mapped(curves + noise.draws(DRAWS, rng, one_reading=True))
    else:
        curves = fit.draws(DRAWS, at, seed=rng, **which)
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


def extreme(fit: Fitted, sign: int, at: Any, level: float, seed: Any, which: Any) -> pd.DataFrame:
    """Find the highest place within the data, or the lowest if ``sign`` is −1, in each draw."""
    tail, x = (
        (1 - checks.probability("level", level)) / 2,
        main_column(fit, which.get("term"), which.get("wrt")),
    )
    x, axis, others = _line(fit, at if at is None or as_mapping(at) is not None else {x: at}, which)
    data, needs = fit.core.data, fit.core.needs(which.get("term"))
    places = axis.encode(x, along(data, x, int(np.clip(8 * fit.edf, 300, 1500))))
    period = needs.period if needs.repeats and others[x] is None else None
    if others[x] is not None:  # the search keeps to the range of the values that are given
        low, high = np.sort(positions(x, np.ravel(others[x]), axis))[[0, -1]]
        if not low < high:
            raise InputError(f"To search a stretch of {x}, give its two ends in at.")
        places = np.union1d(np.linspace(low, high, 300), places[(low < places) & (places < high)])
    elif period:
        places = places[0] + np.linspace(0, period, 301)
    grid = others | {x: axis.decode(places)}
    curves = sign * np.vstack(
        [fit.predict(grid, **which), fit.draws(DRAWS, grid, seed=seed, **which)]
    )
    # A parabola through the best point and its neighbours refines the place and the height.
    best = np.nanargmax(curves, axis=1)
    middle = best.clip(1, len(places) - 2)
    below, top, above = (curves[np.arange(len(curves)), middle + step] for step in (-1, 0, 1))
    with np.errstate(all="ignore"):
        shift = np.nan_to_num((below - above) / (2 * (below + above - 2 * top))).clip(-1, 1) * (
            best == middle
        )
    spots = np.interp(best + shift, np.arange(len(places)), places)
    heights = sign * (np.nanmax(curves, axis=1) + np.nan_to_num((above - below) * shift / 4))
    if period:  # a cycle has no ends, so each draw takes the turn that is nearest the estimate
        spots = spots[0] + (spots - spots[0] + period / 2) % period - period / 2
    rows = []
    for own in (spots, heights):
        lower, upper = np.quantile(own[1:], [tail, 1 - tail])
        rows.append(np.array([own[0], min(lower, own[0]), max(upper, own[0])]))
    # Each draw's own wiggles add to its greatest height, as the noise has already added to the
    # estimate's. So the interval also holds the heights that the draws have at the estimated place.
    there = sign * np.quantile(curves[1:, best[0]], tail)
    rows[1][1:] = min(rows[1][1], there), max(rows[1][2], there)
    columns = ["estimate", "lower", "upper"]
    return pd.DataFrame([list(axis.decode(rows[0])), list(rows[1])], ["x", "height"], columns)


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
