"""The PyMC model with its coefficients explicit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayesmooth.inference.dense import DenseSolution
from bayesmooth.inference.noise import Noise
from bayesmooth.inference.sampling.priors import Hyperparameters, declare
from bayesmooth.inference.sampling.versions import pm
from bayesmooth.inference.solution import Estimate, Solution
from bayesmooth.inputs import checks
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows

VAGUE = 100.0  # the unpenalised coefficients' prior, in standard deviations of y


def explicit_model(
    solution: Solution, noise: Noise, priors: Mapping[str, Any], *, observed: bool = True
) -> tuple[Any, Hyperparameters]:
    """Build the model, with ``theta``, the curve ``mu`` at the rows used, ``sigma`` and ``lam``."""
    estimate, dense = solution.estimate, solution.dense(exact=True)
    model, observations = estimate.model, noise.observations
    checks.cells("The design", observations.n, model.size, "Fit fewer rows, or lower k.")
    coords = {"row": np.arange(observations.n), "coefficient": model.labels()}
    with pm.Model(coords=coords | {"curve": [p.name for p in model.penalties]}) as built:
        parameters = declare(solution, noise, priors)
        shared = _coefficients("errors", dense, parameters.sigma, parameters.log_lam, parameters)
        mean = Rows.side_by_side(model.shared_rows(observations.frame)).dense() @ shared
        parts = [shared]
        for j, term in enumerate(model.random):
            local = term.local_rows(observations.frame).value.T
            effects = _effects(j, estimate, local, parameters)
            mean += (local * effects[observations.frame.codes[term.grouping.name]]).sum(axis=1)
            parts.append(effects.ravel())
        pm.Deterministic("theta", pt.concatenate(parts), dims="coefficient")
        for name, value in {"sigma": parameters.sigma, **parameters.extra}.items():
            pm.Deterministic(name, value)
        if model.penalties:
            pm.Deterministic("lam", pt.exp(parameters.log_lam), dims="curve")
        mean = pm.Deterministic("mu", mean, dims="row")
        if observed:
            _likelihood(mean, noise, parameters)
    for name, value in parameters.start.items():
        built.set_initval(built[name], value)
    return built, parameters


def _likelihood(mean: Any, noise: Noise, parameters: Hyperparameters) -> None:
    given = noise.observations
    scale = parameters.sigma / np.sqrt(given.precision)
    if noise.curve is not None and (fitted := noise.curve.solution) is not None:
        # The same smooth as for the curve, on the scale of the gamma regression's pseudo-data.
        total = float(fitted.solved.problem.coordinates.spectra[0].eigenvalues.sum()) or 1.0
        log_lam = pm.Logistic("log_lam_noise", np.log(total / given.n), 2.0)
        parameters.start["log_lam_noise"] = np.log(min(fitted.solved.lam[0], total))
        plain = replace(parameters, departures={})
        curve = _coefficients("noise_errors", fitted, fitted.estimate.sigma, log_lam[None], plain)
        logs = noise.curve.model.rows(noise.curve.frame).dense() @ curve
        level = pt.log(pt.mean(pt.exp(logs)))
        pm.Potential("level", -((curve[0] - fitted.estimate.coefficients[0]) ** 2) * given.n / 2)
        pm.Deterministic("noise", curve - level * np.eye(noise.curve.model.size)[0])
        scale = scale * pt.exp((logs - level) / 2)
    if given.series is not None:
        previous = given.series.previous
        gaps = np.where(np.isfinite(given.series.gaps), given.series.gaps, 1.0)
        rho, follows = parameters.extra["rho"], np.isfinite(given.series.gaps)
        carried = (
            follows * pt.abs(rho) ** gaps * pt.switch(rho < 0, 1 - 2 * (gaps.round() % 2), 1.0)
        )
        mean = mean + carried * scale * ((given.y - mean) / scale)[previous]
        scale = scale * pt.sqrt(1 - carried**2)
    shared = {"observed": given.y, "dims": "row"}
    if noise.tails is None:
        pm.Normal("y", mean, scale, **shared)
    elif noise.tails.family == "laplace":
        pm.Laplace("y", mean, scale, **shared)
    else:
        pm.StudentT("y", parameters.extra["nu"], mu=mean, sigma=scale, **shared)


def _coefficients(
    name: str, dense: DenseSolution, sigma: Any, log_lam: Any, parameters: Hyperparameters
) -> Any:
    """Standardise each coefficient by its approximate posterior given λ, which leaves no funnel."""
    solved, observations = dense.solved, dense.observations
    coordinates, information = solved.problem.coordinates, solved.problem.gram.diagonal()
    spread = np.sqrt(observations.precision.sum()) * (observations.y.std() + dense.estimate.sigma)
    vague = (sigma / (VAGUE * spread)) ** 2 * np.ones(coordinates.nullity)
    ridge = pt.concatenate([vague, pt.exp(log_lam)[coordinates.owner]])
    centre = solved.mean * (information + solved.ridge) / (information + ridge)
    sd = sigma / pt.sqrt(information + ridge)
    errors = pm.Normal(name, -centre / sd, pt.sqrt(1 + information / ridge), shape=len(information))
    parameters.start[name] = np.zeros(len(information))
    values = centre + sd * errors
    for j, departure in parameters.departures.items():  # from one λ to each wiggle's own
        squares = (coordinates.rotations[j] @ values[coordinates.blocks[j]] / sigma) ** 2
        change = departure - pt.exp(log_lam[j]) * pt.expm1(departure) * squares
        pm.Potential(f"adaptive{j + 1}", change.sum() / 2)
    offset = np.eye(dense.model.size)[0] * observations.offset(dense.model)
    return offset + coordinates.transform @ values


def _effects(j: int, estimate: Estimate, local: Floats, parameters: Hyperparameters) -> Any:
    """Standardise a term's effects in the same way, by a typical group's information."""
    term, factor = estimate.model.random[j], parameters.factors[j]
    start = estimate.model.starts[j - 1 - len(estimate.model.random)]
    fitted = estimate.coefficients[start : start + term.size].reshape(term.groups, -1)
    gram = (local.T * estimate.observations.precision) @ local / term.groups / parameters.sigma**2
    precision = pt.eye(term.cell_size) + factor.T @ gram @ factor
    centre = pt.linalg.solve(precision, factor.T @ gram @ fitted.T).T
    sd = pt.diag(precision) ** -0.5
    errors = pm.Normal(f"groups{j + 1}", -centre / sd, 1 / sd, shape=fitted.shape)
    parameters.start[errors.name] = np.zeros(fitted.shape)
    return (centre + sd * errors) @ factor.T
