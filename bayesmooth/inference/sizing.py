"""Decide whether a basis is too small for what the data hold."""

import numpy as np
from scipy.fft import dct

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.knots import quantiles
from bayesmooth.bases.piecewise import Intervals
from bayesmooth.inference.solution import Estimate
from bayesmooth.numerics.arrays import Floats
from bayesmooth.terms.term import Smooth, cells

BINS = 2048
CROWDED = 0.6  # the share of its functions that a curve may use before it is cramped


def functions_of(smooth: Smooth) -> int:
    """The number of independent functions in each of a smooth's curves."""
    return int(smooth.basis.settings.get("k", smooth.basis.size))


def crowded(estimate: Estimate, term: int, share: float = CROWDED) -> bool:
    """Whether any of a smooth's curves uses most of its functions."""
    own = [penalty.term == term for penalty in estimate.model.penalties]
    k = functions_of(estimate.model.smooths[term])
    return bool(estimate.curve_edf[own].max() + 1 > share * k)


def missed(estimate: Estimate, term: int, x: Covariate, residuals: Floats) -> int:
    """Give the number of half-cycles in any pattern that the residuals still hold, or 0.

    A wave too fine for the basis leaves a small edf, and passes for noise. It shows in the cosine
    transform of the residuals' means over many bins of x.
    """
    smooth, observations = estimate.model.smooths[term], estimate.observations
    curves = len(smooth.reach)
    count = min(BINS, len(x.distinct), max(observations.n // curves, 2))
    place, breaks = x.values, quantiles(x.distinct, count + 1)
    if smooth.basis.period is not None:
        place, breaks = (
            (place - breaks[0]) / smooth.basis.period % 1.0,
            np.linspace(0, 1, count + 1),
        )
    count = len(breaks) - 1
    bins = Intervals(breaks).locate(place) - 1
    if smooth.factors:
        bins = bins + count * cells(smooth.factors, observations.frame)
    weights = observations.weights
    if observations.series is not None:
        weights, residuals = None, observations.standardised(residuals)
    pull = residuals if weights is None else weights * residuals
    if smooth.multiplier is not None:
        multiplier = observations.frame.numbers(smooth.multiplier)
        pull, weights = pull * multiplier, multiplier**2 * (1.0 if weights is None else weights)
    totals = np.bincount(bins, weights, curves * count)
    means = np.bincount(bins, pull, curves * count) / np.sqrt(np.maximum(totals, 1e-300))
    power = dct(means.reshape(curves, count) / estimate.sigma, norm="ortho") ** 2
    cumulative = np.cumsum(power, axis=1)
    first, best, frequency = functions_of(smooth) // 3, 12.0 + np.log(curves), 0
    width = 1
    while first + width < count:
        mean = (cumulative[:, first + width :] - cumulative[:, first:-width]).max(axis=0) / width
        # Chernoff's bound on −log P(χ²/width > mean), less the log of the windows tried.
        mean = np.maximum(mean, 1.0)
        surprise = width * (mean - 1 - np.log(mean)) / 2 - np.log(count / width) + 5
        if surprise.max() > best:
            best, frequency = surprise.max(), first + width + int(surprise.argmax())
        width *= 4
    return frequency
