"""What is modelled about the noise."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from bayesmooth.inference.noise.curve import NoiseCurve
from bayesmooth.inference.noise.further import Further
from bayesmooth.inference.observations import Observations, Rowwise
from bayesmooth.likelihoods.family import Family
from bayesmooth.likelihoods.likelihood import Likelihood, Sizes
from bayesmooth.numerics.arrays import Floats

PER_OCTAVE, OCTAVES = 256, (-50, 14)  # bins of residuals, about the spread of y: each is 0.3% wide


@dataclass(frozen=True)
class Noise:
    """The rows as given, and what is modelled about their noise beyond their weights."""

    observations: Observations
    likelihood: Likelihood = field(default_factory=Likelihood)
    curve: NoiseCurve | None = None
    weights: Floats | None = None  # those that give a robust fit as a weighted least-squares one
    converged: bool = True
    asked: tuple[str, ...] | None = None  # what the data asked for, if the fit is automatic
    held: bool = False  # whether the rows' weights are those of a curve of the noise, held fixed
    family: Family | None = None  # of the readings, if the fit is to their working rows
    further: Further = field(default_factory=Further)  # that family's other curves
    firth: bool = False  # whether a prior holds a curve that they would let run to infinity
    release: Floats | None = None  # how far the coefficients move if that prior is all but lifted
    # What the working rows hide of the doubt about the groups' variances, or about the
    # calibration of a quantile: an error in the
    # coefficients, and the factor by which the variance of their logarithms is too small.
    doubt: Floats | None = None
    inflation: float = 1.0

    @property
    def choice(self) -> str:
        """Say in one sentence what the data asked for, if the fit is automatic."""
        if self.asked is None:
            return ""
        words = " and ".join(filter(None, [", ".join(self.asked[:-1]), *self.asked[-1:]]))
        untried = not self.observations.is_whole and self.family is None
        words = words or "nothing clearly beyond the textbook spline"
        return words + "; correlated noise cannot be tried on Dask" * untried

    def asking(self, words: str) -> Noise:
        """Put one more thing first among those that the data asked for."""
        return self if self.asked is None else replace(self, asked=(words, *self.asked))

    @property
    def varies(self) -> bool:
        """Whether the weights follow a curve of the noise."""
        return self.held or self.curve is not None

    @property
    def reweights(self) -> bool:
        """Whether the weights depend on y."""
        return self.likelihood.is_heavy or self.curve is not None

    @property
    def is_plain(self) -> bool:
        """Whether the noise is independent and Gaussian, with the weights as given."""
        return not (self.reweights or self.family) and self.observations.series is None

    @cached_property
    def precision(self) -> Floats:
        """Each row's weight, over its relative variance where that varies."""
        return self.weighted(self.observations).precision

    def weighted(self, rows: Observations) -> Observations:
        """Divide some rows' weights by their relative variances."""
        if self.curve is None:
            return rows
        return replace(rows, weights=rows.precision * np.exp(-self.curve.logs(rows.frame)))

    def sizes(self, errors: Rowwise) -> Sizes:
        """Gather the weighted residuals into narrow bins, which add up over partitions."""
        given = self.observations
        counts, sums = given.total(partial(self._binned, errors, given.spread))
        return Sizes(sums[counts > 0] / counts[counts > 0], counts[counts > 0])

    def _binned(self, errors: Rowwise, spread: float, rows: Observations) -> list[Floats]:
        sizes, (low, high) = np.abs(self.weighted(rows).standardised(errors(rows))), OCTAVES
        bins = ((np.log2(sizes / spread + 1e-300).clip(low, high) - low) * PER_OCTAVE).astype(int)
        return [np.bincount(bins, each, (high - low) * PER_OCTAVE + 1) for each in (None, sizes)]
