"""Build the terms from a survey, then sum the cross-products over the partitions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
lazy import dask

from bayesmooth.bases import BASES
from bayesmooth.bases.knots import named
from bayesmooth.distributed.survey import WEIGHT, Source, Survey
from bayesmooth.family_choice import may_be_binomial
from bayesmooth.fitting import fit_penalised
from bayesmooth.inference.observations import Observations, Partitions, Summed, Work
from bayesmooth.inputs.columns import read_column
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.options import read_options
from bayesmooth.model.dataset import (
    FEWEST_ROWS,
    SummedData,
    named_precision,
    read_dataset,
    require_representable,
)
from bayesmooth.model.expressions import STATEFUL
from bayesmooth.model.frame import Frame, Schema
from bayesmooth.model.per_row import as_zero_one, with_per_row
from bayesmooth.model.spec import RandomSpec, SmoothSpec, Spec
from bayesmooth.numerics.progress import advance, working
from bayesmooth.numerics.threads import one_thread
from bayesmooth.posterior.fitted import Core
from bayesmooth.posterior.penalised import Penalised
from bayesmooth.results.summed import SummedFit

FAN_IN = 8


@one_thread()
def fit_partitions(spec: Spec, table: Any, precision: Any) -> SummedFit:
    """Fit on whatever scheduler is active. ``precision`` is as for ``Source``."""
    _refuse_the_impossible(spec, precision)
    if (name := spec.response.column) and may_be_binomial(spec) and table[name].dtype.kind == "O":
        labels = read_column(name, table[name].dropna().unique().compute())
        if two := as_zero_one(labels):
            numbers = dict(zip(labels.tolist(), two[0].tolist(), strict=True))
            table = table.assign(
                **{name: table[name].astype(object).map(numbers, meta=(name, float))}
            )
            spec = replace(spec, noise=replace(spec.noise, success=two[1]))
    source = Source(spec, precision)
    table = table[list(dict.fromkeys([*source.names, *[precision] * isinstance(precision, str)]))]
    with working("Reading the partitions"):
        survey: Survey = _reduce(table, partial(Survey.of, source), partial(Survey.merged, source))
        n, dropped, total, weight, log_weight = survey.sums
        if n < FEWEST_ROWS:
            raise InputError(f"A fit needs at least {FEWEST_ROWS} complete rows, and has {n:.0f}.")
        rows, sampled = survey.skeleton()
        weights = rows[WEIGHT].to_numpy() if WEIGHT in rows else None
        columns = {name: read_column(name, rows[name]) for name in source.names}
        few = read_dataset(spec, columns | named_precision(precision, weights), weights)
        require_representable(few)
        data = SummedData.of(replace(few, n_dropped=int(dropped)), int(n), sampled)
        summed = Summed(
            few.frame,
            few.y,
            few.weights,
            spec.noise.known,
            level=total / n,
            rows=int(n),
            largest=survey.largest,
            weight=weight,
            log_weight=log_weight,
            deviation=survey.deviation,
            partitions=Partitions(partial(_total, table, source, few.schema, total / n)),
        )
        return SummedFit(Core(data, Penalised(*fit_penalised(spec, data, summed)), table))


def _total(table: Any, source: Source, schema: Schema, level: float, work: Work) -> Any:
    """Sum arrays that are worked out from each partition's rows."""
    return _reduce(table, partial(_part, source, schema, level, work), _add)


def _part(source: Source, schema: Schema, level: float, work: Any, table: pd.DataFrame) -> Any:
    columns, weights, _ = source.rows(table)
    n = len(next(iter(columns.values())))
    if not n:
        return None
    response: Frame = source.frame({name: columns[name] for name in source.spec.response.columns})
    frame = schema.encode({name: columns[name] for name in schema.axes}, n)[0]
    frame = with_per_row(source.spec, frame, columns)
    with one_thread():
        return work(
            Observations(frame, response.numbers(source.spec.response), weights, level=level)
        )


def _add(parts: Sequence[Any]) -> Any:
    filled = [part for part in parts if part is not None]
    return [sum(arrays) for arrays in zip(*filled, strict=True)] if filled else None


def _reduce(table: Any, each: Callable[[Any], Any], join: Callable[[Any], Any]) -> Any:
    """Map, then join in a fixed tree. No task has side effects, so a lost one is simply redone."""
    tasks = list(map(dask.delayed(each), table.to_delayed()))
    while len(tasks) > 1:
        tasks = [dask.delayed(join)(tasks[i : i + FAN_IN]) for i in range(0, len(tasks), FAN_IN)]
    advance()
    return tasks[0].compute()


def _refuse_the_impossible(spec: Spec, precision: Any) -> None:
    wanted = [f"correlation={spec.noise.correlation!r}"] * (spec.noise.correlation is not None)
    terms: list[SmoothSpec | RandomSpec] = [*spec.smooths, *spec.random]
    for term in terms:
        if term.method in BASES:
            read_options(BASES, term.method, term.options)
        if term.options.get("select") == "cv":
            wanted.append("select='cv'")
        if named(term.options.get("knots"), "all"):
            wanted.append("knots='all'")
    expressions = [*spec.expressions, spec.response]
    wanted += [
        f"{f}()" for e in expressions for f in STATEFUL if e.column is None and f"{f}(" in e.text
    ]
    if wanted:
        raise InputError(
            f"{wanted[0]} needs the rows in memory, so it cannot run on a Dask frame. Leave it "
            "out, or fit data.compute() or a sample."
        )
    if not isinstance(precision, str | None) and not (spec.noise.known and np.ndim(precision) == 0):
        raise InputError("With a Dask frame, weights and sigma must name a column.")
