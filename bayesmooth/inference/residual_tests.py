"""Tests of a fit's residuals. Each gives a p-value.

statsmodels has two of them, but importing it would add over a second to every summary.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, chdtri, ndtr, stdtr

from bayesmooth.inference.estimate import Estimate, residuals
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.series import Series
from bayesmooth.inference.solution import COARSE, Solution, leverages
from bayesmooth.inference.solve import solve
from bayesmooth.model.frame import Frame
from bayesmooth.model.term import cells
from bayesmooth.numerics.arrays import Bools, Floats
from bayesmooth.solvers.products import FEW

ALTERNATIVE_RHO = (0.2, 0.5, 0.8)  # within 0.15 of any ρ that matters
SKEWED = 2.8  # standard errors
LONE = 20  # rows; among fewer, one reading may well be all that is seen of a feature
PAIRS = 5_000  # rows, which show any correlation or change of size that would matter


def is_exact(estimate: Estimate) -> bool:
    """Whether the residuals are only the error of rounding or of the basis, and not noise."""
    rows = estimate.observations
    crowded = estimate.edf > 0.5 * min(estimate.model.size, rows.n)
    return bool(
        estimate.sigma**2 * rows.n < 1e6 * rows.floor
        or (crowded and estimate.sigma < 1e-3 * rows.spread)
    )


def serial(standard: Floats, series: Series, taken: Floats | float) -> tuple[Floats, Floats]:
    """The lag-one correlation of each row of residuals, and Durbin and Watson's one-sided test.

    ``taken`` is how far fitting lowers that correlation.
    """
    follows = np.isfinite(series.gaps)
    later, earlier = standard[..., follows], standard[..., series.previous[follows]]
    lag = (
        2
        * np.vecdot(later, earlier)
        / (np.vecdot(later, later) + np.vecdot(earlier, earlier) + 1e-300)
    )
    return lag, ndtr(-(lag + np.minimum(taken, 0.1)) * np.sqrt(follows.sum()))


def serial_in_window(
    solution: Solution, time: Floats, *, apart: bool
) -> tuple[float, float, Series] | None:
    """Make that test on the rows of one stretch of time, and give their series, if any."""
    model, rows = solution.estimate.model, solution.estimate.observations
    if rows.n > PAIRS and not model.random:
        ends = np.quantile(time[:: rows.n // PAIRS], 0.5 + np.array([-0.5, 0.5]) * PAIRS / rows.n)
        own = np.flatnonzero((time >= ends[0]) & (time <= ends[1]))
        rows, time = rows.take(own), time[own]
    if (series := Series.of(time, model, rows.frame, apart=apart)) is None:
        return None
    errors = rows.standardised(rows.y - model.evaluate(rows.frame, solution.estimate.coefficients))
    if model.cells is not None and not series.apart and rows is solution.estimate.observations:
        errors = without_common_curve(errors, solution)
    lag, p = serial(errors, series, shared_leverage(solution, series, rows))
    return float(lag), float(p), series


def standard_sample(solution: Solution, *, whitened: bool = True) -> tuple[Frame, Floats]:
    """Give an even share of the rows, and their residuals at one variance.

    With correlated noise, those are its fresh shocks if ``whitened``, and else the noise itself.
    """
    rows = solution.estimate.observations
    some = rows.take(share := even_share(rows))
    if rows.series is None:
        return some.frame, standardised(solution, some)
    errors = residuals(solution.estimate)
    if whitened:
        return some.frame, rows.standardised(errors)[share]
    return some.frame, some.standardised(errors[share])


def even_share(rows: Observations) -> slice:
    """Pick enough of the rows in memory for a test."""
    return slice(None, None, rows.frame.n // PAIRS + 1)


def standardised(solution: Solution, rows: Observations) -> Floats:
    """Give the residuals of some of a fit's independent rows, at one variance."""
    model = solution.estimate.model
    kept = np.maximum(1 - leverages(model, solution.covariance, rows), 0.01)
    errors = rows.y - model.evaluate(rows.frame, solution.estimate.coefficients)
    return np.asarray(rows.standardised(errors) / np.sqrt(kept))


def without_common_curve(standard: Floats, solution: Solution) -> Floats:
    """Take out the bias that levels of one shape share, which would pass for correlation."""
    estimate = solution.estimate
    for smooth in estimate.model.smooths:
        if smooth.factors:
            rows = smooth.local_rows(estimate.observations.frame)
            half, pull = rows.half_gram(), rows.sparse().T @ standard
            standard = standard - rows @ np.linalg.lstsq(half + half.T, pull, rcond=1e-10)[0]
    return standard


def shared_leverage(solution: Solution, series: Series, rows: Observations) -> float:
    """The mean weight of a row's predecessor in its fitted value, over an even share of the rows.

    It is edf/n for one curve, but far less where neighbours lie on different curves.
    """
    estimate = solution.estimate
    later = np.flatnonzero(np.isfinite(series.gaps))
    later = later[:: 5 * len(later) // PAIRS + 1]
    own, before = (
        rows.whiten(lambda frame, _: estimate.model.rows(frame), part)
        for part in (later, series.previous[later])
    )
    together, apart = (solution.covariance.variance(own - before.scaled(s)) for s in (-1, 1))
    return float(np.mean(together - apart) / 4)


def serial_evidence(solution: Solution, series: Series, seen: float) -> float:
    """Test for AR(1) noise by refitting. ``seen`` is the p-value from the residuals alone.

    A curve that has followed correlated noise leaves residuals that look independent. Only a refit
    shows it. But no curve can follow noise from one level of ``by`` into another, and a refit that
    joined many levels would be slow, so there the residuals speak for those steps.
    """
    model, frame = solution.estimate.model, solution.estimate.observations.frame
    if model.cells is None or model.cells.size < FEW:
        return _likelihood_ratio(solution, series)
    for smooth in model.smooths:
        series = series.within(cells(smooth.factors, frame))
    return min(seen, _likelihood_ratio(solution, series))


def _likelihood_ratio(solution: Solution, series: Series) -> float:
    estimate, scores = solution.estimate, []
    model = solution.dense(COARSE).marginal.model
    for term, smooth in enumerate(model.smooths):
        model = model.with_smooth(
            term,
            options=smooth.options.changed(
                select=None, df=None, lam=0 if smooth.options.lam == 0 else None
            ),
        )
    for rho in (0.0, *ALTERNATIVE_RHO):
        rows = replace(estimate.observations, series=series, rho=rho)
        scores.append(solve(model, rows, [], solution).estimate.evidence)
    return float(ndtr(-np.sqrt(scores[0] - min(scores))))


def spread(standard: Floats, places: list[Floats]) -> Floats:
    """Koenker's form of the Breusch-Pagan test, against smooth change along any of the places."""
    columns = [np.ones(n := standard.shape[-1])]
    for x in places:
        order, place = np.argsort(x), np.empty(n)
        place[order] = np.searchsorted(ordered := x[order], ordered) / n
        columns += [np.cos(np.pi * j * place) for j in range(1, min(4, n // 15 + 2))]
    # The sizes of the residuals are less skewed than their squares, which would raise false alarms.
    sizes = np.abs(standard) - np.abs(standard).mean(axis=-1, keepdims=True)
    left, values, _ = np.linalg.svd(np.column_stack(columns), full_matrices=False)
    rank = np.count_nonzero(values > 1e-8 * values[0])  # few distinct x lower it
    if not 2 <= rank < n / 2:
        return np.ones(standard.shape[:-1])
    explained = np.square(sizes @ left[:, :rank]).sum(axis=-1)
    return np.asarray(chdtrc(rank - 1, n * explained / (np.vecdot(sizes, sizes) + 1e-300)))


def is_skewed(standard: Floats) -> Bools:
    """Whether each row of residuals is clearly skewed. Wild values count only as large ones."""
    n, errors = standard.shape[-1], standard - standard.mean(axis=-1, keepdims=True)
    errors /= errors.std(axis=-1, keepdims=True) + 1e-300
    cubes = errors.clip(-3, 3) ** 3 - 2.9 * errors.clip(-3, 3)
    z = cubes.mean(axis=-1) * np.sqrt(n) / np.maximum(cubes.std(axis=-1), 2.0)
    return np.asarray((np.abs(z) > SKEWED) & (n >= 40))  # fewer rows show nothing of a tail


def is_wild(plain: Floats, standard: Floats) -> Bools:
    """Whether each row of residuals clearly has heavy tails, by Geary's (1935) ratio.

    An uneven curve may have passed through the one wild reading. So it is enough that the residuals
    of the ``plain`` fit have one that is twice as large as any other.
    """
    second, first = np.moveaxis(np.partition(np.abs(plain), -2)[..., -2:], -1, 0)
    lone = (first > 2 * second) & (plain.shape[-1] >= LONE)
    ratio = np.abs(standard).mean(axis=-1) / (np.sqrt(np.mean(standard**2, axis=-1)) + 1e-300)
    error = np.sqrt((1 - 3 / np.pi) / standard.shape[-1])
    return np.asarray(lone | (np.sqrt(2 / np.pi) - ratio > max(SKEWED * error, 0.02)))


def outliers(standard: Floats, dof: float) -> tuple[int, float]:
    """Bonferroni's test of the largest residual, studentised by the others. Returns its row too."""
    squares = standard**2
    worst = int(squares.argmax())
    # A few more are set aside too, so that outliers cannot hide behind one another.
    rest = np.sort(squares)[: -1 - min(len(squares) // 25, 2)]
    share = 1 - (len(squares) - len(rest) - 1) / len(squares)
    expected = (1 - chdtrc(3, chdtri(1, 1 - share))) / share
    ratio = np.sqrt(squares[worst] * expected / max(float(rest.mean()), 1e-300))
    return worst, float(min(1.0, 2 * len(squares) * stdtr(max(0.8 * dof - 1, 1.0), -ratio)))
