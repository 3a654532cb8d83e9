"""Keyword arguments that many members share, typed for editors and checkers."""

from typing import TypedDict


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
    """

    derivative: int
    wrt: str | None
    term: str | None
    new_groups: bool
