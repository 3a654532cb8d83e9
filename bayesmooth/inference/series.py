"""Rows in time order within each series, for first-order autoregressive noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
lazy from scipy.sparse.linalg import splu

from bayesmooth.inputs.axes import learn_axis
from bayesmooth.inputs.errors import InputError
from bayesmooth.model.dataset import Dataset
from bayesmooth.model.frame import Frame
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.jit import compiled
from bayesmooth.numerics.rows import Rows

RUNS = 5  # at least, in a series: the times that noise with a nugget forgets all but 1/e of itself
MEMORY = 12  # earlier rows from which each is predicted, where part of the noise is independent


@dataclass(frozen=True)
class Series:
    """Each row's predecessor, and the time since it in median steps."""

    previous: Ints  # the row itself, where a series starts
    gaps: Floats  # infinite there
    apart: bool = False  # whether each ``by`` level is a series of its own
    # The variance of a part of the noise that is independent, if one is modelled, over that of the
    # AR(1) part's shocks. Unlike its share of the whole, this ratio hardly changes with ρ.
    nugget: float | None = None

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
    def regular(self) -> bool:
        """Whether every gap is about a whole number of steps, as a negative ρ needs."""
        gaps = self.gaps[np.isfinite(self.gaps)]
        return bool(np.abs(gaps - np.maximum(gaps.round(), 1)).max() < 0.15)

    @cached_property
    def slowest(self) -> float:
        """The highest ρ beside a nugget. Longer runs could not be told from the curve."""
        steps = self.gaps[follows := np.isfinite(self.gaps)].sum() / np.count_nonzero(~follows)
        return float(max(np.exp(-RUNS / steps), 0.8))

    def correlation(self, rho: float) -> Floats:
        """Each row's correlation with its predecessor."""
        size = abs(rho) ** self.gaps
        if rho < 0:
            size *= 1 - 2 * (np.where(np.isfinite(self.gaps), self.gaps, 0).round() % 2)
        return np.asarray(np.minimum(size, 1 - 1e-10))

    def shared(self, rho: float) -> float:
        """The share of the noise's variance that is AR(1)."""
        return 1 - float(independent_share(self.nugget or 0.0, rho))

    def redundancy(self, rho: float) -> float:
        """How many rows say as much about the noise's size as one independent row would."""
        return 1 + 2 * (self.shared(rho) * rho) ** 2 / (1 - rho**2)

    def whitening(self, rho: float) -> Rows:
        """The matrix that turns errors of variance 1 into independent ones. Its diagonal is first.

        It takes from each error what Kalman's filter predicts of it. With no nugget one earlier row
        is enough, and otherwise the filter starts a few rows back (Vecchia 1988).
        """
        shape = 1 + (MEMORY if self.nugget else 1), len(self.gaps)
        places, factors = np.empty(shape, np.int32), np.empty(shape)
        _filter(self.previous, self.correlation(rho), self.shared(rho), places, factors)
        return Rows(places, factors, len(self.gaps))

    def coloured(self, shocks: Floats, rho: float) -> Floats:
        """Turn each row of independent errors into correlated ones of the same size."""
        return np.asarray(splu(self.whitening(rho).sparse().tocsc()).solve(shocks.T).T)


@compiled
def _filter(previous: Ints, carried: Floats, shared: float, places: Ints, factors: Floats) -> None:
    lags = len(places) - 1
    for i in range(len(previous)):
        places[0, i], variance = i, shared  # of the AR(1) part, given the rows before
        for lag in range(1, lags + 1):
            places[lag, i] = previous[places[lag - 1, i]]
        for lag in range(lags, 0, -1):
            factors[lag, i] = gain = variance / (variance + (1 - shared))
            step = carried[places[lag - 1, i]]
            variance = step**2 * variance * (1 - gain) + shared * (1 - step**2)
        factors[0, i] = left = 1 / np.sqrt(variance + (1 - shared))
        for lag in range(1, lags + 1):
            gain, left = factors[lag, i], left * carried[places[lag - 1, i]]
            factors[lag, i], left = -gain * left, (1 - gain) * left


def squared(whitening: Rows) -> Rows:
    """Give W'W, whose row i has entries for as many rows after i as W's has before it."""
    index = np.tile(whitening.index[0], (2 * whitening.width - 1, 1))
    value = np.zeros(index.shape)
    _square(whitening.index, whitening.value, index, value)
    return Rows(index, value, whitening.size)


@compiled
def _square(places: Ints, factors: Floats, index: Ints, value: Floats) -> None:
    lags = len(places) - 1
    for i in range(places.shape[1]):
        count = 1  # of the rows that there are, since a series' first stands for any before it
        while count <= lags and places[count, i] != places[count - 1, i]:
            count += 1
        for a in range(count):
            for b in range(count):
                index[lags + b - a, places[a, i]] = places[b, i]
                value[lags + b - a, places[a, i]] += factors[a, i] * factors[b, i]


def independent_share(nugget: Floats | float, rho: Floats | float) -> Floats:
    """Give a nugget as it is reported: the share of the noise's variance that is not AR(1)."""
    return np.asarray(1 - 1 / (1 + nugget * (1 - rho**2)))


def beneath(nugget: float, seen: float) -> float:
    """Give the ρ at which neighbours have the correlation that is ``seen``, beside a nugget."""
    return float(2 * seen * (1 + nugget) / (1 + np.sqrt(1 + 4 * seen**2 * nugget * (1 + nugget))))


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
            f"Correlated noise needs distinct times within each series, but {name} "
            "has ties. Give time= another column, or put the series in the model as groups: "
            "re(series)."
        )
    return series
