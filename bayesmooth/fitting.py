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
from bayesmooth.inference.noise.curve import NoiseCurve
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.pipeline import fit_model
from bayesmooth.inference.resize import resize
from bayesmooth.inference.series import series_of
from bayesmooth.inference.solution import Solution
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.columns import Column
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.options import option_names, read_options
from bayesmooth.likelihoods import FAMILIES
from bayesmooth.model.build import build_model, covariate, require_variation
from bayesmooth.model.dataset import Dataset, read_dataset, require_representable
from bayesmooth.model.expressions import Expression
from bayesmooth.model.spec import RandomSpec, SmoothSpec, Spec
from bayesmooth.numerics.arrays import Bools, Floats, Ints, tied_spread
from bayesmooth.numerics.progress import working
from bayesmooth.numerics.threads import one_thread
from bayesmooth.posterior.baseline import Baseline
from bayesmooth.posterior.fitted import Core
from bayesmooth.posterior.penalised import Penalised
from bayesmooth.results.fit import Fit

METHODS: Mapping[str, Any] = ChainMap[str, Any](BASELINES, BASES)
MOST_GROUP_K = 40  # unless the user asks for more
GROWING = ("spline", "pspline")  # the bases of groups' curves whose size is automatic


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
        return Fit(Core(data, Penalised(*found)))


def fit_penalised(spec: Spec, data: Dataset, rows: Observations) -> tuple[Solution, Noise]:
    """Fit, and give the groups' curves more functions for as long as the evidence rises.

    The terms are built on ``data``, and every sum is over ``rows``, wherever those are.
    """

    def wanted(fitted: tuple[Spec, Solution, Noise], stated: RandomSpec) -> Ints:
        estimate = fitted[1].estimate
        terms = [term for term in estimate.model.random if term.stated == stated.name]
        needed, size = max(sizing.missed_by_groups(t, estimate) for t in terms), terms[0].cell_size
        k = min(max(needed, 2 * size), MOST_GROUP_K)
        return np.array([k if needed and k > size + 1 else 0])

    def refit(
        fitted: tuple[Spec, Solution, Noise], stated: RandomSpec, k: int
    ) -> tuple[Spec, Solution, Noise]:
        larger = replace(stated, options=stated.options | {"k": k})
        random = tuple(larger if term.name == stated.name else term for term in fitted[0].random)
        return (grown := replace(spec, random=random)), *_as_stated(grown, data, rows)

    splines = [term for term in spec.random if term.is_curve and term.method in GROWING]
    automatic = [term for term in splines if not {"k", "knots"} & set(term.options)]
    first = spec, *_as_stated(spec, data, rows)
    return resize(first, automatic, wanted, refit, lambda fitted: evidence(*fitted[1:]))[0][1:]


def _rows(data: Dataset) -> Observations:
    return Observations(data.frame, data.y, data.weights, data.spec.noise.known)


def _as_stated(spec: Spec, data: Dataset, rows: Observations) -> tuple[Solution, Noise]:
    model, xs = build_model(spec, data, lambda work: rows.total(lambda p: [work(p.frame)])[0])
    options = spec.noise
    series = series_of(data, model) if options.correlation else None
    likelihood = FAMILIES[options.family](1.0 if options.family == "gaussian" else rows.spread)
    noise = Noise(rows if series is None else replace(rows, series=series), likelihood)
    if options.noise == "varying":
        along = data.along
        if not along:
            raise InputError(
                "noise='varying' is a smooth of x, and the model has no numeric column."
            )
        x = covariate(Expression.of(along[0]), data)
        noise = replace(noise, curve=NoiseCurve.flat(x, data.schema, rows.frame))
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
