"""Split a model's coefficients into those that are free and those that are penalised."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr_delete

from bayesmooth.inputs.errors import InputError
from bayesmooth.model.model import Model, Penalty
from bayesmooth.numerics.arrays import Bools, Floats, Ints, triangle
from bayesmooth.solvers.products import Reduced

ALIASED = 1e-7  # a column is dropped if no more than this share of it is new


@dataclass(frozen=True)
class Layout:
    """θ = fixed·β + Σ wiggle·u, with the curves centred and aliased columns dropped."""

    fixed: Floats  # (size, p₀)
    labels: tuple[str, ...]  # of the fixed columns
    owner: Ints  # the curve that each fixed column belongs to, or −1
    wiggles: tuple[tuple[slice, Floats], ...]
    # For every unpenalised column, kept or not: its curve, its coefficient as a mixture of β, and
    # the share of a degree of freedom that it has.
    curves: Ints
    parts: Floats
    shares: Floats

    @classmethod
    def of(cls, model: Model, reduced: Reduced) -> Layout:
        """Keep each unpenalised column that the earlier ones do not span."""
        candidates: list[tuple[str, int, slice, Floats]] = []
        for term, start in zip(model.parametric, model.starts, strict=False):
            place = slice(start, start + term.size)
            pairs = zip(term.labels, term.fixed.T, strict=True)
            candidates += [(label, -1, place, column) for label, column in pairs]
        wiggles = []
        required: list[int] = []
        for j, penalty in enumerate(model.penalties):
            null, wiggle = _centred(penalty, reduced, keep_level=not model.has_intercept)
            if penalty.smooth.options.lam == 0:
                required += range(first := len(candidates) + null.shape[1], first + wiggle.shape[1])
                null, wiggle = np.hstack([null, np.linalg.qr(wiggle)[0]]), wiggle[:, :0]
            for i, column in enumerate(null.T):
                candidates.append((f"{penalty.name}.{i + 1}", j, penalty.columns, column))
            wiggles.append((penalty.columns, wiggle))

        fixed = np.zeros((model.size, len(candidates)))
        for i, (_, _, place, column) in enumerate(candidates):
            fixed[place, i] = column
        kept = _independent(columns := reduced.root @ fixed, centre=model.has_intercept)
        if lost := sorted(set(required) - set(kept)):
            name = model.penalties[candidates[lost[0]][1]].name
            raise InputError(
                f"With lam=0 the data do not determine {name}: it has too many basis functions "
                "for its distinct x. Use fewer, or leave lam out."
            )
        labels = tuple(candidates[i][0] for i in kept)
        curves = np.array([candidate[1] for candidate in candidates], dtype=np.intp)
        levels = np.array([*(p.smooth.balanced for p in model.penalties), False])[curves]
        parts, shares = _balanced(columns, kept, levels)
        return cls(fixed @ parts, labels, curves[kept], tuple(wiggles), curves, parts, shares)

    def free(self, curves: int) -> Floats:
        """Give each curve's unpenalised degrees of freedom."""
        return np.bincount(self.curves + 1, self.shares, curves + 1)[1:]

    def of_curve(self, curve: int) -> Floats:
        """Give a curve's unpenalised coefficients, as mixtures of β."""
        return np.asarray(self.parts[(self.curves == curve) & (self.shares > 1e-6)])


def _balanced(columns: Floats, kept: list[int], levels: Bools) -> tuple[Floats, Floats]:
    """Where the ``levels`` of ``by`` share a line with another term, make theirs sum to zero.

    Otherwise the last would be the baseline, and each level's test would depend on their order.
    """
    parts = np.eye(len(levels))[:, kept]
    shares = parts.sum(axis=1)
    if len(kept) < len(levels) and len(dropped := np.flatnonzero(levels & (shares == 0))):
        norms = np.linalg.norm(columns[:, kept], axis=0)
        spanned = np.linalg.lstsq(columns[:, kept] / norms, columns[:, dropped], rcond=None)[0]
        spanned *= np.abs(spanned) > 1e-9 * np.linalg.norm(columns[:, dropped], axis=0)
        idle = np.eye(len(levels))[:, dropped] - parts @ (spanned / norms[:, None])
        inverse = np.linalg.pinv(idle[levels])
        parts -= idle @ (inverse @ parts[levels])
        shares[levels] = 1 - np.vecdot(idle[levels], inverse.T)
    return parts, shares


def _centred(penalty: Penalty, reduced: Reduced, *, keep_level: bool) -> tuple[Floats, Floats]:
    """Shift a curve's functions to average zero over its rows, unless it multiplies a column."""
    basis = penalty.smooth.basis
    if not penalty.smooth.is_centred:
        return basis.null, penalty.wiggle
    root, constant = reduced.root[:, penalty.columns], basis.null[:, :1]
    ones, means = root @ constant[:, 0], penalty.smooth.means
    mean = ones @ root / (ones @ ones) if means is None else means[penalty.cell]
    null, wiggle = (part - constant * (mean @ part) for part in (basis.null[:, 1:], penalty.wiggle))
    return np.hstack([null, constant]) if keep_level else null, wiggle


def _independent(columns: Floats, *, centre: bool) -> list[int]:
    """Drop dependent columns in order. With ``centre``, size is judged about the first column."""
    rows, count = columns.shape
    upper = np.zeros((count, count))
    upper[:rows] = triangle(columns)
    squares, kept = upper**2, list(range(count))
    least = ALIASED * np.sqrt(squares[centre:].sum(axis=0)) + 1e-13 * np.sqrt(squares.sum(axis=0))
    while (aliased := np.abs(upper.diagonal()) <= least[kept]).any():
        del kept[first := int(aliased.argmax())]
        upper = qr_delete(np.eye(count), upper, first, which="col", check_finite=False)[1]
    return kept
