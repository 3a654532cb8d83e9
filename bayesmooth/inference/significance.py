"""Tests of a curve that respect the boundary at λ = ∞ (Crainiceanu and Ruppert 2004)."""

from typing import Any

import numpy as np

from bayesmooth.inference.path import Scale
from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.numerics.search import grid
from bayesmooth.solvers.spectral import Spectrum

SIMULATIONS = 10_000  # so that a p-value of 0.05 is good to 0.002
TEXTBOOK = 0.85  # the share of a test's size that goes to the textbook's prior
TAIL = 50  # simulated values beyond which the p-value is extrapolated


def shared_with_textbook(textbook: Any, own: Any, cost: Any) -> Floats:
    """Combine the p-values under the textbook's prior and under one that the data chose.

    The choice would flatter the second test. So they share the size by Bonferroni's rule, and the
    second pays for its prior probability, whose −2 log is ``cost``.
    """
    chosen = own * np.exp(np.clip(cost, 0.0, 1000.0) / 2) / (1 - TEXTBOOK)
    return np.asarray(np.minimum(np.minimum(textbook / TEXTBOOK, chosen), 1.0))


def likelihood_ratio(
    spectrum: Spectrum, scale: Scale, explained: Any, tested: int
) -> tuple[Floats, Floats]:
    """Test that a curve's wiggles vanish, with ``tested`` unpenalised coefficients besides.

    Those coefficients account for the sum of squares ``explained``. Under the null the rotated
    data are independent normals, so the statistic's exact law is simulated. Far in the tail, it
    falls as exp(−statistic / 2). Returns each series' statistic and p-value.
    """
    rank = spectrum.rank
    if not rank + tested:
        return np.zeros(np.size(explained)), np.ones(np.size(explained))
    low, high = spectrum.bounds
    log_lam = np.append(grid((low + 18, high - 8), 0.75), np.log(spectrum.infinite))
    lost = 1 - spectrum.shrinkage(log_lam)[:, :rank]
    logdet = spectrum.likelihood(log_lam)[1]

    def statistic(squares: Floats, rest: Floats, linear: Floats) -> Floats:
        deviance = rest[:, None] + squares @ lost.T
        null = deviance[:, -1:] + linear[:, None]
        gain = null - deviance if scale.known else (scale.dof + tested) * np.log(null / deviance)
        return np.asarray((gain - logdet).max(axis=1))

    observed = statistic(
        np.atleast_2d(spectrum.z)[:, :rank] ** 2, *np.atleast_1d(spectrum.rss, explained)
    )
    rng, simulated = np.random.default_rng(0), np.empty(SIMULATIONS)
    for part in chunks(SIMULATIONS, 2000):
        n = part.stop - part.start
        rest, linear = (2 * rng.gamma(max(d, 0) / 2, size=n) for d in (scale.dof - rank, tested))
        simulated[part] = statistic(rng.standard_normal((n, rank)) ** 2, rest, linear)
    simulated.sort()
    beyond = np.maximum(observed - simulated[-TAIL], 0.0)
    share = 1 - np.searchsorted(simulated, observed - 1e-9) / SIMULATIONS
    return observed, np.where(beyond > 0, TAIL / SIMULATIONS * np.exp(-beyond / 2), share)
