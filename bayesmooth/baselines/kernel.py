"""Kernel smoothers: Priestley-Chao, Nadaraya-Watson and local linear."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import ClassVar, Literal

import numpy as np

from bayesmooth.baselines.engine import Options, Sample
from bayesmooth.baselines.local import Window
from bayesmooth.baselines.local_fit import LocalFit
from bayesmooth.baselines.local_loops import KERNELS
from bayesmooth.baselines.tuning import Tuning
from bayesmooth.inputs import checks
from bayesmooth.inputs.axes import Axis, length
from bayesmooth.inputs.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Kernel(Options):
    """A weighted mean, or line, of the rows near each point."""

    kernel: Literal["epanechnikov", "gaussian", "uniform", "tricube"] = "epanechnikov"
    bandwidth: float | timedelta | None = None
    neighbors: int | None = None
    select: Literal["cv", "gcv"] | None = None
    degree: int = 0
    normalize: bool = True
    adaptive: bool = False

    description: ClassVar[str] = "a kernel smoother"

    def fit(self, sample: Sample, axis: Axis) -> LocalFit:
        """Fit the rows."""
        checks.at_most_one(self, "bandwidth", "neighbors", "select")
        select = checks.choice("select", self.select or "cv", ("cv", "gcv"))
        kernel = KERNELS.index(checks.choice("kernel", self.kernel, KERNELS))
        window, w = Window(kernel, checks.whole("degree", self.degree, 0, 2)), sample.w
        if not checks.flag("normalize", self.normalize):
            if self.degree:
                raise InputError("normalize=False is a plain sum, which has no degree: drop one.")
            distinct, place = np.unique(sample.x, return_inverse=True)
            window = replace(window, degree=-1)
            w = w * (np.gradient(distinct) / np.bincount(place, w))[place]
        note, value = "", 0.0
        if self.neighbors is not None:
            value = checks.whole("neighbors", self.neighbors, 1, len(w))
            window = replace(window, neighbours=value)
        elif self.bandwidth is not None:
            value = length("bandwidth", self.bandwidth, axis)
        tuning = Tuning(window, sample, w)
        if not value:
            value, note = tuning.best(select)
        window = tuning.windowed(value)
        if checks.flag("adaptive", self.adaptive):
            window = replace(window, factor=tuning.local_factor(value))
        parameter = "neighbors" if window.neighbours else "bandwidth"
        return LocalFit(sample, window, w, parameter, self.given(parameter, "select"), select, note)
