"""Decide whether a basis is too small for what the data hold."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.fft import dct
from scipy.special import chdtrc

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.knots import quantiles
from bayesmooth.bases.piecewise import Intervals
from bayesmooth.inference.observations import Observations
from bayesmooth.inputs import checks
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.terms.model import Model
from bayesmooth.terms.term import Smooth, cells

MAX_AUTOMATIC_K = 1280
# Error bars that are too small would crowd any basis. From this size, scatter beyond them must form
# a pattern before it earns more functions.
TRUSTED_K = 100
BINS = 2048
CROWDED = 0.6  # the share of its functions that a curve may use before it is cramped
NOTICEABLE = 0.5  # the fall in the REML criterion for which a larger basis is kept
WORTHWHILE = 2.0  # and for which it may grow again


def functions_of(smooth: Smooth) -> int:
    """The number of independent functions in each of a smooth's curves."""
    return int(smooth.basis.settings.get("k", smooth.basis.size))


def largest(model: Model, term: int, x: Covariate) -> int:
    """The size that a smooth may grow to; 0 if its options fix it."""
    smooth = model.smooths[term]
    room = smooth.cell_size + (checks.MAX_COEFFICIENTS // 2 - model.size) // len(smooth.reach)
    if smooth.factors:  # the levels share their knots, and each sees only some of the x
        room = min(room, 2 * len(x.values) // len(smooth.reach))
    most = 0 if smooth.options.lam == 0 else smooth.options.largest(x) or 0
    return min(most, MAX_AUTOMATIC_K, room)


def wanted_sizes(
    model: Model,
    term: int,
    x: Covariate,
    observations: Observations,
    edf: Floats,
    errors: Callable[[], Floats],
    sigma: Floats,
    floor: Floats | float,
) -> Ints:
    """For each series, the size to try next, or 0. ``errors`` gives a row of residuals for each."""
    smooth = model.smooths[term]
    k, most = functions_of(smooth), largest(model, term, x)
    noisy = sigma**2 * observations.n >= 1e4 * floor
    if k >= most or not noisy.any():
        return np.zeros(len(edf), dtype=np.intp)
    crowded, residuals = edf > CROWDED * k, errors()
    if observations.known and k >= TRUSTED_K:
        dof = np.maximum(observations.n - edf, 1)
        squares = np.array([np.sum(observations.standardised(row) ** 2) for row in residuals])
        sigma = np.sqrt(np.maximum(squares / dof, 1.0))
        crowded &= chdtrc(dof, squares) > 0.001
    frequency = missed(smooth, x, observations, residuals, sigma)
    # Doublings, so that series share their sizes.
    doublings = np.where(crowded, 1, np.ceil(np.log2(np.maximum(2.2 * frequency / k, 2))))
    sizes = np.minimum(k * 2**doublings, most).astype(np.intp)
    return np.where(noisy & (crowded | (frequency > 0)), sizes, 0)


def missed(
    smooth: Smooth, x: Covariate, observations: Observations, errors: Floats, sigma: Floats
) -> Ints:
    """Give, for each row of residuals, the number of half-cycles in any pattern it holds, or 0.

    A wave too fine for the basis leaves a small edf, and passes for noise. It shows in the cosine
    transform of the residuals' means over many bins of x.
    """
    frame, curves = observations.frame, len(smooth.reach)
    count = min(BINS, len(x.distinct), max(frame.n // curves, 2))
    place, breaks = x.values, quantiles(x.distinct, count + 1)
    if smooth.basis.period is not None:
        place = (place - breaks[0]) / smooth.basis.period % 1.0
        breaks = np.linspace(0, 1, count + 1)
    count = len(breaks) - 1
    bins = Intervals(breaks).locate(place) - 1
    if smooth.factors:
        bins = bins + count * cells(smooth.factors, frame)
    weights = pull = observations.precision
    if observations.series is not None:
        weights = pull = np.ones(frame.n)
        errors = np.array([observations.standardised(row) for row in errors])
    if smooth.multiplier is not None:
        pull = weights * (multiplier := frame.numbers(smooth.multiplier))
        weights = pull * multiplier
    gather = sparse.csc_array(
        (pull, bins, np.arange(frame.n + 1, dtype=bins.dtype)), (curves * count, frame.n)
    )
    means = (gather @ errors.T).T / np.sqrt(
        np.maximum(np.bincount(bins, weights, curves * count), 1e-300)
    )
    power = dct((means / sigma[:, None]).reshape(-1, curves, count), norm="ortho") ** 2
    # Wrong weights lift the whole spectrum, which is no pattern.
    power /= np.maximum(np.median(power, axis=2, keepdims=True) / 0.455 / (1 + 4 / count**0.5), 1.0)
    cumulative, first, width = np.cumsum(power, axis=2), functions_of(smooth) // 3, 1
    best, frequency = np.full(len(power), 7.0 + np.log(curves)), np.zeros(len(power), dtype=np.intp)
    while first + width < count:
        sums = (cumulative[:, :, first + width :] - cumulative[:, :, first:-width]).max(axis=1)
        # Chernoff's bound on −log P(χ²/width > mean), less the log of the windows tried.
        mean = np.maximum(sums.max(axis=1) / width, 1.0)
        surprise = width * (mean - 1 - np.log(mean)) / 2 - np.log(count / width)
        frequency = np.where(surprise > best, first + width + sums.argmax(axis=1), frequency)
        best, width = np.maximum(best, surprise), 4 * width
    return frequency
