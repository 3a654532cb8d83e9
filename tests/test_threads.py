"""Work that is shared among the cores."""

import numpy as np
import pytest

from bayesmooth.numerics import threads


@pytest.fixture(autouse=True, params=[1, 2, 8])
def _cores(monkeypatch, request):
    monkeypatch.setattr(threads, "cores", lambda: request.param)


@pytest.mark.parametrize("count", [0, 3, 33, 300])
def test_results_come_in_order(count):
    sums = threads.in_parallel(lambda n: np.ones(100 * n).sum(), range(count))
    assert list(sums) == [100 * n for n in range(count)]


@pytest.mark.parametrize("zero", [0, 1, 40])
def test_an_error_in_any_piece_is_raised(zero):
    with pytest.raises(ZeroDivisionError):
        list(threads.in_parallel(lambda n: 1 / (n - zero), range(50)))


def test_a_long_sort():
    values = np.random.default_rng(0).integers(1000, size=200_001).astype(float)
    assert np.array_equal(threads.in_order(values), np.sort(values))
