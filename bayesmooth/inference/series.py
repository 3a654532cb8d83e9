"""Rows in time order within each series, for first-order autoregressive noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
lazy from scipy.sparse.linalg import splu

from bayesmooth.inputs.axes import learn_axis
from bayesmooth.inputs.errors import InputError
from bayesmooth.model.dataset import Dataset
from bayesmooth.model.frame import Frame
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Series:
    """Each row's predecessor, and the time since it in median steps."""

    previous: Ints  # the row itself, where a series starts
    gaps: Floats  # infinite there
    apart: bool = False  # whether each ``by`` level is a series of its own

    @classmethod
    def of(cls, time: Floats, model: Model, frame: Frame, *, apart: bool = False) -> Series | None:
        """Restart in each innermost group; and in each ``by`` level, if ``apart`` or if times tie.

        Returns None if times still tie, or no series has two rows.
        """
        groups = [term.grouping.name for term in model.random]
        levels = [factor.name for smooth in model.smooths for factor in smooth.factors]
        for names in (groups, groups + levels)[apart:] if levels else (groups,):
            order = np.argsort(time)
            key = np.zeros(frame.n, dtype=np.intp)
            for name in names:
                key = pd.factorize(key * (frame.codes[name].max() + 1) + frame.codes[name])[0]
            order = order[np.argsort(key[order], kind="stable")] if names else order
            same, steps = np.diff(key[order]) == 0, np.diff(time[order])
            if same.any() and (steps[same] > 0).all():
                previous, gaps = np.arange(frame.n), np.full(frame.n, np.inf)
                previous[order[1:][same]] = order[:-1][same]
                gaps[order[1:][same]] = steps[same] / np.median(steps[same])
                return cls(previous, gaps, names is not groups)
        return None

    def within(self, cell: Ints) -> Series:
        """The same series, restarted wherever a row's predecessor lies in another cell."""
        same = cell[self.previous] == cell
        previous = np.where(same, self.previous, np.arange(len(cell)))
        return Series(previous, np.where(same, self.gaps, np.inf))

    @cached_property
    def following(self) -> Ints:
        """Each row's successor; the row itself, where a series ends."""
        following, later = np.arange(len(self.gaps)), np.flatnonzero(np.isfinite(self.gaps))
        following[self.previous[later]] = later
        return following

    @cached_property
    def regular(self) -> bool:
        """Whether every gap is about a whole number of steps, as a negative ρ needs."""
        gaps = self.gaps[np.isfinite(self.gaps)]
        return bool(np.abs(gaps - np.maximum(gaps.round(), 1)).max() < 0.15)

    def correlation(self, rho: float) -> Floats:
        """Each row's correlation with its predecessor."""
        size = abs(rho) ** self.gaps
        if rho < 0:
            size *= 1 - 2 * (np.where(np.isfinite(self.gaps), self.gaps, 0).round() % 2)
        return np.asarray(np.minimum(size, 1 - 1e-10))

    def coloured(self, shocks: Floats, rho: float) -> Floats:
        """Turn each row of independent errors into correlated ones of the same size."""
        carried, rows = self.correlation(rho), np.arange(len(self.gaps))
        steps = sparse.csc_array((carried, (rows, self.previous)), (len(rows), len(rows)))
        whitening = sparse.eye_array(len(rows), format="csc") - steps
        return np.asarray(splu(whitening).solve((shocks * np.sqrt(1 - carried**2)).T).T)


def time_of(data: Dataset) -> Floats:
    """Give each row's time."""
    name = data.time
    assert name is not None
    if name in data.frame.values:
        return np.asarray(data.frame.values[name])
    column = data.others[name]
    return learn_axis(column).encode(name, column)[data.used]


def series_of(data: Dataset, model: Model, *, apart: bool = False) -> Series:
    """Order the rows in time, or say why they cannot be."""
    if (name := data.time) is None:
        raise InputError(
            f"Say which column orders the noise: time=. The curves run along {data.along}."
        )
    if (series := Series.of(time_of(data), model, data.frame, apart=apart)) is None:
        raise InputError(
            f"correlation='ar1' needs distinct times within each series, but {name} "
            "has ties. Give time= another column, or put the series in the model as groups: "
            "re(series)."
        )
    return series
