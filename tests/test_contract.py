"""What every method promises. A method joins by being registered."""

import datetime as dt
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import wave

import bayesmooth as bsm
from bayesmooth.bases import BASES
from bayesmooth.fitting import METHODS
from bayesmooth.inputs.options import option_names

VARIANTS = {name: (name, {}) for name in METHODS}
VARIANTS |= {f"knots-{rule}": ("spline", {"knots": rule}) for rule in ("all", "curvature")}
VARIANTS |= {
    "local-linear": ("kernel", {"kernel": "gaussian", "degree": 1}),
    "robust-loess": ("loess", {"robust": True}),
}
AT = np.linspace(0.1, 0.9, 9)
NUMBERS = ["estimate", "se", "lower", "upper"]


class Method:
    def __init__(self, name, options):
        self.name, self.options = name, options
        self.penalised = name in BASES
        self.periodic = self.penalised and "period" in option_names(BASES[name])

    def __call__(self, x, y, span=1.0, **more):
        """``span`` is the length of the data, which a periodic basis takes as its period."""
        period = {"period": span} if self.periodic else {}
        return bsm.smooth(x, y, self.name, **self.options, **period, **more)


@pytest.fixture(params=VARIANTS, scope="module")
def method(request):
    return Method(*VARIANTS[request.param])


def same_band(a, b, at_a=AT, at_b=AT, kind="pointwise", tolerance=1e-6):
    first, second = a.band(at_a, kind=kind)[NUMBERS], b.band(at_b, kind=kind)[NUMBERS]
    assert_allclose(first, second, atol=tolerance)


def test_recovers_a_curve(method):
    fit = method(*wave(400))
    assert np.abs(fit.predict(AT) - np.sin(2 * np.pi * AT)).max() < 0.25
    assert fit.sigma == pytest.approx(0.3, rel=0.15)


@given(seed=st.integers(0, 10**6), n=st.integers(20, 90))
def test_row_order_does_not_matter(method, seed, n):
    x, y = wave(n, seed)
    x = x.round(2)
    order = np.random.default_rng(seed).permutation(n)
    plain, shuffled = method(x, y), method(x[order], y[order])
    assert_allclose(shuffled.fitted, plain.fitted[order], atol=1e-6)
    same_band(plain, shuffled, tolerance=1e-5)


def test_simultaneous_band_is_the_same_in_any_row_order(method):
    x, y = wave()
    same_band(method(x, y), method(x[::-1], y[::-1]), kind="simultaneous")


def test_series_keep_their_order_and_must_agree(method):
    x, y = wave()
    index = np.random.default_rng(1).permutation(len(x)) * 3
    fit = method(pd.Series(x, index), pd.Series(y, index))
    assert_array_equal(fit.fitted, method(x, y).fitted)
    with pytest.raises(bsm.InputError, match="different indexes"):
        method(pd.Series(x, index), pd.Series(y))


@pytest.mark.parametrize(
    ("stretch", "shift", "gain", "level"),
    [(1e-6, 0, 1, 0), (1e6, 0, 1e-6, 0), (3e7, 1.7e9, 1e6, 0), (1, 0, 1, 1e8)],
)
def test_units_do_not_matter(method, stretch, shift, gain, level):
    x, y = wave()
    plain, moved = method(x, y), method(x * stretch + shift, y * gain + level, span=stretch)
    assert moved.edf == pytest.approx(plain.edf, rel=1e-4)
    band = moved.band(AT * stretch + shift)
    assert_allclose((band.estimate - level) / gain, plain.predict(AT), atol=1e-5)
    assert_allclose(band.se / gain, plain.band(AT).se, rtol=1e-4)


WEEKS = pd.date_range("2021-01-03", periods=60, freq="7D")
SPELLINGS = {
    "ns": WEEKS.as_unit("ns"),
    "s": WEEKS.to_numpy().astype("datetime64[s]"),
    "days": WEEKS.to_numpy().astype("datetime64[D]"),
    "zoned": pd.Series(WEEKS.tz_localize("Europe/Berlin")),
    "date": list(WEEKS.date),
    "polars": pl.Series(list(WEEKS.date)),
    "polars zoned": pl.Series(WEEKS.to_numpy()).dt.replace_time_zone("Asia/Tokyo"),
    "arrow": pa.array(list(WEEKS.date)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates_are_days(method, spelling):
    y = np.sin(np.arange(60) / 9.5) + np.random.default_rng(2).normal(0, 0.2, 60)
    days = method(7.0 * np.arange(60), y, span=420)
    fit = method(SPELLINGS[spelling], y, span=dt.timedelta(weeks=60))
    assert_allclose(fit.fitted, days.fitted, atol=1e-9)
    assert_allclose(fit.predict(WEEKS.as_unit("ms")), days.fitted, atol=1e-9)
    assert_allclose(fit.predict("2021-01-10", derivative=1), days.predict(7, derivative=1))
    grid = fit.band().x
    assert (grid.iloc[0].date(), grid.iloc[-1].date()) == (WEEKS[0].date(), WEEKS[-1].date())


@pytest.mark.parametrize("dtype", ["int16", "int32", "float32", "Int64", "Float32", "object"])
def test_dtypes_agree(method, dtype):
    x, y = (np.round(v * 3000) for v in wave())
    fit = method(pd.Series(x).astype(dtype), pd.Series(y).astype(dtype), span=3000)
    assert_array_equal(fit.fitted, method(x, y, span=3000).fitted)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda v: v,
        lambda v: np.ma.masked_array(np.nan_to_num(v, nan=99.0), np.isnan(v)),
        lambda v: pd.array(v, dtype="Float64"),
        lambda v: [pd.NA if np.isnan(a) else a for a in v],
        lambda v: pl.Series(v, nan_to_null=True),
    ],
)
def test_missing_rows_are_left_out(method, wrap):
    x, y = wave()
    y[[3, 8, 20, 50, np.argmax(x)]], x[[5, 9]] = np.nan, np.nan
    complete = ~np.isnan(x + y)
    fit, clean = method(wrap(x), wrap(y)), method(x[complete], y[complete])
    assert (fit.n, fit.n_dropped) == (113, 7)
    assert_allclose(fit.fitted, clean.predict(x), atol=1e-10)
    assert_array_equal(np.isnan(fit.fitted), np.isnan(x))
    assert_array_equal(np.isnan(fit.residuals), ~complete)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([], [], "at least 3"),
        ([1], [1], "at least 3"),
        ([1, 2], [1, 2], "at least 3"),
        ([1, 2, 3, 4], [np.nan] * 4, "at least 3"),
        ([2] * 9, range(9), "at least 2 distinct"),
        ([1, 2, np.inf, 4], range(4), "x is infinite at position 2"),
        (range(4), [1, 2, 3, -np.inf], "y is infinite at position 3"),
        (range(4), range(5), "same length"),
        (["1", "2", "b", "4"], range(4), "position 2 has 'b'"),
        (np.ones((4, 5)), range(4), "5 columns"),
    ],
)
def test_bad_data_is_named(method, x, y, message):
    with pytest.raises(bsm.InputError, match=message):
        method(x, y)


def test_weights_are_relative_and_zero_is_absent(method):
    x, y = wave()
    plain = method(x, y)
    for kind in ("pointwise", "prediction"):
        same_band(plain, method(x, y, weights=np.full(len(x), 100)), kind=kind)
    wild = method([*x, 0.5, 7.0], [*y, 1e9, -1e9], weights=[1] * len(x) + [0, 0])
    same_band(plain, wild)
    assert (wild.n, wild.sigma) == (plain.n, pytest.approx(plain.sigma))
    with pytest.raises(bsm.InputError, match="all zero"):
        method(x, y, weights=np.zeros(len(x)))
    with pytest.raises(bsm.InputError, match="negative"):
        method(x, y, weights=[-1] + [1] * (len(x) - 1))


@pytest.mark.parametrize("level", [0.0, 7.5])
def test_constant_y(method, level):
    band = method(wave()[0], np.full(120, level)).band(kind="simultaneous")
    assert_allclose(band[["estimate", "lower", "upper"]], level, atol=1e-9)


def test_noise_free_curves(method):
    x = np.linspace(0, 1, 200)
    truths = [np.sin(2 * np.pi * x)] + ([] if method.periodic else [3 - 2 * x])
    for y in truths:
        fit = method(x, y)
        assert np.abs(fit.residuals).max() < (0.03 if method.name == "kernel" else 2e-3)
        assert np.isfinite(fit.band()[NUMBERS]).all(axis=None)


@pytest.mark.parametrize("doses", [[0, 1, 2], [0, 1, 2, 4, 8]])
def test_few_distinct_x(method, doses):
    x = np.repeat(doses, 10)
    y = np.sin(x) * 3 + np.random.default_rng(3).normal(0, 0.3, len(x))
    fit = method(x, y, span=doses[-1] + 1)
    assert_allclose(fit.predict(doses), y.reshape(-1, 10).mean(axis=1), atol=0.15)
    assert np.isfinite(fit.band()[NUMBERS]).all(axis=None)


def test_a_gap_is_bridged(method):
    x, y = wave(100)
    x[50:] += 9
    band = method(x, y, span=10.2).band()
    assert np.isfinite(band[NUMBERS]).all(axis=None)
    assert band.se[band.x.between(1, 9)].max() == band.se.max()


def test_one_point_equals_a_batch(method):
    fit, at = method(*wave()), [-0.3, 0.0, 0.41, 1.0, 1.6]
    alone = pd.concat([fit.band([a]) for a in at])
    assert_allclose(alone[NUMBERS], fit.band(at)[NUMBERS], rtol=1e-9)
    assert fit.band([0.5, 1.6]).extrapolated.tolist() == [False, not method.periodic]
    assert np.isnan(fit.predict([0.5, np.nan])).tolist() == [False, True]
    assert len(fit.band([], kind="simultaneous")) == 0


@pytest.mark.parametrize("sigma", [0.1, 10])
@pytest.mark.long
def test_prediction_band_holds_fresh_points(method, sigma):
    band = method(*wave(1500, 4, sigma)).band(wave(3000, 5)[0], 0.8, "prediction")
    fresh = wave(3000, 5, sigma)[1]
    assert np.mean((band.lower < fresh) & (fresh < band.upper)) == pytest.approx(0.8, abs=0.035)


def test_tracks_the_mean_of_skewed_noise(method):
    method = Method(method.name, {})  # the promise is about each method's defaults
    x = np.repeat(np.arange(20) / 20, 200)
    fit = method(x, np.random.default_rng(6).lognormal(0, 1, len(x)))
    assert fit.fitted.mean() == pytest.approx(np.exp(0.5), abs=0.1)


def test_bands_nest_and_draws_agree(method):
    fit, at = method(*wave()), np.linspace(-0.1, 1.1, 25)
    inner = fit.band(at)
    for kind in ("simultaneous", "prediction"):
        outer = fit.band(at, kind=kind)
        assert ((outer.lower < inner.lower) & (inner.upper < outer.upper)).all()
        assert outer.attrs["kind"] == kind
    draws, joint = fit.draws(8000, at, seed=1), fit.band(at, kind="simultaneous")
    errors = draws - inner.estimate.to_numpy()
    assert_allclose(np.sqrt(np.mean(errors**2, axis=0)), inner.se, rtol=0.06)
    beyond = np.mean([draws < inner.lower.to_numpy(), draws > inner.upper.to_numpy()], axis=1)
    assert_allclose(beyond, 0.025, atol=0.007)  # four standard errors
    inside = (draws > joint.lower.to_numpy()) & (draws < joint.upper.to_numpy())
    assert inside.all(axis=1).mean() == pytest.approx(0.95, abs=0.012)
    assert_array_equal(fit.draws(3, at, seed=5), fit.draws(3, at, seed=5))


def test_derivatives_are_slopes(method):
    fit, at, step = method(*wave()), np.array([-0.2, 0.2137, 0.5521, 0.8093, 1.3]), 1e-6
    for order in (1, 2) if method.penalised else (1,):
        above, below = (fit.predict(at + s, derivative=order - 1) for s in (step, -step))
        slope = (above - below) / (2 * step)
        assert_allclose(fit.predict(at, derivative=order), slope, rtol=1e-4, atol=1e-4)


def test_smoothing_rebuilds_the_curve(method):
    x, y = wave()
    fit = method(x, y)
    assert_allclose(bsm.smooth(x, y, method.name, **fit.smoothing).fitted, fit.fitted, atol=1e-7)


def test_is_a_linear_smoother(method):
    x, y = wave(60)
    fit = method(x, y, weights=1 + x)
    linear, matrix = fit.linear, fit.linear.matrix()
    assert_allclose(matrix @ y, fit.fitted, atol=1e-7)
    assert_allclose(linear.weights(AT) @ y, fit.predict(AT), atol=1e-7)
    assert_allclose(linear.leverage, matrix.diagonal(), atol=1e-8)
    assert_allclose(linear.variance_reduction(AT), (linear.weights(AT) ** 2).sum(axis=1), rtol=1e-6)
    assert linear.df_trace == pytest.approx(fit.edf)
    assert linear.df_residual == pytest.approx(np.sum((np.eye(60) - matrix) ** 2))
    assert_allclose(linear.spectrum().values[:4], np.linalg.svd(matrix)[1][:4], rtol=1e-6)


def test_questions_have_the_right_answers(method):
    fit = method(*wave(600, sigma=0.1))
    area, peak = fit.area(0.1, 0.4), fit.derive(np.max)
    assert area.lower < area.estimate < area.upper
    assert area.estimate == pytest.approx(np.cos(0.2 * np.pi) / np.pi, abs=0.01)
    assert peak.estimate == pytest.approx(1, abs=0.12)
    inverse = fit.invert(0.5)
    assert inverse.p_several > 0.95
    assert fit.predict(inverse.estimate) == pytest.approx(0.5, abs=0.02)
    assert fit.invert(9).p_none == 1
    assert max(fit.test().p_value, fit.test("linear").p_value) < 0.001
    features = fit.features()
    for feature, place in (("peak", 0.25), ("trough", 0.75)):
        assert any(
            features.eval(f"feature == {feature!r} and lower - 0.02 < {place} < upper + 0.02")
        )
    assert fit.check().ok.all()


def test_the_fit_is_its_own(method):
    x, y = wave()
    fit, expected = method(x, y), method(x.copy(), y.copy()).residuals
    x[:], y[:] = 0, 0
    assert_array_equal(fit.residuals, expected)
    with pytest.raises(ValueError, match="read-only"):
        fit.fitted[0] = 1
    with pytest.raises(AttributeError):
        fit.edf = 3


def test_summary_and_plot_show_the_fit(method):
    fit = method(*wave())
    assert f"{fit.edf:.4g}" in str(fit.summary())
    assert f"{fit.sigma:.4g}" in fit._repr_html_()
    assert_allclose(fit.plot().lines[0].get_ydata(), fit.band().estimate)


FLIPPED = """
import pickle, sys, numpy as np
svd, eigh = np.linalg.svd, np.linalg.eigh
np.linalg.svd = lambda *a, **k: (lambda u, s, v: (-u, s, -v))(*svd(*a, **k))
np.linalg.eigh = lambda *a, **k: (lambda w, v: (w, -v))(*eigh(*a, **k))
fits = pickle.load(sys.stdin.buffer)
pickle.dump([fit.band(kind="simultaneous") for fit in fits], sys.stdout.buffer)
"""


def test_pickles_into_a_process_whose_eigenvectors_flip():
    fits = [Method(*variant)(*wave()) for variant in VARIANTS.values()]
    run = subprocess.run(
        [sys.executable, "-c", FLIPPED], input=pickle.dumps(fits), capture_output=True, check=True
    )
    for fit, band in zip(fits, pickle.loads(run.stdout), strict=True):
        pd.testing.assert_frame_equal(band, fit.band(kind="simultaneous"), rtol=1e-10)
