"""Every method, option and member of Fit, on inputs that no race has used.

x is skewed, heavily tied and held as dates; there are weights, and factors held as text.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import bayesmooth as bsm
from bayesmooth.fitting import METHODS
from bayesmooth.reporting.views import VIEWS

SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)
DAYS = pd.to_datetime(["2020-02-01", "2020-09-01"])

# One curve: the method, then its options.
CURVES = [(m, {"period": 900} if m in ("cyclic", "fourier") else {}) for m in METHODS]
CURVES += [("auto", {})]
CURVES += [
    ("spline", {name: value})
    for name, values in {
        "knots": ("uniform", "all", "curvature"),
        "order": (1, 3),
        "select": ("gcv", "cv"),
        "lam": (0, 1e5),
        "df": (8,),
        "adaptive": (True,),
        "family": ("t", "laplace"),
        "noise": ("varying",),
        "correlation": ("ar1", "ar1+nugget"),
        "sigma": (0.3,),
    }.items()
    for value in values
]
CURVES += [
    ("gp", {"kernel": "rbf"}),
    ("kernel", {"kernel": "gaussian", "degree": 1, "select": "gcv"}),
    ("kernel", {"neighbors": 30}),
    ("kernel", {"adaptive": True}),
    ("kernel", {"normalize": False}),
    ("loess", {"robust": True, "span": 0.3}),
    ("wavelet", {"threshold": "sure", "mode": "soft", "spin": False}),
    ("react", {"transform": "dft", "shrinkage": "nested"}),
]
FORMULAS = [
    "y ~ s(day, by=arm) + s(z) + site",
    "y ~ s(day) + re(subject) + re(site)",
    "y ~ s(day) + s(day, group=subject)",
    "y ~ s(day) + s(day, group=clinic/subject)",
]
# A response with its options, for each family; and the terms that each is tried with.
RESPONSES = {
    "y": {},
    "event": {"family": "binomial"},
    "count": {"family": "poisson"},
    "burst": {"family": "negbin"},
    "amount": {"family": "gamma"},
    "share": {"family": "beta"},
    "claim": {"family": "tweedie"},
    "capped": {"censored": "side"},
    "skewed": {"family": "shash"},
    "upper": {"quantile": 0.9},
}
TERMS = [
    "s(day)",
    "s(day, shape='concave') + s(z)",
    "s(day, by=arm) + re(site)",
    "s(day) + s(day, group=subject)",
    "te(day, z)",
    "s(day) + s(u, v)",
]


def table(n, subjects=None):
    """By default a subject has 50 rows."""
    rng = np.random.default_rng(3)
    u, subject = rng.beta(1, 3, n), rng.integers(0, subjects or max(n // 50, 8), n)
    data = pd.DataFrame({"z": rng.lognormal(0, 1, n), "w": rng.uniform(0.5, 2, n)})
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta((900 * u).round(), "D")
    data["instant"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(900 * u, "D")
    data["arm"], data["site"] = rng.choice(["a", "b", "c"], n), rng.choice(list("pqrstuvw"), n)
    data["subject"] = "s" + pd.Series(subject).astype(str)
    data["clinic"] = "c" + pd.Series(subject // 4).astype(str)
    data["truth"] = np.sin(7 * u)
    data["y"] = rng.normal(data["truth"] + 0.2 * np.sin(subject), 0.3 / np.sqrt(data["w"]))
    mean, data["u"], data["v"] = np.exp(data["truth"]), *rng.random((2, n))
    data["event"], data["count"] = rng.binomial(1, mean / (1 + mean)), rng.poisson(mean)
    data["amount"] = data["skewed"] = data["upper"] = rng.gamma(4, mean / 4)
    data["burst"], data["claim"] = rng.poisson(data["amount"]), rng.gamma(data["count"], 1.0)
    data["share"] = rng.beta(8 * mean / (1 + mean), 8 / (1 + mean))
    data["capped"], data["side"] = data["y"].clip(None, 1), 1 * (data["y"] > 1)
    return data


def x_of(options):
    """AR(1) noise needs times with no ties."""
    return "instant" if "correlation" in options else "day"


def with_weights(options, weights):
    return options if "sigma" in options else options | {"weights": weights}


def members(x):
    """Every use of a fit, by the member that it calls. ``x`` is the column along the curve."""

    def at(fit):
        return fit.band()[:50].drop(columns=["estimate", "se", "lower", "upper", "extrapolated"])

    def held(fit):
        return {"at": {"arm": "a"}} if "arm" in fit.formula else {}

    def linear(*names):
        return lambda f: [getattr(f.linear, name) for name in names]

    def plot(kind):
        return lambda f: f.plot(kind, figure := Figure()) is None or figure.draw_without_rendering()

    scalars = ("edf", "sigma", "n", "n_dropped", "method", "formula", "smoothing", "optimizer")
    scalars += ("r2", "aic")
    tables = ("fitted", "residuals", "terms", "coefficients", "variance_components", "idata")
    calls = ("predict", "band", "check", "test", "features", "profile", "basis", "transform")
    calls += ("noise", "mixed_model", "pymc_model", "summary", "concurvity", "zscores")
    uses = {name: lambda f, name=name: getattr(f, name) for name in scalars + tables}
    uses |= {name: lambda f, name=name: getattr(f, name)() for name in calls}
    uses |= {
        "band simultaneous": lambda f: f.band(kind="simultaneous"),
        "band prediction": lambda f: f.band(kind="prediction"),
        "band derivative": lambda f: f.band(derivative=1, wrt=x),
        "band at every row": lambda f: f.band(f.core.data.columns),
        "test linear": lambda f: f.test("linear"),
        "contrast": lambda f: f.contrast({x: DAYS[0]}, {x: DAYS[1]}),
        "test same": lambda f: f.test("same"),
        "peak": lambda f: f.peak(**held(f)),
        "trough": lambda f: f.trough(**held(f)),
        "centiles": lambda f: f.centiles([3, 50, 97]),
        "simulate": lambda f: f.simulate(10),
        "draws": lambda f: f.draws(1000),
        "prior_draws": lambda f: f.prior_draws(30),
        "derive": lambda f: f.derive(np.max),
        "area": lambda f: f.area(*DAYS, **held(f)),
        "invert": lambda f: f.invert(0.5, **held(f)),
        "linear leverage": linear("leverage", "df_trace"),
        "linear df": linear("df_variance", "df_fit", "df_residual"),
        "linear weights": lambda f: f.linear.weights(at(f)[::10]),
        "linear variance_reduction": lambda f: f.linear.variance_reduction(at(f)),
        "linear spectrum": lambda f: f.linear.spectrum(),
        "linear implied_penalty": lambda f: f.linear.implied_penalty(),
        **{f"plot {kind}": plot(kind) for kind in VIEWS},
        "report": lambda f: f.report(FOLDER / "fit.html"),
        "save": lambda f: f.save(FOLDER / "fit.bsm"),
        "save, then load": lambda _: bsm.load(FOLDER / "fit.bsm"),
        "sample": lambda f: f.sample(100, chains=2, tune=100, seed=1).band(),
    }
    listed = {name.replace(",", "").split()[0] for name in uses}
    assert listed == {name for name in vars(bsm.Fit) if not name.startswith("_")}
    return uses
