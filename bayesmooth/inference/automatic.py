"""Choose among the spline's variants by their evidence."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from bayesmooth.inference.estimate import errors_of
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.solution import Solution

VARIANTS: dict[str, dict[str, object]] = {
    "adaptive": {"adaptive": True},
    "varying noise": {"noise": "varying"},
    "t errors": {"family": "t"},
    "AR(1) noise": {"correlation": "ar1"},
}
Parts: TypeAlias = tuple[str, ...]
SERIAL = "AR(1) noise"
CHASING = 100  # degrees of freedom of a plain fit
CLEAR = 2.0  # what an added part must gain, in −2 log evidence


def evidence(solution: Solution, noise: Noise) -> float:
    """−2 log marginal likelihood, with log n charged for each parameter of the noise."""
    estimate, given = solution.estimate, noise.observations
    total, extra = estimate.evidence, float(given.series is not None)
    if noise.likelihood.is_heavy:
        # Swap the pseudo-data's Gaussian misfit for the real one; the Laplace terms stay.
        likelihood, sizes = noise.likelihood, noise.sizes(errors_of(estimate, given))
        density = likelihood.log_density(sizes.values / likelihood.scale, likelihood.nu)
        total += 2 * (given.n * np.log(likelihood.scale) - sizes.counts @ density)
        total += given.mapped(noise.weighted).logdet - estimate.observations.logdet
        total -= given.n - estimate.edf + given.n * np.log(2 * np.pi * estimate.sigma**2)
        extra += 1
    if noise.curve is not None and noise.curve.solution is not None:
        extra += noise.curve.solution.estimate.edf - 1
    profiles = [penalty.profile for penalty in estimate.model.penalties]
    return float(total + extra * np.log(given.n) + sum(r.cost for r in profiles if r is not None))


def choose(
    attempt: Callable[[Collection[str]], tuple[Solution, Noise]], candidates: Collection[str]
) -> tuple[Solution, Noise]:
    """Add the part that gains most, then any other that helped alone and still does."""
    fits: dict[Parts, tuple[Solution, Noise]] = {}
    scores: dict[Parts, float] = {}

    def score(parts: Parts) -> float:
        if {"t errors", SERIAL} <= set(parts):
            return np.inf
        if parts not in scores:
            solution, noise = fits[parts] = attempt(parts)
            sound = not parts or (noise.converged and solution.estimate.record.converged)
            scores[parts] = evidence(solution, noise) + CLEAR * len(parts) if sound else np.inf
        return scores[parts]

    base: Parts = ()
    score(base)
    if SERIAL in candidates and fits[()][0].estimate.edf > CHASING and score((SERIAL,)) < score(()):
        base = (SERIAL,)  # without it, every variant would chase the noise too, at great cost
    gains = {name: score(base) - score((*base, name)) for name in candidates if name not in base}
    best = base
    for name in sorted((name for name in gains if gains[name] > 0), key=lambda name: -gains[name]):
        best = min(best, (*best, name), key=score)
    best = min(best, best[len(base) :], key=score)
    if len(scores) == 1:
        return fits[()][0], replace(fits[()][1], choice="plain, since no variant suits these data")
    runner_up = min((parts for parts in scores if parts != best), key=lambda parts: scores[parts])
    chosen, second = (" with ".join(parts) or "plain" for parts in (best, runner_up))
    lead = (scores[runner_up] - scores[best]) / 2
    words = f"{chosen}, ahead of {second} by {lead:.1f} in log evidence"
    if best and runner_up:
        words += f" and of plain by {(scores[()] - scores[best]) / 2:.1f}"
    solution, noise = fits[best]
    return solution, replace(noise, choice=words)
