"""A fitted kernel or loess smoother."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmooth.baselines.engine import Sample, Units
from bayesmooth.baselines.local import Local, Window
from bayesmooth.baselines.tuning import Tuning
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Bools, Floats, extent


@dataclass(frozen=True)
class LocalFit:
    """A window, and the weights that it is applied with."""

    sample: Sample
    window: Window
    w: Floats
    parameter: str  # the option that sets the window
    options: dict[str, Any]  # the others
    select: str = "cv"
    note: str = ""
    robust: bool = False

    @cached_property
    def local(self) -> Local:
        """The smoother."""
        return Local(self.window, self.sample.x, self.sample.y, self.w)

    @property
    def units(self) -> Units:
        """What the columns of ``functional`` stand for."""
        return self.local.units

    @property
    def smoothing(self) -> dict[str, Any]:
        """What was chosen, by option."""
        q = self.window.neighbours
        values = {"bandwidth": self.window.bandwidth, "neighbors": q, "span": q / len(self.w)}
        return {self.parameter: values[self.parameter]} | self.options

    @property
    def shortcut(self) -> bool:
        """Whether the leverages give leave-one-out errors."""
        return not self.robust and self.window.factor is None and self.window.degree >= 0

    @cached_property
    def sigma(self) -> float:
        """The size of the noise; for a robust fit, from the median residual."""
        squares = self.sample.w * (self.sample.y - self.fitted) ** 2
        total = (
            len(squares) * self.sample.typical(squares) / 0.454936423
            if self.robust
            else squares.sum()
        )
        return float(np.sqrt(total / self.dof))

    @cached_property
    def dof(self) -> float:
        """n − 2 tr S + tr SS', with the weights allowed for."""
        spread = self.sample.w @ self._rest[1]
        return max(float(len(self.w) - 2 * self.leverage.sum() + spread), 1e-3)

    @cached_property
    def fitted(self) -> Floats:
        """The curve at the sorted rows."""
        return self.value(self.sample.x)

    @property
    def leverage(self) -> Floats:
        """The weight of each sorted row in its own fitted value."""
        return np.asarray(self.w * self._rest[0])

    def value(self, x: Floats) -> Floats:
        """The curve."""
        return np.asarray(self.local.statistics(x, count=1)[0])

    def variance(self, x: Floats, row_variance: Floats) -> Floats:
        """The curve's variance, if the sorted rows have these."""
        return np.asarray(np.maximum(self.local.statistics(x, row_variance)[2], 0.0))

    def functional(self, x: Floats) -> Any:
        """The weight of each unit's mean in the curve."""
        return self.local.functional(x)

    def step(self, x: Floats, order: int) -> Floats:
        """A first derivative is the curve's own slope. Higher ones, or steps, need smoothing."""
        span = np.ptp(extent(self.sample.x))
        h = np.clip(self.window.widths(self.sample.x, x), 1e-6 * span, span)
        return np.asarray(h * (1e-5 if order == 1 and self.window.kernel != 2 else 0.25))

    def beyond(self, x: Floats) -> Bools:
        """Mark the places whose window is empty."""
        return self.local.empty(x)

    def profile(self) -> dict[str, Floats]:
        """The criteria and the degrees of freedom against the size of the window."""
        points, (edf, cv, gcv) = self._tuning.profile()
        points = points / len(self.w) if self.parameter == "span" else points
        criteria = {"cv": cv, "gcv": gcv}
        return {self.parameter: points, "edf": edf, self.select: criteria[self.select]} | criteria

    def retuned(self, value: float) -> LocalFit:
        """The same fit with another size of window."""
        value = round(value * len(self.w)) if self.parameter == "span" else value
        return replace(self, window=self._tuning.windowed(value))

    def transform(self) -> dict[str, Floats]:
        """Refuse: there is none."""
        raise InputError("A local fit has no coefficients: transform is for 'wavelet' and 'react'.")

    @property
    def _tuning(self) -> Tuning:
        return Tuning(self.window, self.sample, self.w)

    @cached_property
    def _rest(self) -> Floats:
        return self.local.statistics(self.sample.x, 1 / self.sample.w)[1:]
