"""What a solver gives back about the uncertainty of the coefficients."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeAlias

import numpy as np

from bayesmooth.numerics.arrays import Floats, chunks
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
    """V = FF' + SS', for a dense F and, where there are groups, a sparse S."""

    dense: Floats  # (size, p)
    sparse: Any = None  # (size, size)

    def variance(self, rows: Rows) -> Floats:
        """The diagonal of B V B'."""
        out = rows.squared_norms(self.dense)
        if self.sparse is not None:
            for part in chunks(len(rows), 2000):
                out[part] += (rows[part].sparse() @ self.sparse).power(2).sum(axis=1)
        return out

    def sampler(self, rows: Rows) -> Sampler:
        """Prepare draws of Bθ about zero, from only the coefficients that the rows touch."""
        used, local = rows.compact()
        dense, sparse = self.canonical[used], None
        if self.sparse is not None:
            sparse = self.sparse[used]
            sparse = sparse[:, np.unique(sparse.indices)]

        def draw(n: int, rng: np.random.Generator) -> Floats:
            coefficients = dense @ rng.standard_normal((n, dense.shape[1])).T
            if sparse is not None:
                coefficients += sparse @ rng.standard_normal((sparse.shape[1], n))
            return np.asarray((local @ coefficients).T)

        return draw

    def times(self, right: Floats) -> Floats:
        """V times a (size, m) matrix."""
        out = self.dense @ (self.dense.T @ right)
        return np.asarray(
            out if self.sparse is None else out + self.sparse @ (self.sparse.T @ right)
        )

    @cached_property
    def canonical(self) -> Floats:
        """The dense root that FF' alone decides: a seed then draws alike in any row order."""
        return np.asarray(self.dense @ canonical_turn(self.dense))


def canonical_turn(root: Floats) -> Floats:
    """Give the rotation that brings a root, or each of several, nearest to one fixed matrix."""
    anchor = np.random.default_rng(0).standard_normal(root.shape[-2:])
    left, _, right = np.linalg.svd(np.swapaxes(root, -1, -2) @ anchor)
    return np.asarray(left @ right)


@dataclass(frozen=True)
class Draws:
    """The covariance of a set of draws."""

    deviations: Floats  # (size, draws), about their mean

    def variance(self, rows: Rows) -> Floats:
        """The diagonal of B V B'."""
        return np.asarray(rows.squared_norms(self.deviations) / self.deviations.shape[1])

    def sampler(self, rows: Rows) -> Sampler:
        """Prepare to pick among the draws, with no repeats until all are used."""

        def draw(n: int, rng: np.random.Generator) -> Floats:
            picks = np.resize(rng.permutation(self.deviations.shape[1]), n)
            used, local = rows.compact()
            return np.asarray((local @ self.deviations[np.ix_(used, picks)]).T)

        return draw

    def times(self, right: Floats) -> Floats:
        """V times a (size, m) matrix."""
        return np.asarray(self.deviations @ (self.deviations.T @ right) / self.deviations.shape[1])
