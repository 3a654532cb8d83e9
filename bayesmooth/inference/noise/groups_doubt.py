"""Restore the doubt about a family's group variances that its working rows hide.

The working rows would change with those variances, so held fixed they overstate what is known. As
in the supplemented EM algorithm (Meng and Rubin 1991), the variances are nudged and the rows let
settle. The next estimate keeps the same share of the nudge as is false in the information.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesmooth.inference.mixture import Nodes
from bayesmooth.inference.noise.irls import sites_at
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.solution import Solution
from bayesmooth.inference.solve import solve
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows
from bayesmooth.solvers.covariance import Sampler

NUDGE = 0.2  # of the log of every group's standard deviation
ROUNDS = 3  # in which the working rows settle
MOST_KEPT = 0.9  # of the nudge, since a share nearer 1 cannot be measured this roughly
WIDEST = 0.1  # variance of that logarithm, past which the coefficients do not follow it in a line


def with_doubt(solution: Solution, noise: Noise) -> Noise:
    """Measure the doubt, along the one direction in which all the groups' effects grow together."""
    if noise.family is None or noise.family.curves:  # whose weights do not follow the fit
        return noise
    if noise.observations.series is not None or not any(
        factor.any() for factor in solution.estimate.factors
    ):
        return noise
    fitted = solution.dense()
    fit = fitted.gaussian
    below, above = (
        fit.marginal.given([np.exp(step) * factor for factor in fit.factors], fit.solved.lam)
        for step in (-NUDGE, NUDGE)
    )
    nudged = replace(fitted, gaussian=above)
    for _ in range(ROUNDS):
        nudged = nudged.held(noise.observations.mapped(sites_at(nudged, noise).matched))
    again = solve(fit.marginal.model, nudged.marginal.observations, (), fitted).estimate
    pairs = zip(again.factors, fit.factors, strict=True)
    moved = np.log(
        max(np.linalg.norm(new) / (np.linalg.norm(old) or np.inf) for new, old in pairs) + 1e-9
    )
    inflation = 1 / (1 - np.clip(moved / NUDGE, 0.0, MOST_KEPT))
    curvature = (below.score + above.score - 2 * fit.score) / NUDGE**2 / 2
    variance = min(inflation / max(curvature, 1e-9), WIDEST) * (1 - 1 / inflation)
    doubt = (nudged.gaussian.mean - fit.mean) / NUDGE * np.sqrt(variance)
    return replace(noise, doubt=doubt, inflation=float(inflation))


@dataclass(frozen=True)
class Widened:
    """Gaussians that each have one more independent error, along the coefficients ``doubt``."""

    nodes: Nodes
    doubt: Floats

    def __len__(self) -> int:
        return len(self.nodes)

    def moments(self, rows: Rows) -> tuple[Floats, Floats]:
        """The mean and variance of Bθ, each of shape (nodes, points)."""
        means, variances = self.nodes.moments(rows)
        return means, variances + (rows @ self.doubt) ** 2

    def sampler(self, rows: Rows) -> Callable[[int], Sampler]:
        """For any node, prepare draws of Bθ about its mean."""
        own, shift = self.nodes.sampler(rows), rows @ self.doubt

        def widened(draw: Sampler) -> Sampler:
            return lambda n, rng: draw(n, rng) + rng.standard_normal((n, 1)) * shift

        return lambda node: widened(own(node))
