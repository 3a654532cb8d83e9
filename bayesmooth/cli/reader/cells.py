"""Read a file's cells as numbers, dates or labels. What is ambiguous is asked, never guessed."""

import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesmooth.cli.reader import dates
from bayesmooth.inputs import checks
from bayesmooth.inputs.columns import Column
from bayesmooth.inputs.errors import InputError

# A "response" is a number or one of two labels, and an "axis" is a number or a date. "any" is a
# number, a date or a label.
type Role = Literal["response", "number", "axis", "label", "any"]

NO_LABEL = {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"}
NO_NUMBER = {
    case(word)
    for word in (*NO_LABEL, "none", "NaT", "-", "--", "–", "—", ".", "?")
    for case in (str, str.lower, str.upper, str.title)
}
ERRORS = {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
SENTINEL = re.compile(r"-99+(\.9+|\.0)")
SERIAL = 18_264, 73_051  # the numbers that a spreadsheet gives to the years 1950 and 2100
BLANKS = " \t\n\r\0\xa0\u2009\u200b\u202f\u3000\ufeff"
SIGNS = "%$€£¥₹₩₽"
NUMBER = {
    mark: re.compile(
        rf"([+−-]?([{SIGNS}]\s?)?|[{SIGNS}]\s?[−-])"
        rf"((\d+|[1-9]\d{{0,2}}([{group}\s'’]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
        rf"([eE][+−-]?\d+)?(\s?[{SIGNS}])?"
    )
    for mark, group in (".,", ",.")
}
MEND = "Correct it, empty the cell, or give --missing MARK if it marks a missing value."


@dataclass(frozen=True)
class Conventions:
    """Answers to what a file can leave open."""

    decimal: str | None = None
    dates: str | None = None
    century: int | None = None
    label_case: str | None = None
    missing: Sequence[str] = ()
    encoding: str = "utf-8"
    sheet: str | None = None

    def __post_init__(self) -> None:
        for name, value, known in (
            ("--decimal", self.decimal, ("point", "comma")),
            ("--dates", self.dates, (*dates.ORDERS, "none")),
            ("--century", self.century and str(self.century), ("1800", "1900", "2000")),
            ("--label-case", self.label_case, ("keep", "ignore")),
        ):
            if value is not None:
                checks.choice(name, value, known)

    @property
    def mark(self) -> str | None:
        """The decimal mark, if it was given."""
        return self.decimal and {"point": ".", "comma": ","}[self.decimal]


@dataclass(frozen=True)
class Cells:
    """One column's text, with the row of the file that each cell is in."""

    name: str
    role: Role
    text: Sequence[str]
    rows: Sequence[int]

    @cached_property
    def distinct(self) -> list[str]:
        """The different cells that are not empty, in the order of the file."""
        return list(filter(None, dict.fromkeys(self.text)))

    @cached_property
    def shapes(self) -> set[str]:
        """The cells with each digit above zero as 1. Even a long column has few to examine."""
        return set(self.translated(str.maketrans("23456789", "1" * 8))) - {""}

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks under which every cell is a number."""
        return {mark for mark in ".," if all(map(NUMBER[mark].fullmatch, self.shapes))}

    def translated(self, table: dict[int, Any]) -> list[str]:
        """Replace characters in every cell at once."""
        return "\n".join(self.text).translate(table).split("\n")

    def without(self, marks: set[str]) -> Cells:
        """Empty the cells that hold one of these marks."""
        if marks.isdisjoint(self.text):
            return self
        return replace(self, text=["" if cell in marks else cell for cell in self.text])

    def spread(self, values: Any) -> Any:
        """Give each row the value of its cell, from one value for each distinct cell."""
        text = np.array(self.text, dtype=object)
        return pd.Series(values).reindex(pd.factorize(np.where(text == "", np.nan, text))[0]).array

    def place(self, wrong: Callable[[str], Any]) -> str:
        """Name the column, the row and the text of the first cell that is wrong."""
        row, cell = next(
            (r, c) for r, c in zip(self.rows, self.text, strict=True) if c and wrong(c)
        )
        return f"Column {self.name!r}, row {row}: {cell[:60]!r}"


def folded(text: str) -> str:
    """Reduce text to what stays the same however it is typed."""
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def convert(columns: Sequence[Cells], conventions: Conventions, separator: str) -> dict[str, Any]:
    """Convert each column as its role allows."""
    columns = [_tidied(cells, conventions) for cells in columns]
    values = {c.name: c.without(NO_NUMBER) for c in columns if c.role != "label"}
    evidence = {mark for cells in values.values() if len(cells.marks) == 1 for mark in cells.marks}
    table, labelled = {}, any(cells.role in ("label", "any") for cells in columns)
    for cells in columns:
        own = values.get(cells.name)
        found = own and _values(own, conventions, evidence, separator, labelled=labelled)
        table[cells.name] = _labels(cells, conventions) if found is None else found
    return table


def without_marks(column: Column, conventions: Conventions) -> Column:
    """Leave out the values that ``--missing`` names; -999 also stands for -999.0."""
    marks = [
        float(m.replace(",", "."))
        for m in conventions.missing
        if re.fullmatch(r"-?\d+([.,]\d+)?", m)
    ]
    if column.dtype.kind == "f":
        marks += [
            float(np.float32(mark)) for mark in marks
        ]  # a file may hold them in single precision
    gone = column.isin([*marks, *conventions.missing]) & (column.dtype.kind in "fiuO")
    return column.where(~gone) if gone.any() else column


def _tidied(cells: Cells, conventions: Conventions) -> Cells:
    if any(map("".join(cells.text).__contains__, BLANKS)):
        cells = replace(cells, text=[cell.strip(BLANKS).replace("\n", " ") for cell in cells.text])
    if errors := ERRORS.intersection(cells.text).difference(conventions.missing):
        warnings.warn(
            f"{cells.place(errors.__contains__)} is a spreadsheet error. The column has "
            f"{sum(map(errors.__contains__, cells.text)):,}, which count as missing.",
            stacklevel=1,
        )
    return cells.without(ERRORS.union(conventions.missing))


def _values(
    cells: Cells, conventions: Conventions, evidence: set[str], separator: str, *, labelled: bool
) -> Any:
    """Read numbers or dates, according to what most cells are. None means labels."""
    if all(re.fullmatch(r"\d{6,}\.0", shape) for shape in cells.shapes):  # whole numbers, as floats
        cells = replace(cells, text=[cell.removesuffix(".0") for cell in cells.text])
    sample = list(dict.fromkeys(filter(None, cells.text[:: len(cells.text) // 2000 + 1])))
    if cells.role in ("axis", "any") and dates.are_dates(sample, conventions.dates):
        return _dates(cells, conventions, labelled=labelled)
    counts = {mark: sum(bool(NUMBER[mark].fullmatch(c)) for c in sample) for mark in ".,"}
    if cells.marks and conventions.mark in (None, *cells.marks):
        mark = conventions.mark or _decimal_mark(cells, evidence, separator)
        return _numbers(cells, mark, conventions)
    if cells.role == "any" and 2 * max(counts.values()) <= len(sample):
        return None
    if (
        cells.role == "response"
        and not any(counts.values())
        and len({*map(folded, cells.distinct)}) == 2
    ):
        return None  # such as yes and no
    mark = conventions.mark or max(counts, key=counts.__getitem__)
    wrong = next(cell for cell in cells.distinct if not NUMBER[mark].fullmatch(cell))
    problem = "is not a number" + " or a date" * (cells.role == "axis" and not counts[mark])
    if any(spelling.fullmatch(wrong) for spelling in NUMBER.values()):
        problem = f"is not a number with {mark!r} as the decimal mark"
    raise InputError(f"{cells.place(wrong.__eq__)} {problem}. {MEND}")


def _dates(cells: Cells, conventions: Conventions, *, labelled: bool) -> Any:
    try:
        found = dates.read(cells.distinct, conventions.dates, conventions.century)
        spread = cells.spread(found)
        if found.dtype.kind == "m" and conventions.dates != "none":
            # Where labels tell series apart, the clock may go back as each one starts.
            text, times = (
                (cells.distinct, found)
                if labelled
                else (list(filter(None, cells.text)), spread.dropna())
            )
            dates.refuse_midnight(text, times)
    except dates.Unreadable as error:
        cell, problem = error.args
        other = " If the column holds numbers, give --dates none." * cell.isdigit()
        problem = problem or f"is not a date. {MEND}{other}"
        raise InputError(f"{cells.place(cell.__eq__)} {problem}") from None
    return spread


def _decimal_mark(cells: Cells, evidence: set[str], separator: str) -> str:
    """Where 1.500 could be either, go by the other columns, or by commas between the cells."""
    used = [mark for mark in ".," if any(mark in shape for shape in cells.shapes)]
    if len(cells.marks) == 1 or not used:
        return max(cells.marks)
    (own,) = used
    likely = evidence or ({"."} if separator == "," and own == "." else set())
    # Whoever writes 500 with no decimals would write 1.5 and not 1.500, nor put 1.125 beside it.
    bare = [shape for shape in cells.shapes - {"0"} if own not in shape]
    marked = [shape for shape in cells.shapes if own in shape]
    small = all(len(shape) > 2 for shape in bare) and all(shape[1] == own for shape in marked)
    odd = bare and (small or any(re.search(r"[.,]\d\d0", shape) for shape in marked))
    if len(likely) == 1 and not (odd and own in likely):
        return max(likely)
    raise InputError(
        f"{cells.place(lambda cell: own in cell)} could hold a decimal mark or a thousands mark. "
        "Give --decimal point or --decimal comma."
    )


def _numbers(cells: Cells, mark: str, conventions: Conventions) -> Any:
    def sign(cell: str) -> set[str]:
        return set(cell).intersection(SIGNS)

    if len({frozenset(sign(shape)) for shape in cells.shapes - {"0"}}) > 1:
        first = next(cell for cell in cells.text if cell not in ("", "0"))
        wrong = cells.place(lambda cell: cell != "0" and sign(cell) != sign(first))
        raise InputError(f"{wrong} is not in the same unit as {first!r}. Use one throughout.")
    spare = {c for c in set("".join(cells.shapes)) if not (c.isdigit() or c in "eE+-")}
    text = cells.translated(str.maketrans(dict.fromkeys(spare) | {mark: ".", "−": "-"}))
    values = np.array([float(cell or "nan") for cell in text])
    values = without_marks(pd.Index(values), conventions).to_numpy()
    known = values[~np.isnan(values)]
    low, rest = known.min(initial=0), known[known > known.min(initial=0)]
    apart = len(rest) and (rest.min() >= 0 or rest.min() - low > np.ptp(rest))
    if apart and SENTINEL.fullmatch(str(low)) and "" not in conventions.missing:
        lowest = cells.text[int(np.nanargmin(values))]
        raise InputError(
            f"{cells.place(lowest.__eq__)} lies far from the rest. Give "
            f"--missing {low:g} if it marks a missing value, or --missing '' if it is a reading."
        )
    serial = len(known) and SERIAL[0] < known.min() and known.max() < SERIAL[1]
    if serial and cells.role == "axis" and re.search("dat[eu]|day", folded(cells.name)):
        warnings.warn(
            f"{cells.place(bool)} looks like a spreadsheet's serial number for a date. It is read "
            "as a number of days: format the column as dates to see dates in the results.",
            stacklevel=1,
        )
    whole = not (known % 1).any() and not any(mark in shape for shape in cells.shapes)
    exact = whole and cells.role in ("axis", "any") and np.abs(known).max(initial=0) <= 2**53
    return pd.array(values, dtype="Int64") if exact else values


def _labels(cells: Cells, conventions: Conventions) -> Any:
    # NA is also North America and Namibia, and null is a genotype.
    others = [cell for cell in cells.distinct if cell not in NO_LABEL]
    styles = {"NA": "[A-Z]{2,5}", "null": "[a-z-]+"}
    real = {w for w in styles if any(re.fullmatch(styles[w], label) for label in others)}
    asking = "" not in conventions.missing
    if asking and (word := next((cell for cell in cells.distinct if cell in real), None)):
        raise InputError(
            f"{cells.place(word.__eq__)} could be a label or a missing value. Give --missing "
            f"{word} if it is missing, or --missing '' if it is a label."
        )
    if (
        asking
        and cells.text[0]
        and 1 < len(others) == sum(map(bool, cells.text)) <= len(cells.text) / 2
    ):
        raise InputError(
            f"{cells.place(bool)} may be meant for the empty cells below it too, since each label "
            "stands once. Fill the labels down, or give --missing '' to leave those rows out."
        )
    cells = cells.without(NO_LABEL - real)
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", label) for label in cells.distinct):
        return cells.spread(pd.array([int(label) for label in cells.distinct], dtype="Int64"))
    first, labels = dict[str, str](), []
    for cell in cells.distinct:
        label = unicodedata.normalize("NFC", cell)
        twin = first.setdefault(re.sub(r"^0+(?=\d)|\.0*$", "", folded(label)), label)
        if twin != label and conventions.label_case is None:
            raise InputError(
                f"{cells.place(cell.__eq__)} differs from {twin!r} only in letter case or in how "
                "it is typed. Give --label-case ignore if they are one, or keep if they are two."
            )
        labels.append(twin if conventions.label_case == "ignore" else label)
    return cells.spread(labels)
