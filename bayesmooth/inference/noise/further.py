"""A family's further curves, such as its scale and skew, which the rows carry as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesmooth.bases.basis import BasisOptions, Covariate
from bayesmooth.bases.knots import is_skewed
from bayesmooth.bases.periodic import Periodic
from bayesmooth.bases.spline import Spline
from bayesmooth.bases.surface import Covariates
from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.observations import Observations
from bayesmooth.model.frame import Frame
from bayesmooth.model.model import Model
from bayesmooth.model.per_row import CURVES
from bayesmooth.model.surface import Surface
from bayesmooth.model.term import Smooth
from bayesmooth.numerics.arrays import Floats

MOST_K = 25  # the scale and skew are known far less well than the centre


def smaller(model: Model, xs: Sequence[Covariate], n: int) -> Model:
    """Give the same terms on small bases, with no groups and no stated smoothing or shape."""
    k, smooths = int(np.clip(np.sqrt(n / max(len(model.penalties), 1)), 6, MOST_K)), list[Smooth]()
    free = dict.fromkeys(("lam", "df", "select"))
    for smooth, x in zip(model.smooths, xs, strict=True):
        options: BasisOptions = Spline(knots="graded" if is_skewed(x.distinct) else "quantile")
        if isinstance(smooth, Surface) and isinstance(x, Covariates):
            own = replace(smooth, options=smooth.options.changed(**free))  # type: ignore[arg-type]
            smooths.append(
                own.resized(x, [k] if own.balance.margins == 1 else [5] * len(x.margins))
            )
            continue
        if isinstance(smooth.options, Periodic):
            options = smooth.options.changed(**free)
        basis = options.build(x, max(min(k, options.largest(x) or k), options.smallest))
        method = smooth.method if basis.period else "spline"
        smooths.append(replace(smooth, method=method, options=options, basis=basis, means=None))
    return Model(model.schema, model.parametric, tuple(smooths))


@dataclass(frozen=True)
class Further:
    """Fits of the log scale, and of any skew. Beyond the data they stay level."""

    solutions: tuple[BasisSolution, ...] = ()

    def attached(self, frame: Frame) -> Frame:
        """Add their values to some rows."""
        if not self.solutions:
            return frame
        within, estimates = self._within(frame), (each.estimate for each in self.solutions)
        values = (own.model.evaluate(within, own.coefficients) for own in estimates)
        return replace(frame, values=frame.values | dict(zip(CURVES, values, strict=False)))

    def carried(self, rows: Observations) -> Observations:
        """Give readings that carry their values."""
        return replace(rows, frame=self.attached(rows.frame))

    def errors(self, frame: Frame) -> list[Floats]:
        """Give the root mean square error of each."""
        found = []
        for solution in self.solutions:
            rows = solution.estimate.model.rows(self._within(frame))
            mixture = solution.posterior(conditional=False)
            found.append(mixture.error(rows, solution.estimate.coefficients))
        return found

    def _within(self, frame: Frame) -> Frame:
        estimate = self.solutions[0].estimate
        seen, terms = estimate.observations.frame.values, estimate.model.terms
        cycles = {s.x for s in estimate.model.smooths if s.basis.period}
        names = {c for term in terms for x in term.margins if x not in cycles for c in x.columns}
        # A column that is also a cycle must keep its place in it.
        names -= {c for x in cycles if x is not None for c in x.columns}
        held = {
            name: np.clip(frame.values[name], seen[name].min(), seen[name].max())
            for name in names
            if isinstance(seen[name], np.ndarray)
        }
        return replace(frame, values=frame.values | held)
