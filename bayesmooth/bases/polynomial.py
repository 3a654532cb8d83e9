"""Orthogonal polynomials with an integral penalty."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.polynomial import legendre

from bayesmooth.bases.basis import Basis, BasisOptions, Covariate
from bayesmooth.inputs import checks
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows

MAX_DEGREE = 100


@dataclass(frozen=True, kw_only=True)
class Polynomial(BasisOptions):
    """Legendre polynomials with penalty ∫ f″². The same polynomial continues beyond the data."""

    degree: int | None = None

    description: ClassVar[str] = "a penalised polynomial"
    size_option: ClassVar[str] = "degree"
    smallest: ClassVar[int] = 2
    usual: ClassVar[int] = 16

    def build(self, x: Covariate, k: int) -> Basis:
        """Build the basis, with k functions unless the options fix their number."""
        degree = k - 1
        if self.degree is not None:
            degree = checks.whole("degree", self.degree, 0, MAX_DEGREE)
        low, high = x.distinct[[0, -1]]
        half = (high - low) / 2
        wiggle = np.zeros((degree + 1, 0))
        if degree > 1:  # f″ is a sum of orthonormal polynomials, integrated twice
            curvature = np.diag(np.sqrt((np.arange(degree - 1) + 0.5) / half))
            wiggle = np.asarray(legendre.legint(curvature, 2, scl=half))
        null = np.eye(degree + 1, min(degree + 1, 2))
        return Basis(Legendre(low + half, half, degree), null, wiggle, {"degree": degree})

    @property
    def widest_gap(self) -> float:
        """A polynomial of a stated degree runs through all the rows."""
        return super().widest_gap if self.degree is None else np.inf

    def largest(self, x: Covariate) -> int | None:
        """The most functions that these x can use, or None if the options fix their number."""
        return min(len(x.distinct), MAX_DEGREE + 1) if self.degree is None else None


@dataclass(frozen=True)
class Legendre:
    """Legendre polynomials of (x − centre) / half."""

    centre: float
    half: float
    degree: int

    def rows(self, x: Floats, derivative: int = 0) -> Rows:
        """Evaluate every function, or its derivative, at each x."""
        values = legendre.legvander((x - self.centre) / self.half, self.degree).T
        if derivative:
            slopes = legendre.legder(np.eye(self.degree + 1), derivative, scl=1 / self.half)
            values = slopes.T @ values[: len(slopes)]
        return Rows.from_dense(np.asarray(values))
