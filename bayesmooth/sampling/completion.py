"""Draw the coefficients exactly, given each draw of the variances."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.parameters import Parameters
from bayesmooth.inference.sampled import SampledSolution
from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.numerics.progress import advance, working
from bayesmooth.sampling.other_forms import Draw
from bayesmooth.sampling.runtime import forked

type Draws = Callable[[int, np.random.Generator], Draw]  # poses the model at a numbered draw

PIECE = 250  # draws with one stream of random numbers, so that the cores do not change the result


def completed(
    solution: BasisSolution,
    parameters: Parameters,
    z: Floats,
    draws: Draws,
    rng: np.random.Generator,
    workers: int,
) -> SampledSolution:
    """Complete each row of z with its coefficients, and with each term's edf."""
    parts, pieces = list(chunks(len(z), PIECE)), []
    pairs = zip(parts, rng.spawn(len(parts)), strict=True)
    jobs = [partial(_piece, solution, parameters, draws, *pair) for pair in pairs]
    with working("Drawing the curves", len(z)):
        for piece in forked(jobs, workers):
            pieces.append(piece)
            advance(len(piece[0]))
    coefficients, sigma, edf, *roots = map(np.concatenate, zip(*pieces, strict=True))
    lam = np.exp(parameters.values(z)[2])
    for j, penalty in enumerate(solution.marginal.model.penalties):
        if penalty.smooth.options.lam is not None:
            lam[:, j] = penalty.smooth.options.lam
    return SampledSolution(solution, 1, coefficients, sigma, lam, tuple(roots), edf, {}, {}, {})


def _piece(
    solution: BasisSolution,
    parameters: Parameters,
    draws: Draws,
    part: slice,
    rng: np.random.Generator,
) -> list[Floats]:
    """Give θ, σ, the edf and a root of each random term's covariance, with one row a draw."""
    hierarchy, curves = solution.marginal.hierarchy, parameters.curves
    owners = np.repeat(np.arange(len(curves)), [len(curve.fitted) for curve in curves])
    groups = hierarchy.levels[:-1] if hierarchy else ()
    fit, last, found = solution.gaussian, None, []
    for i in range(part.start, part.stop):
        marginal, (sigma, factors, log_lam) = draws(i, rng)
        place = np.concatenate([log_lam, *factors], axis=None).tobytes()
        if place != last or marginal is not fit.marginal:  # a chain may stay where it was
            fit, last = marginal.given(factors, np.exp(log_lam)), place
        top = fit.solved.mean + fit.solved.root @ rng.normal(0, sigma, len(fit.solved.mean))
        errors = [rng.normal(0, sigma, (level.groups, level.width, 1)) for level in groups]
        edf = np.append(np.bincount(owners, fit.solved.edf), fit.group_edf)
        found.append([fit.coefficients(top, errors), sigma, edf, *(sigma * f for f in factors)])
    return [np.array(each) for each in zip(*found, strict=True)]
