"""Choose among the spline's variants by their evidence."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from bayesmooth.inference.noise.model import Noise
from bayesmooth.inference.solution import Solution, residuals

VARIANTS: dict[str, dict[str, object]] = {
    "adaptive": {"adaptive": True},
    "varying noise": {"noise": "varying"},
    "t errors": {"family": "t"},
    "AR(1) noise": {"correlation": "ar1"},
}
CLEAR = 2.0  # what an added part must gain, in −2 log evidence


def evidence(solution: Solution, noise: Noise) -> float:
    """−2 log marginal likelihood, with log n charged for each parameter of the noise."""
    estimate, given = solution.estimate, noise.observations
    total, extra = estimate.evidence, float(given.series is not None)
    if noise.tails is not None:
        # Swap the pseudo-data's Gaussian misfit for the real one; the Laplace terms stay.
        working, variance = estimate.observations, estimate.sigma**2
        pseudo = residuals(estimate)
        errors = (given.y - working.y + pseudo) * np.sqrt(noise.precision)
        total += noise.tails.deviance(errors) - np.log(noise.precision).sum()
        total -= (
            working.precision @ pseudo**2 / variance
            + np.log(2 * np.pi * variance / working.precision).sum()
        )
        extra += 1
    if noise.curve is not None and noise.curve.solution is not None:
        extra += noise.curve.solution.estimate.edf - 1
    reliefs = [penalty.relief for penalty in estimate.model.penalties]
    return float(total + extra * np.log(given.n) + sum(r.charge for r in reliefs if r is not None))


def choose(
    attempt: Callable[[Collection[str]], tuple[Solution, Noise]], candidates: Collection[str]
) -> tuple[Solution, Noise]:
    """Add the part that gains most, then any other that helped alone and still does."""
    singles: list[tuple[str, ...]] = [(), *((name,) for name in candidates)]
    fits = {parts: attempt(parts) for parts in singles}

    def score(parts: tuple[str, ...]) -> float:
        return evidence(*fits[parts]) + CLEAR * len(parts) if fits[parts][1].converged else np.inf

    scores = {parts: score(parts) for parts in fits}
    helpful = sorted((p for p in scores if scores[p] < scores[()]), key=lambda parts: scores[parts])
    best: tuple[str, ...] = helpful[0] if helpful else ()
    for (name,) in helpful[1:]:
        parts = (*best, name)
        if not {"t errors", "AR(1) noise"} <= set(parts):
            fits[parts] = attempt(parts)
            scores[parts] = score(parts)
            best = parts if scores[parts] < scores[best] else best
    if len(scores) == 1:
        return fits[()][0], replace(fits[()][1], choice="plain, since no variant suits these data")
    rival = min((parts for parts in scores if parts != best), key=lambda parts: scores[parts])
    chosen, second = (" with ".join(parts) or "plain" for parts in (best, rival))
    words = (
        f"{chosen}, ahead of {second} by {(scores[rival] - scores[best]) / 2:.1f} in log evidence"
    )
    if best and rival:
        words += f" and of plain by {(scores[()] - scores[best]) / 2:.1f}"
    solution, noise = fits[best]
    return solution, replace(noise, choice=words)
