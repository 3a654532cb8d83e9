"""How well ``sample()`` mixes by default, on each bundled data set, family and noise option.

python benchmarks/mixing.py [WORD ...]
"""

import sys
import time
import warnings

from families import draw

import bayesmooth as bsm

BUNDLED = [
    ("faithful", "waiting ~ s(eruptions)", {}),
    ("mcycle", "accel ~ s(times)", {}),
    ("exa", "y ~ s(x)", {}),
    ("exb", "y ~ s(x)", {"family": "t"}),
    ("exb", "y ~ s(x)", {"family": "laplace"}),
    ("chickweight", "weight ~ s(time, by=diet) + s(time, group=chick, k=5)", {}),
    ("sleepstudy", "reaction ~ s(days) + s(days, group=subject)", {}),
    ("sleepstudy", "reaction ~ days + re(subject, slope=days)", {"family": "t"}),
    ("pixel", "pixel ~ s(day) + re(dog/side)", {}),
    ("nottem", "temp ~ s(year) + s(month, basis='cyclic', period=12)", {}),
    ("lakehuron", "level ~ s(year)", {}),
    ("co2", "co2 ~ s(year, k=10) + s(month, basis='cyclic', period=12)", {}),
    ("theoph", "conc ~ s(time) + re(subject)", {}),
    ("dnase", "density ~ s(np.log(conc), shape='increasing') + re(run)", {}),
    ("gagurine", "gag ~ s(age)", {"family": "shash"}),
    ("gagurine", "gag ~ s(age)", {"quantile": 0.9}),
    ("ldeaths", "deaths ~ year + s(month, basis='cyclic', period=12)", {"family": "negbin"}),
    ("topo", "z ~ s(x, y)", {}),
    ("faithful", "waiting ~ s(eruptions, basis='gp')", {}),
]
FAMILIES = [
    (f, "y ~ s(x)", {"family": f}) for f in ("binomial", "poisson", "gamma", "beta", "tweedie")
]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Data | Model | Step | Seconds | Divergences | R-hat | ESS |\n" + "|---" * 7 + "|")
    for name, formula, options in BUNDLED + FAMILIES:
        if sys.argv[1:] and name not in sys.argv:
            continue
        bundled = name in bsm.datasets.DESCRIPTIONS
        data = (
            bsm.datasets.load(name)
            if bundled
            else dict(zip("xy", draw(name, 200, 0.5, 0), strict=False))
        )
        fit, start = bsm.fit(formula, data, **options), time.perf_counter()
        drawn = fit.sample(seed=1).core.smoother.sampled
        found, step = drawn.diagnostics, "NUTS" if "energy" in drawn.statistics else "independence"
        noise = {k: v for k, v in fit.smoothing.items() if k in ("family", "noise", "correlation")}
        cells = (
            f"{time.perf_counter() - start:.0f} | {found['divergences']:.0f} | {found['r_hat']:.3f}"
        )
        model = f"{name} | {formula} {noise or ''} | {step}"
        print(f"| {model} | {cells} | {found['ess']:,.0f} |", flush=True)
