"""Write a file whole or not at all, and tables that a spreadsheet opens safely."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import pandas as pd

from bayesmooth.inputs.errors import InputError


def destination(path: str | os.PathLike[str]) -> Path:
    """Check that a file can be made at this path."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"{path} is a folder: give the name of a file.")
    if target.parent.is_dir() and not os.access(
        target if target.exists() else target.parent, os.W_OK
    ):
        raise InputError(f"Cannot write {path}: permission is denied.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    return target


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a scratch file beside ``path``, which takes its place if nothing goes wrong."""
    target = destination(path)
    if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
        yield target
        return
    target = target.resolve()
    scratch = target.with_name(f".{uuid4().hex}{target.suffix}")
    try:
        if target.exists():
            scratch.touch()
            shutil.copymode(target, scratch)
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def csv_text(table: pd.DataFrame, digits: int | None = None) -> str:
    """Write a table as CSV, in which no label can be taken for a spreadsheet formula."""
    safe = table.copy()
    for name in safe.columns.intersection(["estimate", "se", "lower", "upper"]) if digits else ():
        safe[name] = [float(f"{value:.{digits}g}") for value in safe[name]]
    for name in safe:
        if safe[name].dtype.kind in "OU":
            safe[name] = safe[name].astype(object).map(_inert)
    return str(safe.rename(columns=_inert).to_csv(index=False, lineterminator="\n"))


def _inert(value: Any) -> Any:
    risky = isinstance(value, str) and value.lstrip(" ").startswith(
        ("=", "+", "-", "@", "\t", "\r")
    )
    return f"'{value}" if risky else value
