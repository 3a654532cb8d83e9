import json
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fits import NAMES, make, numbers

import bayesmooth as bsm
from bayesmooth.results.saved import classes
from bayesmooth.storage.archive import VERSION

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", NAMES)
def test_every_kind_of_fit_comes_back_whole(name, tmp_path):
    fit = make(name)
    fit.save(tmp_path / "fit")
    loaded = bsm.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(
        loaded.band(kind="prediction"), fit.band(kind="prediction"), rtol=1e-12
    )
    if name != "summed":
        np.testing.assert_allclose(loaded.residuals, fit.residuals, atol=1e-13)
    assert loaded.summary() == fit.summary()


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("version*/*.bsm")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_released_files_still_open(path):
    fit = bsm.load(path)
    np.testing.assert_allclose(
        numbers(fit), np.load(path.with_name("bands.npz"))[path.stem], rtol=1e-7, atol=1e-9
    )
    assert f"{fit.edf:.4g}" in fit.summary()


def test_the_fixtures_pin_every_stored_class():
    """If this fails, a stored class has changed: it needs a new VERSION and a migration."""
    stored = {}
    for path in HERE.glob(f"version{VERSION}/*.bsm"):
        manifest = json.loads(zipfile.Path(path, "manifest.json").read_text())
        stored |= {each["class"]: list(each["fields"]) for each in manifest["objects"]}
    current = {name: [f.name for f in fields(kind)] for name, kind in classes().items()}
    assert stored == {name: current[name] for name in stored}
    assert all(
        classes()[name].__module__.startswith("bayesmooth.bases")
        for name in current.keys() - stored
    )


def edited(tmp_path, old, new):
    with (
        zipfile.ZipFile(HERE / "version1/formula.bsm") as source,
        zipfile.ZipFile(tmp_path / "fit", "w") as target,
    ):
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, content.replace(old, new) if name.endswith("json") else content)
    return tmp_path / "fit"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": 1', b'"version": 99', "upgrade"),
        (b"np.log(x)", b"np.save('made', x)", "Unknown function"),
        (b'"class": "Line"', b'"class": "os.system"', "damaged"),
        (b'"Treatment"', b'"dmatrix"', "Unknown coding"),
    ],
)
def test_an_edited_file_runs_nothing(tmp_path, old, new, message):
    with pytest.raises(bsm.InputError, match=message):
        bsm.load(edited(tmp_path, old, new))


@pytest.mark.parametrize(
    "harm", [lambda b: b[: len(b) // 2], lambda b: b[:900] + b"xx" + b[902:], lambda b: b"x,y"]
)
def test_a_damaged_file_is_named(tmp_path, harm):
    (tmp_path / "fit").write_bytes(harm((HERE / "version1/formula.bsm").read_bytes()))
    with pytest.raises(bsm.InputError, match="damaged"):
        bsm.load(tmp_path / "fit")
