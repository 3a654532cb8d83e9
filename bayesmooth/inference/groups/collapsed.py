"""A model with groups, with its coefficients integrated out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesmooth.inference.groups.covariances import System
from bayesmooth.inference.marginal import Value
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.progress import advance


@dataclass(frozen=True)
class NestedMarginal:
    """A model with groups."""

    system: System

    def value(self, lam: Floats, factors: Sequence[Floats]) -> Value:
        """Evaluate the marginal likelihood's two parts."""
        state = self.system.with_factors(factors, lam, np.zeros(0))
        solved, pairs = state.solved, list(zip(state.sensitivities, factors, strict=True))
        rise = [-2 * part.scores.T @ (part.scores @ factor) for part, factor in pairs]
        widen = [2 * part.information @ factor for part, factor in pairs]
        return Value(
            solved.deviance,
            state.logdet,
            np.concatenate([solved.penalties, *rise], axis=None),
            np.concatenate([-solved.edf, *widen], axis=None),
        )

    def draw(
        self, sigma: Floats, lam: Floats, factors: Sequence[Floats], rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """For each row of parameters, draw the coefficients exactly, and give each term's edf."""
        system, draws, edf = self.system, [], []
        for i, scale in enumerate(sigma):
            state = system.with_factors([f[i] for f in factors], lam[i], np.zeros(0))
            solved = state.solved
            top = solved.mean + solved.root @ (scale * rng.standard_normal(len(solved.mean)))
            noise = [
                scale * rng.standard_normal((v.groups, v.width, 1)) for v in system.tree.levels[:-1]
            ]
            top = np.append(system.coordinates.transform @ top, -1.0)[:, None]
            draws.append(system.hierarchy.flat(state.eliminated.descend(top, noise))[:, 0])
            edf.append(np.append(solved.edf, state.group_edf))
            advance()
        return np.array(draws), np.array(edf)
