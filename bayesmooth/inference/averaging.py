"""Widen a dense posterior by the uncertainty about each λ."""

import numpy as np

from bayesmooth.inference.path import Path, Scale
from bayesmooth.inference.solution import prior_variance
from bayesmooth.numerics.arrays import Bools, Floats
from bayesmooth.solvers.dense import Solved

NODES = 64


def averaged(solved: Solved, scale: Scale, free: Bools) -> tuple[Floats, float, Floats]:
    """Give a root of the coefficients' second moments about their estimate, σ² and each σ²/λ.

    Each λ is integrated over its own posterior with the others held, which is exact for one λ and
    needs nothing special at λ = ∞. That rescales the errors in the penalty's own directions, and
    the other coefficients follow by regression, so the result is always a valid covariance.
    """
    base = float(scale.variance(solved.deviance))
    root, noise, prior = solved.root.copy(), base, prior_variance(base, solved.lam)
    coordinates = solved.problem.coordinates
    found = []
    for j in np.flatnonzero(free):
        conditional = solved.conditional(int(j))
        if conditional.spectrum.rank:
            log_lam, weights = Path(conditional.spectrum, scale).posterior(NODES)
            variances = weights * scale.variance(conditional.spectrum.likelihood(log_lam)[0])
            found.append((j, conditional, log_lam, weights, variances))
            noise += variances.sum() - base
            prior[j] = variances @ np.exp(-log_lam)
    noise = max(noise, base / 2)
    for j, conditional, log_lam, weights, variances in found:
        spectrum, block = conditional.spectrum, coordinates.blocks[j]
        shift = spectrum.means(log_lam) - spectrum.means(np.log(solved.lam[[j]]))
        own = variances @ (1 / (spectrum.eigenvalues + np.exp(log_lam)[:, None]))
        moments = (np.diag(own) + (shift.T * weights) @ shift) / variances.sum()
        sd = 1 / np.sqrt(spectrum.eigenvalues + solved.lam[j])
        errors = spectrum.vectors.T @ solved.root[block]
        rescale = np.linalg.cholesky(moments) / sd - np.eye(len(sd))
        root += conditional.response @ rescale @ errors
    return root * np.sqrt(noise), noise, prior
