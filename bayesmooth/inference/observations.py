"""The rows of a fit, in memory or in partitions, and the pass that reduces them to cross-products.

Nothing above this module knows where the rows are: it sums over them with ``total``, and reweights
them with ``mapped``.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from bayesmooth.inference.series import Series, squared
from bayesmooth.inputs.errors import InputError
from bayesmooth.model.frame import Factor, Frame
from bayesmooth.model.model import Model
from bayesmooth.model.term import cells
from bayesmooth.numerics.arrays import CHUNK, Floats, Ints, chunks
from bayesmooth.numerics.rows import Rows
from bayesmooth.numerics.threads import in_parallel
from bayesmooth.solvers.products import Reduced

ROUNDING = 1e-14  # of y: noise below this is the arithmetic's own

type Rowwise = Callable[[Observations], Floats]  # gives a value for each of some rows
type Work = Callable[[Observations], list[Floats]]  # gives arrays that add up over rows
type Design = Callable[[Frame, slice | Ints], Rows]  # takes some rows, and their places among all
type Change = Callable[[Observations], Observations]


def deviation(y: Floats, weights: Floats | None) -> Floats:
    """The weighted standard deviation of one series, or of each."""
    mean = y.sum(axis=-1) / y.shape[-1] if weights is None else y @ weights / weights.sum()
    errors = y - mean[..., None]
    squares = np.vecdot(errors, errors if weights is None else errors * weights)
    return np.asarray(np.sqrt(squares / max(y.shape[-1] - 1, 1)))


def rounding_floor(largest: Floats | float, weight: float) -> Floats:
    """The sum of squares that rounding alone leaves, given the largest |y| and the total weight."""
    return np.asarray(weight * (ROUNDING * (largest + (largest == 0))) ** 2)


@dataclass(frozen=True)
class Observations:
    """Complete rows with positive weights."""

    frame: Frame
    y: Floats
    weights: Floats | None = None
    known: bool = False  # whether σ is known to be 1
    series: Series | None = None
    rho: float = 0.0
    level: float | None = None  # the mean of y, where these rows are only some of them

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.frame.n

    @property
    def is_whole(self) -> bool:
        """Whether every row is here, and not in partitions elsewhere."""
        return True

    @property
    def precision(self) -> Floats:
        """The weights, which are 1 where none were given."""
        return np.ones(self.frame.n) if self.weights is None else self.weights

    @cached_property
    def floor(self) -> float:
        """The least sum of squares that a fit may claim, so that exact data keep a finite score."""
        return float(rounding_floor(max(self.y.max(), -self.y.min()), self.n * self.unit**2))

    @cached_property
    def unit(self) -> float:
        """The root of the mean weight."""
        return 1.0 if self.weights is None else (float(self.weights.sum()) / self.n) ** 0.5

    @cached_property
    def spread(self) -> float:
        """The standard deviation of y, in the units of σ. It sets the scale of the priors."""
        return max(self.deviation_of_y, float(np.sqrt(self.floor / self.n)), float(self.known))

    @property
    def deviation_of_y(self) -> float:
        """The weighted standard deviation of y."""
        return float(deviation(self.y, self.weights))

    def offset(self, model: Model) -> float:
        """What is taken from y before the algebra and given back to the intercept."""
        return self._mean if model.has_intercept else 0.0

    @cached_property
    def _mean(self) -> float:
        return float(self.y.sum()) / len(self.y) if self.level is None else self.level

    def idle(self, model: Model) -> int:
        """Count the error contrasts in levels of ``by`` whose y is constant, if others vary.

        They say nothing of σ. Taken as residuals of zero, they would draw it down without limit.
        """
        factors = next((smooth.factors for smooth in model.smooths if smooth.factors), ())
        if self.known or not factors:
            return 0
        level, heights = cells(factors, self.frame), np.zeros(prod(len(f.levels) for f in factors))
        heights[level] = self.y
        if np.bincount(level, self.y != heights[level], len(heights)).all():
            return 0
        counts, others = self.total(partial(_differing, factors, heights))
        return int(np.maximum(counts[others == 0] - 2, 0).sum()) if others.any() else 0

    def total(self, work: Work) -> list[Floats]:
        """Sum arrays that are worked out from the rows."""
        return work(self)

    def take(self, rows: slice | Ints) -> Observations:
        """Some of the rows in memory, as independent ones."""
        weights = None if self.weights is None else self.weights[rows]
        return Observations(self.frame[rows], self.y[rows], weights, self.known)

    def correlated_as(self, other: Observations) -> Observations:
        """Take the correlation that was estimated from other values in the same rows."""
        same = other.rho == self.rho and other.series is self.series
        return self if same else replace(self, series=other.series, rho=other.rho)

    def mapped(self, change: Change) -> Observations:
        """Give the rows another response or other weights, by a rule that suits any of them."""
        return change(self)

    def once(self, values: Rowwise) -> Rowwise:
        """Give the same function; for rows in memory, it is worked out only once."""
        found: list[Floats] = []

        def kept(_: Observations) -> Floats:
            if not found:
                found.append(values(self))
            return found[0]

        return kept

    @cached_property
    def logdet(self) -> float:
        """log|R|."""
        if self.series is not None:
            return float(-2 * np.log(self.whitening.value[0]).sum())
        return 0.0 if self.weights is None else float(-np.log(self.weights).sum())

    def whiten(self, design: Design, part: slice | Ints) -> Rows:
        """Return some rows of R^(−½)·design."""
        if self.series is not None:
            return self._times(self.whitening[part], design)
        rows = design(self.frame[part], part)
        return rows if self.weights is None else rows.scaled(np.sqrt(self.weights[part]))

    def weigh(self, design: Design, part: slice) -> Rows:
        """Return some rows of R⁻¹·design."""
        if self.series is not None:
            return self._times(self.inverse[part], design)
        rows = design(self.frame[part], part)
        return rows if self.weights is None else rows.scaled(self.weights[part])

    def _times(self, matrix: Rows, design: Design) -> Rows:
        places, local = matrix.compact
        rows = slice(None) if len(places) == self.n else places
        return local.times(design(self.frame[rows], rows))

    def whitened(self, model: Model, part: slice | Ints, pilot: Floats | None = None) -> Rows:
        """Return some rows of R^(−½)·[B r], without the groups' columns.

        r is y less its offset, and less the curve of any ``pilot`` coefficients.
        """

        def design(frame: Frame, rows: slice | Ints) -> Rows:
            response = self.y[rows] - self.offset(model)
            if pilot is not None:
                response -= model.evaluate(frame, pilot)
            return Rows.side_by_side([*model.shared_rows(frame), Rows.from_dense(response[None])])

        return self.whiten(design, part)

    def standardised(self, errors: Floats) -> Floats:
        """Return R^(−½)·errors."""
        if self.series is None:
            return errors if self.weights is None else errors * np.sqrt(self.weights)
        return self.whitening @ errors

    @cached_property
    def whitening(self) -> Rows:
        """R^(−½)."""
        root = np.sqrt(self.precision)
        if self.series is None:
            return Rows(np.arange(self.n, dtype=np.int32)[None], root[None], self.n)
        rows = self.series.whitening(self.rho)
        return rows if self.weights is None else replace(rows, value=rows.value * root[rows.index])

    @cached_property
    def inverse(self) -> Rows:
        """R⁻¹, for correlated rows."""
        return squared(self.whitening)

    def gram(self, model: Model, pilot: Floats | None = None) -> list[Floats]:
        """Return [B r]'R⁻¹[B r], with r as in ``whitened``."""
        total = np.zeros((model.size + 1, model.size + 1))
        parts = chunks(self.n, max(CHUNK, model.size**2 // 20))
        for half in in_parallel(lambda p: self.whitened(model, p, pilot).half_gram(), parts):
            total += half
        return [total + total.T]

    def reduce(self, model: Model) -> Reduced:
        """Reduce the rows, with y less its offset."""
        (gram,) = self.total(partial(Observations.gram, model=model))
        reduced = Reduced.from_gram(gram, model.cells)
        if reduced.rss < 1e-6 * gram[-1, -1] and len(reduced.z) < self.n:
            # The residual sum of squares was a difference of near equals: sum it afresh.
            (gram,) = self.total(partial(Observations.gram, model=model, pilot=reduced.solution))
            reduced = Reduced.from_gram(gram, model.cells).plus(reduced.solution)
        return replace(reduced, rss=max(reduced.rss * (len(reduced.z) < self.n), self.floor))


@dataclass(frozen=True)
class Partitions:
    """The way to rows that lie elsewhere. It is no part of a pickled or saved fit."""

    total: Callable[[Work], list[Floats]] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Partitions, ()


@dataclass(frozen=True, kw_only=True)
class Summed(Observations):
    """Rows that lie in partitions elsewhere. The frame, y and weights here are a sample of them."""

    rows: int
    largest: float  # |y|
    weight: float  # Σw
    log_weight: float
    deviation: float | None = None  # of y; if it is not known, the sample gives it
    partitions: Partitions = Partitions()

    @property
    def n(self) -> int:
        """The number of rows in all the partitions."""
        return self.rows

    @property
    def is_whole(self) -> bool:
        """Whether every row is here."""
        return False

    @cached_property
    def floor(self) -> float:
        """The least sum of squares that a fit may claim."""
        return float(rounding_floor(self.largest, self.weight))

    @cached_property
    def unit(self) -> float:
        """The root of the mean weight."""
        return float(np.sqrt(self.weight / self.rows))

    @property
    def deviation_of_y(self) -> float:
        """The weighted standard deviation of y."""
        return super().deviation_of_y if self.deviation is None else self.deviation

    @cached_property
    def logdet(self) -> float:
        """log|R|."""
        return -self.log_weight

    def total(self, work: Work) -> list[Floats]:
        """Sum arrays over the partitions, in one pass."""
        if self.partitions.total is None:
            raise InputError("This needs every row in memory: fit data.compute(), or a sample.")
        return self.partitions.total(work)

    def mapped(self, change: Change) -> Summed:
        """Change the sample now, and each partition whenever it is read."""
        few = change(Observations(self.frame, self.y, self.weights, self.known))
        level = float(few.y.mean())

        def total(work: Work) -> list[Floats]:
            return self.total(lambda rows: work(replace(change(rows), level=level)))

        weight, log_weight, first, second = total(_totals)[0].tolist()
        return Summed(
            few.frame,
            few.y,
            few.weights,
            few.known,
            level=level,
            rows=self.rows,
            largest=float(np.abs(few.y).max()),
            weight=weight,
            log_weight=log_weight,
            deviation=float(np.sqrt(max(second - first**2 / weight, 0.0) / (self.rows - 1))),
            partitions=Partitions(total),
        )

    def once(self, values: Rowwise) -> Rowwise:
        """Give the same function, since each partition has its own values."""
        return values


def sums_of_squares(errors: Rowwise, rows: Observations) -> list[Floats]:
    """Sum the squares of the whitened residuals, of one series or of each."""
    return [np.array([np.sum(rows.standardised(row) ** 2) for row in np.atleast_2d(errors(rows))])]


def _differing(factors: tuple[Factor, ...], heights: Floats, rows: Observations) -> list[Floats]:
    level = cells(factors, rows.frame)
    return [np.bincount(level, own, len(heights)) for own in (None, rows.y != heights[level])]


def _totals(rows: Observations) -> list[Floats]:
    weights, errors = rows.precision, rows.y - (rows.level or 0.0)
    return [np.array([weights.sum(), -rows.logdet, weights @ errors, weights @ errors**2])]
