"""What the bases of surfaces share: several x, and a penalty that is balanced among them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from bayesmooth.bases.balance import TEXTBOOK
from bayesmooth.bases.basis import Basis, BasisOptions, Covariate, Functions
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows


@dataclass(frozen=True)
class Covariates(Covariate):
    """The coordinates of the readings. Its own fields are those of the first."""

    margins: tuple[Covariate, ...]

    @classmethod
    def of(cls, margins: Sequence[Covariate]) -> Covariates:
        """Join some covariates."""
        return cls(margins[0].name, margins[0].values, margins[0].axis, tuple(margins))


@dataclass(frozen=True, kw_only=True)
class SurfaceOptions(BasisOptions):
    """``floor``, ``decay`` and ``mixing`` are as in ``Balance``; if None, they are estimated."""

    stated: tuple[float, ...] | None = None  # each margin's λ, if they were given
    floor: float | None = None
    decay: float | None = None
    mixing: float | None = None

    growth: ClassVar[float] = 1.5  # of a size that has proved too small

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in TEXTBOOK:
            if getattr(self, name) is not None:
                checks.number(name, getattr(self, name))
        if not 0.1 <= (self.decay or 1.0) <= 10:
            raise InputError("decay is a power of the penalty: give one from 0.1 to 10.")

    def textbook(self) -> SurfaceOptions:
        """The same options, with nothing left to estimate but each margin's λ."""
        values: Any = {name: getattr(self, name) or usual for name, usual in TEXTBOOK.items()}
        return replace(self, **values)

    def sized(self, x: Covariates, sizes: Sequence[int]) -> Basis:
        """Build the basis with these sizes, except where the options fix them."""
        raise TypeError(f"{type(self).__name__} defines no basis")

    def first_sizes(self, x: Covariates, rows: float, surfaces: int) -> list[int]:
        """The sizes to start from, for so many rows in each of so many surfaces."""
        raise TypeError(f"{type(self).__name__} defines no basis")

    def most(self, x: Covariates) -> list[int]:
        """The sizes that these x can use; 0 where the options fix one."""
        raise TypeError(f"{type(self).__name__} defines no basis")

    def periods(self, x: Covariates) -> list[float]:
        """The period of each coordinate, or 0."""
        return [0.0] * len(x.margins)

    def given(self) -> dict[str, Any]:
        """Nothing: the basis's settings hold every option that rebuilds it."""
        return {}


@dataclass(frozen=True)
class Product:
    """Every product of one function from each of several sets."""

    parts: tuple[Functions, ...]

    def rows(self, x: Floats, derivative: int = 0, along: int = 0) -> Rows:
        """Evaluate them, or their derivatives along one coordinate, at each column of x."""
        return self.partial(x, [derivative * (j == along) for j in range(len(self.parts))])

    def partial(self, x: Floats, orders: Sequence[int]) -> Rows:
        """Evaluate the derivatives of any order along each coordinate."""
        each = zip(self.parts, x, orders, strict=True)
        found, *rest = (part.rows(own, order) for part, own, order in each)
        for rows in rest:
            shape = found.width * rows.width, len(rows)
            index = (found.index * np.int32(rows.size))[:, None] + rows.index
            value = found.value[:, None] * rows.value
            found = Rows(index.reshape(shape), value.reshape(shape), found.size * rows.size)
        return found
