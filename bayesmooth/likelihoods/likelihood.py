"""What a family of errors supplies, and the normal family."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from bayesmooth.numerics.arrays import Floats

FAR = 6.25  # the square of a residual of 2.5 standard deviations


class Sizes(NamedTuple):
    """Absolute residuals in rising order, each of which stands for a count of rows."""

    values: Floats
    counts: Floats

    def mean(self, each: Floats) -> float:
        """Average, over the rows, something that was worked out from the values."""
        return float(self.counts @ each / self.counts.sum())

    def median(self, each: Floats) -> float:
        """Give the median of a rising function of the values."""
        ends = self.counts.cumsum()
        return float(np.interp(ends[-1] / 2, ends - self.counts / 2, each))


@dataclass(frozen=True)
class Likelihood:
    """A family at its present parameters. Residuals are in units of each row's relative noise.

    The methods here are those of normal errors, whose scale the Gaussian solver estimates.
    """

    scale: float = 1.0
    nu: float = np.inf
    unit: float = 1.0  # the scale as the median gives it, which no outlier moves
    rounding: float = 0.1  # the curve's uncertainty, in units of the scale, which rounds the peak

    family: ClassVar[str] = "gaussian"
    distribution: ClassVar[tuple[str, str]] = "Normal", "sigma"  # PyMC's names for it and its scale
    is_heavy: ClassVar[bool] = False

    def log_density(self, errors: Floats, nu: Floats | float) -> Floats:
        """The log density at a scale of 1."""
        return np.asarray(-(errors**2 + np.log(2 * np.pi)) / 2)

    @property
    def variance(self) -> float:
        """The variance at a scale of 1."""
        return 1.0

    @property
    def mixing(self) -> tuple[Floats, Floats]:
        """The family as a mixture of normals: the logs of their variances and of their weights."""
        return np.zeros(1), np.zeros(1)

    def estimated(
        self, sizes: Sizes, freedom: float, doubt: float, *, known: bool, least: float
    ) -> Self:
        """Maximise the likelihood, with a scale of at least ``least``, or of 1 if ``known``.

        The fit has used the share ``freedom`` of the rows, and has the standard error ``doubt``.
        """
        return self

    def weights(self, residuals: Floats) -> tuple[Floats, Floats]:
        """Give ψ(r)/r and ψ′(r), where ψ is the slope of the misfit."""
        return np.ones_like(residuals), np.ones_like(residuals)

    def pull(self, residuals: Floats) -> Floats:
        """One Fisher-scoring step in the log of the squared scale, for each row.

        A square is a linear stand-in for its logarithm. Far out it overshoots, so that one wild
        reading would throw the whole curve, and there the step grows as the logarithm does.
        """
        squares = (residuals / self.scale) ** 2
        return np.asarray(np.minimum(squares, FAR) + FAR * np.log(np.maximum(squares / FAR, 1)) - 1)

    def intervals(self, sizes: Sizes, *, known: bool) -> dict[str, Floats]:
        """95% intervals for the parameters that the family estimates itself."""
        return {}

    def information(self, sizes: Sizes, leverage: float) -> float:
        """The one weight that would pin the curve as firmly as the rows' ψ′ do.

        At no leverage it is their mean. A row that draws the curve onto itself says little about
        the other rows, so the large ψ′ count for less as the leverage grows (compare Huber 1973).
        """
        slopes = self.weights(sizes.values)[1]
        weight, drawing = max(sizes.mean(slopes), 0.05), leverage * np.maximum(slopes, 0.0)
        for _ in range(50):
            before = weight
            weight = max(sizes.mean(slopes / (1 - leverage + drawing / weight)), 0.05)
            if abs(weight / before - 1) < 1e-6:
                break
        return weight


Normal = Likelihood
