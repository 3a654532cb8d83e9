"""Metropolis and Hastings's independence sampler, for a posterior that is nearly normal.

Its proposal is a multivariate t, whose moments are learnt by importance sampling. It needs one
value of the density for a draw, where NUTS needs about six gradients. The chain is exact whatever
the proposal is, and a poor one shows itself in uneven weights.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import ceil, exp
from typing import Any, ClassVar

import arviz as az
import numpy as np
from pymc.step_methods.compound import BlockedStep

from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.quadrature import normalised
from bayesmooth.sampling.collapsed import LogPosterior

type Heights = Callable[[Floats], Floats]  # the log density, at each row

DOF = 10  # of the proposal, whose tails must be heavier than the posterior's
PILOTS = (100, 150, 250)  # draws, in each round that learns it; more, with many parameters
WANTED = 0.7  # the effective share of the proposals times the number of them for each draw
MOST = 4  # proposals for each draw, past which the weights are too uneven to be trusted
BATCH = 50  # proposals that are weighed at once
MIXED = 0.3  # the effective share of the draws, below which the chains are run again


def independent_steps(
    model: Any, density: LogPosterior, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """Give the settings of ``pymc.sample`` to try in turn: none, if no proposal fits.

    A pilot can miss a corner with large weights, where a chain then sticks. The second setting
    leaves such a corner sooner.
    """
    if (first := Proposal.learnt(density.heights, len(density.default), rng)) is None:
        return []
    return [
        {"tune": 20, "step": Independence(model.value_vars, density.heights, own, model=model)}
        for own in (first, replace(first, tries=3 * first.tries))
    ]


def has_mixed(drawn: Floats) -> bool:
    """Judge draws of the shape (chains, draws, parameters). Very few cannot be judged."""
    least = MIXED * drawn[..., 0].size
    return drawn.shape[1] < 100 or all(az.ess(own) > least for own in np.moveaxis(drawn, 2, 0))


@dataclass(frozen=True)
class Proposal:
    """A multivariate t, and the number of times that it is tried for each draw."""

    centre: Floats
    root: Floats  # of its scale matrix
    tries: int = 1

    @classmethod
    def learnt(cls, heights: Heights, size: int, rng: np.random.Generator) -> Proposal | None:
        """Fit one to a density that is about standard normal; or give None, if none fits well."""
        found = cls(np.zeros(size), np.eye(size))
        for count in (each * (1 + size // 8) for each in PILOTS):
            points, logs = found.draws(count, rng)
            weights = normalised(heights(points) - logs)
            effective = 1 / (weights @ weights)
            # The last proposal counts for some draws too, so that few weights cannot collapse it.
            share, mean = effective / (effective + 2 * size), weights @ points
            spread = (points - mean).T * weights @ (points - mean) * (1 - 1 / DOF)
            root = np.linalg.cholesky(share * spread + (1 - share) * found.root @ found.root.T)
            centre = share * mean + (1 - share) * found.centre
            found = cls(centre, root, ceil(WANTED * count / effective))
        return found if found.tries <= MOST else None

    def draws(self, n: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Give some points, and their log densities less a constant."""
        steps = rng.standard_normal((n, size := len(self.centre)))
        steps *= np.sqrt(DOF / rng.chisquare(DOF, (n, 1)))
        logs = -(DOF + size) / 2 * np.log1p(np.vecdot(steps, steps) / DOF)
        return self.centre + steps @ self.root.T, logs


class Independence(BlockedStep):  # type: ignore[misc]
    """A step of PyMC's, for a model with one vector of variables. A chain starts at a proposal."""

    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {
        "lp": (np.float64, []),
        "acceptance_rate": (np.float64, []),
        "diverging": (bool, []),  # never, but ArviZ asks
    }

    def __init__(self, variables: list[Any], heights: Heights, proposal: Proposal, **_: Any):
        self.vars, self.heights, self.proposal = variables, heights, proposal

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Forget the last chain."""
        super().setup_chain(rng, tune, draws)
        self.offers = self._offers()
        self.place, self.height, self.weight = self.proposal.centre, -np.inf, -np.inf

    def step(self, point: dict[str, Floats]) -> tuple[dict[str, Floats], list[dict[str, Any]]]:
        """Make one draw."""
        rate = 0.0
        for _ in range(self.proposal.tries):
            place, height, weight = next(self.offers)
            chance = exp(min(weight - self.weight, 0.0)) if weight > -np.inf else 0.0
            if self.rng.random() < chance:
                self.place, self.height, self.weight = place, height, weight
            rate += chance / self.proposal.tries
        statistics = {"lp": self.height, "acceptance_rate": rate, "diverging": False}
        return point | {self.vars[0].name: self.place}, [statistics]

    def _offers(self) -> Iterator[tuple[Floats, float, float]]:
        """Give proposals without end, each with its log density and its log weight."""
        while True:
            points, logs = self.proposal.draws(BATCH, self.rng)
            heights = self.heights(points)
            yield from zip(points, heights.tolist(), (heights - logs).tolist(), strict=True)
