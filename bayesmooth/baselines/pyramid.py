"""The periodic wavelet transform of a padded signal, at several shifts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
lazy import pywt

from bayesmooth.numerics.arrays import Floats, Ints
from bayesmooth.numerics.jit import compiled


@dataclass(frozen=True)
class Pyramid:
    """Coefficients run from the coarsest to the finest, as one vector of length ``padded``."""

    wavelet: str
    level: int
    size: int  # of the signal
    padded: int
    shifts: int

    @cached_property
    def offsets(self) -> Ints:
        """The shifts: multiples of an odd stride, which spreads them out at every level."""
        turns = np.arange(self.shifts)
        stride = 2 * int(0.309 * 2**self.level) + 1
        return np.asarray(turns * stride % 2**self.level)

    @cached_property
    def bands(self) -> list[slice]:
        """Each level's details, from the coarsest."""
        return [slice(self.padded >> j, self.padded >> (j - 1)) for j in range(self.level, 0, -1)]

    @cached_property
    def padding(self) -> Any:
        """Mirror each end into the padding, as a (padded, size) matrix."""
        extra = self.padded - self.size
        source = np.pad(np.arange(self.size), (extra // 2, extra - extra // 2), mode="symmetric")
        entries = np.ones(self.padded), np.roll(source, -(extra // 2)), np.arange(self.padded + 1)
        return sparse.csr_array(entries, (self.padded, self.size))

    def analyse(self, signals: Floats, offset: int) -> Floats:
        """Transform each row, of length ``padded``."""
        smooth, parts = np.roll(signals, offset, axis=-1), []
        for _ in range(self.level):
            smooth, detail = pywt.dwt(smooth, self.wavelet, "periodization")
            parts.append(detail)
        return np.concatenate([smooth, *reversed(parts)], axis=-1)

    def synthesise(self, coefficients: Floats, offset: int) -> Floats:
        """Invert ``analyse``."""
        smooth = coefficients[..., : self.padded >> self.level]
        for band in self.bands:
            smooth = pywt.idwt(smooth, coefficients[..., band], self.wavelet, "periodization")
        return np.roll(smooth, -offset, axis=-1)

    def products(self, left: Any, right: Any, gains: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Transform pairs of sparse rows a and b, at each shift, without filling them in.

        Returns Σ gain·a·b for each pair, averaged over the shifts, and Σ a·b for each coefficient.
        """
        both = sparse.csr_array(left + 1j * right)
        filters = np.array(pywt.Wavelet(self.wavelet).filter_bank[:2])
        by_row, by_coefficient = np.zeros(both.shape[0]), np.zeros((self.shifts, self.padded))
        for offset, gain, out in zip(self.offsets, gains, by_coefficient, strict=True):
            index = (both.indices.astype(np.intp) + offset) % self.padded
            starts = both.indptr.astype(np.intp)
            _products(
                starts, index, both.data, filters, self.level, np.asarray(gain, float), by_row, out
            )
        return by_row / self.shifts, by_coefficient


@compiled
def _products(
    starts: Ints,
    index: Ints,
    value: Floats,
    filters: Floats,
    level: int,
    gain: Floats,
    by_row: Floats,
    by_coefficient: Floats,
) -> None:
    """The real and imaginary parts carry the two rows through the pyramid together."""
    padded, taps = len(gain), filters.shape[1]
    places, values = np.empty(padded, dtype=np.intp), np.empty(padded, dtype=np.complex128)
    touched, seen = np.empty(padded, dtype=np.intp), np.zeros(padded, dtype=np.bool_)
    smooth, detail = np.zeros(padded, dtype=np.complex128), np.zeros(padded, dtype=np.complex128)
    for row in range(len(by_row)):
        count, half = starts[row + 1] - starts[row], padded
        for i in range(count):
            places[i], values[i] = index[starts[row] + i], value[starts[row] + i]
        for _ in range(level):
            half, found = half >> 1, 0
            for i in range(count):
                for tap in range((places[i] + taps // 2) & 1, taps, 2):
                    k = (places[i] + tap - taps // 2) >> 1
                    k = k if 0 <= k < half else k % half
                    if not seen[k]:
                        seen[k], touched[found], found = True, k, found + 1
                    smooth[k] += filters[0, tap] * values[i]
                    detail[k] += filters[1, tap] * values[i]
            for i in range(found):
                k = touched[i]
                product = detail[k].real * detail[k].imag
                by_coefficient[half + k] += product
                by_row[row] += gain[half + k] * product
                places[i], values[i] = k, smooth[k]
                seen[k], smooth[k], detail[k] = False, 0.0, 0.0
            count = found
        for i in range(count):
            by_coefficient[places[i]] += values[i].real * values[i].imag
            by_row[row] += gain[places[i]] * values[i].real * values[i].imag
