"""Ridge problems on a grid of λ, from a bidiagonal form of each design (Eldén 1977).

That form is the first, finite stage of a singular value decomposition. It is as accurate, takes a
fraction of the time, and still leaves a cost of O(k) for each λ.
"""

from dataclasses import dataclass

import numpy as np

from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.jit import vectorised


@dataclass(frozen=True)
class Bidiagonal:
    """Some designs, each U·B·V' with B upper bidiagonal, and the factors of I + BB'/λ.

    A response z has the shape (designs, series, rows).
    """

    mirrors: Floats  # (designs, k, rows): U is the product of the reflections I − vv'
    carried: Floats  # (designs, k, grid): what elimination carries from each row to the one above
    lost: Floats  # (designs, k, grid): the reciprocals of the pivots
    logdet: Floats  # (designs, 1, grid)

    @classmethod
    def of(cls, columns: Floats, lam: Floats) -> Bidiagonal:
        """Take the designs' columns, of the shape (designs, k, rows). They are overwritten."""
        count, k = len(columns), min(columns.shape[1:])
        (carried, lost), logdet = np.zeros((2, count, k, len(lam))), np.zeros((count, 1, len(lam)))
        if columns.shape[1] > k:  # only the products of the rows matter
            columns = np.ascontiguousarray(np.linalg.qr(columns, mode="r"))
        bands = np.zeros((count, 2, k + 1))
        _reduce(columns, bands)
        _factor(bands, lam, carried, lost, logdet)
        return cls(columns, carried, lost, logdet)

    def deviances(self, z: Floats, rss: Floats) -> Floats:
        """Give rss plus the least penalised sum of squares, for each design, series and λ."""
        out = np.empty((*z.shape[:2], self.lost.shape[2]))
        _deviances(self.mirrors, self.carried, self.lost, z, rss, out)
        return out

    def fitted(self, z: Floats, weights: Floats) -> Floats:
        """Average the fits to z over the grid. The weights are (designs, series, grid)."""
        out = z.copy()
        _fit(self.mirrors, self.carried, self.lost, weights, out)
        return out


@vectorised
def _mirror(v: Floats) -> float:
    """Turn a vector into the reflection that takes it to the first axis. Give where it lands."""
    squares = 0.0
    for i in range(len(v)):
        squares += v[i] * v[i]
    length = np.sqrt(squares) * (-1.0 if v[0] > 0 else 1.0)
    scale = 1 / np.sqrt(squares - length * v[0]) if squares > 1e-200 else 0.0
    v[0] -= length
    for i in range(len(v)):
        v[i] *= scale
    return float(length)


@vectorised
def _reflect(mirrors: Floats, j: int, vectors: Floats, first: int, last: int) -> None:
    """Apply the jth reflection to some of the vectors. Unsigned indices need no checks."""
    start, stop = np.uint64(j), np.uint64(mirrors.shape[1])
    for s in range(np.uint64(first), np.uint64(last)):
        along = 0.0
        for i in range(start, stop):
            along += mirrors[start, i] * vectors[s, i]
        for i in range(start, stop):
            vectors[s, i] -= along * mirrors[start, i]


@vectorised
def _reduce(columns: Floats, bands: Floats) -> None:
    """Reflect from the left and the right in turn (Golub and Kahan 1965)."""
    _, k, rows = columns.shape
    right, sums = np.empty(k), np.empty(rows)
    for d in range(len(columns)):
        own = columns[d]
        for j in range(k):
            bands[d, 0, j] = _mirror(own[j, j:])
            _reflect(own, j, own, j + 1, k)
            if j + 1 == k:
                break
            later, below = np.uint64(j + 1), np.uint64(rows)
            for s in range(j + 1, k):
                right[s] = own[s, j]
            bands[d, 1, j], sums[:] = _mirror(right[j + 1 :]), 0.0
            for s in range(later, np.uint64(k)):
                weight = right[s]
                for i in range(later, below):
                    sums[i] += weight * own[s, i]
            for s in range(later, np.uint64(k)):
                weight = right[s]
                for i in range(later, below):
                    own[s, i] -= weight * sums[i]


@vectorised
def _factor(bands: Floats, lam: Floats, carried: Floats, lost: Floats, logdet: Floats) -> None:
    """Eliminate from the last row up. Every term is positive, so nothing cancels."""
    for d in range(len(bands)):
        share, inverse, product = np.zeros(len(lam)), np.zeros(len(lam)), np.ones(len(lam))
        for j in range(lost.shape[1] - 1, -1, -1):
            own, beside, below = bands[d, 0, j], bands[d, 1, j], bands[d, 0, j + 1]
            for g in range(len(lam)):
                carried[d, j, g] = beside * below * inverse[g]
                rest = lam[g] + beside * beside * share[g]
                inverse[g] = 1 / (own * own + rest)
                share[g], lost[d, j, g] = rest * inverse[g], lam[g] * inverse[g]
                product[g] *= lost[d, j, g]
            for g in range(len(lam)):  # logarithms are slow, so they are put off while that is safe
                if product[g] < 1e-200 or not j:
                    logdet[d, 0, g] -= np.log(product[g])
                    product[g] = 1.0


@vectorised
def _deviances(
    mirrors: Floats, carried: Floats, lost: Floats, z: Floats, rss: Floats, out: Floats
) -> None:
    (_, k, rows), solved = mirrors.shape, np.empty(lost.shape[2])
    for d in range(len(z)):
        rotated = z[d].copy()
        for j in range(k):
            _reflect(mirrors[d], j, rotated, 0, len(rotated))
        for s in range(len(rotated)):
            rest = rss[d, s]
            for i in range(k, rows):
                rest += rotated[s, i] ** 2
            solved[:], out[d, s] = 0.0, rest
            for j in range(k - 1, -1, -1):
                entry = rotated[s, j]
                for g in range(len(solved)):
                    solved[g] = entry - carried[d, j, g] * solved[g]
                    out[d, s, g] += lost[d, j, g] * solved[g] * solved[g]


@vectorised
def _fit(mirrors: Floats, carried: Floats, lost: Floats, weights: Floats, z: Floats) -> None:
    """Overwrite each z with its fit: in the rotated axes, that is z less (I + BB'/λ)⁻¹z."""
    _, k, grid = lost.shape
    solved, passed = np.zeros((k + 1, grid)), np.empty(grid)
    for d in range(len(z)):
        for j in range(k):
            _reflect(mirrors[d], j, z[d], 0, z.shape[1])
        for s in range(z.shape[1]):
            for j in range(k - 1, -1, -1):
                for g in range(grid):
                    solved[j, g] = z[d, s, j] - carried[d, j, g] * solved[j + 1, g]
            passed[:], z[d, s, k:] = 0.0, 0.0
            for j in range(k):
                residual = 0.0
                for g in range(grid):
                    own = lost[d, j, g] * solved[j, g] - passed[g]
                    passed[g] = carried[d, j, g] * own
                    residual += weights[d, s, g] * own
                z[d, s, j] -= residual
        for j in range(k - 1, -1, -1):
            _reflect(mirrors[d], j, z[d], 0, z.shape[1])
