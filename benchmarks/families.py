"""Each family's default fit against mgcv's, on the same replicates; and binary readings in groups.

    python benchmarks/families.py [REPLICATES]

Errors are squared errors of the mean, and mgcv has the better of k = 10 and k = 30.
"""

import sys
import tempfile

import numpy as np
from harness import in_r
from joblib import Memory, Parallel, delayed
from scipy.special import expit

import bayesmooth as bsm

DRAW = {
    "binomial": lambda rng, mu: rng.binomial(1, mu),
    "poisson": lambda rng, mu: rng.poisson(mu),
    "negbin": lambda rng, mu: rng.negative_binomial(2, 2 / (2 + mu)),
    "gamma": lambda rng, mu: rng.gamma(3, mu / 3),
    "beta": lambda rng, mu: rng.beta(12 * mu, 12 * (1 - mu)),
    "tweedie": lambda rng, mu: rng.gamma(2 * rng.poisson(2 * mu**0.67), mu**0.33 / 4),
}
# A family, n, and the level of η about which it swings as sin 6x.
CASES = [(family, n, 0.5) for family in DRAW for n in (40, 300)]
CASES += [("binomial", 1000, -4), ("poisson", 500, -3), ("negbin", 500, -3)]
RARE = 5  # times the replicates for rare events, whose coverage varies most from one to the next


def draw(family, n, level, seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.random(n))
    mu = (expit if family in ("binomial", "beta") else np.exp)(level + np.sin(6 * x))
    return x, DRAW[family](rng, mu), mu


def ours(case, seed):
    x, y, mu = draw(*case, seed)
    fit, some = bsm.smooth(x, y, family=case[0]), slice(None, None, len(x) // 40)
    inner, joint = (fit.band(x[some], kind=kind) for kind in ("pointwise", "simultaneous"))
    held = [(band.lower <= mu[some]) & (mu[some] <= band.upper) for band in (inner, joint)]
    return np.mean((fit.fitted - mu) ** 2), held[0].mean(), held[1].all()


@Memory(tempfile.gettempdir(), verbose=0).cache
def theirs(case, replicates):
    rows = [[*draw(*case, seed), np.full(case[1], seed)] for seed in range(replicates)]
    x, y, mu, replicate = np.hstack(rows)
    found = in_r(f"means {case[0]}", {"x": x, "y": y, "replicate": replicate})
    return np.min(np.mean((np.array(found) - mu) ** 2, axis=1))


def small_groups(size, sd, seed):
    rng, g = np.random.default_rng(seed), np.arange(300 * size) // size
    x = rng.normal(size=len(g))
    y = rng.binomial(1, expit(x - 0.5 + rng.normal(0, sd, 300)[g]))
    fit = bsm.fit("y ~ x + re(g)", data := {"x": x, "g": g, "y": y}, family="binomial")
    own, slope = fit.variance_components.iloc[0], fit.coefficients.iloc[1]
    held = own.lower < sd < own.upper, slope.lower < 1 < slope.upper
    return [own.estimate, slope.estimate, *held], data | {"replicate": 0 * g + seed}


if __name__ == "__main__":
    replicates = int(sys.argv[1]) if sys.argv[1:] else 200
    print("| Family (n) | Error ÷ mgcv's | Pointwise | Simultaneous |\n|---|---|---|---|")
    counts = [replicates * (RARE if case[2] < 0 else 1) for case in CASES]
    peers = Parallel(-1)(map(delayed(theirs), CASES, counts, strict=True))
    for case, count, peer in zip(CASES, counts, peers, strict=True):
        error, *held = np.mean(Parallel(-1)(delayed(ours)(case, s) for s in range(count)), 0)
        name = f"{case[0]}{', rare' * (case[2] < 0)} ({case[1]})"
        print(f"| {name} | {error / peer:.2f} | {held[0]:.3f} | {held[1]:.3f} |", flush=True)
    print("\n| Readings a group | True sd | Our sd | lme4's | Our slope | lme4's | Coverage |")
    print("|---" * 7 + "|")
    for size, sd in ((2, 1), (2, 2), (4, 2)):
        jobs = (delayed(small_groups)(size, sd, seed) for seed in range(replicates // 2))
        found, tables = zip(*Parallel(-1)(jobs), strict=True)
        peer = in_r("glmer", {name: np.hstack([t[name] for t in tables]) for name in tables[0]})
        own = np.mean(found, axis=0)
        cells = [size, sd, own[0], peer[0], own[1], peer[1], own[2], own[3]]
        print("| {} | {} | {:.2f} | {:.2f} | {:.2f} | {:.2f} | {:.2f}, {:.2f} |".format(*cells))
