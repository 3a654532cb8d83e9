"""What may be known of each reading beside y: its trials, exposure, offset and censoring."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.inputs.axes import Numbers
from bayesmooth.inputs.columns import Column, is_labels
from bayesmooth.inputs.errors import InputError
from bayesmooth.likelihoods.family import whole
from bayesmooth.model.frame import Frame
from bayesmooth.model.spec import Spec
from bayesmooth.numerics.arrays import Bools, Floats, Ints

# The names under which a frame holds them, which no real column is likely to have.
OFFSET, TRIALS, SIDE = "offset=", "trials=", "censored="
CURVES = "scale=", "skew="  # and those of a family's further curves
RULES: dict[str, tuple[Callable[[Floats], Bools], str]] = {
    "trials": (lambda v: whole(v) & (v >= 1), "whole numbers of at least 1"),
    "exposure": (lambda v: v > 0, "numbers above 0"),
    "offset": (np.isfinite, "finite numbers"),
    "censored": (lambda v: np.isin(v, (-1, 0, 1)), "−1 (at most y), 0 or 1 (at least y)"),
}


def per_row(spec: Spec, values: Mapping[str, Any], places: Ints | None = None) -> dict[str, Floats]:
    """Work out those that some columns give. ``places`` are the rows' positions, for an error."""
    found: dict[str, Floats] = {}
    for role, expression in spec.per_row:
        if not all(name in values for name in expression.columns):
            continue
        own, (allows, words) = np.asarray(expression(values), dtype=float), RULES[role]
        present = ~np.isnan([values[name] for name in expression.columns]).any(axis=0)
        if (wrong := present & ~allows(own)).any():
            row = int(wrong.argmax())
            raise InputError(
                f"{role} is {own[row]:g} at position {row if places is None else places[row]}: "
                f"give {words}, or leave the row out."
            )
        name, own = (OFFSET, np.log(own)) if role == "exposure" else (f"{role}=", own)
        found[name] = found.get(name, 0.0) + own
    return found


def with_per_row(spec: Spec, frame: Frame, columns: Mapping[str, Column]) -> Frame:
    """Add to a frame those that some columns of its rows give."""
    values = {n: Numbers().encode(n, columns[n]) for n in spec.beside if n in columns}
    return replace(frame, values=frame.values | per_row(spec, values)) if values else frame


def as_zero_one(labels: Column) -> tuple[Column, str] | None:
    """Number a response that has two labels, and name the later one, which counts as a success."""
    if not is_labels(labels) or labels.categories.dtype.kind in "fiu":
        return None
    levels = labels.remove_unused_categories().categories.tolist()
    if len(levels) != 2:
        return None
    if levels == sorted(levels, key=str):  # an order of the user's own stands
        levels.sort(key=lambda level: str(level).casefold())
    return pd.Index(np.where(labels.isna(), np.nan, labels == levels[1])), str(levels[1])
