"""What a basis is, and the options that every penalised basis takes."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol

from bayesmooth.bases.balance import Balance
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Axis
from bayesmooth.numerics.arrays import STRAY, Bools, Floats, distinct_of
from bayesmooth.numerics.rows import Rows
from bayesmooth.numerics.threads import in_order


class Functions(Protocol):
    """A set of functions that can be evaluated at any x."""

    def rows(self, x: Floats, derivative: int = 0) -> Rows:
        """Evaluate every function, or its derivative, at each x."""


class Drift(Protocol):
    """What the prior adds beyond the ends, where no data reach."""

    def beyond(self, x: Floats) -> Bools:
        """Mark the x at which it adds anything."""

    def root(self, x: Floats, derivative: int) -> Floats:
        """Return F, where FF' is the added covariance at σ²/λ = 1."""


@dataclass(frozen=True)
class Basis:
    """Functions with a prior in mixed-model form: θ = null·β + wiggle·u, with penalty u'u.

    Holding the inverse of the penalty's root, and never the penalty, keeps the null space exact
    and the algebra stable when knots nearly coincide.
    """

    functions: Functions
    null: Floats  # (size, p₀); the first column gives the constant 1
    wiggle: Floats  # (size, r)
    settings: dict[str, Any] = field(default_factory=dict)  # options that rebuild this basis
    drift: Drift | None = None
    period: float | None = None
    shown: Floats | None = None  # (size, k): the textbook functions, if not these themselves
    balance: Balance | None = None  # of a surface's penalty
    has_constant: bool = True  # a pure interaction has none, and may have no null space at all

    @property
    def size(self) -> int:
        """The number of functions."""
        return int(self.null.shape[0])


@dataclass(frozen=True)
class Covariate:
    """The x values that a basis is built on."""

    name: str
    values: Floats
    axis: Axis

    @cached_property
    def distinct(self) -> Floats:
        """The distinct values, in order."""
        return distinct_of(in_order(self.values), ordered=True)


@dataclass(frozen=True, kw_only=True)
class BasisOptions:
    """Options that choose λ. Each basis extends them with its own and says how it is built."""

    select: Literal["reml", "gcv", "cv"] | None = None
    lam: float | None = None
    df: float | None = None

    description: ClassVar[str] = "a penalised basis"  # for the methods paragraph of a report
    size_option: ClassVar[str] = "k"
    smallest: ClassVar[int] = 4  # the least basis size
    usual: ClassVar[int] = 40  # where the automatic size starts, for up to 1,000 rows

    def __post_init__(self) -> None:
        checks.at_most_one(self, "select", "lam", "df")
        if self.select is not None:
            checks.choice("select", self.select, ("reml", "gcv", "cv"))
        if self.lam is not None:
            checks.number("lam", self.lam, zero=True, infinite=True)
        if self.df is not None:
            checks.number("df", self.df)

    def build(self, x: Covariate, k: int) -> Basis:
        """Build the basis, with k functions unless the options fix their number."""
        raise TypeError(f"{type(self).__name__} defines no basis")

    def largest(self, x: Covariate) -> int | None:
        """The most functions that these x can use, or None if the options fix their number."""
        return len(x.distinct) + 2 if getattr(self, self.size_option) is None else None

    @property
    def widest_gap(self) -> float:
        """The gap that the basis can bridge to a stray x, in ranges of the other x."""
        return STRAY

    @property
    def is_adaptive(self) -> bool:
        """Whether λ is to vary along x."""
        return checks.flag("adaptive", getattr(self, "adaptive", False)) and self.lam != 0

    @property
    def shapes(self) -> tuple[str, ...]:
        """The shapes that the curve must have."""
        return ()

    def changed(self, **options: Any) -> BasisOptions:
        """The same options, but for these."""
        return replace(self, **options)

    def given(self) -> dict[str, Any]:
        """The options that shape the basis and differ from their defaults."""
        shared = {option.name for option in fields(BasisOptions)}
        values = {o.name: (getattr(self, o.name), o.default) for o in fields(self)}
        return {
            name: value
            for name, (value, default) in values.items()
            if name not in shared and (type(value) is not type(default) or value != default)
        }

    def _size(self, given: int | None, automatic: int) -> int:
        if given is None:
            return automatic
        return checks.whole("k", given, self.smallest, checks.MAX_K)
