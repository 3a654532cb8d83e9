"""Time bayesmooth beside whichever peers are installed.

    python benchmarks/speed.py [GROUP ...]

RSCRIPT names an Rscript that has mgcv and jsonlite, and PEER_PYTHON a Python that has the others.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial

import numpy as np
from harness import in_python, in_r, in_turns, limit, race, seconds, timed
from scipy.signal import lfilter
from scipy.special import expit

import bayesmooth as bsm


def curve_data(n, seed=1):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return {"x": x, "y": np.sin(2 * np.pi * x**3) ** 3 + rng.normal(0, 0.3, n)}


def curve():
    for n, fixed, automatic in ((200, 2, None), (10**4, 5, (2, 1)), (10**6, 20, (10, 10))):
        data = curve_data(n)
        peers = {"bam": in_r("bam", data), "bam(discrete)": in_r("discrete", data)}
        if n <= 10**4:
            peers |= {name: in_python(name, data) for name in ("whittaker", "gamfit", "pygam")}
        ours = timed(lambda data=data: bsm.smooth(**data, method="spline", k=40).band())
        race(f"Curve, k = 40, n = {n:,}", ours, peers, fixed)
        ours = timed(lambda data=data: bsm.fit("y ~ s(x, k=40)", data, method="spline").band())
        race("The same, by formula", ours, peers, fixed)
        if automatic:
            ours = timed(lambda data=data: bsm.smooth(**data, method="spline").band())
            race(f"Curve, automatic k, n = {n:,}", ours, peers, automatic[0])
            ours = timed(lambda data=data: bsm.smooth(**data).band())
            race(f"The default, n = {n:,}", ours, peers, automatic[1])
    tracemalloc.start()
    bsm.smooth(**data).band()
    limit("Peak memory a row, n = 1,000,000", tracemalloc.get_traced_memory()[1] / n, 150, " bytes")
    tracemalloc.stop()


def startup():
    def process(code):
        return timed(lambda: subprocess.run([sys.executable, "-c", code], check=True), budget=6)

    ours = process("import bayesmooth as b; b.smooth(range(50), [i % 7 for i in range(50)]).band()")
    base = process("import pandas, scipy.interpolate")
    limit(
        "New process to first band, over `import pandas, scipy.interpolate`", ours / base, 2.5, "×"
    )


def exact():
    data = curve_data(10**5)
    ours = timed(lambda: bsm.smooth(**data, knots="all").band())
    race("A knot at every x, n = 100,000", ours, {"smooth.spline": in_r("smooth.spline", data)}, 2)


def additive():
    rng = np.random.default_rng(1)
    data = dict(zip("abcd", rng.random((4, 10**5)), strict=True))
    a, b, c, _ = data.values()
    data["y"] = np.sin(np.pi * a) + np.exp(2 * b) + np.sin(9 * c**2) + rng.normal(0, 1, 10**5)
    ours = timed(lambda: bsm.fit("y ~ s(a) + s(b) + s(c) + s(d)", data, method="spline", k=20))
    race("Four smooths, k = 20, n = 100,000", ours, {"bam(discrete)": in_r("additive", data)}, 2)


def nested_data(curves):
    rng = np.random.default_rng(curves)
    g = np.repeat(np.arange(curves), rng.integers(15, 26, curves))
    x, own = rng.random(len(g)), rng.normal(0, [[0.5], [0.5], [0.3], [0.15]], (4, curves))[:, g]
    y = np.sin(2 * np.pi * x) + own[0] + own[1] * x + rng.normal(0, 0.2, len(g))
    y += own[2] * np.cos(2 * np.pi * x) + own[3] * np.cos(3 * np.pi * x)
    return {"x": x, "y": y + rng.normal(0, 0.4, curves)[g // 4], "g": g, "outer": g // 4}


def nested():
    for path in ("g", "outer/g"):
        formula, times = f"y ~ s(x, k=20) + s(x, group={path}, k=8)", {}
        for curves, target in ((200, 5), (1000, 20), (10_000, None)):
            data = nested_data(curves)
            times[curves] = timed(partial(bsm.fit, formula, data, method="spline"))
            if target and path == "g":
                peers = {"mssm": in_python("mssm", data)}
                race(f"Nested, {curves:,} curves", times[curves], peers, target)
                if curves == 1000:
                    race("The same, by default", timed(partial(bsm.fit, formula, data)), peers, 20)
        title = f"group={path}: 10,000 curves ({seconds(times[10_000])})"
        limit(f"{title} over 1,000", times[10_000] / times[1000], 15, "×")
        tracemalloc.start()
        bsm.fit(formula, data, method="spline").band()
        limit(
            f"group={path}: peak memory with a band",
            tracemalloc.get_traced_memory()[1] / 1e9,
            1.5,
            " GB",
        )
        tracemalloc.stop()


def posterior():
    import arviz as az
    import pymc as pm

    def usual(data):
        mixed = bsm.smooth(**data, method="spline", k=40).mixed_model()
        design = mixed.Z / np.linalg.norm(mixed.Z, axis=0).max() * np.sqrt(len(mixed.y))
        with pm.Model():
            wiggles = pm.HalfNormal("tau", 10) * pm.Normal("u", shape=design.shape[1])
            mean = mixed.X @ pm.Normal("beta", 0, 10, shape=2) + design @ wiggles
            pm.Normal("y", mean, pm.HalfNormal("sigma", 1), observed=mixed.y)
            return pm.sample(chains=4, cores=2, random_seed=1, progressbar=False)

    def ours(data):
        return bsm.smooth(**data, method="spline", k=40).sample(seed=1).idata

    def run(sampler, n):
        """Seconds in all, and for each effective draw of the worst parameter."""
        start = time.perf_counter()
        idata = sampler(curve_data(n))
        took, ess = time.perf_counter() - start, az.ess(idata)
        return took, took / min(float(ess[name].min()) for name in ess.data_vars)

    small, large = run(ours, 500), run(ours, 10**5)
    race(
        "Full posterior, n = 500, for each effective draw",
        small[1],
        {"non-centred PyMC": run(usual, 500)[1]},
        20,
    )
    limit(
        f"Full posterior: n = 100,000 over n = 500 ({seconds(small[0])})",
        large[0] / small[0],
        2,
        "×",
    )


def baselines():
    data = curve_data(10**4)
    ours = timed(lambda: bsm.smooth(**data, method="loess", span=0.2).band())
    race("Loess with a band, n = 10,000", ours, {"R loess": in_r("loess_band", data)}, 50)
    data = curve_data(10**5)
    peers = {"R loess": in_r("loess", data), "fastloess": in_python("fastloess", data)}
    race(
        "Loess, curve only, n = 100,000",
        timed(lambda: bsm.smooth(**data, method="loess", span=0.2).fitted),
        peers,
        2,
    )
    data = curve_data(1000)
    peers = {"statsmodels": in_python("statsmodels", data)}
    for kernel in ("epanechnikov", "gaussian"):
        ours = timed(
            lambda kernel=kernel: bsm.smooth(**data, method="kernel", kernel=kernel).band()
        )
        race(f"Kernel ({kernel}) by CV, n = 1,000", ours, peers, 100)
    data = curve_data(10**6)
    for method in ("kernel", "loess", "wavelet", "react"):
        tracemalloc.start()
        start = time.perf_counter()
        bsm.smooth(**data, method=method).band()
        title = f"{method} with a band, n = 1,000,000 ({seconds(time.perf_counter() - start)})"
        limit(f"{title}: memory a row", tracemalloc.get_traced_memory()[1] / 1e6, 1000, " bytes")
        tracemalloc.stop()


def noise():
    rng, n = np.random.default_rng(2), 1000
    x = np.arange(n) / n
    truth, plain = np.sin(2 * np.pi * x**3) ** 3, rng.normal(0, 0.3, n)
    for options, errors, job in [
        ({"adaptive": True}, plain, "ad"),
        ({"family": "t"}, 0.3 * rng.standard_t(3, n), "scat"),
        ({"correlation": "ar1"}, lfilter([1], [1, -0.6], plain), "gamm"),
        ({"noise": "varying"}, plain * np.exp(2 * x - 1), "gaulss"),
    ]:
        data = {"x": x, "y": truth + errors}
        peers, stated = {f"mgcv {job}": in_r(job, data)}, options | {"method": "spline", "k": 40}
        ours = timed(lambda data=data, stated=stated: bsm.smooth(**data, **stated).band())
        race(f"{options}, k = 40, n = 1,000", ours, peers, 2)
        if job != "scat":
            race("The same, by default", timed(lambda d=data: bsm.smooth(**d).band()), peers, 10)


def families():
    rng = np.random.default_rng(0)
    for family, n, target in [
        ("poisson", 200, 2),
        ("poisson", 10**4, 4),
        ("negbin", 10**4, 5),
        ("poisson", 10**6, 8),
    ]:
        x = rng.random(n)
        mean = np.exp(1 + np.sin(2 * np.pi * x**3) ** 3)
        data = {
            "x": x,
            "y": rng.poisson(mean * (rng.gamma(3, 1 / 3, n) if family == "negbin" else 1)),
        }
        fit = partial(bsm.smooth, **data, method="spline", k=40, family=family)
        peers = {"bam(discrete)": in_r(f"family {family}", data)}
        if n == 200:
            ours, peers["whittaker"] = in_turns(lambda f=fit: f().band(), "whittaker Poisson", data)
        else:
            ours = timed(lambda fit=fit: fit().band())
        race(f"{family}, k = 40, n = {n:,}", ours, peers, target)
    tracemalloc.start()
    fit().band()
    limit("The same: peak memory a row", tracemalloc.get_traced_memory()[1] / n, 200, " bytes")
    tracemalloc.stop()
    data = dict(zip("abcd", rng.random((4, 10**5)), strict=True))
    a, b, c, _ = data.values()
    data["y"] = rng.binomial(1, expit(np.sin(np.pi * a) + np.exp(b) + np.sin(9 * c**2) - 2))
    fit = partial(bsm.fit, method="spline", family="binomial")
    ours = timed(lambda: fit("y ~ s(a) + s(b) + s(c) + s(d)", data, k=20))
    race("binomial, four smooths, n = 100,000", ours, {"bam(discrete)": in_r("logistic", data)}, 3)
    data = nested_data(200)
    data["y"] = rng.poisson(np.exp(1 + data["y"] / 2))
    ours = timed(lambda: fit("y ~ s(x, k=20) + s(x, group=g, k=8)", data, family="poisson"))
    race("poisson, 200 nested curves", ours, {"mssm": in_python("mssm Poisson", data)}, 10)


def surfaces():
    for term, job, n, target in [
        ("te(x, z, k=12)", "te 12", 1000, 2),
        ("te(x, z, k=12)", "te 12", 10**5, 2),
        ("te(x, z, k=30)", "te 30", 10**5, 5),
        ("s(x, z, k=150)", "tp 150", 10**5, 10),
    ]:
        data = surface_data(n)
        ours = timed(partial(bsm.fit, f"y ~ {term}", data))
        race(f"{term}, n = {n:,}", ours, {"bam(discrete)": in_r(job, data)}, target)
    data = surface_data(10**6)
    tracemalloc.start()
    bsm.fit("y ~ te(x, z)", data).band()
    limit("te, n = 1,000,000: peak memory", tracemalloc.get_traced_memory()[1] / 1e9, 1, " GB")
    tracemalloc.stop()


def surface_data(n):
    rng = np.random.default_rng(3)
    x, z = rng.random((2, n))
    return {"x": x, "z": z, "y": np.sin(7 * x * z) + np.cos(4 * z) + rng.normal(0, 0.3, n)}


def many():
    data = curve_data(100)
    series = data["y"][:, None] * np.linspace(0, 2, 10_000)
    series += np.random.default_rng(0).normal(0, 0.3, series.shape)
    each = {name: in_python(name, data) for name in ("whittaker", "gamfit")} | {
        "bam": in_r("bam", data)
    }
    peers = {f"10,000 × {name}": one and 10_000 * one for name, one in each.items()}
    long = {"x": np.tile(data["x"], 10_000), "y": series.T.ravel(), "g": np.arange(10**6) // 100}
    for method, target in (("spline", 100), ("auto", 20)):
        ours = timed(lambda m=method: bsm.smooth_many(data["x"], series, m).band())
        race(f"10,000 series of 100 points, with bands, {method!r}", ours, peers, target)
        ours = timed(lambda m=method: bsm.smooth_by(long, "x", "y", "g", m).band())
        race("The same, from a long table", ours, peers, target)


def peak_memory():
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def partitions():
    import dask.dataframe as dd
    import pandas as pd
    from distributed import Client, LocalCluster

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "memory_limit": "1GB",
        "dashboard_address": None,
    }
    with tempfile.TemporaryDirectory() as folder:
        for part in range(100):
            pd.DataFrame(curve_data(10**6, part)).to_parquet(
                f"{folder}/{part}.parquet", compression=None, use_dictionary=False
            )
        with LocalCluster(**options, host="127.0.0.1") as cluster, Client(cluster) as client:
            start = time.perf_counter()
            fit = bsm.fit("y ~ s(x)", dd.read_parquet(folder))
            fit.band()
            title = f"{fit.n:,} rows of Parquet ({seconds(time.perf_counter() - start)})"
            limit(f"{title}: peak memory a worker", max(client.run(peak_memory).values()), 1, " GB")


GROUPS = [
    curve,
    startup,
    exact,
    additive,
    nested,
    posterior,
    baselines,
    noise,
    families,
    surfaces,
    many,
    partitions,
]

if __name__ == "__main__":
    print("| Work | bayesmooth | Fastest peer | Ratio | Target |\n|---|---|---|---|---|")
    for group in GROUPS:
        if group.__name__ in sys.argv[1:] or not sys.argv[1:]:
            group()
