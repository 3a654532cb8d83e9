import io
import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import from_r

import bayesmooth as bsm
from bayesmooth.cli import main
from bayesmooth.inputs.paths import replacing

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
        (["data.csv", *COLUMNS, "--band", "o.csv", "--save", "o.csv"], "both name"),
        (["data.csv", *COLUMNS, "--plot", "p.doc"], "kind of picture"),
        (["data.csv", *COLUMNS, "--set", "knot=3"], "Did you mean 'knots'"),
        (["data.csv", *COLUMNS, "--level", "95"], "between 0 and 1"),
        (["data.csv", "waiting ~ s(eruptions", "--band", "o.csv"], "s(eruptions"),
        (["data.csv"], "Say what to fit"),
    ],
)
def test_bad_input_is_one_message(run, tmp_path, arguments, message):
    status, out, err = run("fit", *arguments)
    assert (status, out) == (2, "")
    assert message in err
    assert [file.name for file in tmp_path.iterdir()] == ["data.csv"]
    pd.testing.assert_frame_equal(pd.read_csv("data.csv"), FAITHFUL)


def test_band_alone_goes_to_standard_output(run, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(FAITHFUL.to_csv(sep=";", decimal=",").encode()))
    )
    _, out, _ = run("fit", "-", *COLUMNS, "--method", "loess", "--set", "span=0.5", "--band", "-")
    expected = bsm.smooth(FAITHFUL.eruptions, FAITHFUL.waiting, "loess", span=0.5).band()
    assert_allclose(pd.read_csv(io.StringIO(out)).estimate, expected.estimate)


@pytest.mark.parametrize("name", ["chicks.xlsx", "chicks.parquet", "chicks.tsv"])
@pytest.mark.long
def test_grouped_dated_files_fit_save_and_predict(run, name):
    data = bsm.datasets.load("chickweight").query("chick % 3 == 0")
    data = data.assign(
        day=pd.Timestamp("2021-03-01") + pd.to_timedelta(data.time, "D"), diet="=" + data.diet
    )
    if name.endswith("xlsx"):
        with pd.ExcelWriter(name) as book:
            FAITHFUL.to_excel(book, sheet_name="other")
            data.rename(columns=str.upper).to_excel(
                book, sheet_name="chicks", startrow=3, startcol=1
            )
            for row in book.sheets["chicks"].iter_rows():
                for cell in row:
                    cell.data_type = cell.data_type.replace("f", "s")
    elif name.endswith("parquet"):
        data.to_parquet(name)
    else:
        data.to_csv(name, sep="\t", date_format="%d/%m/%Y")
    words = ["--x", "day", "--y", "weight", "--by", "diet", "--group", "chick", "--save", "m.bsm"]
    assert run("fit", name, *words)[0] == 0
    table = pd.read_csv(io.StringIO(run("predict", "m.bsm", name)[1]))
    assert_allclose(
        table.estimate,
        bsm.fit("weight ~ s(day, by=diet) + s(day, group=chick)", data).fitted,
        rtol=1e-6,
    )
    assert table.diet.str.startswith("'=").all()


def test_compare_ranks_the_methods(run, tmp_path):
    status, out, _ = run(
        "compare",
        "data.csv",
        *COLUMNS,
        "--method",
        "react",
        "--method",
        "spline",
        "--report",
        "r.html",
    )
    assert status == 0
    assert out.index("spline") < out.index("react")
    assert "spline predicts unseen rows best" in (tmp_path / "r.html").read_text()


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (target := tmp_path / "old").write_text("kept")

    def write():
        with replacing(target) as scratch:
            scratch.write_text("half")
            raise OSError

    with pytest.raises(OSError):  # noqa: PT011
        write()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["kept"]


def test_each_fits_every_series_and_names_the_failures(run):
    data = bsm.datasets.load("chickweight").query("15 < chick < 20")
    data.to_csv("chicks.csv")
    words = [
        "--x",
        "time",
        "--y",
        "weight",
        "--each",
        "chick",
        "--band",
        "b.csv",
        "--plot",
        "p.png",
    ]
    status, out, err = run("fit", "chicks.csv", *words)
    assert (status, "fdr" in out) == (0, True)
    assert "Not fitted: 18" in err
    assert_allclose(
        pd.read_csv("b.csv").se, bsm.smooth_by(data, "time", "weight", "chick").band().se
    )


def test_rows_that_are_left_out_are_always_counted(run):
    data = FAITHFUL.assign(side=["EU", "NA", "AS", ""] * 68).astype({"waiting": object})
    data.loc[0, "waiting"] = "***"
    data.to_csv("marked.csv", index=False)
    words = ["marked.csv", *COLUMNS, "--missing", "***", "--missing", "-999", "--missing", ""]
    assert "271 (1 dropped" in run("fit", *words)[1]
    assert "271 (1 dropped" in run("compare", *words, "--method", "spline")[1]
    assert "Of 272 rows, 1 dropped" in run("fit", *words, "--band", "-")[2]
    out = run("fit", *words, "--each", "side")[1]
    assert "203 (69 dropped" in out
    assert "\nNA " in out


def test_a_slash_in_a_group_is_a_name_before_it_is_a_nesting(run):
    data = bsm.datasets.load("chickweight").query("chick % 3 == 0")
    data.assign(**{"Subject/ID": data.chick}).to_csv("chicks.csv")
    words = ["fit", "chicks.csv", "--x", "time", "--y", "weight", "--group"]
    assert "16 of Subject/ID" in run(*words, "Subject/ID")[1]
    assert "4 of diet, 16 of diet/chick" in run(*words, "diet/chick")[1]
    assert "Did you mean 'chick'" in run(*words, "diet/chic")[2]


@pytest.mark.parametrize(
    ("option", "method"), [("sigma", "spline"), ("weights", "spline"), ("weights", "loess")]
)
def test_new_readings_bring_their_own_precision(run, option, method):
    data = FAITHFUL.assign(sd=FAITHFUL.eruptions * 2)
    new = pd.DataFrame({"eruptions": [3.0, 3.0], "sd": [0.5, 50.0]})
    data.to_csv("data.csv")
    new.to_csv("new.csv")
    run("fit", "data.csv", *COLUMNS, "--method", method, "--set", f"{option}=sd", "--save", "m")
    _, out, err = run("predict", "m", "new.csv", "--kind", "prediction")
    fit = bsm.smooth(data.eruptions, data.waiting, method, **{option: data.sd})
    expected = fit.band(new.eruptions, kind="prediction", **{option: new.sd})
    assert_allclose(pd.read_csv(io.StringIO(out)).upper, expected.upper)
    assert not err
    new[["eruptions"]].to_csv("new.csv")
    assert "mean weight" in run("predict", "m", "new.csv", "--kind", "prediction")[2]


@pytest.mark.parametrize("command", ["fit", "predict", "compare"])
def test_help_lists_the_options_for_files(run, command):
    status, out, _ = run(command, "--help")
    assert status == 0
    assert "--missing MARK" in out
    assert "year-first" in out


def test_labels_and_counts_take_their_families(run):
    from_r("Pima").to_csv("pima.csv", index=False)
    band = pd.read_csv(
        io.StringIO(run("fit", "pima.csv", "--x", "glu", "--y", "type", "--band", "-")[1])
    )
    assert 0 < band.lower.min() < 0.1 < 0.8 < band.upper.max() < 1
    (vans := from_r("Seatbelts")).to_csv("vans.csv", index=False)
    words = ["VanKilled ~ s(month)", "--set", "exposure=kms", "--save", "m.bsm"]
    assert "VanKilled for each unit of kms" in run("fit", "vans.csv", *words)[1]
    expected = pd.read_csv(io.StringIO(run("predict", "m.bsm", "vans.csv")[1])).estimate
    assert expected.sum() == pytest.approx(vans.VanKilled.sum(), rel=0.01)
