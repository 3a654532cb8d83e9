import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesmooth as bsm
from bayesmooth.cli import main

FAITHFUL = bsm.datasets.load("faithful")
COLUMNS = ["--x", "eruptions", "--y", "waiting"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FAITHFUL.to_csv("data.csv", index=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["bayesmooth", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_fit_writes_the_plot_and_the_band(run, tmp_path):
    status, out, _ = run("fit", "data.csv", *COLUMNS, "--plot", "p.png", "--band", "b.csv")
    fit = bsm.smooth(FAITHFUL.eruptions, FAITHFUL.waiting)
    assert status == 0
    assert f"{fit.edf:.4g}" in out
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    assert_allclose(pd.read_csv("b.csv").upper, fit.band().upper)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere.csv", *COLUMNS], "nowhere.csv"),
        (["data.csv", "--x", "eruption", "--y", "waiting"], "Did you mean 'eruptions'"),
        (["data.csv", *COLUMNS, "--band", "./data.csv"], "is the input"),
        (["data.csv", *COLUMNS, "--band", "no/b.csv"], "does not exist"),
    ],
)
def test_bad_input_is_one_message(run, tmp_path, arguments, message):
    status, out, err = run("fit", *arguments)
    assert (status, out) == (2, "")
    assert message in err
    assert [file.name for file in tmp_path.iterdir()] == ["data.csv"]
    pd.testing.assert_frame_equal(pd.read_csv("data.csv"), FAITHFUL)
