import base64
import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from oracle import wave

import bayesmooth as bsm

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
HOSTILE = "<script>alert(1)</script>{{ 7 * 7 }}$"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    x, y = wave(2000)
    g = np.resize(["=1+1", HOSTILE], 2000)
    data = {HOSTILE: x, "y": np.where(x > 0.98, np.nan, y + (g == HOSTILE)), "g": g}
    fit = bsm.fit(f"y ~ s(Q({HOSTILE!r}), by=g)", data)
    path = tmp_path_factory.mktemp("r") / "r.html"
    fit.report(path)
    return fit, path


def test_says_what_was_found_in_order_and_keeps_text_as_text(page):
    fit, path = page
    html = path.read_text(encoding="utf-8")
    parts = [
        "is related to",
        "has a peak near",
        "lower from",
        "<img",
        "What the band means",
        "Checks</",
    ]
    parts += [
        f"{fit.n_dropped} more had a missing value",
        "Model</",
        "We fitted",
        "Download the band",
    ]
    assert sorted(parts, key=html.index) == parts
    assert "<script" not in html
    assert "{{ 7 * 7 }}" in html
    band = pd.read_csv(io.BytesIO(base64.b64decode(re.search(r'csv;[^,]*,([^"]*)', html)[1])))
    np.testing.assert_allclose(band.upper, fit.band().upper, rtol=1e-7)
    assert "'=1+1" in set(band.g)


@pytest.mark.skipif(CHROMIUM is None, reason="no Chromium was found")
@pytest.mark.parametrize("width", [360, 1280])
def test_opens_in_a_browser_offline(page, width):
    from playwright.sync_api import sync_playwright

    heard = []
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=CHROMIUM).new_page(
            viewport={"width": width, "height": 800}
        )
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda message: heard.append(message))
        tab.on(
            "request", lambda request: request.url.startswith("data:") or heard.append(request.url)
        )
        tab.goto(page[1].as_uri())
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth)") == [1100] * 2
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
    assert heard == [page[1].as_uri()]


def test_stays_small_at_a_million_rows(tmp_path):
    bsm.smooth(*wave(10**6)).report(tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 3e6


@pytest.mark.parametrize(
    "formula", ["reaction ~ 1", "reaction ~ days + re(subject)", "reaction ~ s(days) + s(z)"]
)
def test_any_model_has_findings(formula, tmp_path):
    fit = bsm.fit(formula, bsm.datasets.load("sleepstudy").assign(z=wave(180)[0]))
    bsm.report({"a": fit, "b": bsm.smooth(*wave(), "loess")}, tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text(encoding="utf-8").count("We fitted") == 2
