"""Decide whether a basis is too small for what the data hold."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.knots import named
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.solution import Estimate, residuals
from bayesmooth.inference.waves import Residuals
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Numbers
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.terms.groups import Random
from bayesmooth.terms.model import Model
from bayesmooth.terms.term import Smooth, cells

MAX_AUTOMATIC_K = 1280
# Error bars that are too small would crowd any basis. From this size, scatter beyond them must form
# a pattern before it earns more functions.
TRUSTED_K = 100
PER_TURN = 2.2  # functions for each half-cycle
NOISELESS = 1e4  # times the rounding floor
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
    noisy = sigma**2 * observations.n >= NOISELESS * floor
    if k >= most or not noisy.any():
        return np.zeros(len(edf), dtype=np.intp)
    crowded, left = edf > CROWDED * k, errors()
    if observations.known and k >= TRUSTED_K:
        dof = np.maximum(observations.n - edf, 1)
        squares = np.array([np.sum(observations.standardised(row) ** 2) for row in left])
        sigma = np.sqrt(np.maximum(squares / dof, 1.0))
        crowded &= chdtrc(dof, squares) > 0.001
    needed = missed(smooth, x, observations, left, sigma)[1]
    # Doublings, so that series share their sizes.
    doublings = np.where(crowded, 1, np.ceil(np.log2(np.clip(needed / k, 2, 32))))
    sizes = np.minimum(k * 2**doublings, most).astype(np.intp)
    return np.where(noisy & (crowded | (needed > 0)), sizes, 0)


def missed(
    smooth: Smooth, x: Covariate, observations: Observations, errors: Floats, sigma: Floats
) -> tuple[Ints, Floats]:
    """For each row of residuals, give the half-cycles of any wave left, and the k that it needs."""
    frame, k, period = observations.frame, functions_of(smooth), smooth.basis.period
    multiplier = None if smooth.multiplier is None else frame.numbers(smooth.multiplier)
    left = Residuals.of(observations, errors, sigma, multiplier)
    curves = [(x, left)]
    if smooth.factors:
        curves = [(_among(x, rows), left[rows]) for rows in _rows_of(cells(smooth.factors, frame))]
    turns, needed = np.zeros(len(errors), dtype=np.intp), np.zeros(len(errors))
    for own, part in curves:
        reached = k * _resolution(smooth, x, own)
        found = part.half_cycles(own, period, int(reached / 3), len(curves))
        turns, needed = np.maximum(turns, found), np.maximum(needed, PER_TURN * found * k / reached)
    return turns, needed


def missed_by_groups(term: Random, estimate: Estimate) -> int:
    """Give the k that the waves left in the largest groups' residuals need, or 0."""
    rows, codes = estimate.observations, estimate.observations.frame.codes[term.grouping.name]
    counts = np.bincount(codes)
    largest = np.argsort(-counts, kind="stable")[:20]
    largest = largest[counts[largest] >= 3 * term.cell_size]
    if not term.is_curve or term.x is None or not len(largest):
        return 0
    if estimate.sigma**2 * rows.n < NOISELESS * rows.floor:
        return 0
    x = Covariate(str(term.x), rows.frame.numbers(term.x), Numbers())
    errors = Residuals.of(rows, residuals(estimate)[None], np.array([estimate.sigma]), None)
    members = [np.flatnonzero(codes == group) for group in largest]
    turns = [
        errors[own].half_cycles(_among(x, own), None, term.cell_size // 3, len(members))[0]
        for own in members
    ]
    return int(PER_TURN * np.median([each for each in turns if each] or [0]))


def _resolution(smooth: Smooth, x: Covariate, own: Covariate) -> float:
    """The share of its functions that a curve has, at the spacing where its own x are densest."""
    if smooth.basis.period is not None:
        return 1.0
    k, ends = functions_of(smooth), np.searchsorted(x.distinct, own.distinct[[0, -1]])
    if named(getattr(smooth.options, "knots", None), "quantile", "curvature"):
        return float(ends[1] - ends[0] + 1) / len(x.distinct)
    fullest = np.histogram(own.distinct, k, (x.distinct[0], x.distinct[-1]))[0].max()
    beyond_chance = max(fullest - 3 * np.sqrt(fullest), 1.0)
    return float(
        min(len(own.distinct) / (k * beyond_chance), np.ptp(own.distinct) / np.ptp(x.distinct))
    )


def _rows_of(codes: Ints) -> list[Ints]:
    return list(pd.Series(codes).groupby(codes).indices.values())


def _among(x: Covariate, rows: Ints) -> Covariate:
    return replace(x, values=x.values[rows])
