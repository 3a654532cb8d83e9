"""Choose every λ of a dense problem."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayesmooth.inference.path import Path, Scale
from bayesmooth.inference.saturation import is_saturated, noise_factor
from bayesmooth.inference.search import Record, newton
from bayesmooth.model.model import Penalty
from bayesmooth.numerics.arrays import Bools, Floats
from bayesmooth.solvers.coordinates import Coordinates
from bayesmooth.solvers.dense import Problem, Solved
from bayesmooth.solvers.spectral import Spectrum

SWEEPS = 30
MANY = 8  # curves
QUIETER = 0.5 ** np.array([0, 1, 2, 3, 4, 6, 9, 13])  # shares of σ²


def estimated(penalties: Sequence[Penalty]) -> Bools:
    """Mark the curves whose λ neither ``lam`` nor ``df`` fixes."""
    options = [penalty.smooth.options for penalty in penalties]
    return np.array([o.lam is None and o.df is None for o in options], dtype=bool)


def choose(penalty: Penalty, path: Path) -> float:
    """Give the λ that a curve's options ask for, on its own path."""
    options = penalty.smooth.options
    if options.df is not None:
        return path.with_df(options.df, penalty.smooth.basis.null.shape[1])
    return path.best() if options.lam is None else min(options.lam, path.solver.infinite)


def by_reml(problem: Problem, scale: Scale, penalties: Sequence[Penalty]) -> tuple[Solved, Record]:
    """Alternate Newton's method with a global search along each λ, which escapes local optima."""
    if len(penalties) < 2:
        solved = problem.solve(_alone(problem.coordinates, scale, penalties))
        return solved, Record("global search", scores=(score(solved, scale),))
    found = [
        _search(problem, scale, penalties, starting_lam(problem.coordinates, scale, penalties))
    ]
    if (lam := with_less_noise(found[0][0], scale, penalties)) is not None:
        found.append(_search(problem, scale, penalties, lam))
    solved, record = min(found, key=lambda each: score(each[0], scale))
    if not is_saturated(scale, scale.nullity + solved.edf.sum()):
        return solved, record

    def fitted(factor: float) -> tuple[float, float]:
        moved = problem.solve(noisier(solved, penalties, factor))
        return score(moved, scale), moved.deviance

    moved = problem.solve(noisier(solved, penalties, noise_factor(fitted)))
    return at_stated_df(moved, scale, penalties), record


def noisier(solved: Solved, penalties: Sequence[Penalty], factor: float) -> Floats:
    """Multiply each λ that is not given, since it is σ² over its curve's variance."""
    lam = solved.lam * [factor if p.smooth.options.lam is None else 1.0 for p in penalties]
    infinite = solved.problem.coordinates.infinite
    return np.where(solved.lam < infinite, np.minimum(lam, infinite), solved.lam)


def at_stated_df(solved: Solved, scale: Scale, penalties: Sequence[Penalty]) -> Solved:
    """Bring back each curve that has a ``df``, once the other λ have moved."""
    stated = [j for j, p in enumerate(penalties) if p.smooth.options.df is not None]
    for j in stated * min(len(stated), 4):
        lam = solved.lam.copy()
        lam[j] = _along(solved, scale, j, penalties[j])[0]
        solved = solved.problem.solve(lam)
    return solved


def _search(
    problem: Problem, scale: Scale, penalties: Sequence[Penalty], lam: Floats
) -> tuple[Solved, Record]:
    free = estimated(penalties)
    high = newton_bounds(problem.coordinates)[1]
    scores: tuple[float, ...] = ()
    for _ in range(SWEEPS):
        moving = free & (lam < np.exp(high))
        lam, record = _descend(problem, scale, lam, moving)
        scores += record.scores
        solved, moved = sweep(problem.solve(lam), scale, penalties)
        lam = solved.lam
        if not moved:
            break
    return solved, replace(record, scores=scores, converged=record.converged and not moved)


def starting_lam(coordinates: Coordinates, scale: Scale, penalties: Sequence[Penalty]) -> Floats:
    """Start each λ where it would be alone, but away from the flat ends of its range."""
    lam, (low, high) = _alone(coordinates, scale, penalties), newton_bounds(coordinates)
    inside = np.exp(np.clip(np.log(lam + 1e-300), low + 20, high - 4))
    return np.where(estimated(penalties) & (low < high), inside, lam)


def with_less_noise(solved: Solved, scale: Scale, penalties: Sequence[Penalty]) -> Floats | None:
    """Give the λ of another optimum, at a smaller σ, if there seems to be one.

    Curves that are all too straight swell the σ that they share, and then none gains by bending
    alone. So σ² is lowered in steps, and each λ chosen as if it were known.
    """
    problem, free = solved.problem, np.flatnonzero(estimated(penalties))
    deviances = solved.deviance * QUIETER[QUIETER * solved.deviance > 0.7 * problem.rss]
    if scale.known or len(free) < 2 or len(deviances) < 2:
        return None
    lams = np.tile(solved.lam, (len(deviances), 1))
    for j in free:
        path = Path(problem.coordinates.spectra[j], scale)
        misfit, logdet = path.solver.likelihood(path.grid)
        best = np.argmin(np.outer(scale.dof / deviances, misfit) + logdet, axis=1)
        lams[:, j] = np.exp(path.grid[best])
    scores = np.array([score(problem.solve(lam), scale) for lam in lams])
    dips = 1 + np.flatnonzero(np.diff(scores) < -1e-3)
    return lams[dips[scores[dips].argmin()]] if len(dips) else None


def _alone(coordinates: Coordinates, scale: Scale, penalties: Sequence[Penalty]) -> Floats:
    pairs = zip(penalties, coordinates.spectra, strict=True)
    return np.array([choose(penalty, Path(spectrum, scale)) for penalty, spectrum in pairs])


def score(solved: Solved, scale: Scale) -> float:
    """The REML criterion."""
    return float(scale.score(solved.deviance, solved.logdet))


def newton_bounds(coordinates: Coordinates) -> tuple[Floats, Floats]:
    """Give the range of each log λ. At the top, a curve has a hundredth of a wiggle left."""
    low, high = np.array([(s.bounds[0], _top(s)) for s in coordinates.spectra]).reshape(-1, 2).T
    return low, high


def _top(spectrum: Spectrum) -> float:
    return spectrum.bounds[1] - 7 * bool(spectrum.rank)


def sweep(solved: Solved, scale: Scale, penalties: Sequence[Penalty]) -> tuple[Solved, bool]:
    """Search along each λ in turn, and say whether that gained anything."""
    problem = solved.problem
    free = [j for j, p in enumerate(penalties) if p.smooth.options.lam is None]
    if len(free) > MANY:  # they seldom interact, and then one factorisation serves them all
        lam, gains = solved.lam.copy(), []
        for j in free:
            lam[j], gained = _along(solved, scale, j, penalties[j])
            gains.append(gained)
        if np.array_equal(lam, solved.lam):
            return solved, False
        with suppress(np.linalg.LinAlgError):
            joint = problem.solve(lam)
            if score(joint, scale) < score(solved, scale) + (-1e-6 if any(gains) else 1e-4):
                return joint, any(gains)
    moved = False
    for j in free:
        lam = solved.lam.copy()
        lam[j], gained = _along(solved, scale, j, penalties[j])
        if lam[j] != solved.lam[j]:
            with suppress(np.linalg.LinAlgError):
                solved, moved = problem.solve(lam), moved or gained
    return solved, moved


def _along(solved: Solved, scale: Scale, j: int, penalty: Penalty) -> tuple[float, bool]:
    """Give the best λ for one curve, which is its present one unless the move matters."""
    own = solved.problem.coordinates.spectra[j]
    path = Path(solved.conditional(j).spectrum, scale)
    best = choose(penalty, path)
    lam = own.infinite if best >= path.solver.infinite else best
    before, after = np.log([solved.lam[j], lam])
    if penalty.smooth.options.df is not None:
        gained = abs(after - before) > 1e-7
    else:
        gained = -np.diff(path.score(np.array([before, after])))[0] > 1e-6
    straightened = after >= _top(own) and abs(after - before) > 1e-3
    return lam if gained or straightened else solved.lam[j], bool(gained)


def _descend(problem: Problem, scale: Scale, lam: Floats, moving: Bools) -> tuple[Floats, Record]:
    def filled(log_lam: Floats) -> Floats:
        full = lam.copy()
        full[moving] = np.exp(log_lam)
        return full

    def objective(log_lam: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        solved = problem.solve(filled(log_lam))

        def derivatives() -> tuple[Floats, Floats]:
            gradient, hessian = score_derivatives(solved, scale)
            return gradient[moving], hessian[np.ix_(moving, moving)]

        return score(solved, scale), derivatives

    low, high = newton_bounds(problem.coordinates)
    found, record = newton(objective, np.log(lam[moving]), low[moving], high[moving])
    return filled(found), record


def score_derivatives(solved: Solved, scale: Scale) -> tuple[Floats, Floats]:
    """The exact gradient and Hessian of the REML criterion in log λ."""
    (rise, bend), (shrink, curvature) = solved.derivatives()
    first, second = scale.slopes(solved.deviance)
    share = rise / solved.deviance
    return first * rise + shrink, first * bend + second * np.outer(share, share) + curvature
