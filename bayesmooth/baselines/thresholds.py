"""Rules that choose a threshold for coefficients of unit variance."""

import numpy as np
from scipy.special import erfcx

from bayesmooth.numerics.arrays import Floats

RATE = 0.5  # of the Laplace prior on coefficients that are not zero


def universal(n: int) -> float:
    """Donoho and Johnstone (1994): above what n pure-noise coefficients reach."""
    return float(np.sqrt(2 * np.log(max(n, 2))))


def sure(z: Floats, n: int) -> float:
    """Minimise Stein's estimate of soft thresholding's risk (Donoho and Johnstone 1995).

    A level of ``n`` coefficients that looks sparse gets the universal threshold.
    """
    squares, most = np.sort(z**2), universal(n)
    if squares.mean() - 1 <= np.log2(max(n, 2)) ** 1.5 / np.sqrt(n):
        return most
    squares = np.append(0.0, squares)
    below = np.arange(len(squares))
    risk = squares.cumsum() + (len(z) - below) * squares - 2 * below
    return float(np.sqrt(squares[np.argmin(np.where(squares <= most**2, risk, np.inf))]))


def bayes(z: Floats, n: int) -> float:
    """Johnstone and Silverman (2005): where the posterior median leaves zero.

    The share of coefficients that are not zero is estimated by marginal likelihood. Each
    threshold implies a share, so the search runs over thresholds.
    """
    thresholds = np.linspace(0, universal(n), 60)
    shares = 1 / (1 + RATE / 2 * (_mills(thresholds - RATE) - _mills(-thresholds - RATE)))
    counts = np.bincount((np.minimum(np.abs(z), 20) * 50 + 0.5).astype(np.intp))
    sizes = np.arange(len(counts)) / 50
    ratio = RATE / 2 * (_mills(sizes - RATE) + _mills(-sizes - RATE))
    return float(thresholds[np.argmax(np.log1p(np.outer(shares, ratio - 1)) @ counts)])


def _mills(z: Floats) -> Floats:
    """Φ(z) / φ(z)."""
    return np.asarray(np.sqrt(np.pi / 2) * erfcx(-z / np.sqrt(2)))
