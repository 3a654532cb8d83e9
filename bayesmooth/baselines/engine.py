"""What every baseline takes, and what it offers."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from bayesmooth.inputs.axes import Axis
from bayesmooth.numerics.arrays import Bools, Floats, Ints, untied


@dataclass(frozen=True)
class Sample:
    """The rows in order of x."""

    x: Floats
    y: Floats
    w: Floats
    order: Ints  # each one's place among the caller's rows

    @classmethod
    def of(cls, x: Floats, y: Floats, weights: Floats | None) -> Sample:
        """Sort the rows."""
        order = np.argsort(x)
        if (np.diff(x[order]) == 0).any():  # settle ties by y, so that the row order cannot matter
            order = np.argsort(y)
            order = order[np.argsort(x[order], kind="stable")]
        return cls(
            x[order], y[order], np.ones(len(x)) if weights is None else weights[order], order
        )

    def typical(self, sizes: Floats) -> float:
        """The median size of the residuals. A mass of equal y says nothing of the noise."""
        return float(np.median(sizes[self._untied]))

    @cached_property
    def _untied(self) -> Bools:
        rest = untied(self.y)
        return rest if np.count_nonzero(rest) >= len(rest) / 5 else np.ones(len(rest), dtype=bool)

    def unsorted(self, values: Floats) -> Floats:
        """Put values, along their last axis, back in the caller's order."""
        out = np.empty_like(values)
        out[..., self.order] = values
        return out


@dataclass(frozen=True)
class Units:
    """Rows that a smoother cannot tell apart, and each row's share of its unit's mean."""

    unit: Ints
    share: Floats

    @classmethod
    def of(cls, unit: Ints, w: Floats) -> Units:
        """Share each unit among its rows by their weights."""
        return cls(unit, w / np.bincount(unit, w)[unit])

    def centres(self, x: Floats) -> Floats:
        """Average sorted x within each unit; exactly, where they are tied."""
        start = x[np.searchsorted(self.unit, np.arange(self.unit[-1] + 1))]
        return np.asarray(start + self.mean(x - start[self.unit]))

    def mean(self, values: Floats) -> Floats:
        """Average values within each unit."""
        return np.bincount(self.unit, self.share * values)

    def variance(self, row_variance: Floats | float) -> Floats:
        """The variance of each unit's mean."""
        return self.mean(self.share * row_variance)


class Engine(Protocol):
    """A fitted baseline: linear in y, once its smoothing is held as chosen."""

    @property
    def sample(self) -> Sample:
        """The rows."""

    @property
    def units(self) -> Units:
        """What the columns of ``functional`` stand for."""

    @property
    def smoothing(self) -> dict[str, Any]:
        """What was chosen, by option."""

    @property
    def note(self) -> str:
        """A search limit that was reached, if any."""

    @property
    def shortcut(self) -> bool:
        """Whether the leverages give leave-one-out errors."""

    @property
    def sigma(self) -> float:
        """The size of the noise."""

    @property
    def dof(self) -> float:
        """The degrees of freedom behind ``sigma``."""

    @property
    def fitted(self) -> Floats:
        """The curve at the sorted rows."""

    @property
    def leverage(self) -> Floats:
        """The weight of each sorted row in its own fitted value."""

    def value(self, x: Floats) -> Floats:
        """The curve."""

    def variance(self, x: Floats, row_variance: Floats) -> Floats:
        """The curve's variance, if the sorted rows have these."""

    def functional(self, x: Floats) -> Any:
        """The weight of each unit's mean in the curve, as a sparse or dense matrix."""

    def step(self, x: Floats, order: int) -> Floats:
        """The spacing of the differences that give a derivative."""

    def beyond(self, x: Floats) -> Bools:
        """Mark the places that no data speak for."""

    def profile(self) -> dict[str, Floats]:
        """Columns: the smoothing parameter, ``edf``, the criterion used, then any others."""

    def retuned(self, value: float) -> Engine:
        """The same fit with another value of that parameter."""

    def transform(self) -> dict[str, Floats]:
        """The raw and shrunk coefficients."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """A baseline's options."""

    description: ClassVar[str]  # for the methods paragraph of a report

    def fit(self, sample: Sample, axis: Axis) -> Engine:
        """Fit the rows."""
        raise TypeError(f"{type(self).__name__} defines no method")

    def given(self, *without: str) -> dict[str, Any]:
        """The options that differ from their defaults."""
        pairs = ((option, getattr(self, option.name)) for option in fields(self))
        return {o.name: value for o, value in pairs if o.name not in without and value != o.default}
