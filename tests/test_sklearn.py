import numpy as np
import pytest
from oracle import wave
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayesmooth as bsm
from bayesmooth.sklearn import SmoothClassifier, SmoothRegressor


@parametrize_with_checks([SmoothRegressor("spline", k=6), SmoothClassifier("spline", k=5)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("method", ["spline", "loess"])
def test_one_feature_is_smooth(method):
    x, y = wave()
    estimate, se = SmoothRegressor(method).fit(x[:, None], y).predict([[0.3]], return_std=True)
    np.testing.assert_allclose(
        [estimate, se], bsm.smooth(x, y, method).band([0.3])[["estimate", "se"]].T
    )


def test_in_a_grid_search():
    x, y = wave()
    assert GridSearchCV(SmoothRegressor(), {"df": [2, 7]}).fit(x[:, None], y).best_params_ == {
        "df": 7
    }
