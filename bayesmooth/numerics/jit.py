"""The one way a loop is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(loop: F) -> F:
    """Compile with Numba on first use, and keep the machine code on disk."""
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", fastmath={"contract"})(loop)
    with suppress(RuntimeError):  # no writable folder: compile in each process
        dispatcher.enable_caching()
    return cast(F, dispatcher)
