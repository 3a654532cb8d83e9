"""Columns encoded for the terms: floats for numbers and dates, integer codes for factors."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.inputs.axes import Axis, Numbers
from bayesmooth.inputs.columns import Column, is_labels
from bayesmooth.inputs.errors import InputError, unknown
from bayesmooth.model.expressions import Expression
from bayesmooth.numerics.arrays import CHUNK, Bools, Floats, Ints
from bayesmooth.numerics.rows import Rows


@dataclass(frozen=True)
class Frame:
    """Complete rows, ready for any term."""

    n: int
    values: dict[str, Any]  # by column: floats, or a Categorical
    codes: dict[str, Ints]  # by factor; a label that the fit never saw has a negative code

    def __getitem__(self, rows: slice | Ints) -> Frame:
        if isinstance(rows, slice) and rows.indices(self.n) == (0, self.n, 1):
            return self
        n = len(range(self.n)[rows]) if isinstance(rows, slice) else len(rows)
        values = {name: column[rows] for name, column in self.values.items()}
        return Frame(n, values, {name: codes[rows] for name, codes in self.codes.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        return Frame, (self.n, self.values, self.codes)

    def design(self, name: Hashable, source: object, work: Callable[[], Rows]) -> Rows:
        """Give a term's design. A short frame keeps the latest, while its ``source`` is the same.

        Each round of reweighting would otherwise evaluate the same functions at the same rows.
        """
        kept = self._designs.get(name)
        if kept is None or kept[0] is not source:
            kept = source, work()
            if self.n <= CHUNK:
                self._designs[name] = kept
        return kept[1]

    @cached_property
    def _designs(self) -> dict[Hashable, tuple[object, Rows]]:
        return {}

    def numbers(self, expression: Expression) -> Floats:
        """Evaluate an expression that must give a finite number in each row."""
        result = expression(self.values)
        if expression.column is not None and isinstance(result, np.ndarray):
            return result
        column = pd.Index(result if np.ndim(result) else np.full(self.n, result))
        if column.dtype.kind not in "fb":
            return Numbers().encode(str(expression), column)
        values = np.asarray(column, dtype=np.float64)
        if not np.isfinite(values).all():
            row = np.argmin(np.isfinite(values))
            where = ", ".join(f"{name} = {self.values[name][row]}" for name in expression.columns)
            raise InputError(
                f"{expression} is {values[row]} where {where or 'it is evaluated'}. Leave such "
                "rows out, or use a transformation that is finite there."
            )
        return values


@dataclass(frozen=True)
class Factor:
    """An expression taken as labels, with the levels that the fitted rows hold."""

    name: str
    expression: Expression
    levels: Column

    @classmethod
    def learn(cls, name: str, expression: Expression, labels: Column) -> Factor:
        """Sort the labels that occur; a categorical keeps its own order."""
        categorical = labels.array if is_labels(labels) else pd.Categorical(labels)
        assert isinstance(categorical, pd.Categorical)
        seen = np.bincount(categorical.codes, minlength=len(categorical.categories)) > 0
        return cls(name, expression, categorical.categories[seen])

    def encode(self, labels: Column) -> Ints:
        """Number the labels. One never seen gets a negative number that its text decides."""
        codes, distinct = labels.factorize()
        distinct = pd.Index(np.asarray(distinct)) if is_labels(distinct) else distinct
        place = self.levels.get_indexer(distinct)
        unseen = place < 0
        if unseen.any():  # 7 for "7", or 1 for True
            spelt = {str(level): code for code, level in enumerate(self.levels)}
            spelt |= {level: code for code, level in enumerate(self.levels)}
            place[unseen] = [spelt.get(v, spelt.get(str(v), -1)) for v in distinct[unseen]]
            place[place < 0] = _fresh(np.array([str(v) for v in distinct[place < 0]], dtype=object))
        return np.asarray(place[codes], dtype=np.int64)


@dataclass(frozen=True)
class Grouping:
    """The combinations of a factor's labels with those that enclose it, as the fitted rows hold."""

    name: str
    parent: str | None
    factor: Factor
    keys: Ints  # sorted

    @classmethod
    def learn(cls, parent: str | None, factor: Factor, frame: Frame) -> Grouping:
        """Number the combinations that occur."""
        blank = cls(f"{parent or ''}/{factor.name!r}", parent, factor, np.zeros(0, dtype=np.int64))
        return replace(blank, keys=np.sort(pd.unique(blank._keys(frame)[0])))

    def encode(self, frame: Frame) -> Ints:
        """Number each row's group. One never seen gets a negative number."""
        keys, known = self._keys(frame)
        place = pd.Index(self.keys).get_indexer(keys)
        unseen = ~known | (place < 0)
        place[unseen] = _fresh(keys[unseen])
        return np.asarray(place)

    def _keys(self, frame: Frame) -> tuple[Ints, Bools]:
        own = frame.codes[self.factor.name]
        outer = np.zeros_like(own) if self.parent is None else frame.codes[self.parent]
        return outer * len(self.factor.levels) + own, (own >= 0) & (outer >= 0)


def _fresh(labels: Any) -> Ints:
    return np.asarray(-1 - (pd.util.hash_array(labels) >> np.uint64(2)).astype(np.int64))


@dataclass(frozen=True)
class Schema:
    """How columns are encoded, as learnt from the fitted rows."""

    axes: dict[str, Axis | None]  # None for labels
    factors: dict[str, Factor]
    groupings: dict[str, Grouping]

    def encode(
        self, columns: Mapping[str, Column], n: int, lenient: Iterable[str] = ()
    ) -> tuple[Frame, Bools]:
        """Encode the complete rows, and say which they are.

        An unseen label is an error, except in the ``lenient`` factors.
        """
        values = encode_values(columns, self.axes)
        complete = complete_rows(values.values(), n)
        if not complete.all():
            columns = {name: column[complete] for name, column in columns.items()}
            values = {name: column[complete] for name, column in values.items()}
        frame = Frame(int(complete.sum()), values, {})
        for name, factor in self.factors.items():
            if all(column in columns for column in factor.expression.columns):
                labels = labels_of(factor.expression, columns, frame)
                codes = frame.codes[name] = factor.encode(labels)
                if name not in lenient and (codes < 0).any():
                    raise unknown(f"level of {name}", labels[np.argmin(codes >= 0)], factor.levels)
        for name, grouping in self.groupings.items():
            if grouping.factor.name in frame.codes and grouping.parent in (None, *frame.codes):
                frame.codes[name] = grouping.encode(frame)
        return frame, complete


def encode_values(columns: Mapping[str, Column], axes: Mapping[str, Axis | None]) -> dict[str, Any]:
    """Give floats for the columns that have an axis, and a Categorical for the others."""
    return {
        name: pd.Categorical(column) if (axis := axes[name]) is None else axis.encode(name, column)
        for name, column in columns.items()
    }


def complete_rows(columns: Iterable[Any], n: int) -> Bools:
    """Mark the rows in which no column is missing."""
    complete = np.ones(n, dtype=bool)
    for column in columns:
        complete &= ~np.isnan(column) if isinstance(column, np.ndarray) else column.notna()
    return complete


def labels_of(expression: Expression, columns: Mapping[str, Column], frame: Frame) -> Column:
    """Evaluate an expression as labels. A bare column keeps its type, so long IDs stay exact."""
    if expression.column is not None:
        return columns[expression.column]
    return pd.Index(np.broadcast_to(expression(frame.values), frame.n))
