"""Parameters that change the design or the rows: a length scale, a form, a nugget, and ρ.

Each value needs the model posed afresh, so they are searched and integrated outside the variances.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.forms import Form
from bayesmooth.bases.gp import GaussianProcess
from bayesmooth.inference.marginal import Marginal
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.parameters import Parameter
from bayesmooth.inputs.axes import Numbers
from bayesmooth.model.model import Model
from bayesmooth.model.term import Smooth
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.quadrature import latin_hypercube

RHO_GRID = np.linspace(-2.0, 3.2, 14)  # of arctanh ρ, for ρ from −0.96 to 0.997
NUGGET_GRID = np.linspace(0.0, 5.0, 6)  # of log(1 + nugget)


@dataclass(frozen=True)
class Shape:
    """One such parameter, which starts at its present value."""

    parameter: Parameter
    grid: Floats  # even steps over its whole range
    term: int | None = None  # the smooth whose length scale it is

    def applied(self, model: Model, rows: Observations, value: float) -> tuple[Model, Observations]:
        """Give the model and the rows at another value."""
        if self.parameter.name == "rho":
            return model, replace(rows, rho=float(np.tanh(value)))
        if self.term is None:
            series = rows.series and replace(rows.series, nugget=float(np.expm1(value)))
            return model, replace(rows, series=series)
        smooth = model.smooths[self.term]
        assert smooth.x is not None
        x = Covariate("x", np.array([np.nanmin(smooth.reach), np.nanmax(smooth.reach)]), Numbers())
        options = smooth.options.changed(lengthscale=float(np.exp(value)))
        basis = options.build(x, smooth.basis.settings["k"])
        return model.with_smooth(self.term, basis=basis, means=smooth.means), rows


def posed_at(marginal: Marginal, values: Sequence[float | None]) -> Marginal:
    """Pose a model at other values of its shapes. None leaves one as it is."""
    model, rows = marginal.model, marginal.observations
    for shape, value in zip(shapes_of(marginal), values, strict=True):
        model, rows = (model, rows) if value is None else shape.applied(model, rows, value)
    if model is marginal.model and rows is marginal.observations:
        return marginal
    sums = marginal.sums if rows is marginal.observations else None  # they serve every length scale
    return Marginal.of(model, rows, sums, marginal)


def shapes_of(marginal: Marginal) -> list[Shape]:
    """List those that a model leaves to be estimated."""
    found, rows = [], marginal.observations
    for term, smooth in enumerate(marginal.model.smooths):
        if isinstance(smooth.options, GaussianProcess) and smooth.options.lengthscale is None:
            # From the shortest that the basis can show, to one that leaves the curve a parabola.
            span, chosen = np.nanmax(smooth.reach) - np.nanmin(smooth.reach), smooth.basis.settings
            grid = np.linspace(np.log(1.5 * span / chosen["k"]), np.log(4 * span), 12)
            prior = grid.mean(), np.ptp(grid) / 2, np.log(chosen["lengthscale"])
            found.append(Shape(Parameter("lengthscale", smooth.name, *prior), grid, term))
    if (series := rows.series) is None:
        return found
    # ρ is uniform: over positive values, if the times are uneven or there is a nugget.
    grid = RHO_GRID if series.regular else np.linspace(0, RHO_GRID[-1], 9)
    if series.nugget is not None:
        own = Parameter("nugget", None, 2.5, 2.5, np.log1p(series.nugget), information=0.1)
        found.append(Shape(own, NUGGET_GRID))
        grid = np.linspace(0, min(np.arctanh(series.slowest), RHO_GRID[-1]), 9)
    found.append(Shape(rho_parameter(rows.rho), grid))
    return found


def form_nodes(model: Model, most: int) -> list[tuple[float, dict[int, Smooth]]]:
    """Weigh a few combinations of the smooths' forms. Each lists the smooths that it changes.

    One smooth keeps its most probable forms. Several are drawn together, as a Latin hypercube.
    """
    tables = {t: s.candidates for t, s in enumerate(model.smooths) if s.candidates is not None}
    tables = {term: table for term, table in tables.items() if len(table) > 1}
    if most < 2 or not tables:
        return [(1.0, {})]
    if len(tables) == 1:
        (table,) = tables.values()
        picks = np.argsort(-table[:, 0], kind="stable")[:most, None]
        weights = table[picks[:, 0], 0]
    else:
        pairs = zip(tables.values(), latin_hypercube(most, len(tables)).T, strict=True)
        drawn = np.transpose([np.searchsorted(t[:, 0].cumsum(), shares) for t, shares in pairs])
        picks, weights = np.unique(drawn, axis=0, return_counts=True)

    def changed(rows: Ints) -> dict[int, Smooth]:
        chosen = ((t, tables[t][row, 1:]) for t, row in zip(tables, rows, strict=True) if row)
        return {term: model.smooths[term].with_form(Form(*form)) for term, form in chosen}

    return list(zip((weights / weights.sum()).tolist(), map(changed, picks), strict=True))


def reformed(marginal: Marginal, smooths: dict[int, Smooth]) -> Marginal:
    """Pose the model with some smooths under other forms."""
    listed = tuple(smooths.get(term, own) for term, own in enumerate(marginal.model.smooths))
    model = replace(marginal.model, smooths=listed)
    return Marginal.of(model, marginal.observations, marginal.sums, marginal)


def rho_parameter(rho: float) -> Parameter:
    """Describe arctanh ρ. A logistic of width ½ makes ρ uniform."""
    return Parameter("rho", None, 0.0, 0.5, np.arctanh(rho), "arctanh", 1 - rho**2)
