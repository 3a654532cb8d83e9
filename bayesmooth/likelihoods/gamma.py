"""Positive readings whose standard deviation is a share of their mean."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammainc, gammaln

from bayesmooth.likelihoods.family import Dispersion, Family, Given
from bayesmooth.numerics.arrays import Bools, Floats


@dataclass(frozen=True)
class Gamma(Family):
    """The variance is φμ². The methods are documented in ``Family``."""

    name: ClassVar[str] = "gamma"
    description: ClassVar[str] = "gamma distributed"
    holds: ClassVar[str] = "numbers above 0"
    dispersions: ClassVar[tuple[Dispersion, ...]] = (Dispersion("dispersion", 0.0, (-18, 30), 1),)
    # The likelihood's own estimate is swayed by the smallest readings, which are often rounded.
    by_moments: ClassVar[bool] = True

    @staticmethod
    def allows(given: Given) -> Bools:
        return np.asarray(given.y > 0)

    def log_density(self, given: Given, mu: Floats) -> Floats:
        shape = given.weights / self.values[0]
        scaled = shape * given.y / mu
        return np.asarray(shape * np.log(scaled) - scaled - gammaln(shape) - np.log(given.y))

    def cdf(self, given: Given, mu: Floats) -> Floats:
        shape = given.weights / self.values[0]
        return np.asarray(gammainc(shape, shape * np.maximum(given.y, 0) / mu))

    def draws(self, given: Given, mu: Floats, rng: np.random.Generator) -> Floats:
        shape = given.weights / self.values[0]
        return np.asarray(rng.gamma(shape, mu / shape))

    def variance(self, mu: Floats) -> tuple[Floats, Any]:
        return self.values[0] * mu**2, 2 / mu

    def distribution(self, given: Given, mu: Any, values: list[Any]) -> tuple[str, dict[str, Any]]:
        shape = given.weights / values[0]
        return "Gamma", {"alpha": shape, "beta": shape / mu}
