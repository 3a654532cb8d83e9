"""A design matrix with the same few entries in every row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy.sparse import csr_array

from bayesmooth.numerics.arrays import Floats, Ints, chunks
from bayesmooth.numerics.jit import compiled, plain


@dataclass(frozen=True)
class Rows:
    """An (n, size) matrix whose row i holds ``value[:, i]`` in columns ``index[:, i]``.

    Entries that name the same column add up, so a sum of matrices is a concatenation.
    """

    index: Ints  # (width, n), int32
    value: Floats  # (width, n)
    size: int

    @classmethod
    def from_dense(cls, columns: Floats) -> Rows:
        """Wrap a (size, n) array that has one basis function in each row."""
        index = np.empty(columns.shape, dtype=np.int32)
        index[:] = np.arange(len(columns), dtype=np.int32)[:, None]
        return cls(index, np.ascontiguousarray(columns), len(columns))

    @classmethod
    def empty(cls, n: int, size: int) -> Rows:
        """A matrix of zeros."""
        return cls(np.empty((0, n), dtype=np.int32), np.empty((0, n)), size)

    @classmethod
    def side_by_side(cls, blocks: Sequence[Rows]) -> Rows:
        """Join matrices with the same number of rows, left to right."""
        value = np.concatenate([block.value for block in blocks])
        index = np.empty(value.shape, dtype=np.int32)
        entry = offset = 0
        for block in blocks:
            np.add(block.index, offset, out=index[entry : entry + block.width])
            entry += block.width
            offset += block.size
        return cls(index, value, offset)

    @classmethod
    def combined(cls, parts: Iterable[tuple[Rows, Floats | None]]) -> Rows:
        """Add matrices whose entries lie in the same places, each with any weights on its rows."""
        first, *rest = (
            rows if weights is None else rows.scaled(weights) for rows, weights in parts
        )
        return Rows(first.index, sum((rows.value for rows in rest), first.value), first.size)

    @property
    def width(self) -> int:
        """The number of entries in each row."""
        return int(self.value.shape[0])

    @property
    def _aligned(self) -> bool:
        """Whether wide rows all use the same columns, which makes this a dense matrix for BLAS."""
        first = self.index[:, :1]
        return self.width > 12 and len(self) > 0 and bool((self.index == first).all())

    def __len__(self) -> int:
        return int(self.value.shape[1])

    def __getitem__(self, rows: slice | Ints) -> Rows:
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        index, value = self.index[:, rows], self.value[:, rows]
        return Rows(np.ascontiguousarray(index), np.ascontiguousarray(value), self.size)

    def __sub__(self, other: Rows) -> Rows:
        index = np.concatenate([self.index, other.index])
        return Rows(index, np.concatenate([self.value, -other.value]), self.size)

    def __matmul__(self, right: Floats) -> Floats:
        if self._aligned:
            return np.asarray(self.value.T @ right[self.index[:, 0]])
        if right.ndim == 1:
            out, right = np.zeros(len(self)), plain(right)
            _dot(self.index.view(np.uint32), self.value, right.reshape(self.size), out)
            return out
        out = np.zeros((len(self), right.shape[1]))
        _multiply(self.index, self.value, np.ascontiguousarray(right), out)
        return out

    def sums(self, weights: Floats) -> Floats:
        """Return B'·weights."""
        return np.bincount(self.index.ravel(), (self.value * weights).ravel(), self.size)

    def times(self, right: Rows) -> Rows:
        """Multiply by another such matrix. A product with an entry for every column is dense."""
        if self.width * right.width >= right.size:
            out = np.zeros((len(self), right.size))
            _product(self.index, self.value, right.index, right.value, out)
            return Rows.from_dense(out.T)
        shape = self.width * right.width, len(self)
        index = right.index[:, self.index].reshape(shape)
        value = (right.value[:, self.index] * self.value).reshape(shape)
        return Rows(np.ascontiguousarray(index), np.ascontiguousarray(value), right.size)

    def scaled(self, factor: Floats | float) -> Rows:
        """Multiply each row by a number."""
        return Rows(self.index, self.value * factor, self.size)

    @cached_property
    def compact(self) -> tuple[Ints, Rows]:
        """List the columns that have entries, and give the matrix of those alone."""
        needed = np.zeros(self.size, dtype=bool)
        needed[self.index] = True
        used, renamed = np.flatnonzero(needed), np.empty(self.size, dtype=np.int32)
        if len(used) == self.size:
            return used, replace(self)
        renamed[used] = np.arange(len(used))
        return used, Rows(renamed[self.index], self.value, len(used))

    def half_gram(self) -> Floats:
        """Return H, where B'B = H + H'."""
        half = np.zeros((self.size, self.size))
        if self._aligned:
            np.add.at(
                half, np.ix_(self.index[:, 0], self.index[:, 0]), self.value @ self.value.T / 2
            )
        else:
            # The length of a tuple is part of its type, so narrow rows compile to unrolled loops.
            narrow = (0,) * self.width if self.width <= 8 else ()
            _half_gram(self.index.view(np.uint32), self.value, narrow, half)
        return half

    def squared_norms(self, root: Floats) -> Floats:
        """Return the diagonal of (B root)(B root)', without holding B root."""
        out = np.empty(len(self))
        for part in chunks(len(self), 2**17 // max(root.shape[1], 1)):
            product = self[part] @ root
            out[part] = np.vecdot(product, product)
        return out

    def sparse_squared_norms(self, root: csr_array) -> Floats:
        """The same for a sparse root."""
        out, work = np.zeros(len(self)), np.zeros(root.shape[1])
        _sparse_norms(self.index, self.value, root.indptr, root.indices, root.data, work, out)
        return out

    def quadratic(self, matrix: Floats) -> Floats:
        """Return the diagonal of B M B'. Its cost does not grow with the size of M."""
        out = np.empty(len(self))
        _quadratic(self.index.view(np.uint32), self.value, np.ascontiguousarray(matrix), out)
        return out

    def sparse(self) -> csr_array:
        """Convert to SciPy's format."""
        starts = np.arange(len(self) + 1) * self.width
        entries = (self.value.T.flatten(), self.index.T.flatten(), starts)
        matrix = csr_array(entries, shape=(len(self), self.size))
        matrix.sum_duplicates()
        return matrix

    def dense(self) -> Floats:
        """Convert to an (n, size) array."""
        out = np.zeros((len(self), self.size))
        np.add.at(out, (np.arange(len(self)), self.index), self.value)
        return out


@compiled
def _dot(index: Ints, value: Floats, right: Floats, out: Floats) -> None:
    for a in range(value.shape[0]):
        for i in range(value.shape[1]):
            out[i] += value[a, i] * right[index[a, i]]


@compiled
def _product(index: Ints, value: Floats, columns: Ints, entries: Floats, out: Floats) -> None:
    for i in range(np.uint64(value.shape[1])):
        for a in range(np.uint64(value.shape[0])):
            factor, row = value[a, i], np.uint64(index[a, i])
            for b in range(np.uint64(entries.shape[0])):
                out[i, np.uint64(columns[b, row])] += factor * entries[b, row]


@compiled
def _multiply(index: Ints, value: Floats, right: Floats, out: Floats) -> None:
    for i in range(np.uint64(value.shape[1])):
        for a in range(np.uint64(value.shape[0])):
            entry, source = value[a, i], np.uint64(index[a, i])
            for j in range(np.uint64(right.shape[1])):
                out[i, j] += entry * right[source, j]


@compiled
def _sparse_norms(
    index: Ints,
    value: Floats,
    ends: Ints,
    columns: Ints,
    entries: Floats,
    work: Floats,
    out: Floats,
) -> None:
    for i in range(value.shape[1]):
        for a in range(value.shape[0]):
            for j in range(ends[index[a, i]], ends[index[a, i] + 1]):
                work[columns[j]] += value[a, i] * entries[j]
        for a in range(value.shape[0]):
            for j in range(ends[index[a, i]], ends[index[a, i] + 1]):
                out[i] += work[columns[j]] ** 2
                work[columns[j]] = 0.0


@compiled
def _half_gram(index: Ints, value: Floats, narrow: tuple[int, ...], half: Floats) -> None:
    width, n = len(narrow) if len(narrow) else value.shape[0], value.shape[1]
    for i in range(np.uint64(n)):  # unsigned, so that no index is checked for being negative
        for a in range(np.uint64(width)):
            entry, row = value[a, i], index[a, i]
            line = half[row]
            line[row] += 0.5 * entry * entry
            for b in range(np.uint64(a)):
                line[index[b, i]] += entry * value[b, i]


@compiled
def _quadratic(index: Ints, value: Floats, matrix: Floats, out: Floats) -> None:
    width, n = value.shape
    for i in range(n):
        total = 0.0
        for a in range(width):
            row = index[a, i]
            inner = 0.5 * value[a, i] * matrix[row, row]
            for b in range(a):
                inner += value[b, i] * matrix[row, index[b, i]]
            total += value[a, i] * inner
        out[i] = 2.0 * total
