"""Named columns from frames and dicts, lined up row by row."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals

from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.columns import Column, library, read_column
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats


def as_mapping(data: Any) -> dict[str, Any] | None:
    """List a table's columns by name, unread. Anything that is no table gives None."""
    if isinstance(data, pd.DataFrame | Mapping):
        pairs = [(str(name), values) for name, values in data.items()]
    elif isinstance(data, np.ndarray) and data.dtype.names:
        pairs = [(name, data[name]) for name in data.dtype.names]
    elif (frame := _foreign(data)) is not None:
        pairs = [(name, _Unread(frame, name)) for name in frame.collect_schema()]
    else:
        return None
    columns: dict[str, Any] = {}
    for name, values in pairs:
        columns[name] = _Repeated() if name in columns else values
    return columns


def _foreign(data: Any) -> Any:
    """Wrap a table from Polars, Arrow or any other library that Narwhals knows."""
    if library(data) == "pyarrow" and hasattr(data, "schema"):  # a batch, or a stream of them
        data = sys.modules["pyarrow"].table(data)
    if not hasattr(type(data), "columns"):
        return None
    frame = narwhals.from_native(data, pass_through=True)
    return frame.lazy() if isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame) else None


@dataclass(frozen=True)
class _Unread:
    """A column of a table that may be lazy, so that it is computed only if it is used."""

    frame: Any
    name: str


def collected(values: Mapping[str, Any]) -> dict[str, Any]:
    """Compute a lazy table's columns in one query, since two might order the rows differently."""
    unread = {key: value for key, value in values.items() if isinstance(value, _Unread)}
    if not unread:
        return dict(values)
    frame, names = next(iter(unread.values())).frame, [value.name for value in unread.values()]
    table = frame.select(list(dict.fromkeys(names))).collect()
    return {**values, **{key: table[value.name].to_native() for key, value in unread.items()}}


class _Repeated:
    """Stands for columns that share a name, which matters only if that name is used."""


def read_columns(values: Mapping[str, Any], *, broadcast: bool = False) -> dict[str, Column]:
    """Read columns that must describe the same rows; with ``broadcast``, scalars repeat."""
    for name, value in values.items():
        if isinstance(value, _Repeated):
            raise InputError(f"Several columns are named {name!r}: rename or drop all but one.")
    _check_indexes(values := collected(values))
    columns = {name: read_column(name, value) for name, value in values.items()}
    lengths = {name: len(column) for name, column in columns.items()}
    sizes = set(lengths.values())
    if broadcast and len(sizes) == 2 and 1 in sizes:
        n = max(sizes - {1})
        return {name: c.repeat(n) if len(c) == 1 else c for name, c in columns.items()}
    if len(sizes) > 1:
        listed = ", ".join(f"{name} has {n:,}" for name, n in lengths.items())
        raise InputError(f"The columns must have the same length, but {listed}.")
    return columns


def read_weights(column: Column, *, any_used: bool = True) -> Floats:
    """Check relative precisions, of which some must be positive if ``any_used``. NaN stays NaN."""
    weights = Numbers().encode("weights", column)
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise InputError(
            f"weights is negative ({weights[row]:g}) at position {row}. Weights are relative "
            "precisions: give numbers of at least 0."
        )
    if any_used and len(weights) and not (weights > 0).any():
        raise InputError("weights are all zero or missing: give some rows a positive weight.")
    return weights


def read_error_bars(column: Column) -> Floats:
    """Turn known standard deviations into weights. A missing one stays NaN."""
    sigma = Numbers().encode("sigma", column)
    if (sigma < 1e-50).any():
        row = int(np.argmax(sigma < 1e-50))
        raise InputError(f"sigma is {sigma[row]:g} at position {row}: error bars must be positive.")
    return sigma**-2


def _check_indexes(values: Mapping[str, Any]) -> None:
    series = [(name, v.index) for name, v in values.items() if isinstance(v, pd.Series)]
    for name, index in series[1:]:
        first, first_index = series[0]
        if len(index) == len(first_index) and not index.equals(first_index):
            raise InputError(
                f"{first} and {name} are pandas Series with different indexes, so their rows may "
                "not match. Align them, or pass .to_numpy() to pair them by position."
            )
