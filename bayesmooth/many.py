"""Smooth many series, each on its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from bayesmooth import api
from bayesmooth.bases import BASES
from bayesmooth.bases.knots import named
from bayesmooth.inference.batch import fit_batch
from bayesmooth.inference.observations import Observations
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import LARGEST, Numbers, learn_axis
from bayesmooth.inputs.columns import library, read_column
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.tables import as_mapping, read_columns
from bayesmooth.inputs.wide import Wide, read_wide
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.processes import across_cores
from bayesmooth.numerics.threads import one_thread
from bayesmooth.results.curves import Apart, Curves, Part, Together
from bayesmooth.results.fit import Fit
from bayesmooth.terms.build import build_model

Outcome = tuple[list[Part], dict[int, str]]
PER_ROW = ("weights", "sigma", "time")
SHAREABLE = {
    "k",
    "knots",
    "order",
    "period",
    "degree",
    "kernel",
    "lengthscale",
    "lam",
    "df",
    "select",
    "weights",
}


def smooth_many(
    x: Any,
    Y: Any,
    method: str = "spline",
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
    """
    given = {name: v for name, v in {"weights": weights, **options}.items() if v is not None}
    api.check_options(method, given)
    wide = read_wide(x, Y, dim)
    learn_axis(column := read_column("x", wide.x)).encode("x", column)
    given = {n: np.array(v) if n in PER_ROW and np.ndim(v) else v for n, v in given.items()}
    recipe = _Recipe(wide.x, method, given)
    if library(wide.values) == "dask":
        import dask

        blocks = wide.values.rechunk(
            {0: -1, 1: "auto" if len(wide.values.chunks[0]) > 1 else wide.values.chunks[1]}
        )
        starts = np.cumsum([0, *blocks.chunks[1]])
        work = dask.delayed(recipe.block)
        outcomes = dask.compute(*map(work, blocks.to_delayed().ravel(), starts.tolist()))
    else:
        outcomes = (recipe.block(wide.values, 0, spread=True),)
    parts, failures = _merged(outcomes)
    failures |= wide.unreadable
    single = partial(_column, recipe, wide.values)
    return _curves(wide.labels, parts, failures, single, partial(_as_wide, wide), method)


def smooth_by(
    data: Any,
    x: str,
    y: str,
    by: Any,
    method: str = "spline",
    *,
    weights: Any = None,
    **options: Unpack[api.Options],
) -> Curves:
    """Smooth each group of a long table on its own, with any method, on all cores.

    Parameters
    ----------
    data
        A pandas, Polars or Dask frame, an Arrow table, or a dict of columns.
    x, y
        The names of two columns.
    by
        The name of the column that labels the series, or a list of names.
    weights, **options
        As for ``smooth``; ``weights``, ``sigma`` and ``time`` may name columns.
    """
    given = {name: v for name, v in {"weights": weights, **options}.items() if v is not None}
    api.check_options(method, given)
    keys = list(by) if isinstance(by, list | tuple) else [by]
    lazy = library(data) == "dask"
    columns = dict.fromkeys(data.columns) if lazy else as_mapping(data)
    if columns is None:
        raise InputError(f"data is a {type(data).__name__}: give a frame or a dict of columns.")
    extra = {
        n: given.pop(n)
        for n in PER_ROW
        if n in given and (isinstance(given[n], str) or np.ndim(given[n]))
    }
    names = dict.fromkeys([x, y, *keys, *(v for v in extra.values() if isinstance(v, str))])
    for name in names:
        checks.choice("column", name, columns)
    loose = {f"{name}=": value for name, value in extra.items() if not isinstance(value, str)}
    groups = _Groups(
        x,
        y,
        keys,
        method,
        given,
        {n: v if isinstance(v, str) else f"{n}=" for n, v in extra.items()},
    )
    if lazy:
        import dask

        if loose:
            raise InputError(f"With a Dask frame, {next(iter(loose))} must name a column.")
        shuffled = data[list(names)].shuffle(keys)
        found = [
            each
            for part in dask.compute(*map(dask.delayed(groups.fit), shuffled.to_delayed()))
            for each in part
        ]
    else:
        table = pd.DataFrame(read_columns({name: columns[name] for name in names} | loose))
        found = groups.fit(table, spread=True)
    if not found:
        raise InputError(f"No row has a label in {keys}.")
    labels = pd.Index([label for label, _, _ in found])
    order = labels.argsort() if lazy else np.arange(len(labels))
    results = [found[i][2] for i in order]
    parts, failures = _sorted_out(np.arange(len(results)), results)
    arrange: Any = partial(_as_long, [found[i][1] for i in order], None if lazy else len(table))
    return _curves(labels[order], parts, failures, results.__getitem__, arrange, method)


@dataclass(frozen=True)
class _Recipe:
    """What the series of a wide table share."""

    x: Any
    method: str
    options: dict[str, Any]

    def single(self, y: Floats) -> Fit:
        return api.smooth(self.x, y, self.method, **self.options)

    @one_thread
    def block(self, values: Any, start: int, *, spread: bool = False) -> Outcome:
        """Fit (n, series) values. Series with the same missing rows go together where they can."""
        series: Floats = np.ascontiguousarray(
            np.ma.filled(np.ma.asarray(values, dtype=float), np.nan).T
        )
        places = start + np.arange(len(series))
        parts = list[Part]()
        alone = np.ones(len(series), dtype=bool)
        if self._shareable:
            missing = np.packbits(np.isnan(series), axis=1)
            pattern = pd.factorize(np.array([row.tobytes() for row in missing], dtype=object))[0]
            pattern[(np.abs(series) > LARGEST).any(axis=1)] = -1
            for code, rows in pd.Series(pattern).groupby(pattern).indices.items():
                if (
                    code >= 0
                    and len(rows) > 2
                    and isinstance(first := _attempt(self.single, series[rows[0]]), Fit)
                ):
                    data = first._data
                    model, (x,) = build_model(data.spec, data)
                    observations = Observations(data.frame, data.y, data.weights)
                    batches = fit_batch(model, observations, x, series[np.ix_(rows, data.used)])
                    parts += [Together(places[rows[own]], batch, first) for own, batch in batches]
                    alone[rows] = False
        results = _each(partial(_attempt, self.single), list(series[alone]), spread=spread)
        rest, failures = _sorted_out(places[alone], results)
        return parts + rest, failures

    @property
    def _shareable(self) -> bool:
        """Whether the basis is free of y, and λ is by REML or fixed."""
        options = self.options
        return (
            self.method in BASES
            and set(options) <= SHAREABLE
            and options.get("select", "reml") == "reml"
            and not named(options.get("knots"), "all", "curvature")
            and (self.method != "gp" or "lengthscale" in options)
        )


@dataclass(frozen=True)
class _Groups:
    """How the groups of a long table are fitted."""

    x: str
    y: str
    keys: list[str]
    method: str
    options: dict[str, Any]
    per_row: Mapping[str, str]

    def fit(self, table: pd.DataFrame, *, spread: bool = False) -> list[tuple[Any, Any, Fit | str]]:
        """Give each group's label, its rows, and its fit or the reason that it has none."""
        for name in (self.x, self.y):
            column = read_column(name, table[name])
            if column.dtype.kind == "O":
                Numbers().encode(name, column)  # text is the table's fault, not one series'
        rows = table.groupby(self.keys if self.keys[1:] else self.keys[0], observed=True).indices
        results = _each(
            partial(_attempt, self.single),
            [table.take(own) for own in rows.values()],
            spread=spread,
        )
        return list(zip(rows, rows.values(), results, strict=True))

    def single(self, rows: pd.DataFrame) -> Fit:
        more: Any = {option: rows[name] for option, name in self.per_row.items()}
        return api.smooth(rows[self.x], rows[self.y], self.method, **self.options, **more)


def _each(work: Callable[[Any], Any], items: list[Any], *, spread: bool) -> list[Any]:
    """Inside a Dask task, the scheduler already keeps the cores busy."""
    return across_cores(work, items, "Fitting") if spread else [work(item) for item in items]


def _attempt(fit: Callable[[Any], Fit], item: Any) -> Fit | str:
    try:
        return fit(item)
    except (InputError, np.linalg.LinAlgError) as error:
        return str(error)


def _sorted_out(places: Ints, results: list[Any]) -> Outcome:
    good = np.array([isinstance(result, Fit) for result in results], dtype=bool)
    failures = {int(p): r for p, r in zip(places, results, strict=True) if isinstance(r, str)}
    return [
        Apart(places[good], [r for r in results if isinstance(r, Fit)])
    ] if good.any() else [], failures


def _merged(outcomes: tuple[Outcome, ...]) -> Outcome:
    parts = [part for found, _ in outcomes for part in found]
    return parts, {place: why for _, failed in outcomes for place, why in failed.items()}


def _curves(
    labels: pd.Index,
    parts: list[Part],
    failures: dict[int, str],
    single: Any,
    arrange: Any,
    method: str,
) -> Curves:
    if not parts:
        raise InputError(f"No series could be fitted. The first, {labels[0]!r}: {failures[0]}")
    interval = "credible" if method in (*BASES, "auto") else "confidence"
    return Curves(labels, parts, failures, single, arrange, interval)


def _column(recipe: _Recipe, values: Any, place: int) -> Fit:
    return recipe.single(np.asarray(values[:, place]))


def _as_wide(wide: Wide, parts: Iterator[tuple[Ints, Any]]) -> Any:
    out = np.full(wide.values.shape[::-1], np.nan)
    for places, fitted in parts:
        out[places] = fitted
    return wide.like_input(out.T)


def _as_long(rows: list[Ints], n: int | None, parts: Iterator[tuple[Ints, Any]]) -> Floats:
    if n is None:
        raise InputError("A Dask frame's rows were shuffled into groups: use curves[label].fitted.")
    out = np.full(n, np.nan)
    for places, fitted in parts:
        for place, values in zip(places, fitted, strict=True):
            out[rows[place]] = values
    return out
