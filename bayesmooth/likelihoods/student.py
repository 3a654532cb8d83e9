"""Student's t errors, with ν estimated."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from bayesmooth.likelihoods.likelihood import Likelihood, Sizes
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.search import newton

NU = (1.0, 200.0)  # from Cauchy's tails to ones that no sample can tell from the normal's


@dataclass(frozen=True)
class Student(Likelihood):
    """The methods are documented in ``Likelihood``.

    The curve's uncertainty is taken into every residual, as variational Bayes does. Otherwise a
    flexible curve would draw the scale down with it to zero.
    """

    nu: float = 4.0

    family: ClassVar[str] = "t"
    distribution: ClassVar[tuple[str, str]] = "StudentT", "sigma"
    is_heavy: ClassVar[bool] = True

    def log_density(self, errors: Floats, nu: Floats | float) -> Floats:
        constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - np.log(nu * np.pi) / 2
        return np.asarray(constant - (nu + 1) / 2 * np.log1p(errors**2 / nu))

    @property
    def variance(self) -> float:
        return 1 + 2 / (self.nu - 2) if self.nu > 2 else np.inf

    @property
    def mixing(self) -> tuple[Floats, Floats]:
        half = self.nu / 2  # the variance is inverse gamma
        z = np.linspace(-min(4, 8 / np.sqrt(half)), 22 / half + 6 / np.sqrt(half), 96)
        return z, -half * (z + np.exp(-z))

    def estimated(
        self, sizes: Sizes, freedom: float, doubt: float, *, known: bool, least: float
    ) -> Self:
        sizes = Sizes(np.maximum(np.hypot(sizes.values, doubt), least), sizes.counts)
        centre = np.log(sizes.median(sizes.values))
        scales = (0.0, 0.0) if known else (max(centre - 1, np.log(least)), centre + 2)
        low, high = np.transpose([scales, np.log(NU)])

        def objective(point: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
            value, gradient, hessian = misfit(sizes, *np.exp(point))
            return value, lambda: (gradient, hessian)

        scale, nu = np.exp(newton(objective, np.log([self.scale, self.nu]), low, high)[0]).tolist()
        return replace(self, scale=scale, nu=nu, rounding=float(doubt / scale))

    def weights(self, residuals: Floats) -> tuple[Floats, Floats]:
        base, squares = self.nu + self.rounding**2, (residuals / self.scale) ** 2
        weights = (self.nu + 1) / (base + squares)
        return weights, weights * (base - squares) / (base + squares)

    def pull(self, residuals: Floats) -> Floats:
        squares = (residuals / self.scale) ** 2
        return np.asarray(((self.nu + 1) * squares / (self.nu + squares) - 1) * (1 + 3 / self.nu))

    def intervals(self, sizes: Sizes, *, known: bool) -> dict[str, Floats]:
        sizes = Sizes(np.hypot(sizes.values, self.rounding * self.scale), sizes.counts)
        hessian = misfit(sizes, self.scale, self.nu)[2] / 2 + np.diag([1e12 * known, 0.0])
        values, vectors = np.linalg.eigh(hessian)
        scale, nu = np.exp(np.outer(np.sqrt(vectors**2 @ (1 / values.clip(0.25))), [-1.96, 1.96]))
        return {"sigma": self.scale * scale ** (not known), "nu": np.clip(self.nu * nu, *NU)}


def misfit(sizes: Sizes, scale: float, nu: float) -> tuple[float, Floats, Floats]:
    """−2 log likelihood, with its derivatives in log scale and log ν."""
    n, ratio = sizes.counts.sum(), (sizes.values / scale) ** 2 / nu
    share = ratio / (1 + ratio)
    logs, first, second = np.array([np.log1p(ratio), share, share * (1 - share)]) @ sizes.counts
    constant = 2 * (gammaln(nu / 2) - gammaln((nu + 1) / 2)) + np.log(nu * np.pi * scale**2)
    slope = nu * (digamma(nu / 2) - digamma((nu + 1) / 2))
    bend = slope + nu**2 * (polygamma(1, nu / 2) - polygamma(1, (nu + 1) / 2)) / 2
    gradient = [2 * n - 2 * (nu + 1) * first, n * (slope + 1) + nu * logs - (nu + 1) * first]
    cross = 2 * (nu + 1) * second - 2 * nu * first
    in_nu = n * bend + nu * logs - 2 * nu * first + (nu + 1) * second
    hessian = [[4 * (nu + 1) * second, cross], [cross, in_nu]]
    return float(n * constant + (nu + 1) * logs), np.array(gradient), np.array(hessian)
