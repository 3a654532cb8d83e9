"""The posterior of the coefficients, as a weighted set of Gaussians."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Protocol

import numpy as np

from bayesmooth.inference.marginal import Gaussian
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.rows import Rows
from bayesmooth.solvers.covariance import Covariance, Draws, Root, Sampler


class Nodes(Protocol):
    """The Gaussians for θ at one or more values of the parameters, with covariances at σ = 1."""

    def __len__(self) -> int: ...

    def moments(self, rows: Rows) -> tuple[Floats, Floats]:
        """The mean and variance of Bθ, each of shape (nodes, points)."""

    def sampler(self, rows: Rows) -> Callable[[int], Sampler]:
        """For any node, prepare draws of Bθ about its mean."""


@dataclass(frozen=True)
class Node:
    """One Gaussian, or one set of draws."""

    mean: Floats
    covariance: Covariance

    def __len__(self) -> int:
        return 1

    def moments(self, rows: Rows) -> tuple[Floats, Floats]:
        """The mean and variance of Bθ, each as one row."""
        return (rows @ self.mean)[None], self.covariance.variance(rows)[None]

    def sampler(self, rows: Rows) -> Callable[[int], Sampler]:
        """Prepare draws of Bθ about its mean."""
        return lambda _: self.covariance.sampler(rows)


@dataclass(frozen=True)
class Diagonal:
    """The Gaussians of a model with one λ, which all share their principal axes."""

    transform: Floats  # (size, p)
    means: Floats  # (size, nodes)
    variances: Floats  # (nodes, p)

    def __len__(self) -> int:
        return len(self.variances)

    def moments(self, rows: Rows) -> tuple[Floats, Floats]:
        """The mean and variance of Bθ, each of shape (nodes, points)."""
        return (rows @ self.means).T, self.variances @ np.square(rows @ self.transform).T

    def sampler(self, rows: Rows) -> Callable[[int], Sampler]:
        """For any node, prepare draws of Bθ about its mean."""
        roots = [Root(self.transform * np.sqrt(own)) for own in self.variances]
        return lambda node: roots[node].sampler(rows, roots[0])


@dataclass(frozen=True)
class Factored:
    """The Gaussians of one marginal, each factored on its own."""

    fits: Sequence[Gaussian]

    def __len__(self) -> int:
        return len(self.fits)

    def moments(self, rows: Rows) -> tuple[Floats, Floats]:
        """The mean and variance of Bθ, each of shape (nodes, points)."""
        variances = [fit.seen_by(rows).variance(rows) for fit in self.fits]
        return np.array([rows @ fit.mean for fit in self.fits]), np.array(variances)

    def sampler(self, rows: Rows) -> Callable[[int], Sampler]:
        """For any node, prepare draws of Bθ about its mean."""
        first = self.fits[0].seen_by(rows)
        return lambda node: self.fits[node].seen_by(rows).sampler(rows, first)


@dataclass(frozen=True)
class Mixture:
    """Each array has one row a node. At a node, σ² is ``noise`` times dof/χ², so errors are t."""

    parts: Sequence[Nodes]
    weights: Floats
    noise: Floats
    lam: Floats  # (nodes, curves), which sets the drift beyond the data
    factors: Sequence[Floats] = ()  # (nodes, q, q): each random term's Λ
    dof: float = np.inf
    draws: int = 0  # how many, if the one node is a set of draws

    @classmethod
    def at(
        cls, part: Nodes, noise: float, lam: Floats, factors: Sequence[Floats], **rest: Any
    ) -> Mixture:
        """Make a mixture of one node."""
        one = [factor[None] for factor in factors]
        return cls([part], np.ones(1), np.array([noise]), lam[None], one, **rest)

    @classmethod
    def of_draws(
        cls, draws: Floats, noise: float, lam: Floats, factors: Sequence[Floats]
    ) -> Mixture:
        """Make a mixture whose one node is a set of draws, one in each row."""
        deviations = np.ascontiguousarray((draws - (mean := draws.mean(axis=0))).T) / np.sqrt(noise)
        return cls.at(Node(mean, Draws(deviations)), noise, lam, factors, draws=len(draws))

    @classmethod
    def joined(cls, mixtures: Sequence[Mixture], shares: Floats) -> Mixture:
        """Mix mixtures."""
        return cls(
            [part for each in mixtures for part in each.parts],
            np.concatenate([s * each.weights for s, each in zip(shares, mixtures, strict=True)]),
            np.concatenate([each.noise for each in mixtures]),
            np.concatenate([each.lam for each in mixtures]),
            [np.concatenate(own) for own in zip(*(m.factors for m in mixtures), strict=True)],
            mixtures[int(shares.argmax())].dof,
        )

    @cached_property
    def noise_variance(self) -> float:
        """The posterior mean of σ²."""
        return float(self.weights @ self.noise * inflation(self.dof))

    def moments(self, rows: Rows) -> tuple[Floats, Floats]:
        """The mean of Bθ at each node, and its variance at σ = 1."""
        means, variances = zip(*(part.moments(rows) for part in self.parts), strict=True)
        return np.concatenate(means), np.concatenate(variances)

    def sampler(self, rows: Rows) -> Callable[[int], Sampler]:
        """For any node, prepare draws of Bθ about its mean, at σ = 1."""
        parts = [part.sampler(rows) for part in self.parts]
        owners = [
            (own, i) for own, part in zip(parts, self.parts, strict=True) for i in range(len(part))
        ]
        return cache(lambda node: owners[node][0](owners[node][1]))

    def error(self, rows: Rows, coefficients: Floats) -> Floats:
        """The root mean square error of the curve that some coefficients give."""
        means, variances = self.moments(rows)
        squares = self.noise[:, None] * variances + (means - rows @ coefficients) ** 2
        return np.asarray(np.sqrt(self.weights @ squares))

    def pick(self, n: int, rng: np.random.Generator) -> Ints:
        """Draw nodes by their weights."""
        if len(self.weights) == 1:
            return np.zeros(n, dtype=np.intp)
        return rng.choice(len(self.weights), n, p=self.weights / self.weights.sum())


def student(dof: float, n: int, rng: np.random.Generator) -> Floats:
    """Draw a column of the factors that turn normal errors into Student's t."""
    return np.ones((n, 1)) if dof == np.inf else np.sqrt(dof / rng.chisquare(dof, (n, 1)))


def inflation(dof: Any) -> Any:
    """The variance of Student's t. It is held at 4 as the true one runs to infinity."""
    return 1 / np.maximum(1 - 2 / dof, 0.25)
