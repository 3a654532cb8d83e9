"""Run every method on three data sets, and see which predicts best."""

import bayesmooth as bsm

DATA = {"faithful": ("eruptions", "waiting"), "exa": ("x", "y"), "exb": ("x", "y")}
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

for name, (x, y) in DATA.items():
    data = bsm.datasets.load(name)
    fits = {method: bsm.smooth(data[x], data[y], method) for method in METHODS}
    # These curves are not periodic; a long period leaves their ends free.
    period = 2 * (data[x].max() - data[x].min())
    fits |= {m: bsm.smooth(data[x], data[y], m, period=period) for m in ("cyclic", "fourier")}
    fits["robust loess"] = bsm.smooth(data[x], data[y], "loess", robust=True)
    print(name, bsm.compare(fits).sort_values("loo_rmse").round(3).to_string(), sep="\n")
    bsm.plot(fits)[0].figure.savefig(f"{name}.png", dpi=110)
