"""Random tables, written in random dialects, give the clean fit or a refusal, and nothing else."""

import csv
import gzip
import io
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesmooth as bsm
from bayesmooth.cli.reader.cells import Conventions
from bayesmooth.cli.reader.files import File

ROLES = {"x": "axis", "y": "response", "g": "any"}
LABELS = [["north", "south"], ["EU", "NA"], ["1_1", "1_2"], ["a b", "c, d"], ["free", "total"]]
DATES = {
    "%Y-%m-%d": None,
    "%Y/%m/%d %H:%M": None,
    "%Y%m%d": None,
    "%d %B %Y": None,
    "%b %d, %Y": None,
    "%d-%b-%y": "day-first",
    "%d.%m.%Y": "day-first",
    "%d/%m/%y": "day-first",
    "%m/%d/%Y": "month-first",
    "%m/%d/%y": "month-first",
    "%y-%m-%d": "year-first",
    "%y/%m/%d": "year-first",
    "%y%m%d": "year-first",
}
FAULTS = ["open quote", "dittos", "total", "subtotal", "aligned blank", "word", "typo"]


def table_of(rng):
    n = rng.integers(8, 40)
    if rng.random() < 0.5:
        start = pd.Timestamp(year=rng.integers(1950, 2012), month=rng.integers(1, 13), day=1)
        x = pd.date_range(start, periods=n, freq=rng.choice(["D", "7D", "MS", "QS"]))
    else:
        x = (rng.integers(0, 4) + np.arange(n)) * rng.choice([0.125, 1, 250, 1001])
    y = rng.normal(rng.choice([0, 10]), 1, n) * rng.choice([1, 30, 1000])
    labels = np.resize(LABELS[rng.integers(len(LABELS))], n)
    table = pd.DataFrame({"x": x, "y": y.round(rng.integers(0, 4)), "g": labels})
    table.loc[rng.choice(n, rng.integers(0, 3)), "y"] = np.nan
    return table.take(rng.permutation(n)) if rng.random() < 0.3 else table


def written(table, rng):
    """Give a file's text, the options that describe it, and whether it has a fault."""
    separator, mark = rng.choice(list(",;\t| ")), rng.choice(list(".,"))
    mark = "." if separator == "," else mark
    thousands = rng.choice(["", ".,".replace(mark, ""), "\xa0"])
    absent, spelling = rng.choice(["", "NA", "n/a", "***"]), rng.choice(list(DATES))
    absent, sign = "NA" if separator == " " and not absent else absent, rng.choice(["", "", "%"])

    def number(value):
        text = f"{value:,.3f}".rstrip("0").rstrip(".")
        return text.translate({ord(","): thousands, ord("."): mark})

    dated = table.x.dtype.kind == "M"
    rows = [
        [
            x.strftime(spelling) if dated else number(x),
            absent if y != y else number(y) + sign,
            g,
            "ok",
        ]
        for x, y, g in table.itertuples(index=False)
    ]
    fault = rng.choice(FAULTS) if rng.random() < 0.3 else None
    i, j = np.sort(rng.choice(len(rows), 2, replace=False))
    if fault == "open quote":
        rows[i][3] = "QUOTEapprox"
    elif fault == "dittos":
        rows[i][3] = rows[j][3] = "QUOTE"
    elif fault == "total":
        rows.append([rows[-1][0], number(table.y.sum()) + sign, rows[-1][2], "Total"])
    elif fault == "subtotal":
        total = [rows[j][0], number(table.y.iloc[:j].sum()) + sign, rows[j][2], "Subtotal"]
        rows.insert(j, total)
    elif fault == "aligned blank" and separator == " ":
        rows[i][1] = "BLANK"
    elif fault in ("word", "typo"):
        rows[i][0] = "today" if fault == "word" else rows[i][0] + "O"
    header = [rng.choice([name, name.upper()]) for name in ("x", "y", "g", "note")]
    units = [["day", "mg/L", "-", "-"]] * (rng.random() < 0.2)
    order, out = rng.permutation(4), io.StringIO()
    csv.writer(
        out,
        delimiter=separator,
        quoting=csv.QUOTE_ALL if not fault and rng.random() < 0.2 else csv.QUOTE_MINIMAL,
        lineterminator=rng.choice(["\n", "\r\n", "\n\n"]),
    ).writerows([row[c] for c in order] for row in [header, *units, *rows])
    text = out.getvalue().replace("QUOTE", '"').replace("BLANK", "")
    above = rng.choice(["", "", "\ufeff", "Results of trial 7\n\n", "# y by x and g\n"])
    options = {
        "decimal": "point" if mark == "." else "comma",
        "dates": DATES[spelling] if dated else "none",
        "century": int(table.x.min().year // 100 * 100) if dated else None,
        "missing": ["***", ""],
    }
    return above + text, options, fault


def fitted(table):
    return bsm.fit("y ~ s(x, k=5) + g", table, method="spline").fitted


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.long
def test_the_clean_fit_or_a_refusal(seed, tmp_path):
    rng, unaided = np.random.default_rng(seed), 0
    for _ in range(60):
        table = table_of(rng)
        text, options, fault = written(table, rng)
        path = tmp_path / rng.choice(["data.txt", "data.csv.gz"])
        path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
        for given in ({}, options):
            try:
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    found = pd.DataFrame(File(str(path), Conventions(**given)).read(ROLES))
            except bsm.InputError as error:
                # Its place is named, and with the dialect stated only a fault is refused.
                assert "row" in str(error).lower(), text  # noqa: PT017
                assert fault or not given, text
                continue
            found, clean = found.dropna(), table.dropna()
            assert found.x.tolist() == clean.x.tolist(), text
            assert_allclose(fitted(found), fitted(clean), atol=1e-9, err_msg=text)
            unaided += not given
    assert unaided >= 10  # so that refusing everything cannot pass
