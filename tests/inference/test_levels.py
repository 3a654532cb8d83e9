"""The levels of ``by=``, solved one at a time, against the same model as one dense block."""

import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import bayesmooth as bsm
from bayesmooth.numerics.arrow import Arrow
from bayesmooth.solvers import products


def curves(levels=4, n=240, seed=0):
    """The first level has most of the rows, and the last has three."""
    rng = np.random.default_rng(seed)
    level = rng.integers(levels - 1, size=n) * (rng.random(n) < 0.8)
    level[:3] = levels - 1
    x, z = rng.random((2, n))
    subject, site = 4 * level + rng.integers(4, size=n), rng.integers(5, size=n)
    y = np.sin(6 * x + level) + np.cos(5 * z) + np.sin(subject) / 2 + site / 5
    columns = {"x": x, "z": z, "subject": subject, "site": site, "dose": level**2.0}
    columns |= {"g": [f"level {i}" for i in level], "h": np.where(site % 2, "odd", "even")}
    return pd.DataFrame(columns | {"y": y + rng.normal(0, 0.2, n), "w": 1 + rng.random(n)})


DATA = curves()
BY = "s(x, by=g, k=7)"
APART = {
    "alone": (BY, {"weights": "w"}),
    "no intercept": (f"0 + {BY}", {}),
    "beside a curve": (f"{BY} + s(z, k=6) + h", {}),
    "about a common curve": (f"s(x, k=9) + {BY}", {}),
    "aliased": (f"x + dose + {BY} + g:z", {}),
    "two in each level": (f"{BY} + s(z, by=g, k=5)", {}),
    "two factors": (f"{BY} + s(z, by=h, k=5)", {}),
    "fixed": ("s(x, by=g, k=7, lam=0.001) + s(z, k=6, df=4)", {}),
    "gcv": ("s(x, by=g, k=7, select='gcv') + z", {}),
    "cv": ("s(x, by=g, k=7, select='cv') + z", {}),
    "adaptive": ("s(x, by=g, k=10, adaptive=True) + z", {}),
    "gp": ("s(x, by=g, k=7, basis='gp')", {}),
    "known noise": (f"{BY} + s(z, k=6)", {"sigma": 0.5}),
    "heavy tails": (f"{BY} + z", {"family": "t"}),
    "varying noise": (f"{BY} + z", {"noise": "varying"}),
    "serial noise": (f"{BY} + z", {"correlation": "ar1"}),
    "groups within levels": (f"{BY} + s(z, k=6) + re(subject)", {}),
    "series within levels": (f"{BY} + re(subject)", {"correlation": "ar1"}),
}


def solved(fit):
    return fit.core.smoother.solution.gaussian.solved


@pytest.fixture
def both(monkeypatch):
    def fits(right, data=DATA, **options):
        options = {"method": "spline"} | options
        dense = bsm.fit(f"y ~ {right}", DATA, **options)
        dense.band()
        monkeypatch.setattr(products, "FEW", 0)
        return dense, bsm.fit(f"y ~ {right}", data, **options)

    return fits


@pytest.mark.parametrize("name", APART)
@pytest.mark.long
def test_every_number_matches_the_dense_fit(both, name):
    dense, apart = both(APART[name][0], **APART[name][1])
    assert isinstance(solved(apart).root, Arrow)
    assert not isinstance(solved(dense).root, Arrow)
    first, second = {"g": "level 0"}, {"g": "level 3"}
    for use in [
        lambda f: [f.edf, f.sigma, f.linear.df_variance],
        lambda f: f.band(DATA)[["estimate", "se"]],
        lambda f: f.band(DATA, kind="prediction", conditional=True).upper,
        lambda f: f.band(DATA[:9], derivative=1, wrt="x").se,
        lambda f: f.band(DATA[:9], kind="simultaneous").se,
        lambda f: f.contrast(first, second).se,
        lambda f: f.coefficients[["estimate", "se"]],
        lambda f: f.terms[["edf", "p_value"]].astype(float),
        lambda f: f.linear.leverage,
    ]:
        assert_allclose(use(apart), use(dense), rtol=2e-4, atol=2e-5)


def test_the_fit_is_its_mixed_models_best_predictor(both):
    fit = both(f"{BY} + s(z, k=6)", weights="w")[1]
    m = fit.mixed_model()
    inverse = np.linalg.inv(m.Z @ m.G @ m.Z.T + m.R)
    assert_allclose(m.beta, np.linalg.solve(m.X.T @ inverse @ m.X, m.X.T @ inverse @ m.y))
    assert_allclose(m.u, m.G @ m.Z.T @ inverse @ (m.y - m.X @ m.beta), atol=1e-6)
    assert_allclose(m.X @ m.beta + m.Z @ m.u, fit.fitted, atol=1e-9)


def test_derivatives_match_the_dense_ones(both):
    fits, lam = both(f"{BY} + s(z, by=g, k=5) + s(z, k=6)"), np.geomspace(1e-5, 1, 9)
    scale = fits[0].core.smoother.solution.marginal.scale
    dense, apart = (scale.derivatives(solved(f).problem.solve(lam)) for f in fits)
    for ours, theirs in zip(apart, dense, strict=True):
        assert_allclose(ours, theirs, atol=1e-8)


def test_levels_that_a_crossed_factor_joins_are_solved_together(both):
    dense, joined = both(f"{BY} + re(site)")
    assert not isinstance(solved(joined).root, Arrow)
    assert_allclose(joined.band(DATA).upper, dense.band(DATA).upper, atol=1e-5)


@pytest.mark.parametrize("group", ["subject", "site"])
def test_partitions_give_the_same_fit(both, group):
    dense, summed = both(f"{BY} + re({group})", dd.from_pandas(DATA, 3))
    assert_allclose(summed.band(DATA).upper, dense.band(DATA).upper, atol=1e-5)


def test_draws_have_the_dense_covariance_in_any_row_order(both):
    dense, apart = both(right := f"{BY} + s(z, k=6)")
    shuffled = bsm.fit(f"y ~ {right}", DATA.sample(frac=1, random_state=0), method="spline")
    assert apart.draws(0, DATA).shape == (0, len(DATA))
    for at in (DATA[:12], DATA[DATA.g == "level 1"][:6]):
        se = dense.band(at).se.to_numpy()
        ours, theirs = (np.cov(f.draws(40_000, at, seed=0).T / se[:, None]) for f in (apart, dense))
        assert_allclose(ours, theirs, atol=0.04)
        assert_allclose(shuffled.draws(3, at, seed=1), apart.draws(3, at, seed=1), atol=1e-4)


@pytest.mark.parametrize("group", ["subject", "site"])
def test_a_level_of_two_rows_gives_one_band_in_any_row_order(group):
    data = DATA[1:40]
    ours, turned = (bsm.fit(f"y ~ {BY} + re({group})", d).band(data) for d in (data, data[::-1]))
    assert_allclose(ours.se, turned.se, rtol=1e-4)


@pytest.mark.sampling
@pytest.mark.long
def test_the_posterior_agrees(both):
    dense, apart = both(f"{BY} + z")
    at = DATA[3:40]
    ours, theirs = (f.sample(500, 1, seed=0, tune=150).band(at) for f in (apart, dense))
    assert_allclose((ours.estimate - theirs.estimate) / theirs.se, 0, atol=0.3)
    assert_allclose(ours.se, theirs.se, rtol=0.2)


def peak_memory(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.long
def test_many_levels_are_apart_by_default_and_stay_small():
    fit = bsm.fit("y ~ s(x, by=g, k=10) + s(z)", curves(300, 12_000), method="spline")
    assert isinstance(solved(fit).root, Arrow)
    assert peak_memory(fit.band)[1] < 8 * 3300**2  # one dense covariance


def test_beyond_the_data_each_level_drifts_alone_in_little_memory():
    fit = bsm.fit("y ~ s(x, by=g, k=10)", curves(60, 3000))
    at = fit.band()[["g", "x"]].assign(x=lambda d: 1.5 * d.x)
    band, peak = peak_memory(lambda: fit.band(at))
    assert peak < 2500 * len(at)
    ends = band[band.x == band.x.max()].nlargest(2, "se")
    assert_allclose(ends.se, [fit.band(ends[i : i + 1]).se.item() for i in range(2)])
    draws = fit.draws(20_000, ends, seed=0)
    assert_allclose(draws.std(axis=0), ends.se, rtol=0.03)
    assert abs(np.corrcoef(draws.T)[0, 1]) < 0.03


@pytest.mark.parametrize("rho", [0, 0.3])
@pytest.mark.parametrize(("n", "mixed"), [(1500, True), (1500, False), (21_000, True)])
def test_serial_noise_is_found_among_many_levels_only_if_it_is_there(rho, n, mixed):
    rng, levels = np.random.default_rng(1), 25 if n < 2000 else 80
    x = np.sort(rng.random(n))
    g = rng.integers(levels, size=n) if mixed else (x * levels).astype(int)
    y = np.sin(6 * x + g) + lfilter([0.1], [1, -rho], rng.normal(size=n))
    found = bsm.fit("y ~ s(x, by=C(g), k=10)", {"x": x, "g": g, "y": y}, method="spline").check()
    assert found.set_index("check").ok["autocorrelation"] == (rho == 0)
