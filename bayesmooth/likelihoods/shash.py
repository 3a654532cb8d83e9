"""The sinh-arcsinh family (Jones and Pewsey 2009), for reference charts.

A reading is μ + σ·δ·(sinh(asinh(z)/δ + κ) − sinh κ)/cosh κ, for a standard normal z. So μ is the
median, and σ is the standard deviation of the normal law that has the same density there. A skew κ
above 0 stretches the upper side, and the tails are heavier than the normal's where δ is below 1.
Under the log link, all that is so of the logarithms of the reading and of its median.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr, ndtri

from bayesmooth.likelihoods.family import Dispersion, Given, Shifted
from bayesmooth.numerics.arrays import Bools, Floats
from bayesmooth.numerics.quadrature import normal_rule

NODES, WEIGHTS = normal_rule(60)
# Standard deviations of a score, at which it is cut off. Under a strong skew the short tail falls
# so fast that one reading beyond it would lead the whole fit.
WILD = 10.0
SKEWS = np.linspace(-2.5, 2.5, 51)  # at which the information is tabulated; more changes no shape


@dataclass(frozen=True)
class Shash(Shifted):
    """Its curves are log σ and κ. The methods are documented in ``Family``."""

    name: ClassVar[str] = "shash"
    description: ClassVar[str] = "sinh-arcsinh distributed, with a smooth scale and skew"
    dispersions: ClassVar[tuple[Dispersion, ...]] = (Dispersion("tail", 0.0, (-1.5, 1.0)),)
    curves: ClassVar[tuple[str, ...]] = ("scale", "skew")
    links: ClassVar[tuple[str, ...]] = ("identity", "log")
    holds: ClassVar[str] = "positive numbers, under link='log'"

    @property
    def canonical(self) -> str:  # type: ignore[override]
        return self.link

    @property
    def support(self) -> tuple[float, float]:  # type: ignore[override]
        return 0.0 if self.link == "log" else -np.inf, np.inf

    def allows(self, given: Given) -> Bools:  # type: ignore[override]
        return np.asarray(given.y > self.support[0])

    def symbolic(self, given: Given, mu: Any, values: list[Any], xp: Any = np) -> Any:
        _, w, t = self._standardised(given, mu, values[0], xp)
        own = xp.log(xp.cosh(t)) - (xp.sinh(t) ** 2 + xp.log1p(w**2) + np.log(2 * np.pi)) / 2
        return own + np.log(np.cosh(_skew(given)) / self._size(given, np.maximum(given.y, 1e-300)))

    def cdf(self, given: Given, mu: Floats) -> Floats:
        return np.asarray(ndtr(np.sinh(self._standardised(given, mu, self.values[0])[2])))

    def quantile(self, given: Given, mu: Floats, share: float) -> Floats:
        return self._reading(given, mu, ndtri(share))

    def reading_variance(self, given: Given, mu: Floats) -> Floats:
        errors = self._errors(SKEWS)
        variances = (errors - errors @ WEIGHTS[:, None]) ** 2 @ WEIGHTS
        return np.asarray(np.interp(given.skew, SKEWS, variances) * self._size(given, mu) ** 2)

    def draws(self, given: Given, mu: Floats, rng: np.random.Generator) -> Floats:
        return self._reading(given, mu, rng.standard_normal(mu.shape))

    def slopes(self, given: Given, mu: Floats) -> tuple[Floats, Floats, Floats]:
        size = self._size(given, mu)
        information = np.interp(given.skew, SKEWS, self._roots[:, 0, 0] ** 2) / size**2
        return _tamed(self._scores(given, mu)[0] / size, information), information, information

    def efficient(self, given: Given, mu: Floats, which: int) -> tuple[Floats, Floats]:
        """The score and information for log σ (1), κ (2) or log δ (3), with earlier ones free."""
        rows = np.linalg.inv(self._roots)[:, which] * self._roots[:, which, which, None]
        pairs = zip(rows.T[: which + 1], self._scores(given, mu), strict=False)
        score = sum(np.interp(given.skew, SKEWS, factors) * own for factors, own in pairs)
        information = np.interp(given.skew + 0 * mu, SKEWS, self._roots[:, which, which] ** 2)
        return _tamed(np.asarray(score), information), information

    def entanglement(self, given: Given) -> float:
        """How many times the median's variance would grow, were σ and κ as free as the median."""
        inverse = np.linalg.inv(self._roots[:, :3, :3])
        ratios = (inverse[:, :, 0] ** 2).sum(axis=1) * self._roots[:, 0, 0] ** 2
        return float(np.mean(np.interp(given.skew, SKEWS, ratios)))

    def _standardised(self, given: Given, mu: Any, tail: Any, xp: Any = np) -> tuple[Any, Any, Any]:
        """Give the scaled error v, w = v + sinh κ, and asinh z."""
        skew = _skew(given)
        v = (self.linked(given.y) - self.linked(mu, xp)) / given.size * np.cosh(skew) / tail
        w = v + np.sinh(skew)
        return v, w, xp.clip(tail * (xp.arcsinh(w) - skew), -30, 30)

    def _scores(self, given: Given, mu: Floats) -> list[Floats]:
        """The slopes of the log density in μ/σ, log σ, κ and log δ."""
        tail, skew = self.values[0], _skew(given)
        v, w, t = self._standardised(given, mu, tail)
        in_t = -np.tanh(t) * np.sinh(t) ** 2
        in_w = in_t * tail / np.sqrt(1 + w**2) - w / (1 + w**2)
        in_skew = in_w * (v * np.tanh(skew) + np.cosh(skew)) - tail * in_t + np.tanh(skew)
        return [-in_w * np.cosh(skew) / tail, -in_w * v - 1, in_skew, in_t * t - in_w * v]

    def _size(self, given: Given, mu: Floats) -> Floats:
        """σ in the units of the readings, near some value."""
        return np.asarray(given.size * self.additive.slope(mu, mu))

    def _reading(self, given: Given, mu: Floats, z: Floats) -> Floats:
        return self.mean(self.linked(mu) + given.size * self._error(z, _skew(given)))

    def _error(self, z: Floats, skew: Floats) -> Floats:
        tail = self.values[0]
        return np.asarray(
            tail * (np.sinh(np.arcsinh(z) / tail + skew) - np.sinh(skew)) / np.cosh(skew)
        )

    def _errors(self, skews: Floats) -> Floats:
        return self._error(NODES, skews[:, None])

    @cached_property
    def _roots(self) -> Floats:
        """Cholesky's factor of the expected information, at each of ``SKEWS``."""
        given = Given(self._errors(SKEWS), skew=SKEWS[:, None])
        scores = np.stack(Shash._scores(replace(self, link="identity"), given, np.zeros(1)), axis=1)
        return np.linalg.cholesky(scores * WEIGHTS @ scores.transpose(0, 2, 1))


def _tamed(score: Floats, information: Floats) -> Floats:
    return np.clip(score, -WILD * information**0.5, WILD * information**0.5)


def _skew(given: Given) -> Any:
    return np.clip(given.skew, SKEWS[0], SKEWS[-1])
