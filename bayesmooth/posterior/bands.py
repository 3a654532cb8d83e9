"""Every band, from a curve's estimate, the distribution of its errors, and its draws."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from bayesmooth.inference.mixture import inflation
from bayesmooth.likelihoods.readings import Readings
from bayesmooth.numerics.arrays import CHUNK, Floats, Ints, chunks
from bayesmooth.numerics.quadrature import mixture_limits
from bayesmooth.numerics.threads import in_parallel
from bayesmooth.solvers.covariance import Sampler

type Kind = Literal["pointwise", "simultaneous", "prediction"]
KINDS = ("pointwise", "simultaneous", "prediction")
SIMULATIONS = 10_000
BATCH = 200_000  # numbers drawn at once


@dataclass(frozen=True)
class Errors:
    """A curve's errors at some points, as mixtures of Student's t; normal, if ``dof`` is infinite.

    The first axis of each array is for series, where several were fitted together.
    """

    weights: Floats  # (series, nodes)
    shifts: Floats  # (series, nodes, points): each node's mean, less the estimate
    squared_scales: Floats  # (series, nodes, points)
    noise: Floats  # (series, nodes): the squared scale of σ
    dof: Floats  # (series,)
    classical: bool = False  # whether se is the scale of Student's t, and not its second moment

    @classmethod
    def single(cls, variance: Floats, dof: float) -> Errors:
        """Make the errors of a linear smoother, with an estimated σ."""
        one, variance = np.ones((1, 1)), variance[None, None]
        return cls(one, 0 * variance, variance, one, np.array([dof]), classical=True)

    @property
    def inflation(self) -> Floats:
        """The ratio of a variance to its squared scale."""
        return np.ones((1, 1)) if self.classical else np.asarray(inflation(self.dof)[:, None])

    def plus(self, squared_scales: Floats) -> Errors:
        """Add independent errors that share their σ."""
        return replace(self, squared_scales=self.squared_scales + squared_scales)

    def summary(self, level: float) -> Floats:
        """Stack the standard error and the two limits.

        The first is the root mean square error. With very few groups or distinct x that is ruled by
        the far tail, and may be infinite, so it is never let pass the 95% limits.
        """
        variance = np.einsum("sk,skp->sp", self.weights, self.squared_scales) * self.inflation
        variance += np.einsum("sk,skp,skp->sp", self.weights, self.shifts, self.shifts)
        limits = self._limits(level)
        usual = limits if level == 0.95 else self._limits(0.95)
        return np.array([np.minimum(np.sqrt(variance), np.abs(usual).max(axis=0)), *limits])

    def _limits(self, level: float) -> Floats:
        tail = (1 - level) / 2
        if self.weights.shape[1] > 1:
            return mixture_limits(self.weights, self.shifts, self.squared_scales, self.dof, tail)
        reach = stdtrit(self.dof[:, None], tail) * np.sqrt(self.squared_scales[:, 0])
        return np.array([self.shifts[:, 0] + reach, self.shifts[:, 0] - reach])

    def tail(self, values: Floats) -> Floats:
        """The smaller of the probabilities, for one series, on either side of each value."""
        standard = (values - self.shifts[0]) / np.sqrt(self.squared_scales[0])
        return np.asarray(np.minimum(*self.weights[0] @ stdtr(self.dof[0], [standard, -standard])))


@dataclass(frozen=True)
class Curve:
    """A curve at some points."""

    estimate: Floats
    errors: Callable[[slice], Errors]  # at some of the points
    sampler: Callable[[Ints], Sampler]  # prepares joint draws of the errors at some of the points
    nodes: int = 1  # in the errors' mixture
    draws: int = 0  # how many, if the errors are a finite set whose quantiles make the bands

    def each(self, work: Callable[[Errors, slice], Floats]) -> Floats:
        """Join, along the last axis, what is worked out from the errors a piece at a time."""
        parts = chunks(len(self.estimate), min(CHUNK, 2**16 // self.nodes))
        return np.concatenate(list(in_parallel(lambda p: work(self.errors(p), p), parts)), axis=-1)

    @cached_property
    def se(self) -> Floats:
        """The root mean square error."""
        return self.each(lambda errors, _: errors.summary(0.95)[0, 0])


@dataclass(frozen=True)
class Band:
    """The numbers of a band."""

    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, estimate: Floats, summary: Floats) -> Band:
        """Place the errors' ``summary``. A band holds its estimate, even at a low level."""
        se, lower, upper = summary
        return cls(estimate, se, estimate + np.minimum(lower, 0), estimate + np.maximum(upper, 0))

    def enclosing(self, inner: Band) -> Band:
        """Widen, where skewed errors would put a pointwise band outside this one."""
        lower, upper = np.minimum(self.lower, inner.lower), np.maximum(self.upper, inner.upper)
        return Band(self.estimate, self.se, lower, upper)


def pointwise(curve: Curve, level: float) -> Band:
    """Hold the curve at each point with probability ``level``."""
    if not curve.draws:
        return Band.of(curve.estimate, curve.each(lambda errors, _: errors.summary(level)[:, 0]))
    ends, points = np.empty((2, len(curve.estimate))), np.arange(len(curve.estimate))
    for part in chunks(len(points), 500):
        errors = curve.sampler(points[part])(curve.draws, np.random.default_rng(0))
        ends[:, part] = np.quantile(errors, [(1 - level) / 2, (1 + level) / 2], axis=0)
    return Band.of(curve.estimate, np.vstack([curve.se, ends]))


def simultaneous(curve: Curve, level: float, points: Ints, rng: np.random.Generator) -> Band:
    """Stretch the pointwise band about its middle, until it holds all the points at once."""
    band, stretch = pointwise(curve, level), 1.0
    middle, reach = (band.upper + band.lower) / 2, (band.upper - band.lower) / 2
    points = points[reach[points] > 1e-7 * reach.max(initial=0.0)]
    if len(points) > 1:
        draw, centre, largest = curve.sampler(points), (middle - curve.estimate)[points], []
        batch = max(BATCH // len(points), 50) * min(curve.nodes, 5)
        if curve.draws * len(points) <= 50 * BATCH:  # take each draw exactly once
            batch = curve.draws or batch
        for part in chunks(curve.draws or SIMULATIONS, batch):
            errors = (draw(part.stop - part.start, rng) - centre) / reach[points]
            largest.append(np.abs(errors, out=errors).max(axis=1))
        stretch = max(stretch, float(np.quantile(np.concatenate(largest), level)))
    wider = (stretch - 1) * reach
    return Band(curve.estimate, band.se, band.lower - wider, band.upper + wider)


def prediction(curve: Curve, level: float, noise: Readings) -> Band:
    """Hold a new reading with probability ``level``."""

    def normal(errors: Errors, part: slice) -> Floats:
        shares = errors.noise / (np.vecdot(errors.weights, errors.noise) * errors.inflation)
        return errors.plus(shares[..., None] * noise.squared_scale[part]).summary(level)[:, 0]

    if noise.skewed is not None:
        return _skewed(prediction(curve, level, replace(noise, skewed=None)), curve, level, noise)
    if not noise.likelihood.is_heavy and not curve.draws:
        return Band.of(curve.estimate, curve.each(normal))
    inner, dof, p = pointwise(curve, level), curve.errors(slice(1)).dof[0], (1 + level) / 2
    reach = noise.reach(level, inner.se**2) * stdtrit(dof, p) / np.sqrt(inflation(dof)) / ndtri(p)
    se = np.sqrt(inner.se**2 + noise.variance)
    return Band(curve.estimate, se, curve.estimate - reach, curve.estimate + reach).enclosing(inner)


def _skewed(normal: Band, curve: Curve, level: float, noise: Readings) -> Band:
    """Take the noise's shape from the residuals. The long side is never the shorter for it."""
    assert noise.skewed is not None
    shares = (1 - level) / 2, (1 + level) / 2
    lower, upper = (curve.estimate + noise.quantile(share, curve.se**2) for share in shares)
    if np.mean(noise.skewed**3) > 0:
        upper = np.maximum(upper, normal.upper)
    else:
        lower = np.minimum(lower, normal.lower)
    return Band(curve.estimate, normal.se, lower, upper).enclosing(pointwise(curve, level))
