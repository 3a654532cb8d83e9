"""Decide whether a basis is too small for what the data hold."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import chdtrc

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.knots import named
from bayesmooth.bases.spline import Spline
from bayesmooth.inference.estimate import Estimate, errors_of
from bayesmooth.inference.observations import Observations, Rowwise, sums_of_squares
from bayesmooth.inference.solution import Solution, leverages
from bayesmooth.inference.waves import BINS, Bins, breaks_for, rows_by_code
from bayesmooth.inputs import checks
from bayesmooth.model.frame import Frame
from bayesmooth.model.groups import Random
from bayesmooth.model.model import Model
from bayesmooth.model.term import Smooth, cells
from bayesmooth.numerics.arrays import Floats, Ints

MAX_AUTOMATIC_K = 1280  # five doublings of the usual size, and seconds to decompose
# Error bars that are too small would crowd any basis. From this size, scatter beyond them must form
# a pattern before it earns more functions.
TRUSTED_K = 100
PER_TURN = 2.2  # functions for each half-cycle
NOISELESS = 1e4  # times the rounding floor: smaller residuals say nothing of the basis
CROWDED = 0.6  # the share of its functions that a curve may use before it is cramped
STRETCH, FULL = 8, 0.85  # so many neighbouring functions are cramped if it uses this share of them
PER_CYCLE = 8  # functions for each cycle of a wave, which show its first four harmonics
FAINT_ROWS = 5_000  # with more, any wave that shows in the residuals has already grown the basis
MOST_FORMED_K = 320  # past which weighing the forms again would take seconds


def functions_of(smooth: Smooth) -> int:
    """The number of independent functions in each of a smooth's curves."""
    return int(smooth.basis.settings.get("k", smooth.basis.size))


def largest(model: Model, term: int, x: Covariate) -> int:
    """The size that a smooth may grow to; 0 if its options fix it."""
    smooth = model.smooths[term]
    room = smooth.cell_size + (checks.MAX_COEFFICIENTS // 2 - model.size) // len(smooth.reach)
    most = (
        0
        if smooth.options.lam == 0 or "knots" in smooth.basis.settings
        else smooth.options.largest(x) or 0
    )
    return min(most, checks.MAX_SHAPED if smooth.options.shapes else MAX_AUTOMATIC_K, room)


def wanted_sizes(
    model: Model,
    term: int,
    x: Covariate,
    observations: Observations,
    edf: Floats,
    errors: Rowwise,
    sigma: Floats,
    floor: Floats | float,
) -> Ints:
    """For each series, the size to try next, or 0."""
    smooth = model.smooths[term]
    k, most = functions_of(smooth), largest(model, term, x)
    noisy = sigma**2 * observations.n >= NOISELESS * floor
    if k >= most or not noisy.any():
        return np.zeros(len(edf), dtype=np.intp)
    crowded = edf > CROWDED * k
    if observations.known and k >= TRUSTED_K:
        dof = np.maximum(observations.n - edf, 1)
        (squares,) = observations.total(partial(sums_of_squares, errors))
        sigma = np.sqrt(np.maximum(squares / dof, 1.0))
        crowded &= chdtrc(dof, squares) > 0.001
    needed = missed(smooth, x, observations, errors, sigma)[1]
    # Doublings, so that series share their sizes.
    doublings = np.where(crowded, 1, np.ceil(np.log2(np.clip(needed / k, 2, 32))))
    sizes = np.minimum(k * 2**doublings, most).astype(np.intp)
    return np.where(noisy & (crowded | (needed > 0)), sizes, 0)


def for_form(solution: Solution, term: int, x: Covariate, most: int | None = None) -> int:
    """Give the size to try for a smooth whose chosen form is cramped, or 0.

    The basis was sized under the cubic prior, to which a faint wave is not worth more functions. A
    wave also needs some for its harmonics, and an uneven form may use all those of one stretch.
    """
    model, rows = solution.estimate.model, solution.estimate.observations
    smooth = model.smooths[term]
    assert isinstance(smooth.options, Spline)
    assert smooth.x is not None
    k, form = functions_of(smooth), smooth.options.form
    cramped = k < PER_CYCLE * form.cycles
    if form.power and len(model.penalties) == 1 and not model.random and k > 2 * STRETCH:
        some = rows.take(slice(None, None, rows.frame.n // 1000 + 1))
        order = np.argsort(some.frame.numbers(smooth.x))
        used = leverages(model, solution.covariance, some)[order].cumsum() * rows.n / some.n
        used = np.interp(np.linspace(0, some.n - 1, k - 2), np.arange(some.n), used)
        cramped = rows.series is None and np.max(used[STRETCH:] - used[:-STRETCH]) > FULL * STRETCH
    needed = 0
    if rows.n <= FAINT_ROWS and not cramped:
        errors = errors_of(solution.estimate)  # whose own size is used, as error bars may be wrong
        sigma = np.sqrt(
            rows.total(partial(sums_of_squares, errors))[0] / max(rows.n - solution.estimate.edf, 1)
        )
        needed = int(missed(smooth, x, rows, errors, sigma + 1e-300)[1][0])
    cramped |= needed > k / 2
    wanted = min(
        max(2 * k, 2 * needed), largest(model, term, x), MOST_FORMED_K, most or MOST_FORMED_K
    )
    return wanted if cramped and wanted > 1.2 * k else 0


def missed(
    smooth: Smooth, x: Covariate, observations: Observations, errors: Rowwise, sigma: Floats
) -> tuple[Ints, Floats]:
    """For each series, give the half-cycles of any wave left, and the k that it needs."""
    assert smooth.x is not None
    k, curves = functions_of(smooth), {0: x}
    curve_of = partial(cells, smooth.factors) if smooth.factors else None
    if curve_of is not None:
        members = rows_by_code(curve_of(observations.frame))
        curves = {code: replace(x, values=x.values[rows]) for code, rows in members.items()}
    breaks = {code: breaks_for(own.distinct) for code, own in curves.items()}
    reached = np.array([k * _resolution(smooth, x, own) for own in curves.values()])
    bins = Bins(smooth.x, breaks, curve_of, smooth.multiplier, smooth.basis.period)
    turns = bins.half_cycles(observations, errors, sigma, [int(each / 3) for each in reached])
    return turns.max(axis=0), (PER_TURN * turns * k / reached[:, None]).max(axis=0)


def missed_by_groups(term: Random, estimate: Estimate) -> int:
    """Give the k that the waves left in the largest groups' residuals need, or 0."""
    rows, group_of = estimate.observations, partial(_codes, term.grouping.name)
    if not term.is_curve or term.x is None or estimate.sigma**2 * rows.n < NOISELESS * rows.floor:
        return 0
    largest, counts = largest_groups(term, rows, 20, fewest=3 * term.cell_size)
    if not len(largest):
        return 0
    x, codes, breaks = rows.frame.numbers(term.x), group_of(rows.frame), {}
    for group, count in zip(largest.tolist(), counts.tolist(), strict=True):
        own = x[codes == group]
        if len(own) < count:  # its rows are elsewhere, so the x of all the groups stand in
            breaks[group] = breaks_for(np.unique(x), min(count // 2, BINS))
        else:
            breaks[group] = breaks_for(np.unique(own))
    slowest, sigma = [term.cell_size // 3] * len(largest), np.array([estimate.sigma])
    turns = Bins(term.x, breaks, group_of).half_cycles(rows, errors_of(estimate), sigma, slowest)
    return int(PER_TURN * np.median(turns[turns > 0])) if turns.any() else 0


def largest_groups(term: Random, rows: Observations, most: int, fewest: int) -> tuple[Ints, Ints]:
    """List at ``most`` so many of the groups that have ``fewest`` rows or more, and their sizes."""
    (counts,) = rows.total(partial(_counts, term.grouping.name, term.groups))
    largest = np.argsort(-counts, kind="stable")[:most]
    largest = largest[counts[largest] >= fewest]
    return largest, counts[largest]


def _resolution(smooth: Smooth, x: Covariate, own: Covariate) -> float:
    """The share of its functions that a curve has, at the spacing where its own x are densest."""
    if smooth.basis.period is not None:
        return 1.0
    k, ends = functions_of(smooth), np.searchsorted(x.distinct, own.distinct[[0, -1]])
    if named(getattr(smooth.options, "knots", None), "quantile", "graded", "curvature"):
        return float(ends[1] - ends[0] + 1) / len(x.distinct)
    fullest = np.histogram(own.distinct, k, (x.distinct[0], x.distinct[-1]))[0].max()
    beyond_chance = max(fullest - 3 * np.sqrt(fullest), 1.0)
    return float(
        min(len(own.distinct) / (k * beyond_chance), np.ptp(own.distinct) / np.ptp(x.distinct))
    )


def _codes(grouping: str, frame: Frame) -> Ints:
    return frame.codes[grouping]


def _counts(grouping: str, groups: int, rows: Observations) -> list[Floats]:
    return [np.bincount(rows.frame.codes[grouping], minlength=groups)]
