"""The ρ of AR(1) noise: its REML estimate, and its posterior."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.search import scan
from bayesmooth.inference.solution import Solution
from bayesmooth.inference.solve import solve
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.progress import advance

STEP, HIGHEST = 0.4, 3.2  # of z = arctanh ρ
SETTLED = 5_000  # rows, past which the posterior of z is normal and too narrow to widen a band


@dataclass
class RhoSearch:
    """Fits along z = arctanh ρ, each starting from the one before."""

    model: Model
    observations: Observations
    xs: Sequence[Covariate]
    latest: Solution | None

    def best(self, *, afresh: bool) -> Solution:
        """Search all of ρ or, unless ``afresh``, near where it stands."""
        points = np.arange(self._lowest, HIGHEST + STEP / 2, STEP)
        if not afresh:
            near = np.arctanh(self.observations.rho) + np.array([-0.1, 0, 0.1])
            points = np.unique(near.clip(self._lowest, HIGHEST))
        refinements = 0 if not afresh else 2 if self.observations.n <= SETTLED else 1
        return self._at(scan(self._scores, points, self._scores(points), refinements)[0])

    def posterior(self, best: Solution) -> tuple[Solution, Floats]:
        """Under a flat prior on ρ, give the fit with bands that allow for it, and its interval."""
        rho, n = self.observations.rho, self.observations.n
        z, sd = np.arctanh(rho), 1 / np.sqrt(n * (1 - rho**2))
        if n > SETTLED:
            return best, np.tanh(z + sd * np.array([-1.96, 1.96]))
        # A curve can stand in for correlation, so there may be a second peak.
        points = np.arange(self._lowest, HIGHEST + STEP / 2, STEP)
        near = np.append(points[self._scores(points) < best.estimate.evidence + 9], z)
        reach = min(6 / np.sqrt(n), 2 * STEP)
        nodes = np.linspace(
            max(near.min() - reach, self._lowest), min(near.max() + reach, HIGHEST), 9
        )
        density = -self._scores(nodes) / 2 - 2 * np.log(np.cosh(nodes))
        density -= density.max()
        fine = np.linspace(nodes[0], nodes[-1], 200)
        mass = np.exp(np.interp(fine, nodes, density)).cumsum()
        shares = zip(np.exp(density) / np.exp(density).sum(), np.tanh(nodes).tolist(), strict=True)
        alternatives = tuple((p, self.model, rho) for p, rho in shares if p > 0.003)
        return best.averaged_over(alternatives), np.tanh(
            np.interp([0.025, 0.975], mass / mass[-1], fine)
        )

    @property
    def _lowest(self) -> float:
        assert self.observations.series is not None
        return -2.0 if self.observations.series.regular else 0.0

    def _at(self, z: float) -> Solution:
        rows = replace(self.observations, rho=float(np.tanh(z)))
        self.latest = solve(self.model, rows, self.xs, self.latest)
        advance()
        return self.latest

    def _scores(self, points: Floats) -> Floats:
        return np.array([self._at(z).estimate.evidence for z in points])
