"""A Gaussian model with its coefficients integrated out, as a function of its variances.

The search, the integration and the sampler all see a model through ``Marginal``. Its arguments are
each curve's λ, and for each random term a factor Λ of the covariance σ²ΛΛ'.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmooth.inference.hierarchy import Effects, Hierarchy, Pattern
from bayesmooth.inference.layout import Layout
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.path import Scale
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Bools, Floats
from bayesmooth.numerics.arrow import Matrix
from bayesmooth.numerics.rows import Rows
from bayesmooth.solvers.coordinates import Coordinates
from bayesmooth.solvers.covariance import Root
from bayesmooth.solvers.dense import Problem, Solved
from bayesmooth.solvers.nested import Sensitivity, Tree
from bayesmooth.solvers.products import Reduced
from bayesmooth.solvers.spectral import Spectrum


@dataclass(frozen=True)
class Marginal:
    """All that stays fixed while the variances move."""

    model: Model
    observations: Observations
    sums: Reduced | Tree  # the cross-products; a tree of them if there are groups
    hierarchy: Hierarchy | None
    layout: Layout
    scale: Scale
    coordinates: Coordinates
    patterns: tuple[Pattern, ...]  # of each random term
    diagonal: bool  # whether one spectrum describes the whole model

    @classmethod
    def of(
        cls, model: Model, rows: Observations, sums: Any = None, like: Marginal | None = None
    ) -> Marginal:
        """Pose the model, in one pass over the rows unless their ``sums`` are given.

        ``like`` has the same columns and rows under other weights, and lends what those leave be.
        """
        hierarchy = None if like is None else like.hierarchy
        if model.random:
            hierarchy = hierarchy or Hierarchy.of(model, rows.frame)
            sums = sums or hierarchy.gather(model, rows)
            reduced = Reduced.from_gram(sums.blocks[-1][0], model.cells)
            reduced = replace(reduced, rss=max(reduced.rss, _floor(rows, sums)))
        else:
            sums = reduced = sums or rows.reduce(model)
        pinned = all(s.means is not None or not s.is_centred for s in model.smooths)
        same = like is not None and like.model is model and pinned
        layout = like.layout if like and same else Layout.of(model, reduced)
        scale = Scale(rows.n - rows.idle(model), len(layout.labels), rows.known)
        coordinates = Coordinates.of(reduced, layout.fixed, layout.wiggles)
        patterns = hierarchy.patterns(model, sums) if hierarchy else ()
        diagonal = len(model.penalties) == 1 and not model.random
        return cls(model, rows, sums, hierarchy, layout, scale, coordinates, patterns, diagonal)

    @property
    def floor(self) -> float:
        """The least sum of squares that a fit may claim."""
        return _floor(self.observations, self.sums)

    @property
    def uncertain(self) -> Bools:
        """Mark the curves whose λ is estimated, and has a wiggle in reach of the data."""
        return np.logical_and(self.model.free, self.coordinates.sizes).astype(bool)

    def reweighted(self, rows: Observations) -> Marginal:
        """The same coordinates, for other y or weights in the same rows."""
        hierarchy = self.hierarchy
        sums = hierarchy.gather(self.model, rows) if hierarchy else rows.reduce(self.model)
        return replace(self, observations=rows, sums=sums, diagonal=False)

    def unfolded(self) -> Marginal:
        """The same model, with a λ for each wiggle of its adaptive curves and surfaces."""
        local = [j for j, p in enumerate(self.model.penalties) if p.is_local]
        if not local:
            return self
        return replace(self, coordinates=self.coordinates.split(local), diagonal=False)

    def split(self, t: Floats) -> list[Floats]:
        """Share the patterns' parameters, along the last axis, among the random terms."""
        return np.split(t, np.cumsum([len(p.shapes) for p in self.patterns]), axis=-1)[:-1]

    def at(self, t: Floats, lam: Floats) -> Gaussian:
        """Factor the model, given the patterns' parameters."""
        pairs = zip(self.patterns, self.split(t), strict=True)
        return self.given([pattern.factor(own) for pattern, own in pairs], lam)

    def given(self, factors: Sequence[Floats], lam: Floats) -> Gaussian:
        """Factor the model, given each Λ."""
        if isinstance(self.sums, Reduced):
            return Gaussian(self, (), None, self.sums, self.problem.solve(lam))
        assert self.hierarchy is not None
        eliminated = self.sums.eliminate(self.hierarchy.factors(factors))
        reduced = Reduced.from_gram(eliminated.top, self.model.cells)
        reduced = replace(reduced, rss=max(reduced.rss, self.floor))
        solved = Problem.within(self.coordinates, reduced).solve(lam)
        return Gaussian(self, tuple(factors), Effects(self.hierarchy, eliminated), reduced, solved)

    @cached_property
    def problem(self) -> Problem:
        """The ridge problem of a model with no groups."""
        assert isinstance(self.sums, Reduced)
        return Problem.within(self.coordinates, self.sums, diagonal=self.diagonal)


def _floor(rows: Observations, sums: Reduced | Tree) -> float:
    """Eliminating groups subtracts sums of squares, which costs their last digits."""
    return max(rows.floor, 1e-14 * sums.blocks[-1][0, -1, -1] if isinstance(sums, Tree) else 0.0)


@dataclass(frozen=True)
class Gaussian:
    """The posterior of the coefficients given the variances, with its covariance at σ = 1."""

    marginal: Marginal
    factors: tuple[Floats, ...]
    effects: Effects | None  # the groups' coefficients, given the others
    reduced: Reduced  # the rest of the model, with the groups integrated out
    solved: Solved

    def retuned(self, lam: Floats) -> Gaussian:
        """The same groups, with other λ."""
        return replace(self, solved=self.solved.problem.solve(lam))

    @property
    def t(self) -> Floats:
        """The patterns' parameters."""
        pairs = zip(self.marginal.patterns, self.factors, strict=True)
        return np.concatenate([[], *(pattern.place(factor) for pattern, factor in pairs)])

    @property
    def deviance(self) -> float:
        """The penalised sum of squares D."""
        return self.solved.deviance

    @property
    def logdet(self) -> float:
        """log|A| − log|P|₊."""
        return self.solved.logdet + (self.effects.eliminated.logdet if self.effects else 0.0)

    @property
    def score(self) -> float:
        """The REML criterion."""
        return float(self.marginal.scale.score(self.deviance, self.logdet))

    @property
    def edf(self) -> float:
        """The whole model's degrees of freedom."""
        return float(self.marginal.scale.nullity + self.solved.edf.sum() + self.group_edf.sum())

    @property
    def group_edf(self) -> Floats:
        """Each random term's degrees of freedom."""
        pairs = zip(self.factors, self.sensitivities, strict=True)
        return np.array([np.sum(part.information * (f @ f.T)) for f, part in pairs])

    def problem_of(self, curve: int) -> tuple[Spectrum, Floats]:
        """One curve's problem with the other λ held, and its design in that curve's own wiggles."""
        spectrum = self.solved.conditional(curve).spectrum
        rotation = self.marginal.coordinates.rotations[curve] @ spectrum.vectors
        return spectrum, spectrum.s[:, None] * rotation.T

    def coefficients(self, top: Floats, noise: Sequence[Floats] | None = None) -> Floats:
        """Give θ from the coordinates of the terms that are not random, and the groups' errors."""
        marginal = self.marginal
        theta = marginal.coordinates.transform @ top
        if self.effects is not None:
            theta = self.effects.given(np.append(theta, -1.0)[:, None], noise)[:, 0]
        theta[:1] += marginal.observations.offset(marginal.model)
        return theta

    @cached_property
    def mean(self) -> Floats:
        """The posterior mean of θ."""
        return self.coefficients(self.solved.mean)

    @cached_property
    def covariance(self) -> Root:
        """The posterior covariance of θ."""
        if self.effects is None:
            return Root.of(self.marginal.coordinates.transform @ self.solved.root)
        return Root(self.effects.given(self._lifted(self.solved.root)), self.effects.root)

    def seen_by(self, rows: Rows) -> Root:
        """The covariance; for rows that name no group, only the other terms' part of it."""
        if self.effects is None or rows.index.max(initial=0) >= self.marginal.model.size:
            return self.covariance
        return Root(self._lifted(self.solved.root))

    @cached_property
    def sensitivities(self) -> list[Sensitivity]:
        """How the criterion responds to each random term's covariance."""
        if self.effects is None:
            return []
        top = np.append(self.marginal.coordinates.transform @ self.solved.mean, -1.0)
        return self.effects.sensitivities(top[:, None], self._lifted(self.solved.root))

    def _lifted(self, columns: Matrix) -> Floats:
        """Take coordinates to the tree's top level, whose last row, the response's, is zero."""
        top = np.asarray(self.marginal.coordinates.transform @ columns)
        return np.vstack([top, np.zeros(top.shape[1])])

    def derivatives(self, weight: float) -> tuple[Floats, Floats, Floats]:
        """In t and then log λ: D's gradient, and the gradient and Hessian of weight·D + logdet.

        Where t is involved, the Hessian takes the average information (Gilmour, Thompson and
        Cullis 1995) in place of a trace that would cost a pass over every pair of groups.
        """
        marginal, solved, t = self.marginal, self.solved, self.t
        if self.effects is None:
            return solved.derivatives(weight)
        eliminated, count, total = self.effects.eliminated, len(t), len(t) + len(solved.lam)
        gradient, rise, hessian = np.zeros(total), np.zeros(total), np.zeros((total, total))
        # How each parameter would move the coefficients' prior means, level by level.
        moves = [np.zeros((level.groups, level.width, total)) for level in eliminated.tree.levels]
        for j, own in enumerate(marginal.split(np.arange(count))):
            slot, part = self.effects.hierarchy.slots[j], self.sensitivities[j]
            slope = part.slope(weight)
            change = np.cosh(t[own])[:, None, None] * marginal.patterns[j].shapes  # of Λ
            spread = change @ self.factors[j].T
            spread = spread + spread.transpose(0, 2, 1)  # the change of ΛΛ'
            gradient[own] = np.tensordot(spread, slope, 2)
            rise[own] = -np.tensordot(spread, part.scores.T @ part.scores, 2)
            bend = 2 * np.einsum("iab,jab->ij", change, slope @ change)
            hessian[np.ix_(own, own)] = bend + np.diag(np.tanh(t[own]) * gradient[own])
            move = np.tensordot(part.scores, spread, (1, 2)).transpose(0, 2, 1)
            level = moves[slot.level]
            level[:, slot.columns, own] = move.reshape(len(level), -1, len(own))
        curves = np.zeros((len(solved.mean), len(solved.lam)))
        for j, block in enumerate(marginal.coordinates.blocks):
            curves[block, j] = -solved.mean[block]
        moves[-1][0, :, count:] = self._lifted(curves)
        loads = eliminated.tree.times(moves)
        plain = sum(np.tensordot(m, r, ((0, 1), (0, 1))) for m, r in zip(moves, loads, strict=True))
        hessian += weight * (plain - eliminated.explained(loads, self._lifted(solved.root)))
        rise[count:], gradient[count:], hessian[count:, count:] = solved.derivatives(weight)
        return rise, gradient, hessian
