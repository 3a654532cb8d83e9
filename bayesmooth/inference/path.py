"""Inference along one λ: its estimate, and its posterior."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from bayesmooth.inference.search import grid, scan_each
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.solvers.spectral import Spectrum

TAIL = 0.02  # this much of the posterior, at the rough end, is gathered into one λ


class Solver(Protocol):
    """A problem with one penalty. Each method takes many log λ at once."""

    @property
    def rank(self) -> int:
        """The number of penalised directions that the data reach."""

    @property
    def infinite(self) -> float:
        """A λ that stands for infinity."""

    @property
    def bounds(self) -> tuple[float, float]:
        """A range of log λ, beyond which nothing changes."""

    def likelihood(self, log_lam: Floats) -> tuple[Floats, Floats]:
        """The penalised sum of squares D, and log|I + Z'Z/λ|."""

    def residual(self, log_lam: Floats) -> tuple[Floats, Floats]:
        """The residual sum of squares, and Σh."""

    def moments(self, log_lam: Floats) -> tuple[Floats, Floats]:
        """Σh and Σh², for the shrinkage factors h."""


@dataclass(frozen=True)
class Scale:
    """How σ enters: integrated out under the prior 1/σ, or known to be 1."""

    n: int
    nullity: int
    known: bool = False

    def __post_init__(self) -> None:
        if self.n <= self.nullity:
            raise InputError(
                f"The model has {self.nullity} unpenalised coefficients, so it needs at least "
                f"{self.nullity + 1} complete rows, and has {self.n}."
            )

    @property
    def dof(self) -> int:
        """The number of error contrasts, n − p₀."""
        return self.n - self.nullity

    @property
    def student(self) -> float:
        """The degrees of freedom of the errors' t distribution."""
        return np.inf if self.known else self.dof

    def score(self, deviance: Floats | float, logdet: Floats | float) -> Floats:
        """−2 log restricted likelihood, less a constant."""
        misfit = deviance if self.known else self.dof * np.log(deviance / np.float64(self.dof))
        return np.asarray(misfit + logdet)

    @property
    def constant(self) -> float:
        """What the score leaves out."""
        return float(self.dof * (np.log(2 * np.pi) + (not self.known)))

    def slopes(self, deviance: float) -> tuple[float, float]:
        """The score's derivative in D, and D² times its second, which cannot overflow."""
        return (1.0, 0.0) if self.known else (self.dof / deviance, -float(self.dof))

    def variance(self, deviance: Floats | float) -> Floats:
        """The posterior mean of σ²; where that is infinite, the squared scale of Student's t."""
        divisor = self.dof - 2 if self.dof > 2 else self.dof
        return np.ones_like(deviance) if self.known else np.asarray(deviance) / divisor

    def sigma(self, rss: Any, edf: Any) -> Any:
        """The estimate of σ, for one series or for each."""
        sigma = np.ones_like(edf) if self.known else np.sqrt(rss / np.maximum(self.n - edf, 1e-12))
        return sigma if np.ndim(sigma) else float(sigma)

    def gcv(self, rss: Floats, edf: Floats) -> Floats:
        """Generalised cross-validation. Its false minima near interpolation are barred."""
        left = self.n - edf
        return np.where(
            left >= max(0.1 * self.n, 1 - 1e-6), self.n * rss / np.maximum(left, 0.5) ** 2, np.inf
        )


@dataclass(frozen=True)
class Path:
    """Everything about one λ, with any others held."""

    solver: Solver
    scale: Scale
    step: float = 0.5  # of the grid in log λ

    @cached_property
    def grid(self) -> Floats:
        """The log λ that every search starts from."""
        return grid(self.solver.bounds, self.step)

    @cached_property
    def scores(self) -> Floats:
        """The REML criterion on the grid."""
        return self.score(self.grid)

    def score(self, log_lam: Floats) -> Floats:
        """The REML criterion."""
        return self.scale.score(*self.solver.likelihood(log_lam))

    def overview(self) -> Floats:
        """The log λ of a profile."""
        low, high = self.solver.bounds
        return np.linspace(low + 17, high - 6, 81 if self.solver.rank else 0)

    def best(self, criterion: Callable[[Floats], Floats] | None = None) -> float:
        """Minimise REML, or another criterion."""
        return float(self.best_each(criterion)[0])

    def best_each(self, criterion: Callable[[Floats], Floats] | None = None) -> Floats:
        """Do so for each series. The straight line wins ties, as λ = ∞."""

        def refined(places: Floats, rows: Ints) -> Floats:
            if self.scores.ndim == 2 and isinstance(self.solver, Spectrum):
                return self.scale.score(*self.solver.take(rows).likelihood(places))
            return (criterion or self.score)(places.ravel()).reshape(places.shape)

        values = np.atleast_2d(self.scores if criterion is None else criterion(self.grid))
        if not self.solver.rank:
            return np.full(len(values), self.solver.infinite)
        places, lowest = scan_each(refined, self.grid, values, 2 if self.step < 1 else 3)
        tie = 1e-7 if criterion is None else 1e-10 * np.abs(lowest)
        straight = (places == self.grid[-1]) | ~(values[:, -1] > lowest + tie)
        return np.where(straight, self.solver.infinite, np.exp(places))

    def with_df(self, df: float, free: int) -> float:
        """Find the λ that gives a curve ``df`` degrees of freedom, ``free`` of them unpenalised."""
        from scipy.optimize import brentq

        def excess(log_lam: float) -> float:
            return float(self.solver.residual(np.array([log_lam]))[1][0]) + free - df

        if not free <= df <= free + self.solver.rank:
            raise InputError(
                f"df={df:g} is out of reach: with this basis and these x, df runs from {free} to "
                f"{free + self.solver.rank}."
            )
        low, high = self.solver.bounds[0], np.log(self.solver.infinite)
        if excess(high) >= -1e-9:
            return self.solver.infinite
        return float(np.exp(low if excess(low) <= 0 else brentq(excess, low, high, xtol=1e-11)))

    def log_prior(self, log_lam: Floats) -> Floats:
        """The reference prior of log λ (Berger, De Oliveira and Sansó 2001), less a constant."""
        first, second = self.solver.moments(log_lam)
        information = second if self.scale.known else second - first**2 / self.scale.dof
        if self.scale.dof == 1:  # λ and σ cannot be told apart, and the information is zero
            information = (first - second) ** 2
        return np.log(np.maximum(information, 1e-300)) / 2

    def posterior(self) -> tuple[Floats, Floats]:
        """Give log λ, and weights for each series that integrate over its posterior.

        The posterior's standard deviation is at least √(2 / Σh²), so the trapezoid rule at that
        spacing is exact to rounding.
        """
        near = np.atleast_2d(self.scores <= self.scores.min(axis=-1, keepdims=True) + 45).any(
            axis=0
        )
        first, last = np.flatnonzero(near)[[0, -1]]
        ends = self.grid[max(first - 1, 0)], self.grid[min(last + 1, len(self.grid) - 1)]
        sharpest = float(self.solver.moments(self.grid[[first]])[1][0])
        points = grid(ends, self.step / np.ceil(self.step * np.sqrt(max(sharpest, 1e-9) / 2)))
        density = self.log_prior(points) - self.score(points) / 2
        weights = np.exp(density - density.max(axis=-1, keepdims=True))
        if self.solver.rank < 6:
            # With few distinct x the variance σ²/λ between them has no finite mean, so the far
            # tail is moved in to its quantile.
            total = weights.cumsum(axis=-1)
            weights = np.diff(total * (total >= TAIL * total[..., -1:]), prepend=0.0)
        return points, weights / weights.sum(axis=-1, keepdims=True)
