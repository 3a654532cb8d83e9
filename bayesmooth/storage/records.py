"""The kinds of record in a saved fit, and the class that stands for each.

The names on the left, of kinds and of their fields, are the file format and never change. Where a
class calls a field something else, it is written ``name in the file=attribute``. A new field needs
a default, so that files without it still open.
"""

from dataclasses import fields

from bayesmooth.baselines.local import Window
from bayesmooth.baselines.pyramid import Pyramid
from bayesmooth.baselines.react import Taper
from bayesmooth.baselines.wavelet import Shrinker
from bayesmooth.bases import FUNCTIONS
from bayesmooth.bases.basis import Basis
from bayesmooth.inputs.noise import NoiseOptions
from bayesmooth.model.expressions import Expression
from bayesmooth.model.groups import Mapped, Random
from bayesmooth.model.spec import RandomSpec, SmoothSpec, Spec, Variable
from bayesmooth.model.surface import Support, Surface
from bayesmooth.model.term import Line, Parametric, Roughness, Smooth
from bayesmooth.numerics.search import Record

FORMS = "candidates cost surplus"
TERM = "name factors x multiplier reach"
SMOOTH = f"{TERM} method options basis profiles means balanced {FORMS}"
LISTED: dict[str, tuple[type, str]] = {
    # The model as it was stated.
    "model": (Spec, "formula=text response parametric smooths groups=random noise per_row"),
    "expression": (Expression, "text column"),
    "variable": (Variable, "name expression categorical coding reference levels"),
    "stated_smooth": (SmoothSpec, "name x method options by named others"),
    "stated_groups": (RandomSpec, "name path x is_curve method options correlated named"),
    "stated_noise": (
        NoiseOptions,
        "family correlation noise time known automatic pinned link success quantile",
    ),
    # Its terms, as they were built on the data.
    "parametric": (Parametric, f"{TERM} line contrasts labels"),
    "smooth": (Smooth, SMOOTH),
    "surface": (Surface, f"{SMOOTH} others support balances"),
    "support": (Support, "low high periods taken"),
    "groups": (
        Random,
        f"{TERM} stated grouping path mapped effects reported wiggle_size is_curve",
    ),
    "basis": (Basis, "functions null wiggle settings drift period shown balance has_constant"),
    "line": (Line, "centre scale"),
    "mapped": (Mapped, "functions matrix"),
    # What was estimated.
    "profile": (Roughness, "log walk cost"),
    "search": (Record, "method converged scores gradient boundary"),
    "window": (Window, "kernel degree bandwidth neighbours factor"),
    "wavelets": (Pyramid, "wavelet level size padded shifts"),
    "thresholds": (Shrinker, "wavelets=pyramid z sd limits soft"),
    "taper": (Taper, "fourier size variance gains"),
}
LISTED |= {k: (c, " ".join(field.name for field in fields(c))) for k, c in FUNCTIONS.items()}

# For each kind, its class, and the attribute for each name in the file.
RECORDS = {
    kind: (built, {name.split("=")[0]: name.split("=")[-1] for name in names.split()})
    for kind, (built, names) in LISTED.items()
}
