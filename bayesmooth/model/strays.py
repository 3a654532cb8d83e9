"""Keep a few far-off x, such as a code of 999 for "unknown", from spoiling a curve.

Under a smoothness prior, the curve can reach any value across a very wide gap at almost no cost,
so a reading there says nothing about the rest. A basis cannot show that: even knots leave none
for the bulk of the data, and the sums for uneven ones are lost to rounding. So the limit is built
directly. The basis spans the bulk, and each stray x has an unpenalised coefficient of its own.
"""

from functools import reduce

import numpy as np

from bayesmooth.bases.basis import Covariate
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.model.expressions import Expression
from bayesmooth.model.frame import Factor, Frame
from bayesmooth.model.term import Line, Parametric, reach
from bayesmooth.numerics.arrays import bulk

MARKS = 20  # quantiles of x, between which a gap is sought


def set_apart(
    x: Expression, values: Covariate, gap: float
) -> tuple[Expression, dict[str, Expression]]:
    """Give the x that the basis sees, and by name the function that carries each stray.

    A stray lies more than ``gap`` ranges of the bulk away from it. The basis sees it at the end of
    the bulk, and sees a point in between as that far beyond the end as it is from the nearest
    reading. The band is thus an extrapolation from both sides of the gap.
    """
    distinct, carriers = values.distinct, {}
    inner, seen = bulk(distinct, gap), x.text
    ends = distinct[inner][[0, -1]].tolist()
    for sign, end, far in (
        (-1, ends[0], distinct[: inner.start][::-1]),
        (1, ends[1], distinct[inner.stop :]),
    ):
        # Each carrier is 1 at its stray, and falls to 0 at the next ones or halfway to the bulk.
        places = [*((far[:1] + end) / 2).tolist(), *far.tolist()]
        for i, place in enumerate(places[1:], 1):
            nearest = "minimum" if sign > 0 else "maximum"
            seen = f"{nearest}({seen}, {end} + {sign} * abs({x.text} - {place}))"
            slopes = [f"({x.text} - {p}) / {place - p}" for p in places[i - 1 : i + 2 : 2]]
            lowest = reduce("minimum({}, {})".format, slopes, "1")
            name = f"{values.name} = {values.axis.decode(np.array([place]))[0]}"
            carriers[name] = Expression(f"maximum(0, {lowest})")
    return Expression(seen) if carriers else x, carriers


def require_one_scale(x: Covariate) -> None:
    """Refuse two crowds of x so far apart that the shape within each would be lost to rounding."""
    marks = x.distinct[:: max(len(x.distinct) // MARKS, 1)]
    gaps = np.diff(marks)
    widest = int(gaps.argmax())
    if len(marks) >= MARKS and gaps[widest] > checks.MAX_GAP * np.delete(gaps, widest).sum():
        low, high = x.axis.decode(marks[widest : widest + 2])
        raise InputError(
            f"{x.name} jumps from about {low} to {high}, over {checks.MAX_GAP:g} times its range "
            "on either side. Put all the rows in one unit, or fit the two parts separately."
        )


def stray_term(
    name: str, carrier: Expression, factors: tuple[Factor, ...], frame: Frame
) -> Parametric:
    """Give one stray its coefficient, in each level of ``by``."""
    values = frame.numbers(carrier)
    labels = [f"{name}[{level}]" for factor in factors for level in factor.levels] or [name]
    return Parametric(
        name=name,
        factors=factors,
        x=carrier,
        reach=reach(factors, values, frame),
        line=Line(0.0, 1.0),
        contrasts=np.eye(len(labels)),
        labels=tuple(labels),
    )
