"""A baseline as a smoother."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from math import comb
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from bayesmooth.baselines.engine import Engine
from bayesmooth.inference.mixture import student
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.permutation import permutation_test
from bayesmooth.inference.pipeline import fit_model
from bayesmooth.inputs.errors import InputError
from bayesmooth.likelihoods.readings import Readings, leave_one_out
from bayesmooth.model.build import build_model
from bayesmooth.model.dataset import Dataset
from bayesmooth.model.frame import Frame
from bayesmooth.numerics.arrays import Bools, Floats, Ints, chunks
from bayesmooth.posterior.bands import Curve, Errors
from bayesmooth.posterior.penalised import Penalised
from bayesmooth.posterior.query import Needs, Query
from bayesmooth.solvers.covariance import Sampler, canonical_turn

MAX_JOINT = 5_000


@dataclass(frozen=True)
class Baseline:
    """Evaluates an engine at new rows. It is its own linear operator."""

    method: str
    column: str
    engine: Engine
    data: Dataset

    @property
    def frame(self) -> Frame:
        """The fitted rows."""
        return self.data.frame

    @property
    def family(self) -> None:
        """None: the readings are the curve plus noise."""

    @property
    def interval(self) -> str:
        """The kind of interval that the bands are."""
        return "confidence"

    @cached_property
    def edf(self) -> float:
        """The trace of the smoother matrix."""
        return float(self.engine.leverage.sum())

    @property
    def sigma(self) -> float:
        """The size of the noise."""
        return self.engine.sigma

    @property
    def smoothing(self) -> dict[str, Any]:
        """What was chosen, by option."""
        return dict(self.engine.smoothing)

    @property
    def parts(self) -> Engine:
        """What was fitted, for saving."""
        return self.engine

    def describe(self) -> dict[str, str]:
        """Lines for the summary."""
        lines = {"Bands": "confidence bands, which leave out bias and the choice of smoothing"}
        return lines | ({"Search limit": self.engine.note} if self.engine.note else {})

    def needs(self, term: str | None) -> Needs:
        """The one column that the curve depends on."""
        if term is not None:
            raise InputError(f"A {self.method} fit is one curve with no terms: leave term out.")
        return Needs((self.column,), (self.column,))

    def predict(self, query: Query) -> Floats:
        """The estimate."""
        if query.frame is self.frame and query.minus is None and not query.derivative.order:
            return self.engine.sample.unsorted(self.engine.fitted)
        return np.asarray(sum(factor * self.engine.value(x) for factor, x in self._stencil(query)))

    def curve(self, query: Query, *, conditional: bool) -> Curve:
        """The estimate with its sampling error."""
        noise = self.sigma**2 / self.engine.sample.w
        dof = np.inf if conditional else max(self.engine.dof, 1.0)

        def errors(points: Ints) -> Sampler:
            if len(points) > MAX_JOINT:
                raise InputError(f"A {self.method} fit draws at most {MAX_JOINT:,} points at once.")
            rows = self._functional(query.part(points))
            covariance = _dense(
                rows @ sparse.diags_array(self.engine.units.variance(noise)) @ rows.T
            )
            values, vectors = np.linalg.eigh(covariance)
            kept = values > 1e-7 * values.max(initial=0)
            root = vectors[:, kept] * np.sqrt(values[kept])
            root = root @ canonical_turn(root)
            return lambda n, rng: (
                student(dof, n, rng) * (rng.standard_normal((n, root.shape[1])) @ root.T)
            )

        variance = cache(lambda: self._variance(query, noise))
        return Curve(self.predict(query), lambda part: Errors.single(variance()[part], dof), errors)

    def extrapolated(self, query: Query) -> Bools:
        """Mark the rows that lie beyond the data, or in an empty window."""
        low, high = self.engine.sample.x[[0, -1]]
        x, slack = self._x(query.frame), 1e-9 * (high - low)
        return np.asarray((x < low - slack) | (x > high + slack) | self.engine.beyond(x))

    def noise(self, query: Query, *, conditional: bool) -> Readings:
        """The noise of a new reading of weight 1."""
        return Readings(np.full(query.frame.n, self.sigma**2))

    def left_out(self) -> tuple[Floats, Floats] | None:
        """Each row's leave-one-out error and its log density, if the leverages give them."""
        engine, sample = self.engine, self.engine.sample
        if not engine.shortcut:
            return None
        noise, leverage = self.sigma**2 / sample.w, engine.leverage
        others = np.maximum(engine.variance(sample.x, noise) - leverage**2 * noise, 0.0)
        parts = (
            sample.y - engine.fitted,
            leverage,
            noise,
            others / np.maximum(1 - leverage, 1e-9) ** 2,
        )
        return leave_one_out(*map(sample.unsorted, parts))

    def profile(self, term: str | None) -> dict[str, Floats]:
        """The criteria and the degrees of freedom against the smoothing parameter."""
        self.needs(term)
        return self.engine.profile()

    def retuned(self, value: float, term: str | None) -> Baseline:
        """The same fit with another value of that parameter."""
        return replace(self, engine=self.engine.retuned(value))

    def trouble(self) -> str:
        """A search limit that was reached, if any."""
        note = self.engine.note
        return (
            f"At a limit: {note}. See profile(), or set the window." if "smallest" in note else ""
        )

    def test(self, term: str | None, *, linear: bool) -> tuple[float, float, str]:
        """A statistic, its p-value and the name of the test."""
        self.needs(term)
        sample = self.engine.sample
        return *permutation_test(sample.x, sample.y, sample.w, int(linear)), "permutation"

    def reference(self) -> Penalised:
        """The default spline on the same rows."""
        return self._spline

    @cached_property
    def _spline(self) -> Penalised:
        (term,) = self.data.spec.smooths
        spec = replace(self.data.spec, smooths=(replace(term, method="spline", options={}),))
        model, xs = build_model(spec, self.data)
        noise = Noise(Observations(self.frame, self.data.y, self.data.weights))
        return Penalised(*fit_model(model, noise, xs))

    def transform(self) -> dict[str, Floats]:
        """The raw and shrunk coefficients."""
        return self.engine.transform()

    def operator(self) -> Baseline:
        """The fit as a linear map of y."""
        return self

    def penalised(self, member: str) -> NoReturn:
        """Refuse: a baseline is no model."""
        raise InputError(
            f"{member} needs a penalised basis model, and a {self.method} fit has no basis or "
            "prior. Use a method such as 'spline'."
        )

    def weights(self, query: Query) -> Floats:
        """The weight of each row's y in the estimate at each point, of shape (points, n)."""
        units = self.engine.units
        return self.engine.sample.unsorted(
            _dense(self._functional(query))[:, units.unit] * units.share
        )

    def leverage(self) -> Floats:
        """The diagonal of S."""
        return self.engine.sample.unsorted(self.engine.leverage)

    def squared_weights(self, query: Query) -> Floats:
        """The sum of the squared weights at each point."""
        return self._variance(query, np.ones(self.frame.n))

    def singular(self, most: int) -> None:
        """S has no narrow factors."""

    def _x(self, frame: Frame) -> Floats:
        return np.array(frame.values[self.column])

    def _stencil(self, query: Query) -> list[tuple[Floats, Floats]]:
        """Write a query as a weighted sum of the curve's values: central differences."""
        order, parts = query.derivative.order, []
        for sign, frame in ((1, query.frame), (-1, query.minus)):
            if frame is not None:
                x = self._x(frame)
                step = self.engine.step(x, order) if order else np.ones(len(x))
                for j in range(order + 1):
                    factor = sign * (-1) ** j * comb(order, j) / step**order
                    parts.append((factor, x + (order / 2 - j) * step))
        return parts

    def _functional(self, query: Query) -> Any:
        parts = [sparse.diags_array(f) @ self.engine.functional(x) for f, x in self._stencil(query)]
        return sum(parts[1:], parts[0])

    def _variance(self, query: Query, row_variance: Floats) -> Floats:
        if query.minus is None and not query.derivative.order:
            return self.engine.variance(self._x(query.frame), row_variance)
        own = self.engine.units.variance(row_variance)
        pieces = chunks(query.frame.n, max(2**21 // len(own), 50))
        parts = (self._functional(query.part(part)) for part in pieces)
        return np.concatenate([(rows * rows) @ own for rows in parts])


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
