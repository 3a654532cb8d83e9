"""Fit a Gaussian model whose bases are settled, with whichever solver suits it."""

from collections.abc import Sequence

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.natural import States
from bayesmooth.inference.dense import fit_dense
from bayesmooth.inference.exact import fit_exact
from bayesmooth.inference.groups.solution import NestedSolution, fit_nested
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.solution import Solution
from bayesmooth.model.model import Model


def solve(
    model: Model, observations: Observations, xs: Sequence[Covariate], start: Solution | None = None
) -> Solution:
    """Choose the smoothing. ``start`` is a fit of the same terms, on bases of any size."""
    if model.random:
        return fit_nested(model, observations, start if isinstance(start, NestedSolution) else None)
    if model.smooths and isinstance(model.smooths[0].functions, States):
        return fit_exact(model, observations, xs[0])
    return fit_dense(model, observations, observations.reduce(model))
