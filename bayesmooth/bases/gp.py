"""A stationary Gaussian process, reduced to its values at k evenly spaced points."""

from dataclasses import dataclass
from datetime import timedelta
from typing import ClassVar, Literal

import numpy as np
from numpy.polynomial import Polynomial

from bayesmooth.bases.basis import Basis, BasisOptions, Covariate
from bayesmooth.bases.piecewise import Piecewise, clamped
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import length
from bayesmooth.numerics.arrays import Bools, Floats
from bayesmooth.numerics.rows import Rows

# Each correlation is p(r)·exp(q(r)), with r the distance in length scales.
KERNELS = {
    "matern32": (Polynomial([1, 3**0.5]), Polynomial([0, -(3**0.5)])),
    "matern52": (Polynomial([1, 5**0.5, 5 / 3]), Polynomial([0, -(5**0.5)])),
    "rbf": (Polynomial([1]), Polynomial([0, 0, -0.5])),
}
FORGOTTEN = 12.0  # length scales after which nothing of the end is left


@dataclass(frozen=True, kw_only=True)
class GaussianProcess(BasisOptions):
    """A constant plus a process of variance σ²/λ.

    A cubic spline interpolates the process between the points, so the cross-products are banded
    and do not depend on the length scale. Beyond an end, the process carries on from its value
    and slope there, and returns to the constant.
    """

    kernel: Literal["matern32", "matern52", "rbf"] = "matern52"
    lengthscale: float | timedelta | None = None
    k: int | None = None

    description: ClassVar[str] = "a reduced-rank Gaussian process"

    def build(self, x: Covariate, k: int) -> Basis:
        """Build the basis, with k functions unless the options fix their number."""
        k = self._size(self.k, k)
        low, high = x.distinct[[0, -1]]
        scale = (high - low) / 4  # where the search for a length scale starts
        if self.lengthscale is not None:
            scale = length("lengthscale", self.lengthscale, x.axis)
        process = Process(checks.choice("kernel", self.kernel, KERNELS), scale, low, high)
        knots = clamped(np.linspace(low, high, k - 2), 3)
        spline = Piecewise.bsplines(knots, 3, 2)
        points = np.clip((knots[1:-3] + knots[2:-2] + knots[3:-1]) / 3, low, high)
        variances, shapes = np.linalg.eigh(process.correlation(points[:, None] - points))
        kept = variances > 1e-14 * variances[-1]
        values = shapes[:, kept] * np.sqrt(variances[kept])
        wiggle = np.vstack([np.linalg.solve(spline.rows(points).dense(), values), 0 * values[0]])
        settings = {"k": k, "lengthscale": float(scale)}
        return Basis(Continued(spline, process), np.eye(k + 1, 1, -k), wiggle, settings, process)

    def largest(self, x: Covariate) -> int | None:
        """The most functions that these x can use, or None if the options fix their number."""
        return max(2 * len(x.distinct) + 1, 40) if self.k is None else None


@dataclass(frozen=True)
class Process:
    """The correlation, and what follows from it beyond the ends."""

    kernel: str
    scale: float
    low: float
    high: float

    def correlation(self, distance: Floats, derivative: int = 0) -> Floats:
        """The correlation at a signed distance, or its derivative."""
        p, q = KERNELS[self.kernel]
        for _ in range(derivative):
            p = p.deriv() + p * q.deriv()
        r = np.abs(distance) / self.scale
        sign = np.where(distance < 0, -1.0, 1.0) / self.scale
        return np.asarray(p(r) * np.exp(q(r)) * sign**derivative)

    def memory(self, distance: Floats, derivative: int) -> tuple[Floats, Floats]:
        """Weights on the value and slope at an end that predict the process at a distance."""
        bend = self.correlation(np.zeros(1), 2)
        value, slope = (self.correlation(distance, derivative + d) for d in (0, 1))
        return value, slope / bend

    def beyond(self, x: Floats) -> Bools:
        """Mark the x at which it adds anything."""
        return (x < self.low) | (x > self.high)

    def root(self, x: Floats, derivative: int) -> Floats:
        """Return F, where FF' is the added covariance at σ²/λ = 1."""
        grid = self.scale * FORGOTTEN * np.linspace(0, 1, 121)[1:] ** 2
        variances, shapes = np.linalg.eigh(self._unexplained(grid, grid, 0))
        kept = variances > 1e-10
        whiten = shapes[:, kept] / np.sqrt(variances[kept])
        sides = []
        for distance, sign in ((self.low - x, (-1.0) ** derivative), (x - self.high, 1.0)):
            covariance = self._unexplained(np.clip(distance, 0, grid[-4]), grid, derivative)
            sides.append(sign * (distance > 0)[:, None] * covariance @ whiten)
        return np.hstack(sides)

    def _unexplained(self, distance: Floats, grid: Floats, derivative: int) -> Floats:
        value, slope = self.memory(distance[:, None], derivative)
        explained = value * self.correlation(grid) + slope * self.correlation(grid, 1)
        return np.asarray(self.correlation(distance[:, None] - grid, derivative) - explained)


@dataclass(frozen=True)
class Continued:
    """The spline within the ends and its fading memory beyond them; then the constant."""

    spline: Piecewise
    process: Process

    def rows(self, x: Floats, derivative: int = 0) -> Rows:
        """Evaluate every function, or its derivative, at each x."""
        nearest = np.clip(x, self.process.low, self.process.high)
        rows = self.spline.rows(nearest, derivative)
        beyond = np.flatnonzero(x != nearest)
        if len(beyond):
            end = nearest[beyond]
            value, slope = self.process.memory(x[beyond] - end, derivative)
            rows.value[:, beyond] = (
                value * self.spline.rows(end).value + slope * self.spline.rows(end, 1).value
            )
        constant = Rows.from_dense(np.full((1, len(x)), float(derivative == 0)))
        return Rows.side_by_side([rows, constant])
