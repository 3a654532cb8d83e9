"""Hold a family's posterior to its readings, where the working rows say too little.

A reading that is fitted almost surely has almost no working weight. So in the working rows, a
rougher curve may swing back through a long run of zeros, which the readings themselves forbid.
"""

from dataclasses import replace

import numpy as np

from bayesmooth.inference.estimate import Estimate
from bayesmooth.inference.mixture import Mixture
from bayesmooth.inference.noise.sites import given_of, offset_of
from bayesmooth.inference.noise.state import Noise
from bayesmooth.numerics.quadrature import normal_rule, normalised

NODES, WEIGHTS = normal_rule(5)
ROWS = 150  # that stand for all


def vetted(mixture: Mixture, estimate: Estimate, noise: Noise) -> Mixture:
    """Lower each node's weight by how far the likelihood falls short of its expansion there."""
    family, given = noise.family, noise.observations
    assert family is not None
    stride = given.frame.n // 20_000 + 1
    some = stride * estimate.observations.precision[::stride].argsort(kind="stable")
    count = min(ROWS, len(some))
    some = some[np.arange(count) * (len(some) - 1) // max(count - 1, 1)]
    rows, weights = given.take(some), estimate.observations.precision[some]
    design = estimate.model.rows(rows.frame)
    means, variances = mixture.moments(design)
    centre, eta = design @ estimate.coefficients, means + NODES[:, None, None] * np.sqrt(variances)
    readings, offset = given_of(rows), offset_of(rows.frame)
    real, fitted = (family.log_density(readings, family.mean(e + offset)) for e in (eta, centre))
    score, observed, _ = family.working(readings, centre + offset)
    moved = eta - centre
    quadratic = fitted + score * moved - np.maximum(observed, weights) * moved**2 / 2
    shortfall = (
        np.maximum((quadratic - real).transpose(1, 2, 0) @ WEIGHTS, 0.0).mean(axis=1) * given.n
    )
    return replace(mixture, weights=normalised(np.log(mixture.weights + 1e-300) - shortfall))
