"""Array types, and splitting long work into pieces."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

type Floats = NDArray[Any]  # of float64; NumPy's own annotations cannot follow it through
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]

# Small enough to stay in cache, and no power of two, whose strides would share cache lines.
CHUNK = 20_200
STRAY = 10.0  # the gap, in ranges of the other values, beyond which a value is a stray
MOST_STRAYS = 10  # at either end
FEW, SPARSE = 30, 100.0  # so few distinct values may well be a design, and need this wider gap


def chunks(n: int, size: int = CHUNK) -> Iterator[slice]:
    """Cover ``range(n)`` with slices; an empty range gives one empty slice."""
    size = max(size, 1)
    for start in range(0, max(n, 1), size):
        yield slice(start, min(start + size, n))


def frozen(array: Floats) -> Floats:
    """Mark an array read-only and return it."""
    array.setflags(write=False)
    return array


def triangle(columns: Floats) -> Floats:
    """Give R of the QR decomposition. LAPACK is called directly, which suits small matrices."""
    if not columns.size:
        return np.zeros((min(columns.shape), columns.shape[1]))
    return upper_part(lapack.dgeqrf(columns, 32 * columns.shape[1])[0][: columns.shape[1]])


def thin_qr(columns: Floats) -> tuple[Floats, Floats]:
    """Give Q and R."""
    if not columns.size:
        return columns[:, :0], triangle(columns)
    packed, tau, *_ = lapack.dgeqrf(columns, work := 32 * columns.shape[1])
    return lapack.dorgqr(packed[:, : len(tau)], tau, work)[0], upper_part(packed[: len(tau)])


def upper_part(matrix: Floats) -> Floats:
    """Set the entries below the diagonal to zero."""
    return np.where(_below(*matrix.shape), 0.0, matrix)


@lru_cache(8)
def _below(rows: int, columns: int) -> Bools:
    return np.tri(rows, columns, -1, dtype=bool)


def lower_root(root: Floats) -> Floats:
    """Give the Cholesky factor of root·root', without forming that product."""
    lower = triangle(root.T).T
    return np.where(lower.diagonal() < 0, -lower, lower)


def orthonormal(columns: Floats) -> Floats:
    """Give orthonormal columns with the same span, whatever the units of those given."""
    scaled = columns / (np.linalg.norm(columns, axis=0) + 1e-300)
    left, values, _ = np.linalg.svd(scaled, full_matrices=False)
    return np.asarray(left[:, values > 1e-7])


def distinct_of(values: Floats, *, ordered: bool = False) -> Floats:
    """Give the distinct values in order, with less overhead than ``np.unique``."""
    values = values if ordered else np.sort(values)
    rises = values[1:] != values[:-1]
    return values if rises.all() else values[np.append(True, rises)]


def quartile_range(values: Floats) -> float:
    """The distance between the quartiles."""
    return float(np.ptp(np.quantile(values, [0.25, 0.75])))


def bulk(distinct: Floats, gap: float = STRAY) -> slice:
    """Find sorted, distinct values less any strays.

    Strays are up to a tenth of them, and at most ten, at either end, which lie more than ``gap``
    times the range of the rest away from it.
    """
    last = len(distinct) - 1
    low = min(max(len(distinct) // 10, 1), MOST_STRAYS) if last >= 4 else 0
    high, gap = last - low, max(gap, SPARSE * (len(distinct) < FEW))
    if distinct[high] - distinct[low] < 1e-12 * abs(distinct[low]):  # one value, but for rounding
        return slice(0, last + 1)
    while True:
        within = gap * (distinct[high] - distinct[low])
        if distinct[last] - distinct[0] <= within:
            return slice(0, last + 1)
        if low > 0 and distinct[low] - distinct[low - 1] <= within:
            low -= 1
        elif high < last and distinct[high + 1] - distinct[high] <= within:
            high += 1
        else:
            return slice(low, high + 1)


def extent(values: Floats) -> tuple[float, float]:
    """Give the least and the greatest of some values, less any strays."""
    low, high = float(values.min()), float(values.max())
    # Beside a stray, the bulk fills little of the range, which a few values can mostly rule out.
    few = distinct_of(values[:: len(values) // 100 + 1])[MOST_STRAYS:-MOST_STRAYS]
    if len(few) and STRAY * (few[-1] - few[0]) >= high - low:
        return low, high
    kept = (distinct := np.unique(values))[bulk(distinct)]
    return float(kept[0]), float(kept[-1])


def untied(y: Floats) -> Bools:
    """Mark the rows that differ from a value that a fifth of y share; if there is none, all."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) == 1 or counts.max() < max(len(y) / 5, 3):
        return np.ones(len(y), dtype=bool)
    return np.asarray(y != values[counts.argmax()])


def tied_spread(y: Floats) -> float:
    """Where a fifth of y are one value, give the typical distance of the rest from it; else 0.

    The likelihood of heavy tails then grows without bound as their scale shrinks onto the ties.
    """
    rest = untied(y)
    return 0.0 if rest.all() else float(np.median(np.abs(y[rest] - y[rest.argmin()])))
