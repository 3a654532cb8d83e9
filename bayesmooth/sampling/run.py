"""Run the chains, then draw the coefficients exactly given each draw of the variances."""

import logging
import multiprocessing
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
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
from bayesmooth.sampling.collapsed import Evidence, LogPosterior, collapsed_model, variances
from bayesmooth.sampling.explicit import explicit_model
from bayesmooth.sampling.independence import has_mixed, independent_steps
from bayesmooth.sampling.other_forms import Draw, over_forms
from bayesmooth.sampling.posed import Posed
from bayesmooth.sampling.prior_draws import prior_parameters
from bayesmooth.sampling.priors import is_collapsible, noise_draws, parameters_of
from bayesmooth.sampling.runtime import exclusive, nuts_options, sampler_options, uncompiled
from bayesmooth.sampling.varying import Varying

# A trace, its arrays, z, and models.
type Run = tuple[Any, dict[str, Floats], Floats, Iterable[Draw]]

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
    with working("Drawing the curves", len(rows)):
        drawn = _completed(solution, parameters, rows, each, rng)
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
        return trace, arrays, z, over_forms(solution, parameters, z, rng)
    if varying:
        arrays["noise"] = np.array([varying.coefficients(own) for own in e])
    marginals = (evidence.marginal(point, rng) for point in points)
    return trace, arrays, z, zip(marginals, variances(parameters, z), strict=True)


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
    return trace, arrays, z, [(unfolded, own) for own in variances(parameters, z)]


def _completed(
    solution: BasisSolution,
    parameters: Parameters,
    z: Floats,
    draws: Iterable[Draw],
    rng: np.random.Generator,
) -> SampledSolution:
    """For each draw of the parameters, draw the coefficients exactly, and give each term's edf."""
    marginal, coefficients, edf, sigmas, roots = solution.marginal, [], [], [], []
    levels = parameters.values(z)[2]
    owners = np.repeat(np.arange(levels.shape[1]), [len(c.fitted) for c in parameters.curves])
    groups = marginal.hierarchy.levels[:-1] if marginal.hierarchy else ()
    fit, last = solution.gaussian, None
    for own, (sigma, factors, log_lam) in draws:
        place = np.concatenate([log_lam, *factors], axis=None).tobytes()
        if place != last or own is not fit.marginal:  # a chain may stay where it was
            fit, last = own.given(factors, np.exp(log_lam)), place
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


def _chains(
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
