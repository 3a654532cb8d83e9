"""Find a wave in residuals that is too fine for the basis.

Such a wave leaves a small edf, and passes for noise. It shows in the cosine transform of the
residuals' means over many bins of x.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.fft import dct

from bayesmooth.bases.knots import quantiles
from bayesmooth.bases.piecewise import Intervals
from bayesmooth.inference.observations import Observations, Rowwise
from bayesmooth.model.expressions import Expression
from bayesmooth.model.frame import Frame
from bayesmooth.numerics.arrays import Floats, Ints

BINS = 2048  # more than the largest automatic basis could follow
SURPRISE = 7.0  # −log of the chance of a false alarm


@dataclass(frozen=True)
class Bins:
    """Bins for each of some curves, which hold equal shares of its distinct x or of a cycle."""

    x: Expression
    breaks: dict[int, Floats]  # by the number of the curve
    # Numbers each row's curve, if there are several.
    curve_of: Callable[[Frame], Ints] | None = None
    multiplier: Expression | None = None
    period: float | None = None

    def half_cycles(
        self, observations: Observations, errors: Rowwise, sigma: Floats, slowest: list[int]
    ) -> Ints:
        """Count, for each curve and series, the half-cycles of any wave above ``slowest``, or 0.

        ``errors`` gives the residuals of one series, or a row for each of several.
        """
        sums = observations.total(partial(self._sums, errors))
        parts = zip(sums[::2], sums[1::2], slowest, strict=True)
        return np.array(
            [
                _strongest(
                    own / np.sqrt(np.maximum(weights, 1e-300)) / sigma[:, None], least, len(slowest)
                )
                for own, weights, least in parts
            ]
        )

    def _sums(self, errors: Rowwise, rows: Observations) -> list[Floats]:
        """Give each curve's weighted sums of whitened residuals, and its sums of weights."""
        values, pull, x = np.atleast_2d(errors(rows)), rows.precision, rows.frame.numbers(self.x)
        if rows.series is not None:
            values, pull = np.array([rows.standardised(row) for row in values]), np.ones(len(x))
        weights = pull
        if self.multiplier is not None:
            pull = pull * (multiplier := rows.frame.numbers(self.multiplier))
            weights = pull * multiplier
        members = self.curve_of and rows_by_code(self.curve_of(rows.frame))
        found = []
        for curve, breaks in self.breaks.items():
            own = slice(None) if members is None else members.get(curve, np.zeros(0, dtype=np.intp))
            place, count = x[own], len(breaks) - 1
            if self.period is not None:
                place, breaks = (
                    (place - breaks[0]) / self.period % 1.0,
                    np.linspace(0, 1, count + 1),
                )
            bins = Intervals(breaks).locate(place)
            np.clip(np.subtract(bins, 1, out=bins), 0, count - 1, out=bins)
            starts = np.arange(len(bins) + 1, dtype=bins.dtype)
            adding = sparse.csc_array((pull[own], bins, starts), (count, len(bins)))
            found += [(adding @ values[:, own].T).T, np.bincount(bins, weights[own], count)]
        return found


def breaks_for(distinct: Floats, most: int = BINS) -> Floats:
    """Share sorted, distinct x among the bins."""
    if len(distinct) < 2:
        return np.array([0.0, 1.0])
    return quantiles(distinct, min(most, len(distinct)) + 1)


def rows_by_code(codes: Ints) -> dict[int, Ints]:
    """List the rows that have each code."""
    return dict(pd.Series(codes).groupby(codes).indices)


def _evened(means: Floats) -> Floats:
    """Give each stretch the same mean square, since noise of uneven size has a lumpy spectrum."""
    stretches = int(np.clip(means.shape[1] // 32, 1, 8))
    starts = np.arange(stretches + 1) * means.shape[1] // stretches
    squares, lengths = np.add.reduceat(means**2, starts[:-1], axis=1), np.diff(starts)
    overall = squares.sum(axis=1, keepdims=True) / starts[-1]
    sizes = np.sqrt(np.maximum(squares / lengths / (overall + 1e-300), 0.1))
    return np.asarray(means / np.repeat(sizes, lengths, axis=1))


def _strongest(means: Floats, slowest: int, looks: int) -> Ints:
    """Find the most surprising band of frequencies in each row of standardised means.

    The caller makes ``looks`` such searches in all.
    """
    count, frequency = means.shape[1], np.zeros(len(means), dtype=np.intp)
    if count < 4:
        return frequency
    power = dct(_evened(means), norm="ortho") ** 2
    # Wrong weights lift the whole spectrum, which is no pattern.
    level = np.median(power, axis=1, keepdims=True) / 0.455 / (1 + 4 / count**0.5)
    cumulative = np.cumsum(power / np.maximum(level, 1.0), axis=1)
    best, width = np.full(len(power), SURPRISE + np.log(looks)), 1
    while slowest + width < count:
        windows = cumulative[:, slowest + width :] - cumulative[:, slowest:-width]
        # Chernoff's bound on −log P(χ²/width > mean), less the log of the windows tried.
        mean = np.maximum(windows.max(axis=1) / width, 1.0)
        surprise = width * (mean - 1 - np.log(mean)) / 2 - np.log(count / width)
        found = slowest + width + windows.argmax(axis=1)
        frequency = np.where(surprise > best, found, frequency)
        best, width = np.maximum(best, surprise), 4 * width
    return frequency
