"""Find a row that sums up others, and so is no reading."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from bayesmooth.inputs.errors import InputError

FOOTER = 8  # rows
STATISTICS = {
    "sum": "(?:sub)?totals?|sum|summe|gesamt|合計|合计|all|overall",
    "mean": "mean|average|avg|mittelwert|moyenne|all|overall",
    "median": "median",
    "min": "min|minimum",
    "max": "max|maximum",
    "std": "sd|stdev",
}
SUMMARY = re.compile(rf"(?<![a-z])(?:{'|'.join(STATISTICS.values())})(?![a-z])")
PLAINLY = re.compile(r"(grand |sub-? ?)?(totals?|sum|summe|gesamt|合計|合计|mean|average|median):?")
NO_DIGITS = str.maketrans("", "", "0123456789.,-:")


def summary_words(cells: Sequence[str], rows: Sequence[int]) -> dict[int, str]:
    """Pick out the cells that hold a word such as "Total", by row."""
    words = set("\n".join(cells).translate(NO_DIGITS).split())  # few, and so quick to search
    if not (words and SUMMARY.search(" ".join(words).lower())):
        return {}
    return {n: c.strip() for n, c in zip(rows, cells, strict=True) if SUMMARY.search(c.lower())}


def refuse_totals(
    table: pd.DataFrame, y: str, marked: Mapping[int, Mapping[int, str]], used: Collection[int]
) -> None:
    """Refuse such a row among the complete ones. ``marked`` holds the words, by column and row.

    A word may also be a real label. So it must stand once, and at an end of the table unless it
    names a subtotal. Or it must stand beside that very statistic of the rows above it, in a column
    that is not ``used`` for labels.
    """
    values, ends = table[y], table.index[:1].append(table.index[-FOOTER:])
    for place, words in marked.items():
        counts, first = Counter(words.values()), next((n for n in words if n in table.index), None)
        for number, word in words.items():
            once = counts[word] == 1
            plain = once and number in table.index and PLAINLY.fullmatch(word.lower())
            if (plain and (number in ends or plain[1])) or (
                number == first and (once or place not in used) and _sums_up(values, number, word)
            ):
                raise InputError(
                    f"Row {number} holds {word[:60]!r}, and seems to sum up other rows. Delete it "
                    "if it is no reading, or else change that word."
                )
    # With no word, the sum must stand so far above the readings that it cannot be one of them.
    numbers, last = table.select_dtypes("number", exclude="timedelta"), values.index.max()
    if len(values) > 2 and values.min() >= 0 and _sums_up(values, last, "sum"):
        every = numbers.shape[1] > 1 and all(_sums_up(numbers[n], last, "sum") for n in numbers)
        if every or values[last] > 5 * values.iloc[:-1].max():
            raise InputError(f"Row {last} is the total of the rows above it: delete it.")


def _sums_up(values: pd.Series[float], number: int, word: str) -> bool:
    """Whether a row holds the statistic that a word names, of the rows above it or else below."""
    others = values.iloc[1:] if number == values.index[0] else values[values.index < number]
    named = [name for name, words in STATISTICS.items() if re.search(words, word.lower())]
    return len(others) > 1 and any(
        np.isclose(values[number], others.agg(name), 1e-3, 0.01 * others.std()) for name in named
    )
