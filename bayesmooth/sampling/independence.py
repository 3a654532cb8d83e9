"""Metropolis and Hastings's independence sampler, for a posterior that is nearly normal.

It needs one value of the density for a draw, where NUTS needs about six gradients. The chain is
exact whatever the proposal is, but is slow to visit any place that the proposal neglects.
"""

from collections.abc import Iterator
from math import exp
from typing import Any, ClassVar

import arviz as az
import numpy as np
from pymc.step_methods.compound import BlockedStep

from bayesmooth.numerics.arrays import Floats
from bayesmooth.sampling.collapsed import LogPosterior
from bayesmooth.sampling.proposal import CLOSE, Heights, Proposal, learnt

WIDEST = 15  # parameters, past which a pilot's few draws could not map the posterior
POOR = 0.4  # the effective share of the proposals, below which they are not tried
PATIENT = 4  # proposals for each draw, where one is not enough
BATCH = 50  # proposals that are weighed at once
MIXED = 0.3  # the least effective share of the draws
STUCK = 20  # draws in a row at one place, which show that the proposal neglects it


def independent_steps(
    model: Any, density: LogPosterior, rng: np.random.Generator
) -> list[dict[str, Any]]:
    """Give the settings of ``pymc.sample`` to try in turn: none, if no proposal fits.

    A pilot can miss a corner with large weights, where a chain then sticks. The second setting
    leaves such a corner sooner.
    """
    if (size := len(density.default)) > WIDEST:
        return []
    proposal, share = learnt(density.heights, size, rng)
    return [
        {"tune": 20, "step": Independence(model.value_vars, density.heights, *own, model=model)}
        for own, least in (((proposal, 1), CLOSE), ((proposal, PATIENT), POOR))
        if share >= least
    ]


def has_mixed(drawn: Floats) -> bool:
    """Judge draws of the shape (chains, draws, parameters). Very few cannot be judged."""
    if (drawn[:, STUCK:] == drawn[:, :-STUCK]).all(axis=2).any():
        return False
    least = MIXED * drawn[..., 0].size
    return drawn.shape[1] < 100 or all(az.ess(own) > least for own in np.moveaxis(drawn, 2, 0))


class Independence(BlockedStep):  # type: ignore[misc]
    """A step of PyMC's, for a model with one vector of variables. A chain starts at a proposal."""

    stats_dtypes_shapes: ClassVar[dict[str, Any]] = {
        "lp": (np.float64, []),
        "acceptance_rate": (np.float64, []),
        "diverging": (bool, []),  # never, but ArviZ asks
    }

    def __init__(
        self, variables: list[Any], heights: Heights, proposal: Proposal, tries: int, **_: Any
    ) -> None:
        self.vars, self.heights, self.proposal, self.tries = variables, heights, proposal, tries

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        """Forget the last chain."""
        super().setup_chain(rng, tune, draws)
        self.offers = self._offers()
        self.place, self.height, self.weight = self.proposal.centres[0], -np.inf, -np.inf

    def step(self, point: dict[str, Floats]) -> tuple[dict[str, Floats], list[dict[str, Any]]]:
        """Make one draw."""
        rate = 0.0
        for _ in range(self.tries):
            place, height, weight = next(self.offers)
            chance = exp(min(weight - self.weight, 0.0)) if weight > -np.inf else 0.0
            if self.rng.random() < chance:
                self.place, self.height, self.weight = place, height, weight
            rate += chance / self.tries
        statistics = {"lp": self.height, "acceptance_rate": rate, "diverging": False}
        return point | {self.vars[0].name: self.place}, [statistics]

    def _offers(self) -> Iterator[tuple[Floats, float, float]]:
        """Give proposals without end, each with its log density and its log weight."""
        while True:
            points = self.proposal.draws(BATCH, self.rng)
            heights, logs = self.heights(points), self.proposal.log_density(points)
            yield from zip(points, heights.tolist(), (heights - logs).tolist(), strict=True)
