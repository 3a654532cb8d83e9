"""The fit of a model with groups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmooth.inference.averaging import averaged
from bayesmooth.inference.dense import DenseSolution
from bayesmooth.inference.estimate import Alternative, Estimate, Spread, Variances, prior_variance
from bayesmooth.inference.groups.collapsed import NestedMarginal
from bayesmooth.inference.groups.covariances import Pattern, State, System
from bayesmooth.inference.groups.hierarchy import Hierarchy
from bayesmooth.inference.groups.search import search
from bayesmooth.inference.groups.uncertainty import expected_factors, parameter_draws
from bayesmooth.inference.layout import Layout
from bayesmooth.inference.marginal import local_penalties
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.path import Path, Scale
from bayesmooth.inference.search import Record
from bayesmooth.inference.selection import estimated
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats
from bayesmooth.solvers.coordinates import Coordinates
from bayesmooth.solvers.covariance import Root
from bayesmooth.solvers.nested import Tree
from bayesmooth.solvers.products import Reduced


def fit_nested(
    model: Model, observations: Observations, start: NestedSolution | None = None
) -> NestedSolution:
    """Choose the covariances and each λ by REML, from an earlier fit's if there is one."""
    if start is not None and start.model.size == model.size:
        hierarchy = start.state.system.hierarchy
    else:
        hierarchy = Hierarchy.of(model, observations.frame)
        hierarchy.check_size()
    system, layout = _system(model, observations, hierarchy, hierarchy.gather(model, observations))
    state, record = search(system, model.penalties, start.state if start else None)
    return NestedSolution(model, observations, layout, state, record)


def nested_at(
    model: Model,
    observations: Observations,
    sums: Sequence[Floats] | None,
    lam: Floats,
    factors: Sequence[Floats],
    record: Record,
) -> NestedSolution:
    """Factor the model at these λ and Λ. ``sums`` are its cross-products, if the rows are away."""
    hierarchy = Hierarchy.of(model, observations.frame)
    tree = (
        hierarchy.gather(model, observations)
        if sums is None
        else Tree(hierarchy.levels, tuple(sums))
    )
    system, layout = _system(model, observations, hierarchy, tree)
    t = [pattern.place(factor) for pattern, factor in zip(system.patterns, factors, strict=True)]
    lam = np.minimum(lam, system.coordinates.infinite)
    state = system.with_factors(factors, lam, np.concatenate(t))
    return NestedSolution(model, observations, layout, state, record)


def _system(
    model: Model, observations: Observations, hierarchy: Hierarchy, tree: Tree
) -> tuple[System, Layout]:
    reduced = Reduced.from_gram(tree.blocks[-1][0], model.cells)
    floor = max(observations.floor, 1e-14 * tree.blocks[-1][0, -1, -1])
    layout = Layout.of(model, reduced)
    coordinates = Coordinates.of(
        replace(reduced, rss=max(reduced.rss, floor)), layout.fixed, layout.wiggles
    )
    patterns = [
        Pattern.of(len(term.effects), np.einsum("gaa->a", own) / len(own))
        for term, slot in zip(model.random, hierarchy.slots, strict=True)
        for own in [slot.matrices(tree.blocks[slot.level])]
    ]
    scale = Scale(observations.n, coordinates.nullity, observations.known)
    return System(hierarchy, tree, coordinates, tuple(patterns), scale, floor, model.cells), layout


@dataclass(frozen=True)
class NestedSolution:
    """A model with groups, factored at its chosen variances."""

    model: Model
    observations: Observations
    layout: Layout
    state: State
    record: Record

    @cached_property
    def estimate(self) -> Estimate:
        """The fit itself."""
        state, top = self.state, self._top(self.state).estimate
        pairs = list(zip(state.factors, state.sensitivities, strict=True))
        edf = top.edf + float(state.group_edf.sum())
        rss = state.solved.rss - sum(np.sum((part.scores @ f) ** 2) for f, part in pairs)
        coefficients = state.system.hierarchy.flat(state.means)[:, 0]
        coefficients[: self.model.size] = top.coefficients
        return replace(
            top,
            coefficients=coefficients,
            sigma=state.system.scale.sigma(max(rss, state.system.floor), edf),
            edf=edf,
            score=state.score,
            evidence=top.evidence + state.eliminated.logdet,
            record=replace(top.record, boundary=top.record.boundary + self._boundaries()),
            factors=state.factors,
            group_edf=state.group_edf,
        )

    def spread(self, *, conditional: bool) -> Spread:
        """Its uncertainty, with or without that of the variances."""
        return self._conditional if conditional else self._averaged

    def variances(self) -> Variances:
        """Plausible values of σ² and of each random term's covariance."""
        system = self.state.system
        t, noise = parameter_draws(self.state, estimated(self.model.penalties))
        factors = [p.factor(own) for p, own in zip(system.patterns, system.split(t), strict=True)]
        return Variances(noise, tuple(np.sqrt(noise)[:, None, None] * f for f in factors))

    def held(self, observations: Observations) -> NestedSolution:
        """The fit to other y or weights in the same rows, with the penalty held."""
        system = self.state.system
        tree = system.hierarchy.gather(self.model, observations)
        state = replace(system, tree=tree).at(self.state.t, self.state.solved.lam)
        return replace(self, observations=observations, state=state)

    def averaged_over(self, alternatives: tuple[Alternative, ...]) -> NestedSolution:
        """The same fit: many series settle ρ well enough."""
        return self

    def profile(self, curve: int) -> dict[str, Floats]:
        """The criterion and the degrees of freedom along one λ, with the groups' held."""
        solved = self.state.solved
        path = Path(solved.conditional(curve).spectrum, self.state.system.scale)
        log_lam = path.overview()
        return {
            "lam": np.exp(log_lam),
            "edf": path.solver.residual(log_lam)[1] + self.estimate.edf - solved.edf[curve],
            "reml": path.score(log_lam)
            - path.score(np.log(np.maximum(solved.lam[[curve]], 1e-300)))
            + self.state.score,
        }

    def retuned(self, lam: float, curve: int) -> NestedSolution:
        """The same fit with another λ for one curve."""
        solved = self._top(self.state).retuned(lam, curve).solved
        return replace(self, state=replace(self.state, solved=solved))

    def dense(self, *, exact: bool) -> DenseSolution:
        """The rest of the model, with the groups integrated out.

        Unless ``exact``, their covariances are at the posterior means, which widens the tests.
        """
        return self._top(self.state if exact else self._expected)

    def marginal(self) -> tuple[NestedSolution, NestedMarginal]:
        """This fit, and its model with the coefficients integrated out."""
        system = self.state.system
        coordinates = system.coordinates.split(local_penalties(self.model))[0]
        return self, NestedMarginal(replace(system, coordinates=coordinates))

    def _top(self, state: State) -> DenseSolution:
        floored = replace(state.reduced, rss=state.solved.problem.rss)
        parts = floored, self.layout, state.system.scale, state.solved, self.record
        return DenseSolution(self.model, self.observations, *parts)

    def _boundaries(self) -> tuple[str, ...]:
        found = []
        for term, factor in zip(self.model.random, self.state.factors, strict=True):
            c = len(term.effects)
            if not factor.any():
                found.append(term.name)
                continue
            if c and not factor[:c, :c].any():
                found.append(f"the {' and '.join(term.effects)} of {term.name}")
            elif c and np.linalg.matrix_rank(factor[:c, :c]) < c:
                found.append(f"a combination of the {' and '.join(term.effects)} of {term.name}")
            if c < len(factor) and not factor[c, c]:
                found.append(f"the wiggle of {term.name}")
        return tuple(found)

    def _root(self, state: State, top: Floats, sigma: float) -> Root:
        hierarchy = state.system.hierarchy
        dense = hierarchy.flat(state.eliminated.descend(state.lifted(top)))
        return Root(dense, state.eliminated.root(hierarchy.places, len(dense), sigma))

    @cached_property
    def _expected(self) -> State:
        state = self.state
        return state.system.with_factors(expected_factors(state), state.solved.lam, state.t)

    @cached_property
    def _conditional(self) -> Spread:
        state, sigma = self.state, self.estimate.sigma
        root = self._root(state, sigma * np.asarray(state.solved.root), sigma)
        prior = prior_variance(sigma**2, self.estimate.lam)
        return Spread(root, sigma**2, prior, np.inf, tuple(sigma * f for f in state.factors))

    @cached_property
    def _averaged(self) -> Spread:
        state, system = self._expected, self.state.system
        top, noise, prior = averaged(
            state.solved, state.solved.root, system.scale, self.model.penalties
        )
        root = self._root(state, top.dense, np.sqrt(noise))
        shift = system.hierarchy.flat(state.means) - system.hierarchy.flat(self.state.means)
        root = replace(root, dense=np.hstack([root.dense, shift]))
        factors = tuple(np.sqrt(noise) * factor for factor in state.factors)
        return Spread(root, noise, prior, system.scale.student, factors)
