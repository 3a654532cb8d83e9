"""All the terms of a model, side by side."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.model.frame import Frame, Schema
from bayesmooth.model.groups import Random
from bayesmooth.model.surface import Surface
from bayesmooth.model.term import VALUE, Derivative, Parametric, Roughness, Smooth, Term
from bayesmooth.numerics.arrays import Bools, Floats, Ints, chunks
from bayesmooth.numerics.rows import Rows
from bayesmooth.numerics.threads import in_parallel


@dataclass(frozen=True)
class Penalty:
    """One curve: a block of columns with its own λ."""

    name: str
    smooth: Smooth
    term: int  # its place among the smooths
    cell: int
    columns: slice

    @property
    def profile(self) -> Roughness | None:
        """How its λ varies along x, if it does."""
        return self.smooth.profiles[self.cell] if self.smooth.profiles else None

    @property
    def is_free(self) -> bool:
        """Whether neither ``lam`` nor ``df`` fixes its λ."""
        return self.smooth.options.lam is None and self.smooth.options.df is None

    @property
    def wiggle(self) -> Floats:
        """Its penalised directions, which share one λ."""
        wiggle, logs = self.smooth.basis.wiggle, self.departures
        return wiggle if logs is None else wiggle * np.exp(-logs / 2)

    @cached_property
    def departures(self) -> Floats | None:
        """How far each wiggle's log λ is from the curve's, if a profile or a balance parts them."""
        if isinstance(self.smooth, Surface):
            return np.asarray(self.smooth.balance.logs(self.smooth.balances[self.cell]))
        return None if self.profile is None else self.profile.log

    @property
    def is_local(self) -> bool:
        """Whether those departures were estimated."""
        if isinstance(self.smooth, Surface):
            return bool(self.smooth.open.any())
        return self.profile is not None


@dataclass(frozen=True)
class Model:
    """The design is the parametric terms' columns, then the smooths', then the groups'."""

    schema: Schema
    parametric: tuple[Parametric, ...]
    smooths: tuple[Smooth, ...]
    random: tuple[Random, ...] = ()

    @property
    def terms(self) -> tuple[Term, ...]:
        """Every term, in the order of the columns."""
        return (*self.parametric, *self.smooths, *self.random)

    @cached_property
    def starts(self) -> list[int]:
        """Where each term's columns begin, and where the last ends."""
        starts = [0]
        for term in self.terms:
            starts.append(starts[-1] + term.size)
        return starts

    @property
    def size(self) -> int:
        """The number of columns before the groups'."""
        return self.starts[len(self.parametric) + len(self.smooths)]

    @property
    def has_intercept(self) -> bool:
        """Whether the first column is the constant."""
        return bool(self.parametric) and not self.parametric[0].columns

    @cached_property
    def penalties(self) -> list[Penalty]:
        """Every curve, in term order and then level order."""
        found = []
        for term, smooth in enumerate(self.smooths):
            for cell, name in enumerate(smooth.curve_names):
                start = self.starts[len(self.parametric) + term] + cell * smooth.cell_size
                columns = slice(start, start + smooth.cell_size)
                found.append(Penalty(name, smooth, term, cell, columns))
        return found

    @cached_property
    def free(self) -> Bools:
        """Mark the curves whose λ is to be estimated."""
        return np.array([penalty.is_free for penalty in self.penalties], dtype=bool)

    @cached_property
    def cells(self) -> Ints | None:
        """A row of columns for each level of the ``by`` factor that has most of them."""
        found = []
        for by in (factor for smooth in self.smooths for factor in smooth.factors):
            if len(by.levels) == 1:
                continue
            parts = []
            for term, start in zip((*self.parametric, *self.smooths), self.starts, strict=False):
                names = [factor.name for factor in reversed(term.factors)]
                if by.name in names:
                    shape = [len(factor.levels) for factor in reversed(term.factors)]
                    own = np.arange(start, start + term.size).reshape(*shape, -1)
                    parts.append(own.swapaxes(0, names.index(by.name)).reshape(len(by.levels), -1))
            found.append(np.hstack(parts))
        return max(found, key=np.size, default=None)

    def labels(self) -> list[str]:
        """Name every column, by its term and its place there."""
        counts: Counter[str] = Counter()
        names = []
        for term in self.terms:
            names += [f"{term.name}.{counts[term.name] + i + 1}" for i in range(term.size)]
            counts[term.name] += term.size
        return names

    def with_smooth(self, term: int, **changes: Any) -> Model:
        """Change one smooth's basis or options."""
        stale: dict[str, Any] = {"means": None, "candidates": None} if "basis" in changes else {}
        return self.replacing(term, replace(self.smooths[term], **stale | changes))

    def replacing(self, term: int, smooth: Smooth) -> Model:
        """Put another smooth in the place of one."""
        return replace(self, smooths=(*self.smooths[:term], smooth, *self.smooths[term + 1 :]))

    def column_sums(self, frame: Frame, weights: Floats) -> list[Floats]:
        """Give the weighted sums of each smooth's columns."""
        sums = [np.zeros(smooth.size) for smooth in self.smooths]
        for smooth, total in zip(self.smooths, sums, strict=True):
            for part in chunks(frame.n):
                total += smooth.rows(frame[part]).sums(weights[part])
        return sums

    def centred(self, sums: list[Floats]) -> Model:
        """Fix where each curve is centred, so that no model of the noise can move that."""
        model = self
        for term, smooth in enumerate(self.smooths):
            if smooth.means is None and smooth.is_centred and smooth.basis.wiggle.size:
                each = sums[term].reshape(-1, smooth.cell_size)
                model = model.with_smooth(term, means=each / (each @ smooth.basis.null[:, :1]))
        return model

    def resized(self, term: int, x: Covariate, k: int) -> Model:
        """Give one smooth k functions."""
        return self.with_smooth(term, basis=self.smooths[term].options.build(x, k))

    def blocks(
        self, frame: Frame, derivative: Derivative = VALUE, only: Collection[str] | None = None
    ) -> list[Rows]:
        """Give each term's design; terms that are not among ``only`` are left empty."""
        return [
            term.rows(frame, derivative)
            if only is None or term.name in only
            else Rows.empty(frame.n, term.size)
            for term in self.terms
        ]

    def rows(
        self, frame: Frame, derivative: Derivative = VALUE, only: Collection[str] | None = None
    ) -> Rows:
        """Give the design."""
        return Rows.side_by_side(self.blocks(frame, derivative, only))

    def shared_rows(self, frame: Frame) -> list[Rows]:
        """Give the design of each term that is not random."""
        return [term.rows(frame) for term in (*self.parametric, *self.smooths)]

    def evaluate(self, frame: Frame, coefficients: Floats) -> Floats:
        """Give Bθ without holding B. θ may have several columns."""
        out = np.zeros((frame.n, *coefficients.shape[1:]))

        def fill(part: slice) -> None:
            for start, block in zip(self.starts, self.blocks(frame[part]), strict=False):
                out[part] += block @ coefficients[start : start + block.size]

        list(in_parallel(fill, chunks(frame.n)))
        return out
