"""Sines and cosines of a known period."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayesmooth.bases.basis import Basis, Covariate
from bayesmooth.bases.periodic import Periodic
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows


@dataclass(frozen=True, kw_only=True)
class Fourier(Periodic):
    """A constant and k // 2 harmonics, with penalty ∫ f″² over one period."""

    description: ClassVar[str] = "a penalised Fourier series"
    smallest: ClassVar[int] = 3
    usual: ClassVar[int] = 20

    def build(self, x: Covariate, k: int) -> Basis:
        """Build the basis, with k functions unless the options fix their number."""
        period = self.cycle(x)
        # Unpenalised, one function more than the x can carry would leave the fit undetermined.
        harmonics = self._size(self.k, max(k - 1, 2) if self.lam == 0 else k) // 2
        functions = Harmonics(x.distinct[0], period, harmonics)
        spread = 1.0 / (functions.frequencies**2 * np.sqrt(period / 2))
        size = 2 * harmonics + 1
        wiggle = np.eye(size, size - 1, -1) * np.repeat(spread, 2)
        return Basis(functions, np.eye(size, 1), wiggle, {"k": size}, period=period)


@dataclass(frozen=True)
class Harmonics:
    """1, cos ωx, sin ωx, cos 2ωx, and so on."""

    start: float
    period: float
    count: int

    @property
    def frequencies(self) -> Floats:
        """Radians for each unit of x."""
        return 2 * np.pi / self.period * np.arange(1, self.count + 1)

    def rows(self, x: Floats, derivative: int = 0) -> Rows:
        """Evaluate every function, or its derivative, at each x."""
        turn = np.exp(2j * np.pi * ((x - self.start) / self.period % 1.0))
        out = np.empty((2 * self.count + 1, len(x)))
        out[0] = derivative == 0
        wave = np.full(len(x), 1j**derivative)
        for j, frequency in enumerate(self.frequencies):
            wave *= turn
            np.multiply(wave.real, frequency**derivative, out=out[2 * j + 1])
            np.multiply(wave.imag, frequency**derivative, out=out[2 * j + 2])
        return Rows.from_dense(out)
