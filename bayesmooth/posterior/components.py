"""The table of variance components."""

import numpy as np
import pandas as pd

from bayesmooth.inference.estimate import errors_of
from bayesmooth.likelihoods.likelihood import Sizes
from bayesmooth.model.frame import Frame
from bayesmooth.model.groups import Random
from bayesmooth.numerics.arrays import Floats
from bayesmooth.posterior.penalised import Penalised
from bayesmooth.posterior.smoother import Smoother

# Of a draw's logarithm; further out, its tail is the prior's and needs no stretching.
STRETCHED = 0.3


def components_table(fit: Penalised) -> pd.DataFrame:
    """One row a parameter, outer levels first, with 95% intervals."""
    estimate, plausible = fit.estimate, fit.solution.variances()
    rows = []
    terms = zip(estimate.model.random, estimate.factors, plausible.factors, strict=True)
    for term, factor, draws in sorted(terms, key=lambda parts: parts[0].groups):
        if fit.errors.inflation > 1 and not plausible.posterior:
            sizes = np.linalg.norm(draws, axis=(1, 2), keepdims=True)
            logs = np.log(sizes / np.median(sizes)).clip(-STRETCHED, STRETCHED)
            draws = draws * np.exp(logs * (np.sqrt(fit.errors.inflation) - 1))
        values = parameters(term, np.concatenate([estimate.sigma * factor[None], draws]))
        rows += [_row(term.name, name, each[0], each[1:]) for name, each in values.items()]
    sigma = np.sqrt(plausible.noise) * fit.sigma / estimate.sigma
    noise = {"sigma": (fit.sigma, sigma)} if fit.family is None else dispersions(fit)
    noise |= _noise_parameters(fit, plausible.others)
    rows += [_row("Residual", name, *found) for name, found in noise.items()]
    table = pd.DataFrame(rows, columns=["term", "parameter", "estimate", "lower", "upper", "mean"])
    table = table.astype(dict.fromkeys(table.columns[2:], float))  # a family may leave no rows
    means = table.pop("mean")
    if plausible.posterior:
        table["estimate"] = means
    else:  # an estimate at a boundary is the end of its interval
        table["lower"] = table[["lower", "estimate"]].min(axis=1)
        table["upper"] = table[["upper", "estimate"]].max(axis=1)
    return table


def _noise_parameters(fit: Penalised, others: dict[str, Floats]) -> dict[str, tuple[float, Floats]]:
    """Give each further parameter of the noise, with values whose middle 95% is its interval."""
    given, likelihood = fit.errors.observations, fit.errors.likelihood
    found = {name: (given.rho, draws) for name, draws in others.items()}
    if given.series is not None and "nugget" in others:
        found["nugget"] = 1 - given.series.shared(given.rho), others["nugget"]
    if likelihood.is_heavy and not fit.sampled:  # a sample of a Dask frame's rows stands for all
        errors = errors_of(fit.estimate, given)(given) * np.sqrt(fit.errors.precision)
        sizes = Sizes(np.sort(np.abs(errors)), np.full(len(errors), given.n / len(errors)))
        for name, ends in likelihood.intervals(sizes, known=given.known).items():
            found[name] = likelihood.nu if name == "nu" else likelihood.scale, np.repeat(ends, 2)
    return found


def dispersions(fit: Penalised) -> dict[str, tuple[float, Floats]]:
    """Give a family's own parameters, each with values whose middle 95% is its interval."""
    family, found = fit.errors.family, {}
    assert family is not None
    for i, (own, free) in enumerate(zip(family.dispersions, family.free, strict=True)):
        ends = np.clip(free + np.repeat([-1.96, 1.96], 2) * family.errors[i], *own.bounds)
        draws = fit.sampled.extra["dispersions"][:, i] if fit.sampled else ends
        found[own.name] = own.value(free), own.value(draws)
    return found


def noise_errors(smoother: Smoother, frame: Frame, n: int) -> Floats:
    """Give about the standard error of log σ at some rows, for a fit to n of them."""
    error = np.full(frame.n, (2 * max(n - smoother.edf, 1.0)) ** -0.5)
    if not isinstance(smoother, Penalised):
        return error
    heavy = smoother.errors.likelihood.is_heavy  # whose scale and tails are both estimated
    error *= (not smoother.errors.observations.known) * (1 + heavy)
    return np.asarray(np.maximum(error, smoother.relative_noise(frame)[1] / 2))


def parameters(term: Random, factors: Floats) -> dict[str, Floats]:
    """Name what roots of a term's covariance, (draws, q, q), say in the user's units."""
    roots, count = term.reported @ factors, len(term.effects)
    sds = np.linalg.norm(roots, axis=2)
    found = {f"sd_{name}": sds[:, a] for a, name in enumerate(term.effects)}
    if term.effects[:2] == ("intercept", "slope"):
        product = np.maximum(sds[:, 0] * sds[:, 1], 1e-300)
        found["corr"] = np.clip((roots[:, 0] * roots[:, 1]).sum(axis=1) / product, -1, 1)
    if term.cell_size > count:
        found["sd_wiggle"] = sds[:, -1] * term.wiggle_size
    return found


def _row(term: str, name: str, estimate: float, draws: Floats) -> tuple[str | float, ...]:
    return term, name, float(estimate), *np.quantile(draws, [0.025, 0.975]).tolist(), draws.mean()
