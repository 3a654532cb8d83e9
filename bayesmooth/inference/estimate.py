"""A model at its chosen parameters, and plausible values of its variances."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.special import chdtri

from bayesmooth.inference.mixture import Mixture, Node
from bayesmooth.inference.observations import Observations, Rowwise
from bayesmooth.inputs.errors import InputError
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.search import Record
from bayesmooth.solvers.covariance import Covariance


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

    def conditional(self, covariance: Covariance) -> Mixture:
        """The posterior of the coefficients with every parameter held."""
        node = Node(self.coefficients, covariance)
        return Mixture.at(node, self.sigma**2, self.lam, self.factors)

    def variances(self, others: dict[str, Floats]) -> Variances:
        """Spread σ² as a χ² on the residual degrees of freedom, with λ held."""
        dof = np.inf if self.observations.known else max(self.observations.n - self.edf, 0.1)
        return Variances.of_noise(np.full(4000, self.sigma**2), dof, others)

    def with_boundaries(self) -> Estimate:
        """Name, in the record, the curves whose λ is infinite and the variances that are zero."""
        pairs = zip(self.model.penalties, self.lam, strict=True)
        found = [p.name for p, lam in pairs if lam == np.inf and p.smooth.options.lam is None]
        for term, factor in zip(self.model.random, self.factors, strict=True):
            c, effects = len(term.effects), " and ".join(term.effects)
            if not factor.any():
                found.append(term.name)
                continue
            if c and not factor[:c, :c].any():
                found.append(f"the {effects} of {term.name}")
            elif c and np.linalg.matrix_rank(factor[:c, :c]) < c:
                found.append(f"a combination of the {effects} of {term.name}")
            if c < len(factor) and not factor[c, c]:
                found.append(f"the wiggle of {term.name}")
        same = tuple(found) == self.record.boundary
        return self if same else replace(self, record=replace(self.record, boundary=tuple(found)))


@dataclass(frozen=True)
class Variances:
    """Plausible values of the parameters, one row a draw."""

    noise: Floats  # σ²
    factors: tuple[Floats, ...]  # roots of each random term's covariance
    others: dict[str, Floats]  # of the noise, by name
    posterior: bool = False  # whether their means are the estimates

    @classmethod
    def of_noise(cls, squares: Floats, dof: float, others: dict[str, Floats]) -> Variances:
        """Spread σ² about some squared scales, as dof/χ²."""
        shares = (np.arange(len(squares)) + 0.5) / len(squares)
        return cls(squares * (dof / chdtri(dof, shares) if dof < np.inf else 1.0), (), others)


def errors_of(estimate: Estimate, given: Observations | None = None) -> Rowwise:
    """Give y less the curve, at any of the solver's own rows or of those ``given``."""
    errors = partial(_errors, estimate.model, estimate.coefficients)
    return (given or estimate.observations).once(errors)


def _errors(model: Model, coefficients: Floats, rows: Observations) -> Floats:
    return rows.y - model.evaluate(rows.frame, coefficients)


def residuals(estimate: Estimate) -> Floats:
    """The solver's own y, less its curve."""
    return _errors(estimate.model, estimate.coefficients, estimate.observations)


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
