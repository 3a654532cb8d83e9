"""What the cyclic and Fourier bases share: a period, and where x falls within it."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from bayesmooth.bases.basis import BasisOptions, Covariate
from bayesmooth.inputs.axes import length
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Periodic(BasisOptions):
    """Options of a basis that repeats."""

    period: float | dt.timedelta | None = None
    k: int | None = None

    @property
    def widest_gap(self) -> float:
        """No x is far from the others in a cycle."""
        return np.inf

    def cycle(self, x: Covariate) -> float:
        """The period, in the units of x."""
        if self.period is None:
            raise InputError(
                "period is required, since the range of the data does not show it: give "
                "period=12 for months numbered 1 to 12, or period=365.25 for dates."
            )
        return length("period", self.period, x.axis)

    def phases(self, x: Covariate) -> Floats:
        """The distinct places in the cycle, as shares of it, counted from the least x."""
        turns = (x.distinct - x.distinct[0]) / self.cycle(x)
        phases = np.unique(np.round(turns % 1.0, 9) % 1.0)
        if len(phases) < 2:
            raise InputError(
                f"With period={self.period}, every {x.name} falls at the same point of the "
                "cycle, and at least 2 distinct points are needed. Check the period's unit."
            )
        return phases

    def largest(self, x: Covariate) -> int | None:
        """The most functions that these x can use, or None if the options fix their number."""
        return len(self.phases(x)) if self.k is None else None
