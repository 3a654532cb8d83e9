"""Draws as ArviZ data."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.sampled import SampledSolution
from bayesmooth.inputs import checks
from bayesmooth.numerics.arrays import Floats, Ints, chunks

# A variable's draws; then the name and labels of its own dimension, if it has one.
Named = tuple[Floats, str, list[str]] | tuple[Floats]
DIMENSIONS = ("chain", "draw", "row")


class OnDemand(BackendArray):  # type: ignore[misc]
    """A number for each row under each draw, which ``work`` finds only when it is read."""

    def __init__(self, solution: SampledSolution, work: Callable[[Ints, Ints], Floats]) -> None:
        self.work, self.dtype = work, np.dtype(np.float64)
        draws = len(solution.sigma) // solution.chains
        self.shape = (solution.chains, draws, solution.base.estimate.observations.n)

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: Any) -> Floats:
        picked = np.arange(np.prod(self.shape[:2])).reshape(self.shape[:2])[key[:2]]
        rows = np.arange(self.shape[2])[key[2]]
        checks.cells("That group of idata", picked.size, rows.size, "Select fewer draws first.")
        out = np.empty((picked.size, rows.size))
        for part in chunks(picked.size, 2**22 // self.shape[2]):
            out[part] = self.work(picked.ravel()[part], rows.ravel())
        return out.reshape(picked.shape + rows.shape)


def export(
    groups: Mapping[str, tuple[SampledSolution, Mapping[str, Named]]],
    noise: Noise,
    response: str,
    positions: Ints,
    columns: Mapping[str, Any],
) -> Any:
    """Lay out the posterior and any prior, with new readings from each, and the data.

    The rows have these ``positions`` in the caller's table, and these ``columns``.
    """
    name, rows = _legal(response, "y"), {"row": positions}
    posterior = groups["posterior"][0]

    def by_row(solution: SampledSolution, work: Any) -> Any:
        values = indexing.LazilyIndexedArray(OnDemand(solution, partial(work, solution, noise)))
        return xr.Dataset({name: xr.Variable(DIMENSIONS, values)}, _places(solution) | rows)

    tree = {group: _dataset(*own) for group, own in groups.items()}
    for group, (solution, _) in () if noise.family and not noise.family.has_law else groups.items():
        tree[f"{group}_predictive"] = by_row(solution, SampledSolution.readings)
    tree["sample_stats"] = _dataset(posterior, {k: (v,) for k, v in posterior.statistics.items()})
    tree["log_likelihood"] = by_row(posterior, SampledSolution.log_density)
    tree["observed_data"] = xr.Dataset({name: ("row", noise.observations.y.copy())}, rows)
    constant = {_legal(key, f"{key}_"): ("row", np.array(own)) for key, own in columns.items()}
    return xr.DataTree.from_dict(tree | {"constant_data": xr.Dataset(constant, rows)})


def _legal(name: str, otherwise: str) -> str:
    return otherwise if name in DIMENSIONS else name.replace("/", "÷")


def _places(solution: SampledSolution) -> dict[str, Any]:
    draws = len(solution.sigma) // solution.chains
    return {"chain": np.arange(solution.chains), "draw": np.arange(draws)}


def _dataset(solution: SampledSolution, named: Mapping[str, Named]) -> Any:
    arrays, labels = {}, _places(solution)
    for name, (values, *own) in named.items():
        shaped = values.reshape(solution.chains, -1, *values.shape[1:]).copy()
        arrays[name] = ("chain", "draw", *own[:1]), shaped
        labels |= {str(own[0]): own[1]} if own else {}
    return xr.Dataset(arrays, labels)
