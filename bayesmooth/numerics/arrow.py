"""A matrix whose columns fall into cells that share no row, beside a border of full columns.

That is the shape of a model with ``by=``: each level has its own curve and its own rows, and only
the other terms join them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, overload

import numpy as np

from bayesmooth.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Arrow:
    """Multiplies and slices as an array does. Short cells are padded with zeros, at index −1."""

    rows: Ints  # (cells, a)
    columns: Ints  # (cells, m)
    blocks: Floats  # (cells, a, m)
    shared: Ints  # (b,) the border's columns
    border: Floats  # (all rows, b)

    __array_ufunc__ = None  # so that ``array @ arrow`` comes here

    @classmethod
    def of(cls, matrix: Matrix) -> Arrow:
        """An array is all border, beside one empty cell."""
        if isinstance(matrix, Arrow):
            return matrix
        none = np.zeros((1, 0), dtype=np.intp)
        return cls(none, none, np.zeros((1, 0, 0)), np.arange(matrix.shape[1]), matrix)

    @classmethod
    def cut(cls, matrix: Floats, rows: Ints, columns: Ints) -> Arrow:
        """Take some cells of an array. The other columns become the border."""
        shared = np.setdiff1d(np.arange(matrix.shape[1]), columns)
        down, across = rows[:, :, None], columns[:, None, :]
        blocks = matrix[down, across] * ((down >= 0) & (across >= 0))
        return cls(rows, columns, blocks, shared, matrix[:, shared])

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.border), int(np.count_nonzero(self.columns >= 0)) + len(self.shared)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return self[:, :]

    @overload
    def __matmul__(self, right: Floats) -> Floats: ...
    @overload
    def __matmul__(self, right: Arrow) -> Arrow: ...
    def __matmul__(self, right: Matrix) -> Matrix:
        if isinstance(right, Arrow):  # whose cells' rows are these cells' columns
            blocks = self.blocks @ right.blocks
            return Arrow(self.rows, right.columns, blocks, right.shared, self @ right.border)
        if right.ndim == 1:
            return (self @ right[:, None])[:, 0]
        out = np.zeros((len(self.border) + 1, right.shape[1]))
        out[self.rows] = self.blocks @ right[self.columns]
        return np.asarray(out[:-1] + self.border @ right[self.shared])

    def __rmatmul__(self, left: Floats) -> Floats:
        if left.ndim == 1:
            return np.asarray((left[None] @ self)[0])
        out = np.zeros((self.shape[1] + 1, len(left)))
        out[self.columns] = self.blocks.transpose(0, 2, 1) @ left.T[self.rows]
        out[self.shared] = (left @ self.border).T
        return out[:-1].T

    def __getitem__(self, key: slice | tuple[slice, slice]) -> Floats:
        if isinstance(key, slice):
            start, stop, _ = key.indices(len(self.border))
            return np.asarray(np.eye(stop - start, len(self.border), start) @ self)
        start, stop, _ = key[1].indices(self.shape[1])
        out = np.zeros((len(self.border) + 1, stop - start))
        cell, place = np.nonzero((self.columns >= start) & (self.columns < stop))
        out[self.rows[cell], self.columns[cell, place, None] - start] = self.blocks[cell, :, place]
        place = np.flatnonzero((self.shared >= start) & (self.shared < stop))
        out[:-1, self.shared[place] - start] = self.border[:, place]
        return out[:-1][key[0]]

    def __mul__(self, factors: Floats) -> Arrow:
        blocks = self.blocks * factors[self.columns][:, None, :]
        return replace(self, blocks=blocks, border=self.border * factors[self.shared])

    def __pow__(self, power: int) -> Arrow:
        return replace(self, blocks=self.blocks**power, border=self.border**power)


type Matrix = Floats | Arrow


def padded(cells: Sequence[Ints]) -> Ints:
    """Stack each cell's indices."""
    out = np.full((len(cells), max(map(len, cells))), -1)
    for line, own in zip(out, cells, strict=True):
        line[: len(own)] = own
    return out
