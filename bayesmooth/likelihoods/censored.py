"""Normal or t readings that may be censored, or whose mean has a link."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import log_ndtr, stdtr

from bayesmooth.likelihoods.family import Dispersion, Family, Given
from bayesmooth.likelihoods.likelihood import Normal
from bayesmooth.likelihoods.student import NU, Student
from bayesmooth.numerics.arrays import Bools, Floats

SIGMA = Dispersion("sigma", 0.0, (-300, 300), 0.5)


@dataclass(frozen=True)
class CensoredNormal(Family):
    """A censored reading gives the probability of its side. See ``Family`` for the methods."""

    name: ClassVar[str] = "gaussian"
    description: ClassVar[str] = "normal"
    holds: ClassVar[str] = "any numbers"
    links: ClassVar[tuple[str, ...]] = ("identity", "log", "logit", "probit", "cloglog")
    dispersions: ClassVar[tuple[Dispersion, ...]] = (SIGMA,)
    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    @staticmethod
    def allows(given: Given) -> Bools:
        return np.asarray(np.isfinite(given.y))

    def log_density(self, given: Given, mu: Floats) -> Floats:
        errors, scale = self._standardised(given, mu)
        own = self._log_density(errors) - np.log(scale)
        return np.where(given.side, self._log_cdf(-given.side * errors), own)

    def cdf(self, given: Given, mu: Floats) -> Floats:
        return np.exp(self._log_cdf(self._standardised(given, mu)[0]))

    def draws(self, given: Given, mu: Floats, rng: np.random.Generator) -> Floats:
        return np.asarray(mu + self._standardised(given, mu)[1] * self._errors(mu.shape, rng))

    def _errors(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return rng.standard_normal(shape)

    def variance(self, mu: Floats) -> tuple[Floats, Any]:
        return np.full_like(mu, self.values[0] ** 2), 0.0

    def slopes(self, given: Given, mu: Floats) -> tuple[Floats, Floats, Floats]:
        errors, scale = self._standardised(given, mu)
        inside, (weights, expected) = -given.side * errors, self._weights(errors)
        hazard = np.exp(self._log_density(inside) - self._log_cdf(inside))
        bend = hazard * np.maximum(hazard + weights * inside, hazard / (1 + inside**2) / 10)
        return (
            np.where(given.side, given.side * hazard, weights * errors) / scale,
            np.where(given.side, bend, weights) / scale**2,
            np.where(given.side, bend, expected) / scale**2,
        )

    def distribution(self, given: Given, mu: Any, values: list[Any]) -> tuple[str, dict[str, Any]]:
        return "Normal", {"mu": mu, "sigma": values[0] / np.sqrt(given.weights)}

    def _standardised(self, given: Given, mu: Floats) -> tuple[Floats, Floats]:
        scale = self.values[0] / np.sqrt(given.weights)
        return (given.y - mu) / scale, scale

    def _log_density(self, errors: Floats) -> Floats:
        return Normal().log_density(errors, np.inf)

    def _log_cdf(self, errors: Floats) -> Floats:
        return np.asarray(log_ndtr(errors))

    def _weights(self, errors: Floats) -> tuple[Any, float]:
        """Give ψ(r)/r, where ψ is the slope of the misfit, and the mean of ψ′."""
        return 1.0, 1.0


@dataclass(frozen=True)
class CensoredStudent(CensoredNormal):
    """The same, with Student's t errors."""

    name: ClassVar[str] = "t"
    description: ClassVar[str] = "t distributed"
    dispersions: ClassVar[tuple[Dispersion, ...]] = (
        SIGMA,
        Dispersion("nu", 1.5, (np.log(2 * NU[0]), np.log(NU[1]))),
    )

    def distribution(self, given: Given, mu: Any, values: list[Any]) -> tuple[str, dict[str, Any]]:
        return "StudentT", super().distribution(given, mu, values)[1] | {"nu": values[1]}

    def _errors(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        return rng.standard_t(self.values[1], shape)

    def _log_density(self, errors: Floats) -> Floats:
        return Student().log_density(errors, self.values[1])

    def _log_cdf(self, errors: Floats) -> Floats:
        return np.asarray(np.log(stdtr(self.values[1], errors) + 1e-300))

    def _weights(self, errors: Floats) -> tuple[Any, float]:
        nu = self.values[1]
        return (nu + 1) / (nu + errors**2), (nu + 1) / (nu + 3)
