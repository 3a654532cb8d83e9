"""Fit a Gaussian model whose bases are settled, with whichever solver suits it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.natural import States
from bayesmooth.inference import balancing
from bayesmooth.inference.basis_fit import BasisSolution, fit_marginal, fit_shapes
from bayesmooth.inference.exact import ExactSolution, fit_exact
from bayesmooth.inference.marginal import Gaussian, Marginal
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.solution import Solution
from bayesmooth.model.model import Model
from bayesmooth.solvers.products import Reduced

TURNS = 4  # at most, in which a surface is balanced again


def solve(
    model: Model,
    rows: Observations,
    xs: Sequence[Covariate] = (),
    start: Solution | None = None,
    shapes: str = "held",
) -> Solution:
    """Choose the smoothing. ``start`` is a fit of the same terms, on bases of any size.

    Any length scale and ρ are ``"held"``, or sought ``"near"`` where they stand or ``"afresh"``.
    With ``"all held"``, so are the variances of ``start``, whose bases must then be the same.
    """
    if shapes == "all held" and start is not None:
        return reposed(start, rows)
    if model.smooths and isinstance(model.smooths[0].functions, States):
        return fit_exact(model, rows, xs[0])
    earlier = start.gaussian if isinstance(start, BasisSolution) else None
    before = sums = None
    new = earlier is None or earlier.marginal.model.starts != model.starts
    if earlier is not None and not new:
        before = earlier.marginal
        pairs = zip(before.model.smooths, model.smooths, strict=True)
        if before.observations is rows and all(a.functions is b.functions for a, b in pairs):
            sums = before.sums
    if (surfaces := balancing.is_open(model)) and not model.random:
        lam = None if earlier is None else earlier.solved.lam
        sums = sums if isinstance(sums, Reduced) else rows.reduce(model)
        model = balancing.rebalanced(model, rows, sums, lam, afresh=new)
    found = _fitted(Marginal.of(model, rows, sums, before), earlier, shapes)
    # The groups' variances and ρ are held while a balance is found, so they take turns with it.
    for turn in range(TURNS if surfaces and (model.random or rows.series is not None) else 0):
        fit, before, score = found.gaussian, found.marginal, found.estimate.evidence
        rows = before.observations
        model = balancing.rebalanced(
            before.model, rows, fit.reduced, fit.solved.lam, afresh=new and not turn
        )
        marginal = Marginal.of(model, rows, before.sums, before)
        found = _fitted(marginal, fit, "held" if shapes == "held" else "near")
        if abs(found.estimate.evidence - score) < 0.1:
            break
    return found


def _fitted(marginal: Marginal, start: Gaussian | None, shapes: str) -> BasisSolution:
    if shapes == "held":
        return fit_marginal(marginal, start)
    return fit_shapes(marginal, start, afresh=shapes == "afresh")


def sought_in(turn: int, shapes: str) -> str:
    """A length scale or ρ costs several fits and soon settles, so it is sought ever more rarely."""
    if shapes in ("held", "all held"):
        return shapes
    return "held" if turn & (turn - 1) else "near"


def reposed(solution: Solution, rows: Observations, growth: float = 1.0) -> Solution:
    """Fit another response and other weights in the same rows, with each λ divided by ``growth``.

    Unlike ``held``, this gives the rows coordinates of their own, as a fit's posterior needs.
    """
    if isinstance(solution, ExactSolution):
        return fit_exact(
            with_scale(solution.model, growth), rows, solution.x, solution.lam / growth
        )
    assert isinstance(solution, BasisSolution)
    fit = solution.gaussian
    marginal = Marginal.of(with_scale(fit.marginal.model, growth), rows, like=fit.marginal)
    lam = np.where(
        np.isinf(solution.estimate.lam), marginal.coordinates.infinite, fit.solved.lam / growth
    )
    return BasisSolution(marginal.given(fit.factors, lam), solution.record)


def responding(solution: Solution, rows: Observations) -> Solution:
    """Fit another response under the same weights and λ, in a model with no groups."""
    if not isinstance(solution, BasisSolution):
        return reposed(solution, rows)
    marginal, sums = solution.marginal, rows.reduce(solution.marginal.model)
    coordinates = marginal.coordinates.responding(sums)
    marginal = replace(marginal, observations=rows, sums=sums, coordinates=coordinates)
    return replace(solution, gaussian=marginal.given((), solution.gaussian.solved.lam))


def with_scale(model: Model, growth: float) -> Model:
    """A stated λ is weighed against the deviance, and the working rows' λ against that over φ."""
    for term, smooth in enumerate(model.smooths):
        if smooth.options.lam is not None and growth != 1:
            model = model.with_smooth(
                term, options=smooth.options.changed(lam=smooth.options.lam / growth)
            )
    return model
