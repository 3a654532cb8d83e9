"""From a stated model and its columns to a ``Fit``, for every method."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesmooth.baselines import BASELINES
from bayesmooth.baselines.engine import Sample
from bayesmooth.bases import BASES
from bayesmooth.inference import sizing
from bayesmooth.inference.automatic import VARIANTS, choose, evidence
from bayesmooth.inference.fitting import allowing_for_rho, fit_model
from bayesmooth.inference.noise.curve import NoiseCurve
from bayesmooth.inference.noise.heavy import Tails, tied_spread
from bayesmooth.inference.noise.model import Noise
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.series import series_of
from bayesmooth.inference.solution import Solution
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.columns import Column
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.options import option_names, read_options
from bayesmooth.model.build import build_model, covariate, require_variation
from bayesmooth.model.dataset import Dataset, read_dataset, require_representable
from bayesmooth.model.expressions import Expression
from bayesmooth.model.groups import Random
from bayesmooth.model.spec import SmoothSpec, Spec
from bayesmooth.numerics.arrays import Bools, Floats
from bayesmooth.numerics.progress import working
from bayesmooth.numerics.threads import one_thread
from bayesmooth.posterior.baseline import Baseline
from bayesmooth.posterior.fitted import Core
from bayesmooth.posterior.penalised import Penalised
from bayesmooth.results.fit import Fit

METHODS: Mapping[str, Any] = ChainMap[str, Any](BASELINES, BASES)
MOST_GROUP_K = 40  # unless the user asks for more


@one_thread()
def fit_columns(spec: Spec, columns: Mapping[str, Column], weights: Floats | None) -> Fit:
    """Fit columns that have been read and lined up."""
    require_representable(data := read_dataset(spec, columns, weights))
    with working("Fitting"):
        if spec.smooths and spec.smooths[0].method in BASELINES:
            return Fit(Core(data, _baseline(spec, data)))
        if spec.noise.automatic:
            found = choose(partial(_variant, data), _candidates(data))
        else:
            found = fit_penalised(spec, data, _rows(data))
        return Fit(Core(data, Penalised(*allowing_for_rho(*found))))


def fit_penalised(spec: Spec, data: Dataset, rows: Observations) -> tuple[Solution, Noise]:
    """Fit, and give the groups' curves more functions for as long as the evidence rises.

    The terms are built on ``data``, and every sum is over ``rows``, wherever those are.
    """
    best = _as_stated(spec, data, rows)
    while True:
        terms = best[0].estimate.model.random
        sizes = {t.stated: k for t in terms if t.is_curve and (k := _group_size(t, spec, best[0]))}
        if not sizes:
            return best
        random = (
            replace(r, options=r.options | {"k": sizes[r.name]}) if r.name in sizes else r
            for r in spec.random
        )
        try:
            trial = _as_stated(replace(spec, random=tuple(random)), data, rows)
        except InputError:  # past a limit of size
            return best
        if evidence(*trial) > evidence(*best) - sizing.WORTHWHILE:
            return best
        best = trial


def _group_size(term: Random, spec: Spec, solution: Solution) -> int:
    """The k to try next for a group curve whose size is automatic, or 0."""
    (stated,) = (r for r in spec.random if r.name == term.stated)
    if stated.method not in ("spline", "pspline") or {"k", "knots"} & set(stated.options):
        return 0
    needed = sizing.missed_by_groups(term, solution.estimate)
    k = min(max(needed, 2 * term.cell_size), MOST_GROUP_K)
    return k if needed and k > term.cell_size + 1 else 0


def _rows(data: Dataset) -> Observations:
    return Observations(data.frame, data.y, data.weights, data.spec.noise.known)


def _as_stated(spec: Spec, data: Dataset, rows: Observations) -> tuple[Solution, Noise]:
    model, xs = build_model(spec, data, lambda work: rows.total(lambda p: [work(p.frame)])[0])
    options = spec.noise
    series = series_of(data, model) if options.correlation else None
    noise = Noise(rows if series is None else replace(rows, series=series))
    if options.family != "gaussian":
        noise = replace(noise, tails=Tails(options.family, float(data.y.std()) or 1.0))
    if options.noise == "varying":
        along = data.along
        if not along:
            raise InputError(
                "noise='varying' is a smooth of x, and the model has no numeric column."
            )
        noise = replace(
            noise, curve=NoiseCurve.flat(covariate(Expression.of(along[0]), data), data.schema)
        )
    return fit_model(model, noise, xs)


def _variant(data: Dataset, parts: Collection[str]) -> tuple[Solution, Noise]:
    changes: dict[str, Any] = {
        name: value for part in parts for name, value in VARIANTS[part].items()
    }
    smooths = data.spec.smooths
    if changes.pop("adaptive", False):
        smooths = tuple(
            replace(s, options=s.options | {"adaptive": True}) if _can_adapt(s) else s
            for s in smooths
        )
    spec = replace(data.spec, smooths=smooths, noise=replace(data.spec.noise, **changes))
    return fit_penalised(spec, data, _rows(data))


def _can_adapt(smooth: SmoothSpec) -> bool:
    return "adaptive" in option_names(BASES[smooth.method])


def _candidates(data: Dataset) -> list[str]:
    """List the variants that these data allow."""
    names = [] if tied_spread(data.y) else ["t errors"]  # many equal y would pass for a sharp peak
    if any(map(_can_adapt, data.spec.smooths)):
        names.append("adaptive")
    if data.along and not data.spec.noise.known:
        names.append("varying noise")
    with suppress(InputError):
        series_of(data, build_model(data.spec, data)[0])
        names.append("AR(1) noise")
    return names


def refit(fit: Fit, kept: Bools) -> Fit:
    """Fit the same model afresh to some of the rows that a fit used."""
    data = fit.core.data
    weights = np.zeros(len(data.used))
    weights[data.used] = kept if data.weights is None else kept * data.weights
    return fit_columns(data.spec, data.columns | data.others, weights)


def _baseline(spec: Spec, data: Dataset) -> Baseline:
    (term,) = spec.smooths
    name = str(term.x)
    sample = Sample.of(data.frame.numbers(term.x), data.y, data.weights)
    axis = data.schema.axes[name]
    require_variation(name, np.unique(sample.x), axis or Numbers())
    engine = read_options(METHODS, term.method, term.options).fit(sample, axis)
    return Baseline(term.method, name, engine, data)
