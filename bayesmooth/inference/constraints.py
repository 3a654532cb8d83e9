"""Hold curves to their shapes.

The estimate is the penalised fit under the constraints. The posterior's draws are centred on it,
and each is then moved to the nearest curve that has the shape (Lin and Dunson 2014). Unlike a
truncated Gaussian, that leaves mass on the boundary, so a flat stretch can be exactly flat.
"""

import numpy as np

from bayesmooth.bases.shape import Shaped
from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.estimate import Estimate
from bayesmooth.model.model import Model, Penalty
from bayesmooth.model.term import Roughness
from bayesmooth.numerics.arrays import Floats
from bayesmooth.solvers.cone import multipliers
from bayesmooth.solvers.covariance import Covariance

BETWEEN = 1e-3  # the weight of a step in the coefficients, which counts where there are no readings
STEEPNESS = 1.5  # the power of its slope that a monotone curve's roughness follows
LEVEL = 0.1  # a share of the steepest slope that is as good as none
SWEEPS = 50  # at most, over curves that pull on one another
TRIAL_DRAWS = 300  # that show how far the shapes move the others
NULL_DRAWS = 1_000


def constrained(model: Model) -> list[tuple[Penalty, Floats]]:
    """List the curves that have a shape, each with its constraints."""
    return [
        (penalty, options.constraints(penalty.smooth.basis))
        for penalty in model.penalties
        if isinstance(options := penalty.smooth.options, Shaped) and options.shapes
    ]


def constrained_mode(model: Model, free: Floats, covariance: Covariance) -> Floats:
    """Find the coefficients that have the shapes and are most probable, given the ``free`` ones.

    They are in the units of the ``covariance``, which is theirs.
    """
    curves, out = constrained(model), free.copy()
    moves = [_moves(covariance, len(free), *curve) for curve in curves]
    pulls = [np.zeros(len(rows)) for _, rows in curves]
    for _ in range(SWEEPS if curves[1:] else 1):
        largest = 0.0
        for (penalty, rows), move, pull in zip(curves, moves, pulls, strict=True):
            own = rows @ move[penalty.columns]
            change = multipliers(own, (rows @ out[penalty.columns] - own @ pull)[None])[0] - pull
            pull += change
            out += move @ change
            largest = max(largest, change @ own @ change)
        if largest < 1e-8:
            break
    for penalty, rows in curves:
        out[penalty.columns] = _exactly(out[penalty.columns], rows)
    return out


def shaped_draws(fit: BasisSolution, draws: Floats, free: Floats | None = None) -> Floats:
    """Give the shapes to each row of coefficients. A posterior's lie about a ``free`` estimate."""
    model, sigma = fit.estimate.model, fit.estimate.sigma
    if not (curves := constrained(model)):
        return draws
    if free is None:
        return _nearest(fit, curves, draws)
    draws = draws + sigma * constrained_mode(model, free / sigma, fit.covariance) - free
    # To give a draw its shape steepens the ends of a flat stretch, and rounds its corners. The
    # estimate has that bias already, so the draws are first moved as far the other way.
    some = draws[:: len(draws) // TRIAL_DRAWS + 1]
    return _nearest(fit, curves, draws - (_nearest(fit, curves, some) - some).mean(axis=0))


def _nearest(fit: BasisSolution, curves: list[tuple[Penalty, Floats]], draws: Floats) -> Floats:
    out, sigma = draws.copy(), fit.estimate.sigma
    for penalty, rows in curves:
        # Distance is measured at the readings. The posterior's own measure would count every bend
        # as far, so that one flat stretch would hold the whole curve, and narrow its band.
        root, steps = (
            fit.gaussian.reduced.root[:, penalty.columns],
            np.diff(np.eye(len(rows.T)), axis=0),
        )
        gram = root.T @ root
        gram += gram.diagonal().mean() * (BETWEEN * steps.T @ steps + 1e-9 * np.eye(len(gram)))
        move, own = np.linalg.solve(gram, rows.T) * sigma**2, out[:, penalty.columns]
        nearest = own + multipliers(rows @ move, own @ rows.T) @ move.T
        out[:, penalty.columns] = _exactly(nearest, rows)
    return out


def _exactly(coefficients: Floats, rows: Floats) -> Floats:
    """Take off the little by which the search leaves the constraints unmet."""
    norms = np.linalg.norm(rows, axis=1)
    short = np.minimum(coefficients @ rows.T, 0.0) / norms
    return np.asarray(coefficients - short @ np.linalg.pinv(rows.T / norms))


def slope_profile(penalty: Penalty, coefficients: Floats) -> Roughness:
    """Let a monotone curve bend most where it is steep, and least where it is flat."""
    smooth = penalty.smooth
    places = smooth.forms.breaks
    slopes = np.abs(smooth.functions.rows(places, 1) @ coefficients[penalty.columns])
    logs = -STEEPNESS * np.log(slopes / (slopes.max() + 1e-300) + LEVEL)
    logs -= logs.mean()
    return Roughness(logs, logs[:, None] / 2, 0.0)


def contradictions(estimate: Estimate, covariance: Covariance) -> list[tuple[Penalty, float]]:
    """Give the p-value of each curve's shape, from how far the free estimate lies from it.

    Under the null the curve is taken to lie on every constraint, which is the hardest case to tell.
    """
    found, rng = [], np.random.default_rng(0)
    for penalty, rows in constrained(estimate.model):
        own = rows @ _moves(covariance, len(estimate.coefficients), penalty, rows)[penalty.columns]
        sd = np.sqrt(np.abs(own.diagonal())) + 1e-150
        variances, vectors = np.linalg.eigh(own / sd / sd[:, None])
        null = rng.standard_normal((NULL_DRAWS, len(own))) * np.sqrt(variances.clip(0)) @ vectors.T
        seen = rows @ estimate.coefficients[penalty.columns] / estimate.sigma
        pulls = multipliers(own, values := np.vstack([seen, null * sd]))
        distances = -np.vecdot(pulls, values)
        found.append((penalty, float(np.mean(distances >= distances[0] - 1e-6))))
    return found


def _moves(covariance: Covariance, size: int, penalty: Penalty, rows: Floats) -> Floats:
    """Give the covariance of all the coefficients with one curve's constraints."""
    right = np.zeros((size, len(rows)))
    right[penalty.columns] = rows.T
    return covariance.times(right)
