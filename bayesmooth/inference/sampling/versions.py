"""What differs between PyMC 5 with ArviZ 0.x, and PyMC 6 with ArviZ 1.x."""

import warnings
from collections.abc import Mapping
from typing import Any

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # ArviZ 0.x announces its successor
    import arviz as az
    import pymc as pm
import xarray as xr
from pytensor.graph.op import Op

__all__ = ["DifferentiableOp", "az", "inference_data", "pm"]


def inference_data(groups: Mapping[str, Any]) -> Any:
    """Bundle datasets as the installed ArviZ expects."""
    if az.__version__.startswith("0."):
        return az.InferenceData(**groups)
    return xr.DataTree.from_dict(dict(groups))


class DifferentiableOp(Op):  # type: ignore[misc]
    """An op whose second output is the gradient of its first."""

    def _backward(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [cotangents[0] * outputs[1]]

    if hasattr(Op, "pullback"):
        pullback = _backward
    else:
        L_op = _backward
