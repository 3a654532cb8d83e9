"""Broken lines with a ridge on the changes of slope (Ruppert, Wand and Carroll 2003)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayesmooth.bases import knots as placing
from bayesmooth.bases.basis import Basis, Covariate
from bayesmooth.bases.piecewise import Piecewise, clamped
from bayesmooth.bases.shape import Shaped
from bayesmooth.bases.wiener import WienerDrift
from bayesmooth.numerics.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Truncated(Shaped):
    """β₀ + β₁x + Σ uⱼ(x − κⱼ)₊ with penalty Σ uⱼ². The end segments continue beyond the data."""

    k: int | None = None
    knots: placing.Knots = "quantile"
    adaptive: bool = False

    description: ClassVar[str] = "a penalised broken line"
    smallest: ClassVar[int] = 2

    def build(self, x: Covariate, k: int) -> Basis:
        """Build the basis, with k functions unless the options fix their number."""
        breaks = placing.place(self.knots, x, self._size(self.k, k))
        if placing.named(self.knots, "quantile"):
            breaks = _bridged(breaks, x.distinct)
        placing.check_size(self.k, self.knots, len(breaks))
        span = breaks[-1] - breaks[0]
        # Hat functions span the same lines with two entries a row; a coefficient is a height.
        functions = Piecewise.bsplines(clamped(breaks, 1), 1, 2)
        null = np.vander((breaks - breaks[0]) / span, 2, increasing=True)
        hinges = np.maximum(breaks[:, None] - breaks[1:-1], 0.0)
        drift = WienerDrift(breaks[0], breaks[-1], 2, np.sqrt((len(breaks) - 1) / span))
        shown = np.column_stack([null[:, 0], breaks, hinges])
        return Basis(functions, null, hinges, {"k": len(breaks)}, drift, shown=shown)

    @property
    def widest_gap(self) -> float:
        """The gap that the basis can bridge to a stray x, in ranges of the other x."""
        return placing.widest_gap(self.knots)

    def largest(self, x: Covariate) -> int | None:
        """The most functions that these x can use, or None if the options fix their number."""
        free = self.k is None and placing.named(
            self.knots, "quantile", "graded", "uniform", "curvature"
        )
        return len(x.distinct) if free else None


def _bridged(breaks: Floats, distinct: Floats) -> Floats:
    """Move three knots into a wide gap in x: a straight segment would claim to know the way."""
    widest = int(np.argmax(np.diff(distinct)))
    low, high = distinct[widest : widest + 2]
    if len(breaks) < 12 or high - low < (distinct[-1] - distinct[0]) / 4:
        return breaks
    return np.union1d(placing.quantiles(distinct, len(breaks) - 3), np.linspace(low, high, 5)[1:-1])
