"""Default surfaces against mgcv's, on the same replicates; and the size of the test of ``ti``.

    python benchmarks/surfaces.py [REPLICATES]

On each truth, mgcv has whichever of three sizes gives it the least error.
"""

import sys

import numpy as np
from harness import in_r
from joblib import Parallel, delayed

import bayesmooth as bsm


def bump(x, z, a, b, width):
    return np.exp(-((x - a) ** 2 + (z - b) ** 2) / (2 * width**2))


# A truth, n and σ.
CASES = {
    "additive": (lambda x, z: np.sin(6 * x) + 3 * (z - 0.4) ** 2, 300, 0.3),
    "ridge": (lambda x, z: np.exp(-((x - z) ** 2) / 0.03), 400, 0.2),
    "rough in x": (lambda x, z: np.sin(22 * x) * (0.5 + z), 500, 0.3),
    "lone peak": (lambda x, z: 2 * bump(x, z, 0.6, 0.4, 0.08), 500, 0.2),
    "two hills": (
        lambda x, z: bump(x, z, 0.2, 0.3, 0.25) + 0.7 * bump(x, z, 0.7, 0.8, 0.2),
        200,
        0.2,
    ),
    "saddle, few rows": (lambda x, z: 4 * (x - 0.5) * (z - 0.5) + np.sin(3 * x), 50, 0.2),
    "cliff": (lambda x, z: np.tanh(10 * (x + 0.5 * z - 0.7)), 400, 0.3),
    "plane": (lambda x, z: x - 2 * z, 150, 0.3),
}
TERMS = {"te": "te(x, z)", "tp": "s(x, z)"}


def draw(case, seed):
    (truth, n, sigma), rng = CASES[case], np.random.default_rng(seed)
    x, z = rng.random((2, n))
    return {"x": x, "z": z, "y": truth(x, z) + rng.normal(0, sigma, n), "truth": truth(x, z)}


def ours(case, term, seed):
    data = draw(case, seed)
    fit = bsm.fit(f"y ~ {TERMS[term]}", data)
    band = fit.band({name: values[:100] for name, values in data.items()})
    return np.mean((fit.fitted - data["truth"]) ** 2), band.truth.between(
        band.lower, band.upper
    ).mean()


def theirs(case, term, replicates):
    tables = [draw(case, s) | {"replicate": np.full(CASES[case][1], s)} for s in range(replicates)]
    data = {name: np.hstack([table[name] for table in tables]) for name in tables[0]}
    return np.min(np.mean((np.array(in_r(f"surfaces {term}", data)) - data["truth"]) ** 2, axis=1))


def interaction(n, seed):
    data = {name: values[:n] for name, values in draw("additive", seed).items()}
    return bsm.fit("y ~ s(x) + s(z) + ti(x, z)", data).test(term="ti(x, z)").p_value


if __name__ == "__main__":
    replicates = int(sys.argv[1]) if sys.argv[1:] else 100
    print("| Truth (n) | `te`: error ÷ mgcv's | Coverage | `s`: error ÷ mgcv's | Coverage |")
    print("|---" * 5 + "|")
    for case in CASES:
        peers, cells = Parallel(-1)(delayed(theirs)(case, t, replicates) for t in TERMS), []
        for term, peer in zip(TERMS, peers, strict=True):
            found = Parallel(-1)(delayed(ours)(case, term, seed) for seed in range(replicates))
            error, held = np.mean(found, axis=0)
            cells += [f"{error / peer:.2f}", f"{held:.3f}"]
        print(f"| {case} ({CASES[case][1]}) | " + " | ".join(cells) + " |", flush=True)
    for n in (80, 300):
        p = np.array(Parallel(-1)(delayed(interaction)(n, seed) for seed in range(5 * replicates)))
        print(f"With n = {n}, the 5% test of ti rejects {np.mean(p < 0.05):.1%} of true nulls.")
