"""Any number of penalties on one block of coefficients, which is dense or falls into cells."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.numerics.arrow import Arrow, Matrix
from bayesmooth.solvers.conditional import Conditional, Whitened
from bayesmooth.solvers.coordinates import NEGLIGIBLE, Coordinates
from bayesmooth.solvers.products import Reduced
from bayesmooth.solvers.ridge import CellRidge, Ridge, ridge_of


@dataclass(frozen=True)
class Problem:
    """rss + ‖z − design·c‖² + Σ λⱼ‖cⱼ‖²."""

    coordinates: Coordinates
    design: Matrix  # (rank, p)
    z: Floats
    rss: float
    diagonal: bool = False  # whether the coordinates' one spectrum describes it

    @classmethod
    def within(
        cls, coordinates: Coordinates, reduced: Reduced, *, diagonal: bool = False
    ) -> Problem:
        """Set up the problem in coordinates made for the same rows, perhaps weighted otherwise."""
        design = reduced.root @ coordinates.transform * coordinates.reached
        return cls(coordinates, design, reduced.z, reduced.rss, diagonal)

    @cached_property
    def information(self) -> Floats:
        """The diagonal of design'design."""
        return np.ones(len(self.z)) @ self.design**2

    @cached_property
    def _system(self) -> Ridge | CellRidge:
        return ridge_of(self.design)

    def solve(self, lam: Floats) -> Solved:
        """Factor the system at these λ, which may be as large as ``coordinates.infinite``."""
        nullity = self.coordinates.nullity
        ridge = np.concatenate([np.zeros(nullity), lam[self.coordinates.owner]])
        root: Matrix
        if self.diagonal:
            (spectrum,) = self.coordinates.spectra
            precision = ridge + np.concatenate([np.ones(nullity), spectrum.eigenvalues])
            pull = np.concatenate([self.z @ self.design[:, :nullity], spectrum.s * spectrum.z])
            root, mean = np.diag(precision**-0.5), pull / precision
            logdet = float(np.log(precision).sum())
        else:
            root, logdet = self._system.factor(ridge)
            mean = root @ (self.z @ self.design @ root)
        residual = self.z - self.design @ mean
        logdet -= float(np.log(ridge[nullity:]).sum())
        return Solved(self, lam, ridge, root, mean, residual, logdet)


@dataclass(frozen=True)
class Solved:
    """The system A = design'design + diag(ridge), factored."""

    problem: Problem
    lam: Floats
    ridge: Floats  # (p,)
    root: Matrix  # (p, p) with A⁻¹ = root·root'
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
    def shrinkage(self) -> Floats:
        """The share of each coefficient's prior variance that is left."""
        return self.ridge * (self.root**2 @ np.ones(len(self.ridge)))

    @cached_property
    def edf(self) -> Floats:
        """The degrees of freedom that each penalty leaves its coefficients."""
        coordinates = self.problem.coordinates
        return coordinates.totals(1 - self.shrinkage[coordinates.nullity :])

    @property
    def penalties(self) -> Floats:
        """Each penalty's part of D, which is also D's derivative in its log λ."""
        coordinates = self.problem.coordinates
        return coordinates.totals((self.ridge * self.mean**2)[coordinates.nullity :])

    def derivatives(self, precision: float) -> tuple[Floats, Floats, Floats]:
        """In log λ: D's gradient, and the gradient and Hessian of precision·D + logdet."""
        coordinates, root, weight = (
            self.problem.coordinates,
            Arrow.of(self.root),
            np.sqrt(self.ridge),
        )
        penalised, totals = slice(coordinates.nullity, None), coordinates.totals
        # With V the weighted inverse, sum V·(V + uu') over each pair of penalties.
        u, full = (2 * precision) ** 0.5 * weight * self.mean, weight[:, None] * root.border
        own, pull, pieces = full[penalised], u[penalised], []
        for part in chunks(len(own), 2**21 // len(weight)):
            inverse, products = own @ own[part].T, np.outer(pull, pull[part])
            products += inverse
            products *= inverse
            pieces.append(totals(products).T)
        sums = totals(np.concatenate(pieces) if pieces[1:] else pieces[0])
        if root.blocks.size:  # each cell adds its own part to V
            blocks, near, u = weight[root.rows, None] * root.blocks, full[root.rows], u[root.rows]
            local = blocks @ blocks.transpose(0, 2, 1)
            owner = np.pad(coordinates.owner, (coordinates.nullity, 0))[root.rows]
            pairs = (owner[:, :, None] * len(self.lam) + owner[:, None]).ravel()
            others = u[:, :, None] * u[:, None] + local + 2 * near @ near.transpose(0, 2, 1)
            sums += np.bincount(pairs, (local * others).ravel(), sums.size).reshape(sums.shape)
        penalty, left = self.penalties, totals(self.shrinkage[penalised])
        hessian = np.negative(sums, out=sums)
        hessian[np.diag_indices(len(left))] += precision * penalty + left
        return penalty, precision * penalty - self.edf, hessian

    def conditional(self, j: int) -> Conditional:
        """Integrate out every other coefficient, with the other λ held, to leave one penalty."""
        problem = self.problem
        block = problem.coordinates.blocks[j]
        r = block.stop - block.start
        if not problem.diagonal and r:
            negligible = NEGLIGIBLE * float(np.sqrt(problem.information[block].sum()))
            return self._whitened.conditional(block, negligible)
        root = Arrow.of(self.root)
        own = np.eye(root.columns.shape[1] + len(root.shared), r, -block.start)
        weights = own / root.border.diagonal()[block]
        return Conditional(problem.coordinates.spectra[j], root, 0, weights)

    @cached_property
    def _whitened(self) -> Whitened:
        design, rss = self.problem.design, self.problem.rss
        return Whitened.of(design, self.root, self.ridge, self.mean, self.residual, rss)
