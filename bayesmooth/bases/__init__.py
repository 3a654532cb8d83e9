"""One file a basis: its functions at any x, its null space and its penalised directions."""

from bayesmooth.bases.basis import BasisOptions
from bayesmooth.bases.cyclic import Cyclic
from bayesmooth.bases.fourier import Fourier
from bayesmooth.bases.gp import GaussianProcess
from bayesmooth.bases.polynomial import Polynomial
from bayesmooth.bases.pspline import PSpline
from bayesmooth.bases.spline import Spline
from bayesmooth.bases.truncated import Truncated

BASES: dict[str, type[BasisOptions]] = {
    "spline": Spline,
    "pspline": PSpline,
    "truncated": Truncated,
    "cyclic": Cyclic,
    "fourier": Fourier,
    "polynomial": Polynomial,
    "gp": GaussianProcess,
}
