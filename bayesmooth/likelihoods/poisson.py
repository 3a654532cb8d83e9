"""Counts whose variance is their mean."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammaincc, gammaln

from bayesmooth.likelihoods.family import Family, Given, whole
from bayesmooth.numerics.arrays import Bools, Floats


@dataclass(frozen=True)
class Poisson(Family):
    """The methods are documented in ``Family``."""

    name: ClassVar[str] = "poisson"
    description: ClassVar[str] = "Poisson counts"
    holds: ClassVar[str] = "whole numbers of at least 0"
    discrete: ClassVar[bool] = True
    canonical: ClassVar[str] = "log"

    @staticmethod
    def allows(given: Given) -> Bools:
        return whole(given.y)

    def log_density(self, given: Given, mu: Floats) -> Floats:
        return np.asarray(given.weights * (given.y * np.log(mu) - mu - gammaln(given.y + 1)))

    def cdf(self, given: Given, mu: Floats) -> Floats:
        return np.asarray(gammaincc(np.maximum(given.y, 0) + 1, mu) * (given.y >= 0))

    def draws(self, given: Given, mu: Floats, rng: np.random.Generator) -> Floats:
        return 1.0 * rng.poisson(np.minimum(mu, 1e18))

    def variance(self, mu: Floats) -> tuple[Floats, Any]:
        return mu, 1 / mu

    def distribution(self, given: Given, mu: Any, values: list[Any]) -> tuple[str, dict[str, Any]]:
        return "Poisson", {"mu": mu}
