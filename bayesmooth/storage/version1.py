"""Turn a file of format 1 into the document of format 2.

Format 1 listed the objects of release 0.1.0 by class and field, solvers' workspaces included. They
are read here as plain data, and none of those classes is needed.
"""

from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

# The classes that became records, with their fields; a few of those have new names.
KINDS = {
    "Spec": "model",
    "Expression": "expression",
    "Variable": "variable",
    "SmoothSpec": "stated_smooth",
    "RandomSpec": "stated_groups",
    "NoiseOptions": "stated_noise",
    "Parametric": "parametric",
    "Smooth": "smooth",
    "Random": "groups",
    "Basis": "basis",
    "Line": "line",
    "Mapped": "mapped",
    "Relief": "profile",
    "Record": "search",
    "Window": "window",
    "Pyramid": "wavelets",
    "Shrinker": "thresholds",
    "Taper": "taper",
    "Intervals": "intervals",
    "Piecewise": "piecewise",
    "States": "natural",
    "Wrapped": "wrapped",
    "Harmonics": "harmonics",
    "Legendre": "legendre",
    "Continued": "continued",
    "Process": "process",
    "WienerDrift": "wiener",
}
RENAMED = {
    "Spec": {"text": "formula", "random": "groups"},
    "Smooth": {"reliefs": "profiles"},
    "Random": {"family": "stated"},
    "Relief": {"charge": "cost"},
    "Shrinker": {"pyramid": "wavelets"},
}
OPTIONS = {"Spline": "spline", "PSpline": "pspline", "Truncated": "truncated", "Cyclic": "cyclic"}
OPTIONS |= {"Fourier": "fourier", "Polynomial": "polynomial", "GaussianProcess": "gp"}


def read(manifest: dict[str, Any], array: Callable[[int], Any]) -> dict[str, Any]:
    """Give the document, with arrays in place of their numbers."""

    def value(node: Any) -> Any:
        if isinstance(node, list):
            return [value(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        if tag in ("object", "array"):
            return (stored if tag == "object" else array)(content)
        return dict(value(content)) if tag == "dict" else {f"${tag}": value(content)}

    @cache
    def stored(number: int) -> Any:
        name = manifest["objects"][number]["class"]
        fields = {n: value(node) for n, node in manifest["objects"][number]["fields"].items()}
        if name in KINDS:
            renamed = RENAMED.get(name, {})
            return {
                f"${KINDS[name]}": {
                    renamed.get(n, n): v
                    for n, v in fields.items()
                    if (name, n) != ("Relief", "root")
                }
            }
        if name in OPTIONS:
            return {"$options": [OPTIONS[name], fields]}
        if name in ("Factor", "Grouping"):
            return {f"${name.lower()}": fields["name"]}
        return SimpleNamespace(**fields, kind=name)

    fit = vars(value(manifest["root"]))
    data, smoother = fit["_data"], fit["_smoother"]
    columns = [list(pair) for pair in (data.columns | data.others).items()]
    document = {"model": data.spec, "data": {"columns": columns, "dropped": data.n_dropped}}
    document["data"] |= _some(data, "used weights" + " rows sampled" * (data.kind == "SummedData"))
    if smoother.kind == "Baseline":
        return document | _baseline(smoother.engine)
    solution, noise = smoother.solution, smoother.errors
    if solution.kind == "SampledSolution":
        names = "chains coefficients sigma lam factors edf statistics diagnostics extra"
        document["draws"], solution = _some(solution, names), solution.base
    document["fit"] = _fit(solution)
    document["noise"] = _some(noise, "weights converged")
    document["noise"]["asked"] = [noise.choice] if noise.choice else None
    if noise.tails is not None:
        document["noise"]["likelihood"] = _some(noise.tails, "family scale nu unit rounding")
    if noise.curve is not None:
        document["noise"]["fit"] = _fit(noise.curve.solution)
    return document


def _some(stored: Any, names: str) -> dict[str, Any]:
    return {name: getattr(stored, name) for name in names.split()}


def _fit(solution: Any) -> dict[str, Any]:
    model, rows = solution.model, solution.observations
    found = {
        "parametric": model.parametric["$tuple"],
        "smooths": model.smooths["$tuple"],
        "groups": model.random["$tuple"],
        "response": rows.y,
        "rho": None if rows.series is None else rows.rho,
        "factors": [],
        "coefficients": None,  # they were not stored, and follow from the rest
        **_some(rows, "weights known"),
    }
    if solution.kind == "ExactSolution":
        return found | {"lam": np.array([solution.lam], dtype=float), "search": None}
    if rows.kind == "Summed":
        found["totals"] = _some(rows, "rows largest weight log_weight level")
    if solution.kind == "NestedSolution":
        state, solved = solution.state, solution.state.solved
        found["factors"], sums = state.factors["$tuple"], state.system.tree.blocks["$tuple"]
    else:
        solved, reduced = solution.solved, solution.reduced
        sums = [_dense(reduced.root), reduced.z, reduced.rss]
    # A λ of 1e20 times the largest eigenvalue, or 1e200 if there is none, stood for infinity.
    largest = [s.s.max(initial=0.0) for s in solved.problem.coordinates.spectra["$tuple"]]
    infinite = np.array([1e20 * s**2 or 1e200 for s in largest])
    found |= {
        "lam": np.where(solved.lam < infinite * (1 - 1e-9), solved.lam, np.inf),
        "search": solution.record,
    }
    return found | ({"sums": sums} if "totals" in found else {})


def _dense(root: Any) -> Any:
    """Fill in a matrix that was stored as cells, padded at index −1, beside a border."""
    if isinstance(root, np.ndarray):
        return root
    out = np.zeros((len(root.border) + 1, (root.columns >= 0).sum() + len(root.shared) + 1))
    out[root.rows[:, :, None], root.columns[:, None, :]] = root.blocks
    out[:-1, root.shared] = root.border
    return out[:-1, :-1]


def _baseline(engine: Any) -> dict[str, Any]:
    if engine.kind == "GridFit":
        kept = _some(engine, "filter sigma dof smoothing note shortcut")
        return {"grid": kept | {"ranked": engine.grid.ranked}}
    kept = _some(engine, "window parameter options select note robust")
    return {"local": kept | {"weights": engine.w[np.argsort(engine.sample.order)]}}
