"""Simulation-based calibration (Talts et al. 2018): the truth's rank among the draws is uniform.

python benchmarks/sbc.py [REPLICATES]
"""

import sys
import warnings

import numpy as np
import pymc as pm
from scipy.linalg import block_diag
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


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    replicates = int(sys.argv[1]) if sys.argv[1:] else 100
    print("| Model | Parameter | Ranks, in fifths | p of uniformity |\n|---|---|---|---|")
    for formula in FORMULAS:
        runs = [ranks(formula, rng) for rng in np.random.default_rng(0).spawn(replicates)]
        for name in runs[0]:
            counts = np.bincount([run[name] // 20 for run in runs], minlength=5)
            print(f"| {formula} | {name} | {counts} | {chisquare(counts).pvalue:.2f} |", flush=True)
