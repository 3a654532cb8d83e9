"""How much of the readings a fit explains, at what cost, and how far its terms overlap."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from bayesmooth.inference.estimate import errors_of
from bayesmooth.inference.marginal import Gaussian
from bayesmooth.inference.noise.irls import normal_misfit
from bayesmooth.inference.noise.sites import given_of, offset_of
from bayesmooth.inference.observations import Observations, deviation, sums_of_squares
from bayesmooth.inference.solution import COARSE
from bayesmooth.likelihoods.family import Family
from bayesmooth.likelihoods.links import LINKS
from bayesmooth.numerics.arrays import Floats, orthonormal
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.posterior.penalised import Penalised


def r2(fit: Fitted) -> float:
    """One less the ratio of the fit's deviance to that of a constant."""
    data, model = fit.core.data, fit.core.smoother
    if not isinstance(model, Penalised):
        left, spread = (
            data.precision @ fit.residuals[data.used] ** 2,
            deviation(data.y, data.weights),
        )
        return _share(left, (fit.n - 1) * float(spread) ** 2)
    given = model.errors.observations
    if (family := model.family) is None:
        left = _squares(model, replace(given, series=None))
        return _share(left, max((fit.n - 1) * given.deviation_of_y**2, given.floor), given.floor)
    if family.curves:  # a constant would not share the fit's scale, so their likelihoods differ
        share = data.spec.noise.quantile or 0.5
        constant = float(
            np.quantile(LINKS[family.link].forward(given.y) - offset_of(given.frame), share)
        )
        ((left, whole),) = given.total(partial(_check_losses, model, share, constant))
        return _share(left, whole)
    level = float(model.estimate.observations.offset(model.model))
    for _ in range(50):  # Fisher scoring for the constant
        ((score, information),) = given.total(partial(_constant_step, family, level))
        longest = np.inf if family.link == "identity" else 3.0
        level += np.clip(score / information, -longest, longest)
        if abs(score) < 1e-6 * np.sqrt(information):
            break
    ((best, fitted, constant),) = given.total(partial(_log_likelihoods, model, level))
    return _share(best - fitted, best - constant)


def _share(left: float, whole: float, floor: float = 0.0) -> float:
    return float(1 - left / whole) if whole > floor else 0.0


def _squares(model: Penalised, rows: Observations) -> float:
    """Sum the squared residuals. A plain fit on Dask knows that sum without its rows."""
    if not rows.is_whole and model.errors.is_plain and not model.is_shaped and not rows.known:
        return float(model.estimate.sigma**2 * (rows.n - model.edf))
    return float(rows.total(partial(sums_of_squares, errors_of(model.estimate, rows)))[0][0])


def _check_losses(model: Penalised, share: float, level: float, rows: Observations) -> list[Floats]:
    """Sum the check loss of the fit, and that of a constant (Koenker and Machado 1999)."""
    assert model.family is not None
    etas = model.model.evaluate(rows.frame, model.estimate.coefficients), level + 0 * rows.y
    errors = rows.y - model.family.mean(np.add(etas, offset_of(rows.frame)))
    return [(errors * (share - (errors < 0))) @ rows.precision]


def _constant_step(family: Family, level: float, rows: Observations) -> list[Floats]:
    eta = level + offset_of(rows.frame) + np.zeros(rows.frame.n)
    return [np.sum(family.working(given_of(rows), eta)[::2], axis=1)]


def _log_likelihoods(model: Penalised, level: float, rows: Observations) -> list[Floats]:
    """Sum those of a mean for each reading, of the fit, and of a constant."""
    family, given, offset = model.family, given_of(rows), offset_of(rows.frame)
    assert family is not None
    ends = LINKS[family.link].inverse(np.clip(LINKS[family.link].limits, -1e300, 1e300))
    own = np.clip(given.y / given.trials, max(ends[0], family.support[0] + 1e-100), ends[1])
    etas = model.model.evaluate(rows.frame, model.estimate.coefficients), level + 0 * given.y
    best = np.where(given.side, 0.0, family.log_density(given, own)).sum()
    return [
        np.array([best, *(family.log_density(given, family.mean(e + offset)).sum() for e in etas)])
    ]


def aic(fit: Fitted) -> float:
    """−2 log likelihood, plus twice the degrees of freedom of the curves and the noise."""
    data, n = fit.core.data, fit.n
    if not isinstance(fit.core.smoother, Penalised):
        squares = data.precision @ fit.residuals[data.used] ** 2 + 1e-300
        return float(
            n * np.log(2 * np.pi * np.e * squares / n)
            - np.log(data.precision).sum()
            + 2 * fit.edf
            + 2
        )
    model = fit.core.smoother.reference()
    noise, likelihood = model.errors, model.errors.likelihood
    if noise.family and not noise.family.has_law:
        return np.nan
    curves = [*noise.further.solutions]
    curves += [noise.curve.solution] if noise.curve and noise.curve.solution else []
    count = model.edf + _for_smoothing(model.solution.dense(COARSE).gaussian)
    count += sum(curve.estimate.edf for curve in curves) - (noise.curve is not None)
    if noise.family is not None:
        ((best, fitted, _),) = noise.observations.total(partial(_log_likelihoods, model, 0.0))
        if noise.family.by_moments:  # the deviance gives nearly the dispersion that fits best
            closer = replace(noise, family=noise.family.widened(2 * (best - fitted) / n + 1e-9))
            again = partial(_log_likelihoods, replace(model, errors=closer), 0.0)
            fitted = noise.observations.total(again)[0][1]
        if (rows := model.estimate.observations).series is not None:
            count += 1 + (rows.series.nugget is not None)  # which gain as in the working rows
            fitted += normal_misfit(model.solution, replace(rows, series=None)) / 2
            fitted -= normal_misfit(model.solution, rows) / 2
        return float(2 * (count + len(noise.family.free) - fitted))
    rows = noise.observations.mapped(noise.weighted) if noise.curve else noise.observations
    count += (not rows.known) + (rows.series is not None) + (likelihood.nu < np.inf)
    count += rows.series is not None and rows.series.nugget is not None
    if likelihood.is_heavy:
        sizes = noise.sizes(errors_of(model.estimate, noise.observations))
        density = likelihood.log_density(sizes.values / likelihood.scale, likelihood.nu)
        misfit = 2 * (n * np.log(likelihood.scale) - sizes.counts @ density)
    else:
        squares = max(_squares(model, rows), rows.floor)
        misfit = n * np.log(2 * np.pi) + (squares if rows.known else n * np.log(squares / n) + n)
    return float(misfit + rows.logdet + 2 * count)


def _for_smoothing(fit: Gaussian) -> float:
    """The degrees of freedom that estimating the λ uses (Wood, Pya and Säfken 2016)."""
    solved, marginal, coordinates = fit.solved, fit.marginal, fit.marginal.coordinates
    free = marginal.uncertain & (solved.lam < coordinates.infinite)
    if not free.any():
        return 0.0
    curvature = marginal.scale.derivatives(solved)[1][np.ix_(free, free)] / 2
    values, vectors = np.linalg.eigh(curvature)
    root = vectors / np.sqrt(np.maximum(values, 0.1))  # of the covariance of the log λ
    owner = np.pad(coordinates.owner, (coordinates.nullity, 0), constant_values=-1)
    pulls = (solved.ridge * solved.mean)[:, None] * (owner[:, None] == np.flatnonzero(free))
    inverse = np.asarray(solved.root)
    moves = solved.problem.design @ (inverse @ (inverse.T @ pulls @ root))
    kept = 1 - solved.shrinkage[coordinates.nullity :]
    wider = coordinates.totals(kept * (1 - kept) ** 2)[free] @ (root**2).sum(axis=1) / 4
    found = np.sum(moves**2) * marginal.scale.precision(fit.deviance) + wider
    return float(min(found, kept @ (1 - kept)))  # as there, at most tr(F − F²)


def concurvity(model: Penalised) -> pd.DataFrame:
    """For each smooth, find the shares of it that lie in the span of the other terms.

    Each term is taken at about twice its fitted degrees of freedom. A whole basis, which is larger
    than it need be, could reproduce anything on a few rows.
    """
    fit = model.solution.dense(COARSE).gaussian
    marginal, layout, root = fit.marginal, fit.marginal.layout, np.asarray(fit.reduced.root)
    penalties, spans = marginal.model.penalties, []
    for j, (penalty, (columns, wiggle)) in enumerate(zip(penalties, layout.wiggles, strict=True)):
        smoothest = marginal.coordinates.rotations[j][:, : int(2 * fit.solved.edf[j]) + 4]
        null = penalty.smooth.basis.null[:, penalty.smooth.is_centred :]
        spans.append(root[:, columns] @ np.hstack([null, wiggle @ smoothest]))
    fixed, rows = root @ layout.fixed[:, layout.owner < 0], []
    levels = [root[:, p.columns] @ p.smooth.basis.null[:, : p.smooth.is_centred] for p in penalties]
    for term, smooth in enumerate(marginal.model.smooths):
        own = [j for j, penalty in enumerate(penalties) if penalty.term == term]
        constant = orthonormal(
            np.hstack([root[:, : marginal.model.has_intercept], *(levels[j] for j in own)])
        )
        curve = sum(root[:, penalties[j].columns] @ fit.mean[penalties[j].columns] for j in own)
        others = orthonormal(np.hstack([fixed, *(s for j, s in enumerate(spans) if j not in own)]))
        shares = []
        for each in (np.reshape(curve, (-1, 1)), np.hstack([spans[j] for j in own])):
            centred = orthonormal(each - constant @ (constant.T @ each))
            shares.append(np.linalg.svd(others.T @ centred, compute_uv=False).max(initial=0.0) ** 2)
        rows.append((smooth.name, *np.clip(shares, 0, 1)))
    return pd.DataFrame(rows, columns=["term", "estimate", "worst"])
