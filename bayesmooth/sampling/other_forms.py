"""Carry the draws under an automatic fit's chosen forms over to the others that it averages."""

from dataclasses import replace

import numpy as np

from bayesmooth.inference.basis_fit import BasisSolution
from bayesmooth.inference.form_search import KEPT
from bayesmooth.inference.importance import Joint
from bayesmooth.inference.marginal import Marginal
from bayesmooth.inference.parameters import Parameters
from bayesmooth.inference.shapes import form_nodes, reformed
from bayesmooth.numerics.arrays import Floats
from bayesmooth.sampling.collapsed import Evidence, Variances, variances
from bayesmooth.sampling.posed import Posed

type Draw = tuple[Marginal, Variances]


def over_forms(
    solution: BasisSolution, parameters: Parameters, z: Floats, rng: np.random.Generator
) -> list[Draw]:
    """Share the draws among the forms by their weights.

    Those for another form are moved by the distance between the two posterior modes, and then serve
    as the proposals of an independence Metropolis chain on that form's own posterior.
    """
    marginal, rows = solution.marginal.unfolded(), solution.marginal.observations
    draws: list[Draw] = [(marginal, each) for each in variances(parameters, z)]
    nodes = form_nodes(marginal.model, KEPT)
    picks = rng.choice(len(nodes), len(z), p=[weight for weight, _ in nodes])
    for node, (_, smooths) in enumerate(nodes):
        if not (smooths and len(picked := np.flatnonzero(picks == node))):
            continue
        other = reformed(solution.marginal, smooths)
        own = Parameters.of(
            replace(solution.gaussian, marginal=other), solution.estimate.sigma, rows
        )
        here = Joint(marginal, parameters)
        there = Joint(other.unfolded(), own, here.mode)
        shift = there.standard(there.mode) - here.standard(here.mode)
        proposal = Evidence(Posed(solution.marginal, []), parameters)
        target = Evidence(Posed(other, []), own)
        ratios = target.with_prior(moved := z[picked] + shift) - proposal.with_prior(z[picked])
        kept, height = (offers := variances(own, moved))[0], -np.inf
        for i, offer, ratio in zip(picked, offers, ratios.tolist(), strict=True):
            if ratio - height > -rng.exponential():
                kept, height = offer, ratio
            draws[i] = there.marginal, kept
    return draws
