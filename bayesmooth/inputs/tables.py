"""Named columns from frames and dicts, lined up row by row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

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
    elif library(data) in ("polars", "pyarrow") and hasattr(type(data), "columns"):
        import narwhals

        frame = narwhals.from_native(data).lazy().collect()
        pairs = [(name, frame.get_column(name).to_native()) for name in frame.columns]
    else:
        return None
    columns: dict[str, Any] = {}
    for name, values in pairs:
        columns[name] = _Repeated() if name in columns else values
    return columns


class _Repeated:
    """Stands for columns that share a name, which matters only if that name is used."""


def read_columns(values: Mapping[str, Any], *, broadcast: bool = False) -> dict[str, Column]:
    """Read columns that must describe the same rows; with ``broadcast``, scalars repeat."""
    for name, value in values.items():
        if isinstance(value, _Repeated):
            raise InputError(f"Several columns are named {name!r}: rename or drop all but one.")
    _check_indexes(values)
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


def read_weights(column: Column) -> Floats:
    """Check relative precisions. A missing weight stays NaN."""
    weights = Numbers().encode("weights", column)
    if (weights < 0).any():
        row = int(np.argmax(weights < 0))
        raise InputError(
            f"weights is negative ({weights[row]:g}) at position {row}. Weights are relative "
            "precisions: give numbers of at least 0."
        )
    if len(weights) and not (weights > 0).any():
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
