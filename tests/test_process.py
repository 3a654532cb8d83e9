"""A fit leaves the process as it found it, and works among its neighbours."""

import datetime as dt
import logging
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import dask.array as da
import joblib
import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numba.core import caching
from numpy.testing import assert_allclose, assert_array_equal
from oracle import wave
from threadpoolctl import threadpool_info, threadpool_limits

import bayesmooth as bsm
from bayesmooth.numerics import jit, threads

X, Y = wave()
FIT = bsm.smooth(X, Y, k=8)
SHORT = {"draws": 20, "chains": 2, "seed": 0, "tune": 20}


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture
def _two_blas_threads():
    """Set the limit and give up any claim to it, as if the process had started so."""
    before = blas_threads().pop()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, 2, "blas").result()
    yield
    assert blas_threads() == {2}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, before, "blas").result()


@pytest.mark.usefixtures("_two_blas_threads")
def test_the_first_thread_in_may_be_the_first_out():
    entered, left = threading.Event(), threading.Event()

    def second():
        with threads.one_thread():
            entered.set()
            left.wait()

    with ThreadPoolExecutor(1) as pool:
        with threads.one_thread():
            assert blas_threads() == {1}
            later = pool.submit(second)
            entered.wait()
        left.set()
        later.result()


@pytest.mark.usefixtures("_two_blas_threads")
def test_fits_in_threads_and_on_dask():
    with ThreadPoolExecutor(4) as pool:
        fitted = list(pool.map(lambda _: bsm.smooth(X, Y, k=8).fitted, range(24)))
        assert blas_threads() == {2}
    assert_allclose(fitted, np.tile(FIT.fitted, (24, 1)), atol=1e-9)
    curves = bsm.smooth_many(X, da.from_array(np.tile(Y, (24, 1)).T, chunks=(-1, 3)), k=8)
    assert_allclose(curves.fitted.T, fitted, atol=1e-6)


def test_joblib_says_how_many_cores(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # as a container's quota would
    assert threads.cores() == 1
    monkeypatch.delenv("LOKY_MAX_CPU_COUNT")
    assert threads.cores() == joblib.cpu_count()
    with joblib.parallel_config(n_jobs=1):
        used = set(threads.in_parallel(lambda _: threading.get_ident(), range(99)))
    assert used == {threading.get_ident()}


def test_sampling_in_two_threads_restores_the_configuration():
    import pytensor

    def state():
        return pytensor.config.cxx, pytensor.config.mode, logging.getLogger("pymc").level

    before = state()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: FIT.sample(**SHORT, cores=1).sigma, range(2))
    assert (state(), first) == (before, second)


def sampled_sigma(_):
    return FIT.sample(**SHORT).sigma


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_sampling_inside_a_pool():
    here = sampled_sigma(None)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.map(sampled_sigma, [None]) == [pytest.approx(here)]


def test_an_interruption_is_reported():
    def stop_at(chains, step):
        def callback(trace, draw):
            if draw.chain in chains and draw.draw_idx == step:
                raise KeyboardInterrupt

        return callback

    with pytest.warns(UserWarning, match="interrupted.* 20 draws in 1 chain.*not 40 in 2"):
        FIT.sample(**SHORT, cores=1, callback=stop_at([1], 5))
    with pytest.raises(KeyboardInterrupt):
        FIT.sample(**SHORT, cores=1, callback=stop_at([0, 1], 5))


def test_a_misspelt_option_of_the_sampler_is_refused():
    with pytest.raises(bsm.InputError, match="Did you mean 'target_accept'"):
        FIT.sample(target_acept=0.99)


def test_a_report_has_its_own_style_and_leaves_the_callers(tmp_path):
    FIT.report(tmp_path / "plain.html")
    with matplotlib.style.context("dark_background"):
        before = dict(matplotlib.rcParams)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(FIT.report, [tmp_path / "a.html", tmp_path / "b.html"]))
        assert dict(matplotlib.rcParams) == before
    assert len({page.read_bytes() for page in tmp_path.iterdir()}) == 1


def test_a_loop_runs_though_its_code_cannot_be_kept(monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    def double(x):
        return 2 * x

    monkeypatch.setattr(caching.IndexDataCacheFile, "save", full)
    assert jit.compiled(double)(2.5) == 5


def test_a_lazy_frame_computes_only_the_columns_that_are_used():
    table = pl.LazyFrame({"x": X, "y": Y, "g": np.arange(120) % 4, "text": ["a"] * 120})
    table = table.with_columns(broken=pl.col("text").cast(pl.Int64))
    fit = bsm.fit("y ~ s(x, k=8)", table)
    assert_array_equal(fit.fitted, FIT.fitted)
    assert_array_equal(fit.predict(table), FIT.fitted)
    assert len(bsm.smooth_by(table, "x", "y", "g")) == 4
    assert bsm.compare({"a": fit}, holdout="g").validation.item() == "4 folds of groups"


@pytest.mark.parametrize("wrap", [lambda b: b, lambda b: pa.Table.from_batches([b]).to_reader()])
def test_arrow_batches(wrap):
    batch = pa.RecordBatch.from_pydict({"x": X, "y": Y})
    assert_array_equal(bsm.fit("y ~ s(x, k=8)", wrap(batch)).fitted, FIT.fitted)
    assert_array_equal(FIT.predict(wrap(batch)), FIT.fitted)


@pytest.mark.parametrize("wrap", [np.asarray, pd.Series, pa.array, lambda v: pd.DataFrame({0: v})])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_narrow_floats(wrap, dtype):
    x, y = X.astype(dtype), Y.astype(dtype)
    expected = bsm.smooth(x.astype(float), y.astype(float)).fitted
    assert_array_equal(bsm.smooth(wrap(x), wrap(y)).fitted, expected)


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["b", "a"])])
def test_polars_labels(kind):
    g = pl.Series(["a", "b", None] * 40, dtype=kind)
    fit = bsm.fit("y ~ x + g", pl.DataFrame({"x": X, "y": Y, "g": g}))
    assert fit.n_dropped == 40
    assert ("g[T.a]" if kind == pl.Enum else "g[T.b]") in set(fit.coefficients.term)


def test_fitted_values_do_not_inherit_a_packed_encoding(tmp_path):
    packed = xr.DataArray(np.tile(Y * 9, (3, 1)).T.astype("int16"), {"x": X}, ("x", "s"), "t")
    packed.to_netcdf(tmp_path / "in.nc", engine="scipy")
    fitted = bsm.smooth_many("x", xr.load_dataarray(tmp_path / "in.nc", engine="scipy")).fitted
    fitted.to_netcdf(tmp_path / "out.nc", engine="scipy")
    assert_array_equal(xr.load_dataarray(tmp_path / "out.nc", engine="scipy"), fitted)


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_nanoseconds_over_three_centuries(zone):
    years = np.arange("1700", "2021", dtype="M8[Y]")
    days, y = (years.astype("M8[D]") - years[0]).astype(float), np.sin(np.arange(321) / 50)
    fit = bsm.smooth(pd.DatetimeIndex(years.astype("M8[ns]"), tz=zone), y, k=12)
    band = fit.band()
    assert_allclose(band.estimate, bsm.smooth(days, y, k=12).band().estimate, atol=1e-9)
    assert [day.date() for day in band.x.iloc[[0, -1]]] == [
        dt.date(1700, 1, 1),
        dt.date(2020, 1, 1),
    ]
