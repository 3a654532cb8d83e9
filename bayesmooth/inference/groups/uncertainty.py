"""The uncertainty about the groups' covariances."""

from __future__ import annotations

import numpy as np

from bayesmooth.inference.groups.covariances import Pattern, State
from bayesmooth.inference.selection import MANY, newton_bounds
from bayesmooth.numerics.arrays import Bools, Floats
from bayesmooth.solvers.nested import Sensitivity

SIMULATIONS = 4_000


def expected_factors(state: State) -> list[Floats]:
    """Give roots of the posterior means of the covariances.

    The variance of a population curve is nearly linear in them, so their means give its second
    moment. Each principal direction is integrated alone, under its reference prior.
    """
    variance = float(state.system.scale.variance(state.solved.deviance))
    parts = zip(state.system.patterns, state.factors, state.sensitivities, strict=True)
    return [_expected(pattern, factor, part, variance) for pattern, factor, part in parts]


def _expected(pattern: Pattern, factor: Floats, part: Sensitivity, variance: float) -> Floats:
    c, q, covariance = pattern.correlated, len(factor), factor @ factor.T
    out = np.zeros((q, q))
    if c:
        # Directions that are independent both in the prior and in a typical group's data.
        unit = pattern.unit[:c]
        gram = part.alone[:, :c, :c].mean(axis=0) * np.outer(unit, unit)
        lower = np.linalg.cholesky(gram + 1e-12 * np.eye(c)) / unit[:, None]
        values, vectors = np.linalg.eigh(lower.T @ covariance[:c, :c] @ lower)
        ways = np.pad(np.linalg.solve(lower.T, vectors), ((0, q - c), (0, 0)))
        means = [_mean(max(v, 0.0), ways[:, [a]], part, variance) for a, v in enumerate(values)]
        out[:c, :c] = np.linalg.cholesky(_definite((ways[:c] * means) @ ways[:c].T, unit))
    if q > c:
        out[c:, c:] = np.eye(q - c) * np.sqrt(
            _mean(covariance[c, c], np.eye(q)[:, c:], part, variance)
        )
    return out


def _definite(covariance: Floats, unit: Floats) -> Floats:
    return np.asarray(covariance + np.diag(1e-12 * covariance.diagonal() + 1e-18 * unit**2))


def _mean(estimate: float, ways: Floats, part: Sensitivity, variance: float) -> float:
    """Integrate over the variance γ of the effects along ``ways``.

    Groups are taken as independent, with their number scaled down by the share of information
    that the levels above use up. That is exact for a balanced one-way layout.
    """
    omega, rotation = np.linalg.eigh(ways.T @ part.alone @ ways)
    squares = (np.einsum("ga,gab->gb", part.scores @ ways, rotation) ** 2).ravel() / variance
    omega = np.clip(omega.ravel(), 0.0, (1 - 1e-12) / estimate if estimate else np.inf)
    share = np.trace(ways.T @ part.information @ ways) / max(omega.sum(), 1e-300)
    if share < 1e-6:
        return estimate
    # γ − estimate = (eᶻ − 1)/ω, on a grid in z that reaches γ = 0 if that is plausible.
    typical, count = omega @ omega / omega.sum(), share * omega.sum() ** 2 / (omega @ omega)
    sd = np.sqrt(2 / count)
    lowest = np.log1p(-min(estimate * typical, 1 - 1e-12))
    edges = np.linspace(max(lowest, -6 * sd), min(6 * sd + 4 * sd**2, 20.0), 49)
    z = (edges[1:] + edges[:-1]) / 2
    density = np.empty(len(z))
    for i, change in enumerate(np.expm1(z) / typical):
        kept = 1 / (1 + change * omega)
        likelihood = change * (squares @ kept) + share * np.log(kept).sum()
        density[i] = likelihood / 2 + np.log(np.linalg.norm(omega * kept)) + z[i]
    weights = np.exp(density - density.max())
    weights /= weights.sum()
    if count < 5:  # with so few groups the mean is barely finite: draw the far tail in
        z = np.minimum(z, np.interp(0.975, weights.cumsum() - weights / 2, z))
    return float(estimate + weights @ np.expm1(z) / typical)


def parameter_draws(state: State, free: Bools) -> tuple[Floats, Floats]:
    """Draw t and σ² from an approximation to their likelihood.

    Along each principal axis of the Hessian it is normal, with a scale on either side set by
    where the criterion has risen by 4. That follows skewness, and holds at a boundary.
    """
    system, count, lam = state.system, len(state.t), state.solved.lam
    moving = free & (lam < np.exp(newton_bounds(system.coordinates)[1] - 5))
    active = np.append(np.ones(count, dtype=bool), moving)
    hessian = state.derivatives()[1][np.ix_(active, active)]
    values, axes = np.linalg.eigh(hessian)
    axes *= np.where(np.arange(1, len(axes) + 1) ** 1.5 @ axes < 0, -1, 1)

    def probe(step: Floats) -> tuple[float, float]:
        moved = lam.copy()
        moved[moving] *= np.exp(step[count:])
        try:
            there = system.at(state.t + step[:count], moved)
        except np.linalg.LinAlgError:
            return 100.0, 0.0
        return there.score - state.score, np.log(there.solved.deviance / state.solved.deviance)

    rng = np.random.default_rng(0)
    t, log_deviance = np.tile(state.t, (SIMULATIONS, 1)), np.zeros(SIMULATIONS)
    for value, axis in zip(values, axes.T, strict=True):
        normal = rng.standard_normal(SIMULATIONS)
        if len(lam) > MANY and np.linalg.norm(axis[:count]) < 0.1:
            # One of many curves' λ matters little here, and the Hessian alone describes it.
            step = min(np.sqrt(2 / max(value, 1e-6)), 3.0) * axis
            t += np.outer(normal, step[:count])
            log_deviance += (
                normal * (state.solved.penalties[moving] @ step[count:]) / state.solved.deviance
            )
            continue
        for side in (-1.0, 1.0):
            reach = min(np.sqrt(8 / max(value, 1e-6)), 3.0)
            for _ in range(6):
                rise, change = probe(side * reach * axis)
                ratio = np.clip(np.sqrt(4 / max(rise, 1e-6)), 0.5, 1.5)
                reach, change = min(reach * ratio, 6.0), change * ratio
                if abs(ratio - 1) < 0.05:
                    break
            along = np.maximum(side * normal, 0.0) / 2
            t += np.outer(side * reach * along, axis[:count])
            log_deviance += change * along
    if system.scale.known:
        return t, np.ones(SIMULATIONS)
    return t, state.solved.deviance * np.exp(log_deviance) / rng.chisquare(
        system.scale.dof, SIMULATIONS
    )
