"""Keep a model of several variances from passing through every reading.

With few rows for each curve, REML can barely tell a small σ from none, and may choose none. The
bands allow for each λ in turn, but only all of them together can bring the noise back.
"""

from collections.abc import Callable

import numpy as np

from bayesmooth.inference.path import Scale

LEFT = 0.1  # the least share of the rows that a fit must leave to the noise, to stand as it is
REMOTE = 12.0  # in the REML criterion


def is_saturated(scale: Scale, edf: float) -> bool:
    """Whether too little of the data is left to estimate σ."""
    return not scale.known and scale.n - edf < LEFT * scale.dof


def noise_factor(fitted: Callable[[float], tuple[float, float]]) -> float:
    """Find the factor on σ², relative to every other variance, that gives it its posterior mean.

    ``fitted`` gives the criterion and the deviance at a factor. The prior is flat in σ.
    """
    logs, found = [-2.0], [fitted(np.exp(-2.0))]
    while len(logs) < 60 and (logs[-1] < 1 or found[-1][0] < found[0][0] + REMOTE):
        flat = logs[-1] > 0 and found[-1][0] < found[0][0] + 0.01
        logs.append(logs[-1] + (2.0 if flat else 0.5))
        found.append(fitted(np.exp(logs[-1])))
    scores, deviances = np.transpose(found)
    weights = np.exp((scores.min() - scores) / 2) * np.gradient(np.sqrt(deviances))
    if not weights.sum() > 0:
        return 1.0
    return float(np.exp(np.interp(weights @ deviances / weights.sum(), deviances, logs)))
