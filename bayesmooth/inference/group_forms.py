"""Choose the form of the prior that all the curves of a random term share.

Subjects often differ most along one stretch, such as the first hours after a dose. Under the cubic
prior that difference cannot be told from correlated noise of changing size, which then absorbs it.
So the forms are weighed on the groups' departures from the population, with independent noise.
"""

from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from bayesmooth.bases import knots as placing
from bayesmooth.bases.basis import Covariate, Functions
from bayesmooth.bases.forms import SPACING, Form, Forms
from bayesmooth.bases.spline import Spline
from bayesmooth.inference import sizing
from bayesmooth.inference.estimate import Estimate
from bayesmooth.inference.observations import Observations
from bayesmooth.inference.path import Scale
from bayesmooth.inference.pipeline import Fitted, evidence
from bayesmooth.model.groups import Random
from bayesmooth.model.model import Model
from bayesmooth.numerics.arrays import Floats, Ints, chunks
from bayesmooth.numerics.rows import Rows
from bayesmooth.solvers.bidiagonal import Bidiagonal
from bayesmooth.solvers.nested import accumulate

GROUPS = 24  # of the largest, which decide for all
K = 20  # functions, which leave a rough stretch several of its own
CENTRES = np.linspace(0, 1, 9)  # of a profile, as quantiles of x
REACHES = (0.06, 0.15, 0.35)  # its width, as the share of the distinct x that lie within it
POWERS = (1.0, 2.0, 3.0)
LENGTHS = (0.0, 0.5, 0.3, 0.18, 0.1)  # white noise for f″, and then departures that die away
SHAPE = len(CENTRES), len(REACHES), len(POWERS), len(LENGTHS)
# The cubic prior and the population's profile are as probable beforehand as all of those together.
COST = 2 * np.log(np.prod(SHAPE))
STEPS = np.vstack([np.eye(4, dtype=int), -np.eye(4, dtype=int)])
LOG_LAMS = np.arange(-30, 8, 0.5)

type Place = tuple[int, ...]  # in the table of those four


def chosen_options(
    term: Random, x: Covariate, estimate: Estimate, like: Form, k: int | None
) -> dict[str, Any]:
    """Give the options of the best form, or none if that is the cubic spline's.

    ``like`` has the population's profile, and ``k`` is any size that was stated.
    """
    knots: placing.Knots = "graded" if placing.is_skewed(x.distinct) else "quantile"
    k = k or min(K, len(x.distinct) + 2)
    forms = Forms(Spline(knots=knots).build(x, k), placing.place(knots, x, k - 2))
    if (departures := Departures.of(term, estimate, forms)) is None:
        return {}
    scores = {form: departures.score(form) for form in (Form(), like)}
    best, score = _searched(departures, x, scores[Form()])
    scores |= {best: score} if score + COST < scores[Form()] else {}
    if not (form := min(scores, key=scores.__getitem__)).power:
        return {}
    options: dict[str, Any] = {"roughness": form[1:4], "knots": knots}
    options |= {"smoothness": form.smoothness, "cycles": 0} if form.smoothness else {}
    return options if form == like else options | {"k": k}


def is_better(formed: Fitted, plain: Fitted, *, tested: bool) -> bool:
    """Whether to keep the fit whose groups have their own form.

    Noise that runs smoothly within a group is much the same thing as the group's own curve. That
    curve is the term that the user stated, so a form is kept if it was ``tested`` and leaves none.
    """
    pairs = zip(formed[0].estimate.model.random, formed[0].estimate.factors, strict=True)
    if not any(term.is_curve and factor[-1, -1] for term, factor in pairs):
        return False  # the groups have no wiggle to give a form to
    runs = [each[1].observations.series is not None for each in (formed, plain)]
    return (tested and runs == [False, True]) or evidence(*formed) < evidence(*plain)


def _searched(departures: Departures, x: Covariate, plain: float) -> tuple[Form, float]:
    """Scout along x. Walk downhill from any place that gains much over ``plain``."""
    t = (x.distinct - x.distinct[0]) / np.ptp(x.distinct)

    def form(place: Place) -> Form:
        centre, length = t[round(CENTRES[place[0]] * (len(t) - 1))], LENGTHS[place[3]]
        width = np.sort(np.abs(t - centre))[max(round(REACHES[place[1]] * len(t)), 1)]
        centre, width = (float(f"{each:.3g}") for each in (centre, max(width, 1e-6)))
        return Form(length, centre, width, POWERS[place[2]], 0.0 if length else -1.0)

    @cache
    def score(place: Place) -> float:
        return departures.score(form(place))

    def downhill(start: Place) -> Place:
        near = (start + STEPS).clip(0, np.subtract(SHAPE, 1)).tolist()
        found = min(start, *map(tuple, near), key=score)
        return start if found == start else downhill(found)

    scouts = (min(((c, 1, 1, j) for c in range(0, SHAPE[0], 2)), key=score) for j in (0, 3))
    best = min((downhill(s) if score(s) + COST / 3 < plain else s for s in scouts), key=score)
    return form(best), score(best)


@dataclass(frozen=True)
class Departures:
    """Each group's departure less its own line, as the problem ‖z − design·u‖² in plain wiggles."""

    forms: Forms
    designs: Floats  # (groups, k + 1, r)
    z: Floats  # (groups, k + 1)
    scale: Scale
    readings: float  # in a typical group

    @classmethod
    def of(cls, term: Random, estimate: Estimate, forms: Forms) -> Departures | None:
        """Reduce the rows of the largest groups. Give None if those are too few to show a bend."""
        rows = estimate.observations
        largest, counts = sizing.largest_groups(term, rows, GROUPS, fewest=4)
        if len(largest) < 2:
            return None
        model, coefficients = estimate.model, estimate.coefficients.copy()
        start = model.starts[[own is term for own in model.terms].index(True)]
        coefficients[start : start + term.size] = 0.0
        ranks = np.full(term.groups, -1)
        ranks[largest] = np.arange(len(largest))
        work = partial(_products, term, ranks, forms.plain.functions, model, coefficients)
        (grams,) = rows.total(work)
        sizes = np.sqrt(grams.diagonal(axis1=1, axis2=2))[:, None] + 1e-150
        values, vectors = np.linalg.eigh(grams / sizes / sizes.mT)
        roots = np.sqrt(values * (values > 1e-12))[..., None] * vectors.mT * sizes
        lines = np.linalg.qr(roots[..., :-1] @ forms.plain.null)[0]
        roots -= lines @ (lines.mT @ roots)
        scale = Scale(int(counts.sum()), 2 * len(counts), rows.known)
        designs = roots[..., :-1] @ forms.plain.wiggle
        return cls(forms, designs, roots[..., -1], scale, float(np.median(counts)))

    def score(self, form: Form) -> float:
        """The REML criterion at the best λ, which the groups share."""
        if form.smoothness and 1 / form.smoothness / SPACING > 1.2 * self.readings:
            return np.inf  # with a bump for each reading, it would mimic the noise
        columns = self.forms.root(form).T @ self.designs.mT
        columns /= np.linalg.norm(columns, axis=(1, 2)).max() + 1e-300
        ridges = Bidiagonal.of(columns, np.exp(LOG_LAMS))
        each = ridges.deviances(self.z[:, None].copy(), np.full((len(self.z), 1), 1e-300))
        return float(self.scale.score(each.sum(axis=0), ridges.logdet.sum(axis=0)).min())


def _products(
    term: Random,
    ranks: Ints,
    functions: Functions,
    model: Model,
    coefficients: Floats,
    rows: Observations,
) -> list[Floats]:
    """Give the cross-products of the functions and the departure, for each group with a rank."""
    assert term.x is not None
    codes, size = ranks[rows.frame.codes[term.grouping.name]], functions.rows(np.zeros(1)).size + 1
    chosen, grams = np.flatnonzero(codes >= 0), np.zeros((ranks.max() + 1, size, size))
    for part in (chosen[piece] for piece in chunks(len(chosen))):
        own = rows.take(part)
        departure = own.y - model.evaluate(own.frame, coefficients)
        both = np.vstack([functions.rows(own.frame.numbers(term.x)).dense().T, departure])
        accumulate(grams, Rows.from_dense(both * np.sqrt(own.precision)), codes[part], size)
    return [grams]
