"""Grids and axes follow the data."""

import base64
import io
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from oracle import wave

import bayesmooth as bsm
from bayesmooth.reporting import fonts

X, Y = wave(160, sigma=0.1)
G = np.resize(["a", "b"], 160)


def levels(start):
    x = 4 * X + start * (G == "b")
    data = pd.DataFrame({"x": x, "y": Y, "g": G})
    return bsm.fit("y ~ s(x, by=g)", data), data.groupby("g").x.agg(["min", "max"])


def test_each_level_runs_over_its_own_x():
    fit, ends = levels(6)
    band, ax = fit.band(), fit.plot()
    assert_allclose(band.groupby("g").x.agg(["min", "max"]), ends)
    assert not band.extrapolated.any()
    assert_allclose([line.get_xdata()[[0, -1]] for line in ax.lines], ends)
    assert np.abs(ax.get_ylim()).max() < 1.4
    assert_allclose(fit.band(term="s(x, by=g)[b]").x.iloc[[0, -1]], ends.loc["b"])


def test_levels_on_much_the_same_x_share_their_grid():
    assert levels(0)[0].band().x.nunique() == 200


def test_a_contrast_runs_where_both_levels_have_data():
    fit, ends = levels(2)
    x = fit.contrast({"g": "a"}, {"g": "b"}).x
    assert_allclose(x.iloc[[0, -1]], [ends["min"]["b"], ends["max"]["a"]])


@pytest.mark.parametrize(
    ("transform", "scale"),
    [
        ("np.log10(x)", "log"),
        ("log(2 * x)", "log"),
        ("np.log(x + 0.001)", "asinh"),
        ("x ** -0.1", "linear"),
    ],
)
def test_the_grid_resolves_a_curve_in_a_transformed_x(transform, scale):
    x = 10 ** (6 * X - 3)
    fit = bsm.fit(
        f"y ~ s({transform})", {"x": x, "y": x / (x + 0.1) + (Y - wave(160, sigma=0)[1]) / 5}
    )
    band = fit.band()
    assert np.abs(np.diff(band.estimate)).max() < 0.03
    assert band.x.iloc[[0, -1]].tolist() == [x.min(), x.max()]
    assert fit.plot().get_xscale() == fit.plot("residuals")[0].get_xscale() == scale


@pytest.mark.parametrize(("start", "end"), [(0, 2), (0, 24), (0, 1e5), (5, 900), (100, 160)])
def test_the_ticks_of_a_shifted_logarithm_are_several_and_apart(start, end):
    x = np.geomspace(start + 1, end + 1, len(Y)) - 1
    ax = bsm.fit("y ~ s(np.log1p(x))", {"x": x, "y": Y}).plot()
    ticks = np.c_[ax.get_xticks(), 0 * ax.get_xticks()]
    places = ax.transAxes.inverted().transform(ax.transData.transform(ticks))[:, 0]
    shown = places[(places >= 0) & (places <= 1)]
    assert len(shown) >= 4
    assert np.diff(shown).min() > 0.07


@pytest.mark.parametrize(("x", "y"), [(1e9, 0.0), (0.5, 500.0)])
def test_a_stray_reading_is_counted_and_not_drawn(x, y):
    ax = bsm.smooth([*X, x], [*Y, y], family="t").plot()
    assert np.abs([*ax.get_xlim(), *ax.get_ylim()]).max() < 1.4
    assert any("1 far-off reading not shown" in t.get_text() for t in ax.findobj(Text))


def test_a_tall_peak_is_no_stray():
    x = np.linspace(0, 1, 160)
    fit = bsm.smooth(x, 200 * np.exp(-(((x - 0.5) / 0.01) ** 2)) + Y / 5, adaptive=True)
    assert fit.plot().get_ylim()[1] > 180
    assert fit.plot(derivative=1).get_ylim()[1] > fit.predict(derivative=1).max()


def test_an_extrapolation_cannot_flatten_the_data_nor_hide_what_was_there():
    fit = bsm.smooth(X, Y)
    assert np.abs(fit.plot(at=np.linspace(0, 9, 300)).get_ylim()).max() < 4.2
    ax = plt.subplots()[1]
    ax.plot([0, 1], [0, 50])
    assert fit.plot(ax=ax).get_ylim()[1] > 50


@pytest.mark.parametrize("stray", [False, True])
def test_the_last_day_of_the_calendar(stray, tmp_path):
    days = np.datetime64("2020-01-01" if stray else "9999-07-01") + np.arange(160)
    days[-1] = "9999-12-31"
    fit = bsm.smooth(days, Y[np.argsort(X)])
    fit.report(tmp_path / "r.html")
    assert np.ptp(fit.plot().get_xlim()) < 210


@pytest.mark.parametrize("loc", ["left", "center", "right"])
def test_a_title_stands_clear_of_the_caption(loc):
    ax = bsm.smooth(X, Y).plot()
    title = ax.set_title("A title so long that it runs across the whole width of the axes", loc=loc)
    ax.figure.savefig(io.BytesIO())
    (caption,) = (text for text in ax.findobj(Text) if "credible band" in text.get_text())
    assert not title.get_window_extent().overlaps(caption.get_window_extent())


def test_part_of_a_figure():
    figure = plt.figure(figsize=(9, 5))
    left, right = figure.subfigures(1, 2)
    fit = bsm.smooth(X, Y)
    assert fit.plot(ax=left).figure is left
    assert len(bsm.plot({"a": fit, "b": fit}, right)) == 2
    figure.savefig(io.BytesIO())
    assert figure.get_size_inches().tolist() == [9, 5]


@pytest.mark.filterwarnings("error:Glyph")
def test_letters_come_from_another_font_if_one_has_them():
    bsm.smooth(pd.Series(X, name="𝒯 ⌓"), Y).plot().figure.savefig(io.BytesIO())
    assert fonts.make_legible(plt.gcf())


@pytest.mark.filterwarnings("error:Glyph")
def test_letters_that_no_font_here_has_are_left_to_the_browser(tmp_path, monkeypatch):
    monkeypatch.setattr(fonts, "_fonts_for", lambda letters: ([], letters))
    bsm.smooth(pd.Series(X, name="時間<b>"), Y).report(tmp_path / "r.html")
    found = re.search(r'image/svg\+xml;base64,([^"]*)', (tmp_path / "r.html").read_text("utf-8"))
    assert ">時間&lt;b&gt;</text>" in base64.b64decode(found[1]).decode()


@pytest.mark.parametrize("far", [[1e3, 2e3, 3e3], [-2e3, -1e3, 1e3, 2e3], 500.0 * np.arange(1, 9)])
def test_the_grid_passes_over_strays_that_lie_far_from_each_other_too(far):
    band = bsm.smooth([*X, *far], [*Y, *np.zeros(len(far))]).band()
    assert band.x.iloc[[0, -1]].tolist() == [X.min(), X.max()]


def test_years_are_labelled_whole_and_in_full():
    fit = bsm.fit("temp ~ s(year) + s(month)", bsm.datasets.load("nottem"), method="spline")
    ax = fit.plot("terms")[0]
    ax.figure.canvas.draw()
    assert all(len(tick.get_text()) == 4 for tick in ax.get_xticklabels())
    assert not ax.xaxis.get_offset_text().get_text()
