"""Places from which to start a search, where REML has several dips or a stationary boundary."""

import numpy as np

from bayesmooth.inference.hierarchy import LIMIT
from bayesmooth.inference.marginal import Gaussian, Marginal
from bayesmooth.inference.path import Path
from bayesmooth.numerics.arrays import Floats

QUIETER = 0.5 ** np.array([0, 1, 2, 3, 4, 6, 9, 13])  # the shares of σ² that are tried
WIGGLIER = np.array([1.5, 3.0, 4.5, 6.0, 7.5, 9.0])  # and the additions to t for groups' wiggles


def rough(marginal: Marginal, lam: Floats) -> Gaussian:
    """Bring each group variance to the right order of size by Fellner and Schall's updates."""
    sds = [pattern.unit.copy() for pattern in marginal.patterns]
    for step in range(4):
        t = [p.parameters(np.diag(sd**2)) for p, sd in zip(marginal.patterns, sds, strict=True)]
        fit = marginal.at(np.clip(np.concatenate([[], *t]), -LIMIT, LIMIT), lam)
        if step == 3 or not sds:
            break
        weight = marginal.scale.precision(fit.deviance)
        for pattern, sd, part in zip(marginal.patterns, sds, fit.sensitivities, strict=True):
            sums = np.stack([weight * (part.scores**2).sum(axis=0), part.information.diagonal()])
            sums[:, pattern.correlated :] = sums[:, pattern.correlated :].sum(axis=1, keepdims=True)
            sd *= np.sqrt(np.clip(sums[0] / np.maximum(sums[1], 1e-300), 0.3, 100))
    return fit


def quieter(fit: Gaussian) -> Gaussian | None:
    """Look for another dip at a smaller σ.

    Curves that are all too straight swell the σ that they share, and then none gains by bending
    alone. So σ² is lowered in steps, and each λ chosen as if it were known.
    """
    marginal, scale = fit.marginal, fit.marginal.scale
    free = np.flatnonzero(marginal.model.free)
    deviances = fit.deviance * QUIETER[QUIETER * fit.deviance > 0.7 * fit.reduced.rss]
    if scale.known or len(free) < 2 or len(deviances) < 2:
        return None
    lams = np.tile(fit.solved.lam, (len(deviances), 1))
    for j in free:
        path = Path(marginal.coordinates.spectra[j], scale)
        misfit, logdet = path.likelihood
        best = np.argmin(np.outer(scale.dof / deviances, misfit) + logdet, axis=1)
        lams[:, j] = np.exp(path.grid[best])
    scores = np.array([fit.retuned(lam).score for lam in lams])
    dips = 1 + np.flatnonzero(np.diff(scores) < -1e-3)
    return rough(marginal, lams[dips[scores[dips].argmin()]]) if len(dips) else None


def wigglier(fit: Gaussian) -> Gaussian | None:
    """Look for another dip along the size of each random term's wiggles.

    A quick wave in each group passes for noise until that size is far larger.
    """
    marginal, t, dips = fit.marginal, fit.t, []
    for pattern, own in zip(marginal.patterns, marginal.split(np.arange(len(t))), strict=True):
        if len(pattern.unit) == pattern.correlated:
            continue
        sizes, last = np.minimum(abs(t[own[-1]]) + WIGGLIER, LIMIT), np.arange(len(t)) == own[-1]
        trials = (marginal.at(np.where(last, s, t), fit.solved.lam) for s in np.roll(sizes, 1))
        least, before = next(trials).deviance, fit
        for trial in trials:
            if trial.score < before.score - 1e-3:
                dips.append(trial)
            if marginal.scale.score(least, trial.logdet) > fit.score:  # no later one can be lower
                break
            before = trial
    return min(dips, key=lambda dip: dip.score, default=None)


def off_the_boundary(fit: Gaussian) -> Gaussian | None:
    """A factor of zero is always stationary: add variance if the criterion falls that way."""
    marginal, parts = fit.marginal, fit.marginal.split(fit.t)
    for j, (pattern, part) in enumerate(zip(marginal.patterns, fit.sensitivities, strict=True)):
        c, unit = pattern.correlated, pattern.unit
        standard = part.slope(marginal.scale.precision(fit.deviance)) * np.outer(unit, unit)
        values, vectors = np.linalg.eigh(standard[:c, :c])
        ways = [(np.trace(standard[c:, c:]), np.diag(unit**2 * (np.arange(len(unit)) >= c)))]
        if c:
            way = unit * np.pad(vectors[:, 0], (0, len(unit) - c))
            ways.append((values[0], np.outer(way, way)))
        for added in (size * way for size in (0.1, 0.003) for fall, way in ways if fall < -0.01):
            own = pattern.parameters(fit.factors[j] @ fit.factors[j].T + added)
            trial = marginal.at(np.concatenate([*parts[:j], own, *parts[j + 1 :]]), fit.solved.lam)
            if trial.score < fit.score - 1e-5:
                return trial
    return None
