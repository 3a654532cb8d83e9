"""Coverage and test sizes in simulation.

python benchmarks/simulations.py [STUDY ...]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.signal import lfilter

import bayesmooth as bsm


def holds(band, truth):
    return ((band.lower <= truth) & (truth <= band.upper)).to_numpy()


def additive(rng):
    data = dict(zip("abc", rng.random((3, 200)), strict=True))
    wave, faint = np.sin(2 * np.pi * data["a"]), data["b"] + 0.1 * np.sin(2 * np.pi * data["b"])
    data["y"] = wave + faint + rng.normal(0, 0.3, 200)
    fit = bsm.fit("y ~ s(a) + s(b) + s(c)", data, method="spline")
    return {
        "pointwise, whole model": holds(fit.band(data), wave + faint).mean(),
        "pointwise, wave": holds(fit.band(data, term="s(a)"), wave - wave.mean()).mean(),
        "pointwise, faint curve": holds(fit.band(data, term="s(b)"), faint - faint.mean()).mean(),
        "pointwise, null term": holds(fit.band(data, term="s(c)"), 0).mean(),
        "null term rejected at 5%": fit.terms.p_value[2] < 0.05,
        "search converged": fit.optimizer.converged,
    }


def subjects(rng):
    g = np.repeat(np.arange(20), rng.integers(8, 21, 20))
    x, own = rng.random(len(g)), rng.normal(0, [[0.5], [0.4], [0.25], [0.12]], (4, 20))[:, g]
    truth = np.sin(2 * np.pi * x) + own[0] + own[1] * (x - 0.5)
    truth += own[2] * np.cos(2 * np.pi * x) + own[3] * np.sin(3 * np.pi * x)
    data = {"x": x, "g": g, "y": truth + rng.normal(0, 0.25, len(g))}
    fit = bsm.fit("y ~ s(x) + s(x, group=g)", data, method="spline")
    joint, noise = fit.band(kind="simultaneous"), fit.variance_components.iloc[-1:]
    return {
        "simultaneous, population": holds(joint, np.sin(2 * np.pi * joint.x)).all(),
        "pointwise, subjects": holds(fit.band(data), truth).mean(),
        "interval for sigma": holds(noise, 0.25).all(),
        "search converged": fit.optimizer.converged,
    }


def noisy_subjects(rng):
    g, x = np.repeat(np.arange(15), 20), np.tile(np.linspace(0, 1, 20), 15)
    own = rng.normal(0, [[0.5], [0.4], [0.25]], (3, 15))[:, g]
    truth = np.sin(2 * np.pi * x) + own[0] + own[1] * (x - 0.5) + own[2] * np.cos(2 * np.pi * x)
    shocks, found = rng.normal(size=(15, 50)), {}
    kinds = {
        "correlated": lfilter([0.24], [1, -0.6], shocks)[:, 30:].ravel(),
        "growing": shocks[:, 30:].ravel() * 0.06 * 10**x,
    }
    for kind, noise in kinds.items():
        data = {"x": x, "g": g, "y": truth + noise}
        fit = bsm.fit("y ~ s(x) + s(x, group=g)", data)
        found[f"{kind}, population"] = holds(fit.band(x[:20]), np.sin(2 * np.pi * x[:20])).mean()
        found[f"{kind}, subjects"] = holds(fit.band(data), truth).mean()
    return found


def few_groups(rng):
    g = np.repeat(np.arange(5), 6)
    fit = bsm.fit("y ~ re(g)", {"g": g, "y": rng.normal(0, 0.7, 5)[g] + rng.normal(0, 1, 30)})
    return {
        "interval for the mean": holds(fit.coefficients, 0).all(),
        "interval for sd_intercept": holds(fit.variance_components[:1], 0.7).all(),
    }


def baselines(rng):
    x, found = rng.random(200), {}
    y = np.sin(2 * np.pi * x) + rng.normal(0, 0.3, 200)
    for method in ("kernel", "loess", "wavelet", "react"):
        fit = bsm.smooth(x, y, method)
        for kind, share in (("pointwise", np.mean), ("simultaneous", np.all)):
            band = fit.band(np.linspace(x.min(), x.max(), 50), kind=kind)
            found[f"{kind}, {method}"] = share(holds(band, np.sin(2 * np.pi * band.x)))
    return found


def varying(rng):
    x, new = rng.random((2, 300))
    y, fresh = (np.sin(6 * v) + rng.normal(0, 0.05 * 20**v) for v in (x, new))
    held = holds(bsm.smooth(x, y).band(new, 0.9, "prediction"), fresh)
    return {
        "90% prediction, quiet third": held[new < 1 / 3].mean(),
        "90% prediction, noisy third": held[new > 2 / 3].mean(),
    }


def correlated(rng):
    x = np.linspace(0, 1, 200)
    truth = np.sin(2 * np.pi * x)
    y = truth + lfilter([1], [1, -0.75], rng.normal(0, 0.3 * (1 - 0.75**2) ** 0.5, 250))[50:]
    plain = bsm.smooth(x, y, "spline")
    return {
        "pointwise": holds(bsm.smooth(x, y).band(x), truth).mean(),
        "pointwise, textbook": holds(plain.band(x), truth).mean(),
        "check() flags the textbook fit": not plain.check()
        .set_index("check")
        .ok["autocorrelation"],
    }


def heavy(rng):
    x = rng.random(200)
    truth = np.sin(2 * np.pi * x)
    y = truth + 0.2 * rng.standard_t(3, 200)
    return {
        f"pointwise, {f}": holds(bsm.smooth(x, y, method="spline", family=f).band(x), truth).mean()
        for f in ("t", "laplace")
    }


def outlying_groups(rng):
    x, g = rng.random(240), np.arange(240) // 8
    own = rng.normal(0, 0.5, (3, 30))[:, g]
    truth = np.sin(6 * x) + own[0] + own[1] * x + own[2] * np.cos(6 * x)
    data = {"x": x, "g": g, "y": rng.normal(truth, np.where(rng.random(240) < 0.1, 5, 0.2))}
    fits = {
        f: bsm.fit("y ~ s(x) + s(x, group=g)", data, method="spline", family=f)
        for f in ("t", "laplace")
    }
    return {f"pointwise, {f}": holds(fit.band(data), truth).mean() for f, fit in fits.items()}


def nulls(rng):
    x, noise = rng.random(100), rng.normal(0, 0.3, 100)
    found = {"check() alarms on a sine": not bsm.smooth(x, np.sin(6 * x) + noise).check().ok.all()}
    for method in ("auto", "spline", "loess"):
        flat, line = bsm.smooth(x, noise, method), bsm.smooth(x, 2 * x + noise, method)
        found[f"{method}: test() rejects at 5%"] = flat.test().p_value < 0.05
        found[f"{method}: test('linear') rejects at 5%"] = line.test("linear").p_value < 0.05
        found[f"{method}: features() finds any"] = len(flat.features()) > 0
    return found


STUDIES = {
    varying: 300,
    correlated: 300,
    heavy: 200,
    outlying_groups: 40,
    nulls: 600,
    baselines: 300,
    additive: 1000,
    subjects: 300,
    noisy_subjects: 200,
    few_groups: 1000,
}

if __name__ == "__main__":
    print("| Study (replicates) | Measure | Share |\n|---|---|---|")
    for study, replicates in STUDIES.items():
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with ProcessPoolExecutor() as pool:
                runs = list(
                    pool.map(study, np.random.default_rng(0).spawn(replicates), chunksize=10)
                )
            for measure in runs[0]:
                share = np.mean([run[measure] for run in runs])
                print(f"| {study.__name__} ({replicates}) | {measure} | {share:.3f} |", flush=True)
