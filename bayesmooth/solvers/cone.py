"""Project points onto a cone of linear constraints, by Lawson and Hanson's (1974) active sets."""

import numpy as np

from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.numerics.jit import vectorised
from bayesmooth.numerics.threads import in_parallel

RIDGE = 1e-10  # on the constraints' correlations, which a smooth prior leaves singular
MET = 1e-7  # standard deviations, by which a constraint may fail


def multipliers(covariance: Floats, values: Floats) -> Floats:
    """For each row c of ``values``, find the μ ≥ 0 that minimises μ'Qμ/2 + c'μ.

    Q is the ``covariance`` of the constraints. Then c + Qμ is the nearest point that meets them.
    """
    variances = covariance.diagonal()
    sd = np.sqrt(np.maximum(variances, 1e-24 * variances.max(initial=0.0) + 1e-300))
    correlation = covariance / sd / sd[:, None] + RIDGE * np.eye(len(sd))
    standard, out = np.ascontiguousarray(values / sd), np.zeros(values.shape)
    parts = chunks(len(values), 250)
    list(in_parallel(lambda part: _solve(correlation, standard[part], out[part]), parts))
    return np.asarray(out / sd)


@vectorised
def _solve(q: Floats, values: Floats, out: Floats) -> None:
    m = len(q)
    lower, active = np.zeros((m, m)), np.empty(m, np.intp)
    trial, slack = np.empty(m), np.empty(m)
    for n in range(len(values)):
        c, mu, count = values[n], out[n], 0
        for _ in range(5 * m):
            slack[:] = c
            for a in range(count):
                for j in range(m):
                    slack[j] += q[active[a], j] * mu[active[a]]
            for a in range(count):
                slack[active[a]] = 0.0
            worst = np.argmin(slack)
            if slack[worst] > -MET:
                break
            active[count], factored = worst, count
            count += 1
            while True:
                for a in range(factored, count):  # the rows of Cholesky's factor that are new
                    for b in range(a + 1):
                        total = q[active[a], active[b]]
                        for j in range(b):
                            total -= lower[a, j] * lower[b, j]
                        lower[a, b] = total / lower[b, b] if b < a else np.sqrt(max(total, RIDGE))
                for a in range(count):
                    total = -c[active[a]]
                    for j in range(a):
                        total -= lower[a, j] * trial[j]
                    trial[a] = total / lower[a, a]
                for a in range(count - 1, -1, -1):
                    trial[a] /= lower[a, a]
                    for j in range(a):
                        trial[j] -= lower[a, j] * trial[a]
                # Move towards that solution, until the first multiplier would turn negative.
                share, factored = 1.0, count
                for a in range(count):
                    present = mu[active[a]]
                    if trial[a] < 0 and present < share * (present - trial[a]):
                        share, factored = present / (present - trial[a]), a
                for a in range(count):
                    mu[active[a]] = max(mu[active[a]] + share * (trial[a] - mu[active[a]]), 0.0)
                if factored == count:
                    break
                mu[active[factored]] = 0.0
                count -= 1
                for a in range(factored, count):
                    active[a] = active[a + 1]
