"""Simulation-based calibration (Talts et al. 2018): the truth's rank among the draws is uniform.

python benchmarks/sbc.py [ar1] [poisson] [pairs] [REPLICATES]
"""

import sys
import warnings

import numpy as np
import pymc as pm
from joblib import Parallel, delayed
from scipy.linalg import block_diag, toeplitz
from scipy.special import expit
from scipy.stats import chisquare

import bayesmooth as bsm

# The default priors take their scale from the data, so calibration needs fixed ones.
LOG_NORMAL = {
    "sigma": (-1.0, 0.5),
    "lam": (-5.0, 1.5),
    "sd_intercept": (-0.5, 0.5),
    "sd_slope": (-0.5, 0.5),
    "sd_wiggle": (-1.5, 0.5),
}
FORMULAS = ["y ~ s(x, k=10)", "y ~ s(x, k=8) + s(x, group=g, k=5)"]
DRAWS, THIN = 297, 3


def ranks(formula, rng):
    data = {"x": rng.random(60), "g": np.repeat(np.arange(6), 10), "y": rng.normal(size=60)}
    grouped = "group" in formula
    truth = {
        name: rng.lognormal(*LOG_NORMAL[name]) for name in list(LOG_NORMAL)[: 5 if grouped else 2]
    }
    priors = {name: pm.LogNormal.dist(*LOG_NORMAL[name]) for name in truth}
    mixed = bsm.fit(formula, data, method="spline").mixed_model()
    roots = [np.eye(mixed.blocks["s(x)"].stop) * truth["sigma"] / np.sqrt(truth["lam"])]
    if grouped:
        truth["corr"], priors["corr"] = rng.uniform(-1, 1), pm.Uniform.dist(-1, 1)
        wiggles = mixed.Z.toarray()[:, len(roots[0]) :].reshape(60, 6, 5)[:, :, 2:]
        line = [[1, 0], [truth["corr"], np.sqrt(1 - truth["corr"] ** 2)]]
        line = np.diag([truth["sd_intercept"], truth["sd_slope"]]) @ line
        roots += [line, np.eye(3) * truth["sd_wiggle"] / np.sqrt(np.sum(wiggles**2) / 60)] * 6
    curve = mixed.Z @ block_diag(*roots) @ rng.normal(size=mixed.Z.shape[1])
    data["y"] = curve + rng.normal(0, truth["sigma"], 60)
    fit = bsm.fit(formula, data, method="spline").sample(DRAWS, 1, rng, priors, tune=200)
    draws = {name: fit.idata.posterior[name].to_numpy().ravel()[::THIN] for name in truth}
    truth["curve"] = curve[0]
    draws["curve"] = fit.draws(DRAWS // THIN, {n: v[0] for n, v in data.items()}, seed=rng)
    return {name: np.sum(draws[name] < truth[name]) for name in truth}


def other_ranks(case, rng):
    """AR(1) noise, Poisson counts, or binary readings in pairs.

    Under a link, the unpenalised coefficients need a proper prior too. It is standard normal, and
    the draws, whose own prior is flat, are weighted by it.
    """
    x, g = np.linspace(-1, 1, 80), np.arange(80) // 2
    data, line = {"x": x, "g": g, "y": rng.normal(size=80)}, np.column_stack([0 * x + 1, x])
    name, law = ("sd_intercept", (0.3, 0.4)) if case == "pairs" else ("lam", (-3.0, 1.0))
    truth, priors = {name: rng.lognormal(*law)}, {name: pm.LogNormal.dist(*law)}
    formula, options = "y ~ s(x, k=8)", {"family": "poisson"}
    wiggles = bsm.fit(formula, data, method="spline").mixed_model().Z @ rng.normal(size=6)
    curve = line @ rng.normal(size=2)
    if case == "pairs":
        formula, options = "y ~ x + re(g)", {"family": "binomial"}
        data["y"] = rng.binomial(1, expit(curve + rng.normal(0, truth[name], 40)[g]))
    elif case == "poisson":
        curve = curve + wiggles / np.sqrt(truth[name])
        data["y"] = rng.poisson(np.exp(curve))
    else:
        truth |= {"sigma": rng.lognormal(-1, 0.5), "rho": rng.uniform(-0.3, 0.9)}
        priors |= {"sigma": pm.LogNormal.dist(-1, 0.5), "rho": pm.Uniform.dist(-0.3, 0.9)}
        lower = np.linalg.cholesky(toeplitz(truth["rho"] ** np.arange(80)))
        curve, options = (
            curve + wiggles * truth["sigma"] / truth[name] ** 0.5,
            {"correlation": "ar1"},
        )
        data["y"] = curve + truth["sigma"] * lower @ rng.normal(size=80)
    fit = bsm.fit(formula, data, method="spline", **options).sample(400, 1, rng, priors, tune=250)
    model, theta = fit.core.smoother.model, fit.core.smoother.sampled.coefficients
    design = model.rows(
        fit.core.data.frame, only=[t.name for t in model.parametric + model.smooths]
    )
    draws = {each: fit.idata.posterior[each].to_numpy().ravel() for each in truth}
    truth["curve"], draws["curve"] = curve[10], (curves := design @ theta.T)[10]
    weights = np.exp(-np.sum(np.linalg.lstsq(line, curves)[0] ** 2, axis=0) / 2 * (case != "ar1"))
    return {each: 99.9 * np.average(draws[each] < truth[each], weights=weights) for each in truth}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    replicates = next((int(word) for word in sys.argv[1:] if word.isdigit()), 100)
    studies = dict.fromkeys(FORMULAS, ranks) | dict.fromkeys(
        ("ar1", "poisson", "pairs"), other_ranks
    )
    print("| Model | Parameter | Ranks, in fifths | p of uniformity |\n|---|---|---|---|")
    for formula in [name for name in studies if name in sys.argv] or studies:
        generators = np.random.default_rng(0).spawn(replicates)
        runs = Parallel(-1)(delayed(studies[formula])(formula, rng) for rng in generators)
        for name in runs[0]:
            counts = np.bincount([int(run[name] // 20) for run in runs], minlength=5)
            print(f"| {formula} | {name} | {counts} | {chisquare(counts).pvalue:.2f} |", flush=True)
