"""What the prior alone adds to a curve: its drift beyond the data, and groups never seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesmooth.inference.solution import Spread
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.results.smoother import Query
from bayesmooth.terms.frame import Frame
from bayesmooth.terms.groups import Random
from bayesmooth.terms.model import Model, Penalty
from bayesmooth.terms.term import Derivative, Term, cells


@dataclass(frozen=True)
class Unobserved:
    """A sum of independent normal errors at some points."""

    drift: Floats  # (points, j): a root of the covariance
    groups: tuple[tuple[Ints, Floats], ...]  # each point's new group, and its loads on that group

    @classmethod
    def of(cls, model: Model, terms: Sequence[Term], query: Query, spread: Spread) -> Unobserved:
        """Gather the errors that a query's terms bring."""
        sides = [(1.0, query.frame)] + ([] if query.minus is None else [(-1.0, query.minus)])
        names, roots, groups = {term.name for term in terms}, [np.zeros((query.frame.n, 0))], []
        for penalty, variance in zip(model.penalties, spread.prior, strict=True):
            if penalty.smooth.name in names:
                parts = [
                    s * r for s, frame in sides for r in _drift(penalty, frame, query.derivative)
                ]
                if parts and penalty.relief is not None:  # the rougher end speaks for both
                    variance = variance * np.exp(-penalty.relief.log[[0, -1]].min())
                if parts:
                    roots.append(np.sqrt(variance) * np.sum(parts, axis=0))
        for term, factor in zip(model.random, spread.factors, strict=True):
            if term.name in names and query.new_groups:
                codes = np.stack(
                    [_labels(model, term, frame, side) for side, (_, frame) in enumerate(sides)]
                )
                loads = np.stack(
                    [
                        s * term.local_rows(frame, query.derivative).value.T @ factor
                        for s, frame in sides
                    ]
                )
                loads *= (codes < 0)[:, :, None]
                if len(sides) == 2:  # one new group on both sides varies once
                    same = codes[0] == codes[1]
                    loads[0, same], loads[1, same] = loads[0, same] + loads[1, same], 0.0
                groups.append(
                    (np.unique(codes, return_inverse=True)[1].reshape(codes.shape), loads)
                )
        return cls(np.hstack(roots), tuple(groups))

    def __bool__(self) -> bool:
        return bool(self.drift.size or self.groups)

    def variance(self) -> Floats:
        """The variance at each point."""
        between = sum((loads**2).sum(axis=(0, 2)) for _, loads in self.groups)
        return np.asarray((self.drift**2).sum(axis=1) + between)

    def draw(self, n: int, rng: np.random.Generator) -> Floats:
        """Joint draws, of shape (n, points)."""
        out = rng.standard_normal((n, self.drift.shape[1])) @ self.drift.T
        for labels, loads in self.groups:
            for load in np.moveaxis(loads, 2, 0):
                out += (rng.standard_normal((n, labels.max(initial=0) + 1))[:, labels] * load).sum(
                    axis=1
                )
        return np.asarray(out)


def _labels(model: Model, term: Random, frame: Frame, side: int) -> Ints:
    """Each row's group; where none is named, a new one within the innermost that is."""
    grouping = term.grouping
    if grouping.name in frame.codes:
        return frame.codes[grouping.name]
    while grouping.parent is not None:
        grouping = model.schema.groupings[grouping.parent]
        if grouping.name in frame.codes:
            return np.asarray(-1 - side - 2 * (frame.codes[grouping.name] % 2**61))
    return np.full(frame.n, -1 - side)


def _drift(penalty: Penalty, frame: Frame, derivative: Derivative) -> list[Floats]:
    smooth = penalty.smooth
    own = cells(smooth.factors, frame) == penalty.cell
    if smooth.basis.drift is None or smooth.x is None or not own.any():
        return []
    x, parts = frame.numbers(smooth.x), []
    for order, weight in smooth.chain_rule(frame, derivative).items():
        if (root := smooth.basis.drift.root(x, order)) is not None:
            parts.append(root * (own if weight is None else own * weight)[:, None])
    return parts
