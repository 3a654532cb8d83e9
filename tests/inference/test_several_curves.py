"""Several λ, against dense algebra and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import restricted_deviance
from scipy.optimize import approx_fprime

import bayesmooth as bsm

FORMULA = "y ~ s(a, k=10) + s(b, k=8) + s(c, k=6)"


def additive(seed, n=150):
    rng = np.random.default_rng(seed)
    a, b, c = rng.random((3, n))
    b = (a + b) / 2
    y = np.sin(6 * a) + np.cos(7 * b) + rng.normal(0, 0.3, n)
    return {"a": a, "b": b, "c": c, "y": y, "w": 1 + rng.random(n)}


def test_derivatives_are_exact():
    solution = bsm.fit(FORMULA, additive(0)).core.smoother.solution
    solve, scale, here = (
        solution.gaussian.retuned,
        solution.marginal.scale,
        np.array([-7.0, -5, -3]),
    )
    gradient, hessian = scale.derivatives(solve(np.exp(here)))
    assert_allclose(
        gradient, approx_fprime(here, lambda r: solve(np.exp(r)).score, 1e-6), atol=1e-4
    )
    numeric = approx_fprime(here, lambda r: scale.derivatives(solve(np.exp(r)))[0], 1e-6)
    assert_allclose(hessian, numeric, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_the_fit_is_the_blup_and_maximises_gml(seed):
    data = additive(seed)
    fit = bsm.fit(FORMULA, data, weights="w")
    m, y = fit.mixed_model(), data["y"]
    inverse = np.linalg.inv(m.Z @ m.G @ m.Z.T + m.R)
    beta = np.linalg.solve(m.X.T @ inverse @ m.X, m.X.T @ inverse @ y)
    assert_allclose(m.beta, beta, atol=1e-8)
    assert_allclose(m.u, m.G @ m.Z.T @ inverse @ (y - m.X @ beta), atol=1e-6)
    assert_allclose(m.X @ m.beta + m.Z @ m.u, fit.fitted, atol=1e-9)
    best = restricted_deviance(y, m.X, m.Z @ m.G @ m.Z.T + m.R)
    for block in m.blocks.values():
        for variance in [
            *np.logspace(-3, 6, 19),
            *(m.G[block, block][0, 0] * np.array([0.99, 1.01])),
        ]:
            changed = m.G.diagonal().copy()
            changed[block] = variance
            assert restricted_deviance(y, m.X, (m.Z * changed) @ m.Z.T + m.R) > best - 1e-7
    assert fit.optimizer.converged


def test_lam_maximises_wahbas_gml():
    data = additive(1, 40)

    def gml(lam):
        rest = np.eye(40) - bsm.smooth(data["a"], data["y"], knots="all", lam=lam).linear.matrix()
        return data["y"] @ rest @ data["y"] / np.exp(np.log(np.linalg.eigvalsh(rest)[2:]).mean())

    lam = bsm.smooth(data["a"], data["y"], knots="all").smoothing["lam"]
    assert gml(lam) < min(gml(lam * factor) for factor in (0.01, 0.99, 1.01, 100))


@pytest.mark.parametrize("formula", ["y ~ s(a, k=10)", "y ~ s(a, k=10) + s(b, k=8)"])
def test_mixedlm_finds_our_lam(formula):
    fit = bsm.fit(formula, additive(2), weights="w")
    result = fit.mixed_model().to_statsmodels().fit(reml=True)
    assert_allclose(result.vcomp / result.scale, 1, rtol=1e-3)
    assert result.scale == pytest.approx(fit.sigma**2, rel=1e-4)
    assert_allclose(result.fe_params, fit.mixed_model().beta, atol=1e-4)


def test_a_straight_line_is_an_ordinary_answer():
    fit = next(f for s in range(9) if (f := bsm.fit(FORMULA, additive(s))).terms.lam[2] == np.inf)
    assert fit.optimizer.converged
    assert fit.optimizer.boundary == ("s(c)",)
    assert fit.terms.edf[2] == pytest.approx(1)
    wide, held = (fit.band(term="s(c)", conditional=flag).se for flag in (False, True))
    assert (wide > held).all()


def test_fixed_and_free_curves_mix():
    fit = bsm.fit("y ~ s(a, df=5) + s(b) + s(c, lam=0, k=5)", additive(3))
    assert_allclose(fit.terms.edf[[0, 2]], 4, atol=1e-6)


@pytest.mark.parametrize("select", ["gcv", "cv"])
def test_cross_validation_over_several_curves(select):
    data = additive(4, 80)

    def criterion(lam):
        fit = bsm.fit(f"y ~ s(a, k=10, lam={lam[0]}) + s(b, k=8, lam={lam[1]})", data)
        kept = 1 - (fit.edf / 80 if select == "gcv" else fit.linear.leverage)
        return np.mean((fit.residuals / kept) ** 2)

    lam = bsm.fit("y ~ s(a, k=10) + s(b, k=8)", data, select=select).terms.lam.to_numpy()
    assert criterion(lam) < min(
        criterion(lam * f) for f in ([1.1, 1], [0.9, 1], [1, 1.1], [1, 0.9])
    )


def test_an_unpenalised_term_gets_the_f_test():
    import statsmodels.formula.api as smf

    data = additive(5)
    ours = bsm.fit("y ~ a + s(c, basis='polynomial', degree=2, lam=0)", data).terms.p_value[0]
    full, null = (smf.ols(f, data).fit() for f in ("y ~ a + c + I(c**2)", "y ~ a"))
    assert ours == pytest.approx(full.compare_f_test(null)[1], abs=0.015)


def test_profile_has_its_minimum_at_the_fit():
    fit = bsm.fit(FORMULA, additive(0))
    profile = fit.profile("s(b)")
    assert np.log(profile.lam[profile.reml.idxmin()] / fit.terms.lam[1]) == pytest.approx(
        0, abs=0.2
    )
    assert profile.edf.is_monotonic_decreasing


def test_noise_free_additive_data():
    data = additive(0)
    data["y"] = data["a"] ** 3 + 2 * data["b"]
    fit = bsm.fit(FORMULA, data)
    assert np.abs(fit.residuals).max() < 1e-7
    assert np.isfinite(fit.band().se).all()
