"""Cross-validation criteria along one λ of a dense problem, and the search over all of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmooth.inference.marginal import Gaussian
from bayesmooth.inference.optimise import SWEEPS
from bayesmooth.inference.path import Path, choose
from bayesmooth.numerics.arrays import Floats, chunks
from bayesmooth.numerics.search import Record
from bayesmooth.numerics.threads import in_parallel
from bayesmooth.solvers.conditional import Conditional


def left_out(residuals: Floats, leverage: Floats) -> Floats:
    """Sum the squared leave-one-out errors down the rows. A row that fits itself has none."""
    kept = 1 - leverage
    squares = np.sum((residuals / np.maximum(kept, 1e-7)) ** 2, axis=0)
    return np.where(kept.min(axis=0) > 1e-7, squares, np.inf)


@dataclass(frozen=True)
class Criteria:
    """A fit as one λ moves: its mean and covariance change only in that penalty's directions."""

    fit: Gaussian
    j: int

    @cached_property
    def conditional(self) -> Conditional:
        """The problem for this λ alone."""
        return self.fit.solved.conditional(self.j)

    def sums(self, log_lam: Floats) -> tuple[Floats, Floats]:
        """The residual sum of squares, and the degrees of freedom of the whole model."""
        problem, (shift, widen) = self.fit.solved.problem, self._changes(log_lam)
        reach = problem.design @ self.conditional.response
        rss = problem.rss + ((self.fit.solved.residual[:, None] - reach @ shift) ** 2).sum(axis=0)
        return rss, self.fit.marginal.scale.nullity + self.fit.solved.edf.sum() + (reach**2).sum(
            axis=0
        ) @ widen

    def gcv(self, log_lam: Floats) -> Floats:
        """Generalised cross-validation."""
        return self.fit.marginal.scale.gcv(*self.sums(log_lam))

    def cv(self, log_lam: Floats) -> Floats:
        """The weighted mean square of the leave-one-out errors."""
        shift, widen = self._changes(log_lam)
        transform = self.fit.solved.problem.coordinates.transform
        # The rows end with the response: it gets a coefficient of 1, and no variance.
        misfit = np.append(transform @ -self.fit.solved.mean, 1.0)
        root = np.pad(transform @ self.fit.solved.root, ((0, 1), (0, 0)))
        directions = np.pad(transform @ self.conditional.response, ((0, 1), (0, 0)))
        covariance = root @ root.T

        def total(piece: slice) -> Floats:
            rows = self.fit.marginal.observations.whitened(self.fit.marginal.model, piece)
            residuals, leverage = rows @ misfit, rows.quadratic(covariance)
            out = np.zeros(len(log_lam))
            for part in chunks(len(rows), 500):
                reach = rows[part] @ directions
                out += left_out(
                    residuals[part, None] - reach @ shift, leverage[part, None] + reach**2 @ widen
                )
            return out

        return np.asarray(
            sum(in_parallel(total, chunks(self.fit.marginal.scale.n))) / self.fit.marginal.scale.n
        )

    def _changes(self, log_lam: Floats) -> tuple[Floats, Floats]:
        spectrum = self.conditional.spectrum
        both = np.append(log_lam, np.log(max(self.fit.solved.lam[self.j], 1e-300)))
        means = spectrum.means(both).T
        variances = (spectrum.s > 0)[:, None] / (spectrum.eigenvalues[:, None] + np.exp(both))
        return means[:, :-1] - means[:, -1:], variances[:, :-1] - variances[:, -1:]


def by_validation(fit: Gaussian, select: str) -> tuple[Gaussian, Record]:
    """Search globally along each λ in turn, until none moves."""
    marginal, penalties, scores = fit.marginal, fit.marginal.model.penalties, []
    moving = [j for j, p in enumerate(penalties) if p.smooth.options.lam is None]
    for _ in range(SWEEPS):
        before = fit.solved.edf
        for j in moving:
            criteria, lam = Criteria(fit, j), fit.solved.lam.copy()
            path, criterion = (
                Path(criteria.conditional.spectrum, marginal.scale),
                getattr(criteria, select),
            )
            best = path.best(criterion) if penalties[j].is_free else choose(penalties[j], path)
            lam[j] = marginal.coordinates.infinite[j] if best >= path.solver.infinite else best
            fit = fit.retuned(lam)
        scores.append(float(criterion(np.log(lam[[j]]))[0]))
        converged = len(moving) == 1 or np.abs(fit.solved.edf - before).max() < 1e-4
        if converged:
            break
    return fit, Record("global search", bool(converged), tuple(scores))
