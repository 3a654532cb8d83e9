"""Minimise a criterion: globally along one axis, or by Newton's method along several."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.progress import advance

# The value at a point, and a function that gives the gradient and Hessian there.
Objective: TypeAlias = Callable[[Floats], tuple[float, Callable[[], tuple[Floats, Floats]]]]

STENCIL = np.array([-1.0, 0.0, 1.0])
REACH = 3.0  # how far, in steps, a parabola is trusted
MAX_ITERATIONS = 200


@dataclass(frozen=True)
class Record:
    """How the search for the smoothing parameters went."""

    method: str
    converged: bool = True
    scores: tuple[float, ...] = ()  # the criterion after each step
    gradient: float = 0.0  # its largest entry at the end, among parameters not at a boundary
    boundary: tuple[str, ...] = ()  # what was estimated to have no variance: an ordinary answer

    @property
    def iterations(self) -> int:
        """The number of steps taken."""
        return max(len(self.scores) - 1, 0)


def grid(bounds: tuple[float, float], step: float) -> Floats:
    """Cover a range evenly, counting from its top, which rounding moves least."""
    low, high = bounds
    return high - step * np.arange(np.ceil((high - low) / step), -1, -1)


def scan(
    criterion: Callable[[Floats], Floats], points: Floats, values: Floats, refinements: int
) -> tuple[float, float]:
    """Find the global minimum: refine the best few dips of an even grid by shrinking parabolas.

    Returns the place and the value. Among ties, the highest place wins.
    """
    padded = np.concatenate([[np.inf], values, [np.inf]])
    dips = np.flatnonzero((values <= padded[:-2]) & (values < padded[2:]))
    if not len(dips):
        return float(points[-1]), float(values[-1])
    with np.errstate(invalid="ignore"):
        depth = padded[dips] + padded[dips + 2] - 2 * values[dips]
    inside = np.isfinite(depth)
    # A parabola dips at most depth / 8 below its best grid point.
    hopeful = values[dips] - np.where(inside, depth / 4, 0.0) <= values.min()
    chosen = np.flatnonzero(hopeful)[np.argsort(values[dips[hopeful]])[:3]]
    places, lowest = points[dips[chosen]], values[dips[chosen]]
    refine = inside[chosen]
    if refine.any():
        centre, step = places[refine], points[1] - points[0]
        around = padded[dips[chosen][refine, None] + np.arange(3)]
        limits, left = (centre - step, centre + step), refinements
        for _ in range(3 * refinements):
            shift = _vertex(around)
            centre = np.clip(centre + step * shift, *limits)
            if np.abs(shift).max() < REACH:  # else the minimum is further on: keep the same step
                if not left:
                    break
                step, left = step / 10, left - 1
            around = criterion((centre[:, None] + step * STENCIL).ravel()).reshape(-1, 3)
        else:
            centre = np.clip(centre + step * _vertex(around), *limits)
        places[refine], lowest[refine] = centre, around[:, 1]
    best = np.argmin(lowest)
    return float(places[best]), float(lowest[best])


def _vertex(values: Floats) -> Floats:
    left, middle, right = values.T
    with np.errstate(all="ignore"):
        bend = left + right - 2 * middle
        shift = np.where(bend > 0, (left - right) / (2 * bend), REACH * np.sign(left - right))
    return np.asarray(np.clip(np.nan_to_num(shift), -REACH, REACH))


def newton(
    objective: Objective, start: Floats, low: Floats, high: Floats, tolerance: float = 1e-9
) -> tuple[Floats, Record]:
    """Minimise within bounds, until a full step would gain less than ``tolerance``.

    Negative curvature is reflected, steps are capped, and each is halved until the value falls.
    A point at which the objective cannot be factored counts as no fall.
    """
    x = np.clip(start, low, high)
    value, derivatives = objective(x)
    scores, converged, largest = [value], False, 0.0
    while len(scores) <= MAX_ITERATIONS:
        gradient, hessian = derivatives()
        free = ~(((x <= low) & (gradient >= 0)) | ((x >= high) & (gradient <= 0)))
        largest = float(np.abs(gradient[free]).max(initial=0.0))
        step = np.zeros(len(x))
        step[free] = _direction(gradient[free], hessian[np.ix_(free, free)])
        gain = -float(gradient @ step) / 2
        if gain < tolerance:
            x, converged = np.clip(x + np.clip(step, -0.1, 0.1), low, high), True
            break
        step *= min(1.0, 5.0 / np.abs(step).max())
        for length in 0.5 ** np.arange(16):
            trial = np.clip(x + length * step, low, high)
            try:
                tried = objective(trial)
            except np.linalg.LinAlgError:
                continue
            if tried[0] < value:
                x, (value, derivatives) = trial, tried
                break
        else:  # rounding hides whatever gain is left
            converged = gain < 1e-2
            break
        scores.append(value)
        advance()
    return x, Record("Newton", converged, tuple(scores), largest)


def _direction(gradient: Floats, hessian: Floats) -> Floats:
    if not len(gradient):
        return gradient
    scale = 1 / np.sqrt(np.maximum(np.abs(hessian.diagonal()), 1e-10))
    values, vectors = np.linalg.eigh(hessian * np.outer(scale, scale))
    values = np.maximum(np.abs(values), 1e-7)
    return np.asarray(-scale * (vectors @ ((scale * gradient) @ vectors / values)))
