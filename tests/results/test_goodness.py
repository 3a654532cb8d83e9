"""R², AIC, concurvity, tests of equal curves, peaks, and cycles that a model lacks."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from oracle import wave
from scipy.signal import lfilter

import bayesmooth as bsm

ROOT = Path(__file__).parents[2]
CASES = json.loads((ROOT / "tests/reference/goodness.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['y']}-{case['family']}")
def test_r2_and_aic_are_those_of_mgcv(case):
    terms = " + ".join(f"s({x}, knots={breaks})" for x, breaks in case["breaks"].items())
    data = pd.read_csv(ROOT / case["file"]).dropna()
    fit = bsm.fit(f"{case['y']} ~ {terms} {case['extra']}", data, family=case["family"])
    assert fit.r2 == pytest.approx(case["r2"], abs=1e-4)
    assert fit.aic == pytest.approx(case["aic"], abs=0.5)  # a quarter of a degree of freedom


def test_a_regression_has_its_usual_r2_and_aic():
    data = bsm.datasets.load("mcycle")
    fit, plain = (
        bsm.fit("accel ~ times", data, weights="w"),
        smf.wls("accel ~ times", data, weights=data.w).fit(),
    )
    assert_allclose([fit.r2, fit.aic], [plain.rsquared, plain.aic + 2])  # which leaves out σ
    summed = bsm.fit("accel ~ times", dd.from_pandas(data, 2), weights="w")
    assert_allclose([summed.r2, summed.aic], [fit.r2, fit.aic])
    table = bsm.compare(
        {"line": fit, "loess": bsm.smooth(data.times, data.accel, "loess", weights=data.w)}
    )
    assert table.aic["loess"] < table.aic["line"] == fit.aic
    assert f"{fit.aic:.1f}" in fit.summary()


@pytest.mark.parametrize("option", [{"correlation": "ar1"}, {"noise": "varying"}, {"family": "t"}])
def test_aic_prefers_the_noise_that_the_data_have(option):
    x, rng = np.linspace(0, 1, 300), np.random.default_rng(0)
    errors = {
        "correlation": lfilter([1], [1, -0.5], rng.normal(size=300)),
        "noise": rng.normal(0, 0.2 + 2 * x),
        "family": rng.standard_t(2, 300),
    }[next(iter(option))]
    right, plain = (bsm.smooth(x, 5 * x + errors, "spline", k=6, **own) for own in (option, {}))
    assert right.aic < plain.aic - 20


def test_concurvity_finds_a_column_that_is_a_curve_of_another():
    (x, y), rng = wave(300), np.random.default_rng(1)
    data = {"x": x, "y": y, "z": rng.random(300), "w": np.exp(3 * x) + rng.normal(0, 0.2, 300)}
    table = bsm.fit("y ~ s(x) + s(z) + s(w)", data).concurvity().set_index("term")
    assert table.estimate["s(x)"] > 0.8 > 0.2 > table.worst["s(z)"]


def arms(seed, bend=0.0, shift=0.0, n=80):
    (x, y), arm = wave(n, seed), np.resize(["a", "b"], n)
    return pd.DataFrame(
        {"x": x, "y": y + (arm == "b") * (shift + bend * np.cos(9 * x)), "arm": arm}
    )


def test_same_and_parallel_tell_a_shift_from_a_bend():
    shifted, bent = (bsm.fit("y ~ s(x, by=arm)", arms(0, *own)) for own in ((0, 1), (0.6, 0)))
    assert shifted.test("same").p_value < 0.001 < 0.05 < shifted.test("parallel").p_value
    assert max(bent.test("same").p_value, bent.test("parallel").p_value) < 0.001
    with pytest.raises(bsm.InputError, match="by=g"):
        bsm.fit("y ~ s(x)", arms(0)).test("same")


def test_the_p_values_of_equal_curves_are_uniform():
    fits = (bsm.fit("y ~ s(x, by=arm, k=10)", arms(seed), method="spline") for seed in range(100))
    p = [fit.test("same").p_value for fit in fits]
    assert np.mean(np.less(p, 0.05)) < 0.1
    assert np.mean(np.less(p, 0.3)) == pytest.approx(0.3, abs=0.11)


def test_subjects_are_not_taken_for_independent_readings():
    rejected = np.zeros(2)
    for seed in range(20):
        data = arms(seed, n=240).assign(g=np.arange(240) % 12)
        data["y"] += np.random.default_rng(seed).normal(0, 0.5, 12)[data.g]
        fits = (
            bsm.fit(f"y ~ s(x, by=arm, k=8){g}", data, method="spline") for g in ("", " + re(g)")
        )
        rejected += [fit.test("same").p_value < 0.05 for fit in fits]
    assert rejected[1] <= 3 < 6 <= rejected[0]


def test_the_peak_and_trough_of_a_sine():
    fit = bsm.smooth(*wave(2000, sigma=0.1))
    for found, truth in ((fit.peak(), [0.25, 1]), (fit.trough(), [0.75, -1])):
        assert ((found.lower < truth) & (truth < found.upper)).all()
        assert (found.upper - found.lower < 0.05).all()
    assert fit.peak([0.4, 0.7]).loc["x", "estimate"] == pytest.approx(0.4)


def test_a_peak_along_dates_in_one_level_and_across_the_end_of_a_cycle():
    data = arms(0, n=400).assign(
        day=lambda d: pd.Timestamp("2020") + pd.to_timedelta(100 * d.x, "D")
    )
    found = bsm.fit("y ~ s(day, by=arm)", data).peak({"arm": "b"})
    assert found.lower["x"] < pd.Timestamp("2020-01-26") < found.upper["x"]
    found = bsm.smooth((data.x + 0.75) % 1, data.y, "cyclic", period=1).peak()
    assert found.upper["x"] - found.lower["x"] < 0.15


def test_the_summary_offers_a_term_for_a_cycle_and_that_term_works():
    days = pd.date_range("2021-01-01", periods=200)
    y = np.arange(200) / 50 + (days.day_of_week > 4) + np.random.default_rng(0).normal(0, 0.3, 200)
    summary = bsm.fit("y ~ s(day, k=8)", data := {"day": days, "y": y}, method="spline").summary()
    assert (term := "s(day, basis='cyclic', period=7)") in summary
    assert "Repeats" not in bsm.fit(f"y ~ s(day, k=8) + {term}", data).summary()
    for name, x, y in (("lakehuron", "year", "level"), ("mcycle", "times", "accel")):
        assert "Repeats" not in bsm.fit(f"{y} ~ s({x})", bsm.datasets.load(name)).summary()
