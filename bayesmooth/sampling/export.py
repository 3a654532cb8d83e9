"""Draws as ArviZ data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.sampled import SampledSolution
from bayesmooth.inputs import checks
from bayesmooth.numerics.arrays import Floats, chunks

# A variable's draws; then the name and labels of its own dimension, if it has one.
Named = tuple[Floats, str, list[str]] | tuple[Floats]


class LogLikelihood(BackendArray):  # type: ignore[misc]
    """The log density of each row under each draw, worked out only when it is read."""

    def __init__(self, solution: SampledSolution, noise: Noise) -> None:
        self.solution, self.noise, self.dtype = solution, noise, np.dtype(np.float64)
        draws = len(solution.sigma) // solution.chains
        self.shape = (solution.chains, draws, solution.estimate.observations.n)

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: Any) -> Floats:
        picked = np.arange(len(self.solution.sigma)).reshape(self.shape[:2])[key[:2]]
        rows = np.arange(self.shape[2])[key[2]]
        checks.cells("The log-likelihood", picked.size, rows.size, "Select fewer draws first.")
        out = np.empty((picked.size, rows.size))
        for part in chunks(rows.size, 2000):
            out[:, part] = self.solution.log_density(self.noise, picked.ravel(), rows.ravel()[part])
        return out.reshape(picked.shape + rows.shape)


def export(
    solution: SampledSolution, noise: Noise, variables: Mapping[str, Named], response: str
) -> Any:
    """Lay out the draws, the sampler's statistics, the data and their log-likelihood."""
    likelihood = LogLikelihood(solution, noise)
    chains, draws, n = likelihood.shape
    coords = {"chain": np.arange(chains), "draw": np.arange(draws)}

    def dataset(named: Mapping[str, Any]) -> Any:
        arrays, labels = {}, dict(coords)
        for name, (values, *own) in named.items():
            arrays[name] = (
                ("chain", "draw", *own[:1]),
                values.reshape(chains, draws, *values.shape[1:]).copy(),
            )
            labels |= {own[0]: own[1]} if own else {}
        return xr.Dataset(arrays, labels)

    name = "y" if response in ("chain", "draw", "row") else response.replace("/", "÷")
    rows = {"row": np.arange(n)}
    lazy = xr.Variable(("chain", "draw", "row"), indexing.LazilyIndexedArray(likelihood))
    return xr.DataTree.from_dict(
        {
            "posterior": dataset(variables),
            "sample_stats": dataset({key: (v,) for key, v in solution.statistics.items()}),
            "log_likelihood": xr.Dataset({name: lazy}, coords | rows),
            "observed_data": xr.Dataset({name: ("row", noise.observations.y.copy())}, rows),
        }
    )
