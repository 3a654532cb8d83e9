"""A mixture of multivariate t densities, fitted to a posterior by importance sampling.

The first components match the posterior's moments. In a small sample, a variance can also run far
out along a curved ridge, as σ does when ρ nears 1. So each later component is put at the point of
greatest weight so far, and they follow such a ridge outward (Raftery and Bao 2010).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.quadrature import normalised

type Heights = Callable[[Floats], Floats]  # the log density, at each row

DOF = 10  # of each component, whose tails must be heavier than the posterior's
MATCHED = (100, 150, 100)  # draws from each component that matches the moments
ADDED, EACH = 16, 40  # later components in a round, and the draws from each
ROUNDS, CLOSE = 4, 0.7  # rounds at most; and the effective share of its draws at which they end
RESERVED = 0.15  # of the mixture, which is shared equally so that no far component is lost


@dataclass(frozen=True)
class Proposal:
    """Each array has one row a component."""

    centres: Floats
    roots: Floats  # of the scale matrices
    shares: Floats

    def draws(self, n: int, rng: np.random.Generator) -> Floats:
        """Give one point in each row."""
        own = rng.choice(len(self.shares), n, p=self.shares)
        steps = rng.standard_normal((n, self.centres.shape[1]))
        steps *= np.sqrt(DOF / rng.chisquare(DOF, (n, 1)))
        return np.asarray(self.centres[own] + np.matvec(self.roots[own], steps))

    def log_density(self, points: Floats) -> Floats:
        """Give it at each row, less a constant."""
        return np.asarray(logsumexp(self.parts(points), axis=1, b=self.shares))

    def parts(self, points: Floats) -> Floats:
        """Give each component's log density in a column."""
        steps = (points - self.centres[:, None]) @ self._whitening
        logs = -(DOF + points.shape[1]) / 2 * np.log1p(np.vecdot(steps, steps).T / DOF)
        return np.asarray(logs + np.log(self._whitening.diagonal(0, 1, 2)).sum(axis=1))

    @cached_property
    def _whitening(self) -> Floats:
        return np.linalg.inv(self.roots).mT


def learnt(heights: Heights, size: int, rng: np.random.Generator) -> tuple[Proposal, float]:
    """Fit one to a density that is roughly standard normal. Give its draws' effective share too."""
    counts = np.array([*MATCHED, *[EACH] * ADDED * ROUNDS])
    centres, roots = [np.zeros(size)], [np.eye(size)]
    points, logs = np.zeros((0, size)), np.zeros(0)
    for j, count in enumerate(counts.tolist(), 1):
        new = Proposal(centres[-1][None], roots[-1][None], np.ones(1)).draws(count, rng)
        points, logs = np.vstack([points, new]), np.append(logs, heights(new))
        # All the draws so far count as one sample from the mixture of their components.
        pooled = Proposal(np.array(centres), np.array(roots), counts[:j] / len(points))
        weights = normalised(logs - pooled.log_density(points))
        if (added := j - len(MATCHED)) > 0 and not added % ADDED:
            proposal, share = _reshared(pooled, points, weights)
            if share >= CLOSE:
                break
        if added < 0:
            centre, spread = _matched(points, weights)
        else:
            centre, spread = _at_heaviest(points, weights, roots[len(MATCHED) - 1])
        centres.append(centre)
        roots.append(np.linalg.cholesky(spread))
    return proposal, share


def _reshared(pooled: Proposal, points: Floats, weights: Floats) -> tuple[Proposal, float]:
    """Fit the components' shares by the EM algorithm, and estimate their draws' effective share."""
    parts, shares = normalised(pooled.parts(points)), pooled.shares
    for _ in range(20):
        shares = shares * (weights / (parts @ shares) @ parts)
    shares = (1 - RESERVED) * shares / shares.sum() + RESERVED / len(shares)
    ratios = weights * len(weights) * (parts @ pooled.shares) / (parts @ shares)
    return Proposal(pooled.centres, pooled.roots, shares), float(1 / (weights @ ratios))


def _matched(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Give the weighted moments, drawn towards the standard ones where few weights count."""
    size, effective, mean = points.shape[1], 1 / (weights @ weights), weights @ points
    share, spread = (
        effective / (effective + 2 * size),
        (points - mean).T * weights @ (points - mean),
    )
    return share * mean, share * spread * (1 - 1 / DOF) + (1 - share) * np.eye(size)


def _at_heaviest(points: Floats, weights: Floats, root: Floats) -> tuple[Floats, Floats]:
    """Give the heaviest point, and the scatter of its neighbours about it, in a root's metric."""
    apart = points - (centre := points[weights.argmax()])
    near = np.linalg.norm(np.linalg.solve(root, apart.T), axis=0).argsort()[:EACH]
    shares = weights[near] + 0.1 / len(weights)
    spread = apart[near].T * (shares / shares.sum()) @ apart[near]
    return centre, spread + 0.2 * root @ root.T
