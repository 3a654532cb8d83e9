"""The PyMC model with its coefficients explicit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.noise.sites import given_of, offset_of
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.path import LAM_WIDTH
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.likelihoods.family import Family, Shifted
from bayesmooth.likelihoods.tweedie import Tweedie
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows
from bayesmooth.sampling.priors import LINKS, declare, parameters_of
from bayesmooth.sampling.varying import noise_lam, standardisation

MEANS = {
    "identity": lambda eta: eta,
    "log": pt.exp,
    "logit": pt.sigmoid,
    "probit": pm.math.invprobit,
    "cloglog": lambda eta: -pt.expm1(-pt.exp(eta)),
}


def explicit_model(
    solution: BasisSolution, noise: Noise, priors: Mapping[str, Any], *, observed: bool = True
) -> Any:
    """Build the model, with ``theta``, the curve ``mu`` at the rows used, ``sigma`` and ``lam``.

    It records the variance parameters as ``unbounded``.
    """
    estimate = solution.estimate
    model, observations = estimate.model, noise.observations
    if noise.family is not None and observations.series is not None:
        raise InputError(
            f"family={noise.family.name!r} with AR(1) noise has no joint likelihood to write out. "
            "Fit with correlation='none', and add your own latent series to that model."
        )
    checks.cells("The design", observations.n, model.size, "Fit fewer rows, or lower k.")
    coords = {"row": np.arange(observations.n), "coefficient": model.labels()}
    parameters = parameters_of(solution, noise, priors, explicit=True)
    with pm.Model(coords=coords | {"curve": [p.name for p in model.penalties]}) as built:
        u, start = declare(parameters, priors, observations.n)
        log_sigma, groups, curves = parameters.split(pm.Deterministic("unbounded", u))
        sigma, family = pt.exp(log_sigma), noise.family
        sigma = pm.Deterministic("sigma", sigma) if family is None else sigma
        pairs = list(zip(parameters.curves, curves, strict=True))
        log_lam = pt.concatenate([pt.zeros(0), *(prior.level(own) for prior, own in pairs)])
        departures = {j: p.departures(own, pt) for j, (p, own) in enumerate(pairs) if len(p.walk)}
        shared = _coefficients("errors", solution, sigma, log_lam, departures)
        mean = Rows.side_by_side(model.shared_rows(observations.frame)).dense() @ shared
        parts = [shared]
        for j, term in enumerate(model.random):
            local = term.local_rows(observations.frame).value.T
            factor = parameters.groups[j].root(groups[j], pt)
            effects = _effects(j, solution, local, factor, sigma, shared)
            mean += (local * effects[observations.frame.codes[term.grouping.name]]).sum(axis=1)
            parts.append(effects.ravel())
        pm.Deterministic("theta", pt.concatenate(parts), dims="coefficient")
        for i, p in enumerate(parameters.listed):
            if p.name in ("nu", "rho") and family is None:
                pm.Deterministic(p.name, LINKS[p.link][1](u[i]))
        if model.penalties:
            pm.Deterministic("lam", pt.exp(log_lam), dims="curve")
        if family is not None:
            free = u[len(parameters.listed) - len(family.free) :]
            _readings(family, observations, mean, free, observed=observed)
        else:
            pm.Deterministic("mu", mean, dims="row")
            if observed:
                _likelihood(built, noise)
    for name, value in start.items():
        built.set_initval(built[name], value)
    return built


def _readings(family: Family, rows: Observations, eta: Any, free: Any, *, observed: bool) -> None:
    """Add a family's linear predictor ``eta``, its mean ``mu``, its dispersions and ``y``."""
    eta, given = pm.Deterministic("eta", eta + offset_of(rows.frame), dims="row"), given_of(rows)
    mu = pm.Deterministic("mu", MEANS[family.link](eta), dims="row")
    if family.free:
        pm.Deterministic("dispersions", free)
    if not observed:
        return
    values = [own.value(free[i], pt) for i, own in enumerate(family.dispersions)]
    if isinstance(family, Shifted | Tweedie):  # which PyMC lacks
        pm.Potential("y", family.symbolic(given, mu, values, pt), dims="row")
        return
    name, arguments = family.distribution(given, mu, values)
    law, y = getattr(pm, name), np.rint(given.y).astype(int) if family.discrete else given.y
    if np.any(given.side):
        lower, upper = (np.where(given.side == s, y, s * np.inf) for s in (-1, 1))
        pm.Censored("y", law.dist(**arguments), lower, upper, observed=y, dims="row")
    elif family.discrete and rows.weights is not None:  # each row counts so many times
        pm.Potential("y", rows.weights * pm.logp(law.dist(**arguments), y), dims="row")
    else:
        law("y", **arguments, observed=y, dims="row")


def _likelihood(built: Any, noise: Noise) -> None:
    given, mean = noise.observations, built["mu"]
    scale = built["sigma"] / np.sqrt(given.precision)
    if noise.curve is not None and (fitted := noise.curve.solution) is not None:
        # The same smooth as for the curve, on the scale of the gamma regression's pseudo-data.
        centre, start = noise_lam(fitted)
        log_lam = pm.Logistic("log_lam_noise", centre, LAM_WIDTH, initval=start)
        curve = _coefficients("noise_errors", fitted, fitted.estimate.sigma, log_lam, {})
        logs = noise.curve.model.rows(noise.curve.clipped(given.frame)).dense() @ curve
        level = pt.log(pt.mean(pt.exp(logs)))
        pm.Potential("level", -((curve[0] - fitted.estimate.coefficients[0]) ** 2) * given.n / 2)
        pm.Deterministic("noise", curve - level * np.eye(noise.curve.model.size)[0])
        scale = scale * pt.exp((logs - level) / 2)
    if given.series is not None and given.series.nugget is not None:  # and then ρ is held
        whitening = given.series.whitening(given.rho)
        earlier = ((given.y - mean) / scale)[whitening.index[1:]] * whitening.value[1:]
        scale = scale / whitening.value[0]
        mean = mean - scale * earlier.sum(axis=0)
    elif given.series is not None:
        previous = given.series.previous
        gaps = np.where(np.isfinite(given.series.gaps), given.series.gaps, 1.0)
        rho, follows = built["rho"], np.isfinite(given.series.gaps)
        carried = (
            follows * pt.abs(rho) ** gaps * pt.switch(rho < 0, 1 - 2 * (gaps.round() % 2), 1.0)
        )
        mean = mean + carried * scale * ((given.y - mean) / scale)[previous]
        scale = scale * pt.sqrt(1 - carried**2)
    name, width = noise.likelihood.distribution
    own = {width: scale} | ({"nu": built["nu"]} if "nu" in built.named_vars else {})
    getattr(pm, name)("y", mu=mean, observed=given.y, dims="row", **own)


def _coefficients(
    name: str, dense: BasisSolution, sigma: Any, log_lam: Any, departures: Mapping[int, Any]
) -> Any:
    """Standardise each coefficient by its approximate posterior given λ, which leaves no funnel."""
    coordinates, observations = dense.marginal.coordinates, dense.marginal.observations
    centre, sd, wide = standardisation(dense, sigma, log_lam, pt)
    values = centre + sd * _errors(name, -centre / sd, wide / sd, coordinates.transform.shape[1])
    for j, departure in departures.items():  # from one λ to each wiggle's own
        squares = (coordinates.rotations[j] @ values[coordinates.blocks[j]] / sigma) ** 2
        change = departure - pt.exp(log_lam[j]) * pt.expm1(departure) * squares
        pm.Potential(f"adaptive{j + 1}", change.sum() / 2)
    offset = np.eye(dense.marginal.model.size)[0] * observations.offset(dense.marginal.model)
    return offset + np.asarray(coordinates.transform) @ values


def _effects(
    j: int, solution: BasisSolution, local: Floats, factor: Any, sigma: Any, shared: Any
) -> Any:
    """Standardise a term's effects in the same way, by a typical group's information.

    Their centre follows the ``shared`` coefficients as it does in the REML fit, since a group's
    effect makes up for whatever those get wrong.
    """
    estimate, effects = solution.estimate, solution.gaussian.effects
    assert effects is not None
    term = estimate.model.random[j]
    start = estimate.model.starts[j - 1 - len(estimate.model.random)]
    own, size = slice(start, start + term.size), estimate.model.size
    follows = effects.given(np.eye(size + 1, size))[own]
    moved = estimate.coefficients[own] + follows @ (shared - estimate.coefficients[:size])
    fitted = moved.reshape(shape := (term.groups, term.cell_size))
    gram = (local.T * estimate.observations.precision) @ local / term.groups / sigma**2
    precision = pt.eye(term.cell_size) + factor.T @ gram @ factor
    centre = pt.linalg.solve(precision, factor.T @ gram @ fitted.T).T
    sd = pt.diag(precision) ** -0.5
    return (centre + sd * _errors(f"groups{j + 1}", -centre / sd, 1 / sd, shape)) @ factor.T


def _errors(name: str, mean: Any, sd: Any, shape: Any) -> Any:
    """Declare standardised coefficients, which start at the REML fit."""
    return pm.Normal(name, mean, sd, shape=shape, initval=np.zeros(shape))
