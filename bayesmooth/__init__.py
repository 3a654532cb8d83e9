"""Fit curves with honest uncertainty."""

from bayesmooth import datasets
from bayesmooth.api import fit, load, smooth
from bayesmooth.comparison import compare, plot, report
from bayesmooth.inputs.errors import InputError
from bayesmooth.many import smooth_by, smooth_many
from bayesmooth.results.curves import Curves
from bayesmooth.results.fit import Fit

__version__ = "0.2.0"
__all__ = [
    "Curves",
    "Fit",
    "InputError",
    "compare",
    "datasets",
    "fit",
    "load",
    "plot",
    "report",
    "smooth",
    "smooth_by",
    "smooth_many",
]
