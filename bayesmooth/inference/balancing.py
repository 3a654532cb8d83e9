"""Find how each surface's penalty is best shared among its margins.

Each wiggle's log λ is a smooth function of a few parameters, so Newton's method moves those and
every λ together. That needs only Cholesky factors, and leaves the one decomposition for afterwards.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from bayesmooth.inference.layout import Layout
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.parameters import balance_parameters
from bayesmooth.inference.path import Scale
from bayesmooth.model.model import Model, Penalty
from bayesmooth.model.surface import Surface
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.search import newton
from bayesmooth.solvers.coordinates import Coordinates
from bayesmooth.solvers.dense import Problem
from bayesmooth.solvers.products import Reduced

STEP = 1e-3  # of the differences that carry the derivatives over to the parameters
REACH = 5.0  # the most standard deviations of its prior by which a parameter may stray
RATIO = 30.0  # the largest log ratio of two margins' λ, which leaves one of them straight
# Other starts: a fine wave shows only when λ is far smaller, and best under a high floor.
LEVELS, HIGH_FLOOR = (-5.0, -9.0, -13.0), 8.0


def is_open(model: Model) -> bool:
    """Whether any surface has a balance to be estimated."""
    return any(isinstance(smooth, Surface) and smooth.open.any() for smooth in model.smooths)


def rebalanced(
    model: Model, rows: Observations, reduced: Reduced, lam: Floats | None, *, afresh: bool = False
) -> Model:
    """Give the surfaces their best balance. The search starts at ``lam``, if that is known.

    If the bases are new, the search is ``afresh``, and tries some rougher starts too.

    The ratios of the margins' λ are REML's. The other parameters are at their posterior mode.
    """
    layout, penalties = Layout.of(model, reduced), model.penalties
    scale = Scale(rows.n, len(layout.labels), rows.known)
    problem, totals = _problem(model, reduced, layout)
    # Each penalty has its log λ, and then the open parameters of any balance.
    start, low, high, centre, precision = np.vstack(
        [_ranges(p, totals[j], None if lam is None else lam[j]) for j, p in enumerate(penalties)]
    ).T
    edges = np.cumsum([0, *(1 + len(balance_parameters(penalty)) for penalty in penalties)])
    own = [slice(*ends) for ends in pairwise(edges)]

    def objective(point: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        logs = [_logs(penalty, point[part]) for penalty, part in zip(penalties, own, strict=True)]
        solved = problem.solve(np.exp(np.concatenate(logs)))

        def derivatives() -> tuple[Floats, Floats]:
            gradient, hessian = scale.derivatives(solved)
            slopes = np.split(gradient, np.cumsum([len(each) for each in logs])[:-1])
            parts = map(_differences, penalties, (point[part] for part in own), slopes, strict=True)
            jacobian, bend = (block_diag(*each) for each in zip(*parts, strict=True))
            return (
                jacobian @ gradient + 2 * precision * (point - centre),
                jacobian @ hessian @ jacobian.T + bend + 2 * np.diag(precision),
            )

        score = scale.score(solved.deviance, solved.logdet)
        return float(score + precision @ (point - centre) ** 2), derivatives

    for penalty, part, total in zip(penalties, own, totals, strict=True) if afresh else ():
        if penalty.is_local and isinstance(penalty.smooth, Surface):
            trials = np.tile(start, (1 + len(LEVELS), 1))
            rough = [HIGH_FLOOR * (p.name == "floor") for p in balance_parameters(penalty)]
            trials[1:, part] = [[np.log(total) + level, *rough] for level in LEVELS]
            start = min(trials, key=lambda trial: objective(trial)[0])
    found = newton(objective, start, low, high, tolerance=1e-2)[0]
    for penalty, part in zip(penalties, own, strict=True):
        if isinstance(surface := model.smooths[penalty.term], Surface):
            balances = surface.balances.copy()
            balances[penalty.cell, surface.open] = found[part][1:]
            model = model.with_smooth(penalty.term, balances=balances)
    return model


def _problem(model: Model, reduced: Reduced, layout: Layout) -> tuple[Problem, list[float]]:
    """Pose the ridge problem in which each wiggle of a surface has a λ of its own.

    Also give each penalty's sum of squares.
    """
    root = np.asarray(reduced.root)
    q = np.linalg.qr(root @ layout.fixed)[0]
    parts = [root[:, columns] @ wiggle for columns, wiggle in layout.wiggles]
    parts = [part - q @ (q.T @ part) for part in parts]
    widths = []
    for penalty, part in zip(model.penalties, parts, strict=True):
        widths += [1] * part.shape[1] if isinstance(penalty.smooth, Surface) else [part.shape[1]]
    blocks = tuple(slice(*ends) for ends in pairwise(np.cumsum([0, *widths]).tolist()))
    none = np.zeros((0, sum(widths)))
    coordinates = Coordinates(none, none, 0, blocks, (), 0.0, ())
    problem = Problem(coordinates, np.hstack(parts), reduced.z - q @ (reduced.z @ q), reduced.rss)
    return problem, [float(np.vdot(part, part)) + 1e-100 for part in parts]


def _ranges(penalty: Penalty, total: float, lam: float | None) -> Floats:
    """For each of a penalty's parameters, give its start, its bounds and its normal prior."""
    level, stated = np.log(total), penalty.smooth.options.lam
    if stated is not None:
        first = [*[np.clip(np.log(stated + 1e-300), level - 60, level + 40)] * 3, 0.0, 0.0]
    else:  # away from the top, where the criterion is flat
        start = level - 6 if lam is None else min(np.log(lam + 1e-300), level - 1)
        first = [start, level - 45, level + 6, 0.0, 0.0]
    rest = [
        [p.start, p.centre - REACH * p.width, p.centre + REACH * p.width, p.centre, p.width**-2]
        if p.link == "identity"
        else [p.start, -RATIO, RATIO, 0.0, 0.0]
        for p in balance_parameters(penalty)
    ]
    return np.array([first, *rest])


def _logs(penalty: Penalty, own: Floats) -> Floats:
    """Give the log λ of a penalty's blocks, from its parameters along the last axis."""
    if not isinstance(surface := penalty.smooth, Surface):
        return own
    fitted = surface.balances[penalty.cell]
    u = np.tile(fitted, (*own.shape[:-1], 1))
    u[..., surface.open] = own[..., 1:]
    return np.asarray(own[..., :1] + surface.balance.logs(u) - surface.balance.logs(fitted))


def _differences(penalty: Penalty, own: Floats, slope: Floats) -> tuple[Floats, Floats]:
    """Give the Jacobian of those log λ, and their Hessians weighted by the criterion's slope."""
    steps = STEP * np.eye(len(own))

    def jacobian(points: Floats) -> Floats:
        above, below = (_logs(penalty, points[..., None, :] + s * steps) for s in (1, -1))
        return np.asarray((above - below) / (2 * STEP))

    middle, moved = jacobian(own), jacobian(own + steps)
    bend = (moved - middle) @ slope / STEP
    return middle, (bend + bend.T) / 2
