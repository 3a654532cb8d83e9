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
from bayesmooth.inference.adaptive import estimate_profile
from bayesmooth.inference.automatic import evidence
from bayesmooth.inference.dense import DenseSolution, fit_dense
from bayesmooth.inference.estimate import criterion_of
from bayesmooth.inference.noise.correlation import RhoSearch
from bayesmooth.inference.noise.fitting import fit_noise
from bayesmooth.inference.noise.model import Noise
from bayesmooth.inference.search import scan
from bayesmooth.inference.solution import Solution
from bayesmooth.inference.solve import solve
from bayesmooth.inputs.errors import InputError
from bayesmooth.model.model import Model
from bayesmooth.model.term import Smooth
from bayesmooth.numerics.arrays import Floats


def fit_model(model: Model, noise: Noise, xs: Sequence[Covariate]) -> tuple[Solution, Noise]:
    """Fit a model whose bases are at their starting sizes; ``xs`` holds each smooth's x."""
    select = criterion_of(model)
    if model.smooths and isinstance(model.smooths[0].functions, States):
        return fit_noise(model, noise, xs)
    solution, noise = _settle(model, noise, xs)
    if any(smooth.options.is_adaptive for smooth in solution.estimate.model.smooths):
        solution, noise = _adapted(solution, noise, xs)
    if select in ("gcv", "cv"):
        solution = solution.dense(exact=True).validated(select)
    return solution, noise


def allowing_for_rho(solution: Solution, noise: Noise) -> tuple[Solution, Noise]:
    """Finish the fit that is kept: give any ρ its interval, and let the bands allow for it."""
    if noise.observations.series is None:
        return solution, noise
    search = RhoSearch(solution.estimate.model, solution.estimate.observations, (), solution)
    solution, interval = search.posterior(solution)
    return solution, replace(noise, rho_interval=interval)


def _settle(model: Model, noise: Noise, xs: Sequence[Covariate]) -> tuple[Solution, Noise]:
    """Fit by REML, choosing the size of each basis and any knots that depend on y."""
    bending = {
        term: smooth
        for term, smooth in enumerate(model.smooths)
        if named(getattr(smooth.options, "knots", None), "curvature")
    }
    for term, smooth in bending.items():  # the pilot takes every default
        options = type(smooth.options)()
        basis = options.build(xs[term], min(options.usual, options.largest(xs[term]) or 0))
        model = model.with_smooth(term, options=options, basis=basis)
    solution, noise = _grown(*_fit_sized(model, noise, xs), xs)
    for term, smooth in bending.items():
        solution, noise = _fit_sized(
            _with_curvature_knots(solution, term, smooth, xs[term]), noise, xs
        )
    return solution, noise


def _fit_sized(
    model: Model, noise: Noise, xs: Sequence[Covariate], start: Solution | None = None
) -> tuple[Solution, Noise]:
    """Fit with each basis at its present size."""
    solution, noise = fit_noise(model, noise, xs, start)
    free = [
        term
        for term, smooth in enumerate(model.smooths)
        if isinstance(smooth.options, GaussianProcess) and smooth.options.lengthscale is None
    ]
    for term in free * min(len(free), 2):
        top = _with_lengthscale(solution.dense(exact=True), term, xs[term])
        refit = model.random or not noise.is_plain
        solution, noise = fit_noise(top.model, noise, xs, solution) if refit else (top, noise)
    return solution, noise


def _grown(solution: Solution, noise: Noise, xs: Sequence[Covariate]) -> tuple[Solution, Noise]:
    """Enlarge each automatic basis that looks too small, for as long as the evidence rises."""
    growing, errors = list(range(len(xs))), sizing.errors_of(solution.estimate)
    while growing:
        term, estimate = growing.pop(0), solution.estimate
        model, rows, x = estimate.model, estimate.observations, xs[term]
        edf, sigma = np.array([[estimate.smooth_df(term)], [estimate.sigma]])
        (wanted,) = sizing.wanted_sizes(model, term, x, rows, edf, errors, sigma, rows.floor)
        if not wanted:
            continue
        larger = model.resized(term, x, int(wanted))
        try:
            trial = _fit_sized(larger, noise, xs, solution)
        except InputError:  # past a limit of size; check() then says that the basis is too small
            continue
        gain = estimate.score - trial[0].estimate.score
        if not noise.is_plain:
            gain = evidence(solution, noise) - evidence(*trial)
        if gain > sizing.NOTICEABLE:
            (solution, noise), errors = trial, sizing.errors_of(trial[0].estimate)
        if gain > sizing.WORTHWHILE:
            growing.append(term)
    return solution, noise


def _adapted(solution: Solution, noise: Noise, xs: Sequence[Covariate]) -> tuple[Solution, Noise]:
    """Let λ vary along the adaptive curves, on more knots, since their rough parts can use them."""
    model = solution.estimate.model
    terms = [term for term, smooth in enumerate(model.smooths) if smooth.options.is_adaptive]
    for term in terms:
        smooth, k = model.smooths[term], sizing.functions_of(model.smooths[term])
        wanted = min(2 * k, sizing.largest(model, term, xs[term]), 200)
        if wanted > k and "knots" not in smooth.basis.settings:
            model = model.resized(term, xs[term], wanted)
    solution = solve(model, solution.estimate.observations, xs, solution)
    for _ in range(1 if noise.is_plain and len(model.penalties) == 1 and not model.random else 2):
        dense = solution.dense(exact=True)
        for term in terms:
            curves = [j for j, penalty in enumerate(model.penalties) if penalty.term == term]
            model = model.with_smooth(
                term, profiles=tuple(estimate_profile(dense, j) for j in curves)
            )
        solution, noise = fit_noise(model, noise, xs, solution)
    return solution, noise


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
    alternatives = [at(node) for node in nodes]
    excess = np.array([alternative.estimate.score for alternative in alternatives])
    weights = np.exp((excess.min() - excess) / 2)
    pairs = zip(weights / weights.sum(), alternatives, strict=True)
    return at(best).averaged_over(
        tuple((p, alternative.model, solution.observations.rho) for p, alternative in pairs)
    )


def _with_curvature_knots(pilot: Solution, term: int, wanted: Smooth, x: Covariate) -> Model:
    """Give a smooth its own options back, with knots where the pilot fit bends."""
    estimate, smooth = pilot.estimate, pilot.estimate.model.smooths[term]
    own = [penalty.columns for penalty in pilot.estimate.model.penalties if penalty.term == term]
    curves = np.column_stack([estimate.coefficients[columns] for columns in own])
    sized = (
        wanted
        if wanted.options.largest(x) is None
        else max(wanted, smooth, key=sizing.functions_of)
    )
    count = sizing.functions_of(sized) + 2 - wanted.options.smallest
    breaks = by_curvature(x, lambda at: smooth.functions.rows(at) @ curves, count, estimate.sigma)
    knots = x.axis.decode(breaks).tolist()
    basis = wanted.options.changed(knots=knots, k=None).build(x, 0)
    basis = replace(basis, settings=basis.settings | {"knots": knots})
    return pilot.estimate.model.with_smooth(term, options=wanted.options, basis=basis)
