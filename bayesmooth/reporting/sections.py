"""Gather a fit's section of a report."""

import os
from functools import partial
from typing import Any

from bayesmooth.diagnostics.charts import BELOW, USUAL, below
from bayesmooth.diagnostics.differences import pairs
from bayesmooth.inputs.paths import csv_text, replacing
from bayesmooth.posterior.bands import Kind
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.reporting import prose
from bayesmooth.reporting.page import Comparison, Picture, Section, render
from bayesmooth.reporting.summarise import contents

MOST_PICTURES = 6
MOST_ROWS = 100  # of a table


def section(fit: Fitted, name: str, kind: Kind, level: float, centiles: Any = None) -> Section:
    """Describe one fit."""
    band, (facts, tables) = fit.band(None, level, kind), contents(fit)
    needs, failed = fit.core.needs(), fit.check().query("not ok")
    views = (
        {
            f"{fit.core.data.response_name} with its band": partial(
                fit.plot, "fit", band=kind, level=level
            )
        }
        if needs.columns
        else {}
    )
    if centiles is not None or fit.smoothing.get("family") == "shash":
        centiles = USUAL if centiles is None else centiles
        views = {"The centiles": partial(fit.plot, "centiles", centiles=centiles, level=level)}
        tables = {BELOW: below(fit, centiles)} | tables
    if len(needs.xs) > 1 and needs.curved:
        for smooth in fit.core.smoother.reference().model.smooths:
            views[f"The effect of {smooth.name}"] = partial(
                fit.plot, "fit", term=smooth.name, level=level
            )
    for a, b in pairs(fit)[:3]:
        views[f"The difference between {a} and {b}"] = partial(
            fit.plot, "contrast", a=a, b=b, level=level
        )
    return Section(
        name=name,
        findings=prose.findings(fit, level),
        pictures=[Picture.of(draw, words) for words, draw in list(views.items())[:MOST_PICTURES]],
        meaning=prose.meaning(fit, kind, level),
        failures=failed["message"].tolist(),
        rows=prose.rows(fit),
        facts={"Formula": fit.formula, **facts},
        tables={
            title if len(table) <= MOST_ROWS else f"{title} (the first {MOST_ROWS})": table[
                :MOST_ROWS
            ]
            for title, table in tables.items()
        },
        methods=prose.methods(fit, kind, level),
        csv=csv_text(band, digits=8),
    )


def title(fit: Fitted) -> str:
    """Name a report after its columns."""
    xs = fit.core.needs().columns
    return fit.core.data.response_name + (f" by {', '.join(xs)}" if xs else "")


def write(
    path: str | os.PathLike[str],
    heading: str,
    sections: list[Section],
    comparison: Comparison | None = None,
) -> None:
    """Write the page, whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(render(heading, sections, comparison), encoding="utf-8")
