"""Shapes against scam, quantiles against qgam, and reference charts against gamlss.

    python benchmarks/shapes.py [shapes] [inversion] [quantiles] [charts] [speed] [REPLICATES]

RSCRIPT must have those three packages, gamlss.data and jsonlite.
"""

import sys

import numpy as np
import pandas as pd
from harness import in_python, in_r, race, timed
from joblib import Parallel, delayed
from scipy import stats
from scipy.special import expit

import bayesmooth as bsm

# A truth, its shape, scam's name for that, n and σ.
SHAPED = {
    "line": (lambda x: x, "increasing", "mpi", 100, 0.3),
    "logistic": (lambda x: expit(20 * x - 10), "increasing", "mpi", 100, 0.15),
    "saturating": (lambda x: 1 - np.exp(-8 * x), "increasing", "mpi", 40, 0.1),
    "flat": (lambda x: 0 * x, "increasing", "mpi", 100, 0.3),
    "plateaus": (lambda x: np.clip(3 * x - 1, 0, 1), "increasing", "mpi", 200, 0.2),
    "stairs": (lambda x: expit(40 * x - 10) + expit(40 * x - 30), "increasing", "mpi", 300, 0.2),
    "hockey stick": (lambda x: 3 * np.maximum(x - 0.6, 0), "convex", "cx", 100, 0.2),
}
# The law of the errors, and their size at x.
NOISES = {
    "skewed": (stats.gamma(2, scale=0.3), lambda x: 1 + 0 * x),
    "growing": (stats.norm(), lambda x: 0.15 + 0.6 * x),
    "both": (stats.lognorm(0.6), lambda x: 0.2 + 0.6 * x),
}
CENTILES = np.array([3, 10, 25, 50, 75, 90, 97])


def shaped(case, seed):
    (truth, *_, n, sigma), rng = SHAPED[case], np.random.default_rng(seed)
    x = rng.random(n)
    return x, truth(x) + rng.normal(0, sigma, n), truth(x)


def noisy(case, share, seed):
    (law, size), rng = NOISES[case], np.random.default_rng(seed)
    x = rng.random(500)
    errors = law.rvs(500, random_state=rng), law.ppf(share)
    return x, *(np.sin(6 * x) + size(x) * own for own in errors)


def judged(title, draw, job, replicates, **options):
    def ours(seed):
        x, y, truth = draw(seed)
        band = bsm.smooth(x, y, **options).band(x)
        held = (band.lower <= truth) & (truth <= band.upper)
        return np.mean((band.estimate - truth) ** 2), held.mean()

    def theirs(seeds):
        x, y, truth, replicate = np.hstack([[*(d := draw(s)), 0 * d[0] + s] for s in seeds])
        found = in_r(job, {"x": x, "y": y, "replicate": replicate})
        return np.mean((np.array(found) - truth) ** 2, axis=1)

    halves = np.array_split(np.arange(replicates), 2)
    peer = np.mean(Parallel(2, prefer="threads")(map(delayed(theirs), halves)), axis=0).min()
    error, held = np.mean(Parallel(-1)(map(delayed(ours), range(replicates))), axis=0)
    print(f"| {title} | {error / peer:.2f} | {held:.3f} |", flush=True)


def shapes(replicates):
    print("| Truth (n) | Error ÷ scam's | Coverage |\n|---|---|---|")
    for case, (_, shape, name, n, _) in SHAPED.items():
        draw = lambda seed, case=case: shaped(case, seed)  # noqa: E731
        judged(f"{case} ({n})", draw, f"scam {name}", replicates, shape=shape)


def inversion(replicates):
    """Calibrate on one run like DNase's, and find the concentration behind a new reading."""
    doses = np.log(bsm.datasets.load("dnase").query("run == 1")["conc"].to_numpy())

    def held(seed):
        rng = np.random.default_rng(seed)
        x = np.append(doses, rng.uniform(-1.5, 2.2))
        y = 2.35 * expit((x - 1.48) / 1.04) + rng.normal(0, 0.02, len(x))
        fit = bsm.smooth(np.exp(x[:-1]), y[:-1], shape="increasing")
        found = fit.invert(y[-1])
        return found.lower <= np.exp(x[-1]) <= found.upper

    print(f"invert covers {np.mean(Parallel(-1)(map(delayed(held), range(4 * replicates)))):.3f}")


def quantiles(replicates):
    print("| Noise | Quantile | Error ÷ qgam's | Coverage |\n|---|---|---|---|")
    for case in NOISES:
        for share in (0.05, 0.5, 0.95):
            draw = lambda seed, case=case, share=share: noisy(case, share, seed)  # noqa: E731
            judged(f"{case} | {share}", draw, f"qgam {share}", replicates, quantile=share)


def bmi():
    return pd.DataFrame(in_r("gamlss.data", {"x": [0]})).set_axis(["x", "y"], axis=1)


def charts(replicates):
    """In each third of age, count the held-out readings below each centile."""
    print(
        "| Data | Third of age | Our miss (points) | gamlss's | Difference's SE |"
        + "\n|"
        + "---|" * 5
    )
    gag = bsm.datasets.load("gagurine").set_axis(["x", "y"], axis=1)
    for name, data, splits in (("dbbmi", bmi(), 24), ("GAGurine", gag, 80)):
        third = pd.qcut(data.x, 3, labels=False).to_numpy()

        def misses(seed, data=data, third=third):
            out = np.random.default_rng(seed).permutation(len(data)) % 2 == 0
            fit = bsm.fit("y ~ s(x)", data[~out], family="shash")
            places = stats.norm.cdf(fit.zscores(data[out])), in_r("gamlss", {**data, "out": out})
            below = np.array(places)[..., None] < CENTILES / 100
            return [100 * below[:, third[out] == j].mean(axis=1) - CENTILES for j in range(3)]

        found = np.abs(Parallel(2)(map(delayed(misses), range(splits)))).mean(axis=3)
        for j, (ours, theirs) in enumerate(found.transpose(1, 2, 0), 1):
            cells = ours.mean(), theirs.mean(), stats.sem(ours - theirs)
            print(f"| {name} | {j} |", *(f"{cell:.2f} |" for cell in cells), flush=True)


def speed(_):
    x = (rng := np.random.default_rng(0)).random(1000)
    data = {"x": x, "y": expit(20 * x - 10) + rng.normal(0, 0.2, 1000)}
    ours = timed(lambda: bsm.smooth(**data, method="spline", shape="increasing", k=20).band())
    race("Monotone, k = 20, n = 1,000", ours, {"scam": in_r("scam_timed", data)}, 3)
    race("The same", ours, {"whittaker": in_python("whittaker_monotone", data)}, 1)
    ours = timed(lambda: bsm.smooth(**data, quantile=0.9).band())
    race("One quantile, n = 1,000", ours, {"qgam": in_r("qgam_timed", data)}, 5)
    data = bmi()
    ours = timed(lambda: bsm.fit("y ~ s(x)", data, family="shash").centiles())
    race("Centile chart, 7,294 rows", ours, {"gamlss": in_r("gamlss_timed", dict(data))}, 20)


if __name__ == "__main__":
    count = next((int(word) for word in sys.argv[1:] if word.isdigit()), 100)
    studies = [shapes, inversion, quantiles, charts, speed]
    for study in [each for each in studies if each.__name__ in sys.argv] or studies:
        study(count)
