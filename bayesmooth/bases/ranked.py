"""Functions of the rank of x, for curves that must not be ruled by a few far readings."""

from dataclasses import dataclass, replace

import numpy as np

from bayesmooth.bases.basis import Basis, BasisOptions, Covariate, Functions
from bayesmooth.bases.knots import quantiles
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.rows import Rows

PLACES = 9  # octiles, which leave evenly scattered x nearly as they are


@dataclass(frozen=True)
class Ranked:
    """Other functions, of a rank that runs from 0 to 1 in equal steps over some places."""

    functions: Functions
    places: Floats

    def rows(self, x: Floats, derivative: int = 0) -> Rows:
        """Evaluate every function at each x. A derivative is in the rank."""
        return self.functions.rows(_ranks(x, self.places), derivative)


def on_ranks(options: BasisOptions, x: Covariate, k: int) -> Basis:
    """Build a basis on the rank of x. It stays level beyond the data."""
    places = quantiles(x.distinct, min(PLACES, len(x.distinct)))
    basis = options.build(replace(x, values=_ranks(x.distinct, places)), k)
    return replace(basis, functions=Ranked(basis.functions, places), drift=None)


def _ranks(x: Floats, places: Floats) -> Floats:
    return np.interp(x, places, np.linspace(0, 1, len(places)))
