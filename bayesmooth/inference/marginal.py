"""A Gaussian model with its coefficients integrated out, for a sampler of its variances."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.progress import advance
from bayesmooth.solvers.dense import Problem


def local_penalties(model: Model) -> list[int]:
    """List the curves in which each wiggle has its own λ. A marginal takes those one by one."""
    return [j for j, penalty in enumerate(model.penalties) if penalty.profile is not None]


class Value(NamedTuple):
    """D and the log-determinant, with their gradients in each log λ and then each Λ's entries."""

    deviance: float
    logdet: float
    deviance_slope: Floats
    logdet_slope: Floats


class Marginal(Protocol):
    """Wraps a solver. ``factors`` holds each random term's Λ, in units of σ."""

    def value(self, lam: Floats, factors: Sequence[Floats]) -> Value:
        """Evaluate the marginal likelihood's two parts."""

    def draw(
        self, sigma: Floats, lam: Floats, factors: Sequence[Floats], rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """For each row of parameters, draw the coefficients exactly, and give each term's edf."""


@dataclass(frozen=True)
class DenseMarginal:
    """A model with no groups."""

    problem: Problem

    def value(self, lam: Floats, factors: Sequence[Floats]) -> Value:
        """Evaluate the marginal likelihood's two parts."""
        if self.problem.diagonal:
            spectrum, log_lam = self.problem.coordinates.spectra[0], np.log(lam)
            deviance, logdet = spectrum.likelihood(log_lam)
            rss, edf = spectrum.residual(log_lam)
            return Value(deviance[0], logdet[0], deviance - rss, -edf)
        solved = self.problem.solve(lam)
        return Value(solved.deviance, solved.logdet, solved.penalties, -solved.edf)

    def draw(
        self, sigma: Floats, lam: Floats, factors: Sequence[Floats], rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """For each row of parameters, draw the coefficients exactly, and give each term's edf."""
        problem, coordinates = self.problem, self.problem.coordinates
        draws = sigma[:, None] * rng.standard_normal((len(sigma), problem.design.shape[1]))
        edf = np.empty(lam.shape)
        if problem.diagonal:
            spectrum, (block,) = coordinates.spectra[0], coordinates.blocks
            draws[:, : block.start] += problem.z @ problem.design[:, : block.start]
            draws[:, block] /= np.sqrt(spectrum.eigenvalues + lam)
            draws[:, block] += spectrum.means(np.log(lam[:, 0]))
            edf[:, 0] = spectrum.residual(np.log(lam[:, 0]))[1]
        else:
            for i, own in enumerate(lam):
                solved = problem.solve(own)
                draws[i], edf[i] = solved.mean + solved.root @ draws[i], solved.edf
                advance()
        return (coordinates.transform @ draws.T).T, edf
