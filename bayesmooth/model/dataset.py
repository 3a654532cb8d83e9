"""Meet a stated model with its data: choose the rows, and learn how to encode them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import LARGEST, Axis, Numbers, learn_axis
from bayesmooth.inputs.columns import Column, is_labels
from bayesmooth.inputs.errors import InputError, unknown
from bayesmooth.model.expressions import Expression
from bayesmooth.model.frame import (
    Factor,
    Frame,
    Grouping,
    Schema,
    complete_rows,
    encode_values,
    labels_of,
)
from bayesmooth.model.per_row import per_row, with_per_row
from bayesmooth.model.spec import Spec, Variable
from bayesmooth.numerics.arrays import Bools, Floats

FEWEST_ROWS = 3
PRECISION = "weights from "  # followed by the name of the caller's column


@dataclass(frozen=True)
class Dataset:
    """The caller's rows, and those among them that the fit uses."""

    spec: Spec
    others: dict[str, Column]  # the columns that are no predictors, in every row
    columns: dict[str, Column]  # the predictors, in every row
    response: Floats  # in every row; NaN where it is missing
    used: Bools
    n_dropped: int
    schema: Schema
    frame: Frame  # this and the rest: the used rows only
    y: Floats
    weights: Floats | None
    fixed_factors: tuple[str, ...]  # those whose unseen labels have no curve
    transforms: tuple[Expression, ...]  # those that may be undefined in a row that is not used

    @property
    def n(self) -> int:
        """The number of rows used."""
        return self.frame.n

    @property
    def n_weightless(self) -> int:
        """The number of complete rows whose weight is zero."""
        return len(self.used) - self.n - self.n_dropped

    @property
    def precision(self) -> Floats:
        """The weights, which are 1 where none were given."""
        return np.ones(self.frame.n) if self.weights is None else self.weights

    @property
    def precision_name(self) -> str | None:
        """The column that the weights or error bars came from, if they were given by name."""
        names = (name.removeprefix(PRECISION) for name in self.others if name.startswith(PRECISION))
        return next(names, None)

    @property
    def response_name(self) -> str:
        """The response, as it was written."""
        return str(self.spec.response)

    @cached_property
    def used_columns(self) -> dict[str, Column]:
        """The predictors, in the rows used."""
        return _subset(self.columns, self.used)

    @cached_property
    def all_rows(self) -> tuple[Frame, Bools]:
        """Encode every row that the model can speak for, used or not, and say which they are."""
        if self.used.all():
            return self.frame, self.used
        frame, known = self.speaks_for(self.columns, len(self.used))
        columns = {name: (self.columns | self.others)[name][known] for name in self.spec.beside}
        return with_per_row(self.spec, frame, columns), known

    @property
    def along(self) -> list[str]:
        """The columns that the curves run along or, with no curves, every numeric one."""
        names = [name for x in self.spec.xs for name in x.columns] or self.spec.predictors
        return [name for name in dict.fromkeys(names) if self.schema.axes[name] is not None]

    @property
    def time(self) -> str | None:
        """The column that orders the noise: as stated, or the curves' one x that is no cycle."""
        trends = [x for term in self.spec.smooths for x in term.trends]
        trends += [term.x for term in self.spec.random if term.x and "period" not in term.options]
        names = [name for name in self.along if any(name in x.columns for x in trends)]
        names = names or self.along
        return self.spec.noise.time or (names[0] if len(names) == 1 else None)

    def usual_rows(self, name: str) -> Column:
        """The values from which a column's median or mode is taken."""
        return self.used_columns[name]

    def speaks_for(self, columns: Mapping[str, Column], n: int) -> tuple[Frame, Bools]:
        """Encode those of some rows at which the curve is defined, and say which they are."""
        frame, complete = self.schema.encode(columns, n, self.schema.factors)
        known = np.ones(frame.n, dtype=bool)
        for name in self.fixed_factors:
            known &= frame.codes[name] >= 0
        for expression in self.transforms:
            known &= np.isfinite(expression(frame.values))
        complete[complete] = known
        return frame[np.flatnonzero(known)], complete


@dataclass(frozen=True)
class SummedData(Dataset):
    """A few of a Dask frame's rows: first an even draw, then the other labels and extremes."""

    rows: int
    sampled: int

    @classmethod
    def of(cls, few: Dataset, rows: int, sampled: int) -> SummedData:
        """Let some rows stand for ``rows`` in all."""
        own = {part.name: getattr(few, part.name) for part in fields(few)}
        return cls(**own, rows=rows, sampled=sampled)

    @property
    def n(self) -> int:
        """The number of rows used, in all the partitions."""
        return self.rows

    @property
    def n_weightless(self) -> int:
        """Rows of zero weight are not counted."""
        return 0

    def usual_rows(self, name: str) -> Column:
        """The values from which a column's median or mode is taken."""
        return self.used_columns[name][: self.sampled]


def named_precision(stated: object, weights: Floats | None) -> dict[str, Column]:
    """Keep weights that came from a named column among a fit's own, for ``precision_name``."""
    return {PRECISION + stated: pd.Index(weights)} if isinstance(stated, str) else {}


def read_dataset(spec: Spec, columns: Mapping[str, Column], weights: Floats | None) -> Dataset:
    """Leave out rows that have a missing value or no weight, and encode the rest."""
    numeric = {spec.response.column, spec.noise.time, *(x.column for x in spec.xs)}
    grouping = {column for term in spec.random for column in term.path}
    grouping -= {c for e in replace(spec, random=()).expressions + spec.xs for c in e.columns}
    axes: dict[str, Axis | None] = {
        name: None
        if (is_labels(column) or name in grouping) and name not in numeric
        else learn_axis(column)
        for name, column in columns.items()
    }
    axes |= dict.fromkeys(spec.beside, Numbers())
    for name in spec.response.columns:
        if columns[name].dtype.kind in "Mm":
            raise InputError(f"The response {name} holds dates or times: convert it to numbers.")
    values = encode_values(columns, axes)
    checked = [*values.values(), *([] if weights is None else [weights])]
    complete = complete_rows(checked, len(checked[0]))
    used = complete if weights is None else complete & (weights > 0)
    n = int(np.count_nonzero(used))
    if n < FEWEST_ROWS:
        reason = "" if n == len(used) else f" of {len(used):,}; the rest lack a value or a weight"
        raise InputError(f"A fit needs at least {FEWEST_ROWS} complete rows, and has {n}{reason}.")

    frame, kept = Frame(len(used), values, {}), _subset(columns, used)
    if n < len(used):
        frame = frame[np.flatnonzero(used)]
        weights = None if weights is None else weights[used]
    outcome = spec.response.frozen(frame.values)
    y = frame.numbers(outcome)
    beside = per_row(spec, frame.values, np.flatnonzero(used) if spec.per_row else None)
    factors = _factors(spec, kept, frame)
    groupings = _groupings(spec, factors, frame)
    predictors = spec.predictors
    return Dataset(
        spec=spec,
        others={name: column for name, column in columns.items() if name not in predictors},
        columns={name: columns[name] for name in predictors},
        response=y if n == len(used) else _finite(outcome(values)),
        used=used,
        n_dropped=len(used) - int(np.count_nonzero(complete)),
        schema=Schema({name: axes[name] for name in predictors}, factors, groupings),
        frame=replace(frame, values={name: frame.values[name] for name in predictors} | beside),
        y=y,
        weights=weights,
        fixed_factors=tuple(
            name
            for v in replace(spec, random=()).variables
            if (name := str(v.expression)) in factors
        ),
        transforms=tuple(
            e.frozen(frame.values)
            for e in spec.expressions
            if not e.column and str(e) not in factors
        ),
    )


def require_representable(data: Dataset) -> None:
    """Refuse rows whose sums of squares would be lost to rounding or to underflow."""
    spec, y, weights, used = data.spec, data.y, data.weights, data.used
    heaviest = 1.0 if weights is None else weights.max()
    if 0 < (size := max(y.max(), -y.min()) * heaviest**0.5) < 1 / LARGEST:
        raise InputError(
            f"{spec.response}{' times the root of its weight' * (weights is not None)} is at most "
            f"{size:.3g}, which is too small to square. Give it in another unit."
        )
    if weights is None or heaviest <= checks.MAX_WEIGHT * weights.min():
        return
    if (ratio := heaviest / np.median(weights)) > checks.MAX_WEIGHT:
        raise InputError(
            f"The row at position {np.flatnonzero(used)[weights.argmax()]} has {ratio:.3g} times "
            f"the median weight (1/σ², for error bars), and the limit is {checks.MAX_WEIGHT:g}. A "
            "factor of 1e6 holds the curve to a reading; give negligible rows a weight of zero."
        )


def _subset(columns: Mapping[str, Column], rows: Bools) -> dict[str, Column]:
    return dict(columns) if rows.all() else {name: c[rows] for name, c in columns.items()}


def _finite(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)


def _factors(spec: Spec, columns: Mapping[str, Column], frame: Frame) -> dict[str, Factor]:
    """Learn the levels of each variable that is a factor, and add its codes to the frame."""
    factors: dict[str, Factor] = {}
    for variable in spec.variables:
        name, expression = str(variable.expression), variable.expression.frozen(frame.values)
        labels = labels_of(expression, columns, frame)
        if name not in factors and is_factor(variable, labels):
            factor = Factor.learn(name, expression, labels)
            factors[name] = factor if variable.levels is None else _ordered(factor, variable)
            frame.codes[name] = factors[name].encode(labels)
    return factors


def _groupings(spec: Spec, factors: Mapping[str, Factor], frame: Frame) -> dict[str, Grouping]:
    """Learn each level of nesting, and add its codes to the frame."""
    groupings = {}
    for term in spec.random:
        parent = None
        for column in term.path:
            grouping = Grouping.learn(parent, factors[column], frame)
            groupings[grouping.name], parent = grouping, grouping.name
            frame.codes[parent] = grouping.encode(frame)
    return groupings


def is_factor(variable: Variable, labels: Column) -> bool:
    """Text, categories and true-or-false values are factors, as is anything inside C()."""
    return variable.categorical or labels.dtype.kind in "bOU"


def _ordered(factor: Factor, variable: Variable) -> Factor:
    order = factor.encode(pd.Index(variable.levels)).tolist()
    for code, level in enumerate(factor.levels):
        if code not in order:
            raise unknown(f"level of {factor.name}", level, variable.levels or ())
    return replace(factor, levels=factor.levels[[c for c in dict.fromkeys(order) if c >= 0]])
