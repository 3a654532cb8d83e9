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
from bayesmooth.inference.shapes import Shape, shapes_of
from bayesmooth.numerics.arrays import Floats

SPACING = 0.4  # posterior standard deviations
FARTHEST = 12.0  # on the parameters' unbounded scales, past which ρ is 1 to five places
KEPT = 500  # posed models


def shape_parameters(marginal: Marginal) -> list[Parameter]:
    """List what is sampled for each shape. All but ρ are shares of the way along a range."""
    found, series = [], marginal.observations.series
    for shape in shapes_of(marginal):
        own, (low, high) = shape.parameter, shape.grid[[0, -1]]
        if (is_rho := own.name == "rho") and series is not None and series.regular:
            found.append(own)
            continue
        # With uneven times, ρ is uniform over positive values.
        share = np.tanh(own.start) if is_rho else (own.start - low) / (high - low)
        share = float(np.clip(share, 0.05, 0.95))
        information = share**2 * (1 - share) / (1 + share) * is_rho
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
        each = zip(shapes_of(self.marginal), self.listed, np.moveaxis(u, -1, 0), strict=False)
        return [_value(shape, p, own.clip(-FARTHEST, FARTHEST)) for shape, p, own in each]

    def angle(self, u: Floats) -> Floats:
        """Give arctanh ρ, where that is the only shape that is listed; or else nothing."""
        shapes = shapes_of(self.marginal)[-1:]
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
        marginal = self.marginal
        for shape, value in zip(shapes_of(marginal), self.values(u), strict=False):
            marginal = shape.applied(marginal, float(value))
        return marginal.unfolded()


def _value(shape: Shape, parameter: Parameter, u: Floats) -> Floats:
    if parameter.link == "arctanh":
        return u.clip(-FARTHEST / 2, FARTHEST / 2)
    if parameter.name == "rho":
        return np.asarray(np.arctanh(expit(u)))
    return np.asarray(shape.grid[0] + np.ptp(shape.grid) * expit(u))
