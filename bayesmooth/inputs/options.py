"""Check the names of a method and of its options."""

from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Any

from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError, unknown


def option_names(options: Any) -> tuple[str, ...]:
    """List the options that a method's class takes."""
    return _names(options)  # mypy takes a class for unhashable, so the cache stands behind this


@cache
def _names(options: Any) -> tuple[str, ...]:
    return tuple(option.name for option in fields(options))


def read_options[T](methods: Mapping[str, type[T]], method: str, options: Mapping[str, Any]) -> T:
    """Give a method's options as its own class. One that does not apply is an error."""
    known = option_names(methods[checks.choice("method", method, methods)])
    for name in options:
        if name not in known:
            if takers := [
                repr(other) for other, taken in methods.items() if name in option_names(taken)
            ]:
                raise InputError(
                    f"The option {name} does not apply to {method!r}: leave it out, or use "
                    f"{' or '.join(takers)}."
                )
            raise unknown("option", name, known)
    return methods[method](**{name: value for name, value in options.items() if value is not None})
