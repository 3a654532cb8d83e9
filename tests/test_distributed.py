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
    for refused in ({"family": "t"}, {"adaptive": True}, {"select": "cv"}, {"method": "auto"}):
        with pytest.raises(bsm.InputError, match="cannot run on a Dask frame"):
            bsm.fit("y ~ s(x)", lazy, **refused)
    assert not reads
    fit = bsm.fit("y ~ s(x, by=arm)", lazy)
    assert dask.is_dask_collection(fit.fitted)
    assert "rare" in fit.summary()
    assert len(fit.plot().lines) == 3
    assert len(reads) == 2 * 3
    assert len(pickle.loads(pickle.dumps(fit))._data.y) < 5100
    assert fit.edf == pytest.approx(bsm.fit("y ~ s(x, by=arm)", cut(5, 7000)).edf)
    with pytest.raises(bsm.InputError, match="every row in memory"):
        fit.mixed_model()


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
    assert_allclose(fit.band().upper, bsm.fit(formula, DATA).band().upper, rtol=0, atol=1e-6)
