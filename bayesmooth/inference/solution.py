"""What every solver's fit offers to the layers above."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np
from scipy.special import chdtri

from bayesmooth.inference.observations import Observations
from bayesmooth.inference.search import Record
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.solvers.covariance import Covariance
from bayesmooth.terms.model import Model

if TYPE_CHECKING:
    from bayesmooth.inference.dense import DenseSolution
    from bayesmooth.inference.marginal import Marginal


# A probability, a model with the same functions, and a ρ.
Rival: TypeAlias = tuple[float, Model, float]


@dataclass(frozen=True)
class Estimate:
    """A model at its chosen smoothing."""

    model: Model
    observations: Observations
    coefficients: Floats  # (model.size,)
    sigma: float
    edf: float
    lam: Floats  # for each curve
    curve_edf: Floats
    score: float  # the REML criterion
    evidence: float  # −2 log restricted likelihood in full, which compares noise models
    record: Record
    factors: tuple[Floats, ...] = ()  # each random term's Λ, with covariance σ²ΛΛ'
    group_edf: Floats = field(default_factory=lambda: np.zeros(0))

    def smooth_df(self, term: int) -> float:
        """The most degrees of freedom, its level included, that any of a smooth's curves uses."""
        return 1 + float(self.curve_edf[[p.term == term for p in self.model.penalties]].max())

    def with_boundaries(self) -> Estimate:
        """Name, in the record, the curves whose λ is infinite."""
        pairs = zip(self.model.penalties, self.lam, strict=True)
        straight = tuple(
            p.name for p, lam in pairs if lam == np.inf and p.smooth.options.lam is None
        )
        return replace(self, record=replace(self.record, boundary=straight + self.record.boundary))


@dataclass(frozen=True)
class Spread:
    """Second moments about the estimate."""

    covariance: Covariance
    noise: float  # σ²
    prior: Floats  # σ²/λ for each curve, which sets the drift beyond the data
    dof: float = np.inf  # of Student's t
    factors: tuple[Floats, ...] = ()  # a root of each random term's covariance
    draws: int = 0  # how many, if the covariance is that of a set of draws


@dataclass(frozen=True)
class Variances:
    """Plausible values of the variance parameters, one row a draw."""

    noise: Floats  # σ²
    factors: tuple[Floats, ...] = ()  # roots of each random term's covariance
    posterior: bool = False  # whether their means are the estimates

    @classmethod
    def of_noise(cls, estimate: Estimate, share: float = 1.0) -> Variances:
        """Spread σ² as a χ² on the residual degrees of freedom, in a share of the usual draws."""
        if estimate.observations.known:
            return cls(np.ones(2))
        dof = max(estimate.observations.n - estimate.edf, 0.1)
        count = round(4000 * share)
        return cls(estimate.sigma**2 * dof / chdtri(dof, (np.arange(count) + 0.5) / count))


class Solution(Protocol):
    """A fitted penalised model."""

    @property
    def estimate(self) -> Estimate:
        """The fit itself."""

    def spread(self, *, conditional: bool) -> Spread:
        """Its uncertainty, with or without that of λ and σ."""

    def variances(self) -> Variances:
        """Plausible values of σ² and of each random term's covariance."""

    def held(self, observations: Observations) -> Solution:
        """The fit to other y or weights in the same rows, with the penalty held."""

    def among(self, rivals: tuple[Rival, ...]) -> Solution:
        """The same fit, with bands that allow for rival models if this solver can."""

    def profile(self, curve: int) -> dict[str, Floats]:
        """The criteria and the degrees of freedom along one λ."""

    def retuned(self, lam: float, curve: int) -> Solution:
        """The same fit with another λ for one curve."""

    def dense(self, *, exact: bool) -> DenseSolution:
        """The same fit in dense form; unless ``exact``, a coarser basis may stand in."""

    def marginal(self) -> tuple[Solution, Marginal]:
        """The fit to sample from, and its model with the coefficients integrated out."""


def residuals(estimate: Estimate) -> Floats:
    """The solver's own y, less its curve."""
    observations = estimate.observations
    return observations.y - estimate.model.evaluate(observations.frame, estimate.coefficients)


def leverages(solution: Solution) -> Floats:
    """Each whitened row's weight in its own fitted value."""
    estimate, spread = solution.estimate, solution.spread(conditional=True)
    observations, model = estimate.observations, estimate.model
    parts = (
        observations.whiten(lambda frame, _: model.rows(frame), p) for p in chunks(observations.n)
    )
    return np.asarray(
        np.concatenate([spread.covariance.variance(rows) for rows in parts]) / spread.noise
    )


def criterion_of(model: Model) -> str | None:
    """Name the criterion that chooses λ; None if every λ is fixed."""
    options = [smooth.options for smooth in model.smooths]
    chosen = {o.select for o in options if o.select is not None}
    if len(chosen) > 1:
        raise InputError(
            f"The smooths ask for select={sorted(chosen)}: one criterion fits them all."
        )
    if model.random and chosen - {"reml"}:
        raise InputError(f"select={chosen.pop()!r} cannot choose the groups' variances: use REML.")
    if options and not model.random and all(o.lam is not None or o.df is not None for o in options):
        return None
    return chosen.pop() if chosen else "reml"


def prior_variance(variance: Floats | float, lam: Floats) -> Floats:
    """σ²/λ. An unpenalised curve has no prior, and so no drift."""
    return np.divide(variance, lam, out=np.zeros(lam.shape), where=lam > 0)
