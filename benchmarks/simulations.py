"""Coverage and test sizes in simulation.

python benchmarks/simulations.py [STUDY ...]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import bayesmooth as bsm


def holds(band, truth):
    return ((band.lower <= truth) & (truth <= band.upper)).to_numpy()


def additive(rng):
    data = dict(zip("abc", rng.random((3, 200)), strict=True))
    wave, faint = np.sin(2 * np.pi * data["a"]), data["b"] + 0.1 * np.sin(2 * np.pi * data["b"])
    data["y"] = wave + faint + rng.normal(0, 0.3, 200)
    fit = bsm.fit("y ~ s(a) + s(b) + s(c)", data)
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
    fit = bsm.fit("y ~ s(x) + s(x, group=g)", data)
    joint, noise = fit.band(kind="simultaneous"), fit.variance_components.iloc[-1:]
    return {
        "simultaneous, population": holds(joint, np.sin(2 * np.pi * joint.x)).all(),
        "pointwise, subjects": holds(fit.band(data), truth).mean(),
        "interval for sigma": holds(noise, 0.25).all(),
        "search converged": fit.optimizer.converged,
    }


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


STUDIES = {baselines: 300, additive: 1000, subjects: 600, few_groups: 1000}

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
