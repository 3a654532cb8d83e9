"""Tell a table's readings from what stands round them: titles, the header, units and comments."""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import pandas as pd

from bayesmooth.cli.reader.cells import ERRORS, NO_NUMBER, Cells, Conventions, Role, convert, folded
from bayesmooth.cli.reader.dates import could_be_date
from bayesmooth.cli.reader.totals import refuse_totals, summary_words
from bayesmooth.inputs.errors import InputError, unknown

type Row = tuple[int, list[str]]  # its number in the file, and its cells

HEADER_WITHIN = 200  # rows from the top
NUMBER_START = re.compile(r"\W*\d(?!/\D|0\^)")  # 1/min and 10^9/L are units
COMMENTS = ("#", "##", "%", "//")
BLOCK = 200  # rows whose columns are examined together


class MissingColumn(InputError):
    """The file has no column of a name that was asked for."""


def holds_value(cell: str) -> bool:
    """Whether a cell could be a number or a date, as opposed to a word."""
    return bool(NUMBER_START.match(cell)) or could_be_date(cell.strip())


@dataclass(frozen=True)
class Header:
    """The row that names the columns."""

    roles: Mapping[str, Role]
    optional: Collection[str]
    end: int = 0  # its number in the file
    cells: Sequence[str] = ()
    below: Row = (0, [])  # the first row of values
    separator: str = ""  # none, in a workbook

    @classmethod
    def find(
        cls, rows: Iterable[Row], roles: Mapping[str, Role], optional: Collection[str]
    ) -> Header:
        """Find the last row that holds the names before the values begin; a title may, too."""
        best = cls(roles, optional)
        for number, cells in islice(rows, HEADER_WITHIN):
            if best.suffices and "#" not in "".join(cells)[:1] and any(map(holds_value, cells)):
                return replace(best, below=(number, cells))
            this = cls(roles, optional, number, cells)
            if this.rank() > best.rank() or (this.suffices and this.named >= best.named):
                best = this
        return best

    @cached_property
    def named(self) -> set[str]:
        """The wanted names that the row holds."""
        keys = set(map(_key, self.cells))
        return {name for name in self.roles if _key(name) in keys}

    @property
    def suffices(self) -> bool:
        """Whether it holds every name that is required."""
        return bool(self.named) and all(n in self.named or n in self.optional for n in self.roles)

    def rank(self, *, spaced: bool = False) -> tuple[int, ...]:
        """Say how like the header it is. If none suffices, the best is quoted in the error."""
        filled = sum(map(bool, self.cells))
        return self.suffices, filled > 1 and not spaced, len(self.named), filled

    @cached_property
    def numeric(self) -> list[int]:
        """The places of the wanted columns that must hold numbers or dates."""
        return [p for name, p in self.places.items() if self.roles[name] not in ("label", "any")]

    def is_row(self, cells: Sequence[str]) -> bool:
        """Whether a line inside a quoted cell is itself a row of data, and no part of a note."""
        values = [place for place, cell in enumerate(cells) if holds_value(cell)]
        return len(values) > 1 or (len(cells) > 1 and not set(self.numeric).isdisjoint(values))

    def checked(self, separator: str, lines: Sequence[str]) -> Header:
        """Line the names of a text file up with its values."""
        cells, (number, below) = list(self.cells), self.below
        # A mark starts a comment, as numpy.savetxt writes one, unless it heads row numbers.
        marked = separator in " \t" and below and cells[0] in COMMENTS
        if marked and (not below[0].isdigit() or (separator == " " and len(cells) > len(below))):
            del cells[0]
        # R's write.table gives its row names quotes and no header, and its numbers no quotes.
        line = lines[number - 1]
        named = line.startswith('"') and line.count('"') < 2 * len(below)
        if named and separator != "," and len(below) == len(self.cells) + 1 and below[-1]:
            cells.insert(0, "")
        return replace(self, cells=cells, separator=separator)

    @cached_property
    def places(self) -> dict[str, int]:
        """Where each wanted column is. An exact name wins over one in another letter case."""
        cells, places = [cell.strip() for cell in self.cells], {}
        if not any(cells):
            raise InputError("The file is empty.")
        for name in self.roles:
            found = [i for i, cell in enumerate(cells) if cell == name]
            found = found or [i for i, cell in enumerate(cells) if _key(cell) == _key(name)]
            if len(found) > 1:
                raise InputError(f"Row {self.end} names several columns {name!r}: keep only one.")
            if found:
                places[name] = found[0]
            elif name not in self.optional:
                raise MissingColumn(str(unknown("column", name, filter(None, cells))))
        return places


def read_rows(rows: Iterator[Row], header: Header, conventions: Conventions) -> dict[str, Any]:
    """Gather the wanted columns from the rows below the header, and convert them."""
    width, numbers, asides = len(header.cells), list[int](), list[int]()
    columns = [(place, list[str]()) for place in header.places.values()]
    probe, marked = (header.numeric or [0])[-1], defaultdict[int, dict[int, str]](dict)
    for block in iter(lambda: list(islice(rows, BLOCK)), []):
        kept = []
        for number, cells in block:
            if len(cells) == width and NUMBER_START.match(cells[probe]):
                kept.append(cells)
            elif not "".join(cells).strip():
                continue
            elif _is_aside(cells, header, conventions, top=not numbers):
                asides.append(number)
                continue
            else:
                kept.append(_fitted(number, cells, header))
            numbers.append(number)
        across = list(zip(*kept, strict=False)) or [()] * width
        for place, column in columns:
            column += across[place]
        for place, own in enumerate(across):
            marked[place] |= summary_words(own, numbers[len(numbers) - len(own) :])
    if not numbers:
        raise InputError("The file has a header, but no rows below it.")
    if asides:
        warnings.warn(
            f"Left out {len(asides):,} row(s) of units, comments or column names, from row "
            f"{asides[0]}.",
            stacklevel=1,
        )
    named = zip(header.places, columns, strict=True)
    texts = [Cells(name, header.roles[name], column, numbers) for name, (_, column) in named]
    table = convert(texts, conventions, header.separator)
    for y in (name for name in table if header.roles[name] == "response"):
        if (rows := pd.DataFrame(table, numbers).dropna())[y].dtype.kind != "O":
            refuse_totals(rows, y, marked, header.places.values())
    return table


def _key(name: str) -> str:
    return folded(name.strip().lstrip("#")) or name.strip()


def _is_aside(cells: list[str], header: Header, conventions: Conventions, *, top: bool) -> bool:
    """Whether a row is a comment, the header again or, at the top, the columns' units."""
    own = [cells[place].strip() for place in header.numeric if place < len(cells)]
    wordy = not any(map(holds_value, own))
    if cells[0].startswith("#") and cells[0] not in ERRORS | NO_NUMBER:
        return wordy or (len(cells) != len(header.cells) and not cells[0][1:2].strip())
    if Header(header.roles, header.optional, 0, cells).suffices:
        return cells == list(header.cells)
    return top and wordy and bool(set(own) - NO_NUMBER - ERRORS - set(conventions.missing))


def _fitted(number: int, cells: list[str], header: Header) -> list[str]:
    """Fill up a short row, unless the columns are aligned, so that any cell could be the blank."""
    width = len(header.cells)
    counts = f"Row {number} has {len(cells)} cells, but the header has {width}."
    if "".join(cells[width:]).strip():
        raise InputError(
            f"{counts} Put quotes round any value that holds the separator, such as 1,5."
        )
    padded = "" in header.cells[1:-1] or header.cells[0] in COMMENTS
    aligned = header.separator == " " or (header.separator == "\t" and padded)
    if aligned and len(cells) < width:
        raise InputError(f"{counts} Write NA in each blank, or separate the columns by commas.")
    return cells + [""] * (width - len(cells))
