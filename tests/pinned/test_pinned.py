import json

import numpy as np
import pytest
from models import MODELS, PINS, estimates, fitted
from numpy.testing import assert_allclose

EXPECTED = json.loads(PINS.read_text())


@pytest.mark.parametrize("model", MODELS)
def test_the_estimates_stay_where_they_were(model):
    found, expected = estimates(fitted(model)), EXPECTED[model]
    assert np.abs(np.subtract(found["curve"], expected["curve"]) / expected["se"]).max() < 0.01
    for name in ("edf", "sigma", "se"):
        assert_allclose(found[name], expected[name], rtol=2e-3, err_msg=name)
