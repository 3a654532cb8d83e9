"""Amounts that may be exactly zero: a Poisson number of gamma parts (Dunn and Smyth 2005)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import gammainc, gammaln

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
        return np.asarray(self.symbolic(given, mu, self.values))

    def symbolic(self, given: Given, mu: Any, values: list[Any], xp: Any = np) -> Any:
        """The log density, given the dispersions' ``values``; ``xp`` is NumPy or PyTensor."""
        y, log_gamma = np.where(given.y > 0, given.y, 1.0), getattr(xp, "gammaln", gammaln)
        # The series does not depend on μ, so it is worked out at μ = y, where its terms peak. They
        # are chosen at this family's own dispersions, and serve for any that are near.
        rate, shape, _ = (each[..., None] for each in self._parts(given, y))
        counts, step = _around(rate, np.sqrt(rate / (1 + shape)), 1)
        rate, shape, scale = (each[..., None] for each in self._parts(given, y, values))
        logs = counts * (xp.log(rate) + shape * xp.log(y[..., None] / scale))
        if counts.max() < counts.size:  # a table of the few counts saves most of the time
            listed, places = np.arange(1, counts.max() + 1), counts.astype(np.intp) - 1
            logs -= (gammaln(listed + 1) + log_gamma(listed * shape))[places]
        else:
            logs -= gammaln(counts + 1) + log_gamma(counts * shape)
        top = logs.max(axis=-1, keepdims=True)
        series = xp.log((step * xp.exp(logs - top)).sum(axis=-1) / y) + top[..., 0]
        rate, _, scale = self._parts(given, mu, values)
        return series * (given.y > 0) - rate - given.y / scale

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

    def _parts(
        self, given: Given, mu: Any, values: list[Any] | None = None
    ) -> tuple[Any, Any, Any]:
        """Give the mean number of parts, and each one's shape and scale."""
        dispersion, p = values or self.values
        dispersion = dispersion / given.weights
        rate = mu ** (2 - p) / (dispersion * (2 - p))
        return rate, (2 - p) / (p - 1) + np.zeros(()), dispersion * (p - 1) * mu ** (p - 1)


def _around(centre: Floats, sd: Floats, least: int) -> tuple[Floats, Floats]:
    """List whole numbers about a centre, and their step. A wide sum needs only some of them."""
    step = np.maximum(np.floor(sd / 1.2), 1.0)
    terms = int(min(np.max(centre + 6 * sd, initial=0.0) + 6, TERMS))  # few parts need few terms
    first = np.maximum(np.rint(centre) - TERMS // 2 * step, least)
    return first + step * np.arange(terms if (first == least).all() else TERMS), step
