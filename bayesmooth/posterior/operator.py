"""A penalised fit as a linear map: S = B·V·(R⁻¹B)', where V = (B'R⁻¹B + P)⁻¹."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmooth.inference.observations import Observations
from bayesmooth.inference.solution import Solution
from bayesmooth.inputs import checks
from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.numerics.rows import Rows
from bayesmooth.numerics.threads import in_parallel
from bayesmooth.posterior.query import Query
from bayesmooth.solvers.covariance import between
from bayesmooth.solvers.products import Reduced

FEW = 600  # coefficients, past which four refits cost less than their dense cross-products
NUDGE = 1e-3


@dataclass(frozen=True)
class BasisOperator:
    """Works from the solver's covariance alone, so that it serves every solver."""

    solution: Solution
    rows: Callable[[Query, slice], Rows]

    def weights(self, query: Query) -> Floats:
        """The weight of each row's y in the estimate at each point, of shape (points, n)."""
        out = np.empty((query.frame.n, self._data.n))
        for points in chunks(query.frame.n, 2**22 // self._size):
            pull = self._times(self.rows(query, points).dense().T)
            for part in chunks(self._data.n):
                out[points, part] = (self._weighed(part) @ pull).T
        return out

    def leverage(self) -> Floats:
        """The diagonal of S."""
        precision = self._data.precision
        if self._data.series is None:
            return precision * self._variance(self.solution, Query(self._data.frame))

        def own(part: slice) -> Floats:
            weighed = self._weighed(part).scaled(1 / precision[part])
            return between(self.solution.covariance, self._plain(part), weighed)

        return np.asarray(precision * np.concatenate([own(part) for part in chunks(self._data.n)]))

    def squared_weights(self, query: Query) -> Floats:
        """Σᵢ lᵢ(x)²."""
        if self._size < FEW or (self._narrow and self._data.series is not None):
            parts = chunks(query.frame.n)
            return np.concatenate([self.rows(query, p).squared_norms(self._root) for p in parts])
        if self._data.series is None:  # it is minus the slope of b'(B'(W + εW²)B + P)⁻¹b at ε = 0
            far_below, below, above, far_above = (self._variance(s, query) for s in self._nudged)
            scale = self._data.precision.max() / (12 * NUDGE)
            return np.asarray((8 * (below - above) - (far_below - far_above)) * scale)
        remedy = "Give variance_reduction fewer points."
        checks.cells("The weights", query.frame.n, self._data.n, remedy)
        parts = chunks(query.frame.n, 2**22 // self._data.n)
        return np.concatenate([(self.weights(query.part(p)) ** 2).sum(axis=1) for p in parts])

    def singular(self, most: int) -> tuple[Floats, Floats] | None:
        """Give the singular values above zero and the first left vectors, if B is narrow."""
        if not self._narrow:
            return None
        reduced = self._reduced(self._plain)
        rotation, values, _ = np.linalg.svd(reduced.root @ self._root, full_matrices=False)
        values = values[values > 1e-13]
        count = min(most, len(values))
        checks.cells("The vectors", self._data.n, count, "Ask for fewer, as in spectrum(5).")
        norms = np.linalg.norm(reduced.root, axis=0) + 1e-300
        shapes = np.linalg.lstsq(reduced.root / norms, rotation[:, :count], rcond=None)[0]
        vectors = np.empty((self._data.n, count))
        for part in chunks(self._data.n):
            vectors[part] = self._plain(part) @ (shapes / norms[:, None])
        return values, vectors

    @property
    def _data(self) -> Observations:
        return self.solution.estimate.observations

    @property
    def _size(self) -> int:
        return len(self.solution.estimate.coefficients)

    @property
    def _narrow(self) -> bool:
        return self._size < min(self._data.n, checks.MAX_COEFFICIENTS)

    def _plain(self, part: slice) -> Rows:
        return self.rows(Query(self._data.frame), part)

    def _weighed(self, part: slice) -> Rows:
        return self._data.weigh(lambda frame, _: self.rows(Query(frame), slice(None)), part)

    def _reduced(self, design: Callable[[slice], Rows]) -> Reduced:
        half = sum(in_parallel(lambda part: design(part).half_gram(), chunks(self._data.n)))
        return Reduced.from_gram(np.pad(half + np.transpose(half), (0, 1)))

    @cached_property
    def _root(self) -> Floats:
        """F, where SS' = BFF'B'."""
        return self._times(np.transpose(self._reduced(self._weighed).root))

    def _times(self, right: Floats) -> Floats:
        return self.solution.covariance.times(right)

    def _variance(self, solution: Solution, query: Query) -> Floats:
        parts = (solution.covariance.variance(self.rows(query, p)) for p in chunks(query.frame.n))
        return np.concatenate(list(parts))

    @cached_property
    def _nudged(self) -> list[Solution]:
        w = self._data.precision
        nudged = (w + e * NUDGE * w**2 / w.max() for e in (-2, -1, 1, 2))
        return [self.solution.held(replace(self._data, weights=weights)) for weights in nudged]
