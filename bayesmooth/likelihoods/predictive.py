"""The law of a family's new readings, when the curve is itself uncertain."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtri

from bayesmooth.likelihoods.family import Family, Given
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.quadrature import normal_rule

NODES, WEIGHTS = normal_rule(15)


@dataclass(frozen=True)
class Predictive:
    """Readings whose η is normal. ``given`` holds their weights and trials."""

    family: Family
    given: Given
    eta: Floats
    sd: Floats

    @cached_property
    def _means(self) -> Floats:
        return self.family.mean(self.eta + self.sd * self._rule[0][:, None])

    @cached_property
    def _rule(self) -> tuple[Floats, Floats]:
        return (NODES, WEIGHTS) if self.sd.any() else (np.zeros(1), np.ones(1))

    @cached_property
    def se(self) -> Floats:
        """The standard deviation of a reading."""
        given, means, weights = self.given, self._means, self._rule[1]
        within = self.family.reading_variance(given, means)
        between = (given.trials * (means - weights @ means)) ** 2
        return np.asarray(np.sqrt(weights @ (within + between)))

    def log_density(self) -> Floats:
        """The log density of the readings that are given."""
        logs = self.family.log_density(self.given, self._means)
        return np.asarray(logsumexp(logs, axis=0, b=self._rule[1][:, None]))

    def place(self) -> Floats:
        """The probability below each given reading, with half that of the reading itself."""
        return np.asarray(self._rule[1] @ sum(self.family.places(self.given, self._means)) / 2)

    def quantile(self, share: Any) -> Floats:
        """The least reading that has this probability at or below it, by bisection if need be."""
        family, centre = self.family, self.given.trials * self.family.mean(self.eta)
        if not self.sd.any() and (exact := family.quantile(self.given, centre, share)) is not None:
            return exact

        def reached(y: Floats) -> Floats:
            y = np.floor(y) if family.discrete else y
            return np.asarray(
                self._rule[1] @ family.cdf(self.given._replace(y=y), self._means) >= share
            )

        # By Chebyshev's inequality, with room for tails that have no variance. The search is along
        # asinh, since the reach may be many orders of magnitude beyond the answer.
        reach = 10 * self.se / np.sqrt(np.minimum(share, 1 - share)) + family.discrete
        unit = 1e-9 * centre if family.support[0] == 0 else self.se
        low = np.arcsinh(np.maximum(centre - reach, family.support[0]) / unit)
        high = np.arcsinh((centre + reach) / unit)
        for _ in range(44):
            enough = reached(unit * np.sinh(middle := (low + high) / 2))
            low, high = np.where(enough, low, middle), np.where(enough, middle, high)
            if family.discrete and np.all(unit * (np.sinh(high) - np.sinh(low)) < 0.4):
                break
        found = unit * np.sinh(high)
        if family.support[0] == 0:
            found = np.where(reached(0 * found), 0.0, found)
        return np.asarray(np.rint(found) if family.discrete else found)


def quantile_residuals(family: Family, given: Given, mu: Floats) -> Floats:
    """Give each reading's place in its distribution, on the normal scale (Dunn and Smyth 1996).

    A count, a zero or a censored reading covers a range of places, and takes one at random.
    """
    lower, upper = family.places(given, mu)
    shares = lower + (upper - lower) * np.random.default_rng(1996).random(len(mu))
    return np.asarray(ndtri(shares.clip(1e-15, 1 - 1e-15)))
