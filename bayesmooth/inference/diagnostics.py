"""Tests of a fit's residuals. Each gives a p-value."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, chdtri, ndtr, stdtr

from bayesmooth.inference.series import Series
from bayesmooth.inference.solution import Solution
from bayesmooth.inference.solve import solve
from bayesmooth.numerics.arrays import Floats

RIVAL_RHO = (0.2, 0.5, 0.8)


def serial(standard: Floats, series: Series, edf: float) -> tuple[float, float]:
    """The lag-one correlation, and Durbin and Watson's test that it is positive."""
    from statsmodels.stats.stattools import durbin_watson

    follows = np.isfinite(series.gaps)
    pairs = np.stack([standard[follows], standard[series.previous[follows]]])
    # Each pair's own statistic, weighted by its sum of squares, pools over the series.
    sizes = (pairs**2).sum(axis=0)
    lag = 1 - float(np.average(durbin_watson(pairs[:, sizes > 0]), weights=sizes[sizes > 0]))
    return lag, float(ndtr(-(lag + min(edf / len(standard), 0.1)) * np.sqrt(len(sizes))))


def serial_evidence(solution: Solution, series: Series) -> float:
    """The likelihood ratio of AR(1) noise, at a few ρ.

    A curve that has followed correlated noise leaves residuals that look independent. Only a refit
    shows it.
    """
    estimate, scores = solution.estimate, []
    model = estimate.model if estimate.model.random else solution.dense(exact=False).model
    for term, smooth in enumerate(model.smooths):
        model = model.with_smooth(
            term,
            options=smooth.options.changed(
                select=None, df=None, lam=0 if smooth.options.lam == 0 else None
            ),
        )
    for rho in (0.0, *RIVAL_RHO):
        rows = replace(estimate.observations, series=series, rho=rho)
        scores.append(solve(model, rows, [], solution).estimate.evidence)
    return float(ndtr(-np.sqrt(scores[0] - min(scores))))


def spread(standard: Floats, places: list[Floats]) -> float:
    """Koenker's form of the Breusch-Pagan test, against smooth change along any of the places."""
    from statsmodels.stats.diagnostic import het_breuschpagan

    n, columns = len(standard), [np.ones(len(standard))]
    for x in places:
        rank = np.searchsorted(np.sort(x), x) / n
        columns += [np.cos(np.pi * j * rank) for j in range(1, min(4, n // 15 + 2))]
    design = np.column_stack(columns)[:, :n]
    # Few distinct x cannot carry every column.
    design = design[:, np.abs(np.diagonal(np.linalg.qr(design, mode="r"))) > 1e-8 * np.sqrt(n)]
    if not 2 <= design.shape[1] < n / 2:
        return 1.0
    # The square root tames the skew of squared residuals, which would raise false alarms.
    return float(het_breuschpagan(np.sqrt(np.abs(standard)), design)[1])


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
