"""Time every method and every member of Fit on awkward inputs, and print whatever is slow.

    python benchmarks/sweep.py [N ...]

x is skewed, heavily tied and held as dates; there are weights, and factors held as text.
"""

import sys
import tempfile
import time
import tracemalloc

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import bayesmooth as bsm

SCRATCH = f"{tempfile.gettempdir()}/sweep"
MEMBERS = {
    "band": lambda f: f.band(),
    "simultaneous": lambda f: f.band(kind="simultaneous"),
    "fitted": lambda f: f.residuals,
    "summary": lambda f: f.summary(),
    "features": lambda f: f.features(),
    "leverage": lambda f: f.linear.leverage,
    "profile": lambda f: f.profile(),
    "plot": lambda f: f.plot(ax=Figure()),
    "save": lambda f: f.save(SCRATCH),
}
METHODS = [
    "spline",
    "pspline",
    "truncated",
    "polynomial",
    "gp",
    "kernel",
    "loess",
    "wavelet",
    "react",
]
OPTIONS = [{"method": method} for method in METHODS]
OPTIONS += [{"method": method, "period": 900} for method in ("cyclic", "fourier")]
OPTIONS += [{"knots": "all"}, {"select": "gcv"}, {"select": "cv"}, {"adaptive": True}]
OPTIONS += [{"family": "t"}, {"noise": "varying"}, {"correlation": "ar1"}, {"method": "auto"}]
FORMULAS = [
    "s(day, by=arm) + s(z) + site",
    "s(day) + s(day, group=subject)",
    "s(day) + re(subject) + re(site)",
]


def table(n):
    rng = np.random.default_rng(3)
    u, subject = rng.beta(1, 3, n), rng.integers(0, max(n // 50, 8), n)
    data = pd.DataFrame({"z": rng.lognormal(0, 1, n), "w": rng.uniform(0.5, 2, n)})
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta((900 * u).round(), "D")
    data["exact"] = 900 * u
    data["arm"], data["site"] = rng.choice(["a", "b", "c"], n), rng.choice(list("pqrstuvw"), n)
    data["subject"] = pd.Series(subject).astype(str)
    data["y"] = np.sin(7 * u) + rng.normal(0, 0.3, n) + 0.2 * np.sin(subject)
    return data


def measure(name, fit, n):
    cells, result = [], None
    for member, work in {"fit": lambda _: fit(), **MEMBERS}.items():
        start = time.perf_counter()
        outcome = work(result)
        result = outcome if member == "fit" else result
        if (took := time.perf_counter() - start) > max(0.1, n / 1e6) or member == "fit":
            cells.append(f"{member} {took:.3g} s")
    memory = (
        f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB" if tracemalloc.is_tracing() else ""
    )
    tracemalloc.reset_peak()
    print(f"| {n:,} | {name} | {', '.join(cells)} | {memory} |", flush=True)


if __name__ == "__main__":
    print("| Rows | Model | Times | Peak memory |\n|---|---|---|---|")
    for n in [int(float(size)) for size in sys.argv[1:]] or (100, 10**4, 10**6):
        data = table(n)
        if n >= 10**6:
            tracemalloc.start()
        for options in OPTIONS:
            x = data["exact" if "correlation" in options else "day"]
            measure(options, lambda x=x, o=options, d=data: bsm.smooth(x, d.y, weights=d.w, **o), n)
        for terms in FORMULAS:
            measure(terms, lambda t=terms, d=data: bsm.fit(f"y ~ {t}", d, weights="w"), n)
