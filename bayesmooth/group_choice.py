"""Settle the form and the size of the groups' curves, each of which takes a fit of its own."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from bayesmooth.bases.forms import Form
from bayesmooth.bases.spline import Spline
from bayesmooth.inference import sizing
from bayesmooth.inference.described import place
from bayesmooth.inference.group_forms import chosen_options, is_better
from bayesmooth.inference.noise.state import Noise
from bayesmooth.inference.pipeline import Fitted, evidence
from bayesmooth.inference.resize import resize
from bayesmooth.inference.solution import Solution
from bayesmooth.model.build import covariate
from bayesmooth.model.dataset import Dataset
from bayesmooth.model.spec import RandomSpec, Spec
from bayesmooth.numerics.arrays import Ints

MOST_GROUP_K = 40  # unless the user asks for more
GROWING = ("spline", "pspline")  # the bases of groups' curves whose size is automatic


def with_chosen_groups(data: Dataset, fit: Callable[[Spec, bool], Fitted], spec: Spec) -> Fitted:
    """Give the groups' curves their form, and then more functions while the evidence rises.

    ``fit`` takes a model, and whether its noise is already known to vary.
    """
    found = fit(spec, False)
    if not spec.random:
        return found
    formed, notes = _with_group_forms(spec, data, *found) if spec.is_automatic else (spec, [])
    # A formed curve can take over noise that varies, and so hide it from the test.
    uneven = bool(notes) and found[1].varies
    if notes and is_better(rival := fit(formed, uneven), found):
        first = formed, rival
    else:
        first, notes, uneven = (spec, found), [], False

    def wanted(own: tuple[Spec, Fitted], stated: RandomSpec) -> Ints:
        estimate = own[1][0].estimate
        terms = [term for term in estimate.model.random if term.stated == stated.name]
        needed, size = max(sizing.missed_by_groups(t, estimate) for t in terms), terms[0].cell_size
        k = min(max(needed, 2 * size), MOST_GROUP_K)
        return np.array([k if needed and k > size + 1 else 0])

    def refit(own: tuple[Spec, Fitted], stated: RandomSpec, k: int) -> tuple[Spec, Fitted]:
        random = tuple(
            replace(term, options=term.options | {"k": k}) if term.name == stated.name else term
            for term in own[0].random
        )
        return (grown := replace(spec, random=random)), fit(grown, uneven)

    splines = [term for term in spec.random if term.is_curve and term.method in GROWING]
    automatic = [term for term in splines if not {"k", "knots"} & set(term.options)]
    solution, noise = resize(first, automatic, wanted, refit, lambda own: evidence(*own[1]))[0][1]
    return solution, reduce(Noise.asking, notes, noise)


def _with_group_forms(
    spec: Spec, data: Dataset, solution: Solution, noise: Noise
) -> tuple[Spec, list[str]]:
    """Give automatic group curves the forms that their departures ask for, and describe those."""
    estimate, random, notes = solution.estimate, list(spec.random), []
    # A curve of the noise may have taken over the very differences that are sought.
    rows = noise.observations if noise.family is None else estimate.observations
    profiles = {
        stated.x: Form(0.0, *smooth.options.form[1:4])
        for stated, smooth in zip(spec.smooths, estimate.model.smooths, strict=True)
        if smooth.candidates is not None and isinstance(smooth.options, Spline)
    }
    for j, stated in enumerate(spec.random):
        if not stated.is_automatic or "order" in stated.options or stated.x is None:
            continue
        innermost = [term for term in estimate.model.random if term.stated == stated.name][-1]
        assert innermost.x is not None
        x, like = covariate(innermost.x, data), profiles.get(stated.x, Form())
        if options := chosen_options(innermost, x, estimate, rows, like, stated.options.get("k")):
            random[j] = replace(stated, options=stated.options | options)
            near = place(x, options["roughness"][0])
            notes.append(f"curves of {stated.path[-1]} that differ most in shape near {near}")
    return replace(spec, random=tuple(random)), notes
