"""Choose a local smoother's bandwidth by cross-validation, with a global search."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmooth.baselines.engine import Sample
from bayesmooth.baselines.local import Local, Window
from bayesmooth.inference.search import scan
from bayesmooth.numerics.arrays import Floats
from bayesmooth.numerics.progress import advance

BINS = 20_000  # more rows than this are averaged in runs for the search
SMALL = 400  # up to this many rows, every candidate is fitted exactly


@dataclass(frozen=True)
class Tuning:
    """Scores for each value of the parameter: a number of neighbours, if the window counts them."""

    window: Window
    sample: Sample
    w: Floats  # the weights of the fit, which robustness or spacing may have changed
    surcharge: float = 0.0  # extra cost of each degree of freedom, as a share of the criterion / n

    def windowed(self, value: float, run: int = 1) -> Window:
        """The window for a value of the parameter."""
        if self.window.neighbours:
            return replace(self.window, neighbours=max(int(value) // run, 2 if run > 1 else 1))
        return replace(self.window, bandwidth=float(value))

    @cached_property
    def candidates(self) -> Floats:
        """The values to scan, from interpolation to a single window."""
        x, n = self._binned[0], len(self.sample.x)
        count = 240 if n <= 150 else 80 if n <= SMALL else 24
        if self.window.neighbours:
            least = min(max(self.window.degree + 3, n // 2000), n)
            return np.unique(np.geomspace(least, n, 10 * n if n <= 150 else count).round())
        gaps, span = np.diff(np.unique(x)), x[-1] - x[0]
        least = max(np.median(gaps) / 2, span / 4000) / (2 if self.window.kernel == 1 else 1)
        return np.geomspace(least, 2 * span, count)

    def scores(self, value: float, *, coarse: bool = False) -> tuple[float, float, float]:
        """The edf, the leave-one-out mean square, and its generalised form."""
        x, y, w, counted, within, run = self._binned
        local = Local(self.windowed(value, run), x, y, w, coarse and len(x) > SMALL)
        fitted, own = local.statistics(x, count=2)
        squares, leverage, n = counted * (y - fitted) ** 2 + within, own * w, len(self.sample.x)
        kept, edf = 1 - leverage / run, float(leverage.sum())
        # A row alone in its window is predicted from its neighbours, as an empty window is.
        errors = np.where(kept > 1e-6, squares / np.maximum(kept, 1e-6) ** 2, self._alone)
        advance()
        usable = edf < 0.9 * n
        gcv = n * squares.sum() / (n - edf) ** 2 if usable else np.inf
        return edf, float(errors.sum() / n) if usable else np.inf, float(gcv)

    def best(self, select: str) -> tuple[float, str]:
        """Give the best value, and a note if it lies at a limit of the search."""
        column, points = 1 if select == "cv" else 2, self.candidates
        n, floor = len(self.sample.x), 1e-20 * float(self.sample.w.mean() * np.var(self.sample.y))

        def criterion(values: Floats, coarse: bool = False) -> Floats:
            scores = np.array([self.scores(value, coarse=coarse) for value in values])
            return np.asarray(scores[:, column] * (1 + self.surcharge * scores[:, 0] / n) + floor)

        values = criterion(points, coarse=True)
        best = len(points) - 1 - int(np.argmax(values[::-1] <= values.min() * (1 + 1e-7)))
        if best in (0, len(points) - 1):
            end = "smallest" if best == 0 else "largest"
            return float(points[best]), f"cross-validation chose the {end} window that it searched"
        if self.window.neighbours:
            near = np.unique(np.linspace(points[best - 1], points[best + 1], 9).round())
            return float(near[np.argmin(criterion(near, coarse=n > 3000))]), ""
        if n > SMALL:
            near = np.log(points[best - 1 : best + 2])
            found = scan(
                lambda z: criterion(np.exp(z), n > 3000), near, values[best - 1 : best + 2], 1
            )
            return float(np.exp(found[0])), ""
        # With few rows the criterion has kinks: look closely round each of the best values.
        close = []
        for centre in np.log(points[np.argsort(values)[:3]]):
            near = centre + np.log(points[1] / points[0]) * np.linspace(-1, 1, 9)
            exact = criterion(np.exp(near))
            close += [(exact.min(), near[exact.argmin()])]
            place = scan(lambda z: criterion(np.exp(z)), near, exact, 2)[0]
            close += [(criterion(np.exp([place]))[0], place)]
        return float(np.exp(min(close)[1])), ""

    def profile(self) -> tuple[Floats, Floats]:
        """Some of the candidates, and their scores."""
        points = self.candidates[:: len(self.candidates) // 60 + 1]
        return points, np.array([self.scores(value, coarse=True) for value in points]).T

    def local_factor(self, value: float) -> Floats:
        """Let the bandwidth vary: favour, at each x, the multiples that predict best nearby.

        This follows Friedman's supersmoother, with the choice softened by each multiple's evidence.
        """
        x, y, w, counted, _, run = self._binned
        multiples, errors = np.log(2) * np.arange(-2, 2.1, 0.5), []
        nearby = Window(3, 0, neighbours=min(max(len(x) // 4, 20), len(x)))
        places = np.unique(np.quantile(x, np.linspace(0, 1, 41)))
        for multiple in multiples:
            window = replace(self.windowed(value, run), factor=np.array([[0.0], [multiple]]))
            fitted, own = Local(window, x, y, w, len(x) > SMALL).statistics(x, count=2)
            kept = 1 - own * w
            squares = np.where(
                kept > 1e-6, counted * ((y - fitted) / np.maximum(kept, 1e-6)) ** 2, self._alone
            )
            errors.append(Local(nearby, x, squares, np.ones(len(x))).statistics(places, count=1)[0])
        score = np.log(np.maximum(errors, 1e-300)) * nearby.neighbours / 2
        evidence = np.exp(score.min(axis=0) - score)
        return np.stack([places, multiples @ evidence / evidence.sum(axis=0)])

    @cached_property
    def _binned(self) -> tuple[Floats, Floats, Floats, Floats, Floats, int]:
        sample, run = self.sample, -(-len(self.sample.x) // BINS)
        if self.window.degree >= 0:
            sample = replace(sample, y=sample.y - sample.y.mean())
        if run == 1:
            return sample.x, sample.y, self.w, self.sample.w, np.zeros(len(sample.x)), 1
        bins = np.arange(len(sample.x)) // run
        w = np.bincount(bins, self.w)
        x, y = (np.bincount(bins, self.w * v) / w for v in (sample.x, sample.y))
        within = np.bincount(bins, self.sample.w * (sample.y - y[bins]) ** 2)
        return np.maximum.accumulate(x), y, w, np.bincount(bins, self.sample.w), within, run

    @cached_property
    def _alone(self) -> Floats:
        x, y, _, counted, _, _ = self._binned
        share = (x[1:-1] - x[:-2]) / np.maximum(x[2:] - x[:-2], 1e-300)
        guess = np.concatenate([y[1:2], y[:-2] + share * (y[2:] - y[:-2]), y[-2:-1]])
        return np.asarray(counted * (y - guess) ** 2)
