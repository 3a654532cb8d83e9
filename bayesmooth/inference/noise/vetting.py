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
    some = np.arange(0, given.frame.n, given.frame.n // 20_000 + 1)
    some = some[np.argsort(estimate.observations.precision[some], kind="stable")]
    some = some[np.unique(np.linspace(0, len(some) - 1, ROWS).astype(np.intp))]
    rows, working = given.take(some), estimate.observations.take(some)
    design = estimate.model.rows(rows.frame)
    means, variances = mixture.moments(design)
    centre, eta = design @ estimate.coefficients, means + NODES[:, None, None] * np.sqrt(variances)
    readings, offset = given_of(rows), offset_of(rows.frame)
    real, fitted = (family.log_density(readings, family.mean(e + offset)) for e in (eta, centre))
    score, observed, _ = family.working(readings, centre + offset)
    moved = eta - centre
    quadratic = fitted + score * moved - np.maximum(observed, working.precision) * moved**2 / 2
    shortfall = np.maximum(np.tensordot(WEIGHTS, quadratic - real, 1), 0.0).mean(axis=1) * given.n
    return replace(mixture, weights=normalised(np.log(mixture.weights + 1e-300) - shortfall))
