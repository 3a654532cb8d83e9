"""Use the cores for pieces of the rows, and keep BLAS on one thread meanwhile.

The matrices are small, and NumPy and SciPy each bring a pool of threads that spin while the other
works. Left alone, they make a fit up to twice as slow.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController
lazy from joblib import cpu_count, effective_n_jobs
lazy from joblib.parallel import get_active_backend

from bayesmooth.numerics.arrays import Floats, chunks

_limiting = threading.Lock()


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS to one thread, unless another call is already doing so.

    OpenBLAS has one limit for the whole process. A second thread would take the first one's limit
    for the original and put it back, so only the thread that set the limit may lift it.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        _limiting.release()


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def in_parallel[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Map in order, on several cores if there are several items. The loops release the GIL."""
    items = list(items)
    if len(items) < 4 or (workers := min(cores(), len(items) // 2, 8)) < 2:
        yield from map(work, items)
        return
    results: dict[int, Result] = {}

    def take_from(queue: Iterator[int]) -> None:
        for i in queue:
            results[i] = work(items[i])

    # A future for each item would wake this thread each time, to contend for the GIL.
    with ThreadPoolExecutor(workers - 1) as pool:
        for part in chunks(len(items), 16 * workers):  # so that few results wait in memory
            queue = iter(places := range(part.start, part.stop))
            helpers = [pool.submit(take_from, queue) for _ in range(workers - 1)]
            take_from(queue)
            for helper in helpers:
                helper.result()
            yield from map(results.pop, places)


def in_order(values: Floats) -> Floats:
    """Sort a copy; a long one in two halves at once."""
    if len(values) < 200_000 or cores() < 2:
        return np.sort(values)
    out = np.partition(values, half := len(values) // 2)
    with ThreadPoolExecutor(1) as pool:
        lower = pool.submit(out[:half].sort)
        out[half:].sort()
        lower.result()
    return out


def cores() -> int:
    """The number of cores to use: joblib's ``n_jobs``, or else all that the process is allowed."""
    jobs = get_active_backend()[1]
    return int(cpu_count() if jobs is None else effective_n_jobs(jobs))
