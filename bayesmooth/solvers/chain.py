"""The natural cubic spline on m knots as a Markov chain, solved in O(m).

The state at a knot is (f, f′, f″). Between knots f″ is a straight line, so ∫f″² is a tridiagonal
form in its values and makes them a chain: f″ᵢ₊₁ = carryᵢ·f″ᵢ + shockᵢ·ξᵢ, with penalty λΣξ². A
backward pass eliminates each ξ, as in Wecker and Ansley (1983), and a forward pass gives the
moments. No difference is divided by a gap, so near ties are harmless.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky_banded

from bayesmooth.numerics.arrays import Floats, Ints, chunks
from bayesmooth.solvers import chain_loops as loops
from bayesmooth.solvers.spectral import INFINITE


@dataclass(frozen=True)
class Chain:
    """Data gathered at the knots. The states take the range of x as their unit; λ does not."""

    steps: Floats  # (m − 1, 3): gap, carry, shock
    weights: Floats  # (m,)
    means: Floats  # (m,)
    within: float  # the sum of squares about the means
    log_unit: float  # log of the range cubed

    @classmethod
    def of(cls, knots: Floats, weights: Floats, means: Floats, within: float) -> Chain:
        """Factor the penalty from the right, which gives each f″ in terms of the one before."""
        span = knots[-1] - knots[0]
        steps = np.zeros((len(knots) - 1, 3))
        gap = steps[:, 0] = np.diff(knots) / span
        if len(knots) > 2:
            bands = np.stack([(gap[:-1] + gap[1:]) / 3, gap[:-1] / 6])[:, ::-1]
            diagonal, below = cholesky_banded(bands, lower=True)[:, ::-1]
            steps[1:-1, 1] = -below[1:] / diagonal[1:]
            steps[:-1, 2] = 1 / diagonal
        return cls(steps, weights, means, within, 3 * float(np.log(span)))

    @property
    def rank(self) -> int:
        """The number of penalised directions."""
        return len(self.weights) - 2

    @property
    def infinite(self) -> float:
        """A λ that stands for infinity."""
        return INFINITE * float(self.weights.sum() * np.exp(self.log_unit))

    @property
    def bounds(self) -> tuple[float, float]:
        """A range of log λ, from interpolating all but the closest knots to a straight line."""
        gap = max(float(np.quantile(self.steps[:, 0], 0.1)), 0.005 / len(self.steps))
        low = np.log(np.median(self.weights)) + 3 * np.log(gap) - 18
        return float(self.log_unit + low), float(self.log_unit + np.log(self.weights.sum()) + 6)

    @property
    def total(self) -> float:
        """The wiggles' sum of squares at σ²/λ = 1: the log-determinant times a large λ."""
        large = self.bounds[1] - 6
        return float(self.likelihood(np.array([large]))[1][0] * np.exp(large))

    @cached_property
    def load(self) -> Floats:
        """B'Wy, for each knot's state."""
        return np.outer(self.weights * self.means, [1.0, 0.0, 0.0])

    def likelihood(self, log_lam: Floats) -> tuple[Floats, Floats]:
        """The penalised sum of squares D, and log|I + Z'Z/λ|."""
        lam = np.exp(np.append(log_lam - self.log_unit, np.log(self.infinite) - self.log_unit))
        _, explained, logdet = self._eliminate(lam, self.load, keep=False)
        total = float(self.weights @ self.means**2)
        # The subtraction is exact only to rounding, which must not pass for a perfect fit.
        deviance = self.within + np.maximum(total - explained, 1e-13 * total)
        return deviance[:-1], np.nan_to_num(logdet[:-1] - logdet[-1], nan=np.inf)

    def residual(self, log_lam: Floats) -> tuple[Floats, Floats]:
        """The residual sum of squares, and Σh."""
        rss, edf = np.empty((2, len(log_lam)))
        for i, value in enumerate(log_lam):
            states = self.solve(float(np.exp(value)))
            rss[i] = self.within + self.weights @ (self.means - states.mean[:, 0]) ** 2
            edf[i] = self.weights @ states.covariance[:, 0] - 2
        return rss, edf

    def solve(self, lam: float, load: Floats | None = None) -> States:
        """Find the states' moments at one λ, for the data or for another right-hand side."""
        scaled = np.array([lam / np.exp(self.log_unit)])
        gains, _, _ = self._eliminate(scaled, self.load if load is None else load, keep=True)
        mean, covariance = np.empty((len(self.weights), 3)), np.empty((len(self.weights), 10))
        loops.propagate(self.steps, gains, mean, covariance)
        return States(self, gains, mean, covariance)

    def _eliminate(self, lam: Floats, load: Floats, *, keep: bool) -> tuple[Floats, Floats, Floats]:
        gains = np.empty((len(self.weights) if keep else 0, 5))
        explained, logdet = np.zeros((2, len(lam)))
        for j in chunks(len(lam), loops.LANES):
            loops.eliminate(self.steps, self.weights, load, lam[j], gains, explained[j], logdet[j])
        return gains, explained, logdet


@dataclass(frozen=True)
class States:
    """The posterior of the states at σ = 1."""

    chain: Chain
    gains: Floats  # (m, 5): the law of each ξ given its state; last, the law of the first state
    mean: Floats  # (m, 3)
    covariance: Floats  # (m, 10): the lower triangle, by rows, for the state and the next f″

    def hops(self, stops: Ints) -> tuple[Floats, Floats]:
        """Skip to these knots: state = move·previous + noise. The last is always a stop.

        A fourth element sums weight × f along the way. Both results are (stops, 4, 4), the second
        a root of the noise's covariance.
        """
        move, noise = np.empty((2, len(stops), 4, 4))
        loops.compose(self.chain.steps, self.chain.weights, self.gains, stops, move, noise)
        sd = np.sqrt(np.einsum("ijj->ij", noise))
        sd[sd == 0] = 1.0
        values, vectors = np.linalg.eigh(noise / (sd[:, :, None] * sd[:, None, :]))
        root = (vectors * np.sqrt(np.maximum(values, 0.0))[:, None, :]) @ vectors.transpose(0, 2, 1)
        return move, sd[:, :, None] * root
