"""Smooth the groups of a long table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn, Unpack

import numpy as np
import pandas as pd
lazy import dask

from bayesmooth import api
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.columns import library, read_column
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.tables import as_mapping, read_columns
from bayesmooth.many.jobs import PER_ROW, Job, Outcome, Recipe, equal, fit_series
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.threads import one_thread
from bayesmooth.results.curves import Curves

PLACE = "place="  # a name that no real column is likely to have


def smooth_by(
    data: Any,
    x: str,
    y: str,
    by: Any,
    method: str = "auto",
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
        As for ``smooth``; those that have a value for each row may name columns.

    Returns
    -------
    Curves
        Every series' fit.

    Examples
    --------
    >>> months = bsm.datasets.load("nottem").query("year < 1923")
    >>> curves = bsm.smooth_by(months, "month", "temp", "year", "spline")
    """
    recipe = Recipe.of(method, {"weights": weights, **options})
    keys = list(by) if isinstance(by, list | tuple) else [by]
    lazy = library(data) == "dask"
    columns = dict.fromkeys(data.columns) if lazy else as_mapping(data)
    if columns is None:
        raise InputError(f"data is a {type(data).__name__}: give a frame or a dict of columns.")
    per_row = {n: v for n, v in recipe.options.items() if n in PER_ROW}
    named = {n: v for n, v in per_row.items() if isinstance(v, str)}
    loose = {f"{n}=": v for n, v in per_row.items() if np.ndim(v)}
    names = [
        checks.choice("column", n, columns) for n in dict.fromkeys([x, y, *keys, *named.values()])
    ]
    named |= {name[:-1]: name for name in loose}
    recipe = replace(recipe, options=recipe.options | named)
    fit = partial(_fit_table, recipe, {"x": x, "y": y} | named, keys, spread=not lazy)
    if lazy:
        if loose:
            raise InputError(f"With a Dask frame, {next(iter(loose))} must name a column.")
        with one_thread():
            pieces = data[names].map_partitions(_numbered).shuffle(keys).to_delayed()
            found = dask.compute(*(dask.delayed(fit)(dask.delayed(_in_order)(p)) for p in pieces))
    else:
        found = (fit(pd.DataFrame(read_columns({n: columns[n] for n in names} | loose))),)
    owners = [(groups, i) for groups, _ in found for i in range(len(groups.rows))]
    if not owners:
        raise InputError(f"No row has a label in {keys}.")
    labels = pd.Index([groups.labels[i] for groups, i in owners])
    order = labels.argsort() if lazy else np.arange(len(labels))
    places = np.split(np.argsort(order), np.cumsum([len(groups.rows) for groups, _ in found])[:-1])
    outcome = Outcome.joined(zip((outcome for _, outcome in found), places, strict=True))
    job = partial(_job, [owners[i] for i in order])
    return outcome.curves(labels[order], job, _shuffled if lazy else found[0][0].arranged)


@dataclass(frozen=True)
class _Groups:
    """A table, and the rows of each of its series."""

    recipe: Recipe
    columns: dict[str, pd.Series]  # by argument of ``smooth``
    labels: list[Any]
    rows: list[Ints]

    def job(self, place: int) -> Job:
        return self.recipe.job(**{n: c.take(self.rows[place]) for n, c in self.columns.items()})

    def alike(self) -> Iterator[tuple[Ints, Floats]]:
        """Find the series with the same x and weights in the same order, and give their y."""
        shared = [column for name, column in self.columns.items() if name != "y"]
        codes = np.column_stack([column.factorize()[0] for column in shared])
        y = self.columns["y"].to_numpy(float, na_value=np.nan)
        for places in equal([codes[own] for own in self.rows]):
            values = y[np.array([self.rows[place] for place in places])]
            yield places[own := self.recipe.batched(values)], values[own]

    def arranged(self, parts: Iterator[tuple[Ints, Any]]) -> Floats:
        """Put each series' values back in its rows."""
        out = np.full(len(self.columns["y"]), np.nan)
        for places, fitted in parts:
            for place, values in zip(places, fitted, strict=True):
                out[self.rows[place]] = values
        return out


def _fit_table(
    recipe: Recipe, names: dict[str, str], keys: list[str], table: pd.DataFrame, *, spread: bool
) -> tuple[_Groups, Outcome]:
    columns = {
        role: pd.Series(read_column(name, table[name]), name=name) for role, name in names.items()
    }
    for column in (columns["x"], columns["y"]):
        if column.dtype.kind == "O":  # text is the table's fault, not one series'
            Numbers().encode(str(column.name), pd.Index(column))
    rows = table.groupby(keys if keys[1:] else keys[0], observed=True).indices
    groups = _Groups(recipe, columns, list(rows), list(rows.values()))
    alike = groups.alike() if recipe.shareable and columns["y"].dtype.kind in "fiub" else ()
    return groups, fit_series(len(rows), groups.job, alike, spread=spread)


def _numbered(table: pd.DataFrame, partition_info: Any = None) -> pd.DataFrame:
    """Note each row's place in a Dask frame, which a shuffle loses."""
    start = (partition_info or {}).get("number", 0) << 40
    return table.assign(**{PLACE: start + np.arange(len(table))})


def _in_order(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values(PLACE)


def _job(owners: Sequence[tuple[_Groups, int]], place: int) -> Job:
    groups, own = owners[place]
    return groups.job(own)


def _shuffled(_: object) -> NoReturn:
    raise InputError("A Dask frame's rows were shuffled into groups: use curves[label].fitted.")
