"""Nested and crossed models against dense algebra."""

import io
import pickle
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import restricted_deviance
from scipy import sparse
from scipy.optimize import approx_fprime

import bayesmooth as bsm
from bayesmooth.numerics import progress

FORMULAS = [
    "y ~ s(x, k=7) + s(x, group=a, k=6)",
    "y ~ s(x, k=7) + s(x, group=a/b, k=5)",
    "y ~ s(x, k=7) + re(a/b/c)",
    "y ~ s(x, k=7) + s(x, group=a, k=5, correlated=1) + s(x, group=item, k=5)",
    "y ~ x + re(a/b, slope=x) + re(item) + re(c)",
    "y ~ s(x, k=6) + s(x, group=a, k=5) + s(z, group=a, k=4)",
    "y ~ x + s(x, group=a, basis='cyclic', period=1, k=5)",
]


def unbalanced(seed=0, n=220):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.random(n), "z": rng.random(n), "w": 1 + rng.random(n)})
    data["a"] = rng.choice(8, n, p=np.arange(1, 9) / 36)
    data["b"], data["c"], data["item"] = rng.choice(3, n), rng.choice(2, n), rng.choice(6, n)
    data["y"] = np.sin(5 * data.x) + rng.normal(0, 0.2, n)
    for group in (data.a, data.a * 3 + data.b, data.a * 6 + data.b * 2 + data.c, data["item"]):
        own = rng.normal(0, 0.3, (3, 48))[:, group]
        data["y"] += own[0] + own[1] * data.x + own[2] * np.cos(5 * data.x)
    return data


@pytest.mark.parametrize("formula", FORMULAS)
def test_agrees_with_dense_algebra(formula):
    data = unbalanced()
    fit = bsm.fit(formula, data, method="spline", weights="w")
    m, y = fit.mixed_model(), data.y.to_numpy()
    assert all(map(sparse.issparse, (m.Z, m.G, m.R)))
    signal, noise = (m.Z @ m.G @ m.Z.T).toarray(), m.R.toarray()
    inverse = np.linalg.inv(signal + noise)
    fixed = np.linalg.inv(m.X.T @ inverse @ m.X)
    smoother = np.eye(len(y)) - noise @ (inverse - inverse @ m.X @ fixed @ m.X.T @ inverse)
    assert_allclose(fit.fitted, smoother @ y, atol=1e-8)
    assert_allclose(m.X @ m.beta + m.Z @ m.u, fit.fitted, atol=1e-8)
    assert_allclose(fit.linear.matrix(), smoother, atol=1e-8)
    assert fit.edf == pytest.approx(np.trace(smoother))
    assert fit.sigma**2 == pytest.approx(data.w @ fit.residuals**2 / (len(y) - fit.edf))
    se = fit.band(data, conditional=True).se
    assert_allclose(se, fit.sigma * np.sqrt((smoother @ noise).diagonal()), rtol=1e-7)
    draws = fit.draws(4000, data[:12], conditional=True, seed=0)
    assert_allclose(
        np.cov(draws.T), fit.sigma**2 * (smoother @ noise)[:12, :12], atol=0.1 * se.max() ** 2
    )

    best, rng = restricted_deviance(y, m.X, signal + noise), np.random.default_rng(1)
    state = fit.core.smoother.solution.gaussian
    assert fit.optimizer.converged
    for block in m.blocks.values():
        part = (m.Z[:, block] @ m.G[block, block] @ m.Z[:, block].T).toarray()
        for change in (-0.03, 0.03):
            assert restricted_deviance(y, m.X, signal + change * part + noise) > best - 1e-6
    for _ in range(20):
        moved = state.t + rng.normal(0, 0.1, len(state.t))
        assert state.marginal.at(moved, state.solved.lam).score > state.score


@pytest.mark.parametrize("formula", FORMULAS[1:5])
def test_the_gradient_is_exact(formula):
    state = bsm.fit(formula, unbalanced()).core.smoother.solution.gaussian
    count = len(state.t)
    here = np.append(state.t + 0.3, np.full(len(state.solved.lam), -4.0))

    def at(point):
        return state.marginal.at(point[:count], np.exp(point[count:]))

    assert_allclose(
        state.marginal.scale.derivatives(at(here))[0],
        approx_fprime(here, lambda p: at(p).score, 1e-6),
        atol=2e-4,
    )


def test_a_balanced_layout_has_its_closed_form():
    g = np.repeat(np.arange(12), 5)
    rng = np.random.default_rng(0)
    y = rng.normal(0, 2, 12)[g] + rng.normal(0, 1, 60)
    fit, means = bsm.fit("y ~ re(g)", {"g": g, "y": y}), y.reshape(12, 5).mean(axis=1)
    within = np.sum((y - means[g]) ** 2) / 48
    expected = np.sqrt([means.var(ddof=1) - within / 5, within])
    assert_allclose(fit.variance_components.estimate, expected, rtol=1e-4)
    assert fit.coefficients.se[0] ** 2 == pytest.approx(means.var(ddof=1) / 12 * 11 / 9, rel=0.05)
    result = fit.mixed_model().to_statsmodels().fit()
    assert_allclose(result.vcomp / result.scale, 1, rtol=2e-3)


def test_small_groups_shrink_and_have_wider_bands():
    data = unbalanced().query("a > 1")
    extra = {"x": [*np.linspace(0, 1, 17), 0.4, 0.6, 0.5], "a": [20] * 17 + [21] * 2 + [22]}
    extra["y"] = np.sin(5 * np.array(extra["x"])) + 2
    fit = bsm.fit("y ~ s(x) + s(x, group=a)", pd.concat([data, pd.DataFrame(extra)]))
    band = fit.band({"x": 0.5, "a": [20, 21, 22]})
    assert band.estimate.is_monotonic_decreasing
    assert band.se.is_monotonic_increasing
    assert band.estimate[2] > fit.predict(0.5)


def test_no_group_effect_is_an_answer():
    x, g = np.tile(np.linspace(0, 1, 12), 6), np.repeat(np.arange(6), 12)
    noise = np.random.default_rng(0).normal(0, 0.3, (6, 12))
    shapes = np.linalg.qr(np.vander(x[:12], 8))[0]
    y = 1 + 2 * x + (noise - noise @ shapes @ shapes.T).ravel()
    fit = bsm.fit("y ~ s(x, k=6) + s(x, group=g, k=6)", {"x": x, "y": y, "g": g}, method="spline")
    table = fit.variance_components.set_index("parameter")
    assert_allclose(fit.fitted, 1 + 2 * x, atol=1e-9)
    assert (table.loc[["sd_intercept", "sd_slope", "sd_wiggle"], ["estimate", "lower"]] == 0).all(
        axis=None
    )
    assert (table.upper > 0).all()
    assert fit.optimizer.converged
    assert fit.optimizer.boundary == ("s(x)", "s(x, group=g)")


def test_a_correlation_of_one_is_an_answer():
    x, g = np.tile(np.arange(6.0), 10), np.repeat(np.arange(10), 6)
    y = (g - 4.5) * (1 + x) + np.tile([1, -1, 0, 0, -1, 1], 10)
    fit = bsm.fit("y ~ x + re(g, slope=x)", {"x": x, "y": y, "g": g})
    assert fit.variance_components.estimate[2] == pytest.approx(1, abs=1e-9)
    assert fit.optimizer.converged


@pytest.mark.parametrize(
    "relabel",
    [
        lambda a: 7 - 4 * a,
        lambda a: "s" + a.astype(str),
        lambda a: pd.Categorical(a, categories=range(11, -1, -1)),
    ],
)
def test_labels_units_and_row_order_do_not_matter(relabel):
    data = unbalanced()
    moved = data.assign(a=relabel(data.a), x=1.7e9 + 1e6 * data.x, y=1e-4 * data.y).sample(
        frac=1, random_state=0
    )
    plain, other = (bsm.fit(FORMULAS[1], each) for each in (data, moved))
    assert_allclose(1e4 * other.fitted, plain.fitted[moved.index], atol=1e-4)
    assert_allclose(1e4 * other.band().se, plain.band().se, rtol=1e-3)


def test_levels_and_new_groups():
    data = unbalanced()
    fit, x = bsm.fit("y ~ x + re(a/b)", data), {"x": 0.5}
    outer, inner, _ = fit.variance_components.estimate**2

    def variance(at, **options):
        return fit.band(at, conditional=True, **options).se[0] ** 2

    assert variance(x, new_groups=True) == pytest.approx(variance(x) + outer + inner)
    known = x | {"a": 7}
    assert variance(known | {"b": 99}, new_groups=True) == pytest.approx(variance(known) + inner)
    assert variance(x, kind="prediction") == pytest.approx(
        variance(x, new_groups=True) + fit.sigma**2
    )
    assert fit.predict(known | {"b": 99}, new_groups=True) == fit.predict(known) != fit.predict(x)
    at = x | {"a": ["p", "p", "q"], "b": [0, 1, 0]}
    covariance = np.cov(fit.draws(20_000, at, new_groups=True, conditional=True, seed=0).T)
    assert_allclose(covariance[0, 1:], variance(x) + np.array([outer, 0]), atol=0.01)
    pair = fit.contrast({"a": "p"}, {"a": "q"}, x, new_groups=True, conditional=True)
    assert pair.se[0] ** 2 == pytest.approx(2 * (outer + inner))
    assert_allclose(pickle.loads(pickle.dumps(fit)).band(data).se, fit.band(data).se)
    for wrong, message in [
        ({"a": 99}, "new_groups=True"),
        ({"b": 1}, "nested in a"),
        ({"A": 1}, "groups are in 'a'"),
    ]:
        with pytest.raises(bsm.InputError, match=message):
            fit.predict(x | wrong)


def test_a_group_with_no_readings_gets_the_level_above():
    data = unbalanced()
    fit = bsm.fit(FORMULAS[0], data.assign(y=data.y.mask(data.a == 3)))
    assert_allclose(fit.fitted[data.a == 3], fit.predict(data.x[data.a == 3]))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("re(a) + s(x, group=a)", r"s\(x, group=a\) already has"),
        ("s(x, group=a/b) + re(a)", r"s\(x, group=a/b\) already has"),
        ("s(x, group=a, by=b)", "does not apply with group"),
        ("s(x, select='gcv') + re(a)", "use REML"),
        ("re(x)", "some with several rows"),
        ("re(a + b)", "nested columns"),
    ],
)
def test_wrong_spellings_show_the_right_one(terms, message):
    with pytest.raises(bsm.InputError, match=message):
        bsm.fit(f"y ~ {terms}", unbalanced())


def test_summary_and_plots_name_the_differences():
    data = bsm.datasets.load("chickweight")
    fit = bsm.fit("weight ~ s(time, by=diet) + s(time, group=chick)", data)
    assert "d3 − d1" in fit.summary()
    assert "higher from time" in fit.summary()
    assert len(fit.plot().lines) == 54
    assert [ax.get_title() for ax in fit.plot("groups", most=2)] == ["chick 1", "chick 50"]
    marked = fit.plot("contrast", a={"diet": "d3"}, b={"diet": "d1"}).lines[-1].get_ydata()
    differs = fit.contrast({"diet": "d3"}, {"diet": "d1"}, kind="simultaneous").differs
    assert (np.isfinite(marked) == differs).all()


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "DELAY", 0.0)
    with progress.working("Fitting"):
        time.sleep(0.1)
        progress.advance()
    assert ("Fitting" in stream.getvalue()) == terminal


def test_groups_that_dwarf_the_noise_are_reported():
    data = unbalanced()
    assert not bsm.fit(
        "y ~ s(x) + re(a)", data.assign(y=data.y + 3e6 * np.sin(data.a))
    ).optimizer.converged
