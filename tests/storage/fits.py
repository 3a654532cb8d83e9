"""Fits that between them hold every kind of record.

Run as a script, this writes the fixtures of the present format version. Those of a released
version never change: every later release must open them.
"""

import datetime as dt
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd

import bayesmooth as bsm
from bayesmooth.storage.saving import VERSION

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": np.linspace(0.1, 1, 48), "z": RNG.random(48), "g": np.arange(48) % 6})
DATA["y"] = np.sin(6 * DATA.x) + DATA.g / 5 + RNG.normal(0, 0.2, 48)
DATA["day"] = pd.date_range("2021-03-01", periods=48, freq="7h", tz="Europe/Berlin")
DATA["wait"], DATA["arm"] = DATA.day - DATA.day[0], pd.cut(DATA.z, 2)
DATA["count"], DATA["site"] = pd.array([None, *range(47)], dtype="Int64"), list("ab") * 24
FORMULAS = {
    "formula": ("y ~ s(np.log(x), by=site, k=6) + C(arm) * center(z) + count", {}),
    "levels": ("y ~ s(x, by=C(g), k=34, lam=0.01)", {}),
    "dates": ("y ~ s(day, k=8) + s(wait, basis='cyclic', period=timedelta(days=2), k=5)", {}),
    "groups": ("y ~ s(x, k=6) + s(x, group=site/g, k=4) + re(arm)", {}),
    "surfaces": ("y ~ s(x, z, k=8) + ti(x, g, k=4)", {}),
    "chart": ("y ~ s(x, k=6, shape='concave')", {"family": "shash"}),
    "quantile": ("y ~ s(x, k=6)", {"quantile": 0.7}),
    "robust": ("y ~ s(x, k=10, adaptive=True)", {"family": "t", "noise": "varying"}),
    "correlated": ("y ~ s(day, k=8)", {"correlation": "ar1", "sigma": 0.4}),
    "nugget": ("y ~ x", {"correlation": "ar1+nugget"}),
}
OPTIONS = {
    "exact": {"knots": "all"},
    "pspline": {"method": "pspline", "k": 8},
    "truncated": {"method": "truncated", "k": 6, "knots": "curvature"},
    "fourier": {"method": "fourier", "period": 1, "k": 5},
    "polynomial": {"method": "polynomial", "degree": 4},
    "gp": {"method": "gp", "k": 8},
    "kernel": {"method": "kernel", "adaptive": True},
    "loess": {"method": "loess", "robust": True},
    "wavelet": {"method": "wavelet", "spin": 2},
    "react": {"method": "react"},
}
NAMES = [*FORMULAS, *OPTIONS, "summed", "summed_groups", "counts", "sampled", "sampled_groups"]


def make(name):
    if name in FORMULAS:
        return bsm.fit(FORMULAS[name][0], DATA, **FORMULAS[name][1])
    if name in OPTIONS:
        return bsm.smooth(DATA.x, DATA.y, **OPTIONS[name])
    if name == "summed":
        return bsm.fit("y ~ s(x, k=6)", dd.from_pandas(DATA[["x", "y"]], 2))
    if name == "summed_groups":
        return bsm.fit(
            "y ~ s(x, k=6) + re(site/g)", dd.from_pandas(DATA[["x", "y", "site", "g"]], 2)
        )
    if name == "counts":
        data = DATA.assign(count=(2 * np.exp(DATA.y)).round(), days=1 + DATA.x)
        return bsm.fit("count ~ s(x, k=6) + re(g)", data, family="negbin", exposure="days")
    if name == "sampled_groups":
        return bsm.fit("y ~ s(x, k=6) + re(g)", DATA).sample(30, 1, 0, tune=30)
    return bsm.smooth(DATA.day.dt.date + dt.timedelta(1), DATA.y, k=6).sample(50, 1, 0, tune=50)


def numbers(fit):
    return fit.band(kind="simultaneous")[["estimate", "se", "upper"]].to_numpy()[::20]


def essentials(fit):
    """What a saved fit must keep in every later release, whatever becomes of the default band."""
    at = (
        DATA[1::5].assign(day=DATA.day.dt.date[1::5] + dt.timedelta(1))
        if "Sampler" in fit.summary()
        else DATA[1::5]
    )
    band, draws = fit.band(at, conditional=True), fit.draws(2, at, seed=0, conditional=True)
    return np.concatenate([[fit.n, fit.edf, fit.sigma], band.estimate, band.upper, *draws])


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"version{VERSION}")
    folder.mkdir(exist_ok=True)
    fits = {name: make(name) for name in NAMES}
    for name, fit in fits.items():
        fit.save(folder / f"{name}.bsm")
    np.savez(folder / "bands.npz", **{name: numbers(fit) for name, fit in fits.items()})
