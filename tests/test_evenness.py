"""Every kind of fit against every member: each pair works, or refuses with a reason."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracle import wave

import bayesmooth as bsm
from bayesmooth.fitting import METHODS
from bayesmooth.reporting.views import VIEWS

X, Y = wave(72)
DATA = pd.DataFrame({"x": X, "y": Y, "g": np.arange(72) % 6, "arm": np.resize(["a", "b"], 72)})
PERIOD = {"cyclic": {"period": 1}, "fourier": {"period": 1}}
FITS = {m: lambda m=m: bsm.smooth(X, Y, m, **PERIOD.get(m, {})) for m in METHODS} | {
    "exact": lambda: bsm.smooth(X, Y, knots="all"),
    "unpenalised": lambda: bsm.smooth(X, Y, lam=0),
    "line": lambda: bsm.fit("y ~ x", DATA),
    "nested": lambda: bsm.fit("y ~ s(x, k=8) + s(x, group=g, k=4)", DATA, correlation="ar1"),
    "robust": lambda: bsm.smooth(X, Y, k=10, family="t", noise="varying", adaptive=True),
    "dask": lambda: bsm.fit("y ~ s(x)", dd.from_pandas(DATA, 2)),
}
BASELINES = {"kernel", "loess", "wavelet", "react"}
NO_CURVE, NO_ROWS = {"line"}, {"dask"}
# Each member, with the fits that must refuse it.
MEMBERS = {
    "terms": (lambda f: f.terms.edf.to_numpy(float), BASELINES),
    "coefficients": (lambda f: f.coefficients.se, BASELINES),
    "variance_components": (lambda f: f.variance_components.upper, BASELINES),
    "optimizer": (lambda f: f.optimizer.scores, BASELINES),
    "noise": (lambda f: f.noise().upper, BASELINES),
    "basis": (lambda f: f.basis([0.5]), BASELINES | NO_CURVE),
    "mixed_model": (lambda f: f.mixed_model().beta, BASELINES | NO_ROWS),
    "transform": (lambda f: f.transform().shrunk, set(FITS) - {"wavelet", "react"}),
    "idata": (lambda f: f.idata, set(FITS)),
    "profile": (lambda f: f.profile().edf, NO_CURVE),
    "test": (lambda f: [f.test().p_value, f.test("linear").p_value], NO_CURVE),
    "contrast": (lambda f: f.contrast({"x": 0.2}, {"x": 0.7}).se, set()),
    "third derivative": (lambda f: f.band([0.4], derivative=3).se, set()),
    "features": (lambda f: f.features().x, set()),
    "area": (lambda f: f.area(0.2, 0.6), set()),
    "invert": (lambda f: f.invert(0.1).p_none, set()),
    "linear": (lambda f: [f.linear.df_fit, *f.linear.spectrum().values], NO_ROWS),
    "implied_penalty": (lambda f: f.linear.implied_penalty(), NO_ROWS),
    "check": (lambda f: f.check().ok, set()),
}


@pytest.fixture(params=FITS, scope="module")
def named(request):
    return request.param, FITS[request.param]()


@pytest.mark.parametrize("member", MEMBERS)
def test_member(named, member):
    (name, fit), (use, refusing) = named, MEMBERS[member]
    if name in refusing:
        with pytest.raises(bsm.InputError):
            use(fit)
    else:
        assert np.isfinite(np.asarray(use(fit), dtype=float)).all()


@pytest.mark.parametrize("kind", sorted(set(VIEWS) - {"prior"}))
def test_plot(named, kind):
    try:
        axes = np.ravel(named[1].plot(kind, Figure()))
    except bsm.InputError:
        assert kind != "fit"
    else:
        assert all(ax.has_data() for ax in axes)


@given(
    seed=st.integers(0, 10**6),
    stretch=st.floats(-8, 8),
    gain=st.floats(-8, 8),
    level=st.floats(0.05, 0.999),
)
@pytest.mark.parametrize("formula", ["y ~ s(x)", "y ~ s(x, by=arm, k=8)", "y ~ s(x, k=8) + re(g)"])
@pytest.mark.long
def test_units_do_not_matter_and_bands_nest(formula, seed, stretch, gain, level):
    data = DATA.assign(y=Y + np.random.default_rng(seed).normal(0, 0.2, 72) + DATA.g / 5)
    moved = data.assign(x=(data.x - 3) * 10**stretch, y=data.y * 10**gain)
    fit, at = bsm.fit(formula, moved), moved[:8]
    assert_allclose(fit.fitted / 10**gain, bsm.fit(formula, data).fitted, atol=1e-4)
    inner = fit.band(at, level)
    for kind in ("simultaneous", "prediction"):
        outer = fit.band(at, level, kind)
        assert ((outer.lower <= inner.lower) & (inner.upper <= outer.upper)).all()


CAPPED = """
import resource, numpy as np, bayesmooth as bsm
x = np.random.default_rng(0).random(200_000)
data = {"x": x, "y": x + x[::-1], "a": np.arange(200_000) % 7001, "b": np.arange(200_000) % 6007}
fit, loess = bsm.smooth(x, data["y"]), bsm.smooth(x, data["y"], "loess", span=0.3)
serial = bsm.smooth(x[:9000], data["y"][:9000], k=10, correlation="ar1")
with open("/proc/self/statm") as file:
    cap = int(file.read().split()[0]) * resource.getpagesize() + 500 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
assert len(loess.band(x[:30_000])) == 30_000
for call in [
    lambda: bsm.smooth(x, x, k=10**6),
    lambda: bsm.smooth(x, x, knots=x),
    lambda: bsm.smooth(x, x, "polynomial", degree=10**6),
    lambda: bsm.smooth(x, x, knots="all", order=3),
    lambda: bsm.fit("y ~ C(a)", data),
    lambda: bsm.fit("y ~ s(x, by=C(a))", data),
    lambda: bsm.fit("y ~ s(x, group=a, k=1900)", data),
    lambda: bsm.fit("y ~ s(x, k=1900) + s(x, group=a, k=90)", data),
    lambda: bsm.fit("y ~ re(a) + re(b)", data),
    lambda: bsm.fit("y ~ s(x, knots=np.linspace(0, 1, 10**10))", data),
    lambda: fit.linear.matrix(),
    lambda: serial.mixed_model(),
    lambda: fit.linear.weights(x),
    lambda: fit.draws(10**9),
    lambda: loess.draws(5, x),
]:
    try:
        call()
    except bsm.InputError:
        print("refused")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it caps memory as Linux does")
def test_limits_refuse_before_allocating():
    assert (
        subprocess.check_output([sys.executable, "-c", CAPPED], text=True).split()
        == ["refused"] * 15
    )
