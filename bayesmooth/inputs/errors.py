"""The error for bad input, and the wording that its messages share."""

import difflib
import reprlib
from collections.abc import Iterable

import numpy as np


class InputError(ValueError):
    """Data, an option or a formula that cannot be used. The message names the remedy."""


def show(value: object) -> str:
    """Quote a value briefly, as the user would have typed it."""
    if isinstance(value, np.number | np.str_ | np.bool_):
        value = value.item()
    return repr(value[:80]) if isinstance(value, str) else reprlib.repr(value)


def nearest(name: object, known: Iterable[object], cutoff: float = 0.6) -> object | None:
    """Find the known name that looks most like this one, in any letter case."""
    folded = {str(candidate).casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """Build the error for a name that is not among the known ones."""
    names = list(known)
    guess = nearest(name, names[:2000])
    hint = "" if guess is None else f" Did you mean {show(guess)}?"
    listed = ", ".join(map(show, names[:20])) + (", ..." if len(names) > 20 else "")
    return InputError(f"Unknown {what} {show(name)}.{hint} Choose from: {listed or 'nothing'}.")
