"""Local polynomial regression: the core of the kernel and loess methods.

Up to ``EXACT`` rows, each point gets its own fit. Beyond that, rows much closer than a bandwidth
are merged, and where windows are full the fits at a lattice of vertices are interpolated.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayesmooth.baselines import local_loops as loops
from bayesmooth.baselines.engine import Units
from bayesmooth.inputs import checks
from bayesmooth.numerics.arrays import Bools, Floats, Ints, chunks

EXACT = 3_000
NUDGE = 0.02
# The fits at three bandwidths, as a parabola in the relative change of bandwidth.
PARABOLA = np.linalg.inv(np.vander([-NUDGE, 0, NUDGE], increasing=True))


@dataclass(frozen=True)
class Window:
    """The kernel, the degree, and the bandwidth at any x."""

    kernel: int  # its place in KERNELS
    degree: int  # −1 for the kernel sum
    bandwidth: float = 0.0
    neighbours: int = 0  # if not zero, the bandwidth is the distance to the q-th nearest row
    factor: Floats | None = None  # (2, m): places, and the log of a multiplier at each

    def widths(self, x: Floats, points: Floats) -> Floats:
        """The bandwidth at each point."""
        out = np.full(len(points), self.bandwidth)
        if self.neighbours:
            loops.neighbour_distance(x, self.neighbours, points, out)
        return out if self.factor is None else out * np.exp(np.interp(points, *self.factor))


@dataclass(frozen=True)
class Local:
    """The smoother of sorted rows with weights ``w``."""

    window: Window
    x: Floats
    y: Floats
    w: Floats
    coarse: bool = False  # trade accuracy for speed, whatever the size, to scan bandwidths

    @cached_property
    def widths(self) -> Floats:
        """The bandwidth at each row."""
        return self.window.widths(self.x, self.x)

    @cached_property
    def units(self) -> Units:
        """The rows that are merged."""
        if self._exact:
            return Units(np.arange(len(self.x)), np.ones(len(self.x)))
        cell = self._cells(1 / 24 if self.coarse else 1 / max(300, 1.5 * len(self.x) ** 0.5))
        return Units.of(cell, self.w)

    def statistics(
        self, points: Floats, row_variance: Floats | None = None, count: int = 3
    ) -> Floats:
        """Give the value, the leverage for each unit of w, and the variance, or the first few."""
        data = self._data
        if row_variance is not None:
            data = np.vstack([data[:3], data[1] ** 2 * self.units.variance(row_variance)])
        h = self.widths if points is self.x else self.window.widths(self.x, points)
        out = np.empty((count, len(points)))
        table = None
        for part in chunks(len(points)):
            near, first, weights, stretch = self._stencils(points[part], h[part])
            if near.any():
                if table is None:
                    fits = self._fit(data, *self._nodes)[0].reshape(3, -1, 3)
                    table = np.ascontiguousarray(fits.transpose(1, 0, 2) @ PARABOLA.T)
                loops.interpolate(table, first, weights, stretch, out[:, part])
            if not near.all():
                out[:, part][:, ~near] = self._fit(data, points[part][~near], h[part][~near])[0][
                    :count
                ]
        out[0] += self._level
        return out

    def functional(self, points: Floats) -> Any:
        """The weight of each unit's mean at each point, as a sparse matrix."""
        h = self.window.widths(self.x, points)
        near, first, weights, stretch = self._stencils(points, h)
        direct = self._matrix(points[~near], h[~near])
        if not near.any():
            return direct
        value = (
            weights.T[near, :, None]
            * (np.vander(stretch[near], 3, increasing=True) @ PARABOLA)[:, None]
        )
        index, starts = 3 * first[near, None] + np.arange(12), 12 * np.arange(near.sum() + 1)
        blend = sparse.csr_array(
            (value.ravel(), index.ravel(), starts), (len(value), len(self._nodes[0]))
        )
        stacked = sparse.vstack([direct, blend @ self._node_matrix], format="csr")
        return stacked[np.argsort(np.argsort(near, kind="stable"))]

    def empty(self, points: Floats) -> Bools:
        """Mark the points whose window holds no row."""
        h = self.window.widths(self.x, points)
        return np.asarray((self._ends(self.x, points, h)[2] > 0) & (h > 0))

    @property
    def _exact(self) -> bool:
        return len(self.x) <= EXACT and not self.coarse

    @cached_property
    def _level(self) -> float:
        """What is taken from y first, so that an offset costs no accuracy."""
        return float(self.y.mean()) if self.window.degree >= 0 else 0.0

    @cached_property
    def _data(self) -> Floats:
        units = self.units
        totals = np.bincount(units.unit, self.w)
        return np.stack([units.centres(self.x), totals, units.mean(self.y - self._level), totals])

    @cached_property
    def _lattice(self) -> tuple[Floats, Floats, Bools]:
        """The vertices, their bandwidths, and which runs of four may be interpolated."""
        share, crowd = (1 / 4, 40) if self.coarse else (1 / max(24, len(self.x) ** (1 / 3)), 300)
        starts = np.flatnonzero(np.diff(self._cells(share), prepend=-1))
        starts[-1] = len(self.x) - 1
        vertices, h = self.x[starts], self.widths[starts]
        full = np.searchsorted(self.x, vertices + h) - np.searchsorted(self.x, vertices - h)
        sound = (full * (1 + (self.window.kernel == 1)) >= crowd)[1:] & (
            np.diff(vertices) < 2 * share * h[1:]
        )
        return vertices, h, sound[:-2] & sound[1:-1] & sound[2:]

    @cached_property
    def _nodes(self) -> tuple[Floats, Floats]:
        vertices, h, _ = self._lattice
        return vertices.repeat(3), np.outer(h, [1 - NUDGE, 1, 1 + NUDGE]).ravel()

    @cached_property
    def _node_matrix(self) -> Any:
        return self._matrix(*self._nodes)

    def _stencils(self, points: Floats, h: Floats) -> tuple[Bools, Ints, Floats, Floats]:
        """Mark the points to interpolate; give their vertices, and their bandwidth's departure.

        A nearest-neighbour bandwidth is jagged, and the curve with it. Interpolating in the
        bandwidth as well as in x follows that.
        """
        first, weights = np.zeros(len(points), dtype=np.intp), np.empty((4, len(points)))
        if self._exact or not self._lattice[2].any():
            return np.zeros(len(points), dtype=bool), first, weights, h
        vertices, widths, sound = self._lattice
        loops.stencils(vertices, points, first, weights)
        smooth = sum(weights[a] * widths[a:].take(first) for a in range(4))
        inside = (points >= vertices[0]) & (points <= vertices[-1])
        near = sound[first] & inside
        return near, first, weights, h / np.where(near, smooth, 1.0) - 1

    def _cells(self, share: float) -> Ints:
        cell = np.empty(len(self.x), dtype=np.intp)
        loops.greedy_cells(self.x, self.widths, share, cell)
        return cell

    def _ends(self, x: Floats, points: Floats, h: Floats) -> Ints:
        ends = np.empty((3, len(points)), dtype=np.intp)
        loops.windows(x, points, h, self.window.kernel, ends)
        return ends

    def _fit(
        self, data: Floats, points: Floats, h: Floats, *, keep: bool = False
    ) -> tuple[Floats, Ints, Floats]:
        ends, out = self._ends(data[0], points, h), np.empty((3, len(points)))
        entries = int((ends[1] - ends[0]).sum()) if keep else 0
        checks.cells("The weights", entries, 1, "Ask for fewer points at once.")
        weights = np.empty(entries)
        if len(points):
            loops.local_fits(
                data, points, h, ends, self.window.kernel, self.window.degree, out, weights
            )
        return out, ends, weights

    def _matrix(self, points: Floats, h: Floats) -> Any:
        _, ends, weights = self._fit(self._data, points, h, keep=True)
        sizes = ends[1] - ends[0]
        starts = np.append(0, sizes.cumsum())
        index = np.arange(len(weights)) + np.repeat(ends[0] - starts[:-1], sizes)
        return sparse.csr_array((weights, index, starts), (len(points), self._data.shape[1]))
