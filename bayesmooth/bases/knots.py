"""Where the pieces of a spline join."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from bayesmooth.bases.basis import Covariate
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import positions
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import SPARSE, STRAY, Floats, distinct_of

RULES = ("quantile", "graded", "uniform", "all", "curvature")
type Knots = Literal["quantile", "graded", "uniform", "all", "curvature"] | ArrayLike


def named(knots: Any, *rules: str) -> bool:
    """Whether the ``knots`` option is one of these rules."""
    return isinstance(knots, str) and knots in rules


def quantiles(distinct: Floats, count: int, halvings: int = 0) -> Floats:
    """Spread ``count`` points evenly through the ranks of sorted, distinct values.

    Each of the ``halvings`` spends two of them on dividing the interval at each end.
    """
    rank = np.linspace(0, len(distinct) - 1, count - 2 * halvings)
    if halvings:
        near = rank[1:2] / 2.0 ** np.arange(1, halvings + 1)
        rank = np.sort(np.concatenate([rank, near, rank[-1] - near]))
    below = np.minimum(rank.astype(np.intp), len(distinct) - 2)
    points = distinct[below] + (rank - below) * (distinct[below + 1] - distinct[below])
    points[-1] = distinct[-1]
    return distinct_of(points)


def is_skewed(distinct: Floats) -> bool:
    """Whether the median lies in the outer sixth of the range."""
    return bool(
        abs((distinct[len(distinct) // 2] - distinct[0]) / (distinct[-1] - distinct[0]) - 0.5)
        > 1 / 3
    )


def place(knots: Any, x: Covariate, count: int) -> Floats:
    """Return breakpoints that cover x, ends included. Quantiles stand in until a pilot fit."""
    low, high = x.distinct[[0, -1]]
    if not isinstance(knots, str):
        breaks = listed(knots, x)
        slack = 1e-9 * (high - low)  # knots copied from printed values may just miss an end
        if breaks[0] > low + slack or breaks[-1] < high - slack:
            first, last, start, end = x.axis.decode(np.array([breaks[0], breaks[-1], low, high]))
            raise InputError(
                f"knots run from {first} to {last}, but {x.name} runs from {start} to {end}. "
                "List the breakpoints with both ends."
            )
        return breaks
    if checks.choice("knots", knots, RULES) == "uniform":
        return np.unique(np.linspace(low, high, count))
    if knots == "graded":  # down to about one value in each end's interval
        halvings = int(np.clip(np.log2(len(x.distinct) / count) + 0.7, 0, count // 6))
        return quantiles(x.distinct, count, halvings)
    if knots != "all":
        return quantiles(x.distinct, count)
    if len(x.distinct) > checks.MAX_K:
        raise InputError(
            f"knots='all' needs {len(x.distinct):,} knots for {x.name}. Past {checks.MAX_K:,} it "
            "is only for a lone cubic spline with order=2: leave knots out."
        )
    return x.distinct.copy()


def widest_gap(knots: Any) -> float:
    """The gap that a spline bridges, in ranges of the other x. Listed knots stay as listed.

    Knots that follow the data could bridge more, but a reading so far off would then decide the
    tests of the curve. With a knot at every x, only rounding sets a limit.
    """
    if not isinstance(knots, str):
        return np.inf
    return {"uniform": STRAY, "all": 1e4}.get(knots, SPARSE)


def by_curvature(
    x: Covariate, pilot: Callable[[Floats], Floats], count: int, sigma: float
) -> Floats:
    """Place breakpoints with density |f″|^(2/5), the best for a local fit's squared error.

    ``pilot`` gives one column for each curve. A fifth of the knots follow the quantiles, so that
    no stretch goes without.
    """
    fine = quantiles(x.distinct, min(len(x.distinct), 1000))
    fine = np.interp(np.linspace(0, 1, 1001), np.linspace(0, 1, len(fine)), fine)
    slopes = np.gradient(pilot(fine), fine, axis=0)
    gaps = np.diff(fine)
    bend = np.linalg.norm(np.diff(slopes, axis=0), axis=1) / gaps
    need = (bend + 1e-6 * sigma / (fine[-1] - fine[0]) ** 2) ** 0.4 * gaps
    share = np.append(0.0, np.cumsum(0.8 * need / need.sum() + 0.2 / len(need)))
    return np.unique(np.interp(np.linspace(0, share[-1], count), share, fine))


def listed(knots: Any, x: Covariate) -> Floats:
    """Check breakpoints that the user gave."""
    breaks = np.sort(positions("knots", knots, x.axis))
    if not 2 <= len(breaks) <= checks.MAX_K:
        raise InputError(
            f"knots lists {len(breaks):,} breakpoint(s): give from 2 to {checks.MAX_K:,}, both "
            "ends included, or set their number with k."
        )
    if not (np.diff(breaks) > 0).all():
        raise InputError("knots has a repeated or missing value: list each breakpoint once.")
    return breaks


def check_size(k: int | None, knots: Any, size: int) -> None:
    """Refuse a ``k`` that contradicts knots which already fix the size."""
    if (
        k is not None
        and k != size
        and not named(knots, "quantile", "graded", "uniform", "curvature")
    ):
        raise InputError(f"k={k} disagrees with knots, which give k={size}: leave k out.")
