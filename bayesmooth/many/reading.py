"""Read many series that share one x."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.columns import library, read_column
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.tables import as_mapping, collected, read_columns
from bayesmooth.numerics.arrays import Floats


@dataclass(frozen=True)
class Wide:
    """An (n, series) array, which may be Dask's, with a label for each series."""

    x: pd.Series
    values: Any
    labels: pd.Index
    unreadable: dict[int, str] = field(default_factory=dict)  # their values are NaN
    source: Any = None  # a DataArray, with x's dimension first
    dims: tuple[Any, ...] = ()  # in their first order

    def like_input(self, values: Floats) -> Any:
        """Give values the shape, and for xarray the labels, of the input."""
        if self.source is None:
            return values
        labelled = self.source.copy(data=values.reshape(self.source.shape))
        labelled.encoding = {}  # the input may have been stored as integers, which would round
        return labelled.transpose(*self.dims)


def read_wide(x: Any, table: Any, dim: Any) -> Wide:
    """Read an array, a wide frame or a DataArray."""
    if library(table) == "xarray":
        return _labelled(x, table, dim)
    if dim is not None:
        raise InputError("dim names a dimension of an xarray DataArray, and Y is none.")
    if library(table) == "dask" and hasattr(table, "columns"):
        return _checked(x, table.to_dask_array(lengths=True), pd.Index(table.columns))
    columns = as_mapping(table)
    if columns is None:
        if library(table) != "dask":
            try:
                table = np.ma.filled(np.ma.array(table, dtype=float, copy=True), np.nan)
            except (TypeError, ValueError) as error:
                raise InputError(f"Y cannot be read as an array of numbers: {error}") from None
        table = table[:, None] if table.ndim == 1 else table
        return _checked(x, table, pd.RangeIndex(table.shape[-1] if table.ndim else 0))
    labels = table.columns if isinstance(table, pd.DataFrame) else pd.Index(list(columns))
    if isinstance(table, pd.DataFrame):
        read_columns({"x": x, "Y": pd.Series(0.0, table.index)})
        if all(dtype.kind in "fiu" for dtype in table.dtypes):
            return _checked(x, table.to_numpy(float, copy=True, na_value=np.nan), labels)
    columns = collected(columns)
    values, unreadable = np.full((len(read_column("x", x)), len(labels)), np.nan), {}
    for j, (name, column) in enumerate(columns.items()):
        try:
            values[:, j] = Numbers().encode(name, read_columns({"x": x, name: column})[name])
        except InputError as error:
            unreadable[j] = str(error)
    return _checked(x, values, labels, unreadable=unreadable)


def _labelled(x: Any, array: Any, dim: Any) -> Wide:
    if not hasattr(array, "dtype"):
        raise InputError("Y is a Dataset: give one of its variables.")
    if isinstance(x, str) or x is None:
        x = array[checks.choice("dimension", x or dim, [*array.coords, *array.dims])]
    if dim is None and library(x) == "xarray":
        dim = x.dims[0]
    source = array.transpose(checks.choice("dim", dim, array.dims), ...)
    others = [source[name].to_index() for name in source.dims[1:]] or [pd.RangeIndex(1)]
    labels = pd.MultiIndex.from_product(others) if others[1:] else others[0]
    values = source.data.astype(float).reshape(source.shape[0], -1)
    return _checked(x, values, labels, source=source, dims=array.dims)


def _checked(x: Any, values: Any, labels: pd.Index, **more: Any) -> Wide:
    column = pd.Series(read_column("x", x), name=getattr(x, "name", None))
    if values.ndim != 2 or values.shape[0] != len(column) or not len(labels):
        raise InputError(
            f"Y has shape {values.shape}, and needs one row for each of the {len(column):,} x, and "
            "one column for each series."
        )
    if labels.has_duplicates:
        raise InputError(
            f"Several series are named {labels[labels.duplicated()][0]!r}: rename them."
        )
    return Wide(column, values, labels, **more)
