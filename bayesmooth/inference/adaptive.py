"""Let log λ vary along a curve.

Each wiggle of a spline acts at one knot, so each can have its own λ. Their logarithms follow a
smooth random walk, whose size is chosen by the Laplace approximation to the evidence.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayesmooth.inference.marginal import Gaussian
from bayesmooth.inference.path import Path, Scale
from bayesmooth.model.term import Roughness
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.search import newton
from bayesmooth.solvers.coordinates import Coordinates
from bayesmooth.solvers.dense import Problem

NODES = 14  # of the profile: enough for a few changes of roughness
PERSISTENCE = 0.2  # the share of the range over which the walk keeps its direction
WANDER = (1.0, 2.0, 4.0, 8.0, 16.0)  # standard deviations of the walk, from end to end


def estimate_profile(fit: Gaussian, curve: int) -> Roughness:
    """Find one curve's profile of log λ, with the rest of the model held."""
    penalty = fit.marginal.model.penalties[curve]
    spectrum = fit.solved.conditional(curve).spectrum
    r, before = len(spectrum.s), penalty.profile
    count = min(NODES, r)
    hats = np.maximum(1 - np.abs(np.linspace(0, count - 1, r)[:, None] - np.arange(count)), 0.0)
    if spectrum.rank < 3:
        return Roughness(np.zeros(r), hats[:, :0], 0.0)
    rotation = fit.solved.problem.coordinates.rotations[curve] @ spectrum.vectors
    design = spectrum.s[:, None] * rotation.T * (1.0 if before is None else np.exp(before.log / 2))
    blocks = tuple(slice(i, i + 1) for i in range(r))
    problem = Problem(
        Coordinates(np.eye(r), np.zeros((0, r)), 0, blocks, (), 0.0, ()),
        design,
        spectrum.z,
        spectrum.rss,
    )
    total = float(np.sum(design**2))
    level = np.log(min(Path(spectrum, fit.marginal.scale).best(), total))
    places = np.linspace(0, 1, count - 1)
    slopes = np.linalg.cholesky(np.exp(-np.abs(places[:, None] - places) / PERSISTENCE))
    steps = np.linalg.solve(slopes, np.diff(np.eye(count), axis=0)) * (count - 1) / 2
    limits = np.full(count, level - 25), np.full(count, np.log(total) + 12)
    start, found = np.full(count, level), []
    for wander in WANDER:
        precision = steps.T @ steps / wander**2
        objective = _objective(problem, fit.marginal.scale, hats, precision)
        start = newton(objective, start, *limits, tolerance=1e-4)[0]
        value, derivatives = objective(start)
        # The data's own curvature, which is not negative where it matters, and the prior's.
        values, vectors = np.linalg.eigh(derivatives()[1] / 2 - precision)
        posterior = (vectors * np.maximum(values, 0.0)) @ vectors.T + precision
        centred = np.linalg.pinv(steps)  # the mean of the profile is λ itself, as in a plain fit
        cost = np.linalg.slogdet(centred.T @ posterior @ centred * wander**2)[1]
        found.append((value + cost, cost + start @ precision @ start, start, wander))
        if found[-1][0] > found[0][0] + 1 and found[-1][0] > found[-2][0]:
            break
    _, cost, nodes, wander = min(found, key=lambda each: each[0])
    logs, walk = hats @ nodes, hats @ np.linalg.pinv(steps) * wander
    return Roughness(logs - logs.mean(), walk - walk.mean(axis=0), float(cost))


def _objective(
    problem: Problem, scale: Scale, hats: Floats, precision: Floats
) -> Callable[[Floats], tuple[float, Callable[[], tuple[Floats, Floats]]]]:
    def objective(nodes: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        solved = problem.solve(np.exp(hats @ nodes))

        def derivatives() -> tuple[Floats, Floats]:
            gradient, hessian = scale.derivatives(solved)
            return gradient @ hats + 2 * precision @ nodes, hats.T @ hessian @ hats + 2 * precision

        return float(
            scale.score(solved.deviance, solved.logdet) + nodes @ precision @ nodes
        ), derivatives

    return objective
