"""Open a text file, a workbook or a Parquet file, and read the wanted columns."""

import bz2
import csv
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

lazy from python_calamine import CalamineError, CalamineWorkbook

from bayesmooth.cli.reader.cells import Cells, Conventions, Role, convert, folded, without_marks
from bayesmooth.cli.reader.rows import Header, Row, read_rows
from bayesmooth.inputs.columns import read_column
from bayesmooth.inputs.errors import InputError, unknown

COMPRESSED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


@dataclass(frozen=True)
class File:
    """A table on disk, or on standard input if the name is ``-``."""

    name: str
    conventions: Conventions

    def read(self, roles: Mapping[str, Role], optional: Collection[str] = ()) -> dict[str, Any]:
        """Read the columns named in ``roles``."""
        suffix = Path(self.name).suffix.lower()
        if suffix in WORKBOOKS:
            return self._workbook(roles, optional, merges=suffix != ".ods")
        if self.conventions.sheet is not None:
            raise InputError(f"--sheet is for a workbook, and {self.name} is none.")
        if suffix in (".parquet", ".pq"):
            return self._parquet(roles, optional)
        # The separator is whichever splits a row into the names; a space is the last resort.
        found = {s: Header.find(self._records(s), roles, optional) for s in ",;\t| "}
        if "\t" in self._lines[found[" "].end - 1]:
            del found[" "]
        separator = max(found, key=lambda s: found[s].rank(spaced=s == " "))
        header = found[separator].checked(separator, self._lines)
        return read_rows(self._records(separator, header), header, self.conventions)

    @cached_property
    def _lines(self) -> list[str]:
        opened, encoding = COMPRESSED.get(Path(self.name).suffix.lower()), self.conventions.encoding
        try:
            with sys.stdin.buffer if self.name == "-" else (opened or open)(self.name, "rb") as raw:
                first, *rest = io.TextIOWrapper(raw, encoding).readlines() or [""]
        except LookupError:
            raise InputError(f"Unknown encoding {encoding!r}: try cp1252 or utf-16.") from None
        except UnicodeError:
            raise InputError(
                f"{self.name} is not text in the encoding {encoding}. Save it as UTF-8, or name "
                "its encoding, as in --encoding cp1252 or --encoding utf-16."
            ) from None
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            raise InputError(f"{self.name} cannot be unpacked: {error}.") from None
        return [first.removeprefix("\ufeff"), *rest]

    def _records(self, separator: str, header: Header | None = None) -> Iterator[Row]:
        """Split the lines: strictly below a header, and leniently while one is being sought."""
        start = number = header.end if header else 0
        lines: Any = islice(self._lines, start, None)
        if separator == " ":
            lines = (line.replace("\t", " ").strip() for line in lines)
        lines = list(lines) if header else lines  # a search for the header reads only the top
        split = partial(csv.reader, delimiter=separator, skipinitialspace=True)
        reader = split(lines, strict=bool(header))
        while number < len(self._lines):
            first = number
            try:
                cells, problem = next(reader), ""
            except csv.Error as error:
                cells, problem = [], str(error)
            number = start + reader.line_num
            if header and (problem or number > first + 1):
                own = lines[first - start : number - start]
                if problem and len(own) == 1 and own[0].count('"') % 2 == 0:  # as in "Big" tree
                    cells = next(split(own))
                    problem *= len(cells) != len(header.cells)
                opening, *later = (line.split(separator) for line in own)
                whole = len(opening) >= min(len(cells), len(header.cells))
                if problem or (whole and any(map(header.is_row, later))):
                    raise InputError(
                        f'Row {first + 1} has a quotation mark (") that does not enclose one cell: '
                        f"{problem or 'it runs on through the rows below'}. Remove it, or double "
                        "it and put the whole cell in quotes."
                    )
            yield number, cells

    def _workbook(
        self, roles: Mapping[str, Role], optional: Collection[str], *, merges: bool
    ) -> dict[str, Any]:
        found, wanted = {}, self.conventions.sheet
        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(Path(self.name).read_bytes()))
            for name in book.sheet_names:
                if wanted is None or folded(name) == folded(wanted):
                    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
                    typed = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                    rows = [list(map(self._spelt, row)) for row in typed]
                    below = [
                        (row, column, rows[top][left])
                        for (top, left), (bottom, right) in (
                            sheet.merged_cell_ranges if merges else ()
                        )
                        for row in range(top, min(bottom + 1, len(rows)) * (bottom > top))
                        for column in range(left, min(right + 1, len(rows[row])))
                        if (row, column) != (top, left)
                    ]
                    for row, column, cell in below:  # it holds for every row that it covers
                        rows[row][column] = cell
                    found[name] = Header.find(enumerate(rows, 1), roles, optional), rows, below
        except CalamineError as error:
            raise InputError(f"{self.name} cannot be read as a workbook: {error}.") from None
        if not found:
            raise unknown("sheet", wanted, book.sheet_names)
        if len(names := [repr(name) for name in found if found[name][0].suffices]) > 1:
            raise InputError(f"The sheets {', '.join(names)} all have these columns: give --sheet.")
        header, rows, below = max(found.values(), key=lambda each: each[0].rank())
        measured = [header.places[n] for n in header.places if roles[n] == "response"]
        for row, column, _ in below:  # but one merged reading must not count as several
            if column in measured:
                rows[row][column] = ""
        return read_rows(enumerate(rows[header.end :], header.end + 1), header, self.conventions)

    def _spelt(self, cell: Any) -> str:
        """Spell a typed cell so that it can be read in only one way."""
        if not isinstance(cell, float):
            return str(getattr(cell, "value", cell))  # an error has a value, such as #DIV/0!
        text = str(int(cell)) if cell.is_integer() else repr(cell)
        text += "0" * (len(text.partition(".")[2]) == 3)
        return text.replace(".", self.conventions.mark or ".")

    def _parquet(self, roles: Mapping[str, Role], optional: Collection[str]) -> dict[str, Any]:
        try:
            from pyarrow import ArrowException, parquet
        except ImportError:
            raise InputError("Parquet needs pyarrow: install it, or the parquet extra.") from None
        try:
            with open(self.name, "rb") as file:
                names = parquet.read_schema(file).names
                places = Header.find([(1, names)], roles, optional).places
                table = parquet.read_table(file, columns=[names[i] for i in places.values()])
        except ArrowException as error:
            raise InputError(f"{self.name} cannot be read as Parquet: {error}") from None
        typed, texts, rows = {}, [], range(1, len(table) + 1)
        for name, place in places.items():
            column = table[names[place]]
            if str(column.type).endswith("string"):
                texts.append(Cells(name, roles[name], column.fill_null("").to_pylist(), rows))
            else:
                typed[name] = without_marks(read_column(name, column), self.conventions).array
        return typed | convert(texts, self.conventions, "")
