"""A model at its chosen parameters, and the spread about it."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np
from scipy.special import chdtri

from bayesmooth.inference.observations import Observations
from bayesmooth.inference.search import Record
from bayesmooth.inputs.errors import InputError
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats
from bayesmooth.solvers.covariance import Covariance

# A probability, a model with the same functions, and a ρ.
Alternative: TypeAlias = tuple[float, Model, float]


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


def residuals(estimate: Estimate) -> Floats:
    """The solver's own y, less its curve."""
    observations = estimate.observations
    return observations.y - estimate.model.evaluate(observations.frame, estimate.coefficients)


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
