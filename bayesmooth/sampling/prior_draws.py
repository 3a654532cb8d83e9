"""Draw a model's parameters and coefficients from their priors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.constraints import shaped_draws
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.sampled import SampledSolution
from bayesmooth.numerics.arrays import Floats
from bayesmooth.sampling.priors import declare_given, noise_draws, parameters_of
from bayesmooth.sampling.runtime import exclusive, uncompiled


def prior_parameters(
    solution: BasisSolution,
    noise: Noise,
    n: int,
    rng: np.random.Generator,
    priors: Mapping[str, Any],
) -> Floats:
    """Draw u, one in each row."""
    parameters = parameters_of(solution, noise, priors)
    z = parameters.from_scores(rng.standard_normal((n, len(parameters.listed)))) * ~parameters.own
    if priors:
        with exclusive, pm.Model(), uncompiled():
            z += pm.draw(declare_given(parameters, priors), n, random_seed=rng)
    return np.asarray(parameters.unbounded(z))


def prior_solution(
    solution: BasisSolution,
    noise: Noise,
    u: Floats,
    rng: np.random.Generator,
    given: Mapping[str, Any],
) -> SampledSolution:
    """Draw the coefficients for each u. The unpenalised ones have no prior, so they stay as fitted.

    So does the shape of any curve of the noise. Only the names in ``given`` are read.
    """
    marginal, n = solution.marginal.unfolded(), len(u)
    parameters = parameters_of(solution, noise, dict.fromkeys(given))
    model, coordinates = marginal.model, marginal.coordinates
    sigma, factors, levels, log_lam = parameters.values(parameters.standard(u))
    wiggles = sigma[:, None] * np.exp(-log_lam[:, coordinates.owner] / 2)
    fixed = np.tile(solution.gaussian.solved.mean[: coordinates.nullity], (n, 1))
    drawn = np.hstack([fixed, wiggles * rng.standard_normal(wiggles.shape)])
    parts, roots = (
        [(coordinates.transform @ drawn.T).T],
        [sigma[:, None, None] * f for f in factors],
    )
    parts[0][:, 0] += marginal.observations.offset(model)
    for term, root in zip(model.random, roots, strict=True):
        effects = rng.standard_normal((n, term.groups, term.cell_size)) @ root.transpose(0, 2, 1)
        parts.append(effects.reshape(n, -1))
    coefficients = shaped_draws(solution, np.hstack(parts))
    extra, edf = (
        noise_draws(solution, noise, parameters, u),
        np.zeros((n, levels.shape[1] + len(roots))),
    )
    if noise.curve is not None and noise.curve.solution is not None:
        held = noise.curve.solution.estimate.coefficients
        extra["noise"] = np.tile(held - noise.curve.level * np.eye(len(held))[0], (n, 1))
    arrays = coefficients, sigma, np.exp(levels), tuple(roots), edf
    return SampledSolution(solution, 1, *arrays, {}, {}, extra)
