"""Alternate between a curve and its noise, by passes over the rows wherever those are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.inference.estimate import errors_of
from bayesmooth.inference.noise.curve import NoiseCurve
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.observations import Observations, Rowwise
from bayesmooth.inference.solution import Solution, leverages
from bayesmooth.inference.solve import solve
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats, quartile_range, tied_spread
from bayesmooth.numerics.progress import advance

ITERATIONS = 80  # after which the fit is reported as not converged
TOLERANCE = 1e-4  # of the noise, on the change in the curve


def fit_noise(
    model: Model, noise: Noise, xs: Sequence[Covariate], start: Solution | None = None
) -> tuple[Solution, Noise]:
    """Alternate between the curve and its noise, from where ``noise`` stands, until both settle.

    Heavy tails take reweighted least-squares steps, which always descend. The smoothing is chosen
    on Huber's pseudo-data, whose variance is that of the robust estimate, so its bands hold too.
    """
    given, heavy = noise.observations, noise.likelihood.is_heavy
    working = given.mapped(noise.weighted) if noise.curve else given
    if not noise.is_plain:
        model = model.centred(given.total(partial(_column_sums, model)))
    if heavy and (reach := 10 * quartile_range(given.y)):
        # The first fit is Gaussian, and one wild value could bend it past return.
        low, high = np.median(given.y) + np.array([-reach, reach])
        working = working.mapped(lambda rows: replace(rows, y=rows.y.clip(low, high)))
    solution = solve(model, working, xs, start, "afresh")
    noise = _with_rho(noise, solution)
    if not noise.reweights:
        return solution, noise
    # A group's variance is bounded in units of the noise, so that cannot be let vanish.
    spread = tied_spread(given.y) / 5 + (1e-5 * quartile_range(given.y) if model.random else 0.0)
    least = max(np.sqrt(given.floor / given.n), spread * given.unit)
    errors, information = errors_of(solution.estimate, given), 1.0  # in a row of the pseudo-data
    for _ in range(ITERATIONS):
        advance()
        estimate, before, settled = solution.estimate, noise.precision, errors(given)
        freedom, likelihood = estimate.edf / given.n, noise.likelihood
        if heavy:
            doubt, sizes = estimate.sigma * np.sqrt(freedom / information), noise.sizes(errors)
            likelihood = likelihood.estimated(sizes, freedom, doubt, known=given.known, least=least)
        noise = replace(noise, likelihood=likelihood)
        if noise.curve is not None:
            noise = replace(noise, curve=_next_curve(noise, solution, errors, information))
        if heavy:
            sizes = sizes if noise.curve is None else noise.sizes(errors)
            information = likelihood.information(sizes, min(freedom, 0.95))
            pseudo = given.mapped(partial(_robust, noise, errors, information))
            solution = solve(estimate.model, pseudo, xs, solution, "near")
            robust = given.mapped(partial(_robust, noise, errors, None))
            errors = errors_of(solution.held(robust).estimate, given)
            noise = replace(noise, weights=robust.weights)
        else:
            working = noise.observations.mapped(noise.weighted)
            solution = solve(estimate.model, working, xs, solution, "near")
            errors, noise = errors_of(solution.estimate, given), _with_rho(noise, solution)
        change = (errors(given) - settled) / solution.estimate.sigma
        moved = np.sqrt(np.mean(change**2 * noise.precision))
        if max(moved, np.abs(np.log(noise.precision / before)).max() / 30) < TOLERANCE:
            return solution, noise
    return solution, replace(noise, converged=bool(moved < 100 * TOLERANCE))


def _with_rho(noise: Noise, solution: Solution) -> Noise:
    if (rho := solution.estimate.observations.rho) == noise.observations.rho:
        return noise
    return replace(noise, observations=replace(noise.observations, rho=rho))


def _column_sums(model: Model, rows: Observations) -> list[Floats]:
    return model.column_sums(rows.frame, rows.precision)


def _robust(
    noise: Noise, errors: Rowwise, information: float | None, rows: Observations
) -> Observations:
    """Give Huber's pseudo-data; or, with no ``information``, y with its robust weights."""
    residuals, precision = errors(rows), noise.weighted(rows).precision
    robust = noise.likelihood.weights(residuals * np.sqrt(precision))[0]
    if information is None:
        return replace(rows, weights=precision * robust)
    pseudo = rows.y - residuals + robust * residuals / information
    return replace(rows, y=pseudo, weights=precision * information, known=False)


def _next_curve(
    noise: Noise, solution: Solution, errors: Rowwise, information: float
) -> NoiseCurve:
    """Take a step of Fisher scoring. The first smooths the log squares, which resist outliers."""
    curve, estimate, likelihood = noise.curve, solution.estimate, noise.likelihood
    assert curve is not None
    model, covariance = estimate.model, solution.covariance
    if not likelihood.is_heavy:
        likelihood = replace(likelihood, scale=estimate.sigma)

    def standardised(rows: Observations) -> Floats:
        weighted = noise.weighted(rows)
        kept = np.clip(1 - information * leverages(model, covariance, weighted), 0.02, 1.0)
        return np.array([weighted.standardised(errors(rows)) / np.sqrt(kept), kept])

    given, each = noise.observations, noise.observations.once(standardised)
    small = 0.0 if curve.solution else 0.02 * np.quantile(each(given)[0] ** 2, 0.25) + 1e-300

    def working(rows: Observations) -> Observations:
        standard, kept = each(rows)
        if curve.solution is None:
            return Observations(curve.clipped(rows.frame), np.log(standard**2 + small), kept)
        response = curve.logs(rows.frame) + likelihood.pull(standard)
        return Observations(curve.clipped(rows.frame), response, kept)

    return curve.fitted(given.mapped(working), given)
