"""B-splines penalised by the integral of a squared derivative (O'Sullivan 1986)."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.linalg import lapack

from bayesmooth.bases import knots as placing
from bayesmooth.bases.basis import Basis, Covariate, Functions
from bayesmooth.bases.forms import Form, Forms
from bayesmooth.bases.piecewise import Piecewise, clamped
from bayesmooth.bases.shape import Shaped
from bayesmooth.bases.wiener import WienerDrift
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class Spline(Shaped):
    """Cubic B-splines with penalty ∫ f⁽ᵒʳᵈᵉʳ⁾(x)² dx.

    Beyond the ends the curve is the polynomial that the penalty leaves free: a line, for order 2.
    ``smoothness``, ``roughness`` (a centre, a width and a power), ``cycles`` and ``step`` make a
    ``Form``.
    """

    k: int | None = None
    knots: placing.Knots = "quantile"
    order: int = 2
    adaptive: bool = False
    smoothness: float = 0.0
    roughness: tuple[float, float, float] | None = None
    cycles: float | None = None
    step: bool = False

    description: ClassVar[str] = "a penalised cubic spline"

    def build(self, x: Covariate, k: int) -> Basis:
        """Build the basis, with k functions unless the options fix their number."""
        order = checks.whole("order", self.order, 1, 3)
        breaks = placing.place(self.knots, x, self._size(self.k, k) - 2)
        exact = placing.named(self.knots, "all")
        degree = 2 * order - 1 if exact else 3
        basis = integral_spline(breaks, order, degree, natural=exact and order == 2)
        size = basis.null.shape[1] + basis.wiggle.shape[1]
        placing.check_size(self.k, self.knots, size)
        shown = None
        if size < basis.size:
            shown = cardinal(basis.functions, np.hstack([basis.null, basis.wiggle]), breaks)
        if (form := self.form).smoothness and (order != 2 or exact or self.adaptive):
            raise InputError("smoothness cannot go with another order, knots='all' or adaptive.")
        return Forms(replace(basis, settings={"k": size}, shown=shown), breaks).basis(form)

    @property
    def form(self) -> Form:
        """The prior of the penalised derivative."""
        length = checks.number("smoothness", self.smoothness, zero=True)
        if 0 < length < 1e-3:
            raise InputError("smoothness is a share of the range of x: give 0, or at least 0.001.")
        cycles = -1.0 if self.cycles is None else checks.number("cycles", self.cycles, zero=True)
        if cycles >= 0 and not length:
            raise InputError("cycles needs a smoothness, such as 0.3.")
        if (step := float(checks.flag("step", self.step))) and cycles >= 0:
            raise InputError("step cannot go with cycles: leave one of them out.")
        if step and not length:
            raise InputError("step needs a smoothness, such as 0.3.")
        if self.roughness is None:
            return Form(length, cycles=cycles, step=step)
        if np.shape(self.roughness) != (3,):
            raise InputError("roughness is a centre, a width and a power, such as (0, 0.01, 2).")
        centre, width, power = (checks.number("roughness", v, zero=True) for v in self.roughness)
        if centre > 1 or not 1e-9 <= width <= 1e3 or power > 6:
            raise InputError(
                "roughness needs a centre up to 1, a positive width, and a power up to 6."
            )
        return Form(length, centre, width, power, cycles, step)

    @property
    def widest_gap(self) -> float:
        """The gap that the basis can bridge to a stray x, in ranges of the other x."""
        return placing.widest_gap(self.knots)

    def largest(self, x: Covariate) -> int | None:
        """The most functions that these x can use, or None if the options fix their number."""
        free = placing.named(self.knots, "quantile", "graded", "uniform", "curvature")
        return super().largest(x) if free else None


def integral_spline(breaks: Floats, order: int, degree: int = 3, *, natural: bool = False) -> Basis:
    """Build splines on these breakpoints; ``natural`` ones have no curvature at the ends.

    The penalised derivative is itself a spline. Its coefficients are whitened, then integrated
    ``order`` times. These are running sums, so close knots cost no accuracy, as differences would.
    """
    gram = Piecewise.bsplines(clamped(breaks, degree - order), degree - order, 0).gram()
    free = slice(1, -1) if natural else slice(None)
    inner = gram[free, free]
    wiggle: Floats = np.zeros((len(gram), len(inner)))
    if len(inner):
        wiggle[free] = lapack.dtrtri(lapack.dpotrf(inner)[0])[0]
    both = np.concatenate([np.zeros((len(gram), order)), wiggle], axis=1)
    for j, step in enumerate(range(degree - order, degree), 1):
        both = integrate(both, breaks, step)
        both[:, :order] /= breaks[-1] - breaks[0]
        both[:, order - j] = 1.0
    null, wiggle = both[:, :order].copy(), both[:, order:].copy()
    functions = Piecewise.bsplines(clamped(breaks, degree), degree, order)
    return Basis(functions, null, wiggle, drift=WienerDrift(breaks[0], breaks[-1], order))


def cardinal(functions: Functions, space: Floats, knots: Floats) -> Floats:
    """Find the members of a space that are 1 at one knot and 0 at the others."""
    space = np.linalg.qr(space)[0]
    return np.asarray(np.linalg.solve((functions.rows(knots) @ space).T, space.T).T)


def integrate(coefficients: Floats, breaks: Floats, degree: int) -> Floats:
    """Give the coefficients of the integrals, from the left end, of splines of this degree."""
    knots = clamped(breaks, degree)
    areas = (knots[degree + 1 :] - knots[: -degree - 1]) / (degree + 1)
    out = np.zeros((len(coefficients) + 1, coefficients.shape[1]))
    np.cumsum(coefficients * areas[:, None], axis=0, out=out[1:])
    return out
