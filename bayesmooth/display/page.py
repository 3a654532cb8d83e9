"""One self-contained HTML page, from plain text, tables and figures."""

from __future__ import annotations

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from bayesmooth.display.summary import worded


@dataclass(frozen=True)
class Picture:
    """A figure as PNG, whose size does not grow with the data."""

    png: bytes
    description: str

    @classmethod
    def of(cls, draw: Callable[[Any], Any], description: str) -> Picture:
        """Let ``draw`` fill a new figure, which no window ever shows."""
        from matplotlib.figure import Figure

        figure, buffer = Figure(), io.BytesIO()
        draw(figure)
        if len(figure.axes) == 1:  # small, so that its text can be read on a phone
            figure.set_size_inches(5.8, 3.8)
        else:
            figure.set_size_inches(7.5, 0.6 + 2.2 * figure.axes[0].get_gridspec().nrows)  # type: ignore[union-attr]
        figure.savefig(buffer, format="png", dpi=1100 / figure.get_figwidth())
        return cls(buffer.getvalue(), description)


@dataclass(frozen=True)
class Section:
    """What the page says of one fit."""

    name: str
    findings: Sequence[str]
    pictures: Sequence[Picture]
    meaning: str
    failures: Sequence[str]
    rows: str
    facts: Mapping[str, str]
    tables: Mapping[str, pd.DataFrame]
    methods: str
    csv: str


@dataclass(frozen=True)
class Comparison:
    """What the page says of several fits together."""

    findings: Sequence[str]
    pictures: Sequence[Picture] = ()
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)


def render(title: str, sections: Sequence[Section], comparison: Comparison | None = None) -> str:
    """Fill the template, which escapes every value."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("bayesmooth.display", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": lambda data: base64.b64encode(data).decode(),
        "worded": worded,
    }
    template = environment.get_template("report.html")
    return template.render(title=title, sections=sections, comparison=comparison)
