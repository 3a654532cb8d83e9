"""A scikit-learn regressor. It needs the ``sklearn`` extra."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesmooth import api
from bayesmooth.baselines import BASELINES
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats


class SmoothRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An additive model with one smooth for each feature; one with two values enters linearly.

    Parameters
    ----------
    method
        As for ``bayesmooth.smooth``. A baseline takes a single feature.
    k, lam, df
        The basis size and the smoothing, which are automatic by default.
    options
        Any other options, as a dict.

    Attributes
    ----------
    fit_
        The ``Fit``, whose columns are ``x0``, ``x1`` and so on.
    """

    def __init__(
        self,
        method: str = "auto",
        *,
        k: int | None = None,
        lam: float | None = None,
        df: float | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.method, self.k, self.lam, self.df, self.options = method, k, lam, df, options

    def fit(self, X: Any, y: Any, weights: Any = None) -> SmoothRegressor:
        """Fit the model. ``weights`` are precisions, where ``sample_weight`` would repeat rows."""
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=3, dtype=np.float64)
        given = {"k": self.k, "lam": self.lam, "df": self.df, **(self.options or {})}
        options: Any = {name: value for name, value in given.items() if value is not None}
        columns = _named(X)
        if self.method in BASELINES:
            if len(columns) > 1:
                raise InputError(f"{self.method!r} takes one feature, and X has {len(columns)}.")

            self.fit_ = api.smooth(
                pd.Series(X[:, 0], name="x0"), y, self.method, weights=_plain(weights), **options
            )
            return self
        terms = [f"s({name})" if len(np.unique(x)) > 2 else name for name, x in columns.items()]
        method = self.method if any("(" in term for term in terms) else None
        self.fit_ = api.fit(
            "y ~ " + " + ".join(terms),
            columns | {"y": y},
            method=method,
            weights=weights,
            **options,
        )
        return self

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Return the curve and, if asked, its standard error."""
        check_is_fitted(self)
        at = _named(validate_data(self, X, reset=False, dtype=np.float64))
        estimate: Floats = self.fit_.predict(at)
        return (estimate, self.fit_.band(at)["se"].to_numpy()) if return_std else estimate


def _named(X: Floats) -> dict[str, Floats]:
    return {f"x{j}": column for j, column in enumerate(X.T)}


def _plain(weights: Any) -> Any:
    return None if weights is None else np.asarray(weights)
