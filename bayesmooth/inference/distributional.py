"""Fit a quantile or a reference chart, whose readings have a scale that is itself a curve.

Both begin from the mean and the size of its residuals. A chart then takes turns between its median,
scale, skew and tails, each by Fisher scoring on the Gaussian solvers.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.spline import Spline
from bayesmooth.inference import pipeline
from bayesmooth.inference.automatic import Open, fit_automatic
from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.estimate import Estimate, errors_of
from bayesmooth.inference.noise.further import Further, smaller
from bayesmooth.inference.noise.reweighting import fit_noise
from bayesmooth.inference.noise.sites import given_of, less_offset, offset_of
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.pipeline import Fitted
from bayesmooth.inference.residual_tests import even_share, is_exact, standard_sample
from bayesmooth.inference.solution import Solution
from bayesmooth.inference.solve import solve
from bayesmooth.inputs.errors import InputError
from bayesmooth.likelihoods.family import Family, Given, Shifted
from bayesmooth.likelihoods.quantile import Quantile
from bayesmooth.likelihoods.shash import WILD, Shash
from bayesmooth.model.frame import Frame
from bayesmooth.model.model import Model
from bayesmooth.model.per_row import CURVES
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.progress import advance
from bayesmooth.numerics.search import by_differences, newton

FEWEST = 20  # rows, below which no scale can be learnt beside the curve
ROUNDS, TOLERANCE = 30, 0.3  # of a chart; the second is on a step, in posterior standard deviations
FORMED = 2  # the round in which a chart's bases grow and its forms are chosen
# The round after which every λ is held. A rougher median makes its residuals look more skewed,
# which calls for a rougher median still.
HELD = 4
LONGEST = 0.3  # step in the mean log scale, in the mean skew, or in log δ
SKEW_PRIOR, TAIL_PRIOR = 4.0, 6.0  # precisions that hold a small sample near the normal law
LEANING = 2.0  # standard errors of skewness, past which the logarithms are tried
WIDE = np.full(4, 1.5)  # the limits of a law that is fitted to standardised errors
CALIBRATING = 20_000  # rows, which give the law of the errors closely enough


def fit_distribution(
    model: Model, noise: Noise, xs: Sequence[Covariate], parts: Open | None, *, any_link: bool
) -> Fitted:
    """Fit a model whose bases are at their starting sizes. ``parts`` are left to the data.

    With ``any_link``, so is whether a chart's errors are added to its median or multiply it.
    """
    rows, family = noise.observations, noise.family
    if rows.n < FEWEST:
        raise InputError(f"A quantile or a chart needs at least {FEWEST} rows, and has {rows.n}.")
    assert isinstance(family, Shifted)
    side = smaller(model, xs, rows.n)
    mean, scale = _mean_and_size(model, side, rows.mapped(partial(_linked, family)), xs)
    if any_link and _may_multiply(errors := _error_quantiles(mean), rows):
        family = replace(family, link="log")
        rival = _mean_and_size(model, side, rows.mapped(partial(_linked, family)), xs)
        ((jacobian,),) = rows.total(lambda own: [np.log(own.y).sum(keepdims=True)])
        jacobian *= 2 * scale.marginal.scale.dof / rows.n
        evidence = _skewed_evidence(rival[0].estimate, _error_quantiles(rival[0])) + jacobian
        if evidence < _skewed_evidence(mean.estimate, errors):
            (mean, scale), noise = rival, replace(noise, family=family)

    def in_full(noise: Noise, start: Solution) -> Fitted:
        own = start.estimate.model
        if parts is None:
            return pipeline.fit_model(own, noise, xs, start)
        return fit_automatic(own, noise, xs, parts, start)

    if isinstance(family, Quantile):
        return _quantile(mean, _carrying(noise, rows, scale), in_full, xs)
    solution, noise = _chart(mean, _carrying(noise, rows, scale), rows, in_full, xs)
    chosen = any_link and noise.family is not None and noise.family.link == "log"
    return solution, noise.asking("errors that multiply the median") if chosen else noise


def _linked(family: Shifted, rows: Observations) -> Observations:
    return less_offset(replace(rows, y=family.linked(rows.y)))


def _mean_and_size(
    model: Model, side: Model, rows: Observations, xs: Sequence[Covariate]
) -> tuple[Solution, BasisSolution]:
    """Fit the mean, and then again under the weights that the size of its residuals gives."""
    mean, scale = solve(model, rows, xs), None
    if is_exact(mean.estimate) and mean.estimate.edf < rows.n / 2:
        raise InputError(
            "The readings lie on a curve with no noise, so every quantile is that curve."
        )
    for _ in range(2):
        scale = _size(side, mean.estimate, rows, scale)
        mean = solve(model, rows.mapped(partial(_weighted, Further((scale,)))), xs, mean)
    assert scale is not None
    return mean, scale


def _may_multiply(errors: Floats, rows: Observations) -> bool:
    """Whether every reading is positive, and the errors lean upward as proportional ones do."""
    ((others,),) = rows.total(lambda own: [np.sum(own.y <= 0, keepdims=True)])
    return bool(not others and np.mean(errors**3) > LEANING * np.sqrt(6 / rows.n))


def _error_quantiles(mean: Solution) -> Floats:
    """Give some evenly spread quantiles of a fit's weighted residuals, at a variance of 1."""
    errors = standard_sample(mean)[1]
    step = len(errors) // 1000 + 1
    errors = np.sort(errors)[step // 2 :: step]
    return np.asarray((errors - errors.mean()) / errors.std())


def _skewed_evidence(mean: Estimate, errors: Floats) -> float:
    """Give a normal fit's −2 log evidence, less what a constant skew and tails would gain."""

    def misfits(points: Floats) -> Floats:
        centre, scale, skew, tail = points.T[..., None]
        law, given = Shash("identity", (tail,)), Given(errors, scale=scale, skew=skew)
        return np.asarray(-2 * law.log_density(given, centre).mean(axis=1))

    scores = newton(by_differences(misfits, 4, 1e-3), np.zeros(4), -WIDE, WIDE, 1e-5)[1].scores
    return mean.evidence - mean.observations.n * (scores[0] - scores[-1])


def _carrying(noise: Noise, rows: Observations, *curves: BasisSolution) -> Noise:
    further = Further(curves)
    return replace(noise, observations=rows.mapped(further.carried), further=further)


def _weighted(further: Further, rows: Observations) -> Observations:
    return replace(rows, weights=given_of(further.carried(rows)).size ** -2.0)


def _size(
    side: Model, mean: Estimate, rows: Observations, start: BasisSolution | None
) -> BasisSolution:
    """Smooth the log of the residuals' mean size, which tails sway less than their variance."""
    errors = errors_of(mean, rows)
    small = 0.2 * np.mean(np.abs(errors(rows)) * np.sqrt(rows.precision)) + 1e-300

    def working(latest: BasisSolution | None, own: Observations) -> Observations:
        sizes = np.abs(errors(own)) * np.sqrt(own.precision)
        if latest is None:
            return Observations(own.frame, np.log(sizes + small / 10) + 0.4)
        logs = latest.estimate.model.evaluate(own.frame, latest.estimate.coefficients)
        return Observations(own.frame, logs + np.minimum(sizes * np.exp(-logs), WILD) - 1)

    for _ in range(1 if start else 2):
        model = side if start is None else start.estimate.model
        start = solve(model, rows.mapped(partial(working, start)), (), start).dense()
    assert start is not None
    return start


def _quantile(
    mean: Solution,
    noise: Noise,
    in_full: Callable[[Noise, Solution], Fitted],
    xs: Sequence[Covariate],
) -> Fitted:
    """Calibrate the loss about the mean, and then again about a first fit of the quantile."""
    rows, family = noise.observations, noise.family
    assert isinstance(family, Quantile)
    some = rows.take(slice(None, None, rows.frame.n // CALIBRATING + 1))
    given, design = given_of(some), mean.estimate.model.rows(some.frame)

    def calibrated(fit: Solution, score: Callable[[Floats], Floats]) -> Quantile:
        """Each error is that of a fit without its own row, which would else draw the curve near."""
        eta = design @ fit.estimate.coefficients + offset_of(some.frame)
        eta -= fit.covariance.variance(design) * score(eta)
        return family.calibrated((given.y - eta) / given.size, max(fit.estimate.edf, 2) / rows.n)

    first = calibrated(mean, lambda eta: (given.y - eta) / given.size**2)
    # The search starts from the mean, shifted to the quantile of the errors.
    shift = np.quantile(
        (given.y - design @ mean.estimate.coefficients - offset_of(some.frame)) / given.size,
        family.share,
    )
    start = solve(
        mean.estimate.model, rows.mapped(partial(_shifted, mean.estimate, first, shift)), xs, mean
    )
    rough = fit_noise(start.estimate.model, replace(noise, family=first), xs, start, "held")[0]
    second = calibrated(rough, lambda eta: first.slopes(given, eta)[0])
    found, noise = in_full(replace(noise, family=second), rough)
    # An error in the tilt would move the whole curve, by a multiple of the errors' size.
    sizes = found.held(rows.mapped(partial(_sizes, second))).estimate.coefficients
    return found, replace(noise, doubt=sizes * np.sqrt(second.excess / rows.n))


def _sizes(family: Quantile, rows: Observations) -> Observations:
    size = given_of(rows).size
    return Observations(rows.frame, size, family.information / size**2, known=True)


def _shifted(mean: Estimate, family: Quantile, shift: float, rows: Observations) -> Observations:
    given = given_of(rows)
    eta = mean.model.evaluate(rows.frame, mean.coefficients) + shift * given.size
    score, information, _ = family.slopes(given, eta + offset_of(rows.frame))
    return Observations(rows.frame, eta + score / information, information, known=True)


def _chart(
    median: Solution,
    noise: Noise,
    rows: Observations,
    in_full: Callable[[Noise, Solution], Fitted],
    xs: Sequence[Covariate],
) -> Fitted:
    """Take turns until no curve moves. ``rows`` carry no curves, and those of ``noise`` do."""
    curves: list[BasisSolution | None] = [*noise.further.solutions, None]
    side = noise.further.solutions[0].estimate.model
    watched, pace, last = rows.frame[:: rows.frame.n // 2000 + 1], 1.0, np.inf
    for turn in range(ROUNDS):
        advance()
        before, held = _state(median, noise, watched), "all held" if turn > HELD else "held"
        for step, which in enumerate((1, 3, 2, 1) if turn else (1, 2)):
            if which == 3:
                noise = _with_tails(median.estimate, noise, pace)
                continue
            start = curves[which - 1]
            working = _working(median.estimate, noise, which)
            model = side if start is None else start.estimate.model
            if turn == FORMED and step == 0:
                curves[0] = _formed(model, working, xs)
            else:
                curves[which - 1] = solve(model, working, xs, start, held).dense()
            noise = _carrying(noise, rows, *filter(None, curves))
        if turn == FORMED:
            median, noise = in_full(noise, median)
        else:
            median, noise = fit_noise(median.estimate.model, noise, xs, median, held)
        change = _state(median, noise, watched) - before
        change[0] *= np.exp(-before[1])
        moved = float(
            np.sqrt(rows.n * np.mean(change**2, axis=1) / [median.estimate.edf, 5, 5, 5]).max()
        )
        if turn > FORMED and moved < TOLERANCE:
            break
        pace, last = max(pace / 2, 0.25) if moved > last and turn > FORMED + 1 else pace, moved
    return median, replace(noise, converged=noise.converged and moved < 3 * TOLERANCE)


def _state(median: Solution, noise: Noise, frame: Frame) -> Floats:
    """Stack the median, the log scale, the skew and log δ, at some rows."""
    assert noise.family is not None
    given = given_of(Observations(noise.further.attached(frame), np.zeros(frame.n)))
    mu = median.estimate.model.evaluate(frame, median.estimate.coefficients)
    return np.array(np.broadcast_arrays(mu, given.scale, given.skew, noise.family.free[0]))


def _formed(model: Model, working: Observations, xs: Sequence[Covariate]) -> BasisSolution:
    """Let the scale, like the median, change fastest in one stretch of x."""
    opened = {
        t: (False, True) for t, s in enumerate(model.smooths) if isinstance(s.options, Spline)
    }
    fixed = model
    for term in opened:  # its size stays as it is
        smooth = model.smooths[term]
        fixed = fixed.with_smooth(term, options=smooth.options.changed(k=smooth.basis.size))
    return fit_automatic(fixed, Noise(working), xs, Open(opened))[0].dense()


def _working(median: Estimate, noise: Noise, which: int) -> Observations:
    """Give the working rows of the log scale (1) or of the skew (2), for a step that is not long.

    A step assumes that the earlier curves follow it, and after a long one they would lag too far.
    """
    rows = noise.observations
    scored = partial(_scored, median, noise.family, which, rows.n)
    some = rows.take(even_share(rows))
    own, present = scored(0.0, some), some.frame.values.get(CURVES[which - 1], 0.0)
    step = float(np.average(own.y - present, weights=own.weights))
    return rows.mapped(partial(scored, step - np.clip(step, -LONGEST, LONGEST)))


def _scored(
    median: Estimate, family: Family | None, which: int, n: int, excess: float, rows: Observations
) -> Observations:
    score, information = _efficient(median, family, which, rows)
    present = np.broadcast_to(rows.frame.values.get(CURVES[which - 1], 0.0), rows.frame.n)
    if which == 1:  # as in REML, the residuals are smaller for what the median took
        score = score + median.edf / n
    else:
        score, information = score - SKEW_PRIOR / n * present, information + SKEW_PRIOR / n
    return Observations(rows.frame, present + score / information - excess, information, known=True)


def _efficient(
    median: Estimate, family: Family | None, which: int, rows: Observations
) -> tuple[Floats, Floats]:
    assert isinstance(family, Shash)
    eta = median.model.evaluate(rows.frame, median.coefficients) + offset_of(rows.frame)
    return family.efficient(given_of(rows), family.mean(eta), which)


def _with_tails(median: Estimate, noise: Noise, pace: float) -> Noise:
    family = noise.family
    assert family is not None
    ((score, information),) = noise.observations.total(
        lambda rows: [np.sum(_efficient(median, family, 3, rows), axis=1)]
    )
    step = (score - TAIL_PRIOR * family.free[0]) / (information := information + TAIL_PRIOR)
    free = np.clip(
        family.free[0] + np.clip(pace * step, -LONGEST, LONGEST), *family.dispersions[0].bounds
    )
    return replace(noise, family=replace(family, free=(float(free),), errors=(information**-0.5,)))
