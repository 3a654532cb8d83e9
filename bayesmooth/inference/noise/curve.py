"""The logarithm of the noise's variance, as a smooth of x."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.spline import Spline
from bayesmooth.inference.dense import DenseSolution, fit_dense
from bayesmooth.inference.observations import Observations
from bayesmooth.model.expressions import Expression
from bayesmooth.model.frame import Frame, Schema
from bayesmooth.model.model import Model
from bayesmooth.model.parametric import INTERCEPT
from bayesmooth.model.term import Smooth
from bayesmooth.numerics.arrays import Floats, extent

SPAN = 12.0  # the variance stays within this many e-folds of its mean


@dataclass(frozen=True)
class NoiseCurve:
    """A gamma regression of the squared residuals, by Fisher scoring on the Gaussian solver.

    It gives the variance relative to its mean over the rows, and stays level beyond the data.
    """

    column: str
    model: Model
    frame: Frame
    solution: DenseSolution | None = None

    @classmethod
    def flat(cls, x: Covariate, schema: Schema) -> NoiseCurve:
        """Begin with constant noise."""
        options, n = Spline(), len(x.values)
        x = replace(x, values=x.values.clip(*extent(x.distinct)))
        basis = options.build(x, min(len(x.distinct) + 2, int(np.clip(n**0.5 * 1.5, 8, 40))))
        reach = x.distinct[None, [0, -1]]
        smooth = Smooth(
            name="noise",
            x=Expression.of(x.name),
            reach=reach,
            method="spline",
            options=options,
            basis=basis,
        )
        return cls(x.name, Model(schema, (INTERCEPT,), (smooth,)), Frame(n, {x.name: x.values}, {}))

    @cached_property
    def at_rows(self) -> Floats:
        """The relative variance of each row."""
        return np.exp(self._logs - self._level)

    def at(self, frame: Frame) -> tuple[Floats, Floats]:
        """The log relative variance at new rows, and its standard error."""
        assert self.solution is not None
        rows = self.model.rows(self.clipped(frame))
        variance = self.solution.spread(conditional=False).covariance.variance(rows)
        logs = np.maximum(rows @ self.solution.estimate.coefficients, self._logs.min())
        return logs - self._level, np.sqrt(variance)

    def clipped(self, frame: Frame) -> Frame:
        """Bring new rows within the data."""
        x = np.clip(frame.values[self.column], *self.model.smooths[0].reach[0])
        return Frame(frame.n, {self.column: x}, {})

    def started(self, standard: Floats, kept: Floats) -> NoiseCurve:
        """Smooth the log squared residuals, which no outlier can throw far."""
        squares = standard**2 + 1e-300
        return self._fitted(np.log(squares + 0.02 * np.quantile(squares, 0.25)), kept)

    def stepped(self, pull: Floats, kept: Floats) -> NoiseCurve:
        """Take one step, given each row's score over its information."""
        return self._fitted(self._logs - self._level + pull, kept)

    def _fitted(self, response: Floats, kept: Floats) -> NoiseCurve:
        observations = Observations(self.frame, response, kept)
        return replace(
            self, solution=fit_dense(self.model, observations, observations.reduce(self.model))
        )

    @cached_property
    def _logs(self) -> Floats:
        if self.solution is None:
            return np.zeros(self.frame.n)
        logs = self.model.evaluate(self.frame, self.solution.estimate.coefficients)
        return np.asarray(np.maximum(logs, logs.max() - SPAN))

    @cached_property
    def _level(self) -> float:
        return float(self._logs.max() + np.log(np.mean(np.exp(self._logs - self._logs.max()))))
