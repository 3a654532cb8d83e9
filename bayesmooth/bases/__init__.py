"""One file a basis: its functions at any x, its null space and its penalised directions."""

from bayesmooth.bases.balance import Balance
from bayesmooth.bases.basis import BasisOptions
from bayesmooth.bases.cyclic import Cyclic, Wrapped
from bayesmooth.bases.fourier import Fourier, Harmonics
from bayesmooth.bases.gp import Continued, GaussianProcess, Process
from bayesmooth.bases.natural import States
from bayesmooth.bases.piecewise import Intervals, Piecewise
from bayesmooth.bases.polynomial import Legendre, Polynomial
from bayesmooth.bases.pspline import PSpline
from bayesmooth.bases.ranked import Ranked
from bayesmooth.bases.spline import Spline
from bayesmooth.bases.surface import Product
from bayesmooth.bases.tensor import Tensor
from bayesmooth.bases.thin_plate import ThinPlate, Turned
from bayesmooth.bases.truncated import Truncated
from bayesmooth.bases.wiener import WienerDrift

BASES: dict[str, type[BasisOptions]] = {
    "spline": Spline,
    "pspline": PSpline,
    "truncated": Truncated,
    "cyclic": Cyclic,
    "fourier": Fourier,
    "polynomial": Polynomial,
    "gp": GaussianProcess,
}

SURFACES: dict[str, type[BasisOptions]] = {"tensor": Tensor, "thin plate": ThinPlate}

# What bases are made of. These names, and each class's fields, are part of the saved format.
FUNCTIONS: dict[str, type] = {
    "intervals": Intervals,
    "piecewise": Piecewise,
    "natural": States,
    "wrapped": Wrapped,
    "harmonics": Harmonics,
    "legendre": Legendre,
    "continued": Continued,
    "process": Process,
    "wiener": WienerDrift,
    "ranked": Ranked,
    "product": Product,
    "turned": Turned,
    "balance": Balance,
}
