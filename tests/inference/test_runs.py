"""Errors that run together in time, beneath a scatter that is independent."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.signal import lfilter
from scipy.stats import multivariate_normal

import bayesmooth as bsm
from bayesmooth.inference.series import Series


def daily(seed, n=200, rho=0.8):
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, n)
    mean = 5 * np.exp(0.8 * np.sin(4 * x))
    spell = lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 100))[100:]
    return x, rng.poisson(mean * np.exp(spell / 2 - 1 / 8)), mean


def correlations(steps, rho, nugget):
    lags = np.abs(np.subtract.outer(steps, steps))
    return np.where(lags == 0, 1.0, (1 - nugget) * rho**lags)


@pytest.fixture(scope="module")
def fit():
    return bsm.smooth(*daily(2)[:2])


@pytest.mark.parametrize("ratio", [0.0, 0.5, 8.0])
def test_the_filter_whitens_ar1_noise_with_a_nugget(ratio):
    gaps = np.random.default_rng(0).uniform(0.3, 3, 13)
    series = Series(np.maximum(np.arange(13) - 1, 0), np.append(np.inf, gaps[1:]), nugget=ratio)
    root = series.whitening(0.8).dense()
    dense = correlations(gaps.cumsum(), 0.8, 1 - series.shared(0.8))
    np.testing.assert_allclose(root @ dense @ root.T, np.eye(13), atol=1e-12)


def test_a_short_memory_keeps_the_variance_of_a_long_mean():
    series = Series(np.maximum(np.arange(400) - 1, 0), np.append(np.inf, np.ones(399)))
    series = replace(series, nugget=12.0)
    exact = np.linalg.inv(correlations(np.arange(400), 0.9, 1 - series.shared(0.9))).sum()
    assert np.sum((series.whitening(0.9) @ np.ones(400)) ** 2) == pytest.approx(exact, rel=0.05)


def test_a_line_solves_the_estimating_equations():
    x, y, _ = daily(3)
    line = bsm.fit("y ~ x", {"x": x, "y": y}, family="negbin", correlation="ar1+nugget")
    found, mu = line.variance_components.set_index("parameter").estimate, line.fitted
    sd = np.sqrt(mu + mu**2 / found["theta"])
    covariance = correlations(np.arange(200), found["rho"], found["nugget"]) * np.outer(sd, sd)
    slopes = mu[:, None] * np.column_stack([np.ones(200), x])
    information = slopes.T @ np.linalg.solve(covariance, slopes)
    score = slopes.T @ np.linalg.solve(covariance, y - mu)
    assert np.sqrt(score @ np.linalg.solve(information, score)) < 0.05  # standard errors


def test_the_default_takes_runs_of_counts_for_noise(fit):
    x, y, mean = daily(2)
    assert fit.smoothing["correlation"] == "ar1+nugget"
    assert fit.edf < 7 < bsm.smooth(x, y, "spline", family="negbin").edf
    assert fit.check().ok.all()
    band = fit.band(x)
    assert np.mean((band.lower < mean) & (mean < band.upper)) > 0.9


def test_a_clean_step_is_not_a_run():
    x = np.linspace(0, 1, 150)
    assert "correlation" not in bsm.smooth(x, x > 0.45).smoothing


def test_its_smoothing_gives_the_same_curve(fit):
    again = bsm.smooth(*daily(2)[:2], **fit.smoothing)
    assert np.abs(again.fitted / fit.fitted - 1).max() < 0.005


def test_it_is_saved_with_its_nugget(fit, tmp_path):
    fit.save(tmp_path / "fit.zip")
    loaded = bsm.load(tmp_path / "fit.zip")
    np.testing.assert_allclose(loaded.band().upper, fit.band().upper)
    np.testing.assert_allclose(loaded.variance_components.upper, fit.variance_components.upper)


def test_simulated_counts_have_the_fitted_correlation(fit):
    found = fit.variance_components.set_index("parameter").estimate
    counts = fit.simulate(100, seed=0)
    errors = (counts - fit.fitted) / np.sqrt(fit.fitted + fit.fitted**2 / found["theta"])
    # Differences leave out the doubt about the curve, which neighbours share.
    near, far = (np.mean((errors[:, lag:] - errors[:, :-lag]) ** 2) / 2 for lag in (1, 4))
    rho = found["rho"]
    assert far - near == pytest.approx((1 - found["nugget"]) * (rho - rho**4), abs=0.04)
    assert np.array_equal(counts, counts.round())


def test_what_has_no_joint_law_is_refused(fit):
    with pytest.raises(bsm.InputError, match="no joint likelihood"):
        fit.pymc_model()
    with pytest.raises(bsm.InputError, match="correlation cannot go with family"):
        bsm.smooth(*daily(2)[:2], family="shash", correlation="ar1")
    with pytest.raises(bsm.InputError, match="correlation cannot go with censored"):
        bsm.smooth(*daily(2)[:2], censored=np.arange(200) % 2, correlation="ar1")


@pytest.mark.parametrize("correlation", ["ar1", "ar1+nugget"])
def test_a_long_run_of_zeros_takes_a_stated_correlation(correlation):
    x = np.arange(200)
    y = np.random.default_rng(0).poisson(3 * (x > 80))
    band = bsm.smooth(x, y, correlation=correlation).band([30, 150])
    assert band.upper[0] < 0.3
    plain = bsm.smooth(x, y, correlation="none").band([150])  # which these readings are
    assert abs(band.estimate[1] - plain.estimate[0]) < plain.se[0]


def measured(seed, n=600, rho=0.93):
    rng, x = np.random.default_rng(seed), np.linspace(0, 1, n)
    spell = lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n + 200))[200:]
    return x, np.sin(4 * x) + 0.3 * (spell + rng.normal(size=n))


def test_the_default_finds_runs_beneath_errors_of_measurement():
    x, y = measured(0)
    fit = bsm.smooth(x, y)
    found = fit.variance_components.set_index("parameter")
    assert fit.smoothing["correlation"] == "ar1+nugget"
    assert fit.edf < 8 < bsm.smooth(x, y, correlation="ar1").edf
    assert found.lower["rho"] < 0.93 < found.upper["rho"]
    assert found.lower["nugget"] < 0.5 < found.upper["nugget"]
    assert np.abs(bsm.smooth(x, y, **fit.smoothing).fitted - fit.fitted).max() < 0.005


def test_a_line_with_a_nugget_is_at_the_dense_optimum_of_reml():
    # The nugget is modest here. Under a very large one, the filter's short memory would show.
    rng, x = np.random.default_rng(1), np.linspace(0, 1, 120)
    y = x + lfilter([1], [1, -0.7], rng.normal(size=120)) + 0.8 * rng.normal(size=120)
    line = bsm.fit("y ~ x", {"x": x, "y": y}, correlation="ar1+nugget")
    design = np.column_stack([np.ones(120), x])

    def dense(point):
        inverse = np.linalg.inv(correlations(np.arange(120), *point))
        information = design.T @ inverse @ design
        errors = y - design @ np.linalg.solve(information, design.T @ inverse @ y)
        logs = np.linalg.slogdet(information)[1] - np.linalg.slogdet(inverse)[1]
        return 118 * np.log(errors @ inverse @ errors) + logs, y - errors

    best = minimize(lambda p: dense(p)[0], [0.6, 0.4], bounds=[(0, 0.99), (0, 0.99)]).fun
    score, fitted = dense(line.variance_components.estimate.to_numpy()[1:])
    assert score == pytest.approx(best, abs=0.02)
    np.testing.assert_allclose(line.fitted, fitted, atol=1e-3)


def test_a_nugget_of_zero_at_scattered_times():
    rng = np.random.default_rng(0)
    x, y = np.sort(rng.random(180)), np.cumsum(rng.normal(size=180))
    assert np.isfinite(bsm.smooth(x, y, "spline", correlation="ar1+nugget").band().se).all()


def test_two_peaks_are_not_given_up_to_a_nugget():
    x = np.linspace(0, 1, 400)
    truth = np.exp(-(((x - 0.2) / 0.03) ** 2)) + 0.7 * np.exp(-(((x - 0.7) / 0.05) ** 2))
    for seed in range(4):
        fit = bsm.smooth(x, truth + np.random.default_rng(seed).normal(0, 0.1, 400))
        assert np.mean((fit.fitted - truth) ** 2) < 0.002


def test_rho_comes_back_from_near_one_once_the_seasons_are_found():
    data = bsm.datasets.load("co2")
    fit = bsm.smooth(np.arange(len(data)), data["co2"])
    assert fit.variance_components.set_index("parameter").estimate["rho"] < 0.95
    assert abs(fit.residuals.mean()) < 0.1


def test_a_quantile_does_not_follow_runs():
    x, y = measured(0, 300, 0.8)
    free, independent = (bsm.smooth(x, y, quantile=0.7, **o) for o in ({}, {"correlation": "none"}))
    assert "correlation" in free.smoothing
    assert free.edf < independent.edf / 2


@pytest.mark.long
@pytest.mark.sampling
def test_pymc_and_arviz_have_the_likelihood_of_noise_with_a_nugget():
    x, y = measured(1, 13, 0.7)
    fit = bsm.fit("y ~ x", {"x": x, "y": y + np.sin(9 * x)}, correlation="ar1+nugget")
    _, rho, nugget = fit.variance_components.estimate
    model, y = fit.pymc_model(), y + np.sin(9 * x)
    point = model.initial_point()
    outputs = model.replace_rvs_by_values([model["mu"], model["sigma"]])
    mu, sigma = model.compile_fn(outputs, inputs=model.value_vars)(point)
    law = multivariate_normal(mu, sigma**2 * correlations(np.arange(13), rho, nugget))
    assert model.compile_logp(vars=[model["y"]])(point) == pytest.approx(law.logpdf(y))

    idata = fit.sample(600, chains=2, seed=0).idata
    draw = idata.posterior.isel(chain=0, draw=0)
    rho, ratio = float(draw["rho"]), nugget / (1 - nugget) / (1 - rho**2)
    dense = correlations(np.arange(13), rho, 1 - 1 / (1 + ratio * (1 - rho**2)))
    law = multivariate_normal(np.polyval(draw["beta"][::-1], x), float(draw["sigma"]) ** 2 * dense)
    assert float(idata.log_likelihood["y"][0, 0].sum()) == pytest.approx(law.logpdf(y))


@pytest.mark.long
@pytest.mark.sampling
def test_the_posterior_agrees_with_the_default_band(fit):
    sampled, band = fit.sample(500, chains=2, seed=0).band(), fit.band()
    assert np.mean(sampled.se / band.se) == pytest.approx(1, abs=0.15)
    assert np.abs((sampled.estimate - band.estimate) / band.se).max() < 0.5


@pytest.mark.long
def test_bands_cover_the_mean_of_counts_with_runs():
    held = []
    for x, y, mean in map(daily, range(30)):
        band = bsm.smooth(x, y).band(x)
        held.append(np.mean((band.lower < mean) & (mean < band.upper)))
    assert np.mean(held) > 0.9
