"""The law of a reading's noise: normal, or normal with a variance that is itself random."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from bayesmooth.likelihoods.likelihood import Likelihood
from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.numerics.quadrature import normalised


@dataclass(frozen=True)
class Readings:
    """Noise about the curve at some points. Laplace's scale is its mean absolute value."""

    squared_scale: Floats
    likelihood: Likelihood = field(default_factory=Likelihood)
    skewed: Floats | None = None  # evenly spaced quantiles at a scale of 1, if the noise is skewed

    def weighted(self, weights: Floats | float) -> Readings:
        """The noise of readings with these weights."""
        return replace(self, squared_scale=self.squared_scale / weights)

    @property
    def variance(self) -> Floats:
        """Its variance; where that is infinite, the one that gives a normal law its 95% range."""
        if self.likelihood.variance == np.inf:
            return np.asarray((self.reach(0.95, 0 * self.squared_scale) / ndtri(0.975)) ** 2)
        return self.squared_scale * self.likelihood.variance

    def log_density(self, errors: Floats, curve_variance: Floats) -> Floats:
        """The log density of errors that add normal uncertainty about the curve to this noise."""
        (multiples, shares), out = self._mixture, np.empty(len(errors))
        for part in chunks(len(errors), 2000):
            variance = curve_variance[part, None] + self.squared_scale[part, None] * multiples
            variance = np.maximum(variance, 1e-300)
            terms = -(errors[part, None] ** 2 / variance + np.log(2 * np.pi * variance)) / 2
            out[part] = logsumexp(terms, axis=1, b=shares)
        return out

    def reach(self, level: float, curve_variance: Floats) -> Floats:
        """The distance within which such an error falls with probability ``level``."""
        multiples, shares = self._mixture
        if len(shares) == 1:
            return np.asarray(ndtri((1 + level) / 2) * np.sqrt(curve_variance + self.squared_scale))
        # It depends only on the curve's share of the variance, so one table serves every point.
        total, table = curve_variance + self.squared_scale, np.linspace(0, 1, 65)[:, None]
        sd = np.sqrt(table + (1 - table) * multiples)
        low, high = np.full((2, len(table)), [[-25.0], [25.0]])
        for _ in range(40):
            middle = (low + high) / 2
            short = ndtr(np.exp(middle)[:, None] / sd) @ shares < (1 + level) / 2
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return np.asarray(
            np.sqrt(total) * np.interp(curve_variance / total, table[:, 0], np.exp(low))
        )

    def one_reading(self, n: int, rng: np.random.Generator) -> Floats:
        """Draw one reading's error n times, at the size it would have at each point."""
        multiples, shares = self._mixture
        errors = np.sqrt(rng.choice(multiples, n, p=shares)) * rng.standard_normal(n)
        errors = errors if self.skewed is None else rng.choice(self.skewed, n)
        return np.outer(errors, np.sqrt(self.squared_scale))

    @cached_property
    def _mixture(self) -> tuple[Floats, Floats]:
        """Multiples of the squared scale, and their probabilities."""
        variances, weights = self.likelihood.mixing
        return np.exp(variances), normalised(weights)


def leave_one_out(
    residuals: Floats, leverage: Floats, noise: Floats, curve_variance: Floats
) -> tuple[Floats, Floats] | None:
    """Give a linear smoother's errors and their log densities, unless some row fits itself."""
    if leverage.max() > 1 - 1e-6:
        return None
    errors = residuals / (1 - leverage)
    return errors, Readings(noise).log_density(errors, curve_variance)
