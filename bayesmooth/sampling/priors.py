"""The priors of the variance parameters, as PyMC variables."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size

from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.parameters import Parameter, Parameters
from bayesmooth.inputs.errors import InputError, unknown
from bayesmooth.numerics.arrays import Floats
from bayesmooth.sampling.posed import Posed, shape_parameters

# Each link, and its inverse.
LINKS = {
    "log": (pt.log, pt.exp),
    "arctanh": (pt.arctanh, pt.tanh),
    "logit": (pm.math.logit, pt.sigmoid),
}


def parameters_of(
    solution: BasisSolution, noise: Noise, given: Mapping[str, Any], *, explicit: bool = False
) -> Parameters:
    """List what is sampled, and check the priors that the user has ``given``."""
    rows, likelihood, others = noise.observations, noise.likelihood, []
    if (
        noise.family is None
        and (explicit or noise.reweights)
        and rows.idle(solution.marginal.model)
    ):
        raise InputError(
            "A level of by has the same y in every row, so the posterior of its noise would shrink "
            "to nothing. Leave that level out, or sample a fit with noise='constant'."
        )
    if likelihood.nu < np.inf:
        nu = min(likelihood.nu, 30)
        others.append(Parameter("nu", None, np.log(6.0), 0.6, np.log(nu), "log", (1 + nu) ** -2))
    if noise.family is not None:  # the priors' units are those of the working rows
        rows, family = solution.marginal.observations, noise.family
        each = zip(family.dispersions, family.free, family.errors, strict=True)
        for own, free, error in () if is_collapsible(noise) else each:
            link: Any = "log" if own.within is None else "logit"
            centre = np.log(noise.observations.spread) if own.name == "sigma" else own.start
            others.append(
                Parameter(own.name, None, centre, 2.0, free, link, 1 / (rows.n * error**2))
            )
    # Where the coefficients are ``explicit`` or the weights move, a length scale is held.
    # Beside a nugget, explicit coefficients hold ρ too.
    fixed = explicit or noise.reweights or not is_collapsible(noise)
    shapes = shape_parameters(solution.marginal)
    if not (explicit and rows.series and rows.series.nugget is not None):
        others += [p for p in shapes if not fixed or p.name == "rho"]
    sigma = likelihood.scale if likelihood.is_heavy else solution.estimate.sigma
    parameters = Parameters.of(solution.gaussian, sigma, rows, others, tuple(given))
    named = [p for p in parameters.listed if p.link != "identity" and p.name != "lengthscale"]
    known = dict.fromkeys(name for p in named for name in (p.name, p.label))
    for name, prior in given.items():
        if name not in known:
            raise unknown("parameter in priors", name, known)
        if prior is None:  # only its name is known
            continue
        if not isinstance(prior, pt.TensorVariable) or prior.name or prior.ndim or not prior.owner:
            raise InputError(
                f"priors[{name!r}] must be one unnamed distribution: pm.HalfNormal.dist(1)."
            )
    return parameters


def is_collapsible(noise: Noise) -> bool:
    """Whether the model is Gaussian given a few parameters, so that θ can be integrated out.

    A family's correlated readings have no joint likelihood, and their working rows stand for them.
    """
    normal = noise.family is None and not noise.likelihood.is_heavy
    return normal or noise.observations.series is not None


def noise_draws(
    solution: BasisSolution, noise: Noise, parameters: Parameters, u: Floats
) -> dict[str, Floats]:
    """Name the draws of ν, ρ, any length scales, and a family's dispersions."""
    own = u[:, u.shape[1] - len(parameters.others) :]
    shapes, found = shape_parameters(solution.marginal), {}
    if (family := noise.family) is not None and not is_collapsible(noise):
        return {"dispersions": own} if family.free else {}
    if family is not None and family.free:  # which the working rows hold
        errors = np.random.default_rng(0).standard_normal((len(u), len(family.free)))
        bounds = np.transpose([each.bounds for each in family.dispersions])
        found["dispersions"] = np.clip(family.free + errors * family.errors, *bounds)
    for p, draws in zip(parameters.others, own.T, strict=True):
        if p.name == "nu":
            found["nu"] = np.exp(draws)
            continue
        value = Posed(solution.marginal, shapes).values(draws[:, None].repeat(len(shapes), 1))[
            shapes.index(p)
        ]
        several = sum(other.name == p.name for other in shapes) > 1
        found[p.label if several else p.name] = np.tanh(value) if p.name == "rho" else np.exp(value)
    return found


def declare(
    parameters: Parameters, given: Mapping[str, Any], rows: int = 1
) -> tuple[Any, dict[str, Floats]]:
    """Add every prior to the current model. Returns u, and where the variables start.

    The noise's parameters are magnified as far as ``rows`` pin them, or warm-up would crawl.
    """
    logistic, steps = parameters.logistic, ~parameters.logistic & ~parameters.own
    z, start = declare_given(parameters, given), {}
    if default := list(compress(parameters.listed, logistic)):
        pm.modelcontext(None).add_coord("parameter", [p.label for p in default])
        zoom = np.maximum([p.width * np.sqrt(rows * p.information) for p in default], 1.0)
        standard = pm.Logistic("standardised", 0.0, zoom, dims="parameter") / zoom
        z = z + standard @ np.eye(len(steps))[logistic]
        start["standardised"] = parameters.start[logistic] * zoom
    if steps.any():
        z = z + pm.Normal("profile", shape=int(steps.sum())) @ np.eye(len(steps))[steps]
        start["profile"] = parameters.start[steps]
    return parameters.unbounded(z), start


def declare_given(parameters: Parameters, given: Mapping[str, Any]) -> Any:
    """Add the user's priors to the current model, and give their part of z."""
    z, own = pt.zeros(len(parameters.listed)), parameters.own
    for p, place in compress(zip(parameters.listed, np.eye(len(own)), strict=True), own):
        prior = change_dist_size(given.get(p.label, given.get(p.name)), ())
        name = f"prior of {p.label}".replace("/", " in ")
        z = z + place * LINKS[p.link][0](pm.modelcontext(None).register_rv(prior, name))
    return z
