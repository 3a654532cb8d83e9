"""The logarithm of the noise's variance, as a sum of smooths, one of each x."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.ranked import on_ranks
from bayesmooth.bases.spline import Spline
from bayesmooth.inference.basis_fit import BasisSolution, fit_marginal
from bayesmooth.inference.marginal import Marginal
from bayesmooth.inference.observations import Observations
from bayesmooth.model.expressions import Expression
from bayesmooth.model.frame import Frame, Schema
from bayesmooth.model.model import Model
from bayesmooth.model.parametric import INTERCEPT
from bayesmooth.model.term import Parametric, Smooth
from bayesmooth.numerics.arrays import Floats, extent

SPAN = 12.0  # the variance stays within this many e-folds of its greatest; and as many for a factor


def clipped(smooths: Sequence[Smooth], frame: Frame) -> Frame:
    """Bring rows within the reach of the noise's smooths."""
    values = {s.columns[0]: np.clip(frame.values[s.columns[0]], *s.reach[0]) for s in smooths}
    same = all(np.array_equal(own, frame.values[name]) for name, own in values.items())
    return frame if same else Frame(frame.n, values, frame.codes)


@dataclass(frozen=True)
class NoiseCurve:
    """A gamma regression of the squared residuals, by Fisher scoring on the Gaussian solver.

    It gives the variance relative to its mean over the rows, and stays level beyond the data. Its
    smooths run along the rank of each x. The mean curve passes through a lone, far reading, so only
    the neighbours can tell the noise there, and a trend in x itself would carry it to any extreme.
    """

    model: Model
    frame: Frame  # the rows in memory
    solution: BasisSolution | None = None
    level: float = 0.0  # the log of the mean over the rows

    @classmethod
    def flat(
        cls, xs: Sequence[Covariate], schema: Schema, frame: Frame, factors: Sequence[Parametric]
    ) -> NoiseCurve:
        """Begin with constant noise. Each level of the ``factors`` has a size of its own."""
        smooths, k = [], int(np.clip(1.5 * np.sqrt(frame.n / len(xs)), 8, 40))
        for x in (replace(x, values=x.values.clip(*extent(x.distinct))) for x in xs):
            basis = on_ranks(Spline(), x, min(len(x.distinct) + 2, k))
            reach = x.distinct[None, [0, -1]]
            shared = {"method": "spline", "options": Spline(), "basis": basis, "reach": reach}
            smooths.append(Smooth(name=f"noise({x.name})", x=Expression.of(x.name), **shared))  # type: ignore[arg-type]
        return cls(Model(schema, (INTERCEPT, *factors), tuple(smooths)), frame)

    @property
    def span(self) -> float:
        """The widest range of the log variance."""
        return SPAN * len(self.model.parametric)

    def logs(self, frame: Frame) -> Floats:
        """The log relative variance at some of the rows."""
        raw = self._own if frame is self.frame else self._raw(frame)
        return np.asarray(np.maximum(raw, self._least) - self.level)

    def at(self, frame: Frame) -> tuple[Floats, Floats]:
        """The log relative variance at new rows, and its standard error."""
        assert self.solution is not None
        rows = self.model.rows(self.clipped(frame))
        coefficients = self.solution.estimate.coefficients
        logs = np.maximum(rows @ coefficients, max(self._own.min(), self._least))
        return logs - self.level, self.solution.posterior(conditional=False).error(
            rows, coefficients
        )

    def clipped(self, frame: Frame) -> Frame:
        """Bring new rows within the data."""
        return clipped(self.model.smooths, frame)

    def fitted(self, working: Observations, given: Observations) -> NoiseCurve:
        """Smooth a working response."""
        return replace(self, solution=fit_marginal(Marginal.of(self.model, working))).levelled(
            given
        )

    def levelled(self, given: Observations) -> NoiseCurve:
        """Make the relative variance average 1 over the rows."""
        top = self._own.max() - self.level
        (total,) = given.total(lambda rows: [np.exp(self.logs(rows.frame) - top).sum()])
        found = replace(self, level=float(self.level + top + np.log(total / given.n)))
        vars(found)["_own"] = self._own
        return found

    def _raw(self, frame: Frame) -> Floats:
        if self.solution is None:
            return np.zeros(frame.n)
        return self.model.evaluate(self.clipped(frame), self.solution.estimate.coefficients)

    @cached_property
    def _own(self) -> Floats:
        return self._raw(self.frame)

    @cached_property
    def _least(self) -> float:
        return float(self._own.max() - self.span)
