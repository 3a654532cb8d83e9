"""Find the wanted columns in a file, as people really save one."""

from __future__ import annotations

import csv
import io
import sys
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from bayesmooth.inputs.cells import Cells, Conventions, Role, convert
from bayesmooth.inputs.errors import InputError, unknown

SEPARATORS = ",;\t| "
HEADER_WITHIN = 200  # rows from the top


@dataclass(frozen=True)
class Header:
    """Where the wanted columns are."""

    row: int
    places: dict[str, int]
    width: int


def read_table(
    source: str, roles: Mapping[str, Role], conventions: Conventions, optional: Collection[str] = ()
) -> dict[str, Any]:
    """Read the columns named in ``roles`` from a file, or from standard input if it is ``-``.

    The header is the first row that holds the names, which also settles the separator.
    """
    required = [name for name in roles if name not in optional]
    text = _text(source, conventions.encoding)
    try:
        tops = {s: list(islice(_split(text[:2_000_000], s), HEADER_WITHIN)) for s in SEPARATORS}
        separator = max(tops, key=lambda s: _likeness(tops[s], roles, s))
        header = _header(tops[separator], roles, required)
        cells = _gather(_split(text, separator), header)
    except csv.Error as error:
        raise InputError(f"{source} cannot be read as a table: {error}.") from None
    return convert(cells, roles, conventions, separator)


def _text(source: str, encoding: str) -> str:
    try:
        return (sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()).decode(
            encoding
        )
    except UnicodeError:
        raise InputError(
            f"{source} is not text in the encoding {encoding.removesuffix('-sig')}. Save it as "
            "UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}: try utf-8, cp1252 or utf-16.") from None


def _split(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)


def _key(name: object) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).lstrip("#").split()).casefold()


def _likeness(
    rows: Sequence[Sequence[Any]], names: Iterable[str], separator: str
) -> tuple[int, ...]:
    """Rank a separator by the names that it finds in one row, then by the columns it makes."""
    keys = {_key(name) for name in names}
    found = max((len(keys & set(map(_key, row))) for row in rows), default=0)
    widths = sorted(len(row) for row in rows if row) or [0]
    return found, separator != " ", widths[len(widths) // 2]


def _header(
    rows: Sequence[Sequence[Any]], names: Collection[str], required: Sequence[str]
) -> Header:
    keys = {_key(name) for name in names}
    filled = [[str(cell).strip() for cell in row] for row in rows]
    if not any(map(any, filled)):
        raise InputError("The file is empty.")
    number = max(
        range(len(rows)),
        key=lambda i: (
            found := len(keys & set(map(_key, filled[i]))),
            0 if found else sum(map(bool, filled[i])),
        ),
    )
    row, places = filled[number], {}
    for name in names:
        matches = [i for i, cell in enumerate(row) if cell == name]
        matches = matches or [i for i, cell in enumerate(row) if _key(cell) == _key(name)]
        if len(matches) > 1:
            raise InputError(
                f"Row {number + 1} names several columns {name!r}: rename all but one."
            )
        if matches:
            places[name] = matches[0]
        elif name in required:
            raise unknown("column", name, filter(None, row))
    return Header(number, places, len(row))


def _gather(rows: Iterable[Sequence[Any]], header: Header) -> dict[str, Cells]:
    numbers: list[int] = []
    columns: list[tuple[int, list[Any]]] = [(place, []) for place in header.places.values()]
    width = header.width
    for number, row in enumerate(islice(rows, header.row + 1, None), header.row + 2):
        if len(row) != width:
            if len(row) == 1 and str(row[0]).startswith("#"):
                continue
            if any(str(cell).strip() for cell in row[width:]):
                raise InputError(
                    f"Row {number} has {len(row)} cells, but the header has {width}. Put quotes "
                    "round any value that holds the separator, such as a decimal comma."
                )
            row = [*row, *[""] * (width - len(row))]
        if not (row[0] and str(row[0]).strip()) and not "".join(map(str, row)).strip():
            continue
        numbers.append(number)
        for place, column in columns:
            column.append(row[place])
    if not numbers:
        raise InputError("The file has a header, but no rows below it.")
    pairs = zip(header.places, columns, strict=True)
    return {name: Cells(name, column, numbers) for name, (_, column) in pairs}
