"""Wavelet shrinkage (Donoho and Johnstone 1994), with cycle spinning (Coifman and Donoho 1995)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
lazy import pywt

from bayesmooth.baselines import thresholds as rules
from bayesmooth.baselines.engine import Options, Sample
from bayesmooth.baselines.grid import Grid, GridFit
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Axis
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats
lazy from bayesmooth.baselines.pyramid import Pyramid


@dataclass(frozen=True, kw_only=True)
class Wavelet(Options):
    """Keep the detail coefficients that stand out from their noise."""

    wavelet: str = "haar"
    level: int | None = None
    threshold: Literal["bayes", "universal", "sure"] | float = "bayes"
    mode: Literal["hard", "soft"] | None = None
    spin: bool | int = True
    boundary: Literal["symmetric", "periodic"] = "symmetric"

    description: ClassVar[str] = "wavelet shrinkage"

    def fit(self, sample: Sample, axis: Axis) -> GridFit:
        """Fit the rows."""
        grid = Grid.of(sample)
        pyramid = self._pyramid(len(grid.nodes))
        signal, root = pyramid.padding @ grid.signal, (pyramid.padding @ grid.root).T
        raw = np.stack([pyramid.analyse(signal, offset) for offset in pyramid.offsets])
        sd = np.sqrt(pyramid.products(root, root, list(np.zeros_like(raw)))[1])
        # Where a straight line bridges a gap, a coefficient can have no variance at all.
        informative = sd > 1e-7 * sd.max()
        z = raw / np.where(informative, sd, np.inf)
        fine = pyramid.bands[-1]
        finest = np.abs(z[:, fine][sd[:, fine] > 0.05 * sd[:, fine].max()])
        spread = np.median(finest) / 0.6744897502 if len(finest) else 0.0
        sigma, dof = grid.noise(float(spread**2), max(grid.root.shape[1] / 4, 1.0))
        limits = []
        for band in pyramid.bands:
            own, n = z[:, band][informative[:, band]] / sigma, max((band.stop - band.start) // 2, 2)
            limits.append(self._limit(own, n, len(grid.nodes), sigma / np.sqrt(sample.w.mean())))
        mode = self.mode or ("soft" if self.threshold == "sure" else "hard")
        soft = checks.choice("mode", mode, ("hard", "soft")) == "soft"
        shrinker = Shrinker(pyramid, z / sigma, sd[0], np.array(limits), soft)
        chosen = {"wavelet": self.wavelet, "level": pyramid.level, "threshold": self.threshold}
        return GridFit(grid, shrinker, sigma, dof, chosen | {"mode": mode} | self.given())

    def _pyramid(self, size: int) -> Pyramid:
        known = [name for family in ("haar", "db", "sym", "coif") for name in pywt.wavelist(family)]
        if self.wavelet in pywt.wavelist(kind="discrete") and self.wavelet not in known:
            raise InputError(
                f"{self.wavelet!r} is not exactly orthogonal: use haar, db, sym or coif."
            )
        deepest = max(int(np.log2(size)), 1)
        level = (
            max(deepest - 2, 1)
            if self.level is None
            else checks.whole("level", self.level, 1, deepest)
        )
        mirrored = (
            checks.choice("boundary", self.boundary, ("symmetric", "periodic")) == "symmetric"
        )
        padded = -(-size * (1 + mirrored) // 2**level) * 2**level
        if isinstance(self.spin, bool | np.bool_):
            shifts = int(np.clip(2**19 // padded, 4, 32)) if self.spin else 1
        else:
            shifts = checks.whole("spin", self.spin, 1, 2**24 // padded)
        return Pyramid(
            checks.choice("wavelet", self.wavelet, known),
            level,
            size,
            padded,
            min(shifts, 2**level),
        )

    def _limit(self, z: Floats, n: int, size: int, noise: float) -> float:
        """One level's threshold, in standard errors."""
        if not isinstance(self.threshold, str):
            return checks.number("threshold", self.threshold, zero=True) / noise
        rule = checks.choice("threshold", self.threshold, ("bayes", "universal", "sure"))
        if rule == "universal" or not len(z):
            return rules.universal(size)
        return rules.sure(z, n) if rule == "sure" else rules.bayes(z, size)


@dataclass(frozen=True)
class Shrinker:
    """Multiplies each coefficient by the share of it that thresholding kept."""

    pyramid: Pyramid
    z: Floats  # (shifts, padded): the coefficients, in standard errors
    sd: Floats  # (padded,): the unshifted ones' standard errors at σ = 1
    limits: Floats  # for each level
    soft: bool

    @cached_property
    def gains(self) -> Floats:
        """(shifts, padded)."""
        gains = np.ones_like(self.z)
        for band, limit in zip(self.pyramid.bands, self.limits, strict=True):
            size = np.abs(self.z[:, band])
            kept = size > limit
            gains[:, band] = kept * (1 - limit / np.maximum(size, 1e-300)) if self.soft else kept
        return gains

    @property
    def cost(self) -> int:
        """About how many values one application touches."""
        return self.z.size

    def apply(self, signals: Floats, *, transposed: bool = False) -> Floats:
        """Filter each row."""
        pyramid = self.pyramid
        if transposed:
            padded = np.pad(signals, ((0, 0), (0, pyramid.padded - pyramid.size)))
        else:
            padded = np.ascontiguousarray(signals @ pyramid.padding.T)
        total = np.zeros_like(padded)
        for offset, gain in zip(pyramid.offsets, self.gains, strict=True):
            total += pyramid.synthesise(pyramid.analyse(padded, offset) * gain, offset)
        return np.asarray(
            np.asarray(total @ pyramid.padding if transposed else total[:, : pyramid.size])
            / pyramid.shifts
        )

    def between(self, left: Any, right: Any) -> Floats:
        """The diagonal of left·F·right', for sparse rows."""
        left = left.copy()
        left.resize((left.shape[0], self.pyramid.padded))
        return self.pyramid.products(left, right @ self.pyramid.padding.T, list(self.gains))[0]

    def table(self, grid: Grid, sigma: float) -> dict[str, Floats]:
        """The unshifted details over the data, by level (1 is the finest) and place."""
        pyramid, parts = self.pyramid, []
        for j, band in zip(range(pyramid.level, 0, -1), pyramid.bands, strict=True):
            index = np.arange(band.start, band.stop)[: -(-pyramid.size // 2**j)]
            middle = np.minimum((np.arange(len(index)) + 0.5) * 2**j - 0.5, pyramid.size - 1)
            se = sigma * self.sd[index]
            raw = self.z[0, index] * se
            place = np.interp(middle, np.arange(pyramid.size), grid.nodes)
            parts.append([np.full(len(index), j), place, raw, raw * self.gains[0, index], se])
        columns = (np.concatenate(column) for column in zip(*parts, strict=True))
        return dict(zip(("level", "x", "raw", "shrunk", "se"), columns, strict=True))

    def profile(self, grid: Grid, sigma: float) -> dict[str, Floats]:
        """Stein's estimate of soft thresholding's risk, against one threshold for all levels."""
        z = np.abs(self.z[0, self.pyramid.bands[0].start :])
        limits, share = np.linspace(0.5, 5, 46), self.pyramid.size / self.pyramid.padded
        kept = np.array([np.sum(z > limit) for limit in limits]) + self.pyramid.padded - len(z)
        lost = np.array([np.sum(np.minimum(z, limit) ** 2) for limit in limits])
        noise = sigma / np.sqrt(grid.sample.w.mean())
        risk = noise**2 * ((lost + 2 * kept) / self.pyramid.padded - 1)
        return {"threshold": limits * noise, "edf": kept * share, "risk": risk}

    def retuned(self, grid: Grid, sigma: float, value: float) -> Shrinker:
        """The filter with one threshold for all levels."""
        return replace(
            self, limits=np.full_like(self.limits, value * np.sqrt(grid.sample.w.mean()) / sigma)
        )
