"""A penalised fit as a linear map: S = B(B'WB + P)⁻¹B'W."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmooth.inference.solution import Solution
from bayesmooth.inputs.checks import MAX_CELLS
from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.numerics.rows import Rows
from bayesmooth.results.smoother import Query
from bayesmooth.solvers.covariance import Covariance

NUDGE = 1e-3


@dataclass(frozen=True)
class BasisOperator:
    """Works from the solver's covariance alone, so that it serves every solver."""

    solution: Solution
    rows: Callable[[Query, slice], Rows]

    def weights(self, query: Query) -> Floats:
        """The weight of each row's y in the estimate at each point, of shape (points, n)."""
        data = Query(self.solution.estimate.observations.frame)
        out = np.empty((query.frame.n, data.frame.n))
        for points in chunks(query.frame.n, 2**22 // len(self.solution.estimate.coefficients)):
            pull = self._inverse.times(self.rows(query, points).dense().T)
            for part in chunks(data.frame.n):
                out[points, part] = (self.rows(data, part) @ pull).T
        out *= self._precision
        return out

    def leverage(self) -> Floats:
        """The diagonal of S."""
        data = Query(self.solution.estimate.observations.frame)
        return self._precision * self._variance(self._inverse, data)

    def squared_weights(self, query: Query) -> Floats:
        """Σᵢ lᵢ(x)², which is minus the slope of b'(B'(W + εW²)B + P)⁻¹b at ε = 0."""
        w = self._precision
        below2, below, above, above2 = (self._variance(nudged, query) for nudged in self._nudged)
        return np.asarray((8 * (below - above) - (below2 - above2)) * w.max() / (12 * NUDGE))

    def thin(self) -> tuple[Floats, Floats] | None:
        """Give L and R with S = LR', if they are narrower than S."""
        estimate = self.solution.estimate
        size, n = len(estimate.coefficients), estimate.observations.n
        if size >= n or size * n > MAX_CELLS:
            return None
        rows = self.rows(Query(estimate.observations.frame), slice(None))
        return rows @ self._inverse.times(np.eye(size)), rows.scaled(self._precision).dense()

    def _variance(self, covariance: Covariance, query: Query) -> Floats:
        parts = chunks(query.frame.n)
        return np.concatenate([covariance.variance(self.rows(query, part)) for part in parts])

    @cached_property
    def _precision(self) -> Floats:
        return self.solution.estimate.observations.precision

    @cached_property
    def _inverse(self) -> Covariance:
        return self.solution.inverse(self._precision)

    @cached_property
    def _nudged(self) -> list[Covariance]:
        w = self._precision
        return [self.solution.inverse(w + e * NUDGE * w**2 / w.max()) for e in (-2, -1, 1, 2)]
