"""The law of a reading at some rows: its centiles, the place of a reading, and draws."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtri

from bayesmooth.inference.noise.sites import new_readings, offset_of
from bayesmooth.inference.observations import Observations
from bayesmooth.likelihoods.family import Family, Given
from bayesmooth.likelihoods.links import LINKS
from bayesmooth.likelihoods.predictive import Predictive
from bayesmooth.likelihoods.readings import Readings
from bayesmooth.numerics.arrays import Floats, Ints, chunks
from bayesmooth.posterior import bands
from bayesmooth.posterior.bands import Band
from bayesmooth.posterior.components import noise_errors
from bayesmooth.posterior.scales import Scaled
from bayesmooth.posterior.unobserved import Unobserved


@dataclass(frozen=True)
class Parts:
    """All that the law depends on. It has a ``family`` and ``given``, or else ``noise``."""

    eta: Floats
    between: Floats  # the standard deviation of η among the groups that are not named
    family: Family | None = None
    given: Given | None = None
    noise: Readings | None = None

    def quantile(self, share: float) -> Floats:
        """The reading below which this share lie."""
        if self.noise is not None:
            return self.eta + self.noise.quantile(share, self.between**2)
        return self._predictive(0.0).quantile(share)

    def place(self, y: Floats) -> Floats:
        """The share of readings below each y."""
        if self.noise is not None:
            return self.noise.place(y - self.eta, self.between**2)
        return self._predictive(y).place()

    def _predictive(self, y: Floats | float) -> Predictive:
        assert self.family is not None
        assert self.given is not None
        return Predictive(self.family, self.given._replace(y=y), self.eta, self.between)


@dataclass(frozen=True)
class Law:
    """Readings with these ``weights``, at the rows of a query."""

    scaled: Scaled
    weights: Floats | float

    def centiles(self, shares: Floats, level: float) -> list[Band]:
        """Give each quantile with a pointwise band.

        Each uncertain part is moved to the ends of its own interval. The quantile's changes
        are added in squares, which keeps their asymmetry (Zou and Donner 2008). A chart's are
        added on the scale of its errors.
        """
        found, z = [], float(ndtri((1 + level) / 2))
        varied, family = list(self._varied(level, z)), self.parts.family
        link = LINKS["identity"] if family is None else family.additive
        for share in shares.tolist():
            estimate = self.parts.quantile(share)
            centre = link.forward(estimate)
            moves = [[link.forward(own.quantile(share)) - centre for own in two] for two in varied]
            if self.parts.noise is not None and self.parts.noise.skewed is not None:
                step = z * np.sqrt(share * (1 - share) / self.scaled.data.n)  # its shape's error
                ends = np.clip([share - step, share + step], 1e-6, 1 - 1e-6)
                moves.append([self.parts.quantile(end) - estimate for end in ends])
            below = np.linalg.norm(np.min(moves, axis=1, initial=0.0), axis=0)
            above = np.linalg.norm(np.max(moves, axis=1, initial=0.0), axis=0)
            lower, upper = link.inverse(centre - below), link.inverse(centre + above)
            if family is not None:
                lower = np.maximum(lower, family.support[0])
                lower, upper = (
                    (np.floor(lower), np.ceil(upper)) if family.discrete else (lower, upper)
                )
            estimate, lower, upper = map(self.scaled.on_original, (estimate, lower, upper))
            found.append(Band(estimate, (upper - lower) / (2 * z), lower, upper))
        return found

    def zscores(self, y: Floats) -> Floats:
        """Give each reading's place on the normal scale."""
        found = np.empty(len(y))
        for part in chunks(len(y), 5_000):
            query, weights = (
                self.scaled.query.part(part),
                np.broadcast_to(self.weights, len(y))[part],
            )
            found[part] = Law(replace(self.scaled, query=query), weights).parts.place(y[part])
        return np.asarray(ndtri(found.clip(1e-15, 1 - 1e-15)))

    def simulate(
        self, n: int, rng: np.random.Generator, rows: Observations | None, used: Ints | None
    ) -> Floats:
        """Draw n sets of new readings, each about its own draw of the curve.

        The noise at the places ``used`` has any correlation that these ``rows`` have.
        """
        parts, eta = self.parts, self._linked(new_groups=True).draws(n, rng, conditional=False)
        if parts.noise is not None:
            errors = parts.noise.draws(n, rng)
            if rows is not None and rows.series is not None:
                sizes = np.sqrt(parts.noise.squared_scale[used])
                errors[:, used] = sizes * rows.series.coloured(errors[:, used] / sizes, rows.rho)
            return self.scaled.on_original(eta + errors)
        assert parts.family is not None
        assert parts.given is not None
        return self.scaled.on_original(
            new_readings(parts.family, parts.given, eta, rng, rows, used)
        )

    @cached_property
    def parts(self) -> Parts:
        """The parts at their estimates."""
        scaled, smoother = self.scaled, self.scaled.smoother
        eta = smoother.predict(scaled.query) + offset_of(scaled.query.frame)
        parts = Parts(eta, self._between[0], smoother.family)
        if smoother.family is not None:
            return replace(parts, given=scaled.given(self.weights))
        noise = smoother.noise(scaled.query, conditional=True).weighted(self.weights)
        skewed = smoother.noise(scaled.query.part(slice(1)), conditional=False).skewed
        return replace(parts, noise=replace(noise, skewed=skewed))

    def _linked(self, *, new_groups: bool) -> Scaled:
        query = replace(self.scaled.query, scale="link", new_groups=new_groups)
        return replace(self.scaled, query=query)

    @cached_property
    def _between(self) -> tuple[Floats, Floats]:
        """The standard deviation among new groups, and the standard error of its logarithm."""
        query = replace(self.scaled.query, new_groups=True)
        if not self.scaled.data.spec.random:
            return np.zeros(query.frame.n), np.zeros(query.frame.n)
        fit = self.scaled.smoother.penalised("centiles")
        held, whole = (fit.solution.posterior(conditional=own) for own in (not fit.sampled, False))
        at_estimate, at_nodes = (
            own.noise[:, None] * Unobserved.of(fit.model, fit.model.random, query, own).variance()
            for own in (held, whole)
        )
        logs = np.log(at_nodes + 1e-300) / 2
        fewest = min(term.groups for term in fit.model.random)
        variance = np.maximum(whole.weights @ (logs - whole.weights @ logs) ** 2, 0.5 / fewest)
        return np.sqrt(at_estimate[0]), np.sqrt(variance)

    def _varied(self, level: float, z: float) -> Iterator[list[Parts]]:
        """For each uncertain part, give the law at both ends of its interval."""
        parts, smoother, frame = self.parts, self.scaled.smoother, self.scaled.query.frame
        pointwise = partial(bands.pointwise, level=level)
        curve = self._linked(new_groups=False).band(pointwise, conditional=False)
        yield [replace(parts, eta=end) for end in (curve.lower, curve.upper)]
        if parts.between.any():
            yield [
                replace(parts, between=parts.between * np.exp(s * self._between[1]))
                for s in (-z, z)
            ]
        if parts.noise is not None:
            error = noise_errors(smoother, frame, self.scaled.data.n)
            yield [
                replace(parts, noise=parts.noise.weighted(np.exp(2 * s * error))) for s in (-z, z)
            ]
        if (family := parts.family) is None or (given := parts.given) is None:
            return
        for step in z * np.diag(family.errors):
            moved = (tuple(np.add(family.free, side * step)) for side in (-1, 1))
            yield [replace(parts, family=replace(family, free=free)) for free in moved]
        errors = smoother.penalised("centiles").errors.further.errors(frame)
        for name, error in zip(family.curves, errors, strict=True):
            ends = ({name: getattr(given, name) + s * error} for s in (-z, z))
            yield [replace(parts, given=given._replace(**end)) for end in ends]
