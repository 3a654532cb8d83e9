"""What the prior alone adds to a curve: its drift beyond the data, and groups never seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayesmooth.inference.estimate import prior_variance
from bayesmooth.inference.mixture import Mixture
from bayesmooth.model.frame import Frame
from bayesmooth.model.groups import Random
from bayesmooth.model.model import Model
from bayesmooth.model.term import Derivative, Smooth, Term, cells
from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.posterior.query import Query


@dataclass(frozen=True)
class Unobserved:
    """A sum of independent normal errors at some points, at σ = 1 and each node of a mixture."""

    mixture: Mixture
    size: int  # the number of points
    drifts: tuple[tuple[int, Ints, Floats], ...]  # a curve, its points, and their root at λ = 1
    groups: tuple[tuple[int, Ints, Floats], ...]  # a term, each point's new group, and its loads

    @classmethod
    def of(cls, model: Model, terms: Sequence[Term], query: Query, mixture: Mixture) -> Unobserved:
        """Gather the errors that a query's terms bring."""
        sides = [(1.0, query.frame)] + ([] if query.minus is None else [(-1.0, query.minus)])
        names, groups = {term.name for term in terms}, []
        drifts: list[tuple[int, Ints, Floats]] = []
        for place, smooth in enumerate(model.smooths):
            if smooth.name in names:
                first = sum(len(earlier.reach) for earlier in model.smooths[:place])
                drifts += _drifts(smooth, first, sides, query.derivative)
        for j, term in enumerate(model.random):
            if term.name in names and query.new_groups:
                codes = np.stack(
                    [_labels(model, term, frame, side) for side, (_, frame) in enumerate(sides)]
                )
                loads = np.stack(
                    [s * term.local_rows(frame, query.derivative).value.T for s, frame in sides]
                )
                loads *= (codes < 0)[:, :, None]
                if len(sides) == 2:  # one new group on both sides varies once
                    same = codes[0] == codes[1]
                    loads[0, same], loads[1, same] = loads[0, same] + loads[1, same], 0.0
                groups.append(
                    (j, np.unique(codes, return_inverse=True)[1].reshape(codes.shape), loads)
                )
        return cls(mixture, query.frame.n, tuple(drifts), tuple(groups))

    def __bool__(self) -> bool:
        return bool(self.drifts or self.groups)

    def variance(self) -> Floats:
        """The variance at each node and point."""
        mixture = self.mixture
        out = np.zeros((len(mixture.weights), self.size))
        for j, points, root in self.drifts:
            out[:, points] += np.outer(
                prior_variance(1.0, mixture.lam[:, j]), (root**2).sum(axis=1)
            )
        for j, _, loads in self.groups:
            out += [((loads @ factor) ** 2).sum(axis=(0, 2)) for factor in mixture.factors[j]]
        return out

    def draw(self, node: int, n: int, rng: np.random.Generator) -> Floats:
        """Joint draws at one node, of shape (n, points)."""
        out, sds = np.zeros((n, self.size)), np.sqrt(prior_variance(1.0, self.mixture.lam[node]))
        for j, points, root in self.drifts:
            out[:, points] += rng.standard_normal((n, root.shape[1])) @ (sds[j] * root.T)
        for j, labels, loads in self.groups:
            for load in np.moveaxis(loads @ self.mixture.factors[j][node], 2, 0):
                effects = rng.standard_normal((n, labels.max(initial=0) + 1))
                out += (effects[:, labels] * load).sum(axis=1)
        return out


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


def _drifts(
    smooth: Smooth, first: int, sides: list[tuple[float, Frame]], derivative: Derivative
) -> Iterator[tuple[int, Ints, Floats]]:
    """For each curve with points beyond the data, its number, those points and their root."""
    if (drift := smooth.basis.drift) is None or (x := smooth.x) is None or smooth.options.shapes:
        return
    marks = [drift.beyond(frame.numbers(x)) for _, frame in sides]
    if not any(mark.any() for mark in marks):
        return
    owners = np.where(marks, [cells(smooth.factors, frame) for _, frame in sides], -1)
    for cell in np.unique(owners[owners >= 0]):
        points, parts = np.flatnonzero((owners == cell).any(axis=0)), []
        for (sign, frame), own in zip(sides, owners[:, points] == cell, strict=True):
            for order, weight in smooth.chain_rule(rows := frame[points], derivative, x).items():
                loads = sign * (own if weight is None else own * weight)
                parts.append(drift.root(rows.numbers(x), order) * loads[:, None])
        root = np.sum(parts, axis=0)
        if smooth.profiles:  # the rougher end speaks for both
            root *= np.exp(-smooth.profiles[cell].log[[0, -1]].min() / 2)
        yield first + cell, points, root[:, root.any(axis=0)]
