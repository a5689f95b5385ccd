"""What the cells of a column are taken to mean."""

import numpy as np
import pytest

from wearwire.wire.errors import DataError
from wearwire.wire.schema import Kind, Role


@pytest.fixture
def column(table):
    def opened(cells, name="x", **options):
        text = f"{name}\tn\n" + "".join(f"{cell}\t0\n" for cell in cells)
        return table(text, no_label=True, **options)

    return opened


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1", "", "?", "NA", "NaN", "-", "#DIV/0!", "null", "0"], [1, *[np.nan] * 7, 0]),
        (["1e3", "+.5", "5.", "-inf"], [1000, 0.5, 5, -np.inf]),
        (["1,234.5", "2,000", "12"], [1234.5, 2000, 12]),
        (["1.234,5", "2.000", "0,25"], [1234.5, 2000, 0.25]),
        (["1\u00a0234,5", "1 000 000"], [1234.5, 1e6]),
        (["\u22121.5", "(2.5)", "3.5-", "\uff13\uff17.5", "97%"], [-1.5, -2.5, -3.5, 37.5, 97]),
        (["08", "09", "10"], [8, 9, 10]),
        (['="61"', "'62", "\u0666\u0663", "64"], [61, 62, 63, 64]),
        (["101", "143 H", "99", "5.9*", "98", "61 (L)", "97"], [101, 143, 99, 5.9, 98, 61, 97]),
        (["1", "2", "3", "1_000", "0x10"], [1, 2, 3, np.nan, np.nan]),
    ],
)
def test_spellings_of_numbers(column, cells, values):
    np.testing.assert_array_equal(column(cells).read().numbers("x"), values)


def test_no_digit_is_lost(column):
    assert column(["9007199254740993", "-9223372036854775807"]).read()["x"].tolist() == [
        2**53 + 1,
        1 - 2**63,
    ]
    long = ["123456789012345678901", "123456789012345678902"]
    assert column(long).read().texts("x").tolist() == long


def test_a_comma_that_could_be_either_is_asked_about(column):
    with pytest.raises(DataError, match=r"line 3: '1,234' in 'x'.*--decimal"):
        column(["7", "1,234"])
    assert column(["7", "1,234"], decimal=",").read()["x"].tolist() == [7, 1.234]
    assert column(["7", "1,234"], decimal=".").read()["x"].tolist() == [7, 1234]


def test_a_word_among_numbers_is_named_with_its_line(table):
    found = table("wbc,y\n4000,a\n\n5200,b\n<1000,a\n6100,b\n")
    assert found.read().texts("wbc").tolist() == ["4000", "5200", "1000", "6100"]
    [warning] = found.warnings
    assert all(part in warning for part in ("'wbc'", "'<1000'", "line 5"))


def test_numbers_never_become_categories_in_silence(column):
    levels = column(["0", "1", "2", "3+"] * 3)
    assert levels.schema["x"].categories == ("0", "1", "2", "3+")
    assert "'3+' (line 5)" in levels.warnings[0]
    assert "carry a unit" in column([f"${60 + n}" for n in range(9)] * 2).warnings[0]


def test_stray_spaces_make_no_second_category(table):
    found = table("dm,class\n yes,ckd\nyes,ckd\t\n\tno,notckd\n\t?,notckd\n")
    assert found.schema.classes == ("ckd", "notckd")
    assert found.read().texts("dm").tolist() == ["yes", "yes", "no", None]


def test_01_and_1_are_two_devices(column):
    assert column(["01", "1", "01"], subject="x").subjects == ("01", "1")
    assert column(["01", "1", "01"]).schema["x"].categories == ("01", "1")


def test_category_keeps_cells_as_spelled(column):
    cells = ["AA", "Aa", "aa", "NA", "7"]
    assert column(cells, category=("x",)).read().texts("x").tolist() == cells


def test_none_is_a_class_only_beside_diagnoses(table):
    assert table("x,y\n1,None\n2,yes\n3,no\n", label="y").schema.classes == ("no", "yes")
    assert "None" in table("x,y\n1,None\n2,apnea\n3,insomnia\n", label="y").schema.classes


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-03-02 14:30:00", "2024-03-25T09:05"],
        ["2024-03-02T16:30:00+02:00", "2024-03-25T09:05:00Z"],
        ["02/03/2024 14:30", "25/03/2024 09:05"],
        ["3/2/24 2:30 PM", "3/25/24 9:05 AM"],
        ["02.03.2024 14:30", "25.03.2024 09:05"],
        ["2 Mar 2024 14:30", "25 Mar 2024 09:05"],
    ],
)
def test_spellings_of_dates(column, cells):
    expected = np.array(["2024-03-02T14:30", "2024-03-25T09:05"], dtype="datetime64[us]")
    np.testing.assert_array_equal(column(cells, time="x").read()["x"], expected)


def test_day_or_month_first_is_never_guessed(column):
    cells = ["01/02/2024", "01/03/2024"]
    with pytest.raises(DataError, match=r"line 2.*--date-format"):
        column(cells, time="x")
    unasked = column(cells).schema["x"]
    assert (unasked.kind, unasked.role) == (Kind.TEXT, Role.OTHER)
    dated = column(cells, time="x", date_format="%m/%d/%Y")
    assert dated.read()["x"][1] == np.datetime64("2024-01-03")
    with pytest.raises(DataError, match="--date-format"):
        column(cells, time="x", date_format="%Q")


def test_times_of_day_are_seconds(column):
    assert column(["09:00:01.5", "13:00"], time="x").read()["x"].tolist() == [32401.5, 46800]


def test_a_last_column_that_is_no_label_is_read_like_any_other(table):
    found = table("a,spo2\n" + "".join(f"1,{90 + n}\n" for n in range(8)) + "1,error\n")
    assert found.schema["spo2"].kind is Kind.INTEGER
    assert len(found.warnings) == 1
