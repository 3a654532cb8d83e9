"""Fit a penalised model: settle the bases, then the smoothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.gp import GaussianProcess
from bayesmooth.bases.knots import by_curvature, named
from bayesmooth.bases.natural import States
from bayesmooth.inference import sizing
from bayesmooth.inference.dense import DenseSolution, fit_dense
from bayesmooth.inference.exact import fit_exact
from bayesmooth.inference.nested import fit_nested
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.search import scan
from bayesmooth.inference.solution import Solution, criterion_of
from bayesmooth.inputs import checks
from bayesmooth.numerics.arrays import Floats
from bayesmooth.terms.model import Model
from bayesmooth.terms.term import Smooth

MAX_AUTOMATIC_K = 1280
WORTHWHILE = 2.0  # the fall in the REML criterion that earns a basis another doubling


def fit_model(model: Model, observations: Observations, xs: Sequence[Covariate]) -> Solution:
    """Fit a model whose bases are at their starting sizes; ``xs`` holds each smooth's x."""
    select = criterion_of(model)
    if model.smooths and isinstance(model.smooths[0].functions, States):
        return fit_exact(model, observations, xs[0])
    bending = {
        term: smooth
        for term, smooth in enumerate(model.smooths)
        if named(getattr(smooth.options, "knots", None), "curvature")
    }
    for term, smooth in bending.items():  # the pilot takes every default
        options = type(smooth.options)()
        basis = options.build(xs[term], min(options.usual, options.largest(xs[term]) or 0))
        model = model.with_smooth(term, options=options, basis=basis)
    solution = _grown(_fit(model, observations, xs), xs)
    for term, smooth in bending.items():
        solution = _fit(_with_curvature_knots(solution, term, smooth, xs[term]), observations, xs)
    return solution.dense(exact=True).validated(select) if select in ("gcv", "cv") else solution


def _fit(model: Model, observations: Observations, xs: Sequence[Covariate]) -> Solution:
    """Fit with each basis at its present size."""
    solution = _solve(model, observations)
    free = [
        term
        for term, smooth in enumerate(model.smooths)
        if isinstance(smooth.options, GaussianProcess) and smooth.options.lengthscale is None
    ]
    for term in free * min(len(free), 2):
        top = _with_lengthscale(solution.dense(exact=True), term, xs[term])
        solution = _solve(top.model, observations) if model.random else top
    return solution


def _solve(model: Model, observations: Observations) -> Solution:
    if not model.random:
        return fit_dense(model, observations, observations.reduce(model))
    return fit_nested(model, observations)


def _grown(solution: Solution, xs: Sequence[Covariate]) -> Solution:
    """Enlarge each automatic basis that looks too small, for as long as the evidence rises."""
    residuals = None
    growing = [t for t, s in enumerate(solution.estimate.model.smooths) if s.options.lam != 0]
    while growing:
        term = growing.pop(0)
        estimate, x = solution.estimate, xs[term]
        model, observations, smooth = (
            estimate.model,
            estimate.observations,
            estimate.model.smooths[term],
        )
        k = sizing.functions_of(smooth)
        room = smooth.cell_size + (checks.MAX_COEFFICIENTS // 2 - model.size) // len(smooth.reach)
        largest = min(smooth.options.largest(x) or 0, MAX_AUTOMATIC_K, room)
        if k >= largest or estimate.sigma**2 * observations.n < 1e4 * observations.floor:
            continue
        wanted = 2 * k
        if not sizing.crowded(estimate, term):
            if residuals is None:
                residuals = observations.y - model.evaluate(
                    observations.frame, estimate.coefficients
                )
            frequency = sizing.missed(estimate, term, x, residuals)
            if not frequency:
                continue
            wanted = max(wanted, int(2.5 * frequency))
        larger = model.with_smooth(term, basis=smooth.options.build(x, min(wanted, largest)))
        trial = _fit(larger, observations, xs)
        gain = estimate.score - trial.estimate.score
        if gain > 0:
            solution, residuals = trial, None
        if gain > WORTHWHILE:
            growing.append(term)
    return solution


def _with_lengthscale(solution: DenseSolution, term: int, x: Covariate) -> DenseSolution:
    """Choose a Gaussian process's length scale by REML. The cross-products serve every one."""
    smooth = solution.model.smooths[term]
    k, span = sizing.functions_of(smooth), x.distinct[-1] - x.distinct[0]

    def at(log_scale: float) -> DenseSolution:
        options = smooth.options.changed(lengthscale=float(np.exp(log_scale)))
        model = solution.model.with_smooth(term, basis=options.build(x, k))
        return fit_dense(model, solution.observations, solution.reduced)

    def scores(points: Floats) -> Floats:
        return np.array([at(point).estimate.score for point in points])

    shortest = smooth.basis.settings["k"] / 1.5
    points = np.linspace(np.log(span / shortest), np.log(4 * span), 12)
    values = scores(points)
    best, lowest = scan(scores, points, values, refinements=1)
    # The posterior, under a flat prior on the logarithm, on a grid that resolves its peak.
    near = np.append(points[values < lowest + 8], best)
    step = (points[1] - points[0]) / 2
    nodes = np.linspace(max(near.min() - step, points[0]), min(near.max() + step, points[-1]), 7)
    rivals = [at(node) for node in nodes]
    excess = np.array([rival.estimate.score for rival in rivals])
    weights = np.exp((excess.min() - excess) / 2)
    pairs = zip(weights / weights.sum(), (rival.model for rival in rivals), strict=True)
    return replace(at(best), rivals=tuple(pairs))


def _with_curvature_knots(pilot: Solution, term: int, wanted: Smooth, x: Covariate) -> Model:
    """Give a smooth its own options back, with knots where the pilot fit bends."""
    estimate, smooth = pilot.estimate, pilot.estimate.model.smooths[term]
    own = [penalty.columns for penalty in pilot.estimate.model.penalties if penalty.term == term]
    curves = np.column_stack([estimate.coefficients[columns] for columns in own])
    count = sizing.functions_of(wanted) + 2 - wanted.options.smallest
    breaks = by_curvature(x, lambda at: smooth.functions.rows(at) @ curves, count, estimate.sigma)
    knots = x.axis.decode(breaks).tolist()
    basis = wanted.options.changed(knots=knots, k=None).build(x, 0)
    basis = replace(basis, settings=basis.settings | {"knots": knots})
    return pilot.estimate.model.with_smooth(term, options=wanted.options, basis=basis)
