"""The fit of the smoothing spline with a knot at every x."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.knots import quantiles
from bayesmooth.bases.piecewise import Intervals
from bayesmooth.bases.spline import integral_spline
from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.estimate import Estimate, Variances, criterion_of
from bayesmooth.inference.marginal import Marginal
from bayesmooth.inference.mixture import Mixture, Node
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.path import Path, Scale, choose
from bayesmooth.inference.validation import left_out
from bayesmooth.inputs.checks import MAX_K
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.search import Record
from bayesmooth.solvers.chain import Chain
from bayesmooth.solvers.chain_covariance import ChainCovariance


def fit_exact(
    model: Model, observations: Observations, x: Covariate, lam: float = 0.0
) -> ExactSolution:
    """Gather the rows at their knots, and choose λ unless it is given."""
    knots, precision = x.distinct, observations.precision
    knot = Intervals(knots).locate(x.values) - 1 + (x.values == knots[-1])
    weights = np.bincount(knot, precision)
    # The straight line is taken out first, so that a steep trend costs no accuracy.
    level = float(precision @ observations.y / weights.sum())
    place = (knots - knots[0]) / (knots[-1] - knots[0])
    place -= weights @ place / weights.sum()
    slope = (precision * place[knot]) @ (observations.y - level) / (weights @ place**2)
    rest = observations.y - level - slope * place[knot]
    means = np.bincount(knot, precision * rest) / weights
    rest -= means[knot]
    chain = Chain.of(knots, weights, means, max(precision @ rest**2, observations.floor))
    line = np.column_stack([slope * place, np.full(len(knots), slope), np.zeros(len(knots))])
    path = Path(chain, Scale(observations.n, 2, observations.known), step=1.5)
    solution = ExactSolution(model, observations, x, chain, path, knot, rest, level, line, lam)
    if lam:
        return replace(solution, lam=min(lam, chain.infinite))
    select = criterion_of(model)
    if select in ("gcv", "cv"):
        return replace(solution, lam=path.best(getattr(solution, select)))
    return replace(solution, lam=choose(model.penalties[0], path))


@dataclass(frozen=True)
class ExactSolution:
    """The chain at its chosen λ."""

    model: Model
    observations: Observations
    x: Covariate
    chain: Chain
    path: Path
    knot: Ints  # of each row
    rest: Floats  # each row's distance from its knot's mean
    level: float
    line: Floats  # (m, 3) the states of the least-squares line, less its level
    lam: float

    @cached_property
    def estimate(self) -> Estimate:
        """The fit itself."""
        log_lam = np.log([self.lam])
        rss, wiggles = (float(value[0]) for value in self.chain.residual(log_lam))
        given = self.model.smooths[0].options.lam
        score = float(self.path.score(log_lam)[0])
        return Estimate(
            model=self.model,
            observations=self.observations,
            coefficients=self._node(self.lam).mean,
            sigma=self.path.scale.sigma(rss, 2 + wiggles),
            edf=2 + wiggles,
            lam=np.array([given or (self.lam if self.lam < self.chain.infinite else np.inf)]),
            curve_edf=np.array([1 + wiggles]),
            score=score,
            evidence=score + self.path.scale.constant + self._logdet + self.observations.logdet,
            record=Record("global search", scores=(score,)),
        ).with_boundaries()

    def gcv(self, log_lam: Floats) -> Floats:
        """Generalised cross-validation."""
        rss, wiggles = self.chain.residual(log_lam)
        return self.path.scale.gcv(rss, 2 + wiggles)

    def cv(self, log_lam: Floats) -> Floats:
        """The weighted mean square of the leave-one-out errors."""
        weights, out = self.observations.precision, np.empty(len(log_lam))
        for i, lam in enumerate(np.exp(log_lam)):
            states = self.chain.solve(lam)
            residuals = self.rest + (self.chain.means - states.mean[:, 0])[self.knot]
            out[i] = left_out(
                np.sqrt(weights) * residuals, weights * states.covariance[self.knot, 0]
            )
        return out / len(weights)

    @cached_property
    def covariance(self) -> ChainCovariance:
        """The covariance of the coefficients at the estimates, over σ²."""
        return ChainCovariance(self.chain.solve(self.lam), self.lam)

    def posterior(self, *, conditional: bool) -> Mixture:
        """The coefficients' posterior, with or without the uncertainty of λ and σ."""
        if conditional or criterion_of(self.model) != "reml":
            return self.estimate.conditional(self.covariance)
        return self._mixture

    def variances(self) -> Variances:
        """Plausible values of σ²."""
        return self.estimate.variances({})

    def held(self, observations: Observations) -> ExactSolution:
        """The fit to other y or weights in the same rows, with the penalty held."""
        return fit_exact(self.model, observations, self.x, self.lam)

    def profile(self, curve: int) -> dict[str, Floats]:
        """The criteria and the degrees of freedom along λ."""
        log_lam = self.path.overview()
        rss, wiggles = self.chain.residual(log_lam)
        return {
            "lam": np.exp(log_lam),
            "edf": 2 + wiggles,
            "reml": self.path.score(log_lam),
            "gcv": self.path.scale.gcv(rss, 2 + wiggles),
            "cv": self.cv(log_lam),
        }

    def retuned(self, lam: float, curve: int) -> ExactSolution:
        """The same fit with another λ."""
        return replace(self, lam=lam)

    def dense(self, knots: int | None = None) -> BasisSolution:
        """The same fit with its matrices explicit. So many ``knots`` may stand in for every x."""
        options = self.model.smooths[0].options
        if knots is None:
            basis = options.build(self.x, 0)
        else:
            count = min(len(self.x.distinct), max(knots, min(int(3 * self.estimate.edf), MAX_K)))
            basis = integral_spline(quantiles(self.x.distinct, count), 2, natural=True)
            basis = replace(basis, settings={"k": count})
        marginal = Marginal.of(self.model.with_smooth(0, basis=basis), self.observations)
        lam = np.minimum(self.estimate.lam, marginal.coordinates.infinite)
        return BasisSolution(marginal.given((), lam), self.estimate.record)

    @property
    def _logdet(self) -> float:
        """log|X'WX| for the line."""
        weights, knots = self.chain.weights, self.x.distinct
        spread = np.cov((knots - knots[0]) / np.ptp(knots), aweights=weights, ddof=0)
        return float(np.log(weights.sum() ** 2 * spread))

    def _node(self, lam: float) -> Node:
        states = self.chain.solve(lam)
        return Node(np.append(self.level, states.mean + self.line), ChainCovariance(states, lam))

    @cached_property
    def _mixture(self) -> Mixture:
        spread = np.array(self.observations.spread)
        log_lam, weights, noise, dof, _ = self.path.nodes(self.chain.total, spread)
        lam = np.exp(log_lam)
        return Mixture(list(map(self._node, lam)), weights, noise, lam[:, None], (), float(dof))
