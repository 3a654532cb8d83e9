"""Counts that scatter more widely than Poisson's."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import betainc, gammaln

from bayesmooth.likelihoods.family import Dispersion, Family, Given, whole
from bayesmooth.numerics.arrays import Bools, Floats


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """The variance is μ + μ²/θ. The methods are documented in ``Family``."""

    name: ClassVar[str] = "negbin"
    description: ClassVar[str] = "negative binomial counts"
    holds: ClassVar[str] = "whole numbers of at least 0"
    dispersions: ClassVar[tuple[Dispersion, ...]] = (Dispersion("theta", 2.0, (-7, 12), -1),)
    discrete: ClassVar[bool] = True

    @staticmethod
    def allows(given: Given) -> Bools:
        return whole(given.y)

    def log_density(self, given: Given, mu: Floats) -> Floats:
        y, (theta,) = given.y, self.values
        # Many rows hold only a few distinct counts, and the gamma function is slow.
        few = np.ndim(theta) == 0 and (top := np.max(y, initial=0)) < np.size(y) and whole(y).all()
        counts = np.arange(top + 2) if few else y
        ways = gammaln(counts + theta) - gammaln(theta) - gammaln(counts + 1)
        ways = ways[np.rint(y).astype(np.intp)] if few else ways
        logs = y * np.log(ratio := mu / theta) - (y + theta) * np.log1p(ratio)
        return np.asarray(given.weights * (ways + logs))

    def cdf(self, given: Given, mu: Floats) -> Floats:
        y, (theta,) = np.maximum(given.y, 0), self.values
        return np.asarray(betainc(theta, y + 1, theta / (theta + mu)) * (given.y >= 0))

    def draws(self, given: Given, mu: Floats, rng: np.random.Generator) -> Floats:
        rates = rng.gamma(self.values[0], mu / self.values[0])
        return np.asarray(rng.poisson(np.minimum(rates, 1e18)), dtype=float)

    def variance(self, mu: Floats) -> tuple[Floats, Any]:
        (theta,) = self.values
        return mu + mu**2 / theta, 1 / mu + 1 / (theta + mu)

    def distribution(self, given: Given, mu: Any, values: list[Any]) -> tuple[str, dict[str, Any]]:
        return "NegativeBinomial", {"mu": mu, "alpha": values[0]}
