"""One file a basis: its functions at any x, its null space and its penalised directions."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from bayesmooth.bases.basis import Penalised
from bayesmooth.bases.cyclic import Cyclic
from bayesmooth.bases.fourier import Fourier
from bayesmooth.bases.gp import GaussianProcess
from bayesmooth.bases.polynomial import Polynomial
from bayesmooth.bases.pspline import PSpline
from bayesmooth.bases.spline import Spline
from bayesmooth.bases.truncated import Truncated
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError, unknown

BASES: dict[str, type[Penalised]] = {
    "spline": Spline,
    "pspline": PSpline,
    "truncated": Truncated,
    "cyclic": Cyclic,
    "fourier": Fourier,
    "polynomial": Polynomial,
    "gp": GaussianProcess,
}


def option_names(method: str) -> list[str]:
    """List the options that a basis takes."""
    return [option.name for option in fields(BASES[method])]


def read_options(method: str, options: Mapping[str, Any]) -> Penalised:
    """Check the names of a basis and of its options."""
    known = option_names(checks.choice("method", method, BASES))
    for name in options:
        if name not in known:
            if takers := [repr(other) for other in BASES if name in option_names(other)]:
                raise InputError(
                    f"The option {name} does not apply to {method!r}: leave it out, or use "
                    f"{' or '.join(takers)}."
                )
            raise unknown("option", name, known)
    return BASES[method](**{name: value for name, value in options.items() if value is not None})
