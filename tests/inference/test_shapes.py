"""Curves that are held to a shape."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from oracle import spline
from scipy.optimize import lsq_linear, nnls
from scipy.special import expit

import bayesmooth as bsm
from bayesmooth.solvers.cone import multipliers

WIDE = np.linspace(-1, 2, 301)


def plateaus(n=150, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.random(n), "z": rng.random(n), "g": np.arange(n) % 10})
    data["mean"] = expit(20 * data.x - 10)
    return data.assign(y=data["mean"] + rng.normal(0, 0.15, n), arm=np.resize(["a", "b"], n))


DATA = plateaus()


@given(seed=st.integers(0, 10**6), size=st.integers(1, 25))
def test_the_projection_is_non_negative_least_squares(seed, size):
    rng = np.random.default_rng(seed)
    root, point = rng.normal(size=(size + 3, size)), rng.normal(size=size + 3)
    found = multipliers(root.T @ root, (root.T @ point)[None])[0]
    assert_allclose(found, nnls(root, -point)[0], atol=1e-5)


def test_the_estimate_is_the_constrained_penalised_fit():
    breaks = np.linspace(0, 1, 14)
    fit = bsm.smooth(DATA.x, DATA.y, knots=breaks, lam=1e-4, shape="increasing")
    (functions, root), sums = spline(breaks), np.tri(16)
    design = np.vstack([functions(DATA.x), 1e-2 * root]) @ sums
    lower = np.append(-np.inf, np.zeros(15))
    steps = lsq_linear(design, np.pad(DATA.y, (0, len(root))), (lower, np.inf), "bvls").x
    assert np.count_nonzero(steps == 0) > 2
    assert_allclose(fit.fitted, functions(DATA.x) @ sums @ steps, atol=1e-6)


@pytest.mark.parametrize("method", ["auto", "pspline", "truncated"])
@pytest.mark.parametrize(
    ("shape", "slope", "bend"),
    [
        ("increasing", 1, 0),
        ("decreasing", -1, 0),
        ("concave", 0, -1),
        (("increasing", "convex"), 1, 1),
        (("concave", "increasing"), 1, -1),
        (("decreasing", "convex"), -1, 1),
        (("decreasing", "concave"), -1, -1),
    ],
)
def test_every_draw_has_its_shape_within_the_data_and_beyond(method, shape, slope, bend):
    fit = bsm.smooth(DATA.x, (slope or 1) * DATA.y, method, shape=shape, k=15)
    curves = np.vstack([fit.predict(WIDE), fit.draws(300, WIDE, seed=0)])
    assert (slope * np.diff(curves)).min() > -1e-9
    assert (bend * np.diff(curves, 2)).min() > -1e-9


def test_a_flat_stretch_can_be_flat():
    fit = bsm.smooth(DATA.x, DATA.y, shape="increasing")
    rises = np.diff(fit.draws(2000, [0.1, 0.15], seed=0))
    assert np.mean(rises < 1e-9) > 0.1
    falling = bsm.smooth(DATA.x, -DATA.y, shape="increasing")
    assert_allclose(falling.fitted, -DATA.y.mean(), atol=1e-4)


def test_it_errs_less_than_the_free_curve_and_its_band_holds():
    found = []
    for data in (plateaus(100, seed) for seed in range(25)):
        band = bsm.smooth(data.x, data.y, shape="increasing").band(data.x)
        errors = (own - data["mean"] for own in (band.estimate, bsm.smooth(data.x, data.y).fitted))
        found.append(
            [*(np.mean(e**2) for e in errors), data["mean"].between(band.lower, band.upper).mean()]
        )
    held, free, covered = np.mean(found, axis=0)
    assert held < 0.85 * free
    assert covered > 0.92


def test_the_check_says_when_the_data_disagree():
    for shape, ok in (("increasing", True), ("convex", False), ("decreasing", False)):
        assert bsm.smooth(DATA.x, DATA.y, shape=shape).check().set_index("check").ok["shape"] == ok


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ s(x, by=arm, shape='increasing')",
        "y ~ s(x, shape='increasing') + s(z, shape='decreasing') + re(g)",
        "y ~ s(x, shape='increasing', k=12) + s(x, group=g, k=4)",
        "hit ~ s(x, shape='increasing')",
    ],
)
def test_with_levels_terms_groups_and_families(formula, tmp_path):
    data = DATA.assign(hit=np.random.default_rng(0).random(150) < DATA["mean"])
    fit, at = bsm.fit(formula, data), {"x": WIDE, "z": 0.5, "arm": "b"}
    assert np.diff(np.vstack([fit.predict(at), fit.draws(200, at, seed=0)])).min() > -1e-9
    assert np.mean((fit.fitted - data["mean"]) ** 2) < 0.01
    fit.save(tmp_path / "fit")
    assert_allclose(bsm.load(tmp_path / "fit").fitted, fit.fitted, atol=1e-6)


def test_on_dask_and_for_many_series():
    fit = bsm.fit("y ~ s(x)", DATA, shape="increasing")
    summed = bsm.fit("y ~ s(x)", dd.from_pandas(DATA, 2), shape="increasing")
    assert_allclose(summed.predict(WIDE), fit.predict(WIDE), atol=1e-3)
    curves = bsm.smooth_many(DATA.x, np.outer(DATA.y, np.arange(1, 13)), shape="increasing")
    assert_allclose(np.asarray(curves.fitted)[:, 1], 2 * fit.fitted, atol=1e-4)


def test_a_standard_curve_has_one_inverse():
    run = bsm.datasets.load("dnase").query("run == 1")
    found = bsm.smooth(run.conc, run.density, shape="increasing").invert(1.0)
    assert found.p_several == 0
    assert found.lower < 3.24 < found.upper < 4  # the four-parameter logistic gives 3.24


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": "rising"}, "increasing"),
        ({"shape": ("convex", "concave")}, "one of each pair"),
        ({"shape": "convex", "order": 1}, "beyond the data"),
        ({"shape": "convex", "k": 500}, "limit is 200"),
        ({"shape": "convex", "method": "gp"}, "does not apply"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(bsm.InputError, match=message):
        bsm.smooth(DATA.x, DATA.y, **options)
