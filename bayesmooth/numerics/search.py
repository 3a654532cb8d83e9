"""Minimise a criterion: globally along one axis, or by Newton's method along several."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.jit import compiled, plain
from bayesmooth.numerics.progress import advance

# The value at a point, and a function that gives the gradient and Hessian there.
type Objective = Callable[[Floats], tuple[float, Callable[[], tuple[Floats, Floats]]]]

REACH = 3.0  # how far, in steps, a parabola is trusted
DIPS = 3  # at most, that are refined along one axis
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
    """Find the place and value of one criterion's global minimum, from its values on a grid."""
    found = scan_each(
        lambda x, _: criterion(x.ravel()).reshape(x.shape), points, values[None], refinements
    )
    return float(found[0][0]), float(found[1][0])


def downhill(criterion: Callable[[Floats], Floats], start: float, low: float, high: float) -> float:
    """Find the nearest minimum along one axis, by parabolas through places 0.1 apart."""
    for _ in range(20):
        centre = min(max(start, low + 0.1), high - 0.1)
        left, middle, right = criterion(centre + np.array([-0.1, 0.0, 0.1]))
        step = 0.05 * (left - right) / max(left + right - 2 * middle, 1e-9)
        start = float(np.clip(centre + np.clip(step, -0.6, 0.6), low, high))
        if abs(start - centre) < 0.2:
            break
    return start


def scan_each(
    criterion: Callable[[Floats, Ints], Floats], points: Floats, values: Floats, refinements: int
) -> tuple[Floats, Floats]:
    """Refine the best few dips in each row of ``values`` by shrinking parabolas.

    ``criterion`` takes rows of places, and the row of ``values`` that each belongs to. Among ties,
    the highest place wins.
    """
    dips, around = np.empty((2, DIPS * len(values)), np.intp), np.empty((DIPS * len(values), 3))
    count = _hopeful_dips(plain(values), dips, around)
    row, centre, around = dips[0, :count], points[dips[1, :count]], around[:count]
    spacing = points[min(1, len(points) - 1)] - points[0]
    (moving,) = np.isfinite(around[:, 0] + around[:, 2]).nonzero()
    start, level = centre.copy(), np.zeros(len(row))
    for _ in range(3 * refinements + 1):
        stencils = np.empty((len(moving), 3))
        kept = _to_vertices(around, moving, start, spacing, refinements, centre, level, stencils)
        if not kept:
            break
        moving = moving[:kept]
        around[moving] = criterion(stencils[:kept], row[moving])
    order = np.argsort(-around[:, 1], kind="stable")  # so that each row's lowest is written last
    places, lowest = np.full(len(values), points[-1]), values[:, -1].copy()
    places[row[order]], lowest[row[order]] = centre[order], around[order, 1]
    return places, lowest


@compiled
def _hopeful_dips(values: Floats, dips: Ints, around: Floats) -> int:
    """List the row and place of each row's lowest dips, and the values about them. Count them."""
    count, last = 0, values.shape[1] - 1
    for row in range(len(values)):
        first, lowest = count, values[row].min()
        for i in range(last + 1):
            left, middle = values[row, i - 1] if i else np.inf, values[row, i]
            right = values[row, i + 1] if i < last else np.inf
            # A parabola dips at most an eighth of this below its best grid point.
            depth = left + right - 2 * middle if left + right < np.inf else 0.0
            if not (left >= middle < right and middle - depth / 4 <= lowest):
                continue
            slot = count
            if count - first == DIPS:  # it may take the place of the highest
                slot = first + int(around[first:count, 1].argmax())
                if middle >= around[slot, 1]:
                    continue
            dips[0, slot], dips[1, slot] = row, i
            around[slot, 0], around[slot, 1], around[slot, 2] = left, middle, right
            count = max(count, slot + 1)
    return count


@compiled
def _to_vertices(
    around: Floats,
    moving: Ints,
    start: Floats,
    spacing: float,
    refinements: int,
    centre: Floats,
    level: Floats,
    stencils: Floats,
) -> int:
    """Move each dip to its parabola's vertex. List the unsettled first, with places to try next."""
    kept = 0
    for i in moving:
        left, middle, right = around[i, 0], around[i, 1], around[i, 2]
        bend = left + right - 2 * middle
        shift = (left - right) / (2 * bend) if bend > 0 else REACH * np.sign(left - right)
        shift = 0.0 if np.isnan(shift) else min(max(shift, -REACH), REACH)
        moved = centre[i] + spacing * 0.1 ** level[i] * shift
        centre[i] = min(max(moved, start[i] - spacing), start[i] + spacing)
        level[i] += abs(shift) < REACH  # else the minimum is further on: keep the step
        if level[i] <= refinements:
            for j in range(3):
                stencils[kept, j] = centre[i] + (j - 1) * spacing * 0.1 ** level[i]
            moving[kept] = i
            kept += 1
    return kept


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


def by_differences(criterion: Callable[[Floats], Floats], count: int, step: float) -> Objective:
    """Give derivatives to a criterion of a few parameters, which takes rows of points at once."""
    axes, (first, second) = step * np.eye(count), np.triu_indices(count, 1)
    stencil = np.vstack([axes, -axes, axes[first] + axes[second], np.zeros(count)])

    def objective(point: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        rises = (values := criterion(point + stencil))[:-1] - values[-1]
        above, below = rises[: 2 * count].reshape(2, count)
        hessian, crossed = np.diag(above + below), rises[2 * count :] - above[first] - above[second]
        hessian[first, second] = hessian[second, first] = crossed
        return float(values[-1]), lambda: ((above - below) / (2 * step), hessian / step**2)

    return objective


def _direction(gradient: Floats, hessian: Floats) -> Floats:
    if not len(gradient):
        return gradient
    scale = 1 / np.sqrt(np.maximum(np.abs(hessian.diagonal()), 1e-10))
    values, vectors = np.linalg.eigh(hessian * np.outer(scale, scale))
    values = np.maximum(np.abs(values), 1e-7)
    return np.asarray(-scale * (vectors @ ((scale * gradient) @ vectors / values)))
