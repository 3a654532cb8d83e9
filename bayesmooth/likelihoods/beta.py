"""Proportions that are measured, and not counted."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import betainc, betaln, digamma, logit, zeta

from bayesmooth.likelihoods.family import Dispersion, Family, Given
from bayesmooth.numerics.arrays import Bools, Floats


@dataclass(frozen=True)
class Beta(Family):
    """The variance is μ(1 − μ) / (1 + precision). The methods are documented in ``Family``."""

    name: ClassVar[str] = "beta"
    description: ClassVar[str] = "beta distributed"
    holds: ClassVar[str] = "numbers strictly between 0 and 1"
    links: ClassVar[tuple[str, ...]] = ("logit", "probit", "cloglog")
    dispersions: ClassVar[tuple[Dispersion, ...]] = (Dispersion("precision", 2.0, (-5, 18), -1),)
    support: ClassVar[tuple[float, float]] = (0.0, 1.0)

    @staticmethod
    def allows(given: Given) -> Bools:
        return np.asarray((given.y > 0) & (given.y < 1))

    def log_density(self, given: Given, mu: Floats) -> Floats:
        a, b = self._shapes(given, mu, self.values[0])
        return np.asarray((a - 1) * np.log(given.y) + (b - 1) * np.log1p(-given.y) - betaln(a, b))

    def cdf(self, given: Given, mu: Floats) -> Floats:
        return np.asarray(betainc(*self._shapes(given, mu, self.values[0]), np.clip(given.y, 0, 1)))

    def draws(self, given: Given, mu: Floats, rng: np.random.Generator) -> Floats:
        return np.asarray(rng.beta(*self._shapes(given, mu, self.values[0])))

    def variance(self, mu: Floats) -> tuple[Floats, Any]:
        return mu * (1 - mu) / (1 + self.values[0]), (1 - 2 * mu) / (mu * (1 - mu))

    def slopes(self, given: Given, mu: Floats) -> tuple[Floats, Floats, Floats]:
        a, b = self._shapes(given, mu, self.values[0])
        information = (a + b) ** 2 * (zeta(2, a) + zeta(2, b))
        return (a + b) * (logit(given.y) - digamma(a) + digamma(b)), information, information

    def distribution(self, given: Given, mu: Any, values: list[Any]) -> tuple[str, dict[str, Any]]:
        a, b = self._shapes(given, mu, values[0])
        return "Beta", {"alpha": a, "beta": b}

    @staticmethod
    def _shapes(given: Given, mu: Any, precision: Any) -> tuple[Any, Any]:
        return given.weights * precision * mu, given.weights * precision * (1 - mu)
