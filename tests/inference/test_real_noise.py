"""The default keeps subjects' shapes, wild readings and stated seasons out of the wrong part."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import from_r
from scipy.signal import lfilter

import bayesmooth as bsm


def switching(seed):
    """Fifteen subjects who each switch on at their own time."""
    rng = np.random.default_rng(seed)
    subject, x = np.repeat(np.arange(15), 20), np.tile(np.linspace(0, 1, 20), 15)
    truth = 3 / (1 + np.exp(-20 * (x - rng.normal(0.5, 0.07, 15)[subject])))
    return pd.DataFrame({"x": x, "id": subject, "y": rng.normal(truth, 0.2)}), truth


@pytest.mark.parametrize("response", ["conc", "np.log(conc)"])
@pytest.mark.long
def test_each_subject_has_its_own_time_of_peak(response):
    data = from_r("Theoph").query("Time > 0" if "log" in response else "Time >= 0")
    fit = bsm.fit(f"{response} ~ s(Time) + s(Time, group=Subject)", data)
    grid = np.linspace(0.25, 12, 241)
    peaks = [grid[fit.predict({"Time": grid, "Subject": [s] * 241}).argmax()] for s in (9, 10)]
    assert peaks[0] == pytest.approx(0.63, abs=0.3)
    assert peaks[1] == pytest.approx(3.55, abs=0.8)
    assert "curves of Subject that differ most in shape" in str(fit.summary())


def test_subjects_who_differ_along_one_stretch_keep_that_difference():
    data, truth = switching(0)
    band = bsm.fit("y ~ s(x) + s(x, group=id)", data).band(data[["x", "id"]])
    assert np.mean((band.estimate - truth) ** 2) < 0.2**2 / 3
    assert np.mean((band.lower < truth) & (truth < band.upper)) > 0.92


def test_dask_gives_the_groups_the_same_form():
    data = switching(1)[0]
    formula, options = "y ~ s(x) + s(x, group=id)", {"correlation": "none", "noise": "constant"}
    whole, parted = (bsm.fit(formula, d, **options) for d in (data, dd.from_pandas(data, 3)))
    assert_allclose(parted.predict(data), whole.predict(data), atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_wild_reading_among_heavy_tails_is_no_spike(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.random(500))
    y = np.sin(3 * x) + 0.3 * rng.standard_t(3, 500)
    y[-1] += 12
    fit = bsm.smooth(x, y)
    assert fit.fitted[-1] < 3
    assert fit.check().set_index("check").ok["convergence"]


def test_varying_noise_settles_beside_a_wild_reading():
    rng = np.random.default_rng(0)
    x = rng.random(1000)
    y = rng.normal(x, 0.2 + x)
    y[0] += 40
    fit = bsm.smooth(x, y, "spline", noise="varying")
    assert fit.check().set_index("check").ok["convergence"]
    low, high = fit.noise([0.05, 0.95]).estimate
    assert 2.5 < high / low < 7


def test_a_lone_far_reading_takes_the_noise_of_its_neighbours():
    rng = np.random.default_rng(0)
    x = np.sort(rng.lognormal(0, 2.5, 80))
    sd = 0.3 * x**0.7
    fit = bsm.smooth(x, rng.normal(x**0.7, sd))
    assert 0.05 < fit.noise(x[-1:]).estimate[0] / sd[-1] < 5


def test_a_stated_season_keeps_its_cycle_and_the_noise_may_be_correlated():
    t = np.arange(240) / 12
    noise = lfilter([0.3], [1, -0.7], np.random.default_rng(0).normal(size=240))
    data = {"t": t, "month": np.arange(240) % 12, "y": t / 5 + np.sin(2 * np.pi * t) + noise}
    fit = bsm.fit("y ~ s(t) + s(month, basis='cyclic', period=12)", data)
    assert fit.smoothing["correlation"] == "ar1"
    assert np.abs(fit.predict({"t": t, "month": 0 * t}) - t / 5).max() < 0.5


def test_a_swing_that_grows_is_met_with_an_interaction():
    t = np.arange(144) / 12
    y = t + (1 + t / 3) * np.sin(2 * np.pi * t) + np.random.default_rng(0).normal(0, 0.3, 144)
    data, formula = (
        {"t": t, "m": np.arange(144) % 12, "y": y},
        "y ~ s(t) + s(m, basis='cyclic', period=12)",
    )
    term = "ti(t, m, basis=('spline', 'cyclic'), period=(None, 12))"
    assert term in str(bsm.fit(formula, data).summary())
    assert bsm.fit(f"{formula} + {term}", data).terms.edf.iloc[0] < 4


def levels(sds, rows, seed=0):
    """Three levels, of which the first is flat."""
    rng = np.random.default_rng(seed)
    x, level = rng.random(3 * rows), np.repeat(range(3), rows)
    truth = np.sin(5 * x + level) * (level > 0)
    y = rng.normal(truth, np.array(sds)[level])
    return pd.DataFrame({"x": x, "g": np.array(list("abc"))[level], "y": y}), truth


@pytest.mark.parametrize("method", ["auto", "spline"])
@pytest.mark.parametrize("rows", [12, 50])
def test_a_constant_level_says_nothing_of_the_noise(rows, method):
    data, truth = levels([0, 0.3, 0.3], rows)
    fit = bsm.fit("y ~ s(x, by=g)", data, method=method)
    assert fit.noise({"x": [0.5], "g": ["b"]}).estimate[0] == pytest.approx(0.3, rel=0.5)
    assert np.mean((fit.fitted - truth) ** 2) < 0.3**2 / 2.5
    assert fit.check().set_index("check").ok["convergence"]


def test_a_level_with_no_noise_has_no_posterior_of_it():
    with pytest.raises(bsm.InputError, match="same y in every row"):
        bsm.fit("y ~ s(x, by=g)", levels([0, 0.3, 0.3], 20)[0]).sample()


def test_a_narrow_peak_in_a_short_series_is_found():
    x = np.linspace(0, 1, 50)
    truth = 2 * np.exp(-(((x - 0.5) / 0.07) ** 2))
    fits = [bsm.smooth(x, y) for y in np.random.default_rng(0).normal(truth, 0.3, (10, 50))]
    assert np.median([np.mean((fit.fitted - truth) ** 2) for fit in fits]) < 0.012


def test_a_chart_does_not_take_its_own_residuals_for_skew():
    rng = np.random.default_rng(0)
    data = dict(zip("xuv", rng.random((3, 300)), strict=True))
    data["y"] = rng.gamma(4, np.exp(np.sin(5 * data["x"])) / 4)
    fit = bsm.fit("y ~ s(x) + s(u, v)", data, family="shash")
    assert fit.edf < 30
    left, whole = (np.abs(data["y"] - own).sum() for own in (fit.fitted, np.median(data["y"])))
    assert fit.r2 == pytest.approx(1 - left / whole)


@pytest.mark.parametrize("quiet", [0.001, 0.1])
def test_each_level_may_have_noise_of_its_own_size(quiet, tmp_path):
    data = levels([quiet, 0.3, 0.9], 60)[0]
    fit, at = bsm.fit("y ~ s(x, by=g)", data), {"x": [0.5] * 3, "g": list("abc")}
    assert_allclose(fit.noise(at).estimate, [quiet, 0.3, 0.9], rtol=0.35)
    assert "differs between the levels of g" in str(fit.summary())
    fit.save(tmp_path / "fit")
    assert_allclose(bsm.load(tmp_path / "fit").band(at).upper, fit.band(at).upper)
    assert_allclose(
        bsm.fit("y ~ s(x, by=g)", dd.from_pandas(data, 2)).predict(at), fit.predict(at), atol=0.02
    )


def test_groups_intervals_do_not_move_with_sigma_along_rho():
    """σ falls with ρ while the groups' variances stay, so theirs must not be scaled by its mean."""
    formula = "weight ~ s(time, by=diet) + s(time, group=chick, k=5)"
    table = bsm.fit(formula, bsm.datasets.load("chickweight")).variance_components[:2]
    assert np.abs(np.log(table.lower * table.upper / table.estimate**2)).max() < 0.2


@pytest.mark.parametrize(("n", "row", "jump"), [(100, 99, 10), (40, 0, 3), (300, 299, 30)])
def test_a_turn_that_rests_on_one_reading_fails_a_check(n, row, jump):
    rng = np.random.default_rng(1)
    x = np.sort(rng.random(n))
    y = np.sin(5 * x) + rng.normal(0, 0.25, n) + jump * (np.arange(n) == row)
    found = bsm.smooth(x, y).check().set_index("check").loc["outliers"]
    assert not found.ok
    assert f"position {row} " in found.message


def test_counts_that_come_near_zero_for_their_size_keep_a_positive_band():
    rng, t = np.random.default_rng(0), np.arange(100)
    y = rng.poisson(np.exp(6.5 + 2 * np.sin(t / 3)) * rng.gamma(10, 0.1, 100))
    assert y.min() > 10
    assert bsm.smooth(t, y).band(kind="prediction").lower.min() >= 0
