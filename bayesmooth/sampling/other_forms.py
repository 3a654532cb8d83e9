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
from bayesmooth.sampling.collapsed import Evidence
from bayesmooth.sampling.posed import Posed

type Draw = tuple[Marginal, Parameters, Floats]  # a model, its parameters, and their z


def over_forms(
    solution: BasisSolution, parameters: Parameters, z: Floats, rng: np.random.Generator
) -> list[Draw]:
    """Share the draws among the forms by their weights.

    Those for another form are moved by the distance between the two posterior modes, and then serve
    as the proposals of an independence Metropolis chain on that form's own posterior.
    """
    marginal, rows = solution.marginal.unfolded(), solution.marginal.observations
    draws: list[Draw] = [(marginal, parameters, each) for each in z]
    nodes = form_nodes(marginal.model, KEPT)
    picks = rng.choice(len(nodes), len(z), p=[weight for weight, _ in nodes])
    for node, (_, smooths) in enumerate(nodes):
        if not smooths:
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
        kept, height = z[0] + shift, -np.inf
        for i in np.flatnonzero(picks == node):
            ratio = target.with_prior(z[i] + shift) - proposal.with_prior(z[i])
            if ratio - height > -rng.exponential():
                kept, height = z[i] + shift, ratio
            draws[i] = there.marginal, own, kept
    return draws
