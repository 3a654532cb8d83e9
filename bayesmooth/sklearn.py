"""A scikit-learn regressor and classifier. They need the ``sklearn`` extra."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bayesmooth import api
from bayesmooth.baselines import BASELINES
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats


class _Smooth(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share."""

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

    def _fit(self, X: Floats, y: Floats, weights: Any, **stated: Any) -> Self:
        given = {"k": self.k, "lam": self.lam, "df": self.df, **stated, **(self.options or {})}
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

    def _at(self, X: Any) -> dict[str, Floats]:
        check_is_fitted(self)
        return _named(validate_data(self, X, reset=False, dtype=np.float64))


class SmoothRegressor(RegressorMixin, _Smooth):  # type: ignore[misc]
    """Predicts the mean of y by an additive model, with one smooth for each feature.

    It takes ``method``, ``k``, ``lam`` and ``df`` as ``bayesmooth.smooth`` does, and any other
    ``options`` as a dict. A baseline takes a single feature, and a feature with two values enters
    linearly. The attribute ``fit_`` is the ``Fit``, whose columns are ``x0``, ``x1`` and so on.

    Examples
    --------
    >>> model = SmoothRegressor().fit(data[["eruptions"]], data["waiting"])
    >>> estimate, se = model.predict(data[["eruptions"]], return_std=True)
    """

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X
            The features, one column each.
        y
            The response.
        weights
            Precisions, where ``sample_weight`` would repeat rows.

        Returns
        -------
        SmoothRegressor
            This estimator.

        Examples
        --------
        >>> model = SmoothRegressor().fit(data[["eruptions"]], data["waiting"])
        """
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=3, dtype=np.float64)
        return self._fit(X, y, weights)

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Evaluate the curve.

        Parameters
        ----------
        X
            The features, one column each.
        return_std
            Whether to give its standard error too.

        Returns
        -------
        numpy.ndarray or tuple
            The curve at each row, and any standard errors.

        Examples
        --------
        >>> model = SmoothRegressor().fit(data[["eruptions"]], data["waiting"])
        >>> estimate, se = model.predict(data[["eruptions"]], return_std=True)
        """
        at = self._at(X)
        estimate: Floats = self.fit_.predict(at)
        return (estimate, self.fit_.band(at)["se"].to_numpy()) if return_std else estimate


class SmoothClassifier(ClassifierMixin, _Smooth):  # type: ignore[misc]
    """Tells two classes apart by an additive logistic model. It takes what the regressor takes.

    Examples
    --------
    >>> model = SmoothClassifier().fit(data[["eruptions"]], data["waiting"] > 70)
    >>> model.predict_proba(data[["eruptions"]]).shape
    (272, 2)
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, weights: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X
            The features, one column each.
        y
            The class of each row.
        weights
            The number of times that each row counts.

        Returns
        -------
        SmoothClassifier
            This estimator.

        Examples
        --------
        >>> model = SmoothClassifier().fit(data[["eruptions"]], data["waiting"] > 70)
        """
        X, y = validate_data(self, X, y, ensure_min_samples=3, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if (count := len(self.classes_)) != 2:
            raise InputError(
                f"Only binary classification is supported, and y has {count} class(es). For more, "
                "wrap this in OneVsRestClassifier."
            )
        return self._fit(X, codes, weights, family="binomial")

    def decision_function(self, X: Any) -> Floats:
        """Evaluate the curve on the scale of its link.

        Parameters
        ----------
        X
            The features, one column each.

        Returns
        -------
        numpy.ndarray
            The log odds of the second class.

        Examples
        --------
        >>> model = SmoothClassifier().fit(data[["eruptions"]], data["waiting"] > 70)
        >>> logs = model.decision_function(data[["eruptions"]])
        """
        at = self._at(X)
        return self.fit_.predict(at, scale="link")

    def predict_proba(self, X: Any) -> Floats:
        """Give the probability of each class.

        Parameters
        ----------
        X
            The features, one column each.

        Returns
        -------
        numpy.ndarray
            One column a class.

        Examples
        --------
        >>> model = SmoothClassifier().fit(data[["eruptions"]], data["waiting"] > 70)
        >>> chances = model.predict_proba(data[["eruptions"]])
        """
        at = self._at(X)
        return np.column_stack([1 - (second := self.fit_.predict(at)), second])

    def predict(self, X: Any) -> Any:
        """Classify some rows.

        Parameters
        ----------
        X
            The features, one column each.

        Returns
        -------
        numpy.ndarray
            The more probable class of each.

        Examples
        --------
        >>> model = SmoothClassifier().fit(data[["eruptions"]], data["waiting"] > 70)
        >>> long_wait = model.predict(data[["eruptions"]])
        """
        chosen = self.predict_proba(X).argmax(axis=1)
        return self.classes_[chosen]


def _named(X: Floats) -> dict[str, Floats]:
    return {f"x{j}": column for j, column in enumerate(X.T)}


def _plain(weights: Any) -> Any:
    return None if weights is None else np.asarray(weights)
