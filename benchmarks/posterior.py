"""Effective draws a second of ``sample()``, against the same model written out in PyMC.

    python benchmarks/posterior.py [ours] [CASE ...]

Both take 4 chains of 1,000 draws on two cores, compilation included. The peer is non-centred, has
the fit's own basis, and is given the same parameters to watch. ``ours`` leaves the peer out.
"""

import sys
import time

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.signal import lfilter
from speed import curve_data, nested_data, surface_data

import bayesmooth as bsm


def serial(n):
    x = np.arange(n) / n
    errors = lfilter([1], [1, -0.6], np.random.default_rng(0).normal(0, 0.3, n))
    return {"x": x, "y": np.sin(2 * np.pi * x**3) ** 3 + errors}


def counts(n):
    x = (rng := np.random.default_rng(0)).random(n)
    return {"x": x, "y": rng.poisson(np.exp(1 + np.sin(2 * np.pi * x**3) ** 3))}


CASES = {
    "curve": ("y ~ s(x, k=40)", curve_data(500), {}),
    "groups": ("y ~ s(x, k=20) + s(x, group=g, k=8)", nested_data(30), {}),
    "ar1": ("y ~ s(x, k=40)", serial(2000), {"correlation": "ar1"}),
    "poisson": ("y ~ s(x, k=40)", counts(2000), {"family": "poisson"}),
    "surface": ("y ~ te(x, z, k=8)", surface_data(500), {}),
    "long": ("y ~ s(x, k=40)", serial(50_000), {"correlation": "ar1"}),
}


def usual(case, fit, data):
    core, y = fit.core.smoother, data["y"]
    model, penalty = core.model, core.model.penalties[0]
    basis, rows = penalty.smooth.basis, penalty.smooth.rows(fit.core.data.frame)
    fixed, design = rows @ basis.null, rows @ basis.wiggle
    design = design - fixed @ np.linalg.lstsq(fixed, design)[0]
    design *= np.sqrt(len(y)) / np.linalg.norm(design, axis=0).max()
    with pm.Model():
        sd = pm.HalfNormal("tau", 10, shape=1 + (case == "surface"))
        sd = (sd**-2 @ basis.balance.roughness) ** -0.5 if case == "surface" else sd
        mean = fixed @ pm.Normal("beta", 0, 10, shape=fixed.shape[1])
        mean += design @ (sd * pm.Normal("u", shape=design.shape[1]))
        for term in model.random:
            local = term.local_rows(fit.core.data.frame).value.T
            lower = pm.LKJCholeskyCov("line", 1, 2, pm.HalfNormal.dist(1))[0]
            own = pm.Normal("b", shape=(term.groups, term.cell_size))
            wiggles = pm.HalfNormal("sd_wiggle", 1) / term.wiggle_size * own[:, 2:]
            mean += (local * pt.concatenate([own[:, :2] @ lower.T, wiggles], 1)[data["g"]]).sum(1)
        if case == "poisson":
            pm.Poisson("y", pt.exp(mean), observed=y)
        elif case == "ar1":
            rho, sigma = pm.Uniform("rho", -1, 1), pm.HalfNormal("sigma", 1)
            pm.Normal("first", mean[0], sigma, observed=y[0])
            carried = mean[1:] + rho * (y - mean)[:-1]
            pm.Normal("y", carried, sigma * pt.sqrt(1 - rho**2), observed=y[1:])
        else:
            pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=y)
        return pm.sample(chains=4, cores=2, random_seed=1, progressbar=False, quiet=True)


def rate(work):
    """Give the seconds, and the least effective sample size."""
    start = time.perf_counter()
    idata = work()
    took, ess = time.perf_counter() - start, az.ess(idata)
    return took, min(float(ess[name].min()) for name in ess.data_vars)


if __name__ == "__main__":
    print(
        "| Model | Seconds | Least ESS | PyMC's seconds | Least ESS | Ratio |" + "\n|" + "---|" * 6
    )
    for case in [name for name in CASES if name in sys.argv] or CASES:
        formula, data, options = CASES[case]
        fit = bsm.fit(formula, data, method="spline", **options)
        took, ess = rate(lambda fit=fit: fit.sample(seed=1).idata)
        cells = [case, f"{took:.1f}", f"{ess:,.0f}", "", "", ""]
        if case != "long" and "ours" not in sys.argv:
            other, least = rate(lambda case=case, fit=fit, data=data: usual(case, fit, data))
            cells[3:] = f"{other:.0f}", f"{least:,.0f}", f"{ess / took / (least / other):.1f}×"
        print("| " + " | ".join(cells) + " |", flush=True)
