"""What a solver gives back about the uncertainty of the coefficients."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np

from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows

# Gives n joint draws, of shape (n, rows).
Sampler: TypeAlias = Callable[[int, np.random.Generator], Floats]


class Covariance(Protocol):
    """The covariance V of the coefficients, seen only through rows B of a design."""

    def variance(self, rows: Rows) -> Floats:
        """The diagonal of B V B'."""

    def sampler(self, rows: Rows) -> Sampler:
        """Prepare draws of Bθ about zero."""

    def times(self, right: Floats) -> Floats:
        """V times a (size, m) matrix."""


@dataclass(frozen=True)
class Root:
    """V = FF' for a dense F."""

    dense: Floats  # (size, p)

    def variance(self, rows: Rows) -> Floats:
        """The diagonal of B V B'."""
        return rows.squared_norms(self.dense)

    def sampler(self, rows: Rows) -> Sampler:
        """Prepare draws of Bθ about zero."""
        root = self._symmetric
        return lambda n, rng: (rows @ (root @ rng.standard_normal((n, root.shape[1])).T)).T

    def times(self, right: Floats) -> Floats:
        """V times a (size, m) matrix."""
        return np.asarray(self.dense @ (self.dense.T @ right))

    @cached_property
    def _symmetric(self) -> Floats:
        """The root that V alone decides, so that a seed gives the same draws in any row order."""
        left, values, _ = np.linalg.svd(self.dense, full_matrices=False)
        return np.asarray((left * values) @ left.T)
