"""The commands and their help."""

import sys
import warnings
from enum import StrEnum
from functools import partial
from typing import Annotated, Any

import numpy as np
import pandas as pd
import typer

from bayesmooth import comparison
from bayesmooth.api import load
from bayesmooth.cli.outputs import check_outputs, write_band, write_plot
from bayesmooth.cli.reader.cells import Conventions
from bayesmooth.cli.reader.files import File
from bayesmooth.cli.reader.rows import MissingColumn
from bayesmooth.cli.request import Request, roles_for
from bayesmooth.diagnostics.charts import BELOW, below, shares_of
from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.progress import working
from bayesmooth.reporting.summary import Summary
from bayesmooth.results.curves import Curves

app = typer.Typer(
    help="Fit curves with honest uncertainty.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class Kind(StrEnum):
    """What a band holds."""

    POINTWISE = "pointwise"
    SIMULTANEOUS = "simultaneous"
    PREDICTION = "prediction"


def _text(metavar: str, words: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=words)


Data = Annotated[
    str, typer.Argument(help="A CSV, TSV, Excel or Parquet file; - is standard input.")
]
X = Annotated[str | None, _text("COL", "The column along the curve: numbers or dates.")]
Y = Annotated[str | None, _text("COL", "The column to smooth.")]
Report = Annotated[str | None, _text("OUT.html", "Write a report.")]
Band = Annotated[str | None, _text("OUT.csv", "Write the band; - prints it, and nothing else.")]
BandKind = Annotated[Kind, typer.Option(case_sensitive=False, help="What the band holds.")]
Level = Annotated[float, _text("P", "The probability that it does.")]
Centiles = Annotated[str | None, _text("3,50,97", "Give these centiles in place of the curve.")]
Sheet = Annotated[str | None, _text("NAME", "The sheet of a workbook.")]
Decimal = Annotated[str | None, _text("point|comma", "The decimal mark, where a file is unclear.")]
Dates = Annotated[
    str | None,
    _text(
        "ORDER", "day-first, month-first or year-first; none, if digits like 202401 are numbers."
    ),
]
Century = Annotated[int | None, _text("1900|2000", "The century of the earliest two-digit year.")]
Missing = Annotated[list[str] | None, _text("MARK", "A mark for a missing value; repeatable.")]
LabelCase = Annotated[str | None, _text("keep|ignore", "Whether labels A and a are two or one.")]
Encoding = Annotated[str, _text("NAME", "The encoding of a text file.")]


@app.command()
def fit(
    data: Data,
    formula: Annotated[str | None, typer.Argument(help='Such as "y ~ s(x) + C(site)".')] = None,
    x: X = None,
    y: Y = None,
    by: Annotated[str | None, _text("COL", "One curve for each label, with contrasts.")] = None,
    group: Annotated[str | None, _text("COL", "Subjects measured repeatedly; a/b nests.")] = None,
    each: Annotated[str | None, _text("COL", "Fit each label's series on its own.")] = None,
    method: Annotated[str | None, _text("NAME", "auto (the default), spline, loess, ...")] = None,
    settings: Annotated[
        list[str] | None, _text("OPTION=VALUE", "An option; repeatable.", "--set")
    ] = None,
    sample: Annotated[bool, typer.Option("--sample", help="Sample the full posterior.")] = False,
    seed: Annotated[int, _text("N", "The seed of --sample.")] = 0,
    kind: BandKind = Kind.POINTWISE,
    level: Level = 0.95,
    centiles: Centiles = None,
    report: Report = None,
    title: Annotated[str | None, _text("TEXT", "The heading of the report.")] = None,
    labels: Annotated[
        list[str] | None, _text("COL=NAME", "Such as 'conc=Dose (mg)'; repeatable.", "--label")
    ] = None,
    plot: Annotated[str | None, _text("OUT.png", "Write the plot: PNG, PDF, SVG or JPEG.")] = None,
    band: Band = None,
    save: Annotated[str | None, _text("MODEL", "Save the fit, for predict.")] = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    dates: Dates = None,
    century: Century = None,
    missing: Missing = None,
    label_case: LabelCase = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Fit a model and print its summary.

    \b
    bayesmooth fit data.csv --x day --y level --report out.html
    bayesmooth fit trial.xlsx --x week --y score --by arm --group patient
    bayesmooth fit data.csv "y ~ s(x) + C(site)" --set family=t --band -
    """
    wanted, names = _centiles(centiles, kind), dict(map(_label, labels or ()))
    stated = partial(Request.of, formula, x, y, by, group, method, settings or ())
    request = stated(nested=False)
    check_outputs([data], report=report, plot=plot, band=band, save=save)
    shown: Any = {"level": checks.probability("--level", level), "kind": kind.value}
    file = File(
        data, Conventions(decimal, dates, century, label_case, missing or (), encoding, sheet)
    )
    if each is not None:
        if formula or by or group or sample or report or save or centiles:
            raise InputError("--each takes --x and --y, and writes only --band and --plot.")
        table = file.read(request.roles() | {each: "label"})
        _fit_each(request.each(table, each), _rows(table, aloud=band == "-"), shown, plot, band)
        return
    with working("Working"):
        try:
            table = file.read(request.roles())
        except MissingColumn:
            if "/" not in (group or ""):
                raise
            request = stated(nested=True)
            table = file.read(request.roles())
        result = request.fit(table)
    _rows(table, aloud=band == "-")
    if sample:
        result = result.sample(seed=seed)
    with working("Writing"):
        summary = None if band == "-" else result.summary()
        if report:
            result.report(report, **shown, centiles=wanted, title=title, labels=names)
        if plot:
            view = {"kind": "centiles", "centiles": wanted} if wanted else {"band": kind.value}
            write_plot(lambda ax: result.plot(ax=ax, level=level, labels=names, **view), plot)
        if save:
            result.save(save)
    if band:
        write_band(result.centiles(wanted, None, level) if wanted else result.band(**shown), band)
    if summary:
        print(summary)
        if wanted:
            print(f"\n{BELOW}\n{below(result, wanted).to_string(index=False)}")
        if not result.check()["ok"].all():
            print("\nGive an option with --set, as in --set noise=varying.")


def _label(text: str) -> tuple[str, str]:
    column, equals, name = text.partition("=")
    if not equals:
        raise InputError(f"--label {text} needs a name, as in --label 'conc=Dose (mg)'.")
    return column.strip(), name.strip()


def _centiles(text: str | None, kind: Kind) -> list[float] | None:
    if text is None:
        return None
    if kind is not Kind.POINTWISE:
        raise InputError("Centiles have pointwise bands: leave out --kind.")
    try:
        wanted = [float(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"--centiles {text} is not a list of numbers, such as 3,50,97.") from None
    shares_of(wanted)
    return wanted


def _rows(table: dict[str, Any], *, aloud: bool = False) -> str:
    """Count the complete rows. ``aloud`` also warns of the others, where no summary will."""
    complete = pd.DataFrame(table).notna().all(axis=1)
    dropped = f"{len(complete) - complete.sum():,} dropped for missing values"
    if complete.all():
        return f"{len(complete):,}"
    if aloud:
        warnings.warn(f"Of {len(complete):,} rows, {dropped}.", stacklevel=1)
    return f"{complete.sum():,} ({dropped})"


def _fit_each(
    curves: Curves, rows: str, shown: dict[str, Any], plot: str | None, band: str | None
) -> None:
    if plot:
        write_plot(partial(curves.plot, None, band=shown["kind"], level=shown["level"]), plot)
    if band:
        write_band(curves.band(**shown), band)
    for label, reason in curves.failures.items():
        print(f"Not fitted: {label}: {reason}", file=sys.stderr)
    if band != "-":
        facts = {"Rows": rows, "Fitted": f"{len(curves):,}", "Failed": f"{len(curves.failures):,}"}
        print(Summary.of("One curve a series", facts, {"Series": curves.table()}))


@app.command()
def predict(
    model: Annotated[str, typer.Argument(help="A file from fit --save.")],
    data: Data,
    band: Annotated[str, _text("OUT.csv", "Where to write the band; - prints it.")] = "-",
    kind: BandKind = Kind.POINTWISE,
    level: Level = 0.95,
    centiles: Centiles = None,
    zscores: Annotated[bool, typer.Option("--zscores", help="Add each reading's z-score.")] = False,
    new_groups: Annotated[bool, typer.Option("--new-groups", help="Allow unseen groups.")] = False,
    sheet: Sheet = None,
    decimal: Decimal = None,
    dates: Dates = None,
    century: Century = None,
    missing: Missing = None,
    label_case: LabelCase = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Give a saved fit's band at the rows of a file.

    A reference chart adds z-scores whenever the file has readings.

    \b
    bayesmooth predict model.bsm new.csv --kind prediction --band out.csv
    """
    check_outputs([model, data], band=band)
    result = load(model)
    conventions = Conventions(decimal, dates, century, label_case, missing or (), encoding, sheet)
    wanted, response = _centiles(centiles, kind), result.core.data.spec.response.columns
    scored = zscores or result.smoothing.get("family") == "shash"
    roles, optional = roles_for(result, readings=kind is Kind.PREDICTION or scored or bool(wanted))
    if scored:
        roles |= dict.fromkeys(response, "response")
        optional += [] if zscores else response
    table = File(data, conventions).read(roles, optional)
    weighted = result.core.data.weights is not None and np.ptp(result.core.data.weights) > 0
    if kind is Kind.PREDICTION and weighted and result.core.data.precision_name not in table:
        warnings.warn(
            "The new rows bring no weights or error bars, so each has the fit's mean weight.",
            stacklevel=1,
        )
    if wanted:
        found = result.centiles(wanted, table, level, new_groups=new_groups)
    else:
        found = result.band(table, level, kind.value, new_groups=new_groups)
    if scored and set(response) <= set(table):
        found["zscore"] = np.resize(result.zscores(table, new_groups=new_groups), len(found))
    write_band(found, band)


@app.command()
def compare(
    data: Data,
    x: X = None,
    y: Y = None,
    methods: Annotated[
        list[str] | None, _text("NAME", "A method to try; repeatable.", "--method")
    ] = None,
    report: Report = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    dates: Dates = None,
    century: Century = None,
    missing: Missing = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Fit one curve by several methods, and see which predicts best.

    \b
    bayesmooth compare data.csv --x day --y level --report out.html
    """
    if x is None or y is None:
        raise InputError("Name the two columns with --x and --y.")
    names = methods or ["auto", "spline", "gp", "kernel", "loess", "wavelet", "react"]
    requests = {name: Request.of(None, x, y, method=name) for name in names}
    check_outputs([data], report=report)
    with working("Comparing"):
        conventions = Conventions(decimal, dates, century, None, missing or (), encoding, sheet)
        table = File(data, conventions).read(requests[names[0]].roles())
        fits = {name: request.fit(table) for name, request in requests.items()}
        scores = comparison.compare(fits)
        if report:
            comparison.write_report(fits, scores, report)
    print(
        Summary.of(
            f"{y} by {x}",
            {"Rows": _rows(table)},
            {"Comparison": comparison.ranked(scores)},
        )
    )
