"""One penalty, diagonalised (Demmler and Reinsch 1975): every criterion costs O(k) for each λ."""

from dataclasses import dataclass
from functools import cached_property
from math import log
from typing import Any

import numpy as np
import scipy.linalg

from bayesmooth.numerics.arrays import Floats, Ints, triangle
from bayesmooth.numerics.jit import compiled

# λ is infinite, for every purpose, at this multiple of the largest eigenvalue.
INFINITE = 1e20


@dataclass(frozen=True)
class Spectrum:
    """The ridge problem rss + ‖z − diag(s)·v‖² + λ‖v‖², where u = vectors·v.

    With many series, log λ is one grid for all or a row for each, and results have a row for each.
    """

    s: Floats  # (r,) falling; zero for directions that the data do not reach
    z: Floats  # (r,), or (series, r)
    rss: Any  # a number, or one for each series
    vectors: Floats  # (r, r)

    @classmethod
    def of(cls, design: Floats, response: Floats, rss: float, negligible: float) -> Spectrum:
        """Decompose a design whose singular values count as zero below ``negligible``."""
        rows, r = design.shape
        s, z = np.zeros((2, r))
        vectors = None
        if rows > 4 * r > 0:  # a triangle holds all that matters of a tall design
            upper = triangle(np.vstack([design.T, response]).T)
            design, response = upper[:, :r], upper[:, r]
        if rows and r:
            left, values, right = _svd(design)
            rank = np.count_nonzero(values > negligible)
            s[:rank], z[:rank], vectors = values[:rank], response @ left[:, :rank], right.T
            response = response - left[:, :rank] @ z[:rank]
        return cls(
            s, z, rss + float(response @ response), np.eye(r) if vectors is None else vectors
        )

    @cached_property
    def eigenvalues(self) -> Floats:
        """The λ at which each direction is shrunk by half."""
        return self.s**2

    @cached_property
    def rank(self) -> int:
        """The number of directions that the data reach."""
        return int(np.count_nonzero(self.s))

    @property
    def total(self) -> float:
        """The wiggles' sum of squares over the rows, at σ²/λ = 1."""
        return float(self.eigenvalues.sum())

    @property
    def infinite(self) -> float:
        """A λ that stands for infinity."""
        return INFINITE * float(self.eigenvalues[0]) if self.rank else 1e200

    @property
    def bounds(self) -> tuple[float, float]:
        """A range of log λ, beyond which nothing changes."""
        if not self.rank:
            return 0.0, 0.0
        return 2 * log(self.s[self.rank - 1]) - 20, 2 * log(self.s[0]) + 12

    def take(self, rows: slice | Ints) -> Spectrum:
        """Some of many series; one series stands for itself."""
        return (
            self
            if self.z.ndim == 1
            else Spectrum(self.s, self.z[rows], self.rss[rows], self.vectors)
        )

    def shrinkage(self, log_lam: Floats) -> Floats:
        """The share h of each direction that is kept, with one row for each λ."""
        return np.asarray(self.eigenvalues / (self.eigenvalues + np.exp(log_lam)[..., None]))

    def likelihood(self, log_lam: Floats) -> tuple[Floats, Floats]:
        """The penalised sum of squares D, and log|I + Z'Z/λ|."""
        lost, logdet = np.empty((log_lam.size, len(self.s))), np.empty(log_lam.size)
        _shrink(self.eigenvalues, np.exp(-log_lam.ravel()), lost, logdet)
        return self._total(lost.reshape(*log_lam.shape, len(self.s))), logdet.reshape(log_lam.shape)

    def residual(self, log_lam: Floats) -> tuple[Floats, Floats]:
        """The residual sum of squares, and Σh."""
        ratio = self.eigenvalues * np.exp(-log_lam)[..., None]
        lost = 1 / (1 + ratio)
        return self._total(lost**2), (ratio * lost).sum(axis=-1)

    def means(self, log_lam: Floats) -> Floats:
        """The posterior mean of v, with one row for each λ."""
        return np.asarray(self.s * self.z / (self.eigenvalues + np.exp(log_lam)[:, None]))

    def _total(self, shares: Floats) -> Floats:
        squares = self.z**2
        sums = (
            (shares @ squares[:, :, None])[..., 0]
            if shares.ndim + squares.ndim == 5
            else squares @ shares.mT
        )
        return np.asarray(sums + (self.rss if squares.ndim == 1 else self.rss[:, None]))


@compiled
def _shrink(eigenvalues: Floats, inverses: Floats, lost: Floats, logdet: Floats) -> None:
    """Logarithms are slow, so the factors are multiplied for as long as that is safe."""
    for i in range(len(inverses)):
        for j in range(len(eigenvalues)):
            lost[i, j] = 1 / (1 + eigenvalues[j] * inverses[i])
        total, product = 0.0, 1.0
        for j in range(len(eigenvalues)):
            if product < 1e-100:
                total, product = total - np.log(product), 1.0
            product *= lost[i, j]
        logdet[i] = total - np.log(product)


def _svd(design: Floats) -> tuple[Floats, Floats, Floats]:
    wide = design.shape[0] < design.shape[1]
    try:
        return np.linalg.svd(design, full_matrices=wide)
    except np.linalg.LinAlgError:  # divide and conquer fails to converge, very rarely
        left, values, right = scipy.linalg.svd(design, full_matrices=wide, lapack_driver="gesvd")
        return left, values, right
