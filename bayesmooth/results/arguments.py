"""Keyword arguments that many members share, typed for editors and checkers."""

from typing import Literal, TypedDict


class Which(TypedDict, total=False):
    """Which curve is meant. Whatever takes ``at`` takes these too.

    Attributes
    ----------
    derivative
        0 (the default) for the curve, or 1 to 3 for a derivative. For dates the unit is one day.
    wrt
        The column that the derivative is along, where the model has several.
    term
        One term's own effect, without the intercept.
    new_groups
        Take unseen labels, and levels left out of ``at``, as new groups, and add their variation.
    scale
        ``"response"`` (the default) is the scale of the mean, and ``"link"`` that of the linear
        predictor. ``"original"`` undoes a logarithm, root or logit on the formula's left side.
    marginal
        Average over the groups that are left out of ``at``, in place of taking a typical one.
    """

    derivative: int
    wrt: str | None
    term: str | None
    new_groups: bool
    scale: Literal["response", "link", "original"]
    marginal: bool
