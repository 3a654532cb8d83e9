"""The one way a loop is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(loop: F) -> F:
    """Compile with Numba on first use, and keep the machine code on disk."""
    return _compile(loop, {"contract"})


def vectorised(loop: F) -> F:
    """Compile a loop whose sums may be taken in any order, so that several run at once."""
    return _compile(loop, {"contract", "reassoc", "nsz", "arcp"})


def _compile(loop: F, licences: set[str]) -> F:
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", fastmath=licences)(loop)
    with suppress(RuntimeError):  # no writable folder: compile in each process
        dispatcher.enable_caching()
    return cast(F, dispatcher)
