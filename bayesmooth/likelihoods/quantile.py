"""One quantile, by a smoothed pinball loss that is scaled to act as a log likelihood.

The scale is that at which the loss's curvature equals the variance of its slope, as a true
likelihood's does. Its posterior then has the sampling error of the estimate, whatever the law of
the readings (Fasiolo and others 2021).
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, ndtr, ndtri

from bayesmooth.likelihoods.family import Given, Shifted
from bayesmooth.numerics.arrays import Bools, Floats

# The loss's corner is rounded over this many spacings of the quantiles, times (edf/n)^⅓. It is
# narrower in a tail, where a wide one would lean on the errors having one shape at every x.
WIDTH = 3.5


@dataclass(frozen=True)
class Quantile(Shifted):
    """Its curve is the log of the errors' size. The methods are documented in ``Family``."""

    share: float = 0.5
    width: float = 1.0  # of the corner
    tilt: float = 0.5  # the share at which the rounded loss is least at the true quantile
    rate: float = 1.0  # which multiplies the loss
    information: float = 1.0  # in a reading whose errors have a size of 1
    # The tilt comes from a sample quantile, whose variance is this much more, for one reading.
    excess: float = 0.0

    name: ClassVar[str] = "quantile"
    has_law: ClassVar[bool] = False
    description: ClassVar[str] = "given no distribution, but a calibrated pinball loss"
    curves: ClassVar[tuple[str, ...]] = ("scale",)

    def calibrated(self, errors: Floats, freedom: float) -> Quantile:
        """Suit the loss to standardised errors about a fit that used this share of their number."""
        share, spread = self.share, self.share * (1 - self.share)
        # The quantiles are nearly straight in their normal scores, so their spacing is found there.
        z, step = ndtri(share), max(1.5 * len(errors) ** -0.2, 0.2)
        low, middle, high = np.quantile(errors, ndtr(z + step * np.arange(-1, 2)), method="weibull")
        # Where the readings are tied, the quantiles have no spacing of their own.
        slope = max((high - low) / (2 * step), 0.08 * np.abs(errors - middle).mean()) + 1e-12
        spacing = slope * np.sqrt(2 * np.pi) * np.exp(z**2 / 2)
        width = float(WIDTH * freedom ** (1 / 3) * spread**1.5 * spacing)
        below = expit((middle - errors) / width)
        curvature = float(np.mean(below * (1 - below))) / width
        rate = curvature / max(float(below.var()), spread / 100)
        information = rate * curvature
        excess = max(float(spread * spacing**2) - 1 / information, 0.0)
        found = replace(self, width=width, tilt=float(below.mean()), rate=rate)
        return replace(found, information=information, excess=excess)

    def symbolic(self, given: Given, mu: Any, values: list[Any], xp: Any = np) -> Any:
        errors = (given.y - mu) / given.size
        return -self.rate * (
            self.tilt * errors + self.width * xp.logaddexp(0, -errors / self.width)
        )

    def slopes(self, given: Given, mu: Floats) -> tuple[Floats, Floats, Floats]:
        below = expit((mu - given.y) / given.size / self.width)
        information = self.information / given.size**2 + 0 * mu
        return self.rate * (self.tilt - below) / given.size, information, information

    def places(self, given: Given, mu: Floats) -> tuple[Floats, Floats]:
        above: Bools = given.y > mu
        return np.where(above, self.share, 0.0), np.where(above, 1.0, self.share)
