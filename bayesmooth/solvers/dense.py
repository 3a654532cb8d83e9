"""Any number of penalties on one dense block of coefficients."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.solvers.products import Reduced
from bayesmooth.solvers.spectral import Spectrum

NEGLIGIBLE = 1e-13  # a singular value, relative to its design


@dataclass(frozen=True)
class Coordinates:
    """θ = transform·c, where c holds the unpenalised coefficients and then each penalty's."""

    transform: Floats  # (size, p)
    to_fixed: Floats  # (p₀, p): the coefficients of the unpenalised columns, as they were given
    nullity: int
    blocks: tuple[slice, ...]
    spectra: tuple[Spectrum, ...]  # of each penalty, were it the only one
    logdet: float  # log|X'X|
    rotations: tuple[Floats, ...]  # from each penalty's coordinates to its wiggles as given

    @classmethod
    def of(
        cls, reduced: Reduced, fixed: Floats, wiggles: Sequence[tuple[slice, Floats]]
    ) -> Coordinates:
        """Make the unpenalised columns orthonormal, and each penalty's diagonal beside them.

        One penalty then leaves a diagonal system, and several a well-scaled one.
        """
        nullity = fixed.shape[1]
        q, upper = np.linalg.qr(reduced.root @ fixed, mode="complete")
        inverse = lapack.dtrtri(upper[:nullity])[0] if nullity else upper[:0]
        response = reduced.z @ q[:, nullity:]
        p = nullity + sum(wiggle.shape[1] for _, wiggle in wiggles)
        transform, to_fixed = np.zeros((len(fixed), p)), np.zeros((nullity, p))
        to_fixed[:, :nullity] = inverse
        blocks, spectra, rotations, start = [], [], [], nullity
        for columns, wiggle in wiggles:
            design = q.T @ (reduced.root[:, columns] @ wiggle)
            negligible = NEGLIGIBLE * float(np.linalg.norm(design))
            spectrum = Spectrum.of(design[nullity:], response, reduced.rss, negligible)
            block = slice(start, start := start + wiggle.shape[1])
            transform[columns, block] = wiggle @ spectrum.vectors
            to_fixed[:, block] = -inverse @ design[:nullity] @ spectrum.vectors
            blocks.append(block)
            rotations.append(spectrum.vectors)
            spectra.append(Spectrum(spectrum.s, spectrum.z, spectrum.rss, np.eye(len(spectrum.s))))
        transform += fixed @ to_fixed
        logdet = 2 * float(np.log(np.abs(upper.diagonal())).sum())
        return cls(
            transform, to_fixed, nullity, tuple(blocks), tuple(spectra), logdet, tuple(rotations)
        )

    @cached_property
    def owner(self) -> Ints:
        """The penalty of each penalised coefficient."""
        return np.repeat(np.arange(len(self.blocks)), [b.stop - b.start for b in self.blocks])

    @property
    def infinite(self) -> Floats:
        """For each penalty, a λ that stands for infinity."""
        return np.array([spectrum.infinite for spectrum in self.spectra])

    def split(self, penalties: Sequence[int]) -> tuple[Coordinates, Floats]:
        """Give each wiggle of some penalties its own λ; also return the change of basis."""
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
        return Coordinates(*parts, (), self.logdet, ()), change

    def totals(self, values: Floats) -> Floats:
        """Sum values for the penalised coefficients, along the first axis, within each penalty."""
        return values if self._members is None else np.asarray(self._members @ values)

    @cached_property
    def _members(self) -> Floats | None:
        if all(block.stop - block.start == 1 for block in self.blocks):
            return None
        return np.asarray(np.arange(len(self.blocks))[:, None] == self.owner, dtype=float)


@dataclass(frozen=True)
class Problem:
    """rss + ‖z − design·c‖² + Σ λⱼ‖cⱼ‖²."""

    coordinates: Coordinates
    design: Floats  # (rank, p)
    z: Floats
    rss: float
    diagonal: bool = False  # whether the coordinates' one spectrum describes it

    @classmethod
    def of(
        cls, reduced: Reduced, fixed: Floats, wiggles: Sequence[tuple[slice, Floats]]
    ) -> Problem:
        """Set up the problem in coordinates made for it."""
        coordinates = Coordinates.of(reduced, fixed, wiggles)
        design = reduced.root @ coordinates.transform
        for block, spectrum in zip(coordinates.blocks, coordinates.spectra, strict=True):
            design[:, block.start + spectrum.rank : block.stop] = 0.0
        return cls(coordinates, design, reduced.z, reduced.rss, len(wiggles) == 1)

    def split(self, penalties: Sequence[int]) -> Problem:
        """Give each wiggle of some penalties a λ of its own."""
        if not penalties:
            return self
        coordinates, change = self.coordinates.split(penalties)
        return Problem(coordinates, self.design @ change, self.z, self.rss)

    @cached_property
    def gram(self) -> Floats:
        """design'design."""
        return self.design.T @ self.design

    def solve(self, lam: Floats) -> Solved:
        """Factor the system at these λ, which may be as large as ``coordinates.infinite``."""
        nullity = self.coordinates.nullity
        ridge = np.concatenate([np.zeros(nullity), lam[self.coordinates.owner]])
        scale = 1 / np.sqrt(self.gram.diagonal() + ridge)
        matrix = self.gram * np.outer(scale, scale)
        np.fill_diagonal(matrix, 1.0)
        upper, failed = lapack.dpotrf(matrix) if len(matrix) else (matrix, 0)
        if failed:  # so small a ridge is lost in the cross-products, but not beside their root
            stacked = np.vstack([self.design, np.diag(np.sqrt(ridge))]) * scale
            upper = np.linalg.qr(stacked, mode="r")
        root = scale[:, None] * lapack.dtrtri(upper)[0] if len(matrix) else matrix
        mean = root @ (self.z @ self.design @ root)
        residual = self.z - self.design @ mean
        logdet = 2 * np.log(np.abs(upper.diagonal()) / scale).sum() - np.log(ridge[nullity:]).sum()
        return Solved(self, lam, ridge, root, mean, residual, float(logdet))


@dataclass(frozen=True)
class Solved:
    """The system A = design'design + diag(ridge), factored."""

    problem: Problem
    lam: Floats
    ridge: Floats  # (p,)
    root: Floats  # (p, p) with A⁻¹ = root·root'
    mean: Floats  # (p,)
    residual: Floats  # z − design·mean
    logdet: float  # log|A| − log|P|₊

    @property
    def rss(self) -> float:
        """The residual sum of squares."""
        return self.problem.rss + float(self.residual @ self.residual)

    @property
    def deviance(self) -> float:
        """The penalised sum of squares D."""
        return self.rss + float(self.ridge @ self.mean**2)

    @cached_property
    def inverse(self) -> Floats:
        """A⁻¹."""
        return self.root @ self.root.T

    @cached_property
    def edf(self) -> Floats:
        """The degrees of freedom that each penalty leaves its coefficients."""
        coordinates = self.problem.coordinates
        kept = np.einsum("ij,ij->i", self.inverse, self.problem.gram)
        return coordinates.totals(kept[coordinates.nullity :])

    @property
    def penalties(self) -> Floats:
        """Each penalty's part of D, which is also D's derivative in its log λ."""
        coordinates = self.problem.coordinates
        return coordinates.totals((self.ridge * self.mean**2)[coordinates.nullity :])

    def derivatives(self) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
        """The gradient and Hessian in log λ of D, and of the log-determinant (Wood 2011)."""
        coordinates = self.problem.coordinates
        penalised, totals = slice(coordinates.nullity, None), coordinates.totals
        weight = np.sqrt(self.ridge[penalised])
        inverse = self.inverse[penalised, penalised] * np.outer(weight, weight)
        u = weight * self.mean[penalised]
        penalty = self.penalties
        bend = np.diag(penalty) - 2 * totals(totals(inverse * np.outer(u, u)).T)
        curvature = np.diag(totals(inverse.diagonal())) - totals(totals(inverse**2).T)
        return (penalty, bend), (-self.edf, curvature)

    def conditional(self, j: int) -> Conditional:
        """Integrate out every other coefficient, with the other λ held, to leave one penalty."""
        problem = self.problem
        block = problem.coordinates.blocks[j]
        r = block.stop - block.start
        if problem.diagonal or r == 0:
            return Conditional(
                problem.coordinates.spectra[j], np.eye(len(self.mean), r, -block.start)
            )
        sd = np.sqrt(self.inverse.diagonal()[block])
        correlation = self.inverse[block, block] / np.outer(sd, sd)
        response = np.linalg.solve(correlation, self.inverse[block] / sd[:, None]).T / sd
        response[block] = np.eye(r)
        others = np.sqrt(self.ridge)
        others[block] = 0.0
        without = self.mean - response @ self.mean[block]
        spectrum = Spectrum.of(
            np.vstack([problem.design @ response, others[:, None] * response]),
            np.concatenate([problem.z - problem.design @ without, -others * without]),
            problem.rss,
            NEGLIGIBLE * float(np.linalg.norm(problem.design[:, block])),
        )
        return Conditional(spectrum, response @ spectrum.vectors)


@dataclass(frozen=True)
class Conditional:
    """One penalty's problem, and how all the coefficients move with each of its directions."""

    spectrum: Spectrum
    response: Floats  # (p, r)
