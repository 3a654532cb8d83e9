"""Each basis against the formula that the docs give for it."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import Ridge, wave
from scipy.special import gamma, kv

import bayesmooth as bsm
from bayesmooth.bases import BASES
from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.pspline import PSpline
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.options import read_options


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *(("spline", {"order": order}) for order in (1, 2, 3)),
        ("cyclic", {"period": 6}),
        ("fourier", {"period": 6}),
        ("polynomial", {}),
    ],
)
def test_the_penalty_is_the_integral(method, options):
    x = Covariate("x", np.append(2 + 6 * wave()[0], [2, 8]), Numbers())
    basis, order = read_options(BASES, method, options).build(x, 9), options.get("order", 2)
    rows = basis.functions.rows(2 + 6 * (np.arange(200_000) + 0.5) / 200_000, order)
    values = rows @ basis.wiggle
    assert_allclose(values.T @ values * 6 / 200_000, np.eye(values.shape[1]), atol=1e-4)
    assert_allclose(rows @ basis.null, 0, atol=1e-9)


def test_truncated_is_a_ridge_on_hinges():
    (x, y), knots = wave(), np.linspace(0, 1, 8)
    fit = bsm.smooth(x, y, "truncated", knots=knots, lam=0.01)
    design = np.column_stack([x**0, x, np.maximum(x[:, None] - knots[1:-1], 0)])
    assert_allclose(fit.fitted, Ridge(design, 0.1 * np.eye(8)[2:], y).fitted)
    assert_allclose(fit.basis(x), design, atol=1e-12)


def test_unpenalised_polynomial_and_fourier_are_least_squares():
    (x, y), at = wave(), np.array([-0.5, 0.3, 2])
    cubic = bsm.smooth(x, y, "polynomial", degree=3, lam=0)
    assert_allclose(cubic.predict(at), np.polyval(np.polyfit(x, y, 3), at))
    design = np.column_stack(
        [x**0, *(f(2 * np.pi * j * x) for j in (1, 2) for f in (np.sin, np.cos))]
    )
    harmonic = bsm.smooth(x, y, "fourier", period=1, k=5, lam=0)
    assert_allclose(harmonic.fitted, design @ np.linalg.lstsq(design, y, rcond=None)[0])


@pytest.mark.parametrize("method", ["cyclic", "fourier"])
def test_months_join_but_december_is_not_january(method):
    data = bsm.datasets.load("nottem")
    fit = bsm.smooth(data.month, data.temp + 8 * (data.month == 12), method, period=12)
    for order in (0, 1, 2):
        assert_allclose(*fit.predict([1 + 1e-9, 13 - 1e-9], derivative=order), atol=1e-6)
    assert fit.predict(12) - fit.predict(1) > 5


@pytest.mark.parametrize(("kernel", "nu"), [("matern32", 1.5), ("matern52", 2.5), ("rbf", None)])
def test_gp_is_close_to_the_exact_process(kernel, nu):
    def covariance(a, b):
        r = np.abs(a[:, None] - b) / 0.3 + 1e-12
        if nu is None:
            return np.exp(-(r**2) / 2) / 0.1
        return 2 ** (1 - nu) / gamma(nu) * (s := (2 * nu) ** 0.5 * r) ** nu * kv(nu, s) / 0.1

    (x, y), at = wave(), np.array([0.1, 0.5, 0.93, 9.0])
    fit = bsm.smooth(x, y, "gp", kernel=kernel, lengthscale=0.3, lam=0.1)
    level = 1e7  # a flat prior on the constant
    gain = np.linalg.solve(covariance(x, x) + level + np.eye(len(x)), covariance(x, at) + level)
    variance = 10 + level - np.sum(gain * (covariance(x, at) + level), axis=0)
    assert_allclose(fit.predict(at), y @ gain, atol=2e-3)
    assert_allclose(fit.band(at).se / fit.sigma, np.sqrt(variance), rtol=0.01)


def test_gp_lengthscale_is_at_the_reml_optimum():
    x, y = wave(200)
    fit = bsm.smooth(x, y, "gp")
    alternatives = [
        bsm.smooth(x, y, "gp", lengthscale=fit.smoothing["lengthscale"] * f) for f in (0.9, 1.1)
    ]
    assert fit.optimizer.scores[-1] < min(
        alternative.optimizer.scores[-1] for alternative in alternatives
    )


def test_curvature_knots_go_where_the_curve_bends():
    x, y = wave(1000)
    truth = np.sin(2 * np.pi * x**3) ** 3
    y += truth - np.sin(2 * np.pi * x)
    fits = [bsm.smooth(x, y, knots=rule, k=14) for rule in ("curvature", "uniform")]
    assert np.median(fits[0].smoothing["knots"]) > np.median(x)
    assert np.mean((fits[0].fitted - truth) ** 2) < 0.7 * np.mean((fits[1].fitted - truth) ** 2)


@pytest.mark.parametrize("order", [1, 3])
def test_knots_at_every_x_give_the_exact_spline_of_any_order(order):
    x, y = wave(25)
    kernel = np.abs(x[:, None] - x) ** (2 * order - 1) * (-1) ** order / (2 * gamma(2 * order))
    null, lam = np.vander(x, order), 10.0 ** (1 - 2 * order)
    system = np.block([[kernel + lam * np.eye(25), null], [null.T, np.zeros((order, order))]])
    exact = y - lam * np.linalg.solve(system, np.append(y, np.zeros(order)))[:25]
    assert_allclose(bsm.smooth(x, y, knots="all", order=order, lam=lam).fitted, exact, atol=1e-7)


@dataclass(frozen=True, kw_only=True)
class Stiff(PSpline):
    stiffness: float = 1.0

    description: ClassVar[str] = "a stiffened P-spline"

    def build(self, x, k):
        basis = super().build(x, k)
        return replace(basis, wiggle=basis.wiggle / np.sqrt(self.stiffness))


def test_a_basis_with_a_new_option_needs_only_its_line(monkeypatch, tmp_path):
    monkeypatch.setitem(BASES, "stiff", Stiff)
    x, y = wave()
    expected = bsm.smooth(x, y, "pspline", lam=40).fitted
    fit = bsm.smooth(x, y, "stiff", stiffness=4, lam=10)
    assert_allclose(fit.fitted, expected)
    by_formula = bsm.fit("y ~ s(x, basis='stiff', lam=10)", {"x": x, "y": y}, stiffness=4)
    assert_allclose(by_formula.fitted, expected)
    many = bsm.smooth_many(x, np.tile(y, (3, 1)).T, "stiff", stiffness=4, lam=10)
    assert_allclose(many.fitted[:, 2], expected)
    fit.report(tmp_path / "fit.html")
    assert Stiff.description in (tmp_path / "fit.html").read_text(encoding="utf-8")
