"""Run the chains in PyMC, and gather their draws into a posterior."""

import logging
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import arviz as az
import numpy as np
import pymc as pm

from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.constraints import shaped_draws
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.parameters import Parameters
from bayesmooth.inference.sampled import SampledSolution
from bayesmooth.inference.solution import SAMPLED, Solution
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats
from bayesmooth.sampling.collapsed import Evidence, LogPosterior, collapsed_model, variances
from bayesmooth.sampling.completion import Draws, completed
from bayesmooth.sampling.explicit import explicit_model
from bayesmooth.sampling.independence import has_mixed, independent_steps
from bayesmooth.sampling.other_forms import over_forms
from bayesmooth.sampling.posed import Posed
from bayesmooth.sampling.prior_draws import prior_parameters
from bayesmooth.sampling.priors import is_collapsible, noise_draws, parameters_of
from bayesmooth.sampling.runtime import (
    FORKING,
    exclusive,
    nuts_options,
    sampler_options,
    uncompiled,
    workers,
)
from bayesmooth.sampling.varying import Varying

# A trace, its arrays, z, and models.
type Run = tuple[Any, dict[str, Floats], Floats, Draws]

PRIOR_DRAWS = 1_000
RECORDED = ("scaled", "unbounded", "theta", "noise")
STATISTICS = ("diverging", "energy", "lp", "step_size", "tree_depth", "n_steps", "acceptance_rate")


def sample(
    solution: Solution,
    noise: Noise,
    draws: int,
    chains: int,
    rng: np.random.Generator,
    priors: Mapping[str, Any],
    options: Mapping[str, Any],
) -> SampledSolution:
    """Sample the full posterior, starting from the REML fit. ``options`` go to ``pymc.sample``."""
    for name in options:  # PyMC passes on what it does not know, and at last ignores it
        checks.choice("option of sample", name, sampler_options())
    solution = solution.dense(SAMPLED)
    estimate = solution.estimate
    checks.cells("The draws", draws * chains, len(estimate.coefficients), "Ask for fewer draws.")
    parameters = parameters_of(solution, noise, priors)
    if not parameters.listed and noise.family is None:
        raise InputError("λ and σ are both fixed, so the fit's bands are already the posterior's.")
    run = _collapsed if is_collapsible(noise) else _explicit
    trace, arrays, rows, each = run(
        solution, noise, parameters, priors, (draws, chains, rng), options
    )
    count = workers(options) if options.get("mp_ctx", "fork") == "fork" else 1
    with exclusive, _quiet():
        drawn = completed(solution, parameters, rows, each, rng, count)
    extra = noise_draws(solution, noise, parameters, parameters.unbounded(rows))
    if "theta" in arrays:  # which the sampler drew itself, so their mixing is watched too
        drawn = replace(drawn, coefficients=arrays.pop("theta"))
        rows = np.column_stack([rows, drawn.coefficients[:, : estimate.model.size]])
    rows = np.column_stack([rows, *arrays.values()])
    prior = prior_parameters(solution, noise, PRIOR_DRAWS, rng, priors)
    drawn = replace(drawn, extra=extra | arrays, prior=prior, given=tuple(priors))
    free = drawn.coefficients
    drawn = replace(drawn, coefficients=shaped_draws(solution, free, free.mean(axis=0)))
    found = trace.sample_stats
    statistics = {name: found[name].to_numpy().ravel() for name in STATISTICS if name in found}
    drawn = replace(drawn, chains=found.sizes["chain"], statistics=statistics)
    return replace(drawn, diagnostics=_diagnostics(drawn, rows))


def _collapsed(
    solution: BasisSolution,
    noise: Noise,
    parameters: Parameters,
    priors: Mapping[str, Any],
    sizes: tuple[int, int, np.random.Generator],
    options: Mapping[str, Any],
) -> Run:
    """Sample the parameters alone: by the independence step if that mixes well, or by NUTS."""
    posed, (draws, chains, rng) = Posed(solution.marginal, list(parameters.others)), sizes
    varying = Varying(solution.marginal.unfolded(), noise) if noise.curve else None
    density = LogPosterior(evidence := Evidence(posed, parameters, varying))
    own: dict[str, Any] = {"tune": 150, "target_accept": 0.9, "init": "adapt_diag"}
    if priors:  # which may lead far from where the axes were found
        own |= {"tune": 500, "init": "adapt_full" if len(parameters.listed) < 30 else "adapt_diag"}
    if count := int(density.default.sum()):  # the chains start apart, or R-hat would say little
        own["initvals"] = [{"standardised": rng.uniform(-1, 1, count)} for _ in range(chains)]
    assert density.frame  # it is found here once, and not in each chain
    with exclusive, uncompiled():
        model = collapsed_model(density, priors)
        plain = not (priors or options.keys() & nuts_options())
        for settings in [*(independent_steps(model, density, rng) if plain else ()), own]:
            trace, arrays = _chains(model, *sizes, settings | dict(options))
            drawn = trace.posterior["scaled"].to_numpy()
            if drawn.shape[:2] != (chains, draws) or has_mixed(drawn):  # or was interrupted
                break
    z, e = np.split(points := density.standard(arrays.pop("scaled")), [len(parameters.listed)], 1)
    if not (priors or posed.listed or varying):
        formed = over_forms(solution, parameters, z, rng)
        return trace, arrays, z, lambda i, _: formed[i]
    if varying:
        arrays["noise"] = np.array([varying.coefficients(own) for own in e])
    each = variances(parameters, z)
    return trace, arrays, z, lambda i, rng: (evidence.marginal(points[i], rng), each[i])


def _explicit(
    solution: BasisSolution,
    noise: Noise,
    parameters: Parameters,
    priors: Mapping[str, Any],
    sizes: tuple[int, int, np.random.Generator],
    options: Mapping[str, Any],
) -> Run:
    """Sample the coefficients too, where they cannot be integrated out."""
    own = {"tune": 1000, "target_accept": 0.95, "init": "adapt_diag"}
    with exclusive:
        trace, arrays = _chains(
            explicit_model(solution, noise, priors), *sizes, own | dict(options)
        )
    z, unfolded = parameters.standard(arrays.pop("unbounded")), solution.marginal.unfolded()
    each = variances(parameters, z)
    return trace, arrays, z, lambda i, _: (unfolded, each[i])


def _chains(
    model: Any,
    draws: int,
    chains: int,
    rng: np.random.Generator,
    options: Mapping[str, Any],
) -> tuple[Any, dict[str, Floats]]:
    """Give the trace, and what it records as one row a draw."""
    kept = [name for name in RECORDED if name in model.named_vars]
    defaults = {
        "var_names": kept,
        "cores": min(workers(options), chains),
        "mp_ctx": "fork" if FORKING else None,
        "progressbar": sys.stderr.isatty() or "ipykernel" in sys.modules,
        "nuts_sampler": "pymc",
        "compute_convergence_checks": False,
        "blas_cores": None,  # BLAS is on one thread already
    }
    if workers(options) == 1:
        options = {**options, "cores": 1}
    with model, _quiet():
        try:
            trace = pm.sample(draws, chains=chains, random_seed=rng, **defaults | dict(options))
        except pm.exceptions.SamplingError as error:
            raise InputError(
                "Sampling cannot start. A prior must keep its parameter in range: above zero for "
                f"lam and standard deviations, from −1 to 1 for corr.\n{error}"
            ) from None
        except ValueError as error:  # PyMC catches an interruption, and then finds nothing to keep
            if "Not enough samples" in str(error):
                raise KeyboardInterrupt from None
            raise
    return trace, {name: np.concatenate(trace.posterior[name].to_numpy()) for name in kept}


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back what PyMC says of its own workings; the fit reports on convergence itself."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            for text in ("experimental feature", "object mode", "fork", "overflow", "BLAS"):
                warnings.filterwarnings("ignore", f".*{text}")
            yield
    finally:
        logger.setLevel(level)


def _diagnostics(drawn: SampledSolution, rows: Floats) -> dict[str, float]:
    """Give the worst R-hat and effective sample size over the variances and the edf."""
    watched = np.unique(np.column_stack([rows, drawn.total_edf]), axis=1)
    series = [
        column.reshape(drawn.chains, -1)
        for column in watched.T
        if np.ptp(column) > 1e-9 * np.abs(column).max()
    ]
    return {
        "r_hat": max((float(az.rhat(s)) for s in series if drawn.chains > 1), default=np.nan),
        "ess": min((float(az.ess(s)) for s in series), default=0.0),
        "divergences": float(drawn.statistics["diverging"].sum()),
    }
