"""A wide set of models, whose estimates are pinned so that a change of engine cannot move them.

Run as a script, this writes the estimates afresh. Do that only for a model that is meant to
change, by naming it, and say why in the commit.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import bayesmooth as bsm

PINS = Path(__file__).with_name("estimates.json")


def table(n=180):
    rng = np.random.default_rng(0)
    x, z, subject = np.sort(rng.random(n)), rng.random(n), rng.permutation(np.arange(n) % 12)
    data = pd.DataFrame({"x": x, "z": z, "subject": subject, "clinic": subject // 3})
    data["arm"], data["item"] = np.where(subject % 2, "a", "b"), rng.integers(5, size=n)
    data["w"], data["sd"] = rng.integers(1, 5, n), 0.1 + 0.3 * x
    data["day"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.round(x * 900), "D")
    curve, noise = np.sin(2 * np.pi * x), rng.normal(size=n)
    own = rng.normal(0, 0.4, (3, 12))[:, subject]
    return data.assign(
        y=curve + 0.25 * noise,
        straight=2 * x + 0.25 * noise,
        peaked=np.exp(-((20 * (x - 0.5)) ** 2)) + 0.08 * noise,
        fine=np.sin(60 * np.pi * x) + 0.1 * noise,
        wild=curve + 0.15 * rng.standard_t(2.5, n),
        funnel=curve + data.sd * noise,
        serial=curve + lfilter([0.2], [1, -0.6], noise),
        additive=curve * (1 + subject % 2) + np.cos(5 * z) + data["item"] / 4 + 0.25 * noise,
        nested=curve
        + own[0]
        + own[1] * x
        + own[2] * np.cos(5 * x)
        + data.clinic / 3
        + 0.15 * noise,
    )


BASES = ["pspline", "truncated", "polynomial", "gp"]
MODELS = [
    *(f"{y} ~ s(x)" for y in ("y", "straight", "peaked", "fine")),
    *(f"y ~ s(x, basis={basis!r})" for basis in BASES),
    *(f"y ~ s(x, basis={basis!r}, period=1)" for basis in ("cyclic", "fourier")),
    *(f"y ~ s(x, knots={rule!r})" for rule in ("uniform", "all", "curvature")),
    *(f"y ~ s(x, {o})" for o in ("order=1", "order=3", "df=6", "lam=0.01", "lam=0", "k=7")),
    *(f"y ~ s(x, select={s!r}{k})" for s in ("gcv", "cv") for k in ("", ", knots='all'")),
    "y ~ s(x, basis='gp', kernel='rbf', lengthscale=0.3)",
    "y ~ s(day)",
    "y ~ s(np.sqrt(x))",
    "peaked ~ s(x, adaptive=True)",
    "additive ~ s(x) + s(z)",
    "additive ~ s(x, by=arm) + s(z) + C(item)",
    "additive ~ s(x, by=C(subject), k=20)",
    "additive ~ s(x) + s(x, by=z) + z",
    "additive ~ s(x, df=5) + s(z, basis='gp')",
    "additive ~ s(x, by=arm, adaptive=True) + s(z) + re(item)",
    "nested ~ x + re(subject, slope=x)",
    "nested ~ s(x) + re(subject) + re(item)",
    "nested ~ s(x) + s(x, group=subject)",
    "nested ~ s(x, by=arm) + s(x, group=subject, correlated=1)",
    "nested ~ s(x) + s(x, group=clinic/subject)",
    "nested ~ s(x, basis='gp') + re(subject)",
    "funnel ~ s(x) | weights=w",
    "funnel ~ s(x) | sigma=sd",
    "funnel ~ s(x) | noise=varying",
    "wild ~ s(x) | family=t",
    "wild ~ s(x) | family=laplace",
    "wild ~ s(x, knots='all') | family=t",
    "wild ~ s(x) | family=t noise=varying",
    "serial ~ s(x) | correlation=ar1",
    "serial ~ s(x) | correlation=ar1 noise=varying",
    "serial ~ s(x, by=arm) | correlation=ar1 weights=w",
    *(
        f"nested ~ s(x) + re(subject) | {o}"
        for o in ("family=t", "noise=varying", "correlation=ar1")
    ),
    *(f"{y} ~ s(x) | method=auto" for y in ("y", "peaked", "funnel", "serial")),
    "additive ~ s(x, by=arm) + s(z) | method=auto",
    "nested ~ s(x) + s(x, group=subject) | method=auto",
]


def fitted(model):
    formula, _, options = model.partition(" | ")
    given = {"method": "spline"} | dict(option.split("=") for option in options.split())
    return bsm.fit(formula, table(), **given)


def estimates(fit):
    """What must not move. The default band is left out, since it depends on the integration."""
    band = fit.band(table()[::20], conditional=True)
    return {"edf": fit.edf, "sigma": fit.sigma, "curve": [*band.estimate], "se": [*band.se]}


if __name__ == "__main__":
    pins = json.loads(PINS.read_text()) if PINS.exists() else {}
    for model in sys.argv[1:] or MODELS:
        pins[model] = {n: np.round(v, 7).tolist() for n, v in estimates(fitted(model)).items()}
    lines = (f"{json.dumps(model)}: {json.dumps(pins[model])}" for model in MODELS)
    PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
