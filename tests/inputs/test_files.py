import numpy as np
import pandas as pd
import pytest

from bayesmooth import InputError
from bayesmooth.inputs.cells import Conventions
from bayesmooth.inputs.files import read_table

ROLES = {"day": "axis", "dose": "number", "arm": "any"}
CLEAN = "day,dose,arm\n2021-01-05,1.5,a\n2021-02-13,-1200.25,b\n2021-03-01,,a\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **conventions):
        (tmp_path / "data").write_bytes(text.encode() if isinstance(text, str) else text)
        return pd.DataFrame(read_table(str(tmp_path / "data"), ROLES, Conventions(**conventions)))

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        "Trial 7, final\n\n" + CLEAN.replace("a\n", "a\n,,\n\n"),
        CLEAN.replace(",", " , ").replace("day", "DAY"),
        "day;dose;arm\n05.01.2021;1,5;a\n13.02.2021;−1.200,25;b\n01.03.2021;NA;a\n",
        'day,dose,arm\n1/5/21,1.5,a\n2/13/21,"-1,200.25",b\n3/1/21,-,a\n',
        'day,dose,arm\n5 Jan 2021,1.5,a\n"February 13, 2021",-1200.25,b\n01-Mar-21,,a\n',
        CLEAN.replace("-0", "0").replace("-13", "13"),
    ],
)
def test_every_spelling_gives_the_clean_table(read, text):
    table = read(text)
    assert table.day.tolist() == list(pd.to_datetime(["2021-01-05", "2021-02-13", "2021-03-01"]))
    np.testing.assert_array_equal(table.dose, [1.5, -1200.25, np.nan])
    assert table.arm.tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.5", "<0.5"), "'dose', row 2: '<0.5' is not a number"),
        ("day,dose,arm\n01/02/2021,1,a\n", "'day', row 2.*--dates day-first"),
        ("day,dose,arm\n13/02/2021,1,a\n02/14/2021,1,a\n", "row 3.*not day-first"),
        ("day;dose;arm\n1;1.234;a\n", "row 2.*--decimal"),
        (CLEAN.replace("1.5", "1,5"), "Row 2 has 4 cells"),
        (CLEAN.replace("dose", "doze"), "Did you mean 'doze'"),
        (CLEAN.replace(",b", ",A"), "row 3.*letter case"),
        (CLEAN + "Total,3,\n", "row 5: 'Total'"),
        (CLEAN.replace("arm", "Grüppe").encode("cp1252"), "--encoding"),
        ("", "empty"),
    ],
)
def test_what_is_unclear_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_options_settle_it(read):
    table = read("day;dose;arm\n01/02/2021;1.234;a\n", dates="day-first", decimal="comma")
    assert (table.day[0], table.dose[0]) == (pd.Timestamp("2021-02-01"), 1234)
