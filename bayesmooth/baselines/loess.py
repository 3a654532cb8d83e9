"""Loess (Cleveland 1979)."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from bayesmooth.baselines.engine import Options, Sample
from bayesmooth.baselines.local import Local, Window
from bayesmooth.baselines.local_fit import LocalFit
from bayesmooth.baselines.local_loops import KERNELS
from bayesmooth.baselines.tuning import Tuning
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Axis
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats, quartile_range

REWEIGHTINGS = 3
REJECTED = 1e-30  # in place of zero, so that a window of outliers alone still has a mean


@dataclass(frozen=True, kw_only=True)
class Loess(Options):
    """A polynomial with tricube weights on the nearest share ``span`` of the rows."""

    span: float | None = None
    select: Literal["cv", "gcv"] | None = None
    degree: int = 2
    robust: bool = False

    description: ClassVar[str] = "loess"

    def fit(self, sample: Sample, axis: Axis) -> LocalFit:
        """Fit the rows."""
        checks.at_most_one(self, "span", "select")
        select, n = checks.choice("select", self.select or "cv", ("cv", "gcv")), len(sample.x)
        degree = checks.whole("degree", self.degree, 0, 2)
        robust = checks.flag("robust", self.robust)
        window, w, note = Window(KERNELS.index("tricube"), degree, neighbours=n), sample.w, ""
        tuning = Tuning(window, sample, w)
        if self.span is not None:
            q = np.floor(n * checks.number("span", self.span) + 1e-5)
            if not min(degree + 2, n) <= q <= n:
                raise InputError(
                    f"span={self.span:g} is the share of the rows in each window: with {n:,} rows "
                    f"and degree {degree}, give from {min(degree + 2, n) / n:.3g} to 1."
                )
        else:
            q, note = tuning.best(select)
            for _ in range(
                2 * robust
            ):  # choose again, with the outliers drawn in; reweighting costs freedom
                tamed = _winsorised(tuning.windowed(max(q, min(n, 20))), sample)
                q, note = Tuning(window, tamed, w, surcharge=1.0).best(select)
        window = tuning.windowed(q)
        w = _robust_weights(window, sample) if robust else sample.w
        return LocalFit(
            sample, window, w, "span", self.given("span", "select"), select, note, robust
        )


def _winsorised(window: Window, sample: Sample) -> Sample:
    pilot = Local(window, sample.x, sample.y, _robust_weights(window, sample))
    fitted = pilot.statistics(sample.x, count=1)[0]
    reach = 4 * sample.typical(np.abs(sample.y - fitted) * np.sqrt(sample.w)) / np.sqrt(sample.w)
    return replace(sample, y=sample.y.clip(fitted - reach, fitted + reach))


def _robust_weights(window: Window, sample: Sample) -> Floats:
    # Without noise the residuals are all bias, and the largest of them are no outliers.
    w = sample.w
    least = 1e-3 * quartile_range(sample.y) + 1e-9 * np.ptp(sample.y)
    for _ in range(REWEIGHTINGS):
        fitted = Local(window, sample.x, sample.y, w).statistics(sample.x, count=1)[0]
        errors = np.abs(sample.y - fitted) * np.sqrt(sample.w / sample.w.mean())
        u = errors / max(6 * sample.typical(errors), float(least), 1e-300)
        w = sample.w * np.where(
            u <= 0.001, 1.0, np.where(u > 0.999, REJECTED, (1 - np.minimum(u, 1) ** 2) ** 2)
        )
    return w
