"""Widen a dense posterior by the uncertainty about each λ."""

from collections.abc import Sequence

import numpy as np

from bayesmooth.inference.estimate import prior_variance
from bayesmooth.inference.path import Path, Scale
from bayesmooth.inference.selection import estimated
from bayesmooth.model.model import Penalty
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.arrow import Matrix
from bayesmooth.solvers.cell_covariance import CellRoot, mixed
from bayesmooth.solvers.covariance import Root
from bayesmooth.solvers.dense import Solved
from bayesmooth.solvers.spectral import Spectrum

DRAWS = 32  # of an adaptive profile


def averaged(
    solved: Solved, root: Matrix, scale: Scale, penalties: Sequence[Penalty]
) -> tuple[Root | CellRoot, float, Floats]:
    """Give the coefficients' second moments about their estimate, σ² and each σ²/λ.

    ``root`` is the solved one, in whichever coefficients are wanted.

    Each λ is integrated over its own posterior with the others held, which is exact for one λ and
    needs nothing special at λ = ∞. That rescales the errors in the penalty's own directions, and
    the other coefficients follow by regression, so the result is always a valid covariance.
    """
    base = float(scale.variance(solved.deviance))
    changes, noise, prior = [], base, prior_variance(base, solved.lam)
    coordinates = solved.problem.coordinates
    for j in np.flatnonzero(estimated(penalties)).tolist():
        conditional = solved.conditional(j)
        spectrum, lam, profile = conditional.spectrum, solved.lam[j], penalties[j].profile
        if not spectrum.rank:
            continue
        (moments,), (own,), (prior[j],) = second_moments(spectrum, scale, np.array([lam]))
        noise, moments = noise + own - base, moments / own
        if profile is not None and lam < spectrum.eigenvalues[0] and profile.root.size:
            departures = profile.root, coordinates.rotations[j] @ spectrum.vectors
            moments = _over_profiles(spectrum, lam, *departures, base)
        sd = 1 / np.sqrt(spectrum.eigenvalues + lam)
        change = np.linalg.cholesky(moments) / sd - np.eye(len(sd))
        changes.append((conditional.cell, conditional.weights @ change, conditional.errors))
    noise = max(noise, base / 2)
    return mixed(root, changes, np.sqrt(noise)), noise, prior


def second_moments(spectrum: Spectrum, scale: Scale, lam: Floats) -> tuple[Floats, Floats, Floats]:
    """For each series, average over λ: the moments of v about its mean at ``lam``, σ², and σ²/λ."""
    log_lam, weights = Path(spectrum, scale).posterior()
    held = np.atleast_2d(weights).max(axis=0) > 1e-10
    log_lam, weights = log_lam[held], np.atleast_2d(weights)[:, held]
    variances = weights * scale.variance(spectrum.likelihood(log_lam)[0])
    inverse, chosen = (
        1 / (spectrum.eigenvalues + each[:, None]) for each in (np.exp(log_lam), lam)
    )
    # The means are s·z times these. Measured from one centre, every series shares one product.
    centre = chosen[np.argsort(lam)[len(lam) // 2]]
    nodes, offset = spectrum.s * (inverse - centre), spectrum.s * (chosen - centre)
    r, z = len(centre), np.atleast_2d(spectrum.z)
    moments = ((nodes.T * weights[:, None, :]).reshape(-1, len(nodes)) @ nodes).reshape(
        len(lam), r, r
    )
    half = offset / 2 - weights @ nodes
    moments += np.stack([offset, half], axis=2) @ np.stack([half, offset], axis=1)
    moments *= z[:, :, None]
    moments *= z[:, None, :]
    moments.reshape(len(lam), -1)[:, :: r + 1] += variances @ inverse
    return moments, variances.sum(axis=1), variances @ np.exp(-log_lam)


def _over_profiles(
    spectrum: Spectrum, lam: float, root: Floats, rotation: Floats, variance: float
) -> Floats:
    """Average an adaptive curve's second moments over draws of its profile of λ."""
    half = np.random.default_rng(0).standard_normal((root.shape[1], DRAWS // 2))
    centre, total = spectrum.means(np.log([lam]))[0], np.zeros(rotation.shape)
    for departure in (root @ np.hstack([half, -half])).T:
        precision = (rotation.T * (lam * np.exp(departure))) @ rotation + np.diag(
            spectrum.eigenvalues
        )
        inverse = np.linalg.inv(precision)
        shift = inverse @ (spectrum.s * spectrum.z) - centre
        total += inverse + np.outer(shift, shift) / variance
    return np.asarray((total + total.T) / (2 * DRAWS))
