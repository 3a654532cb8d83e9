"""The one way a loop is compiled."""

from collections.abc import Callable
from contextlib import suppress
from pickle import UnpicklingError
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache

from bayesmooth.numerics.arrays import Floats


def compiled[F: Callable[..., Any]](loop: F) -> F:
    """Compile with Numba on first use, and keep the machine code on disk."""
    return _compile(loop, {"contract"})


def vectorised[F: Callable[..., Any]](loop: F) -> F:
    """Compile a loop whose sums may be taken in any order, so that several run at once."""
    return _compile(loop, {"contract", "reassoc", "nsz", "arcp"})


def plain(values: Floats) -> Floats:
    """Give floats that are contiguous and writable, so that one compiled version serves all."""
    values = np.ascontiguousarray(values, dtype=np.float64)
    return values if values.flags.writeable else values.copy()


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """Numba's own cache raises if the disk is full or a file is damaged. This one does without."""

    def load_overload(self, *arguments: Any) -> Any:
        with suppress(OSError, EOFError, UnpicklingError):
            return super().load_overload(*arguments)
        return None

    def save_overload(self, *arguments: Any) -> None:
        with suppress(OSError, EOFError, UnpicklingError):
            super().save_overload(*arguments)


def _compile[F: Callable[..., Any]](loop: F, licences: set[str]) -> F:
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", fastmath=licences)(loop)
    with suppress(RuntimeError):  # no writable folder: compile in each process
        dispatcher._cache = _OptionalCache(loop)  # noqa: SLF001
    return cast(F, dispatcher)
