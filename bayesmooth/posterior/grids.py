"""Where to evaluate a curve when the caller does not say: grids that follow the data."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.inputs.columns import Column, read_column
from bayesmooth.model.dataset import Dataset
from bayesmooth.model.expressions import Expression
from bayesmooth.numerics.arrays import Bools, Floats, extent, quartile_range
from bayesmooth.posterior.query import Needs

GRID = 200
SURFACE_GRID = 1_600  # points in all
BUNCHED = 30  # ranges of the middle half of x in its whole range
COARSE = 1 / 20  # the share of a transformed x that one step of an even grid may cover
SHARED = 0.8  # levels that span this share of x keep the whole grid, so that they can be compared


def default_grid(
    data: Dataset,
    needs: Needs,
    held: Mapping[str, Any],
    count: int = GRID,
    *,
    compared: Sequence[Mapping[str, Any]] = (),
    shared: float = SHARED,
) -> dict[str, Any]:
    """Run along the first x for each level of ``by``, with all else at its median or mode.

    Each level runs over its own x, or over those that the ``compared`` curves have in common. A
    surface has an even grid along each of its coordinates, of which the last changes fastest.
    """
    free = [name for name in needs.by if name not in held]
    levels = {name: data.used_columns[name].unique().sort_values() for name in free}
    picks = np.indices([len(column) for column in levels.values()])
    grid = {name: levels[name][pick.ravel()] for name, pick in zip(free, picks, strict=True)}
    spanned = [name for name in needs.surface if name not in held]
    if spanned[1:]:
        side = round(SURFACE_GRID ** (1 / len(spanned)))
        mesh = np.meshgrid(*(_spread(data, x, side) for x in spanned), indexing="ij")
        grid = {name: column.repeat(mesh[0].size) for name, column in grid.items()}
        for x, points in zip(spanned, mesh, strict=True):
            grid[x] = _decoded(data, x, np.tile(points.ravel(), picks[0].size if free else 1))
    for x in (
        [] if spanned[1:] else [name for name in (*spanned, *needs.xs) if name not in held][:1]
    ):
        points = _spread(data, x, count)[None]
        if needs.by and not needs.period:
            sides = [{n: v for n, v in s.items() if n in needs.by} for s in compared or [held]]
            points = _within_levels(data, x, points[0], levels, sides, shared)
        grid = {name: column.repeat(count) for name, column in grid.items()}
        curves = picks[0].size if free else 1
        grid[x] = _decoded(data, x, np.broadcast_to(points, (curves, count)).flatten())
    return {
        name: grid[name] if name in grid else typical(data, name)
        for name in needs.columns
        if name not in held
    }


def along(data: Dataset, name: str, count: int) -> Column:
    """Spread points over a column's range, less any strays."""
    return _decoded(data, name, _spread(data, name, count))


def at_quantiles(data: Dataset, name: str, shares: Sequence[float]) -> Column:
    """Give the values of a column that lie nearest to some of its quantiles."""
    found = np.quantile(data.frame.values[name], shares, method="nearest")
    return _decoded(data, name, np.unique(found))


def spread_over(values: Floats, count: int) -> Floats:
    """Spread points evenly; but where that would step over most values, let half follow them."""
    even: Floats = np.linspace(values.min(), values.max(), count)
    span = even[-1] - even[0]
    squares = np.einsum("i,i", values, values)  # BLAS would leave a thread spinning on a core
    if squares / len(values) - values.mean() ** 2 > (span / 8) ** 2:  # this needs no sort
        return even
    distinct = np.unique(values)
    if quartile_range(distinct) >= span / BUNCHED:
        return even
    shares = (np.linspace(0, 1, len(distinct)) + (distinct - even[0]) / span) / 2
    return np.asarray(np.interp(np.linspace(0, 1, count), shares, distinct))


def typical(data: Dataset, name: str) -> Column:
    """The median of a column of numbers, or the mode of one that holds labels."""
    axis = data.schema.axes[name]
    if axis is not None and all(
        name not in f.expression.columns for f in data.schema.factors.values()
    ):
        return axis.decode(np.median(axis.encode(name, data.usual_rows(name)), keepdims=True))
    return read_column(name, data.usual_rows(name).to_series().mode().iloc[:1])


def strays(data: Dataset, name: str) -> Bools:
    """Mark the rows in which a column lies far from the others, on the scale of the model."""
    if data.schema.axes[name] is None:
        return np.zeros(data.frame.n, dtype=bool)
    values = data.frame.numbers(_transform(data, name))
    low, high = extent(values)
    return (values < low) | (values > high)


def log_offset(data: Dataset, name: str) -> float | None:
    """Give c, if the model takes a column as log(x + c)."""
    found = re.fullmatch(r"(?:np\.|numpy\.)?log(2|10|1p)?\((.+)\)", _transform(data, name).text)
    if found is None or re.search(r"\)\W*[\w.]*\(", found[2]):
        return None
    start, middle, end = Expression(found[2])({name: np.arange(3.0)}) + (found[1] == "1p")
    linear = middle > start >= 0 and np.isclose(end - middle, middle - start)
    return float(start / (middle - start)) if linear else None


def _transform(data: Dataset, name: str) -> Expression:
    """The first function of this column alone that the model uses."""
    own = (e for e in data.spec.expressions if e.columns == (name,))
    found = next((e for e in own if str(e) not in data.schema.factors), Expression.of(name))
    return found.frozen(data.frame.values)


def _decoded(data: Dataset, name: str, values: Floats) -> Column:
    axis = data.schema.axes[name]
    assert axis is not None
    return axis.decode(values)


def _spread(data: Dataset, name: str, count: int) -> Floats:
    values, far, transform = data.frame.values[name], strays(data, name), _transform(data, name)
    values = values[~far] if far.any() else values
    points = spread_over(values, count)
    if transform.column is not None:
        return points
    # Tabulate the transform, finely near the ends, where it may be steep, and invert the table.
    low, high = points[[0, -1]]
    inner = values[(low < values) & (values < high)]
    near = min(inner.min(initial=high) - low, high - inner.max(initial=low)) / 1000
    offsets = np.append(np.geomspace(near, high - low, 2000)[:-1], 0.0)
    table = np.unique([low + offsets, high - offsets, np.linspace(low, high, 2000)])
    seen = 1.0 * transform({name: table})
    sign = np.sign(seen[-1] - seen[0])
    steps = np.abs(np.diff(1.0 * transform({name: np.linspace(low, high, GRID)})))
    if not (sign * np.diff(seen) >= 0).all() or steps.max() <= COARSE * np.ptp(seen):
        return points
    targets = spread_over(sign * transform({name: values}), count)
    return np.asarray(np.interp(targets, sign * seen, table))


def _within_levels(
    data: Dataset,
    x: str,
    points: Floats,
    levels: Mapping[str, Column],
    sides: Sequence[Mapping[str, Any]],
    shared: float,
) -> Floats:
    """Fit the grid into the stretch of x that each curve's rows cover, on each of the ``sides``."""
    values, columns, last = data.frame.values[x], data.used_columns, len(points) - 1
    curve, count = np.zeros(data.frame.n, dtype=np.intp), 1
    for name, own in levels.items():
        curve, count = curve * len(own) + own.get_indexer(columns[name]), count * len(own)
    ends = np.tile(points[[0, -1]], (count, 1))
    for side in sides:
        rows = (points[0] <= values) & (values <= points[-1])
        for name, value in side.items():
            rows &= columns[name].isin(read_column(name, value))
        groups = pd.Series(values[rows]).groupby(curve[rows])
        ends[:, 0] = np.fmax(ends[:, 0], groups.min().reindex(range(count)))
        ends[:, 1] = np.fmin(ends[:, 1], groups.max().reindex(range(count)))
    ends[ends[:, 0] >= ends[:, 1]] = points[[0, -1]]
    places = np.interp(ends, points, np.arange(last + 1))
    fitted = np.interp(
        np.linspace(places[:, 0], places[:, 1], last + 1, axis=1), np.arange(last + 1), points
    )
    fitted[:, [0, -1]] = ends
    return np.where(np.diff(places) >= shared * last, points, fitted)
