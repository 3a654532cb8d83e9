"""What a report calls each column, and how it rounds what it says."""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.text import Text

from bayesmooth.inputs.errors import InputError, unknown
from bayesmooth.inputs.wording import brief
from bayesmooth.model.dataset import Dataset
from bayesmooth.reporting.canvas import plain

FUNCTIONS = {
    "log": "the log of",
    "log10": "the log₁₀ of",
    "log2": "the log₂ of",
    "sqrt": "the root of",
}


@dataclass(frozen=True)
class Names:
    """Each labelled column has a name and perhaps a unit."""

    data: Dataset
    labels: Mapping[str, tuple[str, str]]

    @classmethod
    def of(cls, data: Dataset, labels: Any, known: Any = ()) -> Names:
        """Read labels like ``"Weight (g)"`` or ``("Weight", "g")``, also of ``known`` columns."""
        if not isinstance(labels := {} if labels is None else labels, Mapping):
            raise InputError("labels names the columns, as in {'conc': 'Concentration (mg/L)'}.")
        columns, found = (
            [*data.spec.predictors, *data.spec.response.columns, *data.spec.beside, *known],
            {},
        )
        for column, label in labels.items():
            if column not in columns:
                raise unknown("column in labels", column, dict.fromkeys(columns))
            parts = re.fullmatch(r"(.+?)\s*\(([^()]+)\)", str(label))
            pair = isinstance(label, tuple | list) and len(label) == 2
            name, unit = label if pair else parts.groups() if parts else (label, "")
            found[column] = str(name), str(unit)
        return cls(data, found)

    def name(self, column: str) -> str:
        """A column's name, for the middle of a sentence."""
        if column not in self.labels:
            return column
        name = self.labels[column][0]
        return name[0].lower() + name[1:] if name[1:2].islower() and name[1:].islower() else name

    def unit(self, column: str | None) -> str:
        """A column's unit, with the space before it."""
        unit = self.labels.get(column or "", ("", ""))[1]
        return unit if unit in ("", "%") else f" {unit}"

    def opening(self, sentence: str) -> str:
        """Begin with a capital, unless that would change the name of a column."""
        first = re.split(r"[\s,]", sentence, maxsplit=1)[0]
        own = first in self.data.columns | self.data.others and first not in self.labels
        return sentence if own else sentence[:1].upper() + sentence[1:]

    def expression(self, text: str) -> str:
        """Put a column, or a usual function of one, into words."""
        if text in self.data.columns | self.data.others:
            return self.name(text)
        found = re.fullmatch(r"(?:np\.|numpy\.)?(\w+)\((\w+|Q\(.+\))\)", text)
        if found and found[1] in FUNCTIONS:
            inner = ast.literal_eval(found[2][1:]) if found[2].startswith("Q(") else found[2]
            return f"{FUNCTIONS[found[1]]} {self.name(inner)}"
        return self.relabelled(text.replace("np.", ""), units=False)

    def level(self, column: str, value: Any) -> str:
        """Name one level of a factor."""
        return f"{self.name(column)} {brief(value)}"

    def places(self, column: str, *values: Any, span: float | None = None) -> list[str]:
        """Write places along a column to about a hundredth of a ``span``, by default its range."""
        own = self.data.used_columns[column]
        if own.dtype.kind == "M":
            days = span or (own.max() - own.min()) / pd.Timedelta(days=1)
            pattern = "%b %Y" if days > 1500 else "%d %b %Y" if days > 8 else "%d %b %Y %H:%M"
            return [f"{pd.Timestamp(value):{pattern}}".lstrip("0") for value in values]
        if own.dtype.kind not in "fiu":
            return [brief(v.round("s") if isinstance(v, pd.Timedelta) else v) for v in values]
        # The gap between two values must not round to nothing.
        gaps = (abs(a - b) or np.inf for a, b in pairwise(values))
        step = min([(span or float(own.max() - own.min())) / 30, *gaps])
        # A small value on a wide axis, as a low dose is, keeps two figures of its own.
        steps = [min(step, abs(v) / 10) if own.min() > 0 else step for v in values]
        return [rounded(v, s, trim=True) for v, s in zip(values, steps, strict=True)]

    def relabelled(self, text: str, *, units: bool = True) -> str:
        """Put the labels in place of the columns that some text names."""

        def label(found: re.Match[str]) -> str:
            name, unit = self.labels[found[0]]
            whole = found[0] == text
            return (name if whole else self.name(found[0])) + f" ({unit})" * bool(
                unit and units and (whole or text.endswith(f" of {found[0]}"))
            )

        names = "|".join(map(re.escape, sorted(self.labels, key=len, reverse=True)))
        return re.sub(rf"(?<![\w.])(?:{names})(?!\w|\()", label, text) if names else text

    def drawn(self, draw: Callable[[Any], Any], figure: Any) -> None:
        """Draw a figure under these names."""
        draw(figure)
        self.relabel(figure)

    def relabel(self, figure: Any) -> None:
        """Put them in a figure's axes, panels and legends."""
        texts = [own for ax in figure.axes for own in (ax.xaxis.label, ax.yaxis.label, ax.title)]
        texts += [ax.get_legend().get_title() for ax in figure.axes if ax.get_legend()]
        for text in [*texts, *(own for own in figure.texts if isinstance(own, Text))]:
            before = text.get_text().replace(r"\$", "$")
            if (changed := self.relabelled(re.sub(r"\bnp\.(?=\w+\()", "", before))) != before:
                text.set_text(plain(changed))


def rounded(value: float, step: float, *, trim: bool = False) -> str:
    """Write a number to the first figure of ``step``."""
    if not np.isfinite(value):
        return "∞" if value > 0 else "−∞" if value < 0 else "unknown"
    step = max(step, abs(value) * 1e-9) if np.isfinite(step) else abs(value) / 10
    digits = -int(np.floor(np.log10(step))) if step > 0 else 0
    if (value := round(float(value), digits) + 0.0) and not 1e-5 <= abs(value) < 1e12:
        return f"{value:.{max(digits + int(np.floor(np.log10(abs(value)))), 0)}e}".replace("-", "−")
    text = f"{value:{',' * (abs(value) >= 10_000)}.{min(max(digits, 0), 12)}f}".replace("-", "−")
    return text.rstrip("0").rstrip(".") if trim and "." in text else text


def with_interval(
    estimate: float,
    lower: float,
    upper: float,
    level: float,
    unit: str = "",
    *,
    ratio: bool = False,
) -> str:
    """Write an estimate and its interval, to the figures that the interval's width supports."""
    # A lopsided interval is rounded to suit its shorter side; one that excludes zero still must.
    width, clear = upper - lower, max(lower, -upper)
    finest = min(estimate - lower, upper - estimate, 2 * clear if clear > 0 else width)
    step = min(width / 4, max(finest, width / 100))
    if ratio:
        step = min(step, lower / 2)
    middle, low, high = (rounded(value, step) for value in (estimate, lower, upper))
    return f"{middle}{unit} ({100 * level:g}% interval {low} to {high})"
