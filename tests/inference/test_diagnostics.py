"""The residual tests, against statsmodels."""

import numpy as np
import pytest
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import durbin_watson

from bayesmooth.inference import residual_tests
from bayesmooth.inference.series import Series

N = 400
ERRORS = np.convolve(np.random.default_rng(0).normal(size=N + 1), [1, 0.3], "valid")


def test_the_lag_correlation_is_durbin_and_watsons():
    errors = np.pad(ERRORS, 1)  # their statistic treats the ends otherwise
    series = Series(np.maximum(np.arange(N + 2) - 1, 0), np.append(np.inf, np.ones(N + 1)))
    assert residual_tests.serial(errors, series, 0)[0] == pytest.approx(
        1 - durbin_watson(errors) / 2
    )


def test_the_spread_test_is_breusch_and_pagans():
    x = np.arange(N) / N
    errors, design = ERRORS * (1 + x / 3), np.cos(np.pi * np.outer(x, range(4)))
    expected = het_breuschpagan(np.sqrt(np.abs(errors)), design)[1]
    assert residual_tests.spread(errors, [x]) == pytest.approx(expected)
