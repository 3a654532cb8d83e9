"""Inference along one λ: its estimate, and its posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
lazy from scipy.optimize import brentq

from bayesmooth.inputs.errors import InputError
from bayesmooth.model.model import Penalty
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.jit import compiled, plain
from bayesmooth.numerics.quadrature import common_dof, gauss_rule, log_logistic
from bayesmooth.numerics.search import grid, scan_each
from bayesmooth.solvers.spectral import Spectrum

LAM_WIDTH = 2.0  # of the logistic prior on log λ, which is a width of 1 on a log standard deviation
FAINT = 1e-7  # of the greatest density: less is left out, so that no node is spent on it
NODES = 6  # of Gauss's rule along one λ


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


@dataclass(frozen=True)
class Scale:
    """How σ enters: profiled or integrated out, or known to be 1."""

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

    def precision(self, deviance: Any) -> Any:
        """1/σ² at its best value, which is the score's derivative in D."""
        return 1.0 if self.known else self.dof / deviance

    def derivatives(self, fit: Any) -> tuple[Floats, Floats]:
        """The score's gradient and Hessian, from a fit's own at a fixed σ."""
        rise, gradient, hessian = fit.derivatives(self.precision(fit.deviance))
        share = rise / fit.deviance
        hessian -= np.outer(self.dof * (not self.known) * share, share)
        return gradient, hessian

    def log_density(
        self, log_lam: Floats, deviance: Floats, logdet: Floats, spread: Floats
    ) -> Floats:
        """The log posterior of log λ, which is measured from its prior's centre."""
        own = log_logistic(log_lam / LAM_WIDTH) - logdet / 2
        if self.known:
            return np.asarray(own - deviance / 2)
        # The logistic prior of log σ has the density u / (1 + u)², where u is σ over the spread.
        sigma, spread = np.sqrt(deviance / self.dof), spread[..., None]
        return np.asarray(
            own - (self.dof - 1) * np.log(sigma) - np.log((spread + sigma) ** 2 / spread)
        )

    def posterior(
        self, deviance: Floats, at_one: Floats, rates: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Integrate over σ at each node, by Laplace's method in log σ.

        The prior is a product of logistics, whose arguments are ``at_one`` + ``rates``·log σ.
        Returns the log of the integral, and the s² and dof for which s²·dof/χ² has σ²'s mode and
        curvature. That is exact where the logs of the priors are straight.
        """
        if self.known:
            return (
                log_logistic(at_one).sum(axis=-1) - deviance / 2,
                0 * deviance + 1,
                deviance + np.inf,
            )
        each, out = np.empty((*deviance.shape, len(rates))), np.empty((3, deviance.size))
        each[:] = at_one
        _over_sigma(
            plain(deviance.ravel()), each.reshape(deviance.size, len(rates)), rates, self.dof, out
        )
        height, noise, dof = out.reshape(3, *deviance.shape)
        return height, noise, dof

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


@compiled
def _over_sigma(deviance: Floats, at_one: Floats, rates: Floats, dof: int, out: Floats) -> None:
    """Run Newton's method in log σ at each node."""
    for i in range(len(deviance)):
        log_sigma = np.log(deviance[i] / dof) / 2
        for _ in range(50):
            misfit = deviance[i] * np.exp(-2 * log_sigma)
            height, slope, curvature = -dof * log_sigma - misfit / 2, misfit - dof, 2 * misfit
            for j in range(len(rates)):
                z = at_one[i, j] + log_sigma * rates[j]
                odds = np.exp(-abs(z))
                pull = np.sign(z) * (1 - odds) / (1 + odds)
                height -= abs(z) + 2 * np.log(1 + odds)
                slope -= pull * rates[j]
                curvature += (1 - pull**2) * rates[j] ** 2 / 2
            log_sigma += min(max(slope / curvature, -1.0), 1.0)
            if abs(slope) < 1e-5 * curvature:
                break
        out[0, i], out[1, i] = height - np.log(curvature) / 2, np.exp(2 * log_sigma)
        out[2, i] = max(curvature / 2, 1.0)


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
    def likelihood(self) -> tuple[Floats, Floats]:
        """D and the log-determinant on the grid."""
        return self.solver.likelihood(self.grid)

    @cached_property
    def scores(self) -> Floats:
        """The REML criterion on the grid."""
        return self.scale.score(*self.likelihood)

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

    def nodes(self, total: float, spread: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Integrate over λ and σ, for one series or for each, whose y have this ``spread``.

        Returns a few log λ with their weights, σ's posterior there as ``Scale.posterior`` gives
        it, and the log marginal likelihood less a constant. The prior of log λ is centred where
        wiggles whose sum of squares is ``total`` are as large as the noise.
        """
        scale, log_spread = self.scale, np.log(spread)[..., None]
        if not self.solver.rank:  # an ordinary regression
            noise = np.ones_like(log_spread) / scale.precision(self.likelihood[0])
            log_lam, dof = 0 * noise + np.log(self.solver.infinite), 0 * spread + scale.student
            return log_lam, np.ones_like(noise), noise, dof, 0 * spread
        log_total = np.log(total)

        def log_density(points: Floats, deviance: Floats, logdet: Floats) -> Floats:
            return scale.log_density(points - log_total + np.log(scale.n), deviance, logdet, spread)

        logs = log_density(self.grid, *self.likelihood)
        near = logs >= logs.max(axis=-1, keepdims=True) + np.log(FAINT)
        first, last = np.maximum(near.argmax(axis=-1) - 1, 0), np.nonzero(near)[-1].max()
        points, logs = (each[..., first.min() : last + 2] for each in (self.grid, logs))
        # The posterior's standard deviation is about √(2/edf) or more, and the trapezoid rule needs
        # that spacing. The log-determinant is about four times the edf.
        edf = np.minimum(self.likelihood[1][first] / 4, self.solver.rank)[..., None]
        finer = 2 ** np.ceil(np.log2(self.step * np.sqrt(edf / 2 + 1)).clip(0))
        if (finest := finer.max()) > 1:
            points = grid((points[0], points[-1]), self.step / finest)
            own = np.arange(len(points))[::-1] % (finest / finer) == 0  # as if each were alone
            logs = np.where(own, log_density(points, *self.solver.likelihood(points)), -np.inf)
        top = logs.max(axis=-1, keepdims=True)
        density = np.maximum(np.exp(logs - top) - FAINT, 0.0)
        mass = density.sum(axis=-1, keepdims=True)
        # The curve's posterior changes smoothly with log(1 + √(total/λ)), even at λ = ∞.
        places, weights = gauss_rule(
            np.logaddexp(0, (log_total - points) / 2), density / mass, NODES
        )
        log_lam = log_total - 2 * np.log(np.expm1(np.maximum(places, 1e-9)))
        deviance = self.solver.likelihood(log_lam)[0]
        _, noise, dof = scale.posterior(deviance, -log_spread[..., None], np.ones(1))
        return (
            log_lam,
            weights,
            noise,
            common_dof(weights, dof),
            (top + np.log(mass / finer))[..., 0],
        )


def choose(penalty: Penalty, path: Path) -> float:
    """Give the λ that a curve's options ask for, on its own path."""
    options = penalty.smooth.options
    if options.df is not None:
        return path.with_df(options.df, penalty.smooth.basis.null.shape[1])
    return path.best() if options.lam is None else min(options.lam, path.solver.infinite)
