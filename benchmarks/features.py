"""The power of features() beside mgcv's simultaneous band for the slope, and its false claims.

    python benchmarks/features.py [REPLICATES]

A run has power if it finds every direction in which the truth moves. It makes a false claim if the
truth does not rise over a stretch that is called rising, or fall over one that is called falling.
"""

import sys

import numpy as np
from cases import Case, even, normal, peak, serial, uniform
from harness import in_r
from joblib import Parallel, delayed

import bayesmooth as bsm

CASES = {
    "A line, t = 9 (60)": Case(lambda x: 4.4 * x, even(60), normal(1.1)),
    "A line, t = 4 (100)": Case(lambda x: 1.4 * x, uniform(100), normal(1)),
    "A rise to a plateau (100)": Case(lambda x: np.minimum(x / 0.4, 1), uniform(100), normal(0.4)),
    "A plateau, then a rise (80)": Case(lambda x: np.maximum(3 * x - 2, 0), even(80), normal(0.3)),
    "A broad peak (100)": Case(lambda x: peak(x, 0.5, 0.2), uniform(100), normal(0.5)),
    "A narrow peak (200)": Case(lambda x: peak(x, 0.3, 0.06), even(200), normal(0.4)),
    "Nothing (100)": Case(lambda x: 0 * x, uniform(100), normal(1)),
    "Nothing, ρ = 0.4 (60)": Case(lambda x: 0 * x, even(60), serial(1, 0.4)),
    "Nothing, ρ = 0.7 (100)": Case(lambda x: 0 * x, even(100), serial(1, 0.7)),
    "Nothing, ρ = 0.85 (300)": Case(lambda x: 0 * x, even(300), serial(1, 0.85)),
    "A line, ρ = 0.6 (150)": Case(lambda x: x, even(150), serial(0.3, 0.6)),
}


def directions(case):
    return set(np.sign(np.diff(case.truth(np.linspace(0, 1, 50))))) - {0}


def ours(case, seed):
    found = bsm.smooth(*case.draw(seed)[:2]).features()
    found = found[found.feature.isin(["rising", "falling"])]
    signs = np.where(found.feature == "rising", 1, -1)
    change = case.truth(found.upper.to_numpy()) - case.truth(found.lower.to_numpy())
    return directions(case) <= set(signs), np.any(signs * change <= 0)


def theirs(case, replicates):
    rows = [
        [*case.draw(seed)[:2], np.full(len(case.draw(seed)[0]), seed)] for seed in range(replicates)
    ]
    found = in_r("slopes", dict(zip(("x", "y", "replicate"), np.hstack(rows), strict=True)))
    return np.mean([all(run[int(sign > 0)] for sign in directions(case)) for run in found])


if __name__ == "__main__":
    replicates = int(sys.argv[1]) if sys.argv[1:] else 200
    print("| Truth (n) | Power | mgcv's | False claims |\n|---|---|---|---|")
    moving = [name for name, case in CASES.items() if directions(case)]
    peers = Parallel(-1)(delayed(theirs)(CASES[name], replicates) for name in moving)
    for name, case in CASES.items():
        power, false = np.mean(Parallel(-1)(delayed(ours)(case, s) for s in range(replicates)), 0)
        powers = f"{power:.2f} | {peers[moving.index(name)]:.2f}" if name in moving else " | "
        print(f"| {name} | {powers} | {false:.3f} |", flush=True)
