"""Find the REML estimates of every λ and of the groups' covariances."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from bayesmooth.inference import restarts
from bayesmooth.inference.hierarchy import LIMIT
from bayesmooth.inference.marginal import Gaussian, Marginal
from bayesmooth.inference.path import Path, choose
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.search import Record, newton

SWEEPS = 30  # rounds of a search, after which it is reported as not converged
MANY = 8  # curves, past which a sweep first tries to move all their λ at once


def optimise(marginal: Marginal, start: Gaussian | None = None) -> tuple[Gaussian, Record]:
    """Search from an earlier fit or from a rough one, and again wherever another dip shows."""
    pairs = zip(marginal.model.penalties, marginal.coordinates.spectra, strict=True)
    if marginal.patterns and start is not None:
        first = marginal.at(start.t, start.solved.lam)
    else:
        lam = np.array([choose(penalty, Path(own, marginal.scale)) for penalty, own in pairs])
        if len(lam) < 2 and not marginal.patterns:
            found = marginal.given((), lam)
            return found, Record("global search", scores=(found.score,))
        # Each λ starts where it would be alone, but away from the flat ends of its range.
        low, high = _bounds(marginal)
        inside = np.exp(np.clip(np.log(lam + 1e-300), low + 20, high - 4))
        first = restarts.rough(marginal, np.where(marginal.model.free & (low < high), inside, lam))
    fits = [_settled(first)]
    others = [restarts.quieter(fits[0][0]), None if start else restarts.wigglier(fits[0][0])]
    fits += [_settled(other) for other in others if other is not None]
    return min(fits, key=lambda each: each[0].score)


def _settled(fit: Gaussian) -> tuple[Gaussian, Record]:
    """Run Newton's method, then look for a way out along each λ and each boundary, and repeat."""
    scores: tuple[float, ...] = ()
    for _ in range(SWEEPS):
        fit, record = _descend(fit)
        scores += record.scores
        fit, moved = _sweep(fit)
        if (freed := restarts.off_the_boundary(fit)) is not None:
            fit, moved = freed, True
        if not moved:
            break
    noisy = fit.solved.rss > 1e3 * fit.marginal.floor
    stuck = moved or (noisy and np.abs(fit.t).max(initial=0.0) >= LIMIT - 1e-9)
    return _snapped(fit), replace(record, scores=scores, converged=record.converged and not stuck)


def _bounds(marginal: Marginal) -> Floats:
    """Give the range of each log λ. At the top, a curve has a hundredth of a wiggle left."""
    spectra = marginal.coordinates.spectra
    return np.reshape([(s.bounds[0], s.bounds[1] - 7 * bool(s.rank)) for s in spectra], (-1, 2)).T


def _descend(fit: Gaussian) -> tuple[Gaussian, Record]:
    marginal, count, lam = fit.marginal, len(fit.t), fit.solved.lam
    low, high = _bounds(marginal)
    moving = marginal.model.free & (lam < np.exp(high))
    active = np.append(np.ones(count, dtype=bool), moving)

    def at(point: Floats) -> Gaussian:
        filled = lam.copy()
        filled[moving] = np.exp(point[count:])
        return marginal.at(point[:count], filled)

    def objective(point: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        here = at(point)

        def derivatives() -> tuple[Floats, Floats]:
            gradient, hessian = marginal.scale.derivatives(here)
            return gradient[active], hessian[np.ix_(active, active)]

        return here.score, derivatives

    start, limits = np.append(fit.t, np.log(lam[moving])), np.full(count, LIMIT)
    low, high = np.append(-limits, low[moving]), np.append(limits, high[moving])
    found, record = newton(objective, start, low, high, tolerance=1e-8 if count else 1e-9)
    return at(found), record


def _sweep(fit: Gaussian) -> tuple[Gaussian, bool]:
    """Search globally along each λ in turn, and say whether that gained anything."""
    penalties = fit.marginal.model.penalties
    free = [j for j, p in enumerate(penalties) if p.smooth.options.lam is None]
    if len(free) > MANY:  # they seldom interact, and then one factorisation serves them all
        lam = fit.solved.lam.copy()
        lam[free], gains = np.transpose([_along(fit, j) for j in free])
        if np.array_equal(lam, fit.solved.lam):
            return fit, False
        with suppress(np.linalg.LinAlgError):
            if (joint := fit.retuned(lam)).score < fit.score + (-1e-6 if any(gains) else 1e-4):
                return joint, any(gains)
    moved = False
    for j in free:
        lam = fit.solved.lam.copy()
        lam[j], gained = _along(fit, j)
        if lam[j] != fit.solved.lam[j]:
            with suppress(np.linalg.LinAlgError):
                fit, moved = fit.retuned(lam), moved or gained
    return fit, moved


def at_stated_df(fit: Gaussian) -> Gaussian:
    """Bring back each curve that has a ``df``, once the other variances have moved."""
    penalties = fit.marginal.model.penalties
    stated = [j for j, p in enumerate(penalties) if p.smooth.options.df is not None]
    for j in stated * 4:
        lam = fit.solved.lam.copy()
        lam[j] = _along(fit, j)[0]
        fit = fit.retuned(lam)
    return fit


def _along(fit: Gaussian, j: int) -> tuple[float, bool]:
    """Give the best λ for one curve, which is its present one unless the move matters."""
    marginal, present = fit.marginal, fit.solved.lam[j]
    penalty, own = marginal.model.penalties[j], marginal.coordinates.spectra[j]
    path = Path(fit.solved.conditional(j).spectrum, marginal.scale)
    best = choose(penalty, path)
    lam = own.infinite if best >= path.solver.infinite else best
    before, after = np.log([present, lam])
    if penalty.smooth.options.df is not None:
        gained = abs(after - before) > 1e-7
    else:
        gained = -np.diff(path.score(np.array([before, after])))[0] > 1e-6
    straightened = after >= own.bounds[1] - 7 * bool(own.rank) and abs(after - before) > 1e-3
    return lam if gained or straightened else present, bool(gained)


def _snapped(fit: Gaussian) -> Gaussian:
    """Set to exactly zero whatever group variance the criterion cannot tell from it."""
    t, idle = fit.t, [np.zeros(0, dtype=bool)]
    for pattern, part in zip(fit.marginal.patterns, fit.sensitivities, strict=True):
        seen = part.information.diagonal() > 1e-9 * part.alone.sum(axis=0).diagonal()
        idle.append(np.abs(pattern.shapes).sum(axis=2) @ seen == 0)
    for chosen in (np.concatenate(idle) | (np.abs(t) < 3e-3), np.abs(t) < 1e-4):
        if chosen.any():
            trial = fit.marginal.at(np.where(chosen, 0.0, t), fit.solved.lam)
            if trial.score < fit.score + 1e-6:
                return trial
    return fit
