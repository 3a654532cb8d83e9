"""Settle the form and the size of the groups' curves, each of which takes a fit of its own."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Literal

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
from bayesmooth.inputs.errors import InputError
from bayesmooth.model.build import covariate
from bayesmooth.model.dataset import Dataset
from bayesmooth.model.spec import RandomSpec, Spec
from bayesmooth.numerics.arrays import Ints

MOST_GROUP_K = 40  # unless the user asks for more
GROWING = ("spline", "pspline")  # the bases of groups' curves whose size is automatic


# The default's noise has the parts that tests find; or varies, whatever they say; or has none.
type Sought = Literal["tested", "uneven", "plain"]
type Fitter = Callable[[Spec, Sought], Fitted]


def with_chosen_groups(data: Dataset, fit: Fitter, spec: Spec) -> Fitted:
    """Give the groups' curves their form, and then more functions while the evidence rises."""
    found = fit(spec, "tested")
    if not any(term.is_curve for term in spec.random):
        return found
    formed, found, sought, notes = _formed(data, fit, spec, found)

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
        return (grown := replace(spec, random=random)), fit(grown, sought)

    splines = [term for term in spec.random if term.is_curve and term.method in GROWING]
    automatic = [term for term in splines if not {"k", "knots"} & set(term.options)]
    solution, noise = resize(
        (formed, found), automatic, wanted, refit, lambda own: evidence(*own[1])
    )[0][1]
    return solution, reduce(Noise.asking, notes, noise)


def _formed(
    data: Dataset, fit: Fitter, spec: Spec, found: Fitted
) -> tuple[Spec, Fitted, Sought, list[str]]:
    """Give the better of ``found`` and a fit with forms, how its noise was sought, and any notes.

    A formed curve and further parts of the noise can each take over the other's share. So where
    such parts were found, the forms are chosen without them, and then tried both ways.
    """
    if spec.is_automatic and any(term.is_automatic for term in spec.random):
        ways: list[Sought] = ["uneven" if found[1].varies else "tested"]
        ways += ["plain"] if found[1].varies or found[1].observations.series is not None else []
        formed, notes = _with_group_forms(
            spec, data, (fit(spec, "plain") if ways[1:] else found)[0]
        )
        with suppress(InputError):  # the larger basis of a form may pass a limit of size
            rivals = {way: fit(formed, way) for way in ways if notes}
            if any(is_better(rivals[way], found, tested=way != "plain") for way in rivals):
                way = min(ways, key=lambda way: evidence(*rivals[way]))
                return formed, rivals[way], way, notes
    return spec, found, "tested", []


def _with_group_forms(spec: Spec, data: Dataset, solution: Solution) -> tuple[Spec, list[str]]:
    """Give automatic group curves the forms that their departures ask for, and describe those."""
    estimate, random, notes = solution.estimate, list(spec.random), []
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
        if options := chosen_options(innermost, x, estimate, like, stated.options.get("k")):
            random[j] = replace(stated, options=stated.options | options)
            near = place(x, options["roughness"][0])
            notes.append(f"curves of {stated.path[-1]} that differ most in shape near {near}")
    return replace(spec, random=tuple(random)), notes
