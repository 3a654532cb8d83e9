"""Let log λ vary along a curve.

Each wiggle of a spline acts at one knot, so each can have its own λ. Their logarithms follow a
smooth random walk, whose size is chosen by the Laplace approximation to the evidence.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayesmooth.inference.dense import DenseSolution
from bayesmooth.inference.path import Path, Scale
from bayesmooth.inference.search import newton
from bayesmooth.inference.selection import score, score_derivatives
from bayesmooth.model.term import Roughness
from bayesmooth.numerics.arrays import Floats
from bayesmooth.solvers.coordinates import Coordinates
from bayesmooth.solvers.dense import Problem

NODES = 14
PERSISTENCE = 0.2  # the share of the range over which the walk keeps its direction
WANDER = (1.0, 2.0, 4.0, 8.0, 16.0)  # standard deviations of the walk, from end to end


def estimate_profile(dense: DenseSolution, curve: int) -> Roughness:
    """Find one curve's profile of log λ, with the rest of the model held."""
    penalty = dense.model.penalties[curve]
    spectrum = dense.solved.conditional(curve).spectrum
    r, before = len(spectrum.s), penalty.profile
    count = min(NODES, r)
    hats = np.maximum(1 - np.abs(np.linspace(0, count - 1, r)[:, None] - np.arange(count)), 0.0)
    if spectrum.rank < 3:
        return Roughness(np.zeros(r), hats[:, :0], hats[:, :0], 0.0)
    rotation = dense.solved.problem.coordinates.rotations[curve] @ spectrum.vectors
    design = spectrum.s[:, None] * rotation.T * (1.0 if before is None else np.exp(before.log / 2))
    blocks = tuple(slice(i, i + 1) for i in range(r))
    problem = Problem(
        Coordinates(np.eye(r), np.zeros((0, r)), 0, blocks, (), 0.0, ()),
        design,
        spectrum.z,
        spectrum.rss,
    )
    total = float(np.sum(design**2))
    level = np.log(min(Path(spectrum, dense.scale).best(), total))
    places = np.linspace(0, 1, count - 1)
    slopes = np.linalg.cholesky(np.exp(-np.abs(places[:, None] - places) / PERSISTENCE))
    steps = np.linalg.solve(slopes, np.diff(np.eye(count), axis=0)) * (count - 1) / 2
    limits = np.full(count, level - 25), np.full(count, np.log(total) + 12)
    start, found = np.full(count, level), []
    for wander in WANDER:
        precision = steps.T @ steps / wander**2
        objective = _objective(problem, dense.scale, hats, precision)
        start = newton(objective, start, *limits, tolerance=1e-4)[0]
        value, derivatives = objective(start)
        # The data's own curvature, which is not negative where it matters, and the prior's.
        values, vectors = np.linalg.eigh(derivatives()[1] / 2 - precision)
        posterior = (vectors * np.maximum(values, 0.0)) @ vectors.T + precision
        centred = np.linalg.pinv(steps)  # the mean of the profile is λ itself, as in a plain fit
        cost = np.linalg.slogdet(centred.T @ posterior @ centred * wander**2)[1]
        fit = value - start @ precision @ start
        found.append((value + cost, value + cost - fit, start, posterior, wander))
        if found[-1][0] > found[0][0] + 1 and found[-1][0] > found[-2][0]:
            break
    _, cost, nodes, posterior, wander = min(found, key=lambda each: each[0])
    logs, spread = hats @ nodes, np.linalg.inv(posterior + np.full((count, count), 0.1 / count**2))
    walk = hats @ np.linalg.pinv(steps) * wander
    return Roughness(
        logs - logs.mean(),
        hats @ np.linalg.cholesky(spread),
        walk - walk.mean(axis=0),
        float(cost),
    )


def _objective(
    problem: Problem, scale: Scale, hats: Floats, precision: Floats
) -> Callable[[Floats], tuple[float, Callable[[], tuple[Floats, Floats]]]]:
    def objective(nodes: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        solved = problem.solve(np.exp(hats @ nodes))

        def derivatives() -> tuple[Floats, Floats]:
            gradient, hessian = score_derivatives(solved, scale)
            return gradient @ hats + 2 * precision @ nodes, hats.T @ hessian @ hats + 2 * precision

        return score(solved, scale) + float(nodes @ precision @ nodes), derivatives

    return objective
