"""Write a fit as what it is: the model, the data, the terms and the estimates.

``docs/format.md`` describes the result. No workspace of a solver is kept.
"""

import json
import os
import zipfile
from dataclasses import asdict
from typing import Any

import numpy as np

from bayesmooth.baselines.engine import Engine
from bayesmooth.baselines.grid import GridFit
from bayesmooth.baselines.local_fit import LocalFit
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.observations import Summed
from bayesmooth.inference.sampled import SampledSolution
from bayesmooth.inference.solution import Solution
from bayesmooth.inputs.paths import replacing
from bayesmooth.model.dataset import Dataset, SummedData
from bayesmooth.numerics.arrays import Floats
from bayesmooth.solvers.nested import Tree
from bayesmooth.storage.codec import Encoder

FORMAT, VERSION, MANIFEST = "bayesmooth", 2, "manifest.json"
DRAWS = (
    "chains",
    "coefficients",
    "sigma",
    "lam",
    "factors",
    "edf",
    "statistics",
    "diagnostics",
    "extra",
    "prior",
    "given",
)
TOTALS = ("rows", "largest", "weight", "log_weight", "level", "deviation")


def save(
    path: str | os.PathLike[str],
    data: Dataset,
    parts: tuple[Solution, Noise] | Engine,
    about: dict[str, Any],
) -> None:
    """Write the archive. ``about`` is for people who open it."""
    document = {"format": FORMAT, "version": VERSION, "about": about, "model": data.spec}
    document["data"] = {
        "columns": [list(pair) for pair in (data.columns | data.others).items()],
        "used": data.used,
        "weights": data.weights,
        "dropped": data.n_dropped,
    } | ({"rows": data.rows, "sampled": data.sampled} if isinstance(data, SummedData) else {})
    document |= _penalised(data, *parts) if isinstance(parts, tuple) else _baseline(parts)
    manifest = json.dumps((encoder := Encoder()).encode(document), allow_nan=False)
    with (
        replacing(path) as scratch,
        zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(MANIFEST, manifest)
        for number, array in enumerate(encoder.arrays):
            with archive.open(f"arrays/{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _penalised(data: Dataset, solution: Solution, noise: Noise) -> dict[str, Any]:
    document: dict[str, Any] = {}
    if isinstance(solution, SampledSolution):
        document["draws"] = {name: getattr(solution, name) for name in DRAWS}
        solution = solution.base
    document["fit"] = _fit(solution, data.y)
    document["noise"] = {name: getattr(noise, name) for name in ("weights", "converged", "asked")}
    document["noise"]["likelihood"] = {"family": noise.likelihood.family} | asdict(noise.likelihood)
    if noise.family is not None:
        document["noise"]["family"] = {"name": noise.family.name} | asdict(noise.family)
        names = "firth", "release", "doubt", "inflation"
        document["noise"] |= {name: getattr(noise, name) for name in names}
    if noise.further.solutions:
        document["noise"]["further"] = [_fit(own, data.y) for own in noise.further.solutions]
    if isinstance(noise.observations, Summed):
        document["noise"]["totals"] = {name: getattr(noise.observations, name) for name in TOTALS}
    if noise.curve is not None and noise.curve.solution is not None:
        document["noise"] |= {
            "level": noise.curve.level,
            "fit": _fit(noise.curve.solution, data.y),
        }
    return document


def _fit(solution: Solution, y: Floats) -> dict[str, Any]:
    """Describe one Gaussian fit, which may be to a working response and working weights."""
    estimate = solution.estimate
    model, rows = estimate.model, estimate.observations
    found = {
        "parametric": list(model.parametric),
        "smooths": list(model.smooths),
        "groups": list(model.random),
        "response": None if np.array_equal(rows.y, y) else rows.y,
        "weights": rows.weights,
        "known": rows.known,
        "rho": None if rows.series is None else rows.rho,
        "apart": rows.series is not None and rows.series.apart,
        "nugget": rows.series and rows.series.nugget,
        "lam": estimate.lam,
        "factors": list(estimate.factors),
        "coefficients": estimate.coefficients,
        "search": getattr(solution, "record", None),
    }
    if isinstance(rows, Summed):
        found["totals"] = {name: getattr(rows, name) for name in TOTALS}
        sums = solution.dense().marginal.sums
        found["sums"] = (
            list(sums.blocks)
            if isinstance(sums, Tree)
            else [np.asarray(sums.root), sums.z, sums.rss]
        )
    return found


def _baseline(engine: Engine) -> dict[str, Any]:
    if isinstance(engine, LocalFit):
        kept = ("window", "parameter", "options", "select", "note", "robust")
        weights = {"weights": engine.sample.unsorted(engine.w)}
        return {"local": {name: getattr(engine, name) for name in kept} | weights}
    assert isinstance(engine, GridFit)
    kept = ("filter", "sigma", "dof", "smoothing", "note", "shortcut")
    return {"grid": {name: getattr(engine, name) for name in kept} | {"ranked": engine.grid.ranked}}
