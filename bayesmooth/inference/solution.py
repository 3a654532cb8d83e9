"""What every solver's fit offers to the layers above."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from bayesmooth.inference.dense import DenseSolution
from bayesmooth.inference.estimate import Alternative, Estimate, Spread, Variances
from bayesmooth.inference.marginal import Marginal
from bayesmooth.inference.observations import Observations
from bayesmooth.numerics.arrays import Floats, chunks


class Solution(Protocol):
    """A fitted penalised model."""

    @property
    def estimate(self) -> Estimate:
        """The fit itself."""

    def spread(self, *, conditional: bool) -> Spread:
        """Its uncertainty, with or without that of λ and σ."""

    def variances(self) -> Variances:
        """Plausible values of σ² and of each random term's covariance."""

    def held(self, observations: Observations) -> Solution:
        """The fit to other y or weights in the same rows, with the penalty held."""

    def averaged_over(self, alternatives: tuple[Alternative, ...]) -> Solution:
        """The same fit, with bands that allow for alternative models if this solver can."""

    def profile(self, curve: int) -> dict[str, Floats]:
        """The criteria and the degrees of freedom along one λ."""

    def retuned(self, lam: float, curve: int) -> Solution:
        """The same fit with another λ for one curve."""

    def dense(self, *, exact: bool) -> DenseSolution:
        """The same fit in dense form; unless ``exact``, a coarser basis may stand in."""

    def marginal(self) -> tuple[Solution, Marginal]:
        """The fit to sample from, and its model with the coefficients integrated out."""


def leverages(solution: Solution) -> Floats:
    """Each whitened row's weight in its own fitted value."""
    estimate, spread = solution.estimate, solution.spread(conditional=True)
    observations, model = estimate.observations, estimate.model
    parts = (
        observations.whiten(lambda frame, _: model.rows(frame), p) for p in chunks(observations.n)
    )
    return np.asarray(
        np.concatenate([spread.covariance.variance(rows) for rows in parts]) / spread.noise
    )
