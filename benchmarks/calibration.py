"""The textbook spline on known curves, beside mgcv on the same replicates if R is installed.

    python benchmarks/calibration.py [--replicates 400] [--no-peer] [OPTION=VALUE ...]

Error and coverage are taken at each replicate's own x; the simultaneous band is on 200 points.
"""

import argparse
import ast
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from harness import in_r

import bayesmooth as bsm

TAU = 2 * np.pi
TRUTHS = {
    "sin 2πx (100, 0.3)": (lambda x: np.sin(TAU * x), 100, 0.3),
    "sin 2πx (20, 0.4)": (lambda x: np.sin(TAU * x), 20, 0.4),
    "1 + 2x (100, 0.3)": (lambda x: 1 + 2 * x, 100, 0.3),
    "x + 0.15 sin 2πx (100, 0.3)": (lambda x: x + 0.15 * np.sin(TAU * x), 100, 0.3),
    "sin 50πx (1500, 0.4)": (lambda x: np.sin(25 * TAU * x), 1500, 0.4),
    "sin³ 2πx³ (256, 0.3)": (lambda x: np.sin(TAU * x**3) ** 3, 256, 0.3),
    "bump (200, 0.3)": (lambda x: x + 2 * np.exp(-((16 * (x - 0.5)) ** 2)), 200, 0.3),
    "Doppler (512, 0.2)": (
        lambda x: 2 * np.sqrt(x * (1 - x)) * np.sin(2.3 * np.pi / (x + 0.15)),
        512,
        0.2,
    ),
}


def row(name, replicates, peer, options):
    truth, n, sigma = TRUTHS[name]
    rng = np.random.default_rng(list(TRUTHS).index(name))
    xs = rng.random((replicates, n))
    ys = truth(xs) + rng.normal(0, sigma, xs.shape)
    found = []
    for x, y in zip(xs, ys, strict=True):
        fit = bsm.smooth(x, y, **{"method": "spline"} | options)
        band, joint = fit.band(x), fit.band(kind="simultaneous")
        found.append(
            [
                np.mean((band.estimate - truth(x)) ** 2),
                np.mean((band.lower <= truth(x)) & (truth(x) <= band.upper)),
                np.all((joint.lower <= truth(joint.x)) & (truth(joint.x) <= joint.upper)),
                np.mean(band.upper - band.lower),
            ]
        )
    error, pointwise, simultaneous, width = np.mean(found, axis=0)
    cells = [name, f"{error:.4f}", f"{pointwise:.3f}", f"{simultaneous:.3f}"]
    columns = {"x": xs, "y": ys, "replicate": np.repeat(np.arange(replicates), n)}
    # On the fast wave mgcv takes seconds a fit and finds nothing: the target there is absolute.
    job = "accuracy"
    if n >= 200 and (options.get("adaptive") or options.get("method") == "auto"):
        job = "accuracy_adaptive"
    if peer and n < 1000 and (theirs := in_r(job, columns)):
        miss, reach = theirs["estimate"] - truth(xs).ravel(), 1.96 * np.array(theirs["se"])
        cells += [f"{np.mean(np.abs(miss) <= reach):.3f}", f"{error / np.mean(miss**2):.2f}"]
        cells += [f"{width / (2 * reach.mean()):.2f}"]
    return "| " + " | ".join(cells) + " |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=400)
    parser.add_argument("--rows", type=int, nargs="+", default=range(1, 9))
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("options", nargs="*", help="Python literals, such as method='\"gp\"'")
    arguments = parser.parse_args()
    given = {k: ast.literal_eval(v) for k, v in (o.split("=") for o in arguments.options)}
    print("| Truth (n, σ) | Squared error | Pointwise | Simultaneous | mgcv's pointwise ", end="")
    print("| Error ÷ mgcv's | Width ÷ mgcv's |\n|---|---|---|---|---|---|---|")
    work = partial(row, replicates=arguments.replicates, peer=not arguments.no_peer, options=given)
    with ProcessPoolExecutor() as pool:
        for line in pool.map(work, [list(TRUTHS)[i - 1] for i in arguments.rows]):
            print(line, flush=True)
