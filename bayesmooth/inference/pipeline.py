"""Fit a penalised model: settle the bases, then the smoothing."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.knots import by_curvature, named
from bayesmooth.bases.natural import States
from bayesmooth.inference import sizing
from bayesmooth.inference.adaptive import estimate_profile
from bayesmooth.inference.automatic import evidence
from bayesmooth.inference.estimate import criterion_of, errors_of
from bayesmooth.inference.noise.reweighting import fit_noise
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.resize import resize
from bayesmooth.inference.solution import Solution
from bayesmooth.inference.solve import solve
from bayesmooth.model.model import Model
from bayesmooth.model.term import Smooth
from bayesmooth.numerics.arrays import Ints


def fit_model(model: Model, noise: Noise, xs: Sequence[Covariate]) -> tuple[Solution, Noise]:
    """Fit a model whose bases are at their starting sizes; ``xs`` holds each smooth's x."""
    select = criterion_of(model)
    if model.smooths and isinstance(model.smooths[0].functions, States):
        return fit_noise(model, noise, xs)
    solution, noise = _settle(model, noise, xs)
    if any(smooth.options.is_adaptive for smooth in solution.estimate.model.smooths):
        solution, noise = _adapted(solution, noise, xs)
    if select in ("gcv", "cv"):
        solution = solution.dense().validated(select)
    return solution, noise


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
    solution, noise = _grown(fit_noise(model, noise, xs), xs)
    for term, smooth in bending.items():
        solution, noise = fit_noise(
            _with_curvature_knots(solution, term, smooth, xs[term]), noise, xs
        )
    return solution, noise


def _grown(first: tuple[Solution, Noise], xs: Sequence[Covariate]) -> tuple[Solution, Noise]:
    """Enlarge each automatic basis that looks too small."""
    latest = [(first[0], errors_of(first[0].estimate))]

    def wanted(fitted: tuple[Solution, Noise], term: int) -> Ints:
        estimate = fitted[0].estimate
        if latest[0][0] is not fitted[0]:  # one fit's residuals serve all its terms
            latest[0] = fitted[0], errors_of(estimate)
        model, rows = estimate.model, estimate.observations
        edf, sigma = np.array([[estimate.smooth_df(term)], [estimate.sigma]])
        return sizing.wanted_sizes(
            model, term, xs[term], rows, edf, latest[0][1], sigma, rows.floor
        )

    def refit(fitted: tuple[Solution, Noise], term: int, k: int) -> tuple[Solution, Noise]:
        solution, noise = fitted
        return fit_noise(solution.estimate.model.resized(term, xs[term], k), noise, xs, solution)

    return resize(first, range(len(xs)), wanted, refit, lambda fitted: evidence(*fitted))[0]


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
        fit = solution.dense().gaussian
        for term in terms:
            curves = [j for j, penalty in enumerate(model.penalties) if penalty.term == term]
            model = model.with_smooth(
                term, profiles=tuple(estimate_profile(fit, j) for j in curves)
            )
        solution, noise = fit_noise(model, noise, xs, solution)
    return solution, noise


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
