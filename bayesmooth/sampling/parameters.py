"""The variance parameters as one unbounded vector, with the places and widths of their priors.

By default the logarithm of each standard deviation is logistic, centred on a size that the data's
units set. That is proper, flat near zero and heavy in the tail, much like a half-Cauchy.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.linalg import block_diag

from bayesmooth.inference.noise.model import Noise
from bayesmooth.inference.selection import estimated
from bayesmooth.inference.solution import Solution
from bayesmooth.model.groups import Random
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Parameter:
    """One variance parameter. The numbers are on the unbounded scale that ``link`` leads to."""

    name: str
    term: str | None
    centre: float
    width: float
    start: float
    link: Literal["log", "arctanh", "logit"] = "log"
    information: float = 0.0  # roughly what each row adds, if it grows with the rows

    @property
    def label(self) -> str:
        """The name that picks this parameter alone."""
        return self.name if self.term is None else f"{self.name}[{self.term}]"


@dataclass(frozen=True)
class Parameters:
    """The vector u holds the listed parameters, then the adaptive curves' standard normal steps.

    Its maps are written once for arrays, whose last axis is u, and for symbolic vectors: ``xp`` is
    NumPy or PyTensor.
    """

    model: Model
    listed: tuple[Parameter, ...]
    held: Floats  # each curve's log λ if it is fixed, else 0
    reporting: tuple[Floats, ...]  # from each random term's effects to those that u describes

    @classmethod
    def of(cls, solution: Solution, noise: Noise, priors: Collection[str]) -> Parameters:
        """List the parameters. ``priors`` names those that have the user's own."""
        estimate, solved = solution.estimate, solution.dense(exact=True).solved
        model, rows = estimate.model, noise.observations
        unit = np.sqrt(rows.precision.mean())
        spread = max(float(np.sqrt(np.cov(rows.y, aweights=rows.precision))), estimate.sigma / unit)
        listed = []
        if not rows.known:
            start = np.log(noise.tails.scale if noise.tails else estimate.sigma)
            listed.append(
                Parameter("sigma", None, np.log(spread * unit), 1.0, start, information=1.0)
            )
        free = estimated(model.penalties)
        for j in np.flatnonzero(free).tolist():
            # At the centre, the curve's wiggles are as large as the noise.
            total = float(solved.problem.coordinates.spectra[j].eigenvalues.sum()) or 1.0
            centre, start = np.log(total / rows.n), np.log(min(solved.lam[j], total))
            listed.append(Parameter("lam", model.penalties[j].name, centre, 2.0, start))
        maps = tuple(_reporting(term, priors) for term in model.random)
        for term, factor, reported in zip(model.random, estimate.factors, maps, strict=True):
            listed += _of_groups(term, reported @ factor * estimate.sigma, reported, spread)
        held = np.where(free, 0.0, np.log(np.maximum(solved.lam, 1e-300)))
        return cls(model, (*listed, *_of_noise(noise)), held, maps)

    @cached_property
    def steps(self) -> Floats:
        """Where the steps start: at the fitted profiles."""
        profiles = [p.profile for p in self.model.penalties if p.profile is not None]
        each = [np.linalg.lstsq(profile.walk, profile.log, rcond=None)[0] for profile in profiles]
        return np.concatenate([np.zeros(0), *each])

    @cached_property
    def owners(self) -> Ints:
        """The curve of each λ that a marginal takes; an adaptive curve has one for each wiggle."""
        counts = [1 if p.profile is None else len(p.profile.log) for p in self.model.penalties]
        return np.repeat(np.arange(len(counts)), counts)

    def sigma(self, u: Any, xp: Any) -> Any:
        """σ, which is 1 if it is known."""
        return xp.exp(u @ self._picks[0])

    def log_lam(self, u: Any) -> Any:
        """Each curve's log λ."""
        return u @ self._picks[1] + self.held

    def departures(self, u: Any) -> Any:
        """For each of ``owners``, how far its log λ is from the fitted profile."""
        walk, fitted = self._walk
        return u @ walk - fitted

    def root(self, j: int, u: Any, xp: Any) -> Any:
        """A root of a random term's covariance, flattened, from deviations and correlations."""
        term = self.model.random[j]
        c = len(term.effects)
        taken = (u[..., i] for i, p in enumerate(self.listed) if p.term == term.name)
        sds, entries = [xp.exp(next(taken)) for _ in range(c + (term.cell_size > c))], []
        for a, left in enumerate(sds[:c]):
            for angle in [next(taken) for _ in range(a)]:
                entries.append(left * xp.tanh(angle))
                left = left / xp.cosh(angle)
            entries.append(left)
        return xp.stack([*entries, *sds[c:]], axis=-1) @ self._places[j]

    def packed(self, u: Floats) -> Floats:
        """Join what a marginal takes: σ, the log λ of each of ``owners``, and the roots."""
        log_lam = self.log_lam(u)[..., self.owners] + self.departures(u)
        roots = [self.root(j, u, np) for j in range(len(self.model.random))]
        return np.concatenate([self.sigma(u, np)[..., None], log_lam, *roots], axis=-1)

    def unpack(self, packed: Floats) -> tuple[Floats, Floats, list[Floats]]:
        """Split such a vector, or rows of them, into σ, λ and the roots."""
        roots, start = [], 1 + len(self.owners)
        for q in (term.cell_size for term in self.model.random):
            roots.append(packed[..., start : start + q * q].reshape(*packed.shape[:-1], q, q))
            start += q * q
        return packed[..., 0], np.exp(packed[..., 1 : 1 + len(self.owners)]), roots

    @cached_property
    def _picks(self) -> tuple[Floats, Floats]:
        """The combinations of u that give log σ and each free log λ."""
        labels = [p.label for p in self.listed] + [""] * len(self.steps)
        wanted = ["sigma", *(f"lam[{penalty.name}]" for penalty in self.model.penalties)]
        picks = 1.0 * (np.array(labels, dtype=str)[:, None] == wanted)
        return picks[:, 0].copy(), picks[:, 1:].copy()

    @cached_property
    def _walk(self) -> tuple[Floats, Floats]:
        profiles = [penalty.profile for penalty in self.model.penalties]
        walks = [np.zeros((0, 1)) if profile is None else profile.walk.T for profile in profiles]
        fitted = [np.zeros(1) if profile is None else profile.log for profile in profiles]
        return block_diag(np.zeros((len(self.listed), 0)), *walks), np.concatenate([[], *fitted])

    @cached_property
    def _places(self) -> list[Floats]:
        """For each random term, what each entry of its lower triangle, then its wiggle, adds."""
        found = []
        for term, reported in zip(self.model.random, self.reporting, strict=True):
            c, q = len(term.effects), term.cell_size
            places = [np.outer(np.eye(q)[a], np.eye(q)[b]) for a in range(c) for b in range(a + 1)]
            places += [np.diag(np.arange(q) >= c) / (term.wiggle_size or 1.0)] * (q > c)
            found.append(np.linalg.solve(reported, np.array(places)).reshape(-1, q * q))
        return found


def _reporting(term: Random, priors: Collection[str]) -> Floats:
    """A user's prior is about the effects as reported; the defaults are about the centred ones."""
    names = ("sd_intercept", "sd_slope", "corr")
    given = any(key in priors for name in names for key in (name, f"{name}[{term.name}]"))
    return term.reported if given else np.eye(term.cell_size)


def _of_groups(term: Random, factor: Floats, reported: Floats, spread: float) -> list[Parameter]:
    c, sizes = len(term.effects), spread * np.linalg.norm(reported, axis=1)
    if term.effects == ("slope",) and not term.is_curve:
        sizes = sizes / np.abs(term.reach).max()
    names = [f"sd_{effect}" for effect in term.effects]
    sds = np.linalg.norm(factor, axis=1)
    if term.cell_size > c:
        names, sds[c] = [*names, "sd_wiggle"], sds[c] * term.wiggle_size
    sds = np.where(sds > 0, sds, 0.02 * sizes)
    listed = [
        Parameter(n, term.name, np.log(sizes[a]), 1.0, np.log(sds[a])) for a, n in enumerate(names)
    ]
    unit = factor[:c, :c] / sds[:c, None]
    lower = np.linalg.cholesky(unit @ unit.T + 1e-4 * np.eye(c))
    for a, b in zip(*np.tril_indices(c, -1), strict=True):
        partial = np.clip(lower[a, b] / np.linalg.norm(lower[a, b:]), -0.95, 0.95)
        name = "corr" if a == 1 else f"corr_{b + 1}_{a + 1}"
        # A logistic of width ½ makes the correlation uniform.
        listed.append(Parameter(name, term.name, 0.0, 0.5, np.arctanh(partial), "arctanh"))
    return listed


def _of_noise(noise: Noise) -> list[Parameter]:
    rows = noise.observations
    if noise.tails is not None and noise.tails.family == "t":
        nu = min(noise.tails.nu, 30)
        return [Parameter("nu", None, np.log(6.0), 0.6, np.log(nu), information=(1 + nu) ** -2)]
    if rows.series is None:
        return []
    if rows.series.regular:  # ρ is uniform: over positive values, if the times are uneven
        return [Parameter("rho", None, 0.0, 0.5, np.arctanh(rows.rho), "arctanh", 1 - rows.rho**2)]
    rho = float(np.clip(rows.rho, 0.05, 0.95))
    information = rho**2 * (1 - rho) / (1 + rho)
    return [Parameter("rho", None, 0.0, 1.0, np.log(rho / (1 - rho)), "logit", information)]
