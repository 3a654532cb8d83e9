"""The mapping between a column's own values (numbers, dates, durations) and floats."""

import datetime as dt
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bayesmooth.inputs import checks
from bayesmooth.inputs.columns import Column, is_labels, read_column
from bayesmooth.inputs.errors import InputError, show
from bayesmooth.numerics.arrays import Floats

DAY = np.timedelta64(1, "D")
LARGEST = 1e100  # sums of squares stay far from overflow


class Axis(Protocol):
    """Learnt from the fitted data, then applied to any later values."""

    def encode(self, name: str, column: Column) -> Floats:
        """Convert to floats, with NaN where a value is missing."""

    def decode(self, values: Floats) -> Column:
        """Convert floats back."""


@dataclass(frozen=True)
class Numbers:
    """Plain numbers."""

    def encode(self, name: str, column: Column) -> Floats:
        """Convert to floats, with NaN where a value is missing."""
        if isinstance(column, pd.CategoricalIndex) and column.categories.dtype.kind in "fiu":
            column = pd.Index(np.asarray(column))
        if column.dtype.kind not in "fiub":
            return _all_missing(name, column, "numbers")
        if isinstance(column.dtype, np.dtype):
            values = np.asarray(column, dtype=np.float64)
        else:
            values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        if len(values) and max(np.fmax.reduce(values), -np.fmin.reduce(values)) > LARGEST:
            row = int(np.argmax(np.abs(values) > LARGEST))
            fault = "infinite" if np.isinf(values[row]) else f"too large ({values[row]:.3g})"
            raise InputError(
                f"{name} is {fault} at position {row}. Values must be finite and within "
                f"±{LARGEST:g}: correct it, or set it to NaN to leave the row out."
            )
        return values

    def decode(self, values: Floats) -> Column:
        """Convert floats back."""
        return pd.Index(values, copy=False)


@dataclass(frozen=True)
class Dates:
    """Days since the midnight that starts the data.

    Zoned values that all fall on midnight are calendar dates, and are counted on the local clock,
    so that a week across a change to summer time is still seven days.
    """

    origin: np.datetime64
    zone: dt.tzinfo | None
    calendar: bool

    def encode(self, name: str, column: Column) -> Floats:
        """Convert to floats, with NaN where a value is missing."""
        if is_labels(column):
            column = _iso_dates(column)
        if not isinstance(column, pd.DatetimeIndex):
            return _all_missing(name, column, "dates, as in the fitted data")
        if self.zone is not None and column.tz is not None:
            column = column.tz_convert(self.zone)
        elif not self.calendar:
            daylight = np.ones(len(column), dtype=bool)
            column = column.tz_localize(self.zone, daylight, nonexistent="shift_forward")
        clock = column.tz_localize(None) if self.calendar else column.tz_convert(None)
        # Whole days are taken first, since a difference in nanoseconds overflows at 292 years.
        day = DAY // np.timedelta64(1, clock.unit)
        days, ticks = np.divmod(clock.asi8, day)
        return np.where(clock.isna(), np.nan, days - self.origin.astype(np.int64) + ticks / day)

    def decode(self, values: Floats) -> Column:
        """Convert floats back, to the microsecond."""
        clock = pd.DatetimeIndex(self.origin + _microseconds(values))
        if self.calendar:
            daylight = np.ones(len(clock), dtype=bool)
            return clock.tz_localize(self.zone, daylight, nonexistent="shift_forward")
        return clock.tz_localize("UTC").tz_convert(self.zone)


@dataclass(frozen=True)
class Durations:
    """Lengths of time, and times of day, in days."""

    def encode(self, name: str, column: Column) -> Floats:
        """Convert to floats, with NaN where a value is missing."""
        if column.dtype.kind != "m":
            return _all_missing(name, column, "durations, as in the fitted data")
        return np.asarray(column.to_numpy() / DAY)

    def decode(self, values: Floats) -> Column:
        """Convert floats back, to the microsecond."""
        return pd.TimedeltaIndex(_microseconds(values))


def learn_axis(column: Column) -> Axis:
    """Choose the mapping for a column of the fitted data."""
    if isinstance(column, pd.DatetimeIndex) and column.notna().any():
        present = column.dropna()
        calendar = column.tz is None or present.tz_localize(None).is_normalized
        clock = present.tz_localize(None) if calendar else present.tz_convert(None)
        return Dates(clock.min().as_unit("us").to_numpy().astype("M8[D]"), column.tz, calendar)
    return Durations() if column.dtype.kind == "m" else Numbers()


def positions(name: str, values: Any, axis: Axis) -> Floats:
    """Read an option that holds places on an axis, such as knots."""
    return axis.encode(name, read_column(name, values))


def length(name: str, value: Any, axis: Axis) -> float:
    """Read an option that holds a distance along an axis, such as a period."""
    if isinstance(value, dt.timedelta | np.timedelta64):
        if isinstance(axis, Numbers):
            raise InputError(f"{name} is a length of time, but x holds numbers: give a number.")
        value = float(Durations().encode(name, read_column(name, [value]))[0])
    return checks.number(name, value)


def _microseconds(days: Floats) -> Any:
    return np.round(days * 86_400e6).astype("timedelta64[us]")


def _iso_dates(column: Column) -> Column:
    try:
        return pd.Index(pd.to_datetime(np.asarray(column, dtype=object), format="ISO8601"))
    except TypeError, ValueError:
        return column


def _all_missing(name: str, column: Column, wanted: str) -> Floats:
    """Refuse a column of the wrong type, unless it holds nothing."""
    present = np.flatnonzero(column.notna())
    if not len(present):
        return np.full(len(column), np.nan)
    row, remedy = present[0], ""
    if is_labels(column):
        parsed = pd.to_numeric(pd.Series(np.asarray(column[present], dtype=object)), "coerce")
        row = present[np.argmax(parsed.isna().to_numpy())]
        remedy = " Convert text with pandas.to_numeric or pandas.to_datetime."
    raise InputError(
        f"{name} must hold {wanted}, but position {row} has {show(column[row])}.{remedy}"
    )
