"""The functions that fit."""

from __future__ import annotations

import datetime as dt
import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any, Literal, TypedDict, Unpack

from bayesmooth.bases.knots import Knots
from bayesmooth.fitting import METHODS, fit_columns
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.options import read_options
from bayesmooth.inputs.tables import as_mapping, read_columns, read_weights
from bayesmooth.results.fit import Fit
from bayesmooth.terms.expressions import Expression
from bayesmooth.terms.formula import parse
from bayesmooth.terms.spec import SmoothSpec, Spec

WEIGHTS = "the weights"


class Options(TypedDict, total=False):
    """Every method's options. One that does not apply to the chosen method is an error."""

    select: Literal["reml", "gcv", "cv"]
    lam: float
    df: float
    k: int
    knots: Knots
    order: int
    period: float | dt.timedelta
    degree: int
    kernel: str
    lengthscale: float | dt.timedelta
    basis: str
    bandwidth: float | dt.timedelta
    neighbors: int
    normalize: bool
    adaptive: bool
    span: float
    robust: bool
    wavelet: str
    level: int
    threshold: Literal["bayes", "universal", "sure"] | float
    mode: Literal["hard", "soft"]
    spin: bool | int
    boundary: Literal["symmetric", "periodic"]
    transform: Literal["dct", "dft"]
    shrinkage: Literal["monotone", "nested"]


def smooth(
    x: Any, y: Any, method: str = "spline", *, weights: Any = None, **options: Unpack[Options]
) -> Fit:
    """Fit one curve.

    Parameters
    ----------
    x, y
        Lists, arrays, or pandas, Polars or Arrow columns. x may hold dates or times. Rows with a
        missing value are left out.
    method
        ``"spline"``, ``"pspline"``, ``"truncated"``, ``"cyclic"``, ``"fourier"``,
        ``"polynomial"`` or ``"gp"``; or a baseline: ``"kernel"``, ``"loess"``, ``"wavelet"`` or
        ``"react"``.
    weights
        Relative precisions. A row with zero weight is absent.
    **options
        The method's options. With none, the basis size is automatic and λ comes from REML.

    Examples
    --------
    >>> data = datasets.load("faithful")
    >>> fit = smooth(data["eruptions"], data["waiting"])
    >>> band = fit.band(kind="simultaneous")
    """
    read_options(METHODS, method, options)
    along, response = _name(x, "x"), _name(y, "y")
    if along == response:
        along, response = "x", "y"
    term = SmoothSpec(f"s({along})", Expression.of(along), method, dict(options))
    spec = Spec(f"{response} ~ {term.name}", Expression.of(response), ((),), (term,))
    return _fit(spec, {along: x, response: y}, weights)


def fit(formula: str, data: Any, *, weights: Any = None, **options: Unpack[Options]) -> Fit:
    """Fit a formula such as ``"y ~ s(x, by=g) + s(z) + C(site)"``.

    Parameters
    ----------
    formula
        Parametric terms in patsy's notation, smooths ``s(x, ...)`` and random effects ``re(g)``.
    data
        A pandas or Polars frame, an Arrow table, or a dict of columns.
    weights
        Relative precisions, or the name of their column.
    **options
        Options for every smooth; those written inside ``s()`` take precedence.
    """
    columns = as_mapping(data)
    if columns is None:
        raise InputError(f"data is a {type(data).__name__}: give a frame or a dict of columns.")
    caller = sys._getframe(1)
    spec = parse(formula, columns, options, ChainMap(dict(caller.f_locals), caller.f_globals))
    if isinstance(weights, str):
        weights = columns[checks.choice("column of weights", weights, columns)]
    used = dict.fromkeys([*spec.predictors, *spec.response.columns])
    return _fit(spec, {name: columns[name] for name in used}, weights)


def _fit(spec: Spec, values: Mapping[str, Any], weights: Any) -> Fit:
    columns = read_columns(values if weights is None else {**values, WEIGHTS: weights})
    precision = None if weights is None else read_weights(columns.pop(WEIGHTS))
    return fit_columns(spec, columns, precision)


def _name(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name and name != WEIGHTS else default
