"""Kernel and loess against direct weighted least squares."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import wave

import bayesmooth as bsm

SHAPES = {
    "epanechnikov": lambda u: np.maximum(1 - u**2, 0),
    "gaussian": lambda u: np.exp(-(u**2) / 2),
    "uniform": lambda u: 1.0 * (np.abs(u) <= 1),
    "tricube": lambda u: np.maximum(1 - np.abs(u) ** 3, 0) ** 3,
}


def direct(x, w, point, h, kernel, degree):
    root = np.sqrt(w * SHAPES[kernel]((x - point) / h))
    return np.linalg.pinv(np.vander((x - point) / h, degree + 1) * root[:, None])[-1] * root


@pytest.mark.parametrize("kernel", SHAPES)
@pytest.mark.parametrize("degree", [0, 1])
@pytest.mark.parametrize("window", [{"bandwidth": 0.13}, {"neighbors": 25}])
def test_kernel_is_weighted_least_squares(kernel, degree, window):
    (x, y), at = wave(), np.linspace(0, 1, 9)
    fit = bsm.smooth(x, y, "kernel", weights=1 + x, kernel=kernel, degree=degree, **window)
    widths = [window.get("bandwidth") or np.sort(np.abs(x - a))[24] for a in at]
    rows = np.array(
        [direct(x, 1 + x, a, h, kernel, degree) for a, h in zip(at, widths, strict=True)]
    )
    assert_allclose(fit.predict(at), rows @ y, atol=1e-10)
    assert_allclose(fit.band(at).se, fit.sigma * np.sqrt(rows**2 @ (1 / (1 + x))))
    assert fit.band().attrs["interval"] == "confidence"


def test_the_plain_average_is_priestley_and_chaos():
    x, y = np.arange(100) / 100, wave(100)[1]
    fit = bsm.smooth(x, y, "kernel", kernel="gaussian", bandwidth=0.05, normalize=False)
    density = SHAPES["gaussian"]((x[:, None] - x) / 0.05) / np.sqrt(2 * np.pi)
    assert_allclose(fit.fitted, density @ y / (100 * 0.05))


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kernel", ["epanechnikov", "gaussian"])
def test_cross_validation_finds_the_global_minimum(seed, kernel):
    rng = np.random.default_rng(seed)
    x = np.linspace(0, 1, 50)
    y = sum(np.sin(f * x + p) for f, p in rng.random((6, 2)) * 30) + rng.normal(0, 0.7, 50)

    def criterion(h):
        weights = SHAPES[kernel]((x[:, None] - x) / h) * (1 - np.eye(50))
        return np.mean((y - weights @ y / weights.sum(axis=1)) ** 2)

    fit = bsm.smooth(x, y, "kernel", kernel=kernel)
    best = min(map(criterion, np.geomspace(0.021, 2, 600)))
    assert (
        criterion(max(fit.smoothing["bandwidth"], 0.0205 * (kernel != "gaussian"))) <= best * 1.0001
    )


def test_a_search_limit_is_reported():
    x = np.arange(40.0)
    assert "largest window" in bsm.smooth(x, (-1) ** x, "kernel").summary()


@pytest.mark.parametrize("spacing", ["uniform", "log-normal", "gap", "ties"])
@pytest.mark.parametrize("span", [0.02, 0.2, 0.75])
def test_large_loess_is_within_a_twentieth_of_a_standard_error(spacing, span):
    rng, n = np.random.default_rng(0), 100_000
    u = rng.random(n)
    x = {"uniform": u, "log-normal": np.exp(5 * u), "gap": u + 3 * (u > 0.4), "ties": u.round(3)}[
        spacing
    ]
    y = np.sin(2 * np.pi * u**3) ** 3 + rng.normal(0, 0.3, n)
    fit, at = bsm.smooth(x, y, "loess", span=span), x[:25]
    band = fit.band(at)
    for point, estimate, se in zip(at, band.estimate, band.se, strict=True):
        h = np.partition(np.abs(x - point), int(n * span) - 1)[int(n * span) - 1]
        near = np.abs(x - point) < h
        row = direct(x[near], 1, point, h, "tricube", 2)
        assert abs(estimate - row @ y[near]) < 0.05 * se
        assert se == pytest.approx(fit.sigma * np.linalg.norm(row), rel=0.01)
    assert_allclose(fit.fitted[:25], band.estimate, atol=1e-12)
    assert_allclose(fit.linear.weights(at) @ y, band.estimate, atol=1e-9)


def test_a_variable_bandwidth_suits_an_uneven_curve():
    errors = []
    for seed in range(6):
        x, y = wave(400, seed)
        truth = np.sin(2 * np.pi * x**3) ** 3
        y += truth - np.sin(2 * np.pi * x)
        fits = [bsm.smooth(x, y, "kernel", adaptive=flag) for flag in (False, True)]
        errors.append([np.mean((fit.fitted - truth) ** 2) for fit in fits])
    fixed, variable = np.mean(errors, axis=0)
    assert variable < 0.9 * fixed


def test_robust_loess_ignores_outliers_and_an_empty_window_is_marked():
    data = bsm.datasets.load("exb")
    robust, plain = (bsm.smooth(data.x, data.y, "loess", robust=flag) for flag in (True, False))
    assert np.abs(robust.fitted).max() < robust.sigma < 5 < plain.fitted.max()
    band = bsm.smooth([0, 0.1, 0.2, 5, 5.1], [1, 1, 1, 3, 3], "kernel", bandwidth=0.3).band(
        [0.1, 2.6]
    )
    assert band.extrapolated.tolist() == [False, True]
    assert band.estimate[1] == pytest.approx(2)


@pytest.mark.parametrize(
    ("method", "options"),
    [("loess", {}), ("kernel", {"degree": 1, "select": "gcv"}), ("kernel", {"adaptive": True})],
)
def test_ties_among_many_rows_do_not_change_the_chosen_smoothing(method, options):
    rng = np.random.default_rng(0)
    x, noise = rng.random(120_000), rng.normal(0, 0.3, 120_000)
    apart, tied = (bsm.smooth(u, np.sin(7 * u) + noise, method, **options) for u in (x, x.round(3)))
    assert_allclose(tied.edf, apart.edf, rtol=0.4)
    assert (tied.fitted - np.sin(7 * x.round(3))).std() < 0.008


def test_robust_loess_is_not_misled_by_a_mass_of_zeros():
    rng = np.random.default_rng(0)
    x = rng.random(500)
    truth = np.maximum(np.sin(2 * np.pi * x), 0)
    fit = bsm.smooth(x, rng.normal(truth, 0.2 * (truth > 0)), "loess", robust=True)
    assert fit.sigma == pytest.approx(0.2, rel=0.2)
    assert (fit.fitted - truth).std() < 0.04
