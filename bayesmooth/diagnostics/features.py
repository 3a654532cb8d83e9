"""Where a curve clearly rises and falls, judged over spans of every length at once."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayesmooth.diagnostics.slices import fine_grid, main_column
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats, Ints, chunks
from bayesmooth.posterior.fitted import Fitted

DRAWS = 4_000
# The share of 1 − level that the claims may risk. It is small because a flat curve can be
# mistaken in either direction and in several places, the more so if its noise is correlated.
RISKED = 0.12


def features(fit: Fitted, level: float, term: str | None, wrt: str | None) -> pd.DataFrame:
    """List the largest set of changes f(b) − f(a) whose signs all hold, and the turns between."""
    needs, risk = fit.core.needs(term), 1 - checks.probability("level", level)
    if not needs.xs:
        raise InputError("The model has no numeric x, so it neither rises nor falls.")
    x = main_column(fit, term, wrt)
    at = pd.DataFrame(fit.core.locate(fine_grid(fit, term, x), term=term).shown)
    band = fit.band(at, term=term, conditional=True)
    at, heights = (each[~band["extrapolated"]] for each in (at, band["estimate"].to_numpy()))
    slopes = fit.predict(at, derivative=1, wrt=x, term=term)
    by, credible = (
        [n for n in needs.by if n in at and n != x],
        fit.core.smoother.interval == "credible",
    )
    curves = list(at.groupby(by, sort=False, observed=True).indices.values()) if by else []
    curves, worst, scores = curves or [np.arange(len(at))], np.zeros(DRAWS), []
    for i, rows in enumerate(curves):
        draws = fit.draws(DRAWS, at.iloc[rows], seed=i, term=term)
        scores.append(_scores(draws, 1e-9 * np.abs(heights).max(initial=0), worst, credible))
    least = float(np.quantile(worst, 1 - (RISKED * risk if credible else risk)))
    least = max(least, -ndtri(RISKED * risk / len(curves)))
    if not credible and fit.test().p_value > risk:  # its band ignores that y chose the smoothing
        least = np.inf
    found = []
    for rows, z in zip(curves, scores, strict=True):
        own = _listed(_spans(len(rows)), z * (np.abs(z) > least), heights[rows], slopes[rows])
        found += [(name, *rows[list(places)]) for name, *places in own]
    names, *places = ([row[j] for row in found] for j in range(4))
    columns = {name: at[name].array[places[0]] for name in by}
    ends = {n: at[x].array[p] for n, p in zip(("x", "lower", "upper"), places, strict=True)}
    return pd.DataFrame(columns | {"feature": pd.array(names, dtype=str)} | ends)


def _spans(points: int) -> Ints:
    """Give the ends of spans whose lengths grow by half, and which overlap by three quarters."""
    found, length = [np.zeros((2, 0), dtype=np.intp)], points - 1
    while length >= 2:
        starts = np.linspace(
            0, points - 1 - length, 4 * (points - 1 - length) // max(length, 4) + 2
        )
        found.append(np.unique(starts.round()).astype(np.intp) + np.array([[0], [length]]))
        length = int(length / 1.5)
    return np.hstack(found)


def _scores(draws: Floats, tiny: float, worst: Floats, credible: bool) -> Floats:
    """Give each span's change over its standard error, and raise each draw's ``worst`` error.

    In a posterior, that is the largest score among the changes whose sign the draw reverses. A
    baseline does not shrink its changes, so there it is the largest standardised error.
    """
    (starts, ends), draws, scores = _spans(draws.shape[1]), np.ascontiguousarray(draws.T), []
    for part in chunks(len(starts), 200):
        changes = draws[ends[part]] - draws[starts[part]]
        mean, sd = changes.mean(axis=1)[:, None], changes.std(axis=1)[:, None] + tiny + 1e-300
        errors = np.abs(mean) * (changes * mean <= 0) if credible else np.abs(changes - mean)
        np.maximum(worst, (errors / sd).max(axis=0, initial=0.0), out=worst)
        scores.append((mean / sd)[:, 0])
    return np.concatenate(scores)


def _bridged(stretches: list[list[int]], heights: Floats) -> list[list[int]]:
    """Join neighbouring rises, unless the curve between them is under half as steep as both."""

    def rate(start: int, end: int) -> float:
        return float(heights[end] - heights[start]) / max(end - start, 1)

    found = stretches[:1]
    for before, after in pairwise(stretches):
        if 2 * rate(before[3], after[0]) > min(
            rate(before[0], before[3]), rate(after[0], after[3])
        ):
            found[-1] = found[-1][:2] + after[2:]
        else:
            found.append(after)
    return found


def _listed(
    spans: Ints, z: Floats, heights: Floats, slopes: Floats
) -> list[tuple[str, int, int, int]]:
    """Join the shortest clear spans into stretches, and put a turn between opposite ones."""
    stretches = []
    for sign in (1, -1):
        a, b = spans[:, sign * z > 0]
        holds = (a[:, None] <= a) & (b[:, None] >= b)
        joined: list[
            list[int]
        ] = []  # the first span's start and end, then the last's, and the sign
        for start, end in sorted(np.transpose([a, b])[holds.sum(axis=1) == 1].tolist()):
            if joined and start - joined[-1][3] <= min(end - start, joined[-1][3] - joined[-1][0]):
                joined[-1][2:4] = start, end
            else:
                joined.append([start, end, start, end, sign])
        stretches += _bridged(joined, sign * heights)
    stretches.sort(key=lambda each: each[0] + each[3])
    limits, turns = [[each[0], each[3]] for each in stretches], {}
    for i, (before, after) in enumerate(pairwise(stretches)):
        low, high, sign = before[2], after[1], before[4]
        if sign != after[4] and low < high:
            turn = low + int(np.argmax(sign * heights[low : high + 1]))
            turns[i] = [("peak" if sign > 0 else "trough", turn, low, high)]
            limits[i][1], limits[i + 1][0] = min(limits[i][1], turn), max(limits[i + 1][0], turn)
    found = []
    for i, ((first, last), each) in enumerate(zip(limits, stretches, strict=True)):
        if first < last:
            steepest = first + int(np.argmax(each[4] * slopes[first : last + 1]))
            found.append(("rising" if each[4] > 0 else "falling", steepest, first, last))
        found += turns.get(i, [])
    return found
