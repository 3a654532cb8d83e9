"""Kernel, loess, wavelet and REACT fits: frequentist smoothers of one curve."""

from bayesmooth.baselines.engine import Options
from bayesmooth.baselines.kernel import Kernel
from bayesmooth.baselines.loess import Loess
from bayesmooth.baselines.react import React
from bayesmooth.baselines.wavelet import Wavelet

BASELINES: dict[str, type[Options]] = {
    "kernel": Kernel,
    "loess": Loess,
    "wavelet": Wavelet,
    "react": React,
}
