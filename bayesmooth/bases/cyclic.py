"""Periodic cubic splines."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayesmooth.bases import knots as placing
from bayesmooth.bases.basis import Basis, Covariate, Functions
from bayesmooth.bases.periodic import Periodic
from bayesmooth.bases.spline import cardinal, integral_spline
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows


@dataclass(frozen=True, kw_only=True)
class Cyclic(Periodic):
    """A cubic spline whose value, slope and curvature join, with penalty ∫ f″² over one period."""

    knots: placing.Knots = "uniform"

    description: ClassVar[str] = "a periodic penalised cubic spline"
    smallest: ClassVar[int] = 3

    def build(self, x: Covariate, k: int) -> Basis:
        """Build the basis, with k functions unless the options fix their number."""
        period = self.cycle(x)
        breaks = self._breaks(x, self._size(self.k, k), period)
        placing.check_size(self.k, self.knots, len(breaks) - 1)
        free = integral_spline(breaks, 2)
        ends = [free.functions.rows(breaks[[0, -1]], d) for d in range(3)]
        # A line closes the gap in value; the gaps in slope and curvature constrain the wiggles.
        wiggle = free.wiggle - free.null[:, 1:] * np.diff(ends[0] @ free.wiggle, axis=0)
        gaps = np.vstack([np.diff(end @ wiggle, axis=0) for end in ends[1:]])
        joined = np.linalg.qr(gaps.T, mode="complete")[0][:, 2:]
        functions = Wrapped(free.functions, breaks[0], breaks[-1])
        settings = {"k": len(breaks) - 1}
        null, wiggle = free.null[:, :1], wiggle @ joined
        shown = cardinal(functions, np.hstack([null, wiggle]), breaks[:-1])
        return Basis(functions, null, wiggle, settings, period=period, shown=shown)

    def largest(self, x: Covariate) -> int | None:
        """The most functions that these x can use, or None if the options fix their number."""
        return super().largest(x) if isinstance(self.knots, str) else None

    def _breaks(self, x: Covariate, k: int, period: float) -> Floats:
        if not isinstance(self.knots, str):
            breaks = placing.listed(self.knots, x)
            if len(breaks) < 4 or not np.isclose(breaks[-1] - breaks[0], period, 1e-9, 0):
                raise InputError(
                    f"knots must be at least 4 breakpoints that span exactly one period "
                    f"({period:g}), but these {len(breaks)} span {breaks[-1] - breaks[0]:g}."
                )
            return breaks
        if checks.choice("knots", self.knots, ("uniform", "quantile")) == "uniform":
            shares = np.linspace(0, 1, k + 1)
        else:
            shares = placing.quantiles(np.append(self.phases(x), 1.0), k + 1)
        return np.asarray(x.distinct[0] + period * shares)


@dataclass(frozen=True)
class Wrapped:
    """Functions on one period, repeated."""

    functions: Functions
    start: float
    end: float

    def rows(self, x: Floats, derivative: int = 0) -> Rows:
        """Evaluate every function, or its derivative, at each x."""
        period = self.end - self.start
        within = x - np.floor((x - self.start) / period) * period
        return self.functions.rows(within.clip(self.start, self.end), derivative)
