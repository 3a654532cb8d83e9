"""Dask fits against in-memory ones."""

import os
import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import bayesmooth as bsm

RNG, N = np.random.default_rng(0), 12_000
DATA = pd.DataFrame({"x": RNG.random(N), "z": RNG.random(N), "w": RNG.integers(0, 4, N)})
DATA["g"], DATA["item"] = np.sort(RNG.integers(0, 60, N)), RNG.integers(0, 7, N)
DATA["arm"] = np.where(DATA.index >= N - 40, "rare", np.where(DATA.g % 2, "a", "b"))
DATA["outer"], DATA["day"] = (
    DATA.g // 6,
    pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.index % 400, "D"),
)
DATA["y"] = 1e4 + np.sin(6 * DATA.x + DATA.g % 5 / 9) + DATA.z * DATA.x + RNG.normal(0, 0.3, N)
DATA["y"] = (DATA.y + RNG.normal(0, 0.3, 60)[DATA.g] + DATA["item"] / 9 + DATA.outer / 7).mask(
    DATA.index % 97 == 0
)
KNOTS = "knots=np.linspace(0, 1, 9)"


def cut(*ends):
    pieces = [DATA[a:b] for a, b in zip((0, *ends), (*ends, N), strict=True)]
    return dd.from_map(lambda piece: piece, pieces, meta=DATA[:0])


@pytest.mark.parametrize(
    "terms",
    [
        f"s(x, {KNOTS})",
        f"s(x, by=arm, {KNOTS}) + np.log(z) * C(item)",
        "s(day, knots='uniform', k=8) + s(x, by=z, basis='pspline', k=8)",
        f"s(x, {KNOTS}) + s(x, group=g, knots=[0, 0.5, 1]) + re(outer) + re(item)",
    ],
)
@pytest.mark.parametrize("ends", [(), (0, 1, 1, 700, 701, 5000, 5000, 9000, 11_990)])
def test_any_partitioning_gives_the_in_memory_fit(terms, ends):
    fit, plain = (bsm.fit(f"y ~ {terms}", data, weights="w") for data in (cut(*ends), DATA))
    assert (fit.n, fit.n_dropped) == (plain.n, plain.n_dropped)
    assert fit.edf == pytest.approx(plain.edf, rel=1e-6)
    ours, theirs = (each.band(DATA[::300]) for each in (fit, plain))
    assert_allclose(ours[["estimate", "se"]], theirs[["estimate", "se"]], rtol=0, atol=1e-6)
    assert_allclose(fit.residuals.compute(), plain.residuals, atol=1e-6)


def test_passes_are_few_and_rows_stay_away():
    reads = []

    def read(start):
        reads.append(start)
        return DATA[start : start + 4000]

    lazy = dd.from_map(read, [0, 4000, 8000], meta=DATA[:0])
    for refused in ({"correlation": "ar1"}, {"select": "cv"}):
        with pytest.raises(bsm.InputError, match="cannot run on a Dask frame"):
            bsm.fit("y ~ s(x)", lazy, **refused)
    assert not reads
    fit = bsm.fit("y ~ s(x, by=arm)", lazy, method="spline")
    assert dask.is_dask_collection(fit.fitted)
    assert "rare" in fit.summary()
    assert len(fit.plot().lines) == 3
    assert len(reads) == 3 * 3  # the survey, the cross-products and the residuals' waves
    assert fit.edf == pytest.approx(bsm.fit("y ~ s(x, by=arm)", cut(5, 7000), method="spline").edf)
    with pytest.raises(bsm.InputError, match="every row in memory"):
        fit.mixed_model()


def lazily(data, parts):
    return dd.from_pandas(data.reset_index(drop=True), npartitions=parts)


def agrees(formula, data, at, within=0.25):
    """Fit on Dask in two partitionings, and require the fit in memory, to some standard errors."""
    plain, (fit, other) = (
        bsm.fit(formula, data),
        (bsm.fit(formula, lazily(data, n)) for n in (3, 11)),
    )
    ours, theirs = fit.band(at), plain.band(at)
    assert_allclose(other.band(at)[["estimate", "se"]], ours[["estimate", "se"]], atol=1e-6)
    assert fit.edf == pytest.approx(plain.edf, rel=0.03)
    assert np.sqrt(np.mean(((ours.estimate - theirs.estimate) / theirs.se) ** 2)) < within
    return fit, ours


def test_the_basis_grows_on_all_the_rows_though_few_come_back():
    rng = np.random.default_rng(0)
    x, at = 10 * rng.random(200_000), np.linspace(0, 10, 2000)
    data = pd.DataFrame({"x": x, "y": rng.normal(0.15 * np.sin(50 * x))})
    fit, band = agrees("y ~ s(x)", data, at)
    assert np.sqrt(np.mean((band.estimate - 0.15 * np.sin(50 * at)) ** 2)) < 0.05
    assert len(pickle.loads(pickle.dumps(fit)).core.data.y) < 15_100


def test_many_equal_rows():
    rng = np.random.default_rng(0)
    x, z = rng.integers(24, size=200_000), rng.choice([1, 2, 3], 200_000, p=[0.7, 0.15, 0.15])
    data = pd.DataFrame(
        {"x": x, "z": z, "y": 1 * (rng.random(200_000) < 0.4 + 0.3 * np.sin(x / 2))}
    )
    fit, _ = agrees("y ~ s(x) + z", data, {"x": np.arange(24), "z": 1}, 1e-4)
    assert fit.band().z[0] == 1  # the median of the rows, and not of the distinct ones


@pytest.mark.long
def test_the_groups_curves_grow():
    rng = np.random.default_rng(0)
    x, g = rng.random(48_000), np.arange(48_000) % 120
    data = pd.DataFrame(
        {"x": x, "g": g, "truth": np.sin(8 * np.pi * x + rng.uniform(0, 7, 120)[g])}
    )
    data["y"] = rng.normal(data.truth, 0.2)
    _, band = agrees("y ~ s(x) + s(x, group=g)", data, data[::97])
    assert np.sqrt(np.mean((band.estimate - band.truth) ** 2)) < 0.06


@pytest.mark.parametrize(
    "options", ["adaptive=True", "basis='gp'", "knots='curvature'", "select='gcv'"]
)
def test_options_that_need_only_sums(options):
    agrees(f"y ~ s(x, {options})", DATA, np.linspace(0, 1, 50))


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        (f"s(x, {KNOTS})", {"family": "t"}),
        (f"s(x, {KNOTS})", {"family": "laplace", "weights": "w"}),
        (f"s(x, {KNOTS}) + re(g)", {"noise": "varying"}),
        (f"s(x, {KNOTS}) + z", {"family": "t", "noise": "varying"}),
    ],
)
@pytest.mark.long
def test_noise_is_learnt_from_all_the_rows(terms, options, tmp_path):
    errors = np.random.default_rng(1).standard_t(3, N)
    data = DATA.assign(x=DATA.x.round(3), y=DATA.y + DATA.x * errors)
    plain, fit = (bsm.fit(f"y ~ {terms}", each, **options) for each in (data, lazily(data, 3)))
    assert fit.sigma == pytest.approx(plain.sigma, rel=1e-3)
    fit.save(tmp_path / "fit")
    for each in (fit, bsm.load(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        for kind in ("pointwise", "prediction"):
            ours, theirs = (f.band(data[::500], kind=kind) for f in (each, plain))
            assert_allclose((ours.upper - theirs.upper) / theirs.se, 0, atol=0.01)
        assert each.summary() == fit.summary()


def test_sorted_integer_labels_stay_labels():
    lazy = lazily(DATA[["x", "y", "outer"]], 7)
    fit = bsm.fit(f"y ~ s(x, {KNOTS}) + outer", lazy.astype({"outer": "category"}))
    plain = bsm.fit(f"y ~ s(x, {KNOTS}) + outer", DATA.astype({"outer": "category"}))
    pd.testing.assert_frame_equal(fit.coefficients, plain.coefficients, rtol=1e-5)


def test_each_series_keeps_the_callers_order():
    curves = bsm.smooth_by(lazily(DATA[["x", "y", "item"]], 40), "x", "y", "item")
    own = DATA[DATA["item"] == 3]
    assert_allclose(curves[3].fitted, bsm.smooth(own.x, own.y).fitted)


@pytest.mark.long
def test_a_cluster_gives_the_same_when_a_worker_dies(tmp_path):
    def read(start, marker):
        if start == 6000 and not marker.exists():
            marker.touch()
            os._exit(1)  # its nanny starts another
        return DATA[start : start + 2000]

    formula, marker = f"y ~ s(x, {KNOTS}) + re(g)", tmp_path / "died"
    lazy = dd.from_map(read, range(0, N, 2000), marker=marker, meta=DATA[:0])
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster):
        fit = bsm.fit(formula, lazy)
    assert marker.exists()
    assert_allclose(fit.band().upper, bsm.fit(formula, DATA).band().upper, rtol=0, atol=1e-5)
