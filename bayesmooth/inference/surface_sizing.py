"""Decide, margin by margin, whether a surface has too few functions."""

from functools import partial
from math import prod

import numpy as np
from scipy.fft import dctn
lazy from scipy.ndimage import uniform_filter

from bayesmooth.bases.surface import Covariates
from bayesmooth.inference.estimate import errors_of
from bayesmooth.inference.observations import Observations, Rowwise
from bayesmooth.inference.sizing import CROWDED, NOISELESS, PER_TURN
from bayesmooth.inference.solution import Solution
from bayesmooth.inference.waves import SURPRISE, breaks_for
from bayesmooth.inputs import checks
from bayesmooth.model.surface import Surface
from bayesmooth.model.term import cells
from bayesmooth.numerics.arrays import Floats, Ints

MOST = 1_300  # columns in one surface, past which each fit would take several seconds
BINS = 4_096  # in all, in which the residuals are searched for a wave


def wanted_sizes(solution: Solution, term: int, x: Covariates) -> list[int] | None:
    """Give the sizes to try next, if any."""
    model, surface = solution.estimate.model, solution.estimate.model.smooths[term]
    assert isinstance(surface, Surface)
    sizes, most = np.array(surface.balance.sizes), np.array(surface.options.most(x))
    if (sizes >= most).all() or surface.options.lam == 0:
        return None
    wanted = np.maximum(np.minimum(needed_sizes(solution, term, x), most), sizes)
    room = surface.cell_size + (checks.MAX_DENSE // 2 - model.size) / len(surface.reach)
    excess: float = np.prod(wanted / sizes) * surface.cell_size / float(np.clip(room, 1, MOST))
    if excess > 1:  # the margins that grow share what room there is
        shrunk = wanted / excess ** (1 / max(int(np.sum(wanted > sizes)), 1))
        wanted = np.maximum(shrunk.astype(int), sizes)
    return wanted.tolist() if prod(wanted / sizes) > 1.15 else None


def needed_sizes(solution: Solution, term: int, x: Covariates, crowded: float = CROWDED) -> Ints:
    """Give a larger size for each margin that is cramped or that misses a wave, and else 0."""
    estimate, surface = solution.estimate, solution.estimate.model.smooths[term]
    assert isinstance(surface, Surface)
    rows, sizes = estimate.observations, np.array(surface.balance.sizes)
    if estimate.sigma**2 * rows.n < NOISELESS * rows.floor:
        return np.zeros(len(sizes), dtype=np.intp)
    needed = PER_TURN * _half_cycles(surface, x, rows, errors_of(estimate))
    if len(sizes) < len(needed):  # its functions fill a quarter of a disc of frequencies
        needed = np.array([needed @ needed / 2])
    cramped = (_used(solution, term) > crowded * sizes) | (needed > sizes)
    return np.asarray(cramped * np.maximum(surface.options.growth * sizes, needed), dtype=np.intp)


def _used(solution: Solution, term: int) -> Floats:
    """Count the functions of each margin that the fit uses, in whichever level uses most."""
    marginal, found = solution.dense().marginal, []
    for j, penalty in enumerate(marginal.model.penalties):
        if penalty.term == term and (balance := penalty.smooth.basis.balance) is not None:
            eigenvalues = marginal.coordinates.spectra[j].eigenvalues
            if not len(eigenvalues):
                return np.zeros(balance.margins)
            kept = eigenvalues / (eigenvalues + solution.estimate.lam[j])
            kept = marginal.coordinates.rotations[j] ** 2 @ kept  # each wiggle's own edf
            if balance.margins == 1:
                found.append([kept.sum() + 3])
                continue
            shares = [np.zeros(size) for size in balance.sizes]
            for own, index, roughness in zip(shares, balance.index, balance.roughness, strict=True):
                np.maximum.at(own, index, np.where(roughness > 0, kept, 1.0))
            found.append([own.sum() for own in shares])
    return np.max(found, axis=0)


def _half_cycles(surface: Surface, x: Covariates, rows: Observations, errors: Rowwise) -> Floats:
    """Count, along each coordinate, the half-cycles of the clearest wave in the residuals."""
    support, count = surface.support, round(BINS ** (1 / len(x.margins)))
    edges = [
        np.linspace(0, 1, count + 1)
        if period
        else (breaks_for(own.distinct, count) - low) / (high - low)
        for own, period, low, high in zip(
            x.margins, support.periods, support.low, support.high, strict=True
        )
    ]
    sums, weights = rows.total(partial(_binned, surface, edges, errors))
    axes = tuple(range(1, sums.ndim))
    power = dctn(sums / np.sqrt(weights + 1e-300), axes=axes, norm="ortho") ** 2
    power /= power.mean() + 1e-300
    best, found = SURPRISE, np.zeros(len(edges))
    filled = np.count_nonzero(weights) / weights.size  # empty bins tie neighbouring frequencies
    for width in (1, 3, 7, 15):
        means = uniform_filter(power, width, mode="constant", axes=axes)
        mean, size = max(means.max(), 1.0), max(filled * width ** len(axes), 1.0)
        # Chernoff's bound on −log P(χ²/size > mean), less the log of the windows tried.
        surprise = size * (mean - 1 - np.log(mean)) / 2 - np.log(power.size / size)
        if surprise > best:
            place = np.unravel_index(means.argmax(), means.shape)[1:]
            best, found = surprise, np.array(place) + width // 2
    return found


def _binned(
    surface: Surface, edges: list[Floats], errors: Rowwise, rows: Observations
) -> list[Floats]:
    """Sum the weighted residuals, and the weights, in each bin of each level."""
    pull, values = np.sqrt(rows.precision), rows.standardised(errors(rows))
    if surface.multiplier is not None:
        pull = pull * rows.frame.numbers(surface.multiplier)
    shares = surface.support.scaled(surface.coordinates(rows.frame))
    bins = [np.searchsorted(own[1:-1], x + 1e-12) for own, x in zip(edges, shares, strict=True)]
    shape = len(surface.reach), *(len(own) - 1 for own in edges)
    codes = np.ravel_multi_index((cells(surface.factors, rows.frame), *bins), shape)
    return [np.bincount(codes, pull * own, prod(shape)).reshape(shape) for own in (values, pull)]
