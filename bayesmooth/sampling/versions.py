"""What differs between PyMC 5 with ArviZ 0.x, and PyMC 6 with ArviZ 1.x."""

import inspect
import threading
import warnings
from collections.abc import Mapping
from typing import Any

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # ArviZ 0.x announces its successor
    import arviz as az
    import pymc as pm
import pytensor
import xarray as xr
from pytensor.compile.mode import Mode
from pytensor.graph.op import Op
from pytensor.link.vm import VMLinker

__all__ = [
    "DifferentiableOp",
    "az",
    "exclusive",
    "inference_data",
    "pm",
    "sampler_options",
    "uncompiled",
]

# PyTensor's configuration and PyMC's logger belong to the whole process. If two threads changed
# them at once, the second would put back what the first had set, so they take turns.
exclusive = threading.RLock()


def sampler_options() -> list[str]:
    """List what ``pymc.sample`` takes, itself or for its NUTS step, beside the model and seed."""
    takers = (pm.sample, pm.NUTS.__init__, pm.step_methods.hmc.base_hmc.BaseHMC.__init__)
    names = {name for taker in takers for name in inspect.signature(taker).parameters}
    return sorted({*names, "nuts"} - {"self", "kwargs", "pytensor_kwargs", "model", "random_seed"})


def uncompiled() -> Any:
    """Run graphs as Python within this context, where PyMC 5 would compile C and PyMC 6 Numba."""
    linker = VMLinker(use_cloop=False, allow_gc=False, c_thunks=False)
    mode = Mode(linker, "fast_run").excluding("fusion", "inplace", "BlasOpt", "cxx_only")
    return pytensor.config.change_flags(cxx="", mode=mode)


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
