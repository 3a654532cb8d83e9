"""Cross-validation criteria along one λ of a dense problem, and the search over all of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmooth.inference.observations import Observations
from bayesmooth.inference.path import Path, Scale
from bayesmooth.inference.search import Record
from bayesmooth.inference.selection import SWEEPS, choose
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.numerics.threads import in_parallel
from bayesmooth.solvers.conditional import Conditional
from bayesmooth.solvers.dense import Solved


def left_out(residuals: Floats, leverage: Floats) -> Floats:
    """Sum the squared leave-one-out errors down the rows. A row that fits itself has none."""
    kept = 1 - leverage
    squares = np.sum((residuals / np.maximum(kept, 1e-7)) ** 2, axis=0)
    return np.where(kept.min(axis=0) > 1e-7, squares, np.inf)


@dataclass(frozen=True)
class Along:
    """A fit as one λ moves: its mean and covariance change only in that penalty's directions."""

    solved: Solved
    j: int
    scale: Scale
    model: Model
    observations: Observations

    @cached_property
    def conditional(self) -> Conditional:
        """The problem for this λ alone."""
        return self.solved.conditional(self.j)

    def sums(self, log_lam: Floats) -> tuple[Floats, Floats]:
        """The residual sum of squares, and the degrees of freedom of the whole model."""
        problem, (shift, widen) = self.solved.problem, self._changes(log_lam)
        reach = problem.design @ self.conditional.response
        rss = problem.rss + ((self.solved.residual[:, None] - reach @ shift) ** 2).sum(axis=0)
        return rss, self.scale.nullity + self.solved.edf.sum() + (reach**2).sum(axis=0) @ widen

    def gcv(self, log_lam: Floats) -> Floats:
        """Generalised cross-validation."""
        return self.scale.gcv(*self.sums(log_lam))

    def cv(self, log_lam: Floats) -> Floats:
        """The weighted mean square of the leave-one-out errors."""
        shift, widen = self._changes(log_lam)
        transform = self.solved.problem.coordinates.transform
        # The rows end with the response: it gets a coefficient of 1, and no variance.
        misfit = np.append(transform @ -self.solved.mean, 1.0)
        root = np.pad(transform @ self.solved.root, ((0, 1), (0, 0)))
        directions = np.pad(transform @ self.conditional.response, ((0, 1), (0, 0)))
        covariance = root @ root.T

        def total(piece: slice) -> Floats:
            rows = self.observations.whitened(self.model, piece)
            residuals, leverage = rows @ misfit, rows.quadratic(covariance)
            out = np.zeros(len(log_lam))
            for part in chunks(len(rows), 500):
                reach = rows[part] @ directions
                out += left_out(
                    residuals[part, None] - reach @ shift, leverage[part, None] + reach**2 @ widen
                )
            return out

        return np.asarray(sum(in_parallel(total, chunks(self.scale.n))) / self.scale.n)

    def _changes(self, log_lam: Floats) -> tuple[Floats, Floats]:
        spectrum = self.conditional.spectrum
        both = np.append(log_lam, np.log(max(self.solved.lam[self.j], 1e-300)))
        means = spectrum.means(both).T
        variances = (spectrum.s > 0)[:, None] / (spectrum.eigenvalues[:, None] + np.exp(both))
        return means[:, :-1] - means[:, -1:], variances[:, :-1] - variances[:, -1:]


def by_validation(
    start: Solved, select: str, scale: Scale, model: Model, observations: Observations
) -> tuple[Solved, Record]:
    """Search globally along each λ in turn, until none moves."""
    solved, penalties, scores = start, model.penalties, []
    moving: Sequence[int] = [j for j, p in enumerate(penalties) if p.smooth.options.lam is None]
    for _ in range(SWEEPS):
        before = solved.edf
        for j in moving:
            along = Along(solved, j, scale, model, observations)
            path, lam = Path(along.conditional.spectrum, scale), solved.lam.copy()
            criterion = getattr(along, select)
            by_df = penalties[j].smooth.options.df is not None
            best = choose(penalties[j], path) if by_df else path.best(criterion)
            infinite = solved.problem.coordinates.infinite[j]
            lam[j] = infinite if best >= path.solver.infinite else best
            solved = solved.problem.solve(lam)
        scores.append(float(criterion(np.log(lam[[j]]))[0]))
        converged = len(moving) == 1 or np.abs(solved.edf - before).max() < 1e-4
        if converged:
            break
    return solved, Record("global search", bool(converged), tuple(scores))
