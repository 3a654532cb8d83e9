"""The functions that fit."""

import datetime as dt
import os
import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Literal, TypedDict, Unpack

import numpy as np
import pandas as pd

from bayesmooth.baselines import BASELINES
from bayesmooth.bases import BASES
from bayesmooth.bases.knots import Knots
from bayesmooth.distributed.fitting import fit_partitions
from bayesmooth.family_choice import may_be_binomial
from bayesmooth.fitting import METHODS, fit_columns
from bayesmooth.inputs import checks
from bayesmooth.inputs.columns import library
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.noise import FamilyName, NoiseOptions
from bayesmooth.inputs.options import option_names, read_options
from bayesmooth.inputs.tables import as_mapping, read_columns, read_error_bars, read_weights
from bayesmooth.model.dataset import SummedData, named_precision
from bayesmooth.model.expressions import Expression
from bayesmooth.model.formula import parse
from bayesmooth.model.per_row import RULES, as_zero_one
from bayesmooth.model.spec import SmoothSpec, Spec
from bayesmooth.posterior.baseline import Baseline
from bayesmooth.posterior.fitted import Core
from bayesmooth.posterior.penalised import Penalised
from bayesmooth.results.fit import Fit
from bayesmooth.results.summed import SummedFit
lazy from bayesmooth.storage.loading import opened

WEIGHTS, SIGMA, TIME = "weights=", "sigma=", "time="  # names that no real column is likely to have


type Shape = Literal["increasing", "decreasing", "convex", "concave"]


class Options(TypedDict, total=False):
    """Every method's options. One that does not apply to the chosen method is an error."""

    select: Literal["reml", "gcv", "cv"]
    lam: float | tuple[float, ...]
    df: float
    k: int | tuple[int | None, ...]
    knots: Knots
    order: int
    period: float | dt.timedelta | tuple[float | dt.timedelta | None, ...]
    degree: int
    kernel: str
    lengthscale: float | dt.timedelta
    smoothness: float
    cycles: float
    step: bool
    roughness: tuple[float, float, float]
    basis: str | tuple[str, ...]
    floor: float
    decay: float
    mixing: float
    family: FamilyName
    quantile: float
    shape: Shape | tuple[Shape, Shape]
    link: Literal["identity", "log", "logit", "probit", "cloglog"]
    trials: Any
    exposure: Any
    offset: Any
    censored: Any
    correlation: Literal["ar1", "ar1+nugget", "none"]
    time: Any
    noise: Literal["constant", "varying"]
    sigma: Any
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
    x: Any, y: Any, method: str = "auto", *, weights: Any = None, **options: Unpack[Options]
) -> Fit:
    """Fit one curve, or a surface.

    Parameters
    ----------
    x, y
        Lists, arrays, or pandas, Polars or Arrow columns. x may hold dates or times. Rows with a
        missing value are left out. A matrix or frame of two or three columns gives the surface
        ``te`` of those.
    method
        ``"auto"`` learns the curve's roughness and the noise from the data. The textbook smooths
        are ``"spline"``, ``"pspline"``, ``"truncated"``, ``"cyclic"``, ``"fourier"``,
        ``"polynomial"`` and ``"gp"``. The baselines are ``"kernel"``, ``"loess"``, ``"wavelet"``
        and ``"react"``.
    weights
        Relative precisions. A row with zero weight is absent.
    **options
        The method's options. With none, the basis size is automatic and λ comes from REML.

    Returns
    -------
    Fit
        The fitted model.

    Examples
    --------
    >>> loess = bsm.smooth(data["eruptions"], data["waiting"], "loess")
    """
    return fit_curve(x, y, method, {"weights": weights, **options}, {})


def fit_curve(
    x: Any, y: Any, method: str, options: Mapping[str, Any], columns: Mapping[str, Any]
) -> Fit:
    """Fit one curve, whose ``weights``, ``sigma`` and ``time`` may name some ``columns``."""
    if (margins := _margins(x)) is not None:
        return _fit_surface(margins, y, method, options)
    method, rest, noise, extra = check_options(method, options, columns)
    along, response = _name(x, "x"), _name(y, "y")
    if along == response:
        along, response = "x", "y"
    term = SmoothSpec(f"s({along})", Expression.of(along), method, rest)
    spec = Spec(f"{response} ~ {term.name}", Expression.of(response), ((),), (term,), (), noise)
    spec, extra = _beside(spec, extra, {})
    return _fit(spec, {along: x, response: y} | extra, options.get("weights"))


def _margins(x: Any) -> dict[str, Any] | None:
    """Name the columns of an x that has several."""
    columns = None if isinstance(x, Mapping) or library(x) == "dask" else as_mapping(x)
    if (
        columns is None
        and isinstance(x, np.ndarray | list | tuple)
        and len(x)
        and np.ndim(x[0]) == 1
    ):
        columns = {f"x{j}": own for j, own in enumerate(pd.DataFrame(x).T.to_numpy(), 1)}
    if columns is not None and len(columns) > 3:
        raise InputError(
            f"x has {len(columns):,} columns. Give one for a curve, or two or three for a surface. "
            "For more, write a formula: fit('y ~ s(a) + s(b) + te(c, d)', data)."
        )
    return columns if columns is not None and len(columns) > 1 else None


def _fit_surface(margins: dict[str, Any], y: Any, method: str, options: Mapping[str, Any]) -> Fit:
    if method in BASELINES:
        raise InputError(f"{method!r} fits a curve along one column: give x one column.")
    options, response = dict(options), _name(y, "y")
    while response in margins:
        response += "_"
    weights = options.pop("weights", None)
    rest, noise, extra = _noise(options, method, weights, None)
    if method != "auto":
        rest.setdefault("basis", checks.choice("method", method, [*BASES, "auto"]))
    first, *others = map(Expression.of, margins)
    name = f"te({', '.join(margins)})"
    term = SmoothSpec(name, first, "te", rest, None, "basis" in rest, tuple(others))
    spec = Spec(f"{response} ~ {name}", Expression.of(response), ((),), (term,), (), noise)
    spec, extra = _beside(spec, extra, {})
    return _fit(spec, margins | {response: y} | extra, weights)


def fit(
    formula: str,
    data: Any,
    *,
    method: str | None = None,
    weights: Any = None,
    **options: Unpack[Options],
) -> Fit:
    """Fit a formula such as ``"y ~ s(x, by=g) + s(z) + C(site)"``.

    Parameters
    ----------
    formula
        Parametric terms in patsy's notation, smooths ``s(x, ...)`` and random effects ``re(g)``.
    data
        A pandas, Polars or Dask frame, an Arrow table, or a dict of columns.
    method
        The basis of every smooth, for a textbook model. The default is ``"auto"``.
    weights
        Relative precisions, or the name of their column.
    **options
        Options for every smooth; those written inside ``s()`` take precedence.

    Returns
    -------
    Fit
        The fitted model.

    Examples
    --------
    >>> sleep = bsm.datasets.load("sleepstudy")
    >>> nested = bsm.fit("reaction ~ s(days) + re(subject, slope=days)", sleep)
    """
    lazy = library(data) == "dask"
    columns = {name: name for name in data.columns} if lazy else as_mapping(data)
    if columns is None:
        raise InputError(f"data is a {type(data).__name__}: give a frame or a dict of columns.")
    caller = sys._getframe(1)  # noqa: SLF001
    rest, noise, extra = _noise(options, method, weights, columns)
    if method not in (None, "auto"):
        if method in BASELINES:
            raise InputError(f"{method!r} fits one curve and takes no formula: use smooth(x, y).")
        rest.setdefault("basis", checks.choice("method", method, [*BASES, "auto"]))
    spec = parse(formula, columns, rest, ChainMap(dict(caller.f_locals), caller.f_globals))
    spec, extra = _beside(replace(spec, noise=noise), extra, options)
    if lazy:
        if loose := [name for name in spec.beside if name not in columns]:
            raise InputError(f"With a Dask frame, {loose[0]} must name a column.")
        return fit_partitions(spec, data, extra.get(SIGMA, extra.get(WEIGHTS)))
    used = dict.fromkeys([*spec.predictors, *spec.response.columns, *spec.beside])
    values = {name: columns[name] for name in used if name not in extra} | extra
    result = _fit(spec, values, options.get("sigma") if noise.known else weights)
    return Fit(replace(result.core, table=columns))


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that ``Fit.save`` wrote, in this release or an earlier one.

    No code in the file is ever run, and nothing is estimated again.

    Parameters
    ----------
    path
        The file to read.

    Returns
    -------
    Fit
        The fit as it was saved.

    Examples
    --------
    >>> fit.save("geyser.bsm")
    >>> bsm.load("geyser.bsm").n
    272
    """
    with opened(path) as (data, parts):
        if isinstance(parts, tuple):
            found = (SummedFit if isinstance(data, SummedData) else Fit)(
                Core(data, Penalised(*parts))
            )
        else:
            (term,) = data.spec.smooths
            found = Fit(Core(data, Baseline(term.method, str(term.x), parts, data)))
        # It is used once here, so that a fault in the file shows now and not later.
        found.predict({name: column[:1] for name, column in data.used_columns.items()})
        repr((found.sigma, found.smoothing))
    return found


def known_options() -> list[str]:
    """List every option, with those of any basis that ``Options`` does not spell out."""
    own = (name for options in BASES.values() for name in option_names(options))
    return list(dict.fromkeys([*Options.__annotations__, *own]))


def check_options(
    method: str, options: Mapping[str, Any], columns: Mapping[str, Any] | None = None
) -> tuple[str, dict[str, Any], NoiseOptions, dict[str, Any]]:
    """Split one curve's options: its method, its own options, the noise's, and their columns."""
    options = dict(options)
    rest, noise, extra = _noise(options, method, options.pop("weights", None), columns)
    method = "spline" if method == "auto" else method
    read_options(METHODS, checks.choice("method", method, [*METHODS, "auto"]), rest)
    if method not in BASES and (
        named := [n for n, v in options.items() if n not in rest and v is not None]
    ):
        raise InputError(
            f"{named[0]} describes the noise of a penalised model, and does not apply to "
            f"{method!r}: leave it out, or use a method such as 'spline'."
        )
    return method, rest, noise, extra


def _noise(
    options: Mapping[str, Any], method: Any, weights: Any, columns: Mapping[str, Any] | None
) -> tuple[dict[str, Any], NoiseOptions, dict[str, Any]]:
    """Take the noise's options from the rest, and find the columns that they bring."""
    rest = {name: value for name, value in options.items() if value is not None}
    chosen = {
        name: rest.pop(name)
        for name in ("family", "link", "correlation", "noise", "quantile")
        if name in rest
    }
    if "nu" in rest:
        raise InputError("nu is estimated, and is no option: give family='t' alone.")
    for name in rest.keys() - Options.__annotations__.keys():
        checks.choice("option", name, known_options())
    pinned = tuple(chosen)
    if isinstance(chosen.get("correlation"), str) and chosen["correlation"] == "none":
        del chosen["correlation"]
    stated = {WEIGHTS: weights} | {f"{n}=": rest.pop(n, None) for n in ("sigma", "time", *RULES)}
    extra = {
        name: columns[checks.choice(f"column for {name}", v, columns)]
        if isinstance(v, str) and columns is not None
        else v
        for name, v in stated.items()
        if v is not None
    }
    if SIGMA in extra and WEIGHTS in extra:
        raise InputError(
            "sigma gives absolute error bars and weights relative ones: give only one."
        )
    time = TIME if TIME in extra else None
    return (
        rest,
        NoiseOptions(
            **chosen,
            time=time,
            known=SIGMA in extra,
            automatic=method in (None, "auto"),
            pinned=pinned,
        ),
        extra,
    )


def _beside(
    spec: Spec, extra: dict[str, Any], options: Mapping[str, Any]
) -> tuple[Spec, dict[str, Any]]:
    """Add any trials, exposure, offset and censoring to a model. A named column keeps its name."""
    extra, found = dict(extra), []
    for role in (role for role in RULES if f"{role}=" in extra):
        name = named if isinstance(named := options.get(role), str) else f"{role}="
        extra[name] = extra.pop(f"{role}=")
        found.append((role, Expression.of(name)))
    return replace(spec, per_row=(*spec.per_row, *found)), extra


def _fit(spec: Spec, values: dict[str, Any], stated: Any) -> Fit:
    """Fit columns. ``stated`` is the weights or error bars as they were given: perhaps by name."""
    common = values.pop(SIGMA) if isinstance(values.get(SIGMA), Real) else None
    shared = {n: float(values.pop(n)) for n in spec.beside if isinstance(values[n], Real)}
    columns, precision = read_columns(values), None
    columns |= {
        n: pd.Index(np.full(len(next(iter(columns.values()))), v)) for n, v in shared.items()
    }
    if (
        (name := spec.response.column)
        and may_be_binomial(spec)
        and (two := as_zero_one(columns[name]))
    ):
        columns[name], spec = two[0], replace(spec, noise=replace(spec.noise, success=two[1]))
    if common is not None:
        precision = np.full(len(next(iter(columns.values()))), checks.number("sigma", common) ** -2)
    elif SIGMA in columns:
        precision = read_error_bars(columns.pop(SIGMA))
    elif WEIGHTS in columns:
        precision = read_weights(columns.pop(WEIGHTS))
    return fit_columns(spec, columns | named_precision(stated, precision), precision)


def _name(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name and not name.endswith("=") else default
