"""Open a band on the side where the readings set no limit.

Under separation, made-up readings keep the curve finite. They would also bound it on the far side,
where the real ones do not. Nothing says how strong that prior should be, so a band averages over
its strength, from the whole of it to almost none.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesmooth.inference.mixture import Mixture, Nodes
from bayesmooth.inference.noise.irls import sites_at
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.solution import Solution
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows
from bayesmooth.solvers.covariance import Sampler

# The prior is lifted a little in each round of IRLS, so that no step is long.
STRENGTHS = np.append(np.geomspace(0.5, 1e-4, 10), [1e-4] * 2)
SHARES = np.array([0.3, 0.25, 0.2, 0.15, 0.1])  # of even steps from the estimate to that fit


def with_release(solution: Solution, noise: Noise) -> Noise:
    """Find how far the coefficients move as the prior is lifted, with the smoothing held."""
    if not noise.firth:
        return noise
    weaker, given = solution, noise.observations
    for strength in STRENGTHS.tolist():
        sites = replace(sites_at(weaker, noise), strength=strength)
        weaker = weaker.held(given.mapped(sites.newton if given.series is None else sites.fisher))
    return replace(noise, release=weaker.estimate.coefficients - solution.estimate.coefficients)


def released(mixture: Mixture, release: Floats) -> Mixture:
    """Spread a posterior along that move."""
    steps = np.linspace(0, 1, len(SHARES))
    each = [replace(mixture, parts=[Moved(p, t * release) for p in mixture.parts]) for t in steps]
    return Mixture.joined(each, SHARES)


@dataclass(frozen=True)
class Moved:
    """Gaussians whose means have one ``shift`` added."""

    nodes: Nodes
    shift: Floats

    def __len__(self) -> int:
        return len(self.nodes)

    def moments(self, rows: Rows) -> tuple[Floats, Floats]:
        """The mean and variance of Bθ, each of shape (nodes, points)."""
        means, variances = self.nodes.moments(rows)
        return means + rows @ self.shift, variances

    def sampler(self, rows: Rows) -> Callable[[int], Sampler]:
        """For any node, prepare draws of Bθ about its mean."""
        return self.nodes.sampler(rows)
