"""Gather a fit's section of a report."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from bayesmooth.diagnostics.charts import BELOW, USUAL, below
from bayesmooth.diagnostics.differences import pairs
from bayesmooth.inputs.paths import csv_text, replacing
from bayesmooth.model.term import Smooth
from bayesmooth.posterior.bands import Kind
from bayesmooth.posterior.fitted import Fitted
from bayesmooth.posterior.scales import can_be_undone
from bayesmooth.reporting import prose
from bayesmooth.reporting.findings import Findings
from bayesmooth.reporting.names import Names
from bayesmooth.reporting.page import Comparison, Picture, Section, render
from bayesmooth.reporting.summarise import contents

MOST_ROWS = 100  # of a table
CONTRASTS = 3  # that are drawn

type View = tuple[str, str | None, Callable[[Any], Any]]  # a caption, its term, and how to draw it


def section(
    fit: Fitted, name: str, names: Names, kind: Kind, level: float, centiles: Any = None
) -> Section:
    """Describe one fit."""
    facts, tables = contents(fit)
    if centiles is None and fit.smoothing.get("family") == "shash" and fit.core.needs().xs:
        centiles = USUAL
    if centiles is not None and fit.n == fit.core.data.frame.n:
        shares = below(fit, centiles)
        tables = {BELOW: shares.rename(columns=partial(names.relabelled, units=False))} | tables
    findings, pictures = Findings(fit, names, level), []
    for caption, term, draw in _views(fit, findings, kind, centiles):
        said = findings.by_term.get(term) or next(iter(findings.by_term.values()), [""])
        pictures.append(Picture.of(partial(names.drawn, draw), caption, f"{caption} {said[0]}"))
    band = fit.band(None, level, kind) if centiles is None else fit.centiles(centiles, None, level)
    return Section(
        name=name,
        findings=findings.listed(),
        pictures=pictures,
        meaning=prose.meaning(fit, kind if centiles is None else "centiles", level),
        failures=fit.check().query("not ok")["message"].tolist(),
        rows=prose.rows(fit),
        facts={"Formula": fit.formula, **facts},
        tables=dict(map(_shortened, tables.items())),
        methods=prose.methods(fit, kind, level),
        csv=csv_text(band, digits=8),
    )


def _shortened(named: tuple[str, pd.DataFrame]) -> tuple[str, pd.DataFrame]:
    name, table = named
    return (
        named if len(table) <= MOST_ROWS else (f"{name} (the first {MOST_ROWS})", table[:MOST_ROWS])
    )


def _views(fit: Fitted, findings: Findings, kind: Kind, centiles: Any) -> list[View]:
    """List the figures: the fit along its most important term, and then every term."""
    needs, names, level, y = fit.core.needs(), findings.names, findings.level, findings.response
    if not needs.columns:
        return []
    terms, plot = findings.terms, partial(fit.plot, "fit", level=level)
    curves = [t for t in terms if isinstance(t, Smooth) and not t.multiplier]
    first = fit.core.needs(curves[0].name) if curves else needs
    x, lead = next(iter(first.xs + first.by)), terms[0].name if terms else None
    shown = needs.surface if x in needs.surface else (x,)
    about = f"{y} by {' and '.join(map(names.name, dict.fromkeys([*shown, *needs.by])))}"
    views: list[View] = []
    if centiles is not None:
        chart = partial(fit.plot, "centiles", centiles=centiles, level=level)
        views.append((f"Centiles of {names.expression(fit.core.data.response_name)}.", lead, chart))
    elif can_be_undone(fit.core.data.spec.response):
        views.append((f"{about}.", lead, partial(plot, band=kind, wrt=x, scale="original")))
        views.append(
            ("The same, on the scale of the model.", lead, partial(plot, band=kind, wrt=x))
        )
    else:
        views.append((f"{about}.", lead, partial(plot, band=kind, wrt=x)))
    if len(shown) > 1:
        views.append(("The standard error of that map.", lead, partial(fit.plot, "se")))
        slices = partial(fit.plot, "slices", band=kind, level=level)
        views.append(("Slices through it, with their bands.", lead, slices))
    for term in terms if len(terms) > 1 else ():
        own = fit.core.needs(term.name)
        if not isinstance(term, Smooth) and not term.factors and len(own.xs) == 1:
            caption = f"{y} by {names.name(own.xs[0])}."
            views.append((caption, term.name, partial(plot, wrt=own.xs[0])))
        elif own.xs or own.by:
            what = " and ".join(map(names.name, own.columns))
            views.append(
                (
                    f"The effect of {what}, as the term {term.name}.",
                    term.name,
                    partial(plot, term=term.name),
                )
            )
    for a, b in pairs(fit)[:CONTRASTS]:
        sides = " less ".join(names.level(*next(iter(side.items()))) for side in (a, b))
        contrast = partial(fit.plot, "contrast", a=a, b=b, level=level)
        views.append((f"The difference: {sides}.", curves[0].name, contrast))
    return [(names.opening(caption), term, draw) for caption, term, draw in views]


def heading(fit: Fitted, names: Names) -> str:
    """Name a report after its columns."""
    *rest, last = [names.name(column) for column in fit.core.needs().columns] or [""]
    listed = f"{', '.join(rest)} and {last}" if rest else last
    if len(rest) > 3:
        listed = f"{len(rest) + 1} predictors"
    y = " and ".join(map(names.name, fit.core.data.spec.response.columns))
    return names.opening(y + f" by {listed}" * bool(last))


def write(
    path: str | os.PathLike[str],
    title: str,
    sections: list[Section],
    comparison: Comparison | None = None,
) -> None:
    """Write the page, whole or not at all."""
    with replacing(path) as scratch:
        scratch.write_text(render(title, sections, comparison), encoding="utf-8")
