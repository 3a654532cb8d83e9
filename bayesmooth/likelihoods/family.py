"""What a family of readings supplies, where they are not simply a curve plus noise."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bayesmooth.likelihoods.links import LINKS, Link
from bayesmooth.numerics.arrays import Bools, Floats


class Given(NamedTuple):
    """Some readings, with what is known of each. A number stands for every row."""

    y: Any
    weights: Any = 1.0
    trials: Any = 1.0
    side: Any = 0.0  # −1 where the reading is at most y, and 1 where it is at least y
    scale: Any = 0.0  # the log of the errors' size, and their skew, where those are curves
    skew: Any = 0.0

    def take(self, rows: slice) -> Given:
        """Some of the readings."""
        return Given(*(own[rows] if np.ndim(own) else own for own in self))

    @property
    def size(self) -> Any:
        """The size of each reading's error, where the family has a curve for it."""
        return np.exp(self.scale) / np.sqrt(self.weights)


class Dispersion(NamedTuple):
    """One of a family's own parameters. The numbers are logarithms, or logits within a range."""

    name: str
    start: float
    bounds: tuple[float, float]
    power: float = 0.0  # of the readings' variance, which it is about proportional to
    within: tuple[float, float] | None = None

    def value(self, free: Any, xp: Any = np) -> Any:
        """The parameter itself; ``xp`` is NumPy or PyTensor."""
        if self.within is None:
            return xp.exp(free)
        return self.within[0] + (self.within[1] - self.within[0]) / (1 + xp.exp(-free))


@dataclass(frozen=True)
class Family:
    """A family at its present parameters.

    A subclass gives its density, distribution function and variance. The slopes here then suit any
    exponential dispersion family, and others give their own.
    """

    link: str
    free: tuple[Any, ...] = ()  # each dispersion, on its unbounded scale
    errors: tuple[float, ...] = ()  # their standard errors there

    name: ClassVar[str]
    description: ClassVar[str]  # completes "The readings were ..."
    holds: ClassVar[str]  # what y may be, in words
    links: ClassVar[tuple[str, ...]] = ("log", "identity")  # the first is the default
    dispersions: ClassVar[tuple[Dispersion, ...]] = ()
    support: ClassVar[tuple[float, float]] = (0.0, np.inf)  # of the mean
    discrete: ClassVar[bool] = False
    canonical: ClassVar[str] = ""  # the link, if any, whose observed information is the expected
    by_moments: ClassVar[bool] = False  # whether a curve's φ is reported from Pearson's residuals
    has_law: ClassVar[bool] = True  # whether it claims to be the distribution of the readings
    curves: ClassVar[tuple[str, ...]] = ()  # any parameters beside the first that are curves too

    @classmethod
    def of(cls, link: str | None) -> Self:
        """Begin at the starting values."""
        return cls(link or cls.links[0], tuple(each.start for each in cls.dispersions))

    @staticmethod
    def allows(given: Given) -> Bools:
        """Mark the readings that the family can give."""
        raise NotImplementedError

    def log_density(self, given: Given, mu: Floats) -> Floats:
        """The log density, or log probability, of each reading."""
        raise NotImplementedError

    def cdf(self, given: Given, mu: Floats) -> Floats:
        """The probability of a reading of at most y."""
        raise NotImplementedError

    def quantile(self, given: Given, mu: Floats, share: float) -> Floats | None:
        """The inverse of ``cdf``, if it has a closed form."""
        return None

    def variance(self, mu: Floats) -> tuple[Floats, Any]:
        """The variance of one reading of weight 1, and the slope of its logarithm in μ."""
        raise NotImplementedError

    def distribution(self, given: Given, mu: Any, values: list[Any]) -> tuple[str, dict[str, Any]]:
        """PyMC's name for the family and its arguments, given the dispersions' ``values``."""
        raise NotImplementedError

    def draws(self, given: Given, mu: Floats, rng: np.random.Generator) -> Floats:
        """Draw one reading for each mean."""
        raise NotImplementedError

    def reading_variance(self, given: Given, mu: Floats) -> Floats:
        """The variance of each reading."""
        return np.asarray(self.variance(mu)[0] * given.trials / given.weights)

    def places(self, given: Given, mu: Floats) -> tuple[Floats, Floats]:
        """The probabilities below each reading, and up to it. A count or a zero has a range."""
        upper = self.cdf(given, mu)
        lower = np.where(given.y == self.support[0], 0.0, upper)
        if self.discrete:
            lower = self.cdf(given._replace(y=given.y - 1), mu)
        return np.where(given.side < 0, 0.0, lower), np.where(given.side > 0, 1.0, upper)

    def slopes(self, given: Given, mu: Floats) -> tuple[Floats, Floats, Floats]:
        """The score for μ, and the observed and the expected information."""
        variance, growth = self.variance(mu)
        information = given.weights * given.trials / variance
        score = information * (given.y / given.trials - mu)
        return score, information + score * growth, information

    @property
    def values(self) -> list[Any]:
        """The dispersions."""
        return [d.value(free) for d, free in zip(self.dispersions, self.free, strict=True)]

    @property
    def additive(self) -> Link:
        """The link under which a reading is its centre plus an error."""
        return LINKS["identity"]

    @property
    def scale(self) -> float:
        """The factor φ that multiplies the whole variance; 1, if there is none."""
        if not self.dispersions or self.dispersions[0].power <= 0:
            return 1.0
        return float(self.values[0] ** (1 / self.dispersions[0].power))

    def widened(self, ratio: float) -> Self:
        """The same family, with about so many times the variance."""
        pairs = zip(self.dispersions, self.free, strict=True)
        free = (np.clip(own + d.power * np.log(ratio), *d.bounds) for d, own in pairs)
        return replace(self, free=tuple(map(float, free)))

    def mean(self, eta: Floats) -> Floats:
        """Give μ, which an identity link may have to hold within its range."""
        link = LINKS[self.link]
        mu = link.inverse(link.within(eta))
        return np.maximum(mu, self.support[0] + 1e-10) if self.link == "identity" else mu

    def working(self, given: Given, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The score for η, and the observed and the expected information, which are positive."""
        link, mu = LINKS[self.link], self.mean(eta)
        eta = link.within(eta)
        (score, observed, expected), slope = self.slopes(given, mu), link.slope(eta, mu)
        score = score * slope
        # A reading that is all but impossible would have an endless working response.
        size = np.abs(score)
        least = size * (size if self.link == "identity" else np.minimum(size, 1e4))
        expected = np.maximum(expected * slope**2, 1e-8 * least + 1e-200)
        if self.link == self.canonical:
            return score, expected, expected
        observed = observed * slope**2 - score * link.bend(eta, mu)
        return score, np.maximum(observed, expected / 100), expected


@dataclass(frozen=True)
class Shifted(Family):
    """Readings that are the curve plus errors, whose size is a further curve.

    They are fitted by Fisher scoring, since the observed information of a row says little.
    """

    holds: ClassVar[str] = "any numbers"
    links: ClassVar[tuple[str, ...]] = ("identity",)
    canonical: ClassVar[str] = "identity"
    support: ClassVar[tuple[float, float]] = (-np.inf, np.inf)

    @staticmethod
    def allows(given: Given) -> Bools:
        return np.asarray(np.isfinite(given.y))

    @property
    def additive(self) -> Link:
        return LINKS[self.link]

    def linked(self, values: Any, xp: Any = np) -> Any:
        """Put readings or centres on the scale on which the errors are added."""
        return xp.log(xp.maximum(values, 1e-300)) if self.link == "log" else values

    def symbolic(self, given: Given, mu: Any, values: list[Any], xp: Any = np) -> Any:
        """The log density, given the dispersions' ``values``; ``xp`` is NumPy or PyTensor."""
        raise NotImplementedError

    def log_density(self, given: Given, mu: Floats) -> Floats:
        return np.asarray(self.symbolic(given, mu, self.values))


def whole(values: Floats) -> Bools:
    """Mark the whole numbers that are not negative."""
    return np.asarray((values >= 0) & (np.modf(values + 1e-9)[0] <= 2e-9))
