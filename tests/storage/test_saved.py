import io
import json
import zipfile
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fits import NAMES, essentials, make, numbers

import bayesmooth as bsm
from bayesmooth.storage.records import RECORDS
from bayesmooth.storage.saving import VERSION

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", NAMES)
def test_every_kind_of_fit_comes_back_whole(name, tmp_path):
    fit = make(name)
    fit.save(tmp_path / "fit")
    loaded = bsm.load(tmp_path / "fit")
    kind = "pointwise" if name == "quantile" else "prediction"
    pd.testing.assert_frame_equal(loaded.band(kind=kind), fit.band(kind=kind), rtol=1e-12)
    if not name.startswith("summed"):
        np.testing.assert_allclose(loaded.residuals, fit.residuals, atol=1e-13)
    assert loaded.summary() == fit.summary()


@pytest.mark.parametrize(
    "path", sorted(HERE.glob("version*/*.bsm")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_released_files_still_open(path):
    fit = bsm.load(path)
    expected = np.load(path.with_name("bands.npz"))[path.stem]
    np.testing.assert_allclose(numbers(fit)[:, 0], expected[:, 0], rtol=1e-7, atol=1e-9)
    assert f"{fit.edf:.4g}" in fit.summary()


@pytest.mark.parametrize("path", sorted(HERE.glob("version1/*.bsm")), ids=lambda p: p.stem)
def test_format_one_gives_the_fit_that_its_release_gave(path, tmp_path):
    bsm.load(path).save(tmp_path / "again")
    expected = np.load(HERE / "as_released.npz")[path.stem]
    # A chain now takes its random numbers in another order, so its seeded draws are left out.
    kept = slice(3 + (len(expected) - 3) // 2 if path.stem == "exact" else None)
    for fit in map(bsm.load, (path, tmp_path / "again")):
        np.testing.assert_allclose(essentials(fit)[kept], expected[kept], rtol=1e-7, atol=1e-9)


def test_opening_searches_for_nothing(monkeypatch):

    from bayesmooth.inference import basis_fit, optimise, path

    for module, name in ((path, "scan_each"), (optimise, "newton"), (basis_fit, "scan")):
        monkeypatch.delattr(module, name)
    for file in HERE.glob("version*/*.bsm"):
        assert bsm.load(file).edf > 1


def test_the_fixtures_and_the_manual_hold_every_kind_of_record():
    """A field that the fixtures hold may never be dropped, and one that is new needs a default."""
    stored = {}

    def note(node):
        if (tag := next(iter(node), "")).startswith("$") and tag[1:] in RECORDS:
            stored[tag[1:]] = set(node[tag])
        return node

    for path in HERE.glob(f"version{VERSION}/*.bsm"):
        json.loads(zipfile.Path(path, "manifest.json").read_text(), object_hook=note)
    manual = (HERE.parents[1] / "docs/format.md").read_text("utf-8")
    for kind, (built, attributes) in RECORDS.items():
        assert stored[kind] <= set(attributes)
        assert set(attributes.values()) == {field.name for field in fields(built)}
        assert f"`{kind}`" in manual


def edited(tmp_path, fixture, member, change):
    with (
        zipfile.ZipFile(HERE / fixture) as source,
        zipfile.ZipFile(tmp_path / "fit", "w") as target,
    ):
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, change(content) if name == member else content)
    return tmp_path / "fit"


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.long
def test_an_array_of_the_wrong_size_is_refused_or_harmless(name, axis, tmp_path):
    def shortened(content):
        array, out = np.atleast_1d(np.load(io.BytesIO(content))), io.BytesIO()
        np.save(out, np.delete(array, slice(1), axis))
        return out.getvalue()

    fixture, refused = f"version{VERSION}/{name}.bsm", []
    for member in zipfile.ZipFile(HERE / fixture).namelist()[1:]:
        try:
            fit = bsm.load(edited(tmp_path, fixture, member, shortened))
        except bsm.InputError:
            refused.append(True)
            continue
        refused.append(False)  # the number of a basis's wiggles, say, is free
        assert np.isfinite(fit.band().se).all(), member
    assert np.mean(refused) > 0.7


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": ', b'"version": 9', "upgrade"),
        (b"np.log(x)", b"np.save('made', x)", "Unknown function"),
        (b'ine"', b'ine.os.system"', "damaged"),
        (b'"Treatment"', b'"dmatrix"', "Unknown coding"),
    ],
)
def test_an_edited_file_runs_nothing(tmp_path, version, old, new, message):
    def change(content):
        return content.replace(old, new)

    with pytest.raises(bsm.InputError, match=message):
        bsm.load(edited(tmp_path, f"version{version}/formula.bsm", "manifest.json", change))


@pytest.mark.parametrize(
    "harm", [lambda b: b[: len(b) // 2], lambda b: b[:900] + b"xx" + b[902:], lambda b: b"x,y"]
)
def test_a_damaged_file_is_named(tmp_path, harm):
    (tmp_path / "fit").write_bytes(harm((HERE / "version1/formula.bsm").read_bytes()))
    with pytest.raises(bsm.InputError, match="damaged"):
        bsm.load(tmp_path / "fit")
