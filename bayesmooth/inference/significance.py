"""Tests of a curve that respect the boundary at λ = ∞ (Crainiceanu and Ruppert 2004)."""

import numpy as np

from bayesmooth.inference.path import Scale
from bayesmooth.inference.search import grid
from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.solvers.spectral import Spectrum

SIMULATIONS = 10_000
TAIL = 50  # simulated values beyond which the p-value is extrapolated


def likelihood_ratio(
    spectrum: Spectrum, scale: Scale, explained: float = 0.0, tested: int = 0
) -> tuple[float, float]:
    """Test that a curve's wiggles vanish, with ``tested`` unpenalised coefficients besides.

    Those coefficients account for the sum of squares ``explained``. Under the null the rotated
    data are independent normals, so the statistic's exact law is simulated. Far in the tail, it
    falls as exp(−statistic / 2). Returns the statistic and its p-value.
    """
    rank = spectrum.rank
    if not rank + tested:
        return 0.0, 1.0
    low, high = spectrum.bounds
    log_lam = np.append(grid((low + 18, high - 8), 0.75), np.log(spectrum.infinite))
    lost = 1 - spectrum.shrinkage(log_lam)[:, :rank]
    logdet = spectrum.likelihood(log_lam)[1]

    def statistic(squares: Floats, rest: Floats, linear: Floats) -> Floats:
        deviance = rest[:, None] + squares @ lost.T
        null = deviance[:, -1:] + linear[:, None]
        gain = null - deviance if scale.known else (scale.dof + tested) * np.log(null / deviance)
        return np.asarray((gain - logdet).max(axis=1))

    data = spectrum.z[None, :rank] ** 2, np.array([spectrum.rss]), np.array([explained])
    observed = float(statistic(*data)[0])
    rng, simulated = np.random.default_rng(0), np.empty(SIMULATIONS)
    for part in chunks(SIMULATIONS, 2000):
        n = part.stop - part.start
        rest, linear = (2 * rng.gamma(max(d, 0) / 2, size=n) for d in (scale.dof - rank, tested))
        simulated[part] = statistic(rng.standard_normal((n, rank)) ** 2, rest, linear)
    simulated.sort()
    if observed > simulated[-TAIL]:
        return observed, TAIL / SIMULATIONS * float(np.exp((simulated[-TAIL] - observed) / 2))
    return observed, float(np.mean(simulated >= observed - 1e-9))
