"""Carry a curve from the scale of its linear predictor to the scale that is asked for.

Where that is a rising function at each point, the limits of a band carry over exactly. Slopes and
differences on such a scale come from joint draws.
"""

import ast
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import comb

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesmooth.inference.noise.sites import given_of, offset_of
from bayesmooth.inference.observations import Observations
from bayesmooth.inputs.errors import InputError
from bayesmooth.likelihoods.family import Given
from bayesmooth.likelihoods.links import Map
from bayesmooth.likelihoods.predictive import Predictive
from bayesmooth.model.dataset import Dataset
from bayesmooth.model.expressions import Expression, function_name
from bayesmooth.model.frame import Frame
from bayesmooth.model.term import VALUE
from bayesmooth.numerics.arrays import Floats, Ints, chunks, extent
from bayesmooth.numerics.quadrature import normal_rule
from bayesmooth.posterior import bands
from bayesmooth.posterior.bands import Band, Curve, Errors
from bayesmooth.posterior.query import Query
from bayesmooth.posterior.smoother import Smoother
from bayesmooth.posterior.unobserved import Unobserved
from bayesmooth.solvers.covariance import Sampler

DRAWS = 4_000
UNDONE: dict[str | None, Map] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda values: 10**values,
    "log1p": np.expm1,
    "sqrt": lambda values: np.maximum(values, 0) ** 2,
    "logit": expit,
}


@dataclass(frozen=True)
class Scaled:
    """The answer to one query, on its own scale."""

    data: Dataset
    smoother: Smoother
    query: Query

    def predict(self) -> Floats:
        """The estimate."""
        if self._by_draws:
            stacked, combine = self._stacked(self.query)
            return combine(self.smoother.predict(stacked))
        return self.finished(self.smoother.predict(self.linear_query))

    def band(self, make: Callable[[Curve], Band], *, conditional: bool) -> Band:
        """A band, which ``make`` finds from a curve's errors."""
        band = make(self._curve(conditional))
        if self._by_draws:
            return band
        lower, estimate, upper = map(self.finished, (band.lower, band.estimate, band.upper))
        if self._map is None:
            return Band(estimate, band.se, lower, upper)
        # The delta method; but where the map levels off, its tangent would overstate any change.
        steps = np.array([[1e-3, 2.0], [-1e-3, -2.0]])[..., None]
        tangent, chord = np.subtract(*self.finished(band.estimate + steps * band.se))
        return Band(estimate, np.fmin(500 * tangent, chord / 2), lower, upper)

    def prediction(self, level: float, weights: Floats | float, *, conditional: bool) -> Band:
        """A band for new readings."""
        query, family = self.query, self.smoother.family
        if query.term is not None or query.derivative.order:
            raise InputError("A prediction band is for new readings: drop term and derivative.")
        if family is None:
            noise = self.smoother.noise(query, conditional=conditional).weighted(weights)
            return self.band(lambda c: bands.prediction(c, level, noise), conditional=conditional)
        if not family.has_law:
            raise InputError(
                "A quantile fit says nothing of other readings. For a range that holds them, fit "
                "two quantiles, or family='shash'."
            )
        if query.scale != "response":
            raise InputError("A family's new readings have no scale but the response's.")
        own = replace(self, query=replace(query, scale="link", marginal=False))
        inner = own.band(lambda curve: bands.pointwise(curve, 0.95), conditional=conditional)
        centre, sd = (inner.upper + inner.lower) / 2, (inner.upper - inner.lower) / (2 * 1.96)
        given, found = self.given(weights), []
        for part in chunks(len(sd), 2000):
            law = Predictive(family, given.take(part), centre[part], sd[part])
            found.append([law.se, law.quantile((1 - level) / 2), law.quantile((1 + level) / 2)])
        return Band(given.trials * self.predict(), *np.hstack(found))

    def given(self, weights: Floats | float) -> Given:
        """What is known of a family's new readings, which have these weights."""
        fit, frame = self.smoother.penalised("A family's readings"), self.query.frame
        rows = Observations(fit.errors.further.attached(frame), np.zeros(frame.n))
        # The weights of counts are frequencies, which say nothing of a new one.
        assert fit.family is not None
        return given_of(rows)._replace(weights=1.0 if fit.family.discrete else weights, side=0.0)

    def on_original(self, readings: Floats) -> Floats:
        """Undo any transformation of some readings, if the original scale is asked for."""
        response = self.data.spec.response
        plain = self.query.scale != "original" or response.column is not None
        return readings if plain else _undoing(response)(readings)

    def draws(self, n: int, rng: np.random.Generator, *, conditional: bool) -> Floats:
        """Joint draws, of shape (n, points)."""
        curve = self._curve(conditional)
        draw = curve.sampler(np.arange(self.query.frame.n))
        drawn = [draw(part.stop - part.start, rng) for part in chunks(n, curve.draws or 2000)]
        values = curve.estimate + np.concatenate(drawn)
        return values if self._by_draws else self.finished(values)

    def carried(self, linear: Callable[[Query], Floats]) -> Floats:
        """Carry over any curves, which ``linear`` gives along its last axis for a query."""
        if not self._by_draws:
            return self.finished(linear(self.linear_query))
        stacked, combine = self._stacked(self.query)
        return combine(linear(stacked))

    @cached_property
    def _map(self) -> Map | None:
        """From η to the scale that is asked for, unless they are the same."""
        query, family = self.query, self.smoother.family
        if query.term is not None or query.scale == "link":
            if query.scale == "original":
                raise InputError("One term's effect has no original scale: drop term or scale.")
            return None
        plain = family is None or (family.link == "identity" and family.support[0] < 0)
        mean = None if family is None or plain else family.mean
        if query.scale == "response" or self.data.spec.response.column is not None:
            return mean
        undo = _undoing(self.data.spec.response)
        return undo if mean is None else lambda eta: undo(mean(eta))

    @property
    def linear_query(self) -> Query:
        """The query whose answer is η."""
        return replace(self.query, new_groups=False) if self.query.marginal else self.query

    @property
    def _by_draws(self) -> bool:
        query = self.query
        bent = self._map is not None and (query.derivative.order > 0 or query.minus is not None)
        return bent or query.ratio

    def finished(self, values: Floats) -> Floats:
        """Add any offset to η, along the last axis, and map it."""
        query = self.query
        if query.term is None and not query.derivative.order and self.data.spec.per_row:
            values = (
                values + offset_of(query.frame) - (offset_of(query.minus) if query.minus else 0)
            )
        return self.mapped(values)

    def mapped(self, values: Floats) -> Floats:
        """Carry values of η, offset included, to the scale that is asked for."""
        if (mapped := self._map) is None:
            return values
        with np.errstate(over="ignore"):
            if self._spread is None:
                return mapped(values)
            each = zip(*normal_rule(21), strict=True)
            return np.asarray(sum(w * mapped(values + z * self._spread) for z, w in each))

    @cached_property
    def _spread(self) -> Floats | None:
        """The standard deviation of η among the groups that a marginal curve averages over."""
        if not self.query.marginal or not self.data.spec.random:
            return None
        fit = self.smoother.penalised("marginal")
        mixture = fit.solution.posterior(conditional=not fit.sampled)
        groups = Unobserved.of(
            fit.model, fit.model.random, replace(self.query, new_groups=True), mixture
        )
        return np.asarray(np.sqrt(mixture.noise[0] * groups.variance()[0]))

    def _curve(self, conditional: bool) -> Curve:
        if not self._by_draws:
            return self.smoother.curve(self.linear_query, conditional=conditional)
        estimate = self.predict()

        def linear(points: slice | Ints) -> tuple[Curve, Map]:
            stacked, combine = self._stacked(self.query.part(points))
            return self.smoother.curve(stacked, conditional=conditional), combine

        def sampler(points: Ints) -> Sampler:
            curve, combine = linear(points)
            draw = curve.sampler(np.arange(len(curve.estimate)))
            return lambda n, rng: combine(curve.estimate + draw(n, rng)) - estimate[points]

        def errors(points: slice) -> Errors:
            drawn = sampler(np.arange(len(estimate))[points])(1000, np.random.default_rng(0))
            # The mean square would be ruled by the far tail, so the middle two thirds give it.
            reach = np.diff(np.quantile(drawn, [0.1587, 0.8413], axis=0), axis=0)[0] / 2
            return Errors.single(reach**2, np.inf)

        return Curve(estimate, errors, sampler, 128, linear(slice(1))[0].draws or DRAWS)

    def _stacked(self, query: Query) -> tuple[Query, Map]:
        """List every row at which η is needed, and give the function of it that is asked for."""
        order, x = query.derivative.order, query.derivative.column
        sides, step = [query.frame, *([query.minus] if query.minus else [])], np.ones(query.frame.n)
        if order and query.ratio:
            raise InputError("A ratio is of two curves, and not of their slopes: drop derivative.")
        if order:  # by central differences, which stay on their own side of zero
            size = np.abs(query.frame.values[x])
            span = np.ptp(extent(self.data.frame.values[x]))
            step = 10.0 ** (order - 6) * np.where(size > 0, np.clip(size, span / 100, span), span)
        frames = [
            replace(side, values=side.values | {x: side.values[x] + (j - order / 2) * step})
            if order
            else side
            for side in sides
            for j in range(order + 1)
        ]
        stacked = replace(query, frame=_joined(frames), derivative=VALUE, minus=None, ratio=False)
        inner = replace(self, query=stacked)
        weights = np.array([(-1) ** (order - j) * comb(order, j) for j in range(order + 1)])

        def combine(eta: Floats) -> Floats:
            shape = *eta.shape[:-1], len(sides), order + 1, query.frame.n
            first, *rest = np.moveaxis(weights @ inner.finished(eta).reshape(shape), -2, 0)
            return np.asarray(first / rest[0] if query.ratio else (first - sum(rest)) / step**order)

        return inner.linear_query, combine


def _joined(frames: list[Frame]) -> Frame:
    def join(parts: list[Floats]) -> object:
        whole = np.concatenate([np.asarray(part) for part in parts])
        return whole if isinstance(parts[0], np.ndarray) else pd.Categorical(whole)

    values = {name: join([f.values[name] for f in frames]) for name in frames[0].values}
    codes = {name: np.concatenate([f.codes[name] for f in frames]) for name in frames[0].codes}
    return Frame(sum(frame.n for frame in frames), values, codes)


def can_be_undone(response: Expression) -> bool:
    """Whether a response is a transformation that ``scale="original"`` undoes."""
    with suppress(InputError):
        return response.column is None and bool(_undoing(response))
    return False


def _undoing(response: Expression) -> Map:
    """Invert a logarithm, a root or a logit of a column, which may have a number added to it."""
    node = ast.parse(response.text, mode="eval").body
    if isinstance(node, ast.Call) and function_name(node) in UNDONE and len(response.columns) == 1:
        undo, inside = UNDONE[function_name(node)], Expression.parse(node.args[0])
        probes = np.array([0.1, 0.2, 0.7])
        values = np.asarray(inside({response.columns[0]: probes}), dtype=float)
        slope, shift = np.polyfit(probes, np.nan_to_num(values), 1)
        if slope > 0 and np.allclose(values, shift + slope * probes, rtol=1e-9, atol=0):
            return lambda eta: (undo(eta) - shift.round(10)) / slope
        if undo is np.exp and np.allclose(values, probes / (1 - probes)):
            return expit  # type: ignore[no-any-return]
    raise InputError(
        f"scale='original' undoes a logarithm, a square root or a logit, and {response} is none of "
        "them. Transform the draws yourself, with derive()."
    )
