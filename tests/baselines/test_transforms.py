"""Wavelets and REACT."""

import numpy as np
import pytest
import pywt
from numpy.testing import assert_allclose
from oracle import wave
from scipy import fft, stats
from scipy.integrate import quad

import bayesmooth as bsm
from bayesmooth.baselines import thresholds


@pytest.mark.parametrize(("n", "snr"), [(1024, 7), (2048, 7), (2048, 3)])
def test_blocks_has_half_the_splines_error(n, snr):
    x, truth = np.arange(n) / n, pywt.data.demo_signal("Blocks", n)
    y = truth + np.random.default_rng(0).normal(0, truth.std() / snr, n)
    wavelet, spline = (
        np.mean((bsm.smooth(x, y, m).fitted - truth) ** 2) for m in ("wavelet", "spline")
    )
    assert wavelet < 0.5 * spline


@pytest.mark.parametrize("n", [151, 1502, 36_755])
@pytest.mark.parametrize("boundary", ["symmetric", "periodic"])
def test_any_length_stays_aligned(n, boundary):
    truth = 5.0 * (np.arange(n) >= n // 3)
    y = truth + np.random.default_rng(n).normal(0, 0.1, n)
    assert (
        np.abs(bsm.smooth(np.arange(n), y, "wavelet", boundary=boundary).fitted - truth).max() < 0.5
    )


@pytest.mark.parametrize("name", ["db4", "sym8", "coif2"])
@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_agrees_with_pywavelets(name, mode):
    y = wave(256)[1]
    options = {"wavelet": name, "level": 3, "threshold": 0.6, "mode": mode, "boundary": "periodic"}

    def shifted(by):
        smooth, *details = pywt.wavedec(np.roll(y, by), name, "periodization", 3)
        details = [pywt.threshold(detail, 0.6, mode) for detail in details]
        return np.roll(pywt.waverec([smooth, *details], name, "periodization"), -by)

    assert_allclose(
        bsm.smooth(range(256), y, "wavelet", spin=False, **options).fitted, shifted(0), atol=1e-9
    )
    spun = np.mean([shifted(by) for by in range(8)], axis=0)
    assert_allclose(bsm.smooth(range(256), y, "wavelet", **options).fitted, spun, atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "wavelet", "wavelet": "db3"},
        {"method": "react"},
        {"method": "react", "transform": "dft"},
    ],
    ids=str,
)
def test_each_coefficient_has_its_variance_on_uneven_tied_x(options):
    x = bsm.datasets.load("faithful").eruptions[:70].to_numpy()
    fit = bsm.smooth(x, np.sin(x) + wave(70)[1], **options)
    raw = np.array([bsm.smooth(x, unit, **options).transform().raw for unit in np.eye(70)])
    assert_allclose(fit.transform().se, fit.sigma * np.linalg.norm(raw, axis=0), atol=1e-9)
    assert_allclose(fit.linear.leverage, fit.linear.matrix().diagonal(), atol=1e-9)
    assert fit.plot("transform").get_legend() is not None


def test_sure_minimises_steins_risk():
    z = np.random.default_rng(0).normal(0, 2, 200)

    def risk(t):
        return np.sum(np.minimum(z**2, t**2)) - 2 * np.sum(np.abs(z) <= t + 1e-12)

    assert risk(thresholds.sure(z, 200)) <= min(map(risk, np.linspace(0, 3.2, 999)))


def test_bayes_finds_the_threshold_of_the_true_prior():
    rng = np.random.default_rng(0)
    z = rng.normal(size=50_000) + rng.laplace(0, 2, 50_000) * (rng.random(50_000) < 0.1)
    t = thresholds.bayes(z, 50_000)
    above, below = (
        quad(lambda m: stats.norm.pdf(t - m) * stats.laplace.pdf(m, 0, 2), *ends)[0]
        for ends in ((0, 20), (-20, 0))
    )
    assert 0.1 * above / (0.1 * (above + below) + 0.9 * stats.norm.pdf(t)) == pytest.approx(
        0.5, abs=0.04
    )


def test_react_shrinks_monotonely_and_beats_every_nested_model():
    x = np.arange(200) / 200
    y = np.exp(np.sin(9 * x)) + np.random.default_rng(1).normal(0, 0.3, 200)
    fit, z = bsm.smooth(x, y, "react"), fft.dct(y, norm="ortho")
    gains = fft.dct(fit.fitted, norm="ortho") / z

    def risk(g):
        return np.sum(g**2 * fit.sigma**2 + (1 - g) ** 2 * (z**2 - fit.sigma**2))

    assert (np.diff(gains) < 1e-9).all()
    assert fit.edf == pytest.approx(gains.sum())
    nested = [risk(np.arange(200) < k) for k in range(1, 201)]
    assert risk(gains) < min(nested)
    assert bsm.smooth(x, y, "react", shrinkage="nested").smoothing["k"] == 1 + np.argmin(nested)


def test_the_nested_dft_is_the_harmonic_model():
    x, y = np.arange(120), wave()[1] + 3 * np.cos(np.arange(120) * np.pi / 30)
    fit = bsm.smooth(x, y, "react", transform="dft", shrinkage="nested", k=7)
    assert_allclose(
        fit.fitted, bsm.smooth(x, y, "fourier", period=120, k=7, lam=0).fitted, atol=1e-10
    )
    table = fit.transform()[1:]
    assert table.frequency[table.power.idxmax()] == pytest.approx(1 / 60)


def test_react_follows_the_data_where_x_is_skewed():
    rng = np.random.default_rng(1)
    x = rng.lognormal(0, 1.5, 3000)
    truth = np.sin(2 * np.log1p(x))
    fit = bsm.smooth(x, rng.normal(truth, 0.3), "react")
    assert np.sqrt(np.mean((fit.fitted - truth) ** 2)) < 0.07
    assert fit.sigma == pytest.approx(0.3, rel=0.05)
