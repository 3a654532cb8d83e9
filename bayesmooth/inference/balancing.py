"""Find how each surface's penalty is best shared among its margins.

Each wiggle's log λ is a smooth function of a few parameters, so Newton's method moves those and
every λ together. That needs only Cholesky factors, and leaves the one decomposition for afterwards.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from bayesmooth.inference.layout import Layout
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.parameters import balance_parameters
from bayesmooth.inference.path import Scale
from bayesmooth.model.model import Model, Penalty
from bayesmooth.model.surface import Surface
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.search import Objective, newton
from bayesmooth.solvers.coordinates import Coordinates
from bayesmooth.solvers.dense import Problem
from bayesmooth.solvers.products import Reduced

STEP = 1e-3  # of the differences that carry the derivatives over to the parameters
REACH = 5.0  # the most standard deviations of its prior by which a parameter may stray
RATIO = 30.0  # the largest log ratio of two margins' λ, which leaves one of them straight
MANY = 400  # wiggles, past which the search starts from the best balance of the gentlest alone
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
    parts, response = _wiggles(reduced, layout)
    totals = [float(np.vdot(part, part)) + 1e-100 for part in parts]
    # Each penalty has its log λ, and then the open parameters of any balance.
    start, low, high, centre, precision = np.vstack(
        [_ranges(p, totals[j], None if lam is None else lam[j]) for j, p in enumerate(penalties)]
    ).T
    edges = np.cumsum([0, *(1 + len(balance_parameters(penalty)) for penalty in penalties)])
    own = [slice(*ends) for ends in pairwise(edges)]

    def objective_over(kept: list[slice | Ints]) -> Objective:
        """The criterion of a model that has only some of each penalty's wiggles."""
        some = [part[:, columns] for part, columns in zip(parts, kept, strict=True)]
        problem = _problem(penalties, some, response, reduced.rss)
        curves = [partial(_logs, p, columns) for p, columns in zip(penalties, kept, strict=True)]

        def objective(point: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
            logs = [curve(point[part]) for curve, part in zip(curves, own, strict=True)]
            solved = problem.solve(np.exp(np.concatenate(logs)))

            def derivatives() -> tuple[Floats, Floats]:
                gradient, hessian = scale.derivatives(solved)
                slopes = np.split(gradient, np.cumsum([len(each) for each in logs])[:-1])
                each = map(_differences, curves, (point[part] for part in own), slopes, strict=True)
                jacobian, bend = (block_diag(*blocks) for blocks in zip(*each, strict=True))
                return (
                    jacobian @ gradient + 2 * precision * (point - centre),
                    jacobian @ hessian @ jacobian.T + bend + 2 * np.diag(precision),
                )

            score = scale.score(solved.deviance, solved.logdet)
            return float(score + precision @ (point - centre) ** 2), derivatives

        return objective

    objective = objective_over([slice(None)] * len(parts))
    if lam is None and max(part.shape[1] for part in parts) > MANY:
        coarse = objective_over([_gentlest(penalty) for penalty in penalties])
        start = newton(coarse, start, low, high, tolerance=1e-2)[0]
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


def _wiggles(reduced: Reduced, layout: Layout) -> tuple[list[Floats], Floats]:
    """Give each penalty's design, and the response, beyond the unpenalised columns."""
    root = np.asarray(reduced.root)
    q = np.linalg.qr(root @ layout.fixed)[0]
    parts = [root[:, columns] @ wiggle for columns, wiggle in layout.wiggles]
    return [part - q @ (q.T @ part) for part in parts], reduced.z - q @ (reduced.z @ q)


def _problem(penalties: list[Penalty], parts: list[Floats], z: Floats, rss: float) -> Problem:
    """Pose the ridge problem in which each wiggle of a surface has a λ of its own."""
    widths = []
    for penalty, part in zip(penalties, parts, strict=True):
        widths += [1] * part.shape[1] if isinstance(penalty.smooth, Surface) else [part.shape[1]]
    blocks = tuple(slice(*ends) for ends in pairwise(np.cumsum([0, *widths]).tolist()))
    none = np.zeros((0, sum(widths)))
    return Problem(Coordinates(none, none, 0, blocks, (), 0.0, ()), np.hstack(parts), z, rss)


def _gentlest(penalty: Penalty) -> slice | Ints:
    """Pick the third of a surface's wiggles that the textbook penalises least; or all a curve's."""
    if not isinstance(surface := penalty.smooth, Surface):
        return slice(None)
    order = surface.balance.logs(surface.balance.textbook).argsort(kind="stable")
    return np.asarray(order[: len(order) // 3])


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


def _logs(penalty: Penalty, kept: slice | Ints, own: Floats) -> Floats:
    """Give the log λ of some of a penalty's blocks, from its parameters along the last axis."""
    if not isinstance(surface := penalty.smooth, Surface):
        return own
    fitted = surface.balances[penalty.cell]
    u = np.tile(fitted, (*own.shape[:-1], 1))
    u[..., surface.open] = own[..., 1:]
    logs = surface.balance.logs(u) - surface.balance.logs(fitted)
    return np.asarray(own[..., :1] + logs[..., kept])


def _differences(
    logs: Callable[[Floats], Floats], own: Floats, slope: Floats
) -> tuple[Floats, Floats]:
    """Give the Jacobian of those log λ, and their Hessians weighted by the criterion's slope."""
    steps = STEP * np.eye(len(own))

    def jacobian(points: Floats) -> Floats:
        above, below = (logs(points[..., None, :] + s * steps) for s in (1, -1))
        return np.asarray((above - below) / (2 * STEP))

    middle, moved = jacobian(own), jacobian(own + steps)
    bend = (moved - middle) @ slope / STEP
    return middle, (bend + bend.T) / 2
