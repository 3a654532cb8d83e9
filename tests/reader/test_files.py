"""A row or cell of a file is read as meant, counted as left out, or refused by its place."""

import bz2
import datetime as dt
import gzip
import io
import lzma

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from bayesmooth import InputError
from bayesmooth.cli.reader.cells import Conventions
from bayesmooth.cli.reader.files import File

ROLES = {"day": "axis", "dose": "response", "arm": "any"}
XY = {"x": "axis", "y": "response"}
CLEAN = "day,dose,arm\n2021-01-05,1.5,a\n2021-02-13,-1200.25,b\n2021-03-01,,a\n"
NOTED = "x,y,note\n1,7,{}\n2,5,{}\n3,8,{}\n4,6,{}\n"


@pytest.fixture
def read(tmp_path):
    def read(content, roles=ROLES, name="data", **conventions):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return pd.DataFrame(File(str(tmp_path / name), Conventions(**conventions)).read(roles))

    return read


@pytest.fixture
def column(read):
    def column(cells, role="axis", **conventions):
        rows = "".join(f"{cell}\t{i % 2}\n" for i, cell in enumerate(cells.split("|")))
        return read("x\ty\n" + rows, {"x": role, "y": "response"}, **conventions).x

    return column


def workbook(rows, merged=(), formats=None):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell in book.active["A"][1:] if formats else ():
        cell.number_format = formats
    book.save(out)
    return out.getvalue()


def is_clean(table):
    assert table.day.tolist() == list(pd.to_datetime(["2021-01-05", "2021-02-13", "2021-03-01"]))
    assert_array_equal(table.dose, [1.5, -1200.25, np.nan])
    return table.arm.tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "Trial 7, final\n\n" + CLEAN.replace("a\n", "a\n,,\n\n"),
        '"Trial" 7: dose by day and arm\n' + CLEAN,
        CLEAN.replace(",", " , ").replace("day", "DAY"),
        "day;dose;arm\n05.01.2021;1,5;a\n13.02.2021;−1.200,25;b\n01.03.2021;NA;a\n",
        'day,dose,arm\n1/5/21,1.5,a\n2/13/21,"-1,200.25",b\n3/1/21,-,a\n',
        'day,dose,arm\n5 Jan 2021,1.5,a\n"February 13, 2021",-1200.25,b\n01-Mar-21,,a\n',
        CLEAN.replace("-0", "0").replace("-13", "13"),
        CLEAN.replace("1.5", "$1.50").replace("-1200", "-$1200"),
        CLEAN.replace("arm", '"arm",note').replace(",b", ',b,"two\nlines, and a comma"'),
    ],
)
def test_every_spelling_gives_the_clean_table(read, text):
    assert is_clean(read(text))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text(read, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert is_clean(read(packed, name=f"data.csv.{suffix}"))
    with pytest.raises(InputError, match="cannot be unpacked"):
        read(packed[:-9], name=f"data.csv.{suffix}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_byte_order_mark_is_no_part_of_a_name(read, encoding):
    text = CLEAN.replace("day", '"day"')
    marked = text if encoding in ("utf-16", "utf-8-sig") else "\ufeff" + text
    assert is_clean(read(marked.encode(encoding), encoding=encoding))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("arm\n", "arm\nyyyy-mm-dd,10^9/L,\n"),
        CLEAN.replace("arm\n", "arm\n,(1/min),-\n,mean,\n"),
        CLEAN.replace("b\n", "b\nday,dose,arm\n"),
        CLEAN.replace("b\n", "b\n# the pump was changed, twice\n"),
    ],
)
def test_units_comments_and_repeated_headers_are_counted(read, text):
    with pytest.warns(UserWarning, match="Left out . row"):
        assert is_clean(read(text))


@pytest.mark.parametrize(
    "how",
    [
        {},
        {"fmt": "%8.2f"},
        {"delimiter": "\t"},
        {"comments": "#"},
        {"comments": "% "},
        {"header": "y against x\nx y err"},
        {"header": "x,y,err", "delimiter": ","},
        {"header": "x\ty\terr", "delimiter": "\t", "comments": "#\t"},
    ],
)
def test_a_header_from_savetxt(read, how):
    values = np.array([[1, 7, 0.5], [2, 5, 0.25], [3, 8, 0.5]])
    np.savetxt(out := io.BytesIO(), values, **{"header": "x y err"} | how)
    assert_array_equal(read(out.getvalue(), XY), values[:, :2])


@pytest.mark.parametrize(
    "text",
    [
        "# x y\n1 10 7\n2 20 5\n",
        '"x" "y"\n"1" 10 7\n"2" 20 5\n',
        "#,x,y,note\n1,10,7\n2,20,5\n",
        "#;x;y;\n1;10;7\n2;20;5\n",
        '"x";"y";"z"\n"10";"7";"1";\n"20";"5";"1";\n',
        'x,y,at\n10,7,"12 High St\nFlat 2, Leeds, 90210"\n20,5,"a" \n',
        'at,x,y\n"High St\nLeeds",10,7\n"Big" tree,20,5\n',
        "id,x,y,note\n#1,10,7\n#2,20,5\n",
        '"site name" x y\n"a b" 10 7\n"c d" 20 5\n',
    ],
)
def test_row_names_and_notes_move_no_column(read, text):
    assert read(text, XY).to_numpy().tolist() == [[10, 7], [20, 5]]


def test_serial_numbers_for_dates_are_pointed_out(read):
    with pytest.warns(UserWarning, match="row 2: '44201' looks like a spreadsheet's serial"):
        assert read("day,dose,arm\n44201,1,a\n44240,2,a\n").day.tolist() == [44201, 44240]


def test_a_clock_may_go_back_only_where_labels_tell_series_apart(read):
    text = "x,y,g\n" + "".join(f"{h}:00,{h % 5},{g}\n" for g in "ab" for h in range(0, 24, 4))
    assert read(text, XY | {"g": "label"}).x.nunique() == 6
    with pytest.raises(InputError, match="midnight"):
        read(text, XY)


def test_one_mark_for_missing_values_does_not_hide_another(column):
    with pytest.raises(InputError, match=r"row 4.*--missing -999 "):
        column("5|-9999|-999|6", missing=["-9999"])


def test_twenty_thousand_columns(read):
    wide = pd.DataFrame(np.arange(60_000).reshape(3, -1) / 8).add_prefix("gene")
    table = read(wide.to_csv(), {"gene7": "axis", "gene19999": "response"})
    assert_array_equal(table, wide[["gene7", "gene19999"]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NOTED.format("", '"approx', "", ""), "Row 3 has a quotation mark"),
        (NOTED.format("ok", '"', "", '"'), "Row 3 has a quotation mark"),
        (NOTED.format('"approx', "", '5"', ""), "Row 2 has a quotation mark"),
        ('note,x,y\n",1,7\n",2,5\nok,3,8\n', "Row 2 has a quotation mark"),
        ("x  y  err\n1  7  .5\n2     .5\n3  8  .5\n", "Row 3 has 2 cells"),
        ("x\t\ty\terr\n1\t\t7\t.5\n123456789\t5\t.5\n", "Row 3 has 3 cells"),
        (NOTED.format("", "", "", "") + "10,26,Total\n", "Row 6 holds 'Total'"),
        (NOTED.format("", "", "", "") + "2.5,6.5,MEAN:\n\nSource: us\n", "Source|Row 6"),
        (NOTED.format("Average", "", "", ""), "Row 2 holds 'Average'"),
        (NOTED.format("", "", "", "") + "10,26,Yhteensä\n", "Row 6 is the total"),
        (
            "x,y,g\n1,2,a\n2,-3,a\n3,-1,a Total\n1,5,b\n2,1,b\n3,6,b Total\n",
            "Row 4 holds 'a Total'",
        ),
        ("x,y,g\n1,2,m\n1,3,f\n1,5,total\n2,5,m\n2,1,f\n2,6,total\n", "Row 4 holds 'total'"),
        ("# x y err\n.1 7 .5 9\n", "Row 2 has 4 cells"),
        (NOTED.format(*"abcd") + "1,5,Min\n4,8,Max\n4,4,N\n", "Row 6 holds 'Min'"),
        ("x,y,g\n9,20,All regions\n1,7,a\n2,5,b\n3,8,c\n", "Row 2 holds 'All regions'"),
        ("x,y,g\n1,2,a\n2,5,b\n1.5,3.5,Average\n1,5,a\n2,1,b\n1.5,3,Average\n", "Row 4"),
        ("x,y\n1,2\n2,3\ny,x\n4,3\n", "row 4: 'y'"),
    ],
)
def test_a_row_that_is_no_reading_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, XY)


@pytest.mark.parametrize(
    "text",
    [
        NOTED.format("partial", "partial", "total", "total"),
        NOTED.format("average", "poor", "good", "average"),
        NOTED.format("", "", "", "total eclipse"),
        NOTED.format("", '5" pipe', "", '6" pipe'),
        "x,y\n1,1\n2,1\n3,2\n4,4\n",
        "x,y\n1,1\n2,1\n3,1\n4,3\n",
    ],
)
def test_a_reading_may_look_like_something_else(read, text):
    assert read(text, XY).x.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.5", "<0.5"), "'dose', row 2: '<0.5' is not a number"),
        (CLEAN.replace("1.5", "1_5"), "'dose', row 2: '1_5' is not a number"),
        (CLEAN.replace("1.5", "***"), "row 2.*--missing MARK"),
        (CLEAN.replace("-1200.25", "-999.0"), "row 3.*--missing -999 "),
        ("day,dose,arm\n01/02/2021,1,a\n", "'day', row 2.*--dates day-first"),
        ("day,dose,arm\n13/02/2021,1,a\n02/14/2021,1,a\n", "row 3.*not day-first"),
        ("day;dose;arm\n500;0.5;a\n1.125;1;a\n", "row 3.*--decimal"),
        ("day,dose,arm\n1,0,a\n2,1900,a\n3,-999,a\n", "row 4.*--missing -999 "),
        ("day;dose;arm\n1;1.234;a\n", "row 2.*--decimal"),
        ("day,dose,arm\n500,0.5,a\n1.000,1,a\n", "row 3.*--decimal"),
        (CLEAN.replace("1.5", "1,5"), "Row 2 has 4 cells"),
        (CLEAN.replace("dose", "doze"), "Did you mean 'doze'"),
        (CLEAN.replace(",", "\t").replace("dose", "dose g"), "Did you mean 'dose g'"),
        (CLEAN.replace(",b", ",A"), "row 3.*letter case"),
        (CLEAN + "Total,3,\n", "row 5: 'Total'"),
        (CLEAN.replace("arm", "Grüppe").encode("cp1252"), "--encoding"),
        ("day,dose,arm\n", "no rows"),
        ("", "empty"),
    ],
)
def test_what_is_unclear_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ("500|1.000|1.500", {"decimal": "comma"}, [500, 1000, 1500]),
        ("500|1.000|1.500", {"decimal": "point"}, [500, 1, 1.5]),
        ("0.500|1.000|1.500", {}, [0.5, 1, 1.5]),
        ("0|10%|20 %", {}, [0, 10, 20]),
        ("1 200,50 €|-3,25 €", {}, [1200.5, -3.25]),
        ("1|***|-999.00|3", {"missing": ["***", "-999"]}, [1, np.nan, np.nan, 3]),
        ("1|-999|3", {"missing": [""]}, [1, -999, 3]),
        ("202012|202101|202102", {"dates": "none"}, [202012, 202101, 202102]),
        ("1801010000|1801010001|1801010002", {}, [1801010000, 1801010001, 1801010002]),
        ("200000|210000|190000", {}, [200000, 210000, 190000]),
    ],
)
def test_numbers(column, cells, options, expected):
    assert_array_equal(column(cells, "any", **options).astype(float), expected)


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ("24-03-01|24-03-24", {"dates": "year-first"}, "2024-03-01|2024-03-24"),
        ("01/02/2021", {"dates": "day-first"}, "2021-02-01"),
        ("30/03/24|01/04/24|02/04/24", {}, "2024-03-30|2024-04-01|2024-04-02"),
        ("15-Jan-72|16-Jan-72", {}, "1972-01-15|1972-01-16"),
        ("01-Mar-24|24-Mar-24", {}, "2024-03-01|2024-03-24"),
        ("01/03/62|13/03/68|01/03/75", {}, "1962-03-01|1968-03-13|1975-03-01"),
        ("31/12/99|01/01/00", {}, "1999-12-31|2000-01-01"),
        ("13/03/62|13/03/64", {"century": 1900}, "1962-03-13|1964-03-13"),
        ("Nov-19|Dec-19|Jan-20", {}, "2019-11|2019-12|2020-01"),
        ("Jan-20|Feb-20", {}, "2020-01|2020-02"),
        ("2020Q4|Q1 2021|2021-Q2", {}, "2020-10|2021-01|2021-04"),
        ("12/2020|01/2021", {}, "2020-12|2021-01"),
        ("202012|202101", {"dates": "year-first"}, "2020-12|2021-01"),
        ("2020.12|2021.01", {"dates": "year-first"}, "2020-12|2021-01"),
        ("240131|240201", {"dates": "year-first"}, "2024-01-31|2024-02-01"),
        ("20240131.0|20240201.0", {}, "2024-01-31|2024-02-01"),
        ("31012024|1022024", {"dates": "day-first"}, "2024-01-31|2024-02-01"),
        ("013124|020124", {"dates": "month-first"}, "2024-01-31|2024-02-01"),
        ("12.2019|01.2020", {"dates": "month-first"}, "2019-12|2020-01"),
        ("13/03/70|13/03/75|13/03/15", {}, "1970-03-13|1975-03-13|2015-03-13"),
        ("January 12, 2024 at 8:00\u202fPM|2024-01-12 21", {}, "2024-01-12 20:00|2024-01-12 21:00"),
        ("2024-01-12-20:00:00|2024-01-01 Mon 9:5:3", {}, "2024-01-12 20:00|2024-01-01 09:05:03"),
        ("2024013123|2024020100", {}, "2024-01-31 23:00|2024-02-01"),
        ("20240131T120000Z", {}, "2024-01-31 12:00Z"),
        ("Friday, 1st March 2024 3pm|Sept. 2, 2024", {}, "2024-03-01 15:00|2024-09-02"),
        ("2024-03-01 12:05 AM|2024-03-01 24:00", {}, "2024-03-01 00:05|2024-03-02"),
        (
            "2024-03-01 12:00 UTC+01:00|2024-03-01T12:00-0530",
            {},
            "2024-03-01 11:00Z|2024-03-01 17:30Z",
        ),
        ("1 Mar 2024 12:00:00.25 GMT-2", {}, "2024-03-01 14:00:00.25Z"),
        ("1600-03-01|2400-03-01", {}, "1600-03-01|2400-03-01"),
    ],
)
def test_dates(column, cells, options, expected):
    assert column(cells, **options).tolist() == list(map(pd.Timestamp, expected.split("|")))


@pytest.mark.parametrize(
    ("cells", "options", "hours"),
    [
        ("0:00|12:30|24:00", {}, [0, 12.5, 24]),
        ("22:00|24:00|25:30:00|120:00", {}, [22, 24, 25.5, 120]),
        ("0:00|1:00|8:00|0:00|1:00|8:00", {}, [0, 1, 8] * 2),
        ("0 days 06:00:00|1 days 06:00:00", {}, [6, 30]),
        ("22:00|23:00|01:00", {"dates": "none"}, [22, 23, 1]),
    ],
)
def test_clock_times(column, cells, options, hours):
    assert_array_equal(column(cells, **options) / pd.Timedelta(hours=1), hours)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("500|1.000|1.500", "row 3.*--decimal"),
        ("10%|0.2|30%", "row 3.*same unit"),
        ("$10|€20|$30", "row 3.*same unit"),
        ("24-03-01|24-03-02|24-03-24", "row 2.*--dates year-first"),
        ("15/01/01|15/02/01|16/01/01", "row 2.*--dates year-first"),
        ("24-Mar-01|24-Mar-02|24-Mar-24", "row 2.*--dates year-first"),
        ("13/02/24|31/02/24|01/03/24", "row 3.*mistyped"),
        ("|".join(f"23-02-{day}" for day in [*range(13, 24), 32]), "row 2.*--dates year-first"),
        ("13/03/62|13/03/64", "row 2.*--century"),
        ("13/03/25|13/03/72", "row 2.*century open"),
        ("Jan-30|Jan-31|Feb-01", "row 2.*no year"),
        ("2024-03-01|today|2024-03-02", "row 3: 'today' is not a date"),
        ("2024-03-01|now|2024-03-02", "row 3: 'now' is not a date"),
        ("2024-03-01|2024-03|2024-03-02", "row 3.*both name a day"),
        ("2024-03-01|12:00|2024-03-02", "row 3: '12:00'"),
        ("2024-03-01|2024-03-01 25:00|2024-03-02", "row 3"),
        ("2024-03-01 12:00|2024-03-01 13:00 CET|2024-03-02", "row 3"),
        ("2024-03-01 12:00Z|2024-03-01 13:00", "row 3.*time zone"),
        ("20240131|20240230|20240301|20240302", "row 3: '20240230' is not a date"),
        ("20240131|2024021|20240301|20240302", "row 3: '2024021' is not a date"),
        ("20240131|20241301|20240301|20240302", "row 3: '20241301' is not a date"),
        ("202011|202012|202101", "row 2.*--dates year-first"),
        ("202051|202052|202101", "row 2.*--dates none"),
        ("31012024|01022024|02022024", "row 2.*--dates"),
        ("Jan 15|Feb 15|Mar 15", "row 2.*no year"),
        ("22:00|23:00|00:00|01:00", "row 4.*midnight"),
        ("12:00|18:00|00:00|06:00|11:00", "row 4.*midnight"),
        ("01:00|23:00|02:00|22:00", "row 3.*midnight"),
    ],
)
def test_a_cell_with_two_readings_or_none_is_named(column, cells, message):
    with pytest.raises(InputError, match=message):
        column(cells, "any")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        ("1_1|1_2|2_1", {}, ["1_1", "1_2", "2_1"]),
        ("2001/02|2002/03", {}, ["2001/02", "2002/03"]),
        ("0-10|10-20|Jan", {}, ["0-10", "10-20", "Jan"]),
        ("EU|NA|AS", {"missing": [""]}, ["EU", "NA", "AS"]),
        ("EU|NA|AS", {"missing": ["NA"]}, ["EU", "AS"]),
        ("north|NA|south", {}, ["north", "south"]),
        ("e\u0301|\xe9", {}, ["\xe9", "\xe9"]),
        ("a|A|a.", {"label_case": "ignore"}, ["a", "a", "a"]),
        ("a|A", {"label_case": "keep"}, ["a", "A"]),
    ],
)
def test_labels(column, cells, options, expected):
    assert column(cells, "any", **options).dropna().tolist() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("EU|NA|AS", "row 3.*--missing NA"),
        ("wild|null", "row 3.*--missing null"),
        ("1|2|1.0", "row 4.*--label-case"),
        ("a|||b||", "row 2.*Fill the labels down"),
    ],
)
def test_doubtful_labels_are_named(column, cells, message):
    with pytest.raises(InputError, match=message):
        column(cells, "label")


def test_a_merged_label_holds_for_its_range_and_a_merged_reading_counts_once(read):
    rows = [["Trial"], ["g", "x", "y"], ["a", 1, 7], [None, 2, 5.125], ["b", 1, 8], [None, 2, None]]
    content = workbook(rows, ["A1:C1", "A3:A4", "A5:A6", "C5:C6"])
    table = read(content, XY | {"g": "label"}, "data.xlsx", decimal="comma")
    assert table.g.tolist() == ["a", "a", "b", "b"]
    assert_array_equal(table.y, [7, 5.125, 8, np.nan])


@pytest.mark.parametrize("name", ["data.xlsx", "data.csv"])
def test_a_spreadsheet_error_is_named(read, name):
    rows = [["x", "y"], [1, 7], [2, "#DIV/0!"], [3, "#REF!"]]
    content = workbook(rows) if "xlsx" in name else "\n".join(f"{x},{y}" for x, y in rows)
    with pytest.warns(UserWarning, match="'y', row 3: '#DIV/0!'.* has 2"):
        assert_array_equal(read(content, XY, name).y, [7, np.nan, np.nan])


@pytest.mark.parametrize("formats", ["[h]:mm:ss", "h:mm"])
def test_workbook_durations_past_a_day(read, formats):
    hours = [6, 18, 24, 30, 60]
    content = workbook([["x", "y"], *([h / 24, 1] for h in hours)], formats=formats)
    assert read(content, XY, "data.xlsx").x.tolist() == [dt.timedelta(hours=h) for h in hours]


def test_marks_for_missing_values_in_parquet(read):
    table = pd.DataFrame({"x": ["1", "***", "3"], "y": np.float32([-99.9, 2, 3]), "n": [-9, 1, 2]})
    found = read(table.to_parquet(), XY | {"n": "any"}, "d.parquet", missing=["***", "-99.9", "-9"])
    assert found[["x", "y", "n"]].isna().to_numpy().tolist() == [[0, 1, 1], [1, 0, 0], [0, 0, 0]]
