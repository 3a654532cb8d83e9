"""Heavy tails, correlation, varying noise, error bars, adaptive smoothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import restricted_deviance, wave
from scipy import stats
from scipy.optimize import approx_fprime
from scipy.signal import lfilter

import bayesmooth as bsm
from bayesmooth.likelihoods.likelihood import Sizes
from bayesmooth.likelihoods.student import misfit

EXB, MCYCLE = bsm.datasets.load("exb"), bsm.datasets.load("mcycle")


def series(rho, n, seed=0):
    return lfilter(
        [1], [1, -rho], np.random.default_rng(seed).normal(0, np.sqrt(1 - rho**2), n + 50)
    )[50:]


def panel(seed=0):
    rng = np.random.default_rng(seed)
    g, x = np.repeat(np.arange(8), 20), np.tile(np.arange(20) / 19, 8)
    y = np.sin(5 * x) + rng.normal(0, 0.5, 8)[g] + 0.2 * series(0.5, 160, seed)
    data = pd.DataFrame({"x": x, "g": g, "y": y, "arm": g % 2 == 0, "z": rng.random(160)})
    return data.sample(frac=0.85, random_state=0)


@pytest.mark.parametrize("terms", ["s(x, k=8) + re(g)", "s(x, k=8) + s(x, group=g, k=5)"])
def test_ar1_restarts_in_each_group_and_follows_uneven_times(terms):
    data = panel()
    fit = bsm.fit(f"y ~ {terms}", data, correlation="ar1", weights=1 + data.z)
    m, rho = fit.mixed_model(), fit.variance_components.estimate.iloc[-1]
    x, g, root = data.x.to_numpy(), data.g.to_numpy(), np.sqrt(1 + data.z.to_numpy())

    def noise(rho):
        return rho ** (19 * np.abs(x[:, None] - x)) * (g[:, None] == g) / np.outer(root, root)

    signal = (m.Z @ m.G @ m.Z.T).toarray()
    assert_allclose(m.R.toarray(), noise(rho), atol=1e-9)
    scores = [
        restricted_deviance(m.y, m.X, signal + noise(rho + step)) for step in (0, -0.01, 0.01)
    ]
    assert scores[0] == min(scores)
    matrix = fit.linear.matrix()
    assert_allclose(matrix @ m.y, fit.fitted, atol=1e-9)
    assert_allclose(fit.linear.leverage, matrix.diagonal(), atol=1e-9)
    assert fit.linear.df_variance == pytest.approx(np.sum(matrix**2))


def test_ar1_recovers_a_bump_and_check_flags_its_absence():
    x = np.linspace(0, 1, 400)
    truth = np.exp(-((6 * (x - 0.5)) ** 2))
    y = truth + 0.3 * series(0.4, 400)
    fit, plain = bsm.smooth(x, y, correlation="ar1"), bsm.smooth(x, y, "spline")
    assert fit.variance_components.estimate.tolist() == pytest.approx([0.3, 0.4], abs=0.08)
    assert np.mean((fit.fitted - truth) ** 2) < np.mean((plain.fitted - truth) ** 2)
    assert fit.check().ok.all()
    assert "correlation='ar1'" in plain.summary()
    assert (
        bsm.smooth(x, truth + series(-0.5, 400), correlation="ar1").variance_components.upper[1]
        < -0.3
    )


@pytest.mark.parametrize("options", [{"family": "t"}, {"family": "laplace"}, {}], ids=str)
def test_outliers_leave_exb_flat(options):
    assert np.ptp(bsm.smooth(EXB.x, EXB.y, **options).fitted) < 0.5
    assert "family='t'" in bsm.smooth(EXB.x, EXB.y).check().set_index("check").message["outliers"]


def test_t_is_its_maximum_likelihood():
    x = wave(3000)[0]
    y = 1 + 2 * x + 0.5 * np.random.default_rng(1).standard_t(3, 3000)
    fit = bsm.fit("y ~ x", {"x": x, "y": y}, family="t")
    nu, _, scale = stats.t.fit(fit.residuals, floc=0)
    assert fit.variance_components.estimate.tolist() == pytest.approx([scale, nu], rel=0.005)
    assert np.mean(fit.residuals / (nu * scale**2 + fit.residuals**2)) == pytest.approx(0, abs=1e-4)
    assert fit.coefficients.se[1] == pytest.approx(
        scale * np.sqrt((nu + 3) / (nu + 1) / 3000) / x.std(), rel=0.05
    )
    band = fit.band([0.5], 0.99, "prediction")
    assert band.upper[0] - band.estimate[0] == pytest.approx(
        scale * stats.t.ppf(0.995, nu), rel=0.01
    )
    point, sizes = np.log([0.7, 5.0]), Sizes(np.abs(y), np.ones(len(y)))
    _, gradient, hessian = misfit(sizes, *np.exp(point))
    assert_allclose(
        gradient, approx_fprime(point, lambda p: misfit(sizes, *np.exp(p))[0], 1e-7), rtol=1e-4
    )
    assert_allclose(
        hessian, approx_fprime(point, lambda p: misfit(sizes, *np.exp(p))[1], 1e-7), rtol=1e-4
    )


@pytest.mark.parametrize("family", ["t", "laplace"])
def test_heavy_tails_do_not_collapse_onto_flexible_groups(family):
    held = []
    for rng in map(np.random.default_rng, range(4)):
        x, g = rng.random(240), np.arange(240) // 8
        own = rng.normal(0, 0.5, (3, 30))[:, g]
        truth = np.sin(6 * x) + own[0] + own[1] * x + own[2] * np.cos(6 * x)
        y = rng.normal(truth, np.where(rng.random(240) < 0.1, 5, 0.2))
        data = {"x": x, "g": g, "y": y}
        fit = bsm.fit("y ~ s(x, k=10) + s(x, group=g, k=6)", data, method="spline", family=family)
        band = fit.band(data)
        held.append(np.mean((band.lower < truth) & (truth < band.upper)))
        assert fit.edf < 120
    assert np.mean(held) > 0.88


@pytest.mark.parametrize("options", [{"noise": "varying"}, {"correlation": "ar1"}], ids=str)
def test_a_model_of_the_noise_leaves_the_curves_centred_on_the_rows(options):
    x, arm = np.tile(np.linspace(0, 1, 100), 2), np.repeat(["a", "b"], 100)
    y = np.exp(2 * x) * np.where(arm == "a", 1, 2) + series(0.6, 200) * np.exp(3 * x) / 20
    fit = bsm.fit("y ~ s(x, by=arm)", {"x": x, "arm": arm, "y": y}, **options)
    a, b = fit.fitted.reshape(2, 100).mean(axis=1)
    assert_allclose(fit.coefficients.estimate, [a, b - a], rtol=1e-7)


def test_sigmas_interval_allows_for_rho():
    x = np.linspace(0, 1, 100)
    sigma = bsm.smooth(x, series(0.85, 100), correlation="ar1").variance_components.iloc[0]
    assert sigma.upper / sigma.lower > 1.8  # independent errors would give 1.3


def test_auto_finds_correlation_without_chasing_it_in_every_variant():
    x = np.linspace(0, 1, 700)
    fit = bsm.smooth(x, np.sin(6 * x) + 0.3 * series(0.8, 700), "auto")
    assert fit.smoothing["correlation"] == "ar1"
    assert fit.edf < 15


def test_laplace_tracks_the_median():
    x = wave(3000)[0]
    fit = bsm.smooth(x, x + np.random.default_rng(1).lognormal(0, 1, 3000), family="laplace")
    assert np.mean(fit.residuals > 0) == pytest.approx(0.5, abs=0.01)
    assert fit.sigma == pytest.approx(np.abs(fit.residuals).mean(), rel=0.01)


def test_mcycle_is_quiet_before_the_impact():
    fit = bsm.smooth(MCYCLE.times, MCYCLE.accel, noise="varying")
    before, after = fit.band([8, 30], kind="prediction").eval("upper - lower")
    assert after > 10 * before
    trough = fit.features().query("feature == 'trough'").iloc[0]
    assert trough.x == pytest.approx(21, abs=1)
    assert trough.lower < 21 < trough.upper
    assert fit.sigma == pytest.approx(np.sqrt(np.mean(fit.noise(MCYCLE.times).estimate ** 2)))
    assert "noise='varying'" in bsm.smooth(MCYCLE.times, MCYCLE.accel, "spline").summary()
    assert "noise that changes in size" in bsm.smooth(MCYCLE.times, MCYCLE.accel).summary()


def test_varying_noise_is_recovered():
    x = wave(2000)[0]
    y = np.sin(6 * x) + np.random.default_rng(1).normal(0, 0.05 * 20**x)
    band = bsm.smooth(x, y, noise="varying").noise([0.1, 0.5, 0.9], 0.99)
    assert (0.05 * 20**band.x).between(band.lower, band.upper).all()
    assert (band.upper / band.lower < 1.3).all()


def test_error_bars_are_absolute():
    x, y = wave()
    bars = 0.3 + 0.1 * x
    known, relative = (
        bsm.smooth(x, y, lam=1e-2, **o) for o in ({"sigma": bars}, {"weights": bars**-2})
    )
    assert known.sigma == 1
    assert_allclose(known.band().se, relative.band().se / relative.sigma)
    assert known.band([0.5], kind="prediction", sigma=50).se[0] == pytest.approx(50, rel=1e-4)
    assert (
        bsm.fit("y ~ s(x)", {"x": x, "y": y, "e": bars}, sigma="e").edf
        == bsm.smooth(x, y, sigma=bars).edf
    )
    assert [bsm.smooth(x, y, sigma=s).check().set_index("check").ok["chi2"] for s in (0.3, 3)] == [
        True,
        False,
    ]


def test_a_profile_of_roughness_suits_doppler():
    x, y = wave(512, 1, 0.2)
    truth = 2 * np.sqrt(x * (1 - x)) * np.sin(2.3 * np.pi / (x + 0.15))
    y += truth - np.sin(2 * np.pi * x)
    plain, adaptive, auto = (
        bsm.smooth(x, y, **o) for o in ({"method": "spline"}, {"adaptive": True}, {})
    )
    for fit in (adaptive, auto):
        assert np.mean((fit.fitted - truth) ** 2) < 0.65 * np.mean((plain.fitted - truth) ** 2)


OPTIONS = [
    {"family": "t"},
    {"family": "laplace"},
    {"correlation": "ar1"},
    {"noise": "varying"},
    {"sigma": 0.2},
    {"adaptive": True},
    {"family": "t", "noise": "varying", "adaptive": True},
    {"correlation": "ar1", "noise": "varying"},
    {"family": "t", "sigma": 0.2},
    {"method": "auto"},
]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize(
    "terms", ["s(x, knots='all')", "s(x, by=arm) + z + re(g)", "s(x) + s(x, group=g, k=5)"]
)
@pytest.mark.long
def test_each_option_works_with_each_kind_of_term(options, terms):
    data = panel()
    if "all" in terms:
        data = data.assign(
            x=data.x + 1e-3 * data.z, y=np.sin(5 * data.x) + 0.2 * series(0, len(data))
        )
    options = {"method": "spline"} | options
    fit, moved = (bsm.fit(f"y ~ {terms}", each, **options) for each in (data, data[::-1]))
    band = fit.band()
    error = band.estimate - np.sin(5 * band.x)
    assert (np.abs(error) < 4 * band.se).all()
    assert error.std() < 0.25
    assert_allclose(moved.fitted[::-1], fit.fitted, atol=2e-3)
    assert_allclose(fit.linear.weights(data[:3]) @ data.y, fit.fitted[:3], atol=2e-3)
    assert fit.check().set_index("check").ok["convergence"]
    assert fit.test().p_value < 1e-4
    assert "Curves" in fit.summary()


@pytest.mark.parametrize("options", [{"adaptive": True}, {"method": "auto"}], ids=str)
def test_a_basis_may_grow_beside_groups(options):
    rng = np.random.default_rng(0)
    x, g = rng.random(400), rng.integers(0, 8, 400)
    truth = np.sin(60 * x**2) + g / 8
    fit = bsm.fit("y ~ s(x) + re(g)", {"x": x, "g": g, "y": rng.normal(truth, 0.1)}, **options)
    assert fit.smoothing["k"] > 40
    assert (fit.fitted - truth).std() < 0.05


def test_error_bars_that_are_too_small_are_flagged_and_do_not_swell_the_basis():
    rng = np.random.default_rng(0)
    x = rng.random(2000)
    fit = bsm.smooth(x, rng.normal(np.sin(6 * x), 0.3), sigma=0.02)
    assert fit.smoothing["k"] < 200
    assert not fit.check().set_index("check").ok["chi2"]


def test_right_error_bars_reveal_a_wave_that_few_rows_would_hide():
    rng = np.random.default_rng(0)
    x = rng.random(100)
    fit = bsm.smooth(x, rng.normal(np.sin(110 * x), 0.3), sigma=0.3)
    assert (fit.fitted - np.sin(110 * x)).std() < 0.3


@pytest.mark.sampling
@pytest.mark.parametrize("options", [OPTIONS[i] for i in (4, 5, 6, 7)], ids=str)
@pytest.mark.long
def test_each_option_samples(options):
    x = np.linspace(0, 1, 80)
    fit = bsm.smooth(x, np.sin(6 * x) + 0.2 * series(0.3, 80), "spline", k=10, **options)
    posterior = fit.sample(200, 1, 0, tune=200)
    assert_allclose(posterior.fitted, fit.fitted, atol=0.1)
    assert_allclose(posterior.band(kind="prediction").se, fit.band(kind="prediction").se, rtol=0.5)
    assert posterior.variance_components.parameter.equals(fit.variance_components.parameter)
    assert -0.5 < posterior.idata.log_likelihood["y"].mean() < 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correlation": "ar1"}, "has ties"),
        ({"family": "t", "correlation": "ar1"}, "cannot go with"),
        ({"sigma": 1, "noise": "varying"}, "already gives"),
        ({"sigma": 1, "weights": MCYCLE.w}, "only one"),
        ({"sigma": 0 * MCYCLE.w}, "must be positive"),
        ({"method": "spline", "time": MCYCLE.times}, "needs correlation"),
        ({"method": "loess", "family": "t"}, "does not apply"),
    ],
)
def test_pairs_that_cannot_work_say_so(options, message):
    with pytest.raises(bsm.InputError, match=message):
        bsm.smooth(MCYCLE.times, MCYCLE.accel, **options)


@pytest.mark.parametrize(
    "options", [{"family": "t"}, {"method": "auto"}, {"family": "t", "noise": "varying"}], ids=str
)
def test_many_equal_y_do_not_collapse_the_scale(options):
    x, y = wave(200, sigma=0.2)
    assert bsm.smooth(x, np.maximum(y, 0), **options).sigma > 0.03
    assert np.isfinite(bsm.smooth(x, 1.0 * (x > 0.9), k=20, **options).band().se).all()


@pytest.mark.parametrize("family", ["t", "laplace"])
def test_one_huge_outlier_moves_nothing(family):
    x, y = wave(200, sigma=0.1)
    y[50] = 1e6
    assert np.abs(bsm.smooth(x, y, family=family).fitted - np.sin(2 * np.pi * x)).max() < 0.15


def test_error_bars_far_from_the_scatter_are_reported():
    x, y = wave(60)
    assert "χ²/df" in bsm.smooth(x, y, sigma=1e-12).summary()
    assert "χ²/df" in bsm.smooth(x, 0 * y + 3, sigma=0.2).summary()
