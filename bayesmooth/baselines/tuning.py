"""Choose a local smoother's bandwidth by cross-validation, with a global search."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayesmooth.baselines.engine import Sample, Units
from bayesmooth.baselines.local import Local, Window
from bayesmooth.numerics.arrays import Floats, extent, quartile_range
from bayesmooth.numerics.progress import advance
from bayesmooth.numerics.search import scan

BINS = 20_000  # more rows than this are averaged in runs for the search
# While each window holds the same rows, the criterion can be exactly level. This slope in the log
# of the window's size settles such ties in favour of the larger, where rounding otherwise would.
TILT = 1e-6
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
        x, n = self._runs.x, len(self.sample.x)
        count = 240 if n <= 150 else 80 if n <= SMALL else 24
        if self.window.neighbours:
            least = min(max(self.window.degree + 3, n // 2000), n)
            return np.unique(np.geomspace(least, n, 10 * n if n <= 150 else count).round())
        distinct = np.unique(x)
        span = np.ptp(extent(distinct))
        finest = min(span, 4 * quartile_range(distinct)) / 4000
        finest = max(np.median(np.diff(distinct)) / 2, finest) / (
            2 if self.window.kernel == 1 else 1
        )
        return np.geomspace(finest, 2 * span, count)

    def scores(self, value: float, *, coarse: bool = False) -> tuple[float, float, float]:
        """The edf, the leave-one-out mean square, and its generalised form."""
        edf, squares, errors = self._errors(self.windowed(value, self._runs.length), coarse=coarse)
        advance()
        if edf >= 0.9 * (n := len(self.sample.x)):
            return edf, np.inf, np.inf
        return edf, float(errors.sum() / n), float(n * squares.sum() / (n - edf) ** 2)

    def best(self, select: str) -> tuple[float, str]:
        """Give the best value, and a note if it lies at a limit of the search."""
        column, points = 1 if select == "cv" else 2, self.candidates
        n, floor = len(self.sample.x), 1e-20 * float(self.sample.w.mean() * np.var(self.sample.y))

        def criterion(values: Floats, coarse: bool = False) -> Floats:
            scores = np.array([self.scores(value, coarse=coarse) for value in values])
            score = scores[:, column] * (1 + self.surcharge * scores[:, 0] / n) + floor
            return np.asarray(score * (values / points[0]) ** -TILT)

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
        x, length = self._runs.x, self._runs.length
        multiples, errors = np.log(2) * np.arange(-2, 2.1, 0.5), []
        nearby = Window(3, 0, neighbours=min(max(len(x) // 4, 20), len(x)))
        places = np.unique(np.quantile(x, np.linspace(0, 1, 41)))
        for multiple in multiples:
            window = replace(self.windowed(value, length), factor=np.array([[0.0], [multiple]]))
            squares = self._errors(window, coarse=True)[2]
            errors.append(Local(nearby, x, squares, np.ones(len(x))).statistics(places, count=1)[0])
        score = np.log(np.maximum(errors, 1e-300)) * nearby.neighbours * length / 2
        evidence = np.exp(score.min(axis=0) - score)
        return np.stack([places, multiples @ evidence / evidence.sum(axis=0)])

    def _errors(self, window: Window, *, coarse: bool) -> tuple[float, Floats, Floats]:
        """The edf, and each run's sum of squared residuals and of leave-one-out errors."""
        runs = self._runs
        local = Local(window, runs.x, runs.y, runs.w, coarse and len(runs.x) > SMALL)
        fitted, own = local.statistics(runs.x, count=2)
        squares, leverage = runs.counted * (runs.y - fitted) ** 2 + runs.within, own * runs.w
        kept = 1 - leverage / runs.length
        # A row alone in its window is predicted from its neighbours, as an empty window is.
        errors = np.where(kept > 1e-6, squares / np.maximum(kept, 1e-6) ** 2, runs.alone)
        return float(leverage.sum()), squares, errors

    @cached_property
    def _runs(self) -> Runs:
        sample = self.sample
        if self.window.degree >= 0:
            sample = replace(sample, y=sample.y - sample.y.mean())
        return Runs.of(sample, self.w)


@dataclass(frozen=True)
class Runs:
    """The means of equal runs of sorted rows."""

    x: Floats
    y: Floats
    w: Floats
    counted: Floats  # the weights as given, by which errors are scored
    within: Floats  # the sum of squares about the mean
    length: int

    @classmethod
    def of(cls, sample: Sample, w: Floats) -> Runs:
        """Make at most ``BINS`` runs."""
        x, length = sample.x, -(-len(w) // BINS)
        if length == 1:
            return cls(x, sample.y, w, sample.w, np.zeros(len(x)), 1)
        # Tied rows are in order of y, so a run of some of them would pass their noise off as shape.
        ties = Units.of(np.cumsum(np.diff(x, prepend=x[0]) > 0), w)
        runs = Units.of(np.arange(len(x)) // length, w)
        level = ties.mean(sample.y)[ties.unit]
        y = runs.mean(level)
        squares = sample.w * ((sample.y - level) ** 2 + (level - y[runs.unit]) ** 2)
        total, counted, within = (np.bincount(runs.unit, v) for v in (w, sample.w, squares))
        return cls(np.maximum.accumulate(runs.centres(x)), y, total, counted, within, length)

    @cached_property
    def alone(self) -> Floats:
        """The squared error of a line through each run's neighbours."""
        x, y = self.x, self.y
        share = (x[1:-1] - x[:-2]) / np.maximum(x[2:] - x[:-2], 1e-300)
        guess = np.concatenate([y[1:2], y[:-2] + share * (y[2:] - y[:-2]), y[-2:-1]])
        return np.asarray(self.counted * (y - guess) ** 2)
