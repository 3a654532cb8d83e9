"""Every band, from a curve's estimate, its standard error and its draws."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import ndtri, stdtrit

from bayesmooth.inference.noise.readings import Readings
from bayesmooth.numerics.arrays import Floats, Ints, chunks
from bayesmooth.solvers.covariance import Sampler

Kind: TypeAlias = Literal["pointwise", "simultaneous", "prediction"]
KINDS = ("pointwise", "simultaneous", "prediction")
SIMULATIONS = 10_000
BATCH = 200_000  # numbers drawn at once


@dataclass(frozen=True)
class Curve:
    """A curve at some points, with Student's t errors (normal, if ``dof`` is infinite)."""

    estimate: Floats
    variance: Callable[[], Floats]
    errors: Callable[[Ints], Sampler]  # joint errors at some of the points, before t's scaling
    dof: float = np.inf
    draws: int = 0  # how many, if the errors are a finite set whose quantiles make the bands
    classical: bool = False  # whether se is the scale of Student's t, and not its second moment

    @cached_property
    def se(self) -> Floats:
        """The root mean square error."""
        return np.sqrt(self.variance())

    @property
    def shrink(self) -> float:
        """Student's scale, as a share of its standard deviation, where that is finite."""
        return float(np.sqrt(1 - 2 / self.dof)) if self.dof > 2 and not self.classical else 1.0

    def quantile(self, level: float) -> float:
        """The number of standard errors that a pointwise band reaches."""
        p = (1 + level) / 2
        return float(ndtri(p) if self.dof == np.inf else stdtrit(self.dof, p) * self.shrink)

    def sampler(self, points: Ints) -> Sampler:
        """Prepare joint draws, less the estimate, at some of the points."""
        errors = self.errors(points)

        def draw(n: int, rng: np.random.Generator) -> Floats:
            if self.dof == np.inf:
                return errors(n, rng)
            scale = self.shrink * np.sqrt(self.dof / rng.chisquare(self.dof, (n, 1)))
            return errors(n, rng) * scale

        return draw


@dataclass(frozen=True)
class Band:
    """The numbers of a band."""

    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def around(cls, estimate: Floats, se: Floats, multiple: float) -> Band:
        """Reach a number of standard errors either side."""
        return cls(estimate, se, estimate - multiple * se, estimate + multiple * se)

    def enclosing(self, inner: Band) -> Band:
        """Widen, where skewed draws would put a pointwise band outside this one."""
        lower, upper = np.minimum(self.lower, inner.lower), np.maximum(self.upper, inner.upper)
        return Band(self.estimate, self.se, lower, upper)


def pointwise(curve: Curve, level: float) -> Band:
    """Hold the curve at each point with probability ``level``."""
    if not curve.draws:
        return Band.around(curve.estimate, curve.se, curve.quantile(level))
    ends, points = np.empty((2, len(curve.estimate))), np.arange(len(curve.estimate))
    for part in chunks(len(points), 500):
        errors = curve.sampler(points[part])(curve.draws, np.random.default_rng(0))
        ends[:, part] = np.quantile(errors, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return Band(curve.estimate, curve.se, *(curve.estimate + ends))


def simultaneous(curve: Curve, level: float, points: Ints, rng: np.random.Generator) -> Band:
    """Hold the curve at all the points at once: the largest standardised error sets the width."""
    multiple = curve.quantile(level)
    points = points[curve.se[points] > 1e-7 * curve.se.max(initial=0.0)]
    if len(points) > 1:
        draw, weight, largest = curve.sampler(points), 1 / curve.se[points], []
        batch = max(BATCH // len(points), 50)
        if curve.draws * len(points) <= 50 * BATCH:  # take each draw exactly once
            batch = curve.draws or batch
        for part in chunks(curve.draws or SIMULATIONS, batch):
            errors = draw(part.stop - part.start, rng) * weight
            largest.append(np.abs(errors, out=errors).max(axis=1))
        multiple = max(multiple, float(np.quantile(np.concatenate(largest), level)))
    return Band.around(curve.estimate, curve.se, multiple).enclosing(pointwise(curve, level))


def prediction(curve: Curve, level: float, noise: Readings) -> Band:
    """Hold a new reading with probability ``level``."""
    reach = noise.reach(level, curve.se**2) * curve.quantile(level) / ndtri((1 + level) / 2)
    se = np.sqrt(curve.se**2 + noise.variance)
    band = Band(curve.estimate, se, curve.estimate - reach, curve.estimate + reach)
    return band.enclosing(pointwise(curve, level))
