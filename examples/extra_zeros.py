"""Extend the PyMC model by hand: some traps catch nothing because they are broken."""

import numpy as np
import pymc as pm

import bayesmooth as bsm

rng, x = np.random.default_rng(1), np.linspace(0, 1, 150)
y = rng.poisson(np.exp(2 + np.sin(5 * x))) * (rng.random(len(x)) > 0.25)

fit = bsm.smooth(x, y, "spline", k=8, family="poisson")
with fit.pymc_model(observed=False) as model:
    working = pm.Beta("working", 1, 1)
    pm.ZeroInflatedPoisson("y", working, model["mu"], observed=y)
    trace = pm.sample(300, tune=300, chains=2, cores=1, random_seed=1, progressbar=False)

print(f"A quarter are broken, and the estimate is {1 - trace.posterior['working'].mean():.2f}.")
