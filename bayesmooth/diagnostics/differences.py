"""Where the curves of a ``by`` factor differ."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bayesmooth.inputs.wording import brief
from bayesmooth.numerics.arrays import Bools
from bayesmooth.posterior.fitted import Fitted

MAX_PAIRS = 10


def runs(marks: Bools) -> list[tuple[int, int]]:
    """List the first and last index of each run of true values."""
    edges = np.flatnonzero(np.diff(np.concatenate([[0], marks.astype(np.int8), [0]])))
    return list(zip(edges[::2].tolist(), (edges[1::2] - 1).tolist(), strict=True))


def stretch(x: str, low: Any, high: Any) -> str:
    """Put a range of x into words."""
    first, last = brief(low), brief(high)
    return f"at {x} = {first}" if first == last else f"from {x} = {first} to {last}"


def pairs(fit: Fitted) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """Every pair of ``by`` levels; where those are many, the first few against the first."""
    needs = fit.core.needs()
    if len(needs.by) != 1 or not needs.xs or not needs.curved:
        return []
    (by,) = needs.by
    levels = fit.core.data.used_columns[by].unique().sort_values().tolist()
    return [({by: b}, {by: a}) for a, b in combinations(levels[: MAX_PAIRS + 1], 2)][:MAX_PAIRS]


def _pair(a: dict[str, Any], b: dict[str, Any]) -> str:
    return f"{next(iter(a.values()))} − {next(iter(b.values()))}"


def _shares(band: pd.DataFrame) -> str:
    """Say over how much of a map one surface is clearly above or below another."""
    marks = {"higher": band["lower"] > 0, "lower": band["upper"] < 0}
    found = [
        f"{word} over {max(own.mean(), 0.01):.0%} of the map"
        for word, own in marks.items()
        if own.any()
    ]
    return "; ".join(found) or "no clear difference"


def differences(fit: Fitted, level: float = 0.95) -> pd.DataFrame:
    """Name, for each pair, the stretches where its simultaneous band excludes zero."""
    rows = []
    for a, b in pairs(fit):
        band = fit.contrast(a, b, None, level, "simultaneous")
        x = fit.core.needs().xs[0]
        if fit.core.needs().surface:
            rows.append((_pair(a, b), _shares(band[~band["extrapolated"]])))
            continue
        places, inside = band[f"{x}_" if f"{x}_" in band else x], ~band["extrapolated"]
        found = sorted(
            (first, f"{word} {stretch(x, places[first], places[last])}")
            for word, marks in (("higher", band["lower"] > 0), ("lower", band["upper"] < 0))
            for first, last in runs((marks & inside).to_numpy())
        )
        words = "; ".join(text for _, text in found) or "no clear difference at any one place"
        rows.append((_pair(a, b), words))
    return pd.DataFrame(
        rows, columns=["contrast", f"where it differs ({100 * level:g}% simultaneous)"]
    )
