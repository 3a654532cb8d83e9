"""Decide whether the size of the default model's noise differs between the levels of ``by``.

Under one σ, a quiet level has too wide a band and a noisy one is followed too closely. If a level
is nearly constant, as a control may be, REML even takes its σ and passes through all the others.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from bayesmooth.bases.basis import Covariate
from bayesmooth.inference import residual_tests
from bayesmooth.inference.basis_fit import fit_marginal
from bayesmooth.inference.estimate import errors_of
from bayesmooth.inference.marginal import Marginal
from bayesmooth.inference.noise.curve import NoiseCurve
from bayesmooth.inference.noise.reweighting import fit_noise, next_curve
from bayesmooth.inference.pipeline import Fitted, evidence
from bayesmooth.inference.solution import Solution, leverages
from bayesmooth.model.model import Model
from bayesmooth.model.parametric import INTERCEPT
from bayesmooth.model.term import Parametric, cells

UNEQUAL = 0.01  # the p-value at which a size for each level is tried
FEWEST = 6  # rows in a typical level
# With less than this part of another level's share of residual freedom, a curve may hide noise.
FOLLOWED = 0.5


def factors_of(model: Model) -> list[Parametric]:
    """List the terms that give each level of a ``by`` factor its own mean."""
    by = {factor.name for smooth in model.smooths for factor in smooth.factors}
    return [
        term
        for term in model.parametric
        if term.x is None and len(term.factors) == 1 and term.factors[0].name in by
    ]


def trial(first: Fitted, flat: NoiseCurve, xs: Sequence[Covariate]) -> Fitted | None:
    """Fit with a size for each level, and give that fit if its evidence is the better.

    It starts from straight lines, since curves that have followed the noise would hide its size.
    """
    solution, noise = first[0].dense(), replace(first[1], curve=flat)
    lines = replace(
        solution, gaussian=solution.gaussian.retuned(solution.marginal.coordinates.infinite)
    )
    noise = replace(noise, curve=next_curve(noise, lines, errors_of(lines.estimate), 1.0))
    found = fit_noise(solution.estimate.model, noise, xs, None, "held")
    return found if evidence(*found) < evidence(*first) and _differs(found[1].curve) else None


def _differs(curve: NoiseCurve | None) -> bool:
    """Whether the levels' sizes still clearly differ, once the change along x is allowed for."""
    assert curve is not None
    assert curve.solution is not None
    full, rows = curve.solution.estimate, curve.solution.estimate.observations
    even = fit_marginal(Marginal.of(replace(curve.model, parametric=(INTERCEPT,)), rows))
    gain = rows.n * np.log(even.gaussian.deviance / curve.solution.gaussian.deviance)
    count = sum(len(term.labels) for term in full.model.parametric[1:])
    return bool(chdtrc(count, max(gain, 0.0)) < UNEQUAL)


def seems_unequal(solution: Solution, term: Parametric) -> bool:
    """Whether Bartlett's (1937) test rejects one size, or only some levels are passed through."""
    model, rows = solution.estimate.model, solution.estimate.observations
    frame, standard = residual_tests.standard_sample(solution)
    some = rows.take(residual_tests.even_share(rows))
    kept = np.clip(1 - leverages(model, solution.covariance, some), 1e-9, 1.0)
    level = np.unique(cells(term.factors, frame), return_inverse=True)[1]
    counts, dof = np.bincount(level), np.bincount(level, kept)
    if len(counts) < 2 or np.median(counts) < FEWEST or not standard.any():
        return False
    shares = (dof / counts)[counts >= FEWEST]
    if shares.min() < FOLLOWED * shares.max():
        return True
    squares = np.bincount(level, kept * standard**2) + 1e-300
    ratio = dof @ np.log(squares.sum() / dof.sum() * dof / squares)
    return bool(chdtrc(len(dof) - 1, ratio / (1 + np.mean(1 / dof.clip(1)) / 3)) < UNEQUAL)
