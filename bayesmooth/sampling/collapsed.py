"""The PyMC model of the variance parameters alone: no funnel, and no dependence on n."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from bayesmooth.inference.marginal import Marginal
from bayesmooth.inference.parameters import Parameters
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.quadrature import log_logistic
from bayesmooth.numerics.search import newton
from bayesmooth.sampling.posed import Posed
from bayesmooth.sampling.priors import declare_given

NUDGE = 1e-30  # of the complex step, which differentiates with no error of rounding
WIDEST = 12.0  # normal scores, within which the mode is sought


@dataclass(frozen=True)
class Evidence:
    """The solver's log marginal likelihood, as a function of z."""

    posed: Posed
    parameters: Parameters

    def __call__(self, z: Floats) -> tuple[float, Floats]:
        """Give the value and its gradient. Where the algebra fails, the point is impossible."""
        try:
            with np.errstate(all="ignore"):
                nudged = z + 1j * NUDGE * np.eye(len(z))
                sigma, factors, _, log_lam = self.parameters.values(nudged)
                shapes = self.parameters.unbounded(nudged)[:, len(z) - len(self.posed.listed) :]
                here, total, slope = [factor[0].real for factor in factors], 0.0, np.zeros(1)
                for weight, slopes, marginal in self.posed.around(shapes[0].real):
                    value, own = _at(marginal, sigma[0].real, here, log_lam[0].real)
                    total, slope = (
                        total + weight * value,
                        slope + np.append(weight * own, value * slopes),
                    )
                flat = (factor.reshape(len(z), -1) for factor in factors)
                return total, np.column_stack([sigma, log_lam, *flat, shapes]).imag @ slope / NUDGE
        except np.linalg.LinAlgError:
            return -np.inf, np.zeros(len(z))

    def with_prior(self, z: Floats) -> float:
        """Add the log density of the default priors."""
        own = np.where(self.parameters.logistic, log_logistic(z), -(z**2) / 2)
        return float(self(z)[0] + own @ ~self.parameters.own)


def _at(
    marginal: Marginal, sigma: float, factors: list[Floats], log_lam: Floats
) -> tuple[float, Floats]:
    """Give the log likelihood, and its slopes in σ, each log λ, and the entries of each Λ."""
    precision = sigma**-2
    if marginal.diagonal:
        (spectrum,) = marginal.coordinates.spectra
        (deviance,), (logdet,) = spectrum.likelihood(log_lam)
        rss, edf = spectrum.residual(log_lam)
        slopes = [precision * (deviance - rss) - edf]
    else:
        fit = marginal.given(factors, np.exp(log_lam))
        deviance, logdet, pairs = (
            fit.deviance,
            fit.logdet,
            zip(fit.sensitivities, factors, strict=True),
        )
        slopes = [precision * fit.solved.penalties - fit.solved.edf]
        slopes += [2 * part.slope(precision) @ factor for part, factor in pairs]
    in_sigma = 2 * (marginal.scale.dof - precision * deviance) / sigma
    misfit = 2 * marginal.scale.dof * np.log(sigma) + precision * deviance + logdet
    misfit += marginal.coordinates.logdet + marginal.observations.logdet
    return float(-misfit / 2), -np.concatenate([in_sigma, *slopes], axis=None) / 2


class LogPosterior(Op):  # type: ignore[misc]
    """That likelihood with the default priors, as a nearly standard normal density of v.

    As in ``Joint``, each parameter is replaced by the normal score of its prior, and the curvature
    at the mode gives the axes. So warm-up has only a step size to find. A parameter with a prior
    of the user's is left as it is.
    """

    def __init__(self, likelihood: Evidence) -> None:
        self.likelihood, self.parameters = likelihood, likelihood.parameters

    def make_node(self, v: Any) -> Any:
        """Declare the value and its gradient."""
        return Apply(self, [v], [pt.dscalar(), v.type()])

    def perform(self, node: Any, inputs: list[Floats], outputs: list[list[Any]]) -> None:
        """Evaluate both."""
        centre, axes = self.frame
        value, gradient = self._of_scores(centre + axes @ inputs[0])
        outputs[0][0], outputs[1][0] = np.array(value), gradient @ axes

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """Differentiate the first output, whose gradient is the second."""
        return [cotangents[0] * outputs[1]]

    def standard(self, v: Floats) -> Floats:
        """Give z, for rows of v."""
        return self.parameters.from_scores(self.frame[0] + v @ self.frame[1].T)

    @cached_property
    def frame(self) -> tuple[Floats, Floats]:
        """The normal scores at v = 0, and how they move with v."""
        start, default = self.parameters.scores(self.parameters.start), ~self.parameters.own
        picks = np.eye(len(start))[:, default]

        def objective(w: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
            value, slope = self._of_scores(point := start * ~default + picks @ w)

            def derivatives() -> tuple[Floats, Floats]:
                moved = [self._of_scores(point + 1e-3 * pick)[1] for pick in picks.T]
                hessian = np.reshape((slope - moved) @ picks / 1e-3, (len(w), len(w)))
                return -slope @ picks, (hessian + hessian.T) / 2

            return -value, derivatives

        if not default.any():
            return 0 * start, np.eye(len(start))
        wide = np.full(picks.shape[1], WIDEST)
        mode = newton(objective, start[default], -wide, wide, tolerance=0.05)[0]
        values, vectors = np.linalg.eigh(objective(mode)[1]()[1])
        root = vectors / np.sqrt(np.maximum(values, 1.0)) @ vectors.T  # no wider than the prior
        return picks @ mode, picks @ root @ picks.T + np.diag(1.0 * ~default)

    def _of_scores(self, w: Floats) -> tuple[float, Floats]:
        value, slope = self.likelihood(self.parameters.from_scores(w))
        default = w * ~self.parameters.own
        return value - default @ default / 2, slope * self.parameters.stretch(w) - default


def collapsed_model(density: LogPosterior, given: Mapping[str, Any]) -> Any:
    """Build the model, which records v as ``scaled``.

    One op holds the likelihood and the default priors, so the graph is too small to be worth
    compiling.
    """
    default = ~density.parameters.own
    with pm.Model() as built:
        scaled = declare_given(density.parameters, given)
        if default.any():
            flat = pm.Flat("standardised", shape=int(default.sum()))
            scaled = scaled + flat @ np.eye(len(default))[default] if given else flat
        pm.Potential("marginal", density(pm.Deterministic("scaled", scaled))[0])
    return built
