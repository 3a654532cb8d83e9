"""Alternate between a curve and its noise, by passes over the rows wherever those are."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.inference.estimate import errors_of
from bayesmooth.inference.noise.curve import NoiseCurve
from bayesmooth.inference.noise.irls import fit_family
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.observations import Observations, Rowwise
from bayesmooth.inference.solution import Solution, leverages
from bayesmooth.inference.solve import solve, sought_in
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats, quartile_range, tied_spread
from bayesmooth.numerics.progress import advance

ITERATIONS = 80  # after which the fit is reported as not converged
STEPS, LONG = 8, 0.5  # of Fisher scoring in one round, at most; and a long one, in log variance
# On the change in the curve: a share of the noise or, if that is more, of its own standard error.
TOLERANCE, OF_ERROR = 1e-4, 3e-3


def fit_noise(
    model: Model,
    noise: Noise,
    xs: Sequence[Covariate],
    start: Solution | None = None,
    shapes: str = "afresh",
    rounds: int = ITERATIONS,
) -> tuple[Solution, Noise]:
    """Alternate between the curve and its noise, from where ``noise`` stands, until both settle.

    Heavy tails take reweighted least-squares steps, which always descend. The smoothing is chosen
    on Huber's pseudo-data, whose variance is that of the robust estimate, so its bands hold too.
    ``shapes`` is as for ``solve``.
    """
    given, heavy = noise.observations, noise.likelihood.is_heavy
    working = given.mapped(noise.weighted) if noise.curve else given
    if not noise.is_plain:
        model = model.centred(given.total(partial(_column_sums, model)))
    if noise.family is not None:
        return fit_family(model, noise, xs, start, shapes)
    if heavy and (reach := 10 * quartile_range(given.y)):
        # The first fit is Gaussian, and one wild value could bend it past return.
        low, high = np.median(given.y) + np.array([-reach, reach])
        working = working.mapped(lambda rows: replace(rows, y=rows.y.clip(low, high)))
    solution = solve(model, working, xs, start, shapes)
    noise = _with_rho(noise, solution)
    if not noise.reweights:
        return solution, noise
    # A group's variance is bounded in units of the noise, so that cannot be let vanish.
    spread = tied_spread(given.y) / 5 + (1e-5 * quartile_range(given.y) if model.random else 0.0)
    least = max(np.sqrt(given.floor / given.n), spread * given.unit)
    errors, information = errors_of(solution.estimate, given), 1.0  # in a row of the pseudo-data
    for turn in range(rounds):
        advance()
        estimate, before, settled = solution.estimate, noise.precision, errors(given)
        sought = sought_in(turn, shapes)
        freedom, likelihood = estimate.edf / given.n, noise.likelihood
        if heavy:
            doubt, sizes = estimate.sigma * np.sqrt(freedom / information), noise.sizes(errors)
            likelihood = likelihood.estimated(sizes, freedom, doubt, known=given.known, least=least)
        noise = replace(noise, likelihood=likelihood)
        if noise.curve is not None:
            noise = replace(noise, curve=next_curve(noise, solution, errors, information))
        if heavy:
            sizes = sizes if noise.curve is None else noise.sizes(errors)
            information = likelihood.information(sizes, min(freedom, 0.95))
            pseudo = given.mapped(partial(_robust, noise, errors, information))
            solution = solve(estimate.model, pseudo, xs, solution, sought)
            robust = given.mapped(partial(_robust, noise, errors, None))
            errors = errors_of(solution.held(robust).estimate, given)
            noise = replace(noise, weights=robust.weights)
        else:
            working = noise.observations.mapped(noise.weighted)
            solution = solve(estimate.model, working, xs, solution, sought)
            errors, noise = errors_of(solution.estimate, given), _with_rho(noise, solution)
        change = (errors(given) - settled) / solution.estimate.sigma
        moved = np.sqrt(np.mean(change**2 * noise.precision))
        tolerance = max(TOLERANCE, OF_ERROR * np.sqrt(freedom))
        if max(moved, np.abs(np.log(noise.precision / before)).max() / 30) < tolerance:
            return solution, replace(noise, converged=True)
    return solution, replace(noise, converged=bool(moved < 100 * TOLERANCE))


def _with_rho(noise: Noise, solution: Solution) -> Noise:
    rows = noise.observations.correlated_as(solution.estimate.observations)
    return noise if rows is noise.observations else replace(noise, observations=rows)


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


def next_curve(noise: Noise, solution: Solution, errors: Rowwise, information: float) -> NoiseCurve:
    """Improve the noise's curve by Fisher scoring. The first step smooths the log squares.

    A long step overshoots, and rows that lost too much weight would lose their hold on the curve.
    So after one, further steps are taken before the curve is let move.
    """
    curve, estimate, likelihood = noise.curve, solution.estimate, noise.likelihood
    assert curve is not None
    model, covariance = estimate.model, solution.covariance
    # A row that the curve passes through says nothing of its noise. Robust leverages are rougher.
    least = 0.02 if likelihood.is_heavy else 1e-6
    if not likelihood.is_heavy:
        likelihood = replace(likelihood, scale=estimate.sigma)

    def standardised(rows: Observations) -> Floats:
        weighted = noise.weighted(rows)
        kept = np.clip(1 - information * leverages(model, covariance, weighted), least, 1.0)
        return np.array([weighted.standardised(errors(rows)) / np.sqrt(kept), kept])

    given, each = noise.observations, noise.observations.once(standardised)
    small = 0.0 if curve.solution else 0.02 * np.quantile(each(given)[0] ** 2, 0.25) + 1e-300

    def working(latest: NoiseCurve, rows: Observations) -> Observations:
        (standard, kept), frame = each(rows), curve.clipped(rows.frame)
        if latest.solution is None:
            return Observations(frame, np.log(standard**2 + small), kept)
        logs = held = curve.logs(rows.frame)
        if latest is not curve:
            logs = latest.logs(rows.frame) + latest.level
            standard = standard * np.exp((held - logs) / 2)
        return Observations(frame, logs + likelihood.pull(standard), kept)

    found = curve
    for _ in range(STEPS):
        before, found = found, found.fitted(given.mapped(partial(working, found)), given)
        change = found.logs(given.frame) - before.logs(given.frame)
        if curve.solution is None or np.abs(change).max() < LONG:
            break
    return found
