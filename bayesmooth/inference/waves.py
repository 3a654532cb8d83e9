"""Find a wave in residuals that is too fine for the basis.

Such a wave leaves a small edf, and passes for noise. It shows in the cosine transform of the
residuals' means over many bins of x.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.fft import dct

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.knots import quantiles
from bayesmooth.bases.piecewise import Intervals
from bayesmooth.inference.observations import Observations
from bayesmooth.numerics.arrays import Floats, Ints

BINS = 2048
SURPRISE = 7.0  # −log of the chance of a false alarm


@dataclass(frozen=True)
class Residuals:
    """Independent residuals, one row a series."""

    values: Floats
    sigma: Floats  # of each series, at weight 1
    pull: Floats  # of each one on the curve
    weights: Floats

    @classmethod
    def of(
        cls, observations: Observations, errors: Floats, sigma: Floats, multiplier: Floats | None
    ) -> Residuals:
        """Whiten them. A ``multiplier`` is what the curve is multiplied by."""
        weights = observations.precision
        if observations.series is not None:
            weights = np.ones(len(weights))
            errors = np.array([observations.standardised(row) for row in errors])
        pull = weights if multiplier is None else weights * multiplier
        return cls(errors, sigma, pull, pull if multiplier is None else pull * multiplier)

    def __getitem__(self, rows: Ints) -> Residuals:
        return Residuals(self.values[:, rows], self.sigma, self.pull[rows], self.weights[rows])

    def half_cycles(self, x: Covariate, period: float | None, slowest: int, looks: int = 1) -> Ints:
        """Count, for each series, the half-cycles of any wave above ``slowest``; else give 0.

        The bins hold equal shares of the distinct x, or of a cycle. The caller makes ``looks``
        such searches in all.
        """
        count, place = min(BINS, len(x.distinct)), x.values
        frequency = np.zeros(len(self.values), dtype=np.intp)
        if count < 4:
            return frequency
        breaks = quantiles(x.distinct, count + 1)
        if period is not None:
            place, breaks = (place - breaks[0]) / period % 1.0, np.linspace(0, 1, count + 1)
        count, bins = len(breaks) - 1, Intervals(breaks).locate(place) - 1
        starts = np.arange(len(bins) + 1, dtype=bins.dtype)
        sums = (sparse.csc_array((self.pull, bins, starts), (count, len(bins))) @ self.values.T).T
        sizes = np.sqrt(np.maximum(np.bincount(bins, self.weights, count), 1e-300))
        power = dct(sums / sizes / self.sigma[:, None], norm="ortho") ** 2
        # Wrong weights lift the whole spectrum, which is no pattern.
        level = np.median(power, axis=1, keepdims=True) / 0.455 / (1 + 4 / count**0.5)
        cumulative = np.cumsum(power / np.maximum(level, 1.0), axis=1)
        best, width = np.full(len(power), SURPRISE + np.log(looks)), 1
        while slowest + width < count:
            windows = cumulative[:, slowest + width :] - cumulative[:, slowest:-width]
            # Chernoff's bound on −log P(χ²/width > mean), less the log of the windows tried.
            mean = np.maximum(windows.max(axis=1) / width, 1.0)
            surprise = width * (mean - 1 - np.log(mean)) / 2 - np.log(count / width)
            found = slowest + width + windows.argmax(axis=1)
            frequency = np.where(surprise > best, found, frequency)
            best, width = np.maximum(best, surprise), 4 * width
        return frequency
