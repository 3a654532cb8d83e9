"""Put into words the parts of the default model that the data asked for."""

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.bases.spline import Spline
from bayesmooth.inference.parameters import DECAY, MIXING
from bayesmooth.inputs.wording import brief
from bayesmooth.model.surface import Surface
from bayesmooth.model.term import Smooth


def of_curve(smooth: Smooth, x: Covariate) -> str:
    """Say how a smooth's prior differs from the textbook's, and how sure that is."""
    assert isinstance(smooth.options, Spline)
    form, candidates = smooth.options.form, smooth.candidates
    if smooth.profiles:
        return f"roughness that changes along {x.name}"
    if candidates is None:
        return ""
    if form.cycles > 0:
        words, marks = f"a wave of about {form.cycles:g} cycles along {x.name}", candidates[:, 5]
    elif form.step and candidates[:, 0] @ candidates[:, 6] > 0.5:
        words, marks = f"a step near {place(x, form.centre)}", candidates[:, 6]
    elif form.power:
        words, marks = f"a curve that is roughest near {place(x, form.centre)}", candidates[:, 4]
    else:
        words, marks = f"a smoother curve in {x.name} than a cubic spline", candidates[:, 1]
    share = float(candidates[:, 0] @ (marks > 0))
    return f"{words} ({_chance(share)})" if marks[0] > 0 and share > 0.5 else ""


def place(x: Covariate, share: float) -> str:
    """Name the x that lies a share of the way along its range."""
    low, high = x.distinct[[0, -1]]
    return f"{x.name} = {brief(x.axis.decode(np.array([low + share * (high - low)]))[0])}"


def of_surface(surface: Surface) -> str:
    """Say how a surface's prior differs from the textbook's, where it plainly does."""
    decay, mixing = surface.balances.mean(axis=0)[-2:] * surface.open[-2:]
    words = ["smoother than the textbook's"] * bool(decay > sum(DECAY))
    words += ["close to a sum of curves"] * bool(mixing > sum(MIXING))
    return f"a surface {surface.name} that is {' and '.join(words)}" if words else ""


def of_correlation(gain: float) -> str:
    """Say how clearly AR(1) noise won, given its gain in −2 log evidence."""
    return f"correlated noise ({gain / 2:.1f} in log evidence)"


def _chance(share: float) -> str:
    return "probability over 0.95" if share > 0.95 else f"probability {share:.1f}"
