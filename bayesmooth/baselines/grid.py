"""Carry uneven, tied data onto an even grid, and a filter of that grid back to any x.

Rows are averaged within each cell, and the averages joined by straight lines (Kovac and Silverman
2000). Both steps are linear, so each coefficient's variance follows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from bayesmooth.baselines.engine import Sample, Units
from bayesmooth.bases.knots import quantiles
from bayesmooth.inputs import checks
from bayesmooth.numerics.arrays import Bools, Floats, chunks, quartile_range
from bayesmooth.numerics.threads import in_parallel

MAX_GRID = 2**17
BUNCHED = 1 / 40  # below this share, an even grid would put the bulk of the rows in a few cells
WORK = 3e8  # grid values filtered for the variances of one call, past which they are interpolated


def joining(knots: Floats, x: Floats) -> Any:
    """The matrix of linear interpolation, which stays level beyond the ends."""
    left = np.clip(np.searchsorted(knots, x, side="right") - 1, 0, len(knots) - 2)
    t = np.clip((x - knots[left]) / (knots[left + 1] - knots[left]), 0.0, 1.0)
    t = np.where(np.abs(t - t.round()) < 1e-6, t.round(), t)
    entries = np.column_stack([1 - t, t]).ravel(), np.column_stack([left, left + 1]).ravel()
    matrix = sparse.csr_array((*entries, 2 * np.arange(len(x) + 1)), (len(x), len(knots)))
    matrix.eliminate_zeros()
    return matrix


@dataclass(frozen=True)
class Grid:
    """The data as an evenly spaced signal."""

    sample: Sample
    ranked: bool = False  # whether the nodes are even in the ranks of x, and not in x

    @classmethod
    def of(cls, sample: Sample, bunched: float = BUNCHED) -> Grid:
        """Go by ranks if the middle half of x fills less than this share of its range."""
        distinct = np.unique(sample.x)
        return cls(sample, bool(quartile_range(distinct) < bunched * np.ptp(distinct)))

    @cached_property
    def nodes(self) -> Floats:
        """The x themselves, where they lie on a lattice with few holes; else a power of two."""
        x = self.sample.x
        if self.ranked:
            return quantiles(distinct := np.unique(x), min(len(distinct), MAX_GRID))
        gaps = np.diff(x)[np.diff(x) > 0]
        steps = (x[-1] - x[0]) / gaps.min()
        count = 2 ** int(np.ceil(np.log2(len(gaps) + 1)))
        if steps < 2 * len(gaps) + 0.5:
            place = (x - x[0]) * round(steps) / (x[-1] - x[0])
            count = round(steps) + 1 if np.abs(place - place.round()).max() < 0.05 else count
        return np.linspace(x[0], x[-1], min(count, MAX_GRID))

    @cached_property
    def units(self) -> Units:
        """The rows of each cell."""
        x, nodes, w = self.sample.x, self.nodes, self.sample.w
        cell = np.floor(np.interp(x, nodes, np.arange(len(nodes))) + 0.5 + 1e-6)
        return Units.of(np.cumsum(np.diff(cell, prepend=0) > 0), w)

    @cached_property
    def spread(self) -> Any:
        """From the cells' means to the nodes."""
        return joining(self.units.centres(self.sample.x), self.nodes)

    @cached_property
    def root(self) -> Any:
        """A root of the signal's covariance, at σ = 1."""
        return self.spread @ sparse.diags_array(np.sqrt(self.units.variance(1 / self.sample.w)))

    @cached_property
    def level(self) -> float:
        """What is taken from y first, so that an offset costs no accuracy."""
        return float(self.sample.y.mean())

    @cached_property
    def signal(self) -> Floats:
        """The values at the nodes, less the level."""
        return np.asarray(self.spread @ self.units.mean(self.sample.y - self.level))

    def noise(self, variance: float, count: float) -> tuple[float, float]:
        """Pool an estimate of σ² from ``count`` coefficients with the scatter within the cells.

        Returns σ and its degrees of freedom.
        """
        sample, units = self.sample, self.units
        rest = sample.y - self.level - units.mean(sample.y - self.level)[units.unit]
        dof = len(rest) - units.unit[-1] - 1
        count = 0 if dof >= 10 * count else count  # a few coefficients are mostly signal
        x, means = units.mean(sample.x - sample.x[0]), units.mean(sample.y - self.level)
        if len(x) > 2:  # the coefficients of a noise-free slope are no noise: its bends set a cap
            share, own = (x[1:-1] - x[:-2]) / (x[2:] - x[:-2]), units.variance(1 / sample.w)
            bends = means[1:-1] - (1 - share) * means[:-2] - share * means[2:]
            spread = own[1:-1] + (1 - share) ** 2 * own[:-2] + share**2 * own[2:]
            variance = min(variance, 3 * float(np.mean(bends**2 / spread)))
        pooled = (sample.w @ rest**2 + count * variance) / (dof + count)
        least = 1e-14 * (float(np.abs(sample.y).max()) or 1.0) * np.sqrt(sample.w.mean())
        return max(float(np.sqrt(pooled)), float(least)), float(dof + count)


class Filter(Protocol):
    """A linear map of the signal: transform, shrink, and transform back."""

    @property
    def cost(self) -> int:
        """About how many values one application touches."""

    def apply(self, signals: Floats, *, transposed: bool = False) -> Floats:
        """Filter each row."""

    def between(self, left: Any, right: Any) -> Floats:
        """The diagonal of left·F·right', for sparse rows."""

    def table(self, grid: Grid, sigma: float) -> dict[str, Floats]:
        """The raw and shrunk coefficients."""

    def profile(self, grid: Grid, sigma: float) -> dict[str, Floats]:
        """The estimated risk against one number that tunes the filter."""

    def retuned(self, grid: Grid, sigma: float, value: float) -> Filter:
        """The filter at another value of that number."""


@dataclass(frozen=True)
class GridFit:
    """A fitted wavelet or REACT smoother."""

    grid: Grid
    filter: Filter
    sigma: float
    dof: float
    smoothing: dict[str, Any]
    note: str = ""
    shortcut: bool = False

    @property
    def sample(self) -> Sample:
        """The rows."""
        return self.grid.sample

    @property
    def units(self) -> Units:
        """What the columns of ``functional`` stand for."""
        return self.grid.units

    @cached_property
    def fitted(self) -> Floats:
        """The curve at the sorted rows."""
        return self.value(self.sample.x)

    @cached_property
    def leverage(self) -> Floats:
        """The weight of each sorted row in its own fitted value."""
        unit, x, nodes = self.units.unit, self.sample.x, self.grid.nodes
        # A row's value blends two nodes: find the weight of its unit at each such node once.
        blend = joining(nodes, x).tocoo()
        pairs, which = np.unique(
            blend.col.astype(np.int64) * len(nodes) + unit[blend.row], return_inverse=True
        )
        at, of = np.divmod(pairs, len(nodes))
        pull = self.filter.between(
            sparse.eye_array(len(nodes), format="csr")[at], self.grid.spread.T.tocsr()[of]
        )
        return np.asarray(
            np.bincount(blend.row, blend.data * pull[which], len(x)) * self.units.share
        )

    def value(self, x: Floats) -> Floats:
        """The curve, which stays level beyond the data."""
        return np.asarray(joining(self.grid.nodes, x) @ self._filtered + self.grid.level)

    def variance(self, x: Floats, row_variance: Floats) -> Floats:
        """The curve's variance, if the sorted rows have these."""
        places = np.unique(x.clip(*self.grid.nodes[[0, -1]]))
        most = max(int(WORK / self.filter.cost), 200)
        if len(places) > most:
            places = places[np.linspace(0, len(places) - 1, most).astype(np.intp)]
        own = self.units.variance(row_variance)
        parts = chunks(len(places), 2**22 // len(self.grid.nodes))
        exact = np.concatenate([self.functional(places[part]) ** 2 @ own for part in parts])
        return np.interp(x, places, exact) if len(x) else exact

    def functional(self, x: Floats) -> Floats:
        """The weight of each unit's mean in the curve."""
        nodes = self.grid.nodes
        checks.cells("The weights", len(x), len(nodes), "Ask for fewer points at once.")
        if len(nodes) <= 2 * len(x):  # then the nodes' own weights cost less, and serve again
            return np.asarray(joining(nodes, x) @ self._at_nodes)
        return self._weights(x)

    def step(self, x: Floats, order: int) -> Floats:
        """A first derivative is the curve's own slope. Higher ones need smoothing."""
        nodes = self.grid.nodes
        gaps = np.interp(x, nodes, np.gradient(nodes))
        return np.asarray(gaps * (1e-3 if order == 1 else max(2, (len(nodes) - 1) / 200)))

    def beyond(self, x: Floats) -> Bools:
        """Nothing within the data's range is beyond them."""
        return np.zeros(len(x), dtype=bool)

    def profile(self) -> dict[str, Floats]:
        """The estimated risk against one number that tunes the filter."""
        return self.filter.profile(self.grid, self.sigma)

    def retuned(self, value: float) -> GridFit:
        """The same fit with another value of that number."""
        return replace(self, filter=self.filter.retuned(self.grid, self.sigma, value))

    def transform(self) -> dict[str, Floats]:
        """The raw and shrunk coefficients."""
        return self.filter.table(self.grid, self.sigma)

    def _weights(self, x: Floats) -> Floats:
        nodes, out = self.grid.nodes, np.empty((len(x), self.grid.spread.shape[1]))

        def fill(part: slice) -> None:
            pulled = self.filter.apply(joining(nodes, x[part]).toarray(), transposed=True)
            out[part] = pulled @ self.grid.spread

        list(in_parallel(fill, chunks(len(x), 2**16 // len(nodes)) if len(x) else ()))
        return out

    @cached_property
    def _at_nodes(self) -> Floats:
        return self._weights(self.grid.nodes)

    @cached_property
    def _filtered(self) -> Floats:
        return np.asarray(self.filter.apply(self.grid.signal[None])[0])
