"""Turn the ``at`` argument into rows that a smoother can evaluate."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.inputs import checks
from bayesmooth.inputs.columns import Column, read_column
from bayesmooth.inputs.errors import InputError, nearest, show
from bayesmooth.inputs.tables import as_mapping, read_columns, read_error_bars, read_weights
from bayesmooth.model.dataset import Dataset
from bayesmooth.model.frame import Frame
from bayesmooth.model.per_row import with_per_row
from bayesmooth.model.term import Derivative
from bayesmooth.numerics.arrays import Bools, Floats, Ints
from bayesmooth.posterior.bands import Band
from bayesmooth.posterior.grids import default_grid
from bayesmooth.posterior.query import Needs, Query
from bayesmooth.posterior.smoother import Smoother

SCALES = ("response", "link", "original")
DENSE_ENOUGH = 1_500  # points along one x whose largest error stands for that of all
MAX_JOINT = 100_000  # points of a simultaneous band over several columns


@dataclass(frozen=True)
class Places:
    """Rows as the caller gave them, and the query for those that are complete."""

    shown: dict[str, Any]
    index: Any
    complete: Bools
    query: Query

    def filled(self, values: Floats) -> Floats:
        """Spread results, along their last axis, over all the rows; NaN where one is incomplete."""
        if self.complete.all():
            return values
        out = np.full((*values.shape[:-1], len(self.complete)), np.nan)
        out[..., self.complete] = values
        return out

    def table(self, results: Mapping[str, Any]) -> pd.DataFrame:
        """Put the caller's columns before the results, whose names take precedence."""
        shown = {f"{n}_" if n in results else n: column for n, column in self.shown.items()}
        table = pd.DataFrame(
            dict(enumerate([*shown.values(), *results.values()])), index=self.index, copy=False
        )
        table.columns = _header(*shown, *results).copy(deep=True)
        return table

    def banded(self, band: Band, extrapolated: Bools, **attrs: Any) -> pd.DataFrame:
        """Lay out a band."""
        beyond = np.zeros(len(self.complete), dtype=bool)
        beyond[self.complete] = extrapolated
        numbers = {name: self.filled(values) for name, values in vars(band).items()}
        table = self.table({**numbers, "extrapolated": beyond})
        table.attrs = attrs
        return table

    def representatives(self) -> Ints:
        """Choose the rows over which a simultaneous band is simulated."""
        frame = self.query.frame
        if frame.n <= DENSE_ENOUGH:
            return np.arange(frame.n)
        table = pd.DataFrame({**frame.values, **frame.codes}).drop_duplicates()
        varying = [name for name in frame.values if table[name].nunique() > 1]
        if len(varying) == 1 and not frame.codes and len(table) > DENSE_ENOUGH:
            x = table[varying[0]].sort_values()
            ranks = np.linspace(0, len(x) - 1, DENSE_ENOUGH // 2).astype(np.intp)
            even = x.searchsorted(np.linspace(x.iloc[0], x.iloc[-1], DENSE_ENOUGH // 2))
            return np.asarray(x.index[np.union1d(ranks, even)])
        if len(table) > MAX_JOINT:
            raise InputError(
                f"A simultaneous band over {len(table):,} distinct rows is past the limit of "
                f"{MAX_JOINT:,}: give a coarser grid."
            )
        return np.asarray(table.index)


def locate(
    data: Dataset,
    smoother: Smoother,
    at: Any,
    *,
    derivative: int = 0,
    wrt: str | None = None,
    term: str | None = None,
    new_groups: bool = False,
    scale: str = "response",
    marginal: bool = False,
    held: Mapping[str, Any] | None = None,
    compared: Sequence[Mapping[str, Any]] = (),
    shown: bool = True,
) -> Places:
    """Read ``at``; None is the default grid, which suits all of any ``compared`` curves.

    ``held`` sets columns to one value each. Unless they are to be ``shown``, the columns that the
    model does not use are not read.
    """
    needs = smoother.needs(term)
    change = _derivative(data, needs, derivative, wrt)
    if wrt is not None:
        needs = replace(needs, xs=(wrt,))
    is_table = hasattr(type(at), "columns")  # in a dict, an unused column may set the length
    held = dict(needs.held) | dict(held or {})
    given = default_grid(data, needs, held, compared=compared) if at is None else as_mapping(at)
    if given is None and np.ndim(at) == 2 and np.shape(at)[1] == len(needs.columns) > 1:
        given = dict(zip(needs.columns, np.transpose(at), strict=True))
    elif given is None:
        given = {_only_column(needs, held): at}
    elif len(needs.columns) == 1 and needs.columns[0] not in given and "x" in given and not held:
        given = {needs.columns[0] if name == "x" else name: v for name, v in given.items()}
    given = {name: values for name, values in given.items() if name not in held}
    for name in needs.columns:
        if name not in given and name not in held:
            guess = nearest(name, [other for other in given if other not in needs.columns])
            hint = "" if guess is None else f" Is {show(guess)} meant to be it?"
            raise InputError(f"at has no column {name!r}, and needs {list(needs.columns)}.{hint}")
    groups = _group_columns(needs, given | held, data.columns)
    # The trials, exposure or offset may go by the name of their column, or of their option.
    beside = {name: name for name in data.spec.beside if name in given or name in held}
    beside |= {
        e.column: role
        for role, e in data.spec.per_row
        if e.column and role in given | held and e.column not in beside
    }
    if not shown and not given.keys().isdisjoint(data.columns) and is_table:
        given = {
            name: values
            for name, values in given.items()
            if name in data.columns or name in beside.values()
        }
    columns = read_columns(given | held, broadcast=True)
    n = len(next(iter(columns.values()), [0]))
    wanted = {name: columns[name] for name in (*needs.columns, *groups)}
    frame, complete = data.schema.encode(wanted, n, set(groups) - set(needs.columns))
    if not new_groups:
        _refuse_unseen(data, frame, wanted, complete)
    frame, complete = _differentiable(data, frame, complete, change)
    frame = with_per_row(data.spec, frame, {n: columns[own][complete] for n, own in beside.items()})
    scale = checks.choice("scale", scale, SCALES)
    query = Query(frame, change, term, None, bool(new_groups), scale, bool(marginal))
    own = {name: _shown(data, name, columns[name]) for name in given}
    return Places(own, at.index if isinstance(at, pd.DataFrame) else None, complete, query)


def locate_data(
    data: Dataset,
    smoother: Smoother,
    *,
    derivative: int = 0,
    wrt: str | None = None,
    term: str | None = None,
    new_groups: bool = False,
    scale: str = "response",
    marginal: bool = False,
) -> Places:
    """Find every row of the caller's data at which the curve is defined, used or not."""
    needs = smoother.needs(term)
    if needs.held:
        which: Any = {"derivative": derivative, "wrt": wrt, "term": term, "scale": scale}
        return locate(data, smoother, data.columns, **which)
    change = _derivative(data, needs, derivative, wrt)
    frame, complete = _differentiable(data, *data.all_rows, change)
    scale = checks.choice("scale", scale, SCALES)
    return Places({}, None, complete, Query(frame, change, term, scale=scale, marginal=marginal))


def new_weights(data: Dataset, places: Places, weights: Any, sigma: Any) -> Floats | float:
    """Read the precision of new readings, given as weights or as error bars.

    By default it is in the column that the fit's own came from, and failing that it is their mean.
    """
    if weights is None and sigma is None:
        usual = 1.0 if data.weights is None else float(data.weights.mean())
        if (name := data.precision_name) not in places.shown:
            return usual
        column = read_column(str(name), places.shown[str(name)])
        own = (
            read_error_bars(column)
            if data.spec.noise.known
            else read_weights(column, any_used=False)
        )
        return np.where(own > 0, own, usual)[places.complete]
    name, given = ("sigma", sigma) if data.spec.noise.known else ("weights", weights)
    if given is None or not (weights is None or sigma is None):
        raise InputError(f"Describe this fit's new readings by {name}= alone, as its own rows are.")
    if isinstance(given, str):
        given = places.shown[checks.choice("column of at", given, places.shown)]
    column = read_columns({"at": places.complete, name: given}, broadcast=True)[name]
    values = read_error_bars(column) if name == "sigma" else read_weights(column)
    if len(values) != len(places.complete) or not (values[places.complete] > 0).all():
        raise InputError(f"{name} must be positive, and one number or one for each row of at.")
    return values[places.complete]


@lru_cache
def _header(*names: str) -> Column:
    """pandas takes as long over a table's names as over all its columns."""
    return pd.Index(names)


def _group_columns(needs: Needs, given: Collection[str], known: Collection[str]) -> list[str]:
    """List the columns that name groups. A near miss must not pass for leaving one out."""
    for path in needs.paths:
        if path[-1] not in given:
            guess = nearest(path[-1], [name for name in given if name not in known], cutoff=0.85)
            if guess is not None:
                raise InputError(f"at has {show(guess)}, but the groups are in {path[-1]!r}.")
        elif path[-1] not in needs.columns and (outer := [n for n in path if n not in given]):
            raise InputError(f"{path[-1]} is nested in {outer[-1]}: give that in at too.")
    return [name for path in needs.paths for name in path if name in given]


def _refuse_unseen(data: Dataset, frame: Frame, columns: Mapping[str, Column], rows: Bools) -> None:
    for name, grouping in data.schema.groupings.items():
        if name in frame.codes and (frame.codes[name] < 0).any():
            column = grouping.factor.name
            label = columns[column][rows][int(np.argmax(frame.codes[name] < 0))]
            within = (
                grouping.parent
                and f" within that {data.schema.groupings[grouping.parent].factor.name}"
            )
            raise InputError(
                f"The fit has no {column} {show(label)}{within or ''}. Give new_groups=True for a "
                f"new one, or leave {column} out for the level above."
            )


def _only_column(needs: Needs, held: Mapping[str, Any]) -> str:
    free = [name for name in needs.columns if name not in held]
    if len(free) != 1:
        raise InputError(
            f"This curve depends on {free}, so at must be a frame or a dict with those columns."
        )
    return free[0]


def _derivative(data: Dataset, needs: Needs, order: int, wrt: str | None) -> Derivative:
    order = checks.whole("derivative", order, 0, 3)
    if wrt is not None:
        numeric = [name for name in needs.columns if data.schema.axes[name] is not None]
        return Derivative(order, checks.choice("column for wrt", wrt, numeric))
    if order and len(needs.xs) != 1:
        raise InputError(f"Say which column the derivative is along: wrt= one of {list(needs.xs)}.")
    return Derivative(order, needs.xs[0] if order else "")


def _differentiable(
    data: Dataset, frame: Frame, complete: Bools, change: Derivative
) -> tuple[Frame, Bools]:
    """Leave out the rows where a transformation has no finite derivative, as √x has none at 0."""
    for transform in data.transforms if change.order else ():
        if change.column in transform.columns and set(transform.columns) <= set(frame.values):
            slope, finite = transform, np.ones(frame.n, dtype=bool)
            for _ in range(change.order):
                finite &= np.isfinite((slope := slope.derivative(change.column))(frame.values))
            if not finite.all():
                frame.numbers(transform)  # where it has no value either, that is an error
                frame, complete = frame[np.flatnonzero(finite)], complete.copy()
                complete[complete] = finite
    return frame, complete


def _shown(data: Dataset, name: str, column: Column) -> Any:
    """Show dates that came as text as dates, and labels as they came."""
    if not isinstance(column, pd.CategoricalIndex):
        return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    axis = data.schema.axes.get(name)
    return np.asarray(column) if axis is None else axis.decode(axis.encode(name, column)).array
