"""Let log λ vary along a curve.

Each wiggle of a spline acts at one knot, so each can have its own λ. Their logarithms follow a
smooth random walk, whose size is chosen by the Laplace approximation to the evidence.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag

from bayesmooth.bases.spline import Spline
from bayesmooth.inference.marginal import Gaussian
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.path import Path, Scale
from bayesmooth.model.term import Roughness, Smooth
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.search import newton
from bayesmooth.solvers.coordinates import Coordinates
from bayesmooth.solvers.dense import Problem
from bayesmooth.solvers.spectral import Spectrum

NODES = 14  # of the profile: enough for a few changes of roughness
PERSISTENCE = 0.2  # the share of the range over which the walk keeps its direction
WANDER = (1.0, 2.0, 4.0, 8.0, 16.0)  # standard deviations of the walk, from end to end


def patchiness(spectrum: Spectrum, design: Floats, lam: Floats, precision: Floats) -> Floats:
    """For each series, give a lower bound on what a profile would gain in −2 log likelihood.

    It comes from the wiggles' sums of squares in a few stretches of x.
    Under one λ, each sum is expected to equal its stretch's degrees of freedom. With fewer of those
    than the profile has nodes, there is too little to learn it from.
    """
    rotation = design[: spectrum.rank] / spectrum.s[: spectrum.rank, None]
    kept = spectrum.shrinkage(np.log(lam))[:, : spectrum.rank]
    means = (kept * spectrum.z[..., : spectrum.rank] / spectrum.s[: spectrum.rank]) @ rotation
    starts = np.unique(np.linspace(0, design.shape[1], NODES // 2, endpoint=False).astype(int))
    edf = np.add.reduceat(kept @ rotation**2, starts, axis=1) + 1e-9
    ratio = np.add.reduceat(means**2, starts, axis=1) * (lam * precision)[:, None] / edf + 1e-9
    statistic = np.vecdot(edf, ratio - 1 - np.log(ratio))
    return np.asarray(statistic * (kept.sum(axis=1) >= NODES))


def estimate_profile(fit: Gaussian, curve: int, *, with_noise: bool) -> Roughness:
    """Find one curve's profile of log λ, with the rest of the model held.

    If ``with_noise``, the profile also has a multiple of the log weights, with a standard normal
    prior. A curve with percentage error is roughest where it is noisiest.
    """
    penalty = fit.marginal.model.penalties[curve]
    spectrum, design = fit.problem_of(curve)
    r, before = len(spectrum.s), penalty.profile
    count = min(NODES, r)
    hats = np.maximum(1 - np.abs(np.linspace(0, count - 1, r)[:, None] - np.arange(count)), 0.0)
    if spectrum.rank < 3:
        return Roughness(np.zeros(r), hats[:, :0], 0.0)
    design = design * (1.0 if before is None else np.exp(before.log / 2))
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
    low, high, start = np.array([[level - 25], [np.log(total) + 12], [level]]).repeat(count, axis=1)
    extra = int(with_noise and isinstance(penalty.smooth.options, Spline))
    if extra:
        hats = np.column_stack([hats, _log_weights(fit.marginal.observations, penalty.smooth)])
        low, high = np.append(low - 25, -4), np.append(high, 4)
        trials = [np.append(start + shift, 1.0) for shift in range(-30, 7, 3)]
        flat = _objective(problem, fit.marginal.scale, hats, np.zeros((count + 1, count + 1)))
        start = min([np.append(start, 0.0), *trials], key=lambda nodes: flat(nodes)[0])
    found = []
    for wander in WANDER:
        whitening = block_diag(steps / wander, np.eye(extra))
        precision, root = whitening.T @ whitening, np.linalg.pinv(whitening)
        objective = _objective(problem, fit.marginal.scale, hats, precision)
        start = newton(objective, start, low, high, tolerance=1e-4)[0]
        value, derivatives = objective(start)
        # The data's own curvature, which is not negative where it matters, and the prior's. The
        # mean of the profile is λ itself, as in a plain fit, and so costs nothing.
        values, vectors = np.linalg.eigh(derivatives()[1] / 2 - precision)
        posterior = (vectors * np.maximum(values, 0.0)) @ vectors.T + precision
        cost = np.linalg.slogdet(root.T @ posterior @ root)[1]
        found.append((value + cost, cost + start @ precision @ start, start, root))
        if found[-1][0] > found[0][0] + 1 and found[-1][0] > found[-2][0]:
            break
    _, cost, nodes, root = min(found, key=lambda each: each[0])
    logs, walk = hats @ nodes, hats @ root
    return Roughness(logs - logs.mean(), walk - walk.mean(axis=0), float(cost))


def _log_weights(rows: Observations, smooth: Smooth) -> Floats:
    """Give the mean log weight of the rows nearest each wiggle, less the least of those."""
    assert smooth.x is not None
    forms = smooth.forms
    t = (rows.frame.numbers(smooth.x) - forms.breaks[0]) / np.ptp(forms.breaks)
    nearest = np.searchsorted((forms.places[1:] + forms.places[:-1]) / 2, t)
    sums, counts = np.bincount(nearest, np.log(rows.precision)), np.bincount(nearest)
    seen = np.flatnonzero(counts)
    logs = np.interp(np.arange(len(forms.places)), seen, sums[seen] / counts[seen])
    return np.asarray(logs - logs.min())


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
