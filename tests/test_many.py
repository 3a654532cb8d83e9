"""Many series against one-by-one fits."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy.stats import false_discovery_control

import bayesmooth as bsm
from bayesmooth.numerics import processes
from bayesmooth.results.parts import Together

RNG = np.random.default_rng(0)
X = RNG.random(150)
SPEEDS = np.resize([0, 1, 5, 12, 90, 130], 24)
Y = np.sin(np.outer(X, SPEEDS)) + RNG.normal(0, 0.1, (150, 24))
Y[:9, 8:13], Y[40, 13], Y[2:, 14], Y[5, 15], Y[:, 16] = np.nan, np.nan, np.nan, np.inf, 3.0
GOOD = [j for j in range(24) if j not in (14, 15)]
NUMBERS = ["estimate", "se", "lower", "upper"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": 1 + X, "method": "pspline", "k": 15},
        {"df": 6},
        {"lam": 0, "k": 6},
        {"method": "cyclic", "period": 1},
        {"method": "loess", "span": 0.3},
    ],
    ids=lambda options: str(list(options)),
)
def test_a_batch_equals_single_fits(options):
    curves, at = bsm.smooth_many(X, Y, **options), [-0.2, 0.3, 0.8]
    fits = [bsm.smooth(X, Y[:, j], **options) for j in GOOD]
    assert curves.labels == GOOD
    assert_allclose(curves.fitted[:, GOOD].T, [fit.fitted for fit in fits], atol=1e-7)
    assert_allclose(curves.edf, [fit.edf for fit in fits], rtol=1e-6)
    assert_allclose(curves.sigma, [fit.sigma for fit in fits], rtol=1e-6, atol=1e-12)
    for kind, conditional in [("pointwise", False), ("prediction", False), ("pointwise", True)]:
        expected = pd.concat([fit.band(at, 0.9, kind, conditional=conditional) for fit in fits])
        band = curves.band(at, 0.9, kind, conditional=conditional)
        assert_allclose(band[NUMBERS], expected[NUMBERS], rtol=1e-5, atol=1e-7)
        assert band.label.tolist() == np.repeat(GOOD, 3).tolist()
    table = curves.table()
    assert_allclose(table.p_value, [fit.test().p_value for fit in fits], atol=2e-4)
    assert_allclose(table.fdr, false_discovery_control(table.p_value))


def test_failures_are_named_and_the_rest_kept():
    frame = pd.DataFrame(Y[:, 12:18], columns=list("abcdef")).assign(note="text")
    curves = bsm.smooth_many(X, frame)
    assert list(curves.failures) == ["c", "d", "note"]
    assert "at least 3" in curves.failures["c"]
    assert "infinite" in curves.failures["d"]
    assert [ax.get_title()[0] for ax in curves.plot()] == list("abef")
    pd.testing.assert_frame_equal(
        curves.band(kind="simultaneous").query("label == 'a'").drop(columns="label"),
        curves["a"].band(kind="simultaneous"),
    )
    with pytest.raises(bsm.InputError, match="was not fitted"):
        curves["c"]
    with pytest.raises(bsm.InputError, match="Did you mean"):
        bsm.smooth_many(X, Y, knot=3)


@pytest.mark.parametrize("wrap", [np.asarray, lambda values: da.from_array(values, (1, 70, 2))])
def test_xarray_along_a_named_dimension(wrap):
    values = Y[:, :6].reshape(150, 2, 3).transpose(1, 0, 2)
    cube = xr.DataArray(wrap(values), {"site": ["n", "s"], "time": X}, ["site", "time", "depth"])
    curves = bsm.smooth_many("time", cube)
    assert curves.fitted.dims == cube.dims
    assert_allclose(curves.fitted.sel(site="s")[:, 1], bsm.smooth(X, Y[:, 4]).fitted, atol=1e-7)
    assert curves["s", 1].edf == pytest.approx(curves.edf[4])


def test_dask_arrays_give_the_same():
    lazy, plain = bsm.smooth_many(X, da.from_array(Y, (150, 7))), bsm.smooth_many(X, Y)
    assert_allclose(lazy.fitted, plain.fitted, atol=1e-7)
    assert lazy.failures == plain.failures


@pytest.mark.long
def test_long_tables_on_workers_and_on_dask(monkeypatch):
    data = (
        bsm.datasets.load("chickweight")
        .query("chick > 14 and chick < 24")
        .sample(frac=1, random_state=0)
    )
    monkeypatch.setattr(processes, "TRIAL", 0.0)
    monkeypatch.setattr(processes, "WORTH_STARTING", 0.0)
    curves = bsm.smooth_by(data, "time", "weight", "chick", weights="weight0")
    assert list(curves.failures) == [18]
    own = data[data.chick == 21]
    assert_allclose(
        curves.fitted[data.chick == 21],
        bsm.smooth(own.time, own.weight, weights=own.weight0).fitted,
    )
    assert np.isnan(curves.fitted[data.chick == 18]).all()
    lazy = bsm.smooth_by(dd.from_pandas(data, 3), "time", "weight", "chick", weights="weight0")
    pd.testing.assert_frame_equal(
        lazy.table()[["label", "edf"]], curves.table()[["label", "edf"]], rtol=1e-5
    )


@pytest.mark.parametrize("lazy", [False, True])
def test_a_long_table_batches_the_series_that_share_their_rows(lazy):
    data = pd.DataFrame(Y[:, :15]).assign(day=X, w=1 + X).melt(["day", "w"], var_name="id")
    data.loc[data.id == 3, "day"] += 0.5
    data.loc[data.id == 5, "w"] = 1.0
    data = data.astype({"id": int}).sort_values("day")
    curves = bsm.smooth_by(
        dd.from_pandas(data, 2) if lazy else data, "day", "value", "id", weights="w"
    )
    assert any(isinstance(part, Together) for part in curves._parts)
    assert list(curves.failures) == [14]
    band = curves.band()
    for label in curves:
        own = data[data.id == label]
        fit = bsm.smooth(own.day, own.value, weights=own.w)
        assert_allclose(band[band.label == label].upper, fit.band().upper, atol=1e-6)
        assert curves[label].formula == "value ~ s(day)"
        assert lazy or np.allclose(curves.fitted[data.id == label], fit.fitted, atol=1e-7)
