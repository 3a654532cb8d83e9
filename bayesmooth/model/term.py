"""One term of a model: functions of x, copied into each cell of some factors."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import comb, prod

import numpy as np

from bayesmooth.bases.basis import Basis, BasisOptions, Functions
from bayesmooth.bases.forms import Form, Forms
from bayesmooth.bases.piecewise import Piecewise
from bayesmooth.bases.spline import Spline, integral_spline
from bayesmooth.model.expressions import Expression
from bayesmooth.model.frame import Factor, Frame
from bayesmooth.numerics.arrays import Bools, Floats, Ints
from bayesmooth.numerics.rows import Rows


@dataclass(frozen=True)
class Derivative:
    """Which derivative is wanted, and with respect to which column."""

    order: int = 0
    column: str = ""


VALUE = Derivative()


@dataclass(frozen=True)
class Line:
    """The functions 1 and (x − centre) / scale. Centred, an offset in x costs no accuracy."""

    centre: float
    scale: float

    @classmethod
    def through(cls, x: Floats) -> Line:
        """Centre and scale on these values."""
        low, high = float(x.min()), float(x.max())
        return cls((low + high) / 2, (high - low) / 2 or 1.0)

    def rows(self, x: Floats, derivative: int = 0) -> Rows:
        """Evaluate both functions, or their derivatives, at each x."""
        value = np.zeros((2, len(x)))
        if derivative == 0:
            value[0], value[1] = 1.0, (x - self.centre) / self.scale
        elif derivative == 1:
            value[1] = 1.0 / self.scale
        return Rows.from_dense(value)


@dataclass(frozen=True, kw_only=True)
class Term:
    """Row i is multiplier(i) · functions(x(i)), placed in the columns of its cell."""

    name: str
    factors: tuple[Factor, ...] = ()
    x: Expression | None = None  # None: the constant alone
    multiplier: Expression | None = None
    reach: Floats  # (cells, 2) the least and greatest x in each cell; NaN if it is empty

    @property
    def functions(self) -> Functions | None:
        """What is evaluated at x."""
        return None

    @property
    def cell_size(self) -> int:
        """The number of columns for each cell."""
        return 1

    @property
    def size(self) -> int:
        """The number of columns."""
        return self.cell_size * len(self.reach)

    @property
    def margins(self) -> tuple[Expression, ...]:
        """What the functions are evaluated at."""
        return () if self.x is None else (self.x,)

    @cached_property
    def columns(self) -> list[str]:
        """The data columns that the term reads."""
        parts = [*self.margins, self.multiplier, *(factor.expression for factor in self.factors)]
        return list(dict.fromkeys(c for part in parts if part is not None for c in part.columns))

    def rows(self, frame: Frame, derivative: Derivative = VALUE) -> Rows:
        """Give the design, or its derivative, at these rows."""
        local = self.local_rows(frame, derivative)
        if not self.factors:
            return local
        shift = cells(self.factors, frame) * np.int32(self.cell_size)
        return Rows(local.index + shift, local.value, self.size)

    def local_rows(self, frame: Frame, derivative: Derivative = VALUE) -> Rows:
        """Give the design within one cell."""
        work = partial(self._local_rows, frame, derivative)
        if derivative.order:
            return work()
        return frame.design((self.name, self.margins, self.multiplier), self.functions, work)

    def _local_rows(self, frame: Frame, derivative: Derivative) -> Rows:
        if self.x is None or self.functions is None:
            return Rows.from_dense(np.full((1, frame.n), float(derivative.order == 0)))
        x, weights = frame.numbers(self.x), self.chain_rule(frame, derivative, self.x)
        return Rows.combined((self.functions.rows(x, order), w) for order, w in weights.items())

    def chain_rule(
        self, frame: Frame, derivative: Derivative, x: Expression
    ) -> dict[int, Floats | None]:
        """Write the derivative as Σⱼ weightⱼ · functions⁽ʲ⁾(x); a weight of None is 1."""
        order, column = derivative.order, derivative.column
        if order == 0:
            return {0: None if self.multiplier is None else frame.numbers(self.multiplier)}
        if self.multiplier is None and x.column == column:
            return {order: None}
        inner = _derivatives(x, frame, derivative)
        outer = _derivatives(self.multiplier or Expression("1"), frame, derivative)
        # Faà di Bruno's formula through Bell polynomials, then Leibniz's rule.
        bell = {(0, 0): np.ones(frame.n)}
        for n in range(1, order + 1):
            for j in range(1, n + 1):
                parts = (i for i in range(1, n + 1) if (n - i, j - 1) in bell)
                summands = [comb(n - 1, i - 1) * inner[i] * bell[n - i, j - 1] for i in parts]
                bell[n, j] = np.sum(summands, axis=0)
        weights = np.zeros((order + 1, frame.n))
        for (n, j), polynomial in bell.items():
            weights[j] += comb(order, n) * outer[order - n] * polynomial
        return dict(enumerate(weights))

    def extrapolated(self, frame: Frame) -> Bools:
        """Mark the rows that lie beyond the data of their cell."""
        low, high = self.reach[cells(self.factors, frame)].T
        x = 0.0 if self.x is None else frame.numbers(self.x)
        slack = 1e-9 * (high - low)  # dates come back rounded
        return np.asarray(~((x >= low - slack) & (x <= high + slack)))


@dataclass(frozen=True, kw_only=True)
class Parametric(Term):
    """Unpenalised columns: a number or a constant, in contrasts between the cells."""

    line: Line | None = None
    contrasts: Floats  # (cells, coefficients)
    labels: tuple[str, ...]

    @property
    def functions(self) -> Functions | None:
        """What is evaluated at x."""
        return self.line

    @property
    def cell_size(self) -> int:
        """The number of columns for each cell."""
        return 1 if self.line is None else 2

    @property
    def fixed(self) -> Floats:
        """Map the reported coefficients to this term's columns."""
        if self.line is None:
            return self.contrasts
        return np.kron(self.contrasts, [[self.line.centre], [self.line.scale]])


@dataclass(frozen=True)
class Roughness:
    """How log λ departs from its mean, wiggle by wiggle, in an adaptive curve."""

    log: Floats  # (r,)
    walk: Floats  # (r, m − 1): of the prior covariance of the departure
    cost: float  # what integrating over the profile adds to −2 log marginal likelihood


@dataclass(frozen=True, kw_only=True)
class Smooth(Term):
    """One penalised curve, or one for each level of a factor."""

    method: str
    options: BasisOptions
    basis: Basis
    profiles: tuple[Roughness, ...] = ()  # for each curve, if adaptive
    means: Floats | None = None  # (cells, k): of the functions over the rows, if they are fixed
    # Whether its levels' lines sum to zero, where another term has that line.
    balanced: bool = False
    # If the data chose its form: a weight and a ``Form`` in each row, the chosen one first.
    candidates: Floats | None = None
    cost: float = 0.0  # −2 log of the chosen form's prior probability
    surplus: float = 0.0  # what the forms together gain over it, in −2 log evidence

    @cached_property
    def forms(self) -> Forms:
        """A spline's functions under any form."""
        options, basis = self.options, self.basis
        assert isinstance(options, Spline)
        assert isinstance(basis.functions, Piecewise)
        breaks = basis.functions.intervals.breaks
        if options.form.smoothness or options.form.power:
            plain = integral_spline(breaks, options.order)
            basis = replace(basis, wiggle=plain.wiggle, drift=plain.drift)
        return Forms(basis, breaks)

    def with_form(self, form: Form) -> Smooth:
        """The same spline under another form."""
        options = self.options.changed(
            smoothness=form.smoothness,
            roughness=form[1:4] if form.power else None,
            cycles=form.cycles if form.cycles >= 0 else None,
            step=bool(form.step),
        )
        found = replace(self, options=options, basis=self.forms.basis(form), candidates=None)
        vars(found)["forms"] = self.forms
        return found

    @property
    def functions(self) -> Functions:
        """What is evaluated at x."""
        return self.basis.functions

    @property
    def cell_size(self) -> int:
        """The number of columns for each cell."""
        return self.basis.size

    @property
    def is_centred(self) -> bool:
        """Whether each curve is shifted to average zero over its rows."""
        return self.multiplier is None and self.basis.has_constant

    @property
    def curve_names(self) -> list[str]:
        """One name for each curve."""
        if not self.factors:
            return [self.name]
        return [f"{self.name}[{level}]" for level in self.factors[0].levels]

    def extrapolated(self, frame: Frame) -> Bools:
        """Mark the rows that lie beyond the data of their cell. A cycle has no beyond."""
        return super().extrapolated(frame) & (self.basis.period is None)


def cells(factors: tuple[Factor, ...], frame: Frame) -> Ints:
    """Number each row's combination of levels; the first factor changes fastest."""
    cell: Ints = np.zeros(frame.n, dtype=np.int32)
    for factor in reversed(factors):
        cell = cell * np.int32(len(factor.levels)) + frame.codes[factor.name].astype(np.int32)
    return cell


def reach(factors: tuple[Factor, ...], x: Floats, frame: Frame) -> Floats:
    """Find the least and greatest x in each cell."""
    if not factors:
        return np.array([[x.min(), x.max()]])
    ends = np.full((2, prod(len(factor.levels) for factor in factors)), np.inf)
    cell = cells(factors, frame)
    np.minimum.at(ends[0], cell, x)
    np.minimum.at(ends[1], cell, -x)
    return np.where(np.isinf(ends), np.nan, ends * [[1], [-1]]).T


def _derivatives(expression: Expression, frame: Frame, derivative: Derivative) -> list[Floats]:
    values = [frame.numbers(expression)]
    for _ in range(derivative.order):
        expression = expression.derivative(derivative.column)
        values.append(frame.numbers(expression))
    return values
