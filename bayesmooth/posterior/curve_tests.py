"""Test a penalised model's curves."""

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.spline import Spline
from bayesmooth.inference.equality import test_equality
from bayesmooth.inference.solution import COARSE, Solution
from bayesmooth.inference.solve import solve
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.errors import InputError
from bayesmooth.posterior import naming


def test_levels(solution: Solution, term: str | None, *, shifted: bool) -> tuple[float, float]:
    """Test that the curves of a ``by`` factor are equal or, if ``shifted``, parallel."""
    model = solution.estimate.model
    names = {each.name for each in naming.select(model, term)[0]}
    split = {
        t: s.factors[0] for t, s in enumerate(model.smooths) if s.name in names and len(s.reach) > 1
    }
    if not split:
        raise InputError("This test compares the curves of a factor's levels: fit s(x, by=g).")
    if len({factor.name for factor in split.values()}) > 1:
        listed = [model.smooths[t].name for t in split]
        raise InputError(f"The curves are split by several factors: give term= one of {listed}.")
    return test_equality(solution.dense(COARSE).tested, list(split), shifted=shifted)


def test_curves(solution: Solution, term: str | None, *, linear: bool) -> tuple[float, float]:
    """Give the largest statistic among a term's curves, or all, and Šidák's p-value for it."""
    naming.curve_index(solution.estimate.model, term)
    terms, only = naming.select(solution.estimate.model, term)
    names = {each.name for each in terms}
    curves = [
        j
        for j, p in enumerate(solution.estimate.model.penalties)
        if p.smooth.name in names and (only is None or p is only)
    ]
    dense, observations = solution.dense(COARSE), solution.estimate.observations
    model = dense.marginal.model
    for place, smooth in enumerate(dense.marginal.model.smooths):
        free_of_lines = smooth.basis.null.shape[1] != 2 or smooth.options.lam == 0
        if (
            linear
            and smooth.name in names
            and free_of_lines
            and smooth.x
            and not smooth.margins[1:]
        ):
            # The null must be what the penalty leaves free, so a cubic spline stands in.
            x = Covariate(str(smooth.x), observations.frame.numbers(smooth.x), Numbers())
            basis = Spline().build(x, min(len(x.distinct) + 2, max(40, smooth.cell_size)))
            model = model.with_smooth(place, options=Spline(), basis=basis, profiles=())
    if model is not dense.marginal.model:
        dense = solve(model, observations).dense()
    statistic, p = min((dense.test(j, whole=not linear) for j in curves), key=lambda each: each[1])
    return statistic, float(-np.expm1(len(curves) * np.log1p(-p))) if p < 1 else 1.0
