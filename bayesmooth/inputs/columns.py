"""Turn any array-like into one column type: a private ``pandas.Index``."""

import datetime as dt
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals as nw

from bayesmooth.inputs.errors import InputError, show

# Numbers, dates, durations or labels (a CategoricalIndex).
type Column = pd.Index[Any]


def read_column(name: str, values: Any) -> Column:
    """Copy one column, so that later changes to the caller's array cannot reach the fit."""
    try:
        flat = _one_dimensional(name, values)
        if isinstance(flat.dtype, np.dtype) and flat.dtype.kind == "f":  # an Index takes no float16
            flat = np.asarray(flat, dtype=np.float64)
        return _narrowed(pd.Index(flat, copy=True, tupleize_cols=False))
    except InputError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} cannot be read as one column of numbers, dates or labels: {error}"
        ) from None


def is_labels(column: Column) -> bool:
    """Whether a column holds text or categories."""
    return isinstance(column, pd.CategoricalIndex)


def library(values: Any) -> str:
    """Name the package that an object comes from, without importing any."""
    return type(values).__module__.partition(".")[0]


def _one_dimensional(name: str, values: Any) -> Any:
    if values is None or isinstance(values, Mapping | set | frozenset):
        raise InputError(f"{name} is {show(values)}: give a list, an array or a column.")
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return values
    if library(values) == "pyarrow" and hasattr(values, "type"):
        return values.to_pandas(integer_object_nulls=True)
    if library(values) == "polars" and hasattr(values, "dtype"):
        return _from_polars(values)
    if isinstance(values, Iterator):
        values = list(values)
    array = np.asanyarray(values)
    if array.dtype.kind in "US" and not isinstance(values, np.ndarray):
        array = np.asarray(values, dtype=object)  # NumPy would spell a NaN among text as "nan"
    if array.ndim > 2 or (array.ndim == 2 and array.shape[1] != 1):
        raise InputError(f"{name} has shape {array.shape}: give one column.")
    flat = np.asarray(array).reshape(-1)
    if np.ma.is_masked(array):
        return pd.Series(flat).mask(np.ma.getmaskarray(array).reshape(-1))
    return flat


def _from_polars(native: Any) -> Any:
    """Convert without Arrow, which need not be installed."""
    series = nw.from_native(native, series_only=True)
    if series.dtype in (nw.String, nw.Categorical, nw.Enum):
        text, listed = series.cast(nw.String), series.dtype == nw.Enum
        labels = (
            native.dtype.categories if listed else text.drop_nulls().unique().sort()
        ).to_list()
        codes = text.replace_strict([None, *labels], range(-1, len(labels)), return_dtype=nw.Int64)
        return pd.Categorical.from_codes(codes.to_numpy(), labels)
    if series.dtype.is_integer() and series.null_count():
        return pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
    zone, array = getattr(series.dtype, "time_zone", None), series.to_numpy()
    return pd.DatetimeIndex(array, tz="UTC").tz_convert(zone) if zone else array


def _narrowed(column: Column) -> Column:
    """Give a column the type that its values have, whatever its container said."""
    column.name = None
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiubMm":
        return column
    if column.dtype.kind == "c":
        raise TypeError("it holds complex numbers")
    if isinstance(column, pd.PeriodIndex):
        return column.to_timestamp()
    if isinstance(column.dtype, pd.ArrowDtype):
        return read_column("it", column.array.__arrow_array__())
    if column.dtype.kind in "fiubMm" or is_labels(column):
        return column
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if kind != "string":
        missing = column.isna()
        kind = pd.api.types.infer_dtype(column[~missing])
        plain: Any = np.where(missing, np.array(None), column.to_numpy(dtype=object))
        if kind in ("empty", "floating", "mixed-integer-float", "decimal"):
            return pd.Index(plain.astype(np.float64))
        if kind in ("integer", "boolean"):
            return pd.Index(pd.array(plain))
        if kind in ("date", "datetime", "datetime64"):
            zones = {str(getattr(value, "tzinfo", None)) for value in plain[~missing]}
            if zones == {"None"}:  # pandas 2 would take nanoseconds, which end in the year 2262
                return pd.Index(plain.astype("M8[us]"))
            return pd.Index(pd.to_datetime(plain, utc=len(zones) > 1 and "None" not in zones))
        if kind in ("timedelta", "timedelta64"):
            return pd.Index(pd.to_timedelta(plain))
        if kind == "time":
            return pd.TimedeltaIndex([time and _since_midnight(time) for time in plain])
    return pd.CategoricalIndex(column)


def _since_midnight(time: dt.time) -> dt.timedelta:
    return dt.datetime.combine(dt.date.min, time.replace(tzinfo=None)) - dt.datetime.min
