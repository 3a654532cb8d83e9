"""Decide whether the default model's noise is AR(1).

A curve can follow correlated noise, and correlated noise can stand in for a curve. So a test of
the residuals only says whether a trial is worth its time, and the evidence decides.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from bayesmooth.bases.basis import Covariate
from bayesmooth.inference import residual_tests
from bayesmooth.inference.estimate import residuals
from bayesmooth.inference.noise.reweighting import fit_noise
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.pipeline import Fitted, evidence
from bayesmooth.inference.residual_tests import PAIRS
from bayesmooth.inference.series import Series, beneath
from bayesmooth.inference.solution import Solution
from bayesmooth.inference.solve import solve
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Bools, Floats

SHORTEST = 30  # rows, below which no correlation can be told from the curve
SLIGHT = 0.05  # a correlation that would widen a band by only 5%, and so is not worth fitting
HIDDEN = (0.55, 0.85)  # values of ρ from which it is sought, beside the one that is seen
# Nuggets from which one is sought, each with how much correlation a curve may then have hidden.
NUGGETS = ((0.5, 0.0), (3.0, 0.05), (20.0, 0.15))
NUGGET = 2.0  # what a nugget must gain in −2 log evidence, as in AIC
ACROSS = 0.005  # the p-value at which noise is taken to run on from one level of by into another
# Each pair is for scattered x, and then for evenly spaced x, which are more often a time series.
SERIAL = (0.02, 0.15)  # the p-value of the test at which AR(1) noise is tried
CHASING = (0.25, 0.12)  # or the share of the rows that a curve uses, since it may be hiding it
NEEDED = (4.0, 0.5)  # the least gain in −2 log evidence for which it is kept
ERASED = 5.0  # and the further gain for each e-fold by which it raises the noise's variance
# Noise with a nugget is itself a smoother, which follows peaks and steps as well as a spline does.
SMOOTHER = 20.0  # So it needs this gain for each e-fold, and no gain always suffices.
QUIET = 0.5  # of the scatter that a family implies; what is less is the error of the curve alone
DECISIVE = 7.0  # a gain that always suffices, since it is odds of over 30 to 1


def seems_serial(p: Floats, edf: Floats, n: int, series: Series) -> Bools:
    """Whether AR(1) noise is worth a trial, given the test and the textbook fit's edf."""
    level = min(SERIAL[series.regular], ndtr(-SLIGHT * np.sqrt(min(n, PAIRS))))
    return np.asarray(((p < level) | (edf > CHASING[series.regular] * n)) & (n >= SHORTEST))


def trials(first: Fitted, xs: Sequence[Covariate], time: Floats) -> Iterator[Fitted]:
    """Fit with AR(1) noise, if the rows form series and there is any sign of it.

    Any fit with a nugget comes first, and one without is made only if it is asked for next.
    """
    solution, noise = first
    estimate, rows = solution.estimate, noise.observations
    if residual_tests.is_exact(estimate):
        return
    # The noise may run within each level of by, or along one series through all of them.
    ways = (True, False) if estimate.model.cells is not None else (True,)
    tests = {way: residual_tests.serial_in_window(solution, time, apart=way) for way in ways}
    found = {way: test for way, test in tests.items() if test is not None}
    if not found:
        return
    apart = True in found and (False not in found or found[False][1] >= min(found[True][1], ACROSS))
    # No curve follows noise across levels, and short curves use most of their rows in any case.
    long = rows.n >= SHORTEST * len(estimate.model.penalties)
    (lag, p, seen), chased = found[apart], estimate.edf * (apart and long)
    # The effects of short groups, or any groups' own curves, already take up slow runs. There a
    # family's independent fit is also the less biased.
    short = rows.n < SHORTEST * np.isinf(seen.gaps).sum()
    taken_up = any(short or term.is_curve for term in estimate.model.random)
    if (taken_up and noise.family) or not seems_serial(np.array(p), np.array(chased), rows.n, seen):
        return
    if (series := Series.of(time, estimate.model, rows.frame, apart=apart)) is None:
        return
    # A curve that has followed the noise leaves too little correlation in the residuals.
    starts = [max(lag, 0.2), *(rho for rho in HIDDEN if rho > lag + 0.15 and rows.n <= PAIRS)]
    with suppress(InputError):  # the noise may join more levels than can be solved together
        working = noise.weighted(rows)
        if noise.family is not None:  # correlated working rows have a σ, so their rival needs one
            working = replace(estimate.observations, known=False)
            estimate = solve(estimate.model, working, xs, solution).estimate
        start = _best(solution, xs, (replace(working, series=series, rho=rho) for rho in starts))
        if lag < 0.2 and start.estimate.evidence > estimate.evidence + rows.n * 0.2**2:
            return  # the score is about a parabola in ρ, and its lowest point is below zero
        pure = solve(estimate.model, start.estimate.observations, xs, start, "near")
        mixed = None if taken_up else _with_nugget(pure, xs, always=noise.family is not None)
        for near in filter(None, (mixed, pure)):
            own, gained = near.estimate.observations, estimate.evidence - near.estimate.evidence
            if own.rho > 0 and gained - _cost(own) > NEEDED[series.regular] / 2:
                serial = replace(noise, observations=rows.correlated_as(own))
                settled = not noise.varies and noise.family is None  # else the weights will move
                yield fit_noise(estimate.model, serial, xs, near, "held" if settled else "near")


def _best(start: Solution, xs: Sequence[Covariate], starts: Iterable[Observations]) -> Solution:
    fits = (solve(start.estimate.model, rows, xs, start) for rows in starts)
    return min(fits, key=lambda fit: fit.estimate.evidence)


def _with_nugget(pure: Solution, xs: Sequence[Covariate], *, always: bool) -> Solution | None:
    """Let part of the noise be independent, if that is better; or ``always``, as a count's is.

    AR(1) noise that lies beneath errors of measurement has far longer runs than the correlation
    of neighbours suggests. The starts keep about that correlation, which the data know best.
    """
    rows, score = pure.estimate.observations, pure.estimate.evidence
    series = rows.series
    assert series is not None
    starts = []
    for nugget, hidden in NUGGETS:
        rho = beneath(nugget, max(rows.rho, 0.1) + hidden * (1 - rows.rho))
        starts.append(
            replace(rows, series=replace(series, nugget=nugget), rho=min(rho, series.slowest))
        )
    if (start := _best(pure, xs, starts)).estimate.evidence > score + NUGGET / 2 and not always:
        return None
    found = solve(start.estimate.model, start.estimate.observations, xs, start, "near")
    return found if always or found.estimate.evidence + NUGGET < score else None


def _cost(rows: Observations) -> float:
    return NUGGET if rows.series and rows.series.nugget else 0.0


def gain(independent: Fitted, correlated: Fitted) -> float:
    """Give what AR(1) noise gains in −2 log evidence, or 0 if that is too little to keep it.

    To keep it wrongly costs little if the curve stays the same, and much if a real feature is given
    up to the noise. So the more it raises the noise's variance, the clearer it must be.
    """
    before, after = independent[0].estimate, correlated[0].estimate
    rows = after.observations
    assert rows.series is not None
    raised = 2 * np.log(after.sigma / before.sigma)
    if correlated[1].family is not None:  # whose dispersion lies in the weights
        if after.sigma < QUIET:
            return 0.0
        raised += 2 * np.log(before.observations.unit / rows.unit)
    if correlated[1].varies:  # the weights could hide a tall peak that has been given up
        raised = np.log(np.sum(residuals(after) ** 2) / np.sum(residuals(before) ** 2))
    raised = max(raised, 0.0)
    found = evidence(*independent) - evidence(*correlated) - _cost(rows)
    # The two fits may differ in their bases too, so ρ must also earn its place in its own fit.
    needed, own = (
        NEEDED[rows.series.regular],
        rows.n * max(rows.rho * rows.series.shared(rows.rho), 0.0) ** 2,
    )
    bar = min(needed + ERASED * raised, DECISIVE)
    if _cost(rows) and correlated[1].family is None:  # a family's nugget is its own scatter
        bar = needed + SMOOTHER * raised
    return found if found > bar and own > needed else 0.0
