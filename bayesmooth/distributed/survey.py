"""The first pass: totals, and the few rows from which the terms can be built.

Rows are chosen by a hash of their values, so the choice is the same under any partitioning.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.inference.observations import deviation
from bayesmooth.inputs.axes import Numbers, learn_axis
from bayesmooth.inputs.columns import Column, is_labels, read_column
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.tables import read_error_bars
from bayesmooth.model.dataset import is_factor
from bayesmooth.model.expressions import Expression
from bayesmooth.model.frame import Frame, complete_rows, encode_values, labels_of
from bayesmooth.model.spec import Spec, Variable
from bayesmooth.numerics.arrays import Floats, Ints

SAMPLE = 5_000
DISTINCT = 10_000  # values of each curve's x, among which its knots are placed
HASH, COPIES, WEIGHT = "hash=", "copies=", "weights="


@dataclass(frozen=True)
class Source:
    """What to read from each partition."""

    spec: Spec
    precision: str | float | None  # a column of weights or of error bars, or one error bar

    @property
    def names(self) -> list[str]:
        """The columns of the formula."""
        return list(
            dict.fromkeys([*self.spec.predictors, *self.spec.response.columns, *self.spec.beside])
        )

    def rows(self, table: pd.DataFrame) -> tuple[dict[str, Column], Floats | None, int]:
        """Give the columns and weights of the rows to use, and the number that lack a value."""
        columns = {name: read_column(name, table[name]) for name in self.names}
        weights = None
        if self.precision is not None:
            given = (
                table[self.precision]
                if isinstance(self.precision, str)
                else np.full(len(table), self.precision)
            )
            column = read_column("weights", given)
            weights = (
                read_error_bars(column)
                if self.spec.noise.known
                else Numbers().encode("weights", column)
            )
            if (weights < 0).any():
                raise InputError("weights has a negative value: give numbers of at least 0.")
        complete = complete_rows(
            [*columns.values(), *([] if weights is None else [weights])], len(table)
        )
        used = complete if weights is None else complete & (weights > 0)
        if not used.all():
            columns = {name: column[used] for name, column in columns.items()}
            weights = None if weights is None else weights[used]
        return columns, weights, len(table) - int(complete.sum())

    def frame(self, columns: dict[str, Column]) -> Frame:
        """Encode columns on their own, before the whole data's schema is known."""
        numeric = {self.spec.response.column, *(x.column for x in self.spec.xs)}
        axes = {
            n: None if is_labels(c) and n not in numeric else learn_axis(c)
            for n, c in columns.items()
        }
        return Frame(len(next(iter(columns.values()))), encode_values(columns, axes), {})


@dataclass(frozen=True)
class Survey:
    """What is known of some partitions."""

    sums: Floats  # rows, rows with a missing value, Σy, Σw, Σ log w
    moments: Floats  # a row for each partition: Σw, the weighted mean of y, and Σw(y − mean)²
    largest: float  # |y|
    sample: pd.DataFrame  # an even draw of the distinct rows, each with its number of copies
    landmarks: pd.DataFrame  # every label and extreme, many distinct x, and any proof of crossing

    @classmethod
    def of(cls, source: Source, table: pd.DataFrame) -> Survey:
        """Survey one partition."""
        columns, weights, dropped = source.rows(table)
        rows = pd.DataFrame(columns | ({} if weights is None else {WEIGHT: weights}), copy=False)
        n = len(rows)
        if not n:
            return cls(np.array([0.0, dropped, 0, 0, 0]), np.zeros((0, 3)), 0.0, rows, rows)
        y = source.frame(columns).numbers(source.spec.response)
        totals = [n, 0.0] if weights is None else [weights.sum(), np.log(weights).sum()]
        rows[HASH] = pd.util.hash_pandas_object(rows, index=False, categorize=False)
        rows[COPIES] = 1
        return cls(
            np.array([n, dropped, y.sum(), *totals]),
            np.array(
                [[totals[0], np.average(y, weights=weights), deviation(y, weights) ** 2 * (n - 1)]]
            ),
            float(np.abs(y).max()),
            _sample(rows),
            _landmarks(source, rows),
        )

    @classmethod
    def merged(cls, source: Source, parts: Sequence[Survey]) -> Survey:
        """Join surveys."""
        sums = np.sum([part.sums for part in parts], axis=0)
        moments = np.concatenate([part.moments for part in parts])
        filled = [p for p in parts if len(p.sample)]
        if not filled:
            return cls(sums, moments, 0.0, parts[0].sample, parts[0].landmarks)
        sample = _stacked([part.sample for part in filled])
        landmarks = _stacked([part.landmarks for part in filled])
        return cls(
            sums,
            moments,
            max(p.largest for p in filled),
            _sample(sample),
            _landmarks(source, landmarks),
        )

    @property
    def deviation(self) -> float:
        """The weighted standard deviation of y."""
        weights, means, within = self.moments.T
        between = weights @ (means - np.average(means, weights=weights)) ** 2
        return float(np.sqrt((within.sum() + between) / (self.sums[0] - 1)))

    def skeleton(self) -> tuple[pd.DataFrame, int]:
        """Give an even draw of the rows, then the landmarks that it lacks; and the draw's size."""
        ends = self.sample[COPIES].to_numpy().cumsum()
        count = int(min(ends[-1], SAMPLE))
        drawn = self.sample.take(np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count))
        return _stacked([drawn, self.landmarks[~self.landmarks[HASH].isin(drawn[HASH])]]), count


def _stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Join tables. Labels stay labels, though each table may know other categories."""
    labels = {name for t in tables for name in t.select_dtypes("category")}
    return pd.concat(tables, ignore_index=True).astype(dict.fromkeys(labels, "category"))


def _with_least(hashes: Any, count: int) -> Ints:
    """Find the rows whose hash is among the ``count`` least distinct ones."""
    tried = count
    while True:
        least = np.unique(np.partition(hashes, tried)[:tried] if tried < len(hashes) else hashes)
        if len(least) >= count or tried >= len(hashes):
            return np.flatnonzero(hashes <= least[:count][-1])
        tried *= 16


def _sample(rows: pd.DataFrame) -> pd.DataFrame:
    """Equal rows have one hash, so they are counted, and would otherwise crowd the rest out."""
    rows = rows.take(_with_least(rows[HASH].to_numpy(), SAMPLE))
    copies = rows.groupby(HASH)[COPIES].transform("sum")
    return rows.assign(**{COPIES: copies}).drop_duplicates(HASH).sort_values(HASH)


def _landmarks(source: Source, rows: pd.DataFrame) -> pd.DataFrame:
    spec, hashes = source.spec, rows[HASH].to_numpy()
    columns = {name: read_column(name, rows[name]) for name in source.names}
    frame, picks = source.frame(columns), []

    def extremes(values: Floats, keys: list[Any]) -> None:
        """Pick the least and greatest row of each cell; ties go to the least hash."""
        for best in ("min", "max"):
            ends = (
                pd.Series(values).groupby(keys, observed=True).transform(best)
                if keys
                else getattr(values, best)()
            )
            tied = np.flatnonzero(values == ends)
            tied = tied[np.argsort(hashes[tied])]
            picks.append(
                tied[~pd.DataFrame(dict(enumerate(k[tied] for k in keys))).duplicated()]
                if keys
                else tied[:1]
            )

    for values in [*frame.values.values(), *([rows[WEIGHT].to_numpy()] if WEIGHT in rows else [])]:
        if isinstance(values, np.ndarray):
            extremes(values, [])
    terms: list[tuple[list[Variable], list[Expression]]] = [
        (list(term), []) for term in spec.parametric
    ]
    terms += [([s.by] if s.by else [], [x]) for s in spec.smooths for x in s.margins]
    terms += [([], [r.x]) for r in spec.random if r.x is not None]
    for variables, xs in terms:
        labels = [labels_of(v.expression, columns, frame) for v in variables]
        keys = [own for v, own in zip(variables, labels, strict=True) if is_factor(v, own)]
        numbers = [
            v.expression for v, own in zip(variables, labels, strict=True) if not is_factor(v, own)
        ]
        if xs or numbers or keys:
            values = (
                np.prod([frame.numbers(x) for x in xs or numbers], axis=0)
                if xs or numbers
                else hashes
            )
            extremes(np.asarray(values), keys)
    for names in {x.columns for x in spec.xs}:
        keys = pd.util.hash_pandas_object(rows[list(names)], index=False).to_numpy()
        own = _with_least(keys, DISTINCT)
        picks.append(pd.Series(hashes[own], own).groupby(keys[own]).idxmin())
    paths = {term.path[: depth + 1] for term in spec.random for depth in range(len(term.path))}
    if paths:
        ordered = rows.reset_index(drop=True).sort_values(HASH)
        picks += [ordered.drop_duplicates(list(path)).index for path in paths]
        for inner, outer in permutations(paths, 2):
            distinct = ordered.drop_duplicates(list({*inner, *outer}))
            picks.append(distinct.groupby(list(inner), observed=True).head(2).index)
    return rows.take(np.unique(np.concatenate(picks))).drop_duplicates(HASH).sort_values(HASH)
