"""How PyMC is run: its options, its graphs, its processes, and one thread at a time."""

import inspect
import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import pymc as pm
import pytensor
from pytensor.compile.mode import Mode
from pytensor.link.vm import VMLinker

from bayesmooth.numerics.threads import cores

# Only a fork runs work side by side from a script that has no guard on its main code.
FORKING = sys.platform == "linux"

# PyTensor's configuration and PyMC's logger belong to the whole process. If two threads changed
# them at once, the second would put back what the first had set, so they take turns.
exclusive = threading.RLock()
_jobs: list[Callable[[], Any]] = []  # filled only in a forked worker


def workers(options: Mapping[str, Any]) -> int:
    """The number of processes to use. A worker of a Pool may start none."""
    if multiprocessing.current_process().daemon:
        return 1
    return int(options.get("cores") or (cores() if FORKING else 1))


def forked[Result](jobs: Sequence[Callable[[], Result]], count: int) -> Iterator[Result]:
    """Do jobs in order, in ``count`` processes that inherit them, so that none is pickled."""
    if not FORKING or (count := min(count, len(jobs) // 2)) < 2:
        yield from (job() for job in jobs)
        return
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(count, context, _jobs.extend, (jobs,)) as pool:
        yield from pool.map(_do, range(len(jobs)))


def _do(number: int) -> Any:
    return _jobs[number]()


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
