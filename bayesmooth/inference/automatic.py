"""The default model: a textbook spline, with whichever further parts the data ask for.

Score tests say which parts of the noise are worth fitting. The forms of each curve's prior are
weighed by their evidence, once the noise is settled.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.forms import Form
from bayesmooth.bases.spline import Spline
from bayesmooth.inference import (
    adaptive,
    correlation,
    described,
    level_noise,
    pipeline,
    residual_tests,
    sizing,
)
from bayesmooth.inference.basis_fit import LEFT
from bayesmooth.inference.constraints import constrained_mode, slope_profile
from bayesmooth.inference.form_search import FormSearch
from bayesmooth.inference.lattice import Lattice
from bayesmooth.inference.noise.curve import NoiseCurve
from bayesmooth.inference.noise.reweighting import ITERATIONS, fit_noise
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.pipeline import Fitted, evidence
from bayesmooth.inference.solution import Solution
from bayesmooth.inference.solve import solve
from bayesmooth.inputs.wording import p_value
from bayesmooth.likelihoods.student import Student
from bayesmooth.model.model import Model
from bayesmooth.model.surface import Surface
from bayesmooth.model.term import Smooth
from bayesmooth.numerics.arrays import Bools, Floats

CLEAR = 4.0  # what a free profile must gain in −2 log evidence: two standard errors
UNEVEN = 0.02  # the p-value at which the noise is let vary; its own penalty then guards it
ROUNDS = 6  # at most, in which the forms are chosen again as the noise's curve takes shape
CONTRAST = 6.0  # a range of log variance, twentyfold in σ, past which roughness may follow it
CURVES = 30  # of a smooth's levels, at most, decide its form
FEWEST = 10  # residual degrees of freedom, below which nothing can be learnt of the noise


@dataclass(frozen=True)
class Open:
    """The parts of a model that are left to the data."""

    smooths: Mapping[int, tuple[bool, bool]]  # whether each one's smoothness and profile are
    time: Floats | None = None  # each row's, if AR(1) noise may be tried
    along: Sequence[str] = ()  # the columns along which the noise may vary
    by_level: bool = False  # whether it may differ between the levels of by
    flat: Callable[..., NoiseCurve] | None = None  # makes a flat curve of it, with any factors
    uneven: bool = False  # whether it is known to vary, though the groups' curves may now hide that


def fit_automatic(
    model: Model, noise: Noise, xs: Sequence[Covariate], parts: Open, start: Solution | None = None
) -> Fitted:
    """Fit a model whose bases are at their starting sizes."""
    stated, noise = noise.curve, replace(noise, curve=None)
    first, notes = pipeline.with_knots(model, noise, xs, start), []
    factors = level_noise.factors_of(model) if parts.by_level else []
    factors = [term for term in factors if level_noise.seems_unequal(first[0], term)]
    if factors and parts.flat and (found := level_noise.trial(first, parts.flat(factors), xs)):
        stated, first = found[1].curve, (found[0], Noise(found[0].estimate.observations, held=True))
        names = " and ".join(term.columns[0] for term in factors)
        notes.append(f"noise whose size differs between the levels of {names}")
    # Correlation is looked for before the bases grow, or they would grow to follow it.
    serial = parts.time is not None and correlation.trial(first, xs, parts.time)
    serial = serial and pipeline.settled(serial, xs, shapes="near")
    most = 2 * max(serial[0].estimate.model.size, 80) if serial else None
    best = _formed(plain := pipeline.settled(first, xs, most), xs, parts, most=most)
    best = _without_spikes(plain, best, xs, parts) if serial else best  # for a fair comparison
    if serial and (gain := correlation.gain(best, rival := _formed(serial, xs, parts))):
        plain, best = serial, rival
        notes.append(described.of_correlation(gain))
    elif most and any(sizing.for_form(best[0], term, xs[term]) > most for term in parts.smooths):
        best = _formed(plain, xs, parts)
    exact = residual_tests.is_exact(plain[0].estimate)
    if stated is not None:
        held = best[1].observations  # whose weights may be held, and are now set free
        given = replace(noise.observations, series=held.series, rho=held.rho)
        best = best[0], replace(best[1], observations=given, held=False)
        best = _with_varying_noise(plain, best, stated, xs, parts)
    elif parts.along and parts.flat and not exact:
        clear = (p := _evenness(best[0], parts)) < UNEVEN
        if clear or parts.uneven:
            best = _with_varying_noise(plain, best, parts.flat(), xs, parts)
            notes.append("noise that changes in size" + f" ({p_value(p)})" * clear)
    # Noise of uneven size, or a wave that has only now been found, can spoil the first look.
    waves = any(getattr(s.options, "cycles", None) for s in best[0].estimate.model.smooths)
    if (best[1].varies or waves) and best[1].observations.series is None and parts.time is not None:
        hidden = correlation.trial(best, xs, parts.time)
        if hidden and (gain := correlation.gain(best, hidden)):
            best = hidden
            notes.append(described.of_correlation(gain))
    best = pipeline.validated(_following_slopes(_without_spikes(plain, best, xs, parts), xs, parts))
    smooths = best[0].estimate.model.smooths
    notes = (
        [words for term in parts.smooths if (words := described.of_curve(smooths[term], xs[term]))]
        + [words for s in smooths if isinstance(s, Surface) and (words := described.of_surface(s))]
        + notes
    )
    return best[0], replace(best[1], asked=tuple(notes))


def _without_spikes(plain: Fitted, best: Fitted, xs: Sequence[Covariate], parts: Open) -> Fitted:
    """Where some readings are wild, weigh the forms again under t errors.

    To normal noise a wild reading is overwhelming evidence of a spike. Only the form is taken from
    the robust fit, so the curve is still the mean.
    """
    (solution, noise), rows = best, best[0].estimate.observations
    smooths = [solution.estimate.model.smooths[term] for term in parts.smooths]
    uneven = any(s.profiles or getattr(s.options, "roughness", None) for s in smooths)
    normal = noise.family is None and not noise.likelihood.is_heavy and rows.series is None
    if not (uneven and normal) or residual_tests.is_exact(solution.estimate):
        return best
    if not residual_tests.is_wild(
        *(residual_tests.standard_sample(f[0])[1] for f in (plain, best))
    ):
        return best
    heavy = Noise(rows, Student(solution.estimate.sigma), held=noise.varies)
    kept = fit_noise(solution.estimate.model, heavy, xs, solution, "held")
    robust = _formed(fit_noise(plain[0].estimate.model, kept[1], xs, plain[0], "held"), xs, parts)
    if evidence(*kept) < evidence(*robust):
        return best
    return fit_noise(robust[0].estimate.model, noise, xs, solution, "near")


def _following_slopes(best: Fitted, xs: Sequence[Covariate], parts: Open) -> Fitted:
    """Let the roughness of each monotone curve follow its slope, if the evidence does not fall."""
    solution, noise = best
    model, estimate = solution.estimate.model, solution.estimate
    for term, (_, any_profile) in parts.smooths.items():
        smooth = estimate.model.smooths[term]
        if any_profile and {"increasing", "decreasing"} & set(smooth.options.shapes):
            free = estimate.coefficients / estimate.sigma
            mode = constrained_mode(estimate.model, free, solution.covariance)
            own = (slope_profile(p, mode) for p in estimate.model.penalties if p.term == term)
            plain = smooth.with_form(Form())
            options = plain.options.changed(adaptive=True)
            model = model.replacing(term, replace(plain, options=options, profiles=tuple(own)))
    if model is estimate.model:
        return best
    return min(best, fit_noise(model, noise, xs, solution, "near"), key=lambda own: evidence(*own))


def seems_patchy(patchiness: Floats, gain: Floats) -> Bools:
    """Whether a free profile is worth fitting, given what the forms have already gained."""
    return np.asarray(patchiness > np.maximum(gain, 3.0) + 1.5 * CLEAR)


def _outgrown(solution: Solution) -> bool:
    """Whether the groups' curves are too stiff, so that the residuals are mostly not noise."""
    estimate = solution.estimate
    return any(
        sizing.missed_by_groups(term, estimate) > 2 * term.cell_size
        for term in estimate.model.random
    )


def _evenness(solution: Solution, parts: Open) -> float:
    """Give the p-value of constant noise."""
    estimate, rows = solution.estimate, solution.estimate.observations
    if rows.n - estimate.edf < FEWEST:
        return 1.0
    frame, standard = residual_tests.standard_sample(solution)
    p = float(residual_tests.spread(standard, [frame.values[x] for x in parts.along]))
    return 1.0 if p < UNEVEN and _outgrown(solution) else p


def _with_varying_noise(
    plain: Fitted, best: Fitted, flat: NoiseCurve, xs: Sequence[Covariate], parts: Open
) -> Fitted:
    """Learn the noise about the best curve so far, and choose the forms again under its weights.

    The weights are held while the forms are chosen. Otherwise a form that is too stiff for a tall
    peak would leave large residuals, which would lower the peak's weight until it was erased.
    """
    solution, noise = best[0], replace(best[1], curve=flat)
    steps = ITERATIONS if noise.likelihood.is_heavy else 1  # robust weights must settle first
    for _ in range(ROUNDS):
        before = noise.precision
        solution, noise = fit_noise(solution.estimate.model, noise, xs, solution, "held", steps)
        rows, logs = solution.estimate.observations, np.log(noise.precision / before)
        even, smooths = (
            solve(plain[0].estimate.model, rows, xs, plain[0]),
            solution.estimate.model.smooths,
        )
        wide = np.ptp(np.log(noise.precision / noise.observations.precision)) > CONTRAST
        free = [
            t
            for t, (_, opened) in parts.smooths.items()
            if smooths[t].profiles or (wide and opened)
        ]
        rival = _formed((even, Noise(rows, held=True)), xs, parts, free)
        solution = min(rival, (solution, rival[1]), key=lambda each: evidence(*each))[0]
        if np.ptp(logs) < CONTRAST / 3:
            break
    return fit_noise(solution.estimate.model, noise, xs, solution, "near")


def _formed(
    plain: Fitted,
    xs: Sequence[Covariate],
    parts: Open,
    free: Sequence[int] = (),
    most: int | None = None,
) -> Fitted:
    """Give each open smooth its best form, or a free profile if that is clearly better.

    A free profile is tried wherever there is a sign of one, and for the smooths listed in ``free``.
    A basis that the form finds cramped is enlarged, to at ``most`` so many functions.
    """
    if not parts.smooths:
        return plain
    solution, noise = plain
    model = before = solution.estimate.model
    patchy = []
    for term, opened in parts.smooths.items():
        model, uneven = _with_best_form(model, solution, term, xs[term], *opened)
        patchy += [term] * (uneven or term in free)
    pairs = zip(model.smooths, before.smooths, strict=True)
    estimate = solution.estimate
    passes_through = (
        estimate.observations.n - estimate.edf < LEFT * solution.dense().marginal.scale.dof
    )
    if passes_through or any(now.options != then.options for now, then in pairs):
        best = fit_noise(model, noise, xs, solution, "near")
        if noise.converged and not best[1].converged and noise.family is not None:
            return plain  # the forms were weighed on working rows that this one has left behind
    else:
        best = solution.dense().described(model), noise
    if sizes := {t: k for t in parts.smooths if (k := sizing.for_form(best[0], t, xs[t], most))}:
        larger = before
        for term, k in sizes.items():
            larger = larger.resized(term, xs[term], k)
        rival = _formed(fit_noise(larger, noise, xs, solution, "held"), xs, parts, free, most)
        if evidence(*rival) < evidence(*best):
            return rival
    if not patchy:
        return best
    for term in patchy:
        own = before.smooths[term]
        model = model.with_smooth(term, options=own.options.changed(adaptive=True), basis=own.basis)
    adapted = pipeline.adapted(model, solution, noise, xs, patchy)
    return adapted if evidence(*adapted) + CLEAR < evidence(*best) else best


def lattice_of(smooth: Smooth, x: Covariate, any_length: bool, any_profile: bool) -> Lattice:
    """List the forms that are open to a smooth."""
    assert isinstance(smooth.options, Spline)
    (low, high), middle = (
        x.distinct[[0, -1]],
        x.distinct[[(len(x.distinct) - 1) // 2, len(x.distinct) // 2]].mean(),
    )
    median = float((middle - low) / (high - low))
    return Lattice(
        smooth.forms, smooth.options.form, any_length, any_profile, median, len(x.distinct)
    )


def _with_best_form(
    model: Model, solution: Solution, term: int, x: Covariate, any_length: bool, any_profile: bool
) -> tuple[Model, bool]:
    """Weigh one smooth's forms, with the rest held. Also say if a free profile is worth trying."""
    fit, smooth = solution.dense().gaussian, model.smooths[term]
    marginal, penalties = fit.marginal, fit.marginal.model.penalties
    curves = [j for j, p in enumerate(penalties) if p.term == term and marginal.uncertain[j]]
    if not curves:
        return model, False
    curves = curves[:: len(curves) // CURVES + 1]
    spectra, designs = zip(*(fit.problem_of(j) for j in curves), strict=True)
    # Where the model states a cycle, a wave in another curve would take that term's share.
    any_wave = not any(each.basis.period for each in model.smooths)
    lattice = replace(lattice_of(smooth, x, any_length, any_profile), any_wave=any_wave)
    spread = marginal.observations.spread
    z, rss = np.array([[s.z] for s in spectra]), np.array([[s.rss] for s in spectra])
    search = FormSearch(lattice, np.array(designs), z, rss, marginal.scale, np.array([spread]))
    edf = np.array([solution.estimate.smooth_df(term)])
    (numbers,), (weights,), gain, (surplus,) = search.best(edf)
    forms = [(w, *lattice.form(n)) for n, w in zip(numbers.tolist(), weights, strict=True) if w]
    cost = float(-2 * lattice.log_prior[numbers[0]])
    chosen = smooth.with_form(lattice.form(int(numbers[0])))
    changes = {"options": chosen.options, "basis": chosen.basis, "means": smooth.means}
    precision = np.array([marginal.scale.precision(fit.deviance)])
    each = zip(spectra, designs, fit.solved.lam[curves, None], strict=True)
    patchiness = np.array([adaptive.patchiness(*own, precision) for own in each])
    # Error bars that are far too small would make every stretch look rough.
    any_profile &= not marginal.scale.known or fit.deviance < 2 * marginal.scale.dof
    patchy = any_profile and bool(seems_patchy(patchiness.max(axis=0), gain / len(curves))[0])
    weighed = {"candidates": np.array(forms), "cost": cost, "surplus": float(surplus)}
    return model.with_smooth(term, **changes, **weighed), patchy
