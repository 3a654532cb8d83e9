"""A penalised fit as a linear map: S = B(B'WB + P)⁻¹B'W."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmooth.inference.solution import Solution
from bayesmooth.inputs.checks import MAX_CELLS
from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.numerics.rows import Rows
from bayesmooth.results.smoother import Query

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
            pull = self._times(self.rows(query, points).dense().T)
            for part in chunks(data.frame.n):
                out[points, part] = (self.rows(data, part) @ pull).T
        return np.asarray(self._weighted(out.T).T)

    def leverage(self) -> Floats:
        """The diagonal of S."""
        observations = self.solution.estimate.observations
        data = Query(observations.frame)
        if observations.series is None:
            return observations.precision * self._variance(self.solution, data)
        # A row of R⁻¹ reaches its neighbours; each cross term follows from a difference's variance.
        inverse = (self._whitener.T @ self._whitener).tocoo()
        own = self._variance(self.solution, data)
        apart = Query(observations.frame[inverse.row], minus=observations.frame[inverse.col])
        shared = (own[inverse.row] + own[inverse.col] - self._variance(self.solution, apart)) / 2
        return np.bincount(inverse.row, inverse.data * shared)

    def squared_weights(self, query: Query) -> Floats:
        """Σᵢ lᵢ(x)², which is minus the slope of b'(B'(W + εW²)B + P)⁻¹b at ε = 0."""
        observations = self.solution.estimate.observations
        if observations.series is not None:
            if (thin := self.thin()) is None:
                parts = chunks(query.frame.n, 2**22 // observations.n)
                return np.concatenate(
                    [(self.weights(query.part(p)) ** 2).sum(axis=1) for p in parts]
                )
            root = self._times(np.transpose(np.linalg.qr(thin[1], mode="r")))
            return self.rows(query, slice(None)).squared_norms(root)
        below2, below, above, above2 = (self._variance(nudged, query) for nudged in self._nudged)
        scale = observations.precision.max() / (12 * NUDGE)
        return np.asarray((8 * (below - above) - (below2 - above2)) * scale)

    def thin(self) -> tuple[Floats, Floats] | None:
        """Give L and R with S = LR', if they are narrower than S."""
        estimate = self.solution.estimate
        size, n = len(estimate.coefficients), estimate.observations.n
        if size >= n or size * n > MAX_CELLS:
            return None
        rows = self.rows(Query(estimate.observations.frame), slice(None))
        return rows @ self._times(np.eye(size)), self._weighted(rows.dense())

    def _times(self, right: Floats) -> Floats:
        spread = self.solution.spread(conditional=True)
        return spread.covariance.times(right) / spread.noise

    def _weighted(self, matrix: Floats) -> Floats:
        return np.asarray(self._whitener.T @ (self._whitener @ matrix))

    def _variance(self, solution: Solution, query: Query) -> Floats:
        spread, parts = solution.spread(conditional=True), chunks(query.frame.n)
        return np.asarray(
            np.concatenate([spread.covariance.variance(self.rows(query, p)) for p in parts])
            / spread.noise
        )

    @cached_property
    def _whitener(self) -> Any:
        return self.solution.estimate.observations.whitener()

    @cached_property
    def _nudged(self) -> list[Solution]:
        observations = self.solution.estimate.observations
        w = observations.precision
        nudged = (w + e * NUDGE * w**2 / w.max() for e in (-2, -1, 1, 2))
        return [self.solution.held(replace(observations, weights=weights)) for weights in nudged]
