"""Cross-products in square-root form: all that a Gaussian model needs of its rows."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from bayesmooth.numerics.arrays import Floats, Ints, upper_part
from bayesmooth.numerics.arrow import Arrow, Matrix

RANK_TOLERANCE = 1e-11  # of a column's sum of squares; rounding in the sums is near 1e-15
FEW = 200  # columns in all the cells, below which one dense block is quicker


@dataclass(frozen=True)
class Reduced:
    """‖y − Bθ‖² = rss + ‖z − root·θ‖², for whitened rows."""

    root: Matrix  # (rank, size)
    z: Floats  # (rank,)
    rss: float
    solution: Floats  # one θ with root·θ = z

    @classmethod
    def from_gram(cls, gram: Floats, cells: Ints | None = None) -> Reduced:
        """Factor [B y]'[B y] by pivoted Cholesky, since B need not have full rank.

        ``cells`` has a row of columns for each of some cells, which are factored apart unless
        something joins them, such as a crossed group or noise that runs from one to the next.
        """
        if cells is not None and cells.size >= FEW and (apart := cls._by_cells(gram, cells)):
            return apart
        rows, kept = _eliminate(gram, len(gram) - 1, gram.diagonal()[:-1])
        root, z, solution = rows[:, :-1], rows[:, -1], np.zeros(len(gram) - 1)
        solution[kept] = _solve(root[:, kept], z)
        return cls(root, z, max(float(gram[-1, -1] - z @ z), 0.0), solution)

    @classmethod
    def from_root(cls, root: Floats, z: Floats, rss: float, cells: Ints | None) -> Reduced:
        """Take up a dense root, and part it into cells again if that pays."""
        both = np.column_stack([root, z])
        found = cls.from_gram(both.T @ both, cells)
        return (
            replace(found, rss=rss)
            if isinstance(found.root, Arrow)
            else cls(root, z, rss, found.solution)
        )

    @classmethod
    def _by_cells(cls, gram: Floats, cells: Ints) -> Reduced | None:
        k, rest = cells.shape[1], np.setdiff1d(np.arange(len(gram)), cells)
        both = np.hstack([cells, np.tile(rest, (len(cells), 1))])
        own = gram[cells[:, :, None], both[:, None, :]]
        if np.count_nonzero(gram) > np.count_nonzero(own) + np.count_nonzero(gram[rest]):
            return None
        parts = [_eliminate(block, k, block.diagonal()) for block in own]
        upper = np.vstack([rows for rows, _ in parts])
        left = gram[np.ix_(rest, rest)] - upper[:, k:].T @ upper[:, k:]
        last, kept = _eliminate(left, len(rest) - 1, gram[rest, rest][:-1])
        tail, solution = np.vstack([upper[:, k:], last]), np.zeros(len(gram) - 1)
        solution[rest[kept]] = _solve(last[:, kept], last[:, -1])
        misfit = np.append(-solution[rest[:-1]], 1.0)
        for columns, (rows, kept) in zip(cells, parts, strict=True):
            solution[columns[kept]] = _solve(rows[:, kept], rows[:, k:] @ misfit)
        filled = np.arange(k) < np.array([[len(kept)] for _, kept in parts])
        index = np.where(filled, filled.cumsum().reshape(filled.shape) - 1, -1)
        blocks = np.zeros((len(cells), k, k))
        blocks[filled] = upper[:, :k]
        root, z = Arrow(index, cells, blocks, rest[:-1], tail[:, :-1]), tail[:, -1]
        return cls(root, z, max(float(gram[-1, -1] - z @ z), 0.0), solution)

    def plus(self, pilot: Floats) -> Reduced:
        """Turn the problem for the residuals y − B·pilot into the problem for y."""
        return Reduced(self.root, self.z + self.root @ pilot, self.rss, self.solution + pilot)


def _eliminate(gram: Floats, size: int, squares: Floats) -> tuple[Floats, Ints]:
    """Give the factor's rows for the first columns, and those of them that make its triangle.

    What is new in each is judged against its whole sum of ``squares``.
    """
    norms = np.sqrt(np.where(squares > 0, squares, 1.0))
    scaled = gram[:size, :size] / (norms[:, None] * norms)
    factor, pivots, rank, _ = lapack.dpstrf(scaled, tol=RANK_TOLERANCE)
    if not rank or factor[0, 0] ** 2 <= RANK_TOLERANCE:  # LAPACK takes any first pivot
        return np.zeros((0, gram.shape[1])), pivots[:0]
    upper, kept = upper_part(factor[:rank]), pivots[:rank] - 1
    rows = np.empty((rank, gram.shape[1]))
    rows[:, pivots - 1] = upper * norms[pivots - 1]
    rows[:, size:] = lapack.dtrtrs(upper[:, :rank], gram[kept, size:] / norms[kept, None], 0, 1)[0]
    return rows, kept


def _solve(upper: Floats, right: Floats) -> Floats:
    return np.asarray(lapack.dtrtrs(upper, right)[0]) if len(right) else right
