"""Alternate between a curve and its noise."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.inference.estimate import residuals
from bayesmooth.inference.noise.correlation import RhoSearch
from bayesmooth.inference.noise.curve import NoiseCurve
from bayesmooth.inference.noise.heavy import Tails, tied_spread
from bayesmooth.inference.noise.model import Noise
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.solution import Solution, leverages
from bayesmooth.inference.solve import solve
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats, quartile_range
from bayesmooth.numerics.progress import advance

ITERATIONS = 80
TOLERANCE = 1e-4  # of the noise, on the change in the curve


def fit_noise(
    model: Model, noise: Noise, xs: Sequence[Covariate], start: Solution | None = None
) -> tuple[Solution, Noise]:
    """Alternate between the curve and its noise, from where ``noise`` stands, until both settle.

    Heavy tails take reweighted least-squares steps, which always descend. The smoothing is chosen
    on Huber's pseudo-data, whose variance is that of the robust estimate, so its bands hold too.
    """
    given = noise.observations
    working = replace(given, weights=noise.precision) if noise.curve else given
    if not noise.is_plain:
        model = model.centred(given.frame, given.precision)
    if noise.tails is not None and (reach := 10 * quartile_range(given.y)):
        # The first fit is Gaussian, and one wild value could bend it past return.
        working = replace(working, y=given.y.clip(*np.median(given.y) + reach * np.array([-1, 1])))
    solution, noise = _solve(model, working, xs, noise, start, afresh=True)
    if not noise.reweights:
        return solution, noise
    errors = given.y - model.evaluate(given.frame, solution.estimate.coefficients)
    # A group's variance is bounded in units of the noise, so that cannot be let vanish.
    spread = tied_spread(given.y) / 5 + (1e-5 * quartile_range(given.y) if model.random else 0.0)
    least = max(np.sqrt(given.floor / given.n), spread * np.sqrt(given.precision.mean()))
    information = 1.0  # in a row of the pseudo-data
    for _ in range(ITERATIONS):
        advance()
        estimate, before = solution.estimate, noise.precision
        if noise.tails is not None:
            freedom = estimate.edf / given.n
            doubt = estimate.sigma * np.sqrt(freedom / information)
            tails = noise.tails.estimated(
                errors * np.sqrt(before), freedom, doubt, known=given.known, least=least
            )
            noise = replace(noise, tails=tails)
        if noise.curve is not None:
            noise = replace(
                noise, curve=_next_curve(noise.curve, noise.tails, solution, errors, before)
            )
        working = replace(noise.observations, weights=noise.precision)
        weights, settled = working.precision, errors
        if noise.tails is not None:
            robust, information = noise.tails.weights(errors * np.sqrt(weights), freedom)
            pseudo = given.y - errors + robust * errors / information
            working = replace(working, y=pseudo, weights=weights * information, known=False)
            solution = solve(model, working, xs, solution)
            weights = weights * robust
            held = solution.held(replace(working, y=given.y, weights=weights))
            errors = given.y - model.evaluate(given.frame, held.estimate.coefficients)
        else:
            solution, noise = _solve(model, working, xs, noise, solution, afresh=False)
            errors = residuals(solution.estimate)
        noise = replace(noise, weights=weights)
        moved = (
            np.sqrt(np.mean((errors - settled) ** 2 * noise.precision)) / solution.estimate.sigma
        )
        if max(moved, np.abs(np.log(noise.precision / before)).max() / 30) < TOLERANCE:
            return solution, noise
    return solution, replace(noise, converged=bool(moved < 100 * TOLERANCE))


def _next_curve(
    curve: NoiseCurve, tails: Tails | None, solution: Solution, errors: Floats, precision: Floats
) -> NoiseCurve:
    estimate = solution.estimate
    observations = replace(estimate.observations, weights=precision)
    kept = np.clip(1 - leverages(solution), 0.02, 1.0)
    standard = observations.standardised(errors) / np.sqrt(kept)
    if curve.solution is None:
        return curve.started(standard, kept)
    pull = (standard / estimate.sigma) ** 2 - 1 if tails is None else tails.pull(standard)
    return curve.stepped(pull, kept)


def _solve(
    model: Model,
    working: Observations,
    xs: Sequence[Covariate],
    noise: Noise,
    start: Solution | None,
    *,
    afresh: bool,
) -> tuple[Solution, Noise]:
    """Fit with the weights held, choosing any ρ by REML: ``afresh``, or near where it stands."""
    if working.series is None:
        return solve(model, working, xs, start), noise
    solution = RhoSearch(model, working, xs, start).best(afresh=afresh)
    rows = replace(noise.observations, rho=solution.estimate.observations.rho)
    return solution, replace(noise, observations=rows)
