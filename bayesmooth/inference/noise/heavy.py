"""Student's t and Laplace errors, as weights on the residuals."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from bayesmooth.inference.search import newton
from bayesmooth.numerics.arrays import Bools, Floats

NU = (1.0, 200.0)


@dataclass(frozen=True)
class Tails:
    """A family at its present scale. Residuals are in units of each row's own relative noise."""

    family: str
    scale: float
    nu: float = 4.0
    unit: float = 1.0  # Laplace's scale as the median gives it, which no outlier moves
    rounding: float = 0.1  # the peak is rounded by the curve's uncertainty, in units of the scale

    def estimated(
        self, residuals: Floats, freedom: float, doubt: float, *, known: bool, least: float
    ) -> Tails:
        """Maximise the likelihood. The fit has used the share ``freedom`` of the rows.

        ``doubt`` is the curve's standard error. Student's t takes it into every residual, as
        variational Bayes does; else a flexible curve would draw the scale down with it to zero.
        """
        if self.family == "laplace":
            sizes = np.maximum(np.abs(residuals) / np.sqrt(max(1 - freedom, 0.05)), least)
            scale = 1.0 if known else float(sizes.mean())
            unit = float(np.median(sizes) / np.log(2))
            return replace(self, scale=scale, unit=unit, rounding=float(np.sqrt(freedom)))
        sizes = np.maximum(np.hypot(residuals, doubt), least)
        centre = np.log(1.0 if known else np.median(sizes))
        low, high = np.array([[centre, np.log(NU[0])], [centre, np.log(NU[1])]])
        low[0], high[0] = (0.0, 0.0) if known else (max(centre - 1, np.log(least)), centre + 2)

        def objective(point: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
            value, gradient, hessian = student(sizes, *np.exp(point))
            return value, lambda: (gradient, hessian)

        found = np.exp(newton(objective, np.log([self.scale, self.nu]), low, high)[0])
        return replace(
            self, scale=float(found[0]), nu=float(found[1]), rounding=float(doubt / found[0])
        )

    def weights(self, residuals: Floats, freedom: float) -> tuple[Floats, float]:
        """Give ψ(r)/r for each row, and the information in a row."""
        squares = (residuals / (self.unit if self.family == "laplace" else self.scale)) ** 2
        if self.family == "laplace":
            weights = 1 / np.sqrt(squares + self.rounding**2)
            slopes = self.rounding**2 * weights**3
        else:
            base = self.nu + self.rounding**2
            weights = (self.nu + 1) / (base + squares)
            slopes = weights * (base - squares) / (base + squares)
        return weights, _information(slopes, min(freedom, 0.95))

    def pull(self, residuals: Floats) -> Floats:
        """One Fisher-scoring step in the log of the squared scale, for each row."""
        if self.family == "laplace":
            return np.asarray(2 * (np.abs(residuals) / self.scale - 1))
        squares = (residuals / self.scale) ** 2
        return np.asarray(((self.nu + 1) * squares / (self.nu + squares) - 1) * (1 + 3 / self.nu))

    def intervals(self, residuals: Floats, *, known: bool) -> dict[str, Floats]:
        """95% intervals for the scale and for ν, from the curvature of the likelihood."""
        sds = np.array([len(residuals) ** -0.5])
        if self.family == "t":
            sizes = np.hypot(residuals, self.rounding * self.scale)
            hessian = student(sizes, self.scale, self.nu)[2] / 2 + np.diag([1e12 * known, 0.0])
            values, vectors = np.linalg.eigh(hessian)
            sds = np.sqrt(vectors**2 @ (1 / np.maximum(values, 0.25)))
        reach = np.exp(1.96 * np.outer(sds, [-1, 1]))
        found = {"sigma": self.scale * reach[0] ** (not known)}
        return found | ({"nu": np.clip(self.nu * reach[1], *NU)} if self.family == "t" else {})

    def deviance(self, residuals: Floats) -> float:
        """−2 log likelihood."""
        if self.family == "laplace":
            return float(2 * np.sum(np.abs(residuals) / self.scale + np.log(2 * self.scale)))
        return student(residuals, self.scale, self.nu)[0]


def _information(slopes: Floats, leverage: float) -> float:
    """The one weight that would pin the curve as firmly as these ψ′ do.

    At no leverage it is their mean. A row that draws the curve onto itself says little about the
    other rows, so the large ψ′ count for less as the leverage grows (compare Huber 1973).
    """
    weight, drawing = max(float(slopes.mean()), 0.05), leverage * np.maximum(slopes, 0.0)
    for _ in range(50):
        before, weight = (
            weight,
            max(float(np.mean(slopes / (1 - leverage + drawing / weight))), 0.05),
        )
        if abs(weight / before - 1) < 1e-6:
            break
    return weight


def untied(y: Floats) -> Bools:
    """Mark the rows that differ from a value that a fifth of y share; if there is none, all."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) == 1 or counts.max() < max(len(y) / 5, 3):
        return np.ones(len(y), dtype=bool)
    return np.asarray(y != values[counts.argmax()])


def tied_spread(y: Floats) -> float:
    """Where a fifth of y are one value, give the typical distance of the rest from it; else 0.

    The likelihood of heavy tails then grows without bound as their scale shrinks onto the ties.
    """
    rest = untied(y)
    return 0.0 if rest.all() else float(np.median(np.abs(y[rest] - y[rest.argmin()])))


def student(residuals: Floats, scale: float, nu: float) -> tuple[float, Floats, Floats]:
    """−2 log likelihood of Student's t, with its derivatives in log scale and log ν."""
    n, ratio = len(residuals), (residuals / scale) ** 2 / nu
    logs, share = np.log1p(ratio).sum(), ratio / (1 + ratio)
    first, second = share.sum(), (share * (1 - share)).sum()
    constant = 2 * (gammaln(nu / 2) - gammaln((nu + 1) / 2)) + np.log(nu * np.pi * scale**2)
    slope = nu * (digamma(nu / 2) - digamma((nu + 1) / 2))
    bend = slope + nu**2 * (polygamma(1, nu / 2) - polygamma(1, (nu + 1) / 2)) / 2
    gradient = np.array(
        [2 * n - 2 * (nu + 1) * first, n * (slope + 1) + nu * logs - (nu + 1) * first]
    )
    cross = 2 * (nu + 1) * second - 2 * nu * first
    in_nu = n * bend + nu * logs - 2 * nu * first + (nu + 1) * second
    return (
        float(n * constant + (nu + 1) * logs),
        gradient,
        np.array([[4 * (nu + 1) * second, cross], [cross, in_nu]]),
    )
