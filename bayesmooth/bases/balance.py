"""How a surface's penalty is shared among its wiggles."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesmooth.numerics.arrays import Floats, Ints

# The parameters that follow the ratios of the margins' λ, at their values in the textbook penalty.
TEXTBOOK = {"floor": 1e-30, "decay": 1.0, "mixing": 1.0}


@dataclass(frozen=True)
class Balance:
    """Wiggle i has the penalty (floor·λ̄ + Σⱼ λⱼ·roughness[j, i])^decay, times any ``mixing``.

    λ̄ is the geometric mean of the λⱼ, and only a wiggle that varies along several margins is mixed.
    One λ sets the size of all the wiggles together, and the parameters u share it out. They are the
    logarithms of λⱼ/λ₁ for each later margin, and then of those in ``TEXTBOOK``.
    """

    roughness: Floats  # (margins, r); in each margin, the gentlest wiggle has a roughness of 1
    index: Ints  # (margins, r): the function of each margin that is a factor of each wiggle

    def __post_init__(self) -> None:
        if self.roughness.ndim != 2 or self.roughness.shape != self.index.shape:
            raise ValueError("the roughness of a surface does not match its wiggles")

    @property
    def margins(self) -> int:
        """The number of directions that have a λ of their own."""
        return len(self.roughness)

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of functions in each."""
        return tuple((self.index.max(axis=1) + 1).tolist())

    @property
    def mixed(self) -> Floats:
        """1 for each mixed wiggle, and 0 for the others."""
        return np.asarray(1.0 * (np.count_nonzero(self.index, axis=0) > 1))

    @property
    def textbook(self) -> Floats:
        """The u of the textbook penalty, with the same λ in every margin."""
        return np.log([*[1.0] * (self.margins - 1), *TEXTBOOK.values()])

    def logs(self, u: Any, xp: Any = np) -> Any:
        """Give each wiggle's log penalty, at which the prior variances sum to 1.

        The parameters lie along the last axis of u, and ``xp`` is NumPy or PyTensor.
        """
        raw = self._raw(u, xp)
        raw = raw - raw.min(-1, keepdims=True)
        return raw + xp.log(xp.exp(-raw).sum(-1, keepdims=True))

    def lams(self, lam: float, u: Floats) -> tuple[float, ...]:
        """Give each margin's λ."""
        first = (lam / self.overall(1.0, u)) ** np.exp(-u[-2])
        return tuple((first * np.exp(np.append(0.0, u[:-3]))).tolist())

    def overall(self, first: float, u: Floats) -> float:
        """Give the λ of all the wiggles, from that of the first margin."""
        return float(first ** np.exp(u[-2]) / np.exp(-self._raw(u, np)).sum())

    def _raw(self, u: Any, xp: Any) -> Any:
        ratios, (floor, decay, mixing) = u[..., :-3], (u[..., i, None] for i in (-3, -2, -1))
        total = xp.exp(floor + ratios.sum(-1, keepdims=True) / self.margins) + self.roughness[0]
        total = total + xp.exp(ratios) @ self.roughness[1:]
        return xp.exp(decay) * xp.log(total) + mixing * self.mixed
