"""Read the options of a surface, of which each may be one for all the margins or one for each."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from bayesmooth.bases import BASES
from bayesmooth.bases.balance import TEXTBOOK
from bayesmooth.bases.knots import named
from bayesmooth.bases.surface import SurfaceOptions
from bayesmooth.bases.tensor import Tensor
from bayesmooth.bases.thin_plate import ThinPlate
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError, show, unknown
from bayesmooth.inputs.options import option_names, read_options

KINDS = ("te", "ti", "thin plate")
WHOLE = ("select", "lam", "df", *TEXTBOOK)  # the options of the surface as a whole
CURVES_ONLY = ("adaptive", "shape")


def surface_options(kind: str, margins: int, options: Mapping[str, Any]) -> SurfaceOptions:
    """Give the options of ``te``, ``ti`` or a thin plate spline as their own class."""
    rest = {name: value for name, value in options.items() if value is not None}
    for name in CURVES_ONLY:
        if rest.pop(name, False):
            raise InputError(f"{name} is for curves along one x: give it inside their own s().")
    whole = {name: rest.pop(name) for name in WHOLE if name in rest}
    if "lam" in whole:
        lams = _each("lam", whole["lam"], 1 if kind == "thin plate" else margins)
        lams = [checks.number("lam", lam, zero=True, infinite=True) for lam in lams]
        if min(lams) < max(lams) and (min(lams) == 0 or max(lams) == np.inf):
            raise InputError("lam may be 0 or inf only in every margin: give 1e-9 or 1e9 for one.")
        whole |= {"lam": lams[0], "stated": tuple(lams)}
    if kind == "thin plate":
        if rest.pop("basis", "spline") != "spline" or rest.keys() - {"k"}:
            raise InputError(
                "s(x, z) is a thin plate spline, whose only option of size or basis is k, the "
                "number of its functions. For a basis in each margin, write te(x, z)."
            )
        return ThinPlate(**whole, **rest)
    bases = [
        checks.choice("basis", basis or "spline", BASES)
        for basis in _each("basis", rest.pop("basis", "spline"), margins)
    ]
    own: list[dict[str, Any]] = [{} for _ in bases]
    for name, value in rest.items():
        if not any(name in option_names(options) for options in BASES.values()):
            raise unknown("option", name, {n for o in BASES.values() for n in option_names(o)})
        takers = [name in option_names(BASES[basis]) for basis in bases]
        for given, each, takes in zip(own, _each(name, value, margins), takers, strict=True):
            # One value goes to the margins that take it. If none does, reading it says why.
            if each is not None and (takes or each is not value or not any(takers)):
                given[name] = each
    if any(named(given.get("knots"), "curvature") for given in own):
        raise InputError("knots='curvature' is for curves along one x: leave it out.")
    return Tensor(
        **whole,
        margins=tuple(read_options(BASES, b, given) for b, given in zip(bases, own, strict=True)),
        bases=tuple(bases),
        interaction=kind == "ti",
    )


def _each(name: str, value: Any, margins: int) -> list[Any]:
    """Give an option's value for each margin."""
    if not isinstance(value, list | tuple | np.ndarray):
        return [value] * margins
    if name in ("knots", "roughness") and all(isinstance(each, Real) for each in value):
        return [value] * margins
    if len(value) != margins:
        raise InputError(
            f"{name}={show(value)} is not allowed: give one value, or one for each of the "
            f"{margins} margin(s)."
        )
    return list(value)
