import io

import numpy as np
import pytest
from oracle import wave

import bayesmooth as bsm
from bayesmooth.reporting.views import VIEWS

CHICKS = bsm.datasets.load("chickweight")


@pytest.mark.parametrize("kind", ["fit", "terms", "basis", "kernels", "spectrum", "profile"])
@pytest.mark.parametrize(
    "formula", ["weight ~ s(time, knots='all')", "weight ~ s(time, by=diet) + weight0"]
)
def test_each_plot_draws_named_axes(kind, formula):
    assert kind in VIEWS
    for ax in np.ravel(bsm.fit(formula, CHICKS).plot(kind)):
        assert ax.lines
        assert ax.get_xlabel()
        assert ax.get_ylabel()


def test_users_text_stays_text():
    x, y = wave()
    data = {"$x^$": x, "<b>y": y, "g": np.where(x * 100 % 2 > 1, r"$\bad$", "_<i>")}
    fit = bsm.fit("Q('<b>y') ~ s(Q('$x^$'), by=g)", data)
    ax = fit.plot()
    ax.figure.savefig(io.BytesIO())
    assert len(ax.get_legend().get_texts()) == 2
    assert "<i>" not in fit._repr_html_()
    assert "<b>y" not in fit._repr_html_()


def test_a_column_may_share_its_name_with_a_result():
    x, y = wave()
    fit = bsm.fit("y ~ s(se)", {"se": x, "y": y})
    assert fit.band([0.5]).se_[0] == 0.5
    assert fit.plot().lines[0].get_xdata()[-1] == x.max()


@pytest.mark.parametrize("method", ["spline", "loess"])
def test_residual_panels(method):
    labels = [ax.get_xlabel() for ax in bsm.smooth(*wave(), method).plot("residuals")]
    assert labels == ["x", "x", "normal quantile", "lag"]
