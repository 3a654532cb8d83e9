"""The automatic default for many series on the same rows, which share each form's decomposition.

A series with any sign of a further part, such as correlated noise, is left to be fitted alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.inference import adaptive, automatic, correlation, forming, residual_tests
from bayesmooth.inference.basis_fit import LEFT
from bayesmooth.inference.batch import Batch, grown
from bayesmooth.inference.form_search import FormSearch
from bayesmooth.inference.lattice import UNEVEN, Lattice
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.path import NODES
from bayesmooth.inference.series import Series
from bayesmooth.inference.significance import shared_with_textbook
from bayesmooth.model.frame import Frame
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Bools, Floats, Ints, chunks


@dataclass(frozen=True)
class Blend:
    """Series whose bands each average over a few forms. It answers as a ``Batch`` does."""

    plain: Batch  # under the textbook's prior
    lattice: Lattice
    batches: dict[int, Batch]  # for each form, the series that use it
    forms: Ints  # (series, kept), the chosen one first
    weights: Floats

    @property
    def places(self) -> Ints:
        """Each series' place among them all."""
        return self.plain.places

    def take(self, rows: slice | Ints) -> Blend:
        """Some of the series."""
        own = {"forms": self.forms[rows], "weights": self.weights[rows]}
        return replace(self, plain=self.plain.take(rows), **own)  # type: ignore[arg-type]

    def each(self, work: Callable[[Batch], Floats]) -> Floats:
        """Work something out for every series, under its chosen form."""
        parts = [(series, work(batch)) for series, _, batch in self._by_form(1)]
        places, values = (np.concatenate(each) for each in zip(*parts, strict=True))
        return values[np.argsort(places)]

    def p_values(self) -> Floats:
        """Test each for no relationship."""
        own, chosen = self.each(Batch.p_values), self.forms[:, 0]
        shared = shared_with_textbook(
            self.plain.p_values(), own, -2 * self.lattice.log_prior[chosen]
        )
        return np.where([any(self.lattice.form(n)[::3]) for n in chosen.tolist()], shared, own)

    def errors(
        self, frame: Frame, *, conditional: bool
    ) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Describe the curves' errors as ``Batch.errors`` does, with the nodes of every form."""
        count, kept = (
            len(self.forms),
            1 if conditional else int((self.weights > 0).sum(axis=1).max()),
        )
        shares = np.ones((count, 1)) if conditional else self.weights[:, :kept]
        shape = count, kept, 1 if conditional else NODES
        (weights, noise), dof = np.zeros((2, *shape)), np.zeros((count, kept))
        (shifts, variances), drift = np.zeros((2, *shape, frame.n)), np.zeros((count, frame.n))
        estimate = self.each(lambda batch: batch.predict(frame))
        for series, rank, batch in self._by_form(kept):
            own, lam, noise[series, rank], dof[series, rank] = batch.nodes(conditional=conditional)
            weights[series, rank] = shares[series, rank, None] * own
            moved, variances[series, rank] = batch.moments(frame, lam)
            shifts[series, rank] = moved + (batch.predict(frame) - estimate[series])[:, None]
            first = rank == 0  # beyond the data, every node drifts as the chosen form does
            drift[series[first]] = np.outer(
                np.vecdot(own, lam**-0.5)[first] ** 2, batch.drift(frame)
            )
        variances += drift[:, None, None]
        variances *= noise[..., None]
        weights, noise = weights.reshape(count, -1), noise.reshape(count, -1)
        shifts, variances = (each.reshape(count, -1, frame.n) for each in (shifts, variances))
        return weights, shifts, variances, noise, dof[np.arange(count), shares.argmax(axis=1)]

    def _by_form(self, kept: int) -> Iterator[tuple[Ints, Ints, Batch]]:
        """For each form among the first few, give the series, its rank in each, and their batch."""
        forms = np.where(self.weights[:, :kept] > 0, self.forms[:, :kept], -1)
        for number in np.unique(forms[forms >= 0]).tolist():
            (series, rank), batch = np.nonzero(forms == number), self.batches[number]
            yield series, rank, batch.take(np.searchsorted(batch.places, self.places[series]))


def fit_blends(
    model: Model, rows: Observations, x: Covariate, series: Floats, parts: automatic.Open
) -> list[Blend]:
    """Fit those series that ask for nothing but a form."""
    first = Batch.of(model, rows, series, np.arange(len(series)))
    if parts.time is not None and (order := Series.of(parts.time, model, rows.frame)) is not None:
        errors = rows.standardised(first.residuals(series, rows))
        later = np.flatnonzero(np.isfinite(order.gaps))
        taken = first.hat_entries(later, order.previous[later]).mean(axis=1)
        p = residual_tests.serial(errors, order, taken)[1]
        first = first.take(np.flatnonzero(~correlation.seems_serial(p, first.edf, rows.n, order)))
    found = []
    for batch in grown(first, x, series) if len(first.places) else ():
        for part in chunks(len(batch.places), 5000):
            blend, plain = _blended(batch.take(part), x, series, parts)
            found += [blend.take(np.flatnonzero(plain))] if plain.any() else []
    return found


def _blended(
    plain: Batch, x: Covariate, series: Floats, parts: automatic.Open
) -> tuple[Blend, Bools]:
    """Choose the forms, and mark the series that need nothing more."""
    marginal, spectrum = plain.template, plain.spectrum
    model, rows, (smooth,) = marginal.model, marginal.observations, marginal.model.smooths
    lattice = forming.lattice_of(smooth, x, *parts.smooths[0])
    design = spectrum.s[:, None] * marginal.coordinates.rotations[0].T
    sums = design[None], spectrum.z[None], spectrum.rss[None]
    search = FormSearch(lattice, *sums, marginal.scale, plain.spread)
    forms, weights, gain, _ = search.best(plain.edf)
    batches = {}
    for number in np.unique(forms[weights > 0]).tolist():
        own = plain.places[((forms == number) & (weights > 0)).any(axis=1)]
        formed = replace(model, smooths=(smooth.with_form(lattice.form(number)),))
        batches[number] = Batch.of(formed, rows, series, own, marginal.sums)
    blend = Blend(plain, lattice, batches, forms, weights)
    precision = marginal.scale.precision(spectrum.likelihood(np.log(plain.lam)[:, None])[0][:, 0])
    patchiness = adaptive.patchiness(spectrum, design, plain.lam, precision)
    further = forming.seems_patchy(patchiness, gain) & parts.smooths[0][1]
    further |= rows.n - blend.each(attrgetter("edf")) < LEFT * marginal.scale.dof
    every = np.arange(rows.n)

    def standardised(batch: Batch) -> Floats:
        kept = np.maximum(1 - batch.hat_entries(every, every), 0.01)
        errors = batch.residuals(series[batch.places], rows)
        return np.asarray(rows.standardised(errors) / np.sqrt(kept))

    textbook, standard = standardised(plain), blend.each(standardised)
    if parts.along:
        further |= (
            residual_tests.spread(standard, [rows.frame.values[parts.along[0]]]) < automatic.UNEVEN
        )
    further |= (lattice.kinds[forms[:, 0]] == UNEVEN) & residual_tests.is_wild(textbook, standard)
    return blend, ~(further | residual_tests.is_skewed(standard))
