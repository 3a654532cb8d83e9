"""Read dates and times by explicit formats. Where two formats give different dates, ask."""

import datetime as dt
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

# A date's shape has Y for four digits, n for one or two, and b for the name of a month.
PLAIN = {"Ynn": "%Y %m %d", "Ybn": "%Y %b %d", "nbY": "%d %b %Y", "bnY": "%b %d %Y"}
PLAIN |= {"bnn": "%b %d %y", "Yn": "%Y %m", "Yb": "%Y %b", "nY": "%m %Y", "bY": "%b %Y"}
YEAR_LAST = PLAIN | {"nbn": "%d %b %y", "bn": "%b %y"}
ORDERS = {
    "day-first": YEAR_LAST | {"nnY": "%d %m %Y", "nnn": "%d %m %y"},
    "month-first": YEAR_LAST | {"nnY": "%m %d %Y", "nnn": "%m %d %y"},
    "year-first": PLAIN | {"nnn": "%y %m %d", "nbn": "%y %b %d", "nb": "%y %b", "nn": "%y %m"},
}
NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:n]: name[:3] for name in NAMES.split() for n in (3, 4, 9)}
MONTHS |= {"q1": "jan", "q2": "apr", "q3": "jul", "q4": "oct"}
FILLER = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\bat$|(?<=\d)(st|nd|rd|th)\b|[\s,./-]")
YEAR, MONTH, DATE = r"((?:1[89]|2[01])\d\d)", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
# 20240131, perhaps with a time, is read unasked. Seconds since 1970 now begin with 18, though.
WHOLE_DATE = re.compile(rf"(?!18\d{{8}}$){YEAR}{MONTH}([0-3]\d)(?:\d\d){{0,3}}")
# Other runs of digits may be dates or numbers. The last are weeks and days of the year.
PACKED_MONTHS = rf"{YEAR}\.?{MONTH}", rf"{MONTH}\.{YEAR}"
PACKED = [*PACKED_MONTHS, rf"(\d\d){MONTH}{DATE}"]
PACKED += [rf"(0?[1-9]|[12]\d|3[01]){DATE}{YEAR}", rf"{YEAR}(?!0+$)([0-4]\d|5[0-3]|[0-3]\d\d)"]
PART_DATE = re.compile("|".join(PACKED))
BEFORE_CLOCK = re.compile(
    r"(?:(?<=\d)[T_]|[\s,]+|^|(?<=-\d\d)-)(?=\d+:\d|\d\d?\s*[ap]m|(?<=T)\d)"
    r"|(?<=^\d{8})(?=(\d\d){1,3}$)|(?<=^\d{4}-\d\d-\d\d) (?=\d\d$)|$",
    re.IGNORECASE,
)
CLOCK = re.compile(
    r"(\d+(?=:)|\d\d?)(?::?([0-5]\d|(?<=:)\d)(?::?((?:[0-5]\d|(?<=:)\d)(?:[.,]\d+)?))?)?"
    r"\s*(?:([ap])\.?m\.?)?\s*(Z|UTC|GMT)?\s*(?:([+-])(1[0-4]|0?\d):?([0-5]\d)?)?",
    re.IGNORECASE,
)
# Whole days before a clock time. A spreadsheet counts those of a duration from the start of 1900.
DAYS = re.compile(r"|(-?\d{1,5}) days?|1900-01-(\d\d)")
DAY = 86_400  # seconds
DATE_OR_NUMBER = (
    "could be a date or a number. For months like 202401 or days like 240131, give --dates "
    "year-first, day-first or month-first. For numbers, give --dates none. Write weeks, and days "
    "of the year, as dates."
)


class Unreadable(ValueError):
    """Holds a cell, and what is wrong with it, if there is more to say than that it is no date."""


def could_be_date(cell: str) -> bool:
    """Whether a cell is a clock time, or a date with its year in some order."""
    (day,), (clock,) = _split([" ".join(cell.split())])
    if clock and DAYS.fullmatch(day):
        return bool(CLOCK.fullmatch(clock))
    return len(_words(day)[1]) > 1 and any(
        _date(day, ORDERS[o] | {"nb": "", "nn": ""}) for o in ORDERS
    )


def are_dates(cells: Sequence[str], order: str | None) -> bool:
    """Whether most of these cells are dates. Digits alone could be so by chance, so need more."""
    digits = [cell for cell in cells if re.fullmatch(r"\d+([.,]\d+)?", cell)]
    if 2 * len(digits) > len(cells):
        dated = sum(bool(WHOLE_DATE.fullmatch(c) or PART_DATE.fullmatch(c)) for c in digits)
        if order in ORDERS:
            dated = max(dated, sum(bool(_date(c, ORDERS[order])) for c in _spaced(digits, order)))
        return order != "none" and dated >= 0.75 * len(cells)
    seasons = (re.fullmatch(r"\d\d(\d\d)[/-](\d\d)", cell) for cell in cells)
    if len(cells) > 1 and all(m and (int(m[2]) - int(m[1])) % 100 == 1 for m in seasons):
        return False  # 2001/02 and 2002/03 are seasons
    stated = ORDERS.get(order or "", {})
    return 2 * sum(could_be_date(c) or bool(_date(c, stated)) for c in cells) > len(cells)


def read(cells: Sequence[str], order: str | None, century: int | None) -> Any:
    """Read distinct cells, in the order of the file, as dates or as lengths of time."""
    if order in ORDERS:
        spaced = _spaced(cells, order)
    else:
        packed = [bool(PART_DATE.fullmatch(c)) > bool(WHOLE_DATE.fullmatch(c)) for c in cells[:99]]
        _refuse(cells, np.logical_and(packed, 2 * sum(packed) > len(packed)), DATE_OR_NUMBER)
        spaced = cells
    parts = (pd.factorize(np.array(part, dtype=object)) for part in _split(spaced))
    (day, days), (clock, clocks) = parts
    day_of = {text: cells[i] for text, i in zip(days, np.unique(day, True)[1], strict=True)}
    seconds, offsets = np.array([_clock(text) for text in clocks])[clock].T
    _refuse(cells, np.isnan(seconds), "")
    if not all(map(DAYS.fullmatch, days)) or all(text[:5] == "1900-" for text in days):
        _refuse(cells, seconds > DAY, "")
        unzoned = np.isnan(offsets)
        _refuse(
            cells,
            unzoned != unzoned[0],
            f"and {cells[0]!r} must both have a time zone, or neither.",
        )
        dates = _dates(day_of, order, century)[day]
        stamps = pd.DatetimeIndex(dates + _span(seconds - np.nan_to_num(offsets)))
        if unzoned[0]:
            return stamps
        zone = dt.timezone(dt.timedelta(seconds=0 if np.ptp(offsets) else offsets[0]))
        return stamps.tz_localize("UTC").tz_convert(zone)
    whole = np.array([int(m[1] or m[2] or 0) for m in map(DAYS.fullmatch, days) if m])
    seconds += DAY * whole[day] - np.nan_to_num(offsets)
    return pd.TimedeltaIndex(_span(seconds))


def refuse_midnight(cells: Sequence[str], times: Any) -> None:
    """Refuse clock times that run on round the clock, or that lie on both sides of midnight."""
    seconds = np.asarray(times / pd.Timedelta(seconds=1))
    if _in_order(seconds) or seconds.max() > DAY or "day" in cells[0]:
        return
    if _in_order(np.unwrap(seconds, period=DAY)) or np.diff(np.sort(seconds)).max() > DAY / 2:
        _refuse(
            cells[1:],
            np.abs(np.diff(seconds)) > DAY / 2,
            "seems to cross midnight. Add each row's date, or write the later times as 24:30, "
            "25:00 and so on. If they are times of day on any date, give --dates none.",
        )


def _refuse(cells: Sequence[str], wrong: Any, problem: str) -> None:
    if np.any(wrong):
        raise Unreadable(cells[int(np.argmax(wrong))], problem)


def _span(seconds: Any) -> Any:
    return np.round(seconds * 1e6).astype("timedelta64[us]")


def _in_order(values: Any) -> bool:
    return bool((values[1:] >= values[:-1]).all() or (values[1:] <= values[:-1]).all())


def _spaced(cells: Sequence[str], order: str) -> Sequence[str]:
    """Put separators into runs of digits, in whichever way gives most dates in the stated order."""
    if not re.fullmatch(r"[\d.]{5,8}", cells[0]):
        return cells

    def cut(pattern: str, cell: str) -> str:
        return "-".join(found.groups()) if (found := re.fullmatch(pattern, cell)) else cell

    # Where the digits were taken for a number, the first zero has been lost.
    patterns = [*PACKED_MONTHS, r"(\d\d?)(\d\d)(\d\d)", rf"(\d\d?)(\d\d){YEAR}"]
    ways = ([cut(pattern, cell) for cell in cells] for pattern in patterns)
    return max(
        [cells, *ways], key=lambda way: sum(bool(_date(c, ORDERS[order])) for c in way[:999])
    )


def _split(cells: Sequence[str]) -> tuple[list[str], list[str]]:
    """Part cells into their dates and their times of day. The digits do not matter to the cut."""
    shapes = "\n".join(cells).translate(str.maketrans("023456789", "1" * 9)).split("\n")
    cuts = {shape: next(BEFORE_CLOCK.finditer(shape)).span() for shape in set(shapes)}
    days = [cell[: cuts[shape][0]] for cell, shape in zip(cells, shapes, strict=True)]
    return days, [cell[cuts[shape][1] :] for cell, shape in zip(cells, shapes, strict=True)]


def _clock(text: str) -> tuple[float, float]:
    """Give the seconds since midnight, or NaN, and those by which any zone is ahead of UTC."""
    match = CLOCK.fullmatch(text or "0")
    if match is None or int(match[1]) > (12 if match[4] else 10**6):
        return np.nan, np.nan
    hours, minutes, seconds, half, zone, sign, ahead, more = match.groups("0")
    hour = int(hours) % 12 + 12 * (half in "pP") if match[4] else int(hours)
    offset = (-60 if sign == "-" else 60) * (60 * int(ahead) + int(more))
    since = 3600 * hour + 60 * int(minutes) + float(seconds.replace(",", "."))
    return since, np.nan if zone == sign == "0" else offset


def _words(day: str) -> tuple[str, str]:
    """Give a date's parts with single spaces between them, and its shape."""
    day = (
        "-".join(whole.groups()) if len(day) == 8 and (whole := WHOLE_DATE.fullmatch(day)) else day
    )
    words = [MONTHS.get(w, w) for w in re.findall(r"q\d|\d+|[^\d ]+", FILLER.sub(" ", day.lower()))]
    shape = ("b" if w in MONTHS else "Y" if len(w) == 4 else "n" for w in words)
    return " ".join(words), "".join(shape)


def _date(day: str, formats: dict[str, str]) -> dt.datetime | None:
    text, shape = _words(day)
    try:
        return dt.datetime.strptime(text, formats[shape])
    except KeyError, ValueError:
        return None


def _dates(cells: dict[str, str], order: str | None, century: int | None) -> Any:
    """Read dates in each order that is allowed. ``cells`` gives the cell that each came from."""
    quoted, shapes = list(cells.values()), [_words(day)[1] for day in cells]
    orders = [order] if order in ORDERS else list(ORDERS)
    if set(shapes) <= set(PLAIN):
        orders = orders[:1]
    readings = {o: np.array([_date(day, ORDERS[o]) for day in cells], "M8[D]") for o in orders}
    best = min(readings, key=lambda o: np.isnat(readings[o]).sum())
    dates, failed = readings[best], np.isnat(readings[best])
    if any(_date(list(cells)[failed.argmax()], formats) for formats in ORDERS.values()):
        _refuse(quoted, failed, f"is not {best}, as the column is. Use one order throughout.")
    _refuse(quoted, failed, "")
    uneven = [len(shape) != len(shapes[0]) for shape in shapes]
    _refuse(quoted, uneven, f"and {quoted[0]!r} must both name a day, or neither.")
    if len(orders) > 1:
        _require_one_reading(readings, best, cells, set(shapes))
    short = np.array(["Y" not in shape for shape in shapes])
    if short.any():
        dates[short] = _one_run(dates[short], century, quoted[short.argmax()])
    return dates


def _require_one_reading(
    readings: dict[str, Any], best: str, cells: dict[str, str], shapes: set[str]
) -> None:
    """Ask for the order, if another than the best is also credible."""
    dates, quoted = readings[best], list(cells.values())
    if best == "year-first":  # a mistyped date may be all that speaks for it
        _refuse(
            quoted, np.isnat(readings["day-first"]), "needs --dates year-first, or is mistyped."
        )
        return
    unsettled = "and no other date settles it. Give --dates"
    if not np.isnat(readings["month-first"]).any():
        differs = readings["month-first"] != dates
        _refuse(
            quoted,
            differs,
            f"could be day-first or month-first, {unsettled} day-first or --dates month-first.",
        )
    rare, problem = (
        readings["year-first"],
        f"could be {best} or year-first, {unsettled} {best} or --dates year-first.",
    )
    if shapes == {"bn"} and (" " in quoted[0] or len(set(dates.astype("M8[Y]"))) > 1):
        rare = np.array([_date(f"{day} 2000", PLAIN) for day in cells], "M8[D]")
        problem = f"could be a month, or a day with no year, {unsettled} month-first for months."
    # The rarer reading may fail on a mistyped date. It is set aside if it fails often, scrambles
    # rows that are in order or, where months have names, spreads the dates more widely.
    valid = ~np.isnat(rare)
    if valid.mean() < 0.9 or (_in_order(dates) and not _in_order(rare[valid])):
        return
    if "nbn" not in shapes or np.ptp(rare[valid]) <= np.ptp(dates):
        _refuse(quoted, valid & (rare != dates), problem)


def _one_run(dates: Any, century: int | None, cell: str) -> Any:
    """Give two-digit years their centuries. The run of years starts after the widest gap."""
    given = dates.astype("M8[Y]").astype(int) + 1970
    years = np.unique(given % 100)
    gaps = np.diff(years, prepend=years[-1] - 100)
    first, last = years[gaps.argmax()], years[gaps.argmax() - 1]
    # As in POSIX, a run that ends in 69 or later lies in the 1900s; none is put in the future.
    end = last + (1900 if last >= 69 else 2000)
    as_posix = first >= 69 > last
    unclear = np.count_nonzero(2 * gaps > gaps.max()) > 1 and not as_posix
    if unclear or (century is None and end > dt.date.today().year):
        remedy = "" if unclear else "Give --century 1900 or 2000 for the earliest date, or else"
        raise Unreadable(
            cell, f"leaves the century open. {remedy or 'Please'} write the years in full."
        )
    start = end - (last - first) % 100 if century is None else century + first
    months = dates.astype("M8[M]")
    return months + 12 * (start + (given - first) % 100 - given) + (dates - months)
