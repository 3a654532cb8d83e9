"""A model posed at any ρ and length scales, at a cost that does not grow with its rows.

Those parameters change the cross-products or the prior's root. So the model is posed once at each
point of a fine lattice that the chains come near, and its log likelihood is interpolated between.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import prod

import numpy as np
from scipy.special import expit

from bayesmooth.inference.marginal import Marginal
from bayesmooth.inference.parameters import Parameter
from bayesmooth.inference.shapes import Shape, posed_at, shapes_of
from bayesmooth.numerics.arrays import Floats

SPACING = 0.4  # posterior standard deviations
FARTHEST = 12.0  # on the parameters' unbounded scales, past which ρ is 1 to five places
KEPT = 500  # posed models


def sampled_shapes(marginal: Marginal) -> list[Shape]:
    """List all but a nugget, which is held: it lies on a narrow, curved ridge with ρ."""
    return [shape for shape in shapes_of(marginal) if shape.parameter.name != "nugget"]


def shape_parameters(marginal: Marginal) -> list[Parameter]:
    """List what is sampled for each shape. A length scale is a share of the way along its range."""
    found = []
    for shape in sampled_shapes(marginal):
        own, (low, high) = shape.parameter, shape.grid[[0, -1]]
        if shape.term is None and low < 0:
            found.append(own)
            continue
        share = (own.start - low) / (high - low)
        if shape.term is None:  # ρ is uniform over positive values
            share = np.tanh(own.start) / np.tanh(high)
        share = float(np.clip(share, 0.05, 0.95))
        information = share**2 * (1 - share) / (1 + share) * (shape.term is None)
        start = np.log(share / (1 - share))
        found.append(Parameter(own.name, own.term, 0.0, 1.0, start, "logit", information))
    return found


@dataclass(frozen=True)
class Posed:
    """``listed`` are the parameters of the shapes of a ``marginal``, which is not unfolded."""

    marginal: Marginal
    listed: list[Parameter]
    kept: dict[tuple[int, ...], Marginal] = field(default_factory=dict)

    def values(self, u: Floats) -> list[Floats]:
        """Give arctanh ρ and each log length scale, from the last axis of their parameters."""
        each = zip(sampled_shapes(self.marginal), self.listed, np.moveaxis(u, -1, 0), strict=False)
        return [_value(shape, p, own.clip(-FARTHEST, FARTHEST)) for shape, p, own in each]

    def angle(self, u: Floats) -> Floats:
        """Give arctanh ρ, where that is the only shape that is listed; or else nothing."""
        shapes = sampled_shapes(self.marginal)[-1:]
        each = zip(shapes, self.listed, u.clip(-FARTHEST, FARTHEST), strict=False)
        return np.array([_value(*own) for own in each])

    def around(self, u: Floats) -> Iterator[tuple[float, Floats, Marginal]]:
        """Give each point of the lattice near u: its weight, that weight's slopes, and its model.

        The weights are quadratic B-splines, which follow a parabola exactly but for a constant.
        """
        axes = []
        for place, step in zip(u.tolist(), self._steps, strict=True):
            nearest = round(scaled := min(max(place, -FARTHEST), FARTHEST) / step)
            t, rate = scaled - nearest, (abs(place) < FARTHEST) / step
            weights = (0.5 - t) ** 2 / 2, 0.75 - t**2, (0.5 + t) ** 2 / 2
            slopes = (t - 0.5) * rate, -2 * t * rate, (t + 0.5) * rate
            axes.append(list(zip(range(nearest - 1, nearest + 2), weights, slopes, strict=True)))
        for point in product(*axes):
            if (key := tuple(own[0] for own in point)) not in self.kept:
                if len(self.kept) >= KEPT:
                    del self.kept[next(iter(self.kept))]
                self.kept[key] = self._at(np.multiply(key, self._steps))
            rises = [prod(own[1 + (i == j)] for i, own in enumerate(point)) for j in range(len(u))]
            yield prod(own[1] for own in point), np.array(rises), self.kept[key]

    @cached_property
    def _steps(self) -> list[float]:
        return [SPACING / max(self.marginal.scale.n * p.information, 4) ** 0.5 for p in self.listed]

    def _at(self, u: Floats) -> Marginal:
        found = dict(zip((p.label for p in self.listed), map(float, self.values(u)), strict=True))
        values = [found.get(shape.parameter.label) for shape in shapes_of(self.marginal)]
        return posed_at(self.marginal, values).unfolded()


def _value(shape: Shape, parameter: Parameter, u: Floats) -> Floats:
    if parameter.link == "arctanh":
        return u.clip(-FARTHEST / 2, FARTHEST / 2)
    if shape.term is None:
        return np.asarray(np.arctanh(expit(u) * np.tanh(shape.grid[-1])))
    return np.asarray(shape.grid[0] + np.ptp(shape.grid) * expit(u))
