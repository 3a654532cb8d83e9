"""The PyMC model with its coefficients explicit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesmooth.inference.sampling.priors import Hyperparameters, declare
from bayesmooth.inference.sampling.versions import pm
from bayesmooth.inference.solution import Solution
from bayesmooth.inputs import checks
from bayesmooth.numerics.rows import Rows

VAGUE = 100.0  # the unpenalised coefficients' prior, in standard deviations of y


def explicit_model(solution: Solution, priors: Mapping[str, Any], *, observed: bool = True) -> Any:
    """Build the model, with ``theta``, the curve ``mu`` at the rows used, ``sigma`` and ``lam``."""
    estimate = solution.estimate
    model, observations = estimate.model, estimate.observations
    checks.cells("The design", observations.n, model.size, "Use sample(), which never forms it.")
    coords = {"row": np.arange(observations.n), "coefficient": model.labels()}
    with pm.Model(coords=coords | {"curve": [p.name for p in model.penalties]}) as built:
        parameters = declare(solution, priors)
        shared = _shared_coefficients(solution, parameters)
        mean = Rows.side_by_side(model.shared_rows(observations.frame)).dense() @ shared
        parts = [shared]
        for j, (term, factor) in enumerate(zip(model.random, parameters.factors, strict=True)):
            effects = pm.Normal(f"groups{j + 1}", shape=(term.groups, term.cell_size)) @ factor.T
            local = term.local_rows(observations.frame).value.T
            mean += (local * effects[observations.frame.codes[term.grouping.name]]).sum(axis=1)
            parts.append(effects.ravel())
        pm.Deterministic("theta", pt.concatenate(parts), dims="coefficient")
        pm.Deterministic("sigma", parameters.sigma)
        if model.penalties:
            pm.Deterministic("lam", pt.exp(parameters.log_lam), dims="curve")
        mean = pm.Deterministic("mu", mean, dims="row")
        if observed:
            scale = parameters.sigma / np.sqrt(observations.precision)
            pm.Normal("y", mean, scale, observed=observations.y, dims="row")
    for name, value in parameters.start.items():
        built.set_initval(built[name], value)
    return built


def _shared_coefficients(solution: Solution, parameters: Hyperparameters) -> Any:
    """Standardise each coefficient by its approximate posterior given λ, which leaves no funnel."""
    dense, sigma = solution.dense(exact=True), parameters.sigma
    solved, observations = dense.solved, dense.observations
    coordinates, information = solved.problem.coordinates, solved.problem.gram.diagonal()
    spread = np.sqrt(observations.precision.sum()) * (
        observations.y.std() + solution.estimate.sigma
    )
    vague = (sigma / (VAGUE * spread)) ** 2 * np.ones(coordinates.nullity)
    ridge = pt.concatenate([vague, pt.exp(parameters.log_lam)[coordinates.owner]])
    centre = solved.mean * (information + solved.ridge) / (information + ridge)
    sd = sigma / pt.sqrt(information + ridge)
    errors = pm.Normal(
        "errors", -centre / sd, pt.sqrt(1 + information / ridge), shape=len(information)
    )
    parameters.start["errors"] = np.zeros(len(information))
    offset = np.eye(dense.model.size)[0] * observations.offset(dense.model)
    return offset + coordinates.transform @ (centre + sd * errors)
