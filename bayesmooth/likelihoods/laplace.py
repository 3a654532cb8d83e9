"""Laplace errors, whose scale is their mean absolute value."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from bayesmooth.likelihoods.likelihood import Likelihood, Sizes
from bayesmooth.numerics.arrays import Floats


@dataclass(frozen=True)
class Laplace(Likelihood):
    """The methods are documented in ``Likelihood``."""

    family: ClassVar[str] = "laplace"
    distribution: ClassVar[tuple[str, str]] = "Laplace", "b"
    is_heavy: ClassVar[bool] = True

    def log_density(self, errors: Floats, nu: Floats | float) -> Floats:
        return np.asarray(-np.abs(errors) - np.log(2))

    @property
    def variance(self) -> float:
        return 2.0

    @property
    def mixing(self) -> tuple[Floats, Floats]:
        z = np.linspace(-14, 5, 96)  # the variance is exponential, with mean 2
        return z, z - np.exp(z) / 2

    def estimated(
        self, sizes: Sizes, freedom: float, doubt: float, *, known: bool, least: float
    ) -> Self:
        values = np.maximum(sizes.values / np.sqrt(max(1 - freedom, 0.05)), least)
        scale, unit = 1.0 if known else sizes.mean(values), sizes.median(values) / np.log(2)
        return replace(self, scale=scale, unit=float(unit), rounding=float(np.sqrt(freedom)))

    def weights(self, residuals: Floats) -> tuple[Floats, Floats]:
        weights = 1 / np.sqrt((residuals / self.unit) ** 2 + self.rounding**2)
        return weights, self.rounding**2 * weights**3

    def pull(self, residuals: Floats) -> Floats:
        return np.asarray(2 * (np.abs(residuals) / self.scale - 1))

    def intervals(self, sizes: Sizes, *, known: bool) -> dict[str, Floats]:
        reach = 1.96 * (not known) / np.sqrt(sizes.counts.sum())
        return {"sigma": self.scale * np.exp([-reach, reach])}
