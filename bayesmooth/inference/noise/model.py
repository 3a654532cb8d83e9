"""What is modelled about the noise."""

from __future__ import annotations

from dataclasses import dataclass

from bayesmooth.inference.noise.curve import NoiseCurve
from bayesmooth.inference.noise.heavy import Tails
from bayesmooth.inference.observations import Observations
from bayesmooth.numerics.arrays import Floats


@dataclass(frozen=True)
class Noise:
    """The rows as given, and what is modelled about their noise beyond their weights."""

    observations: Observations
    tails: Tails | None = None
    curve: NoiseCurve | None = None
    rho_interval: Floats | None = None  # 95%
    weights: Floats | None = None  # those that give the fit as a weighted least-squares one
    converged: bool = True
    choice: str = ""  # how ``method="auto"`` came to this model

    @property
    def reweights(self) -> bool:
        """Whether the weights depend on y."""
        return self.tails is not None or self.curve is not None

    @property
    def is_plain(self) -> bool:
        """Whether the noise is independent and Gaussian, with the weights as given."""
        return not self.reweights and self.observations.series is None

    @property
    def precision(self) -> Floats:
        """Each row's weight, over its relative variance where that varies."""
        given = self.observations.precision
        return given if self.curve is None else given / self.curve.at_rows
