"""Shapes that a spline can be held to, as linear constraints on its coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesmooth.bases.basis import Basis, BasisOptions
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError, show
from bayesmooth.numerics.arrays import Floats

# The signs of the slope and of the curvature.
SHAPES = {"increasing": (1, 0), "decreasing": (-1, 0), "convex": (0, 1), "concave": (0, -1)}


@dataclass(frozen=True, kw_only=True)
class Shaped(BasisOptions):
    """Options of B-splines, whose curve has any shape that their coefficients have."""

    shape: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        order, (slope, bend) = getattr(self, "order", 2), self._signs
        if (bend and order != 2) or (slope and order == 3):
            raise InputError(f"With order={order} the curve would lose its shape beyond the data.")

    @property
    def shapes(self) -> tuple[str, ...]:
        """The shapes that the curve must have."""
        listed = self.shape if isinstance(self.shape, list | tuple) else [self.shape]
        return tuple(checks.choice("shape", name, SHAPES) for name in listed if name is not None)

    @property
    def _signs(self) -> tuple[int, int]:
        signs = [SHAPES[name] for name in self.shapes]
        slopes, bends = ([each[i] for each in signs if each[i]] for i in (0, 1))
        if slopes[1:] or bends[1:]:
            raise InputError(
                f"shape={show(self.shape)} is not allowed: give 'increasing' or 'decreasing', "
                "'convex' or 'concave', or one of each pair."
            )
        return sum(slopes), sum(bends)

    def constraints(self, basis: Basis) -> Floats:
        """Give independent rows A, such that the curve has its shape wherever Aθ ≥ 0."""
        (slope, bend), steps = self._signs, np.diff(np.eye(basis.size), axis=0)
        if not bend:
            return slope * steps
        slopes = steps / np.diff(basis.null[:, 1])[:, None]  # the second function is x itself
        # A curve that bends one way is monotone if it is so at its flatter end.
        flattest = slopes[: abs(slope)] if slope * bend >= 0 else slopes[-1:]
        return np.vstack([slope * flattest, bend * np.diff(slopes, axis=0)])
