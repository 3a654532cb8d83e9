"""Give each automatic smooth the form of prior that its data ask for, with the noise held."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.forms import Form
from bayesmooth.bases.spline import Spline
from bayesmooth.inference import (
    adaptive,
    pipeline,
    residual_tests,
    sizing,
)
from bayesmooth.inference.basis_fit import LEFT
from bayesmooth.inference.constraints import constrained_mode, slope_profile
from bayesmooth.inference.form_search import FormSearch
from bayesmooth.inference.lattice import Lattice
from bayesmooth.inference.noise.reweighting import fit_noise
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.pipeline import Fitted, evidence
from bayesmooth.likelihoods.student import Student
from bayesmooth.model.model import Model
from bayesmooth.model.term import Smooth
from bayesmooth.numerics.arrays import Bools, Floats

# For each smooth's place in the model, whether its smoothness and its profile are left to the data.
type Openings = Mapping[int, tuple[bool, bool]]

CLEAR = 4.0  # what a free profile must gain in −2 log evidence: two standard errors
BORNE_OUT = 0.75  # the share of a gain on working rows that the readings themselves should show
CURVES = 30  # of a smooth's levels, at most, decide its form


def formed(
    plain: Fitted,
    xs: Sequence[Covariate],
    smooths: Openings,
    free: Sequence[int] = (),
    most: int | None = None,
    trust: float = 1.0,
) -> Fitted:
    """Give each open smooth its best form, or a free profile if that is clearly better.

    A free profile is tried wherever there is a sign of one, and for the smooths listed in ``free``.
    A basis that the form finds cramped is enlarged, to at ``most`` so many functions.

    A family's forms are weighed on its working rows, which overstate how surprising a rare outcome
    is. If the readings then bear out much less of the gain, the forms are weighed again with only
    that share of ``trust`` in those rows.
    """
    if not smooths:
        return plain
    solution, noise = plain
    model = before = solution.estimate.model
    patchy, promised = list[int](), 0.0
    for term, opened in smooths.items():
        model, uneven, gain = _with_best_form(model, plain, term, xs[term], *opened, trust)
        patchy, promised = patchy + [term] * (uneven or term in free), promised + gain
    pairs = zip(model.smooths, before.smooths, strict=True)
    estimate = solution.estimate
    passes_through = (
        estimate.observations.n - estimate.edf < LEFT * solution.dense().marginal.scale.dof
    )
    if passes_through or any(now.options != then.options for now, then in pairs):
        best = fit_noise(model, noise, xs, solution, "near")
        if noise.converged and not best[1].converged and noise.family is not None:
            return plain  # the forms were weighed on working rows that this one has left behind
        if noise.family is not None and trust == 1 and promised > CLEAR:
            surplus = sum(model.smooths[term].surplus for term in smooths)
            if (share := (evidence(*plain) - evidence(*best) - surplus) / promised) < BORNE_OUT:
                return formed(plain, xs, smooths, free, most, max(share, 0.25))
    else:
        best = solution.dense().described(model), noise
    if sizes := {t: k for t in smooths if (k := sizing.for_form(best[0], t, xs[t], most))}:
        larger = before
        for term, k in sizes.items():
            larger = larger.resized(term, xs[term], k)
        rival = formed(fit_noise(larger, noise, xs, solution, "held"), xs, smooths, free, most)
        # A wave's harmonics belong to its prior. A basis too small for them would deny them their
        # share of the band, though the data do not rule them out.
        waves = any(getattr(rival[0].estimate.model.smooths[t].options, "cycles", 0) for t in sizes)
        if evidence(*rival) < evidence(*best) + CLEAR * waves:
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
    monotone = any_length and smooth.options.shapes in (("increasing",), ("decreasing",))
    opened = monotone or (any_length and not smooth.options.shapes), any_profile
    return Lattice(
        smooth.forms, smooth.options.form, *opened, median, len(x.distinct), monotone=monotone
    )


def _with_best_form(
    model: Model,
    plain: Fitted,
    term: int,
    x: Covariate,
    any_length: bool,
    any_profile: bool,
    trust: float,
) -> tuple[Model, bool, float]:
    """Weigh one smooth's forms, with the rest held.

    Also say if a free profile is worth trying, and what the chosen form gains in −2 log evidence.
    """
    solution, noise = plain
    fit, smooth = solution.dense().gaussian, model.smooths[term]
    marginal, penalties = fit.marginal, fit.marginal.model.penalties
    curves = [j for j, p in enumerate(penalties) if p.term == term and marginal.uncertain[j]]
    if not curves:
        return model, False, 0.0
    curves = curves[:: len(curves) // CURVES + 1]
    spectra, designs = zip(*(fit.problem_of(j) for j in curves), strict=True)
    # Where the model states a cycle, a wave in another curve would take that term's share.
    any_wave = not any(each.basis.period for each in model.smooths)
    lattice = lattice_of(smooth, x, any_length, any_profile)
    unguarded = noise.family is not None and not lattice.monotone  # see ``without_spikes``
    lattice = replace(lattice, any_wave=any_wave, unguarded=unguarded)
    spread = marginal.observations.spread
    z, rss = np.array([[s.z * trust**0.5] for s in spectra]), np.array([[s.rss] for s in spectra])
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
    return model.with_smooth(term, **changes, **weighed), patchy, float(gain[0] - surplus)


def without_spikes(
    plain: Fitted, best: Fitted, xs: Sequence[Covariate], smooths: Openings
) -> Fitted:
    """Where some readings are wild, weigh the forms again under t errors.

    To normal noise a wild reading is overwhelming evidence of a spike. Only the form is taken from
    the robust fit, so the curve is still the mean.
    """
    (solution, noise), rows = best, best[0].estimate.observations
    chosen = [solution.estimate.model.smooths[term] for term in smooths]
    uneven = any(s.profiles or getattr(s.options, "roughness", None) for s in chosen)
    normal = noise.family is None and not noise.likelihood.is_heavy and rows.series is None
    if not (uneven and normal) or residual_tests.is_exact(solution.estimate):
        return best
    if not residual_tests.is_wild(
        *(residual_tests.standard_sample(f[0])[1] for f in (plain, best))
    ):
        return best
    heavy = Noise(rows, Student(solution.estimate.sigma), held=noise.varies)
    kept = fit_noise(solution.estimate.model, heavy, xs, solution, "held")
    robust = formed(fit_noise(plain[0].estimate.model, kept[1], xs, plain[0], "held"), xs, smooths)
    if evidence(*kept) < evidence(*robust):
        return best
    return fit_noise(robust[0].estimate.model, noise, xs, solution, "near")


def following_slopes(best: Fitted, xs: Sequence[Covariate], smooths: Openings) -> Fitted:
    """Let the roughness of each monotone curve follow its slope, if the evidence does not fall.

    That of a step does so already.
    """
    solution, noise = best
    model, estimate = solution.estimate.model, solution.estimate
    for term, (_, any_profile) in smooths.items():
        smooth = estimate.model.smooths[term]
        monotone = {"increasing", "decreasing"} & set(smooth.options.shapes)
        if any_profile and monotone and not getattr(smooth.options, "step", False):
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
