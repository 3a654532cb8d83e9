"""Smooth the columns of a wide table."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
lazy import dask

from bayesmooth import api
from bayesmooth.inputs.axes import learn_axis
from bayesmooth.inputs.columns import library, read_column
from bayesmooth.many.jobs import PER_ROW, Job, Outcome, Recipe, fit_series
from bayesmooth.many.reading import Wide, read_wide
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.threads import one_thread
from bayesmooth.results.curves import Curves


def smooth_many(
    x: Any,
    Y: Any,
    method: str = "auto",
    *,
    dim: Any = None,
    weights: Any = None,
    **options: Unpack[api.Options],
) -> Curves:
    """Smooth each column of ``Y`` against the same x, with its own λ.

    Parameters
    ----------
    x
        As for ``smooth``. For xarray it may be the name of a dimension.
    Y
        An (n, series) NumPy or Dask array, a wide frame, or an xarray ``DataArray``. Missing values
        may differ between series.
    dim
        The dimension of a ``DataArray`` that x runs along.
    weights, **options
        As for ``smooth``, for every series.

    Returns
    -------
    Curves
        Every series' fit.

    Examples
    --------
    >>> years = bsm.datasets.load("nottem").pivot(index="month", columns="year", values="temp")
    >>> len(bsm.smooth_many(years.index, years, "spline"))
    20
    """
    recipe = Recipe.of(method, {"weights": weights, **options})
    wide = read_wide(x, Y, dim)
    learn_axis(column := read_column("x", wide.x)).encode("x", column)
    copies = {n: np.array(v) for n, v in recipe.options.items() if n in PER_ROW and np.ndim(v)}
    recipe = replace(recipe, options=recipe.options | copies)
    if library(wide.values) == "dask":
        down, across = wide.values.chunks
        blocks = wide.values.rechunk({0: -1, 1: "auto" if len(down) > 1 else across})
        work = dask.delayed(partial(_fit_block, recipe, wide.x, spread=False))
        places = np.split(np.arange(len(wide.labels)), np.cumsum(blocks.chunks[1])[:-1])
        with one_thread():
            found = dask.compute(*map(work, blocks.to_delayed().ravel()))
        outcome = Outcome.joined(zip(found, places, strict=True))
    else:
        outcome = _fit_block(recipe, wide.x, wide.values, spread=True)
    outcome.failures.update(wide.unreadable)
    job = partial(_column, recipe, wide.x, wide.values)
    return outcome.curves(wide.labels, job, partial(_as_wide, wide))


def _fit_block(recipe: Recipe, x: Any, values: Any, *, spread: bool) -> Outcome:
    series: Floats = np.ascontiguousarray(
        np.ma.filled(np.ma.asarray(values, dtype=float), np.nan).T
    )
    alike = [(own := recipe.batched(series), series[own])] if recipe.shareable else []
    return fit_series(len(series), partial(_column, recipe, x, series.T), alike, spread=spread)


def _column(recipe: Recipe, x: Any, values: Any, place: int) -> Job:
    return recipe.job(x, np.asanyarray(values[:, place]))


def _as_wide(wide: Wide, parts: Iterator[tuple[Ints, Any]]) -> Any:
    out = np.full(wide.values.shape[::-1], np.nan)
    for places, fitted in parts:
        out[places] = fitted
    return wide.like_input(out.T)
