"""Check where results will go before any work, and write each whole."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pandas as pd
lazy from matplotlib.figure import Figure

from bayesmooth.inputs import checks
from bayesmooth.inputs.errors import InputError
from bayesmooth.inputs.paths import csv_text, destination, replacing

PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg")


def check_outputs(inputs: Iterable[str], **outputs: str | None) -> None:
    """Refuse an output that cannot be written, or that would replace an input or another output."""
    sources = [Path("/dev/stdin" if name == "-" else name) for name in inputs]
    taken: dict[Path, str] = {}
    for option, name in outputs.items():
        if name is None or (name, option) == ("-", "band"):
            continue
        if name == "-":
            raise InputError(f"--{option} needs a file: only --band can go to standard output.")
        target = destination(name)
        if option == "plot":
            checks.choice("kind of picture", target.suffix.lower(), PICTURES)
        if target.is_file() and any(s.is_file() and target.samefile(s) for s in sources):
            raise InputError(f"--{option} {name} is the input: write to another file.")
        if taken.setdefault(target.resolve(), option) != option:
            raise InputError(f"--{taken[target.resolve()]} and --{option} both name {name}.")


def write_band(table: pd.DataFrame, name: str) -> None:
    """Write CSV to a file, or to standard output."""
    if name == "-":
        sys.stdout.write(csv_text(table))
        return
    with replacing(name) as scratch:
        scratch.write_text(csv_text(table), encoding="utf-8")


def write_plot(draw: Callable[[Any], Any], name: str) -> None:
    """Let ``draw`` fill a figure, and save it."""
    draw(figure := Figure())
    with replacing(name) as scratch:
        figure.savefig(scratch, dpi=150, format=Path(name).suffix[1:].lower())
