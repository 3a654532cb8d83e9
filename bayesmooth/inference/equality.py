"""Test whether the curves of the levels of ``by`` are the same, or the same up to a shift.

The curves are written as a common one plus departures, whose wiggles share one variance. The null
is that this variance is zero, and with it the departures' unpenalised part. That is a test of the
kind that ``likelihood_ratio`` simulates exactly.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag, helmert

from bayesmooth.inference.marginal import Gaussian
from bayesmooth.inference.path import Path
from bayesmooth.inference.significance import likelihood_ratio
from bayesmooth.model.surface import Surface
from bayesmooth.model.term import Smooth
from bayesmooth.numerics.arrays import Floats, orthonormal
from bayesmooth.solvers.spectral import Spectrum


def test_equality(fit: Gaussian, terms: Sequence[int], *, shifted: bool) -> tuple[float, float]:
    """Give the statistic and p-value for some smooths that have one factor. Other λ are held."""
    marginal, model, root = fit.marginal, fit.marginal.model, np.asarray(fit.reduced.root)
    (factor,) = model.smooths[terms[0]].factors
    kept, common, departures = [], [], []  # the null's unpenalised columns, and two sets of wiggles
    for term, start in zip(model.parametric, model.starts, strict=False):
        if factor.name not in [own.name for own in term.factors] or (shifted and term.x is None):
            kept.append(root[:, start : start + term.size] @ term.fixed)
    for place in terms:
        smooth = model.smooths[place]
        each = np.array([root[:, p.columns] for p in model.penalties if p.term == place])
        kept.append(each.sum(axis=0) @ smooth.basis.null)
        kept += [own @ smooth.basis.null[:, :1] for own in each if shifted and smooth.is_centred]
        first = next(p for p in model.penalties if p.term == place)
        common.append(each.sum(axis=0) @ (smooth.basis.wiggle if smooth.profiles else first.wiggle))
        apart = np.hstack(list(np.tensordot(helmert(len(each)), each, 1) @ _even_wiggle(smooth)))
        departures.append(apart / (np.linalg.norm(apart) or 1.0))
    held = []
    for j, penalty in enumerate(model.penalties):
        if penalty.term not in terms:
            kept.append(root[:, penalty.columns] @ penalty.smooth.basis.null)
            held.append(
                root[:, penalty.columns]
                @ marginal.layout.wiggles[j][1]
                / np.sqrt(fit.solved.lam[j] + 1e-300)
            )
    null = np.hstack(kept)
    fixed, z, rss = np.hstack([null, root @ marginal.layout.fixed]), fit.reduced.z, fit.reduced.rss
    for wiggles in common:  # each common curve gets its REML estimate of λ under the null
        span = _span(fixed, held)
        spectrum = _beyond(span, wiggles, z, rss)
        held.append(wiggles / np.sqrt(Path(spectrum, marginal.scale).best()))
    smaller, larger = _span(null, held), _span(fixed, held)
    padded = np.pad(z, (0, len(larger) - len(z)))
    explained = np.sum((padded @ larger) ** 2) - np.sum((padded @ smaller) ** 2)
    spectrum = _beyond(larger, np.hstack(departures), z, rss)
    found = likelihood_ratio(
        spectrum, marginal.scale, max(explained, 0.0), larger.shape[1] - smaller.shape[1]
    )
    return float(found[0][0]), float(found[1][0])


def _even_wiggle(smooth: Smooth) -> Floats:
    """The wiggles under the textbook's prior. One that the data chose would flatter the test."""
    if isinstance(smooth, Surface):
        return np.asarray(
            smooth.basis.wiggle * np.exp(-smooth.balance.logs(smooth.balance.textbook) / 2)
        )
    return smooth.basis.wiggle if smooth.candidates is None else smooth.forms.plain.wiggle


def _span(fixed: Floats, penalised: list[Floats]) -> Floats:
    """Give orthonormal columns for some unpenalised ones and some that have a ridge of 1."""
    left = orthonormal(fixed)
    wiggles = np.hstack([left[:, :0], *penalised])
    stacked = block_diag(left, np.eye(wiggles.shape[1]))
    stacked[: len(left), left.shape[1] :] = wiggles
    return np.linalg.qr(stacked)[0]


def _beyond(span: Floats, wiggles: Floats, z: Floats, rss: float) -> Spectrum:
    """Pose the problem of some wiggles, with a ``span`` integrated out."""
    both = np.pad(np.column_stack([wiggles, z]), ((0, len(span) - len(z)), (0, 0)))
    both -= span @ (span.T @ both)
    return Spectrum.of(both[:, :-1], both[:, -1], rss, 1e-11 * float(np.linalg.norm(wiggles)))
