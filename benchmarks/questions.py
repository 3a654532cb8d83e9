"""The size and power of the tests of equal curves, and the coverage of ``peak()``.

python benchmarks/questions.py [REPLICATES]
"""

import sys

import numpy as np
from joblib import Parallel, delayed

import bayesmooth as bsm

# A formula, the number of levels, and the numbers of subjects and of readings of each.
DESIGNS = {
    "two levels": ("y ~ s(x, by=C(arm))", 2, 1, 80),
    "five levels": ("y ~ s(x, by=C(arm))", 5, 1, 150),
    "16 subjects": ("y ~ s(x, by=C(arm)) + s(x, group=g, k=5)", 2, 16, 10),
    "30 subjects' levels": ("y ~ s(x, by=C(arm)) + re(g)", 3, 30, 6),
}
# A truth, the place of its peak, n and σ.
PEAKS = {
    "sine": (lambda x: np.sin(np.pi * x * 1.25), 0.4, 60, 0.2),
    "narrow": (lambda x: np.exp(-(((x - 0.6) / 0.08) ** 2)), 0.6, 200, 0.15),
    "plasma": (lambda x: 8 * x * np.exp(1 - 8 * x), 0.125, 80, 0.1),
}


def tests(design, effect, seed):
    (formula, levels, subjects, each), rng = DESIGNS[design], np.random.default_rng(seed)
    g = np.repeat(np.arange(subjects), each)
    x, arm = rng.random(len(g)), (g if subjects > 1 else np.arange(each)) % levels
    own = rng.normal(0, 0.4, (3, subjects))[:, g] * (subjects > 1)
    y = np.sin(5 * x) + own[0] + rng.normal(0, 0.3, len(g)) + effect * (arm == 1) * np.cos(7 * x)
    y += (own[1] * (x - 0.5) + own[2] / 2 * np.cos(6 * x)) * ("group" in formula)
    same, shifted = (bsm.fit(formula, {"x": x, "y": v, "arm": arm, "g": g}) for v in (y, y + arm))
    return same.test("same").p_value, shifted.test("parallel").p_value


def peak(case, seed):
    (truth, place, n, sigma), rng = PEAKS[case], np.random.default_rng(seed)
    x = rng.random(n)
    found, true = bsm.smooth(x, truth(x) + rng.normal(0, sigma, n)).peak(), [place, truth(place)]
    return (found.lower <= true) & (true <= found.upper)


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 400)
    print("| Design | Size: same | Parallel | Power: same | Parallel |\n" + "|---" * 5 + "|")
    for design in DESIGNS:
        null = Parallel(-1)(delayed(tests)(design, 0, seed) for seed in seeds)
        other = Parallel(-1)(delayed(tests)(design, 0.35, seed) for seed in seeds[::8])
        shares = np.concatenate([np.mean(np.less(own, 0.05), axis=0) for own in (null, other)])
        print(f"| {design} | " + " | ".join(f"{share:.3f}" for share in shares) + " |", flush=True)
    print("\n| Truth | Coverage: x | Height |\n|---|---|---|")
    for case in PEAKS:
        held = np.mean(Parallel(-1)(delayed(peak)(case, seed) for seed in seeds), axis=0)
        print(f"| {case} | {held[0]:.3f} | {held[1]:.3f} |", flush=True)
