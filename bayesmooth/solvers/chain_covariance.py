"""The covariance of the chain's coefficients: an intercept, then the centred curve's states."""

from dataclasses import dataclass

import numpy as np

from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows
from bayesmooth.solvers.chain import States
from bayesmooth.solvers.chain_loops import walk
from bayesmooth.solvers.covariance import Sampler

LOWER = np.tril_indices(4)


@dataclass(frozen=True)
class ChainCovariance:
    """The covariance at one λ, and at σ = 1.

    The chain describes the whole curve f. Its weighted mean, the intercept, has variance 1/Σw
    and is independent of the centred curve.
    """

    states: States
    lam: float

    def variance(self, rows: Rows) -> Floats:
        """The diagonal of B V B'."""
        if rows.width > 5:  # a contrast between distant states
            loads = (rows[i : i + 1].dense().T for i in range(len(rows)))
            return np.array([(load.T @ self.times(load)).item() for load in loads])
        intercept, level = self._loads(rows)
        out = (intercept**2 - level**2) / self.states.chain.weights.sum()
        if rows.width >= 4:
            value, moments = rows.value[-4:], self.states.covariance[(rows.index[-4] - 1) // 3]
            twice = np.where(LOWER[0] == LOWER[1], 1.0, 2.0)
            out += np.einsum("ia,a,ai->i", moments, twice, value[LOWER[0]] * value[LOWER[1]])
        return np.asarray(np.maximum(out, 0.0))

    def times(self, right: Floats) -> Floats:
        """V times a (size, m) matrix."""
        out, share = np.zeros_like(right), 1 / self.states.chain.weights.sum()
        for j, column in enumerate(right.T):
            load = column[1:].reshape(-1, 3).copy()
            out[1:, j] = self.states.chain.solve(self.lam, load).mean.ravel()
            out[0, j] = share * column[0]
            out[1::3, j] -= share * load[:, 0].sum()
        return out

    def sampler(self, rows: Rows) -> Sampler:
        """Prepare draws of Bθ about zero, by walking only the knots that the rows touch."""
        knot, element = np.divmod(rows.index - 1, 3)
        stops = np.union1d(knot[knot >= 0], [len(self.states.mean) - 1])
        # Four numbers a stop; the last of all is the weighted sum, which gives the intercept.
        place = np.where(knot >= 0, 4 * np.searchsorted(stops, knot) + element, 4 * len(stops) - 1)
        local = Rows(place.astype(np.int32), rows.value, 4 * len(stops))
        move, root = self.states.hops(stops)

        def draw(n: int, rng: np.random.Generator) -> Floats:
            walk(move, root, states := rng.standard_normal((len(stops), 4, n)))
            states[-1, 3] /= self.states.chain.weights.sum()
            states[:, 0] -= states[-1, 3]
            return np.asarray((local @ states.reshape(local.size, -1)).T)

        return draw

    def _loads(self, rows: Rows) -> tuple[Floats, Floats]:
        """What each row gives for a unit intercept, and for a curve that is 1 everywhere."""
        intercept, level = rows.index == 0, rows.index % 3 == 1
        return (rows.value * intercept).sum(axis=0), (rows.value * level).sum(axis=0)
