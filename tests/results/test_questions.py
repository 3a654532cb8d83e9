import numpy as np
import pandas as pd
import pytest
from oracle import wave

import bayesmooth as bsm


def test_a_line_has_its_closed_forms():
    x, y = wave(500, sigma=0.1)
    fit = bsm.smooth(x, y - np.sin(2 * np.pi * x) + 4 * x, df=2)
    middle, area = fit.band([0.4]).iloc[0], fit.area(0.2, 0.6)
    assert area.tolist() == pytest.approx(0.4 * middle[["estimate", "lower", "upper"]], abs=2e-4)
    inverse, slope = fit.invert(middle.estimate), fit.predict(0.4, derivative=1)[0]
    assert inverse.estimate == pytest.approx(0.4)
    assert inverse.upper - 0.4 == pytest.approx(1.96 * fit.sigma / slope, rel=0.06)
    assert inverse.p_none == inverse.p_several == 0
    assert fit.derive(np.diff, [0, 1, 3]).estimate.tolist() == pytest.approx([slope, 2 * slope])
    assert fit.features().feature.tolist() == ["rising"]


def test_dates_come_back_as_dates_for_each_level():
    x, y = wave(400)
    day = pd.Timestamp("2020-01-01") + pd.to_timedelta((100 * x).round(), "D")
    g = np.resize(["a", "b"], 400)
    fit = bsm.fit("y ~ s(day, by=g)", {"day": day, "g": g, "y": np.where(g == "a", y, -y)})
    peaks = fit.features().query("feature == 'peak'").set_index("g").x
    assert (peaks.a.month, peaks.b.month) == (1, 3)
    assert fit.area("2020-01-01", "2020-02-20", at={"g": "a"}).estimate == pytest.approx(
        100 / np.pi, rel=0.1
    )
    assert fit.invert(0, at={"g": "a"}).estimate.year == 2020
    with pytest.raises(bsm.InputError, match="a curve for each g"):
        fit.area("2020-01-01", "2020-02-20")


@pytest.mark.parametrize("method", ["spline", "kernel"])
def test_true_nulls_give_even_p_values(method):
    rng, p = np.random.default_rng(0), []
    for _ in range(80):
        x = rng.random(40)
        p.append(
            bsm.smooth(
                x, rng.normal(size=40), method, **({"bandwidth": 0.3} if method == "kernel" else {})
            )
            .test()
            .p_value
        )
    assert np.mean(np.less(p, 0.5)) == pytest.approx(0.5, abs=0.15)
    assert np.mean(np.less(p, 0.05)) < 0.12


def test_a_small_basis_fails_its_check():
    x, y = wave(1000)
    assert "raise k" in bsm.smooth(x, y + np.sin(60 * x), k=8).check().message[0]


def test_questions_follow_the_data_where_x_is_very_skewed():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 2, 5000)
    rising = bsm.smooth(x, rng.normal(x / (1 + x), 0.02))
    assert rising.invert(0.2).estimate == pytest.approx(0.25, abs=0.01)
    peaked = bsm.smooth(x, rng.normal(np.exp(-(np.log(x) ** 2)), 0.02))
    assert peaked.derive(np.max).estimate == pytest.approx(1, abs=0.01)
    assert peaked.features().query("feature == 'peak'").x.tolist() == pytest.approx([1], abs=0.1)
    fine = np.geomspace(0.01, 500, 50_000)
    area = np.trapezoid(peaked.predict(fine), fine)
    assert peaked.area(0.01, 500).estimate == pytest.approx(area, abs=1e-4)
    assert peaked.area(500, 0.01).estimate == pytest.approx(-area, abs=1e-4)


def test_new_readings_take_their_error_bars_from_the_same_column():
    x, y = wave()
    fit = bsm.fit("y ~ s(x)", {"x": x, "y": y, "sd": 0.2 + x / 5}, sigma="sd")
    found = fit.band({"x": 0.5, "sd": [2.0, np.nan]}, kind="prediction")
    assert found.se[0] == pytest.approx(np.hypot(2, fit.band(0.5).se[0]))
    assert found.se[1] == pytest.approx(fit.band(0.5, kind="prediction").se[0], rel=1e-12)
