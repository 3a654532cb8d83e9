"""A description of a fit, as text and for notebooks."""

from collections.abc import Mapping
from html import escape

import pandas as pd

from bayesmooth.inputs.wording import number


class Summary(str):
    """The text of a summary. A notebook shows it as tables."""

    html: str = ""

    @classmethod
    def of(
        cls, title: str, facts: Mapping[str, str], tables: Mapping[str, pd.DataFrame]
    ) -> Summary:
        """Lay out facts, then tables."""
        width = max(map(len, facts))
        text = [title, "", *(f"{name:<{width}}  {fact}" for name, fact in facts.items())]
        rows = "".join(
            f'<tr><th style="text-align:left">{escape(name)}</th>'
            f'<td style="text-align:left">{escape(fact)}</td></tr>'
            for name, fact in facts.items()
        )
        html = [f"<p><code>{escape(title)}</code></p><table>{rows}</table>"]
        for name, table in tables.items():
            shown = worded(table)
            text += ["", name, _aligned(shown, table)]
            html += [f"<p><b>{escape(name)}</b></p>", shown.to_html(index=False, border=0)]
        summary = cls("\n".join(text))
        summary.html = '<div class="tex2jax_ignore mathjax_ignore">' + "".join(html) + "</div>"
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def _aligned(shown: pd.DataFrame, table: pd.DataFrame) -> str:
    """Set words to the left and numbers to the right."""
    columns = []
    for name in shown:
        cells = [name, *shown[name]]
        pad = str.rjust if table[name].dtype.kind in "fiu" else str.ljust
        columns.append([pad(cell, max(map(len, cells))) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def worded(table: pd.DataFrame) -> pd.DataFrame:
    """Round a table for reading."""
    shown = table.astype(object).map(number)
    if "p_value" in table:
        shown["p_value"] = [
            "<0.0001" if p < 1e-4 else number(float(f"{p:.2g}")) for p in table["p_value"]
        ]
    return shown
