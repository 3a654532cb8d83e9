"""Where a curve is wanted, and the columns that it depends on."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

from bayesmooth.model.frame import Frame
from bayesmooth.model.term import VALUE, Derivative
from bayesmooth.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Needs:
    """The columns that a curve depends on."""

    columns: tuple[str, ...]
    xs: tuple[str, ...]  # those that a curve runs along; the first carries the default grid
    by: tuple[str, ...] = ()  # those that split it into several curves
    held: tuple[tuple[str, Any], ...] = ()  # values that the name of the term fixes
    period: float | None = None  # the shortest cycle along the first x
    repeats: bool = False  # whether the curve is nothing but that cycle
    paths: tuple[tuple[str, ...], ...] = ()  # the columns that name each level of groups, if wanted
    curved: bool = True  # whether any term is a smooth
    surface: tuple[str, ...] = ()  # the columns of any surface along the first x


@dataclass(frozen=True)
class Query:
    """Where a curve is wanted, and which."""

    frame: Frame
    derivative: Derivative = VALUE
    term: str | None = None
    minus: Frame | None = None  # subtract the curve at these rows
    new_groups: bool = False
    scale: str = "response"
    marginal: bool = False  # whether to average over the groups that are left out
    ratio: bool = False  # whether to divide by the curve at ``minus``, and not subtract it

    def part(self, points: slice | Ints) -> Query:
        """The query at some of its rows."""
        return replace(self, frame=self.frame[points], minus=self.minus and self.minus[points])


class Operator(Protocol):
    """What a method says of its weights."""

    def weights(self, query: Query) -> Floats:
        """The weight of each row's y in the estimate at each point, of shape (points, n)."""

    def leverage(self) -> Floats:
        """The diagonal of S."""

    def squared_weights(self, query: Query) -> Floats:
        """The sum of the squared weights at each point."""

    def singular(self, most: int) -> tuple[Floats, Floats] | None:
        """Give the singular values above zero and the first left vectors, if that needs no S."""
