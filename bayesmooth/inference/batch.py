"""Many series on the same rows: one decomposition, with searches and bands as array operations."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.inference import sizing
from bayesmooth.inference.averaging import second_moments
from bayesmooth.inference.dense import DenseSolution, fit_dense
from bayesmooth.inference.estimate import criterion_of, prior_variance
from bayesmooth.inference.observations import Observations, rounding_floor
from bayesmooth.inference.path import Path
from bayesmooth.inference.selection import choose
from bayesmooth.inference.significance import likelihood_ratio
from bayesmooth.model.frame import Frame
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats, Ints, chunks
from bayesmooth.numerics.threads import in_parallel
from bayesmooth.solvers.spectral import Spectrum


@dataclass(frozen=True)
class Batch:
    """Series that share a basis. Each array has one row a series."""

    template: DenseSolution  # one of them, for the model and its coordinates
    level: Floats
    fixed: Floats  # (series, p₀)
    spectrum: Spectrum
    lam: Floats

    @classmethod
    def of(cls, model: Model, observations: Observations, series: Floats) -> Batch:
        """Fit (series, n) values."""
        template = fit_dense(model, observations, observations.reduce(model))
        coordinates, root = template.solved.problem.coordinates, np.sqrt(observations.precision)
        (shared,), nullity = coordinates.spectra, coordinates.nullity
        design = (
            model.rows(observations.frame).scaled(root)
            @ coordinates.transform[:, : nullity + shared.rank]
        )
        basis, upper = np.linalg.qr(design)
        basis *= np.sign(upper.diagonal())
        level = series.mean(axis=1)
        response = (series - level[:, None]) * root
        rotated = response @ basis
        floor = rounding_floor(np.abs(series).max(axis=1), float(root @ root))
        rss = np.maximum(((response - rotated @ basis.T) ** 2).sum(axis=1), floor)
        z = np.pad(rotated[:, nullity:], ((0, 0), (0, len(shared.s) - shared.rank)))
        spectrum, (penalty,) = Spectrum(shared.s, z, rss, shared.vectors), model.penalties
        if criterion_of(model) is None:  # then λ does not depend on y
            lam = np.full(len(series), choose(penalty, Path(shared, template.scale)))
        else:
            parts = (
                Path(spectrum.take(part), template.scale) for part in chunks(len(series), 1000)
            )
            lam = np.concatenate(list(in_parallel(Path.best_each, parts)))
        return cls(template, level, rotated[:, :nullity], spectrum, np.maximum(lam, 1e-300))

    def take(self, rows: slice | Ints) -> Batch:
        """Some of the series."""
        parts = self.level[rows], self.fixed[rows], self.spectrum.take(rows), self.lam[rows]
        return Batch(self.template, *parts)

    @cached_property
    def edf(self) -> Floats:
        """The effective degrees of freedom."""
        return np.asarray(
            self.template.scale.nullity + self.spectrum.shrinkage(np.log(self.lam)).sum(axis=1)
        )

    @cached_property
    def sigma(self) -> Floats:
        """The size of the noise."""
        rss = self.spectrum.residual(np.log(self.lam)[:, None])[0][:, 0]
        return np.asarray(self.template.scale.sigma(rss, self.edf))

    @property
    def score(self) -> Floats:
        """The REML criterion."""
        return Path(self.spectrum, self.template.scale).score(np.log(self.lam)[:, None])[:, 0]

    @property
    def reported_lam(self) -> Floats:
        """λ, with infinity as such."""
        given = self.template.model.smooths[0].options.lam
        lam = np.where(self.lam >= self.spectrum.infinite, np.inf, self.lam)
        return lam if given is None else np.full(len(lam), float(given))

    def p_values(self) -> Floats:
        """Test each for no relationship."""
        explained, tested = (self.fixed[:, 1:] ** 2).sum(axis=1), self.fixed.shape[1] - 1
        return likelihood_ratio(self.spectrum, self.template.scale, explained, tested)[1]

    def predict(self, frame: Frame) -> Floats:
        """The curves, of shape (series, points)."""
        kept = self.spectrum.s * self.spectrum.z / (self.spectrum.eigenvalues + self.lam[:, None])
        return np.asarray(
            self.level[:, None] + np.hstack([self.fixed, kept]) @ self._design(frame).T
        )

    def residuals(self, series: Floats, rows: Observations) -> Floats:
        """The series less their curves."""
        return series - self.predict(rows.frame)

    def spread(self, frame: Frame, *, conditional: bool) -> tuple[Floats, Floats, float]:
        """The curves' variances, the noise's, and the degrees of freedom of their errors."""
        design, scale = self._design(frame), self.template.scale
        fixed, wiggles = design[:, : scale.nullity], design[:, scale.nullity :]
        if conditional or criterion_of(self.template.model) is None:
            noise, dof = self.sigma**2, np.inf
            own = noise[:, None] / (self.spectrum.eigenvalues + self.lam[:, None]) @ wiggles.T**2
            prior = prior_variance(noise, self.reported_lam)
        else:
            row, column = np.tril_indices(wiggles.shape[1])
            pairs = (wiggles[:, row] * wiggles[:, column] * (1 + (row != column))).T
            flat = row * wiggles.shape[1] + column

            def averaged(part: slice) -> Floats:
                moments, noise, prior = second_moments(
                    self.spectrum.take(part), scale, self.lam[part]
                )
                return np.column_stack(
                    [noise, prior, moments.reshape(len(noise), -1)[:, flat] @ pairs]
                )

            parts = chunks(len(self.lam), 2**18 // max(wiggles.shape[1] ** 2, 1))
            found = np.concatenate(list(in_parallel(averaged, parts)))
            noise, prior, own, dof = found[:, 0], found[:, 1], found[:, 2:], scale.student
        variance = np.maximum(own, 0.0) + np.outer(noise, (fixed**2).sum(axis=1))
        smooth = self.template.model.smooths[0]
        drift = smooth.basis.drift
        if drift and smooth.x and drift.beyond(x := frame.numbers(smooth.x)).any():
            variance += np.outer(prior, (drift.root(x, 0) ** 2).sum(axis=1))
        return variance, noise, dof

    def _design(self, frame: Frame) -> Floats:
        transform = self.template.solved.problem.coordinates.transform
        return self.template.model.rows(frame) @ np.asarray(transform)


def fit_batch(
    model: Model, observations: Observations, x: Covariate, series: Floats
) -> list[tuple[Ints, Batch]]:
    """Fit every series, and move those that outgrow the basis to larger ones, as single fits do."""
    settled: list[tuple[Ints, Batch]] = []
    growing: list[tuple[Ints, Batch]] = [
        (np.arange(len(series)), Batch.of(model, observations, series))
    ]
    while growing:
        rows, batch = growing.pop()
        model, stays = batch.template.model, np.ones(len(rows), dtype=bool)
        errors = partial(batch.residuals, series[rows])
        floor = rounding_floor(np.abs(series[rows]).max(axis=1), observations.precision.sum())
        wanted = sizing.wanted_sizes(
            model, 0, x, observations, batch.edf, errors, batch.sigma, floor
        )
        for k in np.unique(wanted[wanted > 0]).tolist():
            own = np.flatnonzero(wanted == k)
            trial = Batch.of(model.resized(0, x, k), observations, series[rows[own]])
            gain = batch.score[own] - trial.score
            stays[own[gain > sizing.NOTICEABLE]] = False
            for goal, picked in (
                (growing, gain > sizing.WORTHWHILE),
                (settled, (gain > sizing.NOTICEABLE) & (gain <= sizing.WORTHWHILE)),
            ):
                if picked.any():
                    goal.append((rows[own[picked]], trial.take(np.flatnonzero(picked))))
        if stays.any():
            settled.append((rows[stays], batch.take(np.flatnonzero(stays))))
    return settled
