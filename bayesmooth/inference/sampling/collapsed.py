"""The PyMC model of the variance parameters alone: no funnel, and no dependence on n."""

from __future__ import annotations

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply

from bayesmooth.inference.marginal import Marginal
from bayesmooth.inference.path import Scale
from bayesmooth.inference.sampling.priors import Hyperparameters
from bayesmooth.inference.sampling.versions import DifferentiableOp
from bayesmooth.inference.solution import Solution
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.terms.model import Model


class LogMarginal(DifferentiableOp):
    """The solver's log marginal likelihood of a vector: σ, each log λ, each covariance's root."""

    def __init__(self, marginal: Marginal, scale: Scale, solution: Solution) -> None:
        self.marginal, self.dof, self.solution = marginal, scale.dof, solution
        self.curves = len(owners(solution.estimate.model))
        self.widths = [term.cell_size for term in solution.estimate.model.random]

    def make_node(self, packed: Any) -> Any:
        """Declare the value and its gradient."""
        return Apply(self, [packed], [pt.dscalar(), packed.type()])

    def perform(self, node: Any, inputs: list[Floats], outputs: list[list[Any]]) -> None:
        """Evaluate both. Where the algebra fails, the point is impossible."""
        try:
            with np.errstate(all="ignore"):
                value, gradient = self._evaluate(inputs[0])
        except np.linalg.LinAlgError:
            value, gradient = -np.inf, np.zeros(len(inputs[0]))
        outputs[0][0], outputs[1][0] = np.array(value), gradient

    def _evaluate(self, packed: Floats) -> tuple[float, Floats]:
        sigma, lam, roots = unpack(packed, self.curves, self.widths)
        value = self.marginal.value(lam, [root / sigma for root in roots])
        slope = -(value.deviance_slope / sigma**2 + value.logdet_slope) / 2
        slope[self.curves :] /= sigma
        through_roots = slope[self.curves :] @ packed[1 + self.curves :]
        in_sigma = (value.deviance / sigma**2 - self.dof - through_roots) / sigma
        total = -self.dof * np.log(sigma) - (value.deviance / sigma**2 + value.logdet) / 2
        return float(total), np.concatenate([[in_sigma], slope])


def owners(model: Model) -> Ints:
    """Give the curve of each λ that a marginal takes; an adaptive curve has one for each wiggle."""
    counts = [1 if p.relief is None else len(p.relief.log) for p in model.penalties]
    return np.repeat(np.arange(len(counts)), counts)


def pack(parameters: Hyperparameters, model: Model) -> Any:
    """Join the variance parameters into one vector."""
    roots = [factor.ravel() for factor in parameters.factors]
    log_lam = [parameters.log_lam]
    if parameters.departures:
        curves = range(len(model.penalties))
        log_lam = [
            parameters.log_lam[j] + parameters.departures.get(j, np.zeros(1)) for j in curves
        ]
    return pt.concatenate([parameters.sigma[None], *log_lam, *roots])


def unpack(packed: Floats, curves: int, widths: list[int]) -> tuple[Floats, Floats, list[Floats]]:
    """Split such a vector, or rows of them, into σ, λ and the roots."""
    roots, start = [], 1 + curves
    for q in widths:
        roots.append(packed[..., start : start + q * q].reshape(*packed.shape[:-1], q, q))
        start += q * q
    return packed[..., 0], np.exp(packed[..., 1 : 1 + curves]), roots
