"""P-splines: evenly spaced B-splines with a difference penalty (Eilers and Marx 1996)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayesmooth.bases.basis import Basis, Covariate
from bayesmooth.bases.piecewise import Piecewise
from bayesmooth.bases.shape import Shaped
from bayesmooth.bases.wiener import WienerDrift
from bayesmooth.inputs import checks


@dataclass(frozen=True, kw_only=True)
class PSpline(Shaped):
    """Cubic B-splines on even knots with penalty Σ (Δᵒʳᵈᵉʳ θ)².

    Beyond the ends the curve is the polynomial that the penalty leaves free: a line, for order 2.
    """

    k: int | None = None
    order: int = 2
    adaptive: bool = False

    description: ClassVar[str] = "a P-spline"

    def build(self, x: Covariate, k: int) -> Basis:
        """Build the basis, with k functions unless the options fix their number."""
        k, order = self._size(self.k, k), checks.whole("order", self.order, 1, 3)
        low, high = x.distinct[[0, -1]]
        step = (high - low) / (k - 3)
        knots = low + step * np.arange(-3, k + 1)
        knots[k] = high
        wiggle = np.eye(k, k - order, -order)
        for _ in range(order):
            wiggle = wiggle.cumsum(axis=0)
        null = np.vander(np.linspace(0, 1, k), order, increasing=True)
        # Σ(Δθ)² is about step^(2·order − 1) times the integral penalty.
        drift = WienerDrift(low, high, order, step ** (0.5 - order))
        return Basis(Piecewise.bsplines(knots, 3, order), null, wiggle, {"k": k}, drift)

    def largest(self, x: Covariate) -> int | None:
        """The most functions that these x can use, or None if the options fix their number."""
        return None if self.k is not None else 2 * len(x.distinct) + 1
