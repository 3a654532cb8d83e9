"""The PyMC model of the variance parameters alone: no funnel, and no dependence on n."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from bayesmooth.inference.marginal import Marginal
from bayesmooth.inference.parameters import Parameters
from bayesmooth.numerics.arrays import Floats
from bayesmooth.sampling.priors import declare_given

NUDGE = 1e-30  # of the complex step, which differentiates with no error of rounding


def collapsed_model(
    density: LogPosterior, given: Mapping[str, Any]
) -> tuple[Any, dict[str, Floats]]:
    """Build the model, which records z in units of ``density.scales``, and say where it starts.

    One op holds the likelihood and the default priors, so the graph is too small to be worth
    compiling.
    """
    parameters, default = density.parameters, ~density.parameters.own
    start = {"standardised": (parameters.start / density.scales)[default]} if default.any() else {}
    with pm.Model() as built:
        scaled = declare_given(parameters, given)
        for name, values in start.items():
            flat = pm.Flat(name, shape=len(values))
            scaled = scaled + flat @ np.eye(len(default))[default] if given else flat
        pm.Potential("marginal", density(pm.Deterministic("scaled", scaled))[0])
    return built, start


class LogPosterior(Op):  # type: ignore[misc]
    """The solver's log marginal likelihood, plus the log density of the default priors."""

    def __init__(self, marginal: Marginal, parameters: Parameters) -> None:
        self.marginal, self.parameters = marginal, parameters
        # Many rows pin σ far more tightly than λ. On one scale, warm-up would crawl.
        z = parameters.start
        slope, self.scales = self.evaluate(z)[1], np.ones(len(z))
        for i in np.flatnonzero(~parameters.own):
            moved = self.evaluate(z + 1e-4 * np.eye(len(z))[i])[1]
            self.scales[i] = np.fmax((slope[i] - moved[i]) / 1e-4, 1.0) ** -0.5

    def make_node(self, scaled: Any) -> Any:
        """Declare the value and its gradient."""
        return Apply(self, [scaled], [pt.dscalar(), scaled.type()])

    def perform(self, node: Any, inputs: list[Floats], outputs: list[list[Any]]) -> None:
        """Evaluate both."""
        value, gradient = self.evaluate(inputs[0] * self.scales)
        outputs[0][0], outputs[1][0] = np.array(value), gradient * self.scales

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        """Differentiate the first output, whose gradient is the second."""
        return [cotangents[0] * outputs[1]]

    def evaluate(self, z: Floats) -> tuple[float, Floats]:
        """Give the value and its gradient. Where the algebra fails, the point is impossible."""
        try:
            with np.errstate(all="ignore"):
                sigma, factors, _, log_lam = self.parameters.values(z + 1j * NUDGE * np.eye(len(z)))
                here = [factor[0].real for factor in factors]
                value, slope = self._likelihood(sigma[0].real, here, log_lam[0].real)
                moves = np.column_stack([sigma, log_lam, *(f.reshape(len(z), -1) for f in factors)])
                prior, gradient = self.parameters.log_density(z)
                return value + prior, gradient + moves.imag @ slope / NUDGE
        except np.linalg.LinAlgError:
            return -np.inf, np.zeros(len(z))

    def _likelihood(
        self, sigma: float, factors: list[Floats], log_lam: Floats
    ) -> tuple[float, Floats]:
        """Give the log likelihood, and its slopes in σ, each log λ, and the entries of each Λ."""
        marginal, precision = self.marginal, sigma**-2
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
        return float(-misfit / 2), -np.concatenate([in_sigma, *slopes], axis=None) / 2
