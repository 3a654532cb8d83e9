"""Tell a table's readings from what stands round them: titles, the header, units and totals."""

from __future__ import annotations

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from bayesmooth.inputs.cells import ERRORS, NO_NUMBER, Cells, Conventions, Role, convert, folded
from bayesmooth.inputs.dates import could_be_date
from bayesmooth.inputs.errors import InputError, unknown

Row: TypeAlias = tuple[int, list[str]]  # its number in the file, and its cells

HEADER_WITHIN = 200  # rows from the top
NUMBER_START = re.compile(r"\W*\d(?!/\D|0\^)")  # 1/min and 10^9/L are units
BLOCK = 200  # rows whose columns are examined together
WORDS = "totals?|sum|mean|average|avg|median|overall|summe|gesamt|moyenne|合計|合计"
ANY_SUMMARY = re.compile(rf"(?<![a-z])(sub)?({WORDS})(?![a-z])")
NO_DIGITS = str.maketrans("", "", "0123456789.,-:")
SUMMARY = re.compile(rf"(grand |sub-? ?)?({WORDS}):?", re.IGNORECASE)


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

    def checked(self, separator: str, lines: Sequence[str]) -> Header:
        """Line the names of a text file up with its values."""
        cells, (number, below) = list(self.cells), self.below
        if len(cells) == len(below) + 1 and cells[0].strip() in ("#", "##", "%", "//"):
            del cells[0]  # the header is a comment, as numpy.savetxt writes it
        elif len(cells) == len(below) - 1 and separator != "," and lines[number - 1][0] == '"':
            cells.insert(0, "")  # R's write.table gives the row names no header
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
    numeric = [p for n, p in header.places.items() if header.roles[n] not in ("label", "any")]
    probe, marked = (numeric or [0])[-1], defaultdict[int, dict[int, str]](dict)
    for block in iter(lambda: list(islice(rows, BLOCK)), []):
        kept = []
        for number, cells in block:
            if len(cells) == width and NUMBER_START.match(cells[probe]):
                kept.append(cells)
            elif not "".join(cells).strip():
                continue
            elif _is_aside(cells, header, numeric, conventions, top=not numbers):
                asides.append(number)
                continue
            else:
                kept.append(_fitted(number, cells, header))
            numbers.append(number)
        across = list(zip(*kept, strict=False)) or [()] * width
        for place, column in columns:
            column += across[place]
        for place, own in enumerate(across):
            letters = "\n".join(own).translate(NO_DIGITS).lower()  # the search is slow over numbers
            if ANY_SUMMARY.search(letters):
                pairs = zip(numbers[-len(own) :], own, strict=True)
                marked[place] |= {n: c.strip() for n, c in pairs if ANY_SUMMARY.search(c.lower())}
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
    _refuse_totals(pd.DataFrame(table, numbers).dropna(), marked, header)
    return table


def _key(name: str) -> str:
    return folded(name.strip().lstrip("#")) or name.strip()


def _is_aside(
    cells: list[str], header: Header, numeric: list[int], conventions: Conventions, *, top: bool
) -> bool:
    """Whether a row is a comment, the header again or, at the top, the columns' units."""
    own = [cells[place].strip() for place in numeric if place < len(cells)]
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
    aligned = header.separator == " " or (header.separator == "\t" and "" in header.cells[1:-1])
    if aligned and len(cells) < width:
        raise InputError(f"{counts} Write NA in each blank, or separate the columns by commas.")
    return cells + [""] * (width - len(cells))


def _refuse_totals(table: pd.DataFrame, marked: dict[int, dict[int, str]], header: Header) -> None:
    """Refuse a complete row that sums up others.

    ``marked`` holds the cells like "Total", by column and row. Such a word may also be a real
    label, so it must stand only once, or beside the sum of the readings above it.
    """
    y = table[[name for name in table if header.roles[name] == "response"]]

    def adds_up(number: int) -> bool:
        above = y[y.index < number]
        return len(above) > 1 and np.isclose(y.loc[number], above.sum(), 1e-3, 0).any()

    for place, words in marked.items():
        counts, first = Counter(words.values()), next((n for n in words if n in y.index), None)
        for number, word in words.items():
            once = counts[word] == 1 and number in y.index
            outer = once and ("total" in word.lower() or number in y.index[:1].append(y.index[-5:]))
            unused = place not in header.places.values()
            if (outer and SUMMARY.fullmatch(word)) or (
                number == first and (once or unused) and adds_up(number)
            ):
                raise InputError(
                    f"Row {number} holds {word[:60]!r}, and seems to sum up other rows. Delete it "
                    "if it is no reading, or else change that word."
                )
    # With no word, only a sum of positive readings stands so far above them that it is no chance.
    towers = (y[:-1] >= 0).all(axis=None) and (y[-1:] > 2.5 * y[:-1].max()).any(axis=None)
    if towers and adds_up(y.index[-1]):
        raise InputError(f"Row {y.index[-1]} is the total of the rows above it: delete it.")
