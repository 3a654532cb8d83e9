"""Try each stated limit of size just under and just over, in a process that has 4 GB.

python benchmarks/limits.py [name ...]
"""

import resource
import subprocess
import sys
import time

import numpy as np

import bayesmooth as bsm


def table(n=30_000, **levels):
    rng = np.random.default_rng(0)
    data = dict(zip("xzw", rng.random((3, n)), strict=True))
    data["y"] = np.sin(6 * data["x"]) + rng.normal(0, 0.3, n)
    for name, count in levels.items():
        data[name] = rng.permutation(np.arange(n) % count)
        data["y"] += rng.normal(size=count)[data[name]]
    return data


def whole(formula, data, **options):
    fit = bsm.fit(f"y ~ {formula}", data, **options)
    return fit.band(), fit.summary()


def curve(n=300, method="spline", **options):
    data = table(n)
    return bsm.smooth(data["x"], data["y"], method, **options)


def points(count):
    return np.random.default_rng(1).random(count)


def many_bands(count):
    data = table(30)
    return bsm.smooth_many(data["x"], np.add.outer(data["y"], points(10_000))).band(points(count))


def several_columns(count):
    fit = bsm.fit("y ~ s(x) + s(z)", table(300))
    return fit.band({"x": points(count), "z": points(count)[::-1]}, kind="simultaneous")


# Each has the largest size that is allowed, and the work at a size.
LIMITS = {
    "k": (2000, lambda k: whole(f"s(x, k={k})", table())),
    "degree": (100, lambda d: curve(3000, "polynomial", degree=d).band()),
    "group-k": (100, lambda k: whole(f"s(x) + s(x, group=g, k={k})", table(g=50))),
    "levels-of-by": (238, lambda g: whole("s(x, by=C(g), k=20)", table(g=g))),
    "factor": (2979, lambda g: whole("s(x, k=20) + C(g)", table(g=g))),
    "dense": (999, lambda k: whole("s(x) + s(z) + s(w)", table(), k=k)),
    "by-with-groups": (142, lambda g: whole("s(x, by=C(g), k=20) + re(h)", table(g=g, h=20))),
    "crossed": (2000, lambda h: whole("s(x) + re(g) + re(h)", table(g=6000, h=h))),
    "products-wide": (
        9891,
        lambda g: whole("s(x, k=19) + re(g) + re(h)", table(100_000, g=g, h=2000)),
    ),
    "products-deep": (
        59_523,
        lambda g: whole("s(x, k=30) + s(x, group=g, k=10)", table(1_000_000, g=g)),
    ),
    "matrix": (5000, lambda n: curve(n).linear.matrix()),
    "implied-penalty": (5000, lambda n: curve(n, "loess").linear.implied_penalty()),
    "mixed-model-ar1": (5000, lambda n: curve(n, correlation="ar1").mixed_model()),
    "draws": (10_000, lambda n: curve().draws(n, points(10_000))),
    "weights": (1000, lambda m: curve(100_000).linear.weights(points(m))),
    "basis": (1_000_000, lambda m: curve(k=100).basis(points(m))),
    "bands-of-curves": (2500, many_bands),
    "joint-band": (100_000, several_columns),
    "baseline-draws": (5000, lambda m: curve(method="loess").draws(100, points(m))),
}


def attempt(name, size):
    resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
    start, outcome = time.perf_counter(), "done"
    try:
        LIMITS[name][1](size)
    except (bsm.InputError, MemoryError) as error:
        outcome = type(error).__name__
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{name:16} {size:>9,} {outcome:11} {time.perf_counter() - start:6.1f} s {peak:5.2f} GB")


if __name__ == "__main__":
    if sys.argv[-1].isdigit():
        attempt(sys.argv[1], int(sys.argv[2]))
    else:
        for name in sys.argv[1:] or LIMITS:
            for size in (LIMITS[name][0], LIMITS[name][0] + 1):
                subprocess.run([sys.executable, __file__, name, str(size)], check=False)
