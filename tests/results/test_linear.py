import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracle import wave

import bayesmooth as bsm


def test_the_smoothing_spline_has_reinschs_penalty():
    x = np.sort(np.arange(15) + wave(15)[0] / 2)
    gap = np.diff(x)
    second = np.diff(np.diff(np.eye(15), axis=0) / gap[:, None], axis=0)
    gram = np.diag(gap[1:] + gap[:-1]) / 3 + (np.diag(gap[1:-1], 1) + np.diag(gap[1:-1], -1)) / 6
    linear = bsm.smooth(x, np.sin(x), knots="all", lam=2).linear
    assert_allclose(
        linear.implied_penalty(), 2 * second.T @ np.linalg.solve(gram, second), atol=1e-8
    )


@pytest.mark.parametrize("knots", ["quantile", "all"])
def test_eigenvalues_are_the_transfer_function(knots):
    fit = bsm.smooth(*wave(), knots=knots)
    values, vectors = fit.linear.spectrum()
    assert_allclose(fit.linear.matrix() @ vectors, vectors * values, atol=1e-9)
    assert_allclose(values[:2], 1)
    assert values.sum() == pytest.approx(fit.edf)
    assert fit.linear.df_variance == pytest.approx(values @ values)


@pytest.mark.parametrize("knots", ["quantile", "all"])
def test_only_square_results_refuse_many_rows(knots):
    linear = bsm.smooth(*wave(20_000), knots=knots).linear
    assert linear.df_variance < linear.df_trace < linear.df_fit
    assert linear.weights([0.5]).sum() == pytest.approx(1)
    for square in (linear.matrix, linear.implied_penalty):
        with pytest.raises(bsm.InputError, match="limit is 5,000"):
            square()


def test_a_term_of_the_chain_is_that_of_the_dense_form():
    x, y = wave(40)
    chain, dense = bsm.smooth(x, y, knots="all", lam=1e-3), bsm.smooth(x, y, knots=x, lam=1e-3)
    assert_allclose(chain.band(x, term="s(x)").se, dense.band(x, term="s(x)").se, rtol=1e-6)
    assert_allclose(
        chain.draws(9000, x, term="s(x)", seed=0).std(0), chain.band(x, term="s(x)").se, 0.04
    )
    assert_allclose(chain.coefficients.se, dense.coefficients.se)
    sides = {"x": x[0]}, {"x": x[1]}
    assert_allclose(chain.contrast(*sides).se, dense.contrast(*sides).se, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"correlation": "ar1"}], ids=str)
@pytest.mark.parametrize("terms", ["s(x, k=12)", "s(x, k=8) + s(z, basis='polynomial') + re(g)"])
def test_the_shortcuts_agree_with_the_matrix(terms, options):
    rng = np.random.default_rng(0)
    x, g, w = np.arange(150) / 150, np.arange(150) // 30, rng.uniform(1e4, 3e4, 150)
    y = np.sin(6 * x) + g % 2 + np.convolve(rng.normal(0, 0.2, 152), np.ones(3), "valid")
    data = {"x": x, "y": y, "g": g, "z": rng.lognormal(size=150)}
    linear = bsm.fit(f"y ~ {terms}", data, weights=w, **options, time=x if options else None).linear
    matrix, (values, vectors) = linear.matrix(), linear.spectrum(6)
    assert_allclose(linear.leverage, matrix.diagonal(), atol=1e-9)
    assert_allclose(linear.variance_reduction(), (matrix**2).sum(axis=1), rtol=1e-6)
    assert_allclose(values[:6], np.linalg.svdvals(matrix)[:6], atol=1e-8)
    assert_allclose(matrix @ matrix.T @ vectors, vectors * values[:6] ** 2, atol=1e-8)
    assert_allclose(vectors.T @ vectors, np.eye(6), atol=1e-8)
