"""The covariance of coefficients that fall into cells, in memory that grows as the cells do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.arrow import Arrow, Matrix
from bayesmooth.numerics.rows import Rows
from bayesmooth.solvers.covariance import Root, Sampler, canonical_turn


def mixed(
    root: Matrix, changes: Sequence[tuple[int, Floats, Floats]], scale: float
) -> Root | CellRoot:
    """Give the covariance whose root is scale·root·(I + Σ left·right).

    Each change names a cell, and acts on that cell's columns and then the border's.
    """
    if not isinstance(root, Arrow):
        return Root(scale * sum((root @ left @ right for _, left, right in changes), root))
    (cells, m), b = root.columns.shape, len(root.shared)
    own, top = np.tile(np.eye(m, m + b), (cells, 1, 1)), np.eye(b)
    leak = np.zeros((cells, b, m))
    for cell, left, right in changes:
        own[cell] += left[:m] @ right
        leak[cell] += left[m:] @ right[:, :m]
        top += left[m:] @ right[:, m:]
    own, spill = scale * root.blocks @ own, scale * root.border
    shared, real = spill @ top, root.rows >= 0
    shared[root.rows[real]] += own[real, m:]
    return CellRoot(root.rows, own[:, :, :m], shared, spill, leak)


@dataclass(frozen=True)
class CellRoot:
    """V = GG'. G's columns are ``shared``, and for each cell its block plus spill·leak."""

    rows: Ints  # (cells, k)
    blocks: Floats  # (cells, k, m)
    shared: Floats  # (size, b)
    spill: Floats  # (size, b)
    leak: Floats  # (cells, b, m)

    @property
    def dense(self) -> Floats:
        """G in full."""
        return np.hstack([self.shared, self._sparse + self.spill @ np.hstack(list(self.leak))])

    def variance(self, rows: Rows) -> Floats:
        """The diagonal of B V B'."""
        root, twice = self._parts
        return np.asarray(np.maximum(root.variance(rows) - rows.squared_norms(twice), 0.0))

    def times(self, right: Floats) -> Floats:
        """V times a (size, m) matrix."""
        root, twice = self._parts
        return np.asarray(root.times(right) - twice @ (twice.T @ right))

    def sampler(self, rows: Rows) -> Sampler:
        """Prepare draws of Bθ about zero, from only the cells that the rows touch."""
        used, local = rows.compact()
        touched, spill = np.isin(self.rows, used).any(axis=1), self.spill[used]
        rest = np.hstack([spill[:0].T, *self.leak[~touched]]).T
        others = spill @ np.transpose(np.linalg.qr(rest, mode="r"))
        shared = Root(np.hstack([self.shared[used], others])).canonical
        turn = canonical_turn(self.blocks[touched])
        blocks, leak = self.blocks[touched] @ turn, self.leak[touched] @ turn
        _, into, source = np.intersect1d(used, self.rows[touched], return_indices=True)

        def draw(n: int, rng: np.random.Generator) -> Floats:
            coefficients = shared @ rng.standard_normal((shared.shape[1], n))
            own = rng.standard_normal((*turn.shape[:2], n))
            coefficients += spill @ np.tensordot(leak, own, ((0, 2), (0, 1)))
            coefficients[into] += (blocks @ own).reshape(self.rows[touched].size, n)[source]
            return np.asarray((local @ coefficients).T)

        return draw

    @cached_property
    def _sparse(self) -> Any:
        from scipy.sparse import csr_array

        cells, _, m = self.blocks.shape
        rows = np.maximum(self.rows, 0)[:, :, None]  # the padding adds zeros
        places = np.broadcast_arrays(rows, np.arange(cells * m).reshape(-1, 1, m))
        entries = self.blocks.ravel(), tuple(place.ravel() for place in places)
        return csr_array(entries, shape=(len(self.spill), cells * m))

    @cached_property
    def _parts(self) -> tuple[Root, Floats]:
        """Write V as a ``Root``'s less TT', for the part T of the blocks that it counts twice."""
        q, upper = np.linalg.qr(np.hstack(list(self.leak)).T)
        twice = self._sparse @ q
        return Root(np.hstack([self.shared, self.spill @ upper.T + twice]), self._sparse), twice
