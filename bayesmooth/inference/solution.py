"""What every solver's fit offers to the layers above."""

from typing import Protocol

import numpy as np

from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.estimate import Estimate, Variances
from bayesmooth.inference.mixture import Mixture
from bayesmooth.inference.observations import Observations
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.solvers.covariance import Covariance

COARSE = 100  # knots that stand in for a knot at every x, in tests
SAMPLED = 500  # and in sampling, since draws of every state of a long chain would not fit in memory


class Solution(Protocol):
    """A fitted penalised model."""

    @property
    def estimate(self) -> Estimate:
        """The fit itself."""

    @property
    def covariance(self) -> Covariance:
        """The covariance of the coefficients at the estimates, over σ²."""

    def posterior(self, *, conditional: bool) -> Mixture:
        """The coefficients' posterior, with or without the uncertainty of the parameters."""

    def variances(self) -> Variances:
        """Plausible values of σ², of each random term's covariance, and of any ρ."""

    def held(self, observations: Observations) -> Solution:
        """The fit to other y or weights in the same rows, with the penalty held."""

    def profile(self, curve: int) -> dict[str, Floats]:
        """The criteria and the degrees of freedom along one λ."""

    def retuned(self, lam: float, curve: int) -> Solution:
        """The same fit with another λ for one curve."""

    def dense(self, knots: int | None = None) -> BasisSolution:
        """The REML fit with its matrices explicit. So many ``knots`` may stand in for every x."""


def leverages(model: Model, covariance: Covariance, rows: Observations) -> Floats:
    """Each whitened row's weight in its own fitted value."""
    parts = (rows.whiten(lambda frame, _: model.rows(frame), p) for p in chunks(rows.frame.n))
    return np.concatenate([covariance.variance(part) for part in parts])
