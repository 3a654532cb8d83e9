"""The one loop that grows bases: for a fit, for its groups' curves, or for a batch of series."""

from collections.abc import Callable, Sequence

import numpy as np

from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats, Ints

NOTICEABLE = 0.5  # the fall in the criterion for which a larger basis is kept: above rounding
WORTHWHILE = 2.0  # and for which it may grow again: what one more parameter costs in AIC


def resize[Fitted, Term](
    first: Fitted,
    terms: Sequence[Term],
    wanted: Callable[[Fitted, Term], Ints],
    refit: Callable[[Fitted, Term, int], Fitted],
    score: Callable[[Fitted], Floats | float],
    take: Callable[[Fitted, Ints], Fitted] = lambda fitted, _: fitted,
) -> list[Fitted]:
    """Enlarge each term that looks too small, for as long as the evidence rises.

    ``wanted`` gives each series the size to try next, or 0. Series that part ways are split by
    ``take``, so the result lists one fit for each set of them; for one series, just one.
    """
    queue, settled = [(first, tuple(terms))], []
    while queue:
        fitted, growing = queue.pop()
        if not growing:
            settled.append(fitted)
            continue
        term, rest = growing[0], growing[1:]
        sizes = wanted(fitted, term)
        stays = np.ones(len(sizes), dtype=bool)
        for k in sorted(set(sizes.tolist()) - {0}):
            own = np.flatnonzero(sizes == k)
            try:
                trial = refit(before := take(fitted, own), term, k)
            except (
                InputError
            ):  # past a limit of size; check() then says that the basis is too small
                continue
            gain = np.atleast_1d(score(before) - score(trial))
            stays[own[gain > NOTICEABLE]] = False
            again, enough = gain > WORTHWHILE, (gain > NOTICEABLE) & (gain <= WORTHWHILE)
            for picked, left in ((again, (*rest, term)), (enough, rest)):
                if picked.any():
                    queue.append((take(trial, np.flatnonzero(picked)), left))
        if stays.any():
            queue.append((take(fitted, np.flatnonzero(stays)), rest))
    return settled
