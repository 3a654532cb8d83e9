"""Stray rows, and values at the edge of what floating point holds: the right fit, or a refusal."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import wave

import bayesmooth as bsm

X, Y = wave(250, sigma=0.1)
AT = np.linspace(0.02, 0.98, 49)
SPLINES = [{}, {"knots": "all"}, {"knots": "uniform"}, {"order": 3}, {"adaptive": True}]
OTHERS = ["pspline", "truncated", "gp", "polynomial", "kernel", "loess", "wavelet", "react"]
GROUPED = pd.DataFrame({"x": X, "y": Y, "g": ["a", "b"] * 125, "s": np.arange(250) % 10})


def error(fit):
    return np.sqrt(np.mean((fit.predict(AT) - np.sin(2 * np.pi * AT)) ** 2))


@pytest.mark.parametrize("far", [[999], [-1e9], [1e9, 1e9, -999], [9.97e36]], ids=str)
@pytest.mark.parametrize("options", SPLINES + [{"method": name} for name in OTHERS], ids=str)
def test_a_stray_x_leaves_the_rest_as_it_was_and_is_named(options, far):
    fit = bsm.smooth([*X, *far], [*Y, *[0.3] * len(far)], **options)
    assert error(fit) < 1.3 * error(bsm.smooth(X, Y, **options))
    assert (fit.n, fit.sigma) == (250 + len(far), pytest.approx(0.1, rel=0.15))
    assert fit.band().x.iloc[[0, -1]].tolist() == [X.min(), X.max()]
    assert (
        "at position 250 has x = "
        in fit.check().query("not ok").set_index("check").message["strays"]
    )


@pytest.mark.parametrize("method", ["spline", "pspline", "gp"])
def test_a_stray_has_a_value_of_its_own_and_no_say_in_the_rest(method):
    plain, fit = bsm.smooth(X, Y, method), bsm.smooth([*X, 1e9], [*Y, 5e8], method)
    assert_allclose(fit.band(AT).estimate, plain.band(AT).estimate, atol=2e-3)
    there = fit.band([1e9, 1e9 - 100, 5e8])
    assert (there.estimate[0], there.se[0]) == pytest.approx((5e8, plain.sigma), rel=0.1)
    assert there.extrapolated.tolist() == [False, True, True]


def test_a_stated_straight_line_runs_through_a_stray():
    x, y = np.append(X, 1e6), np.append(Y, 2e6)
    assert_allclose(bsm.smooth(x, y, lam=np.inf).fitted, np.polyval(np.polyfit(x, y, 1), x), 1e-5)


@pytest.mark.parametrize("lazy", [False, True])
def test_strays_beside_levels_and_groups(lazy):
    formula, at = "y ~ s(x, by=g) + s(x, group=s)", {"x": AT, "g": "b"}
    data = pd.concat([GROUPED, GROUPED[:2].assign(x=1e9, y=[-40.0, 70.0])], ignore_index=True)
    fit = bsm.fit(formula, dd.from_pandas(data, 2) if lazy else data)
    assert_allclose(fit.predict(at), bsm.fit(formula, GROUPED).predict(at), atol=5e-3)
    assert "x = 1e+09" in fit.summary()


def test_series_that_share_a_stray():
    x, series = np.append(X, 1e9), np.add.outer(np.append(Y, 3), np.arange(4))
    assert_allclose(
        bsm.smooth_many(x, series).fitted[:, 2], bsm.smooth(x, series[:, 2]).fitted, atol=1e-5
    )


def test_a_stray_decides_no_test_and_no_comparison():
    x, noise = [*X, 999], np.random.default_rng(0).normal(0, 0.1, 250)
    assert bsm.smooth(x, [*noise, 5]).test().p_value > 0.1
    assert bsm.smooth(x, [*(2 * X + noise), 1]).test("linear").p_value > 0.1
    scores = bsm.compare({m: bsm.smooth(x, [*Y, 0], m) for m in ("spline", "loess")})
    assert_allclose(scores.loo_rmse, 0.1, rtol=0.15)


@pytest.mark.parametrize(("last", "stray"), [(48, False), (999, True)])
def test_a_late_time_in_a_design_is_no_stray(last, stray):
    x = np.repeat([0, 0.5, 1, 2, 3, 4, last], 12)
    fit = bsm.smooth(x, np.exp(-x) + Y[:84] / 50)
    assert fit.band().x.max() == (4 if stray else last)
    assert ("strays" in set(fit.check().check)) == stray


def test_a_long_tail_on_the_log_scale_is_no_stray():
    x = np.append(np.geomspace(1e-3, 1, 249), 500)
    assert "strays" not in set(bsm.fit("y ~ s(np.log(x))", {"x": x, "y": Y}).check().check)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X + 1e9 * (np.arange(250) % 2), Y, "jumps from about"),
        (X * 1e-120, Y, "another unit"),
        (X * 1e90, Y, "another unit"),
        (X, Y * 1e-170, "another unit"),
    ],
)
def test_what_rounding_would_lose_is_refused(x, y, message):
    with pytest.raises(bsm.InputError, match=message):
        bsm.smooth(x, y)


@pytest.mark.parametrize(("stretch", "gain"), [(1e-49, 1e-95), (1e49, 1e99)])
def test_units_just_within_the_limits(stretch, gain):
    formula = "y ~ s(x, by=g) + re(s)"
    moved = bsm.fit(formula, GROUPED.assign(x=X * stretch, y=Y * gain))
    assert_allclose(moved.band().se / gain, bsm.fit(formula, GROUPED).band().se, rtol=1e-3)


@pytest.mark.parametrize("options", [{}, {"knots": "all"}])
@pytest.mark.parametrize("seed", range(10))
def test_one_overwhelming_weight_is_right_or_refused(options, seed):
    x, y = wave(200, seed, 0.1)

    def fitted(weight):
        return bsm.smooth(x, y, weights=[weight] + [1] * 199, **options).fitted

    assert_allclose(fitted(bsm.inputs.checks.MAX_WEIGHT), fitted(1e6), atol=2e-3)
    with pytest.raises(bsm.InputError, match=r"position 0 has 1e\+16 times"):
        fitted(1e16)


@pytest.mark.parametrize("seed", range(8))
def test_a_level_criterion_does_not_leave_the_bandwidth_to_rounding(seed):
    x = np.arange(10.0)
    y = x**2 + np.random.default_rng(seed).normal(size=10)
    plain = bsm.smooth(x, y, "kernel").band().estimate
    assert_allclose(
        bsm.smooth(x, y, "kernel", weights=[100] * 10).band().estimate, plain, atol=1e-3
    )
    assert_allclose(bsm.smooth(x / 7, 3 * y, "kernel").band().estimate / 3, plain, atol=1e-3)


@pytest.mark.parametrize("level", [0.0, 3.7])
def test_constant_y_with_levels_groups_and_adaptive(level):
    fit = bsm.fit("y ~ s(x, by=g, adaptive=True) + s(x, group=s)", GROUPED[:60].assign(y=level))
    assert_allclose(fit.band()[["estimate", "lower", "upper"]], level, atol=1e-9)
    assert fit.terms.p_value[:2].tolist() == [1, 1]


def test_a_root_has_features_though_its_slope_at_zero_is_infinite(tmp_path):
    time = np.repeat([0, 0.25, 0.5, 1, 2, 4, 8, 12, 24], 6)
    y = 8 * (np.exp(-time / 10) - np.exp(-1.5 * time)) + wave(54)[1] / 5
    fit = bsm.fit("y ~ s(np.sqrt(time))", {"time": time, "y": y})
    assert fit.features().query("feature == 'peak'").eval("lower < 1.93 < upper").item()
    assert np.isnan(fit.predict(derivative=1)).tolist() == (time == 0).tolist()
    fit.report(tmp_path / "r.html")
    with pytest.raises(bsm.InputError, match="time = -1"):
        fit.predict([-1], derivative=1)


@pytest.mark.parametrize(
    ("right", "levels", "message"),
    [
        ("C(g)", (3001, 2), "3,001 levels, and the limit is 3,000"),
        ("s(x, k=1999) + s(h, k=1003)", (2, 6000), "solved together, and the limit is 3,000"),
        ("s(x, by=C(g), k=20)", (239, 2), "the limit is 5,000"),
        ("re(g) + re(h)", (6000, 2001), "2,001 effects, and the limit is 2,000"),
        ("s(x, k=2000) + s(x, group=g)", (1300, 2), "the limit is 25,000,000"),
        ("s(x, group=g, k=101)", (5, 2), "101 functions a group"),
    ],
)
def test_just_past_a_limit_of_size(right, levels, message):
    rng = np.random.default_rng(0)
    g, h = (rng.permutation(np.arange(12_000) % count) for count in levels)
    x, y = wave(12_000)
    with pytest.raises(bsm.InputError, match=message):
        bsm.fit(f"y ~ {right}", {"x": x, "y": y, "g": g, "h": h})


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ s(Solar.R)", 's(Q("Solar.R"))'),
        ("y ~ s(np.sqrt(Solar.R))", 's(Q("Solar.R"))'),
        ("y ~ s(body-mass)", 's(Q("body-mass"))'),
        ("y ~ s(x):s(z)", "te(x, z)"),
        ("y ~ te(x, z, group=g)", "te(x, z, by=g)"),
        ("y ~ s(x):g", "s(x, by=g)"),
        ("y ~ s(x):re(s)", "s(x, group=s)"),
        ("y ~ x:re(s)", "re(s, slope=x)"),
    ],
)
def test_advice_on_a_formula_works(formula, advice):
    data = GROUPED.assign(**dict.fromkeys(["Solar.R", "body-mass", "z"], X[::-1]))
    with pytest.raises(bsm.InputError) as refusal:
        bsm.fit(formula, data)
    assert (advice[2:-1] if "Q(" in advice else advice) in str(refusal.value)
    assert bsm.fit(f"y ~ {advice}", data).n == 250
