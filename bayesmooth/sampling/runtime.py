"""How PyMC is run: its options, its graphs, and one thread at a time."""

import inspect
import threading
from typing import Any

import pymc as pm
import pytensor
from pytensor.compile.mode import Mode
from pytensor.link.vm import VMLinker

# PyTensor's configuration and PyMC's logger belong to the whole process. If two threads changed
# them at once, the second would put back what the first had set, so they take turns.
exclusive = threading.RLock()


def sampler_options() -> list[str]:
    """List what ``pymc.sample`` takes, itself or for its NUTS step, beside the model and seed."""
    names = {*inspect.signature(pm.sample).parameters, *nuts_options()}
    return sorted(names - {"self", "kwargs", "pytensor_kwargs", "model", "random_seed"})


def nuts_options() -> set[str]:
    """List the options that only NUTS would heed."""
    takers = (pm.NUTS.__init__, pm.step_methods.hmc.base_hmc.BaseHMC.__init__)
    names = {name for taker in takers for name in inspect.signature(taker).parameters}
    return names | {"nuts", "nuts_sampler", "init", "initvals", "step"}


def uncompiled() -> Any:
    """Run graphs as Python here, since compiling a small one costs more than it saves."""
    linker = VMLinker(use_cloop=False, allow_gc=False, c_thunks=False)
    mode = Mode(linker, "fast_run").excluding("fusion", "inplace", "BlasOpt", "cxx_only")
    return pytensor.config.change_flags(cxx="", mode=mode)
