"""The default against mgcv, on the same replicates of every case.

    python benchmarks/default.py [--replicates 200] [--cases 1 2 ...] [--method spline]

Error and interval score are shares of those of gam(y ~ s(x), method = "REML"), and then of mgcv's
better of k = 10 and k = 40. New readings are judged in each third of x, and the worst is shown.
"""

import argparse
import tempfile

import numpy as np
from cases import CASES
from harness import in_r
from joblib import Memory, Parallel, delayed

import bayesmooth as bsm


def scores(estimate, lower, upper, truth):
    """Squared error, and the 95% interval score (Gneiting and Raftery 2007)."""
    missed = np.maximum(lower - truth, 0) + np.maximum(truth - upper, 0)
    return [np.mean((estimate - truth) ** 2), np.mean(upper - lower + 40 * missed)]


def seeds(name, replicates):
    return [[list(CASES).index(name), replicate] for replicate in range(replicates)]


@Memory(tempfile.gettempdir(), verbose=0).cache
def peer(name, replicates):
    """Give mgcv's mean scores at each k. Rows with no y are the places at which it is judged."""
    case, rows = CASES[name], []
    for replicate, seed in enumerate(seeds(name, replicates)):
        x, y, at, _ = case.draw(seed)
        rows.append(
            [np.append(x, at), np.append(y, at * np.nan), np.full(len(x) + len(at), replicate)]
        )
    x, y, replicate = np.hstack(rows)
    found = []
    for job in ("k10", "k40"):
        theirs = in_r(job, {"x": x, "y": y, "replicate": replicate})
        estimate, reach = np.array(theirs["estimate"]), 1.96 * np.array(theirs["se"])
        found.append(
            scores(estimate, estimate - reach, estimate + reach, case.truth(x[np.isnan(y)]))
        )
    return np.array(found)


def ours(name, seed, method):
    x, y, at, new = CASES[name].draw(seed)
    fit, truth = bsm.smooth(x, y, method), CASES[name].truth(at)
    kinds = ("pointwise", "simultaneous", "prediction")
    inner, joint, outer = (fit.band(at, kind=kind) for kind in kinds)
    beyond = np.mean([new < outer.lower.to_numpy(), new > outer.upper.to_numpy()], axis=1)
    return [
        *scores(inner.estimate, inner.lower, inner.upper, truth),
        np.mean((inner.lower <= truth) & (truth <= inner.upper)),
        np.all((joint.lower <= truth) & (truth <= joint.upper)),
        *np.ravel([third.mean(axis=1) for third in np.array_split(beyond, 3, axis=1)]),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--cases", type=int, nargs="+", default=range(1, len(CASES) + 1))
    parser.add_argument("--method", default="auto")
    given = parser.parse_args()
    names = [list(CASES)[i - 1] for i in given.cases]
    peers = Parallel(-1)(delayed(peer)(name, given.replicates) for name in names)
    print(
        "| Case (n) | Squared error | Error | Score | Error, of better | Score, of better ", end=""
    )
    print("| Pointwise | Simultaneous | New readings | Beyond one side |\n" + "|---" * 10 + "|")
    ratios = []
    for name, theirs in zip(names, peers, strict=True):
        jobs = (delayed(ours)(name, seed, given.method) for seed in seeds(name, given.replicates))
        found = np.mean(Parallel(-1)(jobs), axis=0)
        ratios.append(found[:2] / theirs[0])
        beyond = found[4:].reshape(3, 2)
        cells = [
            f"{found[0]:.2g}",
            *(f"{r:.2f}" for r in [*ratios[-1], *found[:2] / theirs.min(0)]),
        ]
        cells += [f"{p:.3f}" for p in (*found[2:4], 1 - beyond.sum(axis=1).max(), beyond.max())]
        print(f"| {name} | " + " | ".join(cells) + " |", flush=True)
    print("| Geometric mean | | {:.2f} | {:.2f} |".format(*np.exp(np.log(ratios).mean(axis=0))))
