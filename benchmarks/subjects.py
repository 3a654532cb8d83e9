"""The default's curves for single subjects, against those of the textbook model.

python benchmarks/subjects.py [REPLICATES]
"""

import sys

import numpy as np
from cases import TIMES, serial
from joblib import Parallel, delayed

import bayesmooth as bsm


def plasma(rng, noise):
    """Twelve subjects, who absorb and clear a dose at their own rates."""
    g = np.repeat(np.arange(12), len(TIMES))
    x = 24 * np.tile(TIMES, 12) * rng.lognormal(0, 0.04, len(g))
    absorbed, cleared, dose = rng.lognormal([0.4, -2.45, 2.25], [0.7, 0.15, 0.15], (12, 3))[g].T
    truth = dose * (np.exp(-cleared * x) - np.exp(-absorbed * x))
    return x, g, truth, rng.normal(truth, noise(truth))


def waves(rng, extra=lambda x, own: 0.0, rho=0.0, growth=0.0):
    """Fifteen subjects about a sine. ``extra`` adds to each, given a standard normal of its own."""
    g, x = np.repeat(np.arange(15), 20), np.tile(np.linspace(0, 1, 20), 15)
    level, size, phase, own = rng.normal(0, [0.4, 0.3, 3, 1], (15, 4))[g].T
    truth = np.sin(5 * x) + level + size * np.sin(3 * x + phase) + extra(x, own)
    noise = serial(0.2, rho)(rng, x.reshape(15, 20), None).ravel()
    return x, g, truth, truth + noise * np.exp(growth * (x - 0.5))


DESIGNS = {
    "Plasma curves": lambda rng: plasma(rng, lambda truth: 0.3),
    "The same, with 8% error": lambda rng: plasma(rng, lambda truth: 0.1 + 0.08 * truth),
    "Smooth departures": waves,
    "The same, with ρ = 0.6": lambda rng: waves(rng, rho=0.6),
    "The same, with growing noise": lambda rng: waves(rng, growth=2),
    "A bump of each one's own height": lambda rng: waves(
        rng, lambda x, own: (1 + 0.6 * own) * np.exp(-(((x - 0.6) / 0.08) ** 2))
    ),
    "A step at each one's own time": lambda rng: waves(
        rng, lambda x, own: 1.5 * np.tanh(10 * (x - 0.5 - 0.07 * own))
    ),
}


def judged(design, method, seed):
    x, g, truth, y = DESIGNS[design](np.random.default_rng([1, seed]))
    fit = bsm.fit("y ~ s(x) + s(x, group=g)", {"x": x, "g": g, "y": y}, method=method)
    band = fit.band({"x": x, "g": g})
    held = (band.lower <= truth) & (truth <= band.upper)
    return np.mean((band.estimate - truth) ** 2), held.mean()


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 40)
    print("| Design | Error ÷ the textbook's | Pointwise | The textbook's |\n" + "|---" * 4 + "|")
    for design in DESIGNS:
        auto, plain = (
            np.mean(Parallel(-1)(delayed(judged)(design, method, seed) for seed in seeds), axis=0)
            for method in ("auto", "spline")
        )
        print(
            f"| {design} | {auto[0] / plain[0]:.2f} | {auto[1]:.3f} | {plain[1]:.3f} |", flush=True
        )
