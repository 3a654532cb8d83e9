"""B-splines as one polynomial for each interval, evaluated in a single pass over x."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.jit import compiled, plain
from bayesmooth.numerics.rows import Rows


@dataclass(frozen=True)
class Intervals:
    """Finds the interval of each x through a look-up table, several times faster than a search."""

    breaks: Floats

    def __post_init__(self) -> None:  # the compiled loops trust these, which may come from a file
        breaks = self.breaks
        if not (
            breaks.ndim == 1
            and np.isfinite(breaks[-1] - breaks[0])
            and len(breaks) > 1
            and (breaks[1:] >= breaks[:-1]).all()
            and breaks[-1] > breaks[0]
        ):
            raise ValueError("the breakpoints do not rise")

    @cached_property
    def _table(self) -> Ints:
        cells = 64 * len(self.breaks) if len(self.breaks) < 4_200 else len(self.breaks)
        scale = cells / (self.breaks[-1] - self.breaks[0])
        cell = ((self.breaks[:-1] - self.breaks[0]) * scale).astype(np.intp)
        counts = np.bincount(cell + 1, minlength=cells + 2)
        return counts.cumsum(dtype=np.int32)  # the breaks before each cell

    def locate(self, x: Floats) -> Ints:
        """Number the intervals from 1; 0 is left of the first, and the last includes its end."""
        out = np.empty(len(x), dtype=np.int32)
        _locate(plain(x), plain(self.breaks), self._table, out)
        return out


@dataclass(frozen=True)
class Piecewise:
    """Splines on ``breaks``, with one more polynomial piece beyond each end."""

    intervals: Intervals
    origin: Floats  # (pieces,) where each piece's local coordinate is 0
    span: Floats  # (pieces,) the distance at which it is 1
    taylor: Floats  # (pieces, functions alive on a piece, powers of the local coordinate)

    def __post_init__(self) -> None:
        pieces, width = len(self.intervals.breaks) + 1, self.taylor.shape[-1]
        shapes = self.origin.shape, self.span.shape, self.taylor.shape
        if shapes != ((pieces,), (pieces,), (pieces, width, width)):
            raise ValueError("the pieces of a spline do not match its breakpoints")

    @classmethod
    def bsplines(cls, knots: Floats, degree: int, beyond: int) -> Piecewise:
        """B-splines on a full knot vector, continued by ``beyond`` terms of their Taylor series."""
        breaks = knots[degree : len(knots) - degree]
        origin, span = np.empty((2, len(breaks) + 1))
        taylor = np.zeros((len(origin), degree + 1, degree + 1))
        _taylor(plain(knots), beyond, origin, span, taylor)
        return cls(Intervals(breaks), origin, span, taylor)

    @property
    def size(self) -> int:
        """The number of functions."""
        return int(self.taylor.shape[0] + self.taylor.shape[1] - 3)

    def rows(self, x: Floats, derivative: int = 0) -> Rows:
        """Evaluate every function, or its derivative, at each x."""
        taylor = self.taylor
        for _ in range(derivative):
            raised = taylor * np.arange(taylor.shape[2]) / self.span[:, None, None]
            taylor = np.roll(raised, -1, axis=2)
        shape = (taylor.shape[1], len(x))
        index, value = np.empty(shape, dtype=np.int32), np.empty(shape)
        x = plain(x)
        piece = self.intervals.locate(x).view(np.uint32)
        # The length of a tuple is part of its type, so each degree compiles to unrolled loops.
        powers = (0,) * taylor.shape[1]
        _evaluate(x, piece, self.origin, 1.0 / self.span, taylor, powers, index, value)
        return Rows(index, value, self.size)

    def gram(self) -> Floats:
        """Integrate each product of two functions between the ends."""
        out = np.zeros((self.size, self.size))
        _gram(self.taylor, self.span, out)
        return out


def clamped(breaks: Floats, degree: int) -> Floats:
    """Repeat each end to make a full knot vector."""
    return breaks.take(np.arange(-degree, len(breaks) + degree), mode="clip")


@compiled
def _taylor(knots: Floats, beyond: int, origin: Floats, span: Floats, taylor: Floats) -> None:
    """Run Cox and de Boor's recurrence on polynomials in each piece's local coordinate."""
    pieces, width, _ = taylor.shape
    for piece in range(pieces):
        left = width - 1 + min(max(piece - 1, 0), pieces - 3)  # the knot that starts its interval
        outside = piece in (0, pieces - 1)
        origin[piece] = knots[left + (piece == pieces - 1)]
        span[piece] = knots[-width] - knots[width - 1] if outside else knots[left + 1] - knots[left]
        own = taylor[piece]
        own[0, 0] = 1.0
        for degree in range(1, width):
            for a in range(degree - 1, -1, -1):  # each function passes a share to the next
                low, high = knots[left + a + 1 - degree], knots[left + a + 1]
                rises, falls = origin[piece] - low, high - origin[piece]
                for power in range(degree - 1, -1, -1):
                    share = own[a, power] / (high - low)
                    own[a + 1, power] += share * rises
                    own[a + 1, power + 1] += share * span[piece]
                    own[a, power] = share * falls
                    own[a, power + 1] -= share * span[piece]
        for a in range(width * outside):
            for power in range(beyond, width):
                own[a, power] = 0.0


@compiled
def _gram(taylor: Floats, span: Floats, out: Floats) -> None:
    pieces, width, _ = taylor.shape
    for piece in range(1, pieces - 1):
        for a in range(width):
            for b in range(width):
                for p in range(width):
                    for q in range(width):
                        product = taylor[piece, a, p] * taylor[piece, b, q] * span[piece]
                        out[piece - 1 + a, piece - 1 + b] += product / (p + q + 1)


@compiled
def _locate(x: Floats, breaks: Floats, table: Ints, out: Ints) -> None:
    first, last = breaks[0], breaks[-1]
    scale = (len(table) - 2) / (last - first)
    for i in range(len(x)):
        value = x[i]
        if first <= value <= last:
            cell = np.uint64((value - first) * scale)
            low, high = np.int64(table[cell]), np.int64(table[cell + np.uint64(1)])
            while low < high:
                middle = (low + high) >> 1
                if breaks[middle] <= value:
                    low = middle + 1
                else:
                    high = middle
            out[i] = low
        else:
            out[i] = len(breaks) if value > last else 0


@compiled
def _evaluate(
    x: Floats,
    piece: Ints,
    origin: Floats,
    scale: Floats,
    taylor: Floats,
    powers: tuple[int, ...],
    index: Ints,
    value: Floats,
) -> None:
    width = len(powers)
    for i in range(len(x)):
        j = piece[i]
        t = (x[i] - origin[j]) * scale[j]
        first = min(max(np.int64(j) - 1, np.int64(0)), np.int64(len(origin) - 3))
        for a in range(width):
            total = 0.0
            for p in range(width):
                total = total * t + taylor[j, a, width - 1 - p]
            index[a, i] = first + a
            value[a, i] = total
