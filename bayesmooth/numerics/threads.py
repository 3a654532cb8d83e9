"""Use the cores for pieces of the rows, and keep BLAS on one thread meanwhile.

The matrices are small, and NumPy and SciPy each bring a pool of threads that spin while the other
works. Left alone, they make a fit up to twice as slow.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from bayesmooth.numerics.arrays import Floats, chunks

Item = TypeVar("Item")
Result = TypeVar("Result")


class _OneThread(ContextDecorator):
    """The limit is process-wide, so the first to enter sets it and the last to leave lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0
        self._before: list[int] = []

    @cached_property
    def _libraries(self) -> list[Any]:
        return list(ThreadpoolController().select(user_api="blas").lib_controllers)

    def __enter__(self) -> None:
        with self._lock:
            if not self._depth:
                self._before = [library.num_threads for library in self._libraries]
                self._set([1] * len(self._before))
            self._depth += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self._set(self._before)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self._libraries, counts, strict=True):
            library.set_num_threads(count)


one_thread = _OneThread()


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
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
    """The number of cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
