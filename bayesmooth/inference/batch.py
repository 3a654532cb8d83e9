"""Many series on the same rows: one decomposition, with searches and bands as array operations."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.inference import sizing
from bayesmooth.inference.estimate import criterion_of
from bayesmooth.inference.marginal import Marginal
from bayesmooth.inference.observations import Observations, deviation, rounding_floor
from bayesmooth.inference.path import Path, choose
from bayesmooth.inference.resize import resize
from bayesmooth.inference.significance import likelihood_ratio
from bayesmooth.model.frame import Frame
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats, Ints, chunks
from bayesmooth.numerics.threads import in_parallel
from bayesmooth.solvers.spectral import Spectrum


@dataclass(frozen=True)
class Batch:
    """Series that share a basis. Each array has one row a series."""

    template: Marginal  # of one of them, for the model and its coordinates
    places: Ints  # among all the series
    spread: Floats
    level: Floats
    fixed: Floats  # (series, p₀)
    spectrum: Spectrum
    lam: Floats

    @classmethod
    def of(
        cls,
        model: Model,
        observations: Observations,
        series: Floats,
        places: Ints,
        sums: Any = None,
    ) -> Batch:
        """Fit some rows of (series, n) values."""
        template, series = Marginal.of(model, observations, sums), series[places]
        coordinates, root = template.coordinates, np.sqrt(observations.precision)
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
        spread = np.maximum(deviation(series, observations.weights), np.sqrt(floor / len(root)))
        return cls(
            template, places, spread, level, rotated[:, :nullity], spectrum, np.maximum(lam, 1e-300)
        )

    def take(self, rows: slice | Ints) -> Batch:
        """Some of the series."""
        parts = self.level[rows], self.fixed[rows], self.spectrum.take(rows), self.lam[rows]
        return Batch(self.template, self.places[rows], self.spread[rows], *parts)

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
        coordinates = np.hstack([self.fixed, self._wiggles(self.lam[:, None])[:, 0]])
        return np.asarray(self.level[:, None] + coordinates @ self.design(frame).T)

    def residuals(self, series: Floats, rows: Observations) -> Floats:
        """The series less their curves."""
        return series - self.predict(rows.frame)

    def each(self, work: Callable[[Batch], Floats]) -> Floats:
        """Work something out for every series."""
        return work(self)

    def hat_entries(self, rows: Ints, columns: Ints) -> Floats:
        """Some entries of each series' smoother matrix, for the whitened rows."""
        given, nullity = self.template.observations, self.fixed.shape[1]
        design = self.design(given.frame) * np.sqrt(given.precision)[:, None]
        products, inverse = (
            design[rows] * design[columns],
            self.spectrum.eigenvalues + self.lam[:, None],
        )
        return np.asarray(products[:, :nullity].sum(axis=1) + 1 / inverse @ products[:, nullity:].T)

    def nodes(self, *, conditional: bool) -> tuple[Floats, Floats, Floats, Floats]:
        """For each series, give the weights of some λ, those λ, σ² at each, and the errors' dof."""
        if conditional or criterion_of(self.template.model) is None:
            lam = self.lam[:, None]
            return np.ones_like(lam), lam, self.sigma[:, None] ** 2, self.lam + np.inf
        path = Path(self.spectrum, self.template.scale)
        log_lam, weights, noise, dof, _ = path.nodes(self.spectrum.total, self.spread)
        return weights, np.exp(log_lam), noise, dof

    def moments(self, frame: Frame, lam: Floats) -> tuple[Floats, Floats]:
        """At each series' several λ, give the curve less its estimate, and its variance over σ²."""
        fixed, wiggles = np.split(self.design(frame).T, [self.fixed.shape[1]])
        shifts = np.tensordot(self._wiggles(lam) - self._wiggles(self.lam[:, None]), wiggles, 1)
        sizes = np.dstack([1 / (self.spectrum.eigenvalues + lam[..., None]), np.ones_like(lam)])
        return shifts, np.tensordot(sizes, np.vstack([wiggles**2, (fixed**2).sum(axis=0)]), 1)

    def errors(
        self, frame: Frame, *, conditional: bool
    ) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Give the nodes' weights, shifts, variances and σ², and the errors' dof."""
        weights, lam, noise, dof = self.nodes(conditional=conditional)
        shifts, variances = self.moments(frame, lam)
        if (drift := self.drift(frame)).any() and self.template.model.smooths[0].options.lam != 0:
            variances += drift / lam[..., None]
        variances *= noise[..., None]
        return weights, shifts, variances, noise, dof

    def design(self, frame: Frame) -> Floats:
        """The model's columns, in its coordinates."""
        return self.template.model.rows(frame) @ np.asarray(self.template.coordinates.transform)

    def drift(self, frame: Frame) -> Floats:
        """The variance that the prior adds beyond the data, at σ²/λ = 1."""
        (smooth,) = self.template.model.smooths
        drift = smooth.basis.drift
        if drift and smooth.x and drift.beyond(x := frame.numbers(smooth.x)).any():
            return np.asarray((drift.root(x, 0) ** 2).sum(axis=1))
        return np.zeros(frame.n)

    def _wiggles(self, lam: Floats) -> Floats:
        """The penalised coordinates, for each series and each of its λ."""
        pull = (self.spectrum.s * self.spectrum.z)[:, None]
        return np.asarray(pull / (self.spectrum.eigenvalues + lam[..., None]))


def grown(first: Batch, x: Covariate, series: Floats) -> list[Batch]:
    """Move the series that outgrow their basis to larger ones."""
    model, rows = first.template.model, first.template.observations

    def wanted(batch: Batch, term: int) -> Ints:
        own = series[batch.places]
        floor = rounding_floor(np.abs(own).max(axis=1), rows.precision.sum())
        model, errors = batch.template.model, partial(batch.residuals, own)
        return sizing.wanted_sizes(model, term, x, rows, batch.edf, errors, batch.sigma, floor)

    def refit(batch: Batch, term: int, k: int) -> Batch:
        return Batch.of(model.resized(term, x, k), rows, series, batch.places)

    return resize(first, [0], wanted, refit, lambda batch: batch.score, Batch.take)
