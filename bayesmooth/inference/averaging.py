"""Widen a dense posterior by the uncertainty about each λ."""

from collections.abc import Sequence

import numpy as np

from bayesmooth.inference.path import Path, Scale
from bayesmooth.inference.selection import estimated
from bayesmooth.inference.solution import prior_variance
from bayesmooth.numerics.arrays import Floats
from bayesmooth.solvers.dense import Solved
from bayesmooth.solvers.spectral import Spectrum
from bayesmooth.terms.model import Penalty

NODES = 64


def averaged(
    solved: Solved, scale: Scale, penalties: Sequence[Penalty]
) -> tuple[Floats, float, Floats]:
    """Give a root of the coefficients' second moments about their estimate, σ² and each σ²/λ.

    Each λ is integrated over its own posterior with the others held, which is exact for one λ and
    needs nothing special at λ = ∞. That rescales the errors in the penalty's own directions, and
    the other coefficients follow by regression, so the result is always a valid covariance.
    """
    base = float(scale.variance(solved.deviance))
    root, noise, prior = solved.root.copy(), base, prior_variance(base, solved.lam)
    coordinates = solved.problem.coordinates
    for j in np.flatnonzero(estimated(penalties)).tolist():
        conditional = solved.conditional(j)
        spectrum, lam, relief = conditional.spectrum, solved.lam[j], penalties[j].relief
        if not spectrum.rank:
            continue
        log_lam, weights = Path(spectrum, scale).posterior(NODES)
        variances = weights * scale.variance(spectrum.likelihood(log_lam)[0])
        noise, prior[j] = noise + variances.sum() - base, variances @ np.exp(-log_lam)
        shift = spectrum.means(log_lam) - spectrum.means(np.log([lam]))
        own = variances @ (1 / (spectrum.eigenvalues + np.exp(log_lam)[:, None]))
        moments = (np.diag(own) + (shift.T * weights) @ shift) / variances.sum()
        if relief is not None and lam < spectrum.eigenvalues[0] and relief.root.size:
            departures = relief.root, coordinates.rotations[j] @ spectrum.vectors
            moments = _over_reliefs(spectrum, lam, *departures, base)
        sd = 1 / np.sqrt(spectrum.eigenvalues + lam)
        errors = spectrum.vectors.T @ solved.root[coordinates.blocks[j]]
        root += conditional.response @ (np.linalg.cholesky(moments) / sd - np.eye(len(sd))) @ errors
    noise = max(noise, base / 2)
    return root * np.sqrt(noise), noise, prior


def _over_reliefs(
    spectrum: Spectrum, lam: float, root: Floats, rotation: Floats, variance: float
) -> Floats:
    """Average an adaptive curve's second moments over draws of its profile of λ."""
    half = np.random.default_rng(0).standard_normal((root.shape[1], NODES // 4))
    centre, total = spectrum.means(np.log([lam]))[0], np.zeros(rotation.shape)
    for departure in (root @ np.hstack([half, -half])).T:
        precision = (rotation.T * (lam * np.exp(departure))) @ rotation + np.diag(
            spectrum.eigenvalues
        )
        inverse = np.linalg.inv(precision)
        shift = inverse @ (spectrum.s * spectrum.z) - centre
        total += inverse + np.outer(shift, shift) / variance
    return np.asarray((total + total.T) / NODES)
