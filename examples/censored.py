"""Readings past a detector's limit are known only to be past it."""

import numpy as np

import bayesmooth as bsm

x, limit = np.linspace(0, 1, 120), 0.7
true = np.sin(2 * np.pi * x) + np.random.default_rng(1).normal(0, 0.2, len(x))
y = np.minimum(true, limit)

ignored, allowed = bsm.smooth(x, y), bsm.smooth(x, y, censored=y >= limit)
print(f"The true peak is 1. Ignoring the limit gives {ignored.fitted.max():.2f}.")
print(f"Allowing for it gives {allowed.fitted.max():.2f}.")
