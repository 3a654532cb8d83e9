import base64
import io
import re
import shutil
from html import unescape

import numpy as np
import pandas as pd
import pytest
from oracle import wave

import bayesmooth as bsm
from bayesmooth.reporting.names import with_interval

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
        "differs by g",
        "It is higher for",
        "rises by",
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


def findings(fit, tmp_path, **options):
    fit.report(tmp_path / "r.html", **options)
    page = unescape((tmp_path / "r.html").read_text(encoding="utf-8"))
    return re.findall("<li>(.*?)</li>", page), page


def test_the_strongest_of_many_terms_leads_and_every_term_is_drawn(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((200, 9)), columns=list("abcdefghi"))
    data["y"] = data.a + 5 * data.i + rng.normal(0, 0.3, 200)
    formula = "y ~ " + " + ".join(f"s({x}, k=5)" for x in "abcdefghi")
    found, page = findings(bsm.fit(formula, data, method="spline"), tmp_path)
    assert re.match(r"y rises by [45]\.\d+ \(95% interval [\d.]+ to [\d.]+\) as i goes", found[0])
    assert " as a goes" in found[1]
    assert page.count("<img") == 10 == len(set(re.findall('alt="([^"]{30,})"', page)))


def test_labels_units_and_the_original_scale(tmp_path):
    fit = bsm.fit("np.log(waiting) ~ s(eruptions)", bsm.datasets.load("faithful"))
    labels = {"waiting": "Wait (min)", "eruptions": ("Length of eruption", "min")}
    found, page = findings(fit, tmp_path, title="Geysers & <more>", labels=labels)
    assert re.match(
        r"The median wait rises by [23]\d min \(95% interval \d\d to \d\d\) as length", found[0]
    )
    assert "<h1>Geysers & <more></h1>" in page
    assert page.count("<img") == 2
    ax = fit.plot(scale="original", labels=labels)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Length of eruption (min)", "Wait (min)")
    with pytest.raises(bsm.InputError, match="Did you mean 'waiting'"):
        fit.plot(labels={"wating": "Wait"})


@pytest.mark.parametrize(
    ("numbers", "words"),
    [
        ((1926.19, 1921.3, 1931.2), "1926 (95% interval 1921 to 1931)"),
        ((-0.001234, -0.00201, 0.00049), "−0.0012 (95% interval −0.0020 to 0.0005)"),
        ((123456.0, 98765.0, 150000.0), "120,000 (95% interval 100,000 to 150,000)"),
        ((3.14e-9, 2e-9, 4.2e-9), "3.1e−09 (95% interval 2.0e−09 to 4.2e−09)"),
    ],
)
def test_numbers_are_rounded_to_their_uncertainty(numbers, words):
    assert with_interval(*numbers, 0.95) == words
