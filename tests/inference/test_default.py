"""The default model: each part is taken where the data ask for it, and can be pinned."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import from_r, wave
from scipy.signal import lfilter

import bayesmooth as bsm

X = np.linspace(0, 1, 200)
SHOCKS = np.random.default_rng(0).normal(size=200)
SERIAL = lfilter([0.6], [1, -0.8], SHOCKS)
PARTS = {
    "roughness": (np.exp(-25 * X) + 0.03 * SHOCKS, {"adaptive": False}, "roughest near x = 0"),
    "smoothness": (np.sin(15 * X) + 0.05 * SHOCKS, {"order": 2}, "a smoother curve"),
    "noise": (np.sin(4 * X) + 0.05 * 15**X * SHOCKS, {"noise": "constant"}, "changes in size"),
    "correlation": (X + 0.3 * SERIAL, {"correlation": "none"}, "correlated noise"),
}


def holds(band, truth):
    return np.mean((band.lower <= truth) & (truth <= band.upper))


@pytest.mark.parametrize("part", PARTS)
def test_each_part_is_taken_said_and_pinned(part, tmp_path):
    y, pin, words = PARTS[part]
    fit = bsm.smooth(X, y)
    assert part in fit.smoothing
    assert words in fit.summary()
    assert fit.check().ok.all()
    assert part not in bsm.smooth(X, y, **pin).smoothing
    assert_allclose(bsm.smooth(X, y, **fit.smoothing).fitted, fit.fitted, atol=0.002 * fit.sigma)
    mixed = fit.mixed_model()
    assert_allclose(mixed.X @ mixed.beta + mixed.Z @ mixed.u, fit.fitted, atol=1e-7)
    fit.save(tmp_path / "fit.bsm")
    pd.testing.assert_frame_equal(bsm.load(tmp_path / "fit.bsm").band(), fit.band(), rtol=1e-5)


@pytest.mark.parametrize(
    "stated",
    [{"method": "spline"}, {"knots": "quantile"}, {"select": "reml"}, {"df": 5}, {"lam": 1e-3}],
    ids=str,
)
def test_what_is_stated_is_the_textbook_model(stated):
    for y, _, _ in PARTS.values():
        assert not set(PARTS) & set(bsm.smooth(X, y, **stated).smoothing)


@pytest.mark.parametrize("part", ["roughness", "smoothness", "noise"])
def test_dask_takes_the_same_parts(part):
    data = pd.DataFrame({"x": X, "y": PARTS[part][0]})
    lazy, fit = (bsm.fit("y ~ s(x)", each) for each in (dd.from_pandas(data, 3), data))
    assert_allclose(lazy.predict(X), fit.fitted, atol=0.01 * fit.sigma)
    assert "correlated noise cannot be tried" in lazy.summary()


@pytest.mark.long
def test_a_band_holds_on_an_autocorrelated_series():
    rng = np.random.default_rng(0)
    noise = lfilter([0.3 * np.sqrt(1 - 0.85**2)], [1, -0.85], rng.normal(size=(40, 250)))[:, 50:]
    held = [holds(bsm.smooth(X, X + own).band(X), X) for own in noise]
    assert np.mean(held) > 0.95 - 2.5 * 0.033  # its standard error; the textbook spline holds 0.4


@pytest.mark.parametrize("rho", [0, 0.5])
def test_seasons_are_not_taken_for_correlated_noise(rho):
    x = np.linspace(0, 1, 120)
    truth = x + np.sin(20 * np.pi * x)
    for noise in lfilter([0.35], [1, -rho], np.random.default_rng(0).normal(size=(4, 120))):
        fit = bsm.smooth(x, truth + noise)
        assert fit.smoothing["cycles"] == pytest.approx(10, abs=0.5)
        assert np.mean((fit.fitted - truth) ** 2) < 0.06  # a line would leave 0.5
    assert_allclose(bsm.smooth(x, truth + noise, **fit.smoothing).fitted, fit.fitted, atol=0.005)


def test_a_faint_season_is_found_though_the_first_basis_cannot_show_it():
    data = from_r("Seatbelts")
    assert bsm.smooth(data.month, data.DriversKilled).smoothing["cycles"] == 16


def test_a_narrow_peak_is_not_taken_for_correlated_noise():
    x = np.linspace(0, 1, 50)
    ys = np.random.default_rng(0).normal(2 * np.exp(-(((x - 0.5) / 0.07) ** 2)), 0.3, (12, 50))
    assert np.mean([bsm.smooth(x, y).fitted.max() for y in ys]) > 1.7


@pytest.mark.parametrize("seed", [8, 13])
def test_a_wave_keeps_room_for_harmonics_that_are_not_yet_clear(seed):
    x = np.linspace(0, 1, 240)
    noise = lfilter([1], [1, -0.4], np.random.default_rng(seed).normal(0, 0.14, 240))
    found = bsm.smooth(x, 3 * x**2 + np.abs(np.sin(10 * np.pi * x)) + noise).smoothing
    assert found["k"] >= 8 * found["cycles"] == 80


@pytest.mark.parametrize("seed", [22, 117, 169])
def test_a_few_unlikely_outcomes_do_not_make_a_spike(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    chance = 1 / (1 + np.exp(2 - (x := 5 * rng.random(100))))
    y = rng.binomial(1, chance)
    error = np.mean((bsm.smooth(x, y).fitted - chance) ** 2)
    monkeypatch.setattr("bayesmooth.inference.forming.BORNE_OUT", -np.inf)
    assert error < np.mean((bsm.smooth(x, y).fitted - chance) ** 2) / 2


def test_a_miss_where_x_is_crowded_is_not_blamed_on_correlation_alone():
    x = np.exp(7 * X)
    y = np.log(x) + np.random.default_rng(1).normal(0, 0.1, 200)
    advice = (
        bsm.smooth(x, y, knots="uniform", k=5).check().set_index("check").message["autocorrelation"]
    )
    assert "first try its logarithm" in advice


def test_uneven_noise_does_not_pass_for_a_wave():
    x = np.linspace(0, 1, 1000)
    for noise in np.random.default_rng(2).normal(0, 0.3, (5, 1000)) * np.exp(3 * x - 1):
        assert bsm.smooth(x, np.sin(4 * x) + noise, "spline").smoothing["k"] == 40


def test_each_level_may_be_a_series_with_its_own_times(tmp_path):
    rng = np.random.default_rng(0)
    x, g = np.tile(X, 3) + rng.uniform(0, 0.004, 600), np.repeat(list("abc"), 200)
    y = x + lfilter([0.2], [1, -0.8], rng.normal(size=600))
    fit = bsm.fit("y ~ s(x, by=g)", {"x": x, "g": g, "y": y})
    assert fit.variance_components.estimate.iloc[-1] == pytest.approx(0.8, abs=0.07)
    fit.save(tmp_path / "fit.bsm")
    assert bsm.load(tmp_path / "fit.bsm").edf == pytest.approx(fit.edf)


@pytest.mark.parametrize("options", [{}, {"noise": "varying"}], ids=str)
@pytest.mark.long
def test_a_tall_peak_is_not_explained_as_noise(options):
    x = np.linspace(0, 1, 120)
    mean = 2 + 200 * np.exp(-(((x - 0.5) / 0.04) ** 2))
    for y in np.random.default_rng(0).normal(mean, 0.3 * mean, (8, 120)):
        assert bsm.smooth(x, y, **options).fitted.max() > 120


def test_the_curve_is_the_mean_of_skewed_noise():
    rng = np.random.default_rng(0)
    x, y = rng.random(1000), rng.exponential(size=1000) * (rng.random(1000) < 0.2)
    fit = bsm.smooth(x, y)
    assert fit.fitted.mean() == pytest.approx(y.mean(), rel=0.05)
    assert "family='t'" not in fit.summary()


@pytest.mark.parametrize("n", [6, 8, 10])
def test_a_few_precise_readings_leave_some_noise(n):
    x = np.linspace(0, 2 * np.pi, n)
    ys = np.random.default_rng(0).normal(np.sin(x), 0.1, (30, n))
    assert min(bsm.smooth(x, y).sigma for y in ys) > 0.001


@pytest.mark.long
def test_plasma_curves_fall_after_their_peak():
    data = from_r("Theoph")
    fit = bsm.fit("conc ~ s(Time) + s(Time, group=Subject)", data)
    late = fit.band(np.linspace(3, 24, 40))
    assert (np.diff(late.estimate) < 0).all()
    assert (late.upper - late.lower).max() < 3
    assert fit.area(0, 24).estimate == pytest.approx(103.5, abs=6.8)
    assert fit.check().set_index("check").ok[["autocorrelation", "convergence"]].all()
    first, tenth = (
        bsm.smooth(d.Time, d.conc) for d in (data.query(f"Subject == {s}") for s in (1, 10))
    )
    assert first.fitted.max() == pytest.approx(10.5, abs=0.7)
    assert first.test().p_value < 0.01
    assert first.features().feature.tolist() == ["rising", "peak", "falling"]
    assert 0.1 < tenth.sigma < 1


def test_the_band_stays_narrow_between_the_top_doses():
    run, treated = (
        from_r("DNase").query("Run == 1"),
        from_r("Puromycin").query("state == 'treated'"),
    )
    for x, y in ((run.conc, run.density), (treated.conc, treated.rate)):
        band = bsm.smooth(x, y).band([0.75 * x.max(), x.max()])
        between, at_a_dose = band.upper - band.lower
        assert between < 4 * at_a_dose


def test_prediction_bands_follow_skewed_noise():
    data = from_r("GAGurine")
    band = bsm.smooth(data.Age, data.GAG).band(data.Age, kind="prediction")
    assert [np.mean(band.lower > data.GAG), np.mean(band.upper < data.GAG)] == pytest.approx(
        [0.025, 0.025], abs=0.015
    )


def test_the_order_of_the_terms_does_not_matter():
    data = from_r("airquality")
    one, other = (
        bsm.fit(f"Ozone ~ {terms}", data, noise="varying").band(data, kind="prediction").upper
        for terms in ("s(Temp) + s(Wind)", "s(Wind) + s(Temp)")
    )
    assert_allclose(one, other, rtol=0.01)


@pytest.mark.parametrize("method", ["auto", "spline"])
def test_no_level_is_the_baseline_of_a_common_curve(method):
    data = from_r("Milk")
    first, last = (
        bsm.fit("protein ~ s(Time) + s(Time, by=Diet)", each, method=method).terms
        for each in (data, data.replace({"Diet": {"barley": "wheat"}}))
    )
    numbers = ["edf", "p_value"]
    assert_allclose(first[numbers], last[numbers].iloc[[0, 3, 1, 2]], atol=1e-3)


def test_a_steady_rise_is_found_though_no_slope_is_certain():
    ys = np.random.default_rng(0).normal(0.074 * np.arange(60), 1.1, (20, 60))
    for y in ys:
        found = bsm.smooth(np.arange(60), y).features()
        assert set(found.feature) == {"rising"}
        assert (found.upper - found.lower).sum() > 15


@pytest.mark.parametrize("rho", [0, 0.7])
@pytest.mark.long
def test_noise_has_few_features(rho):
    ys = lfilter([1], [1, -rho], np.random.default_rng(0).normal(size=(40, 150)))[:, 50:]
    assert sum(len(bsm.smooth(X[:100], y).features()) > 0 for y in ys) <= 4


@pytest.mark.sampling
def test_the_sampled_slope_is_the_default_one():
    data = from_r("Nile")
    fit = bsm.smooth(data.year, data.flow, correlation="none")
    quick, sampled = (
        each.band([1898], derivative=1).iloc[0] for each in (fit, fit.sample(500, 2, 0, tune=300))
    )
    assert quick.upper < 0
    assert abs(quick.lower - sampled.lower) + abs(quick.upper - sampled.upper) < 0.2 * (
        quick.upper - quick.lower
    )


def test_stated_forms_are_checked():
    with pytest.raises(bsm.InputError, match="a centre, a width and a power"):
        bsm.smooth(*wave(), roughness=0.5)
    with pytest.raises(bsm.InputError, match="cycles needs a smoothness"):
        bsm.smooth(*wave(), cycles=3)
    with pytest.raises(bsm.InputError, match="cannot go with another order"):
        bsm.smooth(*wave(), smoothness=0.3, order=3)


def test_a_sigmoid_is_fitted_as_a_step():
    x, errors = np.linspace(0, 1, 150), []
    truth = np.tanh(25 * (x - 0.42))
    for seed in range(6):
        y = truth + np.random.default_rng(seed).normal(0, 0.2, 150)
        fits = bsm.smooth(x, y), bsm.smooth(x, y, "spline")
        errors.append([np.mean((fit.fitted - truth) ** 2) for fit in fits])
    assert np.divide(*np.mean(errors, axis=0)) < 0.5
    assert "a step near x = 0.4" in str(fits[0].summary())
    assert_allclose(bsm.smooth(x, y, **fits[0].smoothing).fitted, fits[0].fitted, atol=1e-6)
    with pytest.raises(bsm.InputError, match="step needs a smoothness"):
        bsm.smooth(x, y, step=True)
