"""Successes out of a number of trials."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import betainc, gammaln

from bayesmooth.likelihoods.family import Family, Given, whole
from bayesmooth.numerics.arrays import Bools, Floats


@dataclass(frozen=True)
class Binomial(Family):
    """The mean is the probability of a success. The methods are documented in ``Family``."""

    name: ClassVar[str] = "binomial"
    description: ClassVar[str] = "binomial"
    holds: ClassVar[str] = "whole numbers from 0 to the number of trials"
    links: ClassVar[tuple[str, ...]] = ("logit", "probit", "cloglog")
    support: ClassVar[tuple[float, float]] = (0.0, 1.0)
    discrete: ClassVar[bool] = True
    canonical: ClassVar[str] = "logit"

    @staticmethod
    def allows(given: Given) -> Bools:
        return np.asarray(whole(given.y) & (given.y <= given.trials))

    def log_density(self, given: Given, mu: Floats) -> Floats:
        y, failures = given.y, given.trials - given.y
        ways = gammaln(given.trials + 1) - gammaln(y + 1) - gammaln(failures + 1)
        return np.asarray(given.weights * (ways + y * np.log(mu) + failures * np.log1p(-mu)))

    def cdf(self, given: Given, mu: Floats) -> Floats:
        y = np.clip(given.y, 0, given.trials - 1)
        inside = betainc(given.trials - y, y + 1, 1 - mu) * (given.y >= 0)
        return np.where(given.y >= given.trials, 1.0, inside)

    def draws(self, given: Given, mu: Floats, rng: np.random.Generator) -> Floats:
        return 1.0 * rng.binomial(np.rint(given.trials).astype(int), mu)

    def variance(self, mu: Floats) -> tuple[Floats, Any]:
        return (variance := mu * (1 - mu)), (1 - 2 * mu) / variance

    def distribution(self, given: Given, mu: Any, values: list[Any]) -> tuple[str, dict[str, Any]]:
        return "Binomial", {"n": np.rint(given.trials).astype(int), "p": mu}
