import numpy as np
import pandas as pd
import pytest

import greyswan
from greyswan import GreyswanError

DATES = pd.date_range("1969-12-20", periods=40)
VALUES = np.round(np.random.default_rng(0).normal(0, 900, 40), 2)


def table(date="%Y-%m-%d", separator=",", number="{}".format, head=("Date", "Flow (m3/s)")):
    rows = [head, *((d.strftime(date), number(v)) for d, v in zip(DATES, VALUES, strict=True))]
    return "\n".join(separator.join(row) for row in rows if row) + "\n"


def read(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8", newline="")
    return greyswan.open_record(tmp_path / "a.csv")


def decimal_comma(value):
    return f"{value:,}".translate(str.maketrans(",.-", ".,−"))


@pytest.mark.parametrize(
    "text",
    [
        table(),
        "\ufeff" + table().replace("\n", "\r\n\r\n"),
        table("%d.%m.%Y", ";", decimal_comma),
        table("%m/%d/%Y", "\t", "{:,}".format),
        table('"%B %d, %Y"', number='"{:,}"'.format),
        '"' + table(separator='","').replace("\n", '"\n"')[:-1],
        table("%d %b %Y", " | "),
        table("%Y%m%d", "  ", head=("DATE", "flow")),
        table("%Y,%m,%d", head=("Year", "Month", "Day", "Flow")),
        table("%Y-%m-%dT01:00+01:00"),
        table(head=()),
        table().replace("\n", "\n,m³/s\n", 1),
        "Gauge 7, 1969 to 1970\nExported,2024-01-02\n,\n" + table() + "Total,12\nSource: us\n",
        table().replace("\n", ",ok\n").replace("s),ok", "s),Flag"),
        "\n".join([table().splitlines()[0], *table().splitlines()[:0:-1]]),
        pd.DataFrame({"Date": DATES, "Flow": VALUES}).to_csv(),
        pd.DataFrame({"Date": 25557 + np.arange(40), "Flow": VALUES}).to_csv(index=False),
    ],
)
def test_a_table_as_people_save_it_gives_the_same_series(tmp_path, text):
    record = read(tmp_path, text)
    (series,) = record.data_vars.values()
    np.testing.assert_array_equal(series.values.ravel(), VALUES)
    np.testing.assert_array_equal(record.time, np.arange(40) - 12)


def test_blank_cells_are_gaps_and_units_are_kept(tmp_path):
    record = read(tmp_path, table().replace(str(VALUES[3]), "NA").replace(str(VALUES[5]), ""))
    assert np.flatnonzero(record.Flow.isnull()).tolist() == [3, 5] and record.Flow.units == "m3/s"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table("%d/%m/%y"), "century"),
        ("Date,A\n01/02/2024,1\n01/03/2024,2\n", "day or the month"),
        (table().replace("1970-01-05", "1970-13-05"), "line 18 .*'1970-13-05'"),
        (table().replace(str(VALUES[3]), "1O.5"), "line 5 .*not a number"),
        (table().replace(str(VALUES[3]), "-9999"), "code for a missing value"),
        (table(number=lambda v: str(v).replace(".", ",")), "more cells"),
        ('Year,A\n2001,"1,234"\n2002,"2,345"\n', "decimal or mark thousands"),
        (table() + table().partition("\n")[2], "more than once"),
        (table().replace(str(VALUES[0]), "#DIV/0!"), "line 2 .*not a number"),
        ("A\n1\nsome\n3\n4\n", "line 3 .*not a number"),
        ("A\n1\ninf\n3\n", "line 3 .*not a number"),
        ("A,B\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(GreyswanError, match=cause):
        read(tmp_path, text)


def test_early_spreadsheet_dates_are_not_taken_for_years(tmp_path):
    assert read(tmp_path, "Date,A\n5115,1\n5116,2\n").time[0] == -20454  # 1 January 1914.
