"""The prior of a spline beyond its ends: white noise, integrated."""

from dataclasses import dataclass
from math import factorial

import numpy as np

from bayesmooth.numerics.arrays import Bools, Floats

# Cells beyond an end, in units of the data's range. Each is 15% longer than the one before, which
# holds the variance to 0.2% at any distance.
CELLS = np.append(0.0, np.geomspace(1e-3, 1e5, 133))


@dataclass(frozen=True)
class WienerDrift:
    """The ``order``-th derivative is white noise, so for order 2 the variance grows as d³/3."""

    low: float
    high: float
    order: int
    scale: float = 1.0
    ratio: float = 1.0  # of the scale beyond the high end to that beyond the low

    def beyond(self, x: Floats) -> Bools:
        """Mark the x at which it adds anything."""
        return (x < self.low) | (x > self.high)

    def root(self, x: Floats, derivative: int) -> Floats:
        """Return F, where FF' is the added covariance at σ²/λ = 1."""
        power = self.order - derivative
        if power < 0:
            return np.zeros((len(x), 2 * (len(CELLS) - 1)))
        edges = CELLS * (self.high - self.low)
        sides = []
        for distance, sign in ((self.low - x, (-1.0) ** derivative), (x - self.high, self.ratio)):
            past = distance[:, None] - edges
            ramps = np.where(past > 0, past**power, 0.0) / factorial(power)
            sides.append(-np.diff(ramps, axis=1) * (sign * self.scale / np.sqrt(np.diff(edges))))
        return np.hstack(sides)
