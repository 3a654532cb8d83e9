"""Array types, and splitting long work into pieces."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]  # of float64; NumPy's own annotations cannot follow it through
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]

# Small enough to stay in cache, and no power of two, whose strides would share cache lines.
CHUNK = 20_200


def chunks(n: int, size: int = CHUNK) -> Iterator[slice]:
    """Cover ``range(n)`` with slices; an empty range gives one empty slice."""
    size = max(size, 1)
    for start in range(0, max(n, 1), size):
        yield slice(start, min(start + size, n))


def frozen(array: Floats) -> Floats:
    """Mark an array read-only and return it."""
    array.setflags(write=False)
    return array


def quartile_range(values: Floats) -> float:
    """The distance between the quartiles."""
    return float(np.ptp(np.quantile(values, [0.25, 0.75])))
