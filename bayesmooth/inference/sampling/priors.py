"""The priors of the variance parameters, as PyMC variables.

By default the logarithm of each standard deviation is logistic, centred on a size that the data's
units set. That is proper, flat near zero and heavy in the tail, much like a half-Cauchy.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size

from bayesmooth.inference.noise import Noise
from bayesmooth.inference.sampling.versions import pm
from bayesmooth.inference.selection import estimated
from bayesmooth.inference.solution import Solution
from bayesmooth.inputs.errors import InputError, unknown
from bayesmooth.numerics.arrays import Floats
from bayesmooth.terms.groups import Random

LOG, CORRELATION = (pt.log, pt.exp), (pt.arctanh, pt.tanh)
SHARE = (pm.math.logit, pt.sigmoid)


@dataclass(frozen=True)
class Parameter:
    """One variance parameter. The numbers are on the unbounded scale that ``link`` leads to."""

    name: str
    term: str | None
    centre: float
    width: float
    start: float
    link: tuple[Callable[..., Any], Callable[..., Any]] = LOG

    @property
    def label(self) -> str:
        """The name that picks this parameter alone."""
        return self.name if self.term is None else f"{self.name}[{self.term}]"


@dataclass(frozen=True)
class Hyperparameters:
    """Symbolic values, within the current PyMC model."""

    sigma: Any
    log_lam: Any  # (curves,)
    factors: list[Any]  # roots of each random term's covariance, in the units of y
    start: dict[str, Any]
    departures: dict[int, Any]  # of each adaptive curve's log λ, from the fitted profile
    extra: dict[str, Any]  # "rho" and "nu"


def declare(solution: Solution, noise: Noise, priors: Mapping[str, Any]) -> Hyperparameters:
    """Add the variance parameters to the current model."""
    estimate, dense = solution.estimate, solution.dense(exact=True)
    model, observations = estimate.model, noise.observations
    weights = observations.precision
    spread = max(
        float(np.sqrt(np.cov(observations.y, aweights=weights))),
        estimate.sigma / np.sqrt(weights.mean()),
    )
    listed = []
    if not observations.known:
        centre = np.log(spread) + np.log(weights.mean()) / 2
        listed.append(
            Parameter(
                "sigma",
                None,
                centre,
                1.0,
                np.log(noise.tails.scale if noise.tails else estimate.sigma),
            )
        )
    spectra = dense.solved.problem.coordinates.spectra
    free = np.flatnonzero(estimated(model.penalties)).tolist()
    for j in free:
        # At the centre, the curve's wiggles are as large as the noise.
        total = float(spectra[j].eigenvalues.sum()) or 1.0
        start = np.log(min(dense.solved.lam[j], total))
        listed.append(
            Parameter("lam", model.penalties[j].name, np.log(total / observations.n), 2.0, start)
        )
    maps = [_reporting(term, priors) for term in model.random]
    for term, factor, reported in zip(model.random, estimate.factors, maps, strict=True):
        listed += _group_parameters(term, reported @ factor * estimate.sigma, reported, spread)

    if noise.tails is not None and noise.tails.family == "t":
        listed.append(Parameter("nu", None, np.log(6.0), 0.6, np.log(min(noise.tails.nu, 30))))
    if observations.series is not None:  # uniform, over positive values if the times are uneven
        rho = float(np.clip(observations.rho, 0.05, 0.95))
        signed = Parameter("rho", None, 0.0, 0.5, np.arctanh(observations.rho), CORRELATION)
        positive = Parameter("rho", None, 0.0, 1.0, np.log(rho / (1 - rho)), SHARE)
        listed.append(signed if observations.series.regular else positive)

    unbounded, start = _variables(listed, priors)
    taken = iter(unbounded)
    sigma = pt.constant(np.float64(1.0)) if observations.known else pt.exp(next(taken))
    log_lam = [
        next(taken) if j in free else pt.constant(np.log(np.float64(max(lam, 1e-300))))
        for j, lam in enumerate(dense.solved.lam)
    ]
    factors = [
        np.linalg.inv(reported) @ _factor(term, taken)
        for term, reported in zip(model.random, maps, strict=True)
    ]
    extra = {p.name: p.link[1](next(taken)) for p in listed if p.name in ("nu", "rho")}
    departures = {}
    for j, penalty in enumerate(model.penalties):
        if (relief := penalty.relief) is not None:
            steps = pm.Normal(f"relief{j + 1}", shape=max(relief.walk.shape[1], 1))
            departures[j] = relief.walk @ steps[: relief.walk.shape[1]] - relief.log
            start[steps.name] = np.resize(
                np.linalg.lstsq(relief.walk, relief.log, rcond=None)[0], steps.type.shape
            )
    stacked = pt.stack(log_lam) if log_lam else pt.zeros(0)
    return Hyperparameters(sigma, stacked, factors, start, departures, extra)


def _reporting(term: Random, priors: Mapping[str, Any]) -> Floats:
    """A user's prior is about the effects as reported; the defaults are about the centred ones."""
    names = ("sd_intercept", "sd_slope", "corr")
    given = any(key in priors for name in names for key in (name, f"{name}[{term.name}]"))
    return term.reported if given else np.eye(term.cell_size)


def _group_parameters(
    term: Random, factor: Floats, reported: Floats, spread: float
) -> list[Parameter]:
    c, sizes = len(term.effects), spread * np.linalg.norm(reported, axis=1)
    if term.effects == ("slope",) and not term.is_curve:
        sizes = sizes / np.abs(term.reach).max()
    names = [f"sd_{effect}" for effect in term.effects]
    sds = np.linalg.norm(factor, axis=1)
    if term.cell_size > c:
        names, sds[c] = [*names, "sd_wiggle"], sds[c] * term.wiggle_size
    sds = np.where(sds > 0, sds, 0.02 * sizes)
    listed = [
        Parameter(n, term.name, np.log(sizes[a]), 1.0, np.log(sds[a])) for a, n in enumerate(names)
    ]
    unit = factor[:c, :c] / sds[:c, None]
    lower = np.linalg.cholesky(unit @ unit.T + 1e-4 * np.eye(c))
    for a, b in zip(*np.tril_indices(c, -1), strict=True):
        partial = np.clip(lower[a, b] / np.linalg.norm(lower[a, b:]), -0.95, 0.95)
        name = "corr" if a == 1 else f"corr_{b + 1}_{a + 1}"
        # A logistic of width ½ makes the correlation uniform.
        listed.append(Parameter(name, term.name, 0.0, 0.5, np.arctanh(partial), CORRELATION))
    return listed


def _factor(term: Random, taken: Any) -> Any:
    """Build a covariance's root from standard deviations and partial correlations."""
    c, q = len(term.effects), term.cell_size
    sds = [pt.exp(next(taken)) for _ in range(c + (q > c))]
    entries, places = [], []
    for a in range(c):
        left = sds[a]
        for b in range(a + 1):
            angle = next(taken) if b < a else None
            entries.append(left if angle is None else left * pt.tanh(angle))
            left = left if angle is None else left / pt.cosh(angle)
            places.append(np.outer(np.eye(q)[a], np.eye(q)[b]))
    if q > c:
        entries.append(sds[c])
        places.append(np.diag(np.arange(q) >= c) / (term.wiggle_size or 1.0))
    return (pt.stack(entries) @ np.reshape(places, (-1, q * q))).reshape((q, q))


def _variables(
    listed: list[Parameter], priors: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Give each parameter on its unbounded scale. Those with default priors share one variable."""
    known = dict.fromkeys(name for p in listed for name in (p.name, p.label))
    for name, prior in priors.items():
        if name not in known:
            raise unknown("parameter in priors", name, known)
        if not isinstance(prior, pt.TensorVariable) or prior.name or prior.ndim or not prior.owner:
            raise InputError(
                f"priors[{name!r}] must be one unnamed distribution: pm.HalfNormal.dist(1)."
            )
    default = [p for p in listed if p.name not in priors and p.label not in priors]
    values, start = {}, {}
    if default:
        pm.modelcontext(None).add_coord("parameter", [p.label for p in default])
        standard = pm.Logistic("standardised", 0.0, 1.0, dims="parameter")
        centre, width, first = np.array([(p.centre, p.width, p.start) for p in default]).T
        shifted = centre + width * standard
        values = {p.label: shifted[i] for i, p in enumerate(default)}
        start["standardised"] = (first - centre) / width
    for p in listed:
        if p not in default:
            prior = change_dist_size(priors.get(p.label, priors.get(p.name)), ())
            variable = pm.modelcontext(None).register_rv(
                prior, f"prior of {p.label}".replace("/", " in ")
            )
            values[p.label] = p.link[0](variable)
    return [values[p.label] for p in listed], start
