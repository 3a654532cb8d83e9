"""A permutation test of one curve, at every scale at once."""

import numpy as np
from scipy.fft import dct

from bayesmooth.numerics.arrays import Floats, chunks

BINS = 256  # the finest scale that is tested
SHUFFLES = 1999  # so that a p-value of 0.05 is good to 0.005
SHUFFLED = 5_000  # rows, past which the means of the bins under shuffling are taken as normal


def permutation_test(x: Floats, y: Floats, w: Floats, degree: int) -> tuple[float, float]:
    """Test that sorted rows follow a polynomial of degree 0 or 1. Returns a statistic and p-value.

    The residuals are shuffled (Freedman and Lane 1983). The statistic is the most surprising of the
    sums of squares in their first 1, 2, 4, ... cosines. No smoothing is chosen from y, so nothing
    needs refitting.
    """
    n, root = len(x), np.sqrt(w)
    null = np.linalg.qr(np.vander((x - x.mean()) / np.ptp(x), degree + 1) * root[:, None])[0]
    starts = np.unique(
        np.searchsorted(x, x[np.linspace(0, n, min(n, BINS), endpoint=False).astype(int)])
    )
    sizes = np.sqrt(np.add.reduceat(w, starts))
    scales = np.unique(np.minimum(2 ** np.arange(9) + degree, len(starts) - 1))

    binned = np.add.reduceat(null * root[:, None], starts) / sizes[:, None]

    def statistics(means: Floats, total: Floats) -> Floats:
        power = dct(means, norm="ortho") ** 2
        return np.asarray(power.cumsum(axis=1)[:, scales] / np.maximum(total, 1e-300)[:, None])

    def of_rows(rows: Floats) -> Floats:
        rows = rows - rows @ null @ null.T
        return statistics(
            np.add.reduceat(rows * root, starts, axis=1) / sizes, (rows**2).sum(axis=1)
        )

    response = (y - y.mean()) * root
    errors = response - null @ (response @ null)
    if errors @ errors <= 1e-24 * (w @ y**2):
        return 0.0, 1.0
    rng, found = np.random.default_rng(0), [of_rows(errors[None])]
    if n <= SHUFFLED:
        for part in chunks(SHUFFLES, 2**20 // n):
            found.append(
                of_rows(rng.permuted(np.tile(errors, (part.stop - part.start, 1)), axis=1))
            )
    else:
        means = rng.standard_normal((SHUFFLES, len(starts)))
        found.append(statistics(means - means @ binned @ binned.T, np.full(SHUFFLES, float(n))))
    values = np.concatenate(found) ** (1 / 3)  # which is nearly normal
    largest = ((values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-9)).max(axis=1)
    return float(largest[0]), float(np.mean(largest >= largest[0] - 1e-9))
