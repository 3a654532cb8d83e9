"""Groups within groups: eliminate each one's small block, from the innermost level outward.

A group's effects are b = Λu with u standard normal, so a singular covariance ΛΛ' needs no care.
A group touches only its own ancestors, so every pass is linear in the number of groups.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from bayesmooth.numerics.arrays import Floats, Ints, chunks
from bayesmooth.numerics.jit import compiled
from bayesmooth.numerics.rows import Rows
from bayesmooth.numerics.threads import in_parallel

PIECE = 250_000  # numbers in the blocks of one run of groups


@dataclass(frozen=True)
class Level:
    """The groups of one level, and where each sits in the levels above."""

    groups: int
    width: int
    above: tuple[Ints, ...]  # each group's ancestor, from the next level up to the top

    def gather(self, up: int, values: Floats, part: slice = slice(None)) -> Floats:
        """Give each group, or some of them, its ancestor's values."""
        return values if len(values) == 1 else values[self.above[up][part]]

    def collect(self, up: int, left: Floats, right: Floats) -> Floats:
        """Sum left'·right, each (groups, rows, ·), over the groups under each ancestor."""
        ancestors = self.above[up]
        sums = np.zeros((ancestors.max() + 1, left.shape[2], right.shape[2]))
        if len(sums) == 1:
            # A piece has no fewer rows than its product, which would else outweigh it.
            pieces = chunks(len(right), max(PIECE // right[0].size, left.shape[2]))
            pairs = ((_stacked(left[part]), _stacked(right[part])) for part in pieces)
            return sum(in_parallel(lambda pair: pair[0].T @ pair[1], pairs), sums)
        for part in _pieces(right):
            _add_at(sums, ancestors[part], left[part].transpose(0, 2, 1) @ right[part])
        return sums


@dataclass(frozen=True)
class Tree:
    """Cross-products, by level from the innermost. The last is the top: one group, [B y].

    Level l's block, (groups, width, ·), holds its columns against its own and all those above.
    """

    levels: tuple[Level, ...]
    blocks: tuple[Floats, ...]

    def spans(self, level: int) -> list[tuple[int, slice]]:
        """List the levels above one, each with its place among the columns above it."""
        ends = np.cumsum([0, *(upper.width for upper in self.levels[level + 1 :])]).tolist()
        return [(level + 1 + i, slice(*ends[i : i + 2])) for i in range(len(ends) - 1)]

    def lineage(self, level: int, values: Sequence[Floats]) -> Floats:
        """Stack, for each group of a level, the values of its ancestors."""
        own = self.levels[level]
        parts = [own.gather(up - level - 1, values[up]) for up, _ in self.spans(level)]
        if all(len(part) == 1 for part in parts):
            return np.concatenate(parts, axis=1)
        return np.concatenate([np.broadcast_to(p, (own.groups, *p.shape[1:])) for p in parts], 1)

    def times(self, vectors: Sequence[Floats]) -> list[Floats]:
        """Multiply by the whole cross-product matrix; each level's part is (groups, width, j)."""
        out = [b[:, :, : v.shape[1]] @ v for b, v in zip(self.blocks, vectors, strict=True)]
        for i, level in enumerate(self.levels[:-1]):
            cross = self.blocks[i][:, :, level.width :]
            out[i] += _product(cross, self.lineage(i, vectors))
            for up, span in self.spans(i):
                out[up] += level.collect(up - i - 1, cross[:, :, span], vectors[i])
        return out

    def eliminate(self, factors: Sequence[Floats]) -> Eliminated:
        """Integrate out every group, given each level's Λ."""
        blocks, whitens, gains, logdet = list(self.blocks), [], [], 0.0
        for i, (level, factor) in enumerate(zip(self.levels, factors, strict=False)):
            whiten, gain, part = _whiten(blocks[i], factor)
            for up, span in self.spans(i):
                taken = level.collect(up - i - 1, gain[:, :, span], gain[:, :, span.start :])
                blocks[up] = blocks[up] - taken
            whitens.append(whiten)
            gains.append(gain)
            logdet += part
        return Eliminated(self, tuple(blocks), tuple(whitens), tuple(gains), logdet)


@dataclass(frozen=True)
class Eliminated:
    """Given its ancestors' coefficients c, a group's are whiten'·(ξ − gain·c), ξ standard normal.

    The response counts as the last column of the top, with a coefficient of −1.
    """

    tree: Tree
    blocks: tuple[Floats, ...]  # each level's, once the levels below are integrated out
    whitens: tuple[Floats, ...]  # (groups, width, width)
    gains: tuple[Floats, ...]  # (groups, width, columns above)
    logdet: float

    @property
    def top(self) -> Floats:
        """[B y]'V⁻¹[B y], where V holds the noise and the groups."""
        return np.asarray(self.blocks[-1][0])

    def descend(self, top: Floats, noise: Sequence[Floats] | None = None) -> list[Floats]:
        """Give every level's coefficients from the top's, (width, j), and from any ξ."""
        values: list[Any] = [None] * len(self.gains) + [top[None]]
        for i in reversed(range(len(self.gains))):
            pull = -_product(self.gains[i], self.tree.lineage(i, values))
            values[i] = self.whitens[i].transpose(0, 2, 1) @ (
                pull if noise is None else pull + noise[i]
            )
        return values

    def explained(self, loads: Sequence[Floats], root: Floats) -> Floats:
        """Give r'A⁻¹r for right-hand sides r; ``root`` is that of the top's covariance."""
        loads, total = list(loads), 0.0
        for i, level in enumerate(self.tree.levels[:-1]):
            white = self.whitens[i] @ loads[i]
            total = total + _stacked(white).T @ _stacked(white)
            for up, span in self.tree.spans(i):
                loads[up] = loads[up] - level.collect(up - i - 1, self.gains[i][:, :, span], white)
        white = root.T @ loads[-1][0]
        return np.asarray(total + white.T @ white)

    def sensitivity(self, i: int, means: Sequence[Floats], root: Floats) -> Sensitivity:
        """Find how the criterion responds to level i's covariance."""
        level, ancestors = self.tree.levels[i], self.tree.lineage(i, means)

        def of(part: slice) -> tuple[Floats, Floats, Floats]:
            own, across = np.split(self.blocks[i][part], [level.width], axis=2)
            white = self.whitens[i][part] @ own
            back = white.transpose(0, 2, 1)
            alone, rest = own - back @ white, across - back @ self.gains[i][part]
            scores = -_product(rest, ancestors if len(ancestors) == 1 else ancestors[part])[:, :, 0]
            information = alone.sum(axis=0)
            for up, _ in self.tree.spans(i)[:-1]:
                width, gather = self.tree.levels[up].width, partial(level.gather, up - i - 1)
                whiten = gather(self.whitens[up], part)
                white = _product(rest[:, :, :width], whiten.transpose(0, 2, 1))
                rest = rest[:, :, width:] - _product(white, gather(self.gains[up], part))
                information -= _outer_sum(white)
            return scores, alone, information - _outer_sum(_product(rest, root[None]))

        scores, alone, information = zip(*in_parallel(of, _pieces(self.blocks[i])), strict=True)
        return Sensitivity(np.concatenate(scores), np.concatenate(alone), np.sum(information, 0))

    def root(self, starts: Sequence[Ints], size: int) -> Any:
        """The sparse part of the coefficients' covariance root: what each ξ moves.

        ``starts`` gives, for each level, the place of each group's effects among all coefficients.
        """
        levels, parts = self.tree.levels[:-1], []
        for source, level in enumerate(levels):
            # One pass serves all of a level's groups, since no two have a descendant in common.
            moved = [np.zeros((1, upper.width, level.width)) for upper in self.tree.levels]
            moved[source] = self.whitens[source].transpose(0, 2, 1)
            for i in range(source, -1, -1):
                columns = starts[source]
                if i < source:
                    pull = -_product(self.gains[i], self.tree.lineage(i, moved))
                    moved[i] = self.whitens[i].transpose(0, 2, 1) @ pull
                    columns = columns[levels[i].above[source - i - 1]]
                parts.append((moved[i], starts[i], columns))
        return _assembled(parts, size)


@dataclass(frozen=True)
class Sensitivity:
    """For a level's covariance Γ: ∂D/∂Γ = −scores'·scores, and ∂ log|V| / ∂Γ = information."""

    scores: Floats  # (groups, width): Z'Py
    alone: Floats  # (groups, width, width): each group's Z'PZ, were its ancestors known
    information: Floats  # (width, width): Σ Z'PZ

    def slope(self, weight: float) -> Floats:
        """The derivative of weight·D + log|V|."""
        return np.asarray(self.information - weight * self.scores.T @ self.scores)


def accumulate(block: Floats, rows: Rows, codes: Ints, own: int) -> None:
    """Add rows to a level's block. Their first ``own`` entries are the level's own columns."""
    _accumulate(block, rows.index.view(np.uint32), rows.value, codes.astype(np.uint32), own)


def _whiten(block: Floats, factor: Floats) -> tuple[Floats, Floats, float]:
    """For blocks [G C], give L⁻¹Λ', L⁻¹Λ'C and Σ log|LL'|, where LL' = I + Λ'GΛ."""
    (groups, width, across), unit = block.shape, np.eye(len(factor))
    whiten, gain = np.empty((groups, width, width)), np.empty((groups, width, across - width))

    def fill(part: slice) -> float:
        lower = np.linalg.cholesky(factor.T @ block[part, :, :width] @ factor + unit)
        if groups == 1:  # the crossed level: one large block, which suits LAPACK
            whiten[0] = solve_triangular(lower[0], factor.T, lower=True)
        else:
            whiten[part] = factor.T
            _substitute(lower, whiten[part])
        np.matmul(whiten[part], block[part, :, width:], out=gain[part])
        return 2 * float(np.log(np.einsum("gii->gi", lower)).sum())

    return whiten, gain, sum(in_parallel(fill, _pieces(block)))


def _assembled(parts: Sequence[tuple[Floats, Ints, Ints]], size: int) -> Any:
    """Put each group's block at its rows and columns of a sparse matrix, with no spare copy.

    Zeros are kept, so that a seed gives the same draws whether or not a variance is zero.
    """
    ends = np.zeros(size + 1, dtype=np.int32)
    for blocks, rows, _ in parts:
        ends[rows + 1] += blocks.shape[2]
    free = np.cumsum(ends, out=ends).copy()
    value, index = np.empty(ends[-1]), np.empty(ends[-1], dtype=np.int32)
    for blocks, rows, columns in parts:
        places: Any = free[rows][:, :, None] + np.arange(blocks.shape[2], dtype=np.int32)
        value[places], index[places] = blocks, columns[:, None, :]
        free[rows] += blocks.shape[2]
    return sparse.csr_array((value, index, ends), (size, size))


def _pieces(blocks: Floats) -> Iterator[slice]:
    """Split groups into runs whose blocks stay in cache."""
    return chunks(len(blocks), PIECE // max(blocks[0].size, 1))


def _stacked(array: Floats) -> Floats:
    return array.reshape(-1, array.shape[2])


def _outer_sum(array: Floats) -> Floats:
    return np.asarray((array @ array.transpose(0, 2, 1)).sum(axis=0))


def _product(left: Floats, right: Floats) -> Floats:
    """A batched product, as one large one where the right side is shared."""
    if len(right) > 1:
        return np.asarray(left @ right)
    return np.asarray(_stacked(left) @ right[0]).reshape(*left.shape[:2], -1)


@compiled
def _add_at(sums: Floats, places: Ints, blocks: Floats) -> None:
    for g in range(len(places)):
        for a in range(blocks.shape[1]):
            for j in range(blocks.shape[2]):
                sums[places[g], a, j] += blocks[g, a, j]


@compiled
def _substitute(lower: Floats, out: Floats) -> None:
    groups, width, _ = lower.shape
    for g in range(groups):
        for a in range(width):
            for b in range(a):
                entry = lower[g, a, b]
                for j in range(width):
                    out[g, a, j] -= entry * out[g, b, j]
            for j in range(width):
                out[g, a, j] /= lower[g, a, a]


@compiled
def _accumulate(block: Floats, index: Ints, value: Floats, codes: Ints, own: int) -> None:
    width, n = value.shape
    for i in range(np.uint64(n)):
        for a in range(np.uint64(own)):
            entry, line = value[a, i], block[codes[i], index[a, i]]
            for b in range(np.uint64(width)):
                line[index[b, i]] += entry * value[b, i]
