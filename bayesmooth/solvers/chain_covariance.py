"""Second moments of the chain's coefficients: an intercept, then the centred curve's states."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows
from bayesmooth.solvers.chain import Chain
from bayesmooth.solvers.chain_loops import accumulate, walk
from bayesmooth.solvers.covariance import Sampler

LOWER = np.tril_indices(4)


class Component(NamedTuple):
    """One λ in a mixture."""

    probability: float
    lam: float
    variance: float  # σ²


@dataclass(frozen=True)
class ChainCovariance:
    """A mixture over λ, about the mean at ``centre``.

    The chain describes the whole curve f. Its weighted mean, the intercept, has variance σ²/Σw
    and is independent of the centred curve.
    """

    chain: Chain
    centre: float
    components: tuple[Component, ...]

    def variance(self, rows: Rows) -> Floats:
        """The diagonal of B V B'."""
        if rows.width > 5:  # a contrast between distant states
            loads = (rows[i : i + 1].dense().T for i in range(len(rows)))
            return np.array([(load.T @ self.times(load)).item() for load in loads])
        intercept, level = self._loads(rows)
        out = (intercept**2 - level**2) * self._noise / self.chain.weights.sum()
        if rows.width >= 4:
            value, moments = rows.value[-4:], self._moments[(rows.index[-4] - 1) // 3]
            twice = np.where(LOWER[0] == LOWER[1], 1.0, 2.0)
            out += np.einsum("ia,a,ai->i", moments, twice, value[LOWER[0]] * value[LOWER[1]])
        return np.asarray(np.maximum(out, 0.0))

    def times(self, right: Floats) -> Floats:
        """V times a (size, m) matrix."""
        out, share = np.zeros_like(right), self._noise / self.chain.weights.sum()
        for j, column in enumerate(right.T):
            load = column[1:].reshape(-1, 3).copy()
            for part, shift in zip(self.components, self._shifts, strict=True):
                spread = part.variance * self.chain.solve(part.lam, load).mean
                out[1:, j] += part.probability * (spread + shift * np.vdot(shift, load)).ravel()
            out[0, j] = share * column[0]
            out[1::3, j] -= share * load[:, 0].sum()
        return out

    def sampler(self, rows: Rows) -> Sampler:
        """Prepare draws of Bθ about zero, by walking only the knots that the rows touch."""
        knot, element = np.divmod(rows.index - 1, 3)
        stops = np.union1d(knot[knot >= 0], [len(self.chain.weights) - 1])
        # Four numbers a stop; the last of all is the weighted sum, which gives the intercept.
        place = np.where(knot >= 0, 4 * np.searchsorted(stops, knot) + element, 4 * len(stops) - 1)
        local = Rows(place.astype(np.int32), rows.value, 4 * len(stops))
        hops = [self.chain.solve(part.lam).hops(stops) for part in self.components]
        shifts = [shift[stops, :, None] for shift in self._shifts]

        def draw(n: int, rng: np.random.Generator) -> Floats:
            which = rng.choice(len(hops), n, p=[part.probability for part in self.components])
            out = np.empty((n, len(rows)))
            for j in np.unique(which):
                states = rng.standard_normal((len(stops), 4, np.count_nonzero(which == j)))
                walk(hops[j][0], hops[j][1], states)
                states *= np.sqrt(self.components[j].variance)
                states[-1, 3] /= self.chain.weights.sum()
                states[:, 0] -= states[-1, 3]
                # A random sign keeps the second moments and centres the draws on the estimate.
                states[:, :3] += shifts[j] * rng.choice([-1.0, 1.0], states.shape[2])
                out[which == j] = (local @ states.reshape(local.size, -1)).T
            return out

        return draw

    def _loads(self, rows: Rows) -> tuple[Floats, Floats]:
        """What each row gives for a unit intercept, and for a curve that is 1 everywhere."""
        intercept, level = rows.index == 0, rows.index % 3 == 1
        return (rows.value * intercept).sum(axis=0), (rows.value * level).sum(axis=0)

    @property
    def _noise(self) -> float:
        return sum(part.probability * part.variance for part in self.components)

    @cached_property
    def _shifts(self) -> list[Floats]:
        centre = self.chain.solve(self.centre).mean
        return [self.chain.solve(part.lam).mean - centre for part in self.components]

    @cached_property
    def _moments(self) -> Floats:
        centre = self.chain.solve(self.centre).mean
        total = np.zeros((len(centre), 10))
        for part in self.components:
            states = self.chain.solve(part.lam)
            accumulate(
                states.mean - centre, states.covariance, part.probability, part.variance, total
            )
        return total
