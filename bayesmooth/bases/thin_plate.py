"""The thin plate spline (Duchon 1977), reduced to its k smoothest functions (Wood 2003).

A product of B-splines interpolates those functions on a grid, so that each row has 16 entries
however large k is. The grid lies in the smallest rectangle that holds the readings. That turns with
them, so the fit does not depend on where north is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb
from typing import ClassVar

import numpy as np
from scipy.special import xlogy
lazy from scipy.spatial import ConvexHull

from bayesmooth.bases.balance import Balance
from bayesmooth.bases.basis import Basis
from bayesmooth.bases.piecewise import Piecewise, clamped
from bayesmooth.bases.surface import Covariates, Product, SurfaceOptions
from bayesmooth.inputs import checks
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows

FINER = 2.0  # points of the grid for each function
MOST = 1_000  # functions, whose grid has about as many points as any basis may have


@dataclass(frozen=True, kw_only=True)
class ThinPlate(SurfaceOptions):
    """The penalty is the integral of f_xx² + 2 f_xz² + f_zz² over the whole plane."""

    k: int | None = None

    description: ClassVar[str] = "a thin plate spline"
    growth: ClassVar[float] = 2.0

    def sized(self, x: Covariates, sizes: Sequence[int]) -> Basis:
        """Build the basis with this size, unless the options fix it."""
        k = sizes[0] if self.k is None else checks.whole("k", self.k, self.smallest, MOST)
        points = np.array([own.values for own in x.margins])
        origin, turn, sides = _rectangle(points)
        across = int(np.clip(round(np.sqrt(FINER * k * sides[1] / sides[0])), 5, None))
        counts = max(round(FINER * k / across), across + 1), across
        knots = [clamped(np.linspace(0, s, m - 2), 3) for s, m in zip(sides, counts, strict=True)]
        splines = [Piecewise.bsplines(own, 3, 2) for own in knots]
        lines = [np.minimum((t[1:-3] + t[2:-2] + t[3:-1]) / 3, t[-1]) for t in knots]
        nodes = np.reshape(np.meshgrid(*lines, indexing="ij"), (2, -1))
        edges = [(own[1:] + own[:-1]) / 2 for own in lines]
        nearest = map(np.searchsorted, edges, turn @ (points - origin[:, None]), strict=True)
        mass = np.bincount(np.ravel_multi_index(tuple(nearest), counts), minlength=len(nodes.T))
        values, roughness = _eigenfunctions(nodes, mass / mass.sum(), k)
        inverses = (
            np.linalg.inv(s.rows(own).dense()) for s, own in zip(splines, lines, strict=True)
        )
        whole = np.einsum("ai,bj,ijk->abk", *inverses, values.reshape(*counts, -1), optimize=True)
        whole = whole.reshape(len(values), -1)
        return Basis(
            Turned(Product(tuple(splines)), origin, turn),
            whole[:, :3],
            whole[:, 3:],
            {"k": k},
            balance=Balance(roughness[None], 3 + np.arange(len(roughness))[None]),
        )

    def first_sizes(self, x: Covariates, rows: float, surfaces: int) -> list[int]:
        """The size to start from, for so many rows in each of so many surfaces."""
        return [max(round(min(80 * max(1.0, rows / 1000) ** 0.2, 400 / surfaces)), 20)]

    def most(self, x: Covariates) -> list[int]:
        """The size that these x can use; 0 if the options fix it."""
        return [min(2 * len(x.values), MOST) if self.k is None else 0]


@dataclass(frozen=True)
class Turned:
    """Functions of the coordinates turn·(x − origin)."""

    product: Product
    origin: Floats
    turn: Floats

    def rows(self, x: Floats, derivative: int = 0, along: int = 0) -> Rows:
        """Evaluate them, or their derivatives along one coordinate, at each column of x."""
        own, (a, b) = self.turn @ (x - self.origin[:, None]), self.turn[:, along]
        if not derivative:
            return self.product.rows(own)
        parts = [self.product.partial(own, (i, derivative - i)) for i in range(derivative + 1)]
        factors = [comb(derivative, i) * a**i * b ** (derivative - i) for i in range(len(parts))]
        value = np.tensordot(factors, [part.value for part in parts], 1)
        return Rows(parts[0].index, value, parts[0].size)


def _rectangle(points: Floats) -> tuple[Floats, Floats, Floats]:
    """Give the corner, the axes and the sides of the smallest rectangle, whose long side is 1."""
    start = points.min(axis=1)
    hull = points.T[ConvexHull(points.T - start).vertices] - start
    steps = np.diff(hull, axis=0, append=hull[:1])  # one side of it lies along one of these
    steps /= np.linalg.norm(steps, axis=1, keepdims=True)
    turns = np.stack([steps, steps[:, ::-1] * [-1, 1]], axis=1)
    sides = np.ptp(turns @ hull.T, axis=2)
    best = int(np.argmin(sides.prod(axis=1)))
    turn, sides = (each[best][np.argsort(-sides[best])] for each in (turns, sides))
    return start + (turn @ hull.T).min(axis=1) @ turn, turn / sides[0], sides / sides[0]


def _eigenfunctions(nodes: Floats, mass: Floats, k: int) -> tuple[Floats, Floats]:
    """Give a plane and the smoothest wiggles at the nodes, and the roughness of those wiggles.

    They are orthonormal under ``mass``, the share of the readings that is nearest to each node.
    """
    root = np.sqrt(mass + 1e-3 / len(mass))[:, None]  # so that no node is wholly unseen
    squares = sum(np.subtract.outer(own, own) ** 2 for own in nodes)
    plane = np.column_stack([np.ones(len(mass)), *(nodes - nodes @ mass[:, None])])
    q = np.linalg.qr(root * plane)[0]
    kernel = root * xlogy(squares, squares) * root.T
    kernel -= q @ (q.T @ kernel)
    variances, vectors = np.linalg.eigh(kernel - kernel @ q @ q.T)
    kept = np.flatnonzero(variances > 1e-13 * variances[-1])[::-1][: k - 3]
    return np.hstack([plane, vectors[:, kept] / root]), variances[-1] / variances[kept]
