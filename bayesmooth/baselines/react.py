"""REACT (Beran 2000): shrink cosine or Fourier coefficients to minimise the estimated risk."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
from scipy import fft, sparse
lazy from scipy.optimize import isotonic_regression

from bayesmooth.baselines.engine import Options, Sample
from bayesmooth.baselines.grid import Grid, GridFit
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Axis
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats

BUNCHED = 0.15  # the share of the range of x that its middle half fills


@dataclass(frozen=True, kw_only=True)
class React(Options):
    """Shrinkage that falls with frequency, or that keeps the first k coefficients whole."""

    transform: Literal["dct", "dft"] = "dct"
    shrinkage: Literal["monotone", "nested"] = "monotone"
    k: int | None = None

    description: ClassVar[str] = "REACT shrinkage"

    def fit(self, sample: Sample, axis: Axis) -> GridFit:
        """Fit the rows."""
        fourier = checks.choice("transform", self.transform, ("dct", "dft")) == "dft"
        nested = checks.choice("shrinkage", self.shrinkage, ("monotone", "nested")) == "nested"
        if self.k is not None and not nested:
            raise InputError(
                "k counts the coefficients that are kept: it needs shrinkage='nested'."
            )
        # The risk is over the grid, where a long and nearly empty tail of x would outvote the data.
        grid = Grid.of(sample) if fourier else Grid.of(sample, BUNCHED)
        blank = Taper(fourier, len(grid.nodes), np.zeros(0), np.zeros(0))
        power, variance = np.abs(blank.analyse(grid.signal)) ** 2, blank.variances(grid.root)
        taper = replace(blank, variance=variance)
        # The upper half of the frequencies that the cells can carry is taken to be noise.
        high = slice(max(min(grid.root.shape[1] // (2 + 2 * fourier), len(power) - 1), 1), None)
        sigma, dof = grid.noise(power[high].sum() / variance[high].sum(), grid.root.shape[1] / 2)
        chosen = {"transform": self.transform, "shrinkage": self.shrinkage}
        if nested:
            risks = taper.profile(grid, sigma)
            k = risks["k"][np.argmin(risks["risk"])] if self.k is None else self.k
            chosen["k"] = k = checks.whole("k", k, 1, taper.size)  # type: ignore[assignment]
            return GridFit(
                grid, taper.retuned(grid, sigma, k), sigma, dof, chosen, shortcut=self.k is not None
            )
        power = np.maximum(power[1:], 1e-30 * sigma**2 * variance[0])
        ideal, weights = 1 - sigma**2 * variance[1:] / power, power * taper.counts[1:]
        gains = isotonic_regression(ideal, weights=weights, increasing=False).x.clip(0, 1)
        return GridFit(grid, replace(taper, gains=np.append(1.0, gains)), sigma, dof, chosen)


@dataclass(frozen=True)
class Taper:
    """Multiplies each frequency by a gain."""

    fourier: bool
    size: int
    variance: Floats  # of each coefficient, at σ = 1
    gains: Floats

    @property
    def counts(self) -> Floats:
        """The real coefficients at each frequency: a sine and a cosine, or one alone."""
        j = np.arange(len(self.variance))
        return np.asarray(1.0 + self.fourier * ((j > 0) & (2 * j < self.size)))

    @property
    def cost(self) -> int:
        """About how many values one application touches."""
        return 2 * self.size

    def analyse(self, signals: Floats) -> Floats:
        """Transform each row."""
        return np.asarray((fft.rfft if self.fourier else fft.dct)(signals, norm="ortho"))

    def variances(self, root: Any) -> Floats:
        """Give each coefficient's variance from a root of the signal's covariance.

        Many columns are folded together with fixed random signs, which leaves the sums unbiased.
        """
        size, cells = root.shape
        if root.nnz == size == cells:  # independent values: every frequency has their mean variance
            return np.full(size // 2 + 1 if self.fourier else size, np.mean(root.data**2))
        probes, own = min(cells, max(2**22 // size, 32)), np.arange(cells)
        signs = np.random.default_rng(0).choice([-1.0, 1.0], cells)
        folded = root @ sparse.csr_array((signs, (own, own % probes)), (cells, probes))
        return np.asarray((np.abs(self.analyse(folded.T.toarray())) ** 2).sum(axis=0))

    def apply(self, signals: Floats, *, transposed: bool = False) -> Floats:
        """Filter each row. The filter is symmetric."""
        inverse = fft.irfft if self.fourier else fft.idct
        return np.asarray(inverse(self.analyse(signals) * self.gains, n=self.size, norm="ortho"))

    def between(self, left: Any, right: Any) -> Floats:
        """The diagonal of left·F·right', where each row of ``left`` picks one node.

        F is a convolution; for cosines, plus its reflection in the ends.
        """
        entries, period = right.tocoo(), self.size * (2 - self.fourier)
        response, at = fft.irfft(self.gains, n=period), left.indices[entries.row]
        pull = response[(at - entries.col) % period]
        if not self.fourier:
            pull += response[at + entries.col + 1]
        return np.bincount(entries.row, pull * entries.data, left.shape[0])

    def table(self, grid: Grid, sigma: float) -> dict[str, Floats]:
        """The coefficients by frequency, in cycles for each unit of x; amplitudes, for the DFT."""
        raw = self.analyse(grid.signal + grid.level)
        raw = np.abs(raw) if self.fourier else raw
        cycle = self.size * (2 - self.fourier) * np.diff(grid.nodes).mean()
        return {
            "frequency": np.arange(len(raw)) / cycle,
            "raw": raw,
            "shrunk": raw * self.gains,
            "se": sigma * np.sqrt(self.variance),
            "power": raw**2,
        }

    def profile(self, grid: Grid, sigma: float) -> dict[str, Floats]:
        """The estimated risk of keeping the first k coefficients."""
        noise = sigma**2 * self.variance * self.counts
        signal = np.abs(self.analyse(grid.signal)) ** 2 * self.counts - noise
        k = self.counts.cumsum()
        return {
            "k": k,
            "edf": k,
            "risk": (noise.cumsum() + signal.sum() - signal.cumsum()) / self.size,
        }

    def retuned(self, grid: Grid, sigma: float, value: float) -> Taper:
        """The filter that keeps the first ``value`` coefficients, and no half of a pair."""
        return replace(self, gains=1.0 * (self.counts.cumsum() - self.counts < value))
