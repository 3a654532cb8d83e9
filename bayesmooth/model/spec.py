"""A model as the user stated it, before it meets any data."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from bayesmooth.inputs import checks
from bayesmooth.inputs.noise import NoiseOptions
from bayesmooth.model.expressions import Expression

CODINGS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")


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
    """``s(x, ...)`` without ``group``."""

    name: str
    x: Expression
    method: str = "spline"
    options: dict[str, Any] = field(default_factory=dict)
    by: Variable | None = None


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


@dataclass(frozen=True)
class Spec:
    """A response and its terms. The empty parametric term is the intercept."""

    text: str
    response: Expression
    parametric: tuple[tuple[Variable, ...], ...]
    smooths: tuple[SmoothSpec, ...]
    random: tuple[RandomSpec, ...] = ()
    noise: NoiseOptions = field(default_factory=NoiseOptions)

    @cached_property
    def xs(self) -> list[Expression]:
        """What the curves and random slopes run along."""
        return [*(s.x for s in self.smooths), *(r.x for r in self.random if r.x is not None)]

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
