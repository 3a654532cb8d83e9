"""A model as the user stated it, before it meets any data."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bayesmooth.bases import BASES
from bayesmooth.bases.basis import BasisOptions
from bayesmooth.inputs import checks
from bayesmooth.inputs.noise import NoiseOptions
from bayesmooth.inputs.options import read_options
from bayesmooth.model.expressions import Expression
from bayesmooth.model.surface_options import KINDS, surface_options

CODINGS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
# Stating any of these asks for the textbook smooth.
TEXTBOOK = ("knots", "lam", "df", "select", "smoothness", "roughness", "cycles", "step")


@dataclass(frozen=True)
class Variable:
    """One factor of a parametric term."""

    name: str
    expression: Expression
    categorical: bool = False  # written inside C()
    coding: str = "Treatment"
    reference: Any = None
    levels: tuple[Any, ...] | None = None

    def __post_init__(self) -> None:
        checks.choice("coding", self.coding, CODINGS)


@dataclass(frozen=True)
class SmoothSpec:
    """``s(x, ...)`` without ``group``, or a surface."""

    name: str
    x: Expression
    method: str = "spline"
    options: dict[str, Any] = field(default_factory=dict)
    by: Variable | None = None
    named: bool = False  # whether the user named its basis
    others: tuple[Expression, ...] = ()  # a surface's further coordinates

    @property
    def is_automatic(self) -> bool:
        """Whether nothing was stated that asks for the textbook smooth."""
        return _is_automatic(self)

    @property
    def margins(self) -> tuple[Expression, ...]:
        """What it runs along."""
        return (self.x, *self.others)

    @property
    def trends(self) -> list[Expression]:
        """Those of its margins that are not cycles."""
        period = self.options.get("period")
        periods = period if isinstance(period, tuple | list) else [period] * len(self.margins)
        return [x for x, own in zip(self.margins, periods, strict=False) if own is None]

    def read_options(self) -> BasisOptions:
        """Give its options as their own class."""
        if self.others:
            return surface_options(self.method, len(self.margins), self.options)
        return read_options(BASES, self.method, self.options)


@dataclass(frozen=True)
class RandomSpec:
    """``s(x, group=a/b)`` or ``re(a/b, slope=x)``."""

    name: str
    path: tuple[str, ...]
    x: Expression | None = None
    is_curve: bool = False
    method: str = "spline"
    options: dict[str, Any] = field(default_factory=dict)
    correlated: int = 0
    named: bool = False

    @property
    def is_automatic(self) -> bool:
        """Whether these are curves, and nothing was stated that asks for textbook ones."""
        return self.is_curve and _is_automatic(self)


def _is_automatic(term: SmoothSpec | RandomSpec) -> bool:
    stated = [name for name in TEXTBOOK if term.options.get(name) is not None]
    return term.method in ("spline", *KINDS) and not term.named and not stated


@dataclass(frozen=True)
class Spec:
    """A response and its terms. The empty parametric term is the intercept."""

    text: str
    response: Expression
    parametric: tuple[tuple[Variable, ...], ...]
    smooths: tuple[SmoothSpec, ...]
    random: tuple[RandomSpec, ...] = ()
    noise: NoiseOptions = field(default_factory=NoiseOptions)
    per_row: tuple[tuple[str, Expression], ...] = ()  # any trials, exposure, offsets and censoring

    @property
    def is_automatic(self) -> bool:
        """Whether any smooth is left to the data, and with it whatever is unsaid of the noise."""
        terms: list[SmoothSpec | RandomSpec] = [*self.smooths, *self.random]
        return self.noise.automatic and any(term.is_automatic for term in terms)

    @property
    def is_bent(self) -> bool:
        """Whether any curve must be convex or concave, which it would not stay under a link."""
        return any({"convex", "concave"} & set(s.read_options().shapes) for s in self.smooths)

    @property
    def uncorrelated(self) -> str:
        """Name the option, if any, under which the rows must be independent.

        Their weights then follow y, so a wild reading would be carried into the next row.
        """
        if "censored" in dict(self.per_row):
            return "censored"
        name = self.noise.family
        return f"family={name!r}" if name in ("t", "laplace", "shash") else ""

    @cached_property
    def xs(self) -> list[Expression]:
        """What the curves and random slopes run along."""
        return [x for s in self.smooths for x in s.margins] + [r.x for r in self.random if r.x]

    @cached_property
    def variables(self) -> list[Variable]:
        """Everything that may turn out to be a number or a factor."""
        by = [smooth.by for smooth in self.smooths if smooth.by is not None]
        groups = [Variable(c, Expression.of(c), True) for r in self.random for c in r.path]
        return [*(variable for term in self.parametric for variable in term), *by, *groups]

    @cached_property
    def expressions(self) -> list[Expression]:
        """Everything on the right-hand side."""
        return [*self.xs, *(v.expression for v in self.variables)]

    @cached_property
    def predictors(self) -> list[str]:
        """The columns on the right-hand side."""
        return list(dict.fromkeys(name for e in self.expressions for name in e.columns))

    @cached_property
    def beside(self) -> list[str]:
        """The columns that give the trials, exposure, offsets and censoring."""
        return list(dict.fromkeys(name for _, e in self.per_row for name in e.columns))
