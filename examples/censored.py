"""Extend the PyMC model by hand: readings past a detector's limit are known only to be past it."""

import numpy as np
import pymc as pm

import bayesmooth as bsm

rng = np.random.default_rng(1)
x = np.linspace(0, 1, 120)
limit = 0.7
y = np.minimum(np.sin(2 * np.pi * x) + rng.normal(0, 0.2, len(x)), limit)

fit = bsm.smooth(x, y, k=12)
with fit.pymc_model(observed=False) as model:
    pm.Censored("y", pm.Normal.dist(model["mu"], model["sigma"]), upper=limit, observed=y)
    trace = pm.sample(300, tune=300, chains=2, cores=1, random_seed=1, progressbar=False)

peak = trace.posterior["mu"].mean(("chain", "draw")).max().item()
print(f"The true peak is 1. Ignoring the limit: {fit.fitted.max():.2f}. With it: {peak:.2f}.")
