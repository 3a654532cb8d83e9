"""One self-contained HTML page, from plain text, tables and figures."""

import base64
import io
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
lazy from jinja2 import Environment, PackageLoader, StrictUndefined
lazy from matplotlib import style
lazy from matplotlib.figure import Figure

from bayesmooth.reporting.fonts import make_legible
from bayesmooth.reporting.summary import worded

_styling = threading.Lock()  # a style is set for the whole process, so threads take turns


@dataclass(frozen=True)
class Picture:
    """A figure as an image, whose size does not grow with the data."""

    content: bytes
    media_type: str
    caption: str
    description: str  # for a reader who cannot see it

    @classmethod
    def of(cls, draw: Callable[[Any], Any], caption: str, description: str) -> Picture:
        """Let ``draw`` fill a new figure, which no window ever shows, in the page's own style."""
        with (
            _styling,
            style.context(["default", {"svg.fonttype": "none"}]),
            warnings.catch_warnings(),
        ):
            figure, buffer = Figure(), io.BytesIO()
            draw(figure)
            panels = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
            if len(panels) == 1:  # small, so that its text can be read on a phone
                figure.set_size_inches(5.8, 3.8)
            else:
                figure.set_size_inches(7.5, 0.6 + 2.2 * panels[0].get_gridspec().nrows)  # type: ignore[union-attr]
            dpi = 1100 / figure.get_figwidth()
            if make_legible(figure):
                figure.savefig(buffer, format="png", dpi=dpi)
                return cls(buffer.getvalue(), "image/png", caption, description)
            # No font here has these letters, so they stay text, for the reader's browser to set.
            warnings.filterwarnings(
                "ignore", "Glyph .* missing|Matplotlib currently does not support"
            )
            for ax in figure.axes:
                for artist in (*ax.lines, *ax.collections):
                    artist.set_rasterized(True)
            figure.savefig(buffer, format="svg", dpi=dpi, metadata={"Date": None})
            return cls(buffer.getvalue(), "image/svg+xml", caption, description)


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
    environment = Environment(
        loader=PackageLoader("bayesmooth.reporting", "."),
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
