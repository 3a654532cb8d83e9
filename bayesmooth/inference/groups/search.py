"""Find the REML covariances and λ of a model with groups."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bayesmooth.inference.groups.covariances import State, System
from bayesmooth.inference.saturation import is_saturated, noise_factor
from bayesmooth.inference.search import Record, newton
from bayesmooth.inference.selection import (
    SWEEPS,
    at_stated_df,
    estimated,
    newton_bounds,
    noisier,
    starting_lam,
    sweep,
    with_less_noise,
)
from bayesmooth.model.model import Penalty
from bayesmooth.numerics.arrays import Floats

LIMIT = 13.0  # on t: a group's effect of 200,000 times its noise
RUNGS = np.array([1.5, 3.0, 4.5, 6.0, 7.5, 9.0])  # added to t


def search(
    system: System, penalties: Sequence[Penalty], start: State | None
) -> tuple[State, Record]:
    """Search from an earlier fit or from a rough one, and again where less noise looks likely."""
    if start is None:
        state = _rough(system, starting_lam(system.coordinates, system.scale, penalties))
    else:
        state = system.at(start.t, start.solved.lam)
    found = [_from(state, penalties)]
    if start is None and (wigglier := _wigglier(found[0][0])) is not None:
        found.append(_from(wigglier, penalties))
    if (lam := with_less_noise(found[0][0].solved, system.scale, penalties)) is not None:
        found.append(_from(_rough(system, lam), penalties))
    state, record = min(found, key=lambda each: each[0].score)
    edf = system.scale.nullity + state.solved.edf.sum() + state.group_edf.sum()
    return _unsaturated(state, penalties) if is_saturated(system.scale, edf) else state, record


def _wigglier(state: State) -> State | None:
    """Look for another dip along the size of each term's wiggles.

    A quick wave in each group passes for noise until that size is far larger.
    """
    system, dips = state.system, []
    ends = np.cumsum([len(pattern.shapes) for pattern in system.patterns]) - 1
    for j in ends[[len(p.unit) > p.correlated for p in system.patterns]]:
        sizes, own = np.minimum(abs(state.t[j]) + RUNGS, LIMIT), np.arange(len(state.t)) == j
        rungs = (system.at(np.where(own, t, state.t), state.solved.lam) for t in np.roll(sizes, 1))
        least, before = next(rungs).solved.deviance, state
        for trial in rungs:
            if trial.score < before.score - 1e-3:
                dips.append(trial)
            if system.scale.score(least, trial.logdet) > state.score:  # no later one can be lower
                break
            before = trial
    return min(dips, key=lambda dip: dip.score, default=None)


def _unsaturated(state: State, penalties: Sequence[Penalty]) -> State:
    def at(factor: float) -> State:
        pairs = zip(state.system.patterns, state.factors, strict=True)
        t = [pattern.parameters(root @ root.T / factor) for pattern, root in pairs]
        return state.system.at(np.concatenate(t), noisier(state.solved, penalties, factor))

    def fitted(factor: float) -> tuple[float, float]:
        moved = at(factor)
        return moved.score, moved.solved.deviance

    moved = _snapped(at(noise_factor(fitted)))
    return replace(moved, solved=at_stated_df(moved.solved, state.system.scale, penalties))


def _from(state: State, penalties: Sequence[Penalty]) -> tuple[State, Record]:
    """Run Newton's method, then look for a way out along each λ and each boundary, and repeat."""
    system = state.system
    scores: tuple[float, ...] = ()
    for _ in range(SWEEPS):
        state, record = _descend(state, penalties)
        scores += record.scores
        solved, moved = sweep(state.solved, system.scale, penalties)
        state = replace(state, solved=solved) if solved is not state.solved else state
        if (freed := _off_the_boundary(state)) is not None:
            state, moved = freed, True
        if not moved:
            break
    bounded = np.abs(state.t).max() >= LIMIT and state.solved.rss > 1e3 * system.floor
    record = replace(record, scores=scores, converged=record.converged and not (moved or bounded))
    return _snapped(state), record


def _rough(system: System, lam: Floats) -> State:
    """Bring each variance to the right order of size by Fellner and Schall's multiplications."""
    sds = [pattern.unit.copy() for pattern in system.patterns]
    for step in range(4):
        t = [p.parameters(np.diag(sd**2)) for p, sd in zip(system.patterns, sds, strict=True)]
        state = system.at(np.clip(np.concatenate(t), -LIMIT, LIMIT), lam)
        if step == 3:
            break
        weight = system.scale.slopes(state.solved.deviance)[0]
        for pattern, sd, part in zip(system.patterns, sds, state.sensitivities, strict=True):
            sums = np.stack([weight * (part.scores**2).sum(axis=0), part.information.diagonal()])
            sums[:, pattern.correlated :] = sums[:, pattern.correlated :].sum(axis=1, keepdims=True)
            sd *= np.sqrt(np.clip(sums[0] / np.maximum(sums[1], 1e-300), 0.3, 100))
    return state


def _descend(state: State, penalties: Sequence[Penalty]) -> tuple[State, Record]:
    system, count, lam = state.system, len(state.t), state.solved.lam
    low, high = newton_bounds(system.coordinates)
    moving = estimated(penalties) & (lam < np.exp(high))
    active = np.append(np.ones(count, dtype=bool), moving)

    def at(point: Floats) -> State:
        filled = lam.copy()
        filled[moving] = np.exp(point[count:])
        return system.at(point[:count], filled)

    def objective(point: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
        here = at(point)

        def derivatives() -> tuple[Floats, Floats]:
            gradient, hessian = here.derivatives()
            return gradient[active], hessian[np.ix_(active, active)]

        return here.score, derivatives

    start, limits = np.append(state.t, np.log(lam[moving])), np.full(count, LIMIT)
    low, high = np.append(-limits, low[moving]), np.append(limits, high[moving])
    found, record = newton(objective, start, low, high, tolerance=1e-8)
    return at(found), record


def _off_the_boundary(state: State) -> State | None:
    """A factor of zero is always stationary: add variance if the criterion falls that way."""
    system, parts = state.system, state.system.split(state.t)
    for j, (pattern, slope) in enumerate(zip(system.patterns, state.slopes, strict=True)):
        c, unit = pattern.correlated, pattern.unit
        standard = slope * np.outer(unit, unit)
        values, vectors = np.linalg.eigh(standard[:c, :c])
        ways = [(np.trace(standard[c:, c:]), np.diag(unit**2 * (np.arange(len(unit)) >= c)))]
        if c:
            way = unit * np.pad(vectors[:, 0], (0, len(unit) - c))
            ways.append((values[0], np.outer(way, way)))
        for size in (0.1, 0.003):
            for fall, added in ways:
                if fall < -0.01:
                    covariance = state.factors[j] @ state.factors[j].T + size * added
                    t = np.concatenate(
                        [*parts[:j], pattern.parameters(covariance), *parts[j + 1 :]]
                    )
                    trial = system.at(t, state.solved.lam)
                    if trial.score < state.score - 1e-5:
                        return trial
    return None


def _snapped(state: State) -> State:
    """Set to exactly zero whatever the criterion cannot tell from it."""
    system, best = state.system, state.score
    idle = []
    for pattern, part in zip(system.patterns, state.sensitivities, strict=True):
        seen = part.information.diagonal() > 1e-9 * part.alone.sum(axis=0).diagonal()
        idle.append(np.abs(pattern.shapes).sum(axis=2) @ seen == 0)
    doubtful = np.concatenate(idle) | (np.abs(state.t) < 3e-3)
    for chosen in (doubtful, np.abs(state.t) < 1e-4):
        if chosen.any():
            trial = system.at(np.where(chosen, 0.0, state.t), state.solved.lam)
            if trial.score < best + 1e-6:
                return trial
    return state
