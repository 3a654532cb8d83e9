"""Factor design'design + diag(ridge) for one ridge after another."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.arrow import Arrow, Matrix


def ridge_of(design: Matrix) -> Ridge | CellRidge:
    """Prepare the factorisation that suits a design."""
    return CellRidge(design) if isinstance(design, Arrow) else Ridge(design)


@dataclass(frozen=True)
class Ridge:
    """A dense design."""

    design: Floats

    @cached_property
    def _gram(self) -> Floats:
        return self.design.T @ self.design

    def factor(self, ridge: Floats) -> tuple[Floats, float]:
        """Give a root of the inverse, and the log-determinant."""
        if not len(ridge):
            return self._gram, 0.0
        scale = 1 / np.sqrt(self._gram.diagonal() + ridge)
        matrix = self._gram * scale  # which is worked on in place, since it may be large
        matrix *= scale[:, None]
        matrix.flat[:: len(ridge) + 1] = 1.0
        upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        if failed:  # so small a ridge is lost in the cross-products, but not beside their root
            stacked = np.vstack([self.design, np.diag(np.sqrt(ridge))]) * scale
            upper = np.linalg.qr(stacked, mode="r")
        logdet = 2 * float(np.log(np.abs(upper.diagonal()) / scale).sum())
        root = lapack.dtrtri(upper, overwrite_c=True)[0]
        root *= scale[:, None]
        return root, logdet


@dataclass(frozen=True)
class CellRidge:
    """A design in cells. Each is factored alone, and then what they leave of the border."""

    design: Arrow

    @cached_property
    def _cells(self) -> list[Ridge]:
        pairs = zip(self.design.blocks, self.design.columns, strict=True)
        return [Ridge(block[:, columns >= 0]) for block, columns in pairs]

    @cached_property
    def _overlap(self) -> Floats:
        return self.design.blocks.transpose(0, 2, 1) @ self.design.border[self.design.rows]

    def factor(self, ridge: Floats) -> tuple[Arrow, float]:
        """Give a root of the inverse, and the log-determinant."""
        columns, shared = self.design.columns, self.design.shared
        blocks, logdet = np.zeros((*columns.shape, columns.shape[1])), 0.0
        for cell, own, block in zip(self._cells, ridge[columns], blocks, strict=True):
            m = cell.design.shape[1]
            block[:m, :m], part = cell.factor(own[:m])
            logdet += part
        # How every coefficient moves with each of the border's, when the cells are free to follow.
        moves = np.zeros((len(ridge) + 1, len(shared)))
        moves[columns] = -blocks @ (blocks.transpose(0, 2, 1) @ self._overlap)
        charged = np.sqrt(ridge)[:, None] * moves[:-1]
        moves[shared] = np.eye(len(shared))
        root, part = Ridge(np.vstack([self.design @ moves[:-1], charged])).factor(ridge[shared])
        return Arrow(columns, columns, blocks, shared, moves[:-1] @ root), logdet + part
