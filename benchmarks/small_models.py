"""Pointwise coverage of the default band on random small models, with 6 to 15 rows a curve.

python benchmarks/small_models.py [REPLICATES [METHOD]]
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import bayesmooth as bsm

FORMULAS = {
    "one curve": "y ~ s(x)",
    "by": "y ~ s(x, by=arm)",
    "additive": "y ~ s(x) + s(z)",
    "by, crossed": "y ~ s(x, by=arm) + re(site)",
    "crossed": "y ~ s(x) + re(subject) + re(site)",
    "slopes": "y ~ s(x) + re(subject, slope=x)",
    "nested": "y ~ s(x) + s(x, group=subject)",
    "two levels": "y ~ s(x) + s(x, group=arm/subject)",
}


def shape(rng):
    """Draw a curve on [0, 1] whose range is about 2: a sine, a bend, a step or a line."""
    cycles, phase, rate = rng.uniform(0.5, 1.25), rng.uniform(0, 7), rng.uniform(2, 6)
    return [
        lambda x: np.sin(2 * np.pi * cycles * x + phase),
        lambda x: np.sin(2 * np.pi * cycles * x + phase),
        lambda x: 2 * np.exp(-rate * x),
        lambda x: np.tanh(2 * rate * (x - 0.5)),
        lambda x: 2 * x,
    ][rng.integers(5)]


def simulated(formula, rng):
    """Give a table whose ``truth`` is each row's mean, and ``population`` that less its groups."""
    rows, subjects = rng.integers(6, 16), 3 * rng.integers(2, 4) if "subject" in formula else 3
    subjects = 1 if formula == "y ~ s(x)" else 2 if "s(z)" in formula else subjects
    subject = np.repeat(np.arange(subjects), rows)
    x, z, site = *rng.random((2, len(subject))), rng.permutation(np.arange(len(subject)) % 4)
    arm, own = subject % 3, np.zeros(len(subject))
    population = shape(rng)(x) + ("s(z)" in formula) * shape(rng)(z)
    if "by=arm" in formula:
        population = np.choose(arm, [shape(rng)(x) for _ in range(3)])
    size = rng.choice([0.1, 0.4])
    for name, codes in (("subject", subject), ("site", site), ("arm/", arm)):
        effects = rng.normal(0, size, (4, codes.max() + 1))[:, codes] * (name in formula)
        own += effects[0] + effects[1] * (2 * x - 1) * ("slope" in formula or "group" in formula)
        own += (effects[2] * np.sin(5 * x) + effects[3] * np.cos(5 * x)) / 2 * ("group" in formula)
    columns = {"x": x, "z": z, "arm": np.array(list("abc"))[arm], "subject": subject, "site": site}
    y = rng.normal(population + own, rng.choice([0.05, 0.1, 0.3]))
    return pd.DataFrame(columns | {"y": y, "truth": population + own, "population": population})


def covered(formula, seed, method):
    data = simulated(formula, np.random.default_rng(seed))
    fit = bsm.fit(formula, data, method=method)
    outer = data[["x", "z", "arm"] if "by=arm" in formula else ["x", "z"]]
    found = []
    for band, truth in ((fit.band(data), data.truth), (fit.band(outer), data.population)):
        found += [truth.between(band.lower, band.upper).mean(), (band.upper - band.lower).median()]
    return found


if __name__ == "__main__":
    replicates = int(sys.argv[1]) if sys.argv[1:] else 300
    method = sys.argv[2] if sys.argv[2:] else "auto"
    print("| Design | Each row's mean | Width | The population | Width |\n|---|---|---|---|---|")
    for name, formula in FORMULAS.items():
        found = Parallel(-1)(delayed(covered)(formula, seed, method) for seed in range(replicates))
        cells = np.where([1, 0, 1, 0], np.mean(found, axis=0), np.median(found, axis=0))
        print(f"| {name} | " + " | ".join(f"{cell:.3f}" for cell in cells) + " |", flush=True)
