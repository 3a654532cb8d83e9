"""The natural cubic spline with a knot at every x, held as its state at each knot."""

from dataclasses import dataclass
from math import factorial

import numpy as np

from bayesmooth.bases.basis import Basis, Covariate
from bayesmooth.bases.piecewise import Intervals
from bayesmooth.bases.wiener import WienerDrift
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows


def natural_spline(x: Covariate) -> Basis:
    """Build the basis. Its prior is a Markov chain along the knots, so no wiggles are listed."""
    knots = x.distinct
    null = np.zeros((len(knots), 3, 2))
    null[:, 0, 0] = null[:, 1, 1] = 1.0
    null[:, 0, 1] = (knots - knots[0]) / (knots[-1] - knots[0])
    drift = WienerDrift(knots[0], knots[-1], 2)
    empty = np.zeros((3 * len(knots), 0))
    return Basis(States(Intervals(knots)), null.reshape(-1, 2), empty, {"k": len(knots)}, drift)


@dataclass(frozen=True)
class States:
    """Coefficients are f, f′ and f″ at each knot in turn, with the range of x as the unit."""

    intervals: Intervals

    def rows(self, x: Floats, derivative: int = 0) -> Rows:
        """Expand about the knot on the left; f″ runs straight to its value at the next knot."""
        knots = self.intervals.breaks
        span = knots[-1] - knots[0]
        piece = self.intervals.locate(x)
        left = np.maximum(piece - 1, 0)
        right = np.minimum(left + 1, len(knots) - 1)
        inside = (piece > 0) & (piece < len(knots))
        t = (x - knots[left]) / span
        value = np.zeros((4, len(x)))
        for power in range(derivative, 4):
            value[power] = t ** (power - derivative) / factorial(power - derivative)
        value[2:] *= inside
        value[3] *= span / np.where(inside, knots[right] - knots[left], 1.0)
        value[2] -= value[3]
        index = np.stack([3 * left, 3 * left + 1, 3 * left + 2, 3 * right + 2])
        return Rows(index.astype(np.int32), value / span**derivative, 3 * len(knots))
