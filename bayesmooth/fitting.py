"""From a stated model and its columns to a ``Fit``, for every method."""

from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesmooth.baselines import BASELINES
from bayesmooth.baselines.engine import Sample
from bayesmooth.bases import BASES
from bayesmooth.family_choice import family_of, require_range, with_chosen_family
from bayesmooth.group_choice import Sought, with_chosen_groups
from bayesmooth.inference.automatic import Open, fit_automatic
from bayesmooth.inference.distributional import fit_distribution
from bayesmooth.inference.noise.curve import NoiseCurve
from bayesmooth.inference.noise.groups_doubt import with_doubt
from bayesmooth.inference.noise.separation import with_release
from bayesmooth.inference.noise.sites import less_offset
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.pipeline import fit_model
from bayesmooth.inference.series import series_of, time_of
from bayesmooth.inference.solution import Solution
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.columns import Column
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.options import read_options
from bayesmooth.likelihoods import ERRORS
from bayesmooth.model.build import build_model, covariate, require_variation
from bayesmooth.model.dataset import Dataset, read_dataset, require_representable
from bayesmooth.model.expressions import Expression
from bayesmooth.model.spec import Spec
from bayesmooth.model.term import Parametric
from bayesmooth.numerics.arrays import Bools, Floats
from bayesmooth.numerics.progress import working
from bayesmooth.numerics.threads import one_thread
from bayesmooth.posterior.baseline import Baseline
from bayesmooth.posterior.fitted import Core
from bayesmooth.posterior.penalised import Penalised
from bayesmooth.results.fit import Fit

METHODS: Mapping[str, Any] = ChainMap[str, Any](BASELINES, BASES)


@one_thread()
def fit_columns(spec: Spec, columns: Mapping[str, Column], weights: Floats | None) -> Fit:
    """Fit columns that have been read and lined up."""
    require_representable(data := read_dataset(spec, columns, weights))
    with working("Fitting"):
        if spec.smooths and spec.smooths[0].method in BASELINES:
            return Fit(Core(data, _baseline(spec, data)))
        return Fit(Core(data, Penalised(*fit_penalised(spec, data, _rows(data)))))


def fit_penalised(spec: Spec, data: Dataset, rows: Observations) -> tuple[Solution, Noise]:
    """Fit a penalised model. Its terms are built on ``data``, and every sum is over ``rows``."""
    fit = partial(with_chosen_groups, data, partial(_as_stated, data, rows))
    solution, noise = with_chosen_family(spec, rows, fit)
    return solution, with_release(solution, with_doubt(solution, noise))


def _rows(data: Dataset) -> Observations:
    return Observations(data.frame, data.y, data.weights, data.spec.noise.known)


def _as_stated(
    data: Dataset, rows: Observations, spec: Spec, sought: Sought
) -> tuple[Solution, Noise]:
    """Fit one model, with whichever open parts of the noise are ``sought``."""
    model, xs = build_model(spec, data, lambda work: rows.total(lambda p: [work(p.frame)])[0])
    options, family = spec.noise, family_of(spec)
    if options.correlation:
        nugget = 1.0 if options.correlation == "ar1+nugget" else None  # where the search starts
        rows = replace(rows, series=replace(series_of(data, model), nugget=nugget), rho=0.6)
    if family is not None:
        require_range(family, data, rows)
        noise = Noise(rows, family=family)
        opened = open_parts(data, rows)
        time = None if sought == "plain" else opened.time
        parts = Open(opened.smooths, time) if data.spec.is_automatic else None
        if family.curves:
            # An offset, or a curve that bends one way, is stated on the scale of the readings.
            stated = options.link or options.quantile or spec.per_row or spec.is_bent
            return fit_distribution(model, noise, xs, parts, any_link=bool(parts and not stated))
        return fit_automatic(model, noise, xs, parts) if parts else fit_model(model, noise, xs)
    if spec.per_row:
        rows = rows.mapped(less_offset)
    likelihood = ERRORS[options.family](1.0 if options.family == "gaussian" else rows.spread)
    noise = Noise(rows, likelihood)

    def flat(factors: Sequence[Parametric] = ()) -> NoiseCurve:
        along = [covariate(Expression.of(name), data) for name in data.along]
        return NoiseCurve.flat(along, data.schema, rows.frame, factors)

    if options.noise == "varying":
        if not data.along:
            raise InputError(
                "noise='varying' is a smooth of x, and the model has no numeric column."
            )
        noise = replace(noise, curve=flat())
    if not data.spec.is_automatic:
        return fit_model(model, noise, xs)
    parts = replace(open_parts(data, rows), flat=flat, uneven=sought == "uneven")
    return fit_automatic(model, noise, xs, Open(parts.smooths) if sought == "plain" else parts)


def open_parts(data: Dataset, rows: Observations) -> Open:
    """List what an automatic model leaves to the data."""
    options, smooths = data.spec.noise, dict[int, tuple[bool, bool]]()
    for term, smooth in enumerate(data.spec.smooths):
        if smooth.is_automatic and not smooth.others and not smooth.options.get("adaptive"):
            parts = "order" not in smooth.options, "adaptive" not in smooth.options
            smooths |= {term: parts} if any(parts) else {}
    ordered = rows.is_whole and data.time is not None
    plain = options.family == "gaussian" and not options.known
    barred = options.known or "correlation" in options.pinned or data.spec.uncorrelated
    serial = ordered and not barred
    even = options.known or "noise" in options.pinned
    by_level = plain and (options.noise == "varying" or not even)
    return Open(smooths, time_of(data) if serial else None, () if even else data.along, by_level)


def refit(fit: Fit, kept: Bools) -> Fit:
    """Fit the same model afresh to some of the rows that a fit used."""
    data = fit.core.data
    weights = np.zeros(len(data.used))
    weights[data.used] = kept if data.weights is None else kept * data.weights
    noise, family = data.spec.noise, fit.core.smoother.family
    name = noise.family if family is None else family.name  # which is not chosen again
    spec = replace(data.spec, noise=replace(noise, family=name, pinned=(*noise.pinned, "family")))
    return fit_columns(spec, data.columns | data.others, weights)


def _baseline(spec: Spec, data: Dataset) -> Baseline:
    (term,) = spec.smooths
    name = str(term.x)
    sample = Sample.of(data.frame.numbers(term.x), data.y, data.weights)
    axis = data.schema.axes[name]
    require_variation(name, np.unique(sample.x), axis or Numbers())
    engine = read_options(METHODS, term.method, term.options).fit(sample, axis)
    return Baseline(term.method, name, engine, data)
