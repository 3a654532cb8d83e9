"""Cross-products in square-root form: all that a Gaussian model needs of its rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from bayesmooth.numerics.arrays import Floats

RANK_TOLERANCE = 1e-11  # of a column's sum of squares; rounding in the sums is near 1e-15


@dataclass(frozen=True)
class Reduced:
    """‖y − Bθ‖² = rss + ‖z − root·θ‖², for whitened rows."""

    root: Floats  # (rank, size)
    z: Floats  # (rank,)
    rss: float
    solution: Floats  # one θ with root·θ = z

    @classmethod
    def from_gram(cls, gram: Floats) -> Reduced:
        """Factor [B y]'[B y] by pivoted Cholesky, since B need not have full rank."""
        size = len(gram) - 1
        norms = np.sqrt(np.maximum(gram.diagonal()[:size], 0.0))
        norms[norms == 0] = 1.0
        root, z, solution = np.zeros((0, size)), np.zeros(0), np.zeros(size)
        scaled = gram[:size, :size] / np.outer(norms, norms)
        factor, pivots, rank, _ = lapack.dpstrf(scaled, tol=RANK_TOLERANCE)
        if rank:
            upper, kept = np.triu(factor[:rank]), pivots[:rank] - 1
            root = np.empty((rank, size))
            root[:, pivots - 1] = upper
            root *= norms
            z = lapack.dtrtrs(upper[:, :rank], gram[kept, size] / norms[kept], trans=1)[0]
            solution[kept] = lapack.dtrtrs(upper[:, :rank], z)[0] / norms[kept]
        return cls(root, z, max(float(gram[size, size] - z @ z), 0.0), solution)

    def plus(self, pilot: Floats) -> Reduced:
        """Turn the problem for the residuals y − B·pilot into the problem for y."""
        return Reduced(self.root, self.z + self.root @ pilot, self.rss, self.solution + pilot)
