"""Checks on single arguments, and the stated limits of size."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayesmooth.inputs.errors import InputError, show, unknown

MAX_K = 2_000  # basis functions in one curve
MAX_SHAPED = 200  # of those, in a curve that has a shape, since each draw is projected onto it
MAX_COEFFICIENTS = 5_000  # whose cross-products are held as one matrix
MAX_DENSE = 3_000  # of those, the ones that are solved together, at a cubic cost
MAX_CROSSED = 2_000  # effects of the crossed factors other than the largest
MAX_PRODUCTS = 25_000_000  # of the groups' effects with all others; a fit holds several copies
MAX_CROSSED_PRODUCTS = 20_000_000  # the same, beside a crossed factor's large blocks
MAX_BAND_ROWS = 25_000_000  # in the bands of many series
MAX_RANGE = 1e50  # of x, and its inverse the least: a penalty holds up to its fifth power
MAX_GAP = 1e7  # between two crowds of x, over their own range
MAX_WEIGHT = 1e10  # of a row, over the median weight
MAX_SQUARE = 5_000  # rows of an n × n result
MAX_CELLS = 100_000_000  # entries of one dense result: 800 MB


def whole(name: str, value: Any, least: int, most: float = math.inf) -> int:
    """Require a whole number within limits."""
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not is_whole or not least <= value <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name}={show(value)} is not allowed: give a whole number {span}.")
    return int(value)


def number(name: str, value: Any, *, zero: bool = False, infinite: bool = False) -> float:
    """Require a positive, finite number, or also zero or infinity."""
    given = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (0 < given < math.inf or (zero and given == 0) or (infinite and given == math.inf)):
        kind = "a number of at least 0" if zero else "a positive number"
        raise InputError(f"{name}={show(value)} is not allowed: give {kind}.")
    return given


def probability(name: str, value: Any) -> float:
    """Require a number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(
            f"{name}={show(value)} is not allowed: give a number between 0 and 1, such as 0.95."
        )
    return float(value)


def choice(name: str, value: Any, known: Collection[str]) -> str:
    """Require one of a few names."""
    if not isinstance(value, str) or value not in known:
        raise unknown(name, value, known)
    return value


def flag(name: str, value: Any) -> bool:
    """Require True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name}={show(value)} is not allowed: give True or False.")
    return bool(value)


def at_most_one(options: object, *names: str) -> None:
    """Refuse options that each set the amount of smoothing."""
    given = [name for name in names if getattr(options, name) is not None]
    if len(given) > 1:
        raise InputError(f"{given[0]} and {given[1]} both set the smoothing: give only one.")


def generator(seed: Any) -> np.random.Generator:
    """Turn a seed into a random generator."""
    try:
        return np.random.default_rng(seed)
    except TypeError, ValueError:
        raise InputError(
            f"seed={show(seed)} is not allowed: give a whole number of at least 0, or a Generator."
        ) from None


def cells(what: str, rows: int, columns: int, remedy: str, most: int = MAX_CELLS) -> None:
    """Refuse a dense result that is too large, before it is allocated."""
    if rows * columns > most:
        raise InputError(
            f"{what} would have {rows:,} × {columns:,} entries, and the limit is {most:,}. {remedy}"
        )


def square(n: int, remedy: str) -> None:
    """Refuse an n × n result that is too large, before it is allocated."""
    if n > MAX_SQUARE:
        raise InputError(
            f"This needs an n × n matrix; n is {n:,}, and the limit is {MAX_SQUARE:,}. {remedy}"
        )
