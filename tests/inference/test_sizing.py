"""Automatic basis sizes, on shapes that the starting size cannot follow."""

import numpy as np
import pandas as pd
import pytest

import bayesmooth as bsm


def assert_recovers(fit, data, most):
    band = fit.band(data)
    assert np.sqrt(np.mean((band.estimate - data.truth) ** 2)) < most
    assert data.truth.between(band.lower, band.upper).mean() > 0.85


def noisy(sd, **columns):
    data = pd.DataFrame(columns)
    return data.assign(y=np.random.default_rng(5).normal(data.truth, sd))


def test_levels_that_each_cover_a_part_of_x():
    level = np.repeat(np.arange(5), 150)
    x = level + np.random.default_rng(0).random(750)
    data = noisy(0.3, x=x, a=level, truth=np.sin(8 * np.pi * x))
    assert_recovers(bsm.fit("y ~ s(x, by=C(a))", data), data, 0.13)


@pytest.mark.long
def test_one_large_level_among_small_ones():
    x, level = np.random.default_rng(0).random(1030), np.maximum(np.arange(1030) - 990, 0) // 10
    data = noisy(0.3, x=x, a=level, truth=np.sin(50 * np.pi * x) * (level == 0))
    assert_recovers(bsm.fit("y ~ s(x, by=C(a))", data), data, 0.13)


def test_knots_by_curvature_keep_the_size_that_the_pilot_needed():
    x = np.linspace(0, 1, 3000)
    data = noisy(0.3, x=x, truth=np.sin(60 * np.pi * x))
    assert_recovers(bsm.smooth(data.x, data.y, knots="curvature"), data, 0.09)


@pytest.mark.parametrize("options", [{"method": "pspline"}, {"knots": "uniform"}], ids=str)
def test_even_knots_on_skewed_x(options):
    x = np.random.default_rng(1).lognormal(0, 1.5, 3000)
    data = noisy(0.3, x=x, truth=np.sin(2 * np.log1p(x)))
    assert_recovers(bsm.smooth(data.x, data.y, **options), data, 0.05)


@pytest.mark.long
def test_the_groups_curves_grow_or_the_check_says_that_they_should():
    rng = np.random.default_rng(0)
    x, g = rng.random(2400), np.arange(2400) % 12
    data = noisy(0.2, x=x, g=g, truth=np.sin(8 * np.pi * x + rng.uniform(0, 6.3, 12)[g]))
    assert_recovers(fit := bsm.fit("y ~ s(x) + s(x, group=g)", data), data, 0.08)
    assert fit.check().ok[0]
    assert "larger k" in bsm.fit("y ~ s(x) + s(x, group=g, k=8)", data).check().message[0]
