"""Save and load fits. This list, with each class's fields, is the file format."""

from __future__ import annotations

import os
from dataclasses import is_dataclass
from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

from bayesmooth import bases
from bayesmooth.storage import archive

if TYPE_CHECKING:
    from bayesmooth.results.fit import Fit

STORED = {
    "baselines.engine": "Sample",
    "baselines.grid": "Grid GridFit",
    "baselines.local": "Window",
    "baselines.local_fit": "LocalFit",
    "baselines.pyramid": "Pyramid",
    "baselines.react": "Taper",
    "baselines.wavelet": "Shrinker",
    "inference.dense": "DenseSolution",
    "inference.exact": "ExactSolution",
    "inference.groups.covariances": "Pattern System State",
    "inference.groups.hierarchy": "Seat Hierarchy",
    "inference.groups.solution": "NestedSolution",
    "inference.layout": "Layout",
    "inference.noise.curve": "NoiseCurve",
    "inference.noise.heavy": "Tails",
    "inference.noise.model": "Noise",
    "inference.noise.series": "Series",
    "inference.observations": "Observations Summed",
    "inference.path": "Scale Path",
    "inference.sampled": "SampledSolution",
    "inference.search": "Record",
    "inputs.axes": "Numbers Dates Durations",
    "inputs.noise": "NoiseOptions",
    "numerics.arrow": "Arrow",
    "results.baseline": "Baseline",
    "results.fit": "Fit",
    "results.penalised": "Penalised",
    "results.summed": "SummedData SummedFit",
    "solvers.chain": "Chain",
    "solvers.coordinates": "Coordinates",
    "solvers.dense": "Problem Solved",
    "solvers.nested": "Level Tree Eliminated",
    "solvers.products": "Reduced",
    "solvers.spectral": "Spectrum",
    "terms.dataset": "Dataset",
    "terms.expressions": "Expression",
    "terms.frame": "Frame Factor Grouping Schema",
    "terms.groups": "Mapped Random",
    "terms.model": "Model",
    "terms.spec": "Variable SmoothSpec RandomSpec Spec",
    "terms.term": "Line Parametric Relief Smooth",
}


def classes() -> dict[str, type]:
    """The classes that a file may hold: those listed, and every dataclass of a basis."""
    found = {
        name: getattr(import_module(f"bayesmooth.{module}"), name)
        for module, names in STORED.items()
        for name in names.split()
    }
    for module in iter_modules(bases.__path__):
        members = vars(import_module(f"{bases.__name__}.{module.name}")).items()
        own = f"{bases.__name__}.{module.name}"
        found |= {
            n: c
            for n, c in members
            if isinstance(c, type) and is_dataclass(c) and c.__module__ == own
        }
    return found


def save(fit: Fit, path: str | os.PathLike[str]) -> None:
    """Write a fit."""
    archive.write(path, fit, classes(), {"formula": fit.formula, "method": fit.method, "n": fit.n})


def load(path: str | os.PathLike[str]) -> Fit:
    """Read a fit that ``Fit.save`` wrote. No code in the file is ever run."""
    fit: Fit = archive.read(path, classes(), lambda fit: (fit.formula, fit.sigma, fit.smoothing))
    return fit
