"""Read dates and times as people spell them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DIGITS = re.compile(r"(\d{1,2})[./-] ?(\d{1,2})[./-] ?(\d{4}|\d{2})(?!\d)(.*)")
CLOCK = re.compile(r"\d{1,2}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?$", re.IGNORECASE)
# Each form names its year, so that nothing is filled in from today's date.
LOOKS_LIKE_DATE = re.compile(
    "|".join(
        [
            DIGITS.pattern,
            CLOCK.pattern,
            r"\d{4}([/-]\d\d?([/-]\d\d?|$)|\.\d\d?\.\d\d?|-?Q[1-4]$|\d{4}T\d)",
            r"\d\d?[/-]\d{4}$",
            rf"(\w+,? )?(\d\d?\w*\.?[ /-])?{MONTH}[ /,-]+(\d\d?\w*[ ,/-]+)?\d{{4}}",
            rf"\d\d?[ /-]?{MONTH}[ /-]?\d\d",
            rf"\d{{4}}[ /-]{MONTH}",
        ]
    ),
    re.IGNORECASE,
)


class UnreadableDate(ValueError):
    """Holds a cell, and what is wrong with it."""


def read_dates(cells: Sequence[str], order: str | None) -> Any:
    """Read distinct cells as dates, or as times of day."""
    with suppress(ValueError):
        return pd.to_datetime(list(cells), format="ISO8601")
    for cell in cells:
        if not LOOKS_LIKE_DATE.match(cell):
            raise UnreadableDate(cell, "is not a date. Correct it, or empty the cell.")
    if all(CLOCK.match(cell) for cell in cells):
        times = _parse([f"2000-01-01 {cell}" for cell in cells], cells)
        return times - times.normalize()
    for cell in filter(CLOCK.match, cells):
        raise UnreadableDate(cell, "is a time with no date, among dates. Add its date.")
    found = [DIGITS.match(cell) for cell in cells]
    order = order or _order([match for match in found if match])
    texts = [
        _iso(match, order) if match else cell for match, cell in zip(found, cells, strict=True)
    ]
    return _parse(texts, cells)


def _order(matches: Sequence[re.Match[str]]) -> str:
    """Tell day-first from month-first by a number above 12."""
    for match in matches:
        if max(int(match[1]), int(match[2])) > 12:
            return "day-first" if int(match[1]) > 12 else "month-first"
    for match in matches:
        if int(match[1]) != int(match[2]):
            raise UnreadableDate(
                match[0],
                "could be day-first or month-first, and no other date settles it. Give "
                "--dates day-first or --dates month-first.",
            )
    return "day-first"


def _iso(match: re.Match[str], order: str) -> str:
    day, month = (match[1], match[2]) if order == "day-first" else (match[2], match[1])
    if int(month) > 12:
        raise UnreadableDate(
            match[0], f"is not {order}, as the column is. Use one order throughout."
        )
    year = int(match[3])
    if len(match[3]) == 2:
        year += 1900 if year >= 69 else 2000  # the POSIX rule
    return f"{year}-{month:0>2}-{day:0>2}{match[4]}"


def _parse(texts: Sequence[str], cells: Sequence[str]) -> Any:
    with suppress(ValueError):
        return pd.to_datetime(list(texts), format="ISO8601")
    stamps = []
    for text, cell in zip(texts, cells, strict=True):
        try:
            stamps.append(pd.Timestamp(text))
        except ValueError:
            raise UnreadableDate(
                cell, "is not a valid date. Correct it, or empty the cell."
            ) from None
        if (stamps[-1].tz is None) != (stamps[0].tz is None):
            raise UnreadableDate(cell, f"and {cells[0]!r} must both have a time zone, or neither.")
    return pd.to_datetime(stamps, utc=stamps[0].tz is not None)
