"""Fit a family by penalised iteratively reweighted least squares, wherever the rows are.

Each round turns the readings into working rows, and fits those on the Gaussian solvers, smoothing
and all. What is left is a Gaussian fit of η, which everything above treats like any other.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.natural import States
from bayesmooth.inference.estimate import criterion_of, errors_of
from bayesmooth.inference.noise.sites import Pilot, Sites, first_sites
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.observations import Observations, sums_of_squares
from bayesmooth.inference.solution import Solution
from bayesmooth.inference.solve import reposed, responding, solve, sought_in, with_scale
from bayesmooth.inputs.errors import InputError
from bayesmooth.likelihoods.family import Family
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.progress import advance
from bayesmooth.numerics.search import by_differences, newton

ROUNDS = 100  # after which the fit is reported as not converged
TOLERANCE = 0.05  # on the length of a step, in posterior standard deviations
FORESEEN = 0.1  # the share of it within which the next step must be due, if that is not to be taken
# A step so short ends the search, once so many rounds have not shortened it.
NEAR, PATIENCE = 1.0, 5
CONVERGED = 0.5  # the longest last step of a fit that is reported as converged
LONGEST = 4.0  # step in η, beyond which the expansion of the likelihood says little
WATCHED = 5_000  # rows, on which the steps are measured
PLENTY = 300  # readings' information for each degree of freedom, past which η is as good as known
MADE_UP = 2.0  # readings in all, as in Laplace's rule; they hold rows that have no leverage left
RUNNING = 0.5  # a last step in η that shows it to be running away, as it does by about 1 a round
ADRIFT = 3.0  # a standard error of η that shows the likelihood to be flat on one side


class Round(NamedTuple):
    """What one round leaves."""

    solution: Solution
    pilot: Pilot
    family: Family


def fit_family(
    model: Model, noise: Noise, xs: Sequence[Covariate], start: Solution | None, shapes: str
) -> tuple[Solution, Noise]:
    """Fit from ``start``, a fit of the same terms on any bases. ``shapes`` is as for ``solve``."""
    given, family, firth = noise.observations, noise.family, noise.firth
    assert family is not None
    if (select := criterion_of(model)) not in (None, "reml"):
        raise InputError(f"select={select!r} is for normal noise: leave it out, to use REML.")
    unit = _unit(family, given)
    scale, fresh = 1.0 if start is None else family.scale, start is None
    if start is None:
        start, family, scale, firth = _started(model, noise, xs, shapes, unit)
        model = start.estimate.model
    watched = given.frame[:: given.frame.n // WATCHED + 1]
    solution, pilot, pace, last = start, _pilot(start, firth), 1.0, np.inf
    if coarse := fresh and not (model.random or firth):  # the first step is too long for fine terms
        pilot = replace(pilot, covariance=None)
    closest, stalled = (np.inf, Round(solution, pilot, family)), 0
    # A scale or skew that is itself a rough estimate does not call for an exact mode.
    tolerance = TOLERANCE * (4 if family.curves else 1)
    # Long runs would loosen η as separation does, so the independent fit has already judged that.
    may_part = not (family.curves or given.series)
    for turn in range(ROUNDS):
        advance()
        sites = Sites(family, given.once(pilot.moments), unit, firth * MADE_UP / given.n)
        before, family = family, _dispersed(sites, given)
        model, scale = with_scale(model, family.scale / scale), family.scale
        sought = sought_in(0 if given.series else turn, shapes)  # ρ follows the weights closely
        sites = replace(sites, family=family)
        smoothing, steering = _working(model, sites, given, exact=pilot.covariance is not None)
        # The first step is not worth a search for λ, if the start's is on the same scale.
        earlier = solution.estimate.observations
        brief = coarse and not turn and earlier.known and smoothing.known and earlier.n == given.n
        solution = (
            solution.held(smoothing) if brief else solve(model, smoothing, xs, solution, sought)
        )
        solution = solution if steering is None else responding(solution, steering)
        model = solution.estimate.model
        given = given.correlated_as(solution.estimate.observations)
        firth = firth or (may_part and _is_adrift(solution, unit))
        found = _pilot(solution, firth)
        latest = Round(solution, found, family)
        change = found.beyond(pilot, watched)
        weights = solution.estimate.observations.precision[:: given.frame.n // WATCHED + 1]
        moved = np.sqrt(given.n * np.mean(weights * change**2))
        moved += np.sum(np.abs(np.subtract(family.free, before.free)) / family.errors) / 3
        # Newton's steps shrink at least as fast as they last did, so the next can be foreseen.
        rate = min(moved / last if last < np.inf else np.inf, _contraction(model, sites, given))
        foreseen = moved < CONVERGED and moved * rate < FORESEEN * tolerance
        settled = moved < tolerance or foreseen
        # With groups, the sites overstate a lost row's weight, which can hide its drift.
        # But a step that is long in η and short in standard errors still shows it.
        ending = settled or (stalled >= PATIENCE and moved < NEAR)
        if model.random and may_part and not firth and ending:
            firth = bool(np.abs(change).max() > RUNNING * unit)
        stalled = 0 if moved < 0.9 * closest[0] else stalled + 1
        if firth != bool(sites.made_up):  # no fit without the prior may be fallen back on
            closest, stalled, pace, last = (np.inf, latest), 0, 1.0, np.inf
        elif settled and (turn or not fresh):
            break
        elif moved < closest[0] and not brief:
            closest = moved, latest
        if turn == ROUNDS - 1 or (stalled > PATIENCE and closest[0] < NEAR):
            moved, (solution, found, family) = closest
            sites, scale = replace(sites, family=family), family.scale
            break
        pace, last = max(pace / 2, 0.2) if moved > last else min(1.3 * pace, 1.0), moved
        share = min(pace, LONGEST * unit / (np.abs(change).max() + 1e-300))
        if share < 1 and found.coefficients.shape == pilot.coefficients.shape:
            coefficients = pilot.coefficients + share * (found.coefficients - pilot.coefficients)
            found = replace(found, coefficients=coefficients)
        pilot = found
    noise = replace(noise, observations=given.correlated_as(solution.estimate.observations))
    if (series := noise.observations.series) is not None:
        errors = np.multiply(family.errors, series.redundancy(noise.observations.rho) ** 0.5)
        family = replace(family, errors=tuple(errors.tolist()))
    elif family.link != family.canonical and not model.random:
        sites = replace(sites, moments=given.once(found.moments))
        if family.by_moments:
            squares, skew = given.total(sites.pearson)[0]
            ratio = squares / max(given.n - solution.estimate.edf, 1) / max(1 + skew / given.n, 0.1)
            family = family.widened(max(ratio, 1e-3))
        rows = given.mapped(replace(sites, family=family).fisher)
        solution = reposed(solution, rows, family.scale / scale)
    return solution, replace(noise, family=family, firth=firth, converged=bool(moved < CONVERGED))


def _contraction(model: Model, sites: Sites, given: Observations) -> float:
    """Give about the ratio of the next step to this one, where theory tells it.

    Under a canonical link with no dispersion, a round is Newton's step but for the terms of
    Laplace's approximation, which are of the order of the variance of η.
    """
    family = sites.family
    plain = not (family.free or family.curves or model.random or given.series or sites.made_up)
    if not (plain and family.link == family.canonical):
        return np.inf
    moments = sites.moments(given)
    return float(moments[1].mean()) if len(moments) > 1 else np.inf


def sites_at(solution: Solution, noise: Noise) -> Sites:
    """Expand the likelihood about a fit."""
    given, family = noise.observations, noise.family
    assert family is not None
    moments = given.once(_pilot(solution, noise.firth).moments)
    return Sites(family, moments, _unit(family, given), noise.firth * MADE_UP / given.n)


def _unit(family: Family, rows: Observations) -> float:
    """The size of a large change in η."""
    return rows.spread / rows.unit if family.link == "identity" else 1.0


def misfit(solution: Solution, noise: Noise) -> float:
    """−2 log likelihood of the readings at a fit."""
    estimate, family = solution.estimate, noise.family
    assert family is not None
    sites = Sites(family, Pilot(estimate.model, estimate.coefficients).moments, 1.0)
    return float(noise.observations.total(partial(sites.misfits, [family]))[0][0])


def evidence_beyond_working(solution: Solution, noise: Noise) -> float:
    """What turns the working rows' −2 log evidence into Laplace's, for the readings.

    The family says nothing of correlation, so whatever the working rows gain by it is kept.
    """
    rows = solution.estimate.observations
    independent = rows if rows.series is None else replace(rows, series=None)
    return misfit(solution, noise) - normal_misfit(solution, independent)


def normal_misfit(solution: Solution, rows: Observations) -> float:
    """−2 log likelihood of working rows at a fit, with any σ at its best."""
    ((squares,),) = rows.total(partial(sums_of_squares, errors_of(solution.estimate)))
    squares = squares if rows.known else rows.n * (1 + np.log(squares / rows.n + 1e-300))
    return float(squares + rows.logdet + rows.n * np.log(2 * np.pi))


def _started(
    model: Model, noise: Noise, xs: Sequence[Covariate], shapes: str, unit: float
) -> tuple[Solution, Family, float, bool]:
    """Give a rough fit, a family to suit, the φ that divides any stated λ, and any separation."""
    given, family = noise.observations, noise.family
    assert family is not None
    chain = model.smooths and isinstance(model.smooths[0].functions, States)

    def fitted(rows: Observations) -> tuple[Solution, Family, float, bool]:
        rough, found = fit_family(model, replace(noise, observations=rows), xs, None, shapes)
        assert found.family is not None
        return rough, found.family, found.family.scale, found.firth and rows.n == given.n

    if given.series is not None:  # weights that followed each y would pass for correlation
        return fitted(replace(given, series=None))
    if given.is_whole and given.n > 20 * WATCHED and not model.random and not chain:
        with suppress(InputError):  # these rows alone may leave an unpenalised curve undetermined
            return fitted(given.take(slice(None, None, given.n // (4 * WATCHED))))
    rough = solve(model, first_sites(family, given, unit), xs, None, shapes)
    return rough, family.widened(rough.estimate.sigma**2), 1.0, noise.firth


def _working(
    model: Model, sites: Sites, given: Observations, *, exact: bool
) -> tuple[Observations, Observations | None]:
    """Give the rows that choose the smoothing, and any others, of the same weights, that give η.

    With groups η is its posterior mean, and else its mode. Correlated readings have no joint
    likelihood, so η solves the estimating equations of Liang and Zeger (1986), whose weights must
    not depend on y.
    """
    if given.series is not None:
        return given.mapped(sites.fisher), None
    if sites.family.curves or not exact:
        return given.mapped(sites.newton), None
    if model.random:
        return given.mapped(sites.matched), None
    return given.mapped(sites.laplace), given.mapped(sites.newton)


def _pilot(solution: Solution, firth: bool) -> Pilot:
    estimate, rows = solution.estimate, solution.estimate.observations
    known = rows.n * min(rows.unit**2, 1.0) > PLENTY * estimate.edf
    covariance = None if known and not firth and not estimate.model.random else solution.covariance
    return Pilot(estimate.model, estimate.coefficients, covariance, estimate.sigma**2)


def _is_adrift(solution: Solution, unit: float) -> bool:
    """Whether some η has run so far out that nothing holds it, as it does under separation.

    Its normal band would then reach back past the bulk of the readings, which they contradict.
    """
    model, rows = solution.estimate.model, solution.estimate.observations
    # No η is less certain than its own reading leaves it. Among many rows, only those that have
    # lost their weight can be adrift.
    least = rows.unit**2 / 100 if rows.frame.n > WATCHED else np.inf
    if rows.precision.min() > min(least, (ADRIFT * unit) ** -2):
        return False
    order = np.argpartition(rows.precision, count := min(200, rows.frame.n - 1))[: count + 1]
    frame = rows.frame if len(order) == rows.frame.n else rows.frame[order]  # whose design is kept
    design = model.rows(frame, only={t.name for t in (*model.parametric, *model.smooths)})
    sd = np.sqrt(solution.covariance.variance(design))
    centre = np.average(rows.y, weights=rows.precision)
    distance = np.abs(design @ solution.estimate.coefficients - centre)
    return bool(np.any((sd > ADRIFT * unit) & (3 * sd > distance)))


def _dispersed(sites: Sites, given: Observations) -> Family:
    """Estimate the dispersions, with η and its variance held, by differences of the criterion."""
    family = sites.family
    if not (count := len(family.free)) or family.curves:  # those have a loop of their own
        return family

    def misfits(points: Floats) -> Floats:
        trials = [replace(family, free=tuple(each)) for each in points]
        return given.total(partial(sites.misfits, trials))[0]

    differenced, curvature = by_differences(misfits, count, 0.01), np.eye(count)

    def objective(point: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        value, derivatives = differenced(point)
        curvature[:] = derivatives()[1]
        return value, derivatives

    low, high = np.transpose([each.bounds for each in family.dispersions])
    free = newton(objective, np.array(family.free), low, high, tolerance=1e-4)[0]
    values, vectors = np.linalg.eigh(curvature / 2)
    errors = np.sqrt(vectors**2 @ (1 / values.clip(0.05)))
    return replace(family, free=tuple(free.tolist()), errors=tuple(errors.tolist()))
