"""One penalty's problem, with every other coefficient integrated out and the other λ held."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.arrow import Arrow, Matrix
from bayesmooth.solvers.spectral import Spectrum


@dataclass(frozen=True)
class Conditional:
    """The problem, and how its directions lie among the columns of the posterior's root.

    Those that matter are one cell's and then the border's. A dense root is all border.
    """

    spectrum: Spectrum
    root: Arrow
    cell: int
    weights: Floats  # (columns, r): the mix of them that moves each direction by 1

    @cached_property
    def response(self) -> Floats:
        """How all the coefficients move with each direction."""
        weights = np.zeros((len(self.root.border) + 1, self.weights.shape[1]))
        weights[np.append(self.root.columns[self.cell], self.root.shared)] = self.weights
        return self.root @ weights[:-1]


@dataclass(frozen=True)
class Whitened:
    """A fit's rows and then its ridge's, times the root: the columns are orthonormal.

    So is the residual, which is the border's last column, once it is divided by its ``length``.
    """

    root: Arrow
    mean: Floats
    stacked: Arrow
    length: float
    rss: float

    @classmethod
    def of(
        cls, design: Matrix, root: Matrix, ridge: Floats, mean: Floats, residual: Floats, rss: float
    ) -> Whitened:
        """Stack them. A last row of zeros answers to the cells' padding."""
        root, weight = Arrow.of(root), np.sqrt(ridge)
        fitted, errors = Arrow.of(design) @ root, np.concatenate([residual, -weight * mean, [0.0]])
        length = float(np.linalg.norm(errors))
        border = np.vstack([fitted.border, weight[:, None] * root.border, 0 * root.shared])
        stacked = Arrow(
            np.hstack([fitted.rows, np.where(root.rows < 0, -1, root.rows + len(residual))]),
            root.columns,
            np.hstack([fitted.blocks, weight[root.rows, None] * root.blocks]),
            root.shared,
            np.column_stack([border, errors / (length or 1.0)]),
        )
        return cls(root, mean, stacked, length, rss)

    def conditional(self, block: slice, negligible: float) -> Conditional:
        """Leave the penalty on one block of coefficients."""
        root, stacked, m = self.root, self.stacked, self.root.columns.shape[1]
        errors = np.hstack([np.zeros((block.stop - block.start, m)), root.border[block]])
        cell, border, rows = 0, stacked.border, np.arange(len(stacked.border))
        near = stacked.rows[cell]
        for cell, first in np.argwhere(root.rows == block.start):
            errors[:, :m], near = root.blocks[cell, first : first + len(errors)], stacked.rows[cell]
            own = border[near]
            if np.sum(own**2) < 0.9:  # the other rows' cross-products are the identity less these
                others = np.linalg.cholesky(np.eye(own.shape[1]) - own.T @ own).T
                rows = np.append(near, np.full(len(others), -1))
                border, near = np.vstack([own, others]), np.arange(len(near))
        sd = np.linalg.norm(errors, axis=1)[:, None]
        unit = errors / sd
        weights = unit.T @ (np.linalg.inv(unit @ unit.T) / sd.T)
        design = border[:, :-1] @ weights[m:]
        design[near] += stacked.blocks[cell] @ weights[:m]
        response = self.length * border[:, -1] + design @ self.mean[block]
        coefficient = rows - (len(stacked.border) - 1 - len(self.mean))
        kept = (coefficient < block.start) | (coefficient >= block.stop)
        spectrum = Spectrum.of(design[kept], response[kept], self.rss, negligible)
        return Conditional(spectrum, root, int(cell), weights @ spectrum.vectors)
