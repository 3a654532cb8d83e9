"""From a stated model and its columns to a ``Fit``, for every method."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayesmooth.baselines import BASELINES
from bayesmooth.baselines.engine import Sample
from bayesmooth.bases import BASES
from bayesmooth.inference.fitting import fit_model
from bayesmooth.inference.observations import Observations
from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.columns import Column
from bayesmooth.inputs.options import read_options
from bayesmooth.numerics.arrays import Bools, Floats
from bayesmooth.numerics.progress import working
from bayesmooth.numerics.threads import one_thread
from bayesmooth.results.baseline import Baseline
from bayesmooth.results.fit import Fit
from bayesmooth.results.penalised import Penalised
from bayesmooth.terms.build import build_model, require_variation
from bayesmooth.terms.dataset import Dataset, read_dataset
from bayesmooth.terms.spec import Spec

METHODS: dict[str, Any] = {**BASES, **BASELINES}


@one_thread
def fit_columns(spec: Spec, columns: Mapping[str, Column], weights: Floats | None) -> Fit:
    """Fit columns that have been read and lined up."""
    data = read_dataset(spec, columns, weights)
    with working("Fitting"):
        if spec.smooths and spec.smooths[0].method in BASELINES:
            return Fit(data, _baseline(spec, data))
        model, xs = build_model(spec, data)
        return Fit(
            data, Penalised(fit_model(model, Observations(data.frame, data.y, data.weights), xs))
        )


def refit(fit: Fit, kept: Bools) -> Fit:
    """Fit the same model afresh to some of the rows that a fit used."""
    data = fit._data
    weights = np.zeros(len(data.used))
    weights[data.used] = kept if data.weights is None else kept * data.weights
    return fit_columns(data.spec, data.columns | data.others, weights)


def _baseline(spec: Spec, data: Dataset) -> Baseline:
    (term,) = spec.smooths
    name = str(term.x)
    sample, axis = (
        Sample.of(data.frame.numbers(term.x), data.y, data.weights),
        data.schema.axes[name],
    )
    require_variation(name, sample.x, axis or Numbers())
    engine = read_options(METHODS, term.method, term.options).fit(sample, axis)
    return Baseline(term.method, name, engine, data.frame)
