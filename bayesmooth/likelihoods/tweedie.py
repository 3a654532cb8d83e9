"""Amounts that may be exactly zero: a Poisson number of gamma parts (Dunn and Smyth 2005)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammainc, gammaln

from bayesmooth.inputs.errors import InputError
from bayesmooth.likelihoods.family import Dispersion, Family, Given
from bayesmooth.numerics.arrays import Bools, Floats
from bayesmooth.numerics.quadrature import normalised

TERMS = 32  # of the series over the number of parts, which then spans six standard deviations


@dataclass(frozen=True)
class Tweedie(Family):
    """The variance is φμᵖ, with p between 1 and 2. The methods are documented in ``Family``."""

    name: ClassVar[str] = "tweedie"
    description: ClassVar[str] = "Tweedie distributed"
    holds: ClassVar[str] = "numbers of at least 0"
    dispersions: ClassVar[tuple[Dispersion, ...]] = (
        Dispersion("dispersion", 0.0, (-100, 100), 1),
        Dispersion("power", 0.0, (-5, 5), within=(1.01, 1.99)),
    )

    @staticmethod
    def allows(given: Given) -> Bools:
        return np.asarray(given.y >= 0)

    def log_density(self, given: Given, mu: Floats) -> Floats:
        y = np.where(given.y > 0, given.y, 1.0)
        # The series does not depend on μ, so it is worked out at μ = y, where its terms peak.
        rate, shape, scale = (each[..., None] for each in self._parts(given, y))
        counts, step = _around(rate, np.sqrt(rate / (1 + shape)), 1)
        logs = counts * (np.log(rate) + shape * np.log(y[..., None] / scale))
        logs -= gammaln(counts + 1) + gammaln(counts * shape)
        top = logs.max(axis=-1, keepdims=True)
        series = np.log((step * np.exp(logs - top)).sum(axis=-1) / y) + top[..., 0]
        rate, _, scale = self._parts(given, mu)
        return np.asarray(series * (given.y > 0) - rate - given.y / scale)

    def cdf(self, given: Given, mu: Floats) -> Floats:
        rate, shape, scale = (each[..., None] for each in self._parts(given, mu))
        counts = _around(rate, np.sqrt(rate), 0)[0]
        y = np.maximum(given.y, 0)[..., None]
        below = np.where(counts, gammainc(np.maximum(counts, 1) * shape, y / scale), 1.0)
        shares = normalised(counts * np.log(rate) - gammaln(counts + 1))
        return np.asarray(np.vecdot(shares, below) * (given.y >= 0))

    def draws(self, given: Given, mu: Floats, rng: np.random.Generator) -> Floats:
        rate, shape, scale = self._parts(given, mu)
        return np.asarray(rng.gamma(shape * rng.poisson(np.minimum(rate, 1e18)), scale))

    def variance(self, mu: Floats) -> tuple[Floats, Any]:
        dispersion, power = self.values
        return dispersion * mu**power, power / mu

    def distribution(self, given: Given, mu: Any, values: list[Any]) -> tuple[str, dict[str, Any]]:
        raise InputError("PyMC has no Tweedie distribution: use this fit's own bands and draws.")

    def _parts(self, given: Given, mu: Floats) -> tuple[Floats, Floats, Floats]:
        """Give the mean number of parts, and each one's shape and scale."""
        dispersion, p = self.values[0] / given.weights, self.values[1]
        rate = mu ** (2 - p) / (dispersion * (2 - p))
        return rate, np.asarray((2 - p) / (p - 1)), dispersion * (p - 1) * mu ** (p - 1)


def _around(centre: Floats, sd: Floats, least: int) -> tuple[Floats, Floats]:
    """List whole numbers about a centre, and their step. A wide sum needs only some of them."""
    step = np.maximum(np.floor(sd / 1.2), 1.0)
    return np.maximum(np.rint(centre) - TERMS // 2 * step, least) + step * np.arange(TERMS), step
