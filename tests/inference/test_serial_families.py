"""Counts and other families whose errors run together in time."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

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
    assert fit.edf < 7 < bsm.smooth(x, y, correlation="none").edf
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
    with pytest.raises(bsm.InputError, match="correlation cannot go with quantile"):
        bsm.smooth(*daily(2)[:2], quantile=0.9, correlation="ar1")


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
