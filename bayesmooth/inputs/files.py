"""Find the wanted columns in a file, as people really save one."""

from __future__ import annotations

import csv
import io
import sys
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from bayesmooth.inputs.cells import Cells, Conventions, Role, convert
from bayesmooth.inputs.columns import read_column
from bayesmooth.inputs.errors import InputError, unknown

SEPARATORS = ",;\t| "
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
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
    suffix = Path(source).suffix.lower()
    if suffix in WORKBOOKS:
        return _workbook(source, roles, conventions, required)
    if conventions.sheet is not None:
        raise InputError(f"--sheet is for a workbook, and {source} is none.")
    if suffix in (".parquet", ".pq"):
        return _parquet(source, roles, conventions, required)
    content = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    split = partial(_split, content, conventions.encoding)
    try:
        tops = {s: list(islice(split(s), HEADER_WITHIN)) for s in SEPARATORS}
        separator = max(tops, key=lambda s: _likeness(tops[s], roles, s))
        cells = _gather(split(separator), _header(tops[separator], roles, required))
    except UnicodeError:
        raise InputError(
            f"{source} is not text in the encoding {conventions.encoding.removesuffix('-sig')}. "
            "Save it as UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except csv.Error as error:
        raise InputError(f"{source} cannot be read as a table: {error}.") from None
    return convert(cells, roles, conventions, separator)


def _workbook(
    source: str, roles: Mapping[str, Role], conventions: Conventions, required: Sequence[str]
) -> dict[str, Any]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with open(source, "rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        names = book.sheet_names
        if conventions.sheet is not None:
            names = [name for name in names if _key(name) == _key(conventions.sheet)]
            if not names:
                raise unknown("sheet", conventions.sheet, book.sheet_names)
        sheets = {n: book.get_sheet_by_name(n).to_python(skip_empty_area=False) for n in names}
    except CalamineError as error:
        raise InputError(f"{source} cannot be read as a workbook: {error}.") from None
    found = {name: _likeness(rows[:HEADER_WITHIN], roles, ",")[0] for name, rows in sheets.items()}
    best = [name for name in found if found[name] == max(found.values())]
    if len(best) > 1 and found[best[0]] >= len(required):
        raise InputError(
            f"The sheets {', '.join(map(repr, best))} all have these columns: give --sheet."
        )
    rows = [[_cell_text(cell) for cell in row] for row in sheets[best[0]]]
    return convert(
        _gather(rows, _header(rows[:HEADER_WITHIN], roles, required)), roles, conventions, ","
    )


def _cell_text(cell: Any) -> str:
    """Spell a typed cell so that it can be read in only one way."""
    if isinstance(cell, float):
        text = str(int(cell)) if cell.is_integer() else repr(cell)
        return text + "0" * (len(text.partition(".")[2]) == 3)
    return str(cell)


def _parquet(
    source: str, roles: Mapping[str, Role], conventions: Conventions, required: Sequence[str]
) -> dict[str, Any]:
    try:
        from pyarrow import ArrowException, parquet, types
    except ImportError:
        raise InputError(
            "Reading Parquet needs pyarrow: install it, or the parquet extra."
        ) from None
    try:
        with open(source, "rb") as file:
            names = parquet.read_schema(file).names
            places = _header([names], roles, required).places
            table = parquet.read_table(file, columns=[names[i] for i in places.values()])
    except ArrowException as error:
        raise InputError(f"{source} cannot be read as Parquet: {error}") from None
    typed = {name: table[names[i]] for name, i in places.items()}
    texts = {
        name: Cells(name, column.fill_null("").to_pylist(), range(1, len(column) + 1))
        for name, column in typed.items()
        if types.is_string(column.type) or types.is_large_string(column.type)
    }
    return {name: read_column(name, c).array for name, c in typed.items()} | convert(
        texts, roles, conventions, ","
    )


def _split(content: bytes, encoding: str, separator: str) -> Iterator[list[str]]:
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding)
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}: try utf-8, cp1252 or utf-16.") from None
    return csv.reader(text, delimiter=separator, skipinitialspace=True)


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
