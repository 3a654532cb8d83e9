"""The law of a reading's noise: normal, or normal with a variance that is itself random."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from bayesmooth.likelihoods.likelihood import Likelihood
from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.numerics.quadrature import mixture_limits, normalised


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

    def quantile(self, share: float, curve_variance: Floats) -> Floats:
        """The quantile of an error that adds normal uncertainty about the curve to this noise."""
        if self.skewed is None:
            return np.asarray(np.sign(share - 0.5) * self.reach(abs(2 * share - 1), curve_variance))
        weights, out = (
            np.full((1, len(self.skewed)), 1 / len(self.skewed)),
            np.empty(len(curve_variance)),
        )
        for part in chunks(len(out), 500):
            centres, blur = (own[None] for own in self._blurred(curve_variance, part))
            ends = mixture_limits(weights, centres, blur, np.array([np.inf]), min(share, 1 - share))
            out[part] = ends[int(share > 0.5), 0]
        return out

    def place(self, errors: Floats, curve_variance: Floats) -> Floats:
        """The probability that such an error is lower than each of these."""
        if self.skewed is not None:
            centres, blur = self._blurred(curve_variance, slice(None))
            return np.asarray(ndtr((errors - centres) / np.sqrt(blur)).mean(axis=0))
        multiples, shares = self._mixture
        variance = curve_variance[:, None] + self.squared_scale[:, None] * multiples
        return np.asarray(ndtr(errors[:, None] / np.sqrt(variance + 1e-300)) @ shares)

    def draws(self, n: int, rng: np.random.Generator, *, one_reading: bool = False) -> Floats:
        """Draw n errors at each point: independent ones, or ``one_reading``'s at every size."""
        (multiples, shares), shape = (
            self._mixture,
            (n, 1 if one_reading else len(self.squared_scale)),
        )
        errors = np.sqrt(rng.choice(multiples, shape, p=shares)) * rng.standard_normal(shape)
        errors = errors if self.skewed is None else rng.choice(self.skewed, shape)
        return np.asarray(errors * np.sqrt(self.squared_scale))

    def _blurred(self, curve_variance: Floats, part: slice) -> tuple[Floats, Floats]:
        """Write skewed errors as an even mixture of narrow normals: their means and variances."""
        assert self.skewed is not None
        centres = self.skewed[:, None] * np.sqrt(own := self.squared_scale[part])
        return centres, np.broadcast_to(curve_variance[part] + own / 100, centres.shape)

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
