"""Fit a penalised model: settle the bases, then the smoothing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.knots import by_curvature, named
from bayesmooth.bases.natural import States
from bayesmooth.bases.surface import Covariates
from bayesmooth.inference import sizing, surface_sizing
from bayesmooth.inference.adaptive import estimate_profile
from bayesmooth.inference.estimate import criterion_of, errors_of
from bayesmooth.inference.noise.irls import evidence_beyond_working
from bayesmooth.inference.noise.reweighting import fit_noise
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.resize import resize
from bayesmooth.inference.solution import Solution
from bayesmooth.inference.solve import solve
from bayesmooth.model.model import Model
from bayesmooth.model.surface import Surface
from bayesmooth.model.term import Smooth
from bayesmooth.numerics.arrays import Ints

type Fitted = tuple[Solution, Noise]


def fit_model(
    model: Model, noise: Noise, xs: Sequence[Covariate], start: Solution | None = None
) -> Fitted:
    """Fit a model whose bases are at their starting sizes; ``xs`` holds each smooth's x."""
    criterion_of(model)  # which refuses criteria that disagree, before any work
    if model.smooths and isinstance(model.smooths[0].functions, States):
        return fit_noise(model, noise, xs, start)
    return validated(settled(with_knots(model, noise, xs, start), xs))


def validated(fitted: Fitted) -> Fitted:
    """Choose λ afresh, if the options ask for cross-validation."""
    select = criterion_of(fitted[0].estimate.model)
    return (fitted[0].dense().validated(select), fitted[1]) if select in ("gcv", "cv") else fitted


def evidence(solution: Solution, noise: Noise) -> float:
    """−2 log marginal likelihood, which compares bases, priors and correlations."""
    estimate, given = solution.estimate, noise.observations
    total = estimate.evidence
    if noise.family is not None:
        total += evidence_beyond_working(solution, noise)
    if noise.likelihood.is_heavy:
        # Swap the pseudo-data's Gaussian misfit for the real one; the Laplace terms stay.
        likelihood, sizes = noise.likelihood, noise.sizes(errors_of(estimate, given))
        density = likelihood.log_density(sizes.values / likelihood.scale, likelihood.nu)
        total += 2 * (given.n * np.log(likelihood.scale) - sizes.counts @ density)
        total += given.mapped(noise.weighted).logdet - estimate.observations.logdet
        total -= given.n - estimate.edf + given.n * np.log(2 * np.pi * estimate.sigma**2)
    if noise.curve is not None and noise.curve.solution is not None:
        total += (noise.curve.solution.estimate.edf - 1) * np.log(given.n)
    profiles = [penalty.profile for penalty in estimate.model.penalties]
    total += sum(profile.cost for profile in profiles if profile is not None)
    total -= sum(s.surplus for s in estimate.model.smooths if s.candidates is not None)
    return float(total)


def settled(
    first: Fitted, xs: Sequence[Covariate], most: int | None = None, shapes: str = "afresh"
) -> Fitted:
    """Grow the bases, to at ``most`` so many functions each, and fit any stated profiles."""
    solution, noise = _grown(first, xs, most, shapes)
    model = solution.estimate.model
    terms = [term for term, smooth in enumerate(model.smooths) if smooth.options.is_adaptive]
    return adapted(model, solution, noise, xs, terms) if terms else (solution, noise)


def with_knots(
    model: Model, noise: Noise, xs: Sequence[Covariate], start: Solution | None = None
) -> Fitted:
    """Fit by REML, placing any knots that depend on y."""
    bending = {
        term: smooth
        for term, smooth in enumerate(model.smooths)
        if named(getattr(smooth.options, "knots", None), "curvature")
    }
    for term, smooth in bending.items():  # the pilot takes every default
        options = type(smooth.options)()
        basis = options.build(xs[term], min(options.usual, options.largest(xs[term]) or 0))
        model = model.with_smooth(term, options=options, basis=basis)
    if not bending:
        return fit_noise(model, noise, xs, start)
    solution, noise = _grown(fit_noise(model, noise, xs, start), xs)
    for term, smooth in bending.items():
        model = _with_curvature_knots(solution, term, smooth, xs[term])
        solution, noise = fit_noise(model, noise, xs, start and solution)
    return solution, noise


def _grown(
    first: Fitted, xs: Sequence[Covariate], most: int | None = None, shapes: str = "afresh"
) -> Fitted:
    """Enlarge each automatic basis that looks too small."""
    latest = [(first[0], errors_of(first[0].estimate))]
    margins: dict[int, list[int]] = {}  # the sizes that make up what each surface last wanted

    def wanted(fitted: Fitted, term: int) -> Ints:
        estimate = fitted[0].estimate
        if isinstance(x := xs[term], Covariates):
            margins[term] = surface_sizing.wanted_sizes(fitted[0], term, x) or [0]
            return np.prod(margins[term], keepdims=True)
        if latest[0][0] is not fitted[0]:  # one fit's residuals serve all its terms
            latest[0] = fitted[0], errors_of(estimate)
        model, rows = estimate.model, estimate.observations
        edf, sigma = np.array([[estimate.smooth_df(term)], [estimate.sigma]])
        errors = latest[0][1]
        sizes = sizing.wanted_sizes(model, term, xs[term], rows, edf, errors, sigma, rows.floor)
        return sizes if most is None else sizes * (sizes <= most)

    def refit(fitted: Fitted, term: int, k: int) -> Fitted:
        solution, noise = fitted
        model, x = solution.estimate.model, xs[term]
        if isinstance(surface := model.smooths[term], Surface) and isinstance(x, Covariates):
            model = model.replacing(term, surface.resized(x, margins[term]))
        else:
            model = model.resized(term, x, k)
        return fit_noise(model, noise, xs, solution, shapes)

    return resize(first, range(len(xs)), wanted, refit, lambda fitted: evidence(*fitted))[0]


def adapted(
    model: Model, solution: Solution, noise: Noise, xs: Sequence[Covariate], terms: Sequence[int]
) -> Fitted:
    """Let λ vary along some curves, on more knots, since their rough parts can use them."""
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
            found = (estimate_profile(fit, j, with_noise=noise.varies) for j in curves)
            model = model.with_smooth(term, profiles=tuple(found))
        solution, noise = fit_noise(model, noise, xs, solution, "near")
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
