"""A smooth of two or three coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.spatial import KDTree

from bayesmooth.bases.balance import TEXTBOOK, Balance
from bayesmooth.bases.surface import Covariates, SurfaceOptions
from bayesmooth.inputs.errors import InputError
from bayesmooth.model.expressions import Expression
from bayesmooth.model.frame import Frame
from bayesmooth.model.term import Derivative, Smooth, cells
from bayesmooth.numerics.arrays import Bools, Floats, Ints
from bayesmooth.numerics.rows import Rows

BINS = 60  # along each coordinate, to which the places of the readings are rounded
FAR = 0.1  # the share of the coordinates' ranges beyond which a point is far from every reading


@dataclass(frozen=True)
class Support:
    """Roughly where the readings lie, on coordinates that each run from 0 to 1."""

    low: Floats
    high: Floats
    periods: Floats  # 0 for a coordinate that does not repeat
    taken: Ints  # the bins that hold a reading, numbered within and then across the levels of by

    @classmethod
    def of(cls, x: Covariates, periods: Sequence[float], cell: Ints) -> Support:
        """Note the bins in which each level has readings."""
        low, high = np.transpose([own.distinct[[0, -1]] for own in x.margins])
        blank = cls(low, high, np.array(periods), cell[:0])
        codes = cell.astype(np.int64)
        for own in blank.scaled(np.array([own.values for own in x.margins])):
            codes = codes * BINS + np.minimum(own * BINS, BINS - 1).astype(np.int64)
        return replace(blank, taken=np.sort(pd.unique(codes)))

    def scaled(self, x: Floats) -> Floats:
        """Give shares of each coordinate's range, or of its cycle."""
        repeats = self.periods > 0
        shares = (x - self.low[:, None]) / np.where(repeats, self.periods, self.high - self.low)[
            :, None
        ]
        shares[repeats] = np.round(shares[repeats], 9) % 1.0
        return np.asarray(shares)

    def excludes(self, x: Floats, cell: Ints) -> Bools:
        """Mark the points that lie outside the ranges, or far from every reading of their level."""
        shares, count = self.scaled(x).T, len(self.low)
        far = (np.abs(shares - 0.5) > 0.5 + 1e-9).any(axis=1)
        level, *bins = np.unravel_index(
            self.taken, (self.taken.max(initial=0) + 1, *[BINS] * count)
        )
        for own in np.unique(cell[~far]):
            centres = (np.transpose(bins)[level == own] + 0.5) / BINS
            tree, rows = KDTree(centres, boxsize=1.0 * (self.periods > 0)), ~far & (cell == own)
            # Where the readings are few or on a coarse grid, the gaps between them are not far.
            spacing = np.median(tree.query(centres, 2 * count)[0][:, -1].clip(None, 1.0))
            far[rows] = tree.query(shares[rows])[0] > max(FAR, 1.15 * spacing)
        return np.asarray(far)


@dataclass(frozen=True, kw_only=True)
class Surface(Smooth):
    """One penalised surface, or one for each level of a factor. ``x`` is its first coordinate."""

    options: SurfaceOptions
    others: tuple[Expression, ...]
    support: Support
    balances: Floats  # (cells, parameters), as ``Balance`` takes them

    @property
    def margins(self) -> tuple[Expression, ...]:
        """The coordinates."""
        return (*super().margins, *self.others)

    @property
    def balance(self) -> Balance:
        """How the penalty is shared among the wiggles."""
        assert self.basis.balance is not None
        return self.basis.balance

    @cached_property
    def open(self) -> Bools:
        """Mark the parameters of the balance that are estimated."""
        options, balance = self.options, self.balance
        found = np.array(
            [True] * (balance.margins - 1) + [getattr(options, n) is None for n in TEXTBOOK]
        )
        found[-1] &= np.ptp(balance.mixed) > 0
        return np.asarray(found & (options.lam is None))

    def resized(self, x: Covariates, sizes: Sequence[int]) -> Surface:
        """The same surface with other numbers of functions."""
        found = replace(self, basis=self.options.sized(x, sizes), means=None)
        if (lam := self.options.lam) is None:
            return found
        before, after = (own.balance.overall(1.0, self.balances[0]) for own in (self, found))
        return replace(found, options=replace(self.options, lam=lam * after / before))

    def neutral(self) -> Surface:
        """The same surface, with what was estimated of its balance held at the textbook's value."""
        found = replace(self, balances=np.where(self.open, self.balance.textbook, self.balances))
        vars(found)["open"] = np.zeros_like(self.open)
        return found

    def chosen(self, cell: int, lam: float) -> dict[str, Any]:
        """The options that give one level's surface, whose wiggles together have this λ."""
        u = self.balances[cell]
        lams = self.balance.lams(lam, u)
        pairs = zip(TEXTBOOK, u[-3:], self.balance.textbook[-3:], strict=True)
        found = {name: np.exp(own).item() for name, own, usual in pairs if own != usual}
        return {"lam": lams if lams[1:] else lams[0]} | found

    def coordinates(self, frame: Frame) -> Floats:
        """Evaluate the coordinates, one in each row."""
        return np.array([frame.numbers(margin) for margin in self.margins])

    def _local_rows(self, frame: Frame, derivative: Derivative) -> Rows:
        along = [j for j, own in enumerate(self.margins) if derivative.column in own.columns]
        if derivative.order and along[1:]:
            raise InputError(
                f"Several coordinates of {self.name} change with {derivative.column}. Make them "
                "columns of the data, and take the derivative along one of those."
            )
        x, j = self.coordinates(frame), min(along, default=0)
        functions: Any = self.functions
        weights = self.chain_rule(frame, derivative, self.margins[j])
        return Rows.combined((functions.rows(x, order, j), w) for order, w in weights.items())

    def extrapolated(self, frame: Frame) -> Bools:
        """Mark the rows that lie far from every reading of their cell."""
        return self.support.excludes(self.coordinates(frame), cells(self.factors, frame))
