"""Rules that replace a distribution by a few weighted points, and quantiles of mixtures."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.jit import compiled

TABLE = 2048  # steps in each half of a table of Student's t


def gauss_rule(places: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """Find the nodes and weights that share their first 2·count moments with a distribution.

    Each row of ``weights`` is one distribution on the ``places``. The method is Golub and Welsch's
    (1969), with the recurrence found by Stieltjes's procedure.
    """
    centre, roots = (weights @ places)[..., None], np.sqrt(weights).reshape(-1, len(places))
    jacobi = np.zeros((len(roots), count + 1, count))
    _stieltjes((places - centre).reshape(roots.shape), roots, np.zeros(roots.shape), jacobi)
    nodes, vectors = np.linalg.eigh(jacobi[:, :count].reshape(*weights.shape[:-1], count, count))
    return nodes + centre, vectors[..., 0, :] ** 2


@compiled
def _stieltjes(x: Floats, present: Floats, carried: Floats, jacobi: Floats) -> None:
    for s in range(len(x)):
        for j in range(jacobi.shape[2]):
            mean = squares = 0.0
            for i in range(x.shape[1]):
                carried[s, i] = x[s, i] * present[s, i] - carried[s, i]
                mean += carried[s, i] * present[s, i]
            for i in range(x.shape[1]):
                carried[s, i] -= mean * present[s, i]
                squares += carried[s, i] ** 2
            jacobi[s, j, j], jacobi[s, j + 1, j] = mean, (length := np.sqrt(squares))
            for i in range(x.shape[1]):
                following = carried[s, i] / (length + 1e-300)
                present[s, i], carried[s, i] = following, length * present[s, i]


@lru_cache(32)
def latin_hypercube(count: int, dimensions: int) -> Floats:
    """Give probabilities that fill every stratum of each column once, in uncorrelated orders."""
    order: Floats = np.random.default_rng(0).standard_normal((count, dimensions))
    for _ in range(4):
        left, _, right = np.linalg.svd(order - order.mean(axis=0), full_matrices=False)
        order = (left @ right).argsort(axis=0).argsort(axis=0)
    return (order + 0.5) / count


def normal_rule(count: int) -> tuple[Floats, Floats]:
    """Give Gauss and Hermite's nodes and weights, for the standard normal distribution."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def normalised(log_weights: Floats) -> Floats:
    """Turn each row of logarithms into weights that sum to 1."""
    weights = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def log_logistic(z: Floats) -> Floats:
    """The log density of the standard logistic distribution."""
    return np.asarray(-np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z))))


def common_dof(weights: Floats, dof: Floats) -> Floats:
    """Average each row of degrees of freedom, to 1%, so that similar mixtures share a table."""
    return np.asarray(np.exp(np.log(np.vecdot(weights + 1e-300, dof)).round(2)))


def mixture_limits(
    weights: Floats, centres: Floats, squared_scales: Floats, dof: Floats, tail: float
) -> Floats:
    """Give the limits that leave ``tail`` on each side of mixtures of Student's t.

    There are one or more sets of mixtures. ``weights`` is (sets, components), ``dof`` is (sets,),
    and the others are (sets, components, points). The result is (2, sets, points).
    """
    distinct, which = np.unique(dof, return_inverse=True) if len(dof) > 1 else (dof, [0])
    tables = np.array([_upper_tail(each) for each in distinct.tolist()])
    out = np.empty((2, len(centres), centres.shape[2]))
    weights, centres, squared_scales = map(np.ascontiguousarray, (weights, centres, squared_scales))
    _solve(
        weights,
        centres,
        squared_scales,
        tables,
        -stdtrit(distinct, tail),
        np.asarray(which),
        tail,
        out,
    )
    return out


@lru_cache(256)
def _upper_tail(dof: float) -> Floats:
    """Tabulate P(T > z) at even steps of z / (2 + |z|), from −1 to 1."""
    steps = np.arange(TABLE) / TABLE
    upper = np.append(stdtr(dof, -2 * steps / (1 - steps)), 0.0)
    return np.concatenate([1 - upper[:0:-1], upper])


@compiled
def _solve(
    weights: Floats,
    centres: Floats,
    squared_scales: Floats,
    tables: Floats,
    multiples: Floats,
    which: Ints,
    tail: float,
    out: Floats,
) -> None:
    """Run Newton's method on the log of the tail, between the components' own limits."""
    sets, count, points = centres.shape
    # The inner loops run over the points, so that the processor can take several at once.
    inverse, moving = np.empty((count, points)), np.empty(points, np.uint32)
    low, high = np.empty(points), np.empty(points)  # that bracket each limit
    beyond, density = np.empty(points), np.empty(points)
    slot, share, rate = np.empty(points, np.uint32), np.empty(points), np.empty(points)
    for s in range(sets):
        table, (used,) = tables[which[s]], np.nonzero(weights[s] > 0)
        for k in used:
            for i in range(points):
                inverse[k, i] = 1 / np.sqrt(max(squared_scales[s, k, i], 1e-300))
        for side in range(2):
            x, sign, multiple = out[side, s], 2.0 * side - 1, multiples[which[s]]
            x[:], low[:], high[:], moving[:] = 0.0, np.inf, -np.inf, 1
            for k in used:
                weight = weights[s, k]
                for i in range(points):
                    own = sign * centres[s, k, i] + multiple / inverse[k, i]
                    x[i] += weight * own
                    low[i], high[i] = min(low[i], own), max(high[i], own)
            first, last = np.uint64(0), np.uint64(points)
            for _ in range(60):
                beyond[:], density[:] = 0.0, 0.0
                for k in used:
                    weight = weights[s, k]
                    for i in range(first, last):
                        z = (x[i] - sign * centres[s, k, i]) * inverse[k, i]
                        squeeze = 1 / (2 + abs(z))
                        place = (z * squeeze + 1) * TABLE
                        step: Any = np.int32(place)  # bounded as a whole number, in case of NaN
                        slot[i] = min(max(step, 0), 2 * TABLE - 1)
                        share[i], rate[i] = place - slot[i], squeeze * squeeze * inverse[k, i]
                    for i in range(first, last):
                        above = table[slot[i]]
                        fall = above - table[slot[i] + np.uint32(1)]
                        beyond[i] += weight * (above - share[i] * fall)
                        density[i] += weight * fall * rate[i]
                for i in range(first, last):
                    if moving[i]:
                        low[i], high[i] = (x[i], high[i]) if beyond[i] > tail else (low[i], x[i])
                        excess = 2 * (beyond[i] - tail) / (beyond[i] + tail)
                        x[i] += excess * beyond[i] / (2 * TABLE * density[i])
                        if not low[i] <= x[i] <= high[i]:
                            x[i] = (low[i] + high[i]) / 2
                        elif abs(excess) < 0.02:  # the step just taken leaves about its square
                            moving[i] = 0
                while first < last and not moving[first]:
                    first += np.uint64(1)
                while first < last and not moving[last - np.uint64(1)]:
                    last -= np.uint64(1)
                if first == last:
                    break
            x *= sign
