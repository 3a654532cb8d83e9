"""The REML criterion of a model with groups, as a function of its covariances and its λ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmooth.inference.groups.hierarchy import Hierarchy
from bayesmooth.inference.path import Scale
from bayesmooth.inference.selection import score_derivatives
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.arrow import Matrix
from bayesmooth.solvers.coordinates import Coordinates
from bayesmooth.solvers.dense import Problem, Solved
from bayesmooth.solvers.nested import Eliminated, Sensitivity, Tree
from bayesmooth.solvers.products import Reduced


@dataclass(frozen=True)
class Pattern:
    """A term's Λ = Σ sinh(tᵢ)·shapesᵢ: a lower triangle, then one number for all the wiggles.

    Each shape is scaled so that t = 1 is about a typical group's own noise. sinh is a straight
    line near zero, which leaves zero variance an ordinary point, and logarithmic far from it.
    """

    shapes: Floats  # (parameters, q, q)
    unit: Floats  # (q,)
    correlated: int

    @classmethod
    def of(cls, correlated: int, information: Floats) -> Pattern:
        """Lay out the parameters, given each effect's mean sum of squares in a group."""
        q, information = len(information), information.copy()
        information[correlated:] = information[correlated:].max(initial=0.0)
        unit = 1 / np.sqrt(np.where(information > 0, information, 1.0))
        row, column = np.tril_indices(correlated)
        shapes = np.zeros((len(row) + (q > correlated), q, q))
        shapes[np.arange(len(row)), row, column] = unit[row]
        shapes[len(row) :] = np.diag(unit * (np.arange(q) >= correlated))
        return cls(shapes, unit, correlated)

    def factor(self, t: Floats) -> Floats:
        """Λ, for one set of parameters or for rows of them."""
        return np.tensordot(np.sinh(t), self.shapes, 1)

    def parameters(self, covariance: Floats) -> Floats:
        """The parameters that give a covariance."""
        standard = covariance / np.outer(self.unit, self.unit)
        ridge = np.diag(1e-12 * standard.diagonal() + 1e-18)
        return self.place(self.unit[:, None] * np.linalg.cholesky(standard + ridge))

    def place(self, factor: Floats) -> Floats:
        """The parameters that give a lower triangular Λ."""
        sizes = np.tensordot(self.shapes, factor, 2) / (self.shapes**2).sum(axis=(1, 2))
        return np.asarray(np.arcsinh(sizes))


@dataclass(frozen=True)
class System:
    """All that stays fixed while the variances are searched for."""

    hierarchy: Hierarchy
    tree: Tree
    coordinates: Coordinates
    patterns: tuple[Pattern, ...]
    scale: Scale
    floor: float
    cells: Ints | None = None  # the columns of each level of a ``by``

    def split(self, t: Floats) -> list[Floats]:
        """Share parameters, along the last axis, among the terms."""
        return np.split(t, np.cumsum([len(p.shapes) for p in self.patterns])[:-1], axis=-1)

    def at(self, t: Floats, lam: Floats) -> State:
        """Factor the system."""
        factors = [p.factor(own) for p, own in zip(self.patterns, self.split(t), strict=True)]
        return self.with_factors(factors, lam, t)

    def with_factors(self, factors: Sequence[Floats], lam: Floats, t: Floats) -> State:
        """Factor the system, given each term's Λ."""
        eliminated = self.tree.eliminate(self.hierarchy.factors(factors))
        reduced = Reduced.from_gram(eliminated.top, self.cells)
        floored = replace(reduced, rss=max(reduced.rss, self.floor))
        problem = Problem.within(self.coordinates, floored)
        return State(self, t, tuple(factors), eliminated, reduced, problem.solve(lam))


@dataclass(frozen=True)
class State:
    """The system factored at one point."""

    system: System
    t: Floats
    factors: tuple[Floats, ...]
    eliminated: Eliminated
    reduced: Reduced  # the rest of the model, with the groups integrated out
    solved: Solved

    @property
    def logdet(self) -> float:
        """log|A| − log|P|₊."""
        return self.solved.logdet + self.eliminated.logdet

    @property
    def score(self) -> float:
        """The REML criterion."""
        return float(self.system.scale.score(self.solved.deviance, self.logdet))

    @cached_property
    def means(self) -> list[Floats]:
        """Every level's posterior mean."""
        top = self.system.coordinates.transform @ self.solved.mean
        return self.eliminated.descend(np.append(top, -1.0)[:, None])

    @cached_property
    def sensitivities(self) -> list[Sensitivity]:
        """How the criterion responds to each term's covariance."""
        hierarchy, root = self.system.hierarchy, self.lifted(self.solved.root)
        levels = [
            self.eliminated.sensitivity(i, self.means, root)
            for i in range(len(hierarchy.groupings))
        ]
        return [slot.part(levels[slot.level]) for slot in hierarchy.slots]

    @cached_property
    def slopes(self) -> list[Floats]:
        """The criterion's derivative in each term's covariance."""
        weight = self.system.scale.slopes(self.solved.deviance)[0]
        return [s.information - weight * s.scores.T @ s.scores for s in self.sensitivities]

    @property
    def group_edf(self) -> Floats:
        """Each random term's degrees of freedom."""
        pairs = zip(self.factors, self.sensitivities, strict=True)
        return np.array([np.sum(part.information * (f @ f.T)) for f, part in pairs])

    def lifted(self, columns: Matrix) -> Floats:
        """Take the dense block's coordinates to the top level's, whose response row is zero."""
        top = np.asarray(self.system.coordinates.transform @ columns)
        return np.vstack([top, np.zeros(top.shape[1])])

    def derivatives(self) -> tuple[Floats, Floats]:
        """The exact gradient in (t, log λ), and a Hessian.

        Where t is involved, the Hessian takes the average information (Gilmour, Thompson and
        Cullis 1995) for a trace that would cost a pass over every pair of groups.
        """
        system, solved, count = self.system, self.solved, len(self.t)
        total = count + len(solved.lam)
        gradient, rise, hessian = np.zeros(total), np.zeros(total), np.zeros((total, total))
        moves = [np.zeros((level.groups, level.width, total)) for level in system.tree.levels]
        for j, own in enumerate(system.split(np.arange(count))):
            slot, shapes, t = system.hierarchy.slots[j], system.patterns[j].shapes, self.t[own]
            scores, slope = self.sensitivities[j].scores, self.slopes[j]
            change = np.cosh(t)[:, None, None] * shapes
            spread = change @ self.factors[j].T
            spread = spread + spread.transpose(0, 2, 1)
            gradient[own] = np.tensordot(spread, slope, 2)
            rise[own] = -np.tensordot(spread, scores.T @ scores, 2)
            bend = 2 * np.einsum("iab,jab->ij", change, slope @ change)
            hessian[np.ix_(own, own)] = bend + np.diag(np.tanh(t) * gradient[own])
            move = np.tensordot(scores, spread, (1, 2)).transpose(0, 2, 1)
            level = moves[slot.level]
            level[:, slot.columns, own] = move.reshape(len(level), -1, len(own))
        curves = np.zeros((len(solved.mean), len(solved.lam)))
        for j, block in enumerate(system.coordinates.blocks):
            curves[block, j] = -solved.mean[block]
        rise[count:] = solved.penalties
        moves[-1][0, :, count:] = self.lifted(curves)
        loads = system.tree.times(moves)
        plain = sum(np.tensordot(m, r, ((0, 1), (0, 1))) for m, r in zip(moves, loads, strict=True))
        first, second = system.scale.slopes(solved.deviance)
        hessian += first * (plain - self.eliminated.explained(loads, self.lifted(solved.root)))
        hessian += second * np.outer(rise / solved.deviance, rise / solved.deviance)
        gradient[count:], hessian[count:, count:] = score_derivatives(solved, system.scale)
        return gradient, hessian
