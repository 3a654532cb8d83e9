"""Tensor products, with a penalty along each margin (Wood 2006)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from math import prod
from typing import Any, ClassVar

import numpy as np

from bayesmooth.bases.balance import TEXTBOOK, Balance
from bayesmooth.bases.basis import Basis, BasisOptions, Covariate
from bayesmooth.bases.knots import quantiles
from bayesmooth.bases.periodic import Periodic
from bayesmooth.bases.surface import Covariates, Product, SurfaceOptions
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats

PLACES = 400  # at least, over which a margin's functions are averaged
BEYOND = 1 / 6  # so many more are added past each end, as a share of those
# The roughness of a product of straight lines, which the textbook leaves free. It is slight, so the
# floor and the mixing decide how far such a product is shrunk.
PRODUCT = 1e-3
USUAL = 100  # functions in all, where the automatic sizes start for up to 1,000 rows


@dataclass(frozen=True, kw_only=True)
class Tensor(SurfaceOptions):
    """Each margin's own penalty, averaged over the quantiles of the other margins."""

    margins: tuple[BasisOptions, ...]
    bases: tuple[str, ...]  # their names
    interaction: bool = False  # whether to leave out every function of fewer margins

    description: ClassVar[str] = "a penalised tensor product"

    def sized(self, x: Covariates, sizes: Sequence[int]) -> Basis:
        """Build the basis with these sizes, except where the options fix them."""
        each = zip(self.margins, x.margins, sizes, strict=True)
        bases = [options.build(own, k) for options, own, k in each]
        if (size := prod(basis.size for basis in bases)) > checks.MAX_K:
            raise InputError(
                f"The surface has {' × '.join(str(basis.size) for basis in bases)} = {size:,} "
                f"functions, and the limit is {checks.MAX_K:,}. k is for each margin: lower it."
            )
        # An interaction must average zero over the readings themselves.
        eigenbasis = partial(_eigenbasis, beyond=0.0 if self.interaction else BEYOND)
        functions, roughness = zip(*map(eigenbasis, bases, x.margins, strict=True), strict=True)
        first = int(self.interaction)
        index = first + np.indices([len(own) - first for own in roughness]).reshape(len(bases), -1)
        table = np.array([own[i] for own, i in zip(roughness, index, strict=True)])
        if not self.interaction and self.floor != TEXTBOOK["floor"]:
            products = ~table.any(axis=0) & (np.count_nonzero(index, axis=0) > 1)
            table[(index > 0) & products] = PRODUCT
        whole, rough = reduce(np.kron, [own[:, first:] for own in functions]), table.any(axis=0)
        return Basis(
            Product(tuple(basis.functions for basis in bases)),
            whole[:, ~rough],
            whole[:, rough],
            self._settings(bases),
            balance=Balance(table[:, rough], index[:, rough]),
            has_constant=not self.interaction,
        )

    def first_sizes(self, x: Covariates, rows: float, surfaces: int) -> list[int]:
        """The sizes to start from, for so many rows in each of so many surfaces."""
        total = min(USUAL * max(1.0, rows / 1000) ** 0.2, 600 / surfaces)
        k = max(round(total ** (1 / len(self.margins))), 5)
        pairs = zip(self.margins, self.most(x), strict=True)
        return [max(min(k, most or k), options.smallest) for options, most in pairs]

    def most(self, x: Covariates) -> list[int]:
        """The sizes that these x can use; 0 where the options fix one."""
        return [o.largest(own) or 0 for o, own in zip(self.margins, x.margins, strict=True)]

    def periods(self, x: Covariates) -> list[float]:
        """The period of each coordinate, or 0."""
        pairs = zip(self.margins, x.margins, strict=True)
        return [o.cycle(own) if isinstance(o, Periodic) else 0.0 for o, own in pairs]

    def _settings(self, bases: Sequence[Basis]) -> dict[str, Any]:
        each = [o.given() | basis.settings for o, basis in zip(self.margins, bases, strict=True)]
        names = dict.fromkeys(name for own in each for name in own)
        found = {name: tuple(own.get(name) for own in each) for name in names}
        return found | ({"basis": self.bases} if set(self.bases) != {"spline"} else {})


def _eigenbasis(basis: Basis, x: Covariate, beyond: float) -> tuple[Floats, Floats]:
    """Give functions that are orthonormal over x and penalised apart, and the roughness of each.

    The constant comes first, and then the rest from the smoothest. A penalty that stopped at the
    last reading would leave a surface's edges and corners far looser than its middle. So each
    function is continued ``beyond`` both ends, by turning it about its value there.
    """
    count = max(PLACES, 4 * basis.size)
    places = quantiles(x.distinct, count)
    if basis.period is not None:
        places = x.distinct[0] + basis.period * np.arange(count) / count
    rows = basis.functions.rows(places).dense()
    more = round(beyond * len(rows)) * (basis.period is None)
    rows = np.pad(rows, ((more, more), (0, 0)), mode="reflect", reflect_type="odd")
    rows /= len(rows) ** 0.5
    q, upper = np.linalg.qr(rows @ basis.null)
    null = basis.null @ np.linalg.inv(upper * np.sign(upper.diagonal())[:, None])
    wiggle = basis.wiggle - null @ ((q * np.sign(upper.diagonal())).T @ (rows @ basis.wiggle))
    _, values, right = np.linalg.svd(rows @ wiggle, full_matrices=False)
    values = values[values > 1e-11 * values.max(initial=0.0)]
    wiggle = wiggle @ right[: len(values)].T / values
    wiggle *= np.where(np.arange(1, basis.size + 1) ** 1.5 @ wiggle < 0, -1.0, 1.0)
    roughness = np.append(np.zeros(null.shape[1]), (values.max(initial=0.0) / values) ** 2)
    return np.hstack([null, wiggle]), roughness
