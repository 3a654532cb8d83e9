"""Coordinates in which the unpenalised columns are orthonormal, and each penalty is a ridge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from bayesmooth.numerics.arrays import Floats, Ints, thin_qr
from bayesmooth.numerics.arrow import Arrow, Matrix, padded
from bayesmooth.solvers.products import Reduced
from bayesmooth.solvers.spectral import Spectrum

NEGLIGIBLE = 1e-13  # a singular value, relative to its design


@dataclass(frozen=True)
class Coordinates:
    """θ = transform·c, where c holds the unpenalised coefficients and then each penalty's."""

    transform: Matrix  # (size, p)
    to_fixed: Floats  # (p₀, p): the coefficients of the unpenalised columns, as they were given
    nullity: int
    blocks: tuple[slice, ...]
    spectra: tuple[Spectrum, ...]  # of each penalty, were it the only one
    logdet: float  # log|X'X|
    rotations: tuple[Floats, ...]  # from each penalty's coordinates to its wiggles as given
    sizes: tuple[float, ...] = ()  # each one's sum of squares, beyond all the unpenalised columns

    @classmethod
    def of(
        cls, reduced: Reduced, fixed: Floats, wiggles: Sequence[tuple[slice, Floats]]
    ) -> Coordinates:
        """Make the unpenalised columns orthonormal, and each penalty's diagonal beside them.

        One penalty then leaves a diagonal system, and several a well-scaled one. A curve in a cell
        stands beside that cell's columns alone, so that the cells stay apart.
        """
        root, nullity = reduced.root, fixed.shape[1]
        cell_of = np.full(len(fixed), -1)
        if isinstance(root, Arrow):
            cell_of[root.columns] = np.arange(len(root.columns))[:, None]
        homes = _homes(fixed, cell_of) if isinstance(root, Arrow) else np.full(nullity, -1)
        order = np.argsort(homes < 0, kind="stable")
        q, upper = thin_qr(root @ fixed[:, order])
        response = reduced.z - q @ (reduced.z @ q)
        p, unexplained = nullity + sum(w.shape[1] for _, w in wiggles), float(response @ response)
        transform, to_fixed = np.zeros((len(fixed), p)), np.zeros((nullity, p))
        to_fixed[order, :nullity] = lapack.dtrtri(upper)[0] if nullity else 0.0
        transform[:, :nullity] = fixed @ to_fixed[:, :nullity]
        homes, blocks, spectra, rotations, start = homes[order], [], [], [], nullity
        sizes = []
        for columns, wiggle in wiggles:
            design, rss = root[:, columns] @ wiggle, reduced.rss
            negligible = NEGLIGIBLE * float(np.vdot(design, design)) ** 0.5
            rows: slice | Ints = slice(None)
            beside: slice | Ints = slice(nullity)
            if isinstance(root, Arrow) and (cell := cell_of[columns.start]) >= 0:
                rows, beside = root.rows[cell][root.rows[cell] >= 0], np.flatnonzero(homes == cell)
                rss += max(unexplained - float(response[rows] @ response[rows]), 0.0)
            overlap = q[:, beside].T @ design
            design -= q[:, beside] @ overlap
            spectrum = Spectrum.of(design[rows], response[rows], rss, negligible)
            size = spectrum.total
            if isinstance(root, Arrow):
                size -= float(np.sum((q[rows].T @ design[rows]) ** 2))
            sizes.append(size * (size > 1e-12 * spectrum.total))
            block, taken = (
                slice(start, start := start + wiggle.shape[1]),
                -overlap @ spectrum.vectors,
            )
            transform[:, block] = transform[:, beside] @ taken
            transform[columns, block] += wiggle @ spectrum.vectors
            to_fixed[:, block] = to_fixed[:, beside] @ taken
            blocks.append(block)
            rotations.append(spectrum.vectors)
            spectra.append(Spectrum(spectrum.s, spectrum.z, spectrum.rss, np.eye(len(spectrum.s))))
        logdet = 2 * float(np.log(np.abs(upper.diagonal())).sum())
        parts = to_fixed, nullity, tuple(blocks), tuple(spectra), logdet, tuple(rotations)
        if not isinstance(root, Arrow):
            return cls(transform, *parts, tuple(sizes))
        homes = np.concatenate(
            [homes, *(np.full(w.shape[1], cell_of[c.start]) for c, w in wiggles)]
        )
        cells = padded([np.flatnonzero(homes == cell) for cell in range(len(root.columns))])
        return cls(Arrow.cut(transform, root.columns, cells), *parts, tuple(sizes))

    @cached_property
    def owner(self) -> Ints:
        """The penalty of each penalised coefficient."""
        return np.repeat(np.arange(len(self.blocks)), [b.stop - b.start for b in self.blocks])

    @cached_property
    def reached(self) -> Floats:
        """1 for each coordinate that the data reach, and 0 for those that only rounding does."""
        reached = np.ones(self.transform.shape[1])
        for block, spectrum in zip(self.blocks, self.spectra, strict=False):
            reached[block.start + spectrum.rank : block.stop] = 0.0
        return reached

    @property
    def infinite(self) -> Floats:
        """For each penalty, a λ that stands for infinity."""
        return np.array([spectrum.infinite for spectrum in self.spectra])

    def responding(self, reduced: Reduced) -> Coordinates:
        """The same coordinates, with the spectra of another response to the same design."""
        root, transform, spectra = reduced.root, self.transform, []
        fixed = reduced.z @ root @ transform * (np.arange(transform.shape[1]) < self.nullity)
        response = reduced.z - root @ (transform @ fixed)
        pull, whole = response @ root @ transform, float(response @ response)
        for block, own in zip(self.blocks, self.spectra, strict=True):
            z = pull[block] / np.where(own.s > 0, own.s, np.inf)
            spectra.append(replace(own, z=z, rss=reduced.rss + max(whole - float(z @ z), 0.0)))
        return replace(self, spectra=tuple(spectra))

    def split(self, penalties: Sequence[int]) -> Coordinates:
        """Give each wiggle of some penalties its own λ."""
        change = np.eye(self.transform.shape[1])
        blocks: list[slice] = []
        for j, block in enumerate(self.blocks):
            if j in penalties:
                change[block, block] = self.rotations[j].T
            blocks += (
                [slice(i, i + 1) for i in range(block.start, block.stop)]
                if j in penalties
                else [block]
            )
        parts = self.transform @ change, self.to_fixed @ change, self.nullity, tuple(blocks)
        return Coordinates(*parts, (), self.logdet, ())

    def totals(self, values: Floats) -> Floats:
        """Sum values for the penalised coefficients, along the first axis, within each penalty."""
        filled, starts = self._starts
        if len(starts) == len(values) == len(self.blocks):
            return values
        out = np.zeros((len(self.blocks), *values.shape[1:]))
        out[filled] = np.add.reduceat(values, starts)
        return out

    @cached_property
    def _starts(self) -> tuple[Ints, Ints]:
        filled = [j for j, block in enumerate(self.blocks) if block.stop > block.start]
        starts = [self.blocks[j].start - self.nullity for j in filled]
        return np.array(filled, dtype=np.intp), np.array(starts, dtype=np.intp)


def _homes(fixed: Floats, cell_of: Ints) -> Ints:
    """Give the one cell that each column lies in, or −1."""
    used = fixed != 0
    first = cell_of[used.argmax(axis=0)]
    return np.where((used & (cell_of[:, None] != first)).any(axis=0), -1, first)
