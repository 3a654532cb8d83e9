"""The command line."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from bayesmooth import api
from bayesmooth.inputs import checks
from bayesmooth.inputs.cells import Conventions
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.files import read_table
from bayesmooth.storage.files import csv_text, destination, replacing

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def about() -> None:
    """Fit curves with honest uncertainty."""


@app.command()
def fit(
    data: Annotated[str, typer.Argument(help="A CSV or TSV file, or - for standard input.")],
    x: Annotated[str, typer.Option(help="The column along the curve: numbers or dates.")],
    y: Annotated[str, typer.Option(help="The column to smooth.")],
    plot: Annotated[str | None, typer.Option(help="Write the plot to this file.")] = None,
    band: Annotated[str | None, typer.Option(help="Write the band as CSV; - prints it.")] = None,
    decimal: Annotated[str | None, typer.Option(help="point or comma.")] = None,
    dates: Annotated[str | None, typer.Option(help="day-first or month-first.")] = None,
    encoding: Annotated[str, typer.Option(help="The file's text encoding.")] = "utf-8-sig",
) -> None:
    """Fit one curve and print its summary."""
    from matplotlib.figure import Figure

    for output in (plot, band):
        if (
            output not in (None, "-")
            and destination(output or "").resolve() == Path(data).resolve()
        ):
            raise InputError(f"{output} is the input: write to another file.")
    marks = {"point": ".", "comma": ","}
    conventions = Conventions(
        decimal and marks[checks.choice("--decimal", decimal, marks)],
        dates and checks.choice("--dates", dates, ("day-first", "month-first")),
        encoding=encoding,
    )
    table = read_table(data, {x: "axis", y: "number"}, conventions)
    result = api.fit(f"Q({y!r}) ~ s(Q({x!r}))", table)
    if plot is not None:
        figure = Figure()
        result.plot(ax=figure)
        with replacing(plot) as scratch:
            figure.savefig(scratch, dpi=150)
    if band not in (None, "-"):
        with replacing(band or "") as scratch:
            scratch.write_text(csv_text(result.band()), encoding="utf-8")
    sys.stdout.write(csv_text(result.band()) if band == "-" else f"{result.summary()}\n")


def main() -> None:
    """Run the command line. Bad input gives one message and exit status 2."""
    try:
        app()
    except (InputError, OSError) as error:
        print(f"bayesmooth: {error}", file=sys.stderr)
        sys.exit(2)
