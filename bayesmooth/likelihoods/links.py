"""The links between a family's mean μ and the linear predictor η."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from bayesmooth.numerics.arrays import Floats

type Map = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Link:
    """A rising function of the mean, with its inverse and that inverse's derivatives."""

    forward: Map
    inverse: Map
    slope: Callable[[Floats, Floats], Floats]  # dμ/dη, from η and μ
    bend: Callable[[Floats, Floats], Floats | float]  # d²μ/dη² over dμ/dη
    limits: tuple[float, float]  # of η, past which μ is lost to rounding or overflows

    def within(self, eta: Floats) -> Floats:
        """Hold η within its limits."""
        return np.asarray(np.minimum(np.maximum(eta, self.limits[0]), self.limits[1]))


LINKS = {
    "identity": Link(
        np.positive, np.positive, lambda eta, _: np.ones_like(eta), lambda *_: 0.0, (-1e300, 1e300)
    ),
    "log": Link(np.log, np.exp, lambda _, mu: mu, lambda *_: 1.0, (-150, 150)),
    "logit": Link(logit, expit, lambda _, mu: mu * (1 - mu), lambda _, mu: 1 - 2 * mu, (-30, 30)),
    "probit": Link(
        ndtri,
        ndtr,
        lambda eta, _: np.exp(-(eta**2) / 2) / np.sqrt(2 * np.pi),
        lambda eta, _: -eta,
        (-7.3, 7.3),
    ),
    "cloglog": Link(
        lambda mu: np.log(-np.log1p(-mu)),
        lambda eta: -np.expm1(-np.exp(eta)),
        lambda eta, _: np.exp(eta - np.exp(eta)),
        lambda eta, _: 1 - np.exp(eta),
        (-30, 3.4),
    ),
}
