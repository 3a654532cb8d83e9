"""Tests of a fit's residuals. Each gives a p-value.

statsmodels has two of them, but importing it would add over a second to every summary.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, chdtri, ndtr, stdtr

from bayesmooth.inference.series import Series
from bayesmooth.inference.solution import COARSE, Solution
from bayesmooth.inference.solve import solve
from bayesmooth.model.term import cells
from bayesmooth.numerics.arrays import Floats
from bayesmooth.solvers.products import FEW

ALTERNATIVE_RHO = (0.2, 0.5, 0.8)  # within 0.15 of any ρ that matters
PAIRS = 5_000  # rows, which give a mean leverage to about 1%


def serial(standard: Floats, series: Series, taken: float) -> tuple[float, float]:
    """The lag-one correlation, and Durbin and Watson's test that it is positive.

    ``taken`` is how far fitting lowers that correlation.
    """
    follows = np.isfinite(series.gaps)
    later, earlier = standard[follows], standard[series.previous[follows]]
    lag = float(2 * later @ earlier / (later @ later + earlier @ earlier))
    return lag, float(ndtr(-(lag + min(taken, 0.1)) * np.sqrt(len(later))))


def without_common_curve(standard: Floats, solution: Solution) -> Floats:
    """Take out the bias that levels of one shape share, which would pass for correlation."""
    estimate = solution.estimate
    for smooth in estimate.model.smooths:
        if smooth.factors:
            rows = smooth.local_rows(estimate.observations.frame)
            half, pull = rows.half_gram(), rows.sparse().T @ standard
            standard = standard - rows @ np.linalg.lstsq(half + half.T, pull, rcond=1e-10)[0]
    return standard


def shared_leverage(solution: Solution, series: Series) -> float:
    """The mean weight of a row's predecessor in its fitted value, over an even share of the rows.

    It is edf/n for one curve, but far less where neighbours lie on different curves.
    """
    estimate = solution.estimate
    later = np.flatnonzero(np.isfinite(series.gaps))
    later = later[:: len(later) // PAIRS + 1]
    own, before = (
        estimate.observations.whiten(lambda frame, _: estimate.model.rows(frame), rows)
        for rows in (later, series.previous[later])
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


def spread(standard: Floats, places: list[Floats]) -> float:
    """Koenker's form of the Breusch-Pagan test, against smooth change along any of the places."""
    n, columns = len(standard), [np.ones(len(standard))]
    for x in places:
        rank = np.searchsorted(np.sort(x), x) / n
        columns += [np.cos(np.pi * j * rank) for j in range(1, min(4, n // 15 + 2))]
    # The sizes of the residuals are less skewed than their squares, which would raise false alarms.
    sizes = np.abs(standard) - np.abs(standard).mean()
    design = np.column_stack(columns)
    slopes, _, rank, _ = np.linalg.lstsq(design, sizes, rcond=1e-8)  # few distinct x lower the rank
    if not 2 <= rank < n / 2:
        return 1.0
    return float(chdtrc(rank - 1, n * (sizes @ design @ slopes) / max(sizes @ sizes, 1e-300)))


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
