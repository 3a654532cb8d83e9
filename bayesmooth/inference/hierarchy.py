"""Arrange a model's random terms into levels, and gather their cross-products."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np

from bayesmooth.inference.observations import Observations
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.model.frame import Frame
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats, Ints, chunks
from bayesmooth.numerics.rows import Rows
from bayesmooth.solvers.nested import Eliminated, Level, Sensitivity, Tree, accumulate

LIMIT = 13.0  # on a pattern's t: a group's effect of 200,000 times its noise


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
        """Give Λ."""
        return np.tensordot(np.sinh(t), self.shapes, 1)

    def parameters(self, covariance: Floats) -> Floats:
        """The parameters that give a covariance."""
        standard = covariance / np.outer(self.unit, self.unit)
        ridge = np.diag(1e-12 * standard.diagonal() + 1e-18)
        return self.place(self.unit[:, None] * np.linalg.cholesky(standard + ridge))

    def place(self, factor: Floats) -> Floats:
        """The parameters that give a lower triangular Λ, or each of several."""
        sizes = np.einsum("...ab,iab->...i", factor, self.shapes)
        return np.asarray(np.arcsinh(sizes / (self.shapes**2).sum(axis=(1, 2))))


@dataclass(frozen=True)
class Slot:
    """Where a random term's effects sit within a level."""

    level: int
    start: int
    width: int
    repeats: int  # 1, or the number of groups of a crossed term

    @property
    def columns(self) -> slice:
        """The term's columns of the level."""
        return slice(self.start, self.start + self.width * self.repeats)

    def vectors(self, values: Floats) -> Floats:
        """Take the term's part of (groups, width, ...), with one row for each of its groups."""
        return values[:, self.columns].reshape(-1, self.width, *values.shape[2:])

    def matrices(self, values: Floats) -> Floats:
        """Take each of the term's groups' own blocks of (groups, width, width)."""
        shape = (len(values), *(self.repeats, self.width) * 2)
        blocks = values[:, self.columns, self.columns].reshape(shape)
        return np.asarray(np.einsum("grarb->grab", blocks)).reshape(-1, self.width, self.width)

    def part(self, whole: Sensitivity) -> Sensitivity:
        """Take the term's part of its level's sensitivity."""
        information = self.matrices(whole.information[None]).sum(axis=0)
        return Sensitivity(self.vectors(whole.scores), self.matrices(whole.alone), information)


@dataclass(frozen=True)
class Hierarchy:
    """The largest grouping with those that enclose it, innermost first.

    Any others cross it. They make one more level with a single group, whose cost is cubic in their
    number of effects.
    """

    levels: tuple[Level, ...]
    groupings: tuple[str | None, ...]  # of each level; None for the crossed one
    slots: tuple[Slot, ...]  # of each random term

    @classmethod
    def of(cls, model: Model, frame: Frame) -> Hierarchy:
        """Find the nesting from the rows, however the terms were written."""
        terms = model.random
        load: dict[str, int] = {}
        for term in terms:
            load[term.grouping.name] = load.get(term.grouping.name, 0) + term.size
        counts = {term.grouping.name: term.groups for term in terms}
        chain: list[str] = []
        for name in sorted(load, key=lambda name: -load[name]):
            trial = sorted([*chain, name], key=lambda name: -counts[name])
            codes = [frame.codes[each] for each in trial]
            if all(np.array_equal(_parents(a, b)[a], b) for a, b in pairwise(codes)):
                chain = trial
        slots, widths = [], [0] * (len(chain) + 1)
        for term in terms:
            name = term.grouping.name
            level, repeats = (chain.index(name), 1) if name in chain else (len(chain), term.groups)
            slots.append(Slot(level, widths[level], term.cell_size, repeats))
            widths[level] += term.cell_size * repeats
        names: list[str | None] = [*chain, None] if widths[-1] else [*chain]
        widths = [*widths[: len(names)], model.size + 1]
        codes = [_codes(frame, name) for name in [*names, None]]
        levels = [
            Level(int(own.max()) + 1, widths[i], tuple(_parents(own, up) for up in codes[i + 1 :]))
            for i, own in enumerate(codes)
        ]
        return cls(tuple(levels), tuple(names), tuple(slots))

    def patterns(self, model: Model, tree: Tree) -> tuple[Pattern, ...]:
        """Lay out each random term's parameters."""
        blocks = (slot.matrices(tree.blocks[slot.level]) for slot in self.slots)
        return tuple(
            Pattern.of(len(term.effects), np.einsum("gaa->a", own) / len(own))
            for term, own in zip(model.random, blocks, strict=True)
        )

    def _check_size(self) -> None:
        """Refuse a model whose cross-products would take too much memory or time."""
        widths, crossed = [level.width for level in self.levels], None in self.groupings
        if crossed and widths[-2] > checks.MAX_CROSSED:
            raise InputError(
                f"The crossed factors other than the largest have {widths[-2]:,} effects, and the "
                f"limit is {checks.MAX_CROSSED:,}. Lower their k, or use re() for them."
            )
        remedy = "Lower k, in the groups' curves or in the others."
        most = checks.MAX_CROSSED_PRODUCTS if crossed else checks.MAX_PRODUCTS
        effects = self.levels[0].groups * widths[0]
        checks.cells("The groups' cross-products", effects, sum(widths), remedy, most)

    def gather(self, model: Model, observations: Observations) -> Tree:
        """Form the cross-products in one pass, with y less its offset."""
        self._check_size()
        return Tree(self.levels, tuple(observations.total(partial(self._blocks, model))))

    def _blocks(self, model: Model, observations: Observations) -> list[Floats]:
        widths = [level.width for level in self.levels]
        blocks = [np.zeros((v.groups, v.width, sum(widths[i:]))) for i, v in enumerate(self.levels)]
        # Group by group, so that each block is fetched from memory once.
        order = np.argsort(_codes(observations.frame, self.groupings[0]))
        for part in (order[piece] for piece in chunks(observations.n)):
            frame = observations.frame[part]
            rows = observations.whitened(model, part)
            blocks[-1][0] += rows.half_gram()
            for i in reversed(range(len(self.groupings))):
                own = observations.whiten(partial(self._rows, model, i), part)
                rows = Rows.side_by_side([own, rows])
                accumulate(blocks[i], rows, _codes(frame, self.groupings[i]), own.width)
        blocks[-1] += blocks[-1].transpose(0, 2, 1)
        return blocks

    def factors(self, each: Sequence[Floats]) -> list[Floats]:
        """Give each level's Λ from each term's."""
        factors = [np.zeros((level.width, level.width)) for level in self.levels[:-1]]
        for factor, slot in zip(each, self.slots, strict=True):
            own = factor if slot.repeats == 1 else np.kron(np.eye(slot.repeats), factor)
            factors[slot.level][slot.columns, slot.columns] = own
        return factors

    @cached_property
    def places(self) -> list[Ints]:
        """For each level, the place of each group's effects in the model's order."""
        places = [
            np.empty((level.groups, level.width), dtype=np.intp) for level in self.levels[:-1]
        ]
        start = self.levels[-1].width - 1
        for slot in self.slots:
            own = places[slot.level][:, slot.columns]
            own[:] = np.arange(start, start := start + own.size).reshape(own.shape)
        return list(places)

    def _rows(self, model: Model, level: int, frame: Frame, _: object) -> Rows:
        terms = [t for t, slot in zip(model.random, self.slots, strict=True) if slot.level == level]
        crossed = self.groupings[level] is None
        return Rows.side_by_side([t.rows(frame) if crossed else t.local_rows(frame) for t in terms])


@dataclass(frozen=True)
class Effects:
    """The Gaussian of the groups' coefficients, given those of the other terms."""

    hierarchy: Hierarchy
    eliminated: Eliminated

    def given(self, top: Floats, noise: Sequence[Floats] | None = None) -> Floats:
        """Give all the coefficients, in the model's order, for each column of the top level's."""
        values = self.eliminated.descend(top, noise)
        parts = [slot.vectors(values[slot.level]) for slot in self.hierarchy.slots]
        return np.concatenate([top[:-1], *(part.reshape(-1, part.shape[2]) for part in parts)])

    @cached_property
    def root(self) -> Any:
        """A sparse root of their covariance."""
        places = self.hierarchy.places
        size = self.hierarchy.levels[-1].width - 1 + sum(own.size for own in places)
        return self.eliminated.root(places, size)

    def sensitivities(self, top: Floats, root: Floats) -> list[Sensitivity]:
        """Give each term's, from the top level's mean and a root of its covariance."""
        means, count = self.eliminated.descend(top), len(self.hierarchy.groupings)
        levels = [self.eliminated.sensitivity(i, means, root) for i in range(count)]
        return [slot.part(levels[slot.level]) for slot in self.hierarchy.slots]


def _codes(frame: Frame, grouping: str | None) -> Ints:
    return np.zeros(frame.n, dtype=np.intp) if grouping is None else frame.codes[grouping]


def _parents(inner: Ints, outer: Ints) -> Ints:
    parents = np.zeros(inner.max() + 1, dtype=np.intp)
    parents[inner] = outer
    return parents
