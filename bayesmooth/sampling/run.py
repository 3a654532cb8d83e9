"""Run NUTS, then draw the coefficients exactly given each draw of the variances."""

import logging
import multiprocessing
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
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
from bayesmooth.numerics.progress import advance, working
from bayesmooth.numerics.threads import cores
from bayesmooth.sampling.collapsed import LogPosterior, collapsed_model
from bayesmooth.sampling.explicit import explicit_model
from bayesmooth.sampling.other_forms import Draw, over_forms
from bayesmooth.sampling.priors import declare, parameters_of
from bayesmooth.sampling.runtime import exclusive, sampler_options, uncompiled

RECORDED = ("scaled", "unbounded", "theta", "rho", "nu", "noise", "dispersions")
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
    if noise.is_plain:
        if not parameters.listed:
            raise InputError(
                "λ and σ are both fixed, so the fit's bands are already the posterior's."
            )
        density = LogPosterior(solution.marginal.unfolded(), parameters)
        with exclusive, uncompiled():
            built, start = collapsed_model(density, priors)
            init = "adapt_full" if len(parameters.listed) < 30 else "adapt_diag"
            own = {"tune": 500, "target_accept": 0.9, "init": init, "initvals": start or None}
            trace, arrays = _nuts(built, draws, chains, rng, own | dict(options))
        rows = arrays.pop("scaled") * density.scales
    else:  # the coefficients cannot be integrated out once and for all
        own = {"tune": 1000, "target_accept": 0.95, "init": "adapt_diag"}
        with exclusive:
            built = explicit_model(solution, noise, priors)
            trace, arrays = _nuts(built, draws, chains, rng, own | dict(options))
        rows = parameters.standard(arrays.pop("unbounded"))
    with working("Drawing the curves", len(rows)):
        unfolded = solution.marginal.unfolded()
        each = [(unfolded, parameters, z) for z in rows]
        if noise.is_plain and not priors:
            each = over_forms(solution, parameters, rows, rng)
        drawn = _completed(solution, parameters, rows, each, rng)
    drawn = replace(drawn, coefficients=arrays.pop("theta", drawn.coefficients), extra=arrays)
    if not noise.is_plain:
        shared = drawn.coefficients[:, : estimate.model.size]
        rows = np.column_stack([rows, *arrays.values(), shared])
    free = drawn.coefficients
    drawn = replace(drawn, coefficients=shaped_draws(solution, free, free.mean(axis=0)))
    found = trace.sample_stats
    statistics = {name: found[name].to_numpy().ravel() for name in STATISTICS if name in found}
    drawn = replace(drawn, chains=found.sizes["chain"], statistics=statistics)
    return replace(drawn, diagnostics=_diagnostics(drawn, rows))


def prior_coefficients(
    solution: BasisSolution,
    noise: Noise,
    n: int,
    rng: np.random.Generator,
    priors: Mapping[str, Any],
) -> Floats:
    """Draw coefficients from the prior. The unpenalised ones have none, so they stay as fitted."""
    marginal, parameters = solution.marginal.unfolded(), parameters_of(solution, noise, priors)
    model, coordinates = marginal.model, marginal.coordinates
    with exclusive, pm.Model(), uncompiled():
        u = pm.draw(declare(parameters, priors)[0], n, random_seed=rng)
    sigma, factors, _, log_lam = parameters.values(parameters.standard(u.reshape(n, u.shape[-1])))
    wiggles = sigma[:, None] * np.exp(-log_lam[:, coordinates.owner] / 2)
    fixed = np.tile(solution.gaussian.solved.mean[: coordinates.nullity], (n, 1))
    drawn = np.hstack([fixed, wiggles * rng.standard_normal(wiggles.shape)])
    parts = [(coordinates.transform @ drawn.T).T]
    parts[0][:, 0] += marginal.observations.offset(model)
    for term, factor in zip(model.random, factors, strict=True):
        effects = rng.standard_normal((n, term.groups, term.cell_size)) @ factor.transpose(0, 2, 1)
        parts.append(sigma[:, None] * effects.reshape(n, -1))
    return np.hstack(parts)


def _completed(
    solution: BasisSolution,
    parameters: Parameters,
    z: Floats,
    draws: Sequence[Draw],
    rng: np.random.Generator,
) -> SampledSolution:
    """For each draw of the parameters, draw the coefficients exactly, and give each term's edf."""
    marginal, coefficients, edf, sigmas, roots = solution.marginal, [], [], [], []
    levels = parameters.values(z)[2]
    owners = np.repeat(np.arange(levels.shape[1]), [len(c.fitted) for c in parameters.curves])
    groups = marginal.hierarchy.levels[:-1] if marginal.hierarchy else ()
    for own, listed, place in draws:
        sigma, factors, _, log_lam = listed.values(place)
        fit = own.given(factors, np.exp(log_lam))
        top = fit.solved.mean + fit.solved.root @ rng.normal(0, sigma, len(fit.solved.mean))
        errors = [rng.normal(0, sigma, (level.groups, level.width, 1)) for level in groups]
        coefficients.append(fit.coefficients(top, errors))
        edf.append(np.append(np.bincount(owners, fit.solved.edf), fit.group_edf))
        sigmas.append(sigma)
        roots.append([sigma * factor for factor in factors])
        advance()
    lam = np.exp(levels)
    for j, penalty in enumerate(marginal.model.penalties):
        if penalty.smooth.options.lam is not None:
            lam[:, j] = penalty.smooth.options.lam
    arrays = (
        np.array(coefficients),
        np.array(sigmas),
        lam,
        tuple(map(np.array, zip(*roots, strict=True))),
    )
    return SampledSolution(solution, 1, *arrays, np.array(edf), {}, {}, {})


def _nuts(
    model: Any,
    draws: int,
    chains: int,
    rng: np.random.Generator,
    options: Mapping[str, Any],
) -> tuple[Any, dict[str, Floats]]:
    """Give the trace, and what it records as one row a draw."""
    kept = [name for name in RECORDED if name in model.named_vars]
    # Only a fork runs chains side by side from a script that has no guard on its main code.
    forking = sys.platform == "linux"
    defaults = {
        "var_names": kept,
        "cores": min(cores(), chains) if forking else 1,
        "mp_ctx": "fork" if forking else None,
        "progressbar": sys.stderr.isatty() or "ipykernel" in sys.modules,
        "nuts_sampler": "pymc",
        "compute_convergence_checks": False,
        "blas_cores": None,  # BLAS is on one thread already
    }
    if multiprocessing.current_process().daemon:  # a worker of a Pool may start no processes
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
