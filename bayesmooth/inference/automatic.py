"""The default model: a textbook spline, with whichever further parts the data ask for.

Score tests say which parts of the noise are worth fitting. The forms of each curve's prior are
weighed by their evidence, once the noise is settled.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.inference import (
    correlation,
    described,
    level_noise,
    pipeline,
    residual_tests,
    sizing,
)
from bayesmooth.inference.forming import Openings, following_slopes, formed, without_spikes
from bayesmooth.inference.noise.curve import NoiseCurve
from bayesmooth.inference.noise.reweighting import ITERATIONS, fit_noise
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.pipeline import Fitted, evidence
from bayesmooth.inference.solution import Solution
from bayesmooth.inference.solve import solve
from bayesmooth.inputs.wording import p_value
from bayesmooth.model.model import Model
from bayesmooth.model.surface import Surface
from bayesmooth.numerics.arrays import Floats

UNEVEN = 0.02  # the p-value at which the noise is let vary; its own penalty then guards it
ROUNDS = 6  # at most, in which the forms are chosen again as the noise's curve takes shape
CONTRAST = 6.0  # a range of log variance, twentyfold in σ, past which roughness may follow it
FEWEST = 10  # residual degrees of freedom, below which nothing can be learnt of the noise


@dataclass(frozen=True)
class Open:
    """The parts of a model that are left to the data."""

    smooths: Openings
    time: Floats | None = None  # each row's, if AR(1) noise may be tried
    along: Sequence[str] = ()  # the columns along which the noise may vary
    by_level: bool = False  # whether it may differ between the levels of by
    flat: Callable[..., NoiseCurve] | None = None  # makes a flat curve of it, with any factors
    uneven: bool = False  # whether it is known to vary, though the groups' curves may now hide that


class Found(NamedTuple):
    """Where the search stands."""

    plain: Fitted  # with the textbook's prior for every curve
    best: Fitted
    notes: tuple[str, ...] = ()  # the parts of the noise that the data have asked for


def fit_automatic(
    model: Model, noise: Noise, xs: Sequence[Covariate], parts: Open, start: Solution | None = None
) -> Fitted:
    """Fit a model whose bases are at their starting sizes."""
    first = pipeline.with_knots(model, replace(noise, curve=None), xs, start)
    first, by_level, notes = _with_level_sizes(first, xs, parts)
    found = _with_correlation(Found(first, first, notes), xs, parts)
    if (curve := by_level or noise.curve) is not None:
        found = _with_stated_curve(found, replace(noise, curve=curve), xs, parts)
    else:
        found = _with_tested_curve(found, xs, parts)
    plain, best, notes = _with_hidden_correlation(found, xs, parts)
    best = without_spikes(plain, best, xs, parts.smooths)
    solution, noise = pipeline.validated(following_slopes(best, xs, parts.smooths))
    smooths = solution.estimate.model.smooths
    curves = [described.of_curve(smooths[term], xs[term]) for term in parts.smooths]
    surfaces = [described.of_surface(s) for s in smooths if isinstance(s, Surface)]
    return solution, replace(noise, asked=tuple(filter(None, [*curves, *surfaces, *notes])))


def _with_level_sizes(
    first: Fitted, xs: Sequence[Covariate], parts: Open
) -> tuple[Fitted, NoiseCurve | None, tuple[str, ...]]:
    """If the levels of ``by`` differ in noise, give a fit under those weights, and their curve."""
    factors = level_noise.factors_of(first[0].estimate.model) if parts.by_level else []
    factors = [term for term in factors if level_noise.seems_unequal(first[0], term)]
    found = level_noise.trial(first, parts.flat(factors), xs) if factors and parts.flat else None
    if found is None:
        return first, None, ()
    names = " and ".join(term.columns[0] for term in factors)
    held = found[0], Noise(found[0].estimate.observations, held=True)
    return held, found[1].curve, (f"noise whose size differs between the levels of {names}",)


def _with_correlation(found: Found, xs: Sequence[Covariate], parts: Open) -> Found:
    """Grow the bases and choose the forms, with AR(1) noise if that is better.

    Correlation is looked for before the bases grow, or they would grow to follow it.
    """
    first, smooths = found.plain, parts.smooths
    trials = () if parts.time is None else correlation.trials(first, xs, parts.time)
    serials = (pipeline.settled(trial, xs, shapes="near") for trial in trials)
    if (likeliest := next(serials, None)) is None:
        return Found(plain := pipeline.settled(first, xs), formed(plain, xs, smooths), found.notes)
    most = 2 * max(likeliest[0].estimate.model.size, 80)
    plain = pipeline.settled(first, xs, most)
    best = without_spikes(plain, formed(plain, xs, smooths, most=most), xs, smooths)
    for serial in chain([likeliest], serials):
        if gain := correlation.gain(best, rival := formed(serial, xs, smooths)):
            return Found(serial, rival, (*found.notes, described.of_correlation(gain)))
    cramped = any(sizing.for_form(best[0], term, xs[term]) > most for term in smooths)
    return Found(plain, formed(plain, xs, smooths) if cramped else best, found.notes)


def _with_stated_curve(found: Found, noise: Noise, xs: Sequence[Covariate], parts: Open) -> Found:
    """Let the noise vary from the curve that it has. Any weights that were held are set free."""
    assert noise.curve is not None
    solution, held = found.best
    rows = replace(noise.observations, series=held.observations.series, rho=held.observations.rho)
    best = solution, replace(held, observations=rows, held=False)
    return found._replace(best=_with_varying_noise(found.plain, best, noise.curve, xs, parts))


def _with_tested_curve(found: Found, xs: Sequence[Covariate], parts: Open) -> Found:
    """Let the noise vary, if a test of the residuals asks for that."""
    plain, best, notes = found
    if not (parts.along and parts.flat) or residual_tests.is_exact(plain[0].estimate):
        return found
    if not (clear := (p := _evenness(best[0], parts)) < UNEVEN) and not parts.uneven:
        return found
    words = "noise that changes in size" + f" ({p_value(p)})" * clear
    return Found(plain, _with_varying_noise(plain, best, parts.flat(), xs, parts), (*notes, words))


def _with_hidden_correlation(found: Found, xs: Sequence[Covariate], parts: Open) -> Found:
    """Look again, since noise of uneven size or a wave that was not yet found can spoil a look."""
    plain, best, notes = found
    waves = any(getattr(s.options, "cycles", None) for s in best[0].estimate.model.smooths)
    if parts.time is None or best[1].observations.series or not (best[1].varies or waves):
        return found
    for hidden in correlation.trials(best, xs, parts.time):
        if gain := correlation.gain(best, hidden):
            return Found(plain, hidden, (*notes, described.of_correlation(gain)))
    return found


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
        rival = formed((even, Noise(rows, held=True)), xs, parts.smooths, free)
        solution = min(rival, (solution, rival[1]), key=lambda each: evidence(*each))[0]
        if np.ptp(logs) < CONTRAST / 3:
            break
    return fit_noise(solution.estimate.model, noise, xs, solution, "near")
