"""The PyMC model of the variance parameters alone: no funnel, and no dependence on n."""

from __future__ import annotations

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply

from bayesmooth.inference.marginal import Marginal
from bayesmooth.numerics.arrays import Floats
from bayesmooth.sampling.priors import Priors
from bayesmooth.sampling.versions import DifferentiableOp, pm

NUDGE = 1e-30  # of the complex step, which differentiates with no error of rounding


def collapsed_model(density: LogPosterior) -> tuple[Any, dict[str, Floats]]:
    """Build the model, which records z in units of ``density.scales``, and say where it starts.

    One op holds the likelihood and the default priors, so the graph is too small to be worth
    compiling.
    """
    first = density.priors.start
    start = {"standardised": first / density.scales[: len(first)]} if len(first) else {}
    with pm.Model() as built:
        pieces = [pm.Flat(name, shape=len(values)) for name, values in start.items()]
        pieces += density.priors.declare_given()
        scaled = pm.Deterministic("scaled", pt.concatenate(pieces) if pieces[1:] else pieces[0])
        pm.Potential("marginal", density(scaled)[0])
    return built, start


class LogPosterior(DifferentiableOp):
    """The solver's log marginal likelihood, plus the log density of the default priors."""

    def __init__(self, marginal: Marginal, dof: int, priors: Priors) -> None:
        self.marginal, self.dof, self.priors = marginal, dof, priors
        # Many rows pin σ far more tightly than λ. On one scale, warm-up would crawl.
        z = np.append(priors.start, [p.start for p in priors.own])
        slope, self.scales = self.evaluate(z)[1], np.ones(len(z))
        for i, step in enumerate(1e-4 * np.eye(len(z))[: len(priors.start)]):
            self.scales[i] = np.fmax((slope[i] - self.evaluate(z + step)[1][i]) / 1e-4, 1.0) ** -0.5

    def make_node(self, scaled: Any) -> Any:
        """Declare the value and its gradient."""
        return Apply(self, [scaled], [pt.dscalar(), scaled.type()])

    def perform(self, node: Any, inputs: list[Floats], outputs: list[list[Any]]) -> None:
        """Evaluate both."""
        value, gradient = self.evaluate(inputs[0] * self.scales)
        outputs[0][0], outputs[1][0] = np.array(value), gradient * self.scales

    def evaluate(self, z: Floats) -> tuple[float, Floats]:
        """Give the value and its gradient. Where the algebra fails, the point is impossible."""
        priors = self.priors
        try:
            with np.errstate(all="ignore"):
                packed = priors.parameters.packed(priors.unbounded(z + 1j * NUDGE * np.eye(len(z))))
                value, slope = self._likelihood(packed[0].real)
                prior, gradient = priors.log_density(z)
                return value + prior, gradient + packed.imag @ slope / NUDGE
        except np.linalg.LinAlgError:
            return -np.inf, np.zeros(len(z))

    def _likelihood(self, packed: Floats) -> tuple[float, Floats]:
        sigma, lam, roots = self.priors.parameters.unpack(packed)
        value = self.marginal.value(lam, [root / sigma for root in roots])
        slope = -(value.deviance_slope / sigma**2 + value.logdet_slope) / 2
        slope[len(lam) :] /= sigma
        through_roots = slope[len(lam) :] @ packed[1 + len(lam) :]
        in_sigma = (value.deviance / sigma**2 - self.dof - through_roots) / sigma
        total = -self.dof * np.log(sigma) - (value.deviance / sigma**2 + value.logdet) / 2
        return float(total), np.concatenate([[in_sigma], slope])
