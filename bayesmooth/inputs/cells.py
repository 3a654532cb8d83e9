"""Read a file's cells as numbers, dates or labels. What is ambiguous is asked, never guessed."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from bayesmooth.inputs import checks
from bayesmooth.inputs.date_cells import LOOKS_LIKE_DATE, UnreadableDate, read_dates
from bayesmooth.inputs.errors import InputError
from bayesmooth.numerics.arrays import Floats

# "axis" is a number or a date; "any" may also be a label.
Role: TypeAlias = Literal["number", "axis", "label", "any"]

ABSENT = {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A"}
NO_NUMBER = {word.casefold() for word in ABSENT} | {"none", "nat", "-", "--", "–", "—", ".", "?"}
MARKS = {"point": ".", "comma": ","}
SPELLINGS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}\s'’]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    )
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True)
class Conventions:
    """Answers to what a file can leave open."""

    decimal: str | None = None  # "point" or "comma"
    dates: str | None = None  # "day-first" or "month-first"
    label_case: str | None = None  # "keep" or "ignore"
    encoding: str = "utf-8-sig"
    sheet: str | None = None

    def __post_init__(self) -> None:
        for name, value, known in (
            ("--decimal", self.decimal, tuple(MARKS)),
            ("--dates", self.dates, ("day-first", "month-first")),
            ("--label-case", self.label_case, ("keep", "ignore")),
        ):
            if value is not None:
                checks.choice(name, value, known)


@dataclass(frozen=True)
class Cells:
    """One column's text, with the row of the file that each cell is in."""

    name: str
    text: Sequence[str]
    rows: Sequence[int]

    @cached_property
    def _factorised(self) -> tuple[Any, list[str]]:
        codes, distinct = pd.factorize(np.array(self.text, dtype=object))
        return codes, [cell.strip() for cell in distinct]

    @cached_property
    def present(self) -> list[str]:
        """The distinct cells that hold something, in the order of the file."""
        return [c for c in dict.fromkeys(self._factorised[1]) if c.casefold() not in NO_NUMBER]

    @cached_property
    def plain(self) -> Floats | None:
        """The column, if every cell is a number as a program would write it."""
        with suppress(ValueError):
            return np.fromiter((float(cell or "nan") for cell in self.text), float, len(self.text))
        return None

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks under which every cell is a number."""
        if self.plain is not None:
            grouped = all(SPELLINGS[","].fullmatch(c.strip()) for c in self.text if "." in c)
            return {".", ","} if grouped else {"."}
        return {mark for mark in ".," if all(_spelt(c, mark) for c in self.present)}

    def spread(self, values: Any, distinct: Sequence[str]) -> Any:
        """Give each row the value of its cell; a cell not among ``distinct`` is missing."""
        codes, cells = self._factorised
        place = {cell: i for i, cell in enumerate(distinct)}
        picks = np.array([place.get(cell, -1) for cell in cells])[codes]
        return pd.Series(values).reindex(picks).array

    def error(self, cell: str, problem: str) -> InputError:
        """Name the column and the first row that holds this cell."""
        row = next(
            row for row, text in zip(self.rows, self.text, strict=True) if text.strip() == cell
        )
        return InputError(f"Column {self.name!r}, row {row}: {cell[:60]!r} {problem}")


def convert(
    columns: Mapping[str, Cells],
    roles: Mapping[str, Role],
    conventions: Conventions,
    separator: str,
) -> dict[str, Any]:
    """Convert each column as its role allows."""
    numeric = [cells for name, cells in columns.items() if roles[name] != "label"]
    evidence = {mark for cells in numeric if len(cells.marks) == 1 for mark in cells.marks}
    converted = {}
    for name, cells in columns.items():
        if roles[name] == "label":
            converted[name] = _labels(cells, conventions)
        elif cells.marks:
            mark = _decimal_mark(cells, MARKS.get(conventions.decimal or ""), evidence, separator)
            converted[name] = _numbers(cells, mark, roles[name])
        else:
            converted[name] = _not_numbers(cells, roles[name], conventions)
    return converted


def _spelt(cell: str, mark: str) -> bool:
    return SPELLINGS[mark].fullmatch(cell.replace("−", "-")) is not None


def _decimal_mark(cells: Cells, given: str | None, evidence: set[str], separator: str) -> str:
    if given is not None and given not in cells.marks:
        cell = next(cell for cell in cells.present if not _spelt(cell, given))
        raise cells.error(cell, f"is not a number with {given!r} as the decimal mark.")
    if given is not None or len(cells.marks) == 1:
        return given or next(iter(cells.marks))
    doubtful = next((cell.strip() for cell in cells.text if "," in cell or "." in cell), None)
    if doubtful is None or doubtful == ".":
        return "."
    if len(evidence) == 1:
        return next(iter(evidence))
    if "," not in doubtful and separator != ";":
        return "."
    raise cells.error(
        doubtful, "could hold a decimal mark or a thousands mark. Give --decimal point or comma."
    )


def _numbers(cells: Cells, mark: str, role: Role) -> Any:
    if mark == "." and cells.plain is not None:
        values = cells.plain
    else:
        digits = (re.sub(rf"[^\d{mark}eE+-]", "", c.replace("−", "-")) for c in cells.present)
        distinct = np.array([float(cell.replace(",", ".")) for cell in digits])
        values = np.asarray(cells.spread(distinct, cells.present))
    if np.isinf(values).any():
        cell = cells.text[int(np.argmax(np.isinf(values)))].strip()
        raise cells.error(cell, "is infinite. Correct it, or empty the cell to leave the row out.")
    known = values[~np.isnan(values)]
    if role == "number" or not len(known) or (known % 1).any():
        return values
    if known.min() > 18000100 and known.max() < 22000000:
        with suppress(ValueError):  # 20240131 is a date, if every value is one
            return pd.to_datetime(
                pd.Series(values).astype("Int64").astype("string"), format="%Y%m%d"
            ).array
    decimals = any(mark in cell for cell in cells.text)
    return values if decimals or np.abs(known).max() > 2**53 else pd.array(values, dtype="Int64")


def _not_numbers(cells: Cells, role: Role, conventions: Conventions) -> Any:
    sample = cells.present[:: len(cells.present) // 500 + 1]
    if role != "number" and 2 * sum(bool(LOOKS_LIKE_DATE.match(c)) for c in sample) > len(sample):
        try:
            return cells.spread(read_dates(cells.present, conventions.dates), cells.present)
        except UnreadableDate as error:
            raise cells.error(*error.args) from None
    counts = {mark: sum(_spelt(cell, mark) for cell in sample) for mark in ".,"}
    mark = max(counts, key=lambda m: counts[m])
    if role == "any" and 2 * counts[mark] <= len(sample):
        return _labels(cells, conventions)
    cell = next(cell for cell in cells.present if not _spelt(cell, mark))
    problem = "is not a number" + ("" if role == "number" or counts[mark] else " or a date")
    if _spelt(cell, ".,".replace(mark, "")):
        problem = "has another decimal mark than the rest of the column"
    raise cells.error(cell, f"{problem}. Correct it, or empty the cell to leave the row out.")


def _labels(cells: Cells, conventions: Conventions) -> Any:
    labels = [cell for cell in dict.fromkeys(cells._factorised[1]) if cell not in ABSENT]
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", label) for label in labels):
        return cells.spread(pd.array([int(label) for label in labels], dtype="Int64"), labels)
    first: dict[str, str] = {}
    for label in labels:
        if first.setdefault(label.casefold(), label) != label and conventions.label_case is None:
            raise cells.error(
                label,
                f"differs from {first[label.casefold()]!r} only in letter case. Give "
                "--label-case ignore if they are one label, or --label-case keep if they are two.",
            )
    merge = conventions.label_case == "ignore"
    return cells.spread([first[label.casefold()] if merge else label for label in labels], labels)
