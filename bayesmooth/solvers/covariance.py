"""What a solver gives back about the uncertainty of the coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
lazy from scipy.sparse import csr_array

from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.arrow import Arrow, Matrix
from bayesmooth.numerics.rows import Rows

# Gives n joint draws, of shape (n, rows).
type Sampler = Callable[[int, np.random.Generator], Floats]


class Covariance(Protocol):
    """The covariance V of the coefficients, seen only through rows B of a design."""

    def variance(self, rows: Rows) -> Floats:
        """The diagonal of B V B'."""

    def sampler(self, rows: Rows) -> Sampler:
        """Prepare draws of Bθ about zero."""

    def times(self, right: Floats) -> Floats:
        """V times a (size, m) matrix."""


def between(covariance: Covariance, left: Rows, right: Rows) -> Floats:
    """The diagonal of A V B', for rows of like size: from the variances of A + B and A − B."""
    plus, minus = (covariance.variance(left - right.scaled(sign)) for sign in (-1, 1))
    return np.asarray((plus - minus) / 4)


@dataclass(frozen=True)
class Root:
    """V = FF' + SS', for a dense F and, where there are groups or cells, a sparse S."""

    dense: Floats  # (size, p)
    sparse: Any = None  # (size, size)
    cells: Arrow | None = None  # whose blocks make S

    @classmethod
    def of(cls, root: Matrix) -> Root:
        """Take a dense root, or one in cells."""
        if isinstance(root, Arrow):
            return cls(root.border, _spread_out(root, root.blocks), root)
        return cls(root)

    def variance(self, rows: Rows) -> Floats:
        """The diagonal of B V B'."""
        out = rows.squared_norms(self.dense)
        if self.sparse is not None:
            out += rows.sparse_squared_norms(self.sparse)
        return out

    def sampler(self, rows: Rows, like: Root | None = None) -> Sampler:
        """Prepare draws of Bθ about zero, from only the coefficients that the rows touch.

        The root is turned so that a seed draws alike in any row order. One that is ``like`` it, in
        the same coordinates, can lend its turns.
        """
        (used, local), (turn, cells) = rows.compact, (like or self).turns
        dense, sparse = self.dense[used] @ turn, self.sparse
        if self.cells is not None:
            sparse = _spread_out(self.cells, self.cells.blocks @ cells)
        if sparse is not None:
            sparse = sparse[used]
            sparse = sparse[:, np.unique(sparse.indices)]

        def draw(n: int, rng: np.random.Generator) -> Floats:
            coefficients = dense @ rng.standard_normal((n, dense.shape[1])).T
            if sparse is not None:
                coefficients += sparse @ rng.standard_normal((sparse.shape[1], n))
            return np.asarray((local @ coefficients).T)

        return draw

    def times(self, right: Floats) -> Floats:
        """V times a (size, m) matrix."""
        out, sparse = self.dense @ (self.dense.T @ right), self.sparse
        return np.asarray(out if sparse is None else out + sparse @ (sparse.T @ right))

    @cached_property
    def turns(self) -> tuple[Floats, Floats | None]:
        """The rotations of F, and of any cells, that leave roots which V alone decides."""
        cells = None if self.cells is None else canonical_turn(self.cells.blocks)
        return canonical_turn(self.dense), cells


def _spread_out(cells: Arrow, blocks: Floats) -> Any:
    """Give each cell's block its own columns of a sparse matrix."""
    (count, _, m), rows = blocks.shape, np.maximum(cells.rows, 0)  # the padding adds zeros
    places = np.broadcast_arrays(rows[:, :, None], np.arange(count * m).reshape(-1, 1, m))
    entries = blocks.ravel(), tuple(place.ravel() for place in places)
    return csr_array(entries, (len(cells.border), count * m))


def canonical_turn(root: Floats) -> Floats:
    """Give the rotation that brings a root, or each of several, nearest to one fixed matrix."""
    anchor = np.random.default_rng(0).standard_normal(root.shape[-2:])
    left, _, right = np.linalg.svd(np.swapaxes(root, -1, -2) @ anchor)
    return np.asarray(left @ right)


@dataclass(frozen=True)
class Draws:
    """The covariance of a set of draws."""

    deviations: Floats  # (size, draws), about their mean

    def variance(self, rows: Rows) -> Floats:
        """The diagonal of B V B'."""
        return np.asarray(rows.squared_norms(self.deviations) / self.deviations.shape[1])

    def sampler(self, rows: Rows) -> Sampler:
        """Prepare to pick among the draws, with no repeats until all are used."""

        def draw(n: int, rng: np.random.Generator) -> Floats:
            picks = np.resize(rng.permutation(self.deviations.shape[1]), n)
            used, local = rows.compact
            return np.asarray((local @ self.deviations[np.ix_(used, picks)]).T)

        return draw

    def times(self, right: Floats) -> Floats:
        """V times a (size, m) matrix."""
        return np.asarray(self.deviations @ (self.deviations.T @ right) / self.deviations.shape[1])
